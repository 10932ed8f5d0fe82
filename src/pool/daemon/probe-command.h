/*
 * 'mcp-relay check --probe': starts one server of a file that need not be in effect yet, and asks
 * for its tools. The pool does it, so that the server has its real user, sandbox and environment.
 */
#pragma once

#include "lib/control/control.h"

const char *probe_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);

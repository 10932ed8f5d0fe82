/* 'mcp-relay tools', for the request's "server". */
#pragma once

#include "control/control.h"

/* Starts it. The reply has its "tools" as JSON text or a "failure", and what is "withheld". */
const char *tools_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);

/* For one "tool", perhaps only with that "hash", or for all that are withheld. The reply has those
 * that are "approved". */
const char *approve_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);

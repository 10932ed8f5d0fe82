/* The control commands behind 'mcp-relay tools'; see lib/contract/control.h. */
#pragma once

#include "lib/control/control.h"

const char *tools_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);
const char *approve_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);

/* 'mcp-relay access': what a user may do, by the same code that serves their requests. */
#pragma once

#include "lib/control/control.h"

const char *access_command(void *daemon, json_object *request, json_object *reply,
                           ControlCall *call);

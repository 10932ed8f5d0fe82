/* The control commands that page through all sessions; see lib/contract/control.h. */
#pragma once

#include "lib/control/control.h"

const char *sessions_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
const char *kill_command(void *daemon, json_object *request, json_object *reply, ControlCall *call);

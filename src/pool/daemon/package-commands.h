/* The control commands about installed packages; see lib/contract/control.h. */
#pragma once

#include "lib/control/control.h"

const char *install_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);
const char *package_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);

/* A pool's commands about installed packages: see installations.h. */
#pragma once

#include "control/control.h"

/* For the "server" of the file that comes with the request. */
const char *install_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);

/* Its "action" is update, switch, adopt or uninstall. */
const char *package_command(void *daemon, json_object *request, json_object *reply,
                            ControlCall *call);

/*
 * npm and uv. An install fills the task's folder, and the "name", "version", "command" and "locks"
 * of `record`. The others give the result its "version".
 */
#pragma once

#include "install/install-task.h"

bool npm_install(InstallTask *t, json_object *record);
bool npm_find_newest(InstallTask *t);

bool uv_install(InstallTask *t, json_object *record);
bool uv_find_newest(InstallTask *t);

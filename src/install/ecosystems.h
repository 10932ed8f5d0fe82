/*
 * The npm and uv back ends. *_install() fills the task's directory, and the "name", "version",
 * "command" and "locks" of `record`. *_find_newest() sets "version" in the task's result.
 */
#pragma once

#include "install/install-task.h"

bool npm_install(InstallTask *t, json_object *record);
bool npm_find_newest(InstallTask *t);

bool uv_install(InstallTask *t, json_object *record);
bool uv_find_newest(InstallTask *t);

/* Gives a running daemon a configuration file. These log their failures, and the daemon's. */
#pragma once

#include "base/json.h"

/* With `checked`, the daemon does not repeat the warnings. */
bool handover_to_pool(const char *runtime, const char *pool, const char *path, bool checked);

/* A file that is not there stands for the defaults. */
bool handover_to_front(const char *runtime, const char *path, bool checked);
bool handover_tokens(const char *runtime, const char *path);

/* The same, with what the front says of its other logins; or NULL. */
json_object *handover_tokens_and_ask(const char *runtime, const char *path);

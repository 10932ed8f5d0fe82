/* Has the portal do a command's work. These log their failures. */
#pragma once

#include "cli/common/instance.h"

/* `command` is "user", "credential" or "token". Puts the reply's members in `out`. */
bool portal_command(const Instance *instance, const Arguments *a, const char *command,
                    json_object *request, json_object *out);

/*
 * For 'token revoke': that user's grants and sign-ins, or with NULL everyone's, if the portal is
 * on. With no `config`, it is that of a run.
 */
bool portal_revoke(const Arguments *a, const char *user, const char *config, json_object *out);

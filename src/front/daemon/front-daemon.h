/* The front daemon: startup, control commands and shutdown. */
#pragma once

#include "front/auth/authenticator.h"

/* Serves until told to stop and all calls have ended. Takes `tokens`. Returns the exit status. */
int front_run(FrontConfig *config, Tokens *tokens, const char *pool_dir, const AuthPaths *paths,
              char **argv);

/* Both take a file as a control request has it: its "path" and "text". */
void front_parse_config(json_object *file, Report *report, FrontConfig *config);
void front_parse_tokens(json_object *file, Report *report, Tokens *tokens);

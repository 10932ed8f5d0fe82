/* The front as a program: its commands, and its start and end. */
#pragma once

#include "front/auth/authenticator.h"

/* Serves until told to stop and done with its calls. Takes the tokens. Returns the exit status. */
int front_run(FrontConfig *config, Tokens *tokens, const char *pool_dir, const AuthPaths *paths);

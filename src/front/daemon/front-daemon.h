/* The front as a program: its commands, and its start and end. */
#pragma once

#include "config/front-config.h"

/* Serves until told to stop and done with its calls. Takes the tokens. Returns the exit status. */
int front_run(FrontConfig *config, Tokens *tokens, const char *pool_folder,
              const char *keys_socket);

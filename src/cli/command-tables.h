/* All of mcp-relay's commands, in the order of its --help. */
#pragma once

#include "cli/common/command.h"

/* It ends with NULL. */
extern const Command *const command_tables[];

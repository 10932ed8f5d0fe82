/* The subcommands of mcp-relay. Each returns an exit status. */
#pragma once

typedef struct Arguments {
    const char *config, *listen;
    char *const *command;
} Arguments;

int command_run(const Arguments *arguments);
int command_check(const Arguments *arguments);

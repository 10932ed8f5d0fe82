/* Checks for problems that would keep a server from working although its settings are valid. */
#pragma once

#include "lib/config/server-config.h"

typedef struct WrittenServer {
    const ConfigMember *entry;
    Slice defaults, command;
    bool has_args;
} WrittenServer;

void server_check(Document *d, const WrittenServer *written, const ServerConfig *server,
                  MissingPolicy missing);

bool is_windows_path(const char *path);

/* Looks the command up in the server's own PATH. A relative path is resolved against `base`. */
int server_find_command(const ServerConfig *server, const char *command, const char *base);

/* Looks for what would keep a server from working, although its settings are well formed. */
#pragma once

#include "lib/config/server-config.h"

typedef struct WrittenServer {
    const ConfigMember *entry;
    Slice defaults, command;
    bool has_args;
} WrittenServer;

void server_check(Document *d, const WrittenServer *written, const ServerConfig *server,
                  Missing missing);

/* As the server's own PATH would find it. `base` is where a relative one starts. */
bool is_windows_path(const char *path);
int server_find_command(const ServerConfig *server, const char *command, const char *base);

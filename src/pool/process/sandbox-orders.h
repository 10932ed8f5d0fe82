/* What a keeper must know to put a server in its sandbox. */
#pragma once

#include "pool/process/server-folders.h"

/* Adds to orders that own all that they hold, and have their `argv`, `env` and `cwd`. */
int sandbox_orders_add(KeeperOrders *orders, const Server *server, const ServerFolders *folders,
                       const char *id);

/* Appends what stays closed to every sandbox. */
int sandbox_list_hidden(const PoolFolders *roots, char ***globs);

/* What a keeper must know to put a server in its sandbox. */
#pragma once

#include "pool/process/server-folders.h"

/* Adds to orders that own all that they hold, and have their `argv`, `env` and `cwd`. */
int sandbox_orders_add(KeeperOrders *orders, const Server *server, const ServerDirs *dirs,
                       const char *id);

/* Appends what stays closed to every sandbox. */
int sandbox_list_hidden(const PoolDirs *roots, char ***globs);

/* The entry's variables, and the caller's own on top of them. It borrows `own_env` for the marks.
 */
int orders_fill_env(KeeperOrders *o, const ServerConfig *config, char *const *own_env);

/* The file that goes with KEEPER_NEW_KEYS, or a negative errno. */
int sandbox_store_keys(const ServerConfig *config, char *const *own_env);

/* What a keeper must know to put a server in its sandbox. */
#pragma once

#include "pool/process/server-dirs.h"

/* `orders` must own all of its strings, and already have its `argv`, `env` and `cwd`. */
int sandbox_orders_add(KeeperOrders *orders, const ServerConfig *config, const PoolDirs *roots,
                       const ServerDirs *dirs, const char *id);

/* Appends globs of the paths that are hidden from every sandbox. */
int sandbox_list_hidden(const PoolDirs *roots, char ***globs);

/* Sets the entry's variables, then the caller's. `o` borrows `own_env` to expand ${user.NAME}. */
int orders_fill_env(KeeperOrders *o, const ServerConfig *config, char *const *own_env);

/* Returns the descriptor to send with KEEPER_NEW_KEYS, or a negative errno. */
int sandbox_store_keys(const ServerConfig *config, char *const *own_env);

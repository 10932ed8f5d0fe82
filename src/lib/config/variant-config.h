/*
 * The `args` and `sandbox` of the entries in `users`.
 *
 * Such an entry gets a digest of its variant among its variables, though no process sees that. So
 * all that keeps apart users with different credentials does the same for variants: processes,
 * spares, cached lists, and what a reload restarts.
 */
#pragma once

#include "lib/config/server-config.h"

/*
 * Call once the entry's command, sandbox and package are known. `holder` is the object that has its
 * `users`. The last `n_args` words of its command are its `args`.
 */
void variants_read(Document *d, Slice holder, size_t n_args, ServerConfig *server);

/*
 * Sets `variant` to what a process with these variables of a user's is started with. It borrows
 * from `server`. Returns false if a reload has removed that variant.
 */
bool variant_find(const ServerConfig *server, char *const *own_env, Variant *variant);

/* Iterates from `*index` = 0: the server's own first, then those of its users. */
bool variant_next(const ServerConfig *server, size_t *index, Variant *variant);

#define VARIANTS_FOREACH(variant, server) \
    for (size_t variant##_index = 0; variant_next(server, &variant##_index, &(variant));)

/* Returns the server as it is for that variant. It borrows from both. */
static inline ServerConfig server_config_as(const ServerConfig *server, const Variant *variant) {
    ServerConfig copy = *server;

    copy.argv = variant->argv;
    copy.sandbox = variant->sandbox;
    return copy;
}

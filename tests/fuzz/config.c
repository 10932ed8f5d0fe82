/* The input as a pool file with the front's settings in it, and as a file of tokens. */
#include "fuzz.h"
#include "lib/config/front-config.h"
#include "lib/config/named-hosts.h"
#include "lib/config/pool-config.h"
#include "lib/config/pool-migration.h"
#include "lib/json/json-text.h"

static void fuzz(Slice input) {
    CLEANUP(document_clear) Document d = {0}, new = {0};
    CLEANUP(pool_config_clear) PoolConfig pool = {0};
    CLEANUP(front_config_clear) FrontConfig front = {0};
    CLEANUP(tokens_clear) Tokens tokens = {0}, again = {0};
    AUTO_BUFFER Buffer written = {0}, migrated = {0}, changes = {0}, hosts = {0};
    Report report = {.environment = (char *[]){"A=b c", NULL}}, file = {0};

    if (document_parse(&d, "/pool.json", input, &report)) {
        pool_config_read(&d, &(PoolOptions){.may_hold_front = true, .name = "default"}, &pool);
        front_config_read(&d, jtext_find(d.root, "relay"), &front);
    }
    for (size_t i = 0; i < pool.n_servers; i++)
        named_hosts_find(&pool.servers[i], &hosts);

    if (pool_migration_rewrite(input, true, &migrated, &changes) == 0 && migrated.size > 0)
        assert(document_parse(&new, "/pool.json", buffer_slice(&migrated), &report));

    tokens_parse_file("/tokens.json", input, &file, &tokens);
    if (file.n_errors > 0)
        return;
    tokens_write_file(&written, &tokens);
    tokens_parse_file("/tokens.json", buffer_slice(&written), &file, &again);
    assert(file.n_errors == 0 && again.count == tokens.count);
}

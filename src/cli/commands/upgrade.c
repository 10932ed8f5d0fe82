/* mcp-relay post-upgrade, which the package runs. */
#include "cli/commands/upgrade.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/check/network-check.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/relay-config.h"
#include "cli/common/send-config.h"
#include "cli/common/units.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/pool-migration.h"
#include "lib/config/tokens.h"

static bool migrate(const char *path, bool has_auth) {
    AUTO_BUFFER Buffer old = {0}, new = {0}, changes = {0}, copy = {0};
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat st = {0};

    buffer_printf(&copy, "%s.before-0.2.0", path);
    /* An interrupted upgrade is run again, and a file must be migrated only once. */
    if (access(buffer_string(&copy), F_OK) == 0 &&
        document_read_file(copy.data, DOCUMENT_MAX, &new) == 0 &&
        document_read_file(path, DOCUMENT_MAX, &old) == 0 &&
        !slice_equal(buffer_slice(&old), buffer_slice(&new)))
        return true;
    buffer_reset(&old);
    buffer_reset(&new);

    int r = !real || stat(real, &st) < 0 ? -errno : document_read_file(real, DOCUMENT_MAX, &old);
    if (r == 0)
        r = pool_migration_rewrite(buffer_slice(&old), has_auth, &new, &changes);
    if (r == 0 && new.size > 0)
        r = path_replace_file(buffer_string(&copy), buffer_slice(&old))
                ?: path_replace_file_with_mode(real, buffer_slice(&new), st.st_mode & ALLPERMS);
    if (r == 0 && new.size > 0 && chown(real, st.st_uid, st.st_gid) < 0)
        r = -errno;
    if (r < 0) {
        log_errno(r, "cannot migrate %s", path);
        return false;
    }
    if (new.size > 0)
        log_info("%s is changed, so that its servers work as before. The old text is in %s", path,
                 copy.data);
    for (Slice rest = buffer_slice(&changes), line; slice_split(&rest, '\n', &line);)
        log_info("  %.*s", SLICE_ARGS(line));
    if (new.size > 0)
        log_info(
            "after you have changed it, run 'mcp-relay check' and 'mcp-relay reload'; see NEWS.md");
    return true;
}

bool upgrade_pool_files(const char *config, const char *version) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.report = {.hide_warnings = true, .hide_errors = true}};
    bool ok = true;

    if (!pool_migration_is_due(version))
        return true;
    relay_config_load(&relay, config,
                      &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
    for (size_t i = 0; i < relay.n_pools; i++)
        ok &= migrate(relay.pools[i].path, relay.has_auth);

    return ok;
}

static bool obeys(const char *daemon, const char *command) {
    AUTO_JTREE json_object *request = control_request(command), *reply = NULL;
    ControlTarget target = instance_target(&(Instance){RUNTIME_DIR, true}, daemon);

    return control_ask(&target, request, &reply) == 0 && !*jtree_get_string(reply, "error");
}

/* A daemon of another contract obeys no command, so systemd must restart it. */
static void replace_daemons_or_print_them(void) {
    AUTO_STRV char **pools = NULL;
    UnitName unit;

    if (unit_is_active(FRONT_UNIT) && !send_front_upgrade(RUNTIME_DIR, PKGSYSCONFDIR "/relay.json",
                                                          PKGSYSCONFDIR "/" TOKEN_FILE_NAME))
        puts(FRONT_UNIT);
    if (unit_is_active(HUB_UNIT) && !obeys(HUB_NAME, "restart"))
        puts(HUB_UNIT);
    instance_list_pools(&(Instance){RUNTIME_DIR, true}, &pools);
    for (char **pool = pools; pool && *pool; pool++)
        if (unit_is_active(unit_of_pool(*pool, "service", &unit)) && !obeys(*pool, "status"))
            puts(unit.text);
}

static int command_post_upgrade(const Arguments *a) {
    bool ok = upgrade_pool_files(a->config ?: PKGSYSCONFDIR, a->operands[0] ?: PACKAGE_VERSION);

    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = !a->config && units_are_available(),
                         .report.hide_warnings = true};

    /* Report settings that are errors only since this release, for the administrator to fix. */
    relay_config_load(&relay, a->config ?: PKGSYSCONFDIR,
                      &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
    relay.report.hide_warnings = false;
    network_check(&relay);
    if (relay.installed)
        replace_daemons_or_print_them();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Command post_upgrade_commands[] = {
    {"post-upgrade", NULL, "[OLD_VERSION]", 0, 1, TAKES_CONFIG, NULL, .summary = NULL,
     .details = "It migrates the pool files, has the front and the hub replace themselves, and "
                "prints the\n"
                "units that must be restarted instead.\n",
     .run = command_post_upgrade},
    {0},
};

#include "cli/units.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "cli/tool.h"
#include "config/expand.h"
#include "control/control.h"

/* From here on, an exit status is systemd's own: see systemd.exec(5). */
#define SYSTEMD_STATUS_FIRST 200

const char *unit_of_pool(const char *pool, const char *kind, UnitName *storage) {
    snprintf(storage->text, sizeof storage->text, "mcp-relay-pool@%s.%s", pool, kind);
    return storage->text;
}

bool units_are_available(void) {
    return geteuid() == 0 && sd_booted() > 0 && access(RUNTIME_FOLDER, F_OK) == 0;
}

bool unit_control(const char *verb, const char *unit) {
    return tool_run((char *[]){"systemctl", "--quiet", (char *)verb, "--", (char *)unit, NULL},
                    NULL);
}

bool unit_is_active(const char *unit) {
    return unit_control("is-active", unit);
}

void unit_property(const char *unit, const char *name, Buffer *value) {
    if (!tool_run((char *[]){"systemctl", "show", "--value", "-p", (char *)name, "--", (char *)unit,
                             NULL},
                  value))
        buffer_reset(value);
}

int unit_environment(const char *pool, char ***env) {
    AUTO_BUFFER Buffer shown = {0};
    AUTO_STRV char **assignments = NULL;
    UnitName unit;

    buffer_printf(&shown, "PATH=" PATH_DEFAULT " USER=mcp-pool-%s LOGNAME=mcp-pool-%s ", pool,
                  pool);
    unit_property(unit_of_pool(pool, "service", &unit), "Environment", &shown);

    int r = expand_split_words(buffer_string(&shown), &assignments);
    for (char **a = assignments; r == 0 && a && *a; a++)
        r = strv_env_put(env, *a);
    return r;
}

bool unit_start_pool(const char *pool) {
    UnitName unit;

    unit_of_pool(pool, "service", &unit);
    return tool_run((char *[]){"systemctl", "--no-block", "start", "--", unit.text, NULL}, NULL);
}

bool unit_pool_cannot_start(const char *pool) {
    AUTO_BUFFER Buffer shown = {0};
    UnitName unit;
    uint64_t status;

    unit_property(unit_of_pool(pool, "service", &unit), "ExecMainStatus", &shown);
    if (!decimal_parse(slice_trim(buffer_slice(&shown)), &status) || status < SYSTEMD_STATUS_FIRST)
        return false;
    log_error("systemd cannot start pool %s, perhaps because of a drop-in; see 'journalctl -u %s'",
              pool, unit.text);
    return true;
}

bool unit_stop_pool(const char *pool) {
    UnitName unit;

    return unit_control("stop", unit_of_pool(pool, "socket", &unit)) &&
           unit_control("stop", unit_of_pool(pool, "service", &unit));
}

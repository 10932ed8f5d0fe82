#include "cli/units.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/path.h"
#include "base/strv.h"
#include "cli/tool.h"
#include "config/expand.h"
#include "control/control.h"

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

bool unit_stop_pool(const char *pool) {
    UnitName unit;

    return unit_control("stop", unit_of_pool(pool, "socket", &unit)) &&
           unit_control("stop", unit_of_pool(pool, "service", &unit));
}

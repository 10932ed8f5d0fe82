#include "cli/common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include "cli/common/subprocess.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/control.h"
#include "lib/control/control.h"

/* Exit statuses from this one up are systemd's own: see systemd.exec(5). */
#define SYSTEMD_STATUS_FIRST 200

const char *unit_of_pool(const char *pool, const char *kind, UnitName *storage) {
    snprintf(storage->text, sizeof storage->text, "mcp-relay-pool@%s.%s", pool, kind);
    return storage->text;
}

bool units_are_available(void) {
    return geteuid() == 0 && sd_booted() > 0 && access(RUNTIME_DIR, F_OK) == 0;
}

bool unit_control(const char *verb, const char *unit) {
    return subprocess_run(
        (char *[]){"systemctl", "--quiet", (char *)verb, "--", (char *)unit, NULL}, NULL);
}

bool unit_bind_writable(const char *unit, const char *path) {
    return subprocess_run(
        (char *[]){"systemctl", "--quiet", "bind", "--", (char *)unit, (char *)path, NULL}, NULL);
}

bool unit_delete_pool_data(const char *pool) {
    UnitName unit;

    return subprocess_run((char *[]){"systemctl", "--quiet", "clean", "--what=state,cache", "--",
                                     (char *)unit_of_pool(pool, "service", &unit), NULL},
                          NULL);
}

bool unit_is_active(const char *unit) {
    return unit_control("is-active", unit);
}

/* Leaves `reply` positioned at the value, whose D-Bus type is `type`. Logs its failure. */
static int read_service_property(const char *unit, const char *name, const char *type,
                                 sd_bus_message **reply) {
    CLEANUP(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO_FREE char *path = NULL;
    int r;

    if ((r = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path)) < 0 ||
        (r = sd_bus_open_system(&bus)) < 0 ||
        (r = sd_bus_get_property(bus, "org.freedesktop.systemd1", path,
                                 "org.freedesktop.systemd1.Service", name, &error, reply, type)) <
            0)
        log_warning("cannot ask systemd over D-Bus for %s of %s: %s", name, unit,
                    error.message ?: strerror(-r));
    return r;
}

uint64_t unit_descriptor_limit(const char *unit) {
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    uint64_t limit = UINT64_MAX;

    if (read_service_property(unit, "LimitNOFILESoft", "t", &reply) >= 0)
        sd_bus_message_read(reply, "t", &limit);
    return limit;
}

static int put_user(char ***env, const char *variable, const char *pool) {
    AUTO_BUFFER Buffer assignment = {0};

    buffer_printf(&assignment, "%s=mcp-pool-%s", variable, pool);
    return assignment.failed ? -ENOMEM : strv_env_put(env, assignment.data);
}

int unit_environment(const char *pool, char ***env) {
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    AUTO_STRV char **assignments = NULL;
    UnitName unit;
    int r = strv_env_put(env, "PATH=" PATH_DEFAULT);

    if (r == 0)
        r = put_user(env, "USER", pool) ?: put_user(env, "LOGNAME", pool);

    if (read_service_property(unit_of_pool(pool, "service", &unit), "Environment", "as", &reply) >=
        0)
        sd_bus_message_read_strv(reply, &assignments);
    for (char **a = assignments; r == 0 && a && *a; a++)
        r = strv_env_put(env, *a);
    return r;
}

bool unit_hides_homes(const char *pool) {
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const char *value;
    UnitName unit;

    /* A drop-in that bind-mounts a directory there has to set ProtectHome=tmpfs. */
    return read_service_property(unit_of_pool(pool, "service", &unit), "ProtectHome", "s",
                                 &reply) >= 0 &&
           sd_bus_message_read(reply, "s", &value) > 0 && strcmp(value, "yes") == 0;
}

bool unit_start_no_block(const char *unit) {
    return subprocess_run((char *[]){"systemctl", "--no-block", "start", "--", (char *)unit, NULL},
                          NULL);
}

bool unit_start_pool(const char *pool) {
    UnitName unit;

    return unit_start_no_block(unit_of_pool(pool, "service", &unit));
}

bool unit_pool_cannot_start(const char *pool) {
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    UnitName unit;
    int32_t status;

    unit_of_pool(pool, "service", &unit);
    if (read_service_property(unit.text, "ExecMainStatus", "i", &reply) < 0 ||
        sd_bus_message_read(reply, "i", &status) < 0 || status < SYSTEMD_STATUS_FIRST)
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

static const char *path_of_hold(Buffer *path, const char *pool) {
    buffer_printf(path, RUNTIME_DIR "/" CONTROL_DIR "/%s.held", pool);
    return buffer_string(path);
}

/* It is a lock, and so ends with its holder. */
int unit_hold_pool(const char *pool) {
    AUTO_BUFFER Buffer path = {0};
    int hold = open(path_of_hold(&path, pool), O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    flock(hold, LOCK_SH);
    return hold;
}

void unit_release_pool(const char *pool, int *hold) {
    AUTO_BUFFER Buffer path = {0};

    unlink(path_of_hold(&path, pool));
    fd_close(hold);
}

bool unit_pool_is_held(const char *pool) {
    AUTO_BUFFER Buffer path = {0};
    AUTO_CLOSE int hold = open(path_of_hold(&path, pool), O_RDONLY | O_CLOEXEC);

    return hold >= 0 && flock(hold, LOCK_EX | LOCK_NB) < 0;
}

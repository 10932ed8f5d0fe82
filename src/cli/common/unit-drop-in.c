#include "cli/common/unit-drop-in.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cli/common/pool-restart.h"
#include "cli/common/subprocess.h"
#include "cli/common/units.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/storage.h"
#include "lib/config/variant-config.h"

static const char drop_in[] =
#include "sandbox-drop-in.inc"
    ;

bool pool_has_sandboxes(const PoolConfig *pool) {
    for (size_t i = 0; i < pool->n_servers; i++)
        if (pool->servers[i].sandbox.is_on)
            return true;
    return false;
}

/* The file name sorts first, so that an administrator's drop-ins override it. */
static void write_path(Buffer *out, const char *pool, bool of_dir) {
    UnitName unit;

    buffer_printf(out, "/run/systemd/system/%s.d%s", unit_of_pool(pool, "service", &unit),
                  of_dir ? "" : "/00-sandbox.conf");
}

/* A sandbox can write only where its pool's unit can. */
static bool needs_mount(const char *path) {
    return !path_is_within_any(path, (char *[]){POOL_HOMES, POOL_CACHES, "/tmp", "/var/tmp", NULL});
}

static void write_writable(Buffer *out, const char *path) {
    if (!needs_mount(path))
        return;
    buffer_printf(out, "ReadWritePaths=\"-");
    for (; *path; path++)
        buffer_printf(out, "%s%c", *path == '%' ? "%" : strchr("\"\\", *path) ? "\\" : "", *path);
    buffer_printf(out, "\"\n");
}

static int list_writable(const PoolConfig *pool, char ***paths) {
    int r = 0;
    Variant v;

    for (size_t i = 0; i < pool->n_servers; i++)
        VARIANTS_FOREACH(v, &pool->servers[i])
            r = r ?: strv_extend(paths, v.sandbox.write);
    return r;
}

static void write_content(Buffer *out, const PoolConfig *pool) {
    AUTO_STRV char **paths = NULL;

    out->failed |= list_writable(pool, &paths) < 0;
    if (pool_has_sandboxes(pool))
        buffer_append(out, slice_of(drop_in));
    for (char **path = paths; path && *path; path++)
        write_writable(out, *path);
}

bool unit_drop_in_is_current(const PoolConfig *pool) {
    AUTO_BUFFER Buffer path = {0}, wanted = {0}, present = {0};

    write_path(&path, pool->name, false);
    write_content(&wanted, pool);
    document_read_file(buffer_string(&path), 16 * MIB, &present);
    return strcmp(buffer_string(&wanted), buffer_string(&present)) == 0;
}

bool unit_drop_in_update(const PoolConfig *pool) {
    AUTO_BUFFER Buffer dir = {0}, path = {0}, content = {0};
    int r;

    if (unit_drop_in_is_current(pool))
        return true;
    write_path(&dir, pool->name, true);
    write_path(&path, pool->name, false);
    write_content(&content, pool);
    if (dir.failed || path.failed || content.failed)
        r = -ENOMEM;
    else if (content.size == 0)
        r = unlink(path.data) < 0 ? -errno : 0;
    else
        r = mkdir(dir.data, 0755) < 0 && errno != EEXIST
                ? -errno
                : path_replace_file_with_mode(path.data, buffer_slice(&content), 0644);
    if (r == 0 && content.size == 0)
        rmdir(dir.data);
    if (r < 0)
        log_errno(r, "cannot update %s", buffer_string(&path));
    return r == 0 && subprocess_run((char *[]){"systemctl", "daemon-reload", NULL}, NULL);
}

bool unit_drop_in_remove(const char *pool) {
    return unit_drop_in_update(&(PoolConfig){.name = (char *)pool});
}

static bool is_read_only(const char *root, const char *path) {
    AUTO_BUFFER Buffer seen = {0};
    struct statvfs st;

    buffer_printf(&seen, "%s%s", root, path);
    return statvfs(buffer_string(&seen), &st) == 0 && (st.f_flag & ST_RDONLY);
}

static bool mount_writable(const PoolConfig *pool, int64_t pid) {
    AUTO_STRV char **paths = NULL;
    AUTO_BUFFER Buffer root = {0};
    UnitName unit;

    buffer_printf(&root, "/proc/%jd/root", (intmax_t)pid);
    unit_of_pool(pool->name, "service", &unit);
    if (list_writable(pool, &paths) < 0)
        return false;
    for (char **path = paths; path && *path; path++) {
        AUTO_FREE char *real = needs_mount(*path) ? realpath(*path, NULL) : NULL;

        if (real && is_read_only(buffer_string(&root), real) && !is_read_only("", real) &&
            !unit_bind_writable(unit.text, real))
            return false;
    }
    return true;
}

/* The system call filter of a running unit cannot be loosened. Sessions survive the restart. */
bool unit_drop_in_apply(const PoolConfig *pool, bool *has_restarted) {
    const Instance instance = {RUNTIME_DIR, true};
    ControlTarget target = instance_target(&instance, pool->name);
    AUTO_JTREE json_object *request = control_request("status");
    AUTO_JTREE json_object *status =
        pool_has_sandboxes(pool) ? control_command(&target, request) : NULL;

    *has_restarted = status && !(jtree_get_bool(status, "allowsSandboxes") &&
                                 mount_writable(pool, jtree_get_int(status, "pid")));
    if (!*has_restarted)
        return status || !pool_has_sandboxes(pool);
    log_info("pool %s is restarted once its long calls are over, since its sandboxes need another "
             "unit",
             pool->name);
    return restart_pool(&instance, pool->name, RESTART_SECONDS);
}

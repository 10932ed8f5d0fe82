#include "cli/common/unit-drop-in.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/common/subprocess.h"
#include "cli/common/units.h"
#include "lib/base/path.h"
#include "lib/config/storage.h"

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
static void write_writable(Buffer *out, const char *path) {
    if (path_is_within_any(path, (char *[]){POOL_HOMES, POOL_CACHES, "/tmp", "/var/tmp", NULL}))
        return;
    buffer_printf(out, "ReadWritePaths=\"-");
    for (; *path; path++)
        buffer_printf(out, "%s%c", *path == '%' ? "%" : strchr("\"\\", *path) ? "\\" : "", *path);
    buffer_printf(out, "\"\n");
}

static void write_content(Buffer *out, const PoolConfig *pool) {
    if (pool_has_sandboxes(pool))
        buffer_append(out, slice_of(drop_in));
    for (size_t i = 0; i < pool->n_servers; i++)
        for (char **path = pool->servers[i].sandbox.write; path && *path; path++)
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

#include "cli/commands/pool-file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/common/units.h"
#include "cli/reload/service.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/config/pool-source.h"

#define EMPTY_FILE "{\n  \"mcpServers\": {\n  }\n}\n"

static bool read_both(const PoolFile *f, Buffer *bytes, Buffer *secret_bytes) {
    int r = document_read_file(f->path, DOCUMENT_MAX, bytes);

    if (r < 0 && r != -ENOENT)
        return log_errno(r, "%s", f->path) == 0;
    r = document_read_file(f->secrets_path, DOCUMENT_MAX, secret_bytes);
    return r == 0 || r == -ENOENT || log_errno(r, "%s", f->secrets_path) == 0;
}

static bool find_path(const ConfigLocation *location, const char *pool, PoolFile *f) {
    if (!location->relay.front_path && strcmp(pool, "default") != 0) {
        log_error("%s is one pool, \"default\"; for several, give --config a folder",
                  location->path);
        return false;
    }
    if (!location->relay.front_path)
        f->path = strdup(location->path);
    else if (!relay_config_check_pool_name(location->path, pool) ||
             asprintf(&f->path, "%s/pools/%s.json", location->path, pool) < 0)
        f->path = NULL;
    return f->path && (f->pool = strdup(pool)) &&
           (f->secrets_path = document_secrets_path(f->path));
}

int config_lock(const ConfigLocation *location) {
    AUTO_FREE char *dir =
        location->relay.front_path ? strdup(location->path) : path_dir_of(location->path);
    int lock = dir ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0) {
        log_info("waiting for another command that edits the configuration");
        flock(lock, LOCK_EX);
    }
    return lock;
}

bool pool_file_open(const ConfigLocation *location, const char *pool, PoolFile *f) {
    f->lock = config_lock(location);
    if (!find_path(location, pool, f) || !read_both(f, &f->bytes, &f->secret_bytes))
        return false;

    Slice bytes = f->bytes.size > 0 ? buffer_slice(&f->bytes) : SLICE(EMPTY_FILE);
    f->report.hide_warnings = true;
    if (!document_parse(&f->document, f->path, bytes, &f->report))
        return false;
    pool_source_add_secrets(&f->document, f->path);
    return f->report.n_errors == 0 && document_decode(bytes, &f->text) == 0 &&
           document_decode(buffer_slice(&f->secret_bytes), &f->secrets) == 0;
}

void pool_file_clear(PoolFile *f) {
    free(f->pool);
    free(f->path);
    free(f->secrets_path);
    buffer_clear(&f->bytes);
    buffer_clear(&f->secret_bytes);
    buffer_clear(&f->text);
    buffer_clear(&f->secrets);
    document_clear(&f->document);
    fd_close(&f->lock);
}

void pool_file_put(const PoolFile *f, json_object *request) {
    jtree_put_bytes(request, "path", slice_of(f->path));
    jtree_put_bytes(request, "text", buffer_slice(&f->text));
    jtree_put_bytes(request, "secrets", buffer_slice(&f->secrets));
}

bool config_save(const char *path, const Buffer *content, const Buffer *present) {
    AUTO_FREE char *real = realpath(path, NULL), *dir = strndup(path, strrchr(path, '/') - path);
    struct stat st = {.st_mode = 0600, .st_uid = (uid_t)-1, .st_gid = (gid_t)-1};

    if (slice_equal(buffer_slice(content), buffer_slice(present)))
        return true;
    if (content->size == 0)
        return unlink(real ?: path) == 0 || log_errno(-errno, "cannot remove %s", path) == 0;
    stat(path, &st);

    int r = content->failed || !dir ? -ENOMEM : path_make_dirs(dir);
    if (r == 0)
        r = path_replace_file_with_mode(real ?: path, buffer_slice(content), st.st_mode & ALLPERMS);
    if (r == 0 && geteuid() == 0 && chown(path, st.st_uid, st.st_gid) < 0)
        r = -errno;
    return r == 0 || log_errno(r, "cannot write %s", path) == 0;
}

/* A run has its own environment, so only the run itself can validate its files. */
bool config_is_valid(const ConfigLocation *location) {
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = location->instance.installed, .report.hide_warnings = true};

    if (location->instance.runtime && !location->instance.installed)
        return instance_run_validate_config(&location->instance);
    relay_config_load(&relay, location->path,
                      &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
    return relay.report.n_errors == 0;
}

bool pool_file_commit(const PoolFile *f, const ConfigLocation *location) {
    AUTO_BUFFER Buffer bytes = {0}, secret_bytes = {0}, decoded = {0};

    if (!read_both(f, &bytes, &secret_bytes))
        return false;
    if (!slice_equal(buffer_slice(&bytes), buffer_slice(&f->bytes)) ||
        !slice_equal(buffer_slice(&secret_bytes), buffer_slice(&f->secret_bytes))) {
        log_error("%s has been edited meanwhile, so nothing is saved", f->path);
        return false;
    }
    document_decode(buffer_slice(&secret_bytes), &decoded);

    bool has_new_secrets = !slice_equal(buffer_slice(&decoded), buffer_slice(&f->secrets));
    if (has_new_secrets && !config_save(f->secrets_path, &f->secrets, &secret_bytes))
        return false;

    bool is_saved = config_save(f->path, &f->text, &bytes);
    if (is_saved && config_is_valid(location))
        return !location->instance.runtime ||
               (location->instance.installed && !unit_is_active(MAIN_UNIT)) ||
               reload_instance(&location->instance);
    if ((!is_saved || config_save(f->path, &bytes, &f->text)) &&
        (!has_new_secrets || config_save(f->secrets_path, &secret_bytes, &f->secrets)))
        log_error("nothing is saved");
    return false;
}

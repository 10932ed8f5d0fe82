#include "pool/package/lock-file.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"

static char *lock_path(const Pool *pool, const char *server) {
    return pool->dirs.locks ? data_path(pool->dirs.locks, server, DATA_LOCK) : NULL;
}

static bool is_record(json_object *record) {
    const char *id = jtree_get_string(record, "id");
    size_t size = jtree_get_bytes(record, "command").size;

    return jtree_get_int(record, "format") == INSTALL_FORMAT &&
           strlen(id) == sizeof(InstallId) - 1 && strspn(id, "0123456789abcdef") == strlen(id) &&
           size > 0 && size < SANDBOX_COMMAND_MAX && lock_record(record, "locks");
}

int lock_file_read(const Pool *pool, const char *server, json_object **result) {
    AUTO_FREE char *path = lock_path(pool, server);
    AUTO_JTREE json_object *lock = NULL;
    int r = path ? jtree_read_file(path, &lock) : -ENOMEM;

    if (r == -ENOENT)
        return (*result = json_object_new_object()) ? 0 : -ENOMEM;
    if (r < 0)
        return r;
    if (jtree_get_int(lock, "format") != INSTALL_FORMAT ||
        !is_record(lock_record(lock, "current")) ||
        (lock_record(lock, "previous") && !is_record(lock_record(lock, "previous"))))
        return -EBADMSG;
    *result = TAKE_PTR(lock);
    return 0;
}

int lock_file_write(const Pool *pool, const char *server, json_object *lock) {
    AUTO_FREE char *path = lock_path(pool, server),
                   *dir = path ? data_path(pool->dirs.locks, server, NULL) : NULL;
    const char *text = dir && jtree_put_int(lock, "format", INSTALL_FORMAT)
                           ? json_object_to_json_string_ext(
                                 lock, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE)
                           : NULL;

    return text ? path_make_dirs(dir) ?: path_replace_file(path, slice_of(text)) : -ENOMEM;
}

void lock_file_remove(const Pool *pool, const char *server) {
    AUTO_FREE char *path = lock_path(pool, server);

    if (path)
        unlink(path);
}

static char *built_path(const Pool *pool, const char *server, const char *id) {
    AUTO_BUFFER Buffer below = {0};

    buffer_printf(&below, DATA_INSTALLS "/%s/" DATA_LOCK, id);
    return below.failed ? NULL : data_path(pool->dirs.installs, server, below.data);
}

int record_write_built(const Pool *pool, const char *server, json_object *record) {
    AUTO_FREE char *path = built_path(pool, server, jtree_get_string(record, "id"));
    AUTO_BUFFER Buffer text = {0};

    jtree_write(&text, record);
    return path && !text.failed ? path_replace_file(path, buffer_slice(&text)) : -ENOMEM;
}

json_object *record_read_built(const Pool *pool, const char *server, const char *id) {
    AUTO_FREE char *path = built_path(pool, server, id);
    AUTO_JTREE json_object *record = NULL;

    if (!path || jtree_read_file(path, &record) < 0 || !is_record(record) ||
        (jtree_get_bytes(record, "runtime").data &&
         access(jtree_get_string(record, "runtime"), F_OK) < 0))
        return NULL;
    return TAKE_PTR(record);
}

bool record_is_built(const Pool *pool, const char *server, json_object *record) {
    AUTO_JTREE json_object *built =
        record ? record_read_built(pool, server, jtree_get_string(record, "id")) : NULL;

    return built;
}

bool record_is_of_entry(json_object *record, const ServerConfig *config) {
    AUTO_BUFFER Buffer source = {0};

    package_spec_write_source(&source, &config->package);
    return record && slice_equal(jtree_get_bytes(record, "source"), buffer_slice(&source));
}

/* An updated version still fits, for as long as the entry keeps the version it had then. */
static bool fits(json_object *record, const ServerConfig *config, bool is_current) {
    const char *exact = package_spec_exact_version(&config->package);

    if (!record_is_of_entry(record, config))
        return false;
    if (exact && strcmp(exact, jtree_get_string(record, "version")) == 0)
        return true;
    return is_current &&
           strcmp(jtree_get_string(record, "wanted"), config->package.version ?: "") == 0;
}

static json_object *find_probed(const Pool *pool, const ServerConfig *config, json_object *lock) {
    AUTO_FREE char *dir = data_path(pool->dirs.installs, config->name, DATA_INSTALLS);
    AUTO_STRV char **ids = NULL;

    path_list_dir(dir ?: "", "", &ids);
    for (char **id = ids; id && *id; id++) {
        AUTO_JTREE json_object *record = record_read_built(pool, config->name, *id);
        bool has_served = strcmp(*id, jtree_get_string(lock_record(lock, "current"), "id")) == 0 ||
                          strcmp(*id, jtree_get_string(lock_record(lock, "previous"), "id")) == 0;

        if (!has_served && !jtree_get_bool(record, "isUpdate") && fits(record, config, true))
            return TAKE_PTR(record);
    }
    return NULL;
}

json_object *lock_choose_record(const Pool *pool, const ServerConfig *config, json_object *lock) {
    json_object *current = lock_record(lock, "current"), *previous = lock_record(lock, "previous");

    if (fits(current, config, true))
        return json_object_get(current);
    if (fits(previous, config, !record_is_of_entry(current, config)))
        return json_object_get(previous);
    return find_probed(pool, config, lock);
}

Package record_package(json_object *record) {
    Package package = {0};

    snprintf(package.id.text, sizeof package.id.text, "%s", jtree_get_string(record, "id"));
    snprintf(package.command, sizeof package.command, "%s", jtree_get_string(record, "command"));
    return package;
}

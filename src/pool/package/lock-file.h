/*
 * A server's lock file, DATA_LOCK. It has a "format"; the records of the "current" and the
 * "previous" install, as in lib/contract/install.h; and the version that was "rejected" by a
 * rollback. A record here may also say that it has been "probed" with real credentials.
 */
#pragma once

#include "pool/core/server.h"

/* A missing file gives an empty object. Returns -EBADMSG if damaged, or from a later release. */
int lock_file_read(const Pool *pool, const char *server, json_object **lock);
int lock_file_write(const Pool *pool, const char *server, json_object *lock);
void lock_file_remove(const Pool *pool, const char *server);

static inline json_object *lock_record(json_object *lock, const char *key) {
    return jtree_member(lock, key, json_type_object);
}

/*
 * Returns the record that the entry should run, which the caller frees: one from the lock file, or
 * else that of a package that was installed for a probe. Returns NULL if a new install is needed.
 */
json_object *lock_choose_record(const Pool *pool, const ServerConfig *config, json_object *lock);

bool record_is_of_entry(json_object *record, const ServerConfig *config);
/* Returns true if the package's files exist, and so does the Python that they need. */
bool record_is_built(const Pool *pool, const char *server, json_object *record);
/* Returns the record of the package with that id if it is built in that sense, or NULL. */
json_object *record_read_built(const Pool *pool, const char *server, const char *id);
int record_write_built(const Pool *pool, const char *server, json_object *record);
Package record_package(json_object *record);

/*
 * A server's DATA_LOCK: its "format"; the records of the "current" and the "previous" install, as
 * in contract/install.h; and the version that was "rejected" by a rollback. A record here may also
 * say that it has been "probed" with a real key.
 */
#pragma once

#include "pool/core/server.h"

/* One that is not there gives an empty object. -EBADMSG if it is damaged, or of a later release. */
int lock_file_read(const Pool *pool, const char *server, json_object **lock);
int lock_file_write(const Pool *pool, const char *server, json_object *lock);
void lock_file_remove(const Pool *pool, const char *server);

static inline json_object *lock_record(json_object *lock, const char *key) {
    return jtree_member(lock, key, json_type_object);
}

/*
 * The record that the entry is to run, which the caller frees: one of the lock's, or else that of a
 * package which a probe has had installed. NULL if it needs a new install.
 */
json_object *lock_choose_record(const Pool *pool, const ServerConfig *config, json_object *lock);

bool record_is_of_entry(json_object *record, const ServerConfig *config);
/* Whether its files are there, and so is the Python that they need. */
bool record_is_built(const Pool *pool, const char *server, json_object *record);
/* The record of the package with that id, on the same terms; or NULL. */
json_object *record_read_built(const Pool *pool, const char *server, const char *id);
int record_write_built(const Pool *pool, const char *server, json_object *record);
Package record_package(json_object *record);

/*
 * Where servers' data is. Below a pool's folder for that:
 *
 *   .format                   the version of this layout
 *   SERVER/lock.json          the versions of its package
 *   SERVER/home, SERVER/data, SERVER/layers
 *   SERVER/users/ID/home, SERVER/users/ID/data, SERVER/users/ID/layers
 *   SERVER/removed/NAME@TIME  what was a user's ID, until that user was removed
 *
 * Each folder in `layers` has in `files` what a process has written beside its package's code.
 * There is more than one only until the next start, which merges them.
 *
 * A sandbox sees only a home, a data folder or those files, so it cannot change the way to them.
 *
 * Below a pool's folder for caches:
 *
 *   SERVER/installs/ID/files      an installed package
 *   SERVER/installs/ID/lock.json  what that is
 *   SERVER/packages, SERVER/users/ID/packages  the cache of an installer that runs as written
 *   SERVER/trial                  stands in for a user's folders
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"

#define DATA_USERS "users"
#define DATA_REMOVED "removed"
#define DATA_LOCK "lock.json"
#define DATA_LAYERS "layers"
#define DATA_INSTALLS "installs"
#define DATA_INSTALL_FILES "files"
#define DATA_PACKAGE_CACHE "packages"

/* The layers of spares, whose user is not known yet. It lies beside `users`. */
#define DATA_SPARE_LAYERS "spare-layers"

/* A server's or a user's name, as one part of a path. */
void data_write_name(Buffer *out, const char *name);
/* ROOT/SERVER, and `below` that unless it is NULL. NULL without memory. */
char *data_path(const char *root, const char *server, const char *below);
/* The same for one person's. Those of a zeroed `person` are the server's own. */
char *data_path_of_person(const char *root, const char *server, const Digest *person,
                          const char *below);
/* Tells the people apart who have had one name. `since` is the time of its last removal, or absent.
 */
Digest data_person(Slice user, Slice since);
/* The ID. A zeroed `person` stands for the one user of a relay with no login. */
Slice data_name_person(const Digest *person, DigestText *storage);

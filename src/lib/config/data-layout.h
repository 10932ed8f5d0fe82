/*
 * The on-disk layout of servers' data. Below a pool's data directory:
 *
 *   .format                   the version of this layout
 *   SERVER/lock.json          the versions of its package
 *   SERVER/home, SERVER/data, SERVER/layers
 *   SERVER/users/ID/home, SERVER/users/ID/data, SERVER/users/ID/layers
 *   SERVER/removed/NAME@TIME  the former users/ID of a user who has been removed
 *
 * Each directory in `layers` is a layer, whose `files` holds what a process has written next to its
 * package's code. If there are several layers, the next start merges them.
 *
 * A sandbox sees only a home, a data directory or a layer's files, so it cannot tamper with the
 * paths that lead to them.
 *
 * Below a pool's cache directory:
 *
 *   SERVER/installs/ID/files      an installed package
 *   SERVER/installs/ID/lock.json  the record of that package
 *   SERVER/packages, SERVER/users/ID/packages  the cache of an installer that runs as written
 *   SERVER/trial                  replaces a user's directories for a probe or a prefetch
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

/* The layers of spare processes, whose user is not known yet. A sibling of `users`. */
#define DATA_SPARE_LAYERS "spare-layers"

/* The same for their homes, and below the cache directory for their package caches. */
#define DATA_SPARES "spares"

/* Where every sandbox of a server sees its user's home. On the host there is nothing. */
#define DATA_OWN_HOME "own-home"
#define DATA_OWN_CACHE "own-packages"

/* Writes a server or user name, escaped as a single path component. */
void data_write_name(Buffer *out, const char *name);
/* Returns ROOT/SERVER, followed by `below` unless that is NULL. Returns NULL if out of memory. */
char *data_path(const char *root, const char *server, const char *below);
/* Like data_path(), below one user's directory. A zeroed `person` selects the server's own. */
char *data_path_of_person(const char *root, const char *server, const Digest *person,
                          const char *below);
/*
 * Identifies a person, so that successive users of one name differ. `since` is the time when the
 * name was last removed, or absent.
 */
Digest data_person(Slice user, Slice since);
/* Returns the ID in users/ID. A zeroed `person` is the only user when authentication is off. */
Slice data_name_person(const Digest *person, DigestText *storage);

/*
 * Where servers' data is. Below a pool's folder for that:
 *
 *   .format                   the version of this layout
 *   SERVER/home, SERVER/data
 *   SERVER/users/ID/home, SERVER/users/ID/data
 *   SERVER/removed/NAME@TIME  what was a user's ID, until that user was removed
 *
 * A sandbox sees only a home or a data folder, so it cannot change the way to them.
 */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"

#define DATA_USERS "users"
#define DATA_REMOVED "removed"

/* A server's or a user's name, as one part of a path. */
void data_write_name(Buffer *out, const char *name);
/* Tells the people apart who have had one name. `since` is the time of its last removal, or absent.
 */
Digest data_person(Slice user, Slice since);
/* The ID. A zeroed `person` stands for the one user of a relay with no login. */
Slice data_name_person(const Digest *person, DigestText *storage);

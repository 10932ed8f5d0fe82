/*
 * The folders that the relay gives a server. Below the pool's folder for data:
 *
 *   .format                   the version of this layout
 *   SERVER/home, SERVER/data
 *   SERVER/users/ID/home, SERVER/users/ID/data
 *
 * A sandbox sees only the folders at the end, so it cannot change the way to them.
 */
#pragma once

#include "pool/core/server.h"

/* Real paths, each NULL if the process does not get it. */
typedef struct ServerFolders {
    char *home, *cache, *server_data, *user_data;
    char *new_of_user; /* SERVER/users/ID, if it has only now been made */
} ServerFolders;

/* Fills a zeroed one, which must be cleared also after a failure. See Credentials for `person`. */
int server_folders_make(Server *server, const Digest *person, ServerFolders *folders);
void server_folders_clear(ServerFolders *folders);

/* The ID. */
Slice server_folders_name_person(const Digest *person, DigestText *storage);

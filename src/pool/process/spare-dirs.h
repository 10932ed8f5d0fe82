/*
 * Gives a spare's home to the user who takes it. The directory is renamed into the user's place,
 * which its sandbox does not notice. So that works only for a user who has nothing stored there.
 * Caches do not count: they are moved into the spare's home.
 */
#pragma once

#include "pool/process/server-dirs.h"

/* Returns true if a layer has more than caches. Those are not kept, so few things count as one. */
bool layer_files_are_stored(const char *path);

/* Returns true if the person's home and package cache hold nothing that a process must see. */
bool spare_dirs_suit(const Server *server, const Digest *person);

/*
 * None of the person's processes may be running. On success, `dirs` has the new paths, and
 * `new_of_user` if the person had no directories.
 */
int spare_dirs_give(ServerDirs *dirs, const Server *server, const Digest *person);

/* Removes the directories if they are still a spare's, and clears `dirs`. */
void spare_dirs_discard(ServerDirs *dirs);

/* The directories that the relay gives a server: see lib/config/data-layout.h. */
#pragma once

#include "pool/core/server.h"

/* Real paths, each NULL if the process does not get it. */
typedef struct ServerDirs {
    char *home, *cache, *server_data, *user_data;
    char *new_of_user; /* SERVER/users/ID, if it has just been created */
    char *temporary;   /* holds those of DIRS_FOR_ONE_TRIAL, and is to be removed at its end */

    /*
     * A spare cannot know its user's paths, and sees its directories only at these. The user's
     * later processes see them there too, since their files may name those paths.
     */
    char *home_alias, *cache_alias;
    bool is_spares;
} ServerDirs;

typedef enum DirsUse {
    DIRS_TO_SERVE,
    DIRS_FOR_TRIALS,    /* in the place of a user's, those below the cache that trials share */
    DIRS_FOR_ONE_TRIAL, /* the same, but new ones in the scratch directory */
} DirsUse;

/*
 * Creates the directories and fills a zeroed `dirs`, which must be cleared even after a failure.
 * See Credentials for `person`.
 */
int server_dirs_make(Server *server, const Digest *person, DirsUse use, ServerDirs *dirs);
/* The same for a spare whose user is not known yet. With `is_only_spare`, clears out leftovers. */
int server_dirs_make_for_spare(Server *server, bool is_only_spare, ServerDirs *dirs);
void server_dirs_clear(ServerDirs *dirs);

/*
 * Moves a removed user's directories aside for every server, including removed servers. Appends the
 * new paths to `paths`.
 */
int server_dirs_set_aside(const Pool *pool, const char *user, const Digest *person, int64_t removed,
                          json_object *paths);

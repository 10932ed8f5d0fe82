/*
 * All the sessions of a program: their ids, the replay budget, and their stored records. Each
 * session is in a set, which has the settings of one server.
 */
#pragma once

#include "lib/base/log.h"
#include "lib/session/session.h"

typedef struct SessionRegistry SessionRegistry;

typedef struct SessionSettings {
    usec_t unused_timeout;    /* sessionTimeout */
    usec_t reconnect_timeout; /* how long a session of HTTP+SSE outlives its stream */
    size_t replay_size;
    bool revives;
} SessionSettings;

/*
 * `leftovers` takes the exchanges that still send after their session has ended. With no `dir`,
 * sessions last no longer than the program. An unusable `dir` is logged, and retried later.
 */
int session_registry_new(const SharedSettings *shared, Backlog *leftovers, const char *dir,
                         SessionRegistry **registry);

/* Frees finished stateless sessions now, without waiting for the deferred task. */
void session_registry_collect(SessionRegistry *registry);

/* All its sets must have been freed. Blocks until the records have been written. */
void session_registry_free(SessionRegistry **registry);

void session_registry_set_replay_size(SessionRegistry *registry, size_t size);

/* Returns why records cannot be written at present, or NULL. */
const char *session_registry_storage_problem(const SessionRegistry *registry);

size_t session_registry_count(const SessionRegistry *registry);

/* From now on, no session waits for its client to read, or is stored as in use. */
void session_registry_stop(SessionRegistry *registry);

typedef struct SessionLoader {
    /* NULL if the server is gone, or has no sessions. */
    SessionSet *(*find_set)(void *userdata, Slice server);
    /* Gives the session an owner, who may take the record's subscriptions. */
    int (*adopt)(void *userdata, Session *session, SessionRecord *record);
} SessionLoader;

/* Restores the stored sessions. Blocks on the disk. Call it once, after the sets exist. */
void session_registry_load(SessionRegistry *registry, const SessionLoader *loader, void *userdata);

/* log->name is also the server's name in the records. */
int session_set_new(SessionRegistry *registry, LogSource *log, const SessionOps *ops,
                    SessionSet **set);
void session_set_configure(SessionSet *set, const SessionSettings *settings);

/* All its sessions must have been freed. */
void session_set_free(SessionSet **set);

/*
 * Returns the owner of the least recently used session that `fits` accepts, among those with no
 * stream and no pending request; or NULL.
 */
void *session_set_find_unused(const SessionSet *set, bool (*fits)(void *owner, void *userdata),
                              void *userdata);

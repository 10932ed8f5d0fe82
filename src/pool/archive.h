/* Keeps a record of each session that can be revived, and brings them back when the pool starts. */
#pragma once

#include "base/timer.h"
#include "pool/store.h"

typedef struct Session Session;

typedef struct Archive {
    Store *store; /* NULL if nothing is stored */
    List changed; /* sessions whose record is out of date */
    Task write;
    Alarm check; /* for what has become of the writes */

    /* From a failed write until all records have been written anew. */
    usec_t backoff, retry_at;
    bool has_failed; /* since the last try began */
} Archive;

/* A folder that cannot be used is logged, and then sessions last no longer than the pool. */
int archive_open(Archive *a, const char *folder);
void archive_close(Archive *a);

/* To be called once, when there are servers. */
void archive_load(Archive *a);

void archive_note_change(Session *session);

/* For the change that must not be lost: the session's first tool call on a process. */
void archive_note_state(Session *session);

/* Writes the record only now and then. */
void archive_note_use(Session *session);

/* For a session that is about to be freed: the first is for one that a later pool may serve. */
void archive_keep(Session *session);
void archive_forget(Session *session);

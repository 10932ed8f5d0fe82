/*
 * JSON-RPC with one instance of a server, such as a process: the request ids in use, and the work
 * that keeps it busy. The owner does the I/O.
 *
 * The server sees only ids from one counter of ours, so ids chosen by clients cannot collide.
 */
#pragma once

#include "lib/backend/group.h"

typedef struct BackendOps {
    /* `call` is set if the line is its request. */
    void (*write)(void *owner, const Rope *line, const Call *call);
    /* How many bytes wait for the server to read them. */
    size_t (*unread)(void *owner);
    /* The backend was used, or backend_is_idle() or backend_count_calls() may have changed. */
    void (*touched)(void *owner);
    /* Called once, when the server has first shown that it works. */
    void (*works)(void *owner);
    /* Optional: backpressure, while the server notifies faster than we can deliver. */
    void (*pause)(void *owner, bool paused);
    /*
     * Optional: returns false to hold back a call although a slot is free. The owner must then call
     * backend_touch() once the call may be written.
     */
    bool (*has_slot)(void *owner, const Call *call);
} BackendOps;

/*
 * The new backend takes the group's new calls. `userdata` is for the layer that parses the server's
 * lines. Returns NULL if out of memory.
 */
Backend *backend_new(Group *g, const BackendOps *ops, void *owner, void *userdata);

/* Its calls, tasks and server requests must have ended. */
void backend_free(Backend **backend);

Group *backend_group(const Backend *b);
void *backend_userdata(const Backend *b);

/* Returns true if the backend takes the group's new calls. */
bool backend_is_current(const Backend *b);

/* Stops taking new calls, and marks the server state of every client in the group as lost. */
void backend_retire(Backend *b);

/* For a server that keeps nothing between calls, so that nothing is lost with it. */
void backend_note_stateless(Backend *b);
bool backend_is_stateless(const Backend *b);

bool backend_has_worked(const Backend *b);
void backend_note_works(Backend *b);

/* Returns true if stopping the server would interrupt nothing. */
bool backend_is_idle(const Backend *b);
size_t backend_count_calls(const Backend *b);

/* Returns true if a call that needs a slot may be written now. See call_needs_slot(). */
bool backend_has_slot_for(const Backend *b, const Call *call);
/* Returns true if any call holds a slot. */
bool backend_has_running_calls(const Backend *b);

/* Pins this instance: a hold counts as a call, so the backend is not idle until its release. */
void backend_hold(Backend *b);
void backend_release(Backend *b);

void backend_touch(Backend *b);

/* For a request of the relay's own. */
uint64_t backend_take_id(Backend *b);
uint64_t backend_last_id(const Backend *b);

void backend_write(Backend *b, const Rope *line);

/* Writes nothing if the buffer has failed. */
void backend_write_buffer(Backend *b, const Buffer *line);

/* For output that a server can trigger without limit. Dropped if its input is congested. */
void backend_write_if_room(Backend *b, const Buffer *line);

void backend_cancel(Backend *b, uint64_t id, const char *reason);

/* See shared_settings_congestion(). The calls that wait to be written count too. */
size_t backend_congestion(const Backend *b, size_t more_waiting);

/* While the backend is suspended, calls that need a slot wait. */
void backend_suspend(Backend *b, bool suspended);
/* The number of calls that hold a slot. */
size_t backend_count_running(const Backend *b);

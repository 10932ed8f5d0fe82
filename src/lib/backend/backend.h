/*
 * JSON-RPC with one instance of a server, such as a process: the ids that it knows, and what keeps
 * it busy. Its owner carries the lines.
 *
 * The server sees only ids from one counter of ours, so nothing that a client chooses can collide
 * there.
 */
#pragma once

#include "lib/backend/group.h"

typedef struct BackendOps {
    /* `call` is set if the line is its request. */
    void (*write)(void *owner, const Rope *line, const Call *call);
    /* How many bytes wait for the server to read them. */
    size_t (*unread)(void *owner);
    /* It has been used, or backend_is_idle() or backend_count_calls() may have changed. */
    void (*touched)(void *owner);
    /* Once: the server has shown that it works. */
    void (*works)(void *owner);
    /* Optional: its notifications come faster than they can be passed on, or no longer do. */
    void (*pause)(void *owner, bool paused);
    /* Optional: whether a call that has room may go. If not, `touched` is due when it may. */
    bool (*has_turn)(void *owner, const Call *call);
} BackendOps;

/* It takes the group's new calls. `userdata` is for whoever reads its lines. NULL without memory.
 */
Backend *backend_new(Group *g, const BackendOps *ops, void *owner, void *userdata);

/* After its calls, tasks and requests. */
void backend_free(Backend **backend);

Group *backend_group(const Backend *b);
void *backend_userdata(const Backend *b);

/* Whether it takes the group's new calls. */
bool backend_is_current(const Backend *b);

/* From now on it does not, so the clients have lost what the server holds for them. */
void backend_retire(Backend *b);

bool backend_has_worked(const Backend *b);
void backend_note_works(Backend *b);

/* Whether stopping it would interrupt nothing. */
bool backend_is_idle(const Backend *b);
size_t backend_count_calls(const Backend *b);

/* Whether that call, which takes a turn, may be written. See call_takes_turn(). */
bool backend_has_turn_for(const Backend *b, const Call *call);
/* Whether any call has its turn. */
bool backend_is_at_work(const Backend *b);

/* For what needs this very instance, and so counts as a call. */
void backend_hold(Backend *b);
void backend_release(Backend *b);

void backend_touch(Backend *b);

/* For a request of the relay's own. */
uint64_t backend_take_id(Backend *b);
uint64_t backend_last_id(const Backend *b);

void backend_write(Backend *b, const Rope *line);

/* Nothing is written of a buffer that has failed. */
void backend_write_buffer(Backend *b, const Buffer *line);

/* For what a server can cause without end. It is dropped if the server does not read its input. */
void backend_write_if_room(Backend *b, const Buffer *line);

void backend_cancel(Backend *b, uint64_t id, const char *reason);

/* See shared_settings_congestion(). The calls that wait to be written count too. */
size_t backend_congestion(const Backend *b, size_t more_waiting);

/* Meanwhile the calls that take turns wait for theirs. */
void backend_suspend(Backend *b, bool suspended);
/* Those of them that the server has. */
size_t backend_count_running(const Backend *b);

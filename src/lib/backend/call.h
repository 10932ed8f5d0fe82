/*
 * A client's request, from when it arrives until it is answered.
 *
 * It begins with no backend, so that its owner can refuse it or hold it before any process exists.
 * It is linked to its client from the start, and later to a backend by our id, so that either can
 * end it. However it ends, the client gets one answer, unless it has cancelled the call. Ending a
 * call frees no other call, no client and no backend.
 */
#pragma once

#include "lib/backend/backend.h"
#include "lib/backend/call-state.h"
#include "lib/mcp/kept-message.h"
#include "lib/mcp/trace.h"

#define CALL_NO_MEMORY "The relay is out of memory"

/* A call's trace span. If `context` is set, the server gets it as its traceparent. */
typedef struct CallTrace {
    TraceContext context;
    uint8_t parent[8];
} CallTrace;

typedef struct CallInfo {
    Method method;
    LogLevel log_level;       /* that a logging/setLevel asks for */
    bool is_cacheable;        /* a handshake or first page with only standard params: cacheable */
    Slice id, progress_token; /* as the client wrote them */
    Slice task;               /* the taskId, if the request is about a task */
    Slice method_name, tool, address; /* for the log */
    usec_t began;
    CallTrace trace;
    uint32_t held_by;    /* a bit for each of its owner's checks that has held it */
    bool is_proxy_error; /* its error comes from a proxy, not from the server */
    bool is_read_only;   /* its tool is known to have readOnlyHint */
    bool needs_notice;   /* see STATE_ADDS_NOTICE */
} CallInfo;

/* Returns NULL if out of memory. */
Call *call_new(Client *client, const Message *request, Slice address, void *owner);

/* These two must precede sending. call_set_name() changes CallInfo.tool. */
void call_set_trace(Call *call, const CallTrace *trace);
int call_set_name(Call *call, Slice name);
/* Attaches the call to its first backend, or moves it to another. */
void call_attach(Call *call, Backend *to);
/* Makes a call CALL_NEW again, with no kept request. Returns false if its server has seen it. */
bool call_detach(Call *call);

/* Sets `is_read_only` and `needs_notice`, before the call is sent. */
void call_note_read_only(Call *call, StateVerdict verdict);

/* Adds to `held_by`. */
void call_note_hold(Call *call, uint32_t bit);

CallState call_state(const Call *call);
const CallInfo *call_info(const Call *call);
void *call_owner(const Call *call);
/* A place for its client's owner, who empties it in ClientOps.call_ended. */
void **call_userdata(const Call *call);
Client *call_client(const Call *call);
Backend *call_backend(const Call *call); /* NULL while it is CALL_NEW */

/* The id that the server sees. It is also the progress token. */
uint64_t call_our_id(const Call *call);

/* Looks a call up by our id. Finds CALL_TASK calls too. */
Call *call_find_in_backend(Backend *b, uint64_t id);

/* Returns the oldest call with this client-chosen id, or NULL. */
Call *call_find_in_client(const Client *client, Slice id);

/* These return the oldest call or listen. Calls with no backend yet are skipped. */
Call *call_first_of_client(const Client *client);
Call *call_first_listen(const Backend *b);

/* Returns the call after `call`, or the first if that is NULL. */
Call *call_next_of_client(const Client *client, const Call *call);

/*
 * Counts the calls with our id up to `up_to` that the server has yet to answer: 0, 1, or 2 for
 * more. Stores the first in *call.
 */
size_t call_count_unanswered(const Backend *b, uint64_t up_to, Call **call);

/*
 * Returns true if the call needs one of the maxCallsPerProcess slots (a "turn"). Requests that only
 * monitor other work do not.
 */
bool call_needs_slot(const Call *call);

/* Applies an event that needs no other action. Returns false if the current state ignores it. */
bool call_step(Call *call, CallEvent event);

/* State that an upper layer attaches to one call. */
typedef struct CallExtension {
    /* Called when the call ends, after any answer has been sent. It must free the extension. */
    void (*finished)(struct CallExtension *extension, Outcome outcome);
} CallExtension;

/*
 * A call has at most one extension. call_extension() returns it only if its callback is `finished`,
 * which serves as a type tag.
 */
void call_extend(Call *call, CallExtension *extension);
bool call_is_extended(const Call *call);
CallExtension *call_extension(const Call *call, void (*finished)(CallExtension *, Outcome));

/*
 * Keeps the request until the call ends, with the call as its owner. If out of memory, fails the
 * call and returns NULL.
 */
KeptMessage *call_keep_request(Call *call, const Message *request);
const Message *call_request(const Call *call);

/* Hands a kept request over to the caller. */
KeptMessage *call_take_request(Call *call);

/* For a request that is about to be sent again. */
void call_take_new_id(Call *call);

/* See ClientOps.may_write. */
bool call_may_write(Call *call, const Message *request);

/* Writes the request to the server. It must already carry our id. */
void call_send(Call *call, const Rope *request);

/* Passes on a notification for which CALL_ON_PROGRESS has applied. */
void call_pass_progress(Call *call, const Message *notification);
void call_notify(Call *call, const Rope *notification);

/* Sets CallInfo.is_unanswered. Call it before the error is delivered. */
void call_note_proxy_error(Call *call);

/* Each fails the call shortly, unless a usable reply follows. `error` is the server's, as JSON. */
void call_note_bad_reply(Call *call, const char *why);
void call_note_unnamed_error(Call *call, Slice error);

/* Sends "input_required", and leaves the call with the server. */
void call_park(Call *call, const Rope *answer);

/* Gives a parked call the id and progress token of the client's retry. */
int call_take_over(Call *call, const Message *retry);

/* See ClientOps. */
Envelope *call_rewrite_reply(Call *call, Message *reply);
void call_edit_reply(const Call *call, Splice *reply);

/* The functions below end the call. `code` is a JSON-RPC error code, or 0. */
void call_answer(Call *call, const Rope *reply, Outcome outcome, int code);

/* Ends it with a reply of the relay's own, or none. `cause` goes to ClientOps.call_ended. */
void call_conclude(Call *call, const CallReply *reply, Outcome outcome, const char *cause);
void call_conclude_with(Call *call, const Buffer *reply, int code, Outcome outcome,
                        const char *cause);

/* Answers with a result, given as JSON. */
void call_answer_with(Call *call, const Buffer *result);

/* call_refuse() is for a bad request, call_fail() for a failure of the relay or the server. */
void call_refuse(Call *call, int code, const char *message);
void call_fail(Call *call, Outcome outcome, const char *message);

/*
 * With `cancel`, the server gets a cancellation. Returns true if the client is there for the error.
 */
bool call_abort(Call *call, const CloseReason *reason, bool cancel);

/* `notification` is the client's, or NULL if the client has hung up. */
void call_cancel(Call *call, const Message *notification);

/* For a client that has hung up. */
void call_cancel_all_of_client(Client *client);

/* For a client that ends: all its calls and tasks. */
void call_abort_all_of_client(Client *client, const CloseReason *reason);

/*
 * For a backend that ends: aborts all its calls except listens. With `reports_state_loss`,
 * delivering the error for a tool call counts as telling the client that the server's state is
 * lost.
 */
void call_abort_all_of_backend(Backend *b, const CloseReason *reason, bool reports_state_loss);
void call_forget_tasks(Backend *b);
void call_forget_tasks_of_client(Client *client);

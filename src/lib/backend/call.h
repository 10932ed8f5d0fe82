/*
 * A client's request, from when it arrives until it is answered.
 *
 * It begins with no backend, so that its owner can refuse it or hold it before any process exists.
 * From then on it is linked to its client, and later to a backend by our id, so that either can end
 * it. However it ends, the client gets one answer, unless it has cancelled the call. Ending a call
 * frees no other call, no client and no backend.
 */
#pragma once

#include "lib/backend/backend.h"
#include "lib/backend/call-state.h"
#include "lib/mcp/kept-message.h"
#include "lib/mcp/trace.h"

#define CALL_NO_MEMORY "The relay is out of memory"

/* Its span. The server is given `context` as its parent, if that is set. */
typedef struct CallTrace {
    TraceContext context;
    uint8_t parent[8];
} CallTrace;

typedef struct CallInfo {
    Method method;
    LogLevel log_level; /* that a logging/setLevel asks for */
    bool is_plain;      /* a handshake or a first page, asked for with nothing that could change the
                           answer */
    Slice id, progress_token;         /* as the client wrote them */
    Slice task;                       /* the id, of a request about one */
    Slice method_name, tool, address; /* for the log */
    usec_t began;
    CallTrace trace;
    bool is_unanswered; /* its error is not the server's, but that of a proxy in between */
} CallInfo;

/* NULL without memory. */
Call *call_new(Client *client, const Message *request, Slice address, void *owner);

/* These three are for before it is sent. The second changes the `tool` of its CallInfo. */
void call_set_trace(Call *call, const CallTrace *trace);
int call_set_name(Call *call, Slice name);
/* Gives it its first backend, or moves it to another. */
void call_attach(Call *call, Backend *to);

CallState call_state(const Call *call);
const CallInfo *call_info(const Call *call);
void *call_owner(const Call *call);
Client *call_client(const Call *call);
Backend *call_backend(const Call *call); /* NULL while it is CALL_NEW */

/* The id that the server knows it by. It serves as the progress token too. */
uint64_t call_our_id(const Call *call);

/* By our id, tasks included. */
Call *call_find_in_backend(Backend *b, uint64_t id);

/* The oldest with this id of the client's. */
Call *call_find_in_client(const Client *client, Slice id);

/* The oldest of each, among those that have a backend. */
Call *call_first_of_client(const Client *client);
Call *call_first_listen(const Backend *b);

/* The one after `call`, or with NULL the first. */
Call *call_next_of_client(const Client *client, const Call *call);

/*
 * How many of the calls up to that id of ours the server has yet to answer: 0, 1, or 2 for more.
 * `call` gets the first.
 */
size_t call_count_unanswered(const Backend *b, uint64_t up_to, Call **call);

/* Whether it counts against maxCallsPerProcess. What only watches other work does not. */
bool call_takes_turn(const Call *call);

/* For an event that needs nothing else done. Says whether it applies. */
bool call_step(Call *call, CallEvent event);

/* What a layer above remembers about one call. */
typedef struct CallExtension {
    /* After the answer has been sent. It frees the extension. */
    void (*finished)(struct CallExtension *extension, Outcome outcome);
} CallExtension;

/* A call has at most one. The last gives it if it is of that kind, and otherwise NULL. */
void call_extend(Call *call, CallExtension *extension);
bool call_is_extended(const Call *call);
CallExtension *call_extension(const Call *call, void (*finished)(CallExtension *, Outcome));

/* Keeps the request until the call ends, with the call as its owner. Without memory, the call fails
 * and this gives NULL. */
KeptMessage *call_keep_request(Call *call, const Message *request);
const Message *call_request(const Call *call);

/* Hands a kept request over to the caller. */
KeptMessage *call_take_request(Call *call);

/* For a request that is about to be sent again. */
void call_take_new_id(Call *call);

/* See ClientOps.may_write. */
bool call_may_write(Call *call, const Message *request);

/* Writes its request, which has our id in it. */
void call_send(Call *call, const Rope *request);

/* Passes on a notification for which CALL_ON_PROGRESS has applied. */
void call_pass_progress(Call *call, const Message *notification);
void call_notify(Call *call, const Rope *notification);

/* Sets that flag of its CallInfo, ahead of the error. */
void call_note_unanswered(Call *call);

/* Each fails the call shortly, unless a usable reply follows. `error` is the server's, as JSON. */
void call_note_bad_reply(Call *call, const char *why);
void call_note_unnamed_error(Call *call, Slice error);

/* Sends "input_required", and leaves the call with the server. */
void call_park(Call *call, const Rope *answer);

/* Makes a parked call answer to its retry. */
int call_take_over(Call *call, const Message *retry);

/* Lets the client's owner add edits to the server's reply. */
void call_edit_reply(const Call *call, Splice *reply);

/* Each of the rest ends it. `code` is that of an error, or 0. */
void call_answer(Call *call, const Rope *reply, Outcome outcome, int code);

/* The same with a reply that the relay has made, or none. `cause` goes to ClientOps.call_ended. */
void call_conclude(Call *call, const CallReply *reply, Outcome outcome, const char *cause);
void call_conclude_with(Call *call, const Buffer *reply, int code, Outcome outcome,
                        const char *cause);

/* Answers with a result, given as JSON. */
void call_answer_with(Call *call, const Buffer *result);

/* The first is for a fault of the request, the second for a failure of the relay or the server. */
void call_refuse(Call *call, int code, const char *message);
void call_fail(Call *call, Outcome outcome, const char *message);

/* With `cancel`, the server is told. Says whether the client is there to get the error. */
bool call_abort(Call *call, const CloseReason *reason, bool cancel);

/* `notification` is the client's, or NULL if the client has hung up. */
void call_cancel(Call *call, const Message *notification);

/* For a client that has hung up. */
void call_cancel_all_of_client(Client *client);

/* For a client that ends: all its calls and tasks. */
void call_abort_all_of_client(Client *client, const CloseReason *reason);

/*
 * For a backend that ends: all but its listens. With `tells_of_loss`, the error about a tool call
 * counts as word that the server's state is lost.
 */
void call_abort_all_of_backend(Backend *b, const CloseReason *reason, bool tells_of_loss);
void call_forget_tasks(Backend *b);
void call_forget_tasks_of_client(Client *client);

#include "pool/broadcast.h"

#include <errno.h>

#include "pool/dispatch.h"
#include "pool/record.h"
#include "pool/roots.h"
#include "pool/session-id.h"

#define BEHIND_MESSAGES 1024
#define BEHIND_BYTES_MIN (4 * MIB)

/* A burst puts every client behind. This is how long one has to catch up half of it. */
#define CATCH_UP_TIME SECOND

/* A process that lives this long has started, whether or not it says anything. */
#define SETTLE_TIME SECOND

struct Broadcast {
    Server *server;
    Process *process;
    List streams;
    size_t n_streams;
    List posts; /* that wait to hear that the process runs */
    Backlog backlog;
    Alarm catch_up, settle;
};

/* `share` is 1 for the limit, and 2 for half of it. */
static bool is_behind(const Broadcast *b, const Exchange *x, size_t share) {
    size_t bytes = MAX(b->server->pool->terms.max_message_size, BEHIND_BYTES_MIN);

    return x->sender.n_messages >= BEHIND_MESSAGES / share ||
           (x->sender.n_messages > 1 && x->sender.backlog.size >= bytes / share);
}

static void broadcast_resume(Broadcast *b) {
    alarm_cancel(&b->catch_up);
    if (b->process)
        process_pause(b->process, false);
}

static void broadcast_on_backlog(Backlog *backlog) {
    Broadcast *b = CONTAINER_OF(backlog, Broadcast, backlog);

    if (!b->catch_up.set)
        return;
    LIST_FOREACH(Exchange, x, &b->streams, owner_node)
        if (is_behind(b, x, 2))
            return;
    broadcast_resume(b);
}

static void broadcast_on_catch_up(Alarm *alarm) {
    Broadcast *b = CONTAINER_OF(alarm, Broadcast, catch_up);

    LIST_FOREACH(Exchange, x, &b->streams, owner_node)
        if (is_behind(b, x, 2)) {
            server_warn(b->server, "a client is dropped: it is %zu messages and %zu bytes behind",
                        x->sender.n_messages, x->sender.backlog.size);
            b->n_streams--;
            exchange_drop(x, "This client has fallen too far behind");
        }
    broadcast_resume(b);
}

static void broadcast_note_life(Broadcast *b) {
    b->process->use = USE_WORK;
    process_set_running(b->process);
    process_set_idle(b->process, true);
}

static void broadcast_on_settled(Alarm *alarm) {
    broadcast_note_life(CONTAINER_OF(alarm, Broadcast, settle));
}

static void end_all(List *exchanges, LinkOutcome outcome, const char *cause) {
    for (Exchange *x; (x = LIST_FIRST(exchanges, Exchange, owner_node));)
        exchange_end(x, outcome, cause);
}

static void broadcast_on_executed(void *owner) {
    Broadcast *b = owner;

    end_all(&b->posts, LINK_DONE, NULL);
    alarm_set(&b->settle, SETTLE_TIME);
}

static void broadcast_on_line(void *owner, LineKind kind, LineReader *line) {
    Broadcast *b = owner;
    Rope message = rope_of(line_reader_text(line), line->envelope.blob);
    bool any_behind = false;

    broadcast_note_life(b);
    if (kind == LINE_TOO_LARGE) {
        process_log_line(b->process, "a line is too large to pass on (maxMessageSize)", line);
        return;
    }

    LIST_FOREACH(Exchange, x, &b->streams, owner_node) {
        exchange_send(x, 0, &message);
        any_behind |= is_behind(b, x, 1);
    }
    if (any_behind && !b->catch_up.set) {
        process_pause(b->process, true);
        alarm_set(&b->catch_up, CATCH_UP_TIME);
    }
}

void broadcast_stop(Broadcast *b, const char *cause) {
    process_stop(&b->process);
    alarm_cancel(&b->settle);
    alarm_cancel(&b->catch_up);
    end_all(&b->posts, LINK_UNAVAILABLE, cause);
    end_all(&b->streams, LINK_DONE, NULL);
    b->n_streams = 0;
    backlog_hand_over(&b->backlog, &b->server->pool->leftovers);
    pool_trim_leftovers(b->server->pool);
}

static void broadcast_on_ended(void *owner, const Ending *ending) {
    broadcast_stop(owner, ending->message);
}

static const ProcessOps ops = {broadcast_on_executed, broadcast_on_line, broadcast_on_ended};

/* Nothing is rewritten here, so what would be taken out of a message rules all of it out. */
static bool mentions_roots(const Envelope *body) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);
        RopeEdit edits[2];

        roots_hide_capability(&m, edits);
        if (roots_are_carried(&m) || edits[0].old.data || edits[1].old.data)
            return true;
    }
    /* Of the rest of a very long array, we know only whether it could hold such a message. */
    return body->seen_beyond &
           (JSON_BIT(FIELD_METHOD) | JSON_BIT(FIELD_PARAMS) | JSON_BIT(FIELD_RESULT_ROOTS));
}

/* Replies are not tracked here, so all that can be recorded is that a call was passed on. */
static void record_calls(Broadcast *b, const Caller *caller, const Envelope *body) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);
        RecordName tool;

        if (m.method == METHOD_TOOL_CALL)
            record_call(&(CallRecord){.server = b->server,
                                      .method = SLICE("tools/call"),
                                      .tool = record_name(&m, FIELD_NAME, &tool),
                                      .caller = *caller,
                                      .outcome = "broadcast"});
    }
}

static void broadcast_post(Broadcast *b, Exchange *x, const Caller *caller, const Envelope *body) {
    Rope message = envelope_rope(body);

    if (!b->server->config->client_roots && mentions_roots(body)) {
        dispatch_refuse_roots(b->server, x);
        return;
    }
    if (server_is_backing_off(b->server)) {
        exchange_end(x, LINK_UNAVAILABLE, b->server->failure);
        return;
    }

    int r = b->process ? 0 : process_new(b->server, &(Tenant){0}, &ops, b, &b->process);
    if (r < 0) {
        dispatch_refuse_start(b->server, x, r);
        return;
    }
    if (process_congestion(b->process, 0) > 0) {
        dispatch_refuse_congested(b->server, x);
        return;
    }

    record_calls(b, caller, body);
    process_write(b->process, &message);
    process_set_idle(b->process, true);
    if (b->process->pid > 0)
        exchange_end(x, LINK_DONE, NULL);
    else
        list_append(&b->posts, &x->owner_node);
}

static void broadcast_on_stream_abandoned(Exchange *x) {
    ((Broadcast *)x->owner)->n_streams--;
}

static const ExchangeOps stream_ops = {.abandoned = broadcast_on_stream_abandoned};

static void broadcast_attach_stream(Broadcast *b, Exchange *x) {
    SessionIdText storage;
    SessionId id;

    if (x->operation == LINK_SSE_GET && !dispatch_may_begin_here(b->server, x))
        return;
    if (b->n_streams >= b->server->config->max_sessions) {
        dispatch_refuse_session(b->server, x);
        return;
    }

    int r = session_id_generate(&id, b->server->pool->terms.node.text);
    if (r < 0) {
        dispatch_refuse_start(b->server, x, r);
        return;
    }
    b->n_streams++;
    x->owner = b;
    x->ops = &stream_ops;
    list_append(&b->streams, &x->owner_node);
    exchange_charge_to(x, &b->backlog);
    exchange_tell(x, LINK_SESSION, 0, session_id_format(&id, &storage));
}

void broadcast_serve(Broadcast *b, Exchange *x, const Caller *caller, const Envelope *body) {
    if (body)
        broadcast_post(b, x, caller, body);
    else if (x->operation == LINK_MCP_DELETE)
        exchange_end(x, LINK_DONE, NULL);
    else
        broadcast_attach_stream(b, x);
}

int broadcast_new(Server *server, Broadcast **broadcast) {
    CLEANUP(broadcast_free) Broadcast *b = calloc(1, sizeof *b);
    int r;

    if (!b)
        return -ENOMEM;
    b->server = server;
    list_init(&b->streams);
    list_init(&b->posts);
    backlog_init(&b->backlog, broadcast_on_backlog);
    if ((r = alarm_init(&b->catch_up, broadcast_on_catch_up)) < 0 ||
        (r = alarm_init(&b->settle, broadcast_on_settled)) < 0)
        return r;
    *broadcast = TAKE_PTR(b);
    return 0;
}

void broadcast_free(Broadcast **broadcast) {
    Broadcast *b = TAKE_PTR(*broadcast);

    if (!b)
        return;
    alarm_clear(&b->catch_up);
    alarm_clear(&b->settle);
    free(b);
}

size_t broadcast_count_streams(const Broadcast *b) {
    return b->n_streams;
}

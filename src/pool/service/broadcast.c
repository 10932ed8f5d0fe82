#include "pool/service/broadcast.h"

#include <errno.h>

#include "lib/audit/call-log.h"
#include "lib/base/fan-out.h"

/* How many deliveries are still made at once when the process has ended. */
#define LAST_DELIVERIES 20000

#define BEHIND_MESSAGES 1024
#define BEHIND_BYTES_MIN (4 * MIB)

/* A burst puts every client behind. Each gets this long to fall below half of the limit. */
#define CATCH_UP_TIME SECOND

/* A process that lives this long counts as started, even if it writes nothing. */
#define START_TIME SECOND

typedef struct BroadcastCalls {
    List all;
    size_t count;
} BroadcastCalls;

/* An open exchange. */
typedef struct BroadcastCall {
    BroadcastCalls *waiters;
    List node, line_node;
    Exchange *exchange;
} BroadcastCall;

/* A line that waits to go out to many streams. */
typedef struct Line {
    FanOutItem item;
    Broadcast *broadcast;
    Blob *blob;
    Slice text;
} Line;

struct Broadcast {
    Server *server;
    ServerProcesses *processes;
    Process *process;
    BroadcastCalls streams;
    BroadcastCalls posts; /* POSTs that wait until the process has been executed */
    Backlog backlog;
    FanOut lines;
    Alarm catch_up, started;
};

static Exchange *waiter_take(BroadcastCall *w) {
    Exchange *x = w->exchange;

    w->waiters->count--;
    list_remove(&w->node);
    list_remove(&w->line_node);
    free(w);
    return x;
}

static void waiter_on_abandoned(void *waiter) {
    waiter_take(waiter);
}

static int waiters_add(BroadcastCalls *waiters, Exchange *x) {
    static const ExchangeOps ops = {.abandoned = waiter_on_abandoned};
    BroadcastCall *w = malloc(sizeof *w);

    if (!w)
        return -ENOMEM;
    *w = (BroadcastCall){.waiters = waiters, .exchange = x};
    list_init(&w->node);
    list_init(&w->line_node);
    list_append(&waiters->all, &w->node);
    waiters->count++;
    exchange_set_owner(x, &ops, w);
    return 0;
}

static void waiters_end(BroadcastCalls *waiters, LinkOutcome outcome, const char *cause) {
    LIST_FOREACH(BroadcastCall, w, &waiters->all, node)
        exchange_end(waiter_take(w), outcome, cause);
}

/* `share` is 1 for the limit, and 2 for half of it. */
static bool is_behind(const Broadcast *b, const Exchange *x, size_t share) {
    size_t bytes = MAX(b->server->pool->shared.max_message_size, BEHIND_BYTES_MIN);
    size_t n_messages = exchange_unsent_messages(x);

    return n_messages >= BEHIND_MESSAGES / share ||
           (n_messages > 1 && exchange_unsent_bytes(x) >= bytes / share);
}

static void broadcast_resume(Broadcast *b) {
    alarm_cancel(&b->catch_up);
    if (b->process)
        process_pause(b->process, PAUSE_FOR_CLIENT, false);
}

static void broadcast_on_backlog(Backlog *backlog) {
    Broadcast *b = CONTAINER_OF(backlog, Broadcast, backlog);

    if (!b->catch_up.set)
        return;
    LIST_FOREACH(BroadcastCall, w, &b->streams.all, node)
        if (is_behind(b, w->exchange, 2))
            return;
    broadcast_resume(b);
}

static void broadcast_on_catch_up(Alarm *alarm) {
    Broadcast *b = CONTAINER_OF(alarm, Broadcast, catch_up);

    LIST_FOREACH(BroadcastCall, w, &b->streams.all, node)
        if (is_behind(b, w->exchange, 2)) {
            server_warn(b->server, "a client is dropped: it is %zu messages and %zu bytes behind",
                        exchange_unsent_messages(w->exchange), exchange_unsent_bytes(w->exchange));
            exchange_drop(waiter_take(w), "This client has fallen too far behind");
        }
    broadcast_resume(b);
}

static void broadcast_note_life(Broadcast *b) {
    process_note_use(b->process, USE_WORK);
    process_set_running(b->process);
    process_set_demand(b->process, DEMAND_NONE);
}

static void broadcast_on_started(Alarm *alarm) {
    broadcast_note_life(CONTAINER_OF(alarm, Broadcast, started));
}

static void broadcast_on_executed(void *owner) {
    Broadcast *b = owner;

    waiters_end(&b->posts, LINK_DONE, NULL);
    alarm_set(&b->started, START_TIME);
}

static void send_to(Broadcast *b, const BroadcastCall *w, const Rope *message) {
    exchange_send(w->exchange, 0, message);
    if (b->process && !b->catch_up.set && is_behind(b, w->exchange, 1)) {
        process_pause(b->process, PAUSE_FOR_CLIENT, true);
        alarm_set(&b->catch_up, CATCH_UP_TIME);
    }
}

static void lines_gather(FanOut *f, FanOutItem *item, List *recipients) {
    LIST_FOREACH(BroadcastCall, w, &CONTAINER_OF(f, Broadcast, lines)->streams.all, node)
        list_append(recipients, &w->line_node);
}

static void line_deliver(FanOutItem *item, List *recipient) {
    const Line *line = CONTAINER_OF(item, Line, item);
    Rope message = rope_of(line->text, line->blob);

    send_to(line->broadcast, CONTAINER_OF(recipient, BroadcastCall, line_node), &message);
}

static void line_release(FanOutItem *item) {
    Line *line = CONTAINER_OF(item, Line, item);

    blob_unref(&line->blob);
    free(line);
}

static void lines_set_full(FanOut *f, bool is_full) {
    const Broadcast *b = CONTAINER_OF(f, Broadcast, lines);

    if (b->process)
        process_pause(b->process, PAUSE_FOR_FAN_OUT, is_full);
}

static void broadcast_on_line(void *owner, LineKind kind, LineReader *line) {
    Broadcast *b = owner;
    Rope message = rope_of(line_reader_text(line), line->envelope.blob);
    Line *waiting;

    broadcast_note_life(b);
    if (kind == LINE_TOO_LARGE) {
        process_log_line(b->process, "a line is too large to pass on (maxMessageSize)", line);
        return;
    }

    if (b->streams.count <= FAN_OUT_FEW && fan_out_is_idle(&b->lines)) {
        LIST_FOREACH(BroadcastCall, w, &b->streams.all, node)
            send_to(b, w, &message);
    } else if ((waiting = malloc(sizeof *waiting))) {
        *waiting = (Line){
            .broadcast = b, .blob = blob_ref(line->envelope.blob), .text = line_reader_text(line)};
        fan_out_add(&b->lines, &waiting->item, 0, sizeof *waiting + message.size);
    } else
        server_warn(b->server, "a line is lost: %s", strerror(ENOMEM));
}

void broadcast_stop(Broadcast *b, const char *cause) {
    Pool *pool = b->server->pool;

    process_stop(&b->process);
    fan_out_deliver(&b->lines, LAST_DELIVERIES);
    if (!fan_out_is_idle(&b->lines))
        server_warn(b->server,
                    "its last lines are lost: they had not reached all streams when it ended");
    fan_out_clear(&b->lines);
    alarm_cancel(&b->started);
    alarm_cancel(&b->catch_up);
    waiters_end(&b->posts, LINK_UNAVAILABLE, cause);
    waiters_end(&b->streams, LINK_DONE, NULL);
    backlog_hand_over(&b->backlog, &pool->orphaned_output);
    backlog_trim(&pool->orphaned_output, &pool->shared);
}

static void broadcast_on_ended(void *owner, const CloseReason *reason) {
    broadcast_stop(owner, reason->message);
}

int broadcast_start(Broadcast *b) {
    static const ProcessOps ops = {broadcast_on_line, broadcast_on_ended,
                                   .executed = broadcast_on_executed};

    return b->process ? 0 : process_new(b->processes, &(Tenant){0}, &ops, b, &b->process);
}

/* Replies are not tracked here, so all that can be logged is that a call was passed on. */
static void log_calls(Broadcast *b, const Caller *caller, const Envelope *body) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);
        MessageName tool;

        if (m.method != METHOD_TOOL_CALL)
            continue;

        CallLogEntry entry = {.method = SLICE("tools/call"),
                              .tool = message_name(&m, FIELD_NAME, &tool),
                              .user = caller->user,
                              .address = caller->address,
                              .outcome = "broadcast"};
        server_log_call(b->server, &entry);
        server_record_call(b->server, &entry, RECORD_OF_BROADCAST,
                           message_get(&m, FIELD_ARGUMENTS));
    }
}

int broadcast_post(Broadcast *b, Exchange *x, const Caller *caller, const Envelope *body) {
    Rope message = envelope_rope(body);
    bool runs = process_pid(b->process) > 0;

    if (!runs && waiters_add(&b->posts, x) < 0)
        return -ENOMEM;
    log_calls(b, caller, body);
    process_write(b->process, &message);
    process_set_demand(b->process, DEMAND_NONE);
    if (runs)
        exchange_end(x, LINK_DONE, NULL);
    return 0;
}

int broadcast_add_stream(Broadcast *b, Exchange *x) {
    SessionIdText storage;
    SessionId id;
    int r =
        session_id_generate(&id, b->server->pool->shared.node.text) ?: waiters_add(&b->streams, x);

    if (r < 0)
        return r;
    backlog_add(&b->backlog, x);
    exchange_tell(x, LINK_SESSION, 0, session_id_format(&id, &storage));
    return 0;
}

int broadcast_new(Server *server, ServerProcesses *processes, Broadcast **broadcast) {
    static const FanOutOps line_ops = {lines_gather, line_deliver, line_release, lines_set_full};
    CLEANUP(broadcast_free) Broadcast *b = calloc(1, sizeof *b);
    int r;

    if (!b)
        return -ENOMEM;
    fan_out_init(&b->lines, &line_ops);
    b->server = server;
    b->processes = processes;
    list_init(&b->streams.all);
    list_init(&b->posts.all);
    backlog_init(&b->backlog, broadcast_on_backlog);
    if ((r = alarm_init(&b->catch_up, broadcast_on_catch_up)) < 0 ||
        (r = alarm_init(&b->started, broadcast_on_started)) < 0)
        return r;
    *broadcast = TAKE_PTR(b);
    return 0;
}

void broadcast_free(Broadcast **broadcast) {
    Broadcast *b = TAKE_PTR(*broadcast);

    if (!b)
        return;
    fan_out_clear(&b->lines);
    alarm_clear(&b->catch_up);
    alarm_clear(&b->started);
    free(b);
}

size_t broadcast_count_streams(const Broadcast *b) {
    return b->streams.count;
}

size_t broadcast_congestion(const Broadcast *b) {
    return b->process
               ? shared_settings_congestion(&b->server->pool->shared, process_unwritten(b->process))
               : 0;
}

#include "connect/bridge/bridge-worker.h"

#include <errno.h>
#include <inttypes.h>

#include "connect/bridge/pool-channel.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

#define SESSION_LOST "Connection closed: the remote server has forgotten the session"

static Backend *backend_of(const BridgeWorker *w) {
    return translator_backend(w->translator);
}

void bridge_worker_free(BridgeWorker *w, const char *cause) {
    if (w->translator)
        translator_fail(w->translator, &(CloseReason){.message = cause});
    translator_free(&w->translator);
    remote_close(&w->remote);
    task_cancel(&w->retirement);
    list_remove(&w->node);
    free(w->failure);
    free(w);
}

void bridge_worker_fail(BridgeWorker *w, const char *cause) {
    w->failure = w->failure ?: strdup(cause);
    task_run_this_turn(&w->retirement);
}

static void on_retirement(Task *task) {
    BridgeWorker *w = CONTAINER_OF(task, BridgeWorker, retirement);

    if (w->failure)
        w->ops->cannot_begin(w->owner, w->failure);
    if (w->failure || backend_count_calls(backend_of(w)) == 0)
        bridge_worker_free(w, w->failure ?: SESSION_LOST);
}

static void retire(BridgeWorker *w) {
    if (backend_is_current(backend_of(w)))
        translator_retire(w->translator, SESSION_LOST);
}

static void on_line(void *worker, LineKind kind, LineReader *line) {
    BridgeWorker *w = worker;

    if (!w->failure)
        translator_take_line(w->translator, kind, line);
}

/* Fails a request that the translator itself has sent. */
static void answer_with_error(BridgeWorker *w, uint64_t id, const char *cause) {
    CLEANUP(line_reader_clear) LineReader line;
    AUTO_BUFFER Buffer error = {0};
    Decimal digits;

    line_reader_init(&line);
    jsonrpc_write_error(&error, decimal_format(&digits, id), JSONRPC_SERVER_ERROR, cause);
    line_reader_feed_all(&line, buffer_slice(&error), error.size);
    on_line(w, line_reader_finish(&line, error.size), &line);
}

static void on_failed(void *worker, uint64_t id, const RemoteFailure *failure) {
    BridgeWorker *w = worker;
    Call *call = call_find_in_backend(backend_of(w), id);

    if (failure->fault != REMOTE_FAULT_NONE)
        w->ops->fault(w->owner, failure, failure->is_handshake ? NULL : call);
    if (failure->is_handshake && !backend_has_worked(backend_of(w)))
        bridge_worker_fail(w, failure->cause);
    else if (!call)
        answer_with_error(w, id, failure->cause);
    else if (failure->may_resend && w->ops->take_back(call))
        retire(w);
    else if (call_state(call) != CALL_TASK)
        call_fail(call, OUTCOME_CLOSED, failure->cause);
}

static void on_session_lost(void *worker) {
    BridgeWorker *w = worker;

    if (backend_is_current(backend_of(w)))
        w->ops->session_lost(w->owner, w);
    retire(w);
}

static void write_line(void *worker, const Rope *line, const Call *call) {
    BridgeWorker *w = worker;

    remote_write(w->remote, line, translator_is_modern(w->translator));
    if (call)
        w->ops->sent(call);
}

static size_t count_unsent(void *worker) {
    return remote_backlog(((BridgeWorker *)worker)->remote);
}

static void on_touched(void *worker) {
    BridgeWorker *w = worker;

    translator_note_touched(w->translator);
    if (!backend_is_current(backend_of(w)))
        task_run_this_turn(&w->retirement);
}

static void on_works(void *worker) {
    const BridgeWorker *w = worker;

    if (!remote_has_session(w->remote))
        pool_channel_send(&(ConnectMessage){.event = CONNECT_IS_STATELESS});
}

/* Over HTTP a server rejects what it does not understand, so silence only means that it is slow. */
static bool has_read_all(void *worker) {
    return false;
}

static int restart(void *worker) {
    return -ENOTSUP;
}

static void on_refused(void *worker, bool was_clients, Slice why) {
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause, "%s has refused to initialize%s", ((BridgeWorker *)worker)->origin,
                  why.size > 0 ? ": " : "");
    text_write_escaped(&cause, why);
    bridge_worker_fail(worker, buffer_string(&cause));
}

/* The line is not logged, since it may hold private data. */
static void on_dropped(void *worker, const char *why, const LineReader *line) {
    log_limited("a message of the server's is dropped: %s", why);
}

BridgeWorker *bridge_worker_new(List *all, Upstream *u, Group *g, RemoteServer *server,
                                const BridgeWorkerOps *ops, void *owner) {
    static const RemoteOps remote_ops = {on_line, on_failed, on_session_lost};
    static const TranslatorOps translator_ops = {
        .backend = {.write = write_line,
                    .unread = count_unsent,
                    .touched = on_touched,
                    .works = on_works},
        .has_read_all = has_read_all,
        .restart = restart,
        .refused = on_refused,
        .dropped = on_dropped,
    };
    BridgeWorker *w = malloc(sizeof *w);

    if (!w)
        return NULL;
    *w = (BridgeWorker){.ops = ops, .owner = owner, .origin = server->origin};
    list_init(&w->node);
    task_init(&w->retirement, on_retirement);
    if (!(w->remote = remote_new(server, &remote_ops, w)) ||
        !(w->translator = translator_new(u, g, &translator_ops, w))) {
        bridge_worker_free(w, NULL);
        return NULL;
    }
    translator_watch_tools_if_modern(w->translator);
    list_append(all, &w->node);
    return w;
}

#include "connect/bridge/bridge-worker.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

#define SESSION_LOST "Connection closed: the remote server has forgotten the session"

static Backend *backend_of(const BridgeWorker *i) {
    return translator_backend(i->translator);
}

void bridge_worker_free(BridgeWorker *i, const char *cause) {
    if (i->translator)
        translator_fail(i->translator, &(CloseReason){.message = cause});
    translator_free(&i->translator);
    remote_close(&i->remote);
    task_cancel(&i->retirement);
    list_remove(&i->node);
    free(i->failure);
    free(i);
}

void bridge_worker_fail(BridgeWorker *i, const char *cause) {
    i->failure = i->failure ?: strdup(cause);
    task_run_this_turn(&i->retirement);
}

static void on_retirement(Task *task) {
    BridgeWorker *i = CONTAINER_OF(task, BridgeWorker, retirement);

    if (i->failure)
        i->ops->cannot_begin(i->owner, i->failure);
    if (i->failure || backend_count_calls(backend_of(i)) == 0)
        bridge_worker_free(i, i->failure ?: SESSION_LOST);
}

static void retire(BridgeWorker *i) {
    if (backend_is_current(backend_of(i)))
        translator_retire(i->translator, SESSION_LOST);
}

static void on_line(void *worker, LineKind kind, LineReader *line) {
    BridgeWorker *i = worker;

    if (!i->failure)
        translator_take_line(i->translator, kind, line);
}

/* For a request of the translator's own. */
static void answer_with_error(BridgeWorker *i, uint64_t id, const char *cause) {
    CLEANUP(line_reader_clear) LineReader line;
    AUTO_BUFFER Buffer error = {0};
    Decimal digits;

    line_reader_init(&line);
    jsonrpc_write_error(&error, decimal_format(&digits, id), JSONRPC_SERVER_ERROR, cause);
    line_reader_feed_all(&line, buffer_slice(&error), error.size);
    on_line(i, line_reader_finish(&line, error.size), &line);
}

static void on_failed(void *worker, uint64_t id, const RemoteFailure *failure) {
    BridgeWorker *i = worker;
    Call *call = call_find_in_backend(backend_of(i), id);

    if (failure->fault != REMOTE_FAULT_NONE)
        i->ops->fault(i->owner, failure);
    if (failure->is_handshake && !backend_has_worked(backend_of(i)))
        bridge_worker_fail(i, failure->cause);
    else if (!call)
        answer_with_error(i, id, failure->cause);
    else if (failure->may_resend && i->ops->take_back(call))
        retire(i);
    else if (call_state(call) != CALL_TASK)
        call_fail(call, OUTCOME_CLOSED, failure->cause);
}

static void on_session_lost(void *worker) {
    BridgeWorker *i = worker;

    if (backend_is_current(backend_of(i)))
        i->ops->session_lost(i->owner, i);
    retire(i);
}

static void write_line(void *worker, const Rope *line, const Call *call) {
    BridgeWorker *i = worker;

    remote_write(i->remote, line, translator_is_modern(i->translator));
    if (call)
        i->ops->sent(call);
}

static size_t count_unsent(void *worker) {
    return remote_backlog(((BridgeWorker *)worker)->remote);
}

static void on_touched(void *worker) {
    BridgeWorker *i = worker;

    translator_note_touched(i->translator);
    if (!backend_is_current(backend_of(i)))
        task_run_this_turn(&i->retirement);
}

static void on_works(void *worker) {
}

/* Over HTTP a server says so if it does not understand, and silence means only that it is slow. */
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

/* What it holds may be private. */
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
    BridgeWorker *i = malloc(sizeof *i);

    if (!i)
        return NULL;
    *i = (BridgeWorker){.ops = ops, .owner = owner, .origin = server->origin};
    list_init(&i->node);
    task_init(&i->retirement, on_retirement);
    if (!(i->remote = remote_new(server, &remote_ops, i)) ||
        !(i->translator = translator_new(u, g, &translator_ops, i))) {
        bridge_worker_free(i, NULL);
        return NULL;
    }
    translator_watch_tools_if_modern(i->translator);
    list_append(all, &i->node);
    return i;
}

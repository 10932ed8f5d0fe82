/*
 * Serializes the calls of a user whose layer holds files. Calls that may write the first file are
 * serialized too, since two that both find no file would each write their own. Whether a tool
 * writes to the layer is found by watching one call of it, which runs alone among such calls.
 */
#include "pool/process/layers.h"
#include "pool/service/service-private.h"

/* A tool that has written nothing after this long is assumed not to write. */
#define WATCH_TIME (2 * SECOND)
#define KNOWN_TOOLS_MAX 1024

typedef struct KnownTool {
    uint64_t key;
    bool writes;
} KnownTool;

static LayerLock *lock_of(const Worker *w) {
    return &service_of_worker(w)->layer_lock;
}

/* Returns NULL if the layer lock does not apply to the worker's calls. */
static const Layer *layer_of(const Worker *w) {
    const ServerConfig *config = &w->server->config;

    return !w->process || config->has_max_calls || config->uses_user_data
               ? NULL
               : process_layer(w->process);
}

static uint64_t key_of(const Call *call) {
    Digest digest = digest_of(call_info(call)->tool);

    return digest_key(&digest);
}

static KnownTool *find_tool(const LayerLock *lock, uint64_t key) {
    for (size_t i = 0; i < lock->n_tools; i++)
        if (lock->tools[i].key == key)
            return &lock->tools[i];
    return NULL;
}

static bool may_write(const LayerLock *lock, const Call *call) {
    if (call_info(call)->method != METHOD_TOOL_CALL)
        return false;

    const KnownTool *tool = find_tool(lock, key_of(call));
    return tool ? tool->writes : lock->n_tools < KNOWN_TOOLS_MAX;
}

static void record_tool(LayerLock *lock, uint64_t key, bool writes) {
    KnownTool *tool = find_tool(lock, key), *more;

    if (tool) {
        tool->writes |= writes;
    } else if (lock->n_tools < KNOWN_TOOLS_MAX &&
               (more = reallocarray(lock->tools, lock->n_tools + 1, sizeof *more))) {
        lock->tools = more;
        more[lock->n_tools++] = (KnownTool){key, writes};
    }
}

void layer_lock_notice_files(Worker *w, bool may_be_writer) {
    const Layer *layer = layer_of(w);

    if (!layer || !layer_may_settle(layer))
        return;
    LIST_FOREACH(Worker, other, &lock_of(w)->at_work, at_work_node)
        if (timer_running(&other->watch) && layer_of(other) == layer)
            process_settle_layer(other->process, true);
    process_settle_layer(w->process, may_be_writer);
}

bool layer_lock_is_free_for(void *worker, const Call *call) {
    Worker *w = worker;
    const Layer *layer = layer_of(w);
    LayerLock *lock = lock_of(w);
    bool is_busy = false, is_watched = false;

    if (!layer)
        return true;
    layer_lock_notice_files(w, false);
    LIST_FOREACH(Worker, other, &lock->at_work, at_work_node)
        if (!backend_has_running_calls(translator_backend(other->translator))) {
            list_remove(&other->at_work_node);
        } else if (layer_of(other) == layer) {
            is_busy = true;
            is_watched |= timer_running(&other->watch);
        }
    if (process_is_stale(w->process) && call_state(call) == CALL_WAITING)
        task_run_next_turn(&lock->leave_stale);
    else if (!(is_watched && may_write(lock, call)) && !(is_busy && layer_holds_files(layer)))
        return true;
    if (!list_linked(&w->waiting_node))
        list_append(&lock->waiting, &w->waiting_node);
    return false;
}

void layer_lock_begin(Worker *w, const Call *call) {
    const Layer *layer = layer_of(w);
    LayerLock *lock = lock_of(w);

    if (!layer)
        return;
    if (!list_linked(&w->at_work_node))
        list_append(&lock->at_work, &w->at_work_node);
    if (!timer_running(&w->watch) && may_write(lock, call) && !layer_holds_files(layer)) {
        w->watched = call;
        w->watched_tool = key_of(call);
        timer_start(&w->watch, &lock->watches);
    }
}

void layer_lock_wake(const Worker *w) {
    LIST_FOREACH(Worker, other, &lock_of(w)->waiting, waiting_node)
        if (layer_of(other) == layer_of(w)) {
            list_remove(&other->waiting_node);
            translator_note_touched(other->translator);
        }
}

/* A failed call is not conclusive: it may have written nothing only because it failed. */
static void end_watch(Worker *w, bool is_conclusive) {
    const Layer *layer = layer_of(w);
    bool has_written = layer && layer_holds_files(layer);

    layer_lock_notice_files(w, true);
    if (has_written || is_conclusive)
        record_tool(lock_of(w), w->watched_tool, has_written);
    w->watched = NULL;
    timer_stop(&w->watch);
    layer_lock_wake(w);
}

static void on_watch_over(Timer *timer) {
    end_watch(CONTAINER_OF(timer, Worker, watch), true);
}

void layer_lock_end(Worker *w, const Call *call, Outcome outcome) {
    if (w->watched == call)
        end_watch(w, outcome == OUTCOME_OK);
    else
        layer_lock_notice_files(w, true);
}

void layer_lock_forget(Worker *w) {
    list_remove(&w->at_work_node);
    list_remove(&w->waiting_node);
    timer_stop(&w->watch);
    layer_lock_wake(w);
}

void layer_lock_forget_tools(LayerLock *lock) {
    free(TAKE_PTR(lock->tools));
    lock->n_tools = 0;
}

int layer_lock_init(LayerLock *lock, void (*leave_stale)(Task *task)) {
    task_init(&lock->leave_stale, leave_stale);
    list_init(&lock->at_work);
    list_init(&lock->waiting);
    return timer_queue_init(&lock->watches, WATCH_TIME, on_watch_over);
}

void layer_lock_clear(LayerLock *lock) {
    if (lock->leave_stale.run)
        task_cancel(&lock->leave_stale);
    timer_queue_clear(&lock->watches);
    layer_lock_forget_tools(lock);
}

#include "lib/backend/backend-private.h"
#include "lib/mcp/jsonrpc.h"

Backend *backend_new(Group *g, const BackendOps *ops, void *owner, void *userdata) {
    Backend *b = malloc(sizeof *b);

    if (!b)
        return NULL;
    *b = (Backend){.group = g, .ops = ops, .owner = owner, .userdata = userdata};
    list_init(&b->calls);
    list_init(&b->listens);
    list_init(&b->requests);
    list_init(&b->server_tasks);
    g->notices.is_full = false;
    return g->backend = b;
}

void backend_free(Backend **backend) {
    Backend *b = TAKE_PTR(*backend);

    if (!b)
        return;
    if (backend_is_current(b))
        b->group->backend = NULL;
    table_clear(&b->ids);
    table_clear(&b->server_tasks_by_id);
    free(b->past.served.only);
    free(b->past.abandoned.only);
    free(b);
}

Group *backend_group(const Backend *b) {
    return b->group;
}

void *backend_userdata(const Backend *b) {
    return b->userdata;
}

bool backend_is_current(const Backend *b) {
    return b->group->backend == b;
}

void backend_retire(Backend *b) {
    if (b->ops->pause)
        b->ops->pause(b->owner, false);
    b->group->backend = NULL;
    LIST_FOREACH(Client, client, &b->group->clients, group_node)
        client_step_server_state(client, STATE_ON_LOSS);
}

void backend_note_stateless(Backend *b) {
    b->is_stateless = true;
    LIST_FOREACH(Client, client, &b->group->clients, group_node)
        if (backend_is_current(b))
            client_step_server_state(client, STATE_ON_STATELESS);
}

bool backend_is_stateless(const Backend *b) {
    return b->is_stateless;
}

bool backend_has_worked(const Backend *b) {
    return b->has_worked;
}

void backend_note_works(Backend *b) {
    if (b->has_worked)
        return;
    b->has_worked = true;
    b->ops->works(b->owner);
}

bool backend_is_idle(const Backend *b) {
    return b->n_working == 0 && b->group->n_listeners == 0 && list_empty(&b->server_tasks);
}

size_t backend_count_calls(const Backend *b) {
    return b->n_calls;
}

bool backend_has_slot_for(const Backend *b, const Call *call) {
    unsigned max = b->group->context->settings.max_calls;

    return !b->is_suspended && (max == 0 || b->n_running < max) &&
           (!b->ops->has_slot || b->ops->has_slot(b->owner, call));
}

bool backend_has_running_calls(const Backend *b) {
    return b->n_running > 0;
}

void backend_suspend(Backend *b, bool suspended) {
    bool resumes = b->is_suspended && !suspended;

    b->is_suspended = suspended;
    if (resumes)
        backend_touch(b);
}

size_t backend_count_running(const Backend *b) {
    return b->n_running;
}

void backend_hold(Backend *b) {
    b->n_calls++;
    b->n_working++;
}

void backend_release(Backend *b) {
    b->n_calls--;
    b->n_working--;
    backend_touch(b);
}

void backend_touch(Backend *b) {
    b->ops->touched(b->owner);
}

uint64_t backend_take_id(Backend *b) {
    return ++b->last_id;
}

uint64_t backend_last_id(const Backend *b) {
    return b->last_id;
}

void backend_write(Backend *b, const Rope *line) {
    b->ops->write(b->owner, line, NULL);
}

void backend_write_buffer(Backend *b, const Buffer *line) {
    Rope rope = rope_of(buffer_slice(line), NULL);

    if (!line->failed)
        backend_write(b, &rope);
}

void backend_write_if_room(Backend *b, const Buffer *line) {
    if (backend_congestion(b, 0) == 0)
        backend_write_buffer(b, line);
}

void backend_cancel(Backend *b, uint64_t id, const char *reason) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_cancellation(&text, id, reason);
    backend_write_buffer(b, &text);
}

size_t backend_congestion(const Backend *b, size_t more_waiting) {
    return shared_settings_congestion(b->group->context->shared,
                                      b->ops->unread(b->owner) + b->waiting_size + more_waiting);
}

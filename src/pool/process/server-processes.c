#include <errno.h>

#include "pool/process/process-private.h"

int server_processes_new(Launcher *launcher, Server *server, ServerProcesses **all) {
    CLEANUP(server_processes_free) ServerProcesses *s = malloc(sizeof *s);
    int r;

    if (!s)
        return -ENOMEM;
    *s = (ServerProcesses){.launcher = launcher, .server = server};
    list_init(&s->node);
    list_init(&s->all);
    if ((r = spares_init(&s->spares)) < 0 ||
        (r = timer_queue_init(&s->starting, 0, process_on_start_timeout)) < 0 ||
        (r = timer_queue_init(&s->idle, 0, process_on_idle_timeout)) < 0 ||
        (r = timer_queue_init(&s->idle_after_lists, 0, process_on_idle_timeout)) < 0)
        return r;
    list_append(&launcher->servers, &s->node);
    *all = TAKE_PTR(s);
    return 0;
}

void server_processes_configure(ServerProcesses *s) {
    const ServerConfig *config = &s->server->config;

    timer_queue_set_duration(&s->starting, config->start_timeout);
    timer_queue_set_duration(&s->idle, config->idle_timeout);
    timer_queue_set_duration(&s->idle_after_lists, config->list_only_timeout);
    s->slots.max = (int)config->max_processes ?: s->launcher->max_of_server;
    spares_trim(&s->spares);
}

void server_processes_free(ServerProcesses **all) {
    ServerProcesses *s = TAKE_PTR(*all);

    if (!s)
        return;
    list_remove(&s->node);
    spares_clear(&s->spares);
    timer_queue_clear(&s->starting);
    timer_queue_clear(&s->idle);
    timer_queue_clear(&s->idle_after_lists);
    free(s);
}

void server_processes_stop(ServerProcesses *s, const CloseReason *reason) {
    LIST_FOREACH(Process, p, &s->all, server_node)
        if (p->state != PROCESS_STOPPING)
            process_end(p, reason);
}

void server_processes_renew(ServerProcesses *s) {
    spares_renew(&s->spares);
    s->starts = (StartHistory){0};
}

Process *server_processes_next(const ServerProcesses *s, const Process *p) {
    return LIST_NEXT(&s->all, p, Process, server_node);
}

bool server_processes_is_empty(const ServerProcesses *s) {
    return list_empty(&s->all);
}

const Slots *server_processes_slots(const ServerProcesses *s) {
    return &s->slots;
}

unsigned server_processes_count_spares(const ServerProcesses *s) {
    return s->spares.count;
}

size_t server_processes_count_unwritten(const ServerProcesses *s) {
    size_t size = 0;

    LIST_FOREACH(Process, p, &s->all, server_node)
        size += process_unwritten(p);
    return size;
}

void server_processes_list_keepers(const ServerProcesses *s, json_object *pids) {
    LIST_FOREACH(Process, p, &s->all, server_node)
        if (p->state != PROCESS_QUEUED)
            jtree_append(pids, json_object_new_int64((int64_t)p->keeper.key));
}

bool server_processes_is_backing_off(const ServerProcesses *s) {
    return start_history_is_backing_off(&s->starts);
}

bool server_processes_cannot_start(const ServerProcesses *s) {
    return start_history_has_given_up(&s->starts);
}

bool server_processes_keep_crashing(const ServerProcesses *s) {
    return start_history_keeps_crashing(&s->starts);
}

bool server_processes_wait_for_room(const ServerProcesses *s) {
    LIST_FOREACH(Process, p, &s->all, server_node)
        if (p->state == PROCESS_QUEUED && !p->waits_for_server)
            return true;
    return false;
}

bool server_processes_has_running(const ServerProcesses *s) {
    LIST_FOREACH(Process, p, &s->all, server_node)
        if (p->has_worked || p->is_spare)
            return true;
    return false;
}

const char *server_processes_failure(const ServerProcesses *s) {
    return s->starts.failure;
}

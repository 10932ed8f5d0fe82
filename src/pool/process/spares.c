/* A server's warm spares. The launcher decides when there is room for one more. */
#include "lib/base/process-tree.h"
#include "pool/process/process-private.h"

#define REST_FIRST SECOND
#define REST_MAX (60 * SECOND)

typedef struct Spare {
    Spares *spares;
    List node;
    Process *process;
    usec_t born;
    uint64_t activity; /* of its process tree, at the last check */
} Spare;

static ServerProcesses *owner_of(Spares *s) {
    return CONTAINER_OF(s, ServerProcesses, spares);
}

static void spare_free(Spare *spare) {
    spare->spares->count--;
    list_remove(&spare->node);
    process_stop(&spare->process);
    free(spare);
}

static void spares_rest(Spares *s) {
    alarm_set(&s->rest, backoff_next(&s->backoff, REST_FIRST, REST_MAX));
}

static void spares_on_rested(Alarm *alarm) {
    launcher_schedule(owner_of(CONTAINER_OF(alarm, Spares, rest))->launcher);
}

/* Output is read only when the spare has ended. */
static void spare_on_line(void *owner, LineKind kind, LineReader *line) {
    process_log_line(((Spare *)owner)->process, "before it had a client", line);
    if (kind == LINE_TEXT)
        process_keep_line(((Spare *)owner)->process, line);
}

static void spare_on_ended(void *owner, const CloseReason *reason) {
    Spare *spare = owner;

    if (!reason->at_limit)
        spares_rest(spare->spares);
    spare_free(spare);
}

static const ProcessOps spare_ops = {.line = spare_on_line, .ended = spare_on_ended};

int spares_init(Spares *s) {
    list_init(&s->all);
    return alarm_init(&s->rest, spares_on_rested);
}

void spares_clear(Spares *s) {
    alarm_clear(&s->rest);
}

/* A user has one mount of their layers, and only one process once the layers hold files. */
static bool layer_suits_tenant(Process *p, const Tenant *tenant) {
    const Server *server = process_server(p);

    if (!layer_is_spares(p->layer))
        return !layers_hold_files(server, &tenant->person) || process_is_alone(p);
    /* The keeper uses the layer's path until the server has started, so it cannot move before. */
    return p->pid > 0 && !server->pool->snapshot.is_active &&
           layer_give(p->layer, &p->processes->launcher->layers, server, &tenant->person);
}

Process *spares_take(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner) {
    Spare *spare = LIST_FIRST(&s->all, Spare, node);

    if (!spare || tenant->env || slot_count_user_is_full(owner_of(s), tenant->account) ||
        !layer_suits_tenant(spare->process, tenant))
        return NULL;

    Process *p = TAKE_PTR(spare->process);
    spare_free(spare);
    process_claim(p, tenant, ops, owner);
    backoff_reset(&s->backoff);
    return p;
}

void spares_trim(Spares *s, unsigned keep) {
    LIST_FOREACH(Spare, spare, &s->all, node)
        if (s->count > keep)
            spare_free(spare);
}

void spares_renew(Spares *s) {
    spares_trim(s, 0);
    backoff_reset(&s->backoff);
    alarm_set(&s->rest, 0);
}

bool spares_are_short(Spares *s) {
    const StartHistory *starts = &owner_of(s)->starts;
    const Server *server = owner_of(s)->server;

    if (s->count >= server->config.warm || s->rest.set || server->unlisted ||
        server_is_broadcast(server) || server->config.access.header_env ||
        access_has_portal_credentials(&server->config.access) || server->config.uses_user_data ||
        server->pool->restarting || server->pool->stopping || server->pool->snapshot.is_active)
        return false;
    if (server_config_is_installed(&server->config) &&
        (!server->package.is_ready ||
         (!spares_have_own_layers(&server->config) && layers_hold_files(server, &(Digest){{0}}))))
        return false;
    if (start_history_is_backing_off(starts))
        alarm_set(&s->rest, starts->retry_at - MIN(clock_now(), starts->retry_at));
    return !s->rest.set;
}

void spares_add(Spares *s) {
    Spare *spare = malloc(sizeof *spare);

    if (!spare) {
        spares_rest(s);
        return;
    }
    *spare = (Spare){.spares = s, .born = clock_now()};
    list_init(&spare->node);
    list_append(&s->all, &spare->node);
    s->count++;
    if (process_make(owner_of(s), &(Tenant){0}, &spare_ops, spare, &spare->process) < 0) {
        spare_on_ended(spare, &(CloseReason){0});
        return;
    }
    spare->process->is_spare = true;
    /* Its output is left unread for its first client. */
    process_pause(spare->process, PAUSE_FOR_CLIENT, true);
    process_launch(spare->process);
}

Process *spares_newest(Spares *s) {
    return list_empty(&s->all) ? NULL : CONTAINER_OF(s->all.prev, Spare, node)->process;
}

/* A first start may be a download, which a second would corrupt. It ends when activity stops. */
static bool spare_is_still_busy(Spare *spare) {
    const Server *server = process_server(spare->process);
    AUTO_BUFFER Buffer table = {0};
    uint64_t before = spare->activity;

    if (spare->process->processes->starts.proven || spare->spares->count > 1 ||
        server->config.warm < 2 || server_config_is_installed(&server->config) ||
        clock_now() - spare->born >= (server->config.start_timeout ?: REST_MAX) ||
        process_table_read(&table) < 0)
        return false;
    spare->activity = process_table_activity_below(&table, (pid_t)spare->process->keeper.key);
    return spare->activity != before;
}

void spares_on_booted(Timer *timer) {
    Process *p = CONTAINER_OF(timer, Process, boot);

    if (spare_is_still_busy(p->owner))
        timer_start(timer, &p->processes->launcher->booting_spares);
    else
        process_on_booted(timer);
}

#include "pool/spares.h"

#include "base/process-tree.h"
#include "pool/server.h"

#define REST_FIRST SECOND
#define REST_MAX (60 * SECOND)

typedef struct Spare {
    Spares *spares;
    List node;
    Process *process;
    usec_t born;
    uint64_t activity; /* at the last look */
} Spare;

static Server *server_of(Spares *s) {
    return CONTAINER_OF(s, Server, spares);
}

static void spare_free(Spare *spare) {
    spare->spares->count--;
    list_remove(&spare->node);
    process_stop(&spare->process);
    free(spare);
}

static void spares_rest(Spares *s) {
    s->rest_time = MIN(MAX(2 * s->rest_time, REST_FIRST), REST_MAX);
    alarm_set(&s->rest, s->rest_time);
}

static void spares_on_rested(Alarm *alarm) {
    launcher_schedule(&server_of(CONTAINER_OF(alarm, Spares, rest))->pool->launcher);
}

/* Output is read only when the spare has ended. */
static void spare_on_line(void *owner, LineKind kind, LineReader *line) {
    process_log_line(((Spare *)owner)->process, "before it had a client", line);
}

static void spare_on_ended(void *owner, const Ending *ending) {
    Spare *spare = owner;

    if (!ending->at_limit)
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

int spares_take_or_start(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner,
                         Process **process) {
    Spare *spare = LIST_FIRST(&s->all, Spare, node);

    if (!spare || tenant->env || launcher_user_is_full(server_of(s), tenant->account))
        return process_new(server_of(s), tenant, ops, owner, process);
    *process = TAKE_PTR(spare->process);
    spare_free(spare);
    process_claim(*process, tenant->account, ops, owner);
    s->rest_time = 0;
    return 0;
}

void spares_trim(Spares *s, unsigned keep) {
    LIST_FOREACH(Spare, spare, &s->all, node)
        if (s->count > keep)
            spare_free(spare);
}

void spares_renew(Spares *s) {
    spares_trim(s, 0);
    s->rest_time = 0;
    alarm_set(&s->rest, 0);
}

bool spares_are_short(Spares *s) {
    const Server *server = server_of(s);

    if (s->count >= server->config->warm || s->rest.set || server->unlisted ||
        server_is_broadcast(server) || server->config->access.header_env ||
        server->pool->restarting || server->pool->stopping)
        return false;
    if (server_is_backing_off(server))
        alarm_set(&s->rest, server->retry_at - MIN(clock_now(), server->retry_at));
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
    if (process_new_spare(server_of(s), &spare_ops, spare, &spare->process) < 0)
        spare_on_ended(spare, &(Ending){0});
}

Process *spares_newest(Spares *s) {
    return list_empty(&s->all) ? NULL : CONTAINER_OF(s->all.prev, Spare, node)->process;
}

/* A first start may be a download, which a second would corrupt. It is over when all is quiet. */
static bool spare_is_still_busy(Spare *spare) {
    const Server *server = spare->process->server;
    AUTO_BUFFER Buffer table = {0};
    uint64_t before = spare->activity;

    if (server->proven || spare->spares->count > 1 || server->config->warm < 2 ||
        clock_now() - spare->born >= (server->config->start_timeout ?: REST_MAX) ||
        process_table_read(&table) < 0)
        return false;
    spare->activity = process_table_activity_below(&table, (pid_t)spare->process->keeper.key);
    return spare->activity != before;
}

void spares_on_booted(Timer *timer) {
    Process *p = CONTAINER_OF(timer, Process, boot);

    if (spare_is_still_busy(p->owner))
        timer_start(timer, &p->server->pool->booting_spares);
    else
        process_on_booted(timer);
}

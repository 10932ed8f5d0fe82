/*
 * A server's spares: those that `warm` asks for, or else one while a server with a slow start is in
 * steady use. The launcher decides when there is room for one more.
 */
#include "lib/base/process-tree.h"
#include "pool/process/process-private.h"
#include "pool/process/spare-dirs.h"

#define REST_FIRST SECOND
#define REST_MAX (60 * SECOND)

/* The next spare's start would compete with the first call on the one that was just taken. */
#define REST_AFTER_CLAIM (50 * MSEC)

#define SLOW_START (100 * MSEC)

/* Use is steady with STEADY_STARTS in this time. It has ended after a pause of several gaps. */
#define STEADY_WINDOW (600 * SECOND)
#define STEADY_GAPS 8
#define STEADY_PAUSE_MIN (60 * SECOND)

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
    /* Without authentication it is in the user's home, where it could save its empty state at EOF.
     */
    if (spare->process && process_server(spare->process)->config.warm == 0)
        spare->process->is_stale = true;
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

/* Nobody has asked for it, so it must not be able to change what another process sees. */
static bool may_keep_one_unasked(const ServerConfig *config) {
    return config->sandbox.is_on && !config->sandbox.write && !config->uses_server_data &&
           server_config_is_per_user(config) &&
           (server_config_is_installed(config) || !package_spec_is_installer(config->argv));
}

static unsigned count_wanted(Spares *s) {
    const ServerConfig *config = &owner_of(s)->server->config;

    return config->warm
               ?: s->steady.set && s->fastest_start >= SLOW_START && may_keep_one_unasked(config);
}

static void spares_on_use_ended(Alarm *alarm) {
    Spares *s = CONTAINER_OF(alarm, Spares, steady);

    memset(s->wanted_at, 0, sizeof s->wanted_at);
    spares_trim(s);
}

int spares_init(Spares *s) {
    list_init(&s->all);
    return alarm_init(&s->rest, spares_on_rested) ?: alarm_init(&s->steady, spares_on_use_ended);
}

void spares_clear(Spares *s) {
    alarm_clear(&s->rest);
    alarm_clear(&s->steady);
}

static void note_wanted(Spares *s) {
    usec_t idle_timeout = owner_of(s)->server->config.idle_timeout ?: STEADY_WINDOW;

    memmove(s->wanted_at + 1, s->wanted_at, sizeof s->wanted_at - sizeof *s->wanted_at);
    s->wanted_at[0] = clock_now();

    usec_t first = s->wanted_at[STEADY_STARTS - 1], span = s->wanted_at[0] - first;
    usec_t pause = MAX(span / (STEADY_STARTS - 1) * STEADY_GAPS, STEADY_PAUSE_MIN);
    if (first > 0 && span <= STEADY_WINDOW)
        alarm_set(&s->steady, MIN(pause, idle_timeout));
}

/* Returns true if a process that was started before the tenant came lacks nothing of theirs. */
static bool spare_would_suit(Spares *s, const Tenant *tenant) {
    const Server *server = owner_of(s)->server;
    const ServerConfig *config = &server->config;

    if (tenant->env || config->uses_user_data)
        return false;
    /* With `warm`, a spare on the only user's own directories is as good as any process. */
    if (!config->sandbox.is_on || (config->warm > 0 && !spares_have_own_dirs(config)))
        return true;
    return server->pool->dirs.data && server->pool->dirs.cache &&
           !(spares_have_own_dirs(config) && data_lock_is_in_use(owner_of(s), &tenant->person)) &&
           spare_dirs_suit(server, &tenant->person) &&
           !layers_hold_stored_files(server, &tenant->person);
}

/* Returns false if the spare cannot be taken. It may then have been stopped. */
static bool give_dirs(Spare *spare, const Digest *person) {
    Process *p = spare->process;
    Server *server = process_server(p);

    /* A user has only one process once their layers hold files. */
    if (!p->spare_dirs.is_spares)
        return !layers_hold_files(server, person) || process_is_alone(p);
    /* The keeper uses their paths until the server has started, so they cannot move before. */
    if (p->pid == 0 || server->pool->snapshot.is_active ||
        (p->layer && !layer_give(p->layer, &p->processes->launcher->layers, server, person)))
        return false;

    int r = spare_dirs_give(&p->spare_dirs, server, person);
    if (r < 0) {
        server_warn(server, "a spare's home cannot be given to its user: %s", strerror(-r));
        /* It may have the user's layer by now, so their own start must not race with its end. */
        p->tenant.person = *person;
        p->is_stale = true;
        spare_on_ended(spare, &(CloseReason){0});
    }
    return r == 0;
}

Process *spares_take(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner) {
    const ServerConfig *config = &owner_of(s)->server->config;
    Spare *spare = LIST_FIRST(&s->all, Spare, node);
    bool is_automatic = config->warm == 0 && may_keep_one_unasked(config) &&
                        (s->fastest_start == 0 || s->fastest_start >= SLOW_START);

    if ((!spare && !is_automatic) || !spare_would_suit(s, tenant))
        return NULL;
    if (is_automatic)
        note_wanted(s);
    if (!spare || slot_count_user_is_full(owner_of(s), tenant->account) ||
        !give_dirs(spare, &tenant->person))
        return NULL;

    Process *p = TAKE_PTR(spare->process);
    spare_free(spare);
    process_claim(p, tenant, ops, owner);
    backoff_reset(&s->backoff);
    if (!s->rest.set)
        alarm_set(&s->rest, REST_AFTER_CLAIM);
    return p;
}

static void trim_to(Spares *s, unsigned keep) {
    LIST_FOREACH(Spare, spare, &s->all, node)
        if (s->count > keep)
            spare_free(spare);
}

void spares_trim(Spares *s) {
    trim_to(s, count_wanted(s));
}

void spares_renew(Spares *s) {
    trim_to(s, 0);
    backoff_reset(&s->backoff);
    alarm_set(&s->rest, 0);
}

bool spares_are_short(Spares *s) {
    const StartHistory *starts = &owner_of(s)->starts;
    const Server *server = owner_of(s)->server;

    if (s->count >= count_wanted(s) || s->rest.set || server->unlisted ||
        server_is_broadcast(server) || server->config.access.header_env ||
        access_has_portal_credentials(&server->config.access) || server->config.uses_user_data ||
        server->pool->stopping || server->pool->snapshot.is_active)
        return false;
    if (server_config_is_installed(&server->config) &&
        (!server->package.is_ready ||
         (!spares_have_own_dirs(&server->config) && layers_hold_files(server, &(Digest){{0}}))))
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

#include <errno.h>
#include <stdio.h>

#include "pool/process/process-private.h"

/*
 * A client pauses between its first requests, and would need a second start if it lost its process
 * then. So a process is safe for a moment after each use, and for longer after a handshake.
 */
#define GRACE (500 * MSEC)
#define GRACE_AFTER_HANDSHAKE (3 * SECOND)

/* How long a start waits for processes that are often idle, but never past their grace period. */
#define QUEUE_TIMEOUT (4 * SECOND)
#define RETRY_INTERVAL (50 * MSEC)

/* Returns the full Slots that keep the server from starting a process for the user, or NULL. */
static Slots *full_slots(ServerProcesses *server, Account *account) {
    Slots *pool = &server->launcher->slots;

    if (slot_count_user_is_full(server, account))
        return &account->slots;
    return server->slots.load.used >= server->slots.max ? &server->slots
           : pool->load.used >= pool->max               ? pool
                                                        : NULL;
}

static bool is_users(const Slots *slots, const Account *account) {
    return account && slots == &account->slots;
}

/* A process that has done work is evicted for another user only if its own user has more slots. */
static bool may_give_way(const Process *p, const Slots *full, const Account *to) {
    const Account *own = p->tenant.account;
    bool in_pool = full == &p->processes->launcher->slots;

    if (!in_pool && full != &p->processes->slots)
        return is_users(full, own) && !p->has_served_others;
    if (p->use != USE_WORK || !own || !to || own->whole == to->whole)
        return true;

    const Slots *theirs = &(in_pool ? own->whole : own)->slots,
                *ours = &(in_pool ? to->whole : to)->slots;
    return theirs->load.used - theirs->load.stopping > ours->load.used + ours->claimed;
}

static bool is_past_grace(const Process *p, usec_t now) {
    return p->is_spare ||
           now - p->since >= (p->use == USE_HANDSHAKE ? GRACE_AFTER_HANDSHAKE : GRACE);
}

/*
 * Returns a spare, or else the least recently used idle process, preferring those that have done no
 * work. `now` is 0 to ignore the grace period.
 */
static Process *find_one_to_stop(Launcher *l, const Slots *full, const Account *account,
                                 usec_t now) {
    Process *with_work = NULL, *spare;

    LIST_FOREACH(ServerProcesses, server, &l->servers, node)
        if ((full == &l->slots || full == &server->slots) &&
            (spare = spares_newest(&server->spares)))
            return spare;

    LIST_FOREACH(Process, p, &l->idle, launcher_node) {
        if (!may_give_way(p, full, account) || (now && !is_past_grace(p, now)))
            continue;
        if (p->use != USE_WORK)
            return p;
        with_work = with_work ?: p;
    }
    return with_work;
}

static int refuse(ServerProcesses *server, const Slots *full, const Account *account) {
    if (is_users(full, account)) {
        server_warn(
            server->server,
            "a client is turned away: all %d processes of its user are busy (maxProcessesPerUser)",
            full->load.used);
        return -EUSERS;
    }
    server_warn(server->server,
                "a client is turned away: all %d processes are busy (maxProcesses%s)", full->max,
                full == &server->slots ? "" : " at the top of the pool file");
    return -EBUSY;
}

static int look_for_room(ServerProcesses *server, Account *account) {
    Slots *full = full_slots(server, account);

    if (!full || full->load.starting > 0 || full->load.stopping > 0 ||
        find_one_to_stop(server->launcher, full, account, 0))
        return 0;
    return refuse(server, full, account);
}

int process_new(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                Process **process) {
    int r = look_for_room(all, tenant->account) ?: process_make(all, tenant, ops, owner, process);

    if (r == 0)
        slot_count_enqueue(*process);
    return r;
}

int process_new_or_spare(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops,
                         void *owner, Process **process) {
    Process *spare = spares_take(&all->spares, tenant, ops, owner);

    if (!spare)
        return process_new(all, tenant, ops, owner, process);
    *process = spare;
    return 0;
}

const char *process_explain(int error) {
    return error == -EBUSY ? "All processes for this server are busy (maxProcesses)"
           : error == -EUSERS
               ? "All of this user's processes for this server are busy (maxProcessesPerUser)"
               : strerror(-error);
}

Process *launcher_find_idle(Launcher *l) {
    return find_one_to_stop(l, &l->slots, NULL, clock_now());
}

void launcher_evict(Process *idle, const char *why) {
    char message[160];

    process_server(idle)->stats.evictions += !idle->is_spare;
    server_log(process_server(idle), LOG_INFO, "[%d] is idle, and is stopped to make room (%s)",
               (int)idle->pid, why);
    snprintf(message, sizeof message,
             "Connection closed: the server's process was idle, and was stopped to make room (%s)",
             why);
    process_end(idle,
                &(CloseReason){.message = message, .evicted = true, .at_limit = idle->is_spare});
}

/* The memory watch stops idle processes meanwhile. */
static void wait_for_memory(Launcher *l, Process *p, usec_t now) {
    const SlotLoad *load = &l->slots.load;

    if (now - p->since < QUEUE_TIMEOUT || load->booting + load->stopping > 0) {
        alarm_set(&l->retry, RETRY_INTERVAL);
        return;
    }
    server_warn(process_server(p),
                "a client is turned away: memory is short, and no process is idle");
    process_end(p, &(CloseReason){.message = "Unavailable: the relay's host has too little memory "
                                             "left for another process",
                                  .at_limit = true});
}

static void make_room(Launcher *l, Process *p, Slots *full, usec_t now) {
    bool has_timed_out =
        full->load.starting == 0 && now - MAX(p->since, full->last_change) >= QUEUE_TIMEOUT;

    if (full->load.stopping <= full->promised && !full->stuck) {
        Process *idle = find_one_to_stop(l, full, p->tenant.account, has_timed_out ? now : 0);

        if (idle && is_past_grace(idle, now))
            launcher_evict(idle, "maxProcesses");
    }

    if (full->load.stopping > full->promised) {
        full->promised++;
        l->slots.promised += full != &l->slots;
        p->processes->slots.promised += is_users(full, p->tenant.account);
        p->processes->slots.claimed += full == &l->slots;
        if (p->tenant.account) {
            p->tenant.account->slots.claimed++;
            p->tenant.account->whole->slots.claimed++;
        }
    } else if (has_timed_out && full->load.stopping == 0) {
        process_end(p, &(CloseReason){.message = process_explain(
                                          refuse(p->processes, full, p->tenant.account)),
                                      .at_limit = true});
    } else {
        full->stuck = true;
        alarm_set(&l->retry, RETRY_INTERVAL);
    }
}

static bool shares_cache(const Process *a, const Process *b) {
    return !a->tenant.has_own_keys && !b->tenant.has_own_keys &&
           digest_equal(&a->tenant.person, &b->tenant.person);
}

/* A first start may fill a package cache, which a second one would corrupt. */
static bool waits_for_first_start(const ServerProcesses *server, const Process *p) {
    const ServerConfig *config = &server->server->config;

    if (server->starts.proven || config->origin || server_config_is_installed(config))
        return false;
    if (!p || !p->tenant.env || !config->has_auth || !server_config_has_user_homes(config))
        return server->slots.load.untried + server->slots.claimed > 0;
    /* Here each has a cache of their own, and a start that hangs on its key holds up no other. */
    LIST_FOREACH(Process, other, &server->all, server_node)
        if (other->state != PROCESS_QUEUED && other->state != PROCESS_STOPPING &&
            shares_cache(p, other))
            return true;
    return false;
}

/*
 * Returns true if one more start could not use a slot of the pool, so that none is freed for it.
 * `p` is NULL for a spare.
 */
static bool waits_for_its_server(const ServerProcesses *server, const Process *p) {
    const Slots *slots = &server->slots;

    if (waits_for_first_start(server, p))
        return true;
    return slots->claimed > 0 && slots->load.used + slots->claimed >= slots->max;
}

static bool waits_for_its_users(const Process *p) {
    const Account *account = p->tenant.account;
    int max = (int)process_server(p)->config.access.max_processes;

    return account && max > 0 && account->slots.claimed > 0 &&
           account->slots.load.used - account->slots.promised + account->slots.claimed >= max;
}

static bool has_queued_start(const Launcher *l, const ServerProcesses *server) {
    LIST_FOREACH(Process, p, &l->queue, launcher_node)
        if (p->processes == server)
            return true;
    return false;
}

static void launcher_start_a_spare(Launcher *l) {
    const SlotLoad *load = &l->slots.load;
    ServerProcesses *chosen = NULL;

    if (load->booting + load->booting_spares >= MAX(l->max_starts / 2, 1))
        return;
    LIST_FOREACH(ServerProcesses, server, &l->servers, node)
        if (spares_are_short(&server->spares) && !full_slots(server, NULL) &&
            !waits_for_its_server(server, NULL) && !has_queued_start(l, server) &&
            (!chosen || server->spares.count < chosen->spares.count))
            chosen = server;
    if (chosen && memory_watch_admits_spare(l)) {
        memory_watch_begin(&l->memory);
        spares_add(&chosen->spares);
        launcher_schedule(l);
    } else if (chosen && !l->retry.set)
        alarm_set(&l->retry, SECOND);
}

/* Hung starts keep their slots, so a user or server with none under way may exceed maxStarts. */
static bool may_boot(const Launcher *l, const Process *p) {
    const Slots *own = p->tenant.account ? &p->tenant.account->slots : &p->processes->slots;

    return l->slots.load.booting < (own->load.booting == 0 ? 2 : 1) * l->max_starts;
}

void launcher_pass(Task *task) {
    Launcher *l = CONTAINER_OF(task, Launcher, pass);
    usec_t now = clock_now();

    l->slots.promised = l->slots.stuck = 0;
    LIST_FOREACH(ServerProcesses, server, &l->servers, node)
        server->slots.promised = server->slots.claimed = server->slots.stuck = 0;
    LIST_FOREACH(Process, p, &l->queue, launcher_node)
        slot_count_forget_promises(p->tenant.account);

    LIST_FOREACH(Process, p, &l->queue, launcher_node) {
        ServerProcesses *server = p->processes;
        Slots *full = full_slots(server, p->tenant.account);

        p->waits_for_server = true;
        if (start_history_is_backing_off(&server->starts) && !process_is_candidate(p)) {
            process_end(p, &(CloseReason){.message = server->starts.failure, .failed_start = true});
            continue;
        }
        if (!process_has_package(p, now) || waits_for_its_server(server, p) ||
            waits_for_its_users(p) || !data_lock_is_free_for(p, now))
            continue;

        p->waits_for_server = false;
        if (full) {
            make_room(l, p, full, now);
        } else if (!may_boot(l, p)) {
            continue;
        } else if (!memory_watch_admits_start(l)) {
            wait_for_memory(l, p, now);
        } else {
            /* One launch in each turn of the loop, because each waits for a fork and an exec. */
            memory_watch_begin(&l->memory);
            process_launch(p);
            launcher_schedule(l);
            return;
        }
    }
    launcher_start_a_spare(l);
}

void launcher_wake(Launcher *l) {
    launcher_schedule(l);
}

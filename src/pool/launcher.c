#include "pool/launcher.h"

#include <errno.h>

#include "pool/server.h"

/*
 * A client pauses between its first requests, and would need a second start if it lost its process
 * then. So a process is safe for a moment after each use, and for longer after a handshake.
 */
#define GRACE (500 * MSEC)
#define GRACE_AFTER_HANDSHAKE (3 * SECOND)

/* How long a start waits for processes that are idle again and again, but never for long. */
#define PATIENCE (4 * SECOND)
#define RETRY_INTERVAL (50 * MSEC)

static Launcher *launcher_of(const Server *server) {
    return &server->pool->launcher;
}

void launcher_schedule(Launcher *l) {
    task_run_next_turn(&l->pass);
}

bool launcher_user_is_full(const Server *server, const Account *account) {
    unsigned max = server->config->access.max_processes;

    return account && max > 0 && account->slots.load.used >= (int)max;
}

/* The slots that keep the server from starting a process for the user, or NULL. */
static Slots *full_slots(Server *server, Account *account) {
    Slots *pool = &launcher_of(server)->slots;

    if (launcher_user_is_full(server, account))
        return &account->slots;
    return server->slots.load.used >= server->slots.max ? &server->slots
           : pool->load.used >= pool->max               ? pool
                                                        : NULL;
}

static bool is_users(const Slots *slots, const Account *account) {
    return account && slots == &account->slots;
}

/* A process with something to lose gives way to another user only if its own user has more. */
static bool may_give_way(const Process *p, const Slots *full, const Account *to) {
    const Account *own = p->tenant.account;
    bool in_pool = full == &launcher_of(p->server)->slots;

    if (!in_pool && full != &p->server->slots)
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
 * A spare, or else the least recently used, first among those with nothing to lose. `now` is 0 to
 * ignore grace.
 */
static Process *find_victim(Launcher *l, const Slots *full, const Account *account, usec_t now) {
    Process *worker = NULL, *spare;

    LIST_FOREACH(Server, server, &CONTAINER_OF(l, Pool, launcher)->servers, node)
        if ((full == &l->slots || full == &server->slots) &&
            (spare = spares_newest(&server->spares)))
            return spare;

    LIST_FOREACH(Process, p, &l->idle, launcher_node) {
        if (!may_give_way(p, full, account) || (now && !is_past_grace(p, now)))
            continue;
        if (p->use != USE_WORK)
            return p;
        worker = worker ?: p;
    }
    return worker;
}

static int refuse(Server *server, const Slots *full, const Account *account) {
    if (is_users(full, account)) {
        server_warn(
            server,
            "a client is turned away: all %d processes of its user are busy (maxProcessesPerUser)",
            full->load.used);
        return -EUSERS;
    }
    server_warn(server, "a client is turned away: all %d processes are busy (maxProcesses%s)",
                full->max, full == &server->slots ? "" : " at the top of the pool file");
    return -EBUSY;
}

int launcher_look_for_room(Server *server, Account *account) {
    Slots *full = full_slots(server, account);

    if (!full || full->load.starting > 0 || full->load.stopping > 0 ||
        find_victim(launcher_of(server), full, account, 0))
        return 0;
    return refuse(server, full, account);
}

const char *launcher_explain(int error) {
    return error == -EBUSY ? "All processes for this server are busy (maxProcesses)"
           : error == -EUSERS
               ? "All of this user's processes for this server are busy (maxProcessesPerUser)"
               : strerror(-error);
}

static void evict(Process *victim) {
    victim->server->stats.evictions += !victim->is_spare;
    server_log(victim->server, LOG_INFO, "[%d] is idle, and is stopped to make room (maxProcesses)",
               (int)victim->pid);
    process_end(victim, &(Ending){.message = "Connection closed: the server's process was idle, "
                                             "and was stopped to make room (maxProcesses)",
                                  .at_limit = victim->is_spare});
}

static void make_room(Launcher *l, Process *p, Slots *full, usec_t now) {
    bool impatient = full->load.starting == 0 && now - MAX(p->since, full->last_change) >= PATIENCE;

    if (full->load.stopping <= full->promised && !full->stuck) {
        Process *victim = find_victim(l, full, p->tenant.account, impatient ? now : 0);

        if (victim && is_past_grace(victim, now))
            evict(victim);
    }

    if (full->load.stopping > full->promised) {
        full->promised++;
        l->slots.promised += full != &l->slots;
        p->server->slots.promised += is_users(full, p->tenant.account);
        p->server->slots.claimed += full == &l->slots;
        if (p->tenant.account) {
            p->tenant.account->slots.claimed++;
            p->tenant.account->whole->slots.claimed++;
        }
    } else if (impatient && full->load.stopping == 0) {
        process_end(
            p, &(Ending){.message = launcher_explain(refuse(p->server, full, p->tenant.account)),
                         .at_limit = true});
    } else {
        full->stuck = true;
        alarm_set(&l->retry, RETRY_INTERVAL);
    }
}

/* Whether room in the pool would be of no use to one more start, so that none is made for it. */
static bool waits_for_its_own(const Server *server) {
    const Slots *slots = &server->slots;

    /* A first start may fill a package cache, which a second one would corrupt. */
    if (!server->proven && slots->load.untried + slots->claimed > 0)
        return true;
    return slots->claimed > 0 && slots->load.used + slots->claimed >= slots->max;
}

static bool waits_for_its_users(const Process *p) {
    const Account *account = p->tenant.account;
    int max = (int)p->server->config->access.max_processes;

    return account && max > 0 && account->slots.claimed > 0 &&
           account->slots.load.used - account->slots.promised + account->slots.claimed >= max;
}

static void forget_promises(Account *account) {
    if (!account)
        return;
    account->slots.promised = account->slots.claimed = account->slots.stuck = 0;
    account->whole->slots.claimed = 0;
}

static bool has_queued_start(const Launcher *l, const Server *server) {
    LIST_FOREACH(Process, p, &l->queue, launcher_node)
        if (p->server == server)
            return true;
    return false;
}

static void launcher_start_a_spare(Launcher *l) {
    const Load *load = &l->slots.load;
    Server *chosen = NULL;

    if (load->booting + load->booting_spares >= MAX(l->max_starts / 2, 1))
        return;
    LIST_FOREACH(Server, server, &CONTAINER_OF(l, Pool, launcher)->servers, node)
        if (spares_are_short(&server->spares) && !full_slots(server, NULL) &&
            !waits_for_its_own(server) && !has_queued_start(l, server) &&
            (!chosen || server->spares.count < chosen->spares.count))
            chosen = server;
    if (chosen) {
        spares_add(&chosen->spares);
        launcher_schedule(l);
    }
}

static void launcher_pass(Task *task) {
    Launcher *l = CONTAINER_OF(task, Launcher, pass);
    usec_t now = clock_now();

    l->slots.promised = l->slots.stuck = 0;
    LIST_FOREACH(Server, server, &CONTAINER_OF(l, Pool, launcher)->servers, node)
        server->slots.promised = server->slots.claimed = server->slots.stuck = 0;
    LIST_FOREACH(Process, p, &l->queue, launcher_node)
        forget_promises(p->tenant.account);

    LIST_FOREACH(Process, p, &l->queue, launcher_node) {
        Server *server = p->server;
        Slots *full = full_slots(server, p->tenant.account);

        if (server_is_backing_off(server)) {
            process_end(p, &(Ending){.message = server->failure, .failed_start = true});
        } else if (waits_for_its_own(server) || waits_for_its_users(p)) {
            continue;
        } else if (full) {
            make_room(l, p, full, now);
        } else if (l->slots.load.booting < l->max_starts) {
            /* One a turn, because each takes a fork. */
            process_launch(p);
            launcher_schedule(l);
            return;
        }
    }
    launcher_start_a_spare(l);
}

static void launcher_on_retry(Alarm *alarm) {
    launcher_schedule(CONTAINER_OF(alarm, Launcher, retry));
}

void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts) {
    l->slots.max = (int)max_processes;
    l->max_starts = (int)max_starts;
    launcher_schedule(l);
}

int launcher_init(Launcher *l) {
    /* Until there is a configuration, there can only be a probe. */
    l->slots = (Slots){.max = 1};
    l->max_starts = 1;
    list_init(&l->queue);
    list_init(&l->idle);
    task_init(&l->pass, launcher_pass);
    return alarm_init(&l->retry, launcher_on_retry);
}

void launcher_clear(Launcher *l) {
    if (l->pass.run)
        task_cancel(&l->pass);
    alarm_clear(&l->retry);
}

void launcher_enqueue(Process *p) {
    Launcher *l = launcher_of(p->server);

    p->since = clock_now();
    list_append(&l->queue, &p->launcher_node);
    launcher_schedule(l);
}

void launcher_note_idle(Process *p, bool idle) {
    list_remove(&p->launcher_node);
    if (!idle)
        return;
    p->since = clock_now();
    list_append(&launcher_of(p->server)->idle, &p->launcher_node);
}

static void load_add(Load *sum, const Load *load, int sign) {
    sum->used += sign * load->used;
    sum->starting += sign * load->starting;
    sum->stopping += sign * load->stopping;
    sum->untried += sign * load->untried;
    sum->booting += sign * load->booting;
    sum->booting_spares += sign * load->booting_spares;
}

static void launcher_count(Process *p, Load load) {
    Launcher *l = launcher_of(p->server);
    Account *account = p->tenant.account;
    Slots *all[] = {&p->server->slots, &l->slots, account ? &account->slots : NULL,
                    account ? &account->whole->slots : NULL};

    list_remove(&p->launcher_node);
    for (size_t i = 0; i < (account ? ELEMENTSOF(all) : 2); i++) {
        load_add(&all[i]->load, &p->load, -1);
        load_add(&all[i]->load, &load, 1);
        all[i]->last_change = clock_now();
    }
    p->load = load;
    forget_promises(account);
    launcher_schedule(l);
}

void launcher_note_change(Process *p) {
    bool booting = timer_running(&p->boot);

    launcher_count(p, (Load){
                          .used = 1,
                          .starting = p->state == PROCESS_STARTING && !p->is_spare,
                          .stopping = p->state == PROCESS_STOPPING,
                          .untried = p->is_spare ? booting : !p->has_worked,
                          .booting = booting && !p->is_spare,
                          .booting_spares = booting && p->is_spare,
                      });
}

void launcher_release(Process *p) {
    if (p->state != PROCESS_QUEUED) {
        launcher_count(p, (Load){0});
        return;
    }
    list_remove(&p->launcher_node);
    forget_promises(p->tenant.account);
    launcher_schedule(launcher_of(p->server));
}

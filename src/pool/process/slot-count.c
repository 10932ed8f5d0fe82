/* Keeps the launcher's lists and counts in step with the processes. */
#include "pool/process/process-private.h"

void launcher_schedule(Launcher *l) {
    task_run_next_turn(&l->pass);
}

bool slot_count_user_is_full(const ServerProcesses *all, const Account *account) {
    unsigned max = all->server->config.access.max_processes;

    return account && max > 0 && account->slots.load.used >= (int)max;
}

void slot_count_forget_promises(Account *account) {
    if (!account)
        return;
    account->slots.promised = account->slots.claimed = account->slots.stuck = 0;
    account->whole->slots.claimed = 0;
}

void slot_count_enqueue(Process *p) {
    Launcher *l = p->processes->launcher;
    List *before = &l->queue;

    /* A client's own start goes ahead of the trials. */
    while (!p->tenant.is_trial && before->prev != &l->queue &&
           CONTAINER_OF(before->prev, Process, launcher_node)->tenant.is_trial)
        before = before->prev;
    p->since = clock_now();
    list_append(before, &p->launcher_node);
    launcher_schedule(l);
}

void slot_count_note_idle(Process *p, bool idle) {
    list_remove(&p->launcher_node);
    if (!idle)
        return;
    p->since = clock_now();
    list_append(&p->processes->launcher->idle, &p->launcher_node);
}

static void load_add(SlotLoad *sum, const SlotLoad *load, int sign) {
    sum->used += sign * load->used;
    sum->starting += sign * load->starting;
    sum->stopping += sign * load->stopping;
    sum->untried += sign * load->untried;
    sum->booting += sign * load->booting;
    sum->booting_spares += sign * load->booting_spares;
}

static void count_as(Process *p, SlotLoad load) {
    Launcher *l = p->processes->launcher;
    Account *account = p->tenant.account;
    Slots *all[] = {&p->processes->slots, &l->slots, account ? &account->slots : NULL,
                    account ? &account->whole->slots : NULL};

    list_remove(&p->launcher_node);
    for (size_t i = 0; i < (account ? ELEMENTSOF(all) : 2); i++) {
        load_add(&all[i]->load, &p->load, -1);
        load_add(&all[i]->load, &load, 1);
        all[i]->last_change = clock_now();
    }
    p->load = load;
    slot_count_forget_promises(account);
    launcher_schedule(l);
}

void slot_count_note_change(Process *p) {
    bool booting = timer_running(&p->boot);

    count_as(p, (SlotLoad){
                    .used = 1,
                    .starting = p->state == PROCESS_STARTING && !p->is_spare,
                    .stopping = p->state == PROCESS_STOPPING,
                    .untried = p->is_spare ? booting : !p->has_worked,
                    .booting = booting && !p->is_spare,
                    .booting_spares = booting && p->is_spare,
                });
}

void slot_count_release(Process *p) {
    if (p->state != PROCESS_QUEUED) {
        count_as(p, (SlotLoad){0});
        return;
    }
    list_remove(&p->launcher_node);
    slot_count_forget_promises(p->tenant.account);
    launcher_schedule(p->processes->launcher);
}

/* Ends sessions for an administrator, and stops the processes that were their own. */
#include "pool/service/kill.h"

#include "pool/service/service-private.h"

void pool_session_kill(PoolSession *s, const CloseReason *reason) {
    const Placement *p = placement_of(s);
    Worker *w = group_is_shared(p->group) ? placement_worker(p) : NULL;
    bool is_at_work = w && (session_count_pending(s->session) > 0 || watchdog_is_waiting(w));
    bool stops = w && p->scope == SCOPE_USER && (is_at_work || group_count_clients(p->group) == 1);

    /* A queued process is freed along with its last client. */
    if (w && process_is_queued(w->process))
        w = NULL;
    pool_session_end(s, reason);
    if (w && stops)
        placement_stop_worker(w, reason);
    else if (w && is_at_work)
        watchdog_note_kill(w);
}

static Worker *find_worker_of(const Service *service, Slice user, bool only_unused) {
    for (Process *process = NULL; (process = server_processes_next(service->processes, process));) {
        const Account *account = process_account(process);
        Worker *w = account && slice_is(user, account->user) ? worker_of_process(process) : NULL;

        /* A prefetch's worker is in no placement. */
        const Placement *p = w && list_linked(&w->node) ? w->owner : NULL;

        /* Under the scope "shared", a process is only charged to its first caller, not owned. */
        if (p && (group_count_clients(p->group) == 0 || (!only_unused && p->scope != SCOPE_SHARED)))
            return w;
    }
    return NULL;
}

void service_stop_processes_of(Service *service, Slice user, bool only_unused,
                               const CloseReason *reason) {
    if (!only_unused)
        prefetch_cancel_for(service, user, reason->message);
    for (Worker *w; (w = find_worker_of(service, user, only_unused));)
        placement_stop_worker(w, reason);
}

bool service_stop_process(Service *service, pid_t pid) {
    for (Process *process = NULL; (process = server_processes_next(service->processes, process));) {
        Worker *w = process_pid(process) == pid ? worker_of_process(process) : NULL;
        const Placement *p = w && list_linked(&w->node) ? w->owner : NULL;

        if (p && (group_is_stateless(p->group) || group_count_clients(p->group) == 0)) {
            placement_stop_worker(
                w,
                &(CloseReason){.message = "Connection closed: an administrator ended the process",
                               .is_kill = true});
            return true;
        }
    }
    return false;
}

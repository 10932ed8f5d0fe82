/*
 * A user whose layer holds files has one process for all their sessions, as with ${user.data}. That
 * begins when the first file is written, so sessions may have to move.
 */
#include "lib/mcp/jsonrpc.h"
#include "pool/service/service-private.h"

#define MOVED "Connection closed: the server now keeps files, and has one process for each user"

/* The server evidently keeps its state in files, so the move is no reason to fail a call. */
static void tell_of_move(PoolSession *s) {
    client_step_server_state(s->client, STATE_ON_TOLD);
    if (s->service->server.config.revive == REVIVE_NOTIFY && session_is_listening(s->session))
        session_warn(s->session,
                     "The server has begun to keep files, so your sessions now share one process. "
                     "What this one's process held only in memory is lost");
}

/* The aim is one process for each user, so a user's only process may keep its session. */
static bool may_stay(const PoolSession *s, const Worker *w) {
    return placement_of(s)->scope != SCOPE_SESSION || session_is_stateless(s->session) ||
           (client_info(s->client)->has_called && !session_is_revivable(s->session)) ||
           (w && (!worker_is_ready(w) || process_is_alone(w->process)));
}

int pool_session_update_placement(PoolSession *s) {
    const Server *server = &s->service->server;
    Placement *p = placement_of(s);
    Worker *w = placement_worker(p);

    if (!server_config_is_installed(&server->config))
        return 0;
    if (w && worker_is_ready(w) && worker_is_outdated(w)) {
        placement_retire(p, SERVICE_UPDATED);
        w = NULL;
    }
    if (server->config.uses_user_data || !server_keeps_files_of(server, &p->credentials.person))
        return 0;

    bool is_only_loss =
        p->was_evicted_for_data || server_state_is_held(&client_info(s->client)->server_state);
    if (w)
        layer_lock_notice_files(w, false);
    /* It lacks the files that went to another version's layer while that version finished calls. */
    if (w && worker_is_ready(w) &&
        (process_lacks_files(w->process) || process_is_stale(w->process))) {
        placement_retire(p, MOVED);
        w = NULL;
    }
    if (may_stay(s, w))
        return 0;

    int r = pool_session_move(s, &p->credentials, MOVED);
    if (r == 0 && is_only_loss)
        tell_of_move(s);
    return r;
}

static int move_from(Worker *stale, Call *call) {
    PoolSession *s = client_owner(call_client(call));
    int r = pool_session_update_placement(s);

    if (placement_worker(placement_of(s)) == stale)
        placement_retire(placement_of(s), MOVED);
    return r ?: placement_start(s) ?: pool_call_move(call);
}

static Worker *take_stale(LayerLock *lock) {
    LIST_FOREACH(Worker, w, &lock->waiting, waiting_node)
        if (process_is_stale(w->process) && worker_is_ready(w)) {
            list_remove(&w->waiting_node);
            return w;
        }
    return NULL;
}

void layer_sharing_leave_stale(Task *task) {
    for (Worker *w; (w = take_stale(CONTAINER_OF(task, LayerLock, leave_stale)));) {
        /* Keeps the worker from being stopped while its calls are moved. */
        backend_hold(translator_backend(w->translator));
        for (Call *call; (call = translator_take_waiting(w->translator));)
            if (move_from(w, call) < 0)
                call_fail(call, OUTCOME_REFUSED,
                          "Unavailable: the server now has one process for each user, which cannot "
                          "be started");
        backend_release(translator_backend(w->translator));
    }
}

/* Notifies clients and the hub of list changes that no process announces to them. */
#include "lib/era/client-message.h"
#include "pool/service/service-private.h"

void list_change_tell_session(PoolSession *s, unsigned lists) {
    s->cached_lists &= ~lists;
    LISTS_FOREACH(kind, lists_to_announce(lists)) {
        if (s->listen)
            lazy_listen_notify_change(s, kind);
        else
            client_notify_changed_list(s->client, kind);
    }
}

void list_change_tell_sessions_of(const Worker *w, unsigned lists) {
    const Group *g = backend_group(translator_backend(w->translator));

    for (Client *client = NULL; (client = group_next_client(g, client));)
        list_change_tell_session(client_owner(client), lists);
}

void list_change_tell_hub(const Service *service, unsigned lists, Slice user) {
    const Server *server = &service->server;

    front_links_notify_change(server->pool->fronts, server->config.name, lists, user);
}

void service_notify_changed_policy(Service *service, const AccessConfig *old, unsigned for_all) {
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node) {
            Caller caller = session_caller(s->session);

            list_change_tell_session(
                s, for_all |
                       (old ? access_lists_that_differ(old, &service->server.config.access, &caller)
                            : 0));
        }
    list_change_tell_hub(service, old ? LISTS_ALL : for_all, SLICE_NONE);
}

void service_notify_switches(Service *service, Slice user) {
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (slice_equal(session_caller(s->session).user, user))
                list_change_tell_session(s, LIST_BIT(LIST_TOOLS));
}

void list_change_notify_start(Worker *w, const Digest *credentials, const Client *except,
                              unsigned lists) {
    Service *service = service_of_worker(w);

    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node) {
            const Placement *p = placement_of(s);
            bool was_told_wrong = s->listen || (s->cached_lists & lists);

            if (s->client != except && was_told_wrong && (placement_worker(p) ?: w) == w &&
                (digest_equal(&p->credentials.digest, credentials) ||
                 digest_equal(&p->credentials.common, credentials)))
                list_change_tell_session(s, lists);
        }
    list_change_tell_hub(service, lists, SLICE_NONE);
}

void list_change_notify_restart(Service *service) {
    LIST_FOREACH(PoolSession, s, &service->sessions[false].all, node)
        list_change_tell_session(s, s->cached_lists);
    LIST_FOREACH(PoolSession, s, &service->sessions[true].all, node)
        if (s->listen)
            list_change_tell_session(s, LISTS_ALL);
    list_change_tell_hub(service, LISTS_ALL, SLICE_NONE);
}

void list_change_note(Placement *p, unsigned lists) {
    /* The hub hears a session's own process through that session. */
    if (!group_is_shared(p->group))
        return;
    p->changed_lists |= lists;
    if (!timer_running(&p->change_timer))
        timer_start(&p->change_timer, &p->service->changed_lists);
}

void list_change_on_timer(Timer *timer) {
    Placement *p = CONTAINER_OF(timer, Placement, change_timer);
    const Worker *w = placement_worker(p);
    const Account *account = w && p->scope != SCOPE_SHARED ? process_account(w->process) : NULL;

    list_change_tell_hub(p->service, p->changed_lists,
                         account ? slice_of(account->user) : SLICE_NONE);
    p->changed_lists = 0;
}

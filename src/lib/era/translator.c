#include "lib/backend/server-task.h"
#include "lib/era/era-private.h"

Translator *translator_new(Upstream *u, Group *g, const TranslatorOps *ops, void *owner) {
    AUTO_FREE Translator *t = malloc(sizeof *t);
    Backend *b = t ? backend_new(g, &ops->backend, owner, t) : NULL;

    if (!b)
        return NULL;
    *t = (Translator){.upstream = u, .group = g, .backend = b, .ops = ops, .owner = owner};
    list_init(&t->postponed);
    list_init(&t->early);
    list_init(&t->subscribing);
    list_init(&t->parked);
    list_init(&t->elicitations);
    list_init(&t->lists.awaiting_tools);
    list_init(&t->queue.waiting);
    timer_init(&t->queue.next);
    list_init(&t->request_states);
    timer_init(&t->listen.pause);
    timer_init(&t->handshake.tick);
    timer_init(&t->lists.pause);
    param_rules_init(&t->lists.param_rules);
    return TAKE_PTR(t);
}

void translator_free(Translator **translator) {
    Translator *t = *translator;

    if (!t)
        return;
    server_request_withdraw_all(t->backend);
    server_task_fail_all(t->backend, "The server's process has been replaced");
    call_forget_tasks(t->backend);
    LIST_FOREACH(KeptMessage, notification, &t->postponed, node)
        kept_message_free(&(KeptMessage *){notification});
    request_state_forget_all(t);
    timer_stop(&t->listen.pause);
    timer_stop(&t->queue.next);
    kept_message_free(&t->unnamed.message);
    handshake_clear(&t->handshake);
    early_notifications_clear(t);
    lists_clear(&t->lists);
    backend_free(&t->backend);
    free(TAKE_PTR(*translator));
}

Backend *translator_backend(const Translator *t) {
    return t->backend;
}

void *translator_owner(const Translator *t) {
    return t->owner;
}

bool translator_has_begun(const Translator *t) {
    return t->handshake.state != HANDSHAKE_NOT_BEGUN;
}

bool translator_is_ready(const Translator *t) {
    return handshake_is_done(t);
}

bool translator_is_modern(const Translator *t) {
    return t->is_modern;
}

bool translator_is_detecting_era(const Translator *t) {
    return t->handshake.is_detecting_era;
}

void translator_fail(Translator *t, const CloseReason *reason) {
    bool was_current = backend_is_current(t->backend);

    if (was_current)
        backend_retire(t->backend);
    listen_end_all(t, reason);
    server_task_fail_all(t->backend, reason->message);
    call_abort_all_of_backend(t->backend, reason, was_current);
}

void translator_retire(Translator *t, const char *cause) {
    backend_retire(t->backend);
    listen_end_all(t, &(CloseReason){.message = cause});
    /* No request about its tasks could reach this instance any more. */
    server_task_fail_all(t->backend, cause);
    backend_touch(t->backend);
}

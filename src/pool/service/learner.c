#include "pool/service/learner.h"

#include <errno.h>

#include "era/client-message.h"
#include "pool/service/service-private.h"
#include "protocol/mcp/revision.h"

#define LISTING_TIME (30 * SECOND)
#define RETRY_FIRST (30 * SECOND)
#define RETRY_MAX (3600 * SECOND)

#define HANDSHAKE \
    "{\"protocolVersion\":\"" REVISION_LATEST "\",\"capabilities\":{},\"clientInfo\":" OWN_INFO "}"

static const Credentials none;

struct Learner {
    Service *service;
    Group *group;
    Client *client;
    Worker *worker;
    Buffer tools;
    bool lacks_tools; /* the server offers them, but has not listed them */
    List waiters;
    Task check;
    Alarm deadline;
};

static void learner_free(Learner *l) {
    if (l->worker)
        translator_fail(l->worker->translator, &(Ending){.message = "Its lists have been learned"});
    worker_free(&l->worker);
    if (l->client && client_group(l->client))
        client_leave(l->client);
    client_free(&l->client);
    group_free(&l->group);
    task_cancel(&l->check);
    alarm_clear(&l->deadline);
    buffer_clear(&l->tools);
    l->service->learning.learner = NULL;
    l->service->services->n_learners--;
    free(l);
}

static void try_again_later(Learning *learning) {
    alarm_set(&learning->next_try, backoff_next(&learning->backoff, RETRY_FIRST, RETRY_MAX));
}

static void learner_finish(Learner *l, const char *failure) {
    Learning *learning = &l->service->learning;

    if (!failure && (l->lacks_tools || l->tools.failed))
        failure = "It did not list its tools";
    for (LearnerWaiter *waiter; (waiter = LIST_FIRST(&l->waiters, LearnerWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter,
                     failure             ? SLICE_NONE
                     : l->tools.size > 0 ? buffer_slice(&l->tools)
                                         : SLICE("[]"),
                     failure);
    }
    learner_free(l);
    if (failure)
        try_again_later(learning);
    else
        backoff_reset(&learning->backoff);
}

static void on_check(Task *task) {
    Learner *l = CONTAINER_OF(task, Learner, check);

    if (translator_is_ready(l->worker->translator) &&
        !translator_awaits_list(l->worker->translator))
        learner_finish(l, NULL);
}

static void on_deadline(Alarm *alarm) {
    learner_finish(CONTAINER_OF(alarm, Learner, deadline), NULL);
}

static void on_learned(void *learner, Worker *w, const Lesson *lesson) {
    Learner *l = learner;

    lazy_take_lesson(w, w->profile, &none, lesson);
    if (lesson->kind == PART_GREETING) {
        l->lacks_tools =
            lists_offered(json_find(lesson->result, "capabilities")) & LIST_BIT(LIST_TOOLS);
        alarm_set(&l->deadline, LISTING_TIME);
        /* From now on it is idle, and so gives way to a client. */
        backend_touch(translator_backend(w->translator));
    } else if (lesson->kind == LIST_TOOLS && !lesson->has_failed) {
        l->lacks_tools = false;
        buffer_reset(&l->tools);
        buffer_append(&l->tools, json_find(lesson->result, "tools"));
    }
    task_run_this_turn(&l->check);
}

static void on_lost(void *learner, Worker *w, const Ending *ending) {
    lazy_note_end(w, &none, ending);
    learner_finish(learner, ending->message);
}

static void on_notify(void *learner, Subject subject, Call *call, const Rope *notification) {
}

static Reach on_ask(void *learner, Call *call, const Rope *request) {
    return REACH_NO_STREAM;
}

static int learner_start(Learner *l) {
    static const ClientOps client_ops = {.notify = on_notify, .ask = on_ask};
    static const WorkerOps worker_ops = {.lost = on_lost, .learned = on_learned};
    Service *service = l->service;
    Sharing sharing =
        service->server.config.scope == SCOPE_SESSION ? SHARING_NONE : SHARING_ONE_USER;
    int r = alarm_init(&l->deadline, on_deadline);

    if (r < 0 || !(l->group = group_new(upstream_context(service->upstream), sharing, false, l)) ||
        !(l->client = client_new(SLICE(PACKAGE_NAME), false, &client_ops, l)) ||
        client_restore(l->client, SLICE(HANDSHAKE), LOG_LEVEL_NONE, &(char **){NULL}, false) < 0)
        return r < 0 ? r : -ENOMEM;
    client_join(l->group, l->client);
    if ((r = worker_new(service, service->upstream, l->group, NULL, &worker_ops, l, &l->worker)) <
        0)
        return r;
    lazy_note_start(l->worker, profile_of_nobody(service), &none);
    return translator_survey(l->worker->translator, l->client);
}

/* It must not cost anyone their process. Those that are still queued have no slot yet. */
static bool has_room(const Service *service) {
    const Slots *own = server_processes_slots(service->processes),
                *pool = launcher_slots(service->services->launcher);

    return own->load.used - own->load.stopping < own->max &&
           pool->load.used - pool->load.stopping + service->services->n_learners < pool->max;
}

static const char *learner_begin(Service *service) {
    Learner *l;

    if (service->learning.learner)
        return NULL;
    if (!has_room(service))
        return "there is no room for another process (maxProcesses)";
    if (!(l = service->learning.learner = calloc(1, sizeof *l)))
        return strerror(ENOMEM);
    l->service = service;
    service->services->n_learners++;
    list_init(&l->waiters);
    task_init(&l->check, on_check);

    int r = learner_start(l);
    if (r < 0)
        learner_free(l);
    return r < 0 ? process_explain(r) : NULL;
}

/* With no caller, there is nothing to start it with, or what it says would be of use to nobody. */
static const char *why_it_cannot_be_learned(const Service *service) {
    const Server *server = &service->server;

    if (server->pool->stopping || server->unlisted)
        return "it is stopping";
    if (server_is_broadcast(server))
        return "it is not spoken to under broadcast";
    return access_has_credentials(&server->config.access)
               ? "it is started only with a caller's own credentials"
               : NULL;
}

static void on_next_try(Alarm *alarm) {
    Service *service = CONTAINER_OF(alarm, Service, learning.next_try);
    Asker nobody = {.credentials = &none,
                    .profile = profile_of_nobody(service),
                    .shares_handshake = service->server.config.scope != SCOPE_SESSION};
    const ServerConfig *config = &service->server.config;

    if (!service->server.pool->learns_lists || !config->lazy || config->awaits_allow ||
        why_it_cannot_be_learned(service) ||
        (lazy_find(service, &nobody, NULL) && (!config->pin || pinning_has_begun(service))))
        return;
    if (learner_begin(service))
        try_again_later(&service->learning);
}

int learning_init(Learning *learning) {
    return alarm_init(&learning->next_try, on_next_try);
}

void learning_stop(Service *service, const char *cause) {
    if (service->learning.learner)
        learner_finish(service->learning.learner, cause);
    alarm_cancel(&service->learning.next_try);
    backoff_reset(&service->learning.backoff);
}

void service_learn_if_new(Service *service) {
    if (service->server.pool->learns_lists)
        alarm_set(&service->learning.next_try, 0);
}

const char *service_learn_now(Service *service, LearnerWaiter *waiter) {
    const char *why = why_it_cannot_be_learned(service) ?: learner_begin(service);

    list_init(&waiter->node);
    if (!why)
        list_append(&service->learning.learner->waiters, &waiter->node);
    return why;
}

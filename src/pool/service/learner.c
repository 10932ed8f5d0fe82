#include "pool/service/learner.h"

#include <errno.h>

#include "base/strv.h"
#include "base/text.h"
#include "era/client-message.h"
#include "pool/service/lender.h"
#include "pool/service/service-private.h"
#include "protocol/mcp/revision.h"

#define LISTING_TIME (30 * SECOND)
#define RETRY_FIRST (30 * SECOND)
#define RETRY_MAX (3600 * SECOND)

#define HANDSHAKE \
    "{\"protocolVersion\":\"" REVISION_LATEST "\",\"capabilities\":{},\"clientInfo\":" OWN_INFO "}"

/* A remote server has nothing to download or to load. */
#define REMOTE_TIME (15 * SECOND)
#define TRIES_AT_ONCE_MAX 8

#define NO_LIST "It did not list its tools"

static const Credentials none;

struct Learner {
    Service *service;
    List node;
    Credentials credentials;
    char *user;       /* whose own those are, or NULL */
    bool is_borrowed; /* they are lent to a check, whose failure is not held against them */
    Group *group;
    Client *client;
    Worker *worker;
    Buffer tools;
    Buffer complaint; /* if the server has answered the list of tools with an error */
    bool is_greeted;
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
    buffer_clear(&l->complaint);
    list_remove(&l->node);
    credentials_clear(&l->credentials);
    free(l->user);
    l->service->services->n_learners--;
    free(l);
}

static void try_again_later(Learning *learning) {
    alarm_set(&learning->next_try, backoff_next(&learning->backoff, RETRY_FIRST, RETRY_MAX));
}

static void learner_finish(Learner *l, Survey survey) {
    Learning *learning = &l->service->learning;
    bool is_for_all = !l->user;

    if (!survey.failure && (l->lacks_tools || l->tools.failed)) {
        survey.failure = l->complaint.data ?: NO_LIST;
        survey.was_refused = !survey.has_timed_out;
    }
    survey.was_refused &= l->worker->remote_fault < REMOTE_FAULT_FAILURE;
    survey.was_denied = survey.was_refused && l->worker->remote_fault == REMOTE_FAULT_DENIAL;
    survey.tools = survey.failure      ? SLICE_NONE
                   : l->tools.size > 0 ? buffer_slice(&l->tools)
                                       : SLICE("[]");
    survey.last_words = process_last_words(l->worker->process);
    survey.had_own_credentials = l->user;
    list_remove(&l->node);
    if (l->user && !(l->is_borrowed && survey.failure))
        personal_note_survey(l->service, slice_of(l->user), &l->credentials, &survey);
    for (LearnerWaiter *waiter; (waiter = LIST_FIRST(&l->waiters, LearnerWaiter, node));) {
        list_remove(&waiter->node);
        waiter->done(waiter, &survey);
    }
    learner_free(l);
    if (is_for_all && survey.failure)
        try_again_later(learning);
    else if (is_for_all)
        backoff_reset(&learning->backoff);
}

static void on_check(Task *task) {
    Learner *l = CONTAINER_OF(task, Learner, check);

    if (translator_is_ready(l->worker->translator) &&
        !translator_awaits_list(l->worker->translator))
        learner_finish(l, (Survey){0});
}

static void on_deadline(Alarm *alarm) {
    Learner *l = CONTAINER_OF(alarm, Learner, deadline);

    learner_finish(
        l, (Survey){.failure = l->is_greeted ? NULL : "It does not answer", .has_timed_out = true});
}

static void keep_complaint(Learner *l, Slice error) {
    AUTO_FREE char *words = json_string_dup(json_find(error, "message"));

    if (!words)
        return;
    process_mask_secrets(l->worker->process, words, strlen(words));
    buffer_reset(&l->complaint);
    buffer_printf(&l->complaint, NO_LIST ": ");
    text_write_escaped(&l->complaint, slice_head(slice_of(words), 300));
}

static void on_learned(void *learner, Worker *w, const Lesson *lesson) {
    Learner *l = learner;

    lazy_take_lesson(w, w->profile, &l->credentials, lesson);
    if (lesson->kind == PART_GREETING) {
        l->is_greeted = true;
        l->lacks_tools =
            lists_offered(json_find(lesson->result, "capabilities")) & LIST_BIT(LIST_TOOLS);
        alarm_set(&l->deadline, LISTING_TIME);
        /* From now on it is idle, and so gives way to a client. */
        backend_touch(translator_backend(w->translator));
    } else if (lesson->kind == LIST_TOOLS && !lesson->has_failed) {
        l->lacks_tools = false;
        buffer_reset(&l->tools);
        buffer_append(&l->tools, json_find(lesson->result, "tools"));
    } else if (lesson->kind == LIST_TOOLS && lesson->error.data) {
        keep_complaint(l, lesson->error);
    }
    task_run_this_turn(&l->check);
}

static void on_lost(void *learner, Worker *w, const Ending *ending) {
    Learner *l = learner;

    lazy_note_end(w, &l->credentials, ending);
    learner_finish(l, (Survey){.failure = ending->message,
                               .was_refused = ending->crashed && !ending->has_not_run});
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
    if ((r = worker_new(service, service->upstream, l->group,
                        &(Tenant){.env = l->credentials.env, .is_trial = true}, &worker_ops, l,
                        &l->worker)) < 0)
        return r;
    if (service->server.config.origin)
        alarm_set(&l->deadline, REMOTE_TIME);
    lazy_note_start(l->worker, profile_of_nobody(service), &l->credentials);
    return translator_survey(l->worker->translator, l->client);
}

/* For learning that nobody waits for. Those that are still queued have no slot yet. */
static bool has_room(const Service *service) {
    const Slots *own = server_processes_slots(service->processes),
                *pool = launcher_slots(service->services->launcher);

    return own->load.used - own->load.stopping < own->max &&
           pool->load.used - pool->load.stopping + service->services->n_learners < pool->max;
}

/* With no `user`, the one that is for all. */
static Learner *learner_find(const Service *service, Slice user) {
    LIST_FOREACH(Learner, l, &service->learning.learners, node)
        if (slice_equal(slice_of(l->user), user))
            return l;
    return NULL;
}

/* Takes the credentials. */
static const char *learner_begin(Service *service, Slice user, Credentials *credentials) {
    Learner *l;

    if (!slots_admit_trial(server_processes_slots(service->processes)) ||
        !slots_admit_trial(launcher_slots(service->services->launcher)))
        return "there is no room for another process (maxProcesses)";
    if (!(l = calloc(1, sizeof *l)))
        return strerror(ENOMEM);

    l->service = service;
    l->credentials = *credentials;
    credentials->env = NULL;
    service->services->n_learners++;
    list_init(&l->node);
    list_append(&service->learning.learners, &l->node);
    list_init(&l->waiters);
    task_init(&l->check, on_check);

    int r = user.data && !(l->user = slice_dup(user)) ? -ENOMEM : learner_start(l);
    if (r < 0)
        learner_free(l);
    return r < 0 ? process_explain(r) : NULL;
}

static const char *why_it_cannot_start(const Service *service) {
    const Server *server = &service->server;

    return server->pool->stopping || server->unlisted ? "it is stopping"
           : server_is_broadcast(server)              ? "it is not spoken to under broadcast"
                                                      : NULL;
}

static const char *begin_for_all(Service *service) {
    CLEANUP(credentials_clear) Credentials c = {0};

    if (learner_find(service, SLICE_NONE))
        return NULL;
    return why_it_cannot_start(service)
               ?: access_trial_credentials(&service->server.config.access, 0, &c) < 0
                  ? strerror(ENOMEM)
                  : learner_begin(service, SLICE_NONE, &c);
}

static void on_next_try(Alarm *alarm) {
    Service *service = CONTAINER_OF(alarm, Service, learning.next_try);
    Asker nobody = {.credentials = &none,
                    .profile = profile_of_nobody(service),
                    .shares_handshake = service->server.config.scope != SCOPE_SESSION};
    const ServerConfig *config = &service->server.config;

    if (!service->server.pool->learns_lists || !config->lazy || config->awaits_allow ||
        why_it_cannot_start(service) || access_has_credentials(&config->access) ||
        health_is_failing(&service->server.health) ||
        (lazy_find(service, &nobody, NULL) && (!config->pin || pinning_has_begun(service))))
        return;
    if (!has_room(service) || begin_for_all(service))
        try_again_later(&service->learning);
}

int learning_init(Learning *learning) {
    list_init(&learning->learners);
    return alarm_init(&learning->next_try, on_next_try);
}

void learning_stop(Service *service, const char *cause) {
    LIST_FOREACH(Learner, l, &service->learning.learners, node)
        learner_finish(l, (Survey){.failure = cause});
    alarm_cancel(&service->learning.next_try);
    backoff_reset(&service->learning.backoff);
}

void service_learn_if_new(Service *service) {
    if (service->server.pool->learns_lists)
        alarm_set(&service->learning.next_try, 0);
}

static const char *survey_for_all(Service *service, LearnerWaiter *waiter) {
    const char *why = begin_for_all(service);

    list_init(&waiter->node);
    if (!why)
        list_append(&learner_find(service, SLICE_NONE)->waiters, &waiter->node);
    return why;
}

const char *service_learn_now(Service *service, LearnerWaiter *waiter) {
    return access_needs_caller(&service->server.config.access)
               ? "it is started only with a caller's own credentials"
               : survey_for_all(service, waiter);
}

/* One person's after another, so that no bad key holds up the verdict. False if there are none. */
static bool survey_with_borrowed(Service *service, LearnerWaiter *waiter) {
    CLEANUP(credentials_clear) Credentials c = {0};
    const Belongings *b = why_it_cannot_start(service) ? NULL : lender_find(&service->server, NULL);

    if (!b || !lender_fill_in(&service->server, slice_of(b->user), &c))
        return false;

    Slice user = slice_of(b->user);
    belongings_put_last(&service->server.belongings, &b->owner);
    if (!learner_find(service, user) && !learner_begin(service, user, &c))
        learner_find(service, user)->is_borrowed = true;
    service_await_credentials(service, user, waiter);
    return true;
}

void service_survey(Service *service, LearnerWaiter *waiter) {
    const Server *server = &service->server;

    list_init(&waiter->node);
    if (!access_is_personal(&server->config.access) ||
        (server->pool->is_supplied && !survey_with_borrowed(service, waiter)))
        survey_for_all(service, waiter);
}

void service_try_credentials(Service *service, Slice user) {
    CLEANUP(credentials_clear) Credentials c = {0};
    Learner *old = learner_find(service, user);

    if (why_it_cannot_start(service) || !lender_fill_in(&service->server, user, &c))
        return;
    if (old && digest_equal(&old->credentials.digest, &c.digest) &&
        strv_equal(old->credentials.env, c.env)) {
        old->is_borrowed = false;
        return;
    }
    if (old)
        learner_finish(old, (Survey){.failure = "The credentials have changed"});
    if (c.is_lacking)
        return;
    if (service->services->n_learners < TRIES_AT_ONCE_MAX && !learner_begin(service, user, &c))
        learner_find(service, user)->worker->key_owner = c.owner;
    else
        belongings_note_untried(&service->server.belongings, &c.owner);
}

bool service_is_trying_credentials(const Service *service, Slice user) {
    return user.size > 0 && learner_find(service, user);
}

bool service_await_credentials(Service *service, Slice user, LearnerWaiter *waiter) {
    Learner *l = user.size > 0 ? learner_find(service, user) : NULL;

    list_init(&waiter->node);
    if (l)
        list_append(&l->waiters, &waiter->node);
    return l;
}

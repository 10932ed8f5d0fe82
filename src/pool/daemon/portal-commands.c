#include "pool/daemon/portal-commands.h"

#include <errno.h>

#include "pool/service/learner.h"
#include "pool/service/personal.h"
#include "pool/service/pinning.h"

/* Less than the front waits for a pool's greeting. */
#define FIRST_SUPPLY_TIME (3 * SECOND)
#define REFUSED_MAX 1000

static void answer_watch(Supply *s) {
    if (!s->watch)
        return;
    json_put(s->watch_reply, "refused", TAKE_PTR(s->refused));
    control_finish(TAKE_PTR(s->watch));
}

static void on_token_refused(Pool *pool, const char *server, const char *user) {
    Supply *s = &CONTAINER_OF(pool, PoolDaemon, pool)->supply;

    s->refused = s->refused ?: json_object_new_array();

    json_object *entry =
        json_length(s->refused) < REFUSED_MAX ? json_add_object(s->refused, NULL) : NULL;
    json_put_bytes(entry, "server", slice_of(server));
    json_put_bytes(entry, "user", slice_of(user));
    answer_watch(s);
}

static void on_waited(Alarm *alarm) {
    front_links_greet(&CONTAINER_OF(alarm, PoolDaemon, supply.first)->fronts);
}

int supply_init(PoolDaemon *d) {
    d->pool.token_refused = on_token_refused;
    d->supply.serial = -1;
    return alarm_init(&d->supply.first, on_waited);
}

void supply_clear(Supply *s) {
    alarm_clear(&s->first);
    json_unref(&s->refused);
}

void supply_note_configuration(PoolDaemon *d) {
    for (Service *s = NULL; !d->configured && (s = services_next(d->services, s));)
        if (access_is_personal(&service_server(s)->config.access))
            alarm_set(&d->supply.first, FIRST_SUPPLY_TIME);
    d->supply.serial = -1;
    answer_watch(&d->supply);
}

const char *watch_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    PoolDaemon *d = daemon;
    Supply *s = &d->supply;

    answer_watch(s);
    if (s->refused || (d->configured && s->serial < 0)) {
        json_put(reply, "refused", TAKE_PTR(s->refused));
        return NULL;
    }
    s->watch = call;
    s->watch_reply = reply;
    control_defer(call);
    return NULL;
}

const char *credentials_command(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call) {
    json_object *servers = json_member(request, "servers", json_type_object);
    int64_t since = json_get_int(request, "since"),
            generation = json_get_int(request, "generation");
    PoolDaemon *d = daemon;
    int r = 0;

    if (generation < d->supply.generation)
        return "it has heard of a later configuration";
    if (generation > d->supply.generation) {
        d->supply.generation = generation;
        d->supply.serial = -1;
    }

    if (servers && d->configured && (since < 0 || since == d->supply.serial)) {
        d->pool.is_supplied = true;
        for (Service *s = NULL; (s = services_next(d->services, s));) {
            json_object *people =
                json_member(servers, service_server(s)->config.name, json_type_array);

            if (people || since < 0)
                r = service_take_credentials(s, people, since < 0) ?: r;
        }
        d->supply.serial = r < 0 ? -1 : json_get_int(request, "serial");
        if (d->supply.first.set)
            alarm_set(&d->supply.first, 0);
    }
    json_put_int(reply, "serial", d->supply.serial);
    return r < 0 ? strerror(-r) : NULL;
}

const char *overview_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Caller caller = {.user = json_get_bytes(request, "user"),
                     .claims = json_get_bytes(request, "claims")};
    json_object *servers = json_add_array(reply, "servers");

    for (Service *s = NULL; (s = services_next(((PoolDaemon *)daemon)->services, s));) {
        const Server *server = service_server(s);

        if (server->unlisted || !access_allows(&server->config.access, &caller))
            continue;

        json_object *out = json_add_object(servers, NULL);
        json_put_bytes(out, "name", slice_of(server->config.name));
        json_put_bytes(out, "path", slice_of(server->config.paths[ENDPOINT_MCP]));
        json_put_bool(out, "isFailing", health_is_failing(&server->health));
        json_put_bool(out, "isStarting",
                      server_processes_slots(service_processes(s))->load.starting > 0 &&
                          !server_processes_has_running(service_processes(s)));
        service_describe_for(s, &caller, out);
    }
    return NULL;
}

typedef struct Trial {
    LearnerWaiter waiter;
    ControlCall *call;
} Trial;

static void on_tried(LearnerWaiter *waiter, const Survey *survey) {
    AUTO_FREE Trial *trial = CONTAINER_OF(waiter, Trial, waiter);

    control_finish(trial->call);
}

const char *tried_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, json_get_bytes(request, "server"));
    Trial *trial = service ? malloc(sizeof *trial) : NULL;

    if (!trial)
        return service ? strerror(ENOMEM) : "it has no such server";
    *trial = (Trial){{.done = on_tried}, call};
    if (service_await_credentials(service, json_get_bytes(request, "user"), &trial->waiter))
        control_defer(call);
    else
        free(trial);
    return NULL;
}

const char *withheld_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, json_get_bytes(request, "server"));

    if (!service)
        return "it has no such server";
    pinning_describe_withheld(service, json_add_array(reply, "withheld"));
    return NULL;
}

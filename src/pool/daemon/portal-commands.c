#include "pool/daemon/portal-commands.h"

#include <errno.h>

#include "pool/service/personal.h"
#include "pool/service/pinning.h"
#include "pool/service/prefetch.h"

/* Shorter than the front's timeout for the link's hello. */
#define FIRST_SYNC_TIMEOUT (3 * SECOND)
#define REFUSED_MAX 1000

static void answer_watch(CredentialSync *s) {
    if (!s->watch)
        return;
    jtree_put(s->watch_reply, "refused", TAKE_PTR(s->refused));
    control_finish(TAKE_PTR(s->watch));
}

static void on_token_refused(Pool *pool, const char *server, const char *user) {
    CredentialSync *s = &CONTAINER_OF(pool, PoolDaemon, pool)->credential_sync;

    s->refused = s->refused ?: json_object_new_array();

    json_object *entry =
        jtree_length(s->refused) < REFUSED_MAX ? jtree_add_object(s->refused, NULL) : NULL;
    jtree_put_bytes(entry, "server", slice_of(server));
    jtree_put_bytes(entry, "user", slice_of(user));
    answer_watch(s);
}

static void on_waited(Alarm *alarm) {
    front_links_send_hello(&CONTAINER_OF(alarm, PoolDaemon, credential_sync.first)->fronts);
}

int credential_sync_init(PoolDaemon *d) {
    d->pool.token_refused = on_token_refused;
    d->credential_sync.serial = -1;
    return alarm_init(&d->credential_sync.first, on_waited);
}

void credential_sync_clear(CredentialSync *s) {
    alarm_clear(&s->first);
    jtree_unref(&s->refused);
}

void credential_sync_note_configuration(PoolDaemon *d) {
    for (Service *s = NULL; !d->configured && (s = services_next(d->services, s));)
        if (access_has_portal_credentials(&service_server(s)->config.access))
            alarm_set(&d->credential_sync.first, FIRST_SYNC_TIMEOUT);
    d->credential_sync.serial = -1;
    answer_watch(&d->credential_sync);
}

const char *watch_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    PoolDaemon *d = daemon;
    CredentialSync *s = &d->credential_sync;

    answer_watch(s);
    if (s->refused || (d->configured && s->serial < 0)) {
        jtree_put(reply, "refused", TAKE_PTR(s->refused));
        return NULL;
    }
    s->watch = call;
    s->watch_reply = reply;
    control_defer(call);
    return NULL;
}

const char *credentials_command(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call) {
    json_object *servers = jtree_member(request, "servers", json_type_object);
    int64_t since = jtree_get_int(request, "since"),
            generation = jtree_get_int(request, "generation");
    PoolDaemon *d = daemon;
    int r = 0;

    if (generation < d->credential_sync.generation)
        return "it has heard of a later configuration";
    if (generation > d->credential_sync.generation) {
        d->credential_sync.generation = generation;
        d->credential_sync.serial = -1;
    }

    if (servers && d->configured && (since < 0 || since == d->credential_sync.serial)) {
        d->pool.has_user_credentials = true;
        for (Service *s = NULL; (s = services_next(d->services, s));) {
            json_object *people =
                jtree_member(servers, service_server(s)->config.name, json_type_array);

            if (people || since < 0)
                r = service_take_credentials(s, people, since < 0) ?: r;
        }
        d->credential_sync.serial = r < 0 ? -1 : jtree_get_int(request, "serial");
        if (d->credential_sync.first.set)
            alarm_set(&d->credential_sync.first, 0);
    }
    jtree_put_int(reply, "serial", d->credential_sync.serial);
    return r < 0 ? strerror(-r) : NULL;
}

const char *overview_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Caller caller = {.user = jtree_get_bytes(request, "user"),
                     .claims = jtree_get_bytes(request, "claims")};
    json_object *servers = jtree_add_array(reply, "servers");

    for (Service *s = NULL; (s = services_next(((PoolDaemon *)daemon)->services, s));) {
        const Server *server = service_server(s);

        if (server->unlisted || !access_allows(&server->config.access, &caller))
            continue;

        json_object *out = jtree_add_object(servers, NULL);
        jtree_put_bytes(out, "name", slice_of(server->config.name));
        jtree_put_bytes(out, "path", slice_of(server->config.paths[ENDPOINT_MCP]));
        jtree_put_bool(out, "isFailing", health_is_failing(&server->health));
        jtree_put_bool(out, "isStarting",
                       server_processes_slots(service_processes(s))->load.starting > 0 &&
                           !server_processes_has_running(service_processes(s)));
        service_describe_for(s, &caller, out);
    }
    return NULL;
}

typedef struct Trial {
    PrefetchWaiter waiter;
    ControlCall *call;
} Trial;

static void on_tried(PrefetchWaiter *waiter, const PrefetchResult *fetched) {
    AUTO_FREE Trial *trial = CONTAINER_OF(waiter, Trial, waiter);

    control_finish(trial->call);
}

const char *tried_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));
    Trial *trial = service ? malloc(sizeof *trial) : NULL;

    if (!trial)
        return service ? strerror(ENOMEM) : "it has no such server";
    *trial = (Trial){{.done = on_tried}, call};
    if (service_await_credentials(service, jtree_get_bytes(request, "user"), &trial->waiter))
        control_defer(call);
    else
        free(trial);
    return NULL;
}

const char *withheld_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));

    if (!service)
        return "it has no such server";
    pinning_describe_withheld(service, jtree_add_array(reply, "withheld"));
    return NULL;
}

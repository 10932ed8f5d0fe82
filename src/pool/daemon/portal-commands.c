#include "pool/daemon/portal-commands.h"

#include <errno.h>

#include "pool/service/personal.h"
#include "pool/service/pinning.h"
#include "pool/service/prefetch.h"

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
    d->credential_sync.next_part = 0;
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

static int take_part(PoolDaemon *d, json_object *request, json_object *servers) {
    json_object *users = jtree_member(request, "users", json_type_array);
    AUTO_FREE Digest *covered = calloc(jtree_length(users) + 1, sizeof *covered);
    CredentialsPart part = {d->credential_sync.transfer, jtree_get_int(request, "since") < 0,
                            jtree_get_bool(request, "isLast"), covered};
    int r = 0;

    if (!covered)
        return -ENOMEM;
    JTREE_FOREACH(user, users)
        covered[part.n_covered++] = digest_of(slice_of(json_object_get_string(user)));
    d->pool.has_user_credentials |= part.is_last;
    for (Service *s = NULL; (s = services_next(d->services, s));)
        r = service_take_credentials(
                s, &part, jtree_member(servers, service_server(s)->config.name, json_type_array))
                ?: r;
    return r;
}

const char *credentials_command(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call) {
    json_object *servers = jtree_member(request, "servers", json_type_object);
    int64_t since = jtree_get_int(request, "since"), number = jtree_get_int(request, "part"),
            generation = jtree_get_int(request, "generation");
    bool is_last = jtree_get_bool(request, "isLast");
    PoolDaemon *d = daemon;
    CredentialSync *s = &d->credential_sync;

    if (generation < s->generation)
        return "it has heard of a later configuration";
    if (generation > s->generation) {
        s->generation = generation;
        s->serial = -1;
        s->next_part = 0;
    }
    jtree_put_int(reply, "serial", s->serial);
    if (!servers || !d->configured || (since >= 0 && since != s->serial) ||
        (number > 0 && number != s->next_part))
        return NULL;

    s->transfer += number == 0;

    int r = take_part(d, request, servers);
    s->next_part = r < 0 || is_last ? 0 : number + 1;
    if (r < 0 || is_last)
        s->serial = r < 0 ? -1 : jtree_get_int(request, "serial");
    if (s->first.set) {
        alarm_set(&s->first, is_last ? 0 : FIRST_SYNC_TIMEOUT);
        front_links_send_hello(&d->fronts);
    }
    jtree_put_bool(reply, "isTaken", r == 0);
    return r < 0 ? strerror(-r) : NULL;
}

const char *overview_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Caller caller = {.user = jtree_get_bytes(request, "user"),
                     .claims = jtree_get_bytes(request, "claims")};
    json_object *servers = jtree_add_array(reply, "servers");
    Slice only = jtree_get_bytes(request, "server");

    for (Service *s = NULL; (s = services_next(((PoolDaemon *)daemon)->services, s));) {
        const Server *server = service_server(s);

        if (server->unlisted || (only.data && !slice_is(only, server->config.name)) ||
            !access_allows(&server->config.access, &caller))
            continue;

        json_object *out = jtree_add_object(servers, NULL);
        jtree_put_bytes(out, "name", slice_of(server->config.name));
        jtree_put_bytes(out, "path", slice_of(server->config.paths[ENDPOINT_MCP]));
        jtree_put_bool(out, "isFailing", health_is_failing(&server->health));
        jtree_put_bool(out, "isStarting",
                       server_processes_slots(service_processes(s))->load.starting > 0 &&
                           !server_processes_has_running(service_processes(s)));
        jtree_put_bool(out, "isAudited", server_is_audited(server));
        jtree_put_bool(out, "recordsArguments", server->config.recording != RECORDS_NO_BODY);
        jtree_put_bool(out, "recordsResults", server->config.recording == RECORDS_ALL);
        jtree_put_bool(out, "isBroadcast", server_is_broadcast(server));
        service_describe_for(s, &caller, jtree_get_bool(request, "withDescriptions"), out);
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

const char *try_command(void *daemon, json_object *request, json_object *reply, ControlCall *call) {
    Slice user = jtree_get_bytes(request, "user");
    Service *service =
        services_find(((PoolDaemon *)daemon)->services, jtree_get_bytes(request, "server"));
    Trial *trial = service ? malloc(sizeof *trial) : NULL;

    if (!trial)
        return service ? strerror(ENOMEM) : "it has no such server";
    *trial = (Trial){{.done = on_tried}, call};
    service_try_saved_credentials(service, user);
    if (jtree_get_bool(request, "wait") && service_await_credentials(service, user, &trial->waiter))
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

const char *switched_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    for (Service *s = NULL; (s = services_next(((PoolDaemon *)daemon)->services, s));)
        service_notify_switches(s, jtree_get_bytes(request, "user"));
    return NULL;
}

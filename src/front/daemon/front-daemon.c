#include "front/daemon/front-daemon.h"

#include <errno.h>

#include "front/daemon/successor.h"
#include "front/transport/front.h"
#include "lib/base/daemon.h"
#include "lib/base/path.h"
#include "lib/config/settings.h"
#include "lib/control/control.h"

/* For calls to finish. New requests wait meanwhile, and many clients give up after a minute. */
#define STOP_TIME (10 * SECOND)
#define STOP_TIME_AT_UPGRADE (50 * SECOND)

/* The same, while a successor serves the new requests. */
#define HANDOVER_TIME (600 * SECOND)

typedef struct FrontDaemon {
    Front front;
    const char *pool_dir;
    Listener *listener;
    Alarm stop_deadline;
    char **argv;
    Successor successor;
    ControlCall *upgrade; /* deferred while the successor starts */
    json_object *upgrade_reply;
} FrontDaemon;

static void on_stop_deadline(Alarm *alarm) {
    front_stop_now(&CONTAINER_OF(alarm, FrontDaemon, stop_deadline)->front);
}

/* New connections queue in the listening socket, which the next front inherits. */
static void stop(FrontDaemon *d, usec_t time_for_calls) {
    listener_free(&d->listener);
    alarm_set(&d->stop_deadline, time_for_calls);
    if (!d->front.stopping)
        front_stop(&d->front);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                          void *daemon) {
    FrontDaemon *d = daemon;

    if (d->front.stopping && !d->front.has_successor) {
        front_stop_now(&d->front);
        return 0;
    }
    d->front.has_successor = false;
    daemon_report_stopping();
    stop(d, daemon_is_outdated() ? STOP_TIME_AT_UPGRADE : STOP_TIME);
    return 0;
}

static void on_successor(Successor *successor, bool is_serving) {
    FrontDaemon *d = CONTAINER_OF(successor, FrontDaemon, successor);

    if (!is_serving)
        jtree_put_text(d->upgrade_reply, "error", SLICE("the new front has not started"));
    control_finish(TAKE_PTR(d->upgrade));
    if (!is_serving || d->front.stopping)
        return;
    log_info("a new front serves, and this one stops when its calls have finished");
    d->front.has_successor = true;
    stop(d, HANDOVER_TIME);
}

static const char *command_upgrade(void *daemon, json_object *request, json_object *reply,
                                   ControlCall *call) {
    FrontDaemon *d = daemon;
    int r = d->listener ? successor_start(&d->successor, d->argv, d->listener, request) : -EALREADY;

    if (r < 0)
        return strerror(-r);
    d->upgrade = call;
    d->upgrade_reply = reply;
    control_defer(call);
    return NULL;
}

static int read_drain_mark(FrontDaemon *d) {
    AUTO_FREE char *mark = path_join(d->pool_dir, DRAIN_MARK);

    if (!mark)
        return -ENOMEM;

    bool draining = access(mark, F_OK) == 0;
    if (draining != d->front.shared.draining)
        log_info(draining ? "draining: new sessions are refused until 'mcp-relay drain --cancel'"
                          : "no longer draining");
    d->front.shared.draining = draining;
    return 0;
}

static const char *command_drain(void *daemon, json_object *request, json_object *reply,
                                 ControlCall *call) {
    FrontDaemon *d = daemon;

    if (read_drain_mark(d) < 0)
        return strerror(ENOMEM);
    front_apply_config(&d->front);
    return NULL;
}

void front_parse_config(json_object *file, Report *report, FrontConfig *config) {
    CLEANUP(document_clear) Document document = {0};

    if (document_parse(&document, jtree_get_string(file, "path"), jtree_get_bytes(file, "text"),
                       report))
        front_config_read(&document, document.root, config);
}

void front_parse_tokens(json_object *file, Report *report, Tokens *tokens) {
    tokens_parse_file(jtree_get_string(file, "path"), jtree_get_bytes(file, "text"), report,
                      tokens);
}

static const char *command_reload(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    Front *front = &((FrontDaemon *)daemon)->front;
    CLEANUP(front_config_clear) FrontConfig config = {0};
    Report report = {.hide_warnings = jtree_get_bool(request, "checked")};

    front_parse_config(request, &report, &config);
    if (report.n_errors > 0)
        return "the file is refused, and the old configuration stays";

    AUTO_BUFFER Buffer changed = {0};
    settings_write_changed(&changed, front->config->digests, config.digests);
    if (changed.size > 0)
        log_info("the front has other settings: %s", buffer_string(&changed));

    FrontConfig old = *front->config;
    *front->config = config;
    config = old;
    front_apply_config(front);
    return NULL;
}

static const char *command_tokens(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    Front *front = &((FrontDaemon *)daemon)->front;
    const AuthConfig *auth = &front->config->auth;
    CLEANUP(tokens_clear) Tokens tokens = {0};
    Report report = {0};

    front_parse_tokens(request, &report, &tokens);
    if (report.n_errors > 0)
        return "the file is refused, and the old tokens stay";
    authenticator_set_tokens(front->authenticator, &tokens);

    json_object *users = jtree_add_array(reply, "usersInSetting");
    jtree_put_bool(reply, "asksForLogin", auth->mode == AUTH_REQUIRED);
    for (size_t i = 0; i < auth->tokens.count; i++)
        jtree_append(users, json_object_new_string(auth->tokens.all[i].user));
    return NULL;
}

static const char *command_identify(void *daemon, json_object *request, json_object *reply,
                                    ControlCall *call) {
    Front *front = &((FrontDaemon *)daemon)->front;
    const HubConfigs *hubs = &front->config->hubs;

    authenticator_describe_user(front->authenticator, jtree_get_bytes(request, "user"),
                                jtree_get_bytes(request, "claims"), reply);

    authenticator_describe_tokens(front->authenticator, jtree_get_bytes(request, "user"),
                                  jtree_add_array(reply, "tokens"));

    Caller caller = {.user = jtree_get_bytes(reply, "user"),
                     .claims = jtree_get_bytes(reply, "claims")};
    json_object *list = jtree_add_array(reply, "hubs");
    for (size_t i = 0; i < hubs->count; i++) {
        json_object *out = jtree_add_object(list, NULL);

        jtree_put_text(out, "name", slice_of(hubs->all[i].name));
        jtree_put_bool(out, "allowed", hub_config_allows(&hubs->all[i], &caller));
        jtree_put_bool(out, "limitsTools", name_rules_restrict(&hubs->all[i].tools));
    }
    return NULL;
}

static const char *command_uses(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call) {
    authenticator_describe_uses(((FrontDaemon *)daemon)->front.authenticator,
                                jtree_get_int(request, "since"), jtree_add_object(reply, "uses"));
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *daemon) {
    static const ControlCommand commands[] = {{"reload", FOR_ADMINISTRATOR, command_reload},
                                              {"tokens", FOR_ADMINISTRATOR, command_tokens},
                                              {"upgrade", FOR_ADMINISTRATOR, command_upgrade},
                                              {"drain", FOR_ADMINISTRATOR, command_drain},
                                              {"identify", FOR_PORTAL, command_identify},
                                              {"uses", FOR_PORTAL, command_uses},
                                              {0}};

    if (role == SOCKET_SERVICE)
        http_server_accept(((FrontDaemon *)daemon)->front.http, fd);
    else
        control_accept(fd, role, commands, daemon);
}

static void describe(Buffer *line, void *daemon) {
    const Front *front = &((FrontDaemon *)daemon)->front;
    size_t n_pools = 0, n_ready = 0, n_open = 0;

    for (const PoolLink *link = NULL; (link = pool_links_next(&front->pools, link));) {
        n_pools += link != front->pools.hub;
        n_ready += link != front->pools.hub && link->state == POOL_READY;
        n_open += link->ends.count;
    }

    buffer_printf(line, "Pools: %zu of %zu ready, open requests: %zu, requests so far: %ju",
                  n_ready, n_pools, n_open, (uintmax_t)http_server_count_requests(front->http));
    if (front->shared.draining)
        buffer_printf(line, "; draining");
}

static void front_daemon_clear(FrontDaemon *d) {
    listener_free(&d->listener);
    successor_clear(&d->successor);
    if (d->upgrade)
        control_finish(d->upgrade);
    control_close_all();
    front_clear(&d->front);
    alarm_clear(&d->stop_deadline);
    loop_close();
}

int front_run(FrontConfig *config, Tokens *tokens, const char *pool_dir, const AuthPaths *paths,
              char **argv) {
    CLEANUP(front_daemon_clear) FrontDaemon d = {.pool_dir = pool_dir, .argv = argv};
    int r;

    successor_init(&d.successor, on_successor);
    if (daemon_open(on_stop_signal, &d) < 0)
        return EXIT_FAILURE;
    if ((r = front_init(&d.front, config, pool_dir, paths)) < 0 || (r = read_drain_mark(&d)) < 0 ||
        (r = alarm_init(&d.stop_deadline, on_stop_deadline)) < 0)
        log_errno(r, "cannot set up the front");
    if (r < 0 || listener_new(on_accepted, &d, &d.listener) < 0)
        return EXIT_FAILURE;

    authenticator_set_tokens(d.front.authenticator, tokens);
    front_apply_config(&d.front);
    successor_report();
    return daemon_run(describe, &d);
}

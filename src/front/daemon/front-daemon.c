#include "front/daemon/front-daemon.h"

#include <errno.h>

#include "front/transport/front.h"
#include "lib/base/daemon.h"
#include "lib/base/path.h"
#include "lib/config/settings.h"
#include "lib/control/control.h"

#define STOP_TIME (10 * SECOND)

typedef struct FrontDaemon {
    Front front;
    const char *pool_dir;
    Listener *listener;
    Alarm stop_deadline;
} FrontDaemon;

static void on_stop_deadline(Alarm *alarm) {
    front_stop_now(&CONTAINER_OF(alarm, FrontDaemon, stop_deadline)->front);
}

/* New connections queue in the listening socket, which the next front inherits. */
static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info,
                          void *daemon) {
    FrontDaemon *d = daemon;

    if (d->front.stopping) {
        front_stop_now(&d->front);
        return 0;
    }
    daemon_report_stopping();
    listener_free(&d->listener);
    alarm_set(&d->stop_deadline, STOP_TIME);
    front_stop(&d->front);
    return 0;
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

static const char *command_reload(void *daemon, json_object *request, json_object *reply,
                                  ControlCall *call) {
    Front *front = &((FrontDaemon *)daemon)->front;
    CLEANUP(document_clear) Document document = {0};
    CLEANUP(front_config_clear) FrontConfig config = {0};
    Report report = {.hide_warnings = jtree_get_bool(request, "checked")};

    if (document_parse(&document, jtree_get_string(request, "path"),
                       jtree_get_bytes(request, "text"), &report))
        front_config_read(&document, document.root, &config);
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

    tokens_parse_file(jtree_get_string(request, "path"), jtree_get_bytes(request, "text"), &report,
                      &tokens);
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

static void on_accepted(int fd, SocketRole role, void *daemon) {
    static const ControlCommand commands[] = {{"reload", FOR_ADMINISTRATOR, command_reload},
                                              {"tokens", FOR_ADMINISTRATOR, command_tokens},
                                              {"drain", FOR_ADMINISTRATOR, command_drain},
                                              {"identify", FOR_ADMINISTRATOR, command_identify},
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
    control_close_all();
    front_clear(&d->front);
    alarm_clear(&d->stop_deadline);
    loop_close();
}

int front_run(FrontConfig *config, Tokens *tokens, const char *pool_dir, const AuthPaths *paths) {
    CLEANUP(front_daemon_clear) FrontDaemon d = {.pool_dir = pool_dir};
    int r;

    if (daemon_open(on_stop_signal, &d) < 0)
        return EXIT_FAILURE;
    if ((r = front_init(&d.front, config, pool_dir, paths)) < 0 || (r = read_drain_mark(&d)) < 0 ||
        (r = alarm_init(&d.stop_deadline, on_stop_deadline)) < 0)
        log_errno(r, "cannot set up the front");
    if (r < 0 || listener_new(on_accepted, &d, &d.listener) < 0)
        return EXIT_FAILURE;

    authenticator_set_tokens(d.front.authenticator, tokens);
    front_apply_config(&d.front);
    return daemon_run(describe, &d);
}

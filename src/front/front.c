#include "front/front.h"

#include <errno.h>
#include <stdio.h>

#include "base/daemon.h"
#include "base/path.h"
#include "control/control.h"
#include "front/connection.h"
#include "front/pool-link.h"
#include "front/serve.h"

/* A call that takes longer is answered as a stream, so that it can be kept alive. */
#define SLOW_CALL SECOND
#define STOP_TIME (10 * SECOND)

void front_continue_stop(Front *front) {
    if (front->stopping)
        task_run_this_turn(&front->stop_step);
}

static void front_on_stop_step(Task *task) {
    Front *front = CONTAINER_OF(task, Front, stop_step);
    bool pending = false;

    LIST_FOREACH(PoolLink, link, &front->pools, node)
        pending |= exchange_any_is_owed(link);
    LIST_FOREACH(PoolLink, link, &front->pools, node)
        exchange_close_spare_streams(link, !pending);
    if (list_empty(&front->connections))
        loop_exit(0);
}

static void front_on_stop_deadline(Alarm *alarm) {
    Front *front = CONTAINER_OF(alarm, Front, stop_deadline);

    LIST_FOREACH(Connection, c, &front->connections, node)
        if (c->request)
            exchange_fail(c->request, FRONT_STOPPING);
    loop_exit(0);
}

/* New connections wait in the listening socket, which the next front will be given. */
static int front_on_stop(sd_event_source *source, const struct signalfd_siginfo *info,
                         void *userdata) {
    Front *front = userdata;

    if (front->stopping) {
        front_on_stop_deadline(&front->stop_deadline);
        return 0;
    }
    front->stopping = true;
    daemon_report_stopping();
    listener_free(&front->listener);
    alarm_set(&front->stop_deadline, STOP_TIME);

    LIST_FOREACH(Connection, c, &front->connections, node)
        connection_take_leave(c);
    front_continue_stop(front);
    return 0;
}

static void front_resume(Task *task) {
    List waiting;

    list_take_all(&waiting, &CONTAINER_OF(task, Front, resume)->waiting);
    for (Request *r; (r = LIST_FIRST(&waiting, Request, waiting_node));) {
        list_remove(&r->waiting_node);
        serve(r);
    }
}

static void front_apply_config(Front *front) {
    const FrontConfig *config = front->config;

    front->terms = (Terms){.max_message_size = config->max_message_size,
                           .audit = config->audit,
                           .node = config->node,
                           .draining = front->terms.draining};
    snprintf(front->terms.public_url, sizeof front->terms.public_url, "%s",
             config->public_url ?: "");
    timer_queue_set_duration(&front->slow_calls, MIN(config->keepalive ?: SLOW_CALL, SLOW_CALL));
    timer_queue_set_duration(&front->keepalives, config->keepalive);
    logins_reconfigure(&front->logins);

    LIST_FOREACH(PoolLink, link, &front->pools, node)
        pool_link_refresh(link);
    front->next_scan = 0;
    pool_link_discover(front);
}

static int front_read_drain_mark(Front *front) {
    AUTO_FREE char *mark = path_join(front->pool_folder, DRAIN_MARK);

    if (!mark)
        return -ENOMEM;

    bool draining = access(mark, F_OK) == 0;
    if (draining != front->terms.draining)
        log_info(draining ? "draining: new sessions are refused until 'mcp-relay drain --cancel'"
                          : "no longer draining");
    front->terms.draining = draining;
    return 0;
}

static const char *command_drain(void *front, json_object *request, json_object *reply,
                                 ControlCall *call) {
    if (front_read_drain_mark(front) < 0)
        return strerror(ENOMEM);
    front_apply_config(front);
    return NULL;
}

static const char *command_reload(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    Front *front = userdata;
    CLEANUP(document_clear) Document document = {0};
    CLEANUP(front_config_clear) FrontConfig config = {0};
    Report report = {.hide_warnings = json_get_bool(request, "checked")};

    if (document_parse(&document, json_get_string(request, "path"), json_get_bytes(request, "text"),
                       &report))
        front_config_read(&document, document.root, &config);
    if (report.n_errors > 0)
        return "the file is refused, and the old configuration stays";

    FrontConfig old = *front->config;
    *front->config = config;
    config = old;
    front_apply_config(front);
    return NULL;
}

static const char *command_tokens(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    Logins *logins = &((Front *)userdata)->logins;
    CLEANUP(tokens_clear) Tokens tokens = {0};
    Report report = {0};

    tokens_parse_file(json_get_string(request, "path"), json_get_bytes(request, "text"), &report,
                      &tokens);
    if (report.n_errors > 0)
        return "the file is refused, and the old tokens stay";

    Tokens old = logins->file;
    logins->file = tokens;
    tokens = old;
    logins_update_tokens(logins);

    const AuthConfig *auth = &((Front *)userdata)->config->auth;
    json_object *users = json_add_array(reply, "usersInSetting");
    json_put_bool(reply, "asksForLogin", auth->mode == AUTH_LOGIN);
    for (size_t i = 0; i < auth->tokens.count; i++)
        json_append(users, json_object_new_string(auth->tokens.all[i].user));
    return NULL;
}

static void front_on_accepted(int fd, SocketRole role, void *front) {
    static const ControlCommand commands[] = {{"reload", false, command_reload},
                                              {"tokens", false, command_tokens},
                                              {"drain", false, command_drain},
                                              {0}};

    if (role == SOCKET_SERVICE)
        connection_accept(fd, front);
    else
        control_accept(fd, role, commands, front);
}

static void front_describe(Buffer *line, void *userdata) {
    const Front *front = userdata;
    size_t n_pools = 0, n_ready = 0, n_open = 0;

    LIST_FOREACH(PoolLink, link, &front->pools, node) {
        n_pools++;
        n_ready += link->state == POOL_READY;
        n_open += link->exchanges.count;
    }
    buffer_printf(line, "Pools: %zu of %zu ready, open requests: %zu, requests so far: %ju",
                  n_ready, n_pools, n_open, (uintmax_t)front->n_requests);
    if (front->terms.draining)
        buffer_printf(line, "; draining");
}

static void front_clear(Front *front) {
    listener_free(&front->listener);
    LIST_FOREACH(Connection, c, &front->connections, node)
        connection_free(c);
    LIST_FOREACH(PoolLink, link, &front->pools, node)
        pool_link_free(link);
    control_close_all();
    logins_clear(&front->logins);
    task_cancel(&front->resume);
    task_cancel(&front->stop_step);
    timer_queue_clear(&front->slow_calls);
    timer_queue_clear(&front->keepalives);
    alarm_clear(&front->stop_deadline);
    response_release_scratch();
    loop_close();
}

int front_run(FrontConfig *config, Tokens *tokens, const char *pool_folder,
              const char *keys_socket) {
    CLEANUP(front_clear)
    Front front = {
        .config = config,
        .pool_folder = pool_folder,
        .logins.file = *tokens,
    };
    int r;

    *tokens = (Tokens){0};
    list_init(&front.connections);
    list_init(&front.pools);
    list_init(&front.waiting);
    task_init(&front.resume, front_resume);
    task_init(&front.stop_step, front_on_stop_step);
    if (daemon_open(front_on_stop, &front) < 0)
        return EXIT_FAILURE;

    if ((r = timer_queue_init(&front.slow_calls, 0, response_on_silence)) < 0 ||
        (r = timer_queue_init(&front.keepalives, 0, response_on_silence)) < 0 ||
        (r = logins_init(&front.logins, keys_socket)) < 0 ||
        (r = front_read_drain_mark(&front)) < 0 ||
        (r = alarm_init(&front.stop_deadline, front_on_stop_deadline)) < 0)
        log_errno(r, "cannot set up the front");
    if (r < 0 || listener_new(front_on_accepted, &front, &front.listener) < 0)
        return EXIT_FAILURE;

    front_apply_config(&front);
    return daemon_run(front_describe, &front);
}

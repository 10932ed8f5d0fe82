#include <errno.h>
#include <stdio.h>

#include "front/transport/transport-private.h"

/* Called whenever a connection has closed or data has arrived from a pool. */
static void continue_stop(void *owner) {
    Front *front = owner;

    if (front->stopping)
        task_run_this_turn(&front->stop_step);
}

static void on_stop_step(Task *task) {
    Front *front = CONTAINER_OF(task, Front, stop_step);

    pool_exchange_close_idle_streams(&front->pools);
    if (!http_server_has_connections(front->http))
        loop_exit(0);
}

void front_stop(Front *front) {
    front->stopping = true;
    front->pools.stopping = true;
    http_server_stop(front->http);
    task_run_next_turn(&front->resume);
    continue_stop(front);
}

static void fail_for_stop(HttpRequest *http) {
    const McpRequest *r = http_request_userdata(http);

    if (r && r->exchange)
        pool_exchange_fail(r->exchange, RELAY_STOPPING);
    else
        http_request_refuse(http, HTTP_UNAVAILABLE, "Unavailable: " RELAY_STOPPING);
}

void front_stop_now(Front *front) {
    http_server_visit(front->http, fail_for_stop);
    loop_exit(0);
}

static void write_hello(void *owner, const PoolLink *link, Buffer *out) {
    const Front *front = owner;
    AUTO_JTREE json_object *hello = shared_settings_to_json(&front->shared);

    if (link == front->pools.hub &&
        !jtree_put(hello, "hubs", hub_configs_to_json(&front->config->hubs)))
        jtree_unref(&hello);
    jtree_write(out, hello);
}

static void on_pool_changed(void *owner) {
    Front *front = owner;

    if (!list_empty(&front->awaiting_pools))
        task_run_next_turn(&front->resume);
}

static void serve_waiting(Task *task) {
    List waiting;

    list_take_all(&waiting, &CONTAINER_OF(task, Front, resume)->awaiting_pools);
    for (McpRequest *r; (r = LIST_FIRST(&waiting, McpRequest, node));) {
        list_remove(&r->node);
        serve(r);
    }
}

void front_apply_config(Front *front) {
    const FrontConfig *config = front->config;

    front->shared = (SharedSettings){.max_message_size = config->max_message_size,
                                     .audit = config->audit,
                                     .traces = config->has_otlp,
                                     .has_portal = config->auth.has_portal,
                                     .notifies = config->has_notify,
                                     .node = config->node,
                                     .has_auth = front->config->auth.mode == AUTH_REQUIRED,
                                     .draining = front->shared.draining};
    snprintf(front->shared.public_url, sizeof front->shared.public_url, "%s",
             config->public_url ?: "");
    http_server_set_keepalive(front->http, config->keepalive,
                              config->keepalive_style == KEEPALIVE_EVENT);
    authenticator_reconfigure(front->authenticator);
    pool_links_refresh(&front->pools);
}

int front_init(Front *front, FrontConfig *config, const char *pool_dir, const AuthPaths *paths) {
    static const HttpServerOps http_ops = {gate_on_head,  upload_make_room, gate_on_complete,
                                           gate_on_freed, continue_stop,    landing_explain};
    static const AuthenticatorOps authenticator_ops = {gate_check_again, gate_on_wait_ended};
    static const PoolLinkOps pool_ops = {write_hello, pool_exchange_on_frame, pool_exchange_on_lost,
                                         on_pool_changed, .received = continue_stop};

    *front = (Front){.config = config};
    list_init(&front->awaiting_auth);
    list_init(&front->awaiting_pools);
    list_init(&front->uploaders);
    task_init(&front->resume, serve_waiting);
    task_init(&front->stop_step, on_stop_step);
    pool_links_init(&front->pools, pool_dir, &front->shared, &pool_ops, front);
    return http_server_new(&front->shared, &http_ops, front, &front->http)
               ?: authenticator_new(config, paths, &authenticator_ops, front,
                                    &front->authenticator);
}

void front_clear(Front *front) {
    if (!front->config)
        return;
    http_server_free(&front->http);
    pool_links_clear(&front->pools);
    authenticator_free(&front->authenticator);
    task_cancel(&front->resume);
    task_cancel(&front->stop_step);
}

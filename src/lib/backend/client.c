#include <errno.h>

#include "lib/backend/backend-private.h"
#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"

Client *client_new(Slice user, bool is_stateless, const ClientOps *ops, void *owner) {
    Client *c = malloc(sizeof *c + user.size + 1);

    if (!c)
        return NULL;
    *c = (Client){.ops = ops,
                  .owner = owner,
                  .info = {c->user, .is_stateless = is_stateless, .has_session = !is_stateless}};
    slice_copy_to(c->user, user);
    c->user[user.size] = '\0';
    list_init(&c->group_node);
    list_init(&c->subscriber_node);
    list_init(&c->notice_node);
    list_init(&c->new_calls);
    list_init(&c->calls);
    list_init(&c->tasks);
    list_init(&c->server_tasks);
    list_init(&c->requests);
    return c;
}

void client_free(Client **client) {
    Client *c = TAKE_PTR(*client);

    if (!c)
        return;
    strv_clear(&c->info.subscriptions);
    free(c->info.handshake);
    free(c->info.param_headers);
    free(c);
}

const ClientInfo *client_info(const Client *c) {
    return &c->info;
}

void *client_owner(const Client *c) {
    return c->owner;
}

Group *client_group(const Client *c) {
    return c->group;
}

int client_restore(Client *c, Slice handshake, LogLevel level, char ***subscriptions,
                   ServerStateKind state) {
    if (handshake.size > 0 && !(c->info.handshake = slice_dup(handshake)))
        return -ENOMEM;
    c->info.is_initialized = true;
    c->info.log_level = level;
    c->info.subscriptions = TAKE_PTR(*subscriptions);
    c->info.server_state.kind = state;
    /* A late answer to a request from before the restart must not match a new id. */
    c->last_request = 1000000 + clock_now() % 1000000000;
    return 0;
}

bool client_keep_handshake(Client *c, const Message *initialize) {
    free(c->info.handshake);
    return (c->info.handshake = handshake_params_keep(initialize));
}

void client_note_sessionless(Client *c) {
    c->info.has_session = false;
}

int client_keep_param_headers(Client *c, Slice headers) {
    return headers.size == 0 || (c->info.param_headers = slice_dup(headers)) ? 0 : -ENOMEM;
}

void client_note_initialized(Client *c, Call *call, Slice version) {
    c->info.is_initialized |= !c->ops->initialized || c->ops->initialized(c->owner, call, version);
}

void client_note_change(Client *c, bool urgent) {
    if (c->ops->changed)
        c->ops->changed(c->owner, urgent);
}

void client_set_log_level(Client *c, LogLevel level) {
    c->info.log_level = level;
    client_note_change(c, false);
}

/* After a crash all state is lost, so only how much there is to lose has to be stored at once. */
void client_step_server_state(Client *c, ServerStateEvent event) {
    ServerState *s = &c->info.server_state;
    int before = (s->kind != SERVER_STATE_NONE) + server_state_has_writes(s);

    server_state_step(s, event);

    int after = (s->kind != SERVER_STATE_NONE) + server_state_has_writes(s);
    if (after != before)
        client_note_change(c, after > before);
}

void client_notify(Client *c, Subject subject, const Rope *notification) {
    c->ops->notify(c->owner, subject, NULL, notification);
}

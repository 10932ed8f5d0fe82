#include "pool/service/personal.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"
#include "lib/json/json-text.h"
#include "pool/service/service-private.h"

#define DESCRIPTION_SIZE_MAX 2000

/* With a NULL token, the process is told that there will be none. */
static void pass_on_token(Placement *p, const char *token) {
    AUTO_BUFFER Buffer assignment = {0};

    buffer_printf(&assignment, CONNECT_TOKEN "=%s", token ?: "");
    if (assignment.failed || strv_env_put(&p->credentials.env, assignment.data) < 0)
        return;

    LIST_FOREACH(Worker, w, &p->workers, node)
        process_send_token(w->process, token);
}

static bool is_injected(const AccessConfig *access, const char *assignment) {
    Slice rest = slice_of(assignment), name;

    slice_split(&rest, '=', &name);
    slice_eat(&name, SLICE(USER_VALUE_PREFIX));
    for (char **injected = access->injected_values; injected && *injected; injected++)
        if (slice_is(name, *injected))
            return true;
    return false;
}

/* An empty value withdraws a key. */
static int list_as_empty(char *const *names, char ***values) {
    int r = 0;

    for (; r == 0 && *names; names++) {
        AUTO_BUFFER Buffer assignment = {0};

        buffer_printf(&assignment, USER_VALUE_PREFIX "%s=", *names);
        r = assignment.failed ? -ENOMEM : strv_env_put(values, assignment.data);
    }
    return r;
}

/* Sends the new values for sandbox.secrets. Returns true if the processes need no restart. */
static bool renew_keys(Placement *p, const UserCredentials *uc) {
    Server *server = &p->service->server;
    CLEANUP(credentials_clear) Credentials fresh = {0};
    AUTO_STRV char **keys = NULL;

    if (!server->config.access.injected_values || p->credentials.is_missing)
        return false;

    bool is_enough = list_as_empty(server->config.access.injected_values, &keys) == 0 &&
                     user_credentials_apply(&server->user_credentials, &server->config,
                                            slice_of(uc->user), &fresh) == 0 &&
                     !fresh.is_missing;
    for (char **value = fresh.env; value && *value; value++)
        is_enough &=
            is_injected(&server->config.access, *value)
                ? strv_env_put(&p->credentials.env, *value) == 0 && strv_env_put(&keys, *value) == 0
                : strv_contains(p->credentials.env, *value);
    LIST_FOREACH(Worker, w, &p->workers, node)
        process_renew_keys(w->process, keys);
    return is_enough;
}

static void update_placements(Service *service) {
    LIST_FOREACH(Placement, p, &service->placements, node) {
        const UserCredentials *uc =
            user_credentials_find(&service->server.user_credentials, &p->credentials.owner);

        if (uc && uc->has_new_token && !p->credentials.is_missing)
            pass_on_token(p, uc->token);
        if (uc && uc->has_changed && !renew_keys(p, uc))
            placement_retire(p, "Connection closed: the caller's credentials have changed");
    }
}

static bool has_changed_for(Service *service, Slice user) {
    Digest owner = digest_of(user);
    const UserCredentials *uc = user_credentials_find(&service->server.user_credentials, &owner);

    return uc && uc->has_changed;
}

static void tell_clients(Service *service, bool is_of_all) {
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (has_changed_for(service, session_caller(s->session).user)) {
                list_change_tell_session(s, LISTS_ALL);
                setup_server_end(s);
            }

    LIST_FOREACH(UserCredentials, uc, &service->server.user_credentials.changed, change_node) {
        if (uc->has_changed)
            list_change_tell_hub(service, LISTS_ALL, is_of_all ? SLICE_NONE : slice_of(uc->user));
        if (uc->has_changed && is_of_all)
            break;
    }
}

int service_take_credentials(Service *service, const CredentialsPart *part, json_object *people) {
    UserCredentialsTable *set = &service->server.user_credentials;
    int r = user_credentials_update(set, part, people);

    if (list_empty(&set->changed))
        return r;
    LIST_FOREACH(UserCredentials, uc, &set->changed, change_node)
        if (uc->has_changed)
            prefetch_cancel_for(service, slice_of(uc->user), "The credentials have changed");
        else if (uc->has_new_token)
            prefetch_pass_on_token(service, uc);
    update_placements(service);
    tell_clients(service, part->is_of_all);
    LIST_FOREACH(UserCredentials, uc, &set->changed, change_node)
        if (uc->has_changed && !part->is_of_all)
            service_try_credentials(service, slice_of(uc->user));
    user_credentials_settle(set);
    return r;
}

void service_try_saved_credentials(Service *service, Slice user) {
    UserCredentialsTable *set = &service->server.user_credentials;
    Digest owner = digest_of(user);
    const UserCredentials *uc = user_credentials_find(set, &owner);

    if (!uc || uc->are_accepted || uc->refusal)
        return;
    user_credentials_note_untried(set, &owner);
    service_try_credentials(service, user);
}

/* Safe to show to the user: the process had only their credentials, and its stderr is masked. */
static void write_refusal(Buffer *out, const PrefetchResult *fetched) {
    Slice rest = fetched->stderr_tail, line, last = SLICE_NONE;

    while (slice_split(&rest, '\n', &line))
        if (slice_trim(line).size > 0 && (!last.data || !line.data || !char_is_space(line.data[0])))
            last = line;
    buffer_printf(out, "%s%s%.*s", fetched->failure, last.data ? ". It said: " : "",
                  SLICE_ARGS(slice_head(last, 300)));
}

void personal_note_prefetch(Service *service, Slice user, const Credentials *credentials,
                            const PrefetchResult *fetched) {
    UserCredentialsTable *set = &service->server.user_credentials;
    AUTO_BUFFER Buffer refusal = {0};

    if (fetched->failure && !fetched->was_refused)
        return;
    if (fetched->failure)
        write_refusal(&refusal, fetched);
    else
        health_note_trial(service, fetched);
    if (!user_credentials_note_verdict(set, &credentials->owner, refusal.data))
        return;
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (slice_equal(session_caller(s->session).user, user))
                list_change_tell_session(s, LISTS_ALL);
    list_change_tell_hub(service, LISTS_ALL, user);
    if (fetched->failure && !user_credentials_find(set, &credentials->owner)->is_unproven)
        health_note_trial(service, fetched);
}

/*
 * A refusal is excused only once until the credentials have worked again. Otherwise a few revoked
 * keys could alternate with the health checks in making the server fail and recover.
 */
void personal_note_recovery(Service *service) {
    UserCredentialsTable *set = &service->server.user_credentials;

    LIST_FOREACH(UserCredentials, uc, &set->all, node) {
        if (uc->refusal && uc->is_unproven) {
            service_try_credentials(service, slice_of(uc->user));
        } else if (uc->refusal) {
            free(TAKE_PTR(uc->refusal));
            uc->is_unproven = uc->has_changed = true;
            list_append(&set->changed, &uc->change_node);
        }
    }
    if (!list_empty(&set->changed))
        tell_clients(service, true);
    user_credentials_settle(set);
}

const char *personal_find_refusal(Service *service, Slice user) {
    Digest owner = digest_of(user);
    const UserCredentials *uc = user_credentials_find(&service->server.user_credentials, &owner);

    if (uc && uc->refusal && clock_now() - uc->refused_at >= CREDENTIALS_RETRY_TIME)
        service_try_credentials(service, user);
    return uc ? uc->refusal : NULL;
}

static void describe_tool(Service *service, Slice tool, bool with_description, json_object *out) {
    const Rename *rename =
        renames_find(&service->server.config.renames, jtext_find(tool, "name")) ?: &(Rename){0};
    AUTO_FREE char *name = jtext_string_dup(jtext_find(tool, "name")),
                   *description =
                       with_description ? jtext_string_dup(jtext_find(tool, "description")) : NULL;

    jtree_put_bytes(out, "name", slice_of(rename->name ?: name ?: ""));
    jtree_put_bytes(out, "ownName", slice_of(name));
    if (with_description)
        jtree_put_bytes(
            out, "description",
            text_head(slice_of(rename->description ?: (description ?: "")), DESCRIPTION_SIZE_MAX));
    jtree_put_bool(out, "isWithheld", name && pinning_withholds(service, name));
}

/* Returns the tools last listed with the caller's credentials, for jtext_take_token(). */
static Slice find_tools(Service *service, const Caller *caller, bool *is_missing) {
    const ServerConfig *config = &service->server.config;
    CLEANUP(credentials_clear) Credentials c = {0};
    /* What depends on a request's headers cannot be known here. */
    bool is_known = access_credentials(&config->access, caller, &c) == 0;

    user_credentials_apply(&service->server.user_credentials, config, caller->user, &c);
    credentials_finish(&c, caller, server_config_has_user_dirs(config));
    *is_missing = c.is_missing;
    return jtext_items(jtext_find(is_known ? lazy_find_tools(service, &c) : SLICE_NONE, "tools"));
}

Slice service_known_tools(Service *service, const Caller *caller) {
    return find_tools(service, caller, &(bool){false});
}

void service_explain_credentials(Service *service, const Caller *caller, json_object *out) {
    const char *refusal = personal_find_refusal(service, caller->user);
    bool is_missing;
    Slice rest = find_tools(service, caller, &is_missing);
    json_object *names = rest.data ? jtree_add_array(out, "toolNames") : NULL;

    if (rest.data && service->server.config.rules.has_hints)
        jtree_put_bytes(out, "definitions", (Slice){rest.data - 1, rest.size + 2});
    jtree_put_text(out, "credentials",
                   slice_of(refusal      ? "refused"
                            : is_missing ? "missing"
                                         : "given"));
    for (Slice tool; (tool = jtext_take_token(&rest)).data;) {
        AUTO_FREE char *name = jtext_string_dup(jtext_find(tool, "name"));

        if (name)
            jtree_append(names, json_object_new_string(name));
    }
}

void service_describe_for(Service *service, const Caller *caller, bool with_descriptions,
                          json_object *out) {
    ItemRules rules = access_rules_for(&service->server.config.access, caller, LIST_TOOLS);
    bool is_missing;

    jtree_put_bytes(out, "refusal", slice_of(personal_find_refusal(service, caller->user)));

    Slice rest = find_tools(service, caller, &is_missing);
    Digest owner = digest_of(caller->user);
    const UserCredentials *uc = user_credentials_find(&service->server.user_credentials, &owner);

    /* A refusal that was excused by an outage may have been due to the credentials after all. */
    if (uc && uc->is_unproven && !is_missing && !health_is_failing(&service->server.health)) {
        service_try_credentials(service, caller->user);
        if (service_is_trying_credentials(service, caller->user))
            jtree_put_bool(out, "isStarting", true);
    }
    jtree_put_bool(out, "isTaken", uc && uc->are_accepted);
    jtree_put_bytes(out, "lackingScope", slice_of(uc ? uc->lacking_scope : NULL));
    jtree_put_bool(out, "isLacking", is_missing);

    json_object *tools = rest.data ? jtree_add_array(out, "tools") : NULL;
    for (Slice tool; (tool = jtext_take_token(&rest)).data;)
        if (item_rules_allow_item(&rules, LIST_TOOLS, tool))
            describe_tool(service, tool, with_descriptions, jtree_add_object(tools, NULL));
}

#include "pool/service/personal.h"

#include <errno.h>

#include "base/strv.h"
#include "pool/service/service-private.h"
#include "protocol/json/json-text.h"
#include "protocol/link/connect-link.h"
#include "protocol/link/keeper-link.h"

#define TOOLS_SHOWN_MAX 500
#define DESCRIPTION_SHOWN_MAX 400

/* With no token, the process hears that there will be none. */
static void pass_on_token(Placement *p, const char *token) {
    AUTO_BUFFER Buffer assignment = {0}, line = {0};

    buffer_printf(&assignment, CONNECT_TOKEN "=%s", token ?: "");
    buffer_printf(&line, CONNECT_NEW_TOKEN "%s", token ?: "");
    if (assignment.failed || line.failed || strv_env_put(&p->credentials.env, assignment.data) < 0)
        return;

    Rope rope = rope_of(buffer_slice(&line), NULL);
    LIST_FOREACH(Worker, w, &p->workers, node)
        process_write(w->process, &rope);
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

/* Hands over the values for sandbox.secrets. Says whether its processes need nothing else. */
static bool renew_keys(Placement *p, const Belongings *b) {
    Server *server = &p->service->server;
    CLEANUP(credentials_clear) Credentials fresh = {0};
    AUTO_STRV char **keys = NULL;

    if (!server->config.access.injected_values || p->credentials.is_lacking)
        return false;

    bool is_enough =
        list_as_empty(server->config.access.injected_values, &keys) == 0 &&
        belongings_lend(&server->belongings, &server->config, slice_of(b->user), &fresh) == 0 &&
        !fresh.is_lacking;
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
        const Belongings *b = belongings_find(&service->server.belongings, &p->credentials.owner);

        if (b && b->has_new_token && !p->credentials.is_lacking)
            pass_on_token(p, b->token);
        if (b && b->has_changed && !renew_keys(p, b))
            placement_retire(p, "Connection closed: the caller's credentials have changed");
    }
}

static bool has_changed_for(Service *service, Slice user) {
    Digest owner = digest_of(user);
    const Belongings *b = belongings_find(&service->server.belongings, &owner);

    return b && b->has_changed;
}

static void tell_clients(Service *service, json_object *people, bool is_all) {
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (has_changed_for(service, session_caller(s->session).user)) {
                list_change_tell_session(s, LISTS_ALL);
                stand_in_end(s);
            }

    if (is_all)
        list_change_tell_hub(service, LISTS_ALL, SLICE_NONE);
    JSON_FOREACH(person, is_all ? NULL : people)
        if (has_changed_for(service, json_get_bytes(person, "user")))
            list_change_tell_hub(service, LISTS_ALL, json_get_bytes(person, "user"));
}

int service_take_credentials(Service *service, json_object *people, bool is_all) {
    BelongingsSet *set = &service->server.belongings;
    int r = belongings_update(set, people, is_all);
    bool has_changed = false;

    LIST_FOREACH(Belongings, b, &set->all, node)
        has_changed |= b->has_changed;
    update_placements(service);
    if (has_changed)
        tell_clients(service, people, is_all);
    JSON_FOREACH(person, is_all ? NULL : people)
        if (has_changed_for(service, json_get_bytes(person, "user")))
            service_try_credentials(service, json_get_bytes(person, "user"));
    belongings_settle(set);
    return r;
}

/* The process had that person's credentials alone, and its words are masked. */
static void write_refusal(Buffer *out, const Survey *survey) {
    Slice rest = survey->last_words, line, last = SLICE_NONE;

    while (slice_split(&rest, '\n', &line))
        if (slice_trim(line).size > 0 && (!last.data || !line.data || !char_is_space(line.data[0])))
            last = line;
    buffer_printf(out, "%s%s%.*s", survey->failure, last.data ? ". It said: " : "",
                  SLICE_ARGS(slice_head(last, 300)));
}

void personal_note_survey(Service *service, Slice user, const Credentials *credentials,
                          const Survey *survey) {
    BelongingsSet *set = &service->server.belongings;
    AUTO_BUFFER Buffer refusal = {0};

    if (survey->failure && !survey->was_refused)
        return;
    if (survey->failure)
        write_refusal(&refusal, survey);
    else
        health_note_trial(service, survey);
    if (!belongings_note_verdict(set, &credentials->owner, refusal.data))
        return;
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (slice_equal(session_caller(s->session).user, user))
                list_change_tell_session(s, LISTS_ALL);
    list_change_tell_hub(service, LISTS_ALL, user);
    if (survey->failure && !belongings_find(set, &credentials->owner)->is_unproven)
        health_note_trial(service, survey);
}

/*
 * Credentials are excused only once until they have worked again. Otherwise a few revoked keys
 * could take turns with the checks at making the server fail and recover.
 */
void personal_note_recovery(Service *service) {
    BelongingsSet *set = &service->server.belongings;
    bool has_excused = false;

    LIST_FOREACH(Belongings, b, &set->all, node) {
        if (b->refusal && b->is_unproven) {
            service_try_credentials(service, slice_of(b->user));
        } else if (b->refusal) {
            free(TAKE_PTR(b->refusal));
            b->is_unproven = b->has_changed = has_excused = true;
        }
    }
    if (has_excused)
        tell_clients(service, NULL, true);
    belongings_settle(set);
}

const char *personal_find_refusal(Service *service, Slice user) {
    Digest owner = digest_of(user);
    const Belongings *b = belongings_find(&service->server.belongings, &owner);

    if (b && b->refusal && clock_now() - b->refused_at >= RETRIAL_TIME)
        service_try_credentials(service, user);
    return b ? b->refusal : NULL;
}

static void describe_tool(const Server *server, Slice tool, json_object *out) {
    const Rename *rename =
        renames_find(&server->config.renames, json_find(tool, "name")) ?: &(Rename){0};
    AUTO_FREE char *name = json_string_dup(json_find(tool, "name")),
                   *description = json_string_dup(json_find(tool, "description"));

    json_put_bytes(out, "name", slice_of(rename->name ?: name ?: ""));
    json_put_bytes(out, "description", slice_head(slice_of(rename->description ?: description ?: ""), DESCRIPTION_SHOWN_MAX));
    json_put_bool(out, "isWithheld",
                  name && pinning_withholds(CONTAINER_OF(server, Service, server), name));
}

/* The latest that the server has listed with the caller's credentials, for json_take_token(). */
static Slice find_tools(Service *service, const Caller *caller, bool *is_lacking) {
    const ServerConfig *config = &service->server.config;
    CLEANUP(credentials_clear) Credentials c = {0};
    /* What depends on a request's headers cannot be known here. */
    bool is_known = access_credentials(&config->access, caller, &c) == 0;

    belongings_lend(&service->server.belongings, config, caller->user, &c);
    credentials_finish(&c, caller, server_config_has_user_folders(config));
    *is_lacking = c.is_lacking;
    return json_items(json_find(is_known ? lazy_find_tools(service, &c) : SLICE_NONE, "tools"));
}

void service_explain_credentials(Service *service, const Caller *caller, json_object *out) {
    const char *refusal = personal_find_refusal(service, caller->user);
    bool is_lacking;
    Slice rest = find_tools(service, caller, &is_lacking);
    json_object *names = rest.data ? json_add_array(out, "toolNames") : NULL;

    json_put_text(out, "credentials",
                  slice_of(refusal      ? "refused"
                           : is_lacking ? "missing"
                                        : "given"));
    for (Slice tool; (tool = json_take_token(&rest)).data;) {
        AUTO_FREE char *name = json_string_dup(json_find(tool, "name"));

        if (name)
            json_append(names, json_object_new_string(name));
    }
}

void service_describe_for(Service *service, const Caller *caller, json_object *out) {
    ItemRules rules = access_rules_for(&service->server.config.access, caller, LIST_TOOLS);
    bool is_lacking;

    json_put_bytes(out, "refusal", slice_of(personal_find_refusal(service, caller->user)));

    Slice rest = find_tools(service, caller, &is_lacking);
    Digest owner = digest_of(caller->user);
    const Belongings *b = belongings_find(&service->server.belongings, &owner);

    /* A refusal that an outage has excused may have been the key's own. */
    if (b && b->is_unproven && !is_lacking && !health_is_failing(&service->server.health)) {
        service_try_credentials(service, caller->user);
        if (service_is_trying_credentials(service, caller->user))
            json_put_bool(out, "isStarting", true);
    }
    json_put_bool(out, "isTaken", b && b->are_taken);
    json_put_bool(out, "isLacking", is_lacking);

    json_object *tools = rest.data ? json_add_array(out, "tools") : NULL;
    for (Slice tool; json_length(tools) < TOOLS_SHOWN_MAX && (tool = json_take_token(&rest)).data;)
        if (item_rules_allow_item(&rules, LIST_TOOLS, tool))
            describe_tool(&service->server, tool, json_add_object(tools, NULL));
}

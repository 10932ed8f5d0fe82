#include "portal/pages/servers.h"

#include "base/log.h"
#include "job/db.h"
#include "pages/page.h"
#include "portal/http/browser.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/store/credentials.h"
#include "portal/store/people.h"
#include "portal/store/plan.h"
#include "portal/store/vault.h"
#include "protocol/http/form.h"
#include "protocol/link/portal-link.h"

#define TRIAL_TIME (20 * SECOND)

static json_object *ask_for_overview(const Visit *v, const char *pool) {
    json_object *request = pool_request("overview");

    json_put_string(request, "user", browser_user(v));
    json_put_string(request, "claims", person_claims(v->person));
    return pool_ask(pool, request);
}

static void describe_server(json_object *server) {
    Buffer url = {0};

    buffer_printf(&url, "%s/", plan.public_url);
    url_write_path(&url, json_get_bytes(server, "name"));
    url_write_path(&url, json_get_bytes(server, "path"));
    json_put_string(server, "ownUrl", scratch_take_buffer(&url));
    json_put_bool(server, "isPersonal", plan_find_server(json_get_string(server, "name")));
    json_put_int(server, "toolCount",
                 (int64_t)json_length(json_member(server, "tools", json_type_array)));
}

void servers_show(Visit *v) {
    json_object *servers = json_add_array(v->data, "servers");

    JSON_FOREACH(pool, pools_list(false)) {
        json_object *reply = ask_for_overview(v, json_object_get_string(pool));

        if (*json_get_string(reply, "error"))
            json_put_bool(v->data, "isIncomplete", true);
        JSON_FOREACH(server, json_member(reply, "servers", json_type_array)) {
            describe_server(server);
            json_append(servers, json_object_get(server));
        }
    }
    page_put_url(v->data,
                 scratch_printf("%s%s", plan.public_url, json_get_string(plan.all, "path")));
    visit_page(v, 200, "servers", "Your tools");
}

json_object *server_of_visit(Visit *v) {
    const char *name = visit_query(v, "name"), *meant = visit_query(v, "for");
    json_object *server = plan_find_server(name),
                *reply = server ? ask_for_overview(v, json_get_string(server, "pool")) : NULL;

    if (form_has(v->head.query, "for") && strcmp(meant, browser_user(v)) != 0) {
        visit_refuse(
            v, 403, "This link is for somebody else",
            "You are signed in as %s, and it was not made for you. Nothing has been changed.",
            browser_user(v));
        return NULL;
    }
    if (*json_get_string(reply, "error") || (server && vault_problem())) {
        visit_refuse(v, 503, "Not just now", "Credentials cannot be changed: %s.",
                     vault_problem() ?: "the server's pool does not answer");
        return NULL;
    }
    JSON_FOREACH(allowed, json_member(reply, "servers", json_type_array))
        if (strcmp(json_get_string(allowed, "name"), name) == 0) {
            json_put_bytes(v->data, "refusal", json_get_bytes(allowed, "refusal"));
            json_put_bool(v->data, "isFailing", json_get_bool(allowed, "isFailing"));
            return server;
        }
    visit_refuse(v, 404, "There is no such server",
                 "None of the servers that you may use has this name and needs credentials.");
    return NULL;
}

static bool is_saved(const Visit *v, json_object *server, json_object *field) {
    return credential_read(&(CredentialName){browser_user(v), json_get_string(server, "name"),
                                             json_get_string(field, "name")});
}

static void show(Visit *v, int status, json_object *server) {
    json_object *oauth = json_member(server, "oauth", json_type_object);
    bool has_any = credential_read_grant(browser_user(v), server),
         is_stalled = has_any && credential_is_stalled(browser_user(v), server),
         is_connected = has_any && !is_stalled;
    Buffer origin = {0};

    JSON_FOREACH(field, json_member(server, "fields", json_type_array)) {
        json_put_bool(field, "isSaved", is_saved(v, server, field));
        has_any |= json_get_bool(field, "isSaved");
    }
    if (oauth)
        url_write_origin(&origin, json_get_bytes(oauth, "url"));
    json_put_string(v->data, "server", json_get_string(server, "name"));
    json_put_string(v->data, "remote", scratch_take_buffer(&origin));
    json_share(v->data, "fields", json_member(server, "fields", json_type_array));
    json_put_bool(v->data, "hasFields",
                  json_length(json_member(server, "fields", json_type_array)) > 0);
    json_put_bool(v->data, "isConnected", is_connected);
    json_put_bool(v->data, "isStalled", is_stalled);
    if (slice_starts_with(json_get_bytes(server, "destination"), SLICE("http")))
        json_put_string(v->data, "destination", json_get_string(server, "destination"));
    json_put_bool(v->data, "hasAny", has_any);
    v->leads_away = oauth;
    visit_page(v, status, "server",
               scratch_printf("Your credentials for %s", json_get_string(server, "name")));
}

void server_show(Visit *v) {
    json_object *server = server_of_visit(v);

    if (server)
        show(v, 200, server);
}

/* The pool tries the server with them. A refusal needs no notice, since the page itself has it. */
static const char *await_trial(const Visit *v, json_object *server) {
    const char *name = json_get_string(server, "name"), *pool = json_get_string(server, "pool");
    json_object *request = pool_request("tried");

    json_put_string(request, "server", name);
    json_put_string(request, "user", browser_user(v));

    pool_ask_within(pool, request, TRIAL_TIME);
    JSON_FOREACH(shown, json_member(ask_for_overview(v, pool), "servers", json_type_array))
        if (strcmp(json_get_string(shown, "name"), name) == 0 &&
            (*json_get_string(shown, "refusal") || json_get_bool(shown, "isTaken")))
            return *json_get_string(shown, "refusal") ? NULL : "saved";
    return "untried";
}

void server_finish_change(Visit *v, json_object *server) {
    Buffer place = {0};

    publish_logins();
    buffer_printf(&place, PORTAL_SERVER_PAGE "?");
    form_add(&place, "name", json_get_string(server, "name"));
    form_add(&place, "done",
             publish_credentials_to(json_get_string(server, "pool"), false)
                 ? await_trial(v, server) ?: ""
                 : "later");
    browser_go(v, scratch_take_buffer(&place));
}

/* What is pasted often has a space or a line end on it. */
static const char *value_for(const Visit *v, json_object *field) {
    return scratch_take(
        slice_dup(slice_trim(slice_of(visit_secret_field(v, json_get_string(field, "name"))))));
}

void server_save(Visit *v) {
    json_object *server = server_of_visit(v),
                *fields = json_member(server, "fields", json_type_array);
    bool has_fault = false;

    if (!server)
        return;

    /* What is right is kept, since it cannot be put back into the form. */
    db_begin();
    JSON_FOREACH(field, fields) {
        const char *value = value_for(v, field);
        const char *fault =
            !*value && is_saved(v, server, field) ? NULL : credential_fault(field, value);

        json_put_string(field, "fault", fault);
        has_fault |= fault != NULL;
        if (*value && !fault)
            credential_save(&(CredentialName){browser_user(v), json_get_string(server, "name"),
                                              json_get_string(field, "name")},
                            value, 0);
    }
    db_commit();

    if (has_fault) {
        publish_all();
        show(v, 400, server);
        return;
    }
    log_info("%s has saved credentials for server \"%s\"", browser_user(v),
             json_get_string(server, "name"));
    server_finish_change(v, server);
}

/* It needs no leave to use the server, since that may be just what the person has lost. */
void server_forget(Visit *v) {
    if (credentials_remove(&(CredentialName){browser_user(v), visit_query(v, "name"), NULL}) > 0)
        log_info("%s has removed credentials for server \"%s\"", browser_user(v),
                 visit_query(v, "name"));
    browser_go(v, publish_all() ? "/account/access?done=forgotten" : "/account/access?done=later");
}

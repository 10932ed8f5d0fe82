#include "portal/pages/remote-account.h"

#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "base/strv.h"
#include "base/text.h"
#include "job/db.h"
#include "portal/http/browser.h"
#include "portal/pages/servers.h"
#include "portal/publish/accounts.h"
#include "portal/store/credentials.h"
#include "portal/store/people.h"
#include "portal/store/plan.h"
#include "portal/store/tickets.h"
#include "portal/store/vault.h"
#include "protocol/link/connect-link.h"
#include "web/fetch.h"

#define CALLBACK_PAGE "/account/callback"
#define DOCUMENT_PAGE "/oauth/client"
#define REGISTRATION "(client)"

/* An issuer that has forgotten the client never sends anyone back, so one is not used for long. */
#define REGISTRATION_SECONDS DAY_SECONDS

void remote_account_describe_client(Visit *v) {
    json_object *document = scratch_object();

    json_put_string(document, "client_id", plan_url_of(DOCUMENT_PAGE));
    json_put_string(document, "client_name", PACKAGE_NAME);
    json_put_string(document, "token_endpoint_auth_method", "none");
    json_put_strv(document, "redirect_uris", (char *[]){(char *)plan_url_of(CALLBACK_PAGE), NULL});
    json_put_strv(document, "grant_types", (char *[]){"authorization_code", "refresh_token", NULL});
    visit_json(v, 200, document);
}

static bool discover(const char *url, Protection *p, Buffer *problem) {
    char *headers[] = {"Content-Type: application/json",
                       "Accept: application/json, text/event-stream", NULL};
    CLEANUP(fetched_clear) Fetched refusal = {0};

    web_fetch(&(WebRequest){.url = url,
                            .headers = headers,
                            .body = SLICE("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}")},
              &refusal, problem);
    if (refusal.status == 0 ||
        !protection_discover(url, buffer_slice(&refusal.challenge), p, problem))
        return false;
    buffer_reset(problem);
    buffer_printf(problem, "it takes only tokens that are bound to a key (DPoP)");
    return !p->needs_dpop;
}

/* With no token yet. All people share one registration. NULL on failure. */
static json_object *prepare_grant(json_object *server, Buffer *problem) {
    CredentialName name = {CREDENTIAL_OF_PORTAL, json_get_string(server, "name"), REGISTRATION};
    json_object *oauth = json_member(server, "oauth", json_type_object);
    OAuthClient client = account_client_for(server);
    json_object *known =
        client.id ? NULL : scratch_json(json_parse(slice_of(credential_read(&name))));
    json_object *grant = json_get_int(known, "registered") > time(NULL) - REGISTRATION_SECONDS
                             ? known
                             : scratch_object();
    CLEANUP(protection_clear) Protection p = {0};

    if (!discover(json_get_string(oauth, "url"), &p, problem))
        return NULL;
    /* The issuer may not be able to reach us, so the document is the last choice. */
    if (!*json_get_string(p.issuer, "registration_endpoint") &&
        slice_is(plan.public.scheme, "https"))
        client.metadata_url = plan_url_of(DOCUMENT_PAGE);
    if (!grant_set_issuer(grant, &p, &client, problem) ||
        !grant_register(grant, &p, &client, plan_url_of(CALLBACK_PAGE), problem))
        return NULL;
    if (grant != known)
        json_put_int(grant, "registered", time(NULL));
    if (!client.id)
        credential_save(&name, scratch_json_text(grant), 0);

    grant_add_scopes(grant, *json_get_string(oauth, "scope") ? json_get_bytes(oauth, "scope")
                                                             : buffer_slice(&p.scopes));
    json_put_string(grant, "url", json_get_string(oauth, "url"));
    return grant;
}

static void explain(Visit *v, json_object *server, const Buffer *problem) {
    AUTO_STRV char **secrets = NULL;

    connect_list_url_secrets(json_get_string(json_member(server, "oauth", json_type_object), "url"),
                             &secrets);
    for (char **secret = secrets; problem->data && secret && *secret; secret++)
        text_mask(problem->data, problem->size, slice_of(*secret));
    log_warning("%s's account at server \"%s\" is not connected: %s", browser_user(v),
                json_get_string(server, "name"), buffer_string(problem));
    visit_refuse(v, 502, "Your account is not connected", "Signing in to %s has failed: %s.",
                 json_get_string(server, "name"), buffer_string(problem));
}

/* The ticket is the state, so only this person can finish what they have begun. */
static void send_away(Visit *v, json_object *server, json_object *grant) {
    json_object *visit = scratch_object();
    Authorization a = authorization_begin();
    Buffer url = {0};

    json_put_string(grant, "verifier", a.verifier.text);
    json_put_string(visit, "server", json_get_string(server, "name"));
    json_put_string(visit, "grant", vault_seal(scratch_json_text(grant), browser_user(v)));
    snprintf(a.state.text, sizeof a.state.text, "%s",
             ticket_issue(TICKET_REMOTE_VISIT, browser_user(v), visit));
    grant_write_authorization_url(&url, grant, &a);
    visit_redirect(v, scratch_take_buffer(&url));
}

void remote_account_begin(Visit *v) {
    json_object *server = server_of_visit(v), *grant;
    AUTO_BUFFER Buffer problem = {0};

    if (!server)
        return;
    if (!json_member(server, "oauth", json_type_object))
        visit_refuse(v, 404, "There is nothing to connect", "This server has no account of yours.");
    else if ((grant = prepare_grant(server, &problem)))
        send_away(v, server, grant);
    else
        explain(v, server, &problem);
}

static void keep(Visit *v, json_object *server, json_object *grant) {
    json_object_object_del(grant, "verifier");
    json_put_string(grant, "account", secret_make().text);

    /* The person may have been removed while the issuer was asked. */
    db_begin();
    if (person_find(browser_user(v)))
        account_save(browser_user(v), server, grant);
    db_commit();
    log_info("%s has connected an account at server \"%s\"", browser_user(v),
             json_get_string(server, "name"));
    server_finish_change(v, server);
}

void remote_account_finish(Visit *v) {
    const char *state = visit_query(v, "state");
    bool is_own = strcmp(json_get_string(ticket_find(TICKET_REMOTE_VISIT, state), "owner"),
                         browser_user(v)) == 0;
    json_object *visit = is_own ? ticket_take(TICKET_REMOTE_VISIT, state) : NULL,
                *server = plan_find_server(json_get_string(visit, "server"));
    json_object *grant = server && !vault_problem()
                             ? scratch_json(json_parse(slice_of(
                                   vault_open(json_get_string(visit, "grant"), browser_user(v)))))
                             : NULL;
    OAuthClient client = account_client_for(server);
    AUTO_BUFFER Buffer problem = {0};
    Authorization a = {0};

    if (!grant) {
        visit_refuse(
            v, 403, "Your account is not connected",
            "This sign-in has expired, or somebody else has begun it. Nothing has been changed.");
        return;
    }
    snprintf(a.verifier.text, sizeof a.verifier.text, "%s", json_get_string(grant, "verifier"));

    GrantResult result = grant_redeem(grant, &client, &a, v->head.query, &problem);
    if (result == GRANT_UNKNOWN_CLIENT)
        credentials_remove(
            &(CredentialName){CREDENTIAL_OF_PORTAL, json_get_string(server, "name"), NULL});
    if (result == GRANTED)
        keep(v, server, grant);
    else if (result == GRANT_ASK_AGAIN)
        send_away(v, server, grant);
    else
        explain(v, server, &problem);
}

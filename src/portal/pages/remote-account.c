#include "portal/pages/remote-account.h"

#include <stdio.h>
#include <time.h>

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/connect.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "lib/http-client/fetch.h"
#include "lib/json/json-writer.h"
#include "lib/oauth/scopes.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/own-credentials.h"
#include "portal/publish/accounts.h"
#include "portal/store/credentials.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"
#include "portal/store/tickets.h"
#include "portal/store/vault.h"

#define CALLBACK_PAGE "/account/callback"
#define DOCUMENT_PAGE "/oauth/client"
#define REGISTRATION "(client)"

/* An issuer that has forgotten the client never redirects back, so register again regularly. */
#define REGISTRATION_SECONDS DAY_SECONDS

void remote_account_describe_client(PortalRequest *req) {
    json_object *document = scratch_object();

    jtree_put_string(document, "client_id", portal_url_of(DOCUMENT_PAGE));
    jtree_put_string(document, "client_name", PACKAGE_NAME);
    jtree_put_string(document, "token_endpoint_auth_method", "none");
    jtree_put_strv(document, "redirect_uris",
                   (char *[]){(char *)portal_url_of(CALLBACK_PAGE), NULL});
    jtree_put_strv(document, "grant_types",
                   (char *[]){"authorization_code", "refresh_token", NULL});
    portal_request_json(req, 200, document);
}

static bool discover(const char *url, const OAuthClient *client, ResourceMetadata *p,
                     Buffer *problem) {
    char *headers[] = {"Content-Type: application/json",
                       "Accept: application/json, text/event-stream", NULL};
    CLEANUP(http_document_clear) HttpDocument refusal = {0};

    http_fetch(&(HttpClientRequest){.url = url,
                                    .headers = headers,
                                    .body = JSON_LITERAL({"jsonrpc":"2.0","id":1,"method":"ping"}),
                                                         .network = client->network},
                                    &refusal, problem);
    if (refusal.status == 0 ||
        !resource_metadata_discover(url, buffer_slice(&refusal.challenge), client, p, problem))
        return false;
    buffer_reset(problem);
    buffer_printf(problem, "it takes only tokens that are bound to a key (DPoP)");
    return !p->needs_dpop;
}

static const char *server_name(json_object *server) {
    return jtree_get_string(server, "name");
}

/* All people share one registration. Returns it as a grant with no scope, or else an empty one. */
static json_object *find_registration(json_object *server, const OAuthClient *client) {
    CredentialName name = {CREDENTIAL_OF_PORTAL, server_name(server), REGISTRATION};
    json_object *known =
        client->id ? NULL : scratch_json(jtree_parse(slice_of(credential_read(&name))));

    if (jtree_get_int(known, "registered") <= time(NULL) - REGISTRATION_SECONDS)
        jtree_put_int(known = scratch_object(), "registered", time(NULL));
    json_object_object_del(known, "scope");
    return known;
}

/* A further scope comes on top of those that the account has, which would otherwise be lost. */
static void choose_scopes(const PortalRequest *req, json_object *server, json_object *grant,
                          Slice named) {
    Slice configured = jtree_get_bytes(jtree_member(server, "oauth", json_type_object), "scope");
    json_object *earlier = credential_read_grant(browser_user(req), server);
    AUTO_BUFFER Buffer further = {0};

    scopes_add(&further, jtree_get_bytes(earlier, "furtherScope"));
    scopes_add(&further, jtree_get_bytes(req->data, "lackingScope"));
    jtree_put_bytes(grant, "furtherScope", buffer_slice(&further));
    grant_add_scopes(grant, configured.size > 0 ? configured : named);
    grant_add_scopes(grant, buffer_slice(&further));
}

/* Returns a grant with no token yet, or NULL on failure. */
static json_object *prepare_grant(const PortalRequest *req, json_object *server, Buffer *problem) {
    const char *url = jtree_get_string(jtree_member(server, "oauth", json_type_object), "url");
    OAuthClient client = account_client_for(server);
    json_object *grant = find_registration(server, &client);
    CLEANUP(resource_metadata_clear) ResourceMetadata p = {0};

    if (!discover(url, &client, &p, problem) || !grant_set_issuer(grant, &p, &client, problem))
        return NULL;
    /* The issuer may be unable to reach us, so the metadata document is the last resort. */
    if (!*jtree_get_string(p.issuer, "registration_endpoint") &&
        slice_is(portal_settings.public.scheme, "https"))
        client.metadata_url = portal_url_of(DOCUMENT_PAGE);
    json_object_object_del(grant, "furtherScope");
    choose_scopes(req, server, grant, buffer_slice(&p.scopes));
    if (!grant_register(grant, &p, &client, portal_url_of(CALLBACK_PAGE), problem))
        return NULL;
    if (!client.id)
        credential_save(&(CredentialName){CREDENTIAL_OF_PORTAL, server_name(server), REGISTRATION},
                        scratch_json_text(grant), 0);
    jtree_put_string(grant, "url", url);
    return grant;
}

static void explain(PortalRequest *req, json_object *server, const Buffer *problem) {
    AUTO_STRV char **secrets = NULL;

    connect_list_url_secrets(
        jtree_get_string(jtree_member(server, "oauth", json_type_object), "url"), &secrets);
    for (char **secret = secrets; problem->data && secret && *secret; secret++)
        text_mask(problem->data, problem->size, slice_of(*secret));
    log_warning("%s's account at server \"%s\" is not connected: %s", browser_user(req),
                server_name(server), buffer_string(problem));
    jtree_put_string(req->data, "again",
                     portal_path_of(page_with(PORTAL_SERVER_PAGE, "name", server_name(server))));
    if (strcmp(portal_request_query(req, "error"), "access_denied") == 0)
        portal_request_refuse(req, 403, "Your account is not connected",
                              "The sign-in to %s was cancelled, or the service has not allowed it. "
                              "Nothing has been changed.",
                              server_name(server));
    else
        portal_request_refuse(req, 502, "Your account is not connected",
                              "Signing in to %s has failed: %s.", server_name(server),
                              buffer_string(problem));
}

/* The ticket is the OAuth `state`, so only the person who began the flow can finish it. */
static void redirect_to_issuer(PortalRequest *req, json_object *server, json_object *grant) {
    json_object *request = scratch_object();
    OAuthClient client = account_client_for(server);
    Authorization a = authorization_begin();
    Buffer url = {0};

    jtree_put_string(grant, "verifier", a.verifier.text);
    jtree_put_string(request, "server", server_name(server));
    jtree_put_string(request, "grant", vault_seal(scratch_json_text(grant), browser_user(req)));
    snprintf(a.state.text, sizeof a.state.text, "%s",
             ticket_issue(TICKET_REMOTE_AUTHORIZATION, browser_user(req), request));
    grant_write_authorization_url(&url, grant, &client, &a);
    portal_request_redirect(req, scratch_take_buffer(&url));
}

void remote_account_begin(PortalRequest *req) {
    json_object *server = server_of_request(req), *grant;
    AUTO_BUFFER Buffer problem = {0};

    if (!server)
        return;
    if (!jtree_member(server, "oauth", json_type_object))
        portal_request_refuse(req, 404, "There is nothing to connect",
                              "This server has no account of yours.");
    else if ((grant = prepare_grant(req, server, &problem)))
        redirect_to_issuer(req, server, grant);
    else
        explain(req, server, &problem);
}

static void keep(PortalRequest *req, json_object *server, json_object *grant) {
    json_object_object_del(grant, "verifier");
    jtree_put_string(grant, "account", secret_make().text);

    /* The person may have been removed during the request to the issuer. */
    db_begin();
    if (person_find(browser_user(req)))
        account_save(browser_user(req), server, grant);
    db_commit();
    log_info("%s has connected an account at server \"%s\"", browser_user(req),
             server_name(server));
    server_finish_change(req, server);
}

void remote_account_finish(PortalRequest *req) {
    const char *state = portal_request_query(req, "state");
    bool is_own = strcmp(jtree_get_string(ticket_find(TICKET_REMOTE_AUTHORIZATION, state), "owner"),
                         browser_user(req)) == 0;
    json_object *request = is_own ? ticket_take(TICKET_REMOTE_AUTHORIZATION, state) : NULL,
                *server = portal_settings_find_server(jtree_get_string(request, "server"));
    json_object *grant =
        server && !vault_problem()
            ? scratch_json(jtree_parse(
                  slice_of(vault_open(jtree_get_string(request, "grant"), browser_user(req)))))
            : NULL;
    OAuthClient client = account_client_for(server);
    AUTO_BUFFER Buffer problem = {0};
    Authorization a = {0};

    if (!grant) {
        portal_request_refuse(
            req, 403, "Your account is not connected",
            "This sign-in has expired, or somebody else has begun it. Nothing has been changed.");
        return;
    }
    snprintf(a.verifier.text, sizeof a.verifier.text, "%s", jtree_get_string(grant, "verifier"));

    GrantResult result = grant_redeem(grant, &client, &a, req->head.query, &problem);
    if (result == GRANT_UNKNOWN_CLIENT)
        credentials_remove(&(CredentialName){CREDENTIAL_OF_PORTAL, server_name(server), NULL});
    if (result == GRANTED)
        keep(req, server, grant);
    else if (result == GRANT_ASK_AGAIN)
        redirect_to_issuer(req, server, grant);
    else
        explain(req, server, &problem);
}

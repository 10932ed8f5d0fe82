#include "portal/pages/own-credentials.h"

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "lib/http/form.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/overview.h"
#include "portal/publish/accounts.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/store/credentials.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"
#include "portal/store/vault.h"

json_object *server_of_request(PortalRequest *req) {
    const char *name = portal_request_query(req, "name"), *meant = portal_request_query(req, "for");
    json_object *server = portal_settings_find_server(name),
                *allowed = server
                               ? overview_find(req, jtree_get_string(server, "pool"), name, false)
                               : NULL;

    if (form_has(req->head.query, "for") && strcmp(meant, browser_user(req)) != 0) {
        portal_request_refuse(
            req, 403, "This link is for somebody else",
            "You are signed in as %s, and it was not made for you. Nothing has been changed.",
            person_label(browser_user(req)));
        return NULL;
    }
    if (jtree_get_bool(req->data, "isIncomplete") || (server && vault_problem())) {
        portal_request_refuse(req, 503, "Not just now", "Credentials cannot be changed: %s.",
                              vault_problem() ?: "the server's pool does not answer");
        return NULL;
    }
    if (allowed) {
        jtree_put_bytes(req->data, "refusal", jtree_get_bytes(allowed, "refusal"));
        jtree_put_bool(req->data, "isFailing", jtree_get_bool(allowed, "isFailing"));
        jtree_put_string(req->data, "lackingScope",
                         *portal_request_query(req, "scope")
                             ? portal_request_query(req, "scope")
                             : jtree_get_string(allowed, "lackingScope"));
        return server;
    }
    portal_request_refuse(
        req, 404, "There is no such server",
        "None of the servers that you may use has this name and needs credentials.");
    return NULL;
}

static bool is_saved(const PortalRequest *req, json_object *server, json_object *field) {
    return credential_read(&(CredentialName){browser_user(req), jtree_get_string(server, "name"),
                                             jtree_get_string(field, "name")});
}

static void show(PortalRequest *req, int status, json_object *server) {
    json_object *oauth = jtree_member(server, "oauth", json_type_object);
    bool has_any = credential_read_grant(browser_user(req), server),
         is_stalled = has_any && credential_is_stalled(browser_user(req), server),
         is_connected = has_any && !is_stalled;
    Buffer origin = {0};

    JTREE_FOREACH(field, jtree_member(server, "fields", json_type_array)) {
        jtree_put_bool(field, "isSaved", is_saved(req, server, field));
        has_any |= jtree_get_bool(field, "isSaved");
    }
    if (oauth)
        url_write_origin(&origin, jtree_get_bytes(oauth, "url"));
    jtree_put_string(req->data, "server", jtree_get_string(server, "name"));
    jtree_put_string(req->data, "remote", scratch_take_buffer(&origin));
    jtree_share(req->data, "fields", jtree_member(server, "fields", json_type_array));
    jtree_put_bool(req->data, "hasFields",
                   jtree_length(jtree_member(server, "fields", json_type_array)) > 0);
    jtree_put_bool(req->data, "isConnected", is_connected);
    jtree_put_bool(req->data, "isStalled", is_stalled);
    const char *destination = jtree_get_string(server, "destination");
    if (MATCHES_ANY(destination, "http*"))
        jtree_put_bytes(req->data, "destination", (Slice){destination, strcspn(destination, " ")});
    jtree_put_bool(req->data, "hasAny", has_any);
    req->redirects_off_site = oauth;
    portal_request_page(
        req, status, "credentials",
        scratch_printf("Your credentials for %s", jtree_get_string(server, "name")));
}

void server_show(PortalRequest *req) {
    json_object *server = server_of_request(req);

    if (server)
        show(req, 200, server);
}

void server_finish_change(PortalRequest *req, json_object *server) {
    const char *name = jtree_get_string(server, "name"), *pool = jtree_get_string(server, "pool"),
               *page = page_with(PORTAL_SERVER_PAGE, "name", name);

    publish_logins();
    if (!publish_credentials_to(pool, false)) {
        form_finish(req, page, false, scratch_printf("Your credentials for %s are saved.", name));
        return;
    }
    pool_try_credentials(server, browser_user(req), true);

    json_object *tried = overview_find(req, pool, name, false);
    /* The page itself shows a refusal. */
    if (*jtree_get_string(tried, "refusal"))
        browser_return_to(req, page);
    else
        form_finish(
            req, page, true,
            scratch_printf("Saved. %s %s.", name,
                           jtree_get_bool(tried, "isTaken")
                               ? "has started with your credentials, and has listed its tools"
                               : "could not be tried with your credentials just now"));
}

/* Pasted values often have stray spaces or newlines. */
static const char *value_for(const PortalRequest *req, json_object *field) {
    return scratch_take(slice_dup(
        slice_trim(slice_of(portal_request_secret_field(req, jtree_get_string(field, "name"))))));
}

void server_save(PortalRequest *req) {
    json_object *server = server_of_request(req),
                *fields = jtree_member(server, "fields", json_type_array);

    if (!server)
        return;

    /* Valid fields are saved even if others are not: secrets cannot be put back in the form. */
    db_begin();
    JTREE_FOREACH(field, fields) {
        const char *value = value_for(req, field);
        const char *fault =
            !*value && is_saved(req, server, field) ? NULL : credential_fault(field, value);

        jtree_share(field, "fault", form_fault(req, jtree_get_string(field, "name"), fault));
        if (*value && !fault)
            credential_save(&(CredentialName){browser_user(req), jtree_get_string(server, "name"),
                                              jtree_get_string(field, "name")},
                            value, 0);
    }
    db_commit();

    if (form_has_fault(req)) {
        publish_all();
        show(req, 400, server);
        return;
    }
    log_info("%s has saved credentials for server \"%s\"", browser_user(req),
             jtree_get_string(server, "name"));
    server_finish_change(req, server);
}

/* Does not require access to the server, since the person may have just lost that. */
void server_forget(PortalRequest *req) {
    const char *name = portal_request_query(req, "name");

    if (!form_confirm(req, scratch_printf("Remove your credentials for %s?", name), "Remove",
                      "Your assistant cannot use that server until you set it up again."))
        return;

    json_object *accounts = *name ? accounts_collect(browser_user(req), name) : NULL;

    if (credentials_remove(&(CredentialName){browser_user(req), name, NULL}) > 0)
        log_info("%s has removed credentials for server \"%s\"", browser_user(req), name);

    bool is_published = publish_all();
    form_finish(req, "/account/access", is_published,
                scratch_printf("Your credentials for %s are removed%s.", name,
                               accounts_revoke(browser_user(req), accounts)
                                   ? " here, but the service has not confirmed that it has revoked "
                                     "the relay's access. You can do that in your account's "
                                     "settings there"
                                   : ""));
}

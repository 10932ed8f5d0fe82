#include "portal/pages/access.h"

#include "lib/auth/token-limits.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/overview.h"
#include "portal/publish/pools.h"
#include "portal/publish/publish.h"
#include "portal/publish/uses.h"
#include "portal/store/credentials.h"
#include "portal/store/grants.h"
#include "portal/store/people.h"

#define LABEL_CHARACTERS_MAX 100
#define DAYS_MAX 3650

static void put_list(json_object *data, const char *key, const char *flag, json_object *rows) {
    JTREE_FOREACH(row, rows) {
        Buffer limits = {0};

        token_limits_explain(&limits, jtree_get_bytes(row, "limits"));
        jtree_put_string(row, "only", scratch_take_buffer(&limits));
    }
    jtree_share(data, key, rows);
    jtree_put_bool(data, flag, jtree_length(rows) > 0);
}

void access_describe(json_object *data, const char *owner, json_object *identity) {
    json_object *apps = grants_list(owner, false), *tokens = grants_list(owner, true);

    uses_add_latest(apps);
    uses_add_latest(tokens);
    put_list(data, "apps", "hasApps", apps);
    put_list(data, "tokens", "hasTokens", tokens);
    put_list(data, "hostTokens", "hasHostTokens",
             jtree_member(identity, "tokens", json_type_array));
}

static void show(PortalRequest *req, int status) {
    json_object *stored = jtree_add_array(req->data, "stored");
    const char *last = NULL;

    JTREE_FOREACH(credential, credentials_list(browser_user(req))) {
        if (!last || strcmp(last, jtree_get_string(credential, "server")) != 0)
            jtree_append(stored, json_object_get(credential));
        last = jtree_get_string(credential, "server");
    }
    jtree_put_bool(req->data, "hasStored", last);
    jtree_put_string(req->data, "revokeAt", "/account/revoke");
    access_describe(req->data, browser_user(req), front_identify(browser_user(req)));
    jtree_put_string(req->data, "url", portal_settings_main_url());
    jtree_put_bool(
        req->data,
        scratch_printf("lasts.%s", req->is_post ? portal_request_field(req, "days") : "90"), true);
    portal_request_page(req, status, "access", "Apps and tokens");
}

void access_show(PortalRequest *req) {
    show(req, 200);
}

/* A field of nothing but commas gives an empty glob, which is refused, and not no limit. */
static void split_globs(const char *field, char ***globs) {
    const char *text = field;
    int r = 0;

    for (size_t size; r == 0 && *(text += strspn(text, ", ")); text += size)
        r = strv_push(globs, (Slice){text, size = strcspn(text, ", ")});
    if (r < 0 || (!*globs && strchr(field, ',') && strv_push(globs, SLICE("")) < 0))
        db_fatal("out of memory");
}

/* Returns the first glob that fits none of the person's servers, or NULL. */
static const char *find_stray(PortalRequest *req, char *const *globs) {
    json_object *servers = globs ? overview_list(req, false) : NULL;

    for (; globs && *globs && !jtree_get_bool(req->data, "isIncomplete"); globs++) {
        bool fits = false;

        JTREE_FOREACH(server, servers)
            fits |= MATCHES_ANY(jtree_get_string(server, "name"), *globs);
        if (!fits)
            return *globs;
    }
    return NULL;
}

/* Returns NULL, with the fault in the page's data, if they cannot be taken. */
static const char *take_limits(PortalRequest *req) {
    AUTO_STRV char **servers = NULL, **tools = NULL;
    AUTO_BUFFER Buffer limits = {0};

    /* A value that is no text must be refused, and not pass for no limit. */
    split_globs(portal_request_secret_field(req, "servers"), &servers);
    split_globs(portal_request_secret_field(req, "tools"), &tools);

    const char *fault =
        token_limits_write(&limits, servers, tools, *portal_request_field(req, "readOnly"));
    const char *stray = fault ? NULL : find_stray(req, servers);
    form_fault(req, "servers",
               fault   ? scratch_printf("Servers and tools %s.", fault)
               : stray ? scratch_printf("None of your servers is named %s.", stray)
                       : NULL);
    return fault || stray ? NULL : scratch_take_buffer(&limits);
}

void access_add_token(PortalRequest *req) {
    const char *label = portal_request_trimmed_field(req, "label"), *token = NULL;
    json_object *shown = scratch_object();
    uint64_t days;

    if (!decimal_parse(slice_of(portal_request_field(req, "days")), &days) || days > DAYS_MAX)
        days = 90;
    if (!*label || text_count_characters(slice_of(label)) > LABEL_CHARACTERS_MAX)
        form_fault(
            req, "label",
            scratch_printf("Say what it is for, in up to %d characters.", LABEL_CHARACTERS_MAX));

    const char *limits = take_limits(req);
    if (!form_has_fault(req) && !(token = grant_add_personal(browser_user(req), label, limits,
                                                             (int64_t)days * DAY_SECONDS)))
        form_fault(req, "label",
                   scratch_printf("You have %d tokens. Revoke one first.", PERSONAL_TOKENS_MAX));
    if (!token) {
        show(req, 400);
        return;
    }
    jtree_put_string(shown, "newToken", token);
    jtree_put_string(shown, "newLabel", label);
    jtree_put_string(shown, "caution", publish_logins() ? NULL : NOTICE_LATER);
    form_finish_with(req, "/account/access", shown);
}

void access_revoke_for(PortalRequest *req, const char *owner) {
    json_object *grant = grant_find(owner, portal_request_field(req, "id"));
    bool is_own = strcmp(owner, browser_user(req)) == 0,
         is_app = *jtree_get_string(grant, "client");
    const char *what =
        scratch_printf("%s “%s”%s%s", is_app ? "app" : "token", jtree_get_string(grant, "label"),
                       is_own ? "" : " of ", is_own ? "" : person_label(owner));

    if (!grant) {
        form_finish(req, NULL, publish_logins(), "That has been revoked already.");
    } else if (form_confirm(
                   req, scratch_printf("Revoke the %s?", what), "Revoke",
                   is_app ? "It loses its access at once, and must be approved again."
                          : "Whatever uses it stops working at once. This cannot be undone.")) {
        grant_revoke(owner, jtree_get_string(grant, "id"),
                     is_own ? "by its owner" : scratch_printf("by %s", browser_user(req)));
        form_finish(req, NULL, publish_logins(), scratch_printf("The %s is revoked.", what));
    }
}

void access_revoke(PortalRequest *req) {
    access_revoke_for(req, browser_user(req));
}

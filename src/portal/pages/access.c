#include "portal/pages/access.h"

#include "base/text.h"
#include "portal/http/browser.h"
#include "portal/publish/publish.h"
#include "portal/store/credentials.h"
#include "portal/store/grants.h"

#define LABEL_SIZE_MAX 100
#define DAYS_MAX 3650

void access_describe(json_object *data, const char *owner) {
    json_object *apps = grants_list(owner, false), *tokens = grants_list(owner, true);

    json_share(data, "apps", apps);
    json_share(data, "tokens", tokens);
    json_put_bool(data, "hasApps", json_length(apps) > 0);
    json_put_bool(data, "hasTokens", json_length(tokens) > 0);
}

static void show(Visit *v, int status) {
    json_object *stored = json_add_array(v->data, "stored");
    const char *last = NULL;

    JSON_FOREACH(credential, credentials_list(browser_user(v))) {
        if (!last || strcmp(last, json_get_string(credential, "server")) != 0)
            json_append(stored, json_object_get(credential));
        last = json_get_string(credential, "server");
    }
    json_put_bool(v->data, "hasStored", last);
    json_put_string(v->data, "revokeAt", "/account/revoke");
    access_describe(v->data, browser_user(v));
    visit_page(v, status, "access", "Apps and tokens");
}

void access_show(Visit *v) {
    show(v, 200);
}

void access_add_token(Visit *v) {
    const char *label = scratch_take(slice_dup(slice_trim(slice_of(visit_field(v, "label"))))),
               *token = NULL;
    uint64_t days;

    if (!decimal_parse(slice_of(visit_field(v, "days")), &days) || days > DAYS_MAX)
        days = 90;
    if (!*label || strlen(label) > LABEL_SIZE_MAX)
        json_put_string(
            v->data, "labelFault",
            scratch_printf("Say what it is for, in up to %d characters.", LABEL_SIZE_MAX));
    else if (!(token = grant_add_personal(browser_user(v), label, (int64_t)days * DAY_SECONDS)))
        json_put_string(
            v->data, "labelFault",
            scratch_printf("You have %d tokens. Revoke one first.", PERSONAL_TOKENS_MAX));
    publish_logins();
    json_put_string(v->data, "newToken", token);
    show(v, token ? 200 : 400);
}

void access_revoke(Visit *v) {
    grant_revoke(browser_user(v), visit_field(v, "id"), "by its owner");
    publish_logins();
    browser_go(v, "/account/access?done=revoked");
}

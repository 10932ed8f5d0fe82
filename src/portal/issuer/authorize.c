#include "portal/issuer/authorize.h"

#include "base/text.h"
#include "portal/http/browser.h"
#include "portal/issuer/client.h"
#include "portal/sign/sign-in.h"
#include "portal/store/tickets.h"
#include "protocol/http/form.h"
#include "protocol/http/redirect.h"

#define STATE_SIZE_MAX 2048
#define SCOPE_SIZE_MAX 512
#define RESOURCE_SIZE_MAX 512
#define CHALLENGE_SIZE 43

const char *authorize_audience_for(const char *resource) {
    Url url;

    if (!*resource)
        return plan.public_url;
    if (strlen(resource) > RESOURCE_SIZE_MAX ||
        !url_parse(url_without_query(slice_of(resource)), &url) ||
        !url_same_origin(&url, &plan.public) || !slice_eat(&url.path, plan.public.path))
        return NULL;
    while (url.path.size > 0 && url.path.data[url.path.size - 1] == '/')
        url.path.size--;
    return url.path.size == 0 || url.path.data[0] == '/'
               ? scratch_printf("%s%.*s", plan.public_url, SLICE_ARGS(url.path))
               : NULL;
}

/* `request` has the "redirectUri" and the "state". The description may be NULL. */
static const char *answer_url(json_object *request, const char *key, const char *value,
                              const char *description) {
    Buffer url = {0};

    form_begin_query(&url, json_get_string(request, "redirectUri"));
    form_add(&url, key, value);
    form_add(&url, "error_description", description);
    form_add(&url, "state", json_get_string(request, "state"));
    form_add(&url, "iss", plan.public_url);
    return scratch_take_buffer(&url);
}

static const char *find_redirect_uri(json_object *client, const Visit *v) {
    json_object *uris = json_member(client, "redirectUris", json_type_array);
    const char *given = visit_query(v, "redirect_uri");

    JSON_FOREACH(item, uris) {
        const char *uri = json_object_get_string(item);
        const char *wanted =
            !form_has(v->head.query, "redirect_uri") && json_length(uris) == 1 ? uri : given;

        if (redirect_uri_matches(uri, wanted))
            return wanted;
    }
    return NULL;
}

static const char *find_mistake(const Visit *v, const char **error) {
    const char *challenge = visit_query(v, "code_challenge");
    AUTO_BUFFER Buffer hash = {0};

    *error = "unsupported_response_type";
    if (strcmp(visit_query(v, "response_type"), "code") != 0)
        return "response_type must be code";
    *error = "invalid_target";
    if (!authorize_audience_for(visit_query(v, "resource")) ||
        (form_has(v->head.query, "resource") && !scratch_take(form_get(v->head.query, "resource"))))
        return scratch_printf("resource must be %s, or one URL below it", plan.public_url);
    *error = "invalid_request";
    if (strcmp(visit_query(v, "code_challenge_method"), "S256") != 0 ||
        strlen(challenge) != CHALLENGE_SIZE ||
        !base64_decode(slice_of(challenge), BASE64_URL, &hash))
        return "PKCE is needed, with S256";
    if (strlen(visit_query(v, "state")) > STATE_SIZE_MAX ||
        strlen(visit_query(v, "scope")) > SCOPE_SIZE_MAX)
        return "state or scope is too long";
    return NULL;
}

/* Anyone can register any URI, so nobody is sent off this computer without a word (RFC 9700). */
static void refuse_request(Visit *v, json_object *request, const char *error, const char *mistake) {
    const char *url = answer_url(request, "error", error, mistake);

    if (redirect_uri_is_loopback(json_get_string(request, "redirectUri"))) {
        visit_redirect(v, url);
        return;
    }
    json_put_string(v->data, "back", url);
    json_put_string(v->data, "destination", json_get_string(request, "destination"));
    visit_refuse(v, 400, "This app cannot connect", "Its request has a mistake: %s (%s).", mistake,
                 error);
}

static json_object *describe_request(const Visit *v, json_object *client,
                                     const char *redirect_uri) {
    json_object *request = scratch_object();
    Buffer destination = {0};

    redirect_uri_write_destination(&destination, redirect_uri);
    json_put_string(request, "client", json_get_string(client, "id"));
    json_put_string(request, "label", json_get_string(client, "name"));
    json_put_string(request, "redirectUri", redirect_uri);
    json_put_string(request, "destination", scratch_take_buffer(&destination));
    json_put_bytes(request, "state", slice_head(slice_of(visit_query(v, "state")), STATE_SIZE_MAX));
    json_put_string(request, "scope", visit_query(v, "scope"));
    json_put_string(request, "challenge", visit_query(v, "code_challenge"));
    json_put_string(request, "audience", authorize_audience_for(visit_query(v, "resource")));
    return request;
}

static void ask_for_consent(Visit *v, json_object *request) {
    const char *id = json_get_string(request, "client"),
               *uri = json_get_string(request, "redirectUri");
    Buffer origin = {0};

    if (client_has_document(id))
        url_write_origin(&origin, slice_of(id));
    json_put_string(v->data, "publisher", scratch_take_buffer(&origin));
    json_put_string(v->data, "ticket", ticket_issue(TICKET_CONSENT, browser_user(v), request));
    json_put_bool(v->data, "isLocal",
                  redirect_uri_is_loopback(uri) || strncmp(uri, "https:", 6) != 0);
    json_share(v->data, "request", request);
    json_put_bool(v->data, "isNarrow", true);
    v->leads_away = true;
    visit_page(v, 200, "consent", "Let this app use your tools?");
}

void authorize_show(Visit *v) {
    const char *id = visit_query(v, "client_id"), *problem, *error, *mistake, *redirect_uri;

    /* So no stranger can make us fetch anything. */
    if (!v->person && client_has_document(id) && !client_id_fault(id)) {
        sign_in_ask(v);
        return;
    }

    json_object *client = client_find(id, &problem);
    if (!client || !(redirect_uri = find_redirect_uri(client, v))) {
        visit_refuse(
            v, 400, "This app cannot connect", "The app is refused, since %s.",
            client ? "it wants you sent to an address that it has not registered (redirect_uri)"
                   : problem);
        return;
    }

    json_object *request = describe_request(v, client, redirect_uri);
    if ((mistake = find_mistake(v, &error)))
        refuse_request(v, request, error, mistake);
    else if (v->person)
        ask_for_consent(v, request);
    else
        sign_in_ask(v);
}

void authorize_take(Visit *v) {
    json_object *request = ticket_take(TICKET_CONSENT, visit_field(v, "ticket"));

    if (strcmp(json_get_string(request, "owner"), browser_user(v)) != 0) {
        visit_refuse(
            v, 400, "This request is over",
            "It has been answered, or has expired. Go back to the app, and connect again.");
    } else if (form_has(buffer_slice(&v->body), "deny")) {
        visit_redirect(v, answer_url(request, "error", "access_denied", "the person has said no"));
    } else {
        client_note_use(json_get_string(request, "client"));
        visit_redirect(v, answer_url(request, "code",
                                     ticket_issue(TICKET_CODE, browser_user(v), request), NULL));
    }
}

#include "portal/http/browser.h"

#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/base/secret.h"
#include "lib/db/db.h"
#include "lib/http/redirect.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"
#include "portal/store/tickets.h"

#define COOKIE "mcp-relay"
#define BROWSER_COOKIE "mcp-relay-browser"
#define KNOWN_COOKIE "mcp-relay-known"

static const char *form_token_for(const char *cookie) {
    return scratch_hash(scratch_printf("form\n%s", cookie));
}

void browser_recognize(PortalRequest *req) {
    const char *cookie = portal_request_cookie(req, COOKIE);
    json_object *ticket = *cookie ? ticket_find(TICKET_SIGN_IN, cookie) : NULL;
    json_object *person = ticket ? person_find(jtree_get_string(ticket, "owner")) : NULL;

    req->browser = portal_request_cookie(req, BROWSER_COOKIE);
    if (!*req->browser)
        portal_request_set_cookie(req, BROWSER_COOKIE,
                                  req->browser = scratch_printf("%s", secret_make().text), 0);
    req->person = person_must_sign_in(person) || person_is_suspended(person) ? NULL : person;
    jtree_share(req->data, "me", req->person);
    jtree_put_string(req->data, "csrf", form_token_for(req->browser));
}

/* On loopback, both "localhost" and "127.0.0.1" are our origin. */
static bool is_own_origin(const RequestHead *head) {
    Url origin, own = {.scheme = head->scheme};

    return url_parse(head->origin, &origin) &&
           (url_same_origin(&origin, &portal_settings.public) ||
            (authority_parse(head->host, &own.authority) && authority_is_loopback(&own.authority) &&
             url_same_origin(&origin, &own)));
}

bool browser_check_csrf(const PortalRequest *req) {
    const char *cookie = portal_request_cookie(req, BROWSER_COOKIE);
    Digest wanted = digest_of(slice_of(form_token_for(cookie))),
           given = digest_of(slice_of(portal_request_field(req, "csrf")));

    return *cookie && digest_equal(&wanted, &given) &&
           (!req->head.origin.data || is_own_origin(&req->head));
}

void browser_sign_in(PortalRequest *req, const char *name) {
    db_begin();
    ticket_take(TICKET_SIGN_IN, portal_request_cookie(req, COOKIE));
    portal_request_set_cookie(req, COOKIE, ticket_issue(TICKET_SIGN_IN, name, NULL),
                              ticket_lifetime(TICKET_SIGN_IN));
    db_commit();

    req->person = person_find(name);

    const char *email = jtree_get_string(req->person, "email");
    log_info("%s has signed in, from %.*s%s%s", name, SLICE_ARGS(req->head.remote_address),
             *email ? ", as " : "", email);
}

void browser_sign_out(PortalRequest *req) {
    ticket_take(TICKET_SIGN_IN, portal_request_cookie(req, COOKIE));
    portal_request_set_cookie(req, COOKIE, NULL, 0);
    req->person = NULL;
}

const char *browser_known_as(const PortalRequest *req, const char *name) {
    const char *cookie = portal_request_cookie(req, KNOWN_COOKIE);

    return *name && strcmp(jtree_get_string(ticket_find(TICKET_KNOWN_BROWSER, cookie), "owner"),
                           name) == 0
               ? cookie
               : NULL;
}

void browser_remember(PortalRequest *req, const char *name) {
    if (!browser_known_as(req, name))
        portal_request_set_cookie(req, KNOWN_COOKIE, ticket_issue(TICKET_KNOWN_BROWSER, name, NULL),
                                  ticket_lifetime(TICKET_KNOWN_BROWSER));
}

const char *browser_return_path(const PortalRequest *req) {
    return scratch_printf("%.*s%s%.*s", SLICE_ARGS(req->path), req->head.query.size > 0 ? "?" : "",
                          SLICE_ARGS(req->head.query));
}

void browser_return_to(PortalRequest *req, const char *return_path) {
    portal_request_redirect(req,
                            portal_path_of(redirect_is_own_path(return_path) ? return_path : "/"));
}

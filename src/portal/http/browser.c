#include "portal/http/browser.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/secret.h"
#include "job/db.h"
#include "portal/store/people.h"
#include "portal/store/plan.h"
#include "portal/store/tickets.h"
#include "protocol/http/redirect.h"

#define COOKIE "mcp-relay"
#define KNOWN_COOKIE "mcp-relay-known"

static const char *form_token_for(const char *cookie) {
    return scratch_hash(scratch_printf("form\n%s", cookie));
}

void browser_recognize(Visit *v) {
    const char *cookie = visit_cookie(v, COOKIE);
    json_object *ticket = *cookie ? ticket_find(TICKET_SIGN_IN, cookie) : NULL;
    json_object *person = ticket ? person_find(json_get_string(ticket, "owner")) : NULL;

    if (!*cookie)
        visit_set_cookie(v, COOKIE, cookie = scratch_printf("%s", secret_make().text), 0);
    v->person = person_has_lapsed(person) ? NULL : person;
    json_share(v->data, "me", v->person);
    json_put_string(v->data, "csrf", form_token_for(cookie));
}

/* On loopback, "localhost" and "127.0.0.1" both lead here. */
static bool is_own_origin(const Head *head) {
    Url origin, own = {.scheme = head->scheme};

    return url_parse(head->origin, &origin) &&
           (url_same_origin(&origin, &plan.public) ||
            (authority_parse(head->host, &own.authority) && authority_is_loopback(&own.authority) &&
             url_same_origin(&origin, &own)));
}

bool browser_has_sent_form(const Visit *v) {
    const char *cookie = visit_cookie(v, COOKIE);
    Digest wanted = digest_of(slice_of(form_token_for(cookie))),
           given = digest_of(slice_of(visit_field(v, "csrf")));

    return *cookie && digest_equal(&wanted, &given) &&
           (!v->head.origin.data || is_own_origin(&v->head));
}

void browser_sign_in(Visit *v, const char *name) {
    db_begin();
    ticket_take(TICKET_SIGN_IN, visit_cookie(v, COOKIE));
    visit_set_cookie(v, COOKIE, ticket_issue(TICKET_SIGN_IN, name, NULL),
                     ticket_lifetime(TICKET_SIGN_IN));
    db_commit();
    log_info("%s has signed in, from %.*s", name, SLICE_ARGS(v->head.remote_address));
}

void browser_sign_out(Visit *v) {
    ticket_take(TICKET_SIGN_IN, visit_cookie(v, COOKIE));
    visit_set_cookie(v, COOKIE, NULL, 0);
}

const char *browser_known_as(const Visit *v, const char *name) {
    const char *cookie = visit_cookie(v, KNOWN_COOKIE);

    return *name && strcmp(json_get_string(ticket_find(TICKET_KNOWN_BROWSER, cookie), "owner"),
                           name) == 0
               ? cookie
               : NULL;
}

void browser_remember(Visit *v, const char *name) {
    if (!browser_known_as(v, name))
        visit_set_cookie(v, KNOWN_COOKIE, ticket_issue(TICKET_KNOWN_BROWSER, name, NULL),
                         ticket_lifetime(TICKET_KNOWN_BROWSER));
}

const char *browser_place(const Visit *v) {
    return scratch_printf("%.*s%s%.*s", SLICE_ARGS(v->path), v->head.query.size > 0 ? "?" : "",
                          SLICE_ARGS(v->head.query));
}

void browser_go(Visit *v, const char *place) {
    visit_redirect(v, plan_path_of(redirect_is_own_place(place) ? place : "/"));
}

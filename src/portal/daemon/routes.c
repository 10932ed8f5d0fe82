#include "portal/daemon/routes.h"

#include "lib/base/strv.h"
#include "lib/contract/edge.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/submission.h"
#include "portal/issuer/authorize.h"
#include "portal/issuer/client.h"
#include "portal/issuer/token.h"
#include "portal/pages/access.h"
#include "portal/pages/addition-form.h"
#include "portal/pages/additions.h"
#include "portal/pages/admin-people.h"
#include "portal/pages/admin-person.h"
#include "portal/pages/admin-servers.h"
#include "portal/pages/admin-sessions.h"
#include "portal/pages/admin-tools.h"
#include "portal/pages/approvals.h"
#include "portal/pages/calls.h"
#include "portal/pages/own-credentials.h"
#include "portal/pages/own-tools.h"
#include "portal/pages/remote-account.h"
#include "portal/pages/usage.h"
#include "portal/sign-in/provider-sign-in.h"
#include "portal/sign-in/sign-in.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"

typedef enum Audience {
    FOR_CLIENTS, /* ignores cookies, and answers in JSON */
    FOR_ANYONE,
    FOR_PEOPLE,
    FOR_ADDERS, /* those in addServers */
    FOR_ADMINISTRATORS,
} Audience;

typedef struct PortalRoute {
    const char *path;
    Audience audience;
    void (*get)(PortalRequest *req), (*post)(PortalRequest *req);
    const char *tab; /* the navigation tab to highlight */
} PortalRoute;

/* nginx/location.conf passes on only the portal's root, and these four directories. */
static const PortalRoute routes[] = {
    {"", FOR_PEOPLE, own_servers_show, NULL, "onTools"},
    {"/oauth/authorize", FOR_ANYONE, authorize_show, NULL, NULL},
    {"/oauth/consent", FOR_PEOPLE, NULL, authorize_take, NULL},
    {"/oauth/register", FOR_CLIENTS, NULL, client_register, NULL},
    {"/oauth/token", FOR_CLIENTS, NULL, token_serve, NULL},
    {"/oauth/revoke", FOR_CLIENTS, NULL, token_revoke, NULL},
    {"/oauth/client", FOR_CLIENTS, remote_account_describe_client, NULL, NULL},
    {"/sign/in", FOR_ANYONE, sign_in_show, sign_in_take, NULL},
    {"/sign/out", FOR_ANYONE, sign_out_show, sign_out_take, NULL},
    {"/sign/invitation", FOR_ANYONE, invitation_show, invitation_take, NULL},
    {"/sign/provider", FOR_ANYONE, sign_in_at_provider, NULL, NULL},
    {"/sign/callback", FOR_ANYONE, provider_finish, NULL, NULL},
    {"/account/switches", FOR_PEOPLE, NULL, own_servers_switch, "onTools"},
    {"/account/switch", FOR_PEOPLE, NULL, own_server_switch, "onTools"},
    {"/account/tools", FOR_PEOPLE, own_tools_show, own_tools_switch, "onTools"},
    {PORTAL_SERVER_PAGE, FOR_PEOPLE, server_show, server_save, "onTools"},
    {"/account/forget", FOR_PEOPLE, NULL, server_forget, "onTools"},
    {"/account/connect", FOR_PEOPLE, NULL, remote_account_begin, "onTools"},
    {"/account/callback", FOR_PEOPLE, remote_account_finish, NULL, "onTools"},
    {"/account/access", FOR_PEOPLE, access_show, access_add_token, "onAccess"},
    {"/account/revoke", FOR_PEOPLE, NULL, access_revoke, "onAccess"},
    {"/account/usage", FOR_PEOPLE, usage_show_own, NULL, "onUsage"},
    {"/account/approvals", FOR_PEOPLE, approvals_show, NULL, "onApprovals"},
    {PORTAL_APPROVAL_PAGE, FOR_PEOPLE, approval_show, approval_decide, "onApprovals"},
    {"/account/calls", FOR_PEOPLE, calls_show, NULL, "onCalls"},
    {"/account/call", FOR_PEOPLE, call_show, NULL, "onCalls"},
    {"/account/password", FOR_PEOPLE, password_show, password_take, "onPassword"},
    {"/account/additions", FOR_ADDERS, additions_show, NULL, "onAdditions"},
    {"/account/add", FOR_ADDERS, addition_form_show, addition_form_take, "onAdditions"},
    {"/account/addition", FOR_ADDERS, addition_show, addition_change, "onAdditions"},
    {"/account/progress", FOR_ADDERS, addition_progress_show, NULL, "onAdditions"},
    {"/admin/overview", FOR_ADMINISTRATORS, admin_overview_show, NULL, "onOverview"},
    {"/admin/people", FOR_ADMINISTRATORS, admin_people_show, admin_people_add, "onPeople"},
    {"/admin/person", FOR_ADMINISTRATORS, admin_person_show, admin_person_change, "onPeople"},
    {"/admin/invite", FOR_ADMINISTRATORS, NULL, admin_person_invite, "onPeople"},
    {"/admin/revoke", FOR_ADMINISTRATORS, NULL, admin_person_revoke, "onPeople"},
    {"/admin/suspend", FOR_ADMINISTRATORS, NULL, admin_person_suspend, "onPeople"},
    {"/admin/remove", FOR_ADMINISTRATORS, NULL, admin_person_remove, "onPeople"},
    {"/admin/servers", FOR_ADMINISTRATORS, admin_servers_show, NULL, "onServers"},
    {"/admin/server", FOR_ADMINISTRATORS, admin_server_show, NULL, "onServers"},
    {"/admin/restart", FOR_ADMINISTRATORS, NULL, admin_server_restart, "onServers"},
    {"/admin/sessions", FOR_ADMINISTRATORS, admin_sessions_show, admin_sessions_end, "onSessions"},
    {"/admin/usage", FOR_ADMINISTRATORS, usage_show_all, NULL, "onAllUsage"},
    {"/admin/tools", FOR_ADMINISTRATORS, admin_tools_show, admin_tools_approve, "onWithheld"},
};

static PortalRequest request;
static const PortalRoute *route;

static void refuse(PortalRequest *req, int status, const char *title, const char *text) {
    if (route && route->audience == FOR_CLIENTS)
        client_refuse(req, status, status >= 500 ? "temporarily_unavailable" : "invalid_request",
                      text);
    else
        portal_request_refuse(req, status, title, "%s", text);
}

/* 503 promises that the request can be repeated. Those of clients always can. */
static void explain_failure(const char *cause) {
    bool is_for_client = route && route->audience == FOR_CLIENTS;

    buffer_reset(&request.headers);
    if (!is_for_client && db_may_have_committed()) {
        refuse(&request, 500, "This may have been done",
               "The portal has lost its database part-way. Its log has the cause. Before you try "
               "again, look whether your change is there.");
    } else {
        buffer_printf(&request.headers, "%s", is_for_client ? "" : "Retry-After: 5\r\n");
        refuse(&request, 503, "Not just now",
               "The portal cannot use its database. Its log has the cause. Try again in a moment.");
    }
    portal_request_close(&request);
}

static void prepare_page(PortalRequest *req) {
    browser_recognize(req);
    submission_prepare(req);
    form_show_outcome(req);
    jtree_put_bool(
        req->data, "mayAdd",
        person_fits(req->person, jtree_member(portal_settings.all, "addServers", json_type_array)));
    if (route->tab)
        jtree_put_bool(req->data, route->tab, true);
    jtree_put_bool(req->data, "hasTabs", route->tab);
    jtree_put_bool(req->data, "hasApprovals", jtree_get_bool(portal_settings.all, "hasApprovals"));
    jtree_put_bool(req->data, "hasRecord", jtree_get_bool(portal_settings.all, "hasRecord"));
    jtree_put_bool(req->data, "onAdmin", route->audience == FOR_ADMINISTRATORS);
}

static void serve_audience(PortalRequest *req) {
    if (route->audience >= FOR_PEOPLE && !req->person)
        sign_in_ask(req);
    else if (route->audience >= FOR_PEOPLE && submission_is_of_another(req))
        portal_request_refuse(req, 409, "Nothing has been changed",
                              "This form was opened by somebody else. You are now signed in as %s.",
                              person_label(browser_user(req)));
    else if (route->audience == FOR_ADMINISTRATORS && !jtree_get_bool(req->person, "isAdmin"))
        portal_request_refuse(req, 403, "This is for administrators",
                              "You are signed in as %s, who is none.",
                              person_label(browser_user(req)));
    else if (route->audience == FOR_ADDERS && !jtree_get_bool(req->data, "mayAdd"))
        portal_request_refuse(req, 403, "You may not add servers",
                              "You are signed in as %s, who is not in auth.portal.addServers.",
                              person_label(browser_user(req)));
    else
        (req->is_post ? route->post : route->get)(req);
}

/* A callback redeems a code, and some browsers send it twice. Signing in or out must always act. */
static bool acts_once(const PortalRequest *req) {
    return req->is_post ? !MATCHES_ANY(route->path, "/sign/in", "/sign/out")
                        : MATCHES_ANY(route->path, "*/callback");
}

static void serve_page(PortalRequest *req) {
    prepare_page(req);
    if (req->is_post && !browser_check_csrf(req))
        portal_request_refuse(req, 403, "Nothing has been changed",
                              "This form is out of date, or is not from these pages. They are at "
                              "%s and need cookies. Open the page again.",
                              portal_url_of("/"));
    else if (acts_once(req))
        submission_run(req, serve_audience);
    else
        serve_audience(req);
}

static void serve(PortalRequest *req) {
    bool is_get = slice_is(req->head.method, "GET") || slice_is(req->head.method, "HEAD");

    for (size_t i = 0; i < ELEMENTSOF(routes); i++)
        route = slice_is(req->path, routes[i].path) ? &routes[i] : route;

    void (*handler)(PortalRequest *) = !route         ? NULL
                                       : req->is_post ? route->post
                                       : is_get       ? route->get
                                                      : NULL;
    /* An edge's probe only asks whether the node is up, and must not trigger the URL's action. */
    if (edge_choice_parse(req->head.edge) == EDGE_PROBE) {
        portal_request_json(req, 204, NULL);
    } else if (!route) {
        refuse(req, 404, "There is no page here", "The link may be cut short.");
    } else if (route->audience == FOR_CLIENTS && slice_is(req->head.method, "OPTIONS")) {
        buffer_printf(&req->headers, "Access-Control-Allow-Headers: Authorization, "
                                     "*\r\nAccess-Control-Allow-Methods: GET, POST\r\n");
        portal_request_json(req, 204, NULL);
    } else if (!handler) {
        buffer_printf(&req->headers, "Allow: %s\r\n",
                      !route->post ? "GET, HEAD"
                      : route->get ? "GET, HEAD, POST"
                                   : "POST");
        refuse(req, 405, "There is no page here", "This address does not take that method.");
    } else if (req->body.size > PORTAL_BODY_MAX) {
        refuse(req, 413, "This is too much", "A request may have at most 64 KiB.");
    } else if (route->audience == FOR_CLIENTS) {
        handler(req);
    } else
        serve_page(req);
}

void routes_serve(int fd) {
    if (!portal_request_open(&request, fd))
        return;
    db_on_failure(explain_failure);
    serve(&request);
    db_on_failure(NULL);
    portal_request_close(&request);
}

#include "portal/pages/admin-servers.h"

#include "lib/base/log.h"
#include "lib/contract/control.h"
#include "lib/control/host-outcome.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/publish/pools.h"
#include "portal/publish/survey.h"
#include "portal/store/vault.h"

#define ANSWER_TIME (10 * SECOND)

static json_object *take_survey(PortalRequest *req, bool with_errors) {
    json_object *survey = survey_take(with_errors);

    jtree_put_bool(req->data, "isIncomplete", jtree_get_bool(survey, "isIncomplete"));
    jtree_share(req->data, "troubles", jtree_member(survey, "troubles", json_type_array));
    jtree_put_string(req->data, "keyProblem",
                     jtree_length(portal_settings.servers) > 0 ? vault_problem() : NULL);
    return survey;
}

static bool is_failing(json_object *server) {
    return strcmp(jtree_get_string(server, "health"), "failing") == 0;
}

/* Returns how many calls wait for anybody's decision, or -1 if that cannot be learnt. */
static int64_t count_approvals(void) {
    json_object *request = pool_request("approvals");

    if (!jtree_get_bool(portal_settings.all, "hasApprovals"))
        return 0;
    jtree_put_bool(request, "onlyCount", true);

    json_object *reply = pool_ask_within(TELEMETRY_NAME, request, ANSWER_TIME);
    return *jtree_get_string(reply, "error") ? -1 : jtree_get_int(reply, "count");
}

void admin_overview_show(PortalRequest *req) {
    json_object *survey = take_survey(req, false), *data = req->data,
                *servers = jtree_member(survey, "servers", json_type_array),
                *failing = jtree_add_array(data, "failing"),
                *withholding = jtree_add_array(data, "withholding"),
                *outdated = jtree_add_array(data, "outdated");
    int64_t n_approvals = count_approvals();

    JTREE_FOREACH(server, servers) {
        if (is_failing(server))
            jtree_append(failing, json_object_get(server));
        if (jtree_get_int(server, "withheldTools") > 0)
            jtree_append(withholding, json_object_get(server));
        if (*jtree_get_string(server, "newer"))
            jtree_append(outdated, json_object_get(server));
    }
    jtree_put_int(data, "serverCount", (int64_t)jtree_length(servers));
    jtree_put_int(data, "waiting", MAX(n_approvals, 0));
    jtree_put_bool(data, "approvalsUnknown", n_approvals < 0);
    portal_request_page(req, 200, "admin-overview", "Overview");
}

void admin_servers_show(PortalRequest *req) {
    static const Column columns[] = {{"Server", "name"},
                                     {"State", "health"},
                                     {"Version", "version"},
                                     {"Sessions", "sessions", true},
                                     {"Processes", "processes", true},
                                     {"Calls", "calls", true},
                                     {"Errors", "errorCount", true},
                                     {0}};

    jtree_share(req->data, "servers",
                list_page_show(req,
                               jtree_member(take_survey(req, false), "servers", json_type_array),
                               &(ListPage){columns, (char *[]){"name", "pool", "health", NULL},
                                           "A server, pool or state"}));
    portal_request_page(req, 200, "admin-servers", "Servers");
}

static json_object *find_named(PortalRequest *req) {
    json_object *survey = take_survey(req, true),
                *server = survey_find(survey, portal_request_query(req, "name"));

    if (!server)
        portal_request_refuse(req, 404, "There is no such server", "It may have been removed%s.",
                              jtree_get_bool(survey, "isIncomplete")
                                  ? ", or may be in a pool that does not answer"
                                  : "");
    return server;
}

static json_object *ask_about(json_object *server, const char *command) {
    json_object *request = pool_request(command);

    jtree_put_string(request, "server", jtree_get_string(server, "name"));
    return pool_ask(jtree_get_string(server, "pool"), request);
}

void admin_server_show(PortalRequest *req) {
    json_object *server = find_named(req);

    if (!server)
        return;

    json_object *network = ask_about(server, "hosts"),
                *hosts = jtree_member(network, "hosts", json_type_array);
    JTREE_FOREACH(host, hosts)
        jtree_put_string(host, "outcome", host_outcome_explain(host));
    jtree_put_bool(network, "hasHosts", jtree_length(hosts) > 0);
    jtree_share(req->data, "tried", network);
    jtree_share(req->data, "server", server);
    jtree_put_bool(req->data, "isAdded",
                   portal_settings_find_added(jtree_get_string(server, "name")));
    portal_request_page(req, 200, "admin-server", jtree_get_string(server, "name"));
}

void admin_server_restart(PortalRequest *req) {
    json_object *server = find_named(req);
    const char *name = jtree_get_string(server, "name");

    if (!server || !form_confirm(req, scratch_printf("Restart %s?", name), "Restart",
                                 "Each of its processes stops when its calls have finished, and "
                                 "what it has kept in memory is lost."))
        return;
    log_info("%s restarts server \"%s\"", browser_user(req), name);

    const char *error = jtree_get_string(ask_about(server, "restart"), "error");
    if (*error)
        portal_request_refuse(req, 503, "It has not been restarted", "Its pool says: %s.", error);
    else
        form_finish(req, NULL, true,
                    scratch_printf("%s is restarted: each of its processes stops when its calls "
                                   "have finished.",
                                   name));
}

#include "portal/pages/calls.h"

#include <time.h>

#include "lib/base/log.h"
#include "lib/control/control.h"
#include "lib/http/form.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/mcp/arguments.h"
#include "lib/mcp/outcome.h"
#include "portal/http/browser.h"
#include "portal/publish/pools.h"
#include "portal/store/changes.h"
#include "portal/store/people.h"

#define ANSWER_TIME (30 * SECOND)
#define PAGE_ROWS 50

static bool is_auditor(const PortalRequest *req) {
    return person_fits(req->person, jtree_member(portal_settings.all, "auditors", json_type_array));
}

static bool may_see_others(const PortalRequest *req) {
    return jtree_get_bool(req->person, "isAdmin") || is_auditor(req);
}

/* Earlier calls under that name are those of somebody who has been removed. */
static int64_t time_of_arrival(const PortalRequest *req) {
    return change_time_of_removal(browser_user(req));
}

static void log_looking(const PortalRequest *req, const char *whose, const char *what) {
    log_entry(LOG_NOTICE,
              (LogField[]){{"MCP_AUDIT", SLICE("1")},
                           {"MCP_AUDITOR", slice_of(browser_user(req))},
                           {"MCP_USER", slice_of(whose)},
                           {0}},
              "auditor %s has %s", browser_user(req), what);
}

/* Answers the request itself, and returns NULL, if telemetry does not. */
static json_object *search(PortalRequest *req, json_object *request) {
    json_object *reply = pool_ask_within(TELEMETRY_NAME, request, ANSWER_TIME),
                *calls = jtree_member(reply, "calls", json_type_array);

    if (!calls) {
        portal_request_refuse(
            req, 503, "Not just now",
            "The record cannot be read. The log of mcp-relay-telemetry has the cause.");
        return NULL;
    }
    people_add_names(calls);
    JTREE_FOREACH(call, calls) {
        jtree_put_bool(call, "isOk", strcmp(jtree_get_string(call, "outcome"), "ok") == 0);
        jtree_put_string(call, "approver", person_label(jtree_get_string(call, "approvedBy")));
    }
    return reply;
}

/* "offset" is how many minutes the reader's clock is behind UTC. */
static bool put_day(json_object *request, const PortalRequest *req, int64_t earliest) {
    struct tm parts = {0};
    const char *day = portal_request_query(req, "day"),
               *rest = *day ? strptime(day, "%Y-%m-%d", &parts) : "";
    int64_t start = timegm(&parts) +
                    strtol(portal_request_query(req, "offset"), NULL, 10) % 1440 * MINUTE_SECONDS;

    jtree_put_int(request, "since", *day ? MAX(start, earliest) : earliest);
    if (*day)
        jtree_put_int(request, "until", start + DAY_SECONDS);
    return rest && !*rest;
}

/* Copies the form's fields to the page, and returns them as a query. */
static const char *keep_form(PortalRequest *req) {
    static const char *const fields[] = {"all", "user",   "server", "tool",
                                         "day", "offset", "grep",   "outcome"};
    json_object *form = jtree_add_object(req->data, "form");
    Buffer query = {0};

    buffer_append_char(&query, '?');
    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        const char *value = portal_request_query(req, fields[i]);

        jtree_put_string(form, fields[i], value);
        if (*value)
            form_add(&query, fields[i], value);
    }
    return scratch_take_buffer(&query);
}

static void list_outcomes(PortalRequest *req) {
    json_object *all = jtree_add_array(req->data, "outcomes");

    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        json_object *choice = jtree_add_object(all, NULL);

        jtree_put_string(choice, "name", outcome_name(i));
        jtree_put_bool(choice, "isChosen",
                       strcmp(outcome_name(i), portal_request_query(req, "outcome")) == 0);
    }
}

void calls_show(PortalRequest *req) {
    const char *wanted = person_meant(portal_request_query(req, "user")),
               *grep = portal_request_query(req, "grep"),
               *after = portal_request_query(req, "after");
    bool is_own =
             *wanted ? strcmp(wanted, browser_user(req)) == 0 : !*portal_request_query(req, "all"),
         may_search = is_own || is_auditor(req),
         ascends = strcmp(portal_request_query(req, "sort"), "time") == 0;
    json_object *request = pool_request("calls"), *reply;

    if (!is_own && (!may_see_others(req) || (*grep && !may_search))) {
        portal_request_refuse(req, 403, "This is for auditors",
                              "You are signed in as %s, who is not one.",
                              person_label(browser_user(req)));
        return;
    }
    if (!put_day(request, req, is_own ? time_of_arrival(req) : 0)) {
        portal_request_refuse(req, 400, "That is no day", "Write it as in 2026-03-31.");
        return;
    }
    jtree_put_string(request, "user", is_own ? browser_user(req) : wanted);
    jtree_put_string(request, "server", portal_request_query(req, "server"));
    jtree_put_string(request, "tool", portal_request_query(req, "tool"));
    jtree_put_string(request, "outcome", portal_request_query(req, "outcome"));
    jtree_put_bool(request, "oldestFirst", ascends);
    jtree_put_string(request, "grep", grep);
    jtree_put_string(request, "after", after);
    jtree_put_int(request, "limit", PAGE_ROWS);
    if (!is_own && *grep)
        log_looking(req, *wanted ? wanted : NULL,
                    scratch_printf("searched the recorded calls of %s for a text",
                                   *wanted ? wanted : "everyone"));
    if (!*after)
        pools_flush_records();
    if (!(reply = search(req, request)))
        return;
    jtree_share(req->data, "found", reply);
    jtree_put_bool(req->data, "hasCalls", jtree_length(json_object_object_get(reply, "calls")) > 0);
    jtree_put_string(req->data, "query", keep_form(req));
    jtree_put_bool(req->data, "ascends", ascends);
    jtree_put_bool(req->data, "isLaterPage", *after);
    list_outcomes(req);
    jtree_put_bool(req->data, "isOwn", is_own);
    jtree_put_bool(req->data, "maySeeOthers", may_see_others(req));
    jtree_put_bool(req->data, "maySearch", may_search);
    portal_request_page(req, 200, "calls", is_own ? "Your calls" : "Everyone's calls");
}

static void describe_body(json_object *call, const char *key, const char *list) {
    Slice json = jtree_get_bytes(call, key);

    if (jtext_is_object(json) && jtext_is_valid(json))
        arguments_describe(jtree_add_array(call, list), json);
}

void call_show(PortalRequest *req) {
    json_object *request = pool_request("calls");

    jtree_put_string(request, "id", portal_request_query(req, "id"));
    jtree_put_bool(request, "withBodies", true);

    json_object *reply = search(req, request);
    if (!reply)
        return;

    json_object *call = json_object_array_get_idx(json_object_object_get(reply, "calls"), 0);
    const char *user = jtree_get_string(call, "user");
    bool is_own =
        strcmp(user, browser_user(req)) == 0 && jtree_get_int(call, "time") >= time_of_arrival(req);
    if (!call || (!is_own && !may_see_others(req))) {
        portal_request_refuse(req, 404, "There is no such call",
                              "It may have been deleted for its age, or may not be yours.");
        return;
    }
    if (!is_own && !is_auditor(req)) {
        /* The cause of a failure may quote an argument, too. */
        json_object_object_del(call, "arguments");
        json_object_object_del(call, "result");
        json_object_object_del(call, "cause");
        jtree_put_bool(call, "isClosed", true);
    } else if (!is_own)
        log_looking(req, user,
                    scratch_printf("looked at %s's call %s to %s of %s", user,
                                   jtree_get_string(call, "id"), jtree_get_string(call, "tool"),
                                   jtree_get_string(call, "server")));
    describe_body(call, "arguments", "given");
    describe_body(call, "result", "got");
    jtree_put_bool(call, "isLogged", !is_own && is_auditor(req));
    jtree_share(req->data, "call", call);
    portal_request_page(req, 200, "call", "A recorded call");
}

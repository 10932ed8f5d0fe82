#include "portal/pages/approvals.h"

#include "lib/contract/approval.h"
#include "lib/contract/portal.h"
#include "lib/control/control.h"
#include "lib/mcp/arguments.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/publish/pools.h"
#include "portal/store/people.h"

#define ANSWER_TIME (30 * SECOND)
#define ROWS_SHOWN_MAX 200

static json_object *request_by(const PortalRequest *req, const char *command) {
    json_object *request = pool_request(command);

    jtree_put_string(request, "user", browser_user(req));
    jtree_put_string(request, "claims", person_claims(req->person) ?: "");
    return request;
}

/* Answers the request itself, and returns NULL, if telemetry does not. */
static json_object *ask_for_approvals(PortalRequest *req, const char *id) {
    json_object *request = request_by(req, "approvals");

    jtree_put_string(request, "id", id);

    json_object *all = jtree_member(pool_ask_within(TELEMETRY_NAME, request, ANSWER_TIME),
                                    "approvals", json_type_array);
    if (!all)
        portal_request_refuse(
            req, 503, "Not just now",
            "Approvals cannot be read. The log of mcp-relay-telemetry has the cause.");
    return all;
}

static bool is_own(const PortalRequest *req, json_object *approval) {
    return strcmp(jtree_get_string(approval, "user"), browser_user(req)) == 0;
}

void approvals_show(PortalRequest *req) {
    json_object *all = ask_for_approvals(req, NULL),
                *to_decide = jtree_add_array(req->data, "toDecide"),
                *own = jtree_add_array(req->data, "own");

    JTREE_FOREACH(approval, all)
        if (!jtree_get_bool(approval, "mayApprove")) {
            if (is_own(req, approval))
                jtree_append(own, json_object_get(approval));
        } else if (jtree_length(to_decide) < ROWS_SHOWN_MAX) {
            jtree_append(to_decide, json_object_get(approval));
        } else
            jtree_put_int(req->data, "cutAt", ROWS_SHOWN_MAX);
    people_add_names(to_decide);
    jtree_put_bool(req->data, "hasToDecide", jtree_length(to_decide) > 0);
    jtree_put_bool(req->data, "hasOwn", jtree_length(own) > 0);
    if (all)
        portal_request_page(req, 200, "approvals", "Approvals");
}

static void describe_need(json_object *need) {
    Buffer who = {0};

    JTREE_FOREACH(pattern, jtree_member(need, "approvers", json_type_array)) {
        const char *text = json_object_get_string(pattern);

        buffer_printf(&who, "%s%s", who.size > 0 ? " or " : "",
                      strcmp(text, APPROVER_SELF) == 0 ? "the caller" : person_label(text));
    }
    jtree_put_string(need, "who", who.size > 0 ? scratch_take_buffer(&who) : "the caller");
    jtree_put_string(need, "metBy", person_label(jtree_get_string(need, "by")));
}

void approval_show(PortalRequest *req) {
    json_object *all = ask_for_approvals(req, portal_request_query(req, "id")),
                *approval = all ? json_object_array_get_idx(all, 0) : NULL;
    const char *state = jtree_get_string(approval, "state");

    if (all && !approval)
        portal_request_refuse(req, 404, "There is no such request",
                              "It may have expired, or may not be for %s to decide.",
                              person_label(browser_user(req)));
    if (!approval)
        return;
    people_add_names(all);
    JTREE_FOREACH(need, jtree_member(approval, "needs", json_type_array))
        describe_need(need);
    arguments_describe(jtree_add_array(approval, "given"), jtree_get_bytes(approval, "arguments"));
    jtree_put_bool(approval, state, true);
    jtree_put_bool(approval, "isOwn", is_own(req, approval));
    jtree_put_string(approval, "decider", person_label(jtree_get_string(approval, "decidedBy")));
    jtree_share(req->data, "approval", approval);
    portal_request_page(req, 200, "approval",
                        jtree_get_bool(approval, "mayApprove") ? "Let this call run?"
                                                               : "A call that needs approval");
}

void approval_decide(PortalRequest *req) {
    json_object *request = request_by(req, "decide");
    bool approves = *portal_request_field(req, "approve");

    if (approves == (*portal_request_field(req, "deny") != '\0')) {
        portal_request_refuse(req, 400, "Nothing has been changed", "Choose Approve or Deny.");
        return;
    }
    jtree_put_string(request, "id", portal_request_query(req, "id"));
    jtree_put_bool(request, "approves", approves);

    json_object *reply = pool_ask_within(TELEMETRY_NAME, request, ANSWER_TIME);
    if (jtree_get_bool(reply, "isRefused")) {
        portal_request_refuse(req, 409, "Nothing has been changed", "You cannot %s this: %s.",
                              approves ? "approve" : "deny", jtree_get_string(reply, "error"));
    } else if (*jtree_get_string(reply, "error")) {
        portal_request_refuse(req, 500, "This may have been done",
                              "There has been no answer to your decision. Open the request again "
                              "to see whether it stands.");
    } else {
        browser_return_to(req,
                          page_with(PORTAL_APPROVAL_PAGE, "id", portal_request_query(req, "id")));
    }
}

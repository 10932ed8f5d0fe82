#include "telemetry/approval-decision.h"

#include "lib/auth/user.h"
#include "telemetry/approval-store.h"

#define PAGE_ROWS_WITH_ARGUMENTS "50"
#define NO_SUCH_APPROVAL "there is no such approval; it may have expired"

static bool is_from_portal(json_object *request) {
    return jtree_member(request, "claims", json_type_string);
}

static bool is_own(json_object *request, json_object *row) {
    return slice_equal(jtree_get_bytes(request, "user"), jtree_get_bytes(row, "owner"));
}

static bool may_meet(json_object *request, json_object *row, json_object *need) {
    json_object *approvers = jtree_member(need, "approvers", json_type_array);

    if (!is_from_portal(request) || (!approvers && is_own(request, row)))
        return true;
    JTREE_FOREACH(item, approvers) {
        const char *pattern = json_object_get_string(item);

        if (strcmp(pattern, APPROVER_SELF) == 0
                ? is_own(request, row)
                : !is_own(request, row) && user_matches(pattern, jtree_get_bytes(request, "user"),
                                                        jtree_get_bytes(request, "claims")))
            return true;
    }
    return false;
}

static bool may_see(json_object *request, json_object *row) {
    JTREE_FOREACH(need, jtree_member(row, "needs", json_type_array))
        if (may_meet(request, row, need))
            return true;
    return row && is_own(request, row);
}

/* Sets a flag for each need that is open, and that they may meet. Returns true if there is any. */
static bool find_open_needs(json_object *request, json_object *row, bool *flags) {
    bool has_any = false;

    JTREE_FOREACH(need, jtree_member(row, "needs", json_type_array)) {
        bool can = !*jtree_get_string(need, "by") && may_meet(request, row, need);

        has_any |= can;
        if (flags)
            *flags++ = can;
    }
    return has_any && slice_is(jtree_get_bytes(row, "state"), "waiting");
}

static void describe(json_object *request, json_object *row, json_object *out) {
    static const char *const keys[][2] = {
        {"id", "id"},           {"owner", "user"},      {"server", "server"}, {"tool", "tool"},
        {"app", "app"},         {"address", "address"}, {"state", "state"},   {"created", "time"},
        {"expires", "expires"}, {"needs", "needs"}};

    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        jtree_share(out, keys[i][1], json_object_object_get(row, keys[i][0]));
    if (*jtree_get_string(row, "decider"))
        jtree_put_string(out, "decidedBy", jtree_get_string(row, "decider"));
    if (*jtree_get_string(row, "arguments"))
        jtree_put_string(out, "arguments", jtree_get_string(row, "arguments"));
    if (is_from_portal(request))
        jtree_put_bool(out, "mayApprove", find_open_needs(request, row, NULL));
}

static void list(json_object *request, json_object *reply) {
    json_object *all = jtree_add_array(reply, "approvals"), *rows;
    const char *id = jtree_get_string(request, "id");

    if (!db_exists())
        return;
    if (jtree_get_int(request, "removed") > 0) {
        db_run("DELETE FROM approvals WHERE owner = $1 AND created <= $2",
               jtree_get_string(request, "user"),
               scratch_number(jtree_get_int(request, "removed")));
        return;
    }
    if (jtree_get_bool(request, "onlyCount")) {
        jtree_put_int(reply, "count",
                      (int64_t)jtree_length(approvals_select("state = $1", "waiting", false)));
        return;
    }
    if (jtree_member(request, "id", json_type_string))
        rows = approvals_select("id = $1", id, true);
    else if (is_from_portal(request))
        rows = approvals_select("state = $1 ORDER BY created, id", "waiting", false);
    else
        rows = approvals_select(
            "state = 'waiting' AND id > $1 ORDER BY id LIMIT " PAGE_ROWS_WITH_ARGUMENTS,
            jtree_get_string(request, "after"), true);
    JTREE_FOREACH(row, rows) {
        if (may_see(request, row))
            describe(request, row, jtree_add_object(all, NULL));
        if (!*id && !is_from_portal(request))
            jtree_put_string(reply, "next", jtree_get_string(row, "id"));
    }
}

/* Returns why not, or NULL. Repeating a decision changes nothing, and is no error. */
static const char *apply(json_object *request, json_object *row, bool *has_changed) {
    const char *user = jtree_get_string(request, "user"),
               *how = is_from_portal(request) ? "at the portal" : "by command";
    Slice state = jtree_get_bytes(row, "state");
    AUTO_FREE bool *is_met =
        calloc(jtree_length(json_object_object_get(row, "needs")) + 1, sizeof *is_met);

    if (!is_met)
        db_fatal("out of memory");
    if (!jtree_get_bool(request, "approves")) {
        if (slice_is(state, "used"))
            return scratch_printf("it has been approved by %s, and its call has been let through",
                                  jtree_get_string(row, "decider"));
        if ((*has_changed = !slice_is(state, "denied")))
            approval_deny(row, user, how);
        return NULL;
    }
    if (slice_is(state, "denied"))
        return scratch_printf("it has been denied by %s", jtree_get_string(row, "decider"));
    if ((*has_changed = find_open_needs(request, row, is_met)))
        approval_meet(row, is_met, user, how);
    JTREE_FOREACH(need, jtree_member(row, "needs", json_type_array))
        if (may_meet(request, row, need))
            return NULL;
    return "somebody other than its caller must approve it";
}

static void decide(json_object *request, json_object *reply) {
    bool has_changed = false;

    if (!db_exists()) {
        jtree_put_string(reply, "error", NO_SUCH_APPROVAL);
        return;
    }
    approvals_begin();

    json_object *row = json_object_array_get_idx(
        approvals_select("id = $1", jtree_get_string(request, "id"), false), 0);
    const char *refusal =
        may_see(request, row) ? apply(request, row, &has_changed) : NO_SUCH_APPROVAL;
    db_run("COMMIT");
    jtree_put_string(reply, "error", refusal);
    jtree_put_bool(reply, "isRefused", refusal);
    jtree_put_bool(reply, "changed", has_changed);
    if (!refusal)
        describe(request, row, jtree_add_object(reply, "approval"));
}

const StoreQuestion approvals_question = {list}, decide_question = {decide};

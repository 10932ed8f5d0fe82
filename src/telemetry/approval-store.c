#include "telemetry/approval-store.h"

#include <time.h>

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/db/schemas.h"

#define APPROVALS_MAX 10000
#define COLUMNS \
    "id, call_key, state, created, expires, decider, owner, server, tool, app, address, needs"

const StoreOps approval_store_ops = {&approvals_schema};

static const char *in_seconds(int64_t seconds) {
    return scratch_number(time(NULL) + seconds);
}

void approvals_begin(void) {
    db_begin_alone("approvals");
    db_run("DELETE FROM approvals WHERE expires <= $1", in_seconds(0));
}

json_object *approvals_select(const char *condition, const char *value, bool with_arguments) {
    json_object *rows =
        db_rows(scratch_printf("SELECT " COLUMNS "%s FROM approvals WHERE expires > $2 AND %s",
                               with_arguments ? ", arguments" : "", condition),
                value, in_seconds(0));

    JTREE_FOREACH(row, rows)
        jtree_put(row, "needs", jtree_parse(jtree_get_bytes(row, "needs")));
    return rows;
}

static void log_event(json_object *row, const char *event, const char *by, const char *how) {
    log_entry(LOG_NOTICE,
              (LogField[]){{"MCP_AUDIT", SLICE("1")},
                           {"MCP_APPROVAL", jtree_get_bytes(row, "id")},
                           {"MCP_SERVER", jtree_get_bytes(row, "server")},
                           {"MCP_TOOL", jtree_get_bytes(row, "tool")},
                           {"MCP_USER", jtree_get_bytes(row, "owner")},
                           {"MCP_APPROVER", slice_of(by)},
                           {"MCP_OUTCOME", slice_of(event)},
                           {0}},
              "%s: approval %s is %s%s%s%s%s: a call by %s of \"%s\"",
              jtree_get_string(row, "server"), jtree_get_string(row, "id"), event, by ? " by " : "",
              by ?: "", how ? ", " : "", how ?: "", jtree_get_string(row, "owner"),
              jtree_get_string(row, "tool"));
}

static void store_decision(json_object *row, const char *state, const char *decider) {
    bool is_over = strcmp(state, "waiting") != 0;

    jtree_put_string(row, "state", state);
    jtree_put_string(row, "decider", decider);
    db_run("UPDATE approvals SET state = $2, decider = $3, needs = $4, expires = $5 WHERE id = $1",
           jtree_get_string(row, "id"), state, decider,
           scratch_json_text(json_object_object_get(row, "needs")),
           is_over ? in_seconds(APPROVAL_DECISION_SECONDS)
                   : scratch_number(jtree_get_int(row, "expires")));
}

void approval_meet(json_object *row, const bool *is_met, const char *by, const char *how) {
    AUTO_STRV char **all = NULL;
    const char *deciders = "";
    bool is_approved = true;

    JTREE_FOREACH(need, jtree_member(row, "needs", json_type_array)) {
        if (*is_met++)
            jtree_put_string(need, "by", by);

        const char *name = jtree_get_string(need, "by");
        is_approved &= *name != '\0';
        if (*name && !strv_contains(all, name) && strv_push(&all, slice_of(name)) == 0)
            deciders = scratch_printf("%s%s%s", deciders, *deciders ? ", " : "", name);
    }
    store_decision(row, is_approved ? "approved" : "waiting", deciders);
    log_event(row, is_approved ? "given" : "partly given", by, how);
}

void approval_deny(json_object *row, const char *by, const char *how) {
    store_decision(row, "denied", by);
    /* A caller who has withdrawn a request need not be told of that at their next call. */
    db_run("UPDATE approvals SET call_key = '' WHERE id = $1 AND owner = $2",
           jtree_get_string(row, "id"), by);
    log_event(row, "denied", by, how);
}

static bool is_open_confirmation(json_object *need) {
    return !jtree_member(need, "approvers", json_type_array) && !*jtree_get_string(need, "by");
}

static bool lacks_confirmation(json_object *row) {
    JTREE_FOREACH(need, jtree_member(row, "needs", json_type_array))
        if (is_open_confirmation(need))
            return true;
    return false;
}

static bool needs_only_caller(json_object *needs) {
    JTREE_FOREACH(need, needs)
        JTREE_FOREACH(pattern, jtree_member(need, "approvers", json_type_array))
            if (strcmp(json_object_get_string(pattern), APPROVER_SELF) != 0)
                return false;
    return true;
}

static void take_clients_answer(json_object *row, const char *answer) {
    json_object *needs = jtree_member(row, "needs", json_type_array);
    AUTO_FREE bool *is_met = calloc(jtree_length(needs) + 1, sizeof *is_met);

    if (!is_met)
        db_fatal("out of memory");
    for (size_t i = 0; i < jtree_length(needs); i++)
        is_met[i] = is_open_confirmation(json_object_array_get_idx(needs, i));
    if (strcmp(answer, "accept") == 0)
        approval_meet(row, is_met, jtree_get_string(row, "owner"), "in their client");
    else
        approval_deny(row, jtree_get_string(row, "owner"), "in their client");
}

static int64_t count_open(const char *owner) {
    return jtree_get_int(db_row("SELECT COUNT(*) AS n FROM approvals WHERE state = 'waiting' AND "
                                "(owner = $1 OR $1 = '')",
                                owner),
                         "n");
}

/* A confirmation that its user has let lie gives way, or declining 20 would shut them out. */
static const char *make_room_for(const char *owner) {
    if (count_open(owner) >= APPROVALS_PER_USER)
        db_run("DELETE FROM approvals WHERE id = (SELECT id FROM approvals WHERE owner = $1 AND "
               "state = 'waiting' AND is_own = 1 ORDER BY created, expires LIMIT 1)",
               owner);
    if (count_open(owner) >= APPROVALS_PER_USER)
        return scratch_printf("it needs approval, and %d calls of this user wait for that already",
                              APPROVALS_PER_USER);
    return count_open("") >= APPROVALS_MAX
               ? "it needs approval, and too many calls wait for that already"
               : NULL;
}

static json_object *create(const char *key, json_object *call, json_object *news) {
    json_object *needs = jtree_member(call, "needs", json_type_array);
    bool is_own = needs_only_caller(needs);
    RandomId id = secret_make_id();

    db_run("INSERT INTO approvals VALUES ($1, $2, 'waiting', $3, $4, '', $5, $6, $7, $8, $9, $10, "
           "$11, $12)",
           id.text, key, in_seconds(0),
           in_seconds(is_own ? APPROVAL_DECISION_SECONDS : APPROVAL_REQUEST_SECONDS),
           is_own ? "1" : "0", jtree_get_string(call, "user"), jtree_get_string(call, "server"),
           jtree_get_string(call, "tool"), jtree_get_string(call, "app"),
           jtree_get_string(call, "address"), scratch_json_text(needs),
           jtree_get_string(call, "arguments"));

    json_object *row = json_object_array_get_idx(approvals_select("id = $1", id.text, false), 0);
    log_event(row, "asked for", NULL, NULL);
    if (!is_own)
        jtree_append(news, json_object_get(row));
    return row;
}

static json_object *find(json_object *item) {
    json_object *call = jtree_member(item, "call", json_type_object);

    JTREE_FOREACH(row, call ? approvals_select("owner = $1 AND call_key != ''",
                                               jtree_get_string(call, "user"), false)
                            : approvals_select("id = $1", jtree_get_string(item, "id"), false))
        if (slice_equal(jtree_get_bytes(row, "call_key"), jtree_get_bytes(item, "key")) ||
            /* All the calls that wait for it hear of a denial. */
            (!call && slice_is(jtree_get_bytes(row, "state"), "denied")))
            return row;
    return NULL;
}

static bool is_waiting(json_object *row) {
    return slice_is(jtree_get_bytes(row, "state"), "waiting");
}

static void answer_item(json_object *item, json_object *out, json_object *news) {
    json_object *call = jtree_member(item, "call", json_type_object), *row = find(item);
    const char *refusal = !row && call ? make_room_for(jtree_get_string(call, "user")) : NULL;

    if (!row && call && !refusal)
        row = create(jtree_get_string(item, "key"), call, news);
    if (is_waiting(row) && lacks_confirmation(row) && *jtree_get_string(item, "answer"))
        take_clients_answer(row, jtree_get_string(item, "answer"));
    if (row && !is_waiting(row))
        db_run(
            "UPDATE approvals SET call_key = '', arguments = '', state = CASE state WHEN 'denied' "
            "THEN 'denied' ELSE 'used' END WHERE id = $1",
            jtree_get_string(row, "id"));
    jtree_put_int(out, "serial", jtree_get_int(item, "serial"));
    jtree_put_string(out, "state",
                     row       ? jtree_get_string(row, "state")
                     : refusal ? "refused"
                               : "gone");
    jtree_put_string(out, "id", jtree_get_string(row, "id"));
    jtree_put_string(out, "by", jtree_get_string(row, "decider"));
    jtree_put_string(out, "why", refusal);
    jtree_put_bool(out, "lacksConfirmation", lacks_confirmation(row));
}

void approvals_await(json_object *request, json_object *reply) {
    json_object *answers = jtree_add_array(reply, "calls"), *news = jtree_add_array(reply, "new");

    approvals_begin();
    JTREE_FOREACH(item, jtree_member(request, "calls", json_type_array))
        answer_item(item, jtree_add_object(answers, NULL), news);
    db_run("COMMIT");
}

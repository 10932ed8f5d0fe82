/* mcp-relay approvals: the calls that wait for a person's decision. */
#include <pwd.h>

#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/records.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/json/timestamp.h"
#include "lib/mcp/arguments.h"

static void print_need(json_object *need) {
    AUTO_BUFFER Buffer who = {0};

    JTREE_FOREACH(pattern, jtree_member(need, "approvers", json_type_array))
        buffer_printf(&who, "%s%s", who.size > 0 ? " or " : "", json_object_get_string(pattern));
    print_escaped("%s %s%s%s", *jtree_get_string(need, "by") ? "approved by" : "waits for",
                  *jtree_get_string(need, "by") ? jtree_get_string(need, "by")
                  : who.size > 0                ? buffer_string(&who)
                                                : "its caller's confirmation",
                  *jtree_get_string(need, "reason") ? ": " : "", jtree_get_string(need, "reason"));
}

static void print_approval(json_object *approval) {
    AUTO_BUFFER Buffer title = {0}, shown = {0}, arguments = {0};
    const char *email = jtree_get_string(approval, "email"),
               *app = jtree_get_string(approval, "app");

    buffer_printf(&title, "%s%s%s%s calls %s of %s%s%s", jtree_get_string(approval, "user"),
                  *email ? " (" : "", email, *email ? ")" : "", jtree_get_string(approval, "tool"),
                  jtree_get_string(approval, "server"), *app ? ", from " : "", app);
    text_write_visibly(&shown, buffer_slice(&title));
    print_escaped("%s  %s  %s", jtree_get_string(approval, "id"),
                  timestamp_format_local(jtree_get_int(approval, "time"), &(Timestamp){0}),
                  buffer_string(&shown));
    JTREE_FOREACH(need, jtree_member(approval, "needs", json_type_array))
        print_need(need);
    arguments_write_lines(&arguments, jtree_get_bytes(approval, "arguments"));
    puts(buffer_string(&arguments));
}

static int compare_times(const void *a, const void *b) {
    int64_t first = jtree_get_int(*(json_object *const *)a, "time"),
            second = jtree_get_int(*(json_object *const *)b, "time");

    return (first > second) - (first < second);
}

static void prepare_for_json(json_object *approval) {
    timestamp_spell_out(approval, "time");
    timestamp_spell_out(approval, "expires");
    record_unwrap(approval, "arguments");
}

static bool command_list(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("approvals");
    json_object *all = jtree_add_array(out, "approvals");

    if (!all || !instance_find(a, &instance))
        return false;
    for (bool has_more = true; has_more;) {
        AUTO_JTREE json_object *reply = records_ask(&instance, request);

        if (!reply)
            return false;
        JTREE_FOREACH(approval, jtree_member(reply, "approvals", json_type_array))
            jtree_append(all, json_object_get(approval));
        has_more = *jtree_get_string(reply, "next");
        jtree_put_bytes(request, "after", jtree_get_bytes(reply, "next"));
    }
    json_object_array_sort(all, compare_times);
    directory_add_names(&instance, all);
    JTREE_FOREACH(approval, all)
        (a->json ? prepare_for_json : print_approval)(approval);
    if (!a->json && jtree_length(all) == 0)
        puts("no call waits for approval");
    return true;
}

/* A Unix account, which must not pass for the relay's user of that name. */
static void put_decider(json_object *request) {
    const struct passwd *account = getpwuid(getuid());
    const char *sudoer = getuid() == 0 ? getenv("SUDO_USER") : NULL;
    AUTO_BUFFER Buffer name = {0};

    if (sudoer || account)
        buffer_printf(&name, "unix:%s", sudoer ?: account->pw_name);
    else
        buffer_printf(&name, "unix:%u", getuid());
    jtree_put_text(request, "user", buffer_slice(&name));
}

static bool decide(const Arguments *a, json_object *out, bool approves) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("decide");

    jtree_put_text(request, "id", slice_of(a->operands[0]));
    jtree_put_bool(request, "approves", approves);
    put_decider(request);

    AUTO_JTREE json_object *reply =
        instance_find(a, &instance) ? records_ask(&instance, request) : NULL;
    json_object *approval = jtree_member(reply, "approval", json_type_object);
    if (!approval)
        return false;
    if (!a->json)
        print_escaped("%s's call to %s of %s is %s%s", jtree_get_string(approval, "user"),
                      jtree_get_string(approval, "tool"), jtree_get_string(approval, "server"),
                      approves ? "approved" : "denied",
                      jtree_get_bool(reply, "changed") ? "" : " already");
    prepare_for_json(approval);
    jtree_put(out, "approval", json_object_get(approval));
    return jtree_put_bool(out, "changed", jtree_get_bool(reply, "changed"));
}

static bool command_approve(const Arguments *a, json_object *out) {
    return decide(a, out, true);
}

static bool command_deny(const Arguments *a, json_object *out) {
    return decide(a, out, false);
}

const Command approvals_commands[] = {
    {"approvals", NULL, NULL, 0, 0, TAKES_COMMON,
     .summary = "List the calls that wait for approval", .operate = command_list},
    {"approvals", "approve", "ID", 1, 1, TAKES_COMMON, .summary = "Let that call run, once",
     .operate = command_approve},
    {"approvals", "deny", "ID", 1, 1, TAKES_COMMON, .summary = "Refuse that call",
     .operate = command_deny},
    {0},
};

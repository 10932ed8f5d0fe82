#include "portal/pages/additions.h"

#include <time.h>

#include "lib/auth/user.h"
#include "lib/base/strv.h"
#include "lib/db/db.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/pages/addition-form.h"
#include "portal/pages/overview.h"
#include "portal/publish/additions-link.h"
#include "portal/publish/survey.h"
#include "portal/store/people.h"

#define WAIT_TIME (2 * SECOND)
#define TOOLS_TIME (10 * SECOND)
#define LOOK_INTERVAL (100 * MSEC)
#define RESULTS_PER_PAGE 20

static void describe(json_object *added, json_object *survey) {
    json_object *allow = jtree_member(added, "allow", json_type_array);
    Buffer who = {0};

    JTREE_FOREACH(item, allow) {
        const char *pattern = json_object_get_string(item),
                   *email = jtree_get_string(person_find(pattern), "email");

        buffer_printf(&who, "%s%s", who.size > 0 ? ", " : "",
                      jtree_length(people_with_address(email)) == 1 ? email : pattern);
    }
    jtree_put_string(added, "who", scratch_take_buffer(&who));
    jtree_put_bool(added, "isDraft",
                   jtree_length(allow) == 1 &&
                       strcmp(json_object_get_string(json_object_array_get_idx(allow, 0)),
                              jtree_get_string(added, "addedBy")) == 0);
    jtree_put_string(added, "adder", person_label(jtree_get_string(added, "addedBy")));

    json_object *status = survey_find(survey, jtree_get_string(added, "name"));
    jtree_share(added, "status", status);
    /* The forms carry this, so that they do not act on another server or version than they show. */
    jtree_put_string(added, "seen",
                     scratch_printf("%s %s", jtree_get_string(added, "pool"),
                                    jtree_get_string(status, "version")));
}

static void search_registry(PortalRequest *req) {
    json_object *request = additions_request("search", req->person);

    jtree_put_string(request, "words", portal_request_query(req, "words"));

    json_object *reply = additions_ask(request),
                *servers = jtree_member(reply, "servers", json_type_array);
    JTREE_FOREACH(server, servers) {
        JTREE_FOREACH(way, jtree_member(server, "as", json_type_array))
            if (MATCHES_ANY(json_object_get_string(way), "npm", "pypi", "remote"))
                jtree_put_bool(server, "canRun", true);
        jtree_put_bool(server, "isDeprecated",
                       strcmp(jtree_get_string(server, "status"), "deprecated") == 0);
    }
    form_fault(req, "words", jtree_get_bytes(reply, "failure").data);
    jtree_share(req->data, "results",
                list_page_show(req, servers, &(ListPage){NULL, NULL, "", RESULTS_PER_PAGE}));
    jtree_put_bool(req->data, "hasSearched", !form_has_fault(req));
    jtree_put_string(req->data, "remark", jtree_get_string(reply, "said"));
}

void additions_show(PortalRequest *req) {
    json_object *all = jtree_member(portal_settings.all, "added", json_type_object),
                *shown = jtree_add_array(req->data, "added"), *survey = survey_take(false);
    const char *refusal = jtree_get_string(portal_settings.all, "addRefusal");

    json_object_object_foreach(all, name, added) if (name) {
        describe(added, survey);
        jtree_append(shown, json_object_get(added));
    }
    jtree_share(req->data, "tasks",
                jtree_member(additions_ask(additions_request("tasks", req->person)), "tasks",
                             json_type_array));
    jtree_share(req->data, "leftOut",
                jtree_member(portal_settings.all, "leftOut", json_type_array));
    if (*portal_request_query(req, "words") && !*refusal)
        search_registry(req);
    jtree_put_string(req->data, "words", portal_request_query(req, "words"));
    jtree_put_string(req->data, "addRefusal", refusal);
    portal_request_page(req, 200, "additions", "Add servers");
}

static json_object *find_named(PortalRequest *req) {
    json_object *added = portal_settings_find_added(portal_request_query(req, "name"));

    if (!added)
        portal_request_refuse(
            req, 404, "There is no such server",
            "It may have been removed or taken over, or its file may have a mistake.");
    return added;
}

/* A provider's group may be empty only because none of its people has signed in yet. */
static void list_empty_groups(json_object *out, json_object *allow) {
    json_object *people = NULL;

    JTREE_FOREACH(item, allow) {
        const char *pattern = json_object_get_string(item);
        bool fits = !MATCHES_ANY(pattern, CLAIM_GROUP "*");

        JTREE_FOREACH(person, fits ? NULL : (people = people ?: people_list()))
            fits = fits || user_matches(pattern, SLICE(""), slice_of(person_claims(person)));
        if (!fits)
            jtree_append(out, json_object_get(item));
    }
}

/* A server that has just been added is served in a moment, and then lists its tools. */
static json_object *await_tools(PortalRequest *req, json_object *added) {
    for (usec_t end = clock_now() + TOOLS_TIME;; usleep(LOOK_INTERVAL)) {
        json_object *own = overview_find(req, jtree_get_string(added, "pool"),
                                         jtree_get_string(added, "name"), true);

        if (json_object_object_get(own, "tools") || jtree_get_bool(own, "isLacking") ||
            jtree_get_bool(own, "isFailing") || !*portal_request_query(req, "done") ||
            clock_now() >= end)
            return own;
        db_yield();
    }
}

static void show(PortalRequest *req, int status, json_object *added) {
    bool may_use = person_fits(req->person, jtree_member(added, "allow", json_type_array));

    jtree_put_bool(req->data, "mayUse", may_use);
    jtree_share(req->data, "own", may_use ? await_tools(req, added) : NULL);
    describe(added, survey_take(false));
    list_empty_groups(jtree_add_array(added, "emptyGroups"),
                      jtree_member(added, "allow", json_type_array));
    jtree_share(req->data, "addition", added);
    portal_request_page(req, status, "addition", jtree_get_string(added, "name"));
}

void addition_show(PortalRequest *req) {
    json_object *added = find_named(req);

    if (added)
        show(req, 200, added);
}

/* People are known by their addresses too. A word that fits nobody is more likely a slip. */
static void take_allow(PortalRequest *req, json_object *allow) {
    for (Slice rest = slice_of(portal_request_field(req, "allow")), word; rest.size > 0;) {
        slice_split(&rest, ',', &word);

        const char *given = person_meant(person_spelled(scratch_take(slice_dup(slice_trim(word)))));
        if (*given && !person_find(given) && !strpbrk(given, ":*"))
            form_fault(req, "allow",
                       scratch_printf("There is no person %s. Put commas between names, and write "
                                      "a group as group:NAME.",
                                      given));
        if (*given)
            jtree_append(allow, json_object_new_string(given));
    }
    if (jtree_length(allow) == 0)
        form_fault(req, "allow", "Say who may use it.");
}

static bool is_confirmed(PortalRequest *req, const char *action, json_object *added) {
    json_object *package =
        jtree_member(json_object_object_get(added, "status"), "package", json_type_object);
    const char *name = jtree_get_string(added, "name"),
               *version = jtree_get_string(package, "version");

    if (strcmp(action, "remove") == 0)
        return form_confirm(req, scratch_printf("Remove %s?", name), "Remove",
                            "Its sessions end, and its entry and its package are deleted. If it is "
                            "added again, nobody has their data or their keys there.");
    if (strcmp(action, "rollback") == 0)
        return form_confirm(req,
                            scratch_printf("Roll %s back from %s to %s?", name, version,
                                           jtree_get_string(package, "previous")),
                            "Roll back",
                            "If that version starts, everyone gets it. People's data is not rolled "
                            "back, so it may not find what this version has converted.");
    return strcmp(action, "update") != 0 ||
           form_confirm(
               req, scratch_printf("Update %s from %s?", name, version), "Update",
               "The newest version is tried first. If it starts, everyone gets it, and the "
               "present processes stop when their calls have finished.");
}

void addition_change(PortalRequest *req) {
    json_object *added = find_named(req), *request = additions_request("begin", req->person);
    const char *action = portal_request_field(req, "action"),
               *name = jtree_get_string(added, "name");

    if (!added)
        return;
    describe(added, survey_take(false));
    if (strcmp(portal_request_field(req, "seen"), jtree_get_string(added, "seen")) != 0) {
        portal_request_refuse(req, 409, "Nothing has been changed",
                              "Since you opened that page, %s has got another version, or has been "
                              "removed and added again.",
                              name);
        return;
    }
    if (!is_confirmed(req, action, added))
        return;
    jtree_put_string(request, "action", action);
    jtree_put_string(request, "server", name);
    if (strcmp(action, "publish") == 0) {
        if (strcmp(portal_request_field(req, "was"), jtree_get_string(added, "who")) != 0)
            form_fault(
                req, "allow",
                scratch_printf("Nothing is saved, since this has been changed after you "
                               "opened the page. It is now: %s. Send it again to replace that.",
                               jtree_get_string(added, "who")));
        else
            take_allow(req, jtree_add_array(request, "allow"));
    }
    if (form_has_fault(req)) {
        show(req, 400, added);
        return;
    }

    json_object *reply = additions_ask(request);
    if (*jtree_get_string(reply, "failure"))
        portal_request_refuse(req, 409, "Nothing has been changed", "%s",
                              jtree_get_string(reply, "failure"));
    else
        browser_return_to(req,
                          page_with("/account/progress", "task", jtree_get_string(reply, "task")));
}

static const char *notice_for(const char *action, const char *name, json_object *change) {
    if (strcmp(action, "add") == 0)
        return scratch_printf("%s is added, for you alone. Look at its tools, and then publish it.",
                              name);
    if (MATCHES_ANY(action, "publish", "remove"))
        return scratch_printf("%s is %s.", name, *action == 'p' ? "published" : "removed");
    return jtree_get_bool(change, "switched")
               ? scratch_printf("%s has gone from %s to %s.", name,
                                jtree_get_string(change, "from"), jtree_get_string(change, "to"))
               : scratch_printf("%s is up to date, at %s.", name, jtree_get_string(change, "from"));
}

static void lead_to_outcome(PortalRequest *req, json_object *task) {
    const char *action = jtree_get_string(task, "action"), *name = jtree_get_string(task, "server"),
               *failure = jtree_get_string(task, "failure");
    json_object *shown = scratch_object(),
                *changes = jtree_member(json_object_object_get(task, "result"), "servers",
                                        json_type_array),
                *change = changes ? json_object_array_get_idx(changes, 0) : NULL;

    if (*failure && strcmp(action, "add") == 0) {
        addition_form_return(req, portal_request_query(req, "task"), failure);
        return;
    }
    if (*failure)
        jtree_put_string(shown, "failed",
                         scratch_printf("The %s of %s has failed.",
                                        *action == 'p'                  ? "publication"
                                        : strcmp(action, "remove") == 0 ? "removal"
                                                                        : action,
                                        name));
    else
        jtree_put_string(shown, "notice", notice_for(action, name, change));
    jtree_put_string(shown, "said", failure);
    jtree_share(shown, "toolChanges", jtree_member(change, "tools", json_type_array));
    form_finish_with(req,
                     strcmp(action, "remove") == 0 && !*failure
                         ? "/account/additions"
                         : page_with("/account/addition", "name", name),
                     shown);
}

void addition_progress_show(PortalRequest *req) {
    json_object *request = additions_request("task", req->person), *task;

    jtree_put_string(request, "task", portal_request_query(req, "task"));
    for (usec_t end = clock_now() + WAIT_TIME;
         jtree_get_bool(task = additions_ask(request), "pending") && clock_now() < end;)
        usleep(LOOK_INTERVAL);
    if (!*jtree_get_string(task, "action")) {
        jtree_put_string(req->data, "again", portal_path_of("/account/additions"));
        portal_request_refuse(req, 404, "How that has ended is not known",
                              "Look whether your change is there. %s",
                              jtree_get_string(task, "failure"));
    } else if (jtree_get_bool(task, "pending")) {
        buffer_printf(&req->headers, "Refresh: 1\r\n");
        jtree_put_int(req->data, "seconds", time(NULL) - jtree_get_int(task, "began"));
        portal_request_page(req, 200, "addition-progress",
                            scratch_printf("Working on %s", jtree_get_string(task, "server")));
    } else
        lead_to_outcome(req, task);
}

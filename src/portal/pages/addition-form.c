#include "portal/pages/addition-form.h"

#include <ctype.h>

#include "lib/base/strv.h"
#include "lib/contract/addition.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/markdown.h"
#include "portal/publish/additions-link.h"
#include "portal/store/stash.h"

#define ABOUT_CHARACTERS 400

static const char *reference_of(const PortalRequest *req) {
    return scratch_take(slice_dup(slice_trim(slice_of(portal_request_query(req, "reference")))));
}

/* Returns NULL, and answers the request, if the reference leads nowhere. */
static json_object *ask_for_inputs(PortalRequest *req) {
    json_object *request = additions_request("inputs", req->person);

    jtree_put_string(request, "reference", reference_of(req));

    json_object *reply = additions_ask(request);
    if (!*jtree_get_string(reply, "failure"))
        return reply;

    json_object *shown = scratch_object();
    jtree_share(shown, "fault.reference",
                form_fault(req, "reference", jtree_get_string(reply, "failure")));
    jtree_put_string(shown, "typed.reference", reference_of(req));
    jtree_put_bool(shown, "hasFault", true);
    form_finish_with(req, "/account/additions", shown);
    return NULL;
}

/* Takes the last part of a package's name, or the owner's part of a host's. */
static const char *suggest_name(const char *reference) {
    Buffer name = {0};
    Url url;
    Slice part = slice_of(strrchr(reference, '/') ?: strchr(reference, ':') ?: ":"), label;

    part = slice_skip(part, 1);
    if (url_parse(slice_of(reference), &url))
        for (Slice rest = url.authority.host; slice_split(&rest, '.', &label);)
            part = label;
    while (slice_eat(&part, SLICE("mcp-")) || slice_eat(&part, SLICE("server-")))
        continue;
    for (size_t i = 0; i < MIN(part.size, ADDED_NAME_MAX) && part.data[i] != '@'; i++)
        buffer_append_char(&name, isalnum((unsigned char)part.data[i])
                                      ? (char)tolower((unsigned char)part.data[i])
                                      : '-');
    return scratch_take_buffer(&name);
}

static void describe_input(const PortalRequest *req, json_object *input, const char *field) {
    const char *typed = jtree_get_string(req->data, scratch_printf("typed.%s", field));
    json_object *options = jtree_add_array(input, "options");

    jtree_put_string(input, "input", field);
    jtree_put_string(input, "value", typed);
    jtree_put_string(
        input, "about",
        text_shortened(markdown_to_text(jtree_get_bytes(input, "description")), ABOUT_CHARACTERS));
    jtree_share(input, "fault",
                json_object_object_get(req->data, scratch_printf("fault.%s", field)));
    JTREE_FOREACH(choice, jtree_member(input, "choices", json_type_array)) {
        json_object *option = jtree_add_object(options, NULL);

        jtree_put_string(option, "choice", json_object_get_string(choice));
        jtree_put_bool(option, "isChosen", strcmp(json_object_get_string(choice), typed) == 0);
    }
    jtree_put_bool(input, "hasOptions", jtree_length(options) > 0);
}

static const char *field_of(json_object *input) {
    return scratch_printf("input-%.12s", scratch_hash(jtree_get_string(input, "name")));
}

static void show(PortalRequest *req, int status, json_object *found) {
    JTREE_FOREACH(input, jtree_member(found, "inputs", json_type_array))
        describe_input(req, input, field_of(input));
    if (!form_has_fault(req))
        jtree_put_string(req->data, "typed.name", suggest_name(reference_of(req)));
    jtree_put_string(req->data, "reference", reference_of(req));
    jtree_share(req->data, "found", found);
    portal_request_page(req, status, "addition-form", "Add a server");
}

void addition_form_show(PortalRequest *req) {
    json_object *found = ask_for_inputs(req);

    if (found)
        show(req, 200, found);
}

static json_object *add_lines(json_object *request, const char *key, const char *text,
                              const char *separators) {
    json_object *lines = jtree_add_array(request, key);

    for (size_t size; *(text += strspn(text, separators)); text += size) {
        Slice line = slice_trim((Slice){text, size = strcspn(text, separators)});

        if (line.size > 0)
            jtree_append(lines, json_object_new_string_len(line.data, (int)line.size));
    }
    return lines;
}

static void take_values(PortalRequest *req, json_object *found, json_object *request) {
    json_object *values =
        add_lines(request, "values", portal_request_secret_field(req, "variables"), "\r\n");
    size_t n_further = jtree_length(values);

    JTREE_FOREACH(input, jtree_member(found, "inputs", json_type_array)) {
        const char *value = portal_request_trimmed_field(req, field_of(input));

        if (*value)
            jtree_append(values, json_object_new_string(scratch_printf(
                                     "%s=%s", jtree_get_string(input, "name"), value)));
        else if (jtree_get_bool(input, "isRequired"))
            form_fault(req, field_of(input), "The server needs this.");
    }
    JTREE_FOREACH(line, values)
        if (line_i < n_further && !MATCHES_ANY(json_object_get_string(line), "[!=]*=*"))
            form_fault(req, "variables", "Write each as NAME=VALUE, on a line of its own.");
}

static void refuse_repeats(PortalRequest *req, json_object *request) {
    json_object *seen = scratch_object();

    for (const char *const *key = (const char *[]){"values", "personal", NULL}; *key; key++)
        JTREE_FOREACH(item, jtree_member(request, *key, json_type_array)) {
            const char *text = json_object_get_string(item),
                       *name = scratch_printf("%.*s", (int)strcspn(text, "="), text);

            if (jtree_get_bool(seen, name))
                form_fault(req, **key == 'v' ? "variables" : "personal",
                           scratch_printf("%s is given twice.", name));
            jtree_put_bool(seen, name, true);
        }
}

static const char *secret_for(const PortalRequest *req, const char *task) {
    return scratch_printf("%s\n%s", req->browser, task);
}

void addition_form_take(PortalRequest *req) {
    json_object *found = ask_for_inputs(req), *request = additions_request("begin", req->person),
                *reply = NULL, *form = scratch_object();

    if (!found)
        return;
    jtree_put_string(request, "action", "add");
    jtree_put_string(request, "server", portal_request_trimmed_field(req, "name"));
    jtree_put_string(request, "reference", reference_of(req));
    take_values(req, found, request);
    add_lines(request, "args", portal_request_secret_field(req, "args"), "\r\n");
    add_lines(request, "personal", portal_request_secret_field(req, "personal"), ", \r\n");
    refuse_repeats(req, request);
    if (!form_has_fault(req) && *jtree_get_string(reply = additions_ask(request), "failure"))
        form_fault(req, "name", jtree_get_string(reply, "failure"));
    if (form_has_fault(req)) {
        show(req, 400, found);
        return;
    }
    form_keep_typed(req, form);
    jtree_put_string(form, "page", page_with("/account/add", "reference", reference_of(req)));
    stash_put(secret_for(req, jtree_get_string(reply, "task")), browser_user(req), form,
              DAY_SECONDS);
    browser_return_to(req, page_with("/account/progress", "task", jtree_get_string(reply, "task")));
}

void addition_form_return(PortalRequest *req, const char *task, const char *failure) {
    json_object *form = stash_get(secret_for(req, task)) ?: scratch_object();
    const char *page =
        scratch_printf("%s", jtree_get_bytes(form, "page").data ?: "/account/additions");

    jtree_put_bool(form, "hasFault", true);
    jtree_put_string(form, "failed", "The server has not been added.");
    jtree_put_string(form, "said", failure);
    form_finish_with(req, page, form);
}

#include "portal/http/forms.h"

#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/http/form.h"
#include "portal/http/browser.h"
#include "portal/http/submission.h"
#include "portal/store/stash.h"

#define OUTCOME_SECONDS (5 * MINUTE_SECONDS)
#define FIELDS_MAX 300

/* Returns the "name" and "value" of each field but those of the template "form". */
static json_object *list_fields(const PortalRequest *req) {
    json_object *fields = scratch_json(json_object_new_array());

    for (Slice rest = req->is_post ? buffer_slice(&req->body) : req->head.query, pair, key;
         rest.size > 0 && jtree_length(fields) < FIELDS_MAX;) {
        slice_split(&rest, '&', &pair);
        slice_split(&pair, '=', &key);

        const char *name = scratch_take(slice_dup(key));
        if (MATCHES_ANY(name, "csrf", "form.*"))
            continue;

        json_object *field = jtree_add_object(fields, NULL);
        Buffer value = {0};
        /* Browsers send each line end as CRLF. */
        for (const char *c = portal_request_secret_field(req, name); *c; c++)
            buffer_append(&value, (Slice){c, *c != '\r'});
        jtree_put_string(field, "name", name);
        jtree_put_string(field, "value", scratch_take_buffer(&value));
    }
    return fields;
}

void form_keep_typed(const PortalRequest *req, json_object *data) {
    JTREE_FOREACH(typed, list_fields(req))
        jtree_put_string(data, scratch_printf("typed.%s", jtree_get_string(typed, "name")),
                         jtree_get_string(typed, "value"));
}

bool form_has_fault(const PortalRequest *req) {
    return jtree_get_bool(req->data, "hasFault");
}

json_object *form_fault(PortalRequest *req, const char *field, const char *text) {
    if (!text)
        return NULL;

    json_object *fault = jtree_add_object(req->data, scratch_printf("fault.%s", field));
    jtree_put_string(fault, "field", field);
    jtree_put_string(fault, "text", text);
    jtree_put_bool(fault, "isFirst", !form_has_fault(req));
    if (!form_has_fault(req))
        form_keep_typed(req, req->data);
    jtree_put_bool(req->data, "hasFault", true);
    return fault;
}

bool form_confirm(PortalRequest *req, const char *question, const char *button,
                  const char *consequence) {
    if (*portal_request_field(req, "form.sure"))
        return true;
    jtree_share(req->data, "fields", list_fields(req));
    jtree_put_string(req->data, "action", browser_return_path(req));
    jtree_put_string(req->data, "button", button);
    jtree_put_string(req->data, "text", consequence);
    jtree_put_bool(req->data, "isNarrow", true);
    portal_request_page(req, 200, "confirm", question);
    return false;
}

const char *page_with(const char *page, const char *name, const char *value) {
    Buffer link = {0};

    form_begin_query(&link, page);
    form_add(&link, name, value);
    return scratch_take_buffer(&link);
}

static const char *secret_for(const PortalRequest *req, const char *id) {
    return scratch_printf("%s\n%s\n%s", req->browser, browser_user(req), id);
}

void form_finish_with(PortalRequest *req, const char *page, json_object *shown) {
    RandomId id = secret_make_id();

    stash_put(secret_for(req, id.text), browser_user(req), shown, OUTCOME_SECONDS);
    browser_return_to(req, page_with(page ?: submission_page(req), "done", id.text));
}

void form_finish(PortalRequest *req, const char *page, bool in_effect, const char *notice) {
    json_object *shown = scratch_object();

    jtree_put_string(shown, in_effect ? "notice" : "caution",
                     in_effect ? notice : scratch_printf("%s " NOTICE_LATER, notice));
    form_finish_with(req, page, shown);
}

void form_show_outcome(PortalRequest *req) {
    const char *id = portal_request_query(req, "done");
    json_object *shown = *id && req->person ? stash_get(secret_for(req, id)) : NULL;

    if (shown) {
        json_object_object_foreach(shown, key, value) jtree_share(req->data, key, value);
    }
}

#include "pool/service/pinning.h"

#include "lib/json/json-digest.h"
#include "lib/json/json-writer.h"
#include "pool/service/service-private.h"
#include <errno.h>

/* Limits for each server. Beyond them the oldest tool is no longer shown, but is still withheld. */
#define WITHHELD_MAX 4096
#define WITHHELD_SIZE_MAX LIST_SIZE_MAX

#define LISTED_MAX 65536

#define REFUSAL \
    "This tool is withheld: it is new or has changed, and an administrator has yet to approve it " \
    "(pin)"

typedef struct WithheldTool {
    List node;
    Digest name, digest;
    Digest seen_by; /* the profile of the client for whom it was last listed */
    bool is_in_list, was_shown;
    size_t size;
    char definition[];
} WithheldTool;

/* A tool that was not trusted when a process listed it. Worker.unapproved is an array of these. */
typedef struct Unapproved {
    Digest name, digest;
} Unapproved;

static const char *name_of(const Service *service) {
    return service->server.config.name;
}

static Slice definition_of(const WithheldTool *t) {
    return (Slice){t->definition, t->size};
}

static void withheld_free(Service *service, WithheldTool *t) {
    service->withheld.count--;
    service->withheld.size -= t->size;
    list_remove(&t->node);
    free(t);
}

void pinning_clear(Service *service) {
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        withheld_free(service, t);
}

static WithheldTool *withheld_find(const Service *service, const Digest *name) {
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        if (memcmp(&t->name, name, sizeof *name) == 0)
            return t;
    return NULL;
}

static WithheldTool *withhold(Service *service, const Unapproved *u, Slice tool) {
    WithheldTools *withheld = &service->withheld;
    WithheldTool *old = withheld_find(service, &u->name), *t;
    Slice name = jtext_find(tool, "name");

    if ((old && digest_equal(&old->digest, &u->digest)) || !(t = malloc(sizeof *t + tool.size)))
        return old;
    *t = (WithheldTool){.name = u->name, .digest = u->digest, .size = tool.size};
    slice_copy_to(t->definition, tool);
    if (old)
        withheld_free(service, old);
    while (withheld->count > 0 &&
           (withheld->count >= WITHHELD_MAX || withheld->size + t->size > WITHHELD_SIZE_MAX))
        withheld_free(service, LIST_FIRST(&withheld->all, WithheldTool, node));
    list_init(&t->node);
    list_append(&withheld->all, &t->node);
    withheld->count++;
    withheld->size += t->size;
    status_note_change(service);
    if (!service->is_restoring_status)
        server_notify(&service->server, RECORD_OF_WITHHELD_TOOL,
                      jtext_is_string(name) ? jtext_inside(name) : name);
    server_warn(
        &service->server, "the tool %.*s %s, and is withheld (pin); see 'mcp-relay tools %s'",
        SLICE_ARGS(slice_head(name, 128)),
        pin_store_latest(service->services->pins, name_of(service), name).data ? "has changed"
                                                                               : "is new",
        name_of(service));
    return t;
}

static void note_unapproved(Worker *w, const Unapproved *u) {
    Buffer *all = &w->unapproved;

    if (all->size >= WITHHELD_MAX * sizeof *u)
        all->failed = true;
    else if (all->size == 0 || !memmem(all->data, all->size, u, sizeof *u))
        buffer_append(all, (Slice){(const char *)u, sizeof *u});
}

static bool has_listed(const Worker *w, uint64_t name) {
    return w->listed.size > 0 && memmem(w->listed.data, w->listed.size, &name, sizeof name);
}

/* A name that was approved once must not stay callable in a process that hides it. */
static void note_listed(Worker *w, uint64_t name) {
    if (w->listed.size < LISTED_MAX * sizeof name && !has_listed(w, name))
        buffer_append(&w->listed, (Slice){(const char *)&name, sizeof name});
}

bool pinning_admits_tool(Service *service, Worker *w, Slice tool) {
    Unapproved u = {jtext_digest(jtext_find(tool, "name"), NULL),
                    pin_digest(name_of(service), tool)};
    WithheldTool *t;

    if (w)
        note_listed(w, digest_key(&u.name));
    if (pin_store_trusts(service->services->pins, &u.digest))
        return true;
    if (w)
        note_unapproved(w, &u);
    if ((t = withhold(service, &u, tool)) && w) {
        t->seen_by = w->profile.digest;
        t->is_in_list = true;
    }
    return false;
}

void pinning_write_withheld(const Service *service, Buffer *out) {
    JsonWriter w = {service->withheld.count > 0 ? out : NULL};

    jwrite(&w, J_BEGIN_ARRAY(NULL));
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        jwrite(&w, J_RAW(NULL, definition_of(t)));
    jwrite(&w, J_END_ARRAY);
}

/* `seen_by` is not stored, so any client's list without the tool removes it again. */
void pinning_restore_withheld(Service *service, Slice tool) {
    pinning_admits_tool(service, NULL, tool);
}

bool pinning_has_baseline(const Service *service) {
    return pin_store_knows(service->services->pins, name_of(service));
}

void pinning_note_probed(Service *service, Slice tool) {
    if (service->server.config.pin && pinning_has_baseline(service))
        pinning_admits_tool(service, NULL, tool);
}

void pinning_take_list(Worker *w, Slice result) {
    Service *service = service_of_worker(w);
    Slice tools = result.data ? jtext_find(result, "tools") : SLICE("[]");
    int r;

    if (!pinning_has_baseline(service) &&
        (r = pin_store_approve(service->services->pins, name_of(service), tools)) < 0)
        server_log(w->server, LOG_ERR,
                   ": its tools are withheld, since they cannot be stored (pin): %s", strerror(-r));

    buffer_clear(&w->listed);
    buffer_clear(&w->unapproved);
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        t->is_in_list = false;
    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;)
        pinning_admits_tool(service, w, tool);

    /* Drops tools that the server has withdrawn, but not those that only other profiles get. */
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        if (!t->is_in_list &&
            (digest_equal(&t->seen_by, &w->profile.digest) || digest_is_zero(&t->seen_by))) {
            withheld_free(service, t);
            status_note_change(service);
        }
}

bool pinning_knows_tools(const Worker *w) {
    return w->has_pinned_list && translator_knows_tools(w->translator);
}

const char *pinning_check_call(Worker *w, const Message *call) {
    Service *service = service_of_worker(w);
    PinStore *pins = service->services->pins;
    const Unapproved *all = (const Unapproved *)w->unapproved.data;
    Slice name = message_get(call, FIELD_NAME);
    Digest wanted = jtext_digest(name, NULL);

    if (!has_listed(w, digest_key(&wanted)))
        return "Unknown tool: the server does not list it (pin)";
    if (w->unapproved.failed)
        return REFUSAL;
    for (size_t i = 0; i < w->unapproved.size / sizeof *all; i++)
        if (digest_equal(&all[i].name, &wanted) && !pin_store_trusts(pins, &all[i].digest))
            return REFUSAL;
    return NULL;
}

bool pinning_withholds(const Service *service, const char *tool) {
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        if (jtext_string_is(jtext_find(definition_of(t), "name"), slice_of(tool)))
            return true;
    return false;
}

size_t pinning_count_withheld(const Service *service) {
    return service->withheld.count;
}

static void describe(Service *service, const WithheldTool *t, json_object *out) {
    Slice name = jtext_find(definition_of(t), "name");
    AUTO_FREE char *text = jtext_string_dup(name);

    jtree_put_bytes(out, "name", text ? slice_of(text) : name);
    jtree_put_bytes(out, "definition", definition_of(t));
    jtree_put_bytes(out, "approved",
                    pin_store_latest(service->services->pins, name_of(service), name));
}

void pinning_describe_withheld(Service *service, json_object *array) {
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node) {
        describe(service, t, jtree_add_object(array, NULL));
        t->was_shown = service->withheld.were_shown = true;
    }
}

static bool is_chosen(const WithheldTool *t, const char *tool, const Digest *only) {
    Digest digest = digest_of(definition_of(t));

    return (!tool || jtext_string_is(jtext_find(definition_of(t), "name"), slice_of(tool))) &&
           (!only || digest_equal(&digest, only));
}

const char *pinning_approve(Service *service, const char *tool, const Digest *only,
                            json_object *approved) {
    AUTO_BUFFER Buffer chosen = {0}, tools = {0};

    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node) {
        if (!is_chosen(t, tool, only))
            continue;
        if (service->withheld.were_shown && !t->was_shown)
            return "a tool is new or has changed again since the tools were shown; look at it with "
                   "'mcp-relay tools' first";
        jwrite_append(&chosen, J_RAW(NULL, definition_of(t)));
        describe(service, t, jtree_add_object(approved, NULL));
    }
    if (chosen.size == 0 && !chosen.failed)
        return tool ? "no tool of that name is withheld" : NULL;
    jwrite_to(&tools, J_ARRAY(NULL, J_BUFFER(NULL, &chosen)));

    int r = tools.failed ? -ENOMEM
                         : pin_store_approve(service->services->pins, name_of(service),
                                             buffer_slice(&tools));
    if (r < 0) {
        log_errno(r, "cannot write to the file of approvals");
        return "nothing is approved";
    }
    LIST_FOREACH(WithheldTool, t, &service->withheld.all, node)
        if (is_chosen(t, tool, only)) {
            server_log(&service->server, LOG_NOTICE, ": the tool %.*s is approved",
                       SLICE_ARGS(slice_head(jtext_find(definition_of(t), "name"), 128)));
            withheld_free(service, t);
        }
    service->withheld.were_shown &= service->withheld.count > 0;
    status_note_change(service);
    return NULL;
}

UnapprovedCounts pinning_count_unapproved(const Service *service, Slice tools) {
    PinStore *pins = service->services->pins;
    UnapprovedCounts n = {0};

    if (!service->server.config.pin || !pinning_has_baseline(service))
        return n;
    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;) {
        Digest digest = pin_digest(name_of(service), tool);

        if (!pin_store_trusts(pins, &digest))
            ++*(pin_store_latest(pins, name_of(service), jtext_find(tool, "name")).data
                    ? &n.n_changed
                    : &n.n_new);
    }
    return n;
}

int pinning_approve_all(Service *service, Slice tools) {
    if (!service->server.config.pin || !tools.data)
        return 0;

    int r = pin_store_approve(service->services->pins, name_of(service), tools);
    if (r == 0)
        server_log(&service->server, LOG_NOTICE, ": the tools of its next version are approved");
    return r;
}

void pinning_note_switch(Service *service, Slice tools) {
    pinning_clear(service);
    service->withheld.were_shown = false;
    status_note_change(service);
    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;)
        pinning_note_probed(service, tool);
}

/* The hub's answer to "initialize" and server/discover. */
#include "lib/mcp/handshake-params.h"

#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "hub/views/view-sync.h"
#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/* Some clients truncate instructions at this length. */
#define INSTRUCTIONS_MAX 2048

/* All are always declared, since a member that joins later may have any of them. */
#define J_CAPABILITIES \
    J_OBJECT("tools", J_BOOL("listChanged", true)), \
        J_OBJECT("prompts", J_BOOL("listChanged", true)), \
        J_OBJECT("resources", J_BOOL("listChanged", true), J_BOOL("subscribe", true)), \
        J_OBJECT("logging"), J_OBJECT("completions")
#define TASKS JSON_LITERAL({"list":{},"cancel":{},"requests":{"tools":{"call":{}}}})

#define SEARCH_ADVICE "Find the tools for a task with search_tools."

static Slice skills_of(const MemberState *state) {
    return jtext_find(jtext_find(member_state_capabilities(state), "extensions"), EXTENSION_SKILLS);
}

bool member_state_has_skills(const MemberState *state) {
    return jtext_is_object(skills_of(state));
}

/* Declares directoryRead only if every member with skills supports it. */
static Slice declare_skills(const View *v) {
    MEMBER_STATES_FOREACH(state, v)
        if (member_state_has_skills(state) &&
            !slice_is(jtext_find(skills_of(state), "directoryRead"), "true"))
            return SLICE("{}");
    return JSON_LITERAL({"directoryRead":true});
}

/* The methods of an unknown extension can be routed only if there is exactly one member. */
static bool can_route(const View *v, const char *extension) {
    return route_to_sole_member(v) || MATCHES_ANY(extension, EXTENSION_APPS, EXTENSION_SKILLS,
                                                  "io.modelcontextprotocol/tasks");
}

/* Each extension is declared as by the first member that has it. */
static void write_extensions(JsonWriter *w, const View *v, ListKind part) {
    AUTO_STRV char **names = NULL;
    AUTO_BUFFER Buffer all = {0};

    MEMBER_STATES_FOREACH(state, v) {
        Slice extensions = jtext_find(member_state_capabilities(state), "extensions");

        for (Slice rest = jtext_is_object(extensions) ? jtext_inside(extensions) : SLICE_NONE, key;
             (key = jtext_take_token(&rest)).data;) {
            Slice value = jtext_take_token(&rest);
            AUTO_FREE char *name = jtext_string_dup(key);

            if (name && all.size <= 64 * KIB && jtext_is_object(value) && can_route(v, name) &&
                !strv_contains(names, name) && strv_push(&names, slice_of(name)) == 0)
                jwrite_append(
                    &all,
                    J_MEMBER(key, strcmp(name, EXTENSION_SKILLS) == 0 ? declare_skills(v) : value));
        }
    }
    if (all.size > 0)
        jwrite(w, J_OBJECT("extensions", J_BUFFER(NULL, &all)));
}

static char *instructions_of(const MemberState *state) {
    char *text = jtext_string_dup(jtext_find(member_state_init_result(state), "instructions"));

    if (text && slice_trim(slice_of(text)).size == 0)
        free(TAKE_PTR(text));
    return text;
}

/* Writes a member's instructions in at most `share` bytes, with heading. Returns the size used. */
static size_t write_share(Buffer *out, const MemberState *state, size_t share) {
    AUTO_FREE char *text = instructions_of(state);
    const char *name = state->member->entry.name;
    size_t heading = strlen(name) + strlen("\n\n# \n");
    Slice whole = slice_trim(slice_of(text)), part = slice_head(whole, share - MIN(share, heading));

    while (part.size > 0 && part.size < whole.size && (whole.data[part.size] & 0xc0) == 0x80)
        part.size--;
    if (out && part.size > 0)
        buffer_printf(out, "%s# %s\n%.*s", out->size > 0 ? "\n\n" : "", name, SLICE_ARGS(part));
    return text ? heading + part.size : 0;
}

/* Returns the largest share with which all fit. Shorter instructions leave more for the others. */
static size_t find_share(const View *v, size_t room) {
    size_t low = 0, high = room;

    while (low < high) {
        size_t share = (low + high + 1) / 2, total = 0;

        MEMBER_STATES_FOREACH(state, v)
            total += write_share(NULL, state, share);
        if (total <= room)
            low = share;
        else
            high = share - 1;
    }
    return low;
}

static void write_instructions(JsonWriter *w, const View *v, ListKind part) {
    const HubConfig *config = *v->config;
    AUTO_BUFFER Buffer text = {0};

    if (config)
        buffer_append(&text, slice_of(config->instructions));
    if (config && config->search)
        buffer_printf(&text, "%s" SEARCH_ADVICE, text.size > 0 ? "\n\n" : "");

    size_t share = find_share(v, INSTRUCTIONS_MAX - MIN(text.size, INSTRUCTIONS_MAX / 2));
    MEMBER_STATES_FOREACH(state, v)
        write_share(&text, state, share);
    if (text.size > 0)
        jwrite(w, J_STRING("instructions", text.data));
}

/* If so, 2026-07-28 is declined: clients then fall back to a session, and get that member too. */
static bool has_member_that_needs_session(const View *v) {
    LIST_FOREACH(HubMember, member, &v->views->member_table->all, node)
        if (!member->entry.stateless && hub_offers_member(*v->config, member, &v->caller))
            return true;
    return false;
}

static void initialize_advance(HubCall *call) {
    View *v = hub_call_view(call);
    Slice version = jtext_find(slice_of(v->handshake), "protocolVersion");
    AUTO_BUFFER Buffer out = {0};

    if (hub_call_is_stateless(call) && has_member_that_needs_session(v)) {
        hub_call_refuse(call, JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
        return;
    }
    if (!hub_call_await(call, LIST_BIT(PART_INIT_RESULT), FETCH_IF_OUTDATED))
        return;

    bool is_stateless = hub_call_is_stateless(call);
    CLEANUP(blob_unref) Blob *extensions = merge_get(v, PART_INIT_RESULT, write_extensions);
    CLEANUP(blob_unref) Blob *instructions = merge_get(v, PART_INIT_RESULT, write_instructions);
    JsonWriter w = hub_call_begin_result(call, &out);
    if (is_stateless)
        jwrite(&w, J_ARRAY("supportedVersions", J_STRING(NULL, REVISION_STATELESS)));
    else
        jwrite(&w, J_RAW("protocolVersion", version), J_RELAY_INFO("serverInfo"));
    jwrite(&w, J_BEGIN_OBJECT("capabilities"), J_CAPABILITIES,
           J_IF(!is_stateless, J_RAW("tasks", TASKS)), J_RUN(blob_slice(extensions)), J_END_OBJECT,
           J_RUN(blob_slice(instructions)));
    out.failed |= !extensions || !instructions;

    if (!is_stateless && !out.failed && pending_can_initialize(call->pending))
        session_note_initialized(call->s->session, version);
    hub_call_end_result(call, &w);
}

const HubCallOps initialize_ops = {sizeof(HubCall), .advance = initialize_advance};

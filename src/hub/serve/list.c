/* Serves a whole list on one page, since many clients read only the first page, and only once. */
#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

static void list_advance(HubCall *call) {
    const Message *request = hub_call_request(call);
    const HubConfig *config = call->s->named_hub->config;
    ListKind kind = list_kind_of(request);
    bool is_fixed = kind == LIST_TOOLS && config && config->search;
    View *v = hub_call_view(call);
    AUTO_BUFFER Buffer out = {0};

    Slice cursor = jtext_find(message_get(request, FIELD_PARAMS), "cursor");
    if (jtext_is_string(cursor) && !jtext_is_empty(cursor)) {
        hub_call_refuse(call, JSONRPC_INVALID_PARAMS,
                        "Invalid params: this hub has given no cursor");
        return;
    }

    /* Changes until then are included in the answer, and need no notification. */
    v->given &= ~LIST_BIT(kind);
    v->being_listed |= LIST_BIT(kind);
    if (!is_fixed && !hub_call_await(call, LIST_BIT(kind), FETCH_ANEW))
        return;

    CLEANUP(blob_unref) Blob *items = is_fixed ? NULL : merge_get(v, kind, merge_write);
    JsonWriter w = hub_call_begin_result(call, &out);
    jwrite(&w, J_BEGIN_ARRAY(list_names[kind].key));
    if (is_fixed)
        search_tools_write_list(&w);
    out.failed |= !is_fixed && !items;

    size_t offset = out.size;
    jwrite(&w, J_END_ARRAY);
    hub_call_end_result_with(call, &w, offset, items);
}

static void list_clear(HubCall *call, bool is_aborted) {
    unsigned list = LIST_BIT(list_kind_of(hub_call_request(call)));

    hub_call_view(call)->given |= list;
    hub_call_view(call)->being_listed &= ~list;
}

const HubCallOps list_ops = {sizeof(HubCall), list_advance, .clear = list_clear};

/* Lists a server's tools, whose schemas say which Mcp-Param-* headers a stateless call must have.
 */
#include "era/era-private.h"
#include "protocol/json/json-text.h"

#define PAGES_MAX 100

void tool_schemas_fetch(Translator *t) {
    ToolSchemas *tools = &t->tools;

    tools->have_changed = tools->list_id != 0;
    if (tools->have_changed)
        return;
    tools->n_pages = 0;
    if (group_is_stateless(t->group) && json_find(t->handshake.capabilities, "tools").data)
        tools->list_id = own_request_send(t, "tools/list", SLICE_NONE);
}

void tool_schemas_take_page(Translator *t, Slice result) {
    Slice cursor = json_find(result, "nextCursor");
    AUTO_BUFFER Buffer member = {0};
    ToolSchemas *tools = &t->tools;

    param_rules_learn(&tools->rules, result);
    json_write_member(&member, "cursor", json_is_string(cursor) ? cursor : SLICE_NONE);
    tools->list_id = member.size > 0 && !member.failed && ++tools->n_pages < PAGES_MAX
                         ? own_request_send(t, "tools/list", buffer_slice(&member))
                         : 0;
    if (tools->list_id == 0 && tools->have_changed)
        tool_schemas_fetch(t);
}

/* `rename`: maps the tool name in a call back to the server's own name for the tool. */
#include "lib/mcp/jsonrpc.h"
#include "pool/stages/stage-list.h"

/* An MCP App calls its server's tools by their own names, whatever the list says. */
static bool may_run_apps(const StagedCall *c) {
    Slice capabilities = message_get(&c->request, FIELD_META_CAPABILITIES);

    if (!capabilities.data)
        capabilities =
            jtext_find(slice_of(client_info(call_client(c->call))->handshake), "capabilities");
    return jtext_find(jtext_find(capabilities, "extensions"), EXTENSION_APPS).data;
}

StageVerdict stage_rename(StagedCall *c) {
    const Renames *renames = &c->server->config.renames;
    AUTO_BUFFER Buffer text = {0};
    MessageName name;

    if (c->request.method != METHOD_TOOL_CALL || renames->count == 0)
        return STAGE_PASS;
    if (!renames_write_call(&text, renames, &c->request)) {
        const Rename *old = renames_find(renames, message_get(&c->request, FIELD_NAME));

        return old && old->name && !may_run_apps(c) ? stage_refuse_as_unknown(c) : STAGE_PASS;
    }
    if (!stage_change(c, &text) ||
        call_set_name(c->call, message_name(&c->request, FIELD_NAME, &name)) < 0)
        return stage_refuse(c, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY, CALL_NO_MEMORY);
    return STAGE_PASS;
}

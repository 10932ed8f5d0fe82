#include "lib/audit/call-log.h"

#include "lib/base/text.h"

/*
 * Blocks log injection: quotes the name and escapes quotes, so it cannot fake the rest of the line.
 */
static void write_quoted(Buffer *out, Slice name) {
    buffer_append(out, SLICE(" \""));
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] == '"' || name.data[i] == '\0')
            buffer_printf(out, "\\x%02x", name.data[i]);
        else
            buffer_append_char(out, name.data[i]);
    buffer_append_char(out, '"');
}

void call_log_write(LogSource *server, bool audit, const CallLogEntry *e) {
    bool audited = (audit || e->approver) && slice_is(e->method, "tools/call");

    /* An audit trail must be complete, so only the other lines are rate-limited. */
    if (!audited && !(e->cause && log_source_allows(server)))
        return;

    AUTO_BUFFER Buffer what = {0};
    SessionIdText id;
    Decimal micros;
    Slice prefix = e->session ? session_prefix(e->session, &id) : SLICE_NONE;
    LogField fields[] = {
        LOG_SOURCE_FIELDS(server),
        {"MCP_SESSION", prefix},
        {"MCP_USER", e->user},
        {"MCP_CLIENT_ADDRESS", e->address},
        {"MCP_METHOD", e->method},
        {"MCP_TOOL", e->tool},
        {"MCP_DURATION_USEC", decimal_format(&micros, e->duration)},
        {"MCP_OUTCOME", slice_of(e->outcome)},
        {"MCP_APPROVAL", slice_of(e->approval)},
        {"MCP_APPROVER", slice_of(e->approver)},
        {"MCP_AUDIT", audited ? SLICE("1") : SLICE_NONE},
        {0},
    };

    if (prefix.data)
        buffer_printf(&what, " session %.*s:", SLICE_ARGS(prefix));
    write_quoted(&what, e->method);
    if (e->tool.data)
        write_quoted(&what, e->tool);
    log_entry(e->cause ? LOG_WARNING : LOG_INFO, fields,
              "%s:%s by %.*s from %.*s: %s in %.1f ms%s%s%s%s", server->name, buffer_string(&what),
              SLICE_ARGS(e->user), SLICE_ARGS(e->address), e->outcome, (double)e->duration / MSEC,
              e->approver ? ", approved by " : "", e->approver ?: "", e->cause ? ": " : "",
              e->cause ?: "");
}

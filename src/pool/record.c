#include "pool/record.h"

#include <stdio.h>

#include "base/text.h"
#include "pool/server.h"
#include "protocol/json/json-text.h"

Slice record_name(const Message *m, Field field, RecordName *storage) {
    Slice written = message_get(m, field);
    Slice name = json_string_content(written, storage->text, sizeof storage->text);

    return name.data ? name : slice_head(written, sizeof storage->text);
}

/* In quotes, and with none inside, so that a name cannot pose as the rest of the line. */
static void write_quoted(Buffer *out, Slice name) {
    buffer_append(out, SLICE(" \""));
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] == '"' || name.data[i] == '\0')
            buffer_printf(out, "\\x%02x", name.data[i]);
        else
            buffer_append_char(out, name.data[i]);
    buffer_append_char(out, '"');
}

void record_call(const CallRecord *r) {
    Server *server = r->server;
    bool audited = server->pool->terms.audit && slice_is(r->method, "tools/call");

    /* An audit trail with holes is none, so only the other lines are within the server's limit. */
    if (!audited && !(r->cause && server_may_log(server)))
        return;

    AUTO_BUFFER Buffer what = {0};
    SessionIdText id;
    Decimal micros;
    bool has_session = r->session && !session_is_stateless(r->session);
    Slice prefix = has_session ? session_id_prefix(&r->session->id, &id) : SLICE_NONE;
    LogField fields[] = {
        SERVER_FIELDS(server),
        {"MCP_SESSION", prefix},
        {"MCP_USER", r->caller.user},
        {"MCP_CLIENT_ADDRESS", r->caller.address},
        {"MCP_METHOD", r->method},
        {"MCP_TOOL", r->tool},
        {"MCP_DURATION_USEC", decimal_format(&micros, r->duration)},
        {"MCP_OUTCOME", slice_of(r->outcome)},
        {"MCP_AUDIT", audited ? SLICE("1") : SLICE_NONE},
        {0},
    };

    if (has_session)
        buffer_printf(&what, " session %.*s:", SLICE_ARGS(prefix));
    write_quoted(&what, r->method);
    if (r->tool.data)
        write_quoted(&what, r->tool);
    log_entry(r->cause ? LOG_WARNING : LOG_INFO, fields,
              "%s:%s by %.*s from %.*s: %s in %.1f ms%s%s", server->config->name,
              buffer_string(&what), SLICE_ARGS(r->caller.user), SLICE_ARGS(r->caller.address),
              r->outcome, (double)r->duration / MSEC, r->cause ? ": " : "", r->cause ?: "");
}

void record_refused_call(Session *session, const Message *request, Outcome outcome,
                         const char *cause) {
    RecordName method, tool;

    stats_count_call(&session->server->stats, outcome, 0);
    record_call(&(CallRecord){session->server, session, record_name(request, FIELD_METHOD, &method),
                              record_name(request, FIELD_NAME, &tool), session_caller(session),
                              outcome_names[outcome], cause, 0});
}

void record_session(const Session *session, const char *event, const char *detail) {
    SessionIdText id;
    Slice prefix = session_id_prefix(&session->id, &id);
    LogField fields[] = {
        SERVER_FIELDS(session->server),
        {"MCP_SESSION", prefix},
        {"MCP_USER", slice_of(session->user)},
        {"MCP_CLIENT_ADDRESS", slice_of(session->address)},
        {0},
    };

    if (server_may_log(session->server))
        log_entry(LOG_INFO, fields, "%s: session %.*s %s%s", session->server->config->name,
                  SLICE_ARGS(prefix), event, detail);
}

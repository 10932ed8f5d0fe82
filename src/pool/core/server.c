#include "pool/core/server.h"

#include "lib/base/text.h"
#include "lib/json/json-shorten.h"
#include "lib/json/json-text.h"
#include "pool/core/secrets.h"

int server_init(Server *server, Pool *pool) {
    *server = (Server){.pool = pool};
    user_credentials_init(&server->user_credentials);
    host_log_init(&server->hosts);
    return accounts_init(&server->accounts, &pool->accounts);
}

void server_clear(Server *server) {
    accounts_clear(&server->accounts);
    user_credentials_clear(&server->user_credentials);
    host_log_clear(&server->hosts);
    mask_free(&server->mask);
    buffer_clear(&server->skill_files);
    server_config_clear(&server->config);
}

/* A timer queue takes 0 to mean no timeout. */
static void adjust_timeouts(ServerConfig *c) {
    c->reconnect_timeout = MAX(c->reconnect_timeout, 1);
    /* Without revival, a session ends with its process, even if it has only listed things. */
    if (c->revive == REVIVE_NEVER || c->list_only_timeout == 0 ||
        (c->idle_timeout > 0 && c->idle_timeout < c->list_only_timeout))
        c->list_only_timeout = c->idle_timeout;
}

void server_set_package(Server *server, const Package *package) {
    server->package.current = *package;
    server->entry = server_config_digest(&server->config);
    if (*package->id.text)
        server->entry =
            digest_of_list((Slice[]){digest_slice(&server->entry), slice_of(package->id.text)}, 2);
}

int server_configure(Server *server, ServerConfig *config) {
    if (!sandbox_config_equal(&server->config.sandbox, &config->sandbox))
        host_log_note_new_settings(&server->hosts);
    server_config_clear(&server->config);
    server->config = *config;
    *config = (ServerConfig){0};
    adjust_timeouts(&server->config);
    server->policy_serial = MAX(server->policy_serial + 1, clock_now());
    server_set_package(server, &server->package.current);

    server->log.name = server->config.name;
    server->log.fields[0] = (LogField){"MCP_POOL", slice_of(server->pool->name)};
    server->log.fields[1] = (LogField){"MCP_SERVER", slice_of(server->config.name)};
    server->output = server->log;
    server->has_checked_tools = false;
    memset(server->has_logged_defects, 0, sizeof server->has_logged_defects);
    mask_free(&server->mask);
    return secrets_add_to_mask(&server->mask, &server->config, NULL);
}

bool recorded_body_write(Buffer *out, const MaskConfig *config, const Mask *mask, Slice json) {
    AUTO_BUFFER Buffer masked = {0};

    if (config && secrets_write_masked(&masked, config, mask, json, MASKED_VALUE))
        json = masked.failed ? SLICE("null") : buffer_slice(&masked);
    if (json.size <= RECORD_BODY_MAX) {
        buffer_append(out, json);
        return masked.failed;
    }
    if (!jtext_write_shortened(out, json, RECORD_BODY_MAX, false))
        out->size = text_head(buffer_slice(out), RECORD_BODY_MAX).size;
    return true;
}

void server_record_call(Server *server, const CallLogEntry *entry, RecordKind kind,
                        Slice arguments) {
    AUTO_BUFFER Buffer body = {0};
    SessionIdText id;
    CallRecord r =
        call_record_of(server->config.name, entry, OUTCOME_REFUSED,
                       server_is_audited(server) && slice_is(entry->method, "tools/call"), &id);

    r.facts.kind = (uint8_t)kind;
    if (arguments.data && server->config.recording != RECORDS_NO_BODY)
        r.facts.cut_bodies =
            recorded_body_write(&body, &server->config.mask, server->mask, arguments);
    r.bodies[RECORD_ARGUMENTS] = buffer_slice(&body);
    if (kind == RECORD_OF_CALL || r.facts.is_audited)
        recorder_add(&server->pool->recorder, &r);
}

void server_notify(Server *server, RecordKind event, Slice tool) {
    if (server->pool->shared.notifies && !server->unlisted)
        recorder_add_event(&server->pool->recorder, event, server->config.name, tool);
}

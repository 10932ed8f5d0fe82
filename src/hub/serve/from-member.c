/* Forwards a member's notifications and requests to the client. */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/member-session.h"
#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

static UriForm form_of_update(const MemberState *state, const Message *m) {
    AUTO_FREE char *uri = m->method == METHOD_RESOURCE_UPDATED && state->session.plain_uris
                              ? jtext_string_dup(message_get(m, FIELD_URI))
                              : NULL;

    return uri && strv_contains(state->session.plain_uris, uri) ? URI_PLAIN : URI_TAGGED;
}

static void refuse_request(MemberState *state, const Message *request, const char *why) {
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, message_get(request, FIELD_ID), JSONRPC_SERVER_ERROR, why);

    Rope response = rope_of(buffer_slice(&error), NULL);
    if (!error.failed)
        member_state_send(state, &response);
}

void from_member_pass(HubSession *s, MemberState *state, HubCall *about, const Message *m) {
    CLEANUP(blob_unref) Blob *copy = NULL;
    Rope marked;

    if (m->method == METHOD_LIST_CHANGED) {
        state->current &= ~lists_changed_by(m);
        view_notify_change(state->view, lists_changed_by(m));
        return;
    }
    if (m->kind != MESSAGE_REQUEST && m->kind != MESSAGE_NOTIFICATION)
        return;

    bool is_marked =
        tagging_mark_message(&state->member->naming, m, form_of_update(state, m), &copy, &marked);
    if (m->kind == MESSAGE_REQUEST && (!is_marked || !session_has_stream(s->session)))
        refuse_request(state, m,
                       is_marked ? "The relay has no answer from the client: it has no open stream"
                                 : NO_MEMORY);
    else if (!is_marked ||
             (m->kind == MESSAGE_REQUEST &&
              session_send_request(s->session, about ? about->pending : NULL, &marked)))
        return;
    /* A request to a disconnected client is queued in a stream that the client can resume. */
    else if (about)
        pending_notify(about->pending, &marked);
    else
        session_notify(s->session, AFFINITY_SESSION, &marked);
}

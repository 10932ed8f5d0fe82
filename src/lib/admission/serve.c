/* Hands an admitted request to its session: the messages of a POST, a DELETE, or a GET. */
#include "lib/admission/admission.h"

#include "lib/mcp/repair.h"

static void take_messages(Admission *a) {
    Post post;

    if (a->is_new && !session_is_stateless(a->session))
        session_announce(a->session, a->exchange);
    if (!post_begin(&post, a->session, a->exchange))
        return;
    post.traceparent = a->open->traceparent;
    post.is_batch = envelope_count(a->body) > 1;

    for (size_t i = 0; i < envelope_count(a->body); i++) {
        Message m = envelope_message(a->body, i);
        CLEANUP(envelope_free) Envelope *repaired = message_repair(&m);

        if (m.kind == MESSAGE_REQUEST) {
            post_take_request(&post, i, &m);
            a->ops->take_request(a, &post, &m);
        } else
            a->ops->take_message(a, &m);
    }
    post_end(&post);
}

void admission_serve(Admission *a) {
    EventCursor cursor;

    if (a->body) {
        take_messages(a);
    } else if (a->head.operation == LINK_MCP_DELETE) {
        session_end(a->session,
                    &(CloseReason){.message = "Connection closed: the session was deleted"});
        exchange_end(a->exchange, LINK_DONE, NULL);
    } else if (a->is_new) {
        session_touch(a->session);
        a->ops->open_stream(a, NULL);
    } else
        a->ops->open_stream(a, link_parse_cursor(a->open->cursor, &cursor) ? &cursor : NULL);
}

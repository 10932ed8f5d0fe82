/* Forwards a client's notifications, and its responses to members' requests. */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/member-session.h"
#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"

/* `field` holds a tagged id from a member's request. The pool checks that the id is genuine. */
static void pass_to_asker(const View *v, const Message *m, Field field) {
    Slice meta = message_get(m, m->kind == MESSAGE_RESPONSE ? FIELD_RESULT_META : FIELD_META);
    Slice related = jtext_find(jtext_find(meta, META_RELATED_TASK), "taskId");
    CLEANUP(untagged_clear) Untagged id = {0}, task = {0};
    MemberState *state =
        untag(TAG_ID, message_get(m, field), &id) ? view_find_member_by_tag(v, id.tag) : NULL;

    if (!state)
        return;
    if (!untag(TAG_TASK, related, &task))
        related = SLICE_NONE;

    Rope own = message_edited(m,
                              (RopeEdit[]){message_replace(m, field, buffer_slice(&id.value)),
                                           {related, buffer_slice(&task.value)}},
                              2);
    member_state_send(state, &own);
}

static void cancel(HubSession *s, const Message *notification) {
    Slice id = message_get(notification, FIELD_REQUEST_ID);

    LIST_FOREACH(HubCall, call, &s->calls, node) {
        const Message *request = hub_call_request(call);

        if (slice_equal(message_get(request, FIELD_ID), id) &&
            request->method != METHOD_INITIALIZE) {
            hub_call_cancel(call, notification);
            return;
        }
    }
}

void to_member_pass(HubSession *s, const Message *m) {
    Rope whole = message_edited(m, NULL, 0);

    if (m->kind == MESSAGE_RESPONSE)
        pass_to_asker(s->view, m, FIELD_ID);
    else if (m->method == METHOD_PROGRESS)
        pass_to_asker(s->view, m, FIELD_PROGRESS_TOKEN);
    else if (m->method == METHOD_CANCELLED)
        cancel(s, m);
    /* With several members, other notifications could leak to one what is meant for another. */
    else if (m->method == METHOD_ROOTS_CHANGED ||
             (m->method != METHOD_INITIALIZED && route_to_sole_member(s->view)))
        MEMBER_STATES_FOREACH(state, s->view)
            member_state_send(state, &whole);
}

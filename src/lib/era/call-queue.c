/* The calls that wait for a slot under maxCallsPerProcess. */
#include "lib/base/digest.h"
#include "lib/era/era-private.h"

/* How far back in the queue another user's call may stand and still go next. */
#define LOOK_AHEAD 8192

static const char *user_of(const Call *call) {
    return client_info(call_client(call))->user;
}

static uint64_t hash_of_user(const Call *call) {
    Digest digest = digest_of(slice_of(user_of(call)));

    return digest_key(&digest);
}

bool call_queue_add_if_busy(Call *call, const Message *request) {
    Translator *t = translator_of_call(call);
    KeptMessage *kept;

    if (!call_needs_slot(call) ||
        (list_empty(&t->queue.waiting) && backend_has_slot_for(t->backend, call)))
        return false;
    if ((kept = call_keep_request(call, request)))
        list_append(&t->queue.waiting, &kept->node);
    return true;
}

void translator_note_touched(Translator *t) {
    if (!list_empty(&t->queue.waiting) && !timer_running(&t->queue.next))
        timer_start(&t->queue.next, &t->upstream->queue);
}

Call *translator_take_waiting(Translator *t) {
    LIST_FOREACH(KeptMessage, kept, &t->queue.waiting, node)
        if (call_state(kept->owner) == CALL_WAITING) {
            list_remove(&kept->node);
            return kept->owner;
        }
    return NULL;
}

/* For fairness, no user gets two slots in a row while another user waits. */
Call *call_queue_take_next(Translator *t) {
    KeptMessage *next = LIST_FIRST(&t->queue.waiting, KeptMessage, node);
    size_t n = 0;

    if (!next || !backend_has_slot_for(t->backend, next->owner))
        return NULL;
    if (hash_of_user(next->owner) == t->queue.last_user)
        LIST_FOREACH(KeptMessage, other, &t->queue.waiting, node) {
            if (strcmp(user_of(other->owner), user_of(next->owner)) != 0) {
                next = backend_has_slot_for(t->backend, other->owner) ? other : next;
                break;
            }
            if (++n == LOOK_AHEAD)
                break;
        }
    t->queue.last_user = hash_of_user(next->owner);
    list_remove(&next->node);
    return next->owner;
}

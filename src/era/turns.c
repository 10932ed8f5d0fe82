/* The calls that wait their turn under maxCallsPerProcess. */
#include "base/digest.h"
#include "era/era-private.h"

/* How far back in the queue another user's call may stand and still go next. */
#define LOOK_AHEAD 8192

static const char *user_of(const Call *call) {
    return client_info(call_client(call))->user;
}

static uint64_t hash_of_user(const Call *call) {
    Digest digest = digest_of(slice_of(user_of(call)));

    return digest_key(&digest);
}

bool turns_make_wait(Call *call, const Message *request) {
    Translator *t = translator_of_call(call);
    KeptMessage *kept;

    if (!call_takes_turn(call) ||
        (list_empty(&t->turns.waiting) && backend_has_turn_for(t->backend, call)))
        return false;
    if ((kept = call_keep_request(call, request)))
        list_append(&t->turns.waiting, &kept->node);
    return true;
}

void translator_note_touched(Translator *t) {
    if (!list_empty(&t->turns.waiting) && !timer_running(&t->turns.next))
        timer_start(&t->turns.next, &t->upstream->turns);
}

Call *translator_take_waiting(Translator *t) {
    LIST_FOREACH(KeptMessage, kept, &t->turns.waiting, node)
        if (call_state(kept->owner) == CALL_WAITING) {
            list_remove(&kept->node);
            return kept->owner;
        }
    return NULL;
}

/* Nobody goes twice in a row while someone else waits. */
Call *turns_take_next(Translator *t) {
    KeptMessage *next = LIST_FIRST(&t->turns.waiting, KeptMessage, node);
    size_t n = 0;

    if (!next || !backend_has_turn_for(t->backend, next->owner))
        return NULL;
    if (hash_of_user(next->owner) == t->turns.last_user)
        LIST_FOREACH(KeptMessage, other, &t->turns.waiting, node) {
            if (strcmp(user_of(other->owner), user_of(next->owner)) != 0) {
                next = backend_has_turn_for(t->backend, other->owner) ? other : next;
                break;
            }
            if (++n == LOOK_AHEAD)
                break;
        }
    t->turns.last_user = hash_of_user(next->owner);
    list_remove(&next->node);
    return next->owner;
}

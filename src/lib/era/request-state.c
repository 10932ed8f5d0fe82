/* Remembers which instance of a modern server has issued a requestState. */
#include "lib/era/era-private.h"
#include "lib/json/json-digest.h"

/* Per instance. */
#define STATES_MAX 1024

struct RequestState {
    Translator *issuer;
    List node;
    TableEntry entry;
    Digest key;
    Timer timer;
};

static Digest key_of(Slice user, Slice state) {
    Digest digest = jtext_digest(state, NULL);

    return digest_of_list((Slice[]){user, digest_slice(&digest)}, 2);
}

Translator *request_state_take(RequestState *s) {
    Translator *t = s->issuer;

    table_remove(&t->upstream->request_states, &s->entry);
    list_remove(&s->node);
    timer_stop(&s->timer);
    free(s);
    t->n_request_states--;
    backend_release(t->backend);
    return t;
}

void request_state_add(Translator *t, const Client *client, Slice state) {
    RequestState *s = state.data ? malloc(sizeof *s) : NULL;

    if (!s)
        return;
    *s = (RequestState){.issuer = t, .key = key_of(slice_of(client_info(client)->user), state)};
    list_init(&s->node);
    list_append(&t->request_states, &s->node);
    table_insert(&t->upstream->request_states, &s->entry, digest_key(&s->key));
    timer_init(&s->timer);
    timer_start(&s->timer, &t->upstream->state_timers);
    backend_hold(t->backend);
    if (++t->n_request_states > STATES_MAX)
        request_state_take(LIST_FIRST(&t->request_states, RequestState, node));
}

RequestState *request_state_find(Upstream *u, Slice user, Slice state) {
    Digest key = key_of(user, state);
    RequestState *s = TABLE_FIND(&u->request_states, digest_key(&key), RequestState, entry);

    return s && digest_equal(&s->key, &key) ? s : NULL;
}

void request_state_forget_all(Translator *t) {
    LIST_FOREACH(RequestState, s, &t->request_states, node)
        request_state_take(s);
}

void request_state_on_timeout(Timer *timer) {
    request_state_take(CONTAINER_OF(timer, RequestState, timer));
}

#include "pool/pin.h"

#include "pool/group.h"
#include "pool/server.h"
#include "protocol/json/json-digest.h"

#define PINS_MAX 1024

typedef struct Pin {
    Backend *backend;
    List node;
    TableEntry entry;
    Digest key;
    Timer timer;
} Pin;

static Digest key_of(Slice user, Slice state) {
    Digest digest = json_digest(state, NULL);

    return digest_of_list((Slice[]){user, digest_slice(&digest)}, 2);
}

static void pin_free(Pin *pin) {
    Backend *b = pin->backend;

    table_remove(&b->group->server->pins, &pin->entry);
    list_remove(&pin->node);
    timer_stop(&pin->timer);
    free(pin);
    b->n_pins--;
    b->n_calls--;
    b->n_working--;
    backend_touch(b);
}

void pin_add(Backend *b, const Session *session, Slice state) {
    Server *server = b->group->server;
    Pin *pin = state.data ? malloc(sizeof *pin) : NULL;

    if (!pin)
        return;
    *pin = (Pin){.backend = b, .key = key_of(slice_of(session->user), state)};
    list_init(&pin->node);
    list_append(&b->pins, &pin->node);
    table_insert(&server->pins, &pin->entry, digest_key(&pin->key));
    timer_init(&pin->timer);
    timer_start(&pin->timer, &server->pin_timers);
    b->n_calls++;
    b->n_working++;
    if (++b->n_pins > PINS_MAX)
        pin_free(LIST_FIRST(&b->pins, Pin, node));
}

static Pin *pin_find(Server *server, Slice user, Slice state) {
    Digest key = key_of(user, state);
    Pin *pin = TABLE_FIND(&server->pins, digest_key(&key), Pin, entry);

    return pin && digest_equal(&pin->key, &key) ? pin : NULL;
}

bool pin_exists(Server *server, Slice user, Slice state) {
    return pin_find(server, user, state);
}

Backend *pin_take(Server *server, Slice user, Slice state) {
    Pin *pin = pin_find(server, user, state);

    if (!pin)
        return NULL;

    Backend *b = pin->backend;
    pin_free(pin);
    return b;
}

void pin_forget_all(Backend *b) {
    LIST_FOREACH(Pin, pin, &b->pins, node)
        pin_free(pin);
}

void pin_on_timeout(Timer *timer) {
    pin_free(CONTAINER_OF(timer, Pin, timer));
}

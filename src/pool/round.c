#include "pool/round.h"

#include "pool/ask.h"
#include "pool/forward.h"
#include "pool/server.h"
#include "protocol/json/json-text.h"

#define ROUNDS_MAX 100

struct Round {
    Call *call;
    unsigned number;
    size_t n_open;
    Buffer responses, state;
    Timer pause;
};

void round_free(Round **round) {
    Round *r = TAKE_PTR(*round);

    if (!r)
        return;
    ask_withdraw_for(r->call);
    timer_stop(&r->pause);
    buffer_clear(&r->responses);
    buffer_clear(&r->state);
    free(r);
}

void round_fail(Call *call, const char *why) {
    AUTO_BUFFER Buffer message = {0};

    buffer_printf(&message, "The server needs input from the client, and cannot have it: %s", why);
    call_fail(call, OUTCOME_SERVER_ERROR, buffer_string(&message));
}

static void round_retry(Round *r) {
    if (r->responses.failed || r->state.failed)
        round_fail(r->call, CALL_NO_MEMORY);
    else
        forward_retry(r->call, buffer_slice(&r->responses),
                      r->state.size > 0 ? buffer_slice(&r->state) : SLICE_NONE);
}

void round_on_paused(Timer *timer) {
    round_retry(CONTAINER_OF(timer, Round, pause));
}

static const char *round_ask(Round *r, Slice requests) {
    Slice rest = json_is_object(requests) ? json_inside(requests) : SLICE_NONE;

    for (Slice key; (key = json_take_token(&rest)).data; r->n_open++) {
        const char *refusal = ask_begin_for(r->call, key, json_take_token(&rest));

        if (refusal)
            return refusal;
    }
    if (r->n_open == 0)
        timer_start(&r->pause, &r->call->session->server->pool->paused_rounds);
    return NULL;
}

bool round_begin(Call *call, const Message *reply) {
    const char *why = NULL;

    if (!message_asks_for_input(reply))
        return false;
    if (!call->round && (call->round = calloc(1, sizeof *call->round))) {
        call->round->call = call;
        timer_init(&call->round->pause);
    }

    Round *r = call->round;
    call->is_sent = false;
    if (!r)
        why = CALL_NO_MEMORY;
    else if (!call->request)
        why = "this method takes none";
    else if (message_has(&call->request->message, FIELD_REQUEST_STATE) ||
             message_has(&call->request->message, FIELD_INPUT_RESPONSES))
        why = "the request has a requestState or inputResponses of its own";
    else if (++r->number > ROUNDS_MAX)
        why = "it has asked 100 times";
    else {
        buffer_reset(&r->responses);
        buffer_reset(&r->state);
        buffer_append(&r->state, message_get(reply, FIELD_RESULT_STATE));
        timer_start(&call->timer, &call->session->server->call_timers);
        why = round_ask(r, message_get(reply, FIELD_RESULT_INPUT_REQUESTS));
    }
    if (why)
        round_fail(call, why);
    return true;
}

void round_take_answer(Call *call, Slice key, const Message *response) {
    Slice result = message_get(response, FIELD_RESULT);
    Round *r = call->round;
    char storage[200];

    if (!result.data) {
        AUTO_FREE char *why = slice_dup(json_string_content(
            json_find(message_get(response, FIELD_ERROR), "message"), storage, sizeof storage));

        round_fail(call, why && *why ? why : "the client has refused");
        return;
    }
    if (r->responses.size + result.size > call->session->server->pool->terms.max_message_size) {
        round_fail(call, "the answers are too large (maxMessageSize)");
        return;
    }
    json_write_separator(&r->responses);
    buffer_printf(&r->responses, "%.*s:%.*s", SLICE_ARGS(key), SLICE_ARGS(result));
    if (--r->n_open == 0)
        round_retry(r);
}

/*
 * A session's call on a modern server that has answered "input_required". The relay puts its
 * questions to the client as real requests, and then sends the call again with the answers.
 */
#include <stdio.h>

#include "lib/era/era-private.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/roots.h"

#define ROUNDS_MAX 100

typedef struct InputRound {
    CallExtension extension;
    Call *call;
    unsigned number; /* 0 until the server has asked */
    size_t n_open;
    Buffer responses, state;
    double progress; /* the highest so far, in all rounds */
    Timer pause;
} InputRound;

static void round_on_finished(CallExtension *extension, Outcome outcome) {
    InputRound *r = CONTAINER_OF(extension, InputRound, extension);

    server_request_withdraw_for(r->call);
    timer_stop(&r->pause);
    buffer_clear(&r->responses);
    buffer_clear(&r->state);
    free(r);
}

/* Returns the call's InputRound, which is created on first use. NULL if out of memory. */
static InputRound *round_of(Call *call) {
    CallExtension *extension = call_extension(call, round_on_finished);
    InputRound *r;

    if (extension)
        return CONTAINER_OF(extension, InputRound, extension);
    if (!(r = malloc(sizeof *r)))
        return NULL;
    *r = (InputRound){{round_on_finished}, .call = call};
    timer_init(&r->pause);
    call_extend(call, &r->extension);
    return r;
}

static void round_fail(Call *call, const char *why) {
    AUTO_BUFFER Buffer message = {0};

    buffer_printf(&message, "The server needs input from the client, and cannot have it: %s", why);
    call_fail(call, OUTCOME_SERVER_ERROR, buffer_string(&message));
}

static void round_retry(InputRound *r) {
    if (r->responses.failed || r->state.failed)
        round_fail(r->call, CALL_NO_MEMORY);
    else
        forward_retry(r->call, buffer_slice(&r->responses),
                      r->state.size > 0 ? buffer_slice(&r->state) : SLICE_NONE);
}

void input_round_on_paused(Timer *timer) {
    round_retry(CONTAINER_OF(timer, InputRound, pause));
}

static void round_fail_with_error(Call *call, const Message *response) {
    char storage[200];
    AUTO_FREE char *why = slice_dup(jtext_string_content(
        jtext_find(message_get(response, FIELD_ERROR), "message"), storage, sizeof storage));

    round_fail(call, why && *why ? why : "the client has refused");
}

static void round_take_answer(Call *call, Slice key, const Message *response) {
    const BackendContext *context = &translator_of_call(call)->upstream->context;
    Slice result = message_get(response, FIELD_RESULT);
    InputRound *r = CONTAINER_OF(call_extension(call, round_on_finished), InputRound, extension);

    if (!context->settings.client_roots && roots_are_carried(response)) {
        round_fail(call, ROOTS_REFUSAL);
    } else if (!result.data) {
        round_fail_with_error(call, response);
    } else if (r->responses.size + result.size > context->shared->max_message_size) {
        round_fail(call, "the answers are too large (maxMessageSize)");
    } else {
        jwrite_append(&r->responses, J_MEMBER(key, result));
        if (--r->n_open == 0)
            round_retry(r);
    }
}

/* Returns why the request cannot be sent to the client, or NULL. */
static const char *ask_one(Call *call, Slice key, Slice input_request) {
    static const InputOps ops = {round_take_answer, round_fail};
    const BackendSettings *settings = settings_of(translator_of_call(call));
    ServerRequest *request = server_request_new(call_backend(call), call_client(call), key);
    AUTO_BUFFER Buffer text = {0};
    const char *refusal = NULL;
    Method method;

    if (!request)
        return SERVER_REQUEST_TOO_MANY;
    server_request_bind(request, call, &ops);
    if (!to_modern_write_request(&text, server_request_our_id(request), input_request, &method) ||
        text.failed) {
        refusal = "what it asks is no request";
    } else if (method == METHOD_ROOTS_LIST && !settings->client_roots) {
        refusal = ROOTS_REFUSAL;
    } else if (!client_info(call_client(call))->has_session) {
        refusal = "it has no session";
    } else if (settings->is_removed) {
        refusal = SERVER_REQUEST_REMOVED;
    } else {
        Rope rope = rope_of(buffer_slice(&text), NULL);

        refusal = server_request_send(request, &rope) ? NULL : SERVER_REQUEST_NO_STREAM;
    }
    if (refusal)
        server_request_free(request);
    return refusal;
}

static const char *ask_all(InputRound *r, const Message *reply) {
    Slice requests = message_get(reply, FIELD_RESULT_INPUT_REQUESTS);
    Slice rest = jtext_is_object(requests) ? jtext_inside(requests) : SLICE_NONE;

    buffer_reset(&r->responses);
    buffer_reset(&r->state);
    buffer_append(&r->state, message_get(reply, FIELD_RESULT_STATE));
    for (Slice key; (key = jtext_take_token(&rest)).data; r->n_open++) {
        const char *refusal = ask_one(r->call, key, jtext_take_token(&rest));

        if (refusal)
            return refusal;
    }
    if (r->n_open == 0)
        timer_start(&r->pause, &translator_of_call(r->call)->upstream->paused_rounds);
    return NULL;
}

void input_round_begin(Call *call, const Message *reply) {
    const Message *request = call_request(call);
    InputRound *r = round_of(call);
    const char *why;

    call_step(call, CALL_ON_INPUT_REQUIRED);
    if (!r)
        why = CALL_NO_MEMORY;
    else if (!request)
        why = "this method takes none";
    else if (message_has(request, FIELD_REQUEST_STATE) ||
             message_has(request, FIELD_INPUT_RESPONSES))
        why = "the request has a requestState or inputResponses of its own";
    else if (++r->number > ROUNDS_MAX)
        why = "it has asked 100 times";
    else
        why = ask_all(r, reply);
    if (why)
        round_fail(call, why);
}

/* Each round may restart its count, but progress under one token must increase. */
bool input_round_admits_progress(Call *call, const Message *notification) {
    InputRound *r = call_request(call) ? round_of(call) : NULL;
    char number[32];

    if (!r)
        return true;
    snprintf(number, sizeof number, "%.*s",
             SLICE_ARGS(jtext_find(message_get(notification, FIELD_PARAMS), "progress")));

    double progress = strtod(number, NULL);
    if (r->number > 0 && r->progress > 0 && progress <= r->progress)
        return false;
    r->progress = progress;
    return true;
}

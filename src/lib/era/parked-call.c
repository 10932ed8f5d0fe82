/*
 * A stateless call during which a legacy server has sent a request to the client.
 *
 * The client gets "input_required", and the call stays with the server, parked. The requestState is
 * 128 random bits. It resumes the call once, and only for the same user and the same request.
 */
#include "lib/base/text.h"
#include "lib/era/era-private.h"
#include "lib/era/to-legacy.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/session-id.h"

/* Per user and instance. */
#define PARKED_MAX 64

/* The size of an "input_required" reply, apart from its id and its requests. */
#define ROUND_OVERHEAD 160

#define NO_ROOM "the pool holds too many large messages"

typedef struct ParkedCall {
    CallExtension extension;
    Call *call;
    List node;
    Timer gather;
    SessionId state;
    TableEntry entry;
    const char *lacking; /* see to_legacy_missing_capabilities() */
    KeptMessage *reply;  /* set if the server replied without waiting for the input */
} ParkedCall;

static Upstream *upstream_of(const Call *call) {
    return translator_of_call(call)->upstream;
}

static const char *user_of(const Call *call) {
    return client_info(call_client(call))->user;
}

static void parked_on_finished(CallExtension *extension, Outcome outcome) {
    ParkedCall *p = CONTAINER_OF(extension, ParkedCall, extension);

    table_remove(&upstream_of(p->call)->parked, &p->entry);
    list_remove(&p->node);
    timer_stop(&p->gather);
    kept_message_free(&p->reply);
    free(p);
}

static ParkedCall *parked_of(const Call *call) {
    CallExtension *extension = call_extension(call, parked_on_finished);

    return extension ? CONTAINER_OF(extension, ParkedCall, extension) : NULL;
}

static ParkedCall *parked_new(Call *call) {
    ParkedCall *p = malloc(sizeof *p);

    if (!p)
        return NULL;
    *p = (ParkedCall){{parked_on_finished}, .call = call};
    timer_init(&p->gather);
    list_init(&p->node);
    list_append(&translator_of_call(call)->parked, &p->node);
    call_extend(call, &p->extension);
    return p;
}

static bool may_keep(const Call *call, const Message *m) {
    return buffer_memory_in_use() + message_get(m, FIELD_WHOLE).size <=
           shared_settings_memory_budget(upstream_of(call)->context.shared) / 2;
}

/* All open server requests go out in one message, which must fit maxMessageSize. */
static bool fits_in_round(const Call *call, const Message *request) {
    size_t size =
        ROUND_OVERHEAD + call_info(call)->id.size + message_get(request, FIELD_WHOLE).size;

    for (ServerRequest *r = NULL; (r = server_request_next(call_client(call), r));)
        size += server_request_held(r)->size + 1;
    return size <= upstream_of(call)->context.shared->max_message_size;
}

static const char *hold_request(Call *call, const Message *request) {
    ServerRequest *r =
        server_request_new(call_backend(call), call_client(call), message_get(request, FIELD_ID));

    if (!r)
        return SERVER_REQUEST_TOO_MANY;
    to_legacy_write_input_request(server_request_held(r), server_request_our_id(r), request);
    if (!server_request_held(r)->failed)
        return NULL;
    server_request_free(r);
    return SERVER_REQUEST_TOO_MANY;
}

const char *parked_call_add_request(Call *call, const Message *request) {
    Method method = request->method;

    if (method != METHOD_SAMPLING && method != METHOD_ELICITATION && method != METHOD_ROOTS_LIST)
        return "a stateless client can be asked only for sampling, elicitation and roots";
    if (!call_request(call) || !call_state_is_with_server(call_state(call)))
        return "a stateless client can be asked only during tools/call, prompts/get and "
               "resources/read";

    ParkedCall *p = parked_of(call) ?: parked_new(call);
    if (!p)
        return NO_ROOM;

    const char *lacking =
        to_legacy_missing_capabilities(method, message_get(request, FIELD_PARAMS),
                                       message_get(call_request(call), FIELD_META_CAPABILITIES));
    if (lacking) {
        p->lacking = lacking;
        return "the client has not declared that capability";
    }
    if (!fits_in_round(call, request))
        return "its questions together are too large (maxMessageSize)";
    if (!may_keep(call, request))
        return NO_ROOM;
    if (!call_state_is_parked(call_state(call)) && !timer_running(&p->gather))
        timer_start(&p->gather, &upstream_of(call)->gathering);
    return hold_request(call, request);
}

static void make_room(const Call *call) {
    Call *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(ParkedCall, p, &translator_of_call(call)->parked, node)
        if (call_state_is_parked(call_state(p->call)) &&
            strcmp(user_of(p->call), user_of(call)) == 0) {
            oldest = oldest ?: p->call;
            n++;
        }
    if (n >= PARKED_MAX)
        call_abort(oldest,
                   &(CloseReason){.message =
                                      "Connection closed: its client has left too many calls "
                                      "waiting for input"},
                   true);
}

static void park_if_asked(ParkedCall *p) {
    Call *call = p->call;
    AUTO_BUFFER Buffer requests = {0}, text = {0};
    SessionIdText state;

    if (!server_request_next(call_client(call), NULL))
        return;
    for (ServerRequest *r = NULL; (r = server_request_next(call_client(call), r));)
        jwrite_append(&requests, J_BUFFER(NULL, server_request_held(r)));
    text.failed |= session_id_generate(&p->state, "") < 0;
    jwrite_to(&text, J_RESULT(call_info(call)->id, J_STRING("resultType", "input_required"),
                              J_OBJECT("inputRequests", J_BUFFER(NULL, &requests)),
                              J_TEXT("requestState", session_id_format(&p->state, &state))));
    if (text.failed) {
        call_abort(call, &(CloseReason){.message = CALL_NO_MEMORY}, true);
        return;
    }

    Rope answer = rope_of(buffer_slice(&text), NULL);
    make_room(call);
    call_park(call, &answer);
    table_insert(&upstream_of(call)->parked, &p->entry, p->state.half[0]);
}

void parked_call_on_gathered(Timer *timer) {
    park_if_asked(CONTAINER_OF(timer, ParkedCall, gather));
}

void parked_call_take_reply(Call *call, const Message *reply) {
    ParkedCall *p = parked_of(call);

    if (!p || !call_state_is_parked(call_state(call))) {
        forward_reply(call, reply, p ? p->lacking : NULL);
        return;
    }
    if (!p->reply && may_keep(call, reply))
        p->reply = kept_message_new(reply);
    server_request_refuse_all(call_client(call), NULL);
    if (!p->reply)
        call_fail(call, OUTCOME_BAD_REPLY, "The reply cannot be kept for the retry: " NO_ROOM);
}

static bool is_same_request(const Message *a, const Message *b) {
    static const Field fields[] = {FIELD_METHOD, FIELD_NAME, FIELD_URI, FIELD_ARGUMENTS};

    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        Digest first = jtext_digest(message_get(a, fields[i]), NULL);
        Digest second = jtext_digest(message_get(b, fields[i]), NULL);

        if (!digest_equal(&first, &second))
            return false;
    }
    return true;
}

Call *parked_call_find(Upstream *u, Slice user, const Message *retry, Slice param_headers) {
    char storage[sizeof(SessionIdText)];
    Slice text =
        jtext_string_content(message_get(retry, FIELD_REQUEST_STATE), storage, sizeof storage);
    AUTO_BUFFER Buffer why = {0};
    SessionId state;
    ParkedCall *p;

    if (!session_id_parse(text, &state) ||
        !(p = TABLE_FIND(&u->parked, state.half[0], ParkedCall, entry)) ||
        !session_id_equal(&p->state, &state) || !slice_is(user, user_of(p->call)) ||
        !is_same_request(call_request(p->call), retry))
        return NULL;
    return retry->method != METHOD_TOOL_CALL ||
                   param_rules_check(&translator_of_call(p->call)->lists.param_rules, retry,
                                     param_headers, &why)
               ? p->call
               : NULL;
}

static void answer_requests(Client *client, Slice responses) {
    for (ServerRequest *r = server_request_next(client, NULL), *next; r; r = next) {
        bool ambiguous = false;
        Decimal digits;
        Slice key = decimal_format(&digits, server_request_our_id(r));
        Slice result = jtext_find_only(responses, key, &ambiguous);

        next = server_request_next(client, r);
        if (jtext_is_object(result) && !ambiguous)
            server_request_answer(r, result);
    }
}

void parked_call_resume(Call *call, const Message *retry) {
    ParkedCall *p = parked_of(call);
    CLEANUP(kept_message_free) KeptMessage *reply = TAKE_PTR(p->reply);

    table_remove(&upstream_of(call)->parked, &p->entry);
    client_set_log_level(call_client(call),
                         log_level_read(message_get(retry, FIELD_META_LOG_LEVEL)));
    answer_requests(call_client(call), message_get(retry, FIELD_INPUT_RESPONSES));
    if (reply)
        forward_reply(call, &reply->message, p->lacking);
    else
        park_if_asked(p);
}

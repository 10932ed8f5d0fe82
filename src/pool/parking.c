#include "pool/parking.h"

#include "base/text.h"
#include "era/to-legacy.h"
#include "pool/ask.h"
#include "pool/forward.h"
#include "pool/group.h"
#include "pool/server.h"
#include "protocol/json/json-digest.h"
#include "protocol/json/json-text.h"

/* For each user on a process. */
#define PARKED_MAX 64

/* Of an "input_required", beside its id and its questions. */
#define ROUND_OVERHEAD 160

#define NO_ROOM "the pool holds too many large messages"

struct Parking {
    Call *call;
    Timer gather;
    bool is_parked;
    SessionId state;
    TableEntry entry;
    Parcel *reply; /* of a server that has not waited for its answer */
};

static void unpark(Parking *p) {
    Server *server = p->call->session->server;

    table_remove(&server->parked, &p->entry);
    server->pool->n_calls += p->is_parked;
    p->is_parked = false;
}

void parking_free(Parking **parking) {
    Parking *p = TAKE_PTR(*parking);

    if (!p)
        return;
    unpark(p);
    timer_stop(&p->gather);
    parcel_free(&p->reply);
    free(p);
}

bool parking_is_parked(const Call *call) {
    return call->parking && call->parking->is_parked;
}

static bool may_keep(const Pool *pool, const Message *m) {
    return buffer_memory_in_use() + message_get(m, FIELD_WHOLE).size <=
           terms_memory_budget(&pool->terms) / 2;
}

/* All open questions go out in one message. */
static bool fits_in_round(const Call *call, const Message *request) {
    size_t size = ROUND_OVERHEAD + call->id.size + message_get(request, FIELD_WHOLE).size;

    LIST_FOREACH(Ask, ask, &call->session->asks, session_node)
        size += ask->held.size + 1;
    return size <= call->session->server->pool->terms.max_message_size;
}

const char *parking_admit(Call *call, const Message *request) {
    Pool *pool = call->session->server->pool;
    Method method = request->method;

    if (method != METHOD_SAMPLING && method != METHOD_ELICITATION && method != METHOD_ROOTS_LIST)
        return "a stateless client can be asked only for sampling, elicitation and roots";
    if (!call->request || !call->is_sent)
        return "a stateless client can be asked only during tools/call, prompts/get and "
               "resources/read";

    const char *lacking =
        to_legacy_lacking(method, message_get(request, FIELD_PARAMS),
                          message_get(&call->request->message, FIELD_META_CAPABILITIES));
    if (lacking) {
        call->lacking = lacking;
        return "the client has not declared that capability";
    }

    if (!fits_in_round(call, request))
        return "its questions together are too large (maxMessageSize)";
    if (!may_keep(pool, request))
        return NO_ROOM;
    if (!call->parking) {
        if (!(call->parking = malloc(sizeof *call->parking)))
            return NO_ROOM;
        *call->parking = (Parking){.call = call};
        timer_init(&call->parking->gather);
    }
    if (!call->parking->is_parked && !timer_running(&call->parking->gather))
        timer_start(&call->parking->gather, &pool->gathering_asks);
    return NULL;
}

static void make_room(const Call *call) {
    Call *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(Call, other, &call->backend->calls, backend_node)
        if (parking_is_parked(other) && strcmp(other->session->user, call->session->user) == 0) {
            oldest = oldest ?: other;
            n++;
        }
    if (n >= PARKED_MAX)
        call_abort(
            oldest,
            &(Ending){
                .message =
                    "Connection closed: its client has left too many calls waiting for input"},
            true);
}

static void park(Parking *p) {
    Call *call = p->call;
    Server *server = call->session->server;
    AUTO_BUFFER Buffer text = {0};
    SessionIdText state;

    buffer_printf(&text,
                  "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":{\"resultType\":"
                  "\"input_required\",\"inputRequests\":{",
                  SLICE_ARGS(call->id));
    LIST_FOREACH(Ask, ask, &call->session->asks, session_node) {
        json_write_separator(&text);
        buffer_append(&text, buffer_slice(&ask->held));
    }
    text.failed |= session_id_generate(&p->state, "") < 0;
    buffer_printf(&text, "},\"requestState\":\"%s\"}}", session_id_format(&p->state, &state).data);
    if (text.failed) {
        call_abort(call, &(Ending){.message = CALL_NO_MEMORY}, true);
        return;
    }

    Rope answer = rope_of(buffer_slice(&text), NULL);
    make_room(call);
    stream_answer(call->stream, call->serial, call->id, &answer);
    call_disown(call);
    p->is_parked = true;
    table_insert(&server->parked, &p->entry, p->state.half[0]);
    timer_start(&call->timer, &server->call_timers);
    /* It waits for a person, who may never come back, so a restart does not wait for it. */
    pool_note_call_ended(server->pool);
}

void parking_on_gathered(Timer *timer) {
    Parking *p = CONTAINER_OF(timer, Parking, gather);

    if (p->call->session->n_asks > 0)
        park(p);
}

bool parking_keep_reply(Call *call, const Message *reply) {
    if (!parking_is_parked(call))
        return false;
    if (!call->parking->reply && may_keep(call->session->server->pool, reply))
        call->parking->reply = parcel_new(reply);
    ask_refuse_all(call->session, NULL);
    if (!call->parking->reply)
        call_fail(call, OUTCOME_BAD_REPLY, "The reply cannot be kept for the retry: " NO_ROOM);
    return true;
}

static bool is_same_request(const Message *a, const Message *b) {
    static const Field fields[] = {FIELD_METHOD, FIELD_NAME, FIELD_URI, FIELD_ARGUMENTS};

    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        Digest first = json_digest(message_get(a, fields[i]), NULL);
        Digest second = json_digest(message_get(b, fields[i]), NULL);

        if (!digest_equal(&first, &second))
            return false;
    }
    return true;
}

static Parking *find(Server *server, Slice user, const Message *retry) {
    char storage[sizeof(SessionIdText)];
    SessionId state;
    Parking *p;

    if (!session_id_parse(
            json_string_content(message_get(retry, FIELD_REQUEST_STATE), storage, sizeof storage),
            &state) ||
        !(p = TABLE_FIND(&server->parked, state.half[0], Parking, entry)))
        return NULL;
    return session_id_equal(&p->state, &state) && slice_is(user, p->call->session->user) &&
                   is_same_request(&p->call->request->message, retry)
               ? p
               : NULL;
}

static void answer_asks(Session *session, Slice responses) {
    LIST_FOREACH(Ask, ask, &session->asks, session_node) {
        bool ambiguous = false;
        Decimal key;
        Slice result = json_find_only(responses, decimal_format(&key, ask->our_id), &ambiguous);

        if (json_is_object(result) && !ambiguous)
            ask_answer_with(ask, result);
    }
}

bool parking_resume(Server *server, Exchange *x, const Caller *caller,
                    const Credentials *credentials, Slice headers, const Message *retry) {
    Parking *p = find(server, caller->user, retry);
    AUTO_BUFFER Buffer why = {0};

    /* If its headers lie, it is refused in the usual way, and the call stays parked. */
    if (!p || !digest_equal(&credentials->digest, &p->call->backend->group->credentials.digest) ||
        (retry->method == METHOD_TOOL_CALL &&
         !param_rules_check(&p->call->backend->param_rules, retry, headers, &why)))
        return false;

    Call *call = p->call;
    if (call_take_over(call, x, retry) < 0) {
        exchange_end(x, LINK_UNAVAILABLE, CALL_NO_MEMORY);
        return true;
    }
    unpark(p);
    call->session->log_level = log_level_read(message_get(retry, FIELD_META_LOG_LEVEL));
    answer_asks(call->session, message_get(retry, FIELD_INPUT_RESPONSES));

    CLEANUP(parcel_free) Parcel *reply = TAKE_PTR(p->reply);
    if (reply)
        forward_reply(call, &reply->message);
    else if (call->session->n_asks > 0)
        park(p);
    return true;
}

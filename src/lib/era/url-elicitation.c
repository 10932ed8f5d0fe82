/*
 * A legacy server's error -32042 sends a user to a URL, usually to sign in. A stateless client gets
 * that as "input_required", and retries as soon as the user agrees to open it. So the retry waits
 * for notifications/elicitation/complete, or since that is optional, tries every few seconds.
 */
#include "lib/era/era-private.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

/* After that, the client gets the server's error. */
#define ELICITATION_TIMEOUT (300 * SECOND)

#define DECLINED "The user did not agree to open the page that the server needs for this"

typedef struct ElicitationWait {
    CallExtension extension;
    Call *call;
    List node;
    Timer timer;
} ElicitationWait;

static void wait_on_finished(CallExtension *extension, Outcome outcome) {
    ElicitationWait *w = CONTAINER_OF(extension, ElicitationWait, extension);

    list_remove(&w->node);
    timer_stop(&w->timer);
    free(w);
}

static bool wait_begin(Call *call) {
    Translator *t = translator_of_call(call);
    ElicitationWait *w = call_is_extended(call) ? NULL : malloc(sizeof *w);

    if (!w)
        return false;
    *w = (ElicitationWait){{wait_on_finished}, .call = call};
    list_init(&w->node);
    list_append(&t->elicitations, &w->node);
    timer_init(&w->timer);
    timer_start(&w->timer, &t->upstream->elicitations);
    call_extend(call, &w->extension);
    return true;
}

Call *url_elicitation_release(Timer *timer) {
    ElicitationWait *w = CONTAINER_OF(timer, ElicitationWait, timer);
    Call *call = w->call;

    call_extend(call, NULL);
    wait_on_finished(&w->extension, OUTCOME_OK);
    return call;
}

void url_elicitation_note_complete(Translator *t) {
    t->awaits_elicitation = false;
    LIST_FOREACH(ElicitationWait, w, &t->elicitations, node)
        timer_start(&w->timer, &t->upstream->completed_elicitations);
}

static bool is_declined(Slice responses) {
    for (Slice rest = jtext_inside(responses); jtext_take_token(&rest).data;) {
        Slice action = jtext_find(jtext_take_token(&rest), "action");

        if (jtext_string_is(action, SLICE("decline")) || jtext_string_is(action, SLICE("cancel")))
            return true;
    }
    return false;
}

/* A tool call gets a result rather than an error, because clients show results to the model. */
static void end_declined(Call *call) {
    AUTO_BUFFER Buffer result = {0};

    if (call_info(call)->method != METHOD_TOOL_CALL) {
        call_refuse(call, JSONRPC_INTERNAL_ERROR, DECLINED);
        return;
    }
    jwrite_to(&result, J_OBJECT(NULL, J_STRING("resultType", "complete"), J_BOOL("isError", true),
                                J_TEXT_CONTENT(DECLINED)));
    call_answer_with(call, &result);
}

bool url_elicitation_take_retry(Call *call, const Message *retry) {
    Slice responses = message_get(retry, FIELD_INPUT_RESPONSES);

    if (!jtext_is_object(responses) || !method_takes_input(retry->method))
        return false;
    if (is_declined(responses)) {
        end_declined(call);
        return true;
    }
    return translator_of_call(call)->awaits_elicitation &&
           (!call_keep_request(call, retry) || wait_begin(call));
}

bool url_elicitation_take_reply(Call *call, const Message *reply) {
    if (jsonrpc_error_code(reply) != JSONRPC_URL_REQUIRED || !call_request(call))
        return false;
    translator_of_call(call)->awaits_elicitation = true;
    if (!message_has(call_request(call), FIELD_INPUT_RESPONSES) ||
        clock_now() - call_info(call)->began >= ELICITATION_TIMEOUT ||
        call_state(call) != CALL_SENT || !wait_begin(call))
        return false;
    /* The call gives up its slot while it waits. */
    call_step(call, CALL_ON_TAKE_BACK);
    call_take_new_id(call);
    backend_touch(call_backend(call));
    return true;
}

#include "pool/stages/stages.h"

#include "lib/mcp/repair.h"
#include "pool/service/call-notes.h"
#include "pool/stages/stage-list.h"

#define ITEM(name) name,

static StagedCall staged_call_of(Call *call, const Message *request) {
    PoolSession *s = pool_call_session(call);

    return (StagedCall){call,
                        request,
                        .caller = session_caller(pool_session_http(s)),
                        .arrival = pending_arrival(call_owner(call)),
                        .session = s,
                        .server = pool_session_server(s)};
}

static void run(StagedCall *c) {
    static const Stage stages[] = {CALL_STAGES(ITEM) NULL};

    _Static_assert(ELEMENTSOF(stages) <= 32, "each needs a bit of CallInfo.held_by");
    stage_run_all(stages, c);
}

void stages_begin(PoolSession *s, Post *post, const Caller *caller, const Message *request,
                  Call *parked, Translator *issuer) {
    Call *call = pool_call_new(s, post, request);

    if (call)
        run(&(StagedCall){call, request, .caller = *caller, .arrival = post->arrival, .session = s,
                          .server = pool_session_server(s), .post = post, .parked = parked,
                          .issuer = issuer});
}

void stages_release(Call *call) {
    CLEANUP(kept_message_free) KeptMessage *request = call_take_request(call);
    StagedCall c = staged_call_of(call, &request->message);

    call_extend(call, NULL);
    run(&c);
}

static bool may_write(Call *call, const Message *request) {
    static const Stage stages[] = {WRITE_STAGES(ITEM) NULL};
    StagedCall c = staged_call_of(call, request);

    StageVerdict verdict = stage_run_all(stages, &c);
    if (verdict == STAGE_AGAIN) {
        CLEANUP(kept_message_free)
        KeptMessage *original = TAKE_PTR(call_notes_find(call)->original);

        c = staged_call_of(call, &original->message);
        run(&c);
    }
    return verdict == STAGE_PASS;
}

static Envelope *rewrite_reply(Call *call, Message *reply) {
    static bool (*const stages[])(Call *, const Message *, Buffer *) = {REPLY_STAGES(ITEM)};
    Envelope *latest = NULL;

    for (size_t i = 0; i < ELEMENTSOF(stages); i++) {
        AUTO_BUFFER Buffer text = {0};
        Envelope *next = stages[i](call, reply, &text) ? message_rewrite(reply, &text) : NULL;

        if (next) {
            envelope_free(&latest);
            latest = next;
        }
    }
    return latest;
}

static void edit_result(const StagedResult *r, Splice *reply) {
    static void (*const stages[])(const StagedResult *, Splice *) = {RESULT_STAGES(ITEM)};

    for (size_t i = 0; i < ELEMENTSOF(stages); i++)
        stages[i](r, reply);
}

const StageOps stage_ops = {stages_release, may_write, rewrite_reply, edit_result};

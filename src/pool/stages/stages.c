#include "pool/stages/stages.h"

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

    return stage_run_all(stages, &c) == STAGE_PASS;
}

static void edit_result(const StagedResult *r, Splice *reply) {
    static void (*const stages[])(const StagedResult *, Splice *) = {RESULT_STAGES(ITEM)};

    for (size_t i = 0; i < ELEMENTSOF(stages); i++)
        stages[i](r, reply);
}

const StageOps stage_ops = {stages_release, may_write, edit_result};

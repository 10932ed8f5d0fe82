/* The stages of a call: what one may do, and the decisions that need no process. */
#include "peers.h"
#include "pool/service/session-hints.h"
#include "pool/stages/stage-list.h"

#define CALL_OF(name) "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':" name "}}"
#define CALL CALL_OF("'t'")

static struct {
    Server server;
    LogSource log;
    SharedSettings shared;
    BackendContext context;
    Group *group;
    FakeClient ann;
    Call *held;
    bool is_approved;
    unsigned n_checks, n_holder_ends;
    Buffer forwarded; /* a line for each request that has passed all stages */
} w;

/* In the place of pool/service/session-hints.c, since these calls have no PoolSession. */
ToolHint session_hints_find(const PoolSession *s, Slice name) {
    return TOOL_IS_UNKNOWN;
}

void session_hints_note(const PoolSession *s, Slice result) {
}

const ToolHints *worker_want_hints(Worker *worker) {
    return NULL;
}

void worker_note_hints(Worker *worker, Slice result) {
}

static int begin(void **state) {
    memset(&w, 0, sizeof w);
    w.log.name = "s";
    assert_int_equal(backend_context_init(&w.context, &w.log, &w.shared), 0);
    w.group = group_new(&w.context, SHARING_ALL_USERS, false, NULL);
    fake_client_init(&w.ann, "ann", false);
    group_add(w.group, w.ann.client);
    return 0;
}

static int end(void **state) {
    assert_null(call_next_of_client(w.ann.client, NULL));
    group_remove(w.ann.client);
    fake_client_clear(&w.ann);
    group_free(&w.group);
    backend_context_clear(&w.context);
    buffer_clear(&w.forwarded);
    return 0;
}

/* In the place of stage_process(). */
static StageVerdict forward(StagedCall *c) {
    buffer_printf(&w.forwarded, "%.*s\n", SLICE_ARGS(message_get(&c->request, FIELD_WHOLE)));
    call_conclude(c->call, NULL, OUTCOME_OK, NULL);
    return STAGE_DONE;
}

static StageVerdict count(StagedCall *c) {
    w.n_checks++;
    return STAGE_PASS;
}

static StageVerdict refuse(StagedCall *c) {
    return stage_refuse(c, -32602, "no \"way\"", "a test");
}

static StageVerdict hold_until_approved(StagedCall *c) {
    w.held = c->call;
    return w.is_approved ? STAGE_PASS : STAGE_HOLD;
}

static StageVerdict run_for(const Stage *stages, Call *call, const Message *request,
                            uint64_t arrival) {
    return stage_run_all(stages, &(StagedCall){call, request, .caller.user = SLICE("ann"),
                                               .arrival = arrival, .server = &w.server});
}

static StageVerdict run_as_of(const Stage *stages, const char *text, uint64_t arrival) {
    const Message *request = message_of(text);

    return run_for(stages, call_new(w.ann.client, request, SLICE_NONE, NULL), request, arrival);
}

static StageVerdict run(const Stage *stages, const char *text) {
    return run_as_of(stages, text, server_state_stamp());
}

static StageVerdict release(const Stage *stages) {
    CLEANUP(kept_message_free) KeptMessage *request = call_take_request(w.held);

    return run_for(stages, w.held, &request->message, server_state_stamp());
}

#define STAGES(...) ((const Stage[]){__VA_ARGS__, forward, NULL})

static void test_a_call_that_passes_arrives_unchanged(void **state) {
    run(STAGES(stage_rename, stage_own_answer, stage_access, stage_retry, stage_lost_state), CALL);
    expect_lines(&w.forwarded, CALL "\n");
    expect_lines(&w.ann.got, "");
}

static void test_a_refusal_is_one_answer_and_stops_the_rest(void **state) {
    assert_int_equal(run(STAGES(count, refuse, count), CALL), STAGE_DONE);
    expect_lines(&w.ann.got,
                 "{'jsonrpc':'2.0','id':1,'error':{'code':-32602,'message':'no \\'way\\''}}\n");
    expect_lines(&w.forwarded, "");
    assert_int_equal(w.n_checks, 1);
    assert_int_equal(w.ann.n_ended, 1);
    assert_int_equal(w.ann.outcome, OUTCOME_REFUSED);
}

static StageVerdict change_to_nonsense(StagedCall *c) {
    AUTO_BUFFER Buffer text = {0};

    buffer_append(&text, SLICE("{\"jsonrpc\":"));
    assert_false(stage_change(c, &text));
    return STAGE_PASS;
}

static void test_a_change_that_is_no_message_is_not_made(void **state) {
    run(STAGES(change_to_nonsense), CALL);
    expect_lines(&w.forwarded, CALL "\n");
}

static void rename_tool(const char *tool, const char *name) {
    static Rename rename;

    rename = (Rename){(char *)tool, (char *)name};
    w.server.config.renames = (Renames){&rename, 1};
}

static void test_a_held_call_has_no_process_and_starts_over_when_released(void **state) {
    const Stage *stages = STAGES(count, stage_rename, hold_until_approved);

    rename_tool("own", "t");
    assert_int_equal(run(stages, CALL), STAGE_HOLD);
    assert_int_equal(call_state(w.held), CALL_NEW);
    assert_null(call_backend(w.held));
    assert_int_equal(w.ann.n_ended, 0);

    assert_int_equal(release(stages), STAGE_HOLD);
    expect_lines(&w.forwarded, "");
    w.is_approved = true;
    assert_int_equal(release(stages), STAGE_DONE);
    expect_lines(&w.forwarded, CALL_OF("'own'") "\n");
    assert_int_equal(w.n_checks, 3);
    assert_int_equal(w.ann.n_ended, 1);
}

static StageVerdict hold_once(StagedCall *c) {
    w.held = c->call;
    return c->is_released ? STAGE_PASS : STAGE_HOLD;
}

static void test_a_release_by_one_stage_does_not_skip_another(void **state) {
    const Stage *stages = STAGES(hold_once, hold_once);

    assert_int_equal(run(stages, CALL), STAGE_HOLD);
    assert_int_equal(release(stages), STAGE_HOLD);
    expect_lines(&w.forwarded, "");
    assert_int_equal(release(stages), STAGE_DONE);
    expect_lines(&w.forwarded, CALL "\n");
}

static void test_a_held_call_does_not_run_on_a_server_that_was_removed(void **state) {
    const Stage *stages = STAGES(stage_readmit, hold_once);

    run(stages, CALL);
    w.server.unlisted = true;
    release(stages);
    expect_part(&w.ann.got, "the server was removed");
    expect_lines(&w.forwarded, "");
}

static void test_a_tool_that_is_closed_during_a_hold_is_refused(void **state) {
    const Stage *stages = STAGES(stage_access, hold_until_approved);

    run(stages, CALL);
    w.server.config.access.tools.deny = (char *[]){"t", NULL};
    w.is_approved = true;
    release(stages);
    expect_part(&w.ann.got, "Unknown tool: t");
    expect_lines(&w.forwarded, "");
}

static void on_held_call_ended(CallExtension *extension, Outcome outcome) {
    w.n_holder_ends++;
}

static void hold_with_extension(void) {
    static CallExtension extension = {on_held_call_ended};

    run(STAGES(hold_until_approved), CALL);
    call_extend(w.held, &extension);
}

static void test_a_client_can_cancel_a_held_call(void **state) {
    hold_with_extension();
    assert_ptr_equal(call_find_in_client(w.ann.client, SLICE("1")), w.held);
    call_cancel(w.held, NULL);
    expect_lines(&w.ann.got, "");
    assert_int_equal(w.ann.outcome, OUTCOME_CANCELLED);
    assert_int_equal(w.n_holder_ends, 1);
}

static void test_a_held_call_ends_with_its_session(void **state) {
    hold_with_extension();
    call_abort_all_of_client(w.ann.client, &(CloseReason){.message = "over"});
    expect_part(&w.ann.got, "'id':1,'error'");
    assert_int_equal(w.n_holder_ends, 1);
}

static void test_rules_see_the_servers_own_name_and_clients_only_the_new_one(void **state) {
    const Stage *stages = STAGES(stage_rename, stage_access);

    rename_tool("own", "new");
    run(stages, CALL_OF("'new'"));
    expect_lines(&w.forwarded, CALL_OF("'own'") "\n");
    run(stages, CALL_OF("'own'"));
    expect_part(&w.ann.got, "Unknown tool: own");

    w.server.config.access.tools.deny = (char *[]){"own", NULL};
    run(stages, CALL_OF("'new'"));
    expect_part(&w.ann.got, "Unknown tool: new");
    expect_lines(&w.forwarded, "");
}

static void test_a_closed_tool_stays_closed_however_it_is_spelled(void **state) {
    static const char *const calls[] = {CALL_OF("'rm'"), CALL_OF("'RM'"), CALL_OF("' rm '"),
                                        CALL_OF("'r\\u006d'"), CALL_OF("7")};

    w.server.config.access.tools.deny = (char *[]){"rm", NULL};
    for (size_t i = 0; i < ELEMENTSOF(calls); i++) {
        run(STAGES(stage_access), calls[i]);
        expect_part(&w.ann.got, "Unknown tool");
    }
    expect_lines(&w.forwarded, "");
    run(STAGES(stage_access), CALL);
    expect_lines(&w.forwarded, CALL "\n");
}

static void test_a_ping_is_answered_with_no_server(void **state) {
    run(STAGES(stage_own_answer), "{'jsonrpc':'2.0','id':'p','method':'ping'}");
    expect_lines(&w.ann.got, "{'jsonrpc':'2.0','id':'p','result':{}}\n");
    expect_lines(&w.forwarded, "");
}

static void lose_state(void) {
    client_step_server_state(w.ann.client, STATE_ON_CALL_SENT);
    client_step_server_state(w.ann.client, STATE_ON_LOSS);
}

static void test_lost_state_refuses_the_calls_sent_before_the_notice(void **state) {
    const Stage *stages = STAGES(stage_lost_state);
    uint64_t batch = server_state_stamp();

    w.server.config.revive = REVIVE_NOTIFY;
    lose_state();
    run(stages, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}");
    expect_part(&w.forwarded, "tools/list");
    for (int i = 0; i < 2; i++) {
        run_as_of(stages, CALL, batch);
        expect_part(&w.ann.got, "state was lost");
        assert_int_equal(w.ann.outcome, OUTCOME_STATE_LOST);
    }
    run(stages, CALL);
    expect_lines(&w.forwarded, CALL "\n");
}

static void test_no_state_is_lost_before_the_first_call_or_if_revive_is_silent(void **state) {
    w.server.config.revive = REVIVE_NOTIFY;
    client_step_server_state(w.ann.client, STATE_ON_LOSS);
    run(STAGES(stage_lost_state), CALL);

    w.server.config.revive = REVIVE_SILENTLY;
    lose_state();
    run(STAGES(stage_lost_state), CALL);
    expect_lines(&w.forwarded, CALL "\n" CALL "\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_call_that_passes_arrives_unchanged),
        TEST(test_a_refusal_is_one_answer_and_stops_the_rest),
        TEST(test_a_change_that_is_no_message_is_not_made),
        TEST(test_a_held_call_has_no_process_and_starts_over_when_released),
        TEST(test_a_release_by_one_stage_does_not_skip_another),
        TEST(test_a_held_call_does_not_run_on_a_server_that_was_removed),
        TEST(test_a_tool_that_is_closed_during_a_hold_is_refused),
        TEST(test_a_client_can_cancel_a_held_call),
        TEST(test_a_held_call_ends_with_its_session),
        TEST(test_rules_see_the_servers_own_name_and_clients_only_the_new_one),
        TEST(test_a_closed_tool_stays_closed_however_it_is_spelled),
        TEST(test_a_ping_is_answered_with_no_server),
        TEST(test_lost_state_refuses_the_calls_sent_before_the_notice),
        TEST(test_no_state_is_lost_before_the_first_call_or_if_revive_is_silent),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

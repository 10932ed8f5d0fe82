/* A call's life, a server's requests, and whose they are. */
#include "lib/backend/attribution.h"
#include "lib/backend/server-request.h"
#include "lib/backend/server-task.h"
#include "peers.h"

#define CALL "{'jsonrpc':'2.0','id':'a','method':'tools/call','params':{'name':'t'}}"
#define TASK \
    "{'jsonrpc':'2.0','id':'a','method':'tools/call'," \
    "'params':{'name':'t','task':{},'_meta':{'progressToken':'p'}}}"
#define QUESTION "{'jsonrpc':'2.0','id':'q','method':'elicitation/create'}"
#define LOG "{'jsonrpc':'2.0','method':'notifications/message'}"

static struct {
    LogSource log;
    SharedSettings shared;
    BackendContext context;
    Group *group;
    Backend *backend;
    Buffer server;
    FakeClient ann, bob;
} w;

static void begin_with(Sharing sharing, bool stateless) {
    static const BackendOps ops = {fake_server_write, fake_server_unread, fake_server_ignore,
                                   fake_server_ignore, NULL};

    w.log = (LogSource){.name = "s"};
    w.shared.max_message_size = MIB;
    assert_int_equal(backend_context_init(&w.context, &w.log, &w.shared), 0);
    backend_context_configure(&w.context, &(BackendSettings){.request_timeout = 9 * SECOND});
    w.group = group_new(&w.context, sharing, stateless, NULL);
    w.backend = backend_new(w.group, &ops, &w.server, NULL);
    fake_client_init(&w.ann, "ann", stateless);
    fake_client_init(&w.bob, "bob", stateless);
    group_add(w.group, w.ann.client);
    group_add(w.group, w.bob.client);
}

static int begin(void **state) {
    begin_with(SHARING_ALL_USERS, false);
    return 0;
}

static int begin_stateless(void **state) {
    begin_with(SHARING_ALL_USERS, true);
    return 0;
}

static int end(void **state) {
    FakeClient *both[] = {&w.ann, &w.bob};

    for (size_t i = 0; i < ELEMENTSOF(both); i++) {
        call_abort_all_of_client(both[i]->client, &(CloseReason){.message = "over"});
        server_request_refuse_all(both[i]->client, NULL);
        group_remove(both[i]->client);
        fake_client_clear(both[i]);
    }
    assert_int_equal(backend_count_calls(w.backend), 0);
    assert_true(backend_is_idle(w.backend));
    backend_free(&w.backend);
    group_free(&w.group);
    backend_context_clear(&w.context);
    buffer_clear(&w.server);
    return 0;
}

static Call *make_call(FakeClient *c, const char *text) {
    Call *call = call_new(c->client, message_of(text), SLICE_NONE, NULL);

    call_attach(call, w.backend);
    return call;
}

static Call *send_call(FakeClient *c, const char *text) {
    Call *call = make_call(c, text);
    Rope line = rope_of(SLICE("sent"), NULL);

    call_send(call, &line);
    expect_lines(&w.server, "sent\n");
    return call;
}

static void answer(Call *call) {
    Rope reply = rope_of(SLICE("reply"), NULL);

    assert_true(call_step(call, CALL_ON_REPLY));
    call_answer(call, &reply, OUTCOME_OK, 0);
}

static void park(Call *call) {
    Rope interim = rope_of(SLICE("input_required"), NULL);

    call_park(call, &interim);
}

static void test_every_pair_of_state_and_event_is_decided(void **state) {
    bool reached[CALL_IGNORED + 1] = {[CALL_NEW] = true};

    for (CallState from = CALL_NEW; from <= CALL_ENDED; from++) {
        for (CallEvent event = 0; event < CALL_EVENT_COUNT; event++) {
            CallState to = call_state_after(from, event);

            assert_in_range(to, event == CALL_ON_DETACH ? CALL_NEW : CALL_WAITING, CALL_IGNORED);
            reached[to] |= to != from;
            /* Nothing follows the end, and no call is answered a second time. */
            if (from == CALL_ENDED || (from == CALL_TASK && event == CALL_ON_REPLY))
                assert_int_equal(to, CALL_IGNORED);
        }
        assert_int_equal(call_state_after(from, CALL_ON_END) == CALL_ENDED, from != CALL_ENDED);
        assert_int_equal(call_state_after(from, CALL_ON_REPLY) != CALL_IGNORED,
                         call_state_is_with_server(from));
    }
    for (CallState s = CALL_NEW; s <= CALL_ENDED; s++)
        assert_true(reached[s]);
}

static void test_two_clients_with_one_id_do_not_collide(void **state) {
    Call *anns = send_call(&w.ann, CALL), *bobs = send_call(&w.bob, CALL);

    assert_ptr_equal(call_find_in_backend(w.backend, 2), bobs);
    assert_ptr_equal(call_find_in_client(w.ann.client, SLICE("\"a\"")), anns);
    assert_false(backend_is_idle(w.backend));
    answer(bobs);
    expect_lines(&w.bob.got, "reply\n");
    expect_lines(&w.ann.got, "");
    assert_null(call_find_in_backend(w.backend, 2));
}

static void test_a_timeout_answers_the_client_and_tells_the_server(void **state) {
    send_call(&w.ann, CALL);
    pass_time(9 * SECOND);
    expect_part(&w.ann.got, "'id':'a','error':{'code':-32001");
    expect_part(&w.server, "notifications/cancelled");
    assert_int_equal(w.ann.outcome, OUTCOME_TIMEOUT);
}

static void test_no_call_times_out_while_its_server_starts(void **state) {
    w.context.settings.start_has_deadline = true;
    make_call(&w.ann, CALL);
    pass_time(9 * SECOND);
    assert_int_equal(w.ann.n_ended, 0);
    backend_note_works(w.backend);
    pass_time(9 * SECOND);
    assert_int_equal(w.ann.n_ended, 1);
    expect_lines(&w.server, "");
}

static void test_a_cancellation_reaches_only_a_server_that_has_the_call(void **state) {
    const char *cancel =
        "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':'a'}}";
    Call *call = make_call(&w.ann, CALL);

    call_cancel(call, message_of(cancel));
    expect_lines(&w.server, "");
    call = send_call(&w.ann, CALL);
    call_cancel(call, message_of(cancel));
    expect_part(&w.server, "'requestId':2");
    expect_lines(&w.ann.got, "");
    assert_int_equal(w.ann.n_ended, 2);
}

static void test_a_bad_reply_fails_the_call_unless_a_good_one_follows(void **state) {
    Call *saved = send_call(&w.ann, CALL), *lost = send_call(&w.bob, CALL);

    call_note_bad_reply(saved, "odd");
    call_note_bad_reply(lost, "odd");
    assert_true(call_step(lost, CALL_ON_PROGRESS));
    answer(saved);
    pass_time(SECOND);
    assert_int_equal(w.ann.outcome, OUTCOME_OK);
    assert_int_equal(w.bob.outcome, OUTCOME_BAD_REPLY);
    expect_part(&w.bob.got, "cannot be passed on: odd");
}

static void test_a_bad_reply_to_what_was_never_sent_is_ignored(void **state) {
    call_note_bad_reply(make_call(&w.ann, CALL), "odd");
    pass_time(SECOND);
    assert_int_equal(w.ann.n_ended, 0);
}

static void test_a_task_keeps_its_progress_and_holds_no_process(void **state) {
    Call *call = send_call(&w.ann, TASK);

    answer(call);
    assert_int_equal(call_state(call), CALL_TASK);
    assert_true(backend_is_idle(w.backend));
    call_pass_progress(call, message_of("{'params':{'progressToken':1}}"));
    expect_lines(&w.ann.got, "reply\n{'params':{'progressToken':'p'}}\n");
    assert_false(call_step(call, CALL_ON_REPLY));
}

static void test_an_error_about_a_tool_call_tells_of_the_loss_if_it_is_heard(void **state) {
    send_call(&w.ann, CALL);
    send_call(&w.bob, CALL);
    w.bob.reach = DELIVERY_AWAY;
    backend_retire(w.backend);
    call_abort_all_of_backend(w.backend, &(CloseReason){.message = "gone"}, true);
    assert_int_equal(client_info(w.ann.client)->server_state.kind, SERVER_STATE_NONE);
    assert_int_equal(client_info(w.bob.client)->server_state.kind, SERVER_STATE_LOST);
}

static void test_a_parked_call_answers_to_its_retry(void **state) {
    Call *call = send_call(&w.ann, CALL);

    park(call);
    assert_false(call_step(call, CALL_ON_PROGRESS));
    assert_int_equal(call_take_over(call, message_of("{'id':'b','method':'tools/call'}")), 0);
    call_fail(call, OUTCOME_CLOSED, "gone");
    expect_part(&w.ann.got, "input_required\n{'jsonrpc':'2.0','id':'b','error':{'code':-32603");
}

static void ask(FakeClient *c) {
    Rope text = rope_of(SLICE("question"), NULL);

    assert_true(
        server_request_send(server_request_new(w.backend, c->client, SLICE("\"q\"")), &text));
}

static void test_only_the_client_that_was_asked_can_answer(void **state) {
    const char *response = "{'jsonrpc':'2.0','id':1,'result':{}}";

    ask(&w.ann);
    server_request_take_response(w.bob.client, message_of(response));
    expect_lines(&w.server, "");
    for (int i = 0; i < 2; i++)
        server_request_take_response(w.ann.client, message_of(response));
    expect_lines(&w.server, "{'jsonrpc':'2.0','id':'q','result':{}}\n");
}

static void test_a_request_waits_for_a_stream_and_then_gets_an_error(void **state) {
    w.ann.reach = w.bob.reach = DELIVERY_NO_STREAM;
    ask(&w.ann);
    ask(&w.bob);
    w.ann.reach = DELIVERY_SENT;
    server_request_send_held(w.ann.client);
    expect_lines(&w.ann.got, "question\n");
    pass_time(SECOND);
    expect_part(&w.server, "it has no open stream");
    assert_non_null(server_request_next(w.ann.client, NULL));
    assert_null(server_request_next(w.bob.client, NULL));
}

static Client *whose(const char *text) {
    return attribution_find(w.backend, message_of(text), true);
}

static void test_a_question_is_for_the_only_caller(void **state) {
    assert_null(whose(QUESTION));
    send_call(&w.bob, CALL);
    send_call(&w.bob, CALL);
    send_call(&w.ann, "{'jsonrpc':'2.0','id':1,'method':'ping'}");
    make_call(&w.ann, CALL);
    assert_ptr_equal(whose(QUESTION), w.bob.client);
    send_call(&w.ann, CALL);
    assert_null(whose(QUESTION));
}

static void test_a_call_that_was_given_up_leaves_doubt_for_a_while(void **state) {
    call_abort(send_call(&w.ann, CALL), &(CloseReason){.message = "gone"}, true);
    expect_part(&w.server, "notifications/cancelled");
    pass_time(29 * SECOND);
    send_call(&w.bob, CALL);
    assert_null(whose(QUESTION));
    pass_time(SECOND);
    assert_ptr_equal(whose(QUESTION), w.bob.client);
}

static void test_another_users_task_leaves_doubt_until_its_ttl_passes(void **state) {
    Call *call = send_call(&w.ann, TASK);

    server_task_note_reply(
        call, message_of("{'jsonrpc':'2.0','id':1,'result':{'task':{'taskId':'t','ttl':5000}}}"));
    answer(call);
    send_call(&w.bob, CALL);
    assert_null(whose(QUESTION));
    pass_time(5 * SECOND);
    assert_ptr_equal(whose(QUESTION), w.bob.client);
}

static void test_a_lone_client_gets_nothing_that_another_user_may_have_caused(void **state) {
    group_remove(w.bob.client);
    assert_ptr_equal(whose(LOG), w.ann.client);
    group_add(w.group, w.bob.client);
    answer(send_call(&w.bob, CALL));
    group_remove(w.bob.client);
    assert_null(whose(LOG));
    group_add(w.group, w.bob.client);
}

static void test_a_modern_server_logs_for_the_call_that_asked(void **state) {
    client_set_log_level(w.bob.client, log_level_parse(SLICE("debug")));
    send_call(&w.ann, CALL);
    send_call(&w.bob, CALL);
    assert_ptr_equal(whose(LOG), w.bob.client);
    assert_null(attribution_find(w.backend, message_of(LOG), false));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)
#define STATELESS_TEST(name) cmocka_unit_test_setup_teardown(name, begin_stateless, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_pair_of_state_and_event_is_decided),
        TEST(test_two_clients_with_one_id_do_not_collide),
        TEST(test_a_timeout_answers_the_client_and_tells_the_server),
        TEST(test_no_call_times_out_while_its_server_starts),
        TEST(test_a_cancellation_reaches_only_a_server_that_has_the_call),
        TEST(test_a_bad_reply_fails_the_call_unless_a_good_one_follows),
        TEST(test_a_bad_reply_to_what_was_never_sent_is_ignored),
        TEST(test_a_task_keeps_its_progress_and_holds_no_process),
        TEST(test_an_error_about_a_tool_call_tells_of_the_loss_if_it_is_heard),
        STATELESS_TEST(test_a_parked_call_answers_to_its_retry),
        TEST(test_only_the_client_that_was_asked_can_answer),
        TEST(test_a_request_waits_for_a_stream_and_then_gets_an_error),
        TEST(test_a_question_is_for_the_only_caller),
        TEST(test_a_call_that_was_given_up_leaves_doubt_for_a_while),
        TEST(test_another_users_task_leaves_doubt_until_its_ttl_passes),
        TEST(test_a_lone_client_gets_nothing_that_another_user_may_have_caused),
        STATELESS_TEST(test_a_modern_server_logs_for_the_call_that_asked),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

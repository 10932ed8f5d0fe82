/* The rules by which a pool turns a request away, for each kind of request. */
#include "pool/core/access.h"
#include "pool/request/admission-rules.h"
#include "support.h"

#define CALL "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'t'}}"
#define ANSWER "{'jsonrpc':'2.0','id':1,'result':{}}"
#define CANCEL "{'jsonrpc':'2.0','method':'notifications/cancelled'}"
#define NOTICE "{'jsonrpc':'2.0','method':'notifications/initialized'}"

static const LinkOperation posts[] = {LINK_MCP_POST, LINK_SSE_POST, LINK_STATELESS_POST};
static Pool pool;
static Server server;

static int begin(void **state) {
    pool = (Pool){.shared.max_message_size = MIB};
    server = (Server){.pool = &pool, .config.max_sessions = 10};
    return 0;
}

static Arrival post_of(LinkOperation operation, const char *body) {
    Arrival a = {
        .head.operation = operation, .caller.user = SLICE("ann"), .body = envelope_of(body)};

    arrival_count_messages(&a);
    return a;
}

static void test_who_may_call(void **state) {
    server.config.access =
        (AccessConfig){(char *[]){"a*", "group:ops", NULL}, .only_allowed = true};
    for (LinkOperation operation = LINK_MCP_POST; operation <= LINK_STATELESS_POST; operation++) {
        Arrival a = {.head.operation = operation, .caller.user = SLICE("ann")};

        assert_int_equal(admission_of_caller(&pool, &server, &a), ADMITTED);
        assert_int_equal(admission_of_caller(&pool, NULL, &a), REFUSED_UNKNOWN_SERVER);
        a.caller.user = SLICE("bob");
        assert_int_equal(admission_of_caller(&pool, &server, &a), REFUSED_NOT_ALLOWED);
        a.caller.claims = SLICE("group:ops\n");
        assert_int_equal(admission_of_caller(&pool, &server, &a), ADMITTED);
    }
    assert_int_equal(admission_of_caller(&pool, &server, &(Arrival){0}), REFUSED_MALFORMED);
    pool.stopping = true;
    assert_int_equal(admission_of_caller(&pool, NULL, &(Arrival){0}), REFUSED_STOPPING);
}

static Verdict of_body(const char *body, bool is_broadcast, size_t memory) {
    Arrival a = post_of(LINK_MCP_POST, body);

    a.is_broadcast = is_broadcast;
    return admission_of_body(&server, &a, memory);
}

static void test_full_memory_lets_through_only_what_ends_work(void **state) {
    size_t limit = shared_settings_memory_limit(&pool.shared);

    assert_int_equal(of_body(CALL, false, limit), ADMITTED);
    assert_int_equal(of_body(CALL, false, limit + 1), REFUSED_MEMORY);
    assert_int_equal(of_body("[" CANCEL "," ANSWER "]", false, limit + 1), ADMITTED);
    assert_int_equal(of_body("[" CANCEL "," NOTICE "]", false, limit + 1), REFUSED_MEMORY);
}

static void test_what_a_body_may_hold(void **state) {
    const char *changed = "{'jsonrpc':'2.0','method':'notifications/roots/list_changed'}";
    const char *given = "{'jsonrpc':'2.0','id':1,'method':'tools/call',"
                        "'params':{'inputResponses':{'k':{'roots':[]}}}}";

    assert_int_equal(of_body("{'any':1}", false, 0), REFUSED_INVALID_BODY);
    assert_int_equal(of_body("{'any':1}", true, 0), ADMITTED);
    assert_int_equal(of_body(given, false, 0), REFUSED_ROOTS);
    assert_int_equal(of_body(changed, false, 0), ADMITTED);
    assert_int_equal(of_body(changed, true, 0), REFUSED_ROOTS);
    server.config.client_roots = true;
    assert_int_equal(of_body(given, false, 0), ADMITTED);
}

static void test_the_caps_on_sessions_hold_for_every_transport(void **state) {
    for (size_t i = 0; i < ELEMENTSOF(posts); i++) {
        Arrival a = post_of(posts[i], CALL);

        server.config.access.max_sessions = 0;
        assert_int_equal(admission_of_session(&server, &a, (SessionCounts){9, 9}), ADMITTED);
        assert_int_equal(admission_of_session(&server, &a, (SessionCounts){10, 0}),
                         REFUSED_SESSIONS);
        server.config.access.max_sessions = 2;
        assert_int_equal(admission_of_session(&server, &a, (SessionCounts){9, 1}), ADMITTED);
        assert_int_equal(admission_of_session(&server, &a, (SessionCounts){9, 2}),
                         REFUSED_USERS_SESSIONS);
    }
}

static void test_what_may_begin_on_this_node(void **state) {
    Arrival a = post_of(LINK_STATELESS_POST, CALL);
    SessionCounts none = {0};

    a.head.any_node = true;
    assert_int_equal(admission_of_session(&server, &a, none), ADMITTED);
    server.config.scope = SCOPE_USER;
    assert_int_equal(admission_of_session(&server, &a, none), REFUSED_MISDIRECTED);
    a.head.draining = pool.restarting = true;
    assert_int_equal(admission_of_session(&server, &a, none), REFUSED_DRAINING);
    a.belongs_here = true;
    assert_int_equal(admission_of_session(&server, &a, none), REFUSED_RESTARTING);
    a.outlasts_restart = true;
    assert_int_equal(admission_of_session(&server, &a, none), ADMITTED);
}

static void test_load_refuses_work_and_lets_its_end_through(void **state) {
    static const struct {
        Workload load;
        Verdict call, notice, answer;
    } cases[] = {
        {{.n_calls = 4095}, ADMITTED, ADMITTED, ADMITTED},
        {{.n_calls = 4096}, REFUSED_CALLS, ADMITTED, ADMITTED},
        {{.is_retiring = true}, REFUSED_RETIRING, ADMITTED, ADMITTED},
        {{.is_far_behind = true}, REFUSED_UNREAD, ADMITTED, ADMITTED},
        {{.congestion = 2}, REFUSED_CONGESTED, REFUSED_CONGESTED, ADMITTED},
        {{.congestion = 3}, REFUSED_CONGESTED, REFUSED_CONGESTED, REFUSED_CONGESTED},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        for (size_t j = 0; j < ELEMENTSOF(posts); j++) {
            Arrival call = post_of(posts[j], CALL), notice = post_of(posts[j], NOTICE),
                    answer = post_of(posts[j], ANSWER);

            assert_int_equal(admission_of_messages(&pool, &call, &cases[i].load), cases[i].call);
            assert_int_equal(admission_of_messages(&pool, &notice, &cases[i].load),
                             cases[i].notice);
            assert_int_equal(admission_of_messages(&pool, &answer, &cases[i].load),
                             cases[i].answer);
        }
}

static void test_a_minutes_calls_may_come_at_once(void **state) {
    CLEANUP(accounts_clear) Accounts whole = {0};
    CLEANUP(accounts_clear) Accounts accounts = {0};

    assert_int_equal(accounts_init(&whole, NULL) ?: accounts_init(&accounts, &whole), 0);
    Account *ann = account_get(&accounts, SLICE("ann"));
    assert_int_equal(account_spend(ann, 6, 6), 0);
    account_unref(&ann);

    ann = account_get(&accounts, SLICE("ann"));
    assert_int_equal(account_spend(ann, 6, 1), 10 * SECOND);
    pass_time(10 * SECOND);
    assert_int_equal(account_spend(ann, 6, 1), 0);
    account_unref(&ann);
    pass_time(61 * SECOND);
    assert_int_equal(whole.by_user.count, 0);
}

static void test_a_closed_tool_stays_closed_however_it_is_spelled(void **state) {
    static const char *const names[] = {"'rm'", "'RM'", "' rm '", "'r\\u006d'", "7"};
    AccessConfig access = {.tools.deny = (char *[]){"rm", NULL}};
    Caller ann = {.user = SLICE("ann")};

    assert_true(access_allows_request(&access, &ann, message_of(CALL)));
    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        AUTO_BUFFER Buffer call = {0};

        buffer_printf(&call, "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':%s}}",
                      names[i]);
        assert_false(access_allows_request(&access, &ann, message_of(call.data)));
    }
}

#define TEST(name) cmocka_unit_test_setup(name, begin)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_who_may_call),
        TEST(test_full_memory_lets_through_only_what_ends_work),
        TEST(test_what_a_body_may_hold),
        TEST(test_the_caps_on_sessions_hold_for_every_transport),
        TEST(test_what_may_begin_on_this_node),
        TEST(test_load_refuses_work_and_lets_its_end_through),
        TEST(test_a_minutes_calls_may_come_at_once),
        TEST(test_a_closed_tool_stays_closed_however_it_is_spelled),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

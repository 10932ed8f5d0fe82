/* The rules by which a pool and the hub turn a request away, for each kind of request. */
#include "lib/admission/admission.h"
#include "lib/mcp/roots.h"
#include "pool/core/account.h"
#include "support.h"

#define CALL "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'t'}}"
#define ANSWER "{'jsonrpc':'2.0','id':1,'result':{}}"
#define CANCEL "{'jsonrpc':'2.0','method':'notifications/cancelled'}"
#define NOTICE "{'jsonrpc':'2.0','method':'notifications/initialized'}"

static const LinkOperation posts[] = {LINK_MCP_POST, LINK_SSE_POST, LINK_STATELESS_POST};
static SharedSettings shared = {.max_message_size = MIB};
static LinkOpen link_open;
static SessionCounts counts, unused;

static SessionCounts count_sessions(Admission *a) {
    return counts;
}

static bool evict_session(Admission *a, bool is_own) {
    if ((is_own ? unused.of_user : unused.of_target) == 0)
        return false;
    unused.of_target--;
    unused.of_user -= is_own;
    counts.of_target--;
    counts.of_user -= is_own;
    return true;
}

static Verdict begin_session(Admission *a, Transport transport) {
    return ADMITTED;
}

static int begin(void **state) {
    link_open = (LinkOpen){.user = SLICE("ann")};
    counts = unused = (SessionCounts){0};
    return 0;
}

static Admission request_of(LinkOperation operation, const char *body) {
    static const AdmissionOps ops = {count_sessions, evict_session, begin_session};
    static LogSource log;
    Admission a = admission_of(&(ExchangeHead){.operation = operation}, &link_open,
                               body ? envelope_of(body) : NULL);

    a.ops = &ops;
    a.target = (AdmissionTarget){&shared, .log = &log, .max_sessions = 10};
    return a;
}

static void test_who_may_call(void **state) {
    for (LinkOperation operation = LINK_MCP_POST; operation <= LINK_STATELESS_POST; operation++) {
        Admission a = request_of(operation, NULL);

        a.target.allow = (char *[]){"a*", "group:ops", NULL};
        a.target.only_allowed = true;
        assert_int_equal(admission_check_caller(&a), ADMITTED);
        a.caller.user = SLICE("bob");
        assert_int_equal(admission_check_caller(&a), REFUSED_NOT_ALLOWED);
        a.caller.claims = SLICE("group:ops\n");
        assert_int_equal(admission_check_caller(&a), ADMITTED);
        a.head.operation = 0;
        assert_int_equal(admission_check_caller(&a), REFUSED_MALFORMED);
        a.target.log = NULL;
        assert_int_equal(admission_check_caller(&a), REFUSED_UNKNOWN_TARGET);
        a.target.is_stopping = true;
        assert_int_equal(admission_check_caller(&a), REFUSED_STOPPING);
    }
}

static void test_only_a_pool_serves_health_and_cached_lists(void **state) {
    Admission a = request_of(LINK_LIST, NULL);

    assert_int_equal(admission_check_caller(&a), ADMITTED);
    a.target.is_hub = true;
    assert_int_equal(admission_check_caller(&a), REFUSED_MALFORMED);
}

static Verdict of_body(const char *body, bool is_broadcast) {
    Admission a = request_of(LINK_MCP_POST, body);

    a.is_broadcast = is_broadcast;
    return admission_check_body(&a);
}

static void test_full_memory_lets_through_only_what_ends_work(void **state) {
    assert_int_equal(of_body(CALL, false), ADMITTED);

    void *ballast = counted_malloc(shared_settings_memory_limit(&shared) + 1);
    assert_non_null(ballast);
    assert_int_equal(of_body(CALL, false), REFUSED_MEMORY);
    assert_int_equal(of_body("[" CANCEL "," ANSWER "]", false), ADMITTED);
    assert_int_equal(of_body("[" CANCEL "," NOTICE "]", false), REFUSED_MEMORY);
    counted_free(ballast);
}

static void test_what_a_body_may_hold(void **state) {
    const char *changed = "{'jsonrpc':'2.0','method':'notifications/roots/list_changed'}";
    const char *given = "{'jsonrpc':'2.0','id':1,'method':'tools/call',"
                        "'params':{'inputResponses':{'k':{'roots':[]}}}}";

    assert_int_equal(of_body("{'any':1}", false), REFUSED_INVALID_BODY);
    assert_int_equal(of_body("{'any':1}", true), ADMITTED);
    assert_true(roots_refuse_body(envelope_of(given), false));
    assert_false(roots_refuse_body(envelope_of(changed), false));
    assert_true(roots_refuse_body(envelope_of(changed), true));
    assert_false(roots_refuse_body(envelope_of(CALL), true));
}

static Verdict with_sessions(Admission *a, size_t of_target, size_t of_user) {
    counts = (SessionCounts){of_target, of_user};
    return admission_begin_session(a);
}

static void test_the_caps_on_sessions_hold_for_every_transport(void **state) {
    for (size_t i = 0; i < ELEMENTSOF(posts); i++) {
        Admission a = request_of(posts[i], CALL);

        assert_int_equal(with_sessions(&a, 9, 9), ADMITTED);
        assert_int_equal(with_sessions(&a, 10, 0), REFUSED_SESSIONS);
        a.target.max_sessions_per_user = 2;
        assert_int_equal(with_sessions(&a, 9, 1), ADMITTED);
        assert_int_equal(with_sessions(&a, 9, 2), REFUSED_USERS_SESSIONS);
    }
}

static void test_an_unused_session_makes_way_for_one_with_an_id(void **state) {
    Admission with_id = request_of(LINK_MCP_POST, CALL),
              stateless = request_of(LINK_STATELESS_POST, CALL);

    unused = (SessionCounts){.of_target = 2};
    assert_int_equal(with_sessions(&stateless, 10, 0), REFUSED_SESSIONS);
    assert_int_equal(with_sessions(&with_id, 10, 0), ADMITTED);
    assert_int_equal(unused.of_target, 1);

    /* Another user's session does not help with the caller's own cap. */
    with_id.target.max_sessions_per_user = 2;
    assert_int_equal(with_sessions(&with_id, 5, 2), REFUSED_USERS_SESSIONS);
    assert_int_equal(unused.of_target, 1);
}

static void test_what_may_begin_on_this_node(void **state) {
    Admission a = request_of(LINK_STATELESS_POST, CALL);

    a.head.any_node = true;
    assert_int_equal(admission_begin_session(&a), ADMITTED);
    a.target.is_by_user = true;
    assert_int_equal(admission_begin_session(&a), REFUSED_MISDIRECTED);
    a.head.draining = true;
    assert_int_equal(admission_begin_session(&a), REFUSED_DRAINING);
    a.belongs_here = true;
    assert_int_equal(admission_begin_session(&a), ADMITTED);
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
            Admission call = request_of(posts[j], CALL), notice = request_of(posts[j], NOTICE),
                      answer = request_of(posts[j], ANSWER);

            assert_int_equal(admission_check_load(&call, &cases[i].load), cases[i].call);
            assert_int_equal(admission_check_load(&notice, &cases[i].load), cases[i].notice);
            assert_int_equal(admission_check_load(&answer, &cases[i].load), cases[i].answer);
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

#define TEST(name) cmocka_unit_test_setup(name, begin)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_who_may_call),
        TEST(test_only_a_pool_serves_health_and_cached_lists),
        TEST(test_full_memory_lets_through_only_what_ends_work),
        TEST(test_what_a_body_may_hold),
        TEST(test_the_caps_on_sessions_hold_for_every_transport),
        TEST(test_an_unused_session_makes_way_for_one_with_an_id),
        TEST(test_what_may_begin_on_this_node),
        TEST(test_load_refuses_work_and_lets_its_end_through),
        TEST(test_a_minutes_calls_may_come_at_once),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

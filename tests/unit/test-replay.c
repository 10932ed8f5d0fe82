/* What is kept for resuming a stream, and what gives way. */
#include "lib/session/replay.h"
#include "support.h"

#define TEXT_SIZE 1000

/* Room for that many notifications, or replies. */
#define ROOM(n) ((n) * (sizeof(Event) + 1 + TEXT_SIZE))

static ReplayBudget budget;
static Replay sessions[2];
static ReplayLog logs[3]; /* the first two are of one session */
static uint64_t positions[3];
static unsigned n_evictions;

static void on_evicted(ReplayLog *log) {
    n_evictions++;
}

static int begin(void **state) {
    assert_int_equal(replay_budget_init(&budget, on_evicted), 0);
    budget.max = ROOM(100);
    n_evictions = 0;
    for (size_t i = 0; i < ELEMENTSOF(sessions); i++)
        replay_init(&sessions[i], &budget);
    for (size_t i = 0; i < ELEMENTSOF(logs); i++) {
        replay_log_init(&logs[i], &sessions[i / 2]);
        positions[i] = 0;
    }
    return 0;
}

static int end(void **state) {
    for (size_t i = 0; i < ELEMENTSOF(logs); i++)
        replay_log_clear(&logs[i]);
    assert_int_equal(budget.events.size + budget.stubs.size, 0);
    assert_int_equal(sessions[0].events.size + sessions[0].stubs.size, 0);
    replay_budget_clear(&budget);
    return 0;
}

/* `kinds` has an n for each notification, and an r for each reply. */
static void add(size_t log, size_t session_max, const char *kinds) {
    static const char text[TEXT_SIZE];
    Rope message = rope_of((Slice){text, sizeof text}, NULL);

    for (; *kinds; kinds++)
        replay_log_add(&logs[log], session_max, ++positions[log], *kinds == 'r',
                       *kinds == 'r' ? SLICE("7") : SLICE_NONE, &message);
}

/* Each event is its position, and then an n, an r, or an s for a stub. */
static void expect(size_t log, const char *events, uint64_t lost) {
    AUTO_BUFFER Buffer found = {0};

    LIST_FOREACH(Event, e, &logs[log].events, log_node)
        buffer_printf(&found, "%ju%s", (uintmax_t)e->position,
                      !e->text.data    ? "s"
                      : e->serial != 0 ? "r"
                                       : "n");
    assert_string_equal(buffer_string(&found), events);
    assert_int_equal(logs[log].lost, lost);
}

static void test_a_message_is_copied_whole(void **state) {
    char original[] = "{\"id\":1}";
    Rope rope =
        rope_splice(slice_of(original), NULL, &(RopeEdit){{original + 6, 1}, SLICE("22")}, 1);

    replay_log_add(&logs[0], MIB, 1, 1, SLICE("22"), &rope);
    memset(original, 0, sizeof original);
    assert_slice(LIST_FIRST(&logs[0].events, Event, log_node)->text, "{\"id\":22}");
}

static void test_a_sessions_oldest_goes_first_from_any_of_its_streams(void **state) {
    add(2, ROOM(3), "n");
    add(0, ROOM(3), "nn");
    add(1, ROOM(3), "nn");
    expect(0, "2n", 1);
    expect(1, "1n2n", 0);
    expect(2, "1n", 0);
    assert_int_equal(n_evictions, 1);
}

static void test_the_budget_takes_from_any_session(void **state) {
    budget.max = ROOM(3);
    add(2, MIB, "nn");
    add(0, MIB, "nn");
    expect(2, "2n", 1);
    expect(0, "1n2n", 0);
}

static void test_a_reply_leaves_a_stub_that_no_flood_pushes_out(void **state) {
    add(0, ROOM(2), "r");
    for (int i = 0; i < 1000; i++)
        add(1, ROOM(2), "n");
    expect(0, "1s", 0);
    assert_slice(LIST_FIRST(&logs[0].events, Event, log_node)->id, "7");
}

static void test_what_is_too_large_costs_no_other_message(void **state) {
    add(0, TEXT_SIZE, "r");
    expect(0, "1s", 0);
    add(2, ROOM(2), "n");
    add(2, TEXT_SIZE, "n");
    expect(2, "1n", 2);
}

static void test_what_is_old_goes_in_two_steps(void **state) {
    add(0, MIB, "nr");
    pass_time(599 * SECOND);
    expect(0, "1n2r", 0);
    pass_time(2 * SECOND);
    expect(0, "2s", 1);
    pass_time(601 * SECOND);
    expect(0, "", 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_message_is_copied_whole),
        TEST(test_a_sessions_oldest_goes_first_from_any_of_its_streams),
        TEST(test_the_budget_takes_from_any_session),
        TEST(test_a_reply_leaves_a_stub_that_no_flood_pushes_out),
        TEST(test_what_is_too_large_costs_no_other_message),
        TEST(test_what_is_old_goes_in_two_steps),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

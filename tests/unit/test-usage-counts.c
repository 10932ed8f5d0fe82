/* The counts that wait for the database, at their limit. */
#include <stdio.h>

#include "support.h"
#include "telemetry/usage-counts.h"

#define ENTRIES_MAX 100000

static uint64_t n_saved;

static void count(const UsageRow *row) {
    n_saved += row->counts.calls;
}

/* Gives the calls that were in it. */
static uint64_t save(void) {
    n_saved = 0;
    usage_counts_begin_saving();
    usage_counts_for_each_being_saved(count);
    usage_counts_end_saving();
    return n_saved;
}

static void call_as(unsigned user, int64_t when) {
    char name[16];
    CallRecord record = {.facts.began = (uint64_t)when * SECOND};

    record.texts[RECORD_METHOD] = SLICE("tools/call");
    record.texts[RECORD_SERVER] = SLICE("server");
    record.texts[RECORD_TOOL] = SLICE("tool");
    record.texts[RECORD_USER] = (Slice){name, (size_t)snprintf(name, sizeof name, "%u", user)};
    usage_counts_add(&record);
}

static void test_a_full_tally_drops_new_names_and_counts_known_ones(void **state) {
    int64_t now = time(NULL);

    /* Each user takes one entry more than their tools. */
    for (unsigned user = 0; user < ENTRIES_MAX / 2; user++)
        call_as(user, now);
    assert_int_equal(save(), ENTRIES_MAX / 2);
    assert_int_equal(usage_counts_count_dropped(), 0);

    call_as(ENTRIES_MAX, now);
    assert_int_equal(usage_counts_count_dropped(), 1);
    /* Without a save, the hour's entries would never make room. */
    assert_true(usage_counts_have_changed());
    call_as(0, now);
    assert_int_equal(save(), 1);
    usage_counts_clear();
}

static void test_past_hours_make_room_once_they_are_saved(void **state) {
    int64_t now = time(NULL);

    for (unsigned user = 0; user < ENTRIES_MAX / 2; user++)
        call_as(user, now - 2 * (int64_t)HOUR_SECONDS);
    assert_int_equal(save(), ENTRIES_MAX / 2);
    call_as(0, now);
    assert_int_equal(save(), 1);
    usage_counts_clear();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_tally_drops_new_names_and_counts_known_ones),
        cmocka_unit_test(test_past_hours_make_room_once_they_are_saved),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The hub keeps the guarantees in docs/reference/protocol.md, whatever clients and members do. */
#include <signal.h>

#include "fuzz.h"
#include "hub-members.h"
#include "hub/daemon/hub-daemon.h"

const char *pick_hubs(void) {
    static const char *const odd[] = {
        "{\"name\":\"one\",\"search\":true}",
        "{\"name\":\"one\",\"allowServers\":[\"a\"]}",
        "{\"name\":\"one\",\"allow\":[\"ann\"],\"denyTools\":[\"*1\"]}",
        "",
    };
    unsigned which = pick(16);

    return which > 0 && which <= ELEMENTSOF(odd) ? odd[which - 1] : "{\"name\":\"one\"}";
}

const char *pick_lead(void) {
    static const char *const leads[] = {"a__", "b__", "c__", ""};

    return leads[pick(ELEMENTSOF(leads))];
}

static void come_to_rest(void) {
    do
        world_run_tasks();
    while (members_read() + clients_read() > 0);
}

static void let_calls_end(void) {
    come_to_rest();
    members_time_out();
    come_to_rest();
}

void play(void *hub) {
    static const usec_t pauses[] = {MSEC, 150 * MSEC, SECOND, 3 * SECOND, 61 * SECOND};
    unsigned plan = pick(8);

    /* A front waits for the hub's greeting. */
    clients_replace_front();
    come_to_rest();
    world_pass_time(SECOND, come_to_rest);
    if (plan < 6)
        clients_settle_in(come_to_rest);
    while (has_input()) {
        unsigned what = pick(32);

        come_to_rest();
        if (what < 14)
            clients_act();
        else if (what < 26)
            members_act();
        else if (what < 29)
            world_pass_time(pauses[pick(ELEMENTSOF(pauses))], come_to_rest);
        else if (what == 29)
            (pick(2) ? clients_send_hello : clients_replace_front)();
        else
            world_fail_allocation(what == 30 ? 1 + pick(64) : 0);
    }

    /* Every request is answered, even if no member says another word. */
    clients_read_without_pause();
    let_calls_end();
    if (plan & 1) {
        world_pass_time(30 * SECOND, let_calls_end);
        clients_assert_none_waits();
    }

    world_signal(SIGTERM);
    world_pass_time(13 * SECOND, come_to_rest);
    clients_assert_none_waits();
    assert(world_has_exited());
}

static void fuzz(Slice input) {
    size_t memory = buffer_memory_in_use();

    world_reset(input);
    members_reset(pick(4) == 3);
    assert(hub_run("", NULL, NULL) == 0);

    clients_reset();
    members_reset(false);
    world_reset(SLICE_NONE);
    assert(buffer_memory_in_use() == memory);
}

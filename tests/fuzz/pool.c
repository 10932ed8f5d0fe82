/* Sessions, sharing and translation always keep the guarantees in docs/reference/protocol.md. */
#include <signal.h>

#include "fuzz.h"
#include "pool-servers.h"
#include "pool/daemon/configure.h"

#define PROCESSES_MAX 3

static const PoolOptions options = {.missing = MISSING_IS_FINE, .name = "default"};

const char *pick_hubs(void) {
    return "";
}

const char *pick_lead(void) {
    return "";
}

static void pick_config(PoolConfig *config) {
    static const char *const scopes[] = {"session", "user", "shared"};
    static const char *const revivals[] = {"\"notify\"", "true", "false"};
    CLEANUP(document_clear) Document document = {0};
    AUTO_BUFFER Buffer text = {0};
    Report report = {0};
    unsigned bits = pick(256);

    buffer_printf(
        &text,
        "{\"maxProcesses\":%d,\"mcpServers\":{\"%s\":{\"command\":\"/x\",\"scope\":\"%s\","
        "\"revive\":%s,\"warm\":%u,\"maxProcesses\":%d,\"maxSessions\":%d,"
        "\"replaySize\":\"%s\",\"maxProcessesPerUser\":%u,\"requestTimeout\":20,"
        "\"tools\":{\"deny\":[\"t1\"]}}}}",
        PROCESSES_MAX, bits == 255 ? "other" : "one", scopes[bits % 4 % 3],
        revivals[bits / 4 % 4 % 3], bits >> 4 & 1, bits & 32 ? 1 : 4, bits & 64 ? 3 : 100,
        bits & 128 ? "1K" : "4M", pick(2));
    if (document_parse(&document, "/pool.json", buffer_slice(&text), &report))
        pool_config_read(&document, &options, config);
    assert(report.n_errors == 0);
}

static void come_to_rest(void) {
    do
        world_run_tasks();
    while (servers_read() + clients_read() > 0);
    assert(servers_alive() <= PROCESSES_MAX);
}

static void let_processes_end(void) {
    come_to_rest();
    servers_finish_stopping();
    come_to_rest();
}

static void administer(PoolDaemon *pool) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    Service *server = services_find(pool->services, SLICE("one"));
    unsigned what = pick(4);

    if (what == 0) {
        clients_replace_front();
    } else if (what == 1) {
        world_fail_allocation(1 + pick(32));
    } else if (what == 2 && server) {
        service_retire(server, "Connection closed: the server was restarted");
    } else if (pick(2)) {
        pick_config(&config);
        assert(pool_configure(pool, &config) == 0);
    }
}

void play(void *pool) {
    static const usec_t pauses[] = {MSEC,       30 * MSEC,  600 * MSEC,
                                    3 * SECOND, 8 * SECOND, 31 * SECOND};
    unsigned spec = pick(8);
    bool waits_at_the_end = spec & 1;

    clients_replace_front();
    if (spec < 6)
        clients_settle_in(come_to_rest);
    while (has_input()) {
        unsigned what = pick(16);

        come_to_rest();
        if (what < 8)
            clients_act();
        else if (what < 13)
            servers_act();
        else if (what == 13)
            world_pass_time(pauses[pick(ELEMENTSOF(pauses))], let_processes_end);
        else if (what == 14)
            let_processes_end();
        else
            administer(pool);
    }

    clients_read_without_pause();
    let_processes_end();
    /* Every request is answered, even if no server says another word. */
    if (waits_at_the_end) {
        world_pass_time(600 * SECOND, let_processes_end);
        clients_assert_none_waits();
    }

    /* And no process outlives the pool. */
    world_signal(SIGTERM);
    let_processes_end();
    world_pass_time(6 * SECOND, let_processes_end);
    clients_assert_none_waits();
    assert(world_has_exited() && servers_alive() == 0);
}

static void fuzz(Slice input) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    size_t memory = buffer_memory_in_use();

    world_reset(input);
    unsigned era = pick(8);
    servers_reset((Habits){era % 4 != 1, era % 4 != 0, era >= 6});
    pick_config(&config);
    assert(pool_run(&options, &(PoolPaths){0}, &config) == 0);

    clients_reset();
    world_reset(SLICE_NONE);
    assert(buffer_memory_in_use() == memory);
}

/*
 * A daemon's own code, the pool's or the hub's, between simulated clients and servers. The input
 * picks the settings, and then each thing that happens. Nothing here touches a real descriptor,
 * clock or process.
 */
#pragma once

#include <assert.h>

#include "lib/base/channel.h"
#include "lib/base/timer.h"
#include "lib/contract/link.h"
#include "lib/json/json-scanner.h"
#include "lib/mcp/message.h"

/* Takes the next byte of the input, or 0 after its end. */
unsigned pick(unsigned bound);
bool has_input(void);

/* What must arrive as it was written, in both directions. */
#define PAYLOAD "\"odd\":[1.10,123456789012345678901234567890,\"\\u00e9\\/\"]"

#define FILLER_FOLLOWS "filler:"

/* The number that follows the key, or -1. */
int find_mark(Slice message, const char *key);

/* world.c, which stands in for src/base's loop, channels and processes. */

/* The far end of a channel. */
typedef struct Wire {
    Channel *channel; /* NULL once the daemon has closed it */
    Buffer to_daemon, from_daemon;
    bool hung_up;
} Wire;

int wire_new(Wire **wire);
void wire_send(Wire *wire, Queue *q);
void wire_send_frame(Wire *wire, LinkHeader header, Slice payload);
void world_run_tasks(void);
void world_pass_time(usec_t duration, void (*after_each_alarm)(void));
void world_connect_front(int fd);
void world_signal(int number);
void world_fail_allocation(unsigned nth);
bool world_has_failed_allocation(void);

/* For a stand-in that the daemon calls: runs it without counting its allocations. */
void world_run_aside(void (*run)(void *argument), void *argument);

bool world_has_exited(void);
void world_reset(Slice input);

/* Called in the place of the loop. */
void play(void *daemon);

/* For a function that the linker's --wrap replaces. */
#define WRAP(type, name, parameters) \
    type __real_##name parameters; \
    type __wrap_##name parameters; \
    type __wrap_##name parameters

/* clients.c, which also does the front's part. */

#define CALLS_MAX 512

/* A request with a number of its own. */
typedef struct TrackedCall {
    int client, user;
    unsigned runs_allowed, answers, progress_sent, progress_seen;
} TrackedCall;

extern TrackedCall tracked_calls[CALLS_MAX];

/* Each target has these: what its front says beside the terms, and what a name begins with. */
const char *pick_hubs(void);
const char *pick_lead(void);

void clients_reset(void);
void clients_settle_in(void (*come_to_rest)(void));
void clients_act(void);
bool clients_read(void);
void clients_send_hello(void);
void clients_replace_front(void);
void clients_read_without_pause(void);
void clients_assert_none_waits(void);

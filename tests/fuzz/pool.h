/*
 * The pool's own code, between simulated clients and servers. The input picks the settings, and
 * then each thing that happens. Nothing here touches a real descriptor, clock or process.
 */
#pragma once

#include <assert.h>

#include "base/channel.h"
#include "pool/daemon/pool-daemon.h"

/* Takes the next byte of the input, or 0 after its end. */
unsigned pick(unsigned bound);

/* What must arrive as it was written, in both directions. */
#define PAYLOAD "\"odd\":[1.10,123456789012345678901234567890,\"\\u00e9\\/\"]"

#define FILLER_FOLLOWS "filler:"

/* The number that follows the key, or -1. */
int find_mark(Slice message, const char *key);

/* pool-world.c, which stands in for src/base's loop, channels and processes. */

/* The far end of a channel. */
typedef struct Wire {
    Channel *channel; /* NULL once the pool has closed it */
    Buffer to_pool, from_pool;
    bool hung_up;
} Wire;

int wire_new(Wire **wire);
void world_run_tasks(void);
void world_pass_time(usec_t duration, void (*after_each_alarm)(void));
void world_connect_front(int fd);
void world_signal(int number);
void world_fail_allocation(unsigned nth);
bool world_has_failed_allocation(void);
bool world_has_exited(void);
void world_reset(void);

/* Called in the place of the loop. */
void play(PoolDaemon *pool);

/* pool-servers.c */

typedef struct Habits {
    bool speaks_legacy, speaks_modern;
    bool is_slow; /* even a handshake waits for the input to answer it */
} Habits;

void servers_reset(Habits habits);
void servers_act(void);
bool servers_read(void);
void servers_finish_stopping(void);
pid_t servers_reap(int *status);
unsigned servers_alive(void);

/* pool-clients.c, which also does the front's part. */

#define CALLS_MAX 512

/* A request with a number of its own. */
typedef struct Errand {
    int client, user;
    unsigned runs_allowed, answers, progress_sent, progress_seen;
} Errand;

extern Errand errands[CALLS_MAX];

void clients_reset(void);
void clients_settle_in(void (*come_to_rest)(void));
void clients_act(void);
bool clients_read(void);
void clients_replace_front(void);
void clients_read_without_pause(void);
void clients_assert_none_waits(void);

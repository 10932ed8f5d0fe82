/* One configured server while the pool runs: its counts, its timers, and how its starts have gone.
 */
#pragma once

#include "pool/pool.h"
#include "pool/spares.h"
#include "pool/stats.h"

typedef struct Broadcast Broadcast;

typedef enum Era { ERA_UNKNOWN, ERA_SPOKEN, ERA_NOT_SPOKEN } Era;

/* What is known of the revisions with a handshake, and of the one without. */
typedef struct Eras {
    Era legacy, modern;
} Eras;

struct Server {
    Pool *pool;
    List node;
    ServerConfig *config;
    bool unlisted;        /* removed from the configuration, or made for a probe */
    Broadcast *broadcast; /* if it has, or ever had, that scope */
    List processes;       /* in any state */
    Stats stats;
    List sessions;
    unsigned n_sessions;
    List groups;
    Table shared_groups;
    unsigned n_stateless; /* sessions with no id, which are not among the others */
    Table parked, pins;
    Eras eras;
    Slots slots;
    Accounts accounts;
    Spares spares;
    TimerQueue start_timers, idle_timers, list_only_timers;
    TimerQueue call_timers, ask_timers, awaited_asks, pin_timers, session_timers, reconnect_timers;
    LogLimit log_limit;

    bool proven; /* its starts are known to work, so several may run at once */
    unsigned n_failures;
    usec_t backoff, retry_at;
    char failure[256]; /* the latest, in words for a client */
};

/* These two take what `config` holds. */
int server_new(Pool *pool, ServerConfig *config, Server **server);
int server_update(Server *server, ServerConfig *config);

/* Stops its processes now, and leaves its sessions to the next pool. */
void server_stop(Server *server, const char *cause);

/*
 * Has each process stop once it has no call in flight, and forgets how earlier starts have gone.
 * The sessions that cannot be revived end then too. `cause` must be a constant.
 */
void server_retire(Server *server, const char *cause);
void server_free(Server *server);

static inline bool server_is_broadcast(const Server *server) {
    return server->config->scope == SCOPE_BROADCAST;
}

void server_start_succeeded(Server *server);

/* If the process had a caller's own variables, those may be to blame, and nobody else has to wait.
 */
void server_start_failed(Server *server, const char *cause, bool had_own_env);

/* While this holds, `failure` is the answer to whoever needs a new process. */
bool server_is_backing_off(const Server *server);

/* Health checks start nothing, so a failure counts only for a while. */
bool server_is_failing(const Server *server);

/* There is one limit for all lines about a server. */
static inline bool server_may_log(Server *server) {
    return log_limit_allows(&server->log_limit, 1000, server->config->name);
}

#define SERVER_FIELDS(server) \
    {"MCP_POOL", slice_of((server)->pool->options->name)}, { \
        "MCP_SERVER", slice_of((server)->config->name) \
    }

#define server_log(server, priority, format, ...) \
    do { \
        if (server_may_log(server)) \
            log_entry(priority, (LogField[]){SERVER_FIELDS(server), {0}}, "%s" format, \
                      (server)->config->name, ##__VA_ARGS__); \
    } while (0)

#define server_warn(server, format, ...) server_log(server, LOG_WARNING, ": " format, ##__VA_ARGS__)

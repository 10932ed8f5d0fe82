/* One configured server while the pool runs: its counts, its timers, and how its starts have gone.
 */
#pragma once

#include "pool/pool.h"

typedef struct Broadcast Broadcast;

struct Server {
    Pool *pool;
    const ServerConfig *config;
    Broadcast *broadcast; /* for that scope only */
    List sessions;
    unsigned n_sessions;
    Slots slots;
    TimerQueue start_timers, call_timers, ask_timers, idle_timers, session_timers;
    LogLimit log_limit;

    bool proven; /* its starts are known to work, so several may run at once */
    unsigned n_failures;
    usec_t backoff, retry_at;
    char failure[256]; /* the latest, in words for a client */
};

int server_init(Server *server, Pool *pool, const ServerConfig *config);

/* Ends all its sessions, and so its processes. */
void server_stop(Server *server, const char *cause);
void server_clear(Server *server);

void server_start_succeeded(Server *server);
void server_start_failed(Server *server, const char *cause);

/* While this holds, `failure` is the answer to whoever needs a new process. */
bool server_is_backing_off(const Server *server);

/* Health checks start nothing, so a failure counts only for a while. */
bool server_is_failing(const Server *server);

/* A line about the server, within a limit for all such lines. */
#define server_log(server, priority, format, ...) \
    do { \
        if (log_limit_allows(&(server)->log_limit, 1000, (server)->config->name)) \
            log_line(priority, "%s" format, (server)->config->name, ##__VA_ARGS__); \
    } while (0)

#define server_warn(server, format, ...) server_log(server, LOG_WARNING, ": " format, ##__VA_ARGS__)

/* The structs of Process, ServerProcesses and Launcher. Only this directory includes it. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/host-limits.h"
#include "lib/mcp/mask.h"
#include "pool/process/layers.h"
#include "pool/process/server-dirs.h"
#include "pool/process/server-processes.h"
#include "pool/process/start-history.h"
#include "pool/process/stderr-log.h"

typedef enum ProcessState {
    PROCESS_QUEUED,   /* waits for the launcher; its input is kept */
    PROCESS_STARTING, /* has not yet shown that it works */
    PROCESS_RUNNING,
    PROCESS_STOPPING,
} ProcessState;

/* The channel to a mcp-relay-connect: see lib/contract/connect.h. */
typedef struct ConnectChannel {
    Watch watch;
    char *cause; /* why its start failed. Unlike a server's stderr, safe to show to a client */
    bool wants_oauth;
} ConnectChannel;

struct Process {
    ServerProcesses *processes;
    List server_node;
    const ProcessOps *ops;
    void *owner;
    Tenant tenant;
    ProcessState state;
    ProcessUse use;
    bool has_worked; /* it got as far as PROCESS_RUNNING */
    bool is_spare, was_spare, has_work, is_frozen;
    bool has_trial_dirs, waits_for_server;
    bool is_stale;          /* see process_settle_layer() */
    unsigned pauses;        /* PauseCause flags */
    bool has_served_others; /* has served users other than the one it is charged to */
    SlotLoad load;
    pid_t pid;
    usec_t launched, executed, became_ready;
    TableEntry keeper;
    List launcher_node; /* in the launcher's queue or idle list */
    usec_t since;       /* when it entered that list */
    Timer timer;        /* the start timeout, and later the idle timeout */
    Timer silence;
    Timer boot;            /* runs while it holds one of the maxStarts slots */
    Buffer cleanup;        /* orders for a cleanup keeper, should its keeper be killed */
    char **secret_rules;   /* the sandbox.secrets that it was started with */
    Mask *mask;            /* the secrets that it has been given, or NULL */
    Buffer unread_reports; /* an incomplete report from its keeper */
    bool is_first_of_user;
    ServerDirs spare_dirs; /* of a spare, until they are given to its user */
    uint64_t evicted_size; /* its part of MemoryWatch.being_freed */
    Package package;
    Layer *layer;
    Channel input, output, lifeline;
    ConnectChannel connect;
    LineReader reader;
    uint64_t frame_size; /* bytes still to come of a frame with a Content-Length header */
    bool is_in_frame;
    StderrLog errors;
};

#define STEADY_STARTS 3

/* Processes that are started in advance, and to which nothing has been written. */
typedef struct Spares {
    List all; /* the oldest first */
    unsigned count;
    Alarm rest; /* set during the back-off after a spare has ended by itself */
    Backoff backoff;

    /* What decides whether the server keeps a spare by itself. */
    usec_t fastest_start;
    usec_t
        wanted_at[STEADY_STARTS]; /* the latest starts that a spare would suit, the newest first */
    Alarm steady;                 /* set while the server is in steady use */
} Spares;

struct ServerProcesses {
    Launcher *launcher;
    List node;
    Server *server;
    List all; /* in any state */
    Slots slots;
    Spares spares;
    StartHistory starts;
    TimerQueue starting, idle, idle_after_lists;
};

typedef struct MemoryWatch {
    HostMemory reading;
    usec_t read_at;
    uint64_t being_freed; /* by processes that are stopping for lack of memory */
    Alarm poll;
} MemoryWatch;

struct Launcher {
    char *keeper_path;
    List servers;          /* of ServerProcesses */
    Table keepers;         /* of Process, by pid */
    Buffer other_children; /* of pid_t */
    List layers;
    Slots slots;
    int max_starts, max_of_server; /* the latter for a server with no maxProcesses */
    MemoryWatch memory;
    List queue;
    List idle; /* the least recently used first */
    Task pass, kill_orphans;
    Alarm retry;
    TimerQueue silent, booting, booting_spares;
};

static inline Server *process_server(const Process *p) {
    return p->processes->server;
}

static inline bool process_is_candidate(const Process *p) {
    return *p->tenant.candidate.id.text;
}

/* With authentication, a spare's user is not known yet. */
static inline bool spares_have_own_dirs(const ServerConfig *config) {
    return config->has_auth && server_config_is_per_user(config);
}

/* slot-count.c: called at each change in a process's state. */

/* Schedules another pass over the launcher's queue and the spares. */
void launcher_schedule(Launcher *l);

void slot_count_enqueue(Process *p);
void slot_count_note_change(Process *p);
void slot_count_note_idle(Process *p, bool idle);
void slot_count_release(Process *p);
void slot_count_forget_promises(Account *account);

/* `account` may be NULL. */
bool slot_count_user_is_full(const ServerProcesses *all, const Account *account);

/* process.c */

/* Creates a process without queueing it. */
int process_make(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                 Process **process);
void process_launch(Process *p);

/* Calls the owner's `ended` callback. */
void process_end(Process *p, const CloseReason *reason);

/* Gives a spare its first real owner. */
void process_claim(Process *p, const Tenant *tenant, const ProcessOps *ops, void *owner);

/* `detail` is for the administrator alone. */
void process_fail_start(Process *p, Fault fault, const char *cause, const char *detail);
/* `event` continues the sentence "It ...". */
void process_lost(Process *p, int priority, const char *event);
void process_lost_with(Process *p, int priority, const char *event, bool is_detecting_era);

void process_reaped(Process *p, int keeper_status);
void process_on_start_timeout(Timer *timer);
void process_on_idle_timeout(Timer *timer);
void process_on_booted(Timer *timer);
void process_on_silence(Timer *timer);

/* process-output.c */

void process_on_output(Channel *c, Slice bytes);
/* Reads the remaining output, since an exit may be reported before the last reply is read. */
void process_drain_output(Process *p);

/* process-reports.c */

void process_on_lifeline(Channel *c, Slice bytes);

/* connect-channel.c. These do nothing unless the process is a mcp-relay-connect. */

void connect_channel_init(Process *p);
/* Stores the child's end of the socket pair in `theirs`. */
int connect_channel_open(Process *p, int *theirs);
void connect_channel_close(Process *p);

/* Both handle the pending messages; connect_channel_read_before() only if `line` is an error. */
void connect_channel_read(Process *p);
void connect_channel_read_before(Process *p, const Envelope *line);

/* process-package.c */

/*
 * Returns true if the package allows a start now. Ends the process if the install has failed, or
 * has outlasted startTimeout.
 */
bool process_has_package(Process *p, usec_t now);
int process_take_package(Process *p, LayerUse *use);

/* spares.c */

int spares_init(Spares *s);
void spares_clear(Spares *s);

/* Returns the oldest spare, or NULL if there is none or the tenant cannot use it. */
Process *spares_take(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner);

/* Call when a process that was no spare has first answered. */
static inline void spares_note_start_time(Spares *s, usec_t time) {
    s->fastest_start = MIN(s->fastest_start ?: time, time);
}

/* Stops the spares that the server's settings and its use no longer call for. */
void spares_trim(Spares *s);

/* Stops all spares, and has new ones started as soon as possible. */
void spares_renew(Spares *s);

bool spares_are_short(Spares *s);

/* Starts a spare at once. The caller must know that a slot is free. */
void spares_add(Spares *s);
Process *spares_newest(Spares *s);
void spares_on_booted(Timer *timer);

/* memory-watch.c */

int memory_watch_init(MemoryWatch *w);
/* Call at each launch. The watch ends by itself with the last process. */
void memory_watch_begin(MemoryWatch *w);
bool memory_watch_admits_start(Launcher *l);
bool memory_watch_admits_spare(Launcher *l);

/* data-lock.c */

/* Returns true if a process of the server has been launched on this person's directories. */
bool data_lock_is_in_use(const ServerProcesses *all, const Digest *person);

/*
 * Returns true if the process may start now. If an idle process holds its user's data, that process
 * is stopped. Ends `p` if it has waited longer than startTimeout.
 */
bool data_lock_is_free_for(Process *p, usec_t now);

/* launcher.c */

void launcher_pass(Task *task);

/* Returns the idle process that would be missed least, or NULL. */
Process *launcher_find_idle(Launcher *l);
/* `why` goes into the messages, in parentheses. */
void launcher_evict(Process *idle, const char *why);

#pragma once

#include "lib/base/channel.h"
#include "pool/process/layers.h"
#include "pool/process/server-processes.h"
#include "pool/process/start-history.h"
#include "pool/process/stderr-log.h"

typedef enum ProcessState {
    PROCESS_QUEUED,   /* waits for the launcher; its input is kept */
    PROCESS_STARTING, /* has not yet shown that it works */
    PROCESS_RUNNING,
    PROCESS_STOPPING,
} ProcessState;

/* The channel to a mcp-relay-connect: see contract/connect.h. */
typedef struct ConnectChannel {
    Watch watch;
    char *cause; /* of its failed start. Unlike a server's last words, it is fit for a client */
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
    bool is_spare, has_work, is_frozen;
    bool has_trial_dirs;
    bool is_stale;          /* see process_settle_layer() */
    unsigned pauses;        /* of PauseCause */
    bool has_served_others; /* than the user that it is charged to */
    SlotLoad load;
    pid_t pid;
    usec_t launched, executed, became_ready;
    TableEntry keeper;
    List launcher_node; /* in the queue, or among the idle */
    usec_t since;       /* it has been in that list */
    Timer timer;        /* for the start, and later for idleness */
    Timer silence;
    Timer boot;            /* runs while it holds a slot for starts */
    Buffer cleanup;        /* orders for a second keeper, should the first be killed */
    char **secret_rules;   /* that it was started with */
    Buffer unread_reports; /* the start of one */
    bool is_first_of_user;
    Package package;
    Layer *layer;
    Channel input, output, lifeline;
    ConnectChannel connect;
    LineReader reader;
    uint64_t frame_size; /* from a Content-Length header, of what is yet to come */
    bool is_in_frame;
    StderrLog errors;
};

/* Processes that are started ahead, and to which nothing has been written. */
typedef struct Spares {
    List all; /* the oldest first */
    unsigned count;
    Alarm rest; /* set while no new one is started, because the last one ended by itself */
    Backoff backoff;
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

struct Launcher {
    char *keeper_path;
    List servers;          /* of ServerProcesses */
    Table keepers;         /* of Process, by pid */
    Buffer other_children; /* of pid_t */
    List layers;
    Slots slots;
    int max_starts;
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

/* Under a login, a spare's user is not known yet. */
static inline bool spares_have_own_layers(const ServerConfig *config) {
    return config->has_auth && server_config_is_per_user(config);
}

/* slot-count.c: a process tells of each change in its life. */

/* Has the launcher look at its queue and at the spares again. */
void launcher_schedule(Launcher *l);

void slot_count_enqueue(Process *p);
void slot_count_note_change(Process *p);
void slot_count_note_idle(Process *p, bool idle);
void slot_count_release(Process *p);
void slot_count_forget_promises(Account *account);

/* `account` may be NULL. */
bool slot_count_user_is_full(const ServerProcesses *all, const Account *account);

/* process.c */

/* It is in no queue yet. */
int process_make(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                 Process **process);
void process_launch(Process *p);

/* Tells its owner. */
void process_end(Process *p, const CloseReason *reason);

/* Gives a spare its first real owner. */
void process_claim(Process *p, const Tenant *tenant, const ProcessOps *ops, void *owner);

/* `detail` is for the administrator alone. */
void process_fail_start(Process *p, Fault fault, const char *cause, const char *detail);
/* `event` continues the sentence "It ...". */
void process_lost(Process *p, int priority, const char *event);
void process_lost_with(Process *p, int priority, const char *event, bool is_detecting_era);
/* An exit is heard of in any order with the last output, which may hold a reply. */
void process_drain_output(Process *p);

void process_reaped(Process *p, int keeper_status);
void process_on_start_timeout(Timer *timer);
void process_on_idle_timeout(Timer *timer);
void process_on_booted(Timer *timer);
void process_on_silence(Timer *timer);

/* process-reports.c */

void process_on_lifeline(Channel *c, Slice bytes);

/* connect-channel.c. These do nothing for any other process. */

void connect_channel_init(Process *p);
/* Gives the end for the process in `theirs`. */
int connect_channel_open(Process *p, int *theirs);
void connect_channel_close(Process *p);

/* Takes what has come. The second does so if that line of its output is an error. */
void connect_channel_read(Process *p);
void connect_channel_read_before(Process *p, const Envelope *line);

/* process-package.c */

/* Whether it may start now. It ends one whose package is not going to be there in time. */
bool process_has_package(Process *p, usec_t now);
int process_take_package(Process *p, LayerUse *use);

/* spares.c */

int spares_init(Spares *s);
void spares_clear(Spares *s);

/* The oldest, or NULL if there is none that will do for the tenant. */
Process *spares_take(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner);

/* Stops all but that many. */
void spares_trim(Spares *s, unsigned keep);

/* Stops all, and has new ones started as soon as may be. */
void spares_renew(Spares *s);

bool spares_are_short(Spares *s);

/* Starts one at once, in a slot that is known to be free. */
void spares_add(Spares *s);
Process *spares_newest(Spares *s);
void spares_on_booted(Timer *timer);

/* data-lock.c */

/* Whether it may start now. If another process has its user's data, that one is asked to give way.
 */
bool data_lock_is_free_for(Process *p, usec_t now);

/* launcher.c */

void launcher_pass(Task *task);

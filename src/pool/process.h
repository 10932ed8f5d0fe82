/*
 * One server process under its keeper: its pipes and its life, but not what its lines mean.
 *
 * An owner has the process from process_new() until it calls process_stop(), as it must when it is
 * told `ended`. After that the process looks after itself, and keeps its slot until its whole tree
 * is gone.
 */
#pragma once

#include "base/channel.h"
#include "base/table.h"
#include "base/timer.h"
#include "pool/stderr-log.h"
#include "protocol/mcp/line-reader.h"

typedef struct Process Process;
typedef struct Account Account;

/* Whom a process runs for. A zeroed one stands for everyone. */
typedef struct Tenant {
    Account *account;
    char **env; /* on top of the server's */
} Tenant;

typedef enum ProcessState {
    PROCESS_QUEUED,   /* waits for the launcher; its input is kept */
    PROCESS_STARTING, /* has not yet shown that it works */
    PROCESS_RUNNING,
    PROCESS_STOPPING,
} ProcessState;

/* How much is lost if the process is stopped. */
typedef enum ProcessUse { USE_HANDSHAKE, USE_LISTS, USE_WORK } ProcessUse;

/* Why a process or a session ends, in words for a client. */
typedef struct Ending {
    const char *message;
    bool crashed; /* it was not the relay's wish */
    bool failed_start;
    bool at_limit; /* trying again later may work */
} Ending;

typedef struct ProcessOps {
    void (*executed)(void *owner); /* optional */
    /* Never for a blank line. The owner may stop the process. */
    void (*line)(void *owner, LineKind kind, LineReader *line);
    void (*ended)(void *owner, const Ending *ending);
} ProcessOps;

/* What a process adds to the counts of its server and of the pool. */
typedef struct Load {
    int used, starting, stopping;
    int untried;                 /* it may still be filling a package cache */
    int booting, booting_spares; /* it holds one of the slots for starts */
} Load;

struct Process {
    Server *server;
    List server_node;
    const ProcessOps *ops;
    void *owner;
    Tenant tenant;
    ProcessState state;
    ProcessUse use;
    bool has_worked; /* it got as far as PROCESS_RUNNING */
    bool is_spare;
    bool has_served_others; /* than the user that it is charged to */
    bool is_on_trial;       /* it has been sent what may make it exit, so that is no failed start */
    Load load;
    pid_t pid; /* the server's, not the keeper's; 0 until it is known */
    TableEntry keeper;
    List launcher_node; /* in the queue, or among the idle */
    usec_t since;       /* it has been in that list */
    Timer timer;        /* for the start, and later for idleness */
    Timer silence;
    Timer boot;     /* runs while it holds a slot for starts */
    Buffer cleanup; /* orders for a second keeper, should the first be killed */
    Channel input, output, lifeline;
    LineReader reader;
    StderrLog errors;
};

/* Queues a start. See launcher_look_for_room(). */
int process_new(Server *server, const Tenant *tenant, const ProcessOps *ops, void *owner,
                Process **process);

/* For the same owner, who is about to stop the old one and so to make room. */
int process_new_successor(const Process *old, Process **process);

/* Starts at once, in a slot that is known to be free. Its output is left unread. */
int process_new_spare(Server *server, const ProcessOps *ops, void *owner, Process **process);

/* Gives a spare its first real owner. */
void process_claim(Process *p, Account *account, const ProcessOps *ops, void *owner);

/* Begins the stop sequence. The owner hears no more. */
void process_stop(Process **process);

void process_write(Process *p, const Rope *line);

bool process_has_read_all(const Process *p);

/* How many times over its unread input fills the limit. From 1 on, it should get no more work. */
size_t process_congestion(const Process *p, size_t more_waiting);

/* Stops reading its output, so that it blocks. */
void process_pause(Process *p, bool paused);

/* The owner has seen that the start worked. */
void process_set_running(Process *p);

/* Each call with `idle` starts the idle time afresh. */
void process_set_idle(Process *p, bool idle);

/* Logs output that is not passed on. */
void process_log_line(Process *p, const char *why, const LineReader *line);

/* For the launcher. */
void process_launch(Process *p);
void process_end(Process *p, const Ending *ending);

/* For the pool. */
void process_reaped(Process *p, int keeper_status);
void process_on_start_timeout(Timer *timer);
void process_on_idle_timeout(Timer *timer);
void process_on_booted(Timer *timer);
void process_on_silence(Timer *timer);

/*
 * One server process under its keeper: its pipes and its life, but not what its lines mean.
 *
 * An owner has the process from process_new() until it calls process_stop(), as it must when it is
 * told `ended`. After that the process looks after itself, and keeps its slot until its whole tree
 * is gone.
 */
#pragma once

#include "lib/contract/connect.h"
#include "lib/mcp/line-reader.h"
#include "pool/core/server.h"

typedef struct Process Process;
typedef struct ServerProcesses ServerProcesses;

/* Whom a process runs for. A zeroed one stands for everyone. */
typedef struct Tenant {
    Account *account;
    char **env;    /* on top of the server's */
    Digest person; /* see Credentials */
    bool is_trial; /* it serves no client, and must not keep one from their data */
    Package
        candidate; /* for a trial of another than the server's own, which says nothing of that */
} Tenant;

/* How much is lost if the process is stopped. */
typedef enum ProcessUse { USE_HANDSHAKE, USE_LISTS, USE_WORK } ProcessUse;

typedef struct ProcessOps {
    /* Never for a blank line. The owner may stop the process. */
    void (*line)(void *owner, LineKind kind, LineReader *line);
    void (*ended)(void *owner, const CloseReason *reason);
    /* The rest are optional. This one gets CONNECT_FAULT and CONNECT_TOKEN_REFUSED. */
    void (*connect_event)(void *owner, const ConnectMessage *m);
    void (*executed)(void *owner);
    /* Whether it has been sent what may make it exit, so that an exit is no failed start. */
    bool (*is_detecting_era)(void *owner);
} ProcessOps;

/*
 * Queues a start. It fails, and logs that, if every process that could make room is at work: with
 * -EUSERS at the user's own cap, and otherwise with -EBUSY.
 */
int process_new(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                Process **process);

/* The same, but it takes the oldest spare if that will do for the tenant. */
int process_new_or_spare(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops,
                         void *owner, Process **process);

/* Stops it, and queues another for the same owner. On failure it stays as it was. */
int process_replace(Process **process);

/* Begins the stop sequence. The owner hears no more. */
void process_stop(Process **process);

/* Why process_new() has failed, in words for a client. */
const char *process_explain(int error);

/* The server's, not the keeper's; 0 until it is known. */
pid_t process_pid(const Process *p);

/* When it got its slot, and when it first answered. Each is now if that has not happened. */
typedef struct StartTimes {
    usec_t launched, ready;
} StartTimes;

StartTimes process_start_times(const Process *p);

/* Since its command was run. */
usec_t process_age(const Process *p);

/* NULL if it runs for everyone. */
const Account *process_account(const Process *p);

/* NULL unless it has one, with those ops. */
void *process_owner(const Process *p, const ProcessOps *ops);

/* Whether its user had no folders of this server before it. */
bool process_is_first_of_user(const Process *p);

bool process_is_queued(const Process *p);

/* NULL unless it has been started with one. */
const Package *process_package(const Process *p);

/* Whether that person must have one process at a time. */
bool server_keeps_files_of(const Server *server, const Digest *person);
/* Whether its user has no other, but for those that are stopping. */
bool process_is_alone(const Process *p);
/* Whether it has a layer, and that is empty. */
bool process_lacks_files(const Process *p);
/*
 * Once its layer has got its first file, the other processes that have it are stale: they may know
 * nothing of that file. So is this one, unless it is taken for the writer.
 */
void process_settle_layer(Process *p, bool is_writer);
bool process_is_stale(const Process *p);
/* NULL if it has none. A user's processes of one version have the same. */
const struct Layer *process_layer(const Process *p);

/* Hands its injector the present values for sandbox.secrets. `own_env` replaces its tenant's. */
void process_renew_keys(Process *p, char *const *own_env);

void process_write(Process *p, const Rope *line);

/* What waits in the pool to be written, and whether nothing waits in the pipe either. */
size_t process_unwritten(const Process *p);
bool process_has_read_all(const Process *p);

typedef enum PauseCause {
    PAUSE_FOR_CLIENT = 1,
    PAUSE_FOR_FAN_OUT = 2,
    PAUSE_FOR_SNAPSHOT = 4
} PauseCause;

/* Its output is not read while there is any cause, so that it blocks. */
void process_pause(Process *p, PauseCause cause, bool paused);

bool process_is_paused(const Process *p);

/* Whether it can write to the folder of its pool's Snapshot. */
bool process_is_in_snapshot(const Process *p);
bool process_is_stopping(const Process *p);
/* Has its keeper stop its whole tree, or let it go on. */
void process_freeze(Process *p, bool frozen);
/* Whether the keeper has done that. */
bool process_is_frozen(const Process *p);

/* The owner has seen that the start worked. */
void process_set_running(Process *p);

/* Or that it has not: the server has refused the relay's own handshake. */
void process_note_refusal(Process *p);

typedef enum Demand {
    DEMAND_NONE,      /* each call with this starts the idle time afresh */
    DEMAND_LISTENERS, /* it has no idle time, but gives way when room is needed */
    DEMAND_WORK,
} Demand;

void process_set_demand(Process *p, Demand demand);

/* It has answered a call that does work, so it does not crash on all of them. */
void process_note_answer(Process *p);

/* For a connect: a new OAuth token, or with NULL word that there will be none. */
void process_send_token(Process *p, const char *token);

/* Whether it is a connect that has not started, since its server asks for OAuth. */
bool process_wants_oauth(const Process *p);

/* For a connect, whose remote server has failed a call. That counts as a crash would. */
void process_note_lost_call(Process *p, Slice cause);

/* For one that runs, but answers nothing any more. Its owner is told that it has ended. */
void process_give_up(Process *p);

/* These two decide which process gives way when room is needed. */
void process_note_use(Process *p, ProcessUse use);
void process_note_user(Process *p, const Account *account);

/* Logs output that is not passed on. */
void process_log_line(Process *p, const char *why, const LineReader *line);
/* For output that is no message, and so may say why it is about to exit. */
void process_keep_line(Process *p, const LineReader *line);

/* Hides the configured secrets and its tenant's credentials in text that it has written. */
void process_mask_secrets(const Process *p, char *text, size_t size);

/* The last few lines of its standard error, and of text among its output, masked and escaped. */
Slice process_stderr_tail(const Process *p);

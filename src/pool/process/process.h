/*
 * One server process under its keeper: its pipes and its lifecycle, but not what its lines mean.
 *
 * The owner holds the process from process_new() until it calls process_stop(), which it must do
 * when its `ended` callback runs. After that the process frees itself, and keeps its slot until its
 * whole process tree is gone.
 */
#pragma once

#include "lib/contract/connect.h"
#include "lib/mcp/line-reader.h"
#include "pool/core/server.h"

typedef struct Process Process;
typedef struct ServerProcesses ServerProcesses;

/* Whom a process runs for. A zeroed Tenant means everyone. */
typedef struct Tenant {
    Account *account;
    char **env;    /* added to the server's environment */
    Digest person; /* see Credentials */
    bool is_trial; /* serves no client, and must not lock a client out of their data */
    /* A package on trial instead of the current one. A failure is not held against the server. */
    Package candidate;
    bool has_own_keys; /* a trial with some user's: what it writes must reach no other process */
} Tenant;

/* How much is lost if the process is stopped. */
typedef enum ProcessUse { USE_HANDSHAKE, USE_LISTS, USE_WORK } ProcessUse;

typedef struct ProcessOps {
    /* Never called for a blank line. The owner may stop the process. */
    void (*line)(void *owner, LineKind kind, LineReader *line);
    void (*ended)(void *owner, const CloseReason *reason);
    /* The rest are optional. connect_event gets all events but CONNECT_CANNOT_START. */
    void (*connect_event)(void *owner, const ConnectMessage *m);
    void (*executed)(void *owner);
    /* Returns true if era detection may make the server exit; that is then not a failed start. */
    bool (*is_detecting_era)(void *owner);
} ProcessOps;

/*
 * Queues a start. If every process that could make room is busy, logs that and fails: with -EUSERS
 * at the user's own limit, and otherwise with -EBUSY.
 */
int process_new(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                Process **process);

/* As process_new(), but takes the oldest spare if the tenant can use it. */
int process_new_or_spare(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops,
                         void *owner, Process **process);

/* Stops the process, and queues another for the same owner. On failure, nothing changes. */
int process_replace(Process **process);

/* Begins the stop sequence. The owner gets no more callbacks. */
void process_stop(Process **process);

/* Returns a message for a client that explains an error from process_new(). */
const char *process_explain(int error);

/* Returns the server's pid, not the keeper's; 0 until it is known. */
pid_t process_pid(const Process *p);
/* In bytes, with its children. `table` is from process_table_read(). */
uint64_t process_memory(const Process *p, Buffer *table);

/* When the process got its slot, and when it first answered; the current time if it has not yet. */
typedef struct StartTimes {
    usec_t launched, ready;
} StartTimes;

StartTimes process_start_times(const Process *p);

/* Returns the time since the server's command was executed. */
usec_t process_age(const Process *p);

/* Returns NULL if the process runs for everyone. */
const Account *process_account(const Process *p);

/* Returns NULL if the process is stopping, or if its owner has other ops. */
void *process_owner(const Process *p, const ProcessOps *ops);

/* Returns true if its user had no directories for this server before this process. */
bool process_is_first_of_user(const Process *p);

bool process_was_spare(const Process *p);
bool process_is_queued(const Process *p);

/* Returns true if it is queued for its package, its data or another's first start, not for room. */
bool process_waits_for_server(const Process *p);

/* Returns true if it has taken this long by itself. Waiting for room or a CPU does not count. */
bool process_has_overrun(const Process *p, usec_t time);

/* Returns NULL unless the process was started with an installed package. */
const Package *process_package(const Process *p);

/* Returns true if the server keeps files for the user, who then gets one process at a time. */
bool server_keeps_files_of(const Server *server, const Digest *person);
/* Returns true if its user has no other process of this server, except those that are stopping. */
bool process_is_alone(const Process *p);
/* Returns true if the process has a layer, and that layer is empty. */
bool process_lacks_files(const Process *p);
/*
 * Once the layer has its first file, marks the other processes that share it as stale: they may
 * know nothing of that file. `p` is marked too, unless `is_writer`.
 */
void process_settle_layer(Process *p, bool is_writer);
bool process_is_stale(const Process *p);
/* Returns NULL if it has no layer. A user's processes of one version share the same layer. */
const struct Layer *process_layer(const Process *p);

/* Sends the injector the current values for sandbox.secrets. `own_env` overrides the tenant's. */
void process_renew_keys(Process *p, char *const *own_env);

void process_write(Process *p, const Rope *line);

/* The bytes queued in the pool for its stdin; and whether both the queue and the pipe are empty. */
size_t process_unwritten(const Process *p);
bool process_has_read_all(const Process *p);

typedef enum PauseCause {
    PAUSE_FOR_CLIENT = 1,
    PAUSE_FOR_FAN_OUT = 2,
    PAUSE_FOR_SNAPSHOT = 4
} PauseCause;

/* While any cause is set, the process's stdout is not read, so its writes eventually block. */
void process_pause(Process *p, PauseCause cause, bool paused);

bool process_is_paused(const Process *p);

/* Returns true if the process can write to the directory of its pool's Snapshot. */
bool process_is_in_snapshot(const Process *p);
bool process_is_stopping(const Process *p);
/* Tells the keeper to freeze or thaw the whole process tree. */
void process_freeze(Process *p, bool frozen);
/* Returns true once the keeper has confirmed the freeze. */
bool process_is_frozen(const Process *p);

/* Called by the owner when it has seen that the start worked. */
void process_set_running(Process *p);

/* Called by the owner when the server has refused the relay's own handshake. */
void process_note_refusal(Process *p);

typedef enum Demand {
    DEMAND_NONE,      /* setting this restarts the idle timeout */
    DEMAND_LISTENERS, /* no idle timeout, but it can be evicted to make room */
    DEMAND_WORK,
} Demand;

void process_set_demand(Process *p, Demand demand);

/* Records that a call that does work was answered, so the server does not crash on every call. */
void process_note_answer(Process *p);

/* Sends a mcp-relay-connect a new OAuth token, or with NULL tells it that none will come. */
void process_send_token(Process *p, const char *token);

/* Returns true for a mcp-relay-connect that cannot start because its server asks for OAuth. */
bool process_wants_oauth(const Process *p);

/* Records that the remote server of a mcp-relay-connect has failed a call. Counts as a crash. */
void process_note_lost_call(Process *p, Slice cause);

/* Ends a process that runs but no longer answers. The owner's `ended` callback runs. */
void process_give_up(Process *p);

/* Both feed the choice of which process to evict when room is needed. */
void process_note_use(Process *p, ProcessUse use);
void process_note_user(Process *p, const Account *account);

/* Logs output that is not passed on. */
void process_log_line(Process *p, const char *why, const LineReader *line);
/* Adds output that is not a message to the stderr tail, since it may explain an exit. */
void process_keep_line(Process *p, const LineReader *line);

/* Masks the configured secrets and the tenant's credentials in text that the process wrote. */
void process_mask_secrets(const Process *p, char *text, size_t size);

/* Returns the last few lines of stderr and of non-JSON stdout, masked and escaped. */
Slice process_stderr_tail(const Process *p);

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/base/process-tree.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/variant-config.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"
#include "lib/mcp/mask.h"
#include "pool/core/secrets.h"
#include "pool/process/keeper-spawn.h"
#include "pool/process/process-private.h"
#include "pool/process/spare-dirs.h"

static void process_free(Process *p) {
    timer_stop(&p->boot);
    slot_count_release(p);
    buffer_clear(&p->cleanup);
    buffer_clear(&p->unread_reports);
    strv_clear(&p->secret_rules);
    layer_close(&p->layer);
    spare_dirs_discard(&p->spare_dirs);
    p->processes->launcher->memory.being_freed -= p->evicted_size;
    list_remove(&p->server_node);
    table_remove(&p->processes->launcher->keepers, &p->keeper);
    timer_stop(&p->timer);
    timer_stop(&p->silence);
    channel_close(&p->input);
    channel_close(&p->output);
    channel_close(&p->lifeline);
    connect_channel_close(p);
    stderr_log_close(&p->errors);
    mask_free(&p->mask);
    line_reader_clear(&p->reader);
    account_unref(&p->tenant.account);
    strv_clear(&p->tenant.env);
    free(p);
}

static void command_keeper(Process *p, KeeperCommand command) {
    queue_append(&p->lifeline.output, (Slice){&(char){(char)command}, 1});
    channel_flush(&p->lifeline);
}

void process_stop(Process **process) {
    Process *p = TAKE_PTR(*process);

    if (!p || p->state == PROCESS_STOPPING)
        return;
    if (p->state == PROCESS_QUEUED) {
        process_free(p);
        return;
    }

    p->state = PROCESS_STOPPING;
    timer_stop(&p->boot);
    slot_count_note_change(p);
    timer_stop(&p->timer);
    timer_stop(&p->silence);
    /* A stale process is killed: at EOF it might save its state over another process's files. */
    if (p->is_stale && channel_is_open(&p->lifeline))
        command_keeper(p, KEEPER_KILL);
    else
        channel_close(&p->input);
    channel_close(&p->lifeline);
    connect_channel_close(p);
    /* Its output is read to the end, or it would get SIGPIPE for what it still writes. */
    channel_pause(&p->output, false);
    channel_pause(&p->errors.channel, false);
}

void process_end(Process *p, const CloseReason *reason) {
    p->ops->ended(p->owner, reason);
}

static void note_failed_start(Process *p, Fault fault, const char *cause) {
    const AccessConfig *access = &process_server(p)->config.access;
    bool is_callers = fault != FAULT_EXEC && access_needs_caller(access);
    StartBlame blame = {fault, fault != FAULT_EXEC && p->tenant.env,
                        is_callers && p->tenant.account ? &p->tenant.account->key : NULL};

    if (process_is_candidate(p))
        return;
    /* A trial with no user's credentials, or with untested ones, says nothing about the server. */
    if (is_callers && p->tenant.is_trial)
        blame.fault = FAULT_NONE;
    start_history_note_failure(&p->processes->starts, process_server(p), cause, &blame);
}

void process_fail_start(Process *p, Fault fault, const char *cause, const char *detail) {
    bool is_candidate = process_is_candidate(p);

    server_log(process_server(p), is_candidate ? LOG_WARNING : LOG_ERR, ": %scannot start: %s%s",
               is_candidate ? "a version on trial " : "", cause, detail);
    note_failed_start(p, fault, cause);
    if (*detail) {
        AUTO_BUFFER Buffer line = {0};

        buffer_printf(&line, "%s%s", cause, detail);
        stderr_log_keep(&p->errors, buffer_slice(&line));
    }
    if (!is_candidate)
        stats_note_stderr_tail(&process_server(p)->stats, process_stderr_tail(p));
    process_end(p, &(CloseReason){.message = is_candidate ? cause : p->processes->starts.failure,
                                  .crashed = true,
                                  .failed_start = true,
                                  .has_not_run = fault == FAULT_EXEC});
}

static bool is_detecting_era(const Process *p) {
    return p->state != PROCESS_STOPPING && p->ops->is_detecting_era &&
           p->ops->is_detecting_era(p->owner);
}

static void note_last_error(const Process *p, const char *event) {
    char text[640];

    snprintf(text, sizeof text, "A process %s", event);
    stats_note_error(&process_server(p)->stats, text);
}

void process_lost_with(Process *p, int priority, const char *event, bool is_detecting_era) {
    char text[640];

    if (p->state == PROCESS_STOPPING)
        return;
    /* A spare that exits later may have its own idle timeout, so that is not a failed start. */
    if (p->state == PROCESS_STARTING && !is_detecting_era &&
        (!p->is_spare || timer_running(&p->boot))) {
        Slice cause = slice_of(p->connect.cause);

        snprintf(text, sizeof text, "%s%.*s", cause.data ? "" : "it ",
                 SLICE_ARGS(cause.data ? cause : slice_of(event)));
        process_fail_start(p, FAULT_START, text, "");
        return;
    }
    server_log(process_server(p), priority, "[%d] %s%s", (int)p->pid, event,
               is_detecting_era ? " after server/discover" : "");
    if (priority <= LOG_WARNING && !is_detecting_era && !process_is_candidate(p)) {
        note_last_error(p, event);
        stats_note_stderr_tail(&process_server(p)->stats, process_stderr_tail(p));
        if (p->has_work)
            start_history_note_crash(&p->processes->starts, process_server(p), event);
    }
    snprintf(text, sizeof text, "Connection closed: server \"%s\" %s",
             process_server(p)->config.name, event);
    process_end(p, &(CloseReason){.message = text, .crashed = priority <= LOG_WARNING});
}

void process_lost(Process *p, int priority, const char *event) {
    process_lost_with(p, priority, event, is_detecting_era(p));
}

static void process_expect_exit(Process *p) {
    if (p->state != PROCESS_STOPPING && !timer_running(&p->silence))
        timer_start(&p->silence, &p->processes->launcher->silent);
}

static void process_on_output_closed(Channel *c, int error) {
    process_expect_exit(CONTAINER_OF(c, Process, output));
}

static void process_on_input_closed(Channel *c, int error) {
    process_expect_exit(CONTAINER_OF(c, Process, input));
}

void process_on_silence(Timer *timer) {
    Process *p = CONTAINER_OF(timer, Process, silence);

    channel_drain(&p->lifeline);
    process_drain_output(p);
    process_lost(p, LOG_WARNING,
                 channel_is_open(&p->output) ? "closed its standard input"
                                             : "closed its standard output");
}

static void process_on_lifeline_closed(Channel *c, int error) {
    /* The keeper has ended, and process_reaped() will know how. */
}

/* The process keeps its slot meanwhile, so its leftovers are gone before the next one starts. */
static bool process_clean_up_for_keeper(Process *p) {
    Launcher *launcher = p->processes->launcher;
    pid_t keeper = keeper_spawn_cleanup(launcher->keeper_path, &p->cleanup);

    buffer_clear(&p->cleanup);
    if (keeper < 0) {
        server_log(process_server(p), LOG_ERR, "[%d] cannot be cleaned up after: %s", (int)p->pid,
                   strerror(-keeper));
        return false;
    }
    table_remove(&launcher->keepers, &p->keeper);
    table_insert(&launcher->keepers, &p->keeper, keeper);
    return true;
}

void process_reaped(Process *p, int keeper_status) {
    char event[128];
    ExitText text;

    channel_drain(&p->lifeline);
    process_drain_output(p);
    snprintf(event, sizeof event, "lost its keeper, which %s", exit_describe(keeper_status, &text));
    process_lost(p, LOG_ERR, event);
    if (!WIFSIGNALED(keeper_status) || p->cleanup.size == 0 || !process_clean_up_for_keeper(p))
        process_free(p);
}

static const ChannelOps input_ops = {.closed = process_on_input_closed};
static const ChannelOps output_ops = {.received = process_on_output,
                                      .closed = process_on_output_closed};
static const ChannelOps lifeline_ops = {.received = process_on_lifeline,
                                        .closed = process_on_lifeline_closed};

int process_make(ServerProcesses *all, const Tenant *tenant, const ProcessOps *ops, void *owner,
                 Process **process) {
    AUTO_STRV char **env = NULL, **secrets = NULL;
    bool fits = strv_extend(&env, tenant->env) == 0 && strv_extend(&secrets, tenant->env) == 0 &&
                strv_extend(&secrets, all->server->config.secrets) == 0;
    Process *p = fits ? malloc(sizeof *p) : NULL;

    if (!p)
        return -ENOMEM;

    *p = (Process){.processes = all,
                   .ops = ops,
                   .owner = owner,
                   .tenant = {account_ref(tenant->account), TAKE_PTR(env), tenant->person,
                              tenant->is_trial, tenant->candidate, tenant->has_own_keys}};
    list_init(&p->launcher_node);
    list_init(&p->server_node);
    list_append(&all->all, &p->server_node);
    timer_init(&p->timer);
    timer_init(&p->silence);
    timer_init(&p->boot);
    channel_init(&p->input, &input_ops);
    channel_init(&p->output, &output_ops);
    channel_init(&p->lifeline, &lifeline_ops);
    connect_channel_init(p);
    line_reader_init(&p->reader);
    stderr_log_init(&p->errors, &all->server->output, TAKE_PTR(secrets), &p->mask,
                    &all->server->config.mask.patterns);
    *process = p;
    return 0;
}

int process_replace(Process **process) {
    Process *old = *process;
    int r = process_make(old->processes, &old->tenant, old->ops, old->owner, process);

    if (r < 0)
        return r;
    (*process)->use = old->use;
    /* No need to look for room: the old process frees its slot. */
    slot_count_enqueue(*process);
    process_stop(&old);
    return 0;
}

static void note_dirs(Process *p, const ServerDirs *dirs) {
    if ((p->is_first_of_user = dirs->new_of_user) && p->tenant.account)
        server_log(process_server(p), LOG_INFO, ": the folders of %s are in %s",
                   p->tenant.account->user, dirs->new_of_user);
}

void process_claim(Process *p, const Tenant *tenant, const ProcessOps *ops, void *owner) {
    slot_count_release(p);
    p->tenant.account = account_ref(tenant->account);
    p->tenant.person = tenant->person;
    p->ops = ops;
    p->owner = owner;
    p->is_spare = false;
    p->was_spare = true;
    note_dirs(p, &p->spare_dirs);
    if (p->spare_dirs.home)
        keeper_spawn_update_cleanup(&p->cleanup, &p->spare_dirs);
    server_dirs_clear(&p->spare_dirs);
    timer_stop(&p->boot);
    timer_start(&p->timer, &p->processes->starting);
    process_pause(p, PAUSE_FOR_CLIENT, false);
    slot_count_note_change(p);
}

void process_on_booted(Timer *timer) {
    slot_count_note_change(CONTAINER_OF(timer, Process, boot));
}

void process_launch(Process *p) {
    Launcher *launcher = p->processes->launcher;
    CLEANUP(server_dirs_clear) ServerDirs dirs = {0};
    LayerUse layer = {.socket = -1};
    KeeperPipes pipes = {-1, -1, -1, -1};
    Variant variant;

    if (!variant_find(&process_server(p)->config, p->tenant.env, &variant)) {
        process_end(
            p, &(CloseReason){.message = "Connection closed: the server's settings have changed",
                              .at_limit = true});
        return;
    }

    const ServerConfig as_started = server_config_as(&process_server(p)->config, &variant),
                       *config = &as_started;
    bool has_spare_dirs = p->is_spare && config->sandbox.is_on && spares_have_own_dirs(config);
    DirsUse use = !p->has_trial_dirs       ? DIRS_TO_SERVE
                  : p->tenant.has_own_keys ? DIRS_FOR_ONE_TRIAL
                                           : DIRS_FOR_TRIALS;
    int r = has_spare_dirs ? server_dirs_make_for_spare(
                                 process_server(p), p->processes->spares.count == 1, &p->spare_dirs)
                           : server_dirs_make(process_server(p), &p->tenant.person, use, &dirs);

    p->spare_dirs.temporary = TAKE_PTR(dirs.temporary);
    if (r == 0)
        r = strv_extend(&p->secret_rules, process_server(p)->config.sandbox.secrets);
    if (r == 0)
        r = secrets_add_to_mask(&p->mask, config, p->tenant.env) ?: process_take_package(p, &layer);

    if (r < 0) {
        char cause[128];

        snprintf(cause, sizeof cause, "its folders: %s", strerror(-r));
        process_fail_start(p, FAULT_EXEC, cause, "");
        return;
    }
    note_dirs(p, &dirs);

    AUTO_CLOSE int channel = -1;
    pid_t keeper = connect_channel_open(p, &channel)
                       ?: keeper_spawn(launcher->keeper_path,
                                       &(Launch){process_server(p), config, p->tenant.env,
                                                 has_spare_dirs ? &p->spare_dirs : &dirs,
                                                 process_package(p), layer, channel},
                                       &pipes, &p->cleanup);
    fd_close(&layer.socket);
    if (keeper < 0) {
        process_fail_start(p, FAULT_EXEC, strerror(-keeper),
                           " (while starting " KEEPER_PROGRAM ")");
        return;
    }

    p->state = PROCESS_STARTING;
    p->launched = clock_now();
    process_server(p)->stats.starts++;
    timer_start(&p->boot, p->is_spare ? &launcher->booting_spares : &launcher->booting);
    slot_count_note_change(p);
    table_insert(&launcher->keepers, &p->keeper, keeper);
    if (!p->is_spare)
        timer_start(&p->timer, &p->processes->starting);
    channel_pause(&p->errors.channel, true);

    r = channel_open(&p->input, pipes.input);
    r = channel_open(&p->output, pipes.output) ?: r;
    r = channel_open(&p->errors.channel, pipes.errors) ?: r;
    r = channel_open(&p->lifeline, pipes.lifeline) ?: r;
    if (r < 0)
        process_fail_start(p, FAULT_EXEC, strerror(-r), " (while watching its pipes)");
}

void process_on_start_timeout(Timer *timer) {
    Process *p = CONTAINER_OF(timer, Process, timer);
    char event[80];

    snprintf(event, sizeof event, "did not answer within %g s (startTimeout)",
             usec_to_seconds(process_server(p)->config.start_timeout));
    /* Era detection cannot be why it is silent if it has not even read the request. */
    process_lost_with(p, LOG_WARNING, event, is_detecting_era(p) && process_has_read_all(p));
}

void process_on_idle_timeout(Timer *timer) {
    Process *p = CONTAINER_OF(timer, Process, timer);
    const ServerProcesses *all = p->processes;
    bool early = p->use != USE_WORK && all->idle_after_lists.duration != all->idle.duration;

    process_lost(p, LOG_INFO,
                 early ? "was stopped after listOnlyTimeout" : "was stopped after idleTimeout");
}

void process_set_running(Process *p) {
    if (p->state != PROCESS_STARTING)
        return;
    p->state = PROCESS_RUNNING;
    p->has_worked = true;
    p->became_ready = clock_now();
    timer_stop(&p->timer);
    timer_stop(&p->boot);
    if (!process_is_candidate(p)) {
        if (!p->was_spare)
            spares_note_start_time(&p->processes->spares, p->became_ready - p->launched);
        start_history_note_success(&p->processes->starts);
        health_note_success(&process_server(p)->health, FAULT_EXEC | FAULT_START);
    }
    slot_count_note_change(p);
}

void process_note_refusal(Process *p) {
    StartHistory *starts = &p->processes->starts;

    /* A server that has worked for others is not to blame. */
    if (starts->proven)
        process_set_running(p);
    else
        note_failed_start(p, FAULT_START, "it refused to initialize");
}

void process_note_answer(Process *p) {
    start_history_note_answer(&p->processes->starts);
    health_note_success(&process_server(p)->health, FAULT_CALLS);
}

void process_note_lost_call(Process *p, Slice cause) {
    char event[600];

    snprintf(event, sizeof event, "has had no answer from %.*s", SLICE_ARGS(cause));
    note_last_error(p, event);
    start_history_note_crash(&p->processes->starts, process_server(p), event);
}

void process_give_up(Process *p) {
    const char *event = "has stopped answering, and is replaced";

    /* Counted as a crash here and again in process_lost(): enough to mark the server failing. */
    start_history_note_crash(&p->processes->starts, process_server(p), event);
    p->has_work = true;
    process_lost(p, LOG_WARNING, event);
}

bool process_is_paused(const Process *p) {
    return p->pauses != 0;
}

void process_note_use(Process *p, ProcessUse use) {
    p->use = MAX(p->use, use);
}

void process_note_user(Process *p, const Account *account) {
    p->has_served_others |= account != p->tenant.account;
}

void process_set_demand(Process *p, Demand demand) {
    p->has_work = demand == DEMAND_WORK;
    if (p->state != PROCESS_RUNNING)
        return;
    if (demand == DEMAND_NONE)
        timer_start(&p->timer,
                    p->use != USE_WORK ? &p->processes->idle_after_lists : &p->processes->idle);
    else
        timer_stop(&p->timer);
    /* What a broadcast process is doing cannot be seen from here. */
    slot_count_note_idle(p, demand != DEMAND_WORK && !server_is_broadcast(process_server(p)));
}

void process_write(Process *p, const Rope *line) {
    if (p->state != PROCESS_QUEUED && !channel_is_open(&p->input))
        return;
    queue_append_rope(&p->input.output, line, 0, line->size);
    queue_append(&p->input.output, SLICE("\n"));
    channel_flush(&p->input);
}

bool process_has_read_all(const Process *p) {
    int unread;

    return channel_is_open(&p->input) && p->input.output.size == 0 &&
           ioctl(p->input.watch.fd, FIONREAD, &unread) == 0 && unread == 0;
}

size_t process_unwritten(const Process *p) {
    return p->input.output.size;
}

void process_pause(Process *p, PauseCause cause, bool paused) {
    p->pauses = paused ? p->pauses | cause : p->pauses & ~cause;
    channel_pause(&p->output, p->pauses != 0);
}

bool process_is_stopping(const Process *p) {
    return p->state == PROCESS_STOPPING;
}

void process_freeze(Process *p, bool frozen) {
    if (frozen == !!(p->pauses & PAUSE_FOR_SNAPSHOT) || !channel_is_open(&p->lifeline))
        return;
    p->is_frozen = false;
    process_pause(p, PAUSE_FOR_SNAPSHOT, frozen);
    command_keeper(p, frozen ? KEEPER_FREEZE : KEEPER_THAW);
}

bool process_is_frozen(const Process *p) {
    return p->is_frozen;
}

uint64_t process_memory(const Process *p, Buffer *table) {
    return p->state == PROCESS_QUEUED ? 0 : process_table_memory_below(table, (pid_t)p->keeper.key);
}

pid_t process_pid(const Process *p) {
    return p->pid;
}

StartTimes process_start_times(const Process *p) {
    return (StartTimes){p->launched ?: clock_now(), p->became_ready ?: clock_now()};
}

usec_t process_age(const Process *p) {
    return p->executed > 0 ? clock_now() - p->executed : 0;
}

bool process_was_spare(const Process *p) {
    return p->was_spare;
}

bool process_is_first_of_user(const Process *p) {
    return p->is_first_of_user;
}

bool process_waits_for_server(const Process *p) {
    return p->state == PROCESS_QUEUED && p->waits_for_server;
}

bool process_has_overrun(const Process *p, usec_t time) {
    if (p->state == PROCESS_QUEUED)
        return p->waits_for_server && clock_now() - p->since >= time;

    usec_t age = clock_now() - p->launched;
    return age >= time && (p->pid == 0 || age >= time + process_run_delay(p->pid));
}

bool process_is_queued(const Process *p) {
    return p->state == PROCESS_QUEUED;
}

const Account *process_account(const Process *p) {
    return p->tenant.account;
}

void *process_owner(const Process *p, const ProcessOps *ops) {
    return p->ops == ops && p->state != PROCESS_STOPPING ? p->owner : NULL;
}

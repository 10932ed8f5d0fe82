#include "install/step.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/config/package-variables.h"
#include "lib/contract/egress.h"
#include "lib/contract/keeper.h"
#include "lib/sandbox/keeper-start.h"
#include "lib/sandbox/program.h"
#include "lib/sandbox/system-files.h"

#define INSTALL_TIME (30 * MINUTE_SECONDS * SECOND)
#define PROGRESS_INTERVAL (2 * SECOND)
#define OUTPUT_MAX (16 * MIB)
#define ERRORS_KEPT (16 * KIB)
#define LINE_SIZE_MAX (4 * KIB)
#define CAUSE_SIZE 450
#define TAIL_SIZE 1800

typedef struct Running {
    InstallTask *task;
    const InstallStep *step;
    KeeperPipes pipes;
    Buffer line; /* the incomplete line of standard error */
    unsigned n_requests;
    Buffer reports;     /* what is unread of the lifeline */
    KeeperReport end;   /* zeroed until the command has ended */
    HostReport refused; /* the latest connection that the egress has refused */
} Running;

static void running_clear(Running *r) {
    fd_close(&r->pipes.input);
    fd_close(&r->pipes.output);
    fd_close(&r->pipes.errors);
    fd_close(&r->pipes.lifeline);
    buffer_clear(&r->line);
    buffer_clear(&r->reports);
}

static int add_programs(const InstallTask *t, const InstallStep *step, char ***read) {
    char *programs[] = {t->installer, step->argv[0], "git", t->spec.python};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTSOF(programs); i++)
        if (programs[i] && !path_is_within(programs[i], SANDBOX_PACKAGE))
            r = program_list_files(&(Program){(char *[]){programs[i], NULL}, t->env, "/"}, read);
    return r;
}

static int orders_fill(KeeperOrders *o, const InstallTask *t, const InstallStep *step) {
    AUTO_FREE char *cache = step->has_cache ? path_join(t->draft, CACHE_DIR) : strdup("/tmp");
    AUTO_BUFFER Buffer npm = {0}, uv = {0};
    SandboxOrders *s = &o->sandbox;

    *o = (KeeperOrders){.stop_timeout = 100 * MSEC,
                        .cwd = strdup(SANDBOX_PACKAGE),
                        .is_filtered = true,
                        .sandbox = {.scratch = path_join(t->draft, "scratch"),
                                    .package = strdup(t->files),
                                    .package_access = PACKAGE_WRITABLE}};
    path_find_command(SANDBOX_TOOL, getenv("PATH"), NULL, &s->tool);
    buffer_printf(&npm, "npm_config_cache=%s/npm", cache ?: "");
    buffer_printf(&uv, "UV_CACHE_DIR=%s/uv", cache ?: "");
    if (!cache || !o->cwd || !s->scratch || !s->package || npm.failed || uv.failed ||
        !jtree_get_strv(t->order, "hidden", &s->hidden))
        return -ENOMEM;
    return strv_extend(&o->argv, step->argv) ?: strv_extend(&o->argv, step->more)
        ?: strv_extend(&o->env, t->env) ?: strv_env_put(&o->env, npm.data)
        ?: strv_env_put(&o->env, uv.data) ?: strv_extend(&s->hidden, package_settings_files)
        ?: t->trust == TRUST_CODE ? strv_push(&s->hidden, SLICE("/etc/gitconfig")) : 0;
}

static pid_t start(Running *r) {
    const InstallTask *t = r->task;
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    AUTO_FREE char *cache = path_join(t->draft, CACHE_DIR);
    AUTO_BUFFER Buffer text = {0};
    int error = !cache ? -ENOMEM
                       : orders_fill(&orders, t, r->step) ?: path_make_dirs(cache)
                         ?: strv_extend(&orders.sandbox.read, t->read)
                         ?: add_programs(t, r->step, &orders.sandbox.read);

    if (error == 0 && t->trust == TRUST_CODE)
        error = strv_env_put(&orders.env, "GIT_CONFIG_NOSYSTEM=1");
    if (error == 0 && jtree_get_bool(t->order, "isConfined")) {
        orders.sandbox.network = NETWORK_PUBLIC;
        error = strv_extend(&orders.sandbox.hosts, t->hosts)
                    ?: proxy_variables_encode(orders.env, &(bool){false});
    }
    if (error == 0 && r->step->has_cache)
        error = strv_push(&orders.sandbox.own, slice_of(cache));
    keeper_orders_write(&text, &orders, "");
    return error ?: keeper_start(&(KeeperStart){t->keeper, "install", &text, -1}, &r->pipes);
}

static void take_error_line(Running *r) {
    const char *line = buffer_string(&r->line);
    Buffer *errors = &r->task->errors;

    if (MATCHES_ANY(line, "npm http fetch *", "npm http cache *") && !strstr(line, "failed with"))
        r->n_requests++;
    else if (slice_trim(slice_of(line)).size > 0)
        buffer_printf(errors, "%s\n", line);
    if (errors->size > 2 * ERRORS_KEPT) {
        memmove(errors->data, errors->data + errors->size - ERRORS_KEPT, ERRORS_KEPT + 1);
        errors->size = ERRORS_KEPT;
    }
    buffer_reset(&r->line);
}

static void take_errors(Running *r, Slice bytes) {
    for (Slice part; bytes.size > 0;) {
        bool is_whole = slice_split(&bytes, '\n', &part);

        buffer_append(&r->line, slice_head(part, LINE_SIZE_MAX - r->line.size));
        if (is_whole)
            take_error_line(r);
    }
}

/* Closes the descriptor at end of file, or on an error. */
static Slice read_from(int *fd, char *bytes, size_t capacity) {
    ssize_t size = *fd < 0 ? 0 : read(*fd, bytes, capacity);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_close(fd);
    return (Slice){bytes, (size_t)MAX(size, 0)};
}

static void take_reports(Running *r, Slice bytes) {
    AUTO_BUFFER Buffer all = r->reports;
    KeeperReport report;
    HostReport host;

    buffer_append(&all, bytes);

    Slice rest = buffer_slice(&all);
    while (keeper_report_take(&rest, &report, &host))
        if (report.event != KEEPER_HOST)
            r->end = report.event > KEEPER_STARTED && r->end.event == 0 ? report : r->end;
        else if (host.verdict == HOST_PRIVATE || host.verdict == HOST_OWN)
            r->refused = host;
    r->reports = (Buffer){0};
    buffer_append(&r->reports, rest);
}

static void read_all_pipes(Running *r) {
    Buffer *output = &r->task->output;
    char bytes[16 * KIB];

    buffer_append(output, slice_head(read_from(&r->pipes.output, bytes, sizeof bytes),
                                     OUTPUT_MAX - output->size));
    take_errors(r, read_from(&r->pipes.errors, bytes, sizeof bytes));
    take_reports(r, read_from(&r->pipes.lifeline, bytes, sizeof bytes));
}

static void tell_progress(const Running *r, usec_t now) {
    uint64_t seconds = (now - r->task->began) / SECOND;

    if (r->n_requests > 0)
        install_task_tell_progress(r->task, "%s (%" PRIu64 " s, %u requests)", r->step->label,
                                   seconds, r->n_requests);
    else
        install_task_tell_progress(r->task, "%s (%" PRIu64 " s)", r->step->label, seconds);
}

/* Reads until the keeper is gone. Returns false on timeout, or if the pool has stopped waiting. */
static bool follow(Running *r) {
    usec_t next_progress = 0;

    while (r->pipes.errors >= 0 || r->pipes.output >= 0 || r->pipes.lifeline >= 0) {
        struct pollfd fds[] = {{r->pipes.output, POLLIN},
                               {r->pipes.errors, POLLIN},
                               {r->pipes.lifeline, POLLIN},
                               {STDOUT_FILENO, 0}};
        usec_t now = clock_now();

        if (now - r->task->began > INSTALL_TIME)
            return install_task_fail(r->task, "it has not finished in %ld minutes",
                                     (long)(INSTALL_TIME / SECOND / MINUTE_SECONDS));
        if (now >= next_progress) {
            tell_progress(r, now);
            next_progress = now + PROGRESS_INTERVAL;
        }
        poll(fds, ELEMENTSOF(fds), clock_msec_until(next_progress));
        if (fds[3].revents)
            return install_task_fail(r->task, "nobody waits for it any more");
        read_all_pipes(r);
    }
    take_error_line(r);
    return true;
}

/* npm's errors have a prefix, and end with advice on its own logs. */
static void write_cause(Buffer *out, const char *text_of_errors) {
    bool is_npms = strstr(text_of_errors, "npm error") || strstr(text_of_errors, "npm ERR!");
    Slice errors = {text_of_errors, strlen(text_of_errors)};

    if (!is_npms)
        errors = slice_skip(errors, errors.size - MIN(errors.size, 2 * CAUSE_SIZE));
    for (Slice line; slice_split(&errors, '\n', &line) && out->size < CAUSE_SIZE;) {
        if (is_npms && !slice_eat(&line, SLICE("npm error")) &&
            !slice_eat(&line, SLICE("npm ERR!")))
            continue;

        AUTO_FREE char *text = slice_dup(slice_trim(line));
        if (text && *text &&
            !MATCHES_ANY(text, "*complete log*", "Log files*", "*--logs-*", "path /*", "at *",
                         "404", "errno *", "syscall *", "command failed", "Using *Python*",
                         "warning: Requirements file *"))
            buffer_printf(out, "%s%s", out->size > 0 ? "; " : "", text);
    }
}

static bool explain(Running *r) {
    InstallTask *t = r->task;
    const char *program = basename(r->step->argv[0]);
    AUTO_BUFFER Buffer cause = {0};
    ExitText text;

    install_task_redact(t, &t->errors);
    write_cause(&cause, buffer_string(&t->errors));
    jtree_put_bytes(
        t->result, "output",
        slice_skip(buffer_slice(&t->errors), t->errors.size - MIN(t->errors.size, TAIL_SIZE)));
    if (r->end.event == KEEPER_BAD_COMMAND)
        return install_task_fail(t, "%s cannot be run: %s", program, strerror(r->end.value));
    if (r->end.event != KEEPER_EXITED)
        return install_task_fail(t, "its sandbox cannot be built: %s", buffer_string(&cause));
    if (r->refused.verdict != HOST_ALLOWED)
        return install_task_fail(t, "%s %s, and was refused %.255s, which is not public: %.*s",
                                 program, exit_describe(r->end.value, &text),
                                 host_report_host(&r->refused, &(IpText){0}), CAUSE_SIZE,
                                 buffer_string(&cause));
    return install_task_fail(t, "%s %s: %.*s", program, exit_describe(r->end.value, &text),
                             CAUSE_SIZE, buffer_string(&cause));
}

bool step_run(InstallTask *t, const InstallStep *step) {
    CLEANUP(running_clear) Running r = {t, step, {-1, -1, -1, -1}};

    buffer_reset(&t->output);
    buffer_reset(&t->errors);

    pid_t keeper = start(&r);
    if (keeper < 0)
        return install_task_fail(t, "cannot start " KEEPER_PROGRAM ": %s", strerror(-keeper));
    fd_close(&r.pipes.input);

    bool has_ended = follow(&r);
    running_clear(&r);
    TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));
    if (!has_ended)
        return false;
    if (r.end.event != KEEPER_EXITED || r.end.value != 0)
        return explain(&r);
    json_object_object_del(t->result, "error");
    json_object_object_del(t->result, "output");
    return true;
}

#include "pool/package/install-job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/channel.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "lib/config/package-variables.h"
#include "pool/process/sandbox-orders.h"

#define INSTALLS_AT_ONCE 4
#define LOG_INTERVAL (10 * SECOND)

struct InstallJob {
    InstallJobs *jobs;
    List node;
    json_object *order, *result;
    InstallJobDone done;
    void *owner;
    InstallJob **handle;
    Channel output;
    Buffer line;
    char progress[128];
    usec_t logged;
};

static bool is_a(const InstallJob *job, const char *action) {
    return strcmp(jtree_get_string(job->order, "action"), action) == 0;
}

static const char *server_of(const InstallJob *job) {
    return jtree_get_string(job->order, "server");
}

/* mcp-relay-install exits when its output is closed. */
void install_job_cancel(InstallJob **handle) {
    InstallJob *job = TAKE_PTR(*handle);

    if (!job)
        return;
    list_remove(&job->node);
    task_run_next_turn(&job->jobs->start);
    channel_close(&job->output);
    buffer_clear(&job->line);
    jtree_unref(&job->order);
    jtree_unref(&job->result);
    free(job);
}

static void finish(InstallJob *job, const char *failure) {
    AUTO_JTREE json_object *result = TAKE_PTR(job->result);
    InstallJobDone done = job->done;
    void *owner = job->owner;

    if (!result && (result = json_object_new_object()))
        jtree_put_text(result, "error", slice_of(failure));
    install_job_cancel(job->handle);
    done(owner, result);
}

static void note_progress(InstallJob *job, const char *progress) {
    snprintf(job->progress, sizeof job->progress, "%s", progress);
    if (!is_a(job, "install") || clock_now() - job->logged < LOG_INTERVAL)
        return;
    job->logged = clock_now();
    log_info("%s is being installed: %s", server_of(job), progress);
}

static void on_output(Channel *c, Slice bytes) {
    InstallJob *job = CONTAINER_OF(c, InstallJob, output);

    for (Slice part; bytes.size > 0;) {
        bool is_whole = slice_split(&bytes, '\n', &part);

        buffer_append(&job->line, part);
        if (!is_whole)
            break;

        AUTO_JTREE json_object *line = jtree_parse(buffer_slice(&job->line));
        buffer_reset(&job->line);
        if (jtree_get_bytes(line, "progress").data)
            note_progress(job, jtree_get_string(line, "progress"));
        else if (!job->result)
            job->result = TAKE_PTR(line);
    }
}

static void on_closed(Channel *c, int error) {
    finish(CONTAINER_OF(c, InstallJob, output), INSTALL_PROGRAM " has ended with no result");
}

static int launch(InstallJob *job) {
    AUTO_FREE char *program = NULL;
    AUTO_BUFFER Buffer text = {0};
    int ends[2], r = path_find_program(INSTALL_PROGRAM, &program);

    jtree_write(&text, job->order);

    AUTO_CLOSE int input = r < 0 ? r : spawn_make_input(&text);
    if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return input < 0 ? input : -errno;

    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t pid =
        fcntl(ours, F_SETFL, O_NONBLOCK) < 0
            ? -errno
            : spawn(&(Spawn){.path = program,
                             .argv = (char *[]){INSTALL_PROGRAM, (char *)server_of(job), NULL},
                             .env = environ,
                             .fds = {input, theirs, STDERR_FILENO},
                             .n_fds = 3});
    job->logged = clock_now();
    return pid < 0 ? pid
                   : launcher_track_child(job->jobs->launcher, pid)
                         ?: channel_open(&job->output, fd_take(&ours));
}

/* A sweep would delete a new package as an old one. Routine update checks run one at a time. */
static bool has_to_wait(const InstallJob *job) {
    bool is_routine = jtree_get_bool(job->order, "isRoutine");
    unsigned n_running = 0;

    LIST_FOREACH(InstallJob, other, &job->jobs->all, node) {
        if (other != job && is_a(other, "sweep") && !is_a(job, "sweep") &&
            strcmp(server_of(other), server_of(job)) == 0)
            return true;
        n_running += channel_is_open(&other->output) &&
                     jtree_get_bool(other->order, "isRoutine") == is_routine;
    }
    return n_running >= (is_routine ? 1 : INSTALLS_AT_ONCE);
}

static void start_next(Task *task) {
    InstallJobs *jobs = CONTAINER_OF(task, InstallJobs, start);

    LIST_FOREACH(InstallJob, job, &jobs->all, node)
        if (!channel_is_open(&job->output) && !has_to_wait(job)) {
            int r = launch(job);

            task_run_next_turn(task);
            if (r < 0)
                finish(job, strerror(-r));
            return;
        }
}

int install_job_start(InstallJobs *jobs, json_object *order, InstallJobDone done, void *owner,
                      InstallJob **handle) {
    static const ChannelOps ops = {.received = on_output, .closed = on_closed};
    InstallJob *job = order ? malloc(sizeof *job) : NULL;

    if (!job) {
        json_object_put(order);
        return -ENOMEM;
    }
    *job = (InstallJob){.jobs = jobs,
                        .order = order,
                        .done = done,
                        .owner = owner,
                        .handle = handle,
                        .progress = "waiting for its turn"};
    channel_init(&job->output, &ops);
    list_init(&job->node);
    list_append(&jobs->all, &job->node);
    task_run_next_turn(&jobs->start);
    *handle = job;
    return 0;
}

const char *install_job_progress(const InstallJob *job) {
    return job->progress;
}

bool install_job_has_order(const InstallJob *job, json_object *order) {
    return job && json_object_equal(job->order, order);
}

void install_jobs_init(InstallJobs *jobs, Pool *pool, Launcher *launcher) {
    *jobs = (InstallJobs){pool, launcher};
    list_init(&jobs->all);
    task_init(&jobs->start, start_next);
}

void install_jobs_clear(InstallJobs *jobs) {
    task_cancel(&jobs->start);
}

bool install_jobs_concern(const InstallJobs *jobs, const char *server) {
    LIST_FOREACH(InstallJob, job, &jobs->all, node)
        if (strcmp(server_of(job), server) == 0)
            return true;
    return false;
}

json_object *install_order_new_bare(const Pool *pool, const char *server, const char *action) {
    AUTO_JTREE json_object *order = json_object_new_object();
    AUTO_FREE char *dir =
        pool->dirs.installs ? data_path(pool->dirs.installs, server, DATA_INSTALLS) : NULL;

    return dir && jtree_put_bytes(order, "action", slice_of(action)) &&
                   jtree_put_bytes(order, "server", slice_of(server)) &&
                   jtree_put_bytes(order, "folder", slice_of(dir))
               ? TAKE_PTR(order)
               : NULL;
}

/* Skips words with a keeper mark, since those get their value only when a process starts. */
static bool put_fixed(json_object *order, const char *key, char *const *words, size_t limit) {
    json_object *list = jtree_add_array(order, key);
    bool ok = list;

    for (size_t i = 0; ok && words && words[i] && i < limit; i++)
        ok = strchr(words[i], KEEPER_MARK_ID[0]) ||
             jtree_append(list, json_object_new_string(words[i]));
    return ok;
}

/* An installer takes paths and hosts from variables, so it gets none that an adder can choose. */
static bool put_variables(json_object *order, const ServerConfig *config) {
    if (!config->added_by)
        return put_fixed(order, "env", config->env, SIZE_MAX) &&
               put_fixed(order, "secrets", config->secrets, SIZE_MAX);

    json_object *env = jtree_add_array(order, "env");
    for (char **variable = config->env; variable && *variable; variable++)
        if (MATCHES_ANY(*variable, "PATH=*") || package_variable_skips_download(*variable))
            jtree_append(env, json_object_new_string(*variable));
    return jtree_put_bool(order, "isConfined", true);
}

json_object *install_order_new(const Pool *pool, const ServerConfig *config, const char *action) {
    AUTO_JTREE json_object *order = install_order_new_bare(pool, config->name, action);
    AUTO_STRV char **hidden = NULL;

    if (config->has_cwd)
        jtree_put_bytes(order, "cwd", slice_of(config->cwd));
    /* An installed pool's HOME is not passed: it is the home of its unsandboxed servers. */
    if (!pool->is_installed)
        jtree_put_bytes(order, "home", slice_of(getenv("HOME")));
    return sandbox_list_hidden(&pool->dirs, &hidden) == 0 &&
                   jtree_put_strv(order, "hidden", hidden) &&
                   jtree_put_strv(order, "read", config->sandbox.read) &&
                   put_fixed(order, "argv", config->argv, config->package.n_words) &&
                   put_variables(order, config)
               ? TAKE_PTR(order)
               : NULL;
}

#include <errno.h>
#include <signal.h>

#include "lib/base/listener.h"
#include "lib/contract/keeper.h"
#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"
#include "pool-servers.h"
#include "pool/process/keeper-spawn.h"

#define PUPPETS_MAX 8
#define JOBS_MAX 16

#define OFFERS \
    "\"capabilities\":{\"logging\":{},\"tools\":{\"listChanged\":true}," \
    "\"resources\":{\"subscribe\":true}}"
#define QUESTION "\"method\":\"elicitation/create\",\"params\":{\"user\":%d,\"message\":\"?\"}"

/* A request that the server has read, and has neither answered nor been told to drop. */
typedef struct Job {
    long id;
    Method method;
    int tracked;
} Job;

typedef struct Puppet {
    pid_t keeper; /* 0 for a free place */
    bool has_reported, is_gone, is_modern;
    int keeper_status;
    Wire *input, *output, *errors, *lifeline;
    Job jobs[JOBS_MAX], answered;
    unsigned n_jobs, n_questions;
} Puppet;

static Puppet puppets[PUPPETS_MAX];
static Habits habits;
static pid_t last_pid;
static bool next_start_fails, has_flooded;

#define SAY(puppet, format, ...) \
    buffer_printf(&(puppet)->output->to_daemon, "{\"jsonrpc\":\"2.0\"," format "}\n", ##__VA_ARGS__)

void servers_reset(Habits new_habits) {
    memset(puppets, 0, sizeof puppets);
    habits = new_habits;
    last_pid = 100;
    next_start_fails = has_flooded = false;
}

static void report(Puppet *p, KeeperEvent event, int value) {
    buffer_append(&p->lifeline->to_daemon,
                  (Slice){(char *)&(KeeperReport){event, value}, sizeof(KeeperReport)});
}

pid_t keeper_spawn(const char *program, const Launch *launch, KeeperPipes *pipes, Buffer *cleanup) {
    Puppet *p = puppets;
    bool fails = next_start_fails;

    next_start_fails = false;
    while (p->keeper != 0)
        assert(++p < puppets + PUPPETS_MAX);
    *p = (Puppet){0};
    *pipes = (KeeperPipes){wire_new(&p->input), wire_new(&p->output), wire_new(&p->errors),
                           wire_new(&p->lifeline)};
    if (fails || pipes->lifeline < 0)
        return -EAGAIN;
    return p->keeper = ++last_pid;
}

/* There is no mcp-relay-telemetry. */
int socket_connect_unix(const char *path) {
    return -ENOENT;
}

pid_t keeper_spawn_cleanup(const char *program, const Buffer *cleanup) {
    abort();
}

void keeper_spawn_update_cleanup(Buffer *cleanup, const ServerDirs *dirs) {
    abort();
}

unsigned servers_alive(void) {
    unsigned n = 0;

    for (Puppet *p = puppets; p < puppets + PUPPETS_MAX; p++)
        n += p->keeper != 0;
    return n;
}

WRAP(pid_t, waitpid, (pid_t wanted, int *status, int options)) {
    for (Puppet *p = puppets; p < puppets + PUPPETS_MAX; p++)
        if (p->keeper != 0 && p->is_gone) {
            pid_t keeper = p->keeper;

            *status = p->keeper_status;
            p->keeper = 0;
            return keeper;
        }
    return 0;
}

void servers_finish_stopping(void) {
    bool any = false;

    for (Puppet *p = puppets; p < puppets + PUPPETS_MAX; p++)
        any |= p->keeper != 0 && (p->is_gone |= !p->lifeline->channel);
    if (any)
        world_signal(SIGCHLD);
}

static Job take_job(Puppet *p, Job *job) {
    p->answered = *job;
    *job = p->jobs[--p->n_jobs];
    return p->answered;
}

static void refuse(Puppet *p, Job job, int code) {
    SAY(p, "\"id\":%ld,\"error\":{\"code\":%d,\"message\":\"no\",\"data\":{\"for\":%d}}", job.id,
        code, job.tracked);
}

static void answer(Puppet *p, Job job) {
    if (job.method == METHOD_INITIALIZE && habits.speaks_legacy) {
        p->is_modern = false;
        SAY(p, "\"id\":%ld,\"result\":{\"protocolVersion\":\"2025-11-25\"," OFFERS "}", job.id);
    } else if (job.method == METHOD_DISCOVER && habits.speaks_modern) {
        p->is_modern = true;
        SAY(p,
            "\"id\":%ld,\"result\":{\"supportedVersions\":[\"" REVISION_STATELESS "\"]," OFFERS "}",
            job.id);
    } else if (job.method == METHOD_INITIALIZE || job.method == METHOD_DISCOVER) {
        refuse(p, job, -32601);
    } else
        SAY(p, "\"result\":{\"for\":%d,\"tools\":[]," PAYLOAD "},\"id\":%ld", job.tracked, job.id);
}

static void read_line(Puppet *p, Slice line) {
    Slice params = jtext_find(line, "params"), id = jtext_find(line, "id");
    Job job = {id.data ? strtol(id.data, NULL, 10) : 0, method_parse(jtext_find(line, "method")),
               find_mark(line, "\"tracked\":")};

    assert(jtext_is_valid(line) && !memmem(line.data, line.size, "\"roots\"", 7));
    assert(!slice_is(jtext_find(params, "name"), "\"t1\""));
    if (job.tracked >= 0) {
        assert(memmem(line.data, line.size, PAYLOAD, strlen(PAYLOAD)));
        /* No call is sent to a server twice. */
        assert(tracked_calls[job.tracked].runs_allowed-- > 0);
    }
    for (unsigned i = 0; job.method == METHOD_CANCELLED && i < p->n_jobs; i++)
        if (p->jobs[i].id == strtol(jtext_find(params, "requestId").data, NULL, 10))
            take_job(p, &p->jobs[i]);

    if (!id.data || !jtext_find(line, "method").data)
        return;
    if (job.tracked < 0 && job.method != METHOD_LISTEN && !habits.is_slow)
        answer(p, job);
    else if (p->n_jobs < JOBS_MAX)
        p->jobs[p->n_jobs++] = job;
}

bool servers_read(void) {
    bool any = false;

    for (Puppet *p = puppets; p < puppets + PUPPETS_MAX; p++) {
        if (p->keeper != 0 && !p->has_reported) {
            report(p, KEEPER_STARTED, p->keeper);
            any = p->has_reported = true;
        }
        if (p->keeper == 0 || p->input->from_daemon.size == 0)
            continue;

        AUTO_BUFFER Buffer input = p->input->from_daemon;
        p->input->from_daemon = (Buffer){0};
        for (Slice rest = buffer_slice(&input), line; slice_split(&rest, '\n', &line);)
            read_line(p, line);
        any = true;
    }
    return any;
}

static void ask(Puppet *p, Job *job) {
    int tracked = job->tracked, user = tracked_calls[tracked].user;

    if (!p->is_modern) {
        SAY(p, "\"id\":%u," QUESTION, ++p->n_questions, user);
        return;
    }
    tracked_calls[tracked].runs_allowed++;
    SAY(p,
        "\"id\":%ld,\"result\":{\"resultType\":\"input_required\",\"for\":%d,"
        "\"requestState\":\"s%d\",\"inputRequests\":{\"1\":{" QUESTION "}}}",
        take_job(p, job).id, tracked, tracked, user);
}

/* A flood is more than a client may leave unread. It is slow, so there is at most one. */
static void report_progress(Puppet *p, const Job *job) {
    static char filler[190000];
    bool floods = pick(256) == 255 && !has_flooded;

    has_flooded |= floods;
    if (floods)
        memset(filler, ' ', sizeof filler);
    for (unsigned n = floods ? 9 : 1; n > 0; n--)
        SAY(p,
            "\"method\":\"notifications/progress\",\"params\":{\"progressToken\":%ld,\"for\":%d,"
            "\"progress\":%u,\"message\":\"" FILLER_FOLLOWS "%.*s\"}",
            job->id, job->tracked, ++tracked_calls[job->tracked].progress_sent,
            floods ? (int)sizeof filler : 0, filler);
}

static void work_on(Puppet *p, Job *job) {
    unsigned what = pick(job->tracked >= 0 ? 10 : 4);

    if (what == 0)
        answer(p, take_job(p, job));
    else if (what == 1)
        refuse(p, take_job(p, job), -32002 - (int)pick(48));
    else if (what == 2)
        buffer_printf(&p->output->to_daemon, "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":\n",
                      job->id);
    else if (what == 3)
        SAY(p,
            "\"method\":\"notifications/%s\",\"params\":{\"_meta\":{\"" META_SUBSCRIPTION
            "\":%ld}}",
            pick(2) ? "subscriptions/acknowledged" : "tools/list_changed", job->id);
    else if (what == 4 || what > 7)
        ask(p, job);
    else if (what == 5)
        SAY(p, "\"method\":\"notifications/message\",\"params\":{\"user\":%d,\"level\":\"error\"}",
            tracked_calls[job->tracked].user);
    else
        report_progress(p, job);
}

static void misbehave(Puppet *p) {
    unsigned what = pick(7);

    if (what == 0) {
        report(p, KEEPER_EXITED, 256);
    } else if (what == 1) {
        p->is_gone = true;
        p->keeper_status = SIGKILL;
        world_signal(SIGCHLD);
    } else if (what == 2)
        p->output->hung_up = true;
    else if (what == 3)
        answer(p, p->answered);
    else if (what == 4)
        SAY(p, "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%u}", pick(8));
    else if (what == 5)
        SAY(p, "\"method\":\"notifications/resources/updated\",\"params\":{\"uri\":\"u:%u\"}",
            pick(2));
    else
        next_start_fails = true;
}

void servers_act(void) {
    Puppet *p = NULL;

    /* One that has work, if any has. */
    for (unsigned first = pick(3), i = 0; i < 3 && (!p || p->n_jobs == 0); i++)
        if (puppets[(first + i) % 3].keeper != 0 && !puppets[(first + i) % 3].is_gone)
            p = &puppets[(first + i) % 3];

    bool behaves = pick(8) < 7;
    if (p && behaves && p->n_jobs > 0)
        work_on(p, &p->jobs[pick(p->n_jobs)]);
    else if (p && !behaves)
        misbehave(p);
}

WRAP(int, waitid, (idtype_t type, id_t id, siginfo_t *info, int options)) {
    return servers_alive() > 0 ? 0 : -1;
}

/* FIONREAD: a server has always read all of its input. */
WRAP(int, ioctl, (int fd, unsigned long request, int *unread)) {
    return *unread = 0;
}

WRAP(int, prctl, (int option, ...)) {
    return 0;
}

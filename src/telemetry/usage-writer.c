#include "telemetry/usage-writer.h"

#include <errno.h>

#include "lib/base/backoff.h"
#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/db/schemas.h"
#include "lib/job/job.h"
#include "telemetry/usage-counts.h"
#include "telemetry/usage-store.h"

#define DELAY (2 * SECOND)
#define RETRY_MAX (30 * SECOND)
#define JOB_SECONDS 45
#define QUESTION "question"
#define QUESTIONS_MAX 16

typedef struct UsageQuery {
    List node;
    ControlCall *call;
    json_object *request, *reply;
} UsageQuery;

static struct {
    Alarm next;
    Backoff backoff;
    const char *dir; /* NULL until usage_writer_open() */
    Secret writer;
    int64_t n_saves;
    bool is_saving, is_stopping;
    bool must_repeat;     /* the last save has failed, but may have been committed */
    bool has_moved;       /* to PostgreSQL; the next save imports the SQLite file */
    List waiting, served; /* queries for the next save, and for the one in progress */
    size_t n_questions;
} writer = {.waiting = LIST_INIT(writer.waiting), .served = LIST_INIT(writer.served)};

static void answer(void *question, int fd, json_object *outcome) {
    json_object *request = ((UsageQuery *)question)->request;

    if (jtree_get_int(request, "removed") > 0)
        usage_store_rename_removed(jtree_get_string(request, "user"),
                                   jtree_get_int(request, "removed"));
    else
        usage_store_query(request, outcome);
}

static void on_answered(void *question, const char *name, json_object *outcome) {
    AUTO_FREE UsageQuery *q = question;

    if (outcome) {
        json_object_object_foreach(outcome, key, value) jtree_share(q->reply, key, value);
    } else
        jtree_put_string(q->reply, "error", "it cannot use its database; its log has the cause");
    jtree_unref(&q->request);
    writer.n_questions--;
    control_finish(q->call);
}

static void answer_all(List *questions, bool has_saved) {
    for (UsageQuery *q; (q = LIST_FIRST(questions, UsageQuery, node));) {
        list_remove(&q->node);
        if (!has_saved ||
            job_start(&(JobSpec){QUESTION, answer, on_answered, q, -1, JOB_SECONDS}) < 0)
            on_answered(q, QUESTION, NULL);
    }
}

static void save(void *argument, int fd, json_object *outcome) {
    /* The directory may have been removed. If it cannot be made, opening the database fails. */
    path_make_dirs(writer.dir);
    usage_store_save(writer.writer.text, writer.n_saves);
}

static bool has_work(void) {
    return usage_counts_have_changed() || writer.must_repeat || writer.has_moved;
}

static void advance(void);

static void on_saved(void *argument, const char *name, json_object *outcome) {
    bool falls_back = !outcome && writer.is_stopping && db_is_shared();

    /* A repeated save has left out the latest counts, so the queries wait for the next one. */
    if (outcome && writer.must_repeat)
        LIST_FOREACH(UsageQuery, q, &writer.served, node) {
            list_remove(&q->node);
            list_append(&writer.waiting, &q->node);
        }
    writer.is_saving = false;
    writer.must_repeat = !outcome;
    answer_all(&writer.served, outcome);
    if (outcome) {
        usage_counts_end_saving();
        backoff_reset(&writer.backoff);
    }
    if (falls_back)
        db_choose(&usage_schema, writer.dir, NULL);
    if (!list_empty(&writer.waiting) || (writer.is_stopping && outcome) || falls_back)
        advance();
    else if (has_work() && !writer.is_stopping)
        alarm_set(&writer.next, outcome ? DELAY : backoff_next(&writer.backoff, DELAY, RETRY_MAX));
}

static void advance(void) {
    if (!writer.dir || writer.is_saving)
        return;
    if (!has_work()) {
        answer_all(&writer.waiting, true);
        return;
    }
    list_take_all(&writer.served, &writer.waiting);
    if (!writer.must_repeat) {
        usage_counts_begin_saving();
        writer.n_saves++;
    }
    writer.has_moved = false;
    writer.is_saving = true;
    if (job_start(&(JobSpec){"save", save, on_saved, NULL, -1, JOB_SECONDS}) < 0)
        on_saved(NULL, NULL, NULL);
}

static void on_alarm(Alarm *alarm) {
    advance();
}

int usage_writer_init(void) {
    writer.writer = secret_make();
    return alarm_init(&writer.next, on_alarm);
}

void usage_writer_clear(void) {
    answer_all(&writer.waiting, false);
    alarm_clear(&writer.next);
    usage_counts_clear();
}

void usage_writer_open(const char *dir, const char *url) {
    db_choose(&usage_schema, writer.dir = dir, url);
    writer.has_moved = url;
    alarm_set(&writer.next, 0);
}

void usage_writer_note_change(void) {
    if (!writer.next.set && !writer.is_saving && !writer.is_stopping)
        alarm_set(&writer.next, DELAY);
}

const char *usage_writer_query(json_object *request, json_object *reply, ControlCall *call) {
    if (!writer.dir)
        return jtree_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    UsageQuery *q = writer.n_questions < QUESTIONS_MAX ? malloc(sizeof *q) : NULL;
    if (!q)
        return "it is busy with other questions";
    *q = (UsageQuery){.call = call, .request = json_object_get(request), .reply = reply};
    list_init(&q->node);
    list_append(&writer.waiting, &q->node);
    writer.n_questions++;
    control_defer(call);
    alarm_set(&writer.next, 0);
    return NULL;
}

void usage_writer_finish(void) {
    writer.is_stopping = true;
    alarm_cancel(&writer.next);
    advance();
}

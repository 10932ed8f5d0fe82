#include "telemetry/ledger.h"

#include <errno.h>

#include "base/backoff.h"
#include "base/path.h"
#include "base/secret.h"
#include "job/jobs.h"
#include "schema/schemas.h"
#include "telemetry/tally.h"
#include "telemetry/usage-store.h"

#define DELAY (2 * SECOND)
#define RETRY_MAX (30 * SECOND)
#define JOB_SECONDS 45
#define QUESTION "question"
#define QUESTIONS_MAX 16

typedef struct Question {
    List node;
    ControlCall *call;
    json_object *request, *reply;
} Question;

static struct {
    Alarm next;
    Backoff backoff;
    const char *folder; /* NULL until it is open */
    Secret writer;
    int64_t n_saves;
    bool is_saving, is_stopping;
    bool must_repeat;     /* the last save has failed, but may have been committed */
    bool has_moved;       /* to PostgreSQL, where the next save takes the file */
    List waiting, served; /* questions for the next save, and for the one that is under way */
    size_t n_questions;
} ledger = {.waiting = LIST_INIT(ledger.waiting), .served = LIST_INIT(ledger.served)};

static void answer(void *question, int fd, json_object *outcome) {
    json_object *request = ((Question *)question)->request;

    if (json_get_int(request, "removed") > 0)
        usage_store_set_aside(json_get_string(request, "user"), json_get_int(request, "removed"));
    else
        usage_store_ask(request, outcome);
}

static void on_answered(void *question, const char *name, json_object *outcome) {
    AUTO_FREE Question *q = question;

    if (outcome) {
        json_object_object_foreach(outcome, key, value) json_share(q->reply, key, value);
    } else
        json_put_string(q->reply, "error", "it cannot use its database; its log has the cause");
    json_unref(&q->request);
    ledger.n_questions--;
    control_finish(q->call);
}

static void answer_all(List *questions, bool has_saved) {
    for (Question *q; (q = LIST_FIRST(questions, Question, node));) {
        list_remove(&q->node);
        if (!has_saved ||
            job_start(&(JobPlan){QUESTION, answer, on_answered, q, -1, JOB_SECONDS}) < 0)
            on_answered(q, QUESTION, NULL);
    }
}

static void save(void *argument, int fd, json_object *outcome) {
    /* It may have been removed. If it cannot be made, opening the file says so. */
    path_make_folders(ledger.folder);
    usage_store_save(ledger.writer.text, ledger.n_saves);
}

static bool has_work(void) {
    return tally_has_news() || ledger.must_repeat || ledger.has_moved;
}

static void advance(void);

static void on_saved(void *argument, const char *name, json_object *outcome) {
    bool falls_back = !outcome && ledger.is_stopping && db_is_shared();

    /* A repeat has left out the latest counts. */
    if (outcome && ledger.must_repeat)
        LIST_FOREACH(Question, q, &ledger.served, node) {
            list_remove(&q->node);
            list_append(&ledger.waiting, &q->node);
        }
    ledger.is_saving = false;
    ledger.must_repeat = !outcome;
    answer_all(&ledger.served, outcome);
    if (outcome) {
        tally_end_saving();
        backoff_reset(&ledger.backoff);
    }
    if (falls_back)
        db_choose(&usage_schema, ledger.folder, NULL);
    if (!list_empty(&ledger.waiting) || (ledger.is_stopping && outcome) || falls_back)
        advance();
    else if (has_work() && !ledger.is_stopping)
        alarm_set(&ledger.next, outcome ? DELAY : backoff_next(&ledger.backoff, DELAY, RETRY_MAX));
}

static void advance(void) {
    if (!ledger.folder || ledger.is_saving)
        return;
    if (!has_work()) {
        answer_all(&ledger.waiting, true);
        return;
    }
    list_take_all(&ledger.served, &ledger.waiting);
    if (!ledger.must_repeat) {
        tally_begin_saving();
        ledger.n_saves++;
    }
    ledger.has_moved = false;
    ledger.is_saving = true;
    if (job_start(&(JobPlan){"save", save, on_saved, NULL, -1, JOB_SECONDS}) < 0)
        on_saved(NULL, NULL, NULL);
}

static void on_alarm(Alarm *alarm) {
    advance();
}

int ledger_init(void) {
    ledger.writer = secret_make();
    return alarm_init(&ledger.next, on_alarm);
}

void ledger_clear(void) {
    answer_all(&ledger.waiting, false);
    alarm_clear(&ledger.next);
    tally_clear();
}

void ledger_open(const char *folder, const char *url) {
    db_choose(&usage_schema, ledger.folder = folder, url);
    ledger.has_moved = url;
    alarm_set(&ledger.next, 0);
}

void ledger_note_news(void) {
    if (!ledger.next.set && !ledger.is_saving && !ledger.is_stopping)
        alarm_set(&ledger.next, DELAY);
}

const char *ledger_ask(json_object *request, json_object *reply, ControlCall *call) {
    if (!ledger.folder)
        return json_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    Question *q = ledger.n_questions < QUESTIONS_MAX ? malloc(sizeof *q) : NULL;
    if (!q)
        return "it is busy with other questions";
    *q = (Question){.call = call, .request = json_object_get(request), .reply = reply};
    list_init(&q->node);
    list_append(&ledger.waiting, &q->node);
    ledger.n_questions++;
    control_defer(call);
    alarm_set(&ledger.next, 0);
    return NULL;
}

void ledger_finish(void) {
    ledger.is_stopping = true;
    alarm_cancel(&ledger.next);
    advance();
}

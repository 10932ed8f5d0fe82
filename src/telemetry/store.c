#include "telemetry/store.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/job/job.h"

#define DELAY (2 * SECOND)
#define RETRY_MAX (30 * SECOND)
#define JOB_SECONDS 45
#define MOVE_SECONDS HOUR_SECONDS
#define QUESTIONS_MAX 64

typedef struct PendingQuestion {
    List node;
    Store *store;
    const StoreQuestion *question;
    ControlCall *call;
    json_object *request, *reply;
} PendingQuestion;

static void choose_database(const Store *s) {
    /* The directory may have been removed. If it cannot be made, opening the database fails. */
    path_make_dirs(s->dir);
    db_choose(s->ops->schema, s->dir, s->url);
}

static void answer(void *pending, int fd, json_object *outcome) {
    const PendingQuestion *q = pending;

    choose_database(q->store);
    q->question->answer(q->request, outcome);
}

static void on_answered(void *pending, const char *name, json_object *outcome) {
    AUTO_FREE PendingQuestion *q = pending;

    if (outcome) {
        json_object_object_foreach(outcome, key, value) jtree_share(q->reply, key, value);
    } else
        jtree_put_string(q->reply, "error", "it cannot use its database; its log has the cause");
    if (outcome && q->question->answered)
        q->question->answered(q->reply);
    jtree_unref(&q->request);
    q->store->n_questions--;
    control_finish(q->call);
}

static void answer_all(List *questions, bool has_saved) {
    for (PendingQuestion *q; (q = LIST_FIRST(questions, PendingQuestion, node));) {
        list_remove(&q->node);
        if (!has_saved ||
            job_start(&(JobSpec){"question", answer, on_answered, q, -1, JOB_SECONDS}) < 0)
            on_answered(q, NULL, NULL);
    }
}

static void save(void *store, int fd, json_object *outcome) {
    const Store *s = store;

    choose_database(s);
    if (s->ops->save)
        s->ops->save(s->writer.text, s->n_saves, outcome);
    else
        db_run("SELECT 1");
}

static bool has_work(const Store *s) {
    return (s->ops->has_changed && s->ops->has_changed()) || s->must_repeat || s->has_moved;
}

static void advance(Store *s);

static void on_saved(void *store, const char *name, json_object *outcome) {
    Store *s = store;
    bool falls_back = !outcome && s->is_stopping && s->url;

    /* A repeated save has left out the latest changes, so the questions wait for the next one. */
    if (outcome && s->must_repeat)
        LIST_FOREACH(PendingQuestion, q, &s->served, node)
            list_append(&s->waiting, &q->node);
    s->is_saving = false;
    s->must_repeat = !outcome;
    answer_all(&s->served, outcome);
    if (outcome && s->ops->end_save)
        s->ops->end_save(outcome);
    if (outcome)
        backoff_reset(&s->backoff);
    if (falls_back)
        s->url = NULL;
    if (!list_empty(&s->waiting) || (s->is_stopping && outcome) || falls_back)
        advance(s);
    else if (has_work(s) && !s->is_stopping)
        alarm_set(&s->next, outcome ? DELAY : backoff_next(&s->backoff, DELAY, RETRY_MAX));
}

bool store_has_file(const Store *s) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s/%s.db", s->dir, s->ops->schema->name);
    return access(buffer_string(&path), F_OK) == 0;
}

static void advance(Store *s) {
    if (!s->dir || s->is_saving)
        return;
    if (!has_work(s)) {
        answer_all(&s->waiting, true);
        return;
    }
    list_take_all(&s->served, &s->waiting);
    if (!s->must_repeat && s->ops->begin_save)
        s->ops->begin_save();
    s->n_saves += !s->must_repeat;
    s->has_moved = false;
    s->is_saving = true;
    if (job_start(&(JobSpec){"save", save, on_saved, s, -1,
                             s->url && store_has_file(s) ? MOVE_SECONDS : JOB_SECONDS}) < 0)
        on_saved(s, NULL, NULL);
}

static void on_alarm(Alarm *alarm) {
    advance(CONTAINER_OF(alarm, Store, next));
}

int store_init(Store *s, const StoreOps *ops) {
    *s = (Store){ops, .writer = secret_make()};
    list_init(&s->waiting);
    list_init(&s->served);
    return alarm_init(&s->next, on_alarm);
}

void store_clear(Store *s) {
    if (s->ops)
        answer_all(&s->waiting, false);
    alarm_clear(&s->next);
}

void store_open(Store *s, const char *dir, const char *url) {
    s->dir = dir;
    s->url = url;
    s->has_moved = url && store_has_file(s);
    alarm_set(&s->next, 0);
}

void store_note_change(Store *s, bool is_urgent) {
    if (!s->is_saving && !s->is_stopping && (!s->next.set || (is_urgent && !s->must_repeat)))
        alarm_set(&s->next, is_urgent ? 0 : DELAY);
}

const char *store_ask(Store *s, const StoreQuestion *question, json_object *request,
                      json_object *reply, ControlCall *call) {
    if (!s->dir)
        return jtree_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    PendingQuestion *q = s->n_questions < QUESTIONS_MAX ? malloc(sizeof *q) : NULL;
    if (!q)
        return "it is busy with other questions";
    *q = (PendingQuestion){.store = s,
                           .question = question,
                           .call = call,
                           .request = json_object_get(request),
                           .reply = reply};
    list_init(&q->node);
    s->n_questions++;
    if (question->skips_save &&
        job_start(&(JobSpec){"question", answer, on_answered, q, -1, JOB_SECONDS}) == 0) {
        control_defer(call);
        return NULL;
    }
    list_append(&s->waiting, &q->node);
    control_defer(call);
    alarm_set(&s->next, 0);
    return NULL;
}

void store_finish(Store *s) {
    s->is_stopping = true;
    alarm_cancel(&s->next);
    advance(s);
}

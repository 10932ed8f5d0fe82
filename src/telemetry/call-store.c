#include "telemetry/call-store.h"

#include <time.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/db/schemas.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"

#define WAITING_MAX (64 * MIB)
#define URGENT_SIZE (8 * MIB)

/* What a row takes on disk beside its texts: its numbers, its two index entries, and slack. */
#define ROW_OVERHEAD 160
#define ID_MASK 0x7fffffff

/* A save deletes only so much, so that it ends in time. */
#define TRIM_ROWS 2000
#define TRIM_ROUNDS_MAX 250

enum { CALL_NUMBERS = 5, CALL_TEXTS = 10 };

static struct {
    json_object *settings;
    Buffer waiting, saving;
    uint64_t n_waiting, n_saving;
    uint64_t gap, saving_gap, n_dropped;
    uint64_t next_id; /* of the first in `saving` */
    bool needs_trim;
} calls;

void call_store_configure(json_object *settings, bool has_calls) {
    calls.settings = settings;
    calls.needs_trim |= has_calls;
    calls.next_id = calls.next_id ?: arc4random();
}

void call_store_clear(void) {
    uint64_t n_lost = calls.n_waiting + (calls.saving.size > 0 ? calls.n_saving : 0);

    if (n_lost > 0)
        log_warning("calls that are not recorded, since they could not be saved: %ju",
                    (uintmax_t)n_lost);
    buffer_clear(&calls.waiting);
    buffer_clear(&calls.saving);
}

void call_store_note_gap(uint64_t n_calls) {
    calls.gap += n_calls;
}

bool call_store_add(Slice bytes) {
    if (calls.waiting.size + calls.saving.size + bytes.size <= WAITING_MAX)
        buffer_append(&calls.waiting, bytes);
    else
        calls.waiting.failed = true;
    if (calls.waiting.failed) {
        log_limited("a call is not recorded: too many wait to be saved");
        calls.gap++;
        calls.n_dropped++;
    }
    calls.n_waiting += !calls.waiting.failed;
    calls.waiting.failed = false;
    return calls.waiting.size >= URGENT_SIZE;
}

uint64_t call_store_count_dropped(void) {
    return calls.n_dropped;
}

int64_t call_store_oldest_time(void) {
    return (time(NULL) - jtree_get_int(calls.settings, "recordKeep")) * (int64_t)SECOND;
}

static bool has_changed(void) {
    return calls.n_waiting > 0 || calls.gap > 0 || calls.needs_trim;
}

static void begin_save(void) {
    calls.saving = calls.waiting;
    calls.n_saving = calls.n_waiting;
    calls.saving_gap = calls.gap;
    calls.waiting = (Buffer){0};
    calls.n_waiting = calls.gap = 0;
    calls.needs_trim = false;
}

static void end_save(json_object *outcome) {
    buffer_clear(&calls.saving);
    calls.next_id += calls.n_saving;
    calls.needs_trim |= jtree_get_bool(outcome, "hasMore");
}

static Slice plain_text(Slice text, Buffer *storage) {
    if (text_is_printable(text))
        return text.data ? text : SLICE("");
    buffer_reset(storage);
    text_write_escaped(storage, text);
    return slice_of(buffer_string(storage));
}

/* So that a search finds a word however its sender has escaped it. */
static Slice plain_body(Slice body, bool is_cut, Buffer *storage) {
    if (body.size == 0)
        return SLICE("");
    if (!memchr(body.data, '\\', body.size) || (is_cut && !jtext_is_valid(body)))
        return body;
    buffer_reset(storage);
    jtext_write_plainly(storage, body);
    return storage->failed ? body : buffer_slice(storage);
}

/* Returns the size that the row counts as. */
static int64_t insert(const CallRecord *r, uint64_t id, Buffer *storage) {
    const Slice *t = r->texts;
    const char *outcome =
        r->facts.kind == RECORD_OF_BROADCAST ? "broadcast" : outcome_name(r->facts.outcome);
    Slice tool = t[t[RECORD_TOOL].size > 0 ? RECORD_TOOL : RECORD_METHOD];
    Slice texts[CALL_TEXTS] = {t[RECORD_USER],    t[RECORD_SERVER],  tool,
                               slice_of(outcome), t[RECORD_CAUSE],   t[RECORD_ADDRESS],
                               t[RECORD_APP],     t[RECORD_SESSION], t[RECORD_APPROVAL],
                               t[RECORD_APPROVER]};
    DbValue values[CALL_NUMBERS + CALL_TEXTS + RECORD_BODIES] = {
        {.number = (int64_t)r->facts.began},
        {.number = (int64_t)(id & ID_MASK)},
        {.number = ROW_OVERHEAD + (int64_t)texts[0].size},
        {.number = (int64_t)r->facts.duration},
        {.number = r->facts.cut_bodies}};

    for (size_t i = 0; i < CALL_TEXTS + RECORD_BODIES; i++) {
        Slice text = i < CALL_TEXTS
                         ? plain_text(texts[i], &storage[i])
                         : plain_body(r->bodies[i - CALL_TEXTS],
                                      r->facts.cut_bodies & 1 << (i - CALL_TEXTS), &storage[i]);

        values[CALL_NUMBERS + i].text = text;
        values[2].number += (int64_t)text.size;
    }
    db_load_row(values);
    return values[2].number;
}

static int64_t insert_all(void) {
    Buffer storage[CALL_TEXTS + RECORD_BODIES] = {0};
    Slice rest = buffer_slice(&calls.saving);
    uint64_t id = calls.next_id;
    int64_t size = 0;

    db_load_begin("calls", CALL_NUMBERS + CALL_TEXTS + RECORD_BODIES);
    for (CallRecord r; call_record_take(&rest, &r);)
        size += insert(&r, id++, storage);
    db_load_end();
    for (size_t i = 0; i < ELEMENTSOF(storage); i++)
        buffer_clear(&storage[i]);
    return size;
}

/* Deletes the oldest calls until `*total` is at most `limit`. Returns false if it stops short. */
static bool trim(int64_t *total, int64_t limit) {
    int64_t oldest = call_store_oldest_time();
    ScratchMark mark = scratch_mark();

    for (int round = 0; round < TRIM_ROUNDS_MAX; round++, scratch_release_to(mark)) {
        int64_t left = *total, last = -1;

        JTREE_FOREACH(row,
                      db_rows("SELECT time, size FROM calls WHERE time < $1 ORDER BY time LIMIT $2",
                              scratch_number(*total > limit ? INT64_MAX : oldest),
                              scratch_number(TRIM_ROWS)))
            if (left > limit || jtree_get_int(row, "time") < oldest) {
                left -= jtree_get_int(row, "size");
                last = jtree_get_int(row, "time");
            }
        if (last < 0)
            return true;
        *total -= jtree_get_int(
            db_row("SELECT SUM(size) AS size FROM calls WHERE time <= $1", scratch_number(last)),
            "size");
        db_run("DELETE FROM calls WHERE time <= $1", scratch_number(last));
    }
    return false;
}

/* Returns false if this save has been committed before. */
static bool is_new_save(const char *writer, int64_t number) {
    db_run("DELETE FROM call_saves WHERE time < $1", scratch_number(time(NULL) - 7 * DAY_SECONDS));
    return db_row("INSERT INTO call_saves VALUES ($1, $2, $3) ON CONFLICT (writer) DO UPDATE "
                  "SET number = excluded.number, time = excluded.time "
                  "WHERE call_saves.number < excluded.number RETURNING number",
                  writer, scratch_number(number), scratch_number(time(NULL)));
}

static void save(const char *writer, int64_t number, json_object *outcome) {
    int64_t limit = jtree_get_int(calls.settings, "recordSize");

    if (calls.n_saving == 0 && calls.saving_gap == 0 && !db_exists())
        return;
    db_begin_alone("call_total");

    int64_t total = jtree_get_int(db_row("SELECT size FROM call_total"), "size");
    if (is_new_save(writer, number)) {
        /* First make room, since a file does not shrink. */
        trim(&total, limit - MIN((int64_t)calls.saving.size, limit / 2));
        total += insert_all();
        if (calls.saving_gap > 0)
            db_run("INSERT INTO call_gaps VALUES ($1, $2)",
                   scratch_number(time(NULL) * (int64_t)SECOND),
                   scratch_number((int64_t)calls.saving_gap));
    }
    jtree_put_bool(outcome, "hasMore", !trim(&total, limit));
    db_run("DELETE FROM call_gaps WHERE time < $1", scratch_number(call_store_oldest_time()));
    db_run("UPDATE call_total SET size = $1", scratch_number(total));
    db_run("COMMIT");
}

const StoreOps call_store_ops = {&calls_schema, has_changed, begin_save, save, end_save};

#include "telemetry/usage-counts.h"

#include <time.h>

#include "lib/base/digest.h"
#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/base/text.h"

#define ENTRIES_MAX 100000

/* A caller can make up tool names, and must not fill the database with them. */
#define NAMES_PER_USER_MAX 1000
#define OTHER_TOOLS "(others)"

/* An entry with no server stands for a user in one hour, and counts their names in `n_names`. */
typedef struct CountEntry {
    TableEntry entry;
    List node;
    UsageRow row; /* with the counts that are being saved */
    CallCounts unsaved;
    unsigned n_names;
    char texts[];
} CountEntry;

static struct {
    Table by_key;
    List all;
    size_t count;
    bool has_changed;
    uint64_t n_dropped;
} usage_counts = {.all = LIST_INIT(usage_counts.all)};

static uint64_t key_of(int64_t hour, const Slice names[static 3]) {
    Digest digest =
        digest_of_list((Slice[]){{(char *)&hour, sizeof hour}, names[0], names[1], names[2]}, 4);

    return digest_key(&digest);
}

static CountEntry *find(int64_t hour, const Slice names[static 3]) {
    return TABLE_FIND(&usage_counts.by_key, key_of(hour, names), CountEntry, entry);
}

/* Names are stored as printable UTF-8, which both databases accept. */
static CountEntry *add(int64_t hour, const Slice names[static 3]) {
    AUTO_BUFFER Buffer texts = {0};
    size_t starts[3];

    for (size_t i = 0; i < ELEMENTSOF(starts); i++) {
        starts[i] = texts.size;
        text_write_escaped(&texts, names[i]);
        buffer_append_char(&texts, '\0');
    }

    CountEntry *e = texts.failed || usage_counts.count == ENTRIES_MAX
                        ? NULL
                        : calloc(1, sizeof *e + texts.size);
    if (!e)
        return NULL;
    slice_copy_to(e->texts, buffer_slice(&texts));
    e->row =
        (UsageRow){hour, e->texts + starts[0], e->texts + starts[1], .tool = e->texts + starts[2]};
    list_init(&e->node);
    list_append(&usage_counts.all, &e->node);
    table_insert(&usage_counts.by_key, &e->entry, key_of(hour, names));
    usage_counts.count++;
    return e;
}

static CountEntry *entry_for(const CallRecord *r) {
    int64_t seconds = (int64_t)((r->facts.began + r->facts.duration) / SECOND),
            hour = seconds - seconds % HOUR_SECONDS;
    Slice names[] = {r->texts[RECORD_USER], r->texts[RECORD_SERVER], r->texts[RECORD_TOOL]};
    Slice only_user[] = {names[0], SLICE(""), SLICE("")};
    CountEntry *e = find(hour, names);
    CountEntry *user = e ? NULL : (find(hour, only_user) ?: add(hour, only_user));

    if (!user)
        return e;
    if (user->n_names++ >= NAMES_PER_USER_MAX)
        names[2] = SLICE(OTHER_TOOLS);
    return find(hour, names) ?: add(hour, names);
}

void usage_counts_add(const CallRecord *r) {
    if (r->facts.kind != RECORD_OF_CALL || !slice_is(r->texts[RECORD_METHOD], "tools/call") ||
        r->texts[RECORD_SERVER].size == 0)
        return;

    CountEntry *e = entry_for(r);
    if (!e) {
        /* Trigger a save, after which the entries of past hours are freed. */
        usage_counts.has_changed = true;
        usage_counts.n_dropped++;
        return;
    }
    e->unsaved.calls++;
    e->unsaved.errors += r->facts.outcome >= OUTCOME_TOOL_ERROR;
    e->unsaved.time += r->facts.duration;
    usage_counts.has_changed = true;
}

bool usage_counts_have_changed(void) {
    return usage_counts.has_changed;
}

void usage_counts_begin_saving(void) {
    LIST_FOREACH(CountEntry, e, &usage_counts.all, node) {
        e->row.counts = e->unsaved;
        e->unsaved = (CallCounts){0};
    }
    usage_counts.has_changed = false;
}

void usage_counts_for_each_being_saved(void (*take)(const UsageRow *row)) {
    LIST_FOREACH(CountEntry, e, &usage_counts.all, node)
        if (e->row.counts.calls > 0)
            take(&e->row);
}

static void forget(CountEntry *e) {
    table_remove(&usage_counts.by_key, &e->entry);
    list_remove(&e->node);
    usage_counts.count--;
    free(e);
}

void usage_counts_end_saving(void) {
    int64_t now = time(NULL);

    LIST_FOREACH(CountEntry, e, &usage_counts.all, node) {
        e->row.counts = (CallCounts){0};
        if (e->unsaved.calls == 0 && e->row.hour + HOUR_SECONDS < now)
            forget(e);
    }
}

uint64_t usage_counts_count_dropped(void) {
    return usage_counts.n_dropped;
}

void usage_counts_clear(void) {
    LIST_FOREACH(CountEntry, e, &usage_counts.all, node)
        forget(e);
    table_clear(&usage_counts.by_key);
}

#include "telemetry/tally.h"

#include <time.h>

#include "base/digest.h"
#include "base/list.h"
#include "base/table.h"
#include "base/text.h"

#define ENTRIES_MAX 100000

/* A caller can make names up, and must not fill the database with them. */
#define NAMES_PER_USER_MAX 1000
#define OTHER_TOOLS "(others)"

/* One with no server stands for its user in that hour, and counts names. */
typedef struct Entry {
    TableEntry entry;
    List node;
    Row row; /* with the counts that are being saved */
    Counts news;
    unsigned n_names;
    char texts[];
} Entry;

static struct {
    Table by_key;
    List all;
    size_t count;
    bool has_news;
    uint64_t n_dropped;
} tally = {.all = LIST_INIT(tally.all)};

static uint64_t key_of(int64_t hour, const Slice names[static 3]) {
    Digest digest =
        digest_of_list((Slice[]){{(char *)&hour, sizeof hour}, names[0], names[1], names[2]}, 4);

    return digest_key(&digest);
}

static Entry *find(int64_t hour, const Slice names[static 3]) {
    return TABLE_FIND(&tally.by_key, key_of(hour, names), Entry, entry);
}

/* Names are kept as printable UTF-8, which either database takes. */
static Entry *add(int64_t hour, const Slice names[static 3]) {
    AUTO_BUFFER Buffer texts = {0};
    size_t starts[3];

    for (size_t i = 0; i < ELEMENTSOF(starts); i++) {
        starts[i] = texts.size;
        text_write_escaped(&texts, names[i]);
        buffer_append_char(&texts, '\0');
    }

    Entry *e =
        texts.failed || tally.count == ENTRIES_MAX ? NULL : calloc(1, sizeof *e + texts.size);
    if (!e)
        return NULL;
    slice_copy_to(e->texts, buffer_slice(&texts));
    e->row = (Row){hour, e->texts + starts[0], e->texts + starts[1], .tool = e->texts + starts[2]};
    list_init(&e->node);
    list_append(&tally.all, &e->node);
    table_insert(&tally.by_key, &e->entry, key_of(hour, names));
    tally.count++;
    return e;
}

static Entry *entry_for(const CallRecord *r) {
    int64_t seconds = (int64_t)((r->facts.began + r->facts.duration) / SECOND),
            hour = seconds - seconds % HOUR_SECONDS;
    Slice names[] = {r->texts[RECORD_USER], r->texts[RECORD_SERVER], r->texts[RECORD_TOOL]};
    Slice only_user[] = {names[0], SLICE(""), SLICE("")};
    Entry *e = find(hour, names), *user = e ? NULL : find(hour, only_user) ?: add(hour, only_user);

    if (!user)
        return e;
    if (user->n_names++ >= NAMES_PER_USER_MAX)
        names[2] = SLICE(OTHER_TOOLS);
    return find(hour, names) ?: add(hour, names);
}

void tally_add(const CallRecord *r) {
    if (!slice_is(r->texts[RECORD_METHOD], "tools/call") || r->texts[RECORD_SERVER].size == 0)
        return;

    Entry *e = entry_for(r);
    if (!e) {
        /* It is after a save that past hours are forgotten. */
        tally.has_news = true;
        tally.n_dropped++;
        return;
    }
    e->news.calls++;
    e->news.errors += r->facts.outcome >= OUTCOME_TOOL_ERROR;
    e->news.time += r->facts.duration;
    tally.has_news = true;
}

bool tally_has_news(void) {
    return tally.has_news;
}

void tally_begin_saving(void) {
    LIST_FOREACH(Entry, e, &tally.all, node) {
        e->row.counts = e->news;
        e->news = (Counts){0};
    }
    tally.has_news = false;
}

void tally_for_each_being_saved(void (*take)(const Row *row)) {
    LIST_FOREACH(Entry, e, &tally.all, node)
        if (e->row.counts.calls > 0)
            take(&e->row);
}

static void forget(Entry *e) {
    table_remove(&tally.by_key, &e->entry);
    list_remove(&e->node);
    tally.count--;
    free(e);
}

void tally_end_saving(void) {
    int64_t now = time(NULL);

    LIST_FOREACH(Entry, e, &tally.all, node) {
        e->row.counts = (Counts){0};
        if (e->news.calls == 0 && e->row.hour + HOUR_SECONDS < now)
            forget(e);
    }
}

uint64_t tally_count_dropped(void) {
    return tally.n_dropped;
}

void tally_clear(void) {
    LIST_FOREACH(Entry, e, &tally.all, node)
        forget(e);
    table_clear(&tally.by_key);
}

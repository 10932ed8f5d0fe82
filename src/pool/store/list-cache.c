#include "pool/store/list-cache.h"

#include <errno.h>
#include <time.h>

#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/table.h"
#include "lib/base/text.h"
#include "lib/base/timer.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"
#include "lib/session/file-store.h"

#define RECORD_SIZE_MAX (8 * MIB)
#define STORE_SIZE_MAX (32 * MIB)
#define RECORDS_MAX 65536
#define RECORDS_PER_SOURCE_MAX 256

/* In seconds. A part's age counts from the last time that a process returned it. */
#define AGE_MAX (7 * 86400)
#define AGE_PRECISION 3600

#define NAME_DIGITS 24

/* The name of a result's file begins with this, which is no hexadecimal digit. */
#define RESULT_MARK 'r'

typedef struct CachedPart {
    SharedResult *result;
    int64_t time;
} CachedPart;

/* The records that differ only in their profile. */
typedef struct Source {
    TableEntry entry;
    Digest digest;
    List records; /* the least recently used first */
    size_t count;
} Source;

struct ListCacheEntry {
    List node, source_node;
    TableEntry entry;
    Source *source;
    Digest id, profile;
    bool is_modern, has_secret;
    CachedPart parts[PARTS];
    char server[];
};

struct ListCache {
    char *dir;
    FileStore *files; /* NULL until it is needed, and while the directory cannot be used */
    List all;         /* the least recently used first */
    Table by_id, sources;
    ResultSet results;
    Alarm expiry;
    bool has_complained;
};

static const char *name_of_part(ListKind part) {
    return part == PART_INIT_RESULT ? "greeting" : list_names[part].key;
}

static Digest id_of(const ListCacheKey *key) {
    return digest_of_list((Slice[]){digest_slice(&key->source), digest_slice(&key->profile)}, 2);
}

static const char *file_of(const ListCacheEntry *e, DigestText *storage) {
    digest_format(&e->id, storage);
    storage->text[NAME_DIGITS] = '\0';
    return storage->text;
}

static const char *file_of_result(const SharedResult *r, DigestText *storage) {
    digest_format(&r->digest, storage);
    storage->text[0] = RESULT_MARK;
    storage->text[NAME_DIGITS] = '\0';
    return storage->text;
}

static void on_result_dropped(ResultSet *set, const SharedResult *r) {
    const ListCache *c = CONTAINER_OF(set, ListCache, results);
    DigestText name;

    if (c->files)
        file_store_put(c->files, file_of_result(r, &name), SLICE_NONE, false);
}

static void doubt_stored_results(ListCache *c) {
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        for (ListKind part = 0; part < PARTS; part++)
            if (e->parts[part].result)
                e->parts[part].result->is_on_disk = false;
}

/* A failed write may mean that the directory is gone, so the file store is reopened. */
static bool open_files(ListCache *c) {
    int r = c->files ? file_store_take_error(c->files) : 0;

    if (r < 0) {
        file_store_close(&c->files);
        doubt_stored_results(c);
    }
    if (!c->files && c->dir)
        r = file_store_open(c->dir, &c->files) ?: r;
    if (r < 0 && !c->has_complained)
        log_warning("servers' answers may not survive a restart: cannot write to %s: %s", c->dir,
                    strerror(-r));
    c->has_complained |= r < 0;
    return c->files;
}

static void remove_file(ListCache *c, const ListCacheEntry *e) {
    DigestText name;

    if (c->files)
        file_store_put(c->files, file_of(e, &name), SLICE_NONE, false);
}

static void write_result(ListCache *c, SharedResult *r) {
    AUTO_BUFFER Buffer text = {0};
    DigestText name;

    if (r->is_on_disk)
        return;
    jwrite_line(&text, J_OBJECT(NULL, J_INT("format", LIST_CACHE_FORMAT),
                                J_RAW("result", shared_result_text(r))));
    r->is_on_disk = !text.failed && file_store_put(c->files, file_of_result(r, &name),
                                                   buffer_slice(&text), false) == 0;
}

static void write_file(ListCache *c, const ListCacheEntry *e) {
    AUTO_BUFFER Buffer text = {0};
    DigestText source, profile, name;

    if (e->has_secret || !open_files(c) || file_store_is_congested(c->files)) {
        remove_file(c, e);
        return;
    }
    JsonWriter w = {&text};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_INT("format", LIST_CACHE_FORMAT),
           J_TEXT("source", digest_format(&e->source->digest, &source)),
           J_TEXT("profile", digest_format(&e->profile, &profile)), J_BOOL("modern", e->is_modern),
           J_STRING("server", e->server));
    for (ListKind part = 0; part < PARTS; part++) {
        SharedResult *result = e->parts[part].result;

        if (!result)
            continue;
        write_result(c, result);
        jwrite(&w, J_BREAK,
               J_OBJECT(name_of_part(part), J_INT("time", e->parts[part].time),
                        J_TEXT("sha256", digest_format(&result->digest, &name))));
    }
    jwrite(&w, J_END_OBJECT);
    buffer_append_char(&text, '\n');
    file_store_put(c->files, file_of(e, &name), text.failed ? SLICE_NONE : buffer_slice(&text),
                   false);
}

static size_t size_of(const ListCacheEntry *e) {
    size_t size = 0;

    for (ListKind part = 0; part < PARTS; part++)
        size += list_cache_entry_part(e, part).size;
    return size;
}

/* Takes over the reference, which may be NULL. A result that does not fit is not cached. */
static void set_part(ListCacheEntry *e, ListKind kind, SharedResult *result, int64_t time) {
    shared_result_unref(&e->parts[kind].result);
    if (result && size_of(e) + result->size > RECORD_SIZE_MAX)
        shared_result_unref(&result);
    e->parts[kind] = (CachedPart){result, time};
}

static void list_cache_entry_free(ListCache *c, ListCacheEntry *e) {
    for (ListKind part = 0; part < PARTS; part++)
        set_part(e, part, NULL, 0);
    list_remove(&e->source_node);
    if (--e->source->count == 0) {
        table_remove(&c->sources, &e->source->entry);
        free(e->source);
    }
    table_remove(&c->by_id, &e->entry);
    list_remove(&e->node);
    free(e);
}

static void list_cache_entry_forget(ListCache *c, ListCacheEntry *e) {
    remove_file(c, e);
    list_cache_entry_free(c, e);
}

static Source *find_source(ListCache *c, const Digest *digest) {
    Source *s = TABLE_FIND(&c->sources, digest_key(digest), Source, entry);

    return s && digest_equal(&s->digest, digest) ? s : NULL;
}

static Source *find_or_add_source(ListCache *c, const Digest *digest) {
    Source *s = find_source(c, digest);

    if (s || !(s = calloc(1, sizeof *s)))
        return s;
    s->digest = *digest;
    list_init(&s->records);
    table_insert(&c->sources, &s->entry, digest_key(digest));
    return s;
}

static ListCacheEntry *list_cache_entry_new(ListCache *c, const ListCacheKey *key, bool is_modern) {
    AUTO_FREE ListCacheEntry *e = calloc(1, sizeof *e + strlen(key->server) + 1);
    Source *source = e ? find_or_add_source(c, &key->source) : NULL;

    if (!source)
        return NULL;
    *e = (ListCacheEntry){
        .source = source, .id = id_of(key), .profile = key->profile, .is_modern = is_modern};
    slice_copy_to(e->server, slice_of(key->server));
    list_init(&e->node);
    list_init(&e->source_node);
    list_append(&c->all, &e->node);
    list_append(&source->records, &e->source_node);
    source->count++;
    table_insert(&c->by_id, &e->entry, digest_key(&e->id));
    return TAKE_PTR(e);
}

static ListCacheEntry *find(ListCache *c, const ListCacheKey *key) {
    Digest id = id_of(key);
    ListCacheEntry *e = TABLE_FIND(&c->by_id, digest_key(&id), ListCacheEntry, entry);

    if (!e || !digest_equal(&e->id, &id))
        return NULL;
    list_append(&c->all, &e->node);
    list_append(&e->source->records, &e->source_node);
    return e;
}

const ListCacheEntry *list_cache_find(ListCache *c, const ListCacheKey *key) {
    return find(c, key);
}

Slice list_cache_entry_part(const ListCacheEntry *e, ListKind part) {
    return shared_result_text(e->parts[part].result);
}

const SharedResult *list_cache_entry_result(const ListCacheEntry *e, ListKind part) {
    return e->parts[part].result;
}

Slice list_cache_find_part(ListCache *c, const ListCacheKey *key, ListKind part) {
    const Source *source = find_source(c, &key->source);
    Slice found = SLICE_NONE;

    if (!source)
        return found;
    LIST_FOREACH(ListCacheEntry, e, &source->records, source_node)
        if (e->parts[part].result)
            found = list_cache_entry_part(e, part);
    return found;
}

ResultSet *list_cache_results(ListCache *c) {
    return &c->results;
}

bool list_cache_entry_is_modern(const ListCacheEntry *e) {
    return e->is_modern;
}

/* Clients can invent any number of profiles, so records of the same source are evicted first. */
static void make_room(ListCache *c, const ListCacheEntry *newest) {
    if (newest->source->count > RECORDS_PER_SOURCE_MAX)
        list_cache_entry_forget(c,
                                LIST_FIRST(&newest->source->records, ListCacheEntry, source_node));
    LIST_FOREACH(ListCacheEntry, e, &c->all, node) {
        if (e == newest || (c->results.size <= STORE_SIZE_MAX && c->by_id.count <= RECORDS_MAX))
            return;
        list_cache_entry_forget(c, e);
    }
}

void list_cache_put(ListCache *c, const ListCacheKey *key, const ListCacheUpdate *update) {
    ListCacheEntry *e = find(c, key);
    int64_t now = time(NULL);

    if (e && e->is_modern != update->is_modern)
        list_cache_entry_forget(c, TAKE_PTR(e));
    if (!e && (update->part != PART_INIT_RESULT ||
               !(e = list_cache_entry_new(c, key, update->is_modern))))
        return;
    if (slice_equal(list_cache_entry_part(e, update->part), update->result) &&
        (!update->result.data || llabs(now - e->parts[update->part].time) < AGE_PRECISION))
        return;

    e->has_secret |= update->has_secret;
    set_part(e, update->part,
             update->result.data ? result_set_add(&c->results, update->result) : NULL, now);
    if (!e->parts[PART_INIT_RESULT].result) {
        list_cache_entry_forget(c, e);
        return;
    }
    make_room(c, e);
    write_file(c, e);
}

void list_cache_forget(ListCache *c, const char *server, const Digest *digest) {
    for (const Source *source; digest && (source = find_source(c, digest));)
        list_cache_entry_forget(c, LIST_FIRST(&source->records, ListCacheEntry, source_node));
    if (digest)
        return;
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        if (strcmp(e->server, server) == 0)
            list_cache_entry_forget(c, e);
}

/* A time in the future means that the clock has been set back, and the age is not known. */
static void expire(Alarm *alarm) {
    ListCache *c = CONTAINER_OF(alarm, ListCache, expiry);
    int64_t now = time(NULL);

    LIST_FOREACH(ListCacheEntry, e, &c->all, node) {
        for (ListKind part = 0; part < PARTS; part++)
            if (e->parts[part].time < now - AGE_MAX || e->parts[part].time > now + AGE_PRECISION)
                set_part(e, part, NULL, 0);
        if (!e->parts[PART_INIT_RESULT].result)
            list_cache_entry_forget(c, e);
    }
    alarm_set(alarm, AGE_PRECISION * SECOND);
}

static bool read_digest(Slice record, const char *key, Digest *digest) {
    Slice value = jtext_find(record, key);

    return jtext_is_string(value) && digest_parse(jtext_inside(value), digest);
}

static bool is_result_of(ListKind part, Slice result) {
    return part == PART_INIT_RESULT ? jtext_is_object(result)
                                    : slice_is(result, NO_SUCH_LIST) ||
                                          jtext_is_array(jtext_find(result, list_names[part].key));
}

/* Returns 0 if the text is not JSON, or has no format. */
static uint64_t format_of(Slice text) {
    uint64_t format;

    return jtext_is_valid(text) && decimal_parse(jtext_find(text, "format"), &format) ? format : 0;
}

static SharedResult *parse_part(ListCache *c, Slice stored) {
    Slice own = jtext_find(stored, "result");
    Digest digest;

    if (own.data)
        return result_set_add(&c->results, own);
    return read_digest(stored, "sha256", &digest) ? result_set_find(&c->results, &digest) : NULL;
}

/* Returns NULL unless the text is a valid record, and the first with its key. */
static ListCacheEntry *parse(ListCache *c, Slice record) {
    uint64_t format = format_of(record), time;
    AUTO_FREE char *server = format > 0 ? jtext_string_dup(jtext_find(record, "server")) : NULL;
    ListCacheKey key = {.server = server};
    ListCacheEntry *e;

    if (!server || format > LIST_CACHE_FORMAT || !read_digest(record, "source", &key.source) ||
        !read_digest(record, "profile", &key.profile) || find(c, &key) ||
        !(e = list_cache_entry_new(c, &key, slice_is(jtext_find(record, "modern"), "true"))))
        return NULL;

    for (ListKind part = 0; part < PARTS; part++) {
        Slice stored = jtext_find(record, name_of_part(part));
        CLEANUP(shared_result_unref) SharedResult *result = parse_part(c, stored);

        if (result && is_result_of(part, shared_result_text(result)) &&
            decimal_parse(jtext_find(stored, "time"), &time) && time <= INT64_MAX)
            set_part(e, part, TAKE_PTR(result), (int64_t)time);
    }
    if (!e->parts[PART_INIT_RESULT].result)
        list_cache_entry_free(c, TAKE_PTR(e));
    return e;
}

bool list_cache_load_text(ListCache *c, Slice text) {
    return parse(c, slice_trim(text));
}

static Slice read_file(ListCache *c, const char *name, Buffer *text) {
    return file_store_read(c->files, name, text, RECORD_SIZE_MAX + 4 * KIB) == 0
               ? slice_trim(buffer_slice(text))
               : SLICE_NONE;
}

static void drop_file(ListCache *c, const char *name) {
    log_limited(
        "the stored answers in %s.json are damaged or from a later release, and are dropped", name);
    file_store_put(c->files, name, SLICE_NONE, false);
}

static SharedResult *load_result(ListCache *c, const char *name) {
    AUTO_BUFFER Buffer storage = {0};
    Slice text = read_file(c, name, &storage);
    Slice own = format_of(text) == LIST_CACHE_FORMAT ? jtext_find(text, "result") : SLICE_NONE;
    SharedResult *r = own.data ? result_set_add(&c->results, own) : NULL;
    DigestText expected;

    if (r && strcmp(name, file_of_result(r, &expected)) == 0) {
        r->is_on_disk = true;
        return r;
    }
    shared_result_unref(&r);
    drop_file(c, name);
    return NULL;
}

static void load_record(ListCache *c, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    ListCacheEntry *e = parse(c, read_file(c, name, &text));
    DigestText expected;

    if (e && strcmp(name, file_of(e, &expected)) == 0) {
        make_room(c, e);
        return;
    }
    if (e)
        list_cache_entry_free(c, e);
    drop_file(c, name);
}

/* The results that no record names go with their last reference. */
static int load_files(ListCache *c, char *const *names) {
    size_t count = strv_length(names);
    AUTO_FREE SharedResult **results = calloc(count + 1, sizeof(SharedResult *));

    if (!results)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (*names[i] == RESULT_MARK)
            results[i] = load_result(c, names[i]);
    for (size_t i = 0; i < count; i++)
        if (*names[i] != RESULT_MARK)
            load_record(c, names[i]);
    for (size_t i = 0; i < count; i++)
        shared_result_unref(&results[i]);
    return 0;
}

int list_cache_new(const char *dir, ListCache **cache) {
    CLEANUP(list_cache_free) ListCache *c = calloc(1, sizeof *c);
    AUTO_STRV char **names = NULL;

    if (!c)
        return -ENOMEM;
    list_init(&c->all);
    c->results.dropped = on_result_dropped;

    int r = dir && !(c->dir = strdup(dir)) ? -ENOMEM : alarm_init(&c->expiry, expire);
    if (r == 0 && path_is_dir(dir) && open_files(c) && file_store_list(c->files, &names) == 0)
        r = load_files(c, names);
    if (r < 0)
        return r;
    expire(&c->expiry);
    *cache = TAKE_PTR(c);
    return 0;
}

void list_cache_free(ListCache **cache) {
    AUTO_FREE ListCache *c = TAKE_PTR(*cache);

    if (!c)
        return;
    c->results.dropped = NULL;
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        list_cache_entry_free(c, e);
    file_store_close(&c->files);
    alarm_clear(&c->expiry);
    table_clear(&c->by_id);
    table_clear(&c->sources);
    table_clear(&c->results.by_digest);
    free(c->dir);
}

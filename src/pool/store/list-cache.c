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

#define PARTS (PART_INIT_RESULT + 1)

#define RECORD_SIZE_MAX (8 * MIB)
#define STORE_SIZE_MAX (32 * MIB)
#define RECORDS_MAX 4096
#define RECORDS_PER_SERVER_MAX 256

/* In seconds. A part's age counts from the last time that a process returned it. */
#define AGE_MAX (7 * 86400)
#define AGE_PRECISION 3600

#define NAME_DIGITS 24

typedef struct CachedPart {
    char *result;
    size_t size;
    int64_t time;
} CachedPart;

struct ListCacheEntry {
    List node;
    TableEntry entry;
    Digest id, source, profile;
    bool is_modern, has_secret;
    CachedPart parts[PARTS];
    char server[];
};

struct ListCache {
    char *dir;
    FileStore *files; /* NULL until it is needed, and while the directory cannot be used */
    List all;         /* the least recently used first */
    Table by_id;
    size_t size;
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

/* A failed write may mean that the directory is gone, so the file store is reopened. */
static bool open_files(ListCache *c) {
    int r = c->files ? file_store_take_error(c->files) : 0;

    if (r < 0)
        file_store_close(&c->files);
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

static void write_file(ListCache *c, const ListCacheEntry *e) {
    AUTO_BUFFER Buffer text = {0};
    DigestText source, profile, name;

    if (e->has_secret || !open_files(c) || file_store_is_congested(c->files)) {
        remove_file(c, e);
        return;
    }
    JsonWriter w = {&text};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_INT("format", LIST_CACHE_FORMAT),
           J_TEXT("source", digest_format(&e->source, &source)),
           J_TEXT("profile", digest_format(&e->profile, &profile)), J_BOOL("modern", e->is_modern),
           J_STRING("server", e->server));
    for (ListKind part = 0; part < PARTS; part++)
        if (e->parts[part].result)
            jwrite(&w, J_BREAK,
                   J_OBJECT(name_of_part(part), J_INT("time", e->parts[part].time),
                            J_RAW("result", slice_of(e->parts[part].result))));
    jwrite(&w, J_END_OBJECT);
    buffer_append_char(&text, '\n');
    file_store_put(c->files, file_of(e, &name), text.failed ? SLICE_NONE : buffer_slice(&text),
                   false);
}

static size_t size_of(const ListCacheEntry *e) {
    size_t size = 0;

    for (ListKind part = 0; part < PARTS; part++)
        size += e->parts[part].size;
    return size;
}

/* A result that does not fit in the record is not cached. */
static void set_part(ListCache *c, ListCacheEntry *e, ListKind kind, Slice result, int64_t time) {
    CachedPart *part = &e->parts[kind];

    c->size -= part->size;
    free(part->result);
    *part = (CachedPart){0};
    if (result.data && size_of(e) + result.size <= RECORD_SIZE_MAX &&
        (part->result = slice_dup(result)))
        *part = (CachedPart){part->result, result.size, time};
    c->size += part->size;
}

static void list_cache_entry_free(ListCache *c, ListCacheEntry *e) {
    for (ListKind part = 0; part < PARTS; part++)
        set_part(c, e, part, SLICE_NONE, 0);
    table_remove(&c->by_id, &e->entry);
    list_remove(&e->node);
    free(e);
}

static void list_cache_entry_forget(ListCache *c, ListCacheEntry *e) {
    remove_file(c, e);
    list_cache_entry_free(c, e);
}

static ListCacheEntry *list_cache_entry_new(ListCache *c, const ListCacheKey *key, bool is_modern) {
    ListCacheEntry *e = calloc(1, sizeof *e + strlen(key->server) + 1);

    if (!e)
        return NULL;
    *e = (ListCacheEntry){
        .id = id_of(key), .source = key->source, .profile = key->profile, .is_modern = is_modern};
    slice_copy_to(e->server, slice_of(key->server));
    list_init(&e->node);
    list_append(&c->all, &e->node);
    table_insert(&c->by_id, &e->entry, digest_key(&e->id));
    return e;
}

static ListCacheEntry *find(ListCache *c, const ListCacheKey *key) {
    Digest id = id_of(key);
    ListCacheEntry *e = TABLE_FIND(&c->by_id, digest_key(&id), ListCacheEntry, entry);

    if (!e || !digest_equal(&e->id, &id))
        return NULL;
    list_append(&c->all, &e->node);
    return e;
}

const ListCacheEntry *list_cache_find(ListCache *c, const ListCacheKey *key) {
    return find(c, key);
}

Slice list_cache_entry_part(const ListCacheEntry *e, ListKind part) {
    return (Slice){e->parts[part].result, e->parts[part].size};
}

Slice list_cache_find_part(const ListCache *c, const ListCacheKey *key, ListKind part) {
    Slice found = SLICE_NONE;

    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        if (e->parts[part].result && digest_equal(&e->source, &key->source) &&
            strcmp(e->server, key->server) == 0)
            found = list_cache_entry_part(e, part);
    return found;
}

bool list_cache_entry_is_modern(const ListCacheEntry *e) {
    return e->is_modern;
}

/* Clients can invent any number of profiles, so a server's own records are evicted first. */
static void make_room(ListCache *c, const ListCacheEntry *newest) {
    ListCacheEntry *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        if (strcmp(e->server, newest->server) == 0 && n++ == 0)
            oldest = e;
    if (n > RECORDS_PER_SERVER_MAX)
        list_cache_entry_forget(c, oldest);
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        if (e != newest && (c->size > STORE_SIZE_MAX || c->by_id.count > RECORDS_MAX))
            list_cache_entry_forget(c, e);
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
    set_part(c, e, update->part, update->result, now);
    if (!e->parts[PART_INIT_RESULT].result) {
        list_cache_entry_forget(c, e);
        return;
    }
    make_room(c, e);
    write_file(c, e);
}

void list_cache_forget(ListCache *c, const char *server, const Digest *source) {
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        if (strcmp(e->server, server) == 0 && (!source || digest_equal(&e->source, source)))
            list_cache_entry_forget(c, e);
}

/* A time in the future means that the clock has been set back, and the age is not known. */
static void expire(Alarm *alarm) {
    ListCache *c = CONTAINER_OF(alarm, ListCache, expiry);
    int64_t now = time(NULL);

    LIST_FOREACH(ListCacheEntry, e, &c->all, node) {
        for (ListKind part = 0; part < PARTS; part++)
            if (e->parts[part].time < now - AGE_MAX || e->parts[part].time > now + AGE_PRECISION)
                set_part(c, e, part, SLICE_NONE, 0);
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

/* Returns NULL unless the text is a valid record, and the first with its key. */
static ListCacheEntry *parse(ListCache *c, Slice text) {
    Slice record = jtext_is_valid(slice_trim(text)) ? slice_trim(text) : SLICE_NONE;
    AUTO_FREE char *server = jtext_string_dup(jtext_find(record, "server"));
    ListCacheKey key = {.server = server};
    uint64_t number;
    ListCacheEntry *e;

    if (!server || !decimal_parse(jtext_find(record, "format"), &number) ||
        number != LIST_CACHE_FORMAT || !read_digest(record, "source", &key.source) ||
        !read_digest(record, "profile", &key.profile) || find(c, &key) ||
        !(e = list_cache_entry_new(c, &key, slice_is(jtext_find(record, "modern"), "true"))))
        return NULL;

    for (ListKind part = 0; part < PARTS; part++) {
        Slice stored = jtext_find(record, name_of_part(part)),
              result = jtext_find(stored, "result");

        if (is_result_of(part, result) && decimal_parse(jtext_find(stored, "time"), &number) &&
            number <= INT64_MAX)
            set_part(c, e, part, result, (int64_t)number);
    }
    if (!e->parts[PART_INIT_RESULT].result)
        list_cache_entry_free(c, TAKE_PTR(e));
    return e;
}

bool list_cache_load_text(ListCache *c, Slice text) {
    return parse(c, text);
}

static void load_file(ListCache *c, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    ListCacheEntry *e = file_store_read(c->files, name, &text, RECORD_SIZE_MAX + 4 * KIB) == 0
                            ? parse(c, buffer_slice(&text))
                            : NULL;
    DigestText expected;

    if (e && strcmp(name, file_of(e, &expected)) == 0) {
        make_room(c, e);
        return;
    }
    if (e)
        list_cache_entry_free(c, e);
    log_limited(
        "the stored answers in %s.json are damaged or from a later release, and are dropped", name);
    file_store_put(c->files, name, SLICE_NONE, false);
}

int list_cache_new(const char *dir, ListCache **cache) {
    CLEANUP(list_cache_free) ListCache *c = calloc(1, sizeof *c);
    AUTO_STRV char **names = NULL;

    if (!c)
        return -ENOMEM;
    list_init(&c->all);

    int r = dir && !(c->dir = strdup(dir)) ? -ENOMEM : alarm_init(&c->expiry, expire);
    if (r < 0)
        return r;
    if (path_is_dir(dir) && open_files(c) && file_store_list(c->files, &names) == 0)
        for (char **name = names; name && *name; name++)
            load_file(c, *name);
    expire(&c->expiry);
    *cache = TAKE_PTR(c);
    return 0;
}

void list_cache_free(ListCache **cache) {
    AUTO_FREE ListCache *c = TAKE_PTR(*cache);

    if (!c)
        return;
    LIST_FOREACH(ListCacheEntry, e, &c->all, node)
        list_cache_entry_free(c, e);
    file_store_close(&c->files);
    alarm_clear(&c->expiry);
    table_clear(&c->by_id);
    free(c->dir);
}

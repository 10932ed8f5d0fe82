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

/* In seconds. A part is as old as the last time that a process gave it. */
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
    FileStore *files; /* NULL until it is needed, and while the folder cannot be used */
    List all;         /* the least recently used first */
    Table by_id;
    size_t size;
    Alarm expiry;
    bool has_complained;
};

static const char *name_of_part(ListKind part) {
    return part == PART_INIT_RESULT ? "greeting" : list_words[part].key;
}

static Digest id_of(const ListCacheKey *key) {
    return digest_of_list((Slice[]){digest_slice(&key->source), digest_slice(&key->profile)}, 2);
}

static const char *file_of(const ListCacheEntry *a, DigestText *storage) {
    digest_format(&a->id, storage);
    storage->text[NAME_DIGITS] = '\0';
    return storage->text;
}

/* A write that has failed may mean that the folder is gone, so it is opened anew. */
static bool open_files(ListCache *s) {
    int r = s->files ? file_store_take_error(s->files) : 0;

    if (r < 0)
        file_store_close(&s->files);
    if (!s->files && s->dir)
        r = file_store_open(s->dir, &s->files) ?: r;
    if (r < 0 && !s->has_complained)
        log_warning("servers' answers may not survive a restart: cannot write to %s: %s", s->dir,
                    strerror(-r));
    s->has_complained |= r < 0;
    return s->files;
}

static void remove_file(ListCache *s, const ListCacheEntry *a) {
    DigestText name;

    if (s->files)
        file_store_put(s->files, file_of(a, &name), SLICE_NONE, false);
}

static void write_file(ListCache *s, const ListCacheEntry *a) {
    AUTO_BUFFER Buffer text = {0};
    DigestText source, profile, name;

    if (a->has_secret || !open_files(s) || file_store_is_congested(s->files)) {
        remove_file(s, a);
        return;
    }
    JsonWriter w = {&text};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_INT("format", LIST_CACHE_FORMAT),
           J_TEXT("source", digest_format(&a->source, &source)),
           J_TEXT("profile", digest_format(&a->profile, &profile)), J_BOOL("modern", a->is_modern),
           J_STRING("server", a->server));
    for (ListKind part = 0; part < PARTS; part++)
        if (a->parts[part].result)
            jwrite(&w, J_BREAK,
                   J_OBJECT(name_of_part(part), J_INT("time", a->parts[part].time),
                            J_RAW("result", slice_of(a->parts[part].result))));
    jwrite(&w, J_END_OBJECT);
    buffer_append_char(&text, '\n');
    file_store_put(s->files, file_of(a, &name), text.failed ? SLICE_NONE : buffer_slice(&text),
                   false);
}

static size_t size_of(const ListCacheEntry *a) {
    size_t size = 0;

    for (ListKind part = 0; part < PARTS; part++)
        size += a->parts[part].size;
    return size;
}

/* What finds no room is not known. */
static void set_part(ListCache *s, ListCacheEntry *a, ListKind kind, Slice result, int64_t time) {
    CachedPart *part = &a->parts[kind];

    s->size -= part->size;
    free(part->result);
    *part = (CachedPart){0};
    if (result.data && size_of(a) + result.size <= RECORD_SIZE_MAX &&
        (part->result = slice_dup(result)))
        *part = (CachedPart){part->result, result.size, time};
    s->size += part->size;
}

static void list_cache_entry_free(ListCache *s, ListCacheEntry *a) {
    for (ListKind part = 0; part < PARTS; part++)
        set_part(s, a, part, SLICE_NONE, 0);
    table_remove(&s->by_id, &a->entry);
    list_remove(&a->node);
    free(a);
}

static void list_cache_entry_forget(ListCache *s, ListCacheEntry *a) {
    remove_file(s, a);
    list_cache_entry_free(s, a);
}

static ListCacheEntry *list_cache_entry_new(ListCache *s, const ListCacheKey *key, bool is_modern) {
    ListCacheEntry *a = calloc(1, sizeof *a + strlen(key->server) + 1);

    if (!a)
        return NULL;
    *a = (ListCacheEntry){
        .id = id_of(key), .source = key->source, .profile = key->profile, .is_modern = is_modern};
    slice_copy_to(a->server, slice_of(key->server));
    list_init(&a->node);
    list_append(&s->all, &a->node);
    table_insert(&s->by_id, &a->entry, digest_key(&a->id));
    return a;
}

static ListCacheEntry *find(ListCache *s, const ListCacheKey *key) {
    Digest id = id_of(key);
    ListCacheEntry *a = TABLE_FIND(&s->by_id, digest_key(&id), ListCacheEntry, entry);

    if (!a || !digest_equal(&a->id, &id))
        return NULL;
    list_append(&s->all, &a->node);
    return a;
}

const ListCacheEntry *list_cache_find(ListCache *s, const ListCacheKey *key) {
    return find(s, key);
}

Slice list_cache_entry_part(const ListCacheEntry *a, ListKind part) {
    return (Slice){a->parts[part].result, a->parts[part].size};
}

Slice list_cache_find_part(const ListCache *s, const ListCacheKey *key, ListKind part) {
    Slice found = SLICE_NONE;

    LIST_FOREACH(ListCacheEntry, a, &s->all, node)
        if (a->parts[part].result && digest_equal(&a->source, &key->source) &&
            strcmp(a->server, key->server) == 0)
            found = list_cache_entry_part(a, part);
    return found;
}

bool list_cache_entry_is_modern(const ListCacheEntry *a) {
    return a->is_modern;
}

/* One server's clients, who can make up any number of profiles, push out its own records first. */
static void make_room(ListCache *s, const ListCacheEntry *newest) {
    ListCacheEntry *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(ListCacheEntry, a, &s->all, node)
        if (strcmp(a->server, newest->server) == 0 && n++ == 0)
            oldest = a;
    if (n > RECORDS_PER_SERVER_MAX)
        list_cache_entry_forget(s, oldest);
    LIST_FOREACH(ListCacheEntry, a, &s->all, node)
        if (a != newest && (s->size > STORE_SIZE_MAX || s->by_id.count > RECORDS_MAX))
            list_cache_entry_forget(s, a);
}

void list_cache_put(ListCache *s, const ListCacheKey *key, const ListCacheUpdate *answer) {
    ListCacheEntry *a = find(s, key);
    int64_t now = time(NULL);

    if (a && a->is_modern != answer->is_modern)
        list_cache_entry_forget(s, TAKE_PTR(a));
    if (!a && (answer->part != PART_INIT_RESULT ||
               !(a = list_cache_entry_new(s, key, answer->is_modern))))
        return;
    if (slice_equal(list_cache_entry_part(a, answer->part), answer->result) &&
        (!answer->result.data || llabs(now - a->parts[answer->part].time) < AGE_PRECISION))
        return;

    a->has_secret |= answer->has_secret;
    set_part(s, a, answer->part, answer->result, now);
    if (!a->parts[PART_INIT_RESULT].result) {
        list_cache_entry_forget(s, a);
        return;
    }
    make_room(s, a);
    write_file(s, a);
}

void list_cache_forget(ListCache *s, const char *server, const Digest *source) {
    LIST_FOREACH(ListCacheEntry, a, &s->all, node)
        if (strcmp(a->server, server) == 0 && (!source || digest_equal(&a->source, source)))
            list_cache_entry_forget(s, a);
}

/* A time in the future means that the clock has been set back, and the age is not known. */
static void expire(Alarm *alarm) {
    ListCache *s = CONTAINER_OF(alarm, ListCache, expiry);
    int64_t now = time(NULL);

    LIST_FOREACH(ListCacheEntry, a, &s->all, node) {
        for (ListKind part = 0; part < PARTS; part++)
            if (a->parts[part].time < now - AGE_MAX || a->parts[part].time > now + AGE_PRECISION)
                set_part(s, a, part, SLICE_NONE, 0);
        if (!a->parts[PART_INIT_RESULT].result)
            list_cache_entry_forget(s, a);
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
                                          jtext_is_array(jtext_find(result, list_words[part].key));
}

/* NULL unless the text is a record, and the first with its key. */
static ListCacheEntry *parse(ListCache *s, Slice text) {
    Slice record = jtext_is_valid(slice_trim(text)) ? slice_trim(text) : SLICE_NONE;
    AUTO_FREE char *server = jtext_string_dup(jtext_find(record, "server"));
    ListCacheKey key = {.server = server};
    uint64_t number;
    ListCacheEntry *a;

    if (!server || !decimal_parse(jtext_find(record, "format"), &number) ||
        number != LIST_CACHE_FORMAT || !read_digest(record, "source", &key.source) ||
        !read_digest(record, "profile", &key.profile) || find(s, &key) ||
        !(a = list_cache_entry_new(s, &key, slice_is(jtext_find(record, "modern"), "true"))))
        return NULL;

    for (ListKind part = 0; part < PARTS; part++) {
        Slice stored = jtext_find(record, name_of_part(part)),
              result = jtext_find(stored, "result");

        if (is_result_of(part, result) && decimal_parse(jtext_find(stored, "time"), &number) &&
            number <= INT64_MAX)
            set_part(s, a, part, result, (int64_t)number);
    }
    if (!a->parts[PART_INIT_RESULT].result)
        list_cache_entry_free(s, TAKE_PTR(a));
    return a;
}

bool list_cache_load_text(ListCache *s, Slice text) {
    return parse(s, text);
}

static void load_file(ListCache *s, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    ListCacheEntry *a = file_store_read(s->files, name, &text, RECORD_SIZE_MAX + 4 * KIB) == 0
                            ? parse(s, buffer_slice(&text))
                            : NULL;
    DigestText expected;

    if (a && strcmp(name, file_of(a, &expected)) == 0) {
        make_room(s, a);
        return;
    }
    if (a)
        list_cache_entry_free(s, a);
    log_limited(
        "the stored answers in %s.json are damaged or from a later release, and are dropped", name);
    file_store_put(s->files, name, SLICE_NONE, false);
}

int list_cache_new(const char *dir, ListCache **cache) {
    CLEANUP(list_cache_free) ListCache *s = calloc(1, sizeof *s);
    AUTO_STRV char **names = NULL;

    if (!s)
        return -ENOMEM;
    list_init(&s->all);

    int r = dir && !(s->dir = strdup(dir)) ? -ENOMEM : alarm_init(&s->expiry, expire);
    if (r < 0)
        return r;
    if (path_is_dir(dir) && open_files(s) && file_store_list(s->files, &names) == 0)
        for (char **name = names; name && *name; name++)
            load_file(s, *name);
    expire(&s->expiry);
    *cache = TAKE_PTR(s);
    return 0;
}

void list_cache_free(ListCache **cache) {
    AUTO_FREE ListCache *s = TAKE_PTR(*cache);

    if (!s)
        return;
    LIST_FOREACH(ListCacheEntry, a, &s->all, node)
        list_cache_entry_free(s, a);
    file_store_close(&s->files);
    alarm_clear(&s->expiry);
    table_clear(&s->by_id);
    free(s->dir);
}

#include "pool/stores/answer-store.h"

#include <errno.h>
#include <time.h>

#include "base/json.h"
#include "base/log.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/table.h"
#include "base/text.h"
#include "base/timer.h"
#include "protocol/json/json-text.h"
#include "session/store.h"

#define PARTS (PART_GREETING + 1)

#define RECORD_SIZE_MAX (8 * MIB)
#define STORE_SIZE_MAX (32 * MIB)
#define RECORDS_MAX 4096
#define RECORDS_PER_SERVER_MAX 256

/* In seconds. A part is as old as the last time that a process gave it. */
#define AGE_MAX (7 * 86400)
#define AGE_PRECISION 3600

#define NAME_DIGITS 24

typedef struct Part {
    char *result;
    size_t size;
    int64_t time;
} Part;

struct Answers {
    List node;
    TableEntry entry;
    Digest id, source, profile;
    bool is_modern, has_secret;
    Part parts[PARTS];
    char server[];
};

struct AnswerStore {
    char *folder;
    Store *files; /* NULL until it is needed, and while the folder cannot be used */
    List all;     /* the least recently used first */
    Table by_id;
    size_t size;
    Alarm expiry;
    bool has_complained;
};

static const char *name_of_part(ListKind part) {
    return part == PART_GREETING ? "greeting" : list_words[part].key;
}

static Digest id_of(const AnswerKey *key) {
    return digest_of_list((Slice[]){digest_slice(&key->source), digest_slice(&key->profile)}, 2);
}

static const char *file_of(const Answers *a, DigestText *storage) {
    digest_format(&a->id, storage);
    storage->text[NAME_DIGITS] = '\0';
    return storage->text;
}

/* A write that has failed may mean that the folder is gone, so it is opened anew. */
static bool open_files(AnswerStore *s) {
    int r = s->files ? store_take_error(s->files) : 0;

    if (r < 0)
        store_close(&s->files);
    if (!s->files && s->folder)
        r = store_open(s->folder, &s->files) ?: r;
    if (r < 0 && !s->has_complained)
        log_warning("servers' answers may not survive a restart: cannot write to %s: %s", s->folder,
                    strerror(-r));
    s->has_complained |= r < 0;
    return s->files;
}

static void remove_file(AnswerStore *s, const Answers *a) {
    DigestText name;

    if (s->files)
        store_put(s->files, file_of(a, &name), SLICE_NONE, false);
}

static void write_file(AnswerStore *s, const Answers *a) {
    AUTO_BUFFER Buffer text = {0};
    DigestText source, profile, name;

    if (a->has_secret || !open_files(s) || store_is_congested(s->files)) {
        remove_file(s, a);
        return;
    }
    buffer_printf(&text,
                  "{\"format\":%d,\"source\":\"%s\",\"profile\":\"%s\",\"modern\":%s,\"server\":",
                  ANSWERS_FORMAT, digest_format(&a->source, &source).data,
                  digest_format(&a->profile, &profile).data, a->is_modern ? "true" : "false");
    json_write_string(&text, a->server);
    for (ListKind part = 0; part < PARTS; part++)
        if (a->parts[part].result)
            buffer_printf(&text, ",\n\"%s\":{\"time\":%jd,\"result\":%s}", name_of_part(part),
                          (intmax_t)a->parts[part].time, a->parts[part].result);
    buffer_append(&text, SLICE("}\n"));
    store_put(s->files, file_of(a, &name), text.failed ? SLICE_NONE : buffer_slice(&text), false);
}

static size_t size_of(const Answers *a) {
    size_t size = 0;

    for (ListKind part = 0; part < PARTS; part++)
        size += a->parts[part].size;
    return size;
}

/* What finds no room is not known. */
static void set_part(AnswerStore *s, Answers *a, ListKind kind, Slice result, int64_t time) {
    Part *part = &a->parts[kind];

    s->size -= part->size;
    free(part->result);
    *part = (Part){0};
    if (result.data && size_of(a) + result.size <= RECORD_SIZE_MAX &&
        (part->result = slice_dup(result)))
        *part = (Part){part->result, result.size, time};
    s->size += part->size;
}

static void answers_free(AnswerStore *s, Answers *a) {
    for (ListKind part = 0; part < PARTS; part++)
        set_part(s, a, part, SLICE_NONE, 0);
    table_remove(&s->by_id, &a->entry);
    list_remove(&a->node);
    free(a);
}

static void answers_forget(AnswerStore *s, Answers *a) {
    remove_file(s, a);
    answers_free(s, a);
}

static Answers *answers_new(AnswerStore *s, const AnswerKey *key, bool is_modern) {
    Answers *a = calloc(1, sizeof *a + strlen(key->server) + 1);

    if (!a)
        return NULL;
    *a = (Answers){
        .id = id_of(key), .source = key->source, .profile = key->profile, .is_modern = is_modern};
    slice_copy_to(a->server, slice_of(key->server));
    list_init(&a->node);
    list_append(&s->all, &a->node);
    table_insert(&s->by_id, &a->entry, digest_key(&a->id));
    return a;
}

static Answers *find(AnswerStore *s, const AnswerKey *key) {
    Digest id = id_of(key);
    Answers *a = TABLE_FIND(&s->by_id, digest_key(&id), Answers, entry);

    if (!a || !digest_equal(&a->id, &id))
        return NULL;
    list_append(&s->all, &a->node);
    return a;
}

const Answers *answer_store_find(AnswerStore *s, const AnswerKey *key) {
    return find(s, key);
}

Slice answers_part(const Answers *a, ListKind part) {
    return (Slice){a->parts[part].result, a->parts[part].size};
}

Slice answer_store_find_part(const AnswerStore *s, const AnswerKey *key, ListKind part) {
    Slice found = SLICE_NONE;

    LIST_FOREACH(Answers, a, &s->all, node)
        if (a->parts[part].result && digest_equal(&a->source, &key->source) &&
            strcmp(a->server, key->server) == 0)
            found = answers_part(a, part);
    return found;
}

bool answers_are_modern(const Answers *a) {
    return a->is_modern;
}

/* One server's clients, who can make up any number of profiles, push out its own records first. */
static void make_room(AnswerStore *s, const Answers *newest) {
    Answers *oldest = NULL;
    size_t n = 0;

    LIST_FOREACH(Answers, a, &s->all, node)
        if (strcmp(a->server, newest->server) == 0 && n++ == 0)
            oldest = a;
    if (n > RECORDS_PER_SERVER_MAX)
        answers_forget(s, oldest);
    LIST_FOREACH(Answers, a, &s->all, node)
        if (a != newest && (s->size > STORE_SIZE_MAX || s->by_id.count > RECORDS_MAX))
            answers_forget(s, a);
}

void answer_store_put(AnswerStore *s, const AnswerKey *key, const NewAnswer *answer) {
    Answers *a = find(s, key);
    int64_t now = time(NULL);

    if (a && a->is_modern != answer->is_modern)
        answers_forget(s, TAKE_PTR(a));
    if (!a && (answer->part != PART_GREETING || !(a = answers_new(s, key, answer->is_modern))))
        return;
    if (slice_equal(answers_part(a, answer->part), answer->result) &&
        (!answer->result.data || llabs(now - a->parts[answer->part].time) < AGE_PRECISION))
        return;

    a->has_secret |= answer->has_secret;
    set_part(s, a, answer->part, answer->result, now);
    if (!a->parts[PART_GREETING].result) {
        answers_forget(s, a);
        return;
    }
    make_room(s, a);
    write_file(s, a);
}

void answer_store_forget(AnswerStore *s, const char *server, const Digest *source) {
    LIST_FOREACH(Answers, a, &s->all, node)
        if (strcmp(a->server, server) == 0 && (!source || digest_equal(&a->source, source)))
            answers_forget(s, a);
}

/* A time in the future means that the clock has been set back, and the age is not known. */
static void expire(Alarm *alarm) {
    AnswerStore *s = CONTAINER_OF(alarm, AnswerStore, expiry);
    int64_t now = time(NULL);

    LIST_FOREACH(Answers, a, &s->all, node) {
        for (ListKind part = 0; part < PARTS; part++)
            if (a->parts[part].time < now - AGE_MAX || a->parts[part].time > now + AGE_PRECISION)
                set_part(s, a, part, SLICE_NONE, 0);
        if (!a->parts[PART_GREETING].result)
            answers_forget(s, a);
    }
    alarm_set(alarm, AGE_PRECISION * SECOND);
}

static bool read_digest(Slice record, const char *key, Digest *digest) {
    Slice value = json_find(record, key);

    return json_is_string(value) && digest_parse(json_inside(value), digest);
}

static bool is_result_of(ListKind part, Slice result) {
    return part == PART_GREETING ? json_is_object(result)
                                 : slice_is(result, NO_SUCH_LIST) ||
                                       json_is_array(json_find(result, list_words[part].key));
}

/* NULL unless the text is a record, and the first with its key. */
static Answers *parse(AnswerStore *s, Slice text) {
    Slice record = json_is_valid(slice_trim(text)) ? slice_trim(text) : SLICE_NONE;
    AUTO_FREE char *server = json_string_dup(json_find(record, "server"));
    AnswerKey key = {.server = server};
    uint64_t number;
    Answers *a;

    if (!server || !decimal_parse(json_find(record, "format"), &number) ||
        number != ANSWERS_FORMAT || !read_digest(record, "source", &key.source) ||
        !read_digest(record, "profile", &key.profile) || find(s, &key) ||
        !(a = answers_new(s, &key, slice_is(json_find(record, "modern"), "true"))))
        return NULL;

    for (ListKind part = 0; part < PARTS; part++) {
        Slice stored = json_find(record, name_of_part(part)), result = json_find(stored, "result");

        if (is_result_of(part, result) && decimal_parse(json_find(stored, "time"), &number) &&
            number <= INT64_MAX)
            set_part(s, a, part, result, (int64_t)number);
    }
    if (!a->parts[PART_GREETING].result)
        answers_free(s, TAKE_PTR(a));
    return a;
}

bool answer_store_load_text(AnswerStore *s, Slice text) {
    return parse(s, text);
}

static void load_file(AnswerStore *s, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    Answers *a = store_read(s->files, name, &text, RECORD_SIZE_MAX + 4 * KIB) == 0
                     ? parse(s, buffer_slice(&text))
                     : NULL;
    DigestText expected;

    if (a && strcmp(name, file_of(a, &expected)) == 0) {
        make_room(s, a);
        return;
    }
    if (a)
        answers_free(s, a);
    log_limited(
        "the stored answers in %s.json are damaged or from a later release, and are dropped", name);
    store_put(s->files, name, SLICE_NONE, false);
}

int answer_store_new(const char *folder, AnswerStore **store) {
    CLEANUP(answer_store_free) AnswerStore *s = calloc(1, sizeof *s);
    AUTO_STRV char **names = NULL;

    if (!s)
        return -ENOMEM;
    list_init(&s->all);

    int r = folder && !(s->folder = strdup(folder)) ? -ENOMEM : alarm_init(&s->expiry, expire);
    if (r < 0)
        return r;
    if (path_is_folder(folder) && open_files(s) && store_list(s->files, &names) == 0)
        for (char **name = names; name && *name; name++)
            load_file(s, *name);
    expire(&s->expiry);
    *store = TAKE_PTR(s);
    return 0;
}

void answer_store_free(AnswerStore **store) {
    AUTO_FREE AnswerStore *s = TAKE_PTR(*store);

    if (!s)
        return;
    LIST_FOREACH(Answers, a, &s->all, node)
        answers_free(s, a);
    store_close(&s->files);
    alarm_clear(&s->expiry);
    table_clear(&s->by_id);
    free(s->folder);
}

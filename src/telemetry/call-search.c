#include "telemetry/call-search.h"

#include "lib/base/text.h"
#include "lib/json/json-writer.h"
#include "telemetry/call-store.h"

#define ROWS_AT_ONCE 200
#define PAGE_ROWS_MAX 10000
#define PAGE_SIZE_MAX (8 * MIB)
#define VALUES_MAX 16

#define COLUMNS \
    "time, id, size, duration, cut, owner, server, tool, outcome, cause, address, app, session, " \
    "approval, approver"

/* words[0] is the condition so far. */
typedef struct CallFilter {
    const char *words[VALUES_MAX + 2];
    int n_values;
} CallFilter;

/* Each "?" in the condition stands for the value. */
static void filter_add(CallFilter *f, const char *condition, const char *value) {
    f->words[++f->n_values] = value;
    f->words[0] = scratch_printf("%s%s", f->words[0] ?: "", f->words[0] ? " AND " : "");
    for (Slice rest = slice_of(condition), part; rest.size > 0;) {
        bool has_place = slice_split(&rest, '?', &part);

        f->words[0] = scratch_printf("%s%.*s%s", f->words[0], SLICE_ARGS(part),
                                     has_place ? scratch_printf("$%d", f->n_values) : "");
    }
}

static const char *like_pattern(Slice text, bool has_wildcards) {
    Buffer out = {0};

    buffer_append(&out, has_wildcards ? SLICE("") : SLICE("%"));
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '*' && has_wildcards)
            buffer_append_char(&out, '%');
        else
            buffer_printf(&out, "%s%c", strchr("%_!", text.data[i]) ? "!" : "", text.data[i]);
    buffer_append(&out, has_wildcards ? SLICE("") : SLICE("%"));
    return scratch_take_buffer(&out);
}

/* The text may be within a string, where it is escaped, or be a piece of the JSON itself. */
static void filter_by_text(CallFilter *f, const char *text) {
    AUTO_BUFFER Buffer escaped = {0};

    jwrite_string(&escaped, text);
    if (escaped.failed)
        db_fatal("out of memory");
    f->words[++f->n_values] = like_pattern((Slice){escaped.data + 1, escaped.size - 2}, false);

    const char *like = db_is_shared() ? "ILIKE" : "LIKE";
    const char *condition =
        scratch_printf("arguments %s ? ESCAPE '!' OR result %s ? ESCAPE '!'", like, like);
    if (escaped.size - 2 != strlen(text))
        condition = scratch_printf("%s OR arguments %s $%d ESCAPE '!' OR result %s $%d ESCAPE '!'",
                                   condition, like, f->n_values, like, f->n_values);
    else
        f->n_values--;
    filter_add(f, scratch_printf("(%s)", condition), like_pattern(slice_of(text), false));
}

static const char *escaped_text(json_object *request, const char *key) {
    Buffer out = {0};

    text_write_escaped(&out, jtree_get_bytes(request, key));
    return scratch_take_buffer(&out);
}

static void filter_by_time(CallFilter *f, json_object *request) {
    filter_add(f, "time >= ?",
               scratch_number(MAX(jtree_get_int(request, "since") * (int64_t)SECOND,
                                  call_store_oldest_time())));
    if (jtree_member(request, "until", json_type_int))
        filter_add(f, "time < ?",
                   scratch_number(jtree_get_int(request, "until") * (int64_t)SECOND));
}

static CallFilter filter_of(json_object *request) {
    CallFilter f = {0};

    filter_by_time(&f, request);
    if (*jtree_get_string(request, "user"))
        filter_add(&f, "owner = ?", escaped_text(request, "user"));
    if (*jtree_get_string(request, "server"))
        filter_add(&f, "server = ?", escaped_text(request, "server"));
    if (*jtree_get_string(request, "outcome"))
        filter_add(&f, "outcome = ?", escaped_text(request, "outcome"));
    if (*jtree_get_string(request, "tool"))
        filter_add(&f, "lower(tool) LIKE lower(?) ESCAPE '!'",
                   like_pattern(slice_of(escaped_text(request, "tool")), true));
    if (*jtree_get_string(request, "grep"))
        filter_by_text(&f, jtree_get_string(request, "grep"));
    return f;
}

/* `comparison` relates a call to the one that `id` names, which is "TIME-ID". */
static void filter_by_place(CallFilter *f, const char *comparison, Slice id) {
    uint64_t time = 0, number = 0;
    Slice first;

    if (!slice_split(&id, '-', &first) || !decimal_parse(first, &time) ||
        !decimal_parse(id, &number))
        time = 0;
    filter_add(f, *comparison == '=' ? "time = ?" : scratch_printf("time %s= ?", comparison),
               scratch_number((int64_t)time));
    filter_add(f, scratch_printf("(time <> $%d OR id %s ?)", f->n_values, comparison),
               scratch_number((int64_t)number));
}

static void describe(json_object *row, json_object *out) {
    static const char *const texts[][2] = {{"owner", "user"},
                                           {"server", "server"},
                                           {"tool", "tool"},
                                           {"outcome", "outcome"},
                                           {"cause", "cause"},
                                           {"address", "address"},
                                           {"app", "app"},
                                           {"session", "session"},
                                           {"approval", "approval"},
                                           {"approver", "approvedBy"},
                                           {"arguments", "arguments"},
                                           {"result", "result"}};

    jtree_put_string(out, "id",
                     scratch_printf("%jd-%jd", (intmax_t)jtree_get_int(row, "time"),
                                    (intmax_t)jtree_get_int(row, "id")));
    jtree_put_int(out, "time", jtree_get_int(row, "time") / (int64_t)SECOND);
    jtree_put_seconds(out, "seconds", (usec_t)jtree_get_int(row, "duration"));
    for (size_t i = 0; i < ELEMENTSOF(texts); i++)
        if (i < 4 || *jtree_get_string(row, texts[i][0]))
            jtree_share(out, texts[i][1], json_object_object_get(row, texts[i][0]));
    if (jtree_get_int(row, "cut") & 1 << RECORD_ARGUMENTS)
        jtree_put_bool(out, "argumentsCut", true);
    if (jtree_get_int(row, "cut") & 1 << RECORD_RESULT)
        jtree_put_bool(out, "resultCut", true);
}

static int64_t count_unrecorded(json_object *request) {
    CallFilter f = {0};

    filter_by_time(&f, request);
    f.words[0] = scratch_printf("SELECT COALESCE(SUM(calls), 0) AS calls FROM call_gaps WHERE %s",
                                f.words[0]);
    return jtree_get_int(json_object_array_get_idx(db_query(f.words), 0), "calls");
}

static void search(json_object *request, json_object *reply) {
    json_object *found = jtree_add_array(reply, "calls"), *last = NULL;
    size_t limit = (size_t)MIN(jtree_get_int(request, "limit") ?: PAGE_ROWS_MAX, PAGE_ROWS_MAX),
           size = 0;
    bool with_bodies = jtree_get_bool(request, "withBodies"),
         ascends = jtree_get_bool(request, "oldestFirst");
    const char *order = ascends ? "ASC" : "DESC";
    Slice after = jtree_get_bytes(request, "after");

    if (!db_exists())
        return;
    if (after.size == 0)
        jtree_put_int(reply, "unrecorded", count_unrecorded(request));
    for (size_t n = ROWS_AT_ONCE; n == ROWS_AT_ONCE; scratch_release()) {
        CallFilter f = filter_of(request);

        if (jtree_get_bytes(request, "id").data)
            filter_by_place(&f, "=", jtree_get_bytes(request, "id"));
        else if (last || after.size > 0)
            filter_by_place(&f, ascends ? ">" : "<", last ? jtree_get_bytes(last, "id") : after);
        f.words[0] = scratch_printf("SELECT " COLUMNS "%s FROM calls WHERE %s "
                                    "ORDER BY time %s, id %s LIMIT %d",
                                    with_bodies ? ", arguments, result" : "", f.words[0], order,
                                    order, ROWS_AT_ONCE);

        json_object *rows = db_query(f.words);
        n = jtree_length(rows);
        JTREE_FOREACH(row, rows) {
            if (jtree_length(found) == limit || size > PAGE_SIZE_MAX) {
                jtree_put_bytes(reply, "next", jtree_get_bytes(last, "id"));
                return;
            }
            describe(row, last = jtree_add_object(found, NULL));
            size += with_bodies ? (size_t)jtree_get_int(row, "size") : 0;
        }
    }
}

const StoreQuestion calls_question = {search},
                    further_calls_question = {search, .skips_save = true};

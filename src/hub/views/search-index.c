#include "hub/views/search-index.h"

#include <ctype.h>
#include <errno.h>
#include <sqlite3.h>

#include "lib/base/log.h"
#include "lib/json/json-text.h"

#define PLACE_BITS 24
#define QUERY_WORDS_MAX 64
#define PREFIX_MIN 4

/* Per column. Text beyond this would have almost no weight. */
#define TEXT_MAX (8 * KIB)

#define SCHEMA_DEPTH_MAX 3

enum { ADD, REMOVE, QUERY, STATEMENTS };

#define TABLE \
    "CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, tokenize = 'porter " \
    "unicode61')"

/* A word counts twice in a name, and half in a parameter. */
static const char *const statements[STATEMENTS] = {
    [ADD] = "INSERT INTO tools(rowid, name, description, parameters) VALUES (?, ?, ?, ?)",
    [REMOVE] = "DELETE FROM tools WHERE rowid >= ? AND rowid < ?",
    [QUERY] = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 2, 1, 0.5), rowid",
};

/* English stop words. Each has a space on both sides. */
static const char common_words[] =
    " a about all also am an and any are as at be been being but by can could did do does for from "
    "had has have he her here"
    " him his how i if in into is it its just let like m may me might more most much must my need "
    "no not of on or our please"
    " d don ll re s shall she should so some such t than that the their them then there these they "
    "this those "
    "to us ve very want was we"
    " were what when where which while who whom why will with would you your ";

/* Words that mean little unless they are in a tool's name. A query matches them only there. */
static const char weak_words[] =
    " able above advice after again against among anything assist assistance available because"
    " before below best between both certain comprehensive currently detailed details different"
    " down during each either else even ever every few find further get give good hello help hey"
    " hi however include including information interested itself know looking make myself now"
    " off once one only other others out over own particular particularly possible provide"
    " really regarding related relevant same show since something specific specifically still"
    " tell thank thanks themselves through too trying under until up upon use using various via"
    " way well whether whose within without wondering yet ";

struct SearchIndex {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
};

static int fail(SearchIndex *index) {
    log_limited("the index of tools has failed: %s", sqlite3_errmsg(index->db));
    return -EIO;
}

int search_index_new(SearchIndex **result) {
    CLEANUP(search_index_free) SearchIndex *index = calloc(1, sizeof *index);

    if (!index)
        return log_errno(-ENOMEM, "cannot make the index of tools");
    /* With no journal, the one transaction only lets FTS5 write many rows together. */
    if (sqlite3_open(":memory:", &index->db) != SQLITE_OK ||
        sqlite3_exec(index->db,
                     "PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY;" TABLE "; BEGIN", NULL,
                     NULL, NULL) != SQLITE_OK)
        return fail(index);
    for (size_t i = 0; i < STATEMENTS; i++)
        if (sqlite3_prepare_v2(index->db, statements[i], -1, &index->statements[i], NULL) !=
            SQLITE_OK)
            return fail(index);
    *result = TAKE_PTR(index);
    return 0;
}

void search_index_free(SearchIndex **index) {
    AUTO_FREE SearchIndex *s = TAKE_PTR(*index);

    for (size_t i = 0; s && i < STATEMENTS; i++)
        sqlite3_finalize(s->statements[i]);
    if (s)
        sqlite3_close(s->db);
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80;
}

/* Returns true at a word boundary within getFile or HTTPServer. */
static bool case_begins_word(Slice text, size_t i) {
    bool follows_lower =
        islower((unsigned char)text.data[i - 1]) || isdigit((unsigned char)text.data[i - 1]);
    bool begins_lower = i + 2 < text.size && islower((unsigned char)text.data[i + 1]) &&
                        islower((unsigned char)text.data[i + 2]);

    return isupper((unsigned char)text.data[i]) && (follows_lower || begins_lower);
}

static Slice take_word(Slice *text, bool splits_at_case) {
    size_t size = 1;

    while (text->size > 0 && !is_in_word(text->data[0]))
        *text = slice_skip(*text, 1);
    while (size < text->size && is_in_word(text->data[size]) &&
           !(splits_at_case && case_begins_word(*text, size)))
        size++;
    return slice_take(text, size);
}

static bool is_among(Slice word, const char *words) {
    char padded[16] = " ";

    if (word.size + 3 > sizeof padded)
        return false;
    for (size_t i = 0; i < word.size; i++)
        padded[i + 1] = (char)tolower((unsigned char)word.data[i]);
    padded[word.size + 1] = ' ';
    return strstr(words, padded);
}

/* "GitHub" must match both itself and "git hub", so a word is written whole and in its parts. */
static void write_words(Buffer *out, Slice text, size_t max,
                        void (*write)(Buffer *out, Slice word)) {
    for (Slice word; max > 0 && (word = take_word(&text, false)).size > 0;)
        for (Slice rest = word, part = word; max > 0 && part.size > 0;
             part = take_word(&rest, true)) {
            bool is_repeat = part.size == word.size && rest.size < word.size;

            if (is_repeat || is_among(part, common_words))
                continue;
            write(out, part);
            max--;
        }
}

static void write_word(Buffer *out, Slice word) {
    buffer_printf(out, "%.*s ", SLICE_ARGS(word));
}

/*
 * The word is quoted and contains no quote, so a query cannot inject FTS5 syntax. A word also
 * matches as a prefix, as "repo" does "repository", and then counts half as much.
 */
static void write_term(Buffer *out, Slice word) {
    bool is_weak = is_among(word, weak_words);

    buffer_printf(out, "%s%s\"%.*s\"", out->size > 0 ? " OR " : "", is_weak ? "name:" : "",
                  SLICE_ARGS(word));
    if (!is_weak)
        buffer_printf(out, " OR \"%.*s\"%s", SLICE_ARGS(word), word.size >= PREFIX_MIN ? "*" : "");
}

static void write_text(Buffer *out, Slice text) {
    write_words(out, slice_head(text, TEXT_MAX - MIN(out->size, TEXT_MAX)), SIZE_MAX, write_word);
}

static void write_string(Buffer *out, Slice value) {
    AUTO_FREE char *text = out->size < TEXT_MAX ? jtext_string_dup(value) : NULL;

    write_text(out, slice_of(text));
}

/* NOLINTNEXTLINE(misc-no-recursion): SCHEMA_DEPTH_MAX bounds it. */
static void write_parameters(Buffer *out, Slice schema, unsigned depth) {
    Slice properties = jtext_find(
        jtext_find(schema, "items").data ? jtext_find(schema, "items") : schema, "properties");

    for (Slice rest = jtext_is_object(properties) ? jtext_inside(properties) : SLICE_NONE, name;
         (name = jtext_take_token(&rest)).data;) {
        Slice property = jtext_take_token(&rest);

        write_string(out, name);
        write_string(out, jtext_find(property, "description"));
        if (depth < SCHEMA_DEPTH_MAX)
            write_parameters(out, property, depth + 1);
    }
}

static int run(SearchIndex *index, sqlite3_stmt *statement) {
    int r = sqlite3_step(statement) == SQLITE_DONE ? 0 : fail(index);

    sqlite3_reset(statement);
    return r;
}

int search_index_add(SearchIndex *index, uint64_t list, size_t position, Slice name, Slice tool) {
    AUTO_BUFFER Buffer names = {0}, description = {0}, parameters = {0};
    sqlite3_stmt *add = index->statements[ADD];

    write_text(&names, name);
    write_string(&names, jtext_find(tool, "title"));
    write_string(&description, jtext_find(tool, "description"));
    write_parameters(&parameters, jtext_find(tool, "inputSchema"), 1);

    sqlite3_bind_int64(add, 1, (int64_t)(list << PLACE_BITS | position));
    sqlite3_bind_text(add, 2, buffer_string(&names), -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 3, buffer_string(&description), -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 4, buffer_string(&parameters), -1, SQLITE_STATIC);
    return run(index, add);
}

void search_index_remove(SearchIndex *index, uint64_t list) {
    sqlite3_bind_int64(index->statements[REMOVE], 1, (int64_t)(list << PLACE_BITS));
    sqlite3_bind_int64(index->statements[REMOVE], 2, (int64_t)((list + 1) << PLACE_BITS));
    run(index, index->statements[REMOVE]);
}

int search_index_query(SearchIndex *index, Slice query,
                       bool (*take)(void *userdata, uint64_t list, size_t position),
                       void *userdata) {
    sqlite3_stmt *select = index->statements[QUERY];
    AUTO_BUFFER Buffer match = {0};
    int step;

    write_words(&match, slice_head(query, TEXT_MAX), QUERY_WORDS_MAX, write_term);
    if (match.failed || match.size == 0)
        return match.failed ? -ENOMEM : 0;

    sqlite3_bind_text(select, 1, match.data, -1, SQLITE_STATIC);
    while ((step = sqlite3_step(select)) == SQLITE_ROW) {
        uint64_t row = (uint64_t)sqlite3_column_int64(select, 0);

        if (!take(userdata, row >> PLACE_BITS, row & ((1U << PLACE_BITS) - 1)))
            break;
    }

    int r = step == SQLITE_ROW || step == SQLITE_DONE ? 0 : fail(index);
    sqlite3_reset(select);
    return r;
}

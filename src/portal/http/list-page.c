#include "portal/http/list-page.h"

#include <locale.h>
#include <wctype.h>

#include "lib/base/text.h"
#include "lib/db/db.h"
#include "lib/http/form.h"

#define PAGE_SIZE 50

typedef struct SortedRow {
    json_object *row;
    size_t position;
    double number;
    const char *text;
} SortedRow;

static void write_folded(Buffer *out, Slice text) {
    static locale_t unicode;
    char bytes[4];

    unicode = unicode ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    for (uint32_t c = 0; text.size > 0;) {
        int size = utf8_decode(text, &c);

        text = slice_skip(text, (size_t)MAX(size, 1));
        if (size > 0)
            buffer_append(out,
                          (Slice){bytes, utf8_encode(unicode ? towlower_l(c, unicode) : c, bytes)});
    }
}

static const char *folded(Slice text) {
    Buffer out = {0};

    write_folded(&out, text);
    return scratch_take_buffer(&out);
}

static bool has_words(json_object *row, char *const *keys, Slice words) {
    AUTO_BUFFER Buffer text = {0};

    for (; *keys; keys++) {
        json_object *value = json_object_object_get(row, *keys);

        if (!json_object_is_type(value, json_type_array))
            write_folded(&text, slice_of(json_object_get_string(value)));
        JTREE_FOREACH(item, value) {
            write_folded(&text, slice_of(json_object_get_string(item)));
            buffer_append_char(&text, ' ');
        }
        buffer_append_char(&text, ' ');
    }
    for (Slice word; words.size > 0;) {
        slice_split(&words, ' ', &word);
        if (!memmem(buffer_string(&text), text.size, word.data, word.size))
            return false;
    }
    return true;
}

json_object *list_page_search(const PortalRequest *req, json_object *rows, char *const *keys) {
    Slice words = slice_of(folded(slice_of(portal_request_query(req, "q"))));
    json_object *found = scratch_json(json_object_new_array());

    jtree_put_string(req->data, "q", portal_request_query(req, "q"));
    JTREE_FOREACH(row, rows)
        if (words.size == 0 || has_words(row, keys, words))
            jtree_append(found, json_object_get(row));
    return found;
}

static int compare_rows(const void *first, const void *second, void *direction) {
    const SortedRow *a = first, *b = second;
    int order = (a->number > b->number) - (a->number < b->number) ?: strverscmp(a->text, b->text);

    return order * *(int *)direction ?: (a->position > b->position) - (a->position < b->position);
}

static json_object *sorted(json_object *rows, const char *key, int direction) {
    json_object *result = scratch_json(json_object_new_array());
    AUTO_FREE SortedRow *all = calloc(jtree_length(rows) + 1, sizeof *all);

    if (!all)
        db_fatal("out of memory");
    JTREE_FOREACH(row, rows) {
        Slice text = jtree_get_bytes(row, key);

        all[row_i] = (SortedRow){
            row, row_i, text.data ? 0 : json_object_get_double(json_object_object_get(row, key)),
            text.data ? folded(text) : ""};
    }
    qsort_r(all, jtree_length(rows), sizeof *all, compare_rows, &direction);
    for (size_t i = 0; i < jtree_length(rows); i++)
        jtree_append(result, json_object_get(all[i].row));
    return result;
}

static const char *link_with(const PortalRequest *req, char *name, const char *value) {
    Buffer query = portal_request_query_without(req, (char *[]){name, "page", "done", NULL});

    form_add(&query, name, value);
    return scratch_take_buffer(&query);
}

/* In the query, "-KEY" puts the largest first. */
static json_object *sort_by_column(PortalRequest *req, json_object *rows, const Column *columns) {
    json_object *headings = jtree_add_array(req->data, "columns");
    const char *wanted = portal_request_query(req, "sort");
    const Column *chosen = columns;
    bool descends = chosen->starts_with_largest;

    for (const Column *c = columns; c->title; c++)
        if (c->key && strcmp(c->key, wanted + (*wanted == '-')) == 0) {
            chosen = c;
            descends = *wanted == '-';
        }
    for (const Column *c = columns; c->title; c++) {
        json_object *heading = jtree_add_object(headings, NULL);
        bool would_descend = c == chosen ? !descends : c->starts_with_largest;

        jtree_put_string(heading, "heading", c->title);
        if (c->key)
            jtree_put_string(
                heading, "sortLink",
                link_with(req, "sort", scratch_printf("%s%s", would_descend ? "-" : "", c->key)));
        if (c == chosen)
            jtree_put_string(heading, "order", descends ? "descending" : "ascending");
    }
    return sorted(rows, chosen->key, descends ? -1 : 1);
}

/* A search begins at the first page, but keeps the order and the filters. */
static void keep_in_search(PortalRequest *req) {
    json_object *kept = jtree_add_array(req->data, "kept");

    for (char **name = (char *[]){"sort", "name", "user", "server", "group", NULL}; *name; name++) {
        const char *value = portal_request_query(req, *name);
        json_object *field = *value ? jtree_add_object(kept, NULL) : NULL;

        jtree_put_string(field, "name", *name);
        jtree_put_string(field, "value", value);
    }
}

json_object *list_page_show(PortalRequest *req, json_object *rows, const ListPage *list) {
    json_object *shown = scratch_json(json_object_new_array()),
                *pages = jtree_add_object(req->data, "pages");
    size_t size = list->page_size ?: PAGE_SIZE;
    uint64_t page = 1;

    keep_in_search(req);
    jtree_put_string(req->data, "searchLabel", list->search_label);
    rows = list->searched ? list_page_search(req, rows, list->searched) : rows;
    rows = list->columns ? sort_by_column(req, rows, list->columns) : rows;

    size_t total = jtree_length(rows), last = MAX((total + size - 1) / size, 1);
    decimal_parse(slice_of(portal_request_query(req, "page")), &page);
    page = MIN(MAX(page, 1), last);
    for (size_t i = (page - 1) * size; i < MIN(page * size, total); i++)
        jtree_append(shown, json_object_get(json_object_array_get_idx(rows, i)));
    jtree_put_int(req->data, "total", (int64_t)total);
    jtree_put_int(pages, "first", (int64_t)((page - 1) * size + 1));
    jtree_put_int(pages, "last", (int64_t)MIN(page * size, total));
    jtree_put_string(pages, "previous",
                     page > 1 ? link_with(req, "page", scratch_number((int64_t)page - 1)) : "");
    jtree_put_string(pages, "next",
                     page < last ? link_with(req, "page", scratch_number((int64_t)page + 1)) : "");
    return shown;
}

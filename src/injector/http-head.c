#include "injector/http-head.h"

#include <ctype.h>

#include "lib/http/url.h"

void http_head_reset(HttpHead *h, enum http_parser_type type) {
    http_parser_init(&h->parser, type);
    buffer_reset(&h->start);
    buffer_reset(&h->fields);
    h->is_in_name = h->is_complete = false;
}

void http_head_clear(HttpHead *h) {
    buffer_clear(&h->start);
    buffer_clear(&h->fields);
}

static int append_text(Buffer *out, const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)data[i]) && data[i] != '\t')
            return -1;
    buffer_append(out, (Slice){data, size});
    return out->failed ? -1 : 0;
}

int http_head_on_start(http_parser *parser, const char *data, size_t size) {
    return append_text(&CONTAINER_OF(parser, HttpHead, parser)->start, data, size);
}

static int append_to_field(http_parser *parser, bool is_name, const char *data, size_t size) {
    HttpHead *h = CONTAINER_OF(parser, HttpHead, parser);

    if (h->is_complete)
        return 0;
    if (h->is_in_name != is_name)
        buffer_append_char(&h->fields, '\0');
    h->is_in_name = is_name;
    return append_text(&h->fields, data, size);
}

int http_head_on_name(http_parser *parser, const char *data, size_t size) {
    return append_to_field(parser, true, data, size);
}

int http_head_on_value(http_parser *parser, const char *data, size_t size) {
    return append_to_field(parser, false, data, size);
}

bool http_head_next(const HttpHead *h, HttpField *field) {
    const char *end = buffer_string(&h->fields) + h->fields.size;
    const char *at = field->name.data ? strchr(strchr(field->name.data, '\0') + 1, '\0')
                                      : buffer_string(&h->fields);

    if (at == end || strchr(at + 1, '\0') == end)
        return false;
    field->name = slice_of(at + 1);
    field->value = slice_trim(slice_of(field->name.data + field->name.size + 1));
    return true;
}

bool http_field_is(const HttpField *field, const char *name) {
    if (field->name.size != strlen(name))
        return false;
    for (size_t i = 0; i < field->name.size; i++) {
        int a = tolower((unsigned char)field->name.data[i]), b = tolower((unsigned char)name[i]);

        if ((a == '_' ? '-' : a) != (b == '_' ? '-' : b))
            return false;
    }
    return true;
}

size_t http_head_find(const HttpHead *h, const char *name, Slice *value) {
    size_t count = 0;

    *value = SLICE_NONE;
    for (HttpField field = {0}; http_head_next(h, &field);)
        if (http_field_is(&field, name)) {
            *value = field.value;
            count++;
        }
    return count;
}

bool http_head_complete(HttpHead *h) {
    Slice coding;
    size_t n_codings = http_head_find(h, "Transfer-Encoding", &coding);

    h->is_complete = true;
    for (HttpField field = {0}; http_head_next(h, &field);)
        if (!header_name_is_valid(field.name))
            return false;
    return n_codings == 0 ||
           (n_codings == 1 && slice_is_nocase(coding, "chunked") && (h->parser.flags & F_CHUNKED));
}

bool http_field_is_hop_by_hop(const HttpField *field) {
    static const char *const names[] = {
        "Connection", "Content-Length", "Keep-Alive",        "Proxy-Connection",
        "TE",         "Trailer",        "Transfer-Encoding", "Upgrade"};

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        if (http_field_is(field, names[i]))
            return true;
    return false;
}

void http_write_field(Buffer *out, Slice name, Slice value) {
    buffer_printf(out, "%.*s: %.*s\r\n", SLICE_ARGS(name), SLICE_ARGS(value));
}

void http_write_chunk(Buffer *out, Slice bytes) {
    if (bytes.size == 0)
        return;
    buffer_printf(out, "%zx\r\n", bytes.size);
    buffer_append(out, bytes);
    buffer_append(out, SLICE("\r\n"));
}

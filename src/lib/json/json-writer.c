#include "lib/json/json-writer.h"

#include "lib/base/text.h"
#include "lib/json/json-text.h"

static bool needs_escape(unsigned char c) {
    return c < ' ' || c == '"' || c == '\\';
}

static void write_escape(Buffer *out, unsigned char c) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *known = c ? strchr(meanings, c) : NULL;

    if (known)
        buffer_printf(out, "\\%c", letters[known - meanings]);
    else
        buffer_printf(out, "\\u%04x", c);
}

/* Returns the number of leading bytes that need no escaping or replacement. */
static size_t count_plain(Slice text) {
    size_t n = 0;

    while (n < text.size && !needs_escape((unsigned char)text.data[n])) {
        int size = (unsigned char)text.data[n] < 0x80
                       ? 1
                       : utf8_decode(slice_skip(text, n), &(uint32_t){0});
        if (size <= 0)
            break;
        n += (size_t)size;
    }
    return n;
}

static void write_text(Buffer *out, Slice text) {
    buffer_append_char(out, '"');
    for (;;) {
        buffer_append(out, slice_take(&text, count_plain(text)));
        if (text.size == 0)
            break;

        unsigned char c = (unsigned char)slice_take(&text, 1).data[0];
        if (needs_escape(c))
            write_escape(out, c);
        else
            buffer_append(out, SLICE(UTF8_REPLACEMENT));
    }
    buffer_append_char(out, '"');
}

static void write_int(Buffer *out, int64_t number) {
    Decimal digits;

    if (number < 0)
        buffer_append_char(out, '-');
    buffer_append(out, decimal_format(&digits, number < 0 ? -(uint64_t)number : (uint64_t)number));
}

static void write_without(Buffer *out, Slice object, const char *omitted) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE;
    Slice comma = SLICE_NONE;

    buffer_append_char(out, '{');
    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        if (omitted && jtext_key_match(key, slice_of(omitted)) != JSON_KEY_OTHER)
            continue;
        buffer_append(out, comma);
        buffer_append(out, key);
        buffer_append_char(out, ':');
        buffer_append(out, value);
        comma = SLICE(",");
    }
    buffer_append_char(out, '}');
}

static bool is_left_out(const JsonToken *t) {
    return t->kind == JSON_TOKEN_TEXT ? !t->text.data
                                      : t->kind == JSON_TOKEN_RAW && t->text.size == 0;
}

static void write_token(JsonWriter *w, const JsonToken *t) {
    Buffer *out = w->out;

    out->failed |= t->failed;
    if (is_left_out(t))
        return;
    if (w->needs_comma && t->kind != JSON_TOKEN_CLOSE)
        buffer_append_char(out, ',');
    if (t->key) {
        write_text(out, slice_of(t->key));
        buffer_append_char(out, ':');
    }
    w->needs_comma =
        t->kind != JSON_TOKEN_OPEN && t->kind != JSON_TOKEN_KEY && t->kind != JSON_TOKEN_BREAK;

    switch (t->kind) {
    case JSON_TOKEN_OPEN:
    case JSON_TOKEN_CLOSE:
        buffer_append_char(out, (char)t->number);
        break;
    case JSON_TOKEN_KEY:
        buffer_append(out, t->text);
        buffer_append_char(out, ':');
        break;
    case JSON_TOKEN_TEXT:
        write_text(out, t->text);
        break;
    case JSON_TOKEN_INT:
        write_int(out, t->number);
        break;
    case JSON_TOKEN_WITHOUT:
        write_without(out, t->text, t->omitted);
        break;
    case JSON_TOKEN_BREAK:
        buffer_append_char(out, '\n');
        break;
    default:
        buffer_append(out, t->text);
    }
}

void jwrite_tokens(JsonWriter *w, const JsonToken *t) {
    unsigned skipping = 0; /* the depth of J_IF within the outermost one that is false */

    for (; w->out && t->kind != JSON_TOKEN_END; t++)
        if (t->kind == JSON_TOKEN_IF)
            skipping += skipping > 0 || !t->number;
        else if (t->kind == JSON_TOKEN_END_IF)
            skipping -= skipping > 0;
        else if (skipping == 0)
            write_token(w, t);
}

#include "lib/mcp/salvage.h"

static void keep(char *storage, size_t capacity, uint8_t *size, char c) {
    if (*size < capacity)
        storage[(*size)++] = c;
}

static void salvage_key(Salvage *s) {
    Slice key = {s->word, s->word_size};

    s->in_id = slice_is(key, "id");
    if (s->in_id)
        s->id_size = 0;
    s->has_method |= slice_is(key, "method");
    s->has_jsonrpc |= slice_is(key, "jsonrpc");
}

static void salvage_string_byte(Salvage *s, char c) {
    s->in_string = s->escaped || c != '"';
    s->escaped = !s->escaped && c == '\\';
    if (s->in_string)
        keep(s->word, sizeof s->word, &s->word_size, c);
}

static void salvage_structure_byte(Salvage *s, char c) {
    if (c == '{' || c == '[') {
        s->depth++;
    } else if (c == '}' || c == ']') {
        /* Braces in a prefix, such as a log format's, are not the message yet. */
        s->closed = --s->depth == 0 && s->id_size > 0;
    } else if (c == '"') {
        s->in_string = true;
        s->word_size = 0;
    } else if (c == ':' && s->depth == 1) {
        salvage_key(s);
    }
}

void salvage_feed(Salvage *s, Slice bytes) {
    for (size_t i = 0; i < bytes.size && !s->closed; i++) {
        char c = bytes.data[i];

        if (!s->in_string && (c == ',' || c == '}'))
            s->in_id = false;
        if (s->in_id)
            keep(s->id, sizeof s->id, &s->id_size, c);

        if (s->in_string)
            salvage_string_byte(s, c);
        else if (s->depth > 0 || c == '{')
            salvage_structure_byte(s, c);
    }
}

Slice salvage_id(const Salvage *s) {
    Slice id = slice_trim((Slice){s->id, s->id_size});

    return id.size > 0 && s->id_size < sizeof s->id ? id : SLICE_NONE;
}

/* For targets whose input is a series of choices. */
#pragma once

#include "fuzz.h"
#include "lib/base/text.h"

static Slice choices;

static uint32_t mixed;

static inline void choices_begin(Slice input) {
    choices = input;
    mixed = 0;
}

/* Returns a number below `n`. Once the input has run out, that follows from the earlier ones. */
static inline size_t choose(size_t n) {
    uint32_t byte = choices.size > 0 ? (unsigned char)slice_take(&choices, 1).data[0] : mixed >> 24;

    mixed = (mixed + byte) * 1664525 + 1013904223;
    return byte % n;
}

/* Writes UTF-8 as a JSON string. One choice decides which characters are escaped, and how. */
static inline void write_any_way(Buffer *out, Slice text) {
    size_t way = choose(256);

    buffer_append_char(out, '"');
    for (uint32_t c = 0; text.size > 0; way = way >> 1 | (way & 1) << 7) {
        Slice bytes = slice_take(&text, (size_t)utf8_decode(text, &c));

        if ((way & 3) == 3 && c > 0xffff)
            buffer_printf(out, "\\u%04x\\u%04X", 0xd7c0 + (c >> 10), 0xdc00 + (c & 0x3ff));
        else if ((way & 3) == 3 || (c < ' ' && c != '\n'))
            buffer_printf(out, way & 4 ? "\\u%04x" : "\\u%04X", c);
        else if (c == '"' || c == '\\' || c == '\n' || (c == '/' && way & 1))
            buffer_printf(out, "\\%c", c == '\n' ? 'n' : (char)c);
        else
            buffer_append(out, bytes);
    }
    buffer_append_char(out, '"');
}

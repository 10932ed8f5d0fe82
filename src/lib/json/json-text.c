#include "lib/json/json-text.h"

#include "lib/base/text.h"

static uint32_t take_code_unit(Slice *s) {
    Slice escape = slice_take(s, 6);
    uint32_t unit = 0;

    for (size_t i = 2; i < escape.size; i++)
        unit = unit << 4 | (uint32_t)hex_digit_value(escape.data[i]);
    return unit;
}

uint32_t jtext_take_character(Slice *s) {
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    uint32_t c = (unsigned char)s->data[0];

    if (c != '\\') {
        int size = c < 0x80 ? 1 : utf8_decode(*s, &c);

        *s = slice_skip(*s, MAX(size, 1));
        return c;
    }
    if (s->data[1] != 'u') {
        char letter = slice_take(s, 2).data[1];
        const char *known = strchr(letters, letter);

        return (unsigned char)(known ? meanings[known - letters] : letter);
    }

    c = take_code_unit(s);
    if (c < 0xd800 || c > 0xdfff)
        return c;

    Slice rest = *s;
    uint32_t low = c < 0xdc00 && slice_starts_with(rest, SLICE("\\u")) ? take_code_unit(&rest) : 0;
    if (low < 0xdc00 || low > 0xdfff)
        return 0xfffd;
    *s = rest;
    return 0x10000 + ((c - 0xd800) << 10) + (low - 0xdc00);
}

static uint32_t fold(uint32_t c) {
    switch (c) {
    case 0x130: /* capital I with a dot */
    case 0x131: /* small i without one */
        return 'i';
    case 0x17f: /* long s */
        return 's';
    case 0x212a: /* Kelvin sign */
        return 'k';
    default:
        return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
    }
}

JsonKeyMatch jtext_key_match(Slice string, Slice key) {
    Slice rest = jtext_inside(string);
    bool same = true;

    if (slice_equal(rest, key))
        return JSON_KEY_SAME;
    for (size_t i = 0; i < key.size; i++) {
        uint32_t c = rest.size > 0 ? jtext_take_character(&rest) : 0, wanted = (uint8_t)key.data[i];

        if (fold(c) != fold(wanted))
            return JSON_KEY_OTHER;
        same &= c == wanted;
    }
    if (rest.size > 0)
        return jtext_take_character(&rest) == 0 ? JSON_KEY_LOOKALIKE : JSON_KEY_OTHER;
    return same ? JSON_KEY_SAME : JSON_KEY_LOOKALIKE;
}

Slice jtext_string_content(Slice value, char *storage, size_t capacity) {
    size_t size = 0;

    if (!jtext_is_string(value))
        return SLICE_NONE;

    Slice rest = jtext_inside(value);
    if (rest.size <= capacity && !memchr(rest.data, '\\', rest.size))
        return rest;
    while (rest.size > 0) {
        char bytes[4];
        size_t n = utf8_encode(jtext_take_character(&rest), bytes);

        if (n > capacity - size)
            return SLICE_NONE;
        memcpy(storage + size, bytes, n);
        size += n;
    }
    return (Slice){storage, size};
}

static bool is_separator(char c) {
    return char_is_space(c) || c == ',' || c == ':';
}

/* Returns the offset of the quote that closes the string at `start`, or text.size. */
static size_t end_of_string(Slice text, size_t start) {
    const char *quote = text.data + start, *end = text.data + text.size;

    while ((quote = memchr(quote + 1, '"', end - quote - 1))) {
        const char *escapes = quote;

        while (escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0)
            return quote - text.data;
    }
    return text.size;
}

Slice jtext_take_token(Slice *inside) {
    size_t size = 0, depth = 0;

    while (inside->size > 0 && is_separator(inside->data[0]))
        *inside = slice_skip(*inside, 1);

    for (; size < inside->size; size++) {
        char c = inside->data[size];

        if (c == '"')
            size = end_of_string(*inside, size);
        else if (c == '{' || c == '[')
            depth++;
        else if (c == '}' || c == ']')
            depth--;
        else if (depth == 0 && is_separator(c))
            break;
    }
    return size > 0 ? slice_take(inside, size) : SLICE_NONE;
}

Slice jtext_take_string(Slice *json, Slice *before) {
    const char *quote = json->size > 0 ? memchr(json->data, '"', json->size) : NULL;

    *before = slice_take(json, quote ? (size_t)(quote - json->data) : json->size);
    return quote ? slice_take(json, end_of_string(*json, 0) + 1) : SLICE_NONE;
}

Slice jtext_find(Slice object, const char *key) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE;

    for (Slice name; (name = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (jtext_key_match(name, slice_of(key)) == JSON_KEY_SAME)
            return value;
    }
    return SLICE_NONE;
}

Slice jtext_find_only(Slice object, Slice key, bool *ambiguous) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE, found = SLICE_NONE;

    for (Slice name; (name = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (jtext_string_is(name, key)) {
            *ambiguous |= found.data != NULL;
            found = value;
        } else
            *ambiguous |= jtext_key_match(name, key) != JSON_KEY_OTHER;
    }
    return found;
}

bool jtext_string_is(Slice value, Slice content) {
    if (!jtext_is_string(value))
        return false;

    Slice rest = jtext_inside(value);
    if (rest.size == content.size && !memchr(rest.data, '\\', rest.size))
        return slice_equal(rest, content);
    while (rest.size > 0) {
        char bytes[4];

        if (!slice_eat(&content, (Slice){bytes, utf8_encode(jtext_take_character(&rest), bytes)}))
            return false;
    }
    return content.size == 0;
}

bool jtext_array_has(Slice array, Slice content) {
    Slice rest = jtext_is_array(array) ? jtext_inside(array) : SLICE_NONE;

    for (Slice item; (item = jtext_take_token(&rest)).data;)
        if (jtext_string_is(item, content))
            return true;
    return false;
}

bool jtext_is_empty(Slice container) {
    return slice_trim(jtext_inside(container)).size == 0;
}

char *jtext_string_dup(Slice value) {
    AUTO_FREE char *storage = jtext_is_string(value) ? malloc(value.size) : NULL;
    Slice content = storage ? jtext_string_content(value, storage, value.size) : SLICE_NONE;

    if (!content.data || memchr(content.data, '\0', content.size))
        return NULL;
    memmove(storage, content.data, content.size);
    storage[content.size] = '\0';
    return TAKE_PTR(storage);
}

/* Removes and returns all up to the next escape. */
static Slice take_plain(Slice *inside) {
    const char *escape = inside->size > 0 ? memchr(inside->data, '\\', inside->size) : NULL;

    return slice_take(inside, escape ? (size_t)(escape - inside->data) : inside->size);
}

static bool is_lone_surrogate(Slice escape, uint32_t c) {
    return c == 0xfffd && (escape.data[2] | 0x20) == 'd';
}

/* With `stays_json`, keeps the escapes that JSON needs. Returns false for a lone surrogate. */
static bool write_unescaped(Buffer *out, Slice text, bool stays_json) {
    bool is_exact = true;

    while (text.size > 0) {
        buffer_append(out, take_plain(&text));
        if (text.size == 0)
            break;

        Slice escape = text;
        uint32_t c = jtext_take_character(&text);
        bool is_lone = is_lone_surrogate(escape, c);
        char bytes[4];
        is_exact &= !is_lone;
        buffer_append(out, stays_json && (c < ' ' || c == '"' || c == '\\' || is_lone)
                               ? slice_head(escape, escape.size - text.size)
                               : (Slice){bytes, utf8_encode(c, bytes)});
    }
    return is_exact;
}

bool jtext_write_content(Buffer *out, Slice string) {
    return write_unescaped(out, jtext_inside(string), false);
}

Slice jtext_take_content(Slice *inside, size_t *size) {
    Slice all = *inside;

    while (inside->size > 0) {
        Slice rest = *inside;
        size_t n = utf8_encode(jtext_take_character(&rest), (char[4]){0});

        if (n > *size)
            break;
        *size -= n;
        *inside = rest;
    }
    return slice_head(all, all.size - inside->size);
}

void jtext_write_plainly(Buffer *out, Slice json) {
    write_unescaped(out, json, true);
}

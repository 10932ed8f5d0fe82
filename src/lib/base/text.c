#include "lib/base/text.h"

#include <errno.h>
#include <iconv.h>

int utf8_decode(Slice s, uint32_t *code_point) {
    const unsigned char *p = (const unsigned char *)s.data;

    if (s.size == 0)
        return 0;
    if (p[0] < 0x80) {
        *code_point = p[0];
        return 1;
    }
    if (p[0] < 0xc2 || p[0] > 0xf4)
        return -EILSEQ;

    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = p[0] == 0xe0 ? 0xa0 : p[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = p[0] == 0xed ? 0x9f : p[0] == 0xf4 ? 0x8f : 0xbf;
    size_t size = p[0] < 0xe0 ? 2 : p[0] < 0xf0 ? 3 : 4;
    uint32_t value = p[0] & (0x7fU >> size);

    for (size_t i = 1; i < size; i++) {
        if (i == s.size)
            return 0;
        if (p[i] < low || p[i] > high)
            return -EILSEQ;
        value = value << 6 | (p[i] & 0x3f);
        low = 0x80;
        high = 0xbf;
    }
    *code_point = value;
    return (int)size;
}

size_t utf8_encode(uint32_t code_point, char bytes[static 4]) {
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;

    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3f));
    bytes[0] = (char)(leads[size] | code_point);
    return size;
}

int text_convert(Slice bytes, const char *charset, Buffer *out) {
    iconv_t converter = iconv_open("UTF-8", charset);
    size_t room = 2 * bytes.size, left = room;
    AUTO_FREE char *storage = malloc(room);
    char *from = (char *)bytes.data, *to = storage;

    if ((intptr_t)converter == -1)
        return -errno;

    int r = storage && iconv(converter, &from, &bytes.size, &to, &left) != SIZE_MAX ? 0 : -EILSEQ;
    iconv_close(converter);
    if (r == 0)
        buffer_append(out, (Slice){storage, room - left});
    return r;
}

int hex_digit_value(char c) {
    if (char_is_digit(c))
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool decimal_parse(Slice s, uint64_t *value) {
    uint64_t sum = 0;

    if (s.size == 0)
        return false;
    for (size_t i = 0; i < s.size; i++)
        if (!char_is_digit(s.data[i]) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, s.data[i] - '0', &sum))
            return false;
    *value = sum;
    return true;
}

Slice decimal_format(Decimal *storage, uint64_t value) {
    size_t at = sizeof storage->digits;

    do
        storage->digits[--at] = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    return (Slice){storage->digits + at, sizeof storage->digits - at};
}

/* The size of the first character, or 0 if it is not printable. */
static size_t printable_size(Slice text) {
    uint32_t c;
    int size = utf8_decode(text, &c);

    if (size <= 0 || (c < 0x20 && c != '\t') || (c >= 0x7f && c < 0xa0))
        return 0;
    /* Line and paragraph separators, and bidi controls. */
    if ((c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069))
        return 0;
    return size;
}

bool text_is_printable(Slice text) {
    while (text.size > 0 && text.data[0] >= ' ' && text.data[0] <= '~')
        text = (Slice){text.data + 1, text.size - 1};
    for (size_t size; (size = printable_size(text)) > 0;)
        text = slice_skip(text, size);
    return text.size == 0;
}

size_t text_escape(Slice text, char *destination, size_t capacity) {
    static const char hex[] = "0123456789abcdef";
    size_t used = 0;

    while (text.size > 0) {
        unsigned char byte = text.data[0];
        const char escape[] = {'\\', 'x', hex[byte >> 4], hex[byte & 15]};
        size_t size = printable_size(text);
        Slice shown = size > 0 ? slice_head(text, size) : (Slice){escape, sizeof escape};

        if (shown.size > capacity - used)
            break;
        slice_copy_to(destination + used, shown);
        used += shown.size;
        text = slice_skip(text, MAX(size, 1));
    }
    return used;
}

void text_write_escaped(Buffer *out, Slice text) {
    size_t capacity = 4 * text.size + 1;
    AUTO_FREE char *escaped = malloc(capacity);

    if (escaped)
        buffer_append(out, (Slice){escaped, text_escape(text, escaped, capacity)});
    else
        out->failed = true;
}

Slice hex_format(Slice bytes, char *text) {
    for (size_t i = 0; i < 2 * bytes.size; i++)
        text[i] = "0123456789abcdef"[(uint8_t)bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    text[2 * bytes.size] = '\0';
    return (Slice){text, 2 * bytes.size};
}

bool hex_parse(Slice text, void *bytes) {
    for (size_t i = 0; i < text.size / 2; i++) {
        int high = hex_digit_value(text.data[2 * i]), low = hex_digit_value(text.data[2 * i + 1]);

        if (high < 0 || low < 0)
            return false;
        ((uint8_t *)bytes)[i] = (uint8_t)(high << 4 | low);
    }
    return text.size % 2 == 0;
}

static bool is_unicode_space(uint32_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r') || c == 0x85 || c == 0xa0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200a) || c == 0x2028 || c == 0x2029 || c == 0x202f ||
           c == 0x205f || c == 0x3000 || c == 0xfeff;
}

size_t text_fold(Slice text, char *destination) {
    size_t size = 0, end = 0;
    uint32_t c;

    for (int n; text.size > 0 && (n = utf8_decode(text, &c)) > 0; text = slice_skip(text, n)) {
        c = c == 0x17f ? 's' : c == 0x212a ? 'k' : c == 0x130 || c == 0x131 ? 'i' : c;
        if (size == 0 && is_unicode_space(c))
            continue;

        char bytes[4];
        size_t length = utf8_encode(c, bytes);
        memcpy(destination + size, bytes, length);
        size += length;
        end = is_unicode_space(c) ? end : size;
    }
    return end;
}

void text_mask(char *text, size_t size, Slice secret) {
    /* Fewer than 4 bytes are no secret, and would match everywhere. */
    for (size_t i = 0, n; (n = MIN(secret.size, size - i)) >= 4; i++)
        if (memcmp(text + i, secret.data, n) == 0)
            memset(text + i, '*', n);
}

static bool is_hidden(uint32_t c) {
    static const struct {
        uint32_t first, last;
    } ranges[] = {{0, 0x1f},        {0x7f, 0x9f},     {0xad, 0xad},      {0x34f, 0x34f},
                  {0x61c, 0x61c},   {0x115f, 0x1160}, {0x180b, 0x180f},  {0x200b, 0x200f},
                  {0x2028, 0x202e}, {0x2060, 0x206f}, {0x3164, 0x3164},  {0xfe00, 0xfe0f},
                  {0xfeff, 0xfeff}, {0xfff0, 0xffff}, {0xe0000, 0xe0fff}};

    for (size_t i = 0; i < ELEMENTSOF(ranges); i++)
        if (c >= ranges[i].first && c <= ranges[i].last)
            return true;
    return false;
}

void text_write_visibly(Buffer *out, Slice text) {
    while (text.size > 0) {
        uint32_t c = 0;
        int size = utf8_decode(text, &c);
        Slice character = slice_take(&text, MAX(size, 1));

        if (size <= 0 || is_hidden(c))
            buffer_printf(out, "\\u{%x}", c);
        else
            buffer_append(out, character);
    }
}

void text_write_shell_word(Buffer *out, Slice text) {
    buffer_append_char(out, '\'');
    for (size_t i = 0; i < text.size; i++)
        buffer_append(out, text.data[i] == '\'' ? SLICE("'\\''") : (Slice){text.data + i, 1});
    buffer_append_char(out, '\'');
}

void text_write_csv_cell(Buffer *out, const char *text) {
    char first = text[strspn(text, " ")];

    buffer_append(out, first && strchr("=+-@\t\r", first) ? SLICE("\"'") : SLICE("\""));
    for (; *text; text++)
        buffer_append(out, *text == '"' ? SLICE("\"\"") : (Slice){text, 1});
    buffer_append_char(out, '"');
}

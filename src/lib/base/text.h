/* UTF-8, number conversion, and escaping of untrusted text. */
#pragma once

#include "lib/base/buffer.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* Returns the size of the first character, 0 if it is truncated, or -EILSEQ if it is malformed. */
int utf8_decode(Slice s, uint32_t *code_point);
size_t utf8_encode(uint32_t code_point, char bytes[static 4]);

/* Appends `bytes` as UTF-8, using iconv(3). Characters of `charset` must be two bytes or more. */
int text_convert(Slice bytes, const char *charset, Buffer *out);

static inline Slice text_skip_bom(Slice text) {
    while (slice_eat(&text, SLICE(UTF8_BOM)))
        continue;
    return text;
}

/* Returns as many whole characters of UTF-8 as fit in `size` bytes. */
static inline Slice text_head(Slice text, size_t size) {
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80)
        size--;
    return slice_head(text, size);
}

static inline size_t text_count_characters(Slice text) {
    size_t n = 0;

    for (size_t i = 0; i < text.size; i++)
        n += (text.data[i] & 0xc0) != 0x80;
    return n;
}

/* The value of a hexadecimal digit, or -1. */
int hex_digit_value(char c);

/* Writes lower-case hexadecimal and a NUL. `text` needs room for 2 * bytes.size + 1. */
Slice hex_format(Slice bytes, char *text);

/* `bytes` needs room for text.size / 2. */
bool hex_parse(Slice text, void *bytes);

/* Digits only: no sign, no spaces, no overflow. */
bool decimal_parse(Slice s, uint64_t *value);

typedef struct Decimal {
    char digits[20];
} Decimal;

Slice decimal_format(Decimal *storage, uint64_t value);

/*
 * Returns true if the text is valid UTF-8 with no line break, bidi control, or control character
 * other than tab.
 */
bool text_is_printable(Slice text);

/* Copies as much as fits, escaping unprintable bytes as \xNN. Returns the size written. */
size_t text_escape(Slice text, char *destination, size_t capacity);
void text_write_escaped(Buffer *out, Slice text);

/* Escapes invisible characters and bidi controls as \u{N}. */
void text_write_visibly(Buffer *out, Slice text);

/*
 * Copies the text without leading and trailing white space, and replaces the four letters that
 * Unicode case mapping turns into ASCII with those ASCII letters. Returns the new size, which is
 * never larger.
 */
size_t text_fold(Slice text, char *destination);

/* Overwrites each occurrence of the secret with '*', including one cut off by the text's end. */
void text_mask(char *text, size_t size, Slice secret);

/* Quotes the text for a shell command that the administrator will paste. */
void text_write_shell_word(Buffer *out, Slice text);

/* Quotes a cell. A spreadsheet runs one that starts like a formula, so that gets an apostrophe. */
void text_write_csv_cell(Buffer *out, const char *text);

/* UTF-8, decimal numbers, and making foreign text safe to show. */
#pragma once

#include "lib/base/buffer.h"

#define UTF8_BOM "\xef\xbb\xbf"

/* The size of the first character: 0 if the input ends inside it, -EILSEQ if it is malformed. */
int utf8_decode(Slice s, uint32_t *code_point);
size_t utf8_encode(uint32_t code_point, char bytes[static 4]);

/* Appends it as UTF-8, through iconv(3). A character of `charset` must have at least two bytes. */
int text_convert(Slice bytes, const char *charset, Buffer *out);

static inline Slice text_skip_bom(Slice text) {
    while (slice_eat(&text, SLICE(UTF8_BOM)))
        continue;
    return text;
}

/* The value of a hexadecimal digit, or -1. */
int hex_digit_value(char c);

/* Lower-case, with a NUL. `text` needs room for twice as many characters, and one. */
Slice hex_format(Slice bytes, char *text);

/* `bytes` needs room for half as many. */
bool hex_parse(Slice text, void *bytes);

/* Digits only: no sign, no spaces, no overflow. */
bool decimal_parse(Slice s, uint64_t *value);

typedef struct Decimal {
    char digits[20];
} Decimal;

Slice decimal_format(Decimal *storage, uint64_t value);

/* Whether the text is UTF-8 that neither ends a line nor steers a terminal. */
bool text_is_printable(Slice text);

/* Copies as much as fits, with all that is not printable as \xNN, and returns the size. */
size_t text_escape(Slice text, char *destination, size_t capacity);
void text_write_escaped(Buffer *out, Slice text);

/* With characters that show as nothing, or that turn text around, as \u{N}. */
void text_write_visibly(Buffer *out, Slice text);

/*
 * Copies it without white space at its ends, and with the four letters that Unicode's case mappings
 * turn into ASCII as that. Returns the size, which is no larger.
 */
size_t text_fold(Slice text, char *destination);

/* Overwrites each occurrence of the secret with stars, and also its start at the end of the text.
 */
void text_mask(char *text, size_t size, Slice secret);

/* Quoted, for a command that the administrator is to paste. */
void text_write_shell_word(Buffer *out, Slice text);

/*
 * The input chooses a secret and the text around it, which is wrapped in up to three JSON strings.
 * Masked and unwrapped, it must be that text with the marker. If the input is JSON itself, it must
 * still be after masking and after shortening.
 */
#include "lib/mcp/mask.h"

#include "choices.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-shorten.h"
#include "lib/json/json-text.h"

static void write_characters(Buffer *out, size_t n, const char *const *from, size_t n_from) {
    while (n-- > 0)
        buffer_append(out, slice_of(from[choose(n_from)]));
}

static void move(Buffer *to, Buffer *from) {
    buffer_clear(to);
    *to = *from;
    *from = (Buffer){0};
}

static void unwrap(Buffer *text, size_t n_levels) {
    for (Buffer content = {0}; n_levels-- > 0; move(text, &content)) {
        assert(jtext_is_valid(buffer_slice(text)));
        jtext_write_content(&content, buffer_slice(text));
    }
}

static void check_chosen(void) {
    static const char *const characters[] = {"a", "n", "u", "0", "/", "\"", "\\", "é", "😀", "\n"},
                             *const others[] = {" ", "=", "x", "\"", "\n", "/", "é"};
    AUTO_BUFFER Buffer secret = {0}, text = {0}, expected = {0}, next = {0};
    CLEANUP(mask_free) Mask *mask = NULL;
    size_t n_levels = 1 + choose(3);
    bool is_whole = choose(4) > 0;

    /* With these ends, it cannot stand in the text by chance. */
    buffer_append_char(&secret, 'S');
    write_characters(&secret, MASK_SIZE_MIN + choose(8), characters,
                     1 + choose(ELEMENTSOF(characters)));
    buffer_append_char(&secret, 'T');
    assert(mask_add(&mask, SLICE("KEY"), buffer_slice(&secret)) == 0);
    for (size_t n = 1 + choose(2); n > 0; n--) {
        Slice shown = slice_head(buffer_slice(&secret), secret.size - !is_whole);

        write_characters(&next, choose(40), others, ELEMENTSOF(others));
        buffer_printf(&text, "%s%.*s", buffer_string(&next), SLICE_ARGS(shown));
        buffer_append(&expected, buffer_slice(&next));
        buffer_append(&expected, is_whole ? SLICE(MASK_MARKER "KEY]") : shown);
        buffer_reset(&next);
    }
    for (size_t i = 0; i < n_levels; i++) {
        write_any_way(&next, buffer_slice(&text));
        move(&text, &next);
    }
    assert(mask_write(&next, mask, buffer_slice(&text), true) == is_whole);
    if (!is_whole)
        return;
    assert(mask_marker_is_in(buffer_slice(&next)));
    unwrap(&next, n_levels);
    assert(same_bytes(&next, &expected));
}

static void check_json(Slice json) {
    AUTO_BUFFER Buffer masked = {0}, shorter = {0};
    CLEANUP(mask_free) Mask *mask = NULL;
    size_t max = json.size * 2 / 3;

    assert(mask_add(&mask, SLICE("KEY"), SLICE("0000000000000000")) == 0 &&
           mask_add(&mask, SLICE("PASS"), SLICE("n\",\"nnnnnnnnnnnnn")) == 0);
    if (mask_write(&masked, mask, json, true))
        assert(jtext_is_valid(buffer_slice(&masked)));
    if (jtext_write_shortened(&shorter, json, max, json.size % 2))
        assert(shorter.size <= max && jtext_is_valid(buffer_slice(&shorter)));
}

static void fuzz(Slice input) {
    choices_begin(input);
    check_chosen();
    if (jtext_is_valid(slice_trim(input)))
        check_json(slice_trim(input));
}

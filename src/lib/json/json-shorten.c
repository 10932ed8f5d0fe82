#include "lib/json/json-shorten.h"

#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"

/* Strings up to this size stay whole, since they may be ids, dates or values of an enum. */
#define STRING_SIZE_MIN 256

/* Takes a string that the text begins with. */
static void write_string(Buffer *out, Slice *rest, size_t room) {
    Slice before, string = jtext_take_string(rest, &before), inside = jtext_inside(string);
    bool is_key = slice_starts_with(slice_trim(*rest), SLICE(":"));
    size_t max = MAX(room / 2, STRING_SIZE_MIN);

    if (is_key || inside.size <= max + strlen(JSON_CUT_MARK)) {
        buffer_append(out, string);
        return;
    }
    while (jtext_inside(string).size - inside.size < max)
        jtext_take_character(&inside);
    buffer_append(out, slice_head(string, (size_t)(inside.data - string.data)));
    buffer_append(out, SLICE(JSON_CUT_MARK "\""));
}

static void skip_to_end_of_array(Slice *rest) {
    Slice before;

    for (size_t depth = 0; depth > 0 || rest->data[0] != ']';) {
        char c = rest->data[0];

        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (c == '"')
            jtext_take_string(rest, &before);
        else
            *rest = slice_skip(*rest, 1);
    }
}

bool jtext_write_shortened(Buffer *out, Slice value, size_t max, bool drops_items) {
    /* The last quarter is for the members that still follow. */
    size_t end = out->size + max, full = end - max / 4, depth = 0;
    bool is_array[JSON_DEPTH_MAX + 1] = {false};

    while (value.size > 0 && out->size <= end && !out->failed) {
        char c = value.data[0];

        if (c == '"') {
            write_string(out, &value, full - MIN(out->size, full));
        } else if (c == ',' && is_array[depth] && drops_items && out->size >= full) {
            skip_to_end_of_array(&value);
        } else {
            if ((c == '[' || c == '{') && depth < JSON_DEPTH_MAX)
                is_array[++depth] = c == '[';
            depth -= (c == ']' || c == '}') && depth > 0;
            value = slice_skip(value, 1);
            if (!char_is_space(c))
                buffer_append_char(out, c);
        }
    }
    return out->size <= end;
}

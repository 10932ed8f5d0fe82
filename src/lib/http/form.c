#include "lib/http/form.h"

#include <ctype.h>

#include "lib/base/text.h"

void form_write_text(Buffer *out, Slice text) {
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];

        if (isalnum(c) || (c && strchr("-._~", c)))
            buffer_append_char(out, (char)c);
        else
            buffer_printf(out, "%%%02X", c);
    }
}

void form_add(Buffer *out, const char *name, const char *value) {
    if (!value || !*value)
        return;
    buffer_printf(out, "%s%s=", out->size == 0 || out->data[out->size - 1] == '?' ? "" : "&", name);
    form_write_text(out, slice_of(value));
}

void form_begin_query(Buffer *out, const char *url) {
    buffer_printf(out, "%s%s", url, strchr(url, '?') ? "" : "?");
}

static char *decode(Slice text) {
    AUTO_BUFFER Buffer out = {0};

    while (text.size > 0) {
        char c = slice_take(&text, 1).data[0];

        if (c == '+')
            c = ' ';
        else if (c == '%' && (text.size < 2 || !hex_parse(slice_take(&text, 2), &c)))
            return NULL;
        if (c == '\0')
            return NULL;
        buffer_append_char(&out, c);
    }
    return out.failed ? NULL : strdup(buffer_string(&out));
}

/* Returns the number of occurrences of `name`, and stores the last value in *found. */
static size_t find(Slice form, const char *name, Slice *found) {
    size_t n = 0;

    for (Slice value, key; form.size > 0;) {
        slice_split(&form, '&', &value);
        slice_split(&value, '=', &key);
        if (slice_is(key, name)) {
            *found = value;
            n++;
        }
    }
    return n;
}

char *form_get(Slice form, const char *name) {
    Slice value;

    return find(form, name, &value) == 1 ? decode(value) : NULL;
}

bool form_has(Slice form, const char *name) {
    return find(form, name, &(Slice){0}) > 0;
}

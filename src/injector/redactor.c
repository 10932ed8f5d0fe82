#include "injector/redactor.h"

#include <ctype.h>

static size_t count_aliases(const Redactor *r) {
    return r->keyring->n_aliases + (r->sent.real != NULL);
}

static const Alias *alias_at(const Redactor *r, size_t i) {
    return i < r->keyring->n_aliases ? &r->keyring->aliases[i] : &r->sent;
}

bool redactor_fits_sizes(const Redactor *r) {
    for (size_t i = 0; i < count_aliases(r); i++)
        if (strlen(alias_at(r, i)->shown) != alias_at(r, i)->size)
            return false;
    return true;
}

static bool may_be_in_key(const Redactor *r, char c) {
    if (isalnum((unsigned char)c) || (c && strchr("%+-./=\\_~", c)))
        return true;
    for (size_t i = 0; c && i < count_aliases(r); i++)
        if (strchr(alias_at(r, i)->real, c))
            return true;
    return false;
}

/* Returns the offset of the text's tail that could be the start of a key. */
static size_t find_tail(const Redactor *r, Slice text) {
    size_t longest = 0, start = text.size;

    for (size_t i = 0; i < count_aliases(r); i++)
        longest = MAX(longest, alias_at(r, i)->size);
    while (start > 0 && text.size - start + 1 < longest && may_be_in_key(r, text.data[start - 1]))
        start--;
    return start;
}

static void write_shown(const Redactor *r, const Alias *alias, Buffer *out) {
    Slice shown = slice_of(alias->shown);

    buffer_append(out, r->keeps_size ? slice_head(shown, alias->size) : shown);
    for (size_t size = shown.size; r->keeps_size && size < alias->size; size++)
        buffer_append_char(out, '0');
}

static size_t find_from(Slice text, size_t start, const Alias *alias) {
    const char *found = start < text.size
                            ? memmem(text.data + start, text.size - start, alias->real, alias->size)
                            : NULL;

    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

/*
 * Writes the text up to `end`, or to the end of a key that begins before that, and returns the
 * offset reached. If two keys begin at the same offset, the longer wins.
 */
static size_t redact(const Redactor *r, Slice text, size_t end, Buffer *out) {
    size_t next[ALIASES_MAX + 1], count = count_aliases(r), done = 0;

    for (size_t i = 0; i < count; i++)
        next[i] = find_from(text, 0, alias_at(r, i));
    while (done < end) {
        const Alias *first = NULL;
        size_t at = end;

        for (size_t i = 0; i < count; i++) {
            if (next[i] < done)
                next[i] = find_from(text, done, alias_at(r, i));
            if (next[i] < at || (first && next[i] == at && alias_at(r, i)->size > first->size)) {
                first = alias_at(r, i);
                at = next[i];
            }
        }
        buffer_append(out, slice_skip(slice_head(text, at), done));
        if (first)
            write_shown(r, first, out);
        done = at + (first ? first->size : 0);
    }
    return done;
}

static void take(Redactor *r, Slice bytes, bool is_last, Buffer *out) {
    AUTO_BUFFER Buffer joined = r->held;

    r->held = (Buffer){0};
    if (joined.size > 0 || joined.failed) {
        buffer_append(&joined, bytes);
        bytes = buffer_slice(&joined);
    }
    if (joined.failed)
        out->failed = true;
    else
        bytes =
            slice_skip(bytes, redact(r, bytes, is_last ? bytes.size : find_tail(r, bytes), out));
    if (bytes.size > 0 && !out->failed)
        buffer_append(&r->held, bytes);
}

void redactor_feed(Redactor *r, Slice bytes, Buffer *out) {
    take(r, bytes, false, out);
}

void redactor_finish(Redactor *r, Slice bytes, Buffer *out) {
    take(r, bytes, true, out);
}

void redactor_clear(Redactor *r) {
    alias_clear(&r->sent);
    buffer_clear(&r->held);
}

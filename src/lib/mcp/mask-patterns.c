#include "lib/mcp/mask-patterns.h"

#include <limits.h>

#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/mask.h"

#define STEPS_MIN 4096
#define STEPS_PER_BYTE 8
#define BINARY_SIZE_MIN 256

void mask_patterns_clear(MaskPatterns *p) {
    while (p->count > 0)
        regex_free(&p->all[--p->count]);
    free(TAKE_PTR(p->all));
}

static bool is_base64(Slice string) {
    return string.size >= BINARY_SIZE_MIN &&
           strspn(string.data + 1,
                  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\\") ==
               string.size - 2;
}

/* A match there would be chance, and would break an image. */
static bool is_binary(Slice key, Slice string) {
    return jtext_array_has(JSON_LITERAL(["data","blob"]), key) && is_base64(string);
}

/* Within these, a key means what the tool likes. */
static bool holds_own_data(Slice key) {
    return jtext_array_has(JSON_LITERAL(["structuredContent","data","arguments","input"]), key);
}

/* The same for these: it would break the message. */
static bool is_of_protocol(Slice key) {
    return jtext_array_has(JSON_LITERAL(["jsonrpc","method","type","mimeType","resultType",
                                         "protocolVersion","supportedVersions","progressToken",
                                         "requestId","requestState","nextCursor","taskId"]),
                                        key);
}

/* Writes the string if anything in it matches, with the escapes that the rest has had. */
static bool write_string(Buffer *out, const Regex *regex, size_t number, Slice string,
                         Buffer *storage) {
    Slice inside = jtext_inside(string), text = inside, found;
    size_t budget = (STEPS_MIN + STEPS_PER_BYTE * text.size) * REGEX_STEP, done = 0;
    int r;

    if (memchr(text.data, '\\', text.size)) {
        buffer_reset(storage);
        jtext_write_content(storage, string);
        text = buffer_slice(storage);
    }
    while ((r = storage->failed ? -1 : regex_find(regex, text, done, &budget, &found)) != 0) {
        found = r < 0 ? slice_skip(text, done) : found;
        if (done == 0)
            buffer_append_char(out, '"');
        buffer_append(out, jtext_take_content(&inside, &(size_t){found.data - text.data - done}));
        buffer_printf(out, MASK_MARKER "pattern %zu%s]", number,
                      r < 0 ? " ran out of work here" : "");
        if (r < 0) {
            buffer_append_char(out, '"');
            return true;
        }
        jtext_take_content(&inside, &(size_t){found.size});
        done = (size_t)(found.data - text.data) + found.size;
    }
    if (done > 0)
        buffer_append(out, (Slice){inside.data, inside.size + 1});
    return done > 0;
}

static bool write_one(Buffer *out, const Regex *regex, size_t number, Slice json, bool is_message) {
    AUTO_BUFFER Buffer masked = {0}, storage = {0};
    const char *done = json.data;
    Slice key = SLICE_NONE, before;
    long depth = 0, data_depth = is_message ? LONG_MAX : -1; /* anything deeper is a tool's own */

    for (Slice rest = json, string; (string = jtext_take_string(&rest, &before)).data;) {
        bool is_key = slice_starts_with(slice_trim(slice_head(rest, 64)), SLICE(":"));

        for (size_t i = 0; i < before.size; i++)
            if ((depth += (before.data[i] == '{') - (before.data[i] == '}')) < data_depth)
                data_depth = LONG_MAX;
        if (is_key || memchr(before.data, '}', before.size))
            key = is_key ? jtext_inside(string) : SLICE_NONE;
        if (is_key && depth <= data_depth)
            data_depth = holds_own_data(key) ? depth : LONG_MAX;
        buffer_reset(&masked);
        if ((depth <= data_depth &&
             (is_key || (depth == 1 && slice_is(key, "id")) || is_of_protocol(key))) ||
            is_binary(key, string) || !write_string(&masked, regex, number, string, &storage))
            continue;
        buffer_append(out, (Slice){done, (size_t)(string.data - done)});
        buffer_append(out, buffer_slice(&masked));
        out->failed |= masked.failed;
        done = rest.data;
    }
    if (done > json.data)
        buffer_append(out, slice_skip(json, (size_t)(done - json.data)));
    return done > json.data;
}

bool mask_patterns_write(Buffer *out, const MaskPatterns *patterns, Slice json, bool is_message) {
    AUTO_BUFFER Buffer latest = {0};

    for (size_t i = 0; i < patterns->count && !latest.failed; i++) {
        Buffer next = {0};

        if (!write_one(&next, patterns->all[i], i + 1, json, is_message))
            continue;
        buffer_clear(&latest);
        latest = next;
        json = buffer_slice(&latest);
    }
    if (latest.size > 0)
        buffer_append(out, buffer_slice(&latest));
    out->failed |= latest.failed;
    return latest.size > 0 || latest.failed;
}

static void overwrite_matches(const Regex *regex, char *text, size_t size) {
    size_t budget = (STEPS_MIN + STEPS_PER_BYTE * size) * REGEX_STEP, done = 0;
    Slice all = {text, size}, found;

    for (int r; done < size && (r = regex_find(regex, all, done, &budget, &found)) != 0;) {
        found = r < 0 ? slice_skip(all, done) : found;
        memset(text + (found.data - text), '*', found.size);
        done = (size_t)(found.data - text) + found.size;
    }
}

void mask_patterns_overwrite(const MaskPatterns *patterns, char *text, size_t size) {
    for (size_t start = 0, end = 0; patterns->count > 0 && start < size; start = ++end) {
        for (int n;
             end < size && (n = utf8_decode((Slice){text + end, size - end}, &(uint32_t){0})) > 0;)
            end += (size_t)n;
        for (size_t i = 0; i < patterns->count; i++)
            overwrite_matches(patterns->all[i], text + start, end - start);
    }
}

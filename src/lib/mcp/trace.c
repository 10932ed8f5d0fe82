#include "lib/mcp/trace.h"

#include "lib/base/text.h"

#define TEXT_SIZE 55

static bool is_zero(const uint8_t *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

bool trace_is_set(const TraceContext *c) {
    return !is_zero(c->trace, sizeof c->trace);
}

bool trace_parse(Slice text, TraceContext *context) {
    const char *t = text.data;
    TraceContext c;
    uint8_t version;

    if (text.size < TEXT_SIZE || t[2] != '-' || t[35] != '-' || t[52] != '-' ||
        !hex_parse((Slice){t, 2}, &version) || !hex_parse((Slice){t + 3, 32}, c.trace) ||
        !hex_parse((Slice){t + 36, 16}, c.span) || !hex_parse((Slice){t + 53, 2}, &c.flags))
        return false;
    /* A later version may add fields. */
    if (version == 0xff || (text.size > TEXT_SIZE && (version == 0 || t[TEXT_SIZE] != '-')) ||
        !trace_is_set(&c) || is_zero(c.span, sizeof c.span))
        return false;
    *context = c;
    return true;
}

Slice trace_format(const TraceContext *c, TraceText *storage) {
    char *t = storage->text;

    slice_copy_to(t, SLICE("\"00-"));
    hex_format((Slice){(const char *)c->trace, sizeof c->trace}, t + 4);
    hex_format((Slice){(const char *)c->span, sizeof c->span}, t + 37);
    hex_format((Slice){(const char *)&c->flags, 1}, t + 54);
    t[36] = t[53] = '-';
    t[56] = '"';
    return (Slice){t, TEXT_SIZE + 2};
}

/* Fetches random bytes in bulk: a system call for each id would reduce call throughput. */
void trace_randomize(void *id, size_t size) {
    static uint8_t stock[4096];
    static size_t left;

    if (left < size)
        arc4random_buf(stock, left = sizeof stock);
    left -= size;
    memcpy(id, stock + left, size);
}

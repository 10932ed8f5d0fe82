#include "lib/contract/telemetry.h"

/* Each part has a one-byte length prefix. */
static void write_part(Buffer *out, Slice bytes) {
    bytes = slice_head(bytes, UINT8_MAX);
    buffer_append_char(out, (char)bytes.size);
    if (bytes.size > 0)
        buffer_append(out, bytes);
}

static bool take_part(Slice *batch, Slice *bytes) {
    if (batch->size == 0 || batch->size <= (uint8_t)batch->data[0])
        return false;

    size_t size = (uint8_t)slice_take(batch, 1).data[0];
    *bytes = slice_take(batch, size);
    return true;
}

void call_record_write(Buffer *out, const CallRecord *r) {
    write_part(out, (Slice){(const char *)&r->facts, offsetof(CallFacts, outcome) + 1});
    for (size_t i = 0; i < RECORD_TEXTS; i++)
        write_part(out, r->texts[i]);
    for (size_t i = 0; i < RECORD_BODIES; i++) {
        Slice body = slice_head(r->bodies[i], RECORD_BODY_MAX);

        buffer_append(out, (Slice){(char *)&(uint32_t){(uint32_t)body.size}, sizeof(uint32_t)});
        if (body.size > 0)
            buffer_append(out, body);
    }
}

bool call_record_take(Slice *batch, CallRecord *r) {
    Slice part;

    *r = (CallRecord){.facts.began = 0};
    if (!take_part(batch, &part))
        return false;
    slice_copy_to(&r->facts, slice_head(part, sizeof r->facts));
    for (size_t i = 0; i < RECORD_TEXTS; i++)
        if (!take_part(batch, &r->texts[i]))
            return false;
    for (size_t i = 0; i < RECORD_BODIES; i++) {
        uint32_t size;

        if (!slice_take_into(batch, &size, sizeof size) || size > batch->size)
            return false;
        r->bodies[i] = slice_take(batch, size);
    }
    return r->facts.outcome < OUTCOME_COUNT;
}

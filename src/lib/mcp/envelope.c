#include "lib/mcp/envelope.h"

#include <errno.h>

#include "lib/json/json-text.h"

void envelope_init(Envelope *e) {
    e->blob = NULL;
    e->n_messages = 0;
    e->batch = (Buffer){0};
    e->seen_beyond = 0;
    jtext_scanner_init(&e->scanner, message_fields, FIELD_COUNT);
}

void envelope_clear(Envelope *e) {
    blob_unref(&e->blob);
    buffer_clear(&e->batch);
    envelope_init(e);
}

Envelope *envelope_new(void) {
    Envelope *e = malloc(sizeof *e);

    if (e)
        envelope_init(e);
    return e;
}

void envelope_free(Envelope **e) {
    if (*e)
        envelope_clear(*e);
    free(TAKE_PTR(*e));
}

static int envelope_scan(Envelope *e, bool complete) {
    JsonScanner *s = &e->scanner;
    size_t from = s->position;

    while (jtext_scanner_run(s, blob_slice(e->blob), complete) == JSON_SCAN_ITEM)
        if (++e->n_messages > ENVELOPE_BATCH_MAX)
            e->seen_beyond |= s->found.seen;
        else if (s->is_array)
            buffer_append(&e->batch, (Slice){(char *)&s->found, sizeof s->found});

    /* The scanner accepts no line break inside a string, so these all lie between tokens. */
    for (size_t i = from; s->saw_line_break && i < s->position; i++) {
        char *c = &e->blob->buffer.data[i];

        if (*c == '\n' || *c == '\r')
            *c = ' ';
    }
    s->saw_line_break = false;
    return e->batch.failed ? -ENOMEM : 0;
}

int envelope_feed(Envelope *e, Slice bytes) {
    int r = blob_append(&e->blob, bytes);

    return r < 0 ? r : envelope_scan(e, false);
}

static Message classify(const Envelope *e, size_t index) {
    const JsonMatches *batch = (const JsonMatches *)e->batch.data;

    return message_classify(e->blob, envelope_is_batch(e) ? &batch[index] : &e->scanner.found);
}

int envelope_finish(Envelope *e) {
    int r = envelope_scan(e, true);

    if (r == 0 && envelope_is_json(e) && e->n_messages > 0)
        e->first = classify(e, 0);
    return r;
}

Rope envelope_rope(const Envelope *e) {
    Slice text = slice_skip(slice_head(blob_slice(e->blob), e->scanner.end), e->scanner.start);

    return rope_of(text, e->blob);
}

Message envelope_message(const Envelope *e, size_t index) {
    return index == 0 ? e->first : classify(e, index);
}

/* Some servers ignore a malformed request. If it is their first, that looks like a failed start. */
static const char *initialize_fault(const Envelope *e, const Message *m) {
    if (m->kind != MESSAGE_REQUEST)
        return "\"initialize\" needs an \"id\"";
    if (e->n_messages > 1)
        return "\"initialize\" must not be part of a batch";
    if (message_has(m, FIELD_PARAMS) && !jtext_is_object(message_get(m, FIELD_PARAMS)))
        return "\"params\" must be an object";
    if (message_has(m, FIELD_META) && !jtext_is_object(message_get(m, FIELD_META)))
        return "\"_meta\" must be an object";
    return NULL;
}

const char *envelope_client_fault(const Envelope *e) {
    if (e->n_messages == 0)
        return "the batch is empty";
    if (e->n_messages > ENVELOPE_BATCH_MAX)
        return "a batch may hold at most 1024 messages";

    for (size_t i = 0; i < e->n_messages; i++) {
        Message m = envelope_message(e, i);
        const char *fault = m.fault ? m.fault : message_ambiguity(&m);

        if (!fault && m.method == METHOD_INITIALIZE)
            fault = initialize_fault(e, &m);
        /* A lax server would run it, and the call would bypass the audit log. */
        if (!fault && m.method == METHOD_TOOL_CALL && m.kind != MESSAGE_REQUEST)
            fault = "\"tools/call\" needs an \"id\"";
        if (fault)
            return fault;
    }
    return NULL;
}

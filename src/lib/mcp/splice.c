#include "lib/mcp/splice.h"

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"

void splice_init(Splice *s, const Message *m) {
    s->message = m;
    s->n_edits = 0;
    s->text = (Buffer){0};
}

void splice_clear(Splice *s) {
    buffer_clear(&s->text);
}

static void splice_push(Splice *s, RopeEdit edit, size_t start, bool wants_comma) {
    if (s->n_edits == ROPE_EDITS_MAX) {
        s->text.failed = true;
        return;
    }
    s->edits[s->n_edits] = edit;
    s->written[s->n_edits].start = start;
    s->written[s->n_edits++].wants_comma = wants_comma;
}

void splice_add(Splice *s, RopeEdit edit) {
    if (edit.old.size > 0)
        splice_push(s, edit, SIZE_MAX, false);
}

/* Ends the text of the last edit that has any. */
static void splice_seal(Splice *s) {
    for (size_t i = 0; i < s->n_edits; i++) {
        if (s->written[i].start == SIZE_MAX || s->edits[i].replacement.size > 0)
            continue;
        /* If no member was written, the text is just the brace and needs no comma. */
        if (s->written[i].wants_comma && s->text.size > s->written[i].start + 1)
            buffer_append_char(&s->text, ',');
        s->edits[i].replacement.size = s->text.size - s->written[i].start;
    }
}

Buffer *splice_replace(Splice *s, Slice old) {
    splice_seal(s);
    splice_push(s, (RopeEdit){.old = old}, s->text.size, false);
    return &s->text;
}

Buffer *splice_prepend(Splice *s, Slice object) {
    splice_seal(s);
    splice_push(s, (RopeEdit){.old = slice_head(object, 1)}, s->text.size, !jtext_is_empty(object));
    buffer_append_char(&s->text, '{');
    return &s->text;
}

void splice_prepend_params(Splice *s, Slice in_params, Slice in_meta) {
    Slice params = message_get(s->message, FIELD_PARAMS),
          meta = message_get(s->message, FIELD_META);

    if (jtext_is_object(meta))
        jwrite_to(splice_prepend(s, meta), J_RUN(in_meta));
    else if (meta.data)
        jwrite_to(splice_replace(s, meta), J_OBJECT(NULL, J_RUN(in_meta)));
    if (meta.data && in_params.size == 0)
        return;

    bool is_new = !jtext_is_object(params);
    Buffer *out = !is_new       ? splice_prepend(s, params)
                  : params.data ? splice_replace(s, params)
                                : splice_prepend(s, message_get(s->message, FIELD_WHOLE));
    jwrite_to(out, J_IF(is_new, J_BEGIN_OBJECT(params.data ? NULL : "params")), J_RUN(in_params),
              J_IF(!meta.data, J_OBJECT("_meta", J_RUN(in_meta))), J_IF(is_new, J_END_OBJECT));
}

bool splice_finish(Splice *s, Rope *rope) {
    splice_seal(s);
    if (s->text.failed)
        return false;
    for (size_t i = 0; i < s->n_edits; i++)
        if (s->written[i].start != SIZE_MAX)
            s->edits[i].replacement.data = s->text.data + s->written[i].start;
    *rope = message_edited(s->message, s->edits, s->n_edits);
    return true;
}

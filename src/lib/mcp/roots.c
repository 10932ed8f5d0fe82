#include "lib/mcp/roots.h"

static bool refuses_message(const Message *m, bool is_verbatim) {
    RopeEdit edits[2];

    if (!is_verbatim)
        return m->kind == MESSAGE_REQUEST && roots_are_carried(m);
    roots_hide_capability(m, edits);
    return roots_are_carried(m) || edits[0].old.data || edits[1].old.data;
}

bool roots_refuse_body(const Envelope *body, bool is_verbatim) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        if (refuses_message(&m, is_verbatim))
            return true;
    }
    /* Beyond ENVELOPE_BATCH_MAX we know only which fields occur, so refuse conservatively. */
    return body->seen_beyond &
           (JSON_BIT(FIELD_METHOD) | JSON_BIT(FIELD_PARAMS) | JSON_BIT(FIELD_RESULT_ROOTS));
}

/* The scanner says the same however a message is cut, and a spliced message is still JSON. */
#include "fuzz.h"
#include "lib/era/to-legacy.h"
#include "lib/era/to-modern.h"
#include "lib/http/param-headers.h"
#include "lib/http/stateless.h"
#include "lib/json/json-digest.h"
#include "lib/mcp/envelope.h"

static void scan(Envelope *e, Slice input, size_t step) {
    envelope_init(e);
    do
        envelope_feed(e, slice_take(&input, step));
    while (input.size > 0);
    envelope_finish(e);
}

static void check_splice(Splice *s) {
    AUTO_BUFFER Buffer text = {0};
    Rope rope;

    splice_add(s, message_replace(s->message, FIELD_ID, SLICE("7")));
    if (splice_finish(s, &rope)) {
        rope_write(&text, &rope);
        assert(jtext_is_valid(buffer_slice(&text)));
    }
    splice_clear(s);
}

static void translate_request(const Message *m) {
    Slice token = message_get_id(m, FIELD_META_PROGRESS_TOKEN).data ? SLICE("7") : SLICE_NONE;
    Splice s;

    jtext_digest(message_get(m, FIELD_PARAMS), NULL);
    splice_init(&s, m);
    to_modern_request(&s, &(ModernCall){SLICE("{}"), false, LOG_LEVEL_NONE, token, SLICE_NONE,
                                        SLICE("\"s\""), SLICE("\"t\"")});
    check_splice(&s);
    if (!message_has(m, FIELD_META_VERSION) || !message_has(m, FIELD_META_CAPABILITIES))
        return;
    splice_init(&s, m);
    to_legacy_request(&s, token, SLICE("\"t\""));
    check_splice(&s);
}

static void translate_reply(const Message *m) {
    CLEANUP(param_rules_clear) ParamRules rules;
    Splice s;

    param_rules_init(&rules);
    param_rules_update(&rules, message_get(m, FIELD_RESULT));
    splice_init(&s, m);
    to_modern_reply(&s, METHOD_READ);
    check_splice(&s);
    splice_init(&s, m);
    to_legacy_reply(&s, &(LegacyCall){METHOD_READ, SLICE("{}"), NULL, NULL});
    check_splice(&s);
}

static void fuzz(Slice input) {
    CLEANUP(envelope_clear) Envelope whole, cut;

    scan(&whole, input, input.size);
    scan(&cut, input, piece_size(input));
    assert(envelope_is_json(&whole) == envelope_is_json(&cut));
    if (!envelope_is_json(&whole))
        return;

    assert(whole.n_messages == cut.n_messages);
    bool is_passed_on = !envelope_client_fault(&whole);
    for (size_t i = 0; i < envelope_count(&whole); i++) {
        Message m = envelope_message(&whole, i), other = envelope_message(&cut, i);

        assert(m.kind == other.kind && m.found->ambiguous == other.found->ambiguous);
        if (m.kind == MESSAGE_REQUEST && is_passed_on)
            translate_request(&m);
        else if (m.kind == MESSAGE_RESPONSE)
            translate_reply(&m);
    }
}

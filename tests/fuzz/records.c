/* A session record that can be read can be written, and is then read as the same. */
#include "fuzz.h"
#include "lib/json/json-scanner.h"
#include "lib/session/session-record.h"

static bool rewrite(Slice text, Buffer *out) {
    CLEANUP(session_record_clear) SessionRecord record = {0};

    if (session_record_parse(text, &record) < 0)
        return false;
    /* It is spliced into a request. */
    assert(record.handshake.size == 0 || jtext_is_valid(record.handshake));
    session_record_write(out, &record);
    return true;
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer first = {0}, second = {0};

    if (!rewrite(input, &first))
        return;

    bool is_readable = rewrite(buffer_slice(&first), &second);
    AUTO_JTREE json_object *a = jtree_parse(buffer_slice(&first)),
                           *b = jtree_parse(buffer_slice(&second));

    /* That is by the clock. */
    json_object_object_del(a, "bootedAt");
    json_object_object_del(b, "bootedAt");
    assert(is_readable && json_object_equal(a, b));
}

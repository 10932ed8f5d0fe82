/* Header values. Whatever is repeated in a header or in the log is printable. */
#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/http/event-id.h"
#include "lib/http/stateless.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer path = {0}, escaped = {0}, string = {0};
    AUTO_FREE char *folded = malloc(input.size + 1), *text = slice_dup(input);
    char pending[EVENT_PENDING_MAX];
    EventId id;

    accept_add_header(&(Accept){0}, input);
    url_query_get(input, "session_id");
    address_is_loopback(input);
    stateless_header_matches(input, SLICE("\"caf\\u00e9\""));
    stateless_header_matches(input, SLICE("1.5e3"));
    if (url_parse(input, &(Url){0}) || authority_parse(input, &(Authority){0}))
        assert(text_is_printable(input));
    if (event_id_parse(input, &id, pending))
        assert(id.pending.size == 0 || jtext_is_valid(id.pending));

    url_write_path(&path, input);
    text_write_escaped(&escaped, input);
    jwrite_string(&string, text);
    assert(text_is_printable(buffer_slice(&path)) && text_is_printable(buffer_slice(&escaped)));
    assert(jtext_is_valid(buffer_slice(&string)) && text_fold(input, folded) <= input.size);
}

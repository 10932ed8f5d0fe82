/* Answers the hub from what is remembered. It begins no session and starts no process. */
#include "lib/json/json-scanner.h"
#include "pool/request/request-private.h"
#include "pool/service/lazy.h"

void serve_cached_list(const Request *r) {
    bool takes_any_profile = r->arrival.head.takes_any_profile;
    Slice handshake = jtext_is_valid(r->open->handshake) ? r->open->handshake : SLICE_NONE;
    CacheQuery query = lazy_query_for_hub(r->service, &r->arrival.caller, &r->credentials,
                                          handshake, takes_any_profile);
    Message request = envelope_message(r->arrival.body, 0);
    AUTO_BUFFER Buffer text = {0};

    if (request.kind == MESSAGE_REQUEST &&
        (takes_any_profile || !lazy_query_has_process(r->service, &query)) &&
        lazy_has_reply(r->service, &query, &request))
        lazy_write_reply(&text, r->service, &query, &request);

    bool is_known = text.size > 0 && !text.failed;
    Rope reply = rope_of(buffer_slice(&text), NULL);
    DigestText name;

    if (is_known) {
        exchange_send(r->exchange, 1, &reply);
        exchange_end(r->exchange, LINK_DONE, NULL);
    } else
        exchange_end(r->exchange, LINK_GONE,
                     lazy_name_answer(r->service, &query, &name) ? name.text : NULL);
}

/* Answers the hub from the list cache. It begins no session and starts no process. */
#include "lib/json/json-scanner.h"
#include "pool/admission/admission-private.h"
#include "pool/service/lazy.h"

void serve_cached_list(const PoolAdmission *p) {
    const Admission *a = &p->base;
    bool takes_any_profile = a->head.takes_any_profile;
    Slice handshake = jtext_is_valid(a->open->handshake) ? a->open->handshake : SLICE_NONE;
    CacheQuery query =
        lazy_query_for_hub(p->service, &a->caller, &p->credentials, handshake, takes_any_profile);
    Message request = envelope_message(a->body, 0);
    AUTO_BUFFER Buffer text = {0};

    if (request.kind == MESSAGE_REQUEST &&
        (takes_any_profile || !lazy_query_has_process(p->service, &query)) &&
        lazy_has_reply(p->service, &query, &request))
        lazy_write_reply(&text, p->service, &query, &request);

    bool is_known = text.size > 0 && !text.failed;
    Rope reply = rope_of(buffer_slice(&text), NULL);
    DigestText name;

    if (is_known) {
        exchange_send(a->exchange, 1, &reply);
        exchange_end(a->exchange, LINK_DONE, NULL);
    } else
        exchange_end(a->exchange, LINK_GONE,
                     lazy_cache_key_name(p->service, &query, &name) ? name.text : NULL);
}

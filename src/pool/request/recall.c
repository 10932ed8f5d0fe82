/* Answers the hub from what is remembered. It begins no session and starts no process. */
#include "pool/request/request-private.h"
#include "pool/service/lazy.h"
#include "protocol/json/json-scanner.h"

void request_recall(const Request *r) {
    bool is_stand_in = r->arrival.head.takes_stand_in;
    Slice handshake = json_is_valid(r->open->handshake) ? r->open->handshake : SLICE_NONE;
    Asker asker =
        lazy_asker_for_hub(r->service, &r->arrival.caller, &r->credentials, handshake, is_stand_in);
    Message request = envelope_message(r->arrival.body, 0);
    AUTO_BUFFER Buffer text = {0};

    if (request.kind == MESSAGE_REQUEST &&
        (is_stand_in || !lazy_asker_has_process(r->service, &asker)) &&
        lazy_has_reply(r->service, &asker, &request))
        lazy_write_reply(&text, r->service, &asker, &request);

    bool is_known = text.size > 0 && !text.failed;
    Rope reply = rope_of(buffer_slice(&text), NULL);
    DigestText name;

    if (is_known) {
        exchange_send(r->exchange, 1, &reply);
        exchange_end(r->exchange, LINK_DONE, NULL);
    } else
        exchange_end(r->exchange, LINK_GONE,
                     lazy_name_answer(r->service, &asker, &name) ? name.text : NULL);
}

/* Frames are the same however they are cut, and any payload can be given to each reader. */
#include "lib/contract/link.h"
#include "fuzz.h"
#include "lib/contract/keeper.h"
#include "lib/contract/telemetry.h"

static int decode(Slice input, size_t step, Buffer *payloads) {
    CLEANUP(link_decoder_clear) LinkDecoder decoder = {0};
    LinkFrame frame;
    int r = 0;

    while (r == 0 && input.size > 0)
        for (Slice part = slice_take(&input, step); (r = link_decode(&decoder, &part, &frame)) > 0;)
            buffer_append(payloads, frame.payload);
    return r;
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer whole = {0}, cut = {0};
    CLEANUP(catalog_clear) Catalog catalog = {0};
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    int first = decode(input, input.size, &whole), second = decode(input, piece_size(input), &cut);

    assert(first == second && same_bytes(&whole, &cut));
    link_parse_open(input, &(LinkOpen){0});
    catalog_parse(input, &catalog);
    node_tag_of(input);
    shared_settings_parse(input, &(SharedSettings){0});
    keeper_orders_parse(input, &orders);
    trace_parse(input, &(TraceContext){.flags = 0});
    for (CallRecord record; call_record_take(&input, &record);)
        assert(record.facts.outcome < OUTCOME_COUNT);
}

/* The private protocols: the link with its flow control, and the keeper's orders. */
#include "support.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "lib/contract/link.h"

typedef struct Receiver {
    LinkDecoder decoder;
    Buffer content;
    size_t uncredited, message_start, n_messages;
    bool ended;
} Receiver;

static void receive_frame(Receiver *r, const LinkFrame *frame) {
    const LinkHeader *header = &frame->header;

    assert_false(r->ended);
    assert_int_equal(header->exchange, 7);
    r->ended = header->type == LINK_END;
    if (r->ended)
        return;

    assert_true(frame->payload.size <= LINK_DATA_MAX);
    assert_int_equal(!!(header->flags & LINK_FIRST), r->content.size == r->message_start);
    buffer_append(&r->content, frame->payload);
    r->uncredited += link_frame_cost(header);
    assert_true(r->uncredited <= LINK_WINDOW + LINK_DATA_MAX + sizeof *header);
    if (header->flags & LINK_LAST) {
        assert_int_equal(r->content.size - r->message_start, header->value);
        assert_int_equal(header->serial, ++r->n_messages);
        r->message_start = r->content.size;
    }
}

static void receive(Receiver *r, Queue *wire, size_t most) {
    AUTO_BUFFER Buffer bytes = {0};
    LinkFrame frame;

    drain_queue(wire, &bytes);
    for (Slice rest = buffer_slice(&bytes); rest.size > 0;)
        for (Slice part = random_take(&rest, most); link_decode(&r->decoder, &part, &frame) == 1;)
            receive_frame(r, &frame);
}

static void send_random(LinkSender *s, Queue *wire, uint32_t serial, size_t most, Buffer *sent) {
    CLEANUP(blob_unref) Blob *blob = blob_new();

    for (size_t n = 2 + random_below(most); n > 0; n--)
        buffer_append_char(&blob->buffer, (char)(n * 31 + serial));

    Slice whole = blob_slice(blob);
    RopeEdit edit = {{whole.data + whole.size / 2, 1}, SLICE("spliced")};
    Rope rope = rope_splice(whole, blob, &edit, 1);
    rope_write(sent, &rope);
    link_send_message(s, wire, (LinkHeader){.exchange = 7, .serial = serial}, &rope);
}

static void test_messages_cross_in_order_and_within_the_window(void **state) {
    for (int round = 0; round < 40; round++) {
        AUTO_BUFFER Buffer sent = {0};
        size_t cut = round % 2 ? 100000 : 1, size = round % 2 ? 300000 : 300;
        LinkSender s = {0};
        Receiver r = {0};
        Queue wire = {0};

        for (uint32_t serial = 1; serial <= 20; serial++) {
            send_random(&s, &wire, serial, size, &sent);
            receive(&r, &wire, cut);
            assert_int_equal(s.n_messages, serial - r.n_messages);

            size_t credit = random_below(r.uncredited + 1);
            r.uncredited -= credit;
            link_sender_credit(&s, &wire, credit);
        }

        link_send_frame(&s, &wire, (LinkHeader){.type = LINK_END, .exchange = 7}, SLICE_NONE);
        for (int queue = 0; receive(&r, &wire, cut), !r.ended; queue++) {
            assert_true(queue < 1000);
            link_sender_credit(&s, &wire, r.uncredited);
            r.uncredited = 0;
        }
        assert_true(slice_equal(buffer_slice(&r.content), buffer_slice(&sent)));
        link_decoder_clear(&r.decoder);
        buffer_clear(&r.content);
    }
    assert_int_equal(buffer_memory_in_use(), 0);
}

static void test_a_queue_shares_a_blob_only_if_it_needs_most_of_it(void **state) {
    CLEANUP(blob_unref) Blob *blob = blob_new();
    CLEANUP(queue_clear) Queue q = {0};

    buffer_printf(&blob->buffer, "%100000s", "");
    Rope small = rope_of(slice_head(blob_slice(blob), 600), blob);
    Rope large = rope_of(blob_slice(blob), blob);

    queue_append_rope(&q, &small, 0, small.size);
    assert_int_equal(blob->references, 1);
    queue_append_rope(&q, &large, 0, LINK_DATA_MAX);
    assert_int_equal(blob->references, 2);
}

static void test_a_frame_beyond_the_limit_is_an_error(void **state) {
    LinkHeader header = {.size = LINK_PAYLOAD_MAX + 1};
    Slice input = {(char *)&header, sizeof header};

    assert_int_equal(link_decode(&(LinkDecoder){0}, &input, &(LinkFrame){0}), -EBADMSG);
}

static void test_open_survives_the_trip_and_is_refused_if_cut(void **state) {
    AUTO_BUFFER Buffer wire = {0};
    Queue q = {0};
    LinkOpen open;

    link_write_open(&q, (LinkHeader){0}, &(LinkOpen){.server = SLICE("s"), .session = SLICE("id")});
    drain_queue(&q, &wire);

    Slice payload = slice_skip(buffer_slice(&wire), sizeof(LinkHeader));
    assert_int_equal(link_parse_open(payload, &open), 0);
    assert_slice(open.server, "s");
    assert_slice(open.session, "id");
    assert_int_equal(open.protocol_version.size, 0);
    for (size_t cut = 1; cut < 6; cut++)
        assert_int_equal(link_parse_open(slice_head(payload, payload.size - cut), &open), -EBADMSG);
}

static void test_a_catalog_survives_the_trip_and_a_bad_one_changes_nothing(void **state) {
    CatalogEntry entries[] = {{"a \"b\"/é",
                               {"/m", "", "/x/y"},
                               (char *[]){"X-Key", NULL},
                               true,
                               false,
                               .json_only = true},
                              {"c", {"1", "2", "3"}, NULL, false, true, .json_only = false}};
    CLEANUP(catalog_clear) Catalog catalog = {0};
    AUTO_BUFFER Buffer text = {0};

    catalog_write(&text, &(Catalog){entries, .n_entries = 2});
    assert_int_equal(catalog_parse(buffer_slice(&text), &catalog), 0);
    assert_int_equal(catalog_parse(SLICE("{\"servers\":{\"a\":{}}}"), &catalog), -EBADMSG);

    assert_int_equal(catalog.n_entries, 2);
    for (size_t i = 0; i < 2; i++) {
        assert_string_equal(catalog.entries[i].name, entries[i].name);
        assert_int_equal(catalog.entries[i].any_json, entries[i].any_json);
        assert_true(strv_equal(catalog.entries[i].headers, entries[i].headers));
        for (size_t j = 0; j < ENDPOINT_COUNT; j++)
            assert_string_equal(catalog.entries[i].paths[j], entries[i].paths[j]);
    }
}

static void test_orders_survive_the_trip(void **state) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    AUTO_BUFFER Buffer text = {0};

    keeper_orders_write(&text,
                        &(KeeperOrders){.stop_timeout = 5,
                                        .tmp = "/unused",
                                        .argv = (char *[]){"a b", "", "e\n", NULL},
                                        .env = (char *[]){"K=v-" KEEPER_MARK_ID, NULL}},
                        "7");
    assert_int_equal(keeper_orders_parse(buffer_slice(&text), &orders), 0);
    assert_int_equal(orders.stop_timeout, 5);
    assert_null(orders.cwd);
    assert_string_equal(orders.argv[1], "");
    assert_string_equal(orders.argv[2], "e\n");
    assert_null(orders.argv[3]);
    assert_string_equal(orders.env[0], "K=v-7");
    assert_null(orders.tmp);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_messages_cross_in_order_and_within_the_window),
        cmocka_unit_test(test_a_queue_shares_a_blob_only_if_it_needs_most_of_it),
        cmocka_unit_test(test_a_frame_beyond_the_limit_is_an_error),
        cmocka_unit_test(test_open_survives_the_trip_and_is_refused_if_cut),
        cmocka_unit_test(test_a_catalog_survives_the_trip_and_a_bad_one_changes_nothing),
        cmocka_unit_test(test_orders_survive_the_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* JSON-RPC messages: classifying, splicing, and reading them from lines. */
#include "support.h"

#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/line-reader.h"

#define RPC(members) "{\"jsonrpc\":\"2.0\"," members "}"

static void feed(Envelope *e, Slice text, size_t most) {
    envelope_init(e);
    while (text.size > 0)
        assert_int_equal(envelope_feed(e, random_take(&text, most)), 0);
    assert_int_equal(envelope_finish(e), 0);
    assert_true(envelope_is_json(e));
}

static void test_classifies(void **state) {
    static const struct {
        const char *text;
        MessageKind kind;
        Method method;
    } cases[] = {
        {RPC("\"id\":0,\"method\":\"ping\""), MESSAGE_REQUEST, METHOD_PING},
        {RPC("\"method\":\"tools\\/list\",\"params\":null,\"id\":\"\""), MESSAGE_REQUEST,
         METHOD_TOOLS_LIST},
        {RPC("\"method\":\"x\",\"params\":{\"id\":1}"), MESSAGE_NOTIFICATION, METHOD_OTHER},
        {RPC("\"result\":{\"method\":\"ping\"},\"id\":1"), MESSAGE_RESPONSE, METHOD_OTHER},
        {RPC("\"id\":null,\"error\":{}"), MESSAGE_RESPONSE, METHOD_OTHER},
        {RPC("\"id\":null,\"result\":{}"), MESSAGE_INVALID, METHOD_OTHER},
        {RPC("\"id\":1,\"result\":1,\"Result\":2"), MESSAGE_INVALID, METHOD_OTHER},
        {"\"ping\"", MESSAGE_INVALID, METHOD_OTHER},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        CLEANUP(envelope_clear) Envelope e;

        feed(&e, slice_of(cases[i].text), 1);
        assert_int_equal(envelope_message(&e, 0).kind, cases[i].kind);
        assert_int_equal(envelope_message(&e, 0).method, cases[i].method);
    }
}

static void test_a_batch_is_its_elements_each_on_one_line(void **state) {
    for (int round = 0; round < 500; round++) {
        AUTO_BUFFER Buffer text = {0};
        CLEANUP(envelope_clear) Envelope e;
        size_t starts[9], n = 1 + random_below(8);

        for (size_t i = 0; i < n; i++) {
            buffer_append_char(&text, i == 0 ? '[' : ',');
            starts[i] = text.size;
            random_json(&text, 2);
        }
        buffer_append_char(&text, ']');
        starts[n] = text.size;
        feed(&e, buffer_slice(&text), 1 + random_below(40));

        for (char *c = text.data; (c = strpbrk(c, "\r\n"));)
            *c = ' ';
        assert_int_equal(envelope_count(&e), n);
        for (size_t i = 0; i < n; i++) {
            Message m = envelope_message(&e, i);
            Slice element = {text.data + starts[i], starts[i + 1] - 1 - starts[i]};

            assert_true(slice_equal(message_get(&m, FIELD_WHOLE), slice_trim(element)));
        }
    }
}

static void test_splices_in_any_order(void **state) {
    CLEANUP(envelope_clear) Envelope e;
    AUTO_BUFFER Buffer out = {0};

    feed(&e, SLICE(" {\"params\":{\"_meta\":{\"progressToken\": \"t\"},\"name\":1},\"id\" :1.0 }"),
         1);
    Message m = envelope_message(&e, 0);
    RopeEdit edits[] = {
        message_replace(&m, FIELD_ID, SLICE("7")),
        message_replace(&m, FIELD_URI, SLICE("absent")),
        message_remove(&m, FIELD_NAME),
        message_replace(&m, FIELD_META_PROGRESS_TOKEN, SLICE("\"longer\"")),
    };
    Rope rope = message_edited(&m, edits, ELEMENTSOF(edits));

    rope_write(&out, &rope);
    assert_string_equal(out.data,
                        "{\"params\":{\"_meta\":{\"progressToken\": \"longer\"}},\"id\" :7 }");
    assert_int_equal(rope.size, out.size);
}

static void test_removing_any_field_leaves_json_without_it(void **state) {
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER Buffer text = {0}, out = {0};
        CLEANUP(envelope_clear) Envelope before;
        CLEANUP(envelope_clear) Envelope after;
        Field field = FIELD_ID + random_below(FIELD_META_PROGRESS_TOKEN - FIELD_ID + 1);

        buffer_append_char(&text, '[');
        random_json(&text, 3);
        buffer_append_char(&text, ']');
        feed(&before, buffer_slice(&text), 1000);

        Message m = envelope_message(&before, 0);
        RopeEdit edit = message_remove(&m, field);
        Rope rope = message_edited(&m, &edit, 1);
        buffer_append_char(&out, '[');
        rope_write(&out, &rope);
        buffer_append_char(&out, ']');
        feed(&after, buffer_slice(&out), 1000);
        m = envelope_message(&after, 0);
        assert_false(message_has(&m, field));
    }
}

static void test_reads_lines_however_they_are_cut(void **state) {
    static const struct {
        LineKind kind;
        const char *text;
    } lines[] = {
        {LINE_JSON, "[\"é\"]"}, {LINE_TEXT, ""},      {LINE_TEXT, "hello"}, {LINE_JSON, "12345678"},
        {LINE_TOO_LARGE, ""},   {LINE_TOO_LARGE, ""}, {LINE_JSON, "{}"},
    };

    for (size_t most = 1; most < 60; most++) {
        Slice input =
            SLICE("[\"é\"]\r\n\nhello\n12345678\r\n123456789\n1234567890123\r\n\xef\xbb\xbf{}\n");
        CLEANUP(line_reader_clear) LineReader r;
        size_t n = 0;

        line_reader_init(&r);
        for (Slice part = SLICE_NONE;
             part.size > 0 || (part = random_take(&input, most)).size > 0;) {
            LineKind kind = line_reader_feed(&r, &part, 8);

            assert_true(envelope_size(&r.envelope) <= 9);
            if (kind == LINE_INCOMPLETE)
                continue;
            assert_int_equal(kind, lines[n].kind);
            assert_slice(line_reader_text(&r), lines[n++].text);
            line_reader_clear(&r);
        }
        assert_int_equal(n, ELEMENTSOF(lines));
    }
}

static Salvage salvage(Slice text, size_t most) {
    Salvage s = {0};

    while (text.size > 0)
        salvage_feed(&s, random_take(&text, most));
    return s;
}

static void test_salvages_the_id_of_any_reply(void **state) {
    for (size_t round = 1; round < 2000; round++) {
        AUTO_BUFFER Buffer text = {0};

        buffer_printf(
            &text, round % 2 ? "{\"id\" : %zu,\"result\":" : "{\"jsonrpc\":%zu,\"result\":", round);
        random_json(&text, 3);
        buffer_printf(&text, round % 2 ? ",\"jsonrpc\":%zu}" : ",\"id\":%zu }", round);

        Salvage s = salvage(buffer_slice(&text), 1 + random_below(9));
        assert_true(salvage_is_reply(&s));
        assert_int_equal(jsonrpc_parse_own_id(salvage_id(&s)), round);
    }
}

static void test_salvages_from_broken_lines(void **state) {
    static const struct {
        const char *text, *id;
        bool is_reply;
    } cases[] = {
        {"log {a} \"{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":NaN}{\"id\":4}", "3", true},
        {"{\"jsonrpc\":\"2.0\",\"id\":\"a,}\\\"\",\"method\":\"m", "\"a,}\\\"\"", false},
        {"{\"id\":5,\"level\":oops}", "5", false},
        {"}}]]{\"result\":{\"id\":1}", "", false},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Salvage s = salvage(slice_of(cases[i].text), 1);

        assert_slice(salvage_id(&s), cases[i].id);
        assert_int_equal(salvage_is_reply(&s), cases[i].is_reply);
    }
}

static void test_knows_its_own_ids(void **state) {
    static const char *const foreign[] = {
        "", "\"", "-17", "17.5", "1e1", "\"\"", "\"17x\"", "null", "18446744073709551633"};

    assert_int_equal(jsonrpc_parse_own_id(SLICE("17")), 17);
    assert_int_equal(jsonrpc_parse_own_id(SLICE("\"17\"")), 17);
    assert_int_equal(jsonrpc_parse_own_id(SLICE("17.0")), 17);
    for (size_t i = 0; i < ELEMENTSOF(foreign); i++)
        assert_int_equal(jsonrpc_parse_own_id(slice_of(foreign[i])), 0);
}

static void test_an_errors_text_stays_text(void **state) {
    AUTO_BUFFER Buffer out = {0};

    jsonrpc_write_error(&out, SLICE_NONE, -1, "a\"b\n/");
    assert_string_equal(out.data,
                        RPC("\"id\":null,\"error\":{\"code\":-1,\"message\":\"a\\\"b\\n/\"}"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_classifies),
        cmocka_unit_test(test_a_batch_is_its_elements_each_on_one_line),
        cmocka_unit_test(test_splices_in_any_order),
        cmocka_unit_test(test_removing_any_field_leaves_json_without_it),
        cmocka_unit_test(test_reads_lines_however_they_are_cut),
        cmocka_unit_test(test_salvages_the_id_of_any_reply),
        cmocka_unit_test(test_salvages_from_broken_lines),
        cmocka_unit_test(test_knows_its_own_ids),
        cmocka_unit_test(test_an_errors_text_stays_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Splicing, digests, base64 and event ids: the parts of translation and resumption with no I/O. */
#include "lib/base/base64.h"
#include "lib/base/text.h"
#include "lib/era/to-legacy.h"
#include "lib/era/to-modern.h"
#include "lib/http/event-id.h"
#include "lib/json/json-digest.h"
#include "lib/mcp/envelope.h"
#include "support.h"

typedef void (*Change)(Splice *s);

/* Returns how many of the result's bytes were not copied. */
static size_t expect_change(const char *given, Change change, const char *expected) {
    CLEANUP(envelope_free) Envelope *e = envelope_new();
    AUTO_BUFFER Buffer out = {0};
    AUTO_SPLICE Splice s;
    Rope rope = {0};

    assert_int_equal(envelope_feed(e, slice_of(given)), 0);
    assert_int_equal(envelope_finish(e), 0);

    Message m = envelope_message(e, 0);
    splice_init(&s, &m);
    change(&s);
    assert_true(splice_finish(&s, &rope));
    rope_write(&out, &rope);
    assert_true(jtext_is_valid(buffer_slice(&out)));
    if (expected)
        assert_string_equal(buffer_string(&out), expected);
    return rope.size - s.text.size;
}

static void put_both(Splice *s) {
    splice_prepend_params(s, SLICE("\"p\":1"), SLICE("\"m\":2"));
}

static void test_members_are_put_into_params_of_any_shape(void **state) {
    expect_change("{\"method\":\"x\"}", put_both,
                  "{\"params\":{\"p\":1,\"_meta\":{\"m\":2}},\"method\":\"x\"}");
    expect_change("{\"params\":null}", put_both, "{\"params\":{\"p\":1,\"_meta\":{\"m\":2}}}");
    expect_change("{\"params\":{ }}", put_both, "{\"params\":{\"p\":1,\"_meta\":{\"m\":2} }}");
    expect_change("{\"params\":{\"_meta\":{}}}", put_both,
                  "{\"params\":{\"p\":1,\"_meta\":{\"m\":2}}}");
    expect_change("{\"params\":{\"_meta\":7,\"a\":1.10}}", put_both,
                  "{\"params\":{\"p\":1,\"_meta\":{\"m\":2},\"a\":1.10}}");
    expect_change("{\"params\":{\"_meta\":{\"k\":0}}}", put_both,
                  "{\"params\":{\"p\":1,\"_meta\":{\"m\":2,\"k\":0}}}");
}

static void complete(Splice *s) {
    to_legacy_reply(s, &(LegacyCall){.method = METHOD_TOOL_CALL});
}

static void modernise(Splice *s) {
    to_modern_request(s, &(ModernCall){.responses = SLICE("\"a\":{}"), .state = SLICE("\"s\"")});
}

static void test_a_payload_is_neither_changed_nor_copied(void **state) {
    AUTO_BUFFER Buffer reply = {0}, request = {0};

    expect_change(
        "{\"result\":{\"n\":1.10,\"s\":\"\\u00e9\"},\"id\":1}", complete,
        "{\"result\":{\"resultType\":\"complete\",\"n\":1.10,\"s\":\"\\u00e9\"},\"id\":1}");
    expect_change("{\"result\":{\"resultType\":\"x\"}}", complete,
                  "{\"result\":{\"resultType\":\"x\"}}");

    buffer_printf(&reply, "{\"result\":{\"text\":\"%*s\"}}", 100000, "");
    buffer_printf(&request, "{\"params\":{\"arguments\":{\"text\":\"%*s\"},\"_meta\":{}}}", 100000,
                  "");
    assert_true(expect_change(buffer_string(&reply), complete, NULL) > 100000);
    assert_true(expect_change(buffer_string(&request), modernise, NULL) > 100000);
}

static bool same_digest(const char *a, const char *b) {
    Digest first = jtext_digest(slice_of(a), "left"), second = jtext_digest(slice_of(b), "left");

    return digest_equal(&first, &second);
}

static void test_a_digest_depends_on_meaning_and_not_on_spelling(void **state) {
    assert_true(same_digest("{\"a\":{\"x\":1,\"y\":[2]},\"b\":\"é\"}",
                            "{ \"b\":\"\\u00e9\", \"a\":{\"y\":[ 2 ],\"x\":1}}"));
    assert_true(same_digest("{\"left\":1}", "{}"));
    assert_false(same_digest("{\"a\":{\"left\":1}}", "{\"a\":{}}"));
    assert_false(same_digest("{\"a\":1,\"b\":2}", "{\"a\":2,\"b\":1}"));
    assert_false(same_digest("{\"a\":1,\"a\":1}", "{}"));
    assert_false(same_digest("{\"a\":1,\"a\":2}", "{\"a\":2,\"a\":1}"));
    assert_false(same_digest("{\"a\":1,\"A\":2}", "{\"A\":2,\"a\":1}"));
    assert_false(same_digest("[1,2]", "[2,1]"));
    assert_false(same_digest("[]", "{}"));
    assert_false(same_digest("\"1\"", "1"));
}

static void test_base64_has_one_spelling(void **state) {
    static const struct {
        Base64 kind;
        const char *text, *bytes;
    } cases[] = {
        {BASE64_PADDED, "", ""},
        {BASE64_PADDED, "YQ==", "a"},
        {BASE64_PADDED, "YWI=", "ab"},
        {BASE64_PADDED, "+/+/", "\xfb\xff\xbf"},
        {BASE64_URL, "-_-_", "\xfb\xff\xbf"},
        {BASE64_URL, "YQ", "a"},
        {BASE64_PADDED, "YQ", NULL},
        {BASE64_PADDED, "YR==", NULL},
        {BASE64_PADDED, "Y===", NULL},
        {BASE64_PADDED, "YQ==YQ==", NULL},
        {BASE64_PADDED, "-_-_", NULL},
        {BASE64_URL, "YQ==", NULL},
        {BASE64_URL, "YWJjZ", NULL},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO_BUFFER Buffer out = {0};

        assert_int_equal(base64_decode(slice_of(cases[i].text), cases[i].kind, &out),
                         !!cases[i].bytes);
        if (cases[i].bytes)
            assert_string_equal(buffer_string(&out), cases[i].bytes);
    }
}

static void test_an_event_id_survives_the_trip(void **state) {
    AUTO_BUFFER Buffer text = {0};
    char storage[EVENT_PENDING_MAX];
    EventId id;

    event_id_write(&text, &(EventId){SLICE("ab12"), {UINT64_MAX, 3}, SLICE("[1,\"-.\"]")});
    assert_true(event_id_parse(buffer_slice(&text), &id, storage));
    assert_true(slice_is(id.session, "ab12") && slice_is(id.pending, "[1,\"-.\"]"));
    assert_true(id.cursor.stream == UINT64_MAX && id.cursor.position == 3);
    assert_false(event_id_parse(SLICE("1.2.5b31"), &id, storage));
    assert_false(event_id_parse(SLICE_NONE, &id, storage));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_members_are_put_into_params_of_any_shape),
        cmocka_unit_test(test_a_payload_is_neither_changed_nor_copied),
        cmocka_unit_test(test_a_digest_depends_on_meaning_and_not_on_spelling),
        cmocka_unit_test(test_base64_has_one_spelling),
        cmocka_unit_test(test_an_event_id_survives_the_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The JSON writer, with the reader and json-c as its judges. */
#include "lib/json/json-scanner.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"
#include "peers.h"

static Buffer out;

static void test_commas_stand_between_members_and_items(void **state) {
    jwrite_to(&out, J_OBJECT(NULL,
                             J_ARRAY("a", J_INT(NULL, INT64_MIN), J_OBJECT(NULL), J_ARRAY(NULL),
                                     J_BOOL(NULL, true)),
                             J_MEMBER(SLICE("\"\\u0062\""), SLICE("1.0")), J_STRING("c", "")));
    expect_lines(&out, "{'a':[-9223372036854775808,{},[],true],'\\u0062':1.0,'c':''}");
}

static void test_what_is_absent_leaves_no_key_and_no_comma(void **state) {
    jwrite_to(&out, J_OBJECT(NULL, J_STRING("a", NULL), J_RUN(SLICE("")), J_INT("b", 1),
                             J_RAW("c", SLICE_NONE),
                             J_IF(false, J_IF(true, J_INT("d", 1)), J_OBJECT("e")),
                             J_IF(true, J_IF(false, J_INT("f", 1)), J_INT("g", 2))));
    expect_lines(&out, "{'b':1,'g':2}");
}

static void test_a_container_can_be_filled_by_several_calls(void **state) {
    AUTO_BUFFER Buffer run = {0};
    JsonWriter w = {&out};

    jwrite_append(&run, J_INT("b", 2));
    jwrite_append(&run, J_INT("c", 3));
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_INT("a", 1));
    jwrite(&w, J_RUN(buffer_slice(&run)));
    jwrite(&w, J_INT("d", 4), J_END_OBJECT);
    expect_lines(&out, "{'a':1,'b':2,'c':3,'d':4}");
}

static void test_text_stays_text_in_keys_and_values(void **state) {
    char text[128];

    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(127 - i);
    jwrite_to(&out, J_OBJECT(NULL, J_TEXT(text, ((Slice){text, sizeof text}))));

    AUTO_JTREE json_object *parsed = jtree_parse(buffer_slice(&out));
    assert_true(jtext_is_valid(buffer_slice(&out)));
    assert_true(slice_equal(jtree_get_bytes(parsed, text), (Slice){text, sizeof text}));
    buffer_clear(&out);
}

static void test_what_is_not_utf8_is_replaced(void **state) {
    jwrite_to(&out, J_STRING(NULL, "\xc3\xa9\xff\xf0\x9f\x98\x80\xc3"));
    expect_lines(&out, "'\xc3\xa9\xef\xbf\xbd\xf0\x9f\x98\x80\xef\xbf\xbd'");
}

static void test_a_member_is_left_out_however_it_is_spelled(void **state) {
    jwrite_to(&out, J_ARRAY(NULL, J_WITHOUT(NULL, SLICE("{\"a\":1,\"b\":2,\"\\u0061\":3}"), "a"),
                            J_WITHOUT(NULL, SLICE("[1]"), "a")));
    expect_lines(&out, "[{'b':2},{}]");
}

static void test_a_lack_of_memory_is_passed_on(void **state) {
    jwrite_to(&out, J_OBJECT(NULL, J_BUFFER("a", &(Buffer){.failed = true})));
    assert_true(out.failed);
    buffer_clear(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_commas_stand_between_members_and_items),
        cmocka_unit_test(test_what_is_absent_leaves_no_key_and_no_comma),
        cmocka_unit_test(test_a_container_can_be_filled_by_several_calls),
        cmocka_unit_test(test_text_stays_text_in_keys_and_values),
        cmocka_unit_test(test_what_is_not_utf8_is_replaced),
        cmocka_unit_test(test_a_member_is_left_out_however_it_is_spelled),
        cmocka_unit_test(test_a_lack_of_memory_is_passed_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

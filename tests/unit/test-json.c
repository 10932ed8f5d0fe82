/* The JSON scanner, and the readers of scanned text. */
#include "support.h"

#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/message.h"

/* Scans in steps of at most `most` bytes. Each step sees an exact copy, so overreads show. */
static JsonScan scan(JsonScanner *s, Slice text, size_t most) {
    JsonScan result = JSON_SCAN_MORE;

    jtext_scanner_init(s, message_fields, FIELD_COUNT);
    for (Slice rest = text; result == JSON_SCAN_MORE;) {
        bool complete = rest.size == 0;
        size_t size = text.size - rest.size;

        size += most == SIZE_MAX ? slice_take(&rest, most).size : random_take(&rest, most).size;
        AUTO_FREE char *copy = malloc(MAX(size, 1));
        assert_non_null(copy);
        slice_copy_to(copy, slice_head(text, size));
        while ((result = jtext_scanner_run(s, (Slice){copy, size}, complete)) == JSON_SCAN_ITEM)
            continue;
    }
    return result;
}

static void test_accepts_what_the_grammar_allows(void **state) {
    static const char *const texts[] = {
        "0",
        "-0.0e-0",
        "1E+9",
        " true ",
        "null",
        "\"\"",
        "[]",
        "{}",
        "[[],{}]",
        "{\"\":{\"\":[]}}",
        "\xef\xbb\xbf{}",
        "\"\\ud800\"",
        "\"\\u0000\\b\\f\\n\\r\\t\\/\"",
        "\"\xf4\x8f\xbf\xbf\x7f\"",
    };
    JsonScanner s;

    for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
        assert_int_equal(scan(&s, slice_of(texts[i]), 1), JSON_SCAN_DONE);
        assert_int_equal(scan(&s, slice_of(texts[i]), SIZE_MAX), JSON_SCAN_DONE);
    }
}

static void test_rejects_the_rest_at_the_right_byte(void **state) {
    static const struct {
        const char *text;
        size_t offset;
    } cases[] = {
        {"", 0},
        {" ", 1},
        {"01", 1},
        {"-", 1},
        {"+1", 0},
        {"1.", 2},
        {".5", 0},
        {"1.e1", 2},
        {"1e", 2},
        {"1e+", 3},
        {"NaN", 0},
        {"-Infinity", 1},
        {"tru", 3},
        {"trux", 0},
        {"truex", 4},
        {"[1,]", 3},
        {"[,1]", 1},
        {"[1 2]", 3},
        {"[1}", 2},
        {"{\"a\":1]", 6},
        {"{\"a\"}", 4},
        {"{a:1}", 1},
        {"{\"a\":1,}", 7},
        {"]", 0},
        {"{}{}", 2},
        {"/**/1", 0},
        {"\"a", 2},
        {"\"\t\"", 1},
        {"\"\\a\"", 1},
        {"\"\\u12g4\"", 1},
        {"\"12345678\n\"", 9},
        {"\"\x80\"", 1},
        {"\"\xc0\xaf\"", 1},
        {"\"\xe0\x80\xaf\"", 1},
        {"\"\xed\xa0\x80\"", 1},
        {"\"\xf4\x90\x80\x80\"", 1},
        {"\"\xe2\x82\"", 1},
        {" \xef\xbb\xbf{}", 1},
        {"\x0c"
         "1",
         0},
    };
    JsonScanner s;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        for (size_t j = 0; j < 2; j++)
            if (scan(&s, slice_of(cases[i].text), j ? 1 : SIZE_MAX) != JSON_SCAN_INVALID ||
                s.position != cases[i].offset)
                fail_msg("case %zu: at byte %u: %s", i, s.position, s.fault ?: "accepted");
}

static void test_judges_every_byte_at_every_place_in_a_word(void **state) {
    JsonScanner s;

    for (size_t cursor = 1; cursor <= 17; cursor++)
        for (int byte = 0; byte < 256; byte++) {
            char text[] = "\"xxxxxxxxxxxxxxxxxxxxxxxx\"";
            bool plain = byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';

            text[cursor] = (char)byte;
            assert_int_equal(scan(&s, (Slice){text, sizeof text - 1}, SIZE_MAX),
                             plain ? JSON_SCAN_DONE : JSON_SCAN_INVALID);
        }
}

static void test_nests_512_deep(void **state) {
    JsonScanner s;

    for (size_t depth = 512; depth <= 513; depth++) {
        AUTO_BUFFER Buffer text = {0};

        for (size_t i = 0; i < depth; i++)
            buffer_append(&text, i % 3 ? SLICE("[") : SLICE("{\"params\":"));
        buffer_append_char(&text, '1');
        for (size_t i = depth; i > 0; i--)
            buffer_append_char(&text, (i - 1) % 3 ? ']' : '}');
        assert_int_equal(scan(&s, buffer_slice(&text), 7),
                         depth == 512 ? JSON_SCAN_DONE : JSON_SCAN_INVALID);
    }
}

/* A space ends a number for json-c. */
static json_object *parse(Slice text) {
    AUTO_BUFFER Buffer spaced = {0};

    buffer_printf(&spaced, "%.*s ", SLICE_ARGS(text));
    return jtree_parse(buffer_slice(&spaced));
}

static bool look_up(json_object *root, size_t field, json_object **value) {
    json_object *parent = NULL;

    if (field == FIELD_WHOLE) {
        *value = root;
        return true;
    }
    return look_up(root, message_fields[field].parent, &parent) &&
           json_object_object_get_ex(parent, message_fields[field].key.data ?: "", value);
}

static void test_finds_the_fields_that_json_c_finds(void **state) {
    size_t n_deep = 0;

    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER Buffer text = {0};
        JsonScanner s;

        random_json(&text, 3);
        if (!text.data)
            abort();
        assert_int_equal(scan(&s, buffer_slice(&text), round % 2 ? 1 : 64), JSON_SCAN_DONE);
        if (s.is_array)
            continue;

        AUTO_JTREE json_object *root = parse(buffer_slice(&text));
        assert_int_equal(s.found.ambiguous, 0);
        for (size_t field = 0; field < FIELD_COUNT; field++) {
            const JsonMatch *at = &s.found.at[field];
            json_object *expected = NULL;
            bool seen = s.found.seen & JSON_BIT(field);

            assert_int_equal(seen, look_up(root, field, &expected));
            if (!seen)
                continue;

            Slice value = {text.data + at->value, at->end - at->value};
            AUTO_JTREE json_object *found = parse(value);
            assert_true(json_object_equal(found, expected));
            assert_int_equal(slice_trim(value).size, value.size);
            if (field != FIELD_WHOLE && message_fields[field].parent == FIELD_WHOLE)
                assert_true(slice_equal(
                    jtext_find(slice_trim(buffer_slice(&text)), message_fields[field].key.data),
                    value));
            n_deep += field == FIELD_META_PROGRESS_TOKEN;
        }
    }
    assert_true(n_deep > 20);
}

static void test_damaged_text_is_judged_alike_however_it_is_cut(void **state) {
    size_t n_invalid = 0;

    for (int round = 0; round < 5000; round++) {
        AUTO_BUFFER Buffer text = {0};
        JsonScanner whole, cut;

        random_json(&text, 2);
        text.data[random_below(text.size)] = (char)random_below(256);

        JsonScan result = scan(&whole, buffer_slice(&text), SIZE_MAX);
        assert_int_equal(scan(&cut, buffer_slice(&text), 3), result);
        assert_int_equal(cut.position, whole.position);
        assert_ptr_equal(cut.fault, whole.fault);
        n_invalid += result == JSON_SCAN_INVALID;
    }
    assert_in_range(n_invalid, 1000, 4900);
}

static void test_knows_the_spellings_of_a_key(void **state) {
    static const struct {
        const char *written, *key;
        JsonKeyMatch match;
    } cases[] = {
        {"\"id\"", "id", JSON_KEY_SAME},
        {"\"\\u0069\\u0064\"", "id", JSON_KEY_SAME},
        {"\"a\\/b\"", "a/b", JSON_KEY_SAME},
        {"\"Id\"", "id", JSON_KEY_LOOKALIKE},
        {"\"\xc4\xb1"
         "d\"",
         "id", JSON_KEY_LOOKALIKE},
        {"\"id\\u0000x\"", "id", JSON_KEY_LOOKALIKE},
        {"\"ta\xc5\xbf\\u212a\"", "task", JSON_KEY_LOOKALIKE},
        {"\"i\"", "id", JSON_KEY_OTHER},
        {"\"id \"", "id", JSON_KEY_OTHER},
        {"\"\"", "id", JSON_KEY_OTHER},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_int_equal(jtext_key_match(slice_of(cases[i].written), slice_of(cases[i].key)),
                         cases[i].match);
}

static void test_decodes_strings(void **state) {
    char storage[12];

    assert_slice(
        jtext_string_content(SLICE("\"a\\n\\u00e9\\ud83d\\ude00\\ud800\\\"\""), storage, 12),
        "a\né😀\xef\xbf\xbd\"");
    assert_null(jtext_string_content(SLICE("\"abc\\n\""), storage, 3).data);
    assert_null(jtext_string_content(SLICE("\"abcd\""), storage, 3).data);
    assert_null(jtext_string_content(SLICE("12"), storage, 12).data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_accepts_what_the_grammar_allows),
        cmocka_unit_test(test_rejects_the_rest_at_the_right_byte),
        cmocka_unit_test(test_judges_every_byte_at_every_place_in_a_word),
        cmocka_unit_test(test_nests_512_deep),
        cmocka_unit_test(test_finds_the_fields_that_json_c_finds),
        cmocka_unit_test(test_damaged_text_is_judged_alike_however_it_is_cut),
        cmocka_unit_test(test_knows_the_spellings_of_a_key),
        cmocka_unit_test(test_decodes_strings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

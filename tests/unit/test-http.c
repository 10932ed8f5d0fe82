/* The codecs of HTTP: FastCGI, server-sent events, Accept, challenges, forms and URLs. */
#include "support.h"

#include <errno.h>

#include "lib/http/accept.h"
#include "lib/http/fcgi.h"
#include "lib/http/form.h"
#include "lib/http/sse-reader.h"
#include "lib/http/sse.h"
#include "lib/http/url.h"
#include "lib/http/www-authenticate.h"

static void test_fcgi_decodes_records_however_they_are_cut(void **state) {
    for (size_t most = 1; most < 50; most++) {
        /* Padded content, an empty record with padding, and one with a two-byte id. */
        Slice input = SLICE("\1\4\0\1\0\3\5\0abc.....\1\4\0\1\0\0\2\0..\1\5\1\2\0\2\0\0de");
        AUTO_BUFFER Buffer seen = {0};
        FcgiDecoder d = {0};
        FcgiPiece piece;

        while (input.size > 0)
            for (Slice part = random_take(&input, most); fcgi_decode(&d, &part, &piece) == 1;) {
                assert_true(piece.content.size > 0 || piece.ends_record);
                buffer_append(&seen, piece.content);
                if (piece.ends_record)
                    buffer_printf(&seen, "<%d,%d>", piece.type, piece.request_id);
            }
        assert_string_equal(buffer_string(&seen), "abc<4,1><4,1>de<5,258>");
    }
}

static void test_fcgi_output_of_any_size_decodes_to_itself(void **state) {
    static const size_t sizes[] = {1, 255, 256, 65535, 65536, 200000};

    for (size_t i = 0; i < ELEMENTSOF(sizes); i++) {
        AUTO_BUFFER Buffer body = {0}, wire = {0}, seen = {0};
        FcgiDecoder d = {0};
        FcgiPiece piece = {0};
        Queue q = {0};

        while (body.size < sizes[i])
            buffer_append_char(&body, (char)random_below(256));
        fcgi_write_stdout(&q, 9, buffer_slice(&body));
        fcgi_write_end_request(&q, 9, FCGI_REQUEST_COMPLETE);
        drain_queue(&q, &wire);

        for (Slice rest = buffer_slice(&wire); fcgi_decode(&d, &rest, &piece) == 1;)
            if (piece.type == FCGI_STDOUT && piece.request_id == 9)
                buffer_append(&seen, piece.content);
        assert_true(slice_equal(buffer_slice(&seen), buffer_slice(&body)));
        assert_int_equal(piece.type, FCGI_END_REQUEST);
    }
}

static void test_fcgi_reads_params_and_rejects_cut_ones(void **state) {
    Slice whole = SLICE("\x80\0\0\2\x80\0\0\3abcde"), name, value;
    Slice rest = SLICE("\1\0x");

    assert_int_equal(fcgi_take_param(&rest, &name, &value), 1);
    assert_slice(name, "x");
    assert_int_equal(fcgi_take_param(&rest, &name, &value), 0);

    for (size_t size = 1; size <= whole.size; size++) {
        rest = slice_head(whole, size);
        assert_int_equal(fcgi_take_param(&rest, &name, &value), size < whole.size ? -EBADMSG : 1);
    }
    assert_slice(name, "ab");
    assert_slice(value, "cde");

    rest = SLICE("\xff\xff\xff\xff\xff\xff\xff\xff");
    assert_int_equal(fcgi_take_param(&rest, &name, &value), -EBADMSG);
    rest = SLICE("GET / HTTP/1.1");
    assert_int_equal(fcgi_decode(&(FcgiDecoder){0}, &rest, &(FcgiPiece){0}), -EBADMSG);
}

static void test_sse_keeps_data_on_one_line_however_it_is_cut(void **state) {
    static const char *const pieces[][2] = {
        {"a", "a"},
        {"\r", " "},
        {"\n", " "},
        {"\xc2\x85", "\\u0085"},
        {"\xe2\x80\xa8", "\\u2028"},
        {"\xe2\x80\xa9", "\\u2029"},
        {"\xe2\x80\xa7", "\xe2\x80\xa7"},
        {"\xc2\xa0", "\xc2\xa0"},
        {"\xe2\x80", "\xe2\x80"},
        {"\xe2", "\xe2"},
    };

    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER Buffer data = {0}, expected = {0}, out = {0};
        SseEncoder e = {0};

        buffer_append(&expected, SLICE("event: message\ndata: "));
        for (size_t n = random_below(8); n > 0; n--) {
            size_t i = random_below(ELEMENTSOF(pieces));

            buffer_append(&data, slice_of(pieces[i][0]));
            buffer_append(&expected, slice_of(pieces[i][1]));
        }
        buffer_append(&expected, SLICE("\n\n"));

        sse_begin_event(&out, "message");
        for (Slice rest = buffer_slice(&data); rest.size > 0;)
            sse_write_data(&e, &out, random_take(&rest, 1 + round % 5));
        sse_end_event(&e, &out, SLICE_NONE);
        assert_string_equal(out.data, expected.data);
    }
}

static void test_accept_goes_by_the_most_specific_range(void **state) {
    static const struct {
        const char *header;
        bool json, events;
    } cases[] = {
        {"", true, true},
        {"*/*", true, true},
        {"text/html", false, false},
        {"text/*;q=0.001", false, true},
        {"text/event-stream ; Q = 0.000 , */*", true, false},
        {"*/*;q=0,APPLICATION/JSON;charset=utf-8", true, false},
        {"application/json-seq,,", false, false},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Accept accept = {0};

        accept_add_header(&accept, slice_of(cases[i].header));
        assert_int_equal(accept_allows(&accept, MEDIA_JSON), cases[i].json);
        assert_int_equal(accept_allows(&accept, MEDIA_EVENTS), cases[i].events);
    }
}

static void test_urls(void **state) {
    static const char *const bad[] = {
        "",          "a",          "http://",     "http://a:",  "http://a:65536", "http://u@a",
        "http://[]", "http://[::", "http://a/?q", "http://a b", "http://a/\r\n",  "://a",
    };
    AUTO_BUFFER Buffer out = {0};
    Url a, b;

    for (size_t i = 0; i < ELEMENTSOF(bad); i++)
        assert_false(url_parse(slice_of(bad[i]), &a));

    assert_true(url_parse(SLICE("https://[::1]:443/a%20b"), &a));
    assert_slice(a.path, "/a%20b");
    assert_true(url_parse(SLICE("HTTPS://[::1]"), &b) && url_same_origin(&a, &b));
    assert_true(url_parse(SLICE("http://[::1]:443"), &b) && !url_same_origin(&a, &b));

    url_write_path(&out, SLICE("/a b/%?\n\xc3\xa9"));
    assert_string_equal(out.data, "/a%20b/%25%3F%0A%C3%A9");
    assert_slice(url_query_get(SLICE("xid=1&id&id=2&id=3"), "id"), "2");
}

static void test_sse_reads_events_however_they_are_cut(void **state) {
    for (size_t most = 1; most < 50; most++) {
        Slice input = SLICE("\xef\xbb\xbf"
                            "event:endpoint\r\ndata: /a\r\n\r\n"
                            ": a comment\nid: 1\nretry: 250\ndata:\n\n"
                            "data: {\"a\":\ndata:  1}\nother: x\n\n"
                            "id: \x1b\rdata: 12345678901234567890123\r\r"
                            "id: 9\ndata: cut off");
        CLEANUP(sse_reader_clear) SseReader r;
        AUTO_BUFFER Buffer seen = {0};

        sse_reader_init(&r);
        while (input.size > 0)
            for (Slice part = random_take(&input, most); part.size > 0;) {
                LineKind kind = sse_reader_feed(&r, &part, 20);

                if (kind != LINE_INCOMPLETE)
                    buffer_printf(&seen, "%c|%s|%s|%.*s;", "-JTL"[kind], r.type,
                                  buffer_string(&r.last_id), SLICE_ARGS(line_reader_text(&r.data)));
            }
        assert_string_equal(seen.data, "T|endpoint||/a;J||1|{\"a\":  1};L|||;");
        assert_int_equal(r.last_id.size, 0);
        assert_int_equal(r.retry, 250 * MSEC);
    }
}

static void test_a_challenge_is_found_among_others(void **state) {
    static const char *const scopes[][2] = {
        {"Bearer scope=\"a b\"", "a b"},
        {"bearer realm=x,SCOPE = a", "a"},
        {"Basic scope=\"no\", Bearer error=\"scope=\\\"no\\\"\", scope=\"y\\es\"", "yes"},
        {"Basic scope=\"no\"", "(none)"},
        {"Bearer scope=\"a\x1b\"", "(none)"},
    };

    for (size_t i = 0; i < ELEMENTSOF(scopes); i++) {
        AUTO_FREE char *scope = www_authenticate_get(slice_of(scopes[i][0]), "scope");

        assert_string_equal(scope ?: "(none)", scopes[i][1]);
    }
    assert_true(www_authenticate_offers(SLICE("Basic realm=\"a\", DPoP"), "DPoP"));
    assert_false(www_authenticate_offers(SLICE("Basic realm=\"a, DPoP\""), "DPoP"));
}

static void test_a_form_gives_only_values_that_are_beyond_doubt(void **state) {
    static const char *const values[][2] = {
        {"xa=1&a=%C3%a9+%26&b", "\xc3\xa9 &"},
        {"a=", ""},
        {"a=1&a=1", "(none)"},
        {"a=%4", "(none)"},
        {"a=%00", "(none)"},
        {"b=a", "(none)"},
    };

    for (size_t i = 0; i < ELEMENTSOF(values); i++) {
        AUTO_FREE char *value = form_get(slice_of(values[i][0]), "a");

        assert_string_equal(value ?: "(none)", values[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fcgi_decodes_records_however_they_are_cut),
        cmocka_unit_test(test_fcgi_output_of_any_size_decodes_to_itself),
        cmocka_unit_test(test_fcgi_reads_params_and_rejects_cut_ones),
        cmocka_unit_test(test_sse_keeps_data_on_one_line_however_it_is_cut),
        cmocka_unit_test(test_accept_goes_by_the_most_specific_range),
        cmocka_unit_test(test_urls),
        cmocka_unit_test(test_sse_reads_events_however_they_are_cut),
        cmocka_unit_test(test_a_challenge_is_found_among_others),
        cmocka_unit_test(test_a_form_gives_only_values_that_are_beyond_doubt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

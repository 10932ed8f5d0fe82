/* Where a URL leads by libcurl's parser, for spellings on which parsers are known to differ. */
#include "lib/http-client/target.h"
#include "support.h"

static void test_only_web_urls_are_requested(void **state) {
    static const char *const refused[] = {
        "file:///etc/passwd", "gopher://a.test/",      "a.test/mcp",
        "https://",           "https://a.test:99999/", "https://a b/"};

    assert_null(target_fault("https://a.test:8443/mcp?x=1"));
    assert_null(target_fault("http://[::1]:80/"));
    for (size_t i = 0; i < ELEMENTSOF(refused); i++)
        if (!target_fault(refused[i]))
            fail_msg("%s is taken", refused[i]);
}

static void test_plain_http_is_secure_only_on_loopback(void **state) {
    static const char *const insecure[] = {
        "http://a.test/",
        "http://localhost.a.test/",
        "http://127.0.0.1.a.test/",
        "http://localhost@a.test/",
        "http://localhost:80@a.test/",
        "http://a.test#@localhost/",
        "http://a.test?@localhost/",
        "http://localhost\\@a.test/",
        "https://user@a.test/",
    };

    assert_true(target_is_secure("https://a.test/"));
    assert_true(target_is_secure("http://localhost:8/"));
    assert_true(target_is_secure("http://[::1]/"));
    for (size_t i = 0; i < ELEMENTSOF(insecure); i++)
        if (target_is_secure(insecure[i]))
            fail_msg("%s is taken for secure", insecure[i]);
}

static void test_a_remote_host_cannot_lead_to_loopback(void **state) {
    static const char *const loopbacks[] = {"https://127.0.0.1/", "https://LOCALHOST/",
                                            "https://0x7f.1/",    "https://2130706433/",
                                            "https://127.1/",     "https://%6cocalhost/"};

    assert_true(target_may_follow("https://a.test/", "https://b.test/"));
    assert_true(target_may_follow("http://localhost:1/", "http://127.0.0.1:2/"));
    assert_false(target_may_follow("https://a.test/", "http://b.test/"));
    for (size_t i = 0; i < ELEMENTSOF(loopbacks); i++)
        if (target_may_follow("https://a.test/", loopbacks[i]))
            fail_msg("%s is followed", loopbacks[i]);
}

static void test_an_origin_is_scheme_host_and_port(void **state) {
    assert_true(target_is_same_origin("https://a.test/x", "HTTPS://A.test:443/y"));
    assert_false(target_is_same_origin("https://a.test/", "https://a.test:444/"));
    assert_false(target_is_same_origin("https://a.test/", "http://a.test:443/"));
    assert_false(target_is_same_origin("https://a.test/", "https://a.test@b.test/"));
    assert_false(target_is_same_origin("", ""));
}

static void test_a_reference_is_resolved(void **state) {
    AUTO_FREE char *near = target_resolve("https://a.test/x/sse", "../post?id=1");
    AUTO_FREE char *far = target_resolve("https://a.test/x/sse", "//b.test/post");

    assert_string_equal(near, "https://a.test/post?id=1");
    assert_string_equal(far, "https://b.test/post");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_web_urls_are_requested),
        cmocka_unit_test(test_plain_http_is_secure_only_on_loopback),
        cmocka_unit_test(test_a_remote_host_cannot_lead_to_loopback),
        cmocka_unit_test(test_an_origin_is_scheme_host_and_port),
        cmocka_unit_test(test_a_reference_is_resolved),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

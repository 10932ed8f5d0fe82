/* From the bytes of a file to settings, or to a report that names the place. */
#include "lib/base/strv.h"
#include "lib/config/destination.h"
#include "lib/config/front-config.h"
#include "lib/config/pool-config.h"
#include "support.h"

static PoolConfig config;
static Report report;
static Buffer logged;

static int end(void **state) {
    pool_config_clear(&config);
    buffer_clear(&logged);
    return 0;
}

static void read_bytes(Slice bytes) {
    static char *const environment[] = {"PATH=/bin", "KEY=secret", NULL};
    CLEANUP(document_clear) Document document = {0};

    end(NULL);
    config = (PoolConfig){0};
    report = (Report){.environment = environment};
    log_capture(&logged);
    if (document_parse(&document, "/p.json", bytes, &report))
        pool_config_read(&document, &(PoolOptions){.name = "p"}, &config);
    log_capture(NULL);
}

static void read_text(const char *text) {
    AUTO_FREE char *json = with_double_quotes(text);

    read_bytes(slice_of(json));
}

static const ServerConfig *read_server(const char *members) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "{'mcpServers':{'s':{'command':'x',%s}}}", members);
    read_text(text.data);
    return config.n_servers == 1 ? config.servers : NULL;
}

static void expect_report(unsigned n_errors, unsigned n_warnings, const char *part) {
    if (!strstr(buffer_string(&logged), part))
        fail_msg("no %s in: %s", part, buffer_string(&logged));
    assert_int_equal(report.n_errors, n_errors);
    assert_int_equal(report.n_warnings, n_warnings);
}

static void test_an_entry_overrides_the_defaults(void **state) {
    read_text("{'defaults':{'idleTimeout':'2m','scope':'user'},'mcpServers':{"
              "'a':{'command':'x'},'b':{'command':'x','idleTimeout':1.5,'replaySize':'2K'}}}");
    expect_report(0, 0, "");
    assert_int_equal(pool_config_find(&config, "a")->idle_timeout, 120 * SECOND);
    assert_int_equal(pool_config_find(&config, "b")->idle_timeout, 1500 * MSEC);
    assert_int_equal(pool_config_find(&config, "b")->replay_size, 2 * KIB);
    assert_int_equal(pool_config_find(&config, "b")->scope, SCOPE_USER);
}

static void test_variables_are_expanded(void **state) {
    const ServerConfig *s = read_server("'args':['${KEY}','${NONE:-d}','$${KEY}']");

    assert_true(strv_equal(s->argv, (char *[]){"x", "secret", "d", "${KEY}", NULL}));
    read_server("'env':{'A':'${NONE}'}");
    expect_report(1, 0, "NONE");
}

static void test_a_mistake_is_reported_at_its_place(void **state) {
    read_server("\n'scope':'all',\n'warm':-1");
    expect_report(2, 0, "/p.json:2:9: server \"s\": scope must be");
    read_server("'idleTimeot':1");
    expect_report(0, 1, "\"idleTimeout\"");
}

static void test_a_file_loads_in_each_promised_encoding(void **state) {
    const char plain[] = "{\"mcpServers\":{\"s\":{\"command\":\"\xe9\"}}}"; /* in Latin-1 */

    for (int is_big_endian = 0; is_big_endian < 2; is_big_endian++) {
        AUTO_BUFFER Buffer bytes = {0};

        buffer_append(&bytes, is_big_endian ? SLICE("\xfe\xff") : SLICE("\xff\xfe"));
        for (const char *c = plain; *c; c++)
            buffer_append(&bytes, (Slice){(char[]){0, *c, 0} + !is_big_endian, 2});
        read_bytes(buffer_slice(&bytes));
        assert_string_equal(config.servers->argv[0], "é");
        read_bytes(slice_head(buffer_slice(&bytes), bytes.size - 1));
        expect_report(1, 0, "cannot read the file");
    }
    read_text("\xef\xbb\xbf// one\r{'mcpServers':{'s':{'command':'é',},},}\r\n");
    assert_string_equal(config.servers->argv[0], "é");
    read_bytes(slice_of(plain));
    expect_report(1, 0, "/p.json:1:32: invalid JSON: invalid UTF-8");
}

static void test_only_some_changes_need_a_new_process(void **state) {
    read_text("{'mcpServers':{'a':{'command':'x','env':{'A':'1','B':'2'}},"
              "'b':{'command':'x','env':{'B':'2','A':'1'},'idleTimeout':1},"
              "'c':{'command':'x','env':{'A':'1'}}}}");
    assert_true(server_config_same_process(&config.servers[0], &config.servers[1]));
    assert_false(server_config_same_process(&config.servers[0], &config.servers[2]));
}

static char *destination_of(const char *entry) {
    AUTO_BUFFER Buffer text = {0};
    Buffer out = {0};

    buffer_printf(&text, "{'mcpServers':{'s':{'command':%s}}}", entry);
    read_text(text.data);
    assert_int_equal(config.n_servers, 1);
    destination_write(&out, config.servers, "default.json");
    return buffer_take(&out);
}

static void test_a_key_stays_only_with_the_same_program_and_hosts(void **state) {
    static const struct {
        const char *before, *after;
        bool is_same;
    } cases[] = {
        {"'npx -y @a/b@1.0'", "'npx @a/b@2.0 --verbose /srv/docs'", true},
        {"'uvx a==1'", "'uvx --python 3.12 a==2'", true},
        {"'docker run -e A a/b:1'", "'docker run -i -e B a/b:2'", true},
        {"'x','env':{'A':'1'}", "'x','env':{'A':'2'}", true},
        {"'npx @a/mcp'", "'npx @b/mcp'"},
        {"'python3 s.py','cwd':'/usr'", "'python3 s.py','cwd':'/etc'"},
        {"'python3 -X utf8 a.py'", "'python3 -X utf8 b.py'"},
        {"'env A=1 python3 a.py'", "'env A=1 python3 b.py'"},
        {"'npx -y tsx /a.ts'", "'npx -y tsx /b.ts'"},
        {"'node --import tsx /a.ts'", "'node --import tsx /b.ts'"},
        {"'deno run -A npm:a'", "'deno run -A npm:b'"},
        {"'npx @c/cli run a'", "'npx @c/cli run b'"},
        {"'uv --directory /a run s'", "'uv --directory /b run s'"},
        {"'sh','args':['-c','A=1 a']", "'sh','args':['-c','A=1 b']"},
        {"'x --host a'", "'x --host b'"},
        {"'x'", "'x','env':{'API_HOST':'a:1'}"},
        {"'x','env':{'API_URL':'a/v1'}", "'x','env':{'API_URL':'b/v1'}"},
        {"'x','env':{'DB_SERVER':'a'}", "'x','env':{'DB_SERVER':'b'}"},
        {"'x','env':{'DB_PORT':'1'}", "'x','env':{'DB_PORT':'2'}"},
        {"'x','env':{'VAULT_ADDR':'a'}", "'x','env':{'VAULT_ADDR':'b'}"},
        {"'x','env':{'PEER':'a.example:1'}", "'x','env':{'PEER':'b.example:1'}"},
        {"'x 10.0.0.1'", "'x 10.0.0.2'"},
        {"'x','env':{'PEER':'[fd00::1]'}", "'x','env':{'PEER':'[fd00::2]'}"},
        {"'x --transport a --report=a'", "'x --transport b --report=b'", true},
        {"'x','env':{'LEVEL':'1.2'}", "'x','env':{'LEVEL':'1.3'}", true},
        {"'x https://a/mcp'", "'x https://b/mcp'"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO_FREE char *before = destination_of(cases[i].before),
                       *after = destination_of(cases[i].after);

        if ((strcmp(before, after) == 0) != cases[i].is_same)
            fail_msg("%s, and %s", cases[i].before, cases[i].after);
    }
}

static void test_the_front_has_defaults(void **state) {
    CLEANUP(front_config_clear) FrontConfig front = {0};

    front_config_read(&(Document){.report = &report}, SLICE_NONE, &front);
    assert_int_equal(front.auth.mode, AUTH_LOOPBACK);
    assert_int_equal(front.max_message_size, 32 * MIB);
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_an_entry_overrides_the_defaults),
        TEST(test_variables_are_expanded),
        TEST(test_a_mistake_is_reported_at_its_place),
        TEST(test_a_file_loads_in_each_promised_encoding),
        TEST(test_only_some_changes_need_a_new_process),
        TEST(test_a_key_stays_only_with_the_same_program_and_hosts),
        TEST(test_the_front_has_defaults),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

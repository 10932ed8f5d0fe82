/* A client of one era on a server of the other, with no process and no HTTP. */
#include "lib/backend/server-request.h"
#include "lib/era/client-message.h"
#include "lib/era/retry.h"
#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"
#include "peers.h"

#define META \
    "'_meta':{'" META_VERSION "':'" REVISION_STATELESS "','" META_CAPABILITIES \
    "':{'elicitation':{}}}"

static struct {
    LogSource log;
    SharedSettings shared;
    Upstream *upstream;
    Group *group;
    Translator *translator;
    Buffer server;
    FakeClient ann;
} w;

static void begin(bool stateless) {
    static const TranslatorOps ops = {
        .backend = {fake_server_write, fake_server_unread, fake_server_ignore, fake_server_ignore}};

    w.log = (LogSource){.name = "s"};
    w.shared.max_message_size = MIB;
    assert_int_equal(upstream_new(&w.log, &w.shared, &w.upstream), 0);
    upstream_set_eras(w.upstream, (Eras){ERA_UNKNOWN, ERA_UNKNOWN});
    w.group = group_new(upstream_context(w.upstream), stateless ? SHARING_ONE_USER : SHARING_NONE,
                        stateless, NULL);
    w.translator = translator_new(w.upstream, w.group, &ops, &w.server);
    fake_client_init(&w.ann, "ann", stateless);
    client_join(w.group, w.ann.client);
}

static int end(void **state) {
    assert_null(call_first_of_client(w.ann.client));
    translator_free(&w.translator);
    client_leave(w.ann.client);
    fake_client_clear(&w.ann);
    group_free(&w.group);
    upstream_free(&w.upstream);
    buffer_clear(&w.server);
    return 0;
}

static void client_says(const char *text) {
    const Message *m = message_of(text);

    if (m->kind != MESSAGE_REQUEST) {
        client_message_take(w.ann.client, m);
        return;
    }
    if (m->method == METHOD_INITIALIZE)
        assert_true(client_keep_handshake(w.ann.client, m));
    assert_int_equal(client_request_prepare(w.translator, w.ann.client, m), 0);
    client_request_forward(w.translator, call_new(w.ann.client, m, SLICE_NONE, NULL), m);
}

static void server_says(const char *text) {
    AUTO_FREE char *line = with_double_quotes(text);
    CLEANUP(line_reader_clear) LineReader reader;
    Slice input = slice_of(line);

    line_reader_init(&reader);
    line_reader_feed(&reader, &input, MIB);
    translator_take_line(w.translator, line_reader_finish(&reader, MIB), &reader);
}

static void test_a_session_on_a_modern_server(void **state) {
    begin(false);
    client_says("{'jsonrpc':'2.0','id':'i','method':'initialize','params':"
                "{'protocolVersion':'2025-06-18','capabilities':{'elicitation':{}}}}");
    expect_part(&w.server, "'id':1,'method':'initialize'");
    server_says("{'jsonrpc':'2.0','id':1,'error':{'code':-32601,'message':'no'}}");
    expect_part(&w.server, "'id':2,'method':'server/discover'");
    server_says("{'jsonrpc':'2.0','id':2,'result':{'supportedVersions':['" REVISION_STATELESS
                "'],'capabilities':{}}}");
    expect_part(&w.ann.got, "'protocolVersion':'2025-06-18'");
    assert_int_equal(upstream_eras(w.upstream).modern, ERA_SPOKEN);

    client_says("{'jsonrpc':'2.0','id':'c','method':'tools/call','params':{'name':'t'}}");
    expect_part(&w.server, "'" META_CAPABILITIES "':{'elicitation':{}}");
    server_says(
        "{'jsonrpc':'2.0','id':3,'result':{'resultType':'input_required','requestState':'s',"
        "'inputRequests':{'k':{'method':'elicitation/create','params':{}}}}}");
    expect_part(&w.ann.got, "'id':1,'method':'elicitation/create'");
    client_says("{'jsonrpc':'2.0','id':1,'result':{'action':'accept'}}");
    expect_part(&w.server, "'inputResponses':{'k':{'action':'accept'}}");
    server_says("{'jsonrpc':'2.0','id':4,'result':{'content':[]}}");
    expect_lines(&w.ann.got, "{'jsonrpc':'2.0','id':'c','result':{'content':[]}}\n");
}

static void test_a_stateless_client_on_an_old_server(void **state) {
    AUTO_BUFFER Buffer retry = {0};

    begin(true);
    client_says("{'jsonrpc':'2.0','id':'c','method':'tools/call','params':{'name':'t'," META "}}");
    expect_part(&w.server, "'id':1,'method':'server/discover'");
    server_says("{'jsonrpc':'2.0','id':1,'error':{'code':-32601,'message':'no'}}");
    expect_part(&w.server, "'id':3,'method':'initialize'");
    server_says("{'jsonrpc':'2.0','id':3,'result':{'capabilities':{}}}");
    expect_part(&w.server, "initialized'}\n{'jsonrpc':'2.0','id':2,'method':'tools/call'");

    server_says("{'jsonrpc':'2.0','id':'q','method':'elicitation/create','params':{}}");
    pass_time(SECOND);
    buffer_printf(&retry,
                  "{'jsonrpc':'2.0','id':'r','method':'tools/call','params':{'name':'t',"
                  "'inputResponses':{'1':{'action':'accept'}},'requestState':%.*s}}",
                  SLICE_ARGS(jtext_find(jtext_find(slice_trim(buffer_slice(&w.ann.got)), "result"),
                                        "requestState")));
    expect_part(&w.ann.got, "'resultType':'input_required'");

    const Message *m = message_of(retry.data);
    assert_null(parked_call_find(w.upstream, SLICE("bob"), m, SLICE_NONE));
    Call *call = parked_call_find(w.upstream, SLICE("ann"), m, SLICE_NONE);
    assert_int_equal(call_take_over(call, m), 0);
    parked_call_resume(call, m);
    assert_null(parked_call_find(w.upstream, SLICE("ann"), m, SLICE_NONE));
    expect_lines(&w.server, "{'jsonrpc':'2.0','id':'q','result':{'action':'accept'}}\n");
    server_says("{'jsonrpc':'2.0','id':2,'result':{'content':[]}}");
    expect_part(&w.ann.got, "'id':'r','result':{'resultType':'complete'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_a_session_on_a_modern_server, end),
        cmocka_unit_test_teardown(test_a_stateless_client_on_an_old_server, end),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}

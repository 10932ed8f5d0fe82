"""MCP 2026-07-28, for a server that speaks it too."""
import base64
import signal

import pytest

from harness.client import META, notification, request, result, text_of
from harness.system import DEMO, in_parallel, wait_until

SUBSCRIPTION = META + "subscriptionId"
SCHEMA = {"type": "object", "properties": {
    "region": {"type": "string", "x-mcp-header": "Region"},
    "tenant": {"type": "string", "x-mcp-header": "tenant_id"},
    "page": {"properties": {"size": {"type": "integer", "x-mcp-header": "Page-Size"},
                            "all": {"type": "boolean", "x-mcp-header": "All"}}}}}


def encoded(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


@pytest.fixture
def modern(serve, stage):
    """A relay, a client, and a server that has been discovered."""
    def start(relay=None, tools=None, **settings):
        web = serve(stage.server(**settings), relay)
        client = web.stateless()
        first = client.ask("first")
        server = stage.accept().be_discovered({"tools": {}} if tools else {})
        for page in tools or []:
            assert server.answer(page)["method"] == "tools/list"
        server.answer()
        first.reply()
        return web, client, server

    return start


def error_of(exchange):
    return exchange.status, exchange.json()["error"]["code"]


def test_calls_share_one_process_whatever_their_capabilities_and_get_no_session(run):
    web = run()
    clients = [web.stateless(capabilities={"experimental": {f"n{n}": {}}}) for n in range(20)]
    assert clients[0].echo("first") == "first"
    assert in_parallel(lambda n: clients[n].echo(f"{n}"), range(20)) == [f"{n}" for n in range(20)]
    answered = clients[0].call("echo", {"message": "x"}, headers={"Mcp-Session-Id": "0" * 32})
    assert answered.reply()["result"]["resultType"] == "complete"
    assert answered.headers["Mcp-Session-Id"] is None
    assert len(web.keepers) == 1 and web.ask("sessions")["sessions"] == []


def test_a_request_and_its_reply_pass_unchanged_but_for_the_id(modern):
    _, client, server = modern()
    meta = client.meta(progressToken="t", **{"example.com/x": 1})
    call = client.ask("tasks/get", {"taskId": "7", "_meta": meta}, id="mine")
    asked = server.read()
    assert asked["params"] == {"taskId": "7", "_meta": {**meta, "progressToken": asked["id"]}}
    server.send(notification("notifications/progress", {"progressToken": asked["id"]}))
    server.write(
        b'{"result":{"resultType":"task","n":1.10},"id":%d,"jsonrpc":"2.0"}\n' % asked["id"]
    )
    assert call.body.endswith(
        b'{"result":{"resultType":"task","n":1.10},"id":"mine","jsonrpc":"2.0"}\n\n'
    )
    assert b'"progressToken": "t"' in call.body and b"id: " not in call.body


@pytest.mark.parametrize("change, status, code", [
    ({"meta": {"protocolVersion": None}}, 400, -32602),
    ({"meta": {"clientCapabilities": None}}, 400, -32602),
    ({"meta": {"clientCapabilities": []}}, 400, -32602),
    ({"meta": {"logLevel": "loud"}}, 400, -32602),
    ({"headers": {"MCP-Protocol-Version": None}}, 400, -32020),
    ({"headers": {"MCP-Protocol-Version": "2025-11-25"}}, 400, -32020),
    ({"headers": {"Mcp-Method": None}}, 400, -32020),
    ({"headers": {"Mcp-Method": "Tools/Call"}}, 400, -32020),
    ({"headers": {"Mcp-Method": encoded("tools/call")}}, 400, -32020),
    ({"headers": {"Mcp-Name": None}}, 400, -32020),
    ({"headers": {"Mcp-Name": "add"}}, 400, -32020),
    ({"headers": {"Mcp-Name": "=?base64?ZWNobw?="}}, 400, -32020),
    ({"headers": {"Mcp-Name": "=?BASE64?ZWNobw==?="}}, 400, -32020),
    ({"name": "é", "headers": {"Mcp-Name": "é".encode()}}, 400, -32020),
])
def test_what_the_revision_forbids_is_refused_before_any_process(run, change, status, code):
    web = run()
    client = web.stateless()
    meta = {**client.meta(), **{META + key: value for key, value in change.get("meta", {}).items()}}
    params = {
        "name": change.get("name", "echo"),
        "_meta": {k: v for k, v in meta.items() if v is not None},
    }
    refused = client.ask("tools/call", params, id=7, headers=change.get("headers"))
    assert error_of(refused) == (status, code) and refused.json()["id"] == 7 and not web.keepers


def test_versions_methods_and_shapes_that_it_does_not_have(run):
    web = run()
    client = web.stateless()
    meta = {**client.meta(), META + "protocolVersion": "2099-01-01"}
    refused = client.ask(
        "tools/list", {"_meta": meta}, headers={"MCP-Protocol-Version": "2099-01-01"}
    )
    assert error_of(refused) == (400, -32022)
    assert refused.json()["error"]["data"] == {
        "supported": ["2026-07-28"],
        "requested": "2099-01-01",
    }
    for method in "initialize", "ping", "logging/setLevel", "resources/subscribe":
        assert error_of(client.ask(method)) == (404, -32601)

    version = {"MCP-Protocol-Version": "2026-07-28"}
    for body in [request(1, "tools/list", {"_meta": client.meta()})], result(1, {}):
        assert error_of(web.post("/mcp", body, version)) == (400, -32600)
    assert [web.send(method, "/mcp", None, version).status for method in ("GET", "DELETE")] == [
        405,
        405,
    ]
    assert (
        web.post("/mcp", notification("notifications/cancelled", {"requestId": 1}), version).status
        == 202
    )
    assert not web.keepers


def test_a_name_may_come_in_base64_or_with_spaces_around_it(modern):
    _, client, server = modern()
    for method, key, name, header in [("tools/call", "name", "é x", encoded("é x")),
                                      ("resources/read", "uri", "a://b", " a://b\t")]:
        client.ask(method, {key: name}, headers={"Mcp-Name": header})
        assert server.read()["params"][key] == name


@pytest.mark.parametrize("code, status", [
    (-32601, 404), (-32020, 400), (-32021, 400), (-32022, 400), (-32602, 200), (7, 200)])
def test_a_servers_error_sets_the_status(modern, code, status):
    _, client, server = modern()
    call = client.call("x", headers={"Accept": "text/event-stream"} if status != 200 else {})
    server.refuse(code)
    assert error_of(call) == (status, code)


def test_mcp_param_headers_are_checked_against_the_tools_schema(modern):
    _, client, server = modern(tools=[{"tools": [], "nextCursor": "2"},
                                      {"tools": [{"name": "t", "inputSchema": SCHEMA}]}])
    for arguments, headers, good in [
        ({}, {}, True),
        ({"region": None}, {}, True),
        ({}, {"Other": "x"}, True),
        ({"region": "eu"}, {"Region": "eu"}, True),
        ({"region": "eu"}, {"REGION": encoded("eu")}, True),
        ({"region": " é\n"}, {"Region": encoded(" é\n")}, True),
        ({"region": ""}, {"Region": ""}, True),
        ({"region": "eu"}, {"Region": "us"}, False),
        ({"region": "eu"}, {}, False),
        ({}, {"Region": "eu"}, False),
        ({"region": "eu", "Region": "us"}, {"Region": "eu"}, False),
        ({"region": encoded("eu")}, {"Region": encoded("eu")}, False),
        ({"tenant": "a"}, {"tenant_id": "a"}, True),
        ({"tenant": "a"}, {"tenant_id": "b"}, False),
        ({"tenant": "a"}, {}, False),
        ({"page": {"size": 42, "all": True}}, {"Page-Size": "42.0", "All": "true"}, True),
        ({"page": {"size": 42}}, {"Page-Size": "43"}, False),
        ({"page": {"size": 2**53 + 1}}, {"Page-Size": f"{2**53}"}, False),
        ({"page": {"all": True}}, {"All": "True"}, False),
    ]:
        call = client.call(
            "t", arguments, {f"Mcp-Param-{name}": value for name, value in headers.items()}
        )
        if good:
            assert server.answer()["params"]["arguments"] == arguments and call.status == 200
        else:
            assert error_of(call) == (400, -32020), (arguments, headers)

    listing = client.ask("tools/list")
    server.answer({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]})
    listing.reply()
    client.call("t", {"region": "eu"})
    assert server.read()["params"]["arguments"] == {"region": "eu"}


def test_closing_the_response_cancels_the_call(modern):
    _, client, server = modern()
    call, id = client.call("slow"), server.read()["id"]
    call.close()
    cancelled = server.read()
    assert (cancelled["method"], cancelled["params"]["requestId"]) == (
        "notifications/cancelled",
        id,
    )


def test_a_slow_call_becomes_a_stream_after_one_keepalive_and_a_crash_is_an_internal_error(modern):
    _, client, server = modern({"keepalive": 0.2})
    call, _ = client.call("slow"), server.read()
    assert call.is_stream
    server.exit(3)
    error = call.reply()["error"]
    assert error["code"] == -32603 and error["message"].startswith("Connection closed")


def test_a_log_message_goes_to_the_one_call_that_asked_for_any(modern):
    _, client, server = modern()
    calls = [
        (client.call("x", meta=meta), server.read()["id"])
        for meta in ({}, {META + "logLevel": "info"})
    ]
    server.send(log := notification("notifications/message", {"level": "info"}))
    server.send(*(result(id, {}) for _, id in calls))
    assert [call.messages() for call, _ in calls] == [[result(1, {})], [log, result(1, {})]]


def listen(client, server, id):
    stream = client.ask(
        "subscriptions/listen", {"notifications": {"toolsListChanged": True}}, id=id
    )
    ours = server.read()["id"]
    server.send(
        notification("notifications/subscriptions/acknowledged", {"_meta": {SUBSCRIPTION: ours}})
    )
    assert stream.next_message()["params"]["_meta"] == {SUBSCRIPTION: id}
    return stream, ours


def test_listens_with_the_same_id_are_kept_apart(modern):
    _, client, server = modern(requestTimeout=0.2)
    (first, one), (second, two) = listen(client, server, "l"), listen(client, server, "l")
    timing_out = client.call("x")
    assert "requestTimeout" in timing_out.reply()["error"]["message"]
    server.read(), server.read()

    for ours in two, one:
        server.send(notification("n", {"for": ours, "_meta": {SUBSCRIPTION: ours}}))
    assert first.next_message()["params"] == {"for": one, "_meta": {SUBSCRIPTION: "l"}}
    assert second.next_message()["params"]["for"] == two
    first.close()
    assert server.read()["params"]["requestId"] == one


@pytest.mark.parametrize("how", ["result", "cancellation", "restart", "front", "stop", "crash"])
def test_a_listen_ends_gracefully_unless_the_server_crashes(modern, how):
    web, client, server = modern()
    stream, ours = listen(client, server, "l")
    {
        "result": lambda: server.send(
            result(ours, {"resultType": "complete", "_meta": {SUBSCRIPTION: ours}})
        ),
        "cancellation": lambda: server.send(
            notification("notifications/cancelled", {"requestId": ours})
        ),
        "restart": lambda: web.operate("restart", "one"),
        "stop": web.stop,
        "front": lambda: web.kill(web.front, signal.SIGTERM),
        "crash": lambda: server.exit(1),
    }[how]()
    if how == "crash":
        assert stream.reply()["error"]["code"] == -32603
    else:
        assert stream.reply() == result(
            "l", {"resultType": "complete", "_meta": {SUBSCRIPTION: "l"}}
        )


def test_a_retry_reaches_the_process_that_issued_its_state(modern, stage):
    web, client, old = modern(idleTimeout=0.2)
    call = client.call("x")
    old.answer({"resultType": "input_required", "requestState": "é/1"})
    assert call.reply()["result"]["requestState"] == "é/1"

    web.operate("restart", "one")
    fresh = client.call("y")
    stage.accept().be_discovered().answer()
    fresh.reply()
    web.log.wait_for("idleTimeout")
    retry = client.call("x", requestState="é/1")
    assert old.answer()["params"]["requestState"] == "é/1" and retry.reply() == result(1, {})
    assert old.read() is None


def test_requests_in_flight_count_toward_max_sessions(modern):
    web, client, server = modern(maxSessions=1)
    call, _ = client.call("x"), server.read()
    assert error_of(client.call("y")) == (503, -32603)
    [status] = web.ask("status")["pools"][0]["servers"]
    assert (status["callsInFlight"], status["era"]) == (1, "modern")
    call.close()
    wait_until(
        lambda: web.ask("status")["pools"][0]["servers"][0]["callsInFlight"] == 0, "it is gone"
    )


def test_stateless_false_makes_clients_fall_back_without_a_process(serve):
    web = serve({"command": DEMO, "stateless": False})
    assert error_of(web.stateless().ask("server/discover")) == (400, -32601)
    assert web.stateless().call("echo").status == 400 and not web.keepers
    assert web.session().echo("x") == "x"


def test_large_messages_pass_in_both_dialects(serve):
    web = serve({era: {"command": DEMO, "era": era} for era in ("modern", "legacy")})
    message = "é" * 3_000_000
    for era in "modern", "legacy":
        assert (
            web.stateless(f"/{era}/mcp").echo(message)
            == web.session(f"/{era}/mcp").echo(message)
            == message
        )
    assert text_of(web.stateless("/legacy/mcp").call("add", {"a": 1, "b": 2}).reply()) == "3"

"""With clientRoots off, no roots reach a server by any route."""
import pytest

from harness.client import initialize, notification, request, result, tool_call

ROOTS = {"roots": [{"uri": "file:///"}]}
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


@pytest.mark.parametrize("given, passed", [
    (b'{"roots":{}}', b"{}"),
    (b'{"roots":{"listChanged":true},"sampling":{}}', b'{"sampling":{}}'),
    (b'{"a":1.10 , "roots" : {} }', b'{"a":1.10  }'),
    (b'{"a":1,"r\\u006fots":{},"b":{"roots":2}}', b'{"a":1,"b":{"roots":2}}'),
])
def test_the_capability_is_taken_out(serve, stage, given, passed):
    template = b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"capabilities":%s}}'
    serve(stage.server()).post("/mcp", template % given)
    assert stage.accept().read_line() == template % passed


@pytest.mark.parametrize("capabilities", [{"Roots": {}}, {"root\u017f": {}}])
def test_the_capability_cannot_hide_in_another_spelling(run, capabilities):
    assert run().post("/mcp", initialize(capabilities=capabilities)).status == 400


def test_no_other_route_carries_roots(play, transport):
    relay, session, server = play(transport)
    server.send(request("q", "roots/list"))
    assert server.read()["error"]["code"] == -32601
    relay.log.wait_for("(clientRoots)")

    assert session.post(notification("notifications/roots/list_changed")).status == 202
    assert session.post(result("q", ROOTS)).status == 202
    smuggling = request(1, "tools/call", {"inputResponses": {"a": {}, "b": ROOTS}})
    refused = session.post(smuggling)
    assert refused.status == 403 and "clientRoots" in refused.json()["error"]["message"]

    session.begin(request(2, "m", {"_meta": {CAPABILITIES: {"roots": {}, "sampling": {}}}}))
    assert server.read()["params"] == {"_meta": {CAPABILITIES: {"sampling": {}}}}


def test_a_tools_own_argument_named_roots_passes(play):
    _, session, server = play()
    call = session.post(tool_call(1, roots=[1, 4]))
    assert server.answer(ROOTS)["params"]["arguments"] == {"roots": [1, 4]}
    assert call.reply() == result(1, ROOTS)


def test_with_the_setting_on_all_of_it_passes(serve, stage):
    session = serve(stage.server(clientRoots=True)).sse()
    session.begin(initialize(capabilities={"roots": {}}))
    server = stage.accept()
    assert server.answer_initialize()["params"]["capabilities"] == {"roots": {}}
    session.stream.next_message()

    session.begin(notification("notifications/roots/list_changed"))
    assert server.read()["method"] == "notifications/roots/list_changed"
    server.send(request("q", "roots/list"))
    session.begin(result(session.stream.next_message()["id"], ROOTS))
    assert server.read() == result("q", ROOTS)


def test_a_broadcast_refuses_what_it_may_not_rewrite(serve):
    session = serve({"command": "cat", "scope": "broadcast"}).sse()
    for message in (initialize(capabilities={"roots": {}}), result(1, ROOTS), [result(1, ROOTS)],
                    notification("notifications/roots/list_changed"),
                    [0] * 2000 + [result(1, ROOTS)]):
        refused = session.post(message)
        assert refused.status == 403 and "clientRoots" in refused.json()["error"]["message"]

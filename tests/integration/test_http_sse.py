"""The HTTP+SSE transport of 2024-11-05."""
import re

import pytest

from harness.client import Event, initialize, notification, request, result, tool_call
from harness.system import DEMO


@pytest.mark.parametrize("base", ["", "/demo"])
def test_the_stream_opens_with_an_absolute_endpoint(run, base):
    relay = run()
    session = relay.sse(base + "/sse")
    assert re.fullmatch(rf"{relay.url}{base}/message\?session_id=[0-9a-f]{{32}}", session.endpoint)
    assert session.begin(initialize("2024-11-05")).next_message()["id"] == "init"
    assert session.echo("hello") == "hello"


def test_the_endpoint_is_relative_behind_another_proxy(serve):
    relay = serve({"command": DEMO}, {"auth": "none"})
    for header in "Forwarded", "X-Forwarded-Proto":
        assert relay.sse("/sse", {header: "x"}).endpoint.startswith("/message?session_id=")


def test_public_url_decides_the_endpoint(serve):
    relay = serve({"command": DEMO}, {"auth": "none", "publicUrl": "https://example.com/tools/"})
    for headers in {}, {"X-Forwarded-For": "192.0.2.1"}, {"Host": "example.com"}:
        endpoint = relay.sse("/one/sse", headers).endpoint
        assert endpoint.startswith("https://example.com/tools/one/message?session_id=")


def test_custom_paths_replace_the_usual_ones(serve):
    paths = {"sse": "/events", "message": "/v1/send/", "mcp": "/rpc"}
    relay = serve({"command": DEMO, "paths": paths})
    for base in "", "/one":
        session = relay.sse(base + "/events")
        assert session.path.startswith(base + "/v1/send?")
        assert session.echo("a") == "a"
        assert relay.session(base + "/rpc").echo("b") == "b"
        assert relay.get(base + "/sse").status == 404


def test_a_name_is_encoded_in_the_endpoint(serve):
    relay = serve({"my tools/é?": {"command": DEMO}, "other": {"command": DEMO}})
    base = "/my%20tools/%C3%A9%3F"
    session = relay.sse(base + "/sse")
    assert session.path.startswith(base + "/message?")
    assert session.echo("a") == "a"


@pytest.mark.parametrize("style, event", [
    ("comment", Event(":", b"keepalive")), ("event", Event("keepalive", b"{}"))])
def test_keepalives_come_in_either_style(serve, style, event):
    relay = serve({"command": DEMO}, {"keepalive": 0.05, "keepaliveStyle": style})
    for stream in relay.sse().stream, relay.session().listen():
        assert [stream.next_event() for _ in range(3)] == [event] * 3


def test_keepalives_can_be_turned_off(serve):
    session = serve({"command": DEMO}, {"keepalive": 0}).sse()
    stream = session.begin(tool_call(1, "slow", seconds=0.3))
    assert stream.next_event().type == "message"


def test_the_relay_makes_the_handshake_that_a_client_leaves_out(serve, stage):
    session = serve(stage.server()).sse()
    session.begin(tool_call("first"))
    session.begin(tool_call("second"))
    server = stage.accept()
    assert server.answer_initialize()["params"]["clientInfo"]["name"] == "mcp-relay"
    assert server.read()["method"] == "notifications/initialized"
    for id in "first", "second":
        assert server.answer()["method"] == "tools/call"
        assert session.stream.next_message() == result(id, {})


def test_a_call_is_answered_when_the_server_refuses_that_handshake(serve, stage):
    stream = serve(stage.server()).sse().begin(tool_call(1))
    server = stage.accept()
    server.send({"jsonrpc": "2.0", "id": server.read()["id"], "error": {"code": 1, "message": ""}})
    [reply] = stream.messages()
    assert reply["id"] == 1 and "refused to initialize" in reply["error"]["message"]
    assert server.read()["method"] == "server/discover"
    assert server.read() is None


def test_a_ping_or_a_notification_starts_no_process(run):
    relay = run()
    session = relay.sse()
    session.begin(notification("notifications/initialized"))
    assert session.begin(request(1, "ping")).next_message() == result(1, {})
    assert relay.keepers == []


def test_the_session_ends_with_its_stream(play):
    _, session, server = play("sse")
    session.stream.close()
    assert server.read() is None
    assert session.post(request(1, "ping")).status == 404


def test_a_post_needs_a_session_id(run):
    relay = run()
    refused = relay.post("/message", request(1, "ping"))
    assert refused.status == 400 and "session_id" in refused.json()["error"]["message"]
    assert relay.post("/message?session_id=nonsense", request(1, "ping")).status == 404

    session = relay.sse()
    other_spelling = session.path.replace("?session_id", "?a=b&sessionId")
    assert relay.post(other_spelling, request(1, "ping")).status == 202


def test_a_batch_is_split(run):
    stream = run().sse().begin([request(1, "tools/list"), request(2, "ping")])
    assert [stream.next_message()["id"] for _ in range(2)] == [1, 2]

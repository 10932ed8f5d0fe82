"""Slips whose intent is clear are repaired, and the other side sees correct MCP."""
import json
import socket

import pytest

from harness.client import (
    Session, first_message, initialize, logins, notification, request, result, text_of, tool_call)
from harness.system import DEADLINE, DEMO

NO_TOOLS = {"tools": []}
PARSE_ERROR = {"code": -32700, "message": "unreadable"}


def message(**members):
    return {"jsonrpc": "2.0", **members}


def test_a_reply_that_needs_too_many_repairs_fails_only_its_own_request(play, transport):
    _, session, server = play(transport)
    call = session.begin(request(1, "tools/list"))
    cursors = ',"nextCursor":null' * 20
    line = f'{{"jsonrpc":"2.0","id":{server.read()["id"]},"result":{{"tools":[]{cursors}}}}}\n'
    server.write(line.encode())
    assert "error" in first_message(call)

    call = session.begin(tool_call(2))
    server.answer({})
    assert first_message(call) == result(2, {})


@pytest.mark.parametrize("method, params, seen", [
    ("tools/list", None, "absent"),
    ("tools/list", {"cursor": None, "_meta": None}, {}),
    ("tools/call", {"name": "t", "arguments": None, "task": None}, {"name": "t"}),
    ("tools/call", {"name": "t", "arguments": {"a": None}, "_meta": {"progressToken": None}},
     {"name": "t", "arguments": {"a": None}, "_meta": {}}),
])
def test_a_null_of_the_clients_stands_for_nothing(play, transport, method, params, seen):
    _, session, server = play(transport)
    call = session.begin(message(id=1, method=method, params=params))
    assert server.answer(NO_TOOLS).get("params", "absent") == seen
    assert first_message(call) == result(1, NO_TOOLS)


def test_a_member_that_json_rpc_does_not_have_is_left_out(play):
    _, session, server = play()
    session.begin(message(id=1, session="x", method="tools/list"))
    assert set(server.read()) == {"jsonrpc", "id", "method"}


def test_meta_that_is_no_object_is_refused_at_once(play):
    _, session, _ = play()
    refused = session.post(request(1, "tools/list", {"_meta": "x"}))
    assert refused.status == 400 and '"_meta" must be' in refused.json()["error"]["message"]


@pytest.mark.parametrize("written, seen", [
    ({"result": {"a": 1}, "error": None}, {"result": {"a": 1}}),
    ({"result": None}, {"result": {}}),
    ({"result": {"a": 1}, "took": "3 ms"}, {"result": {"a": 1}}),
    ({"result": None, "error": PARSE_ERROR}, {"error": PARSE_ERROR}),
    ({"error": "boom"}, {"error": {"code": -32603, "message": "boom"}}),
    ({"error": {"message": "boom", "data": 1}},
     {"error": {"code": -32603, "message": "boom", "data": 1}}),
])
def test_a_misshapen_reply_is_mended(play, written, seen):
    _, session, server = play()
    call = session.begin(tool_call(1))
    server.send(message(id=server.read()["id"], **written))
    assert call.reply() == message(id=1, **seen)


def test_a_notification_with_nulls_is_mended(play):
    _, session, server = play()
    stream = session.listen()
    server.send(message(id=None, method="notifications/tools/list_changed", params=None))
    assert stream.next_message() == message(method="notifications/tools/list_changed")


def test_a_ping_is_answered_when_no_stream_is_open(play):
    _, _, server = play()
    server.send(request("p", "ping"))
    assert server.read() == result("p", {})


def test_a_ping_is_answered_when_the_client_does_not(play):
    _, session, server = play(requestTimeout=0.2)
    stream = session.listen()
    server.send(request("p", "ping"))
    assert stream.next_message()["method"] == "ping" and server.read() == result("p", {})


def test_the_server_gets_initialized_once_and_first(serve, stage):
    web = serve(stage.server())
    initializing = web.post("/mcp", initialize())
    (server := stage.accept()).answer_initialize()
    session = Session(web, "/mcp", initializing)
    session.begin(tool_call(1))
    assert server.read()["method"] == "notifications/initialized"
    assert server.answer()["method"] == "tools/call"
    assert session.post(notification("notifications/initialized")).status == 202
    session.begin(tool_call(2))
    assert server.answer()["method"] == "tools/call"


def test_calls_with_no_session_id_share_their_users_process(serve, stage):
    web = serve(stage.server(), logins("ann", "bob"))
    for user in "ann", "bob":
        call = web.user(user).post("/mcp", tool_call(1))
        (server := stage.accept()).be_revived().answer({"for": user})
        assert call.reply() == result(1, {"for": user}) and "Mcp-Session-Id" not in call.headers
    call = web.user("bob").post("/mcp", request(2, "no/such"))
    server.refuse()
    assert call.reply()["error"]["code"] == -32601 and not stage.has_newcomer()


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_call_with_no_session_id_is_served_in_either_era(serve, era):
    web = serve({"command": DEMO, "era": era})
    assert web.post("/mcp", notification("notifications/initialized")).status == 202
    assert text_of(web.post("/mcp", tool_call(1, "echo", message="x")).reply()) == "x"
    assert web.ask("sessions")["sessions"] == []


def test_a_batch_with_no_session_id_outlasts_a_request_that_the_relay_answers(serve):
    web = serve({"command": DEMO, "era": "modern"})
    for _ in range(2):
        replies = web.post("/mcp", [request(1, "ping"), tool_call(2, "echo", message="x")]).json()
        assert replies[0] == result(1, {}) and text_of(replies[1]) == "x"


def test_a_call_with_no_session_id_is_refused_where_stateless_is_off(serve):
    assert serve({"command": DEMO, "stateless": False}).post("/mcp", tool_call(1)).status == 400


def test_responses_json_keeps_a_call_with_progress_from_becoming_a_stream(play):
    _, session, server = play(responses="json")
    call = session.begin(tool_call(1, token="t"))
    asked = server.read()
    server.send(notification("notifications/progress", {"progressToken": asked["id"]}),
                result(asked["id"], {}))
    assert call.json() == result(1, {})


def test_an_error_with_no_id_goes_to_the_only_call(play, transport):
    _, session, server = play(transport)
    call = session.begin(tool_call(1))
    server.read()
    server.send(message(id=None, error=PARSE_ERROR))
    while "id" not in (reply := first_message(call)):
        continue
    assert reply == message(id=1, error=PARSE_ERROR)


def test_an_error_with_no_id_goes_to_the_call_that_is_left(play):
    _, session, server = play()
    unread = session.begin(tool_call(1))
    server.read()
    good = session.begin(tool_call(2))
    asked = server.read()
    server.send(message(id=None, error=PARSE_ERROR), result(asked["id"], {}))
    assert good.reply() == result(2, {}) and unread.reply() == message(id=1, error=PARSE_ERROR)


def test_an_error_about_a_notification_fails_no_call(play):
    _, session, server = play(requestTimeout=1)
    call = session.begin(tool_call(1))
    server.read()
    server.send(message(id=None, error={"code": -32601, "message": "no such notification"}))
    assert "(requestTimeout)" in call.reply()["error"]["message"]


def test_a_stream_has_no_retry_line_and_no_blank_line_that_ends_no_event(play):
    _, session, server = play(relay={"keepalive": 0.05})
    call = session.begin(tool_call(1, token="t"))
    server.send(notification("notifications/progress", {"progressToken": server.read()["id"]}))
    lines = []
    while lines.count(b": keepalive\n") < 3:
        lines.append(call.response.readline())
    assert not any(line.startswith(b"retry") for line in lines)
    assert lines[-2:] == [b": keepalive\n"] * 2


def test_a_stream_says_when_to_retry_just_before_the_front_closes_it(play):
    relay, session, _ = play()
    stream = session.listen().await_priming()
    assert stream.retry is None
    relay.kill(relay.front, 15)
    assert stream.messages() == [] and stream.retry == b"1500"


def test_a_stream_of_an_older_revision_may_break_twice(serve, stage):
    relay = serve(stage.server())
    session, server = stage.connect(relay, version="2025-06-18")
    call = session.begin(tool_call(1, token="t"))
    asked = server.read()
    server.send(notification("notifications/progress", {"progressToken": asked["id"]}))
    call.next_message()
    again = session.resume(call)
    ping = again.next_message()
    assert ping["method"] == "ping" and again.last_id == call.last_id
    assert session.post(result(ping["id"], {})).status == 202
    relay.break_off(again)
    server.send(result(asked["id"], {}))
    server.sync()
    assert session.resume(again).reply() == result(1, {})


@pytest.mark.parametrize("host, status", [("localhost", b"200"), ("elsewhere.example", b"403")])
def test_a_request_with_no_host_header_goes_by_its_authority(serve, host, status):
    """That is what nginx has under HTTP/3, and it has the same from an absolute URL."""
    relay = serve({"command": DEMO})
    with socket.create_connection((relay.host, relay.port)) as client:
        client.sendall(f"GET http://{host}/one/healthz HTTP/1.0\r\n\r\n".encode())
        assert client.makefile("rb").readline().split()[1] == status


def test_the_answer_to_initialize_comes_before_what_the_server_says_first(serve, stage):
    stream = serve(stage.server()).sse().begin(initialize())
    (server := stage.accept()).send(notification("notifications/message", {"data": "up"}))
    server.answer_initialize()
    assert [stream.next_message().get("id") for _ in range(2)] == ["init", None]


GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "a"}}


@pytest.mark.parametrize("text, said", [
    (json.dumps(result(0, GREETING)), "another id"), (json.dumps(GREETING), "has no id"),
    (json.dumps(result(1, GREETING), indent=1), "several lines")])
def test_a_slip_in_the_handshake_is_named_at_once(serve, stage, text, said):
    web = serve(stage.server(startTimeout=2 * DEADLINE))
    web.expected_in_log += ["cannot start"]
    asked = web.post("/mcp", initialize())
    (server := stage.accept()).read()
    server.write(text.encode() + b"\n")
    assert said in asked.reply()["error"]["message"]


def test_output_that_is_framed_with_content_length_is_read(play):
    _, session, server = play()
    for id in 1, 2:
        call = session.begin(tool_call(id))
        body = json.dumps(result(server.read()["id"], {"é": id}), ensure_ascii=False).encode()
        server.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        assert call.reply() == result(id, {"é": id})

"""Streamable HTTP: sessions, the form of a response, and what is refused."""
import json
import re

import pytest

from harness.client import (
    Event, initialize, notification, request, result, text_of, tool_call)
from harness.system import DEMO, wait_until_reaped

LOG = notification("notifications/message", {"level": "info", "data": "working"})


def test_a_session_begins_calls_and_ends(run):
    relay = run()
    session = relay.session()
    assert re.fullmatch("[0-9a-f]{32}", session.id)
    assert text_of(session.post(tool_call(1, "add", a=2, b=0.5)).reply()) == "2.5"
    tools = session.post(request(2, "tools/list")).reply()["result"]["tools"]
    assert [tool["name"] for tool in tools] == ["echo", "add", "slow"]

    [keeper] = relay.keepers
    stream = session.listen()
    session.delete()
    assert stream.next_data() is None
    wait_until_reaped(keeper.pid)
    for method, body in ("POST", request(3, "ping")), ("GET", None), ("DELETE", None):
        gone = session.send(method, body)
        assert gone.status == 404
        assert "Session not found" in gone.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/demo/mcp", "/demo/mcp/", "/sse", "/demo/sse"])
def test_every_spelling_of_the_route_is_served_without_a_redirect(run, path):
    session = run().session(path)
    assert session.echo("here") == "here"
    session.listen()
    session.delete()


def test_a_prompt_reply_is_plain_json_with_a_length(run):
    answered = run().session().post(tool_call(1, "echo", message="x"))
    assert int(answered.headers["Content-Length"]) == len(answered.body)
    assert text_of(answered.json()) == "x"


def test_a_slow_call_becomes_a_stream(play):
    _, session, server = play()
    call = session.post(tool_call(1))
    assert call.next_event().type == ":"
    server.answer({"late": True})
    assert call.messages() == [result(1, {"late": True})]


def test_a_tools_error_reaches_its_caller_and_the_session_goes_on(run):
    session = run().session()
    assert session.post(tool_call(1, "add", a="x")).reply()["result"]["isError"] is True
    assert session.post(tool_call(2, "nope")).reply()["error"]["code"] == -32602
    assert session.echo("still here") == "still here"


def test_a_notification_and_a_response_get_202_with_no_body(play):
    _, session, server = play()
    for message in notification("notifications/custom"), result(99, {}):
        posted = session.post(message)
        assert (posted.status, posted.body) == (202, b"")
    assert server.read()["method"] == "notifications/custom"

    # Nobody had asked the question that the response answers.
    session.post(request(1, "ping"))
    assert server.read()["method"] == "ping"


def test_a_get_on_a_silent_session_gets_headers_and_a_comment_at_once(play):
    _, session, _ = play(relay={"keepalive": 0})
    stream = session.send("GET")
    assert stream.headers["X-Accel-Buffering"] == "no"
    assert stream.next_event() == Event(":", b"connected")


def test_a_second_get_takes_over_and_nothing_comes_twice(play):
    _, session, server = play()
    older = session.listen()
    server.send(notification("n/1"))
    assert older.next_message()["method"] == "n/1"

    newer = session.listen()
    server.send(notification("n/2"))
    assert older.messages() == []
    assert newer.next_message()["method"] == "n/2"


def test_news_from_before_the_get_waits_for_it(play):
    _, session, server = play()
    server.send(notification("notifications/tools/list_changed"), b"marker")
    session.web.log.wait_for("marker")
    assert session.listen().next_message()["method"] == "notifications/tools/list_changed"


def test_news_goes_to_the_get_and_a_log_line_to_the_call(play):
    _, session, server = play()
    stream, call = session.listen(), session.post(tool_call(1))
    id = server.read()["id"]
    server.send(notification("notifications/tools/list_changed"), LOG, result(id, {}))
    assert call.messages() == [LOG, result(1, {})]
    assert stream.next_message()["method"] == "notifications/tools/list_changed"


def test_a_batch_is_split_for_the_server_and_answered_together(play):
    _, session, server = play()
    call = session.post([tool_call("a", n=1), notification("n/x"), tool_call("b", n=2)],
                        {"Accept": "application/json"})
    first, middle, last = server.read(), server.read(), server.read()
    assert middle == notification("n/x")
    server.send(*(result(m["id"], m["params"]["arguments"]) for m in (last, first)))
    assert call.json() == [result("b", {"n": 2}), result("a", {"n": 1})]


def test_a_batch_of_one_is_answered_with_an_array(run):
    assert run().session().post([request(1, "ping")]).json() == [result(1, {})]


@pytest.mark.parametrize("accept", ["application/json", "*/*"])
def test_a_batch_too_large_to_hold_arrives_whole(run, accept):
    texts = [str(n) * 100_000 for n in range(9)]
    call = run().session().post(
        [tool_call(n, "echo", message=text) for n, text in enumerate(texts)], {"Accept": accept})
    replies = call.messages() if call.is_stream else call.json()
    assert [text_of(reply) for reply in replies] == texts


def test_a_batch_turns_into_a_stream_without_losing_its_first_replies(play):
    _, session, server = play()
    call = session.post([tool_call(1), tool_call(2)])
    first, second = server.read()["id"], server.read()["id"]
    server.send(result(first, {}), LOG, result(second, {}))
    assert call.messages() == [result(1, {}), LOG, result(2, {})]


def test_a_server_may_answer_with_a_batch(play):
    _, session, server = play()
    calls = []
    for n in 1, 2:
        calls.append((session.post(tool_call(n)), server.read()["id"]))
    server.send([result(id, {}) for _, id in calls])
    assert [call.reply() for call, _ in calls] == [result(1, {}), result(2, {})]


@pytest.mark.parametrize("values, form", [
    ([None], "application/json"),
    (["*/*"], "application/json"),
    (["application/json"], "application/json"),
    (["application/*"], "application/json"),
    (["text/event-stream"], "text/event-stream"),
    (["Text/Event-Stream; charset=utf-8"], "text/event-stream"),
    (["application/json;q=0.9, text/event-stream;q=0.5"], "application/json"),
    (["application/json;q=0, */*"], "text/event-stream"),
    (["text/html", "text/event-stream"], "text/event-stream"),
    (["application/json", "text/html"], "application/json"),
])
def test_a_reply_comes_in_a_form_that_is_accepted(run, values, form):
    answered = run().post("/mcp", initialize(), [("Accept", value) for value in values])
    assert answered.headers["Content-Type"] == form
    assert "result" in answered.reply()


def test_a_client_that_accepts_neither_form_gets_406(run):
    relay = run()
    assert relay.post("/mcp", initialize(), {"Accept": "text/html"}).status == 406
    assert relay.get("/sse", {"Accept": "application/json"}).status == 406
    assert relay.keepers == []


def test_a_json_only_client_is_kept_alive_and_spared_other_messages(play):
    _, session, server = play(relay={"keepalive": 0.05})
    call = session.post(tool_call(1, token="t"), {"Accept": "application/json"})
    id = server.read()["id"]
    assert call.response.read(2) == b"  "
    server.send(notification("notifications/progress", {"progressToken": id}), LOG, result(id, {}))
    assert call.json() == result(1, {})


@pytest.mark.parametrize("agreed", ["2025-03-26", "2025-06-18", "2025-11-25", "2024-10-07", "x"])
def test_any_version_that_the_server_agreed_to_is_accepted(serve, stage, agreed):
    session, server = stage.connect(serve(stage.server()), version=agreed)
    call = session.post(request(1, "ping"), {"MCP-Protocol-Version": agreed})
    server.answer()
    assert call.reply() == result(1, {})

    refused = session.post(request(2, "ping"), {"MCP-Protocol-Version": "1999-01-01"})
    assert refused.status == 400
    assert "MCP-Protocol-Version" in refused.json()["error"]["message"]


def test_discover_never_reaches_an_old_server(play, transport):
    _, session, server = play(transport)
    asked = session.begin(request(1, "server/discover"))
    assert (asked.next_message() if asked.is_stream else asked.json())["error"]["code"] == -32601
    session.begin(request(2, "ping"))
    assert server.read()["method"] == "ping"


def test_a_request_without_a_session_is_told_what_is_missing(run):
    relay = run()
    for refused, status in (relay.get("/mcp"), 405), (relay.send("DELETE", "/mcp"), 400):
        assert refused.status == status
        assert "Mcp-Session-Id" in refused.json()["error"]["message"]


def test_initialize_with_a_stale_session_id_makes_a_new_session(run):
    answered = run().post("/mcp", initialize(), {"Mcp-Session-Id": "0" * 32})
    assert answered.headers["Mcp-Session-Id"] not in (None, "0" * 32)


def test_a_refused_initialize_makes_no_session(serve, stage):
    answered = serve(stage.server()).post("/mcp", initialize())
    server = stage.accept()
    error = {"code": -32602, "message": "Unsupported protocol version"}
    server.send({"jsonrpc": "2.0", "id": server.read()["id"], "error": error})
    assert server.refuse()["method"] == "server/discover"
    assert answered.reply()["error"] == error
    assert answered.headers["Mcp-Session-Id"] is None
    assert server.read() is None


def test_a_session_id_is_good_for_its_own_server_and_transport_only(serve):
    relay = serve({"a": {"command": DEMO}, "b": {"command": DEMO}})
    session, legacy = relay.session("/a/mcp"), relay.sse("/a/sse")
    ping = request(1, "ping")
    nearly = session.id[:-1] + ("0" if session.id[-1] != "0" else "1")
    for path, id in ("/b/mcp", session.id), ("/a/mcp", legacy.path[-32:]), ("/a/mcp", nearly), \
            ("/a/mcp", session.id.upper()), ("/a/mcp", "x" * 5000):
        assert relay.post(path, ping, {"Mcp-Session-Id": id}).status == 404
    assert relay.post(f"/a/message?session_id={session.id}", ping).status == 404

    two = [("Mcp-Session-Id", session.id), ("Mcp-Session-Id", nearly)]
    assert relay.post("/a/mcp", ping, two).status == 400


def test_a_chunked_body_is_read(run):
    body = json.dumps(initialize()).encode()
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    headers = {"Transfer-Encoding": "chunked", "Content-Length": None}
    assert "result" in run().post("/mcp", chunks, headers).reply()

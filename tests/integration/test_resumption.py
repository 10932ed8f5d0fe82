"""Streams that break, and go on with Last-Event-ID."""
import signal

import pytest

from harness.client import notification, request, result, tool_call
from harness.system import DEMO, wait_until

PING = request("p", "ping")


def progress(token, n, padding=0):
    return notification("notifications/progress",
                        {"progressToken": token, "progress": n, "message": "x" * padding})


def begin(session, server, id="c"):
    """A call whose first report has arrived."""
    stream = session.begin(tool_call(id, token="t"))
    ours = server.read()["id"]
    server.send(progress(ours, 0))
    assert stream.next_message()["params"]["progress"] == 0
    return stream, ours


@pytest.mark.parametrize("how", ["hang-up", "nginx", "front"])
def test_a_call_goes_on_with_nothing_lost_and_nothing_twice(play, transport, how):
    relay, session, server = play(transport, reconnectTimeout=60)
    stream, ours = begin(session, server)
    server.send(progress(ours, 1), progress(ours, 2))
    assert stream.next_message()["params"]["progress"] == 1

    stream.close() if how == "hang-up" else relay.kill(getattr(relay, how))
    server.send(progress(ours, 3))
    server.sync()
    stream = session.resume(stream)
    server.send(progress(ours, 4), result(ours, {"done": True}))
    assert [stream.next_message()["params"] for _ in range(3)] == [
        {"progressToken": "t", "progress": n, "message": ""} for n in (2, 3, 4)]
    assert stream.next_message() == result("c", {"done": True})


def test_a_slow_call_is_primed_and_its_reply_waits_for_the_client(play):
    _, session, server = play()
    stream = session.post(tool_call("c")).await_priming()
    assert stream.last_id and stream.retry is None
    stream.close()
    server.answer({"n": 1})
    server.sync()

    again = session.resume(stream)
    assert again.messages() == [result("c", {"n": 1})]
    assert session.resume(again).status == 204
    assert session.resume(stream).messages() == [result("c", {"n": 1})]


def test_an_older_revision_gets_ids_but_no_event_without_data(serve, stage):
    session, server = stage.connect(serve(stage.server()), version="2025-06-18")
    stream = session.post(tool_call(1, token="t"))
    ours = server.read()["id"]
    server.send(progress(ours, 0), result(ours, {}))
    assert stream.body.count(b"\nid: ") == stream.body.count(b"data: {") == 2
    assert b"data: \n" not in stream.body and b"retry" not in stream.body


def test_streams_are_resumed_apart_and_only_by_their_own_session(play, stage):
    relay, session, server = play()
    (first, one), listening = begin(session, server, 1), session.listen().await_priming()
    second, two = begin(session, server, 2)
    for stream in first, second, listening:
        stream.close()
    server.send(result(two, {}), notification("news"), result(one, {}))
    server.sync()

    stranger, _ = stage.connect(relay)
    assert "error" in stranger.resume(first).reply()
    assert session.resume(first).messages() == [result(1, {})]
    assert session.resume(second).messages() == [result(2, {})]
    assert session.resume(listening).next_message()["method"] == "news"


def test_a_resume_takes_over_from_a_connection_that_still_seems_open(play):
    _, session, server = play()
    old, ours = begin(session, server)
    new = session.send("GET", headers={"Last-Event-ID": old.last_id}).await_priming()
    assert old.messages() == []
    server.send(result(ours, {}))
    assert new.messages() == [result("c", {})]


def test_a_batch_is_resumed(play):
    _, session, server = play()
    stream = session.post([tool_call(1), tool_call(2)]).await_priming()
    server.answer()
    assert stream.next_message() == result(1, {})
    stream.close()
    server.answer()
    assert session.resume(stream).messages() == [result(2, {})]


def test_a_new_get_without_an_id_gets_what_nobody_was_sent(play):
    relay, session, server = play()
    first = session.listen()
    server.send(notification("one"))
    assert first.next_message()["method"] == "one"
    relay.break_off(first)
    server.send(notification("two"))
    assert session.listen().next_message()["method"] == "two"


def test_a_servers_request_waits_for_a_client_that_is_away(play, transport):
    relay, session, server = play(transport)
    stream, _ = begin(session, server)
    relay.break_off(stream)
    server.send(request("q", "elicitation/create"))
    server.sync()
    asked = session.resume(stream).next_message()
    session.post(result(asked["id"], {"action": "accept"}))
    assert server.read() == result("q", {"action": "accept"})


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize("bound", ["server", "pool"])
def test_a_gap_is_an_error_for_the_call(serve, stage, transport, answered, bound):
    small = {"replaySize": "16K"}
    relay = serve(stage.server(reconnectTimeout=60, **(small if bound == "server" else {})),
                  top=small if bound == "pool" else {})
    session, server = stage.connect(relay, transport)
    stream, ours = begin(session, server)
    relay.break_off(stream)
    server.send(*(progress(ours, n, 1000) for n in range(1, 40)), *[result(ours, {})] * answered)
    server.sync()

    stream = session.resume(stream)
    reply = next(m for m in iter(stream.next_message, None) if "id" in m)
    assert reply["id"] == "c" and "replaySize" in reply["error"]["message"]
    if not answered:
        assert server.read()["params"]["requestId"] == ours


def test_a_reply_too_large_to_keep_costs_only_its_own_call(play):
    relay, session, server = play("sse", replaySize="16K", reconnectTimeout=60)
    stream, large = begin(session, server, "large")
    _, small = begin(session, server, "small")
    relay.break_off(stream)
    server.send(result(large, {"text": "x" * 20000}), result(small, {}))
    server.sync()
    stream = session.resume(stream)
    lost = stream.next_message()
    assert lost["id"] == "large" and "replaySize" in lost["error"]["message"]
    assert stream.next_message() == result("small", {})


def test_a_gap_in_the_get_stream_is_told(play):
    relay, session, server = play(replaySize="16K")
    stream = session.listen().await_priming()
    relay.break_off(stream)
    server.send(*(notification("news", {"n": n, "x": "x" * 1000}) for n in range(40)))
    server.sync()

    stream = session.resume(stream)
    assert "lost" in stream.next_message()["params"]["data"]
    first = stream.next_message()["params"]["n"]
    assert 0 < first < 39
    assert session.resume(stream).next_message()["params"]["n"] == first + 1


@pytest.mark.parametrize("id", [7, "a\u2028\"b", "x" * 200])
def test_a_call_on_a_stream_that_a_dead_pool_had_is_answered(play, id):
    relay, session, server = play()
    stream, _ = begin(session, server, id)
    stream.close()
    relay.wait_until_stored(session)
    relay.kill(relay.pool)
    assert server.read() is None

    again = session.resume(stream)
    reply = again.reply()
    assert reply["id"] == (None if len(str(id)) > 128 else id) and reply["error"]["code"] == -32000
    assert session.resume(again).status == 204


def test_each_call_of_a_batch_or_an_sse_stream_that_a_dead_pool_had_is_answered(play, transport):
    relay, session, server = play(transport)
    stream = session.begin([tool_call(1, token="t"), tool_call("b")])
    server.send(progress(server.read()["id"], 0))
    stream.next_message(), server.read(), relay.break_off(stream)
    relay.kill(relay.pool)
    assert server.read() is None

    again = (
        relay.sse(headers={"Last-Event-ID": stream.last_id}).stream
        if transport == "sse"
        else session.resume(stream)
    )
    assert [
        (m["id"], m["error"]["code"]) for m in (again.next_message(), again.next_message())
    ] == [(1, -32000), ("b", -32000)]


def test_no_flood_of_news_hides_that_a_reply_was_lost_and_an_old_gap_harms_no_new_call(play):
    relay, session, server = play("sse", replaySize="16K", reconnectTimeout=60)
    stream, ours = begin(session, server)
    relay.break_off(stream)
    server.send(result(ours, {}), *[notification("news", {"x": "x" * 1000})] * 100)
    server.sync()
    again = session.resume(stream)
    assert "error" in next(m for m in iter(again.next_message, None) if m.get("id") == "c")

    session.begin(tool_call("new"))
    new = server.read()["id"]
    again = session.resume(stream)
    server.send(result(new, {}))
    assert next(m for m in iter(again.next_message, None) if m.get("id") == "new") == result(
        "new", {}
    )


def test_a_call_that_the_front_has_answered_is_not_answered_again(play, transport):
    relay, session, server = play(transport, reconnectTimeout=60)
    stream, ours = begin(session, server)
    front = relay.front
    relay.kill(front, signal.SIGTERM)
    front.send_signal(signal.SIGINT)
    assert "shutting down" in stream.reply()["error"]["message"]
    server.send(result(ours, {}))
    server.sync()

    again = session.resume(stream)
    if transport == "sse":
        session.begin(PING)
        server.answer()
        assert next(m for m in iter(again.next_message, None) if "id" in m) == result("p", {})
    else:
        assert again.status == 204


def test_an_sse_session_takes_posts_while_its_client_is_away_but_not_for_long(serve):
    relay = serve({"command": DEMO, "reconnectTimeout": 2})
    session = relay.sse()
    assert session.echo("a") == "a"
    relay.break_off(session.stream)
    session.begin(tool_call(2, "echo", message="b"))
    assert session.resume(session.stream).next_message()["id"] == 2

    session.stream.close()
    wait_until(lambda: session.post(PING).status == 404, "the session ends")
    assert relay.sse(headers={"Last-Event-ID": session.stream.last_id}).path != session.path


@pytest.mark.parametrize("id", ["", "7", "a.b", "1.1.zz", "3.0.7b", "9" * 30 + ".1"])
def test_an_id_that_is_none_of_ours_opens_a_plain_stream(play, id):
    _, session, server = play()
    stream = session.send("GET", headers={"Last-Event-ID": id}).await_priming()
    server.send(notification("news"))
    assert stream.next_message()["method"] == "news"

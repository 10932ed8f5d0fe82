"""Memory is bounded, whatever a client or a server does."""
import json
import pathlib
import re

from harness.client import first_message, notification, request, result, tool_call
from harness.system import DEADLINE, DEMO, IS_SANITIZED, MIB, in_background

# AddressSanitizer's allocator is slow to reuse memory. Each flood is well above either figure.
SLACK = (64 if IS_SANITIZED else 24) * MIB


def peak(relay):
    """The most that the front and the pool have ever held, added up."""
    texts = [pathlib.Path(f"/proc/{p.pid}/status").read_text() for p in (relay.front, relay.pool)]
    return sum(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) * 1024 for text in texts)


def log_line(n, size):
    return json.dumps(notification("notifications/message", {"n": n, "p": "x" * size})).encode()


def test_a_client_that_stops_reading_pauses_its_server_and_loses_nothing(serve, stage, transport):
    relay = serve({"slow": stage.server(), "other": {"command": DEMO}})
    session, server = stage.connect(relay, transport, "/slow")
    call, id = session.begin(tool_call(1)), server.read()["id"]
    before = peak(relay)

    count = 3200
    flood = b"".join(log_line(n, 64 * 1024) + b"\n" for n in range(count))
    assert len(flood) > 200 * MIB
    written = server.write_until_blocked(flood, patience=1)
    assert written < 32 * MIB
    assert relay.session("/other/mcp").echo("not held up") == "not held up"

    writing = in_background(server.write, memoryview(flood)[written:])
    for n in range(count):
        assert call.next_data() == log_line(n, 64 * 1024)
    writing.result(DEADLINE)
    server.send(result(id, {}))
    assert call.next_message() == result(1, {})
    assert peak(relay) - before < SLACK


def test_one_unread_reply_does_not_hold_up_the_sessions_other_calls(play):
    _, session, server = play()
    unread = session.post(tool_call(1))
    server.answer("x" * 20 * MIB)
    other = session.post(tool_call(2))
    server.answer()
    assert other.reply() == result(2, {})
    assert len(unread.reply()["result"]) == 20 * MIB


def test_an_endless_line_is_not_kept(play):
    relay, session, server = play(relay={"maxMessageSize": "1M"})
    call, id = session.post(tool_call(1)), server.read()["id"]
    before = peak(relay)
    server.write(b'{"jsonrpc":"2.0","result":"')
    for _ in range(100):
        server.write(b"x" * MIB)
    server.write(b'","id":%d}\n' % id)
    assert "maxMessageSize" in call.reply()["error"]["message"]
    assert peak(relay) - before < SLACK


def test_news_that_nobody_listens_for_is_not_kept(play):
    relay, session, server = play()
    before = peak(relay)
    for _ in range(100):
        server.send(*[log_line(0, 1000)] * 1000)
    call = session.post(request(1, "ping"), {"Accept": "application/json"})
    server.answer()
    assert call.reply() == result(1, {})
    assert peak(relay) - before < SLACK


def test_a_server_that_does_not_read_gets_no_more_than_one_limit(play):
    _, session, server = play(relay={"maxMessageSize": "1M"})
    call, _ = session.post(tool_call(1)), server.read()
    message = notification("n", {"p": "x" * (MIB // 2)})
    statuses = [session.post(message).status for _ in range(6)]
    assert statuses == [202] * 3 + [503] * 3
    assert session.post(notification("notifications/cancelled", {"requestId": 1})).status == 202
    assert call.messages() == []

    for _ in range(3):
        assert server.read() == message
    assert session.post(message).status == 202


def test_a_server_that_asks_and_never_reads_is_not_owed_without_end(play):
    relay, _, server = play(relay={"maxMessageSize": "1M"})
    before = peak(relay)
    for _ in range(50):
        server.send(*[json.dumps(request("q" * 2000, "ping")).encode()] * 1000)
    assert peak(relay) - before < SLACK


def test_calls_in_flight_are_bounded(play):
    _, session, server = play("sse")
    for _ in range(4):
        session.begin([request(1, "m")] * 1024)
    refused = session.post(request(1, "m"))
    assert refused.status == 503 and "too many calls" in refused.json()["error"]["message"]

    server.answer()
    assert first_message(session.stream) == result(1, {})
    session.begin(request(1, "m"))


def test_answers_that_a_client_never_reads_are_bounded(serve):
    session = serve({"command": DEMO}, {"maxMessageSize": "1M"}).sse()
    pings = json.dumps([request("p" * 4000, "ping")] * 200).encode()
    assert 503 in (session.post(pings).status for _ in range(100))


def test_unfinished_uploads_share_one_budget(serve):
    relay = serve({"command": DEMO})
    session = relay.session()
    part = b'["' + b"x" * (30 * MIB)
    for _ in range(12):
        try:
            relay.post("/mcp", part, {"Content-Length": 32 * MIB})
        except ConnectionError:
            pass
    relay.log.wait_for("too much is waiting in memory")
    assert session.echo("small ones pass") == "small ones pass"
    assert relay.front.memory_info().rss < 400 * MIB


def test_unread_replies_of_ended_sessions_do_not_pile_up(serve, stage):
    relay = serve(stage.server())
    relay.expected_in_log += ["upstream"]
    for _ in range(12):
        session, server = stage.connect(relay)
        call = session.post(tool_call(1, text="x" * 100_000), {"Accept": "application/json"})
        server.answer("x" * 30 * MIB)
        assert call.status == 200
        session.delete()
    assert relay.pool.memory_info().rss < 200 * MIB
    assert len(call.reply()["result"]) == 30 * MIB


def test_a_new_get_frees_a_server_that_the_old_one_had_paused(play):
    _, session, server = play(relay={"maxMessageSize": "64K"})
    session.listen()
    while server.write_until_blocked(log_line(0, 4000) + b"\n", patience=0.5):
        pass
    stream = session.listen()
    server.send(notification("marker"))
    assert notification("marker") in iter(stream.next_message, None)

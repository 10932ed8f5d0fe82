"""Every request is answered, once, when a part of the relay goes away."""
import contextlib
import http.client
import json
import signal

import pytest

from harness.client import first_message, notification, result, tool_call
from harness.system import DEADLINE, MIB, wait_for_exit, wait_until


def test_the_front_answers_the_calls_of_a_pool_that_dies(play, stage, transport):
    relay, session, server = play(transport)
    calls = []
    for id in "a", 2:
        calls.append((id, session.begin(tool_call(id))))
        server.read()
    relay.kill(relay.pool)

    for id, call in calls:
        reply = first_message(call)
        assert call.status == 200
        assert (reply["id"], reply["error"]["code"]) == (id, -32000)
        assert reply["error"]["message"].startswith("Connection closed")
    assert server.read() is None

    # These wait for the new pool, whose servers see nothing of the old calls.
    stage.connect(relay, transport)


def test_a_batch_that_is_half_answered_when_the_pool_dies_is_completed(play):
    relay, session, server = play()
    call = session.post([tool_call(1), tool_call(2)], {"Accept": "application/json"})
    server.answer()
    server.send(b"marker")
    relay.log.wait_for("marker")
    assert relay.get("/one/healthz").status == 200
    relay.kill(relay.pool)
    first, second = call.json()
    assert first == result(1, {}) and (second["id"], second["error"]["code"]) == (2, -32000)


def test_half_an_event_is_not_taken_for_a_message_when_the_pool_dies(play):
    relay, session, server = play("sse")
    stream = session.begin(tool_call(1))
    server.answer("x" * 30 * MIB)
    stream.response.peek(1)
    relay.kill(relay.pool)
    assert stream.next_event().type == "truncated"
    assert [reply["error"]["code"] for reply in stream.messages()] == [-32000]


def test_half_a_plain_reply_cuts_the_connection_when_the_pool_dies(play):
    relay, session, server = play()
    call = session.post(tool_call(1), {"Accept": "application/json"})
    server.answer("x" * 30 * MIB)
    assert call.status == 200
    relay.kill(relay.pool)
    with pytest.raises(http.client.IncompleteRead):
        call.body


def test_a_session_outlives_a_killed_front(play):
    relay, session, server = play()
    session.post(tool_call("lost"))
    lost = server.read()["id"]
    relay.kill(relay.front)
    relay.log.wait_for("is started again")

    call = session.post(tool_call("next"))
    server.send(result(lost, {"for": "lost"}))
    server.answer({"for": "next"})
    assert call.reply() == result("next", {"for": "next"})


def test_a_session_outlives_a_killed_nginx(play):
    relay, session, server = play()
    workers = relay.nginx.children()
    relay.kill(relay.nginx)
    wait_for_exit(*(worker.pid for worker in workers))
    assert session.post(notification("n")).status == 202
    assert server.read() == notification("n")


def test_a_front_that_is_stopped_finishes_its_calls_first(play, stage, transport):
    relay, session, server = play(transport)
    call, id = session.begin(tool_call(1)), server.read()["id"]
    spare, last, front = stage.connect(relay)[0].listen(), relay.sse().stream, relay.front
    relay.kill(front, signal.SIGTERM)
    assert spare.messages() == []

    queued = relay.get("/healthz")
    server.send(result(id, {}))
    assert call.messages() == [result(1, {})]
    assert last.messages() == []
    wait_for_exit(front.pid)
    assert queued.body == b"ok"


def test_a_front_that_is_stopped_keeps_a_stream_whose_call_is_on_its_way(play, stage):
    relay, session, server = play("sse")
    witness, pool, front = stage.connect(relay)[0].listen(), relay.pool, relay.front
    pool.suspend()
    before = front.io_counters().write_count
    posted = session.post(tool_call(1))
    wait_until(lambda: front.io_counters().write_count > before, "the front has passed it on")
    relay.kill(front, signal.SIGTERM)
    assert witness.messages() == []

    pool.resume()
    assert posted.status == 202
    server.answer()
    assert session.stream.messages() == [result(1, {})]
    relay.log.wait_for("is started again")
    assert relay.get("/healthz").status == 200


def test_a_front_that_is_stopped_serves_a_request_that_nginx_puts_on_a_kept_connection(run):
    relay = run()
    client = http.client.HTTPConnection(relay.host, relay.port, DEADLINE)
    with contextlib.closing(client):
        client.request("GET", "/demo/healthz")
        assert client.getresponse().read() == b"ok"

        # It then hears of the request first, and of what the front has done second.
        [worker], front = relay.nginx.children(), relay.front
        worker.suspend()
        client.request("GET", "/demo/healthz")
        before = front.io_counters().write_count
        relay.kill(front, signal.SIGTERM)
        wait_until(lambda: front.io_counters().write_count > before, "the front has spoken")
        worker.resume()
        assert client.getresponse().read() == b"ok"
    relay.log.wait_for("is started again")
    assert relay.get("/healthz").status == 200


@pytest.mark.parametrize("message, status", [(tool_call(1), 502), (notification("n"), 503)])
def test_a_posted_call_that_may_have_run_is_not_refused_as_one_that_has_not(play, message, status):
    relay, session, _ = play("sse")
    pool, front = relay.pool, relay.front
    pool.suspend()
    before = front.io_counters().write_count
    posted = session.post(message)
    wait_until(lambda: front.io_counters().write_count > before, "the front has passed it on")
    relay.kill(pool)
    assert posted.status == status
    assert ("may have run" in posted.json()["error"]["message"]) == (status == 502)
    assert relay.get("/one/healthz").status == 200


def test_a_front_that_is_stopped_answers_the_rest_at_its_deadline(serve, stage):
    relay = serve(stage.server())
    calls = []
    for transport in "streamable", "sse":
        session, server = stage.connect(relay, transport)
        calls.append(session.begin(tool_call(1)))
        server.read()
    relay.kill(relay.front, signal.SIGTERM)
    for call in calls:
        assert call.reply()["error"]["message"] == "Connection closed: the relay is shutting down"
    relay.log.wait_for("is started again")
    assert relay.get("/healthz").status == 200


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_shutdown_answers_every_call(play, transport, number):
    relay, session, server = play(transport)
    call = session.begin(tool_call(1))
    server.read()
    relay.process.send_signal(number)
    assert call.reply()["error"]["message"] == "Connection closed: the relay is shutting down"
    assert relay.process.wait(DEADLINE) == 0


def test_a_shutdown_lets_a_complete_reply_reach_its_client(play):
    relay, session, server = play()
    call = session.post(tool_call(1), {"Accept": "application/json"})
    server.answer("x" * 30 * MIB)
    assert call.status == 200
    relay.process.terminate()
    wait_for_exit(server.pid)
    assert len(call.reply()["result"]) == 30 * MIB
    assert relay.process.wait(DEADLINE) == 0


def test_a_pool_that_hangs_or_dies_does_not_touch_another(run, folder, stage):
    (folder / "pools").mkdir()
    for name in "a", "b":
        (folder / f"pools/{name}.json").write_text(json.dumps({"servers": {name: stage.server()}}))
    relay = run("--config", folder)
    stuck, stuck_server = stage.connect(relay, prefix="/a")
    session, server = stage.connect(relay, prefix="/b")
    pool = next(pool for pool in relay.pools if "a" in pool.cmdline())

    waiting = stuck.post(tool_call(1))
    stuck_server.read()
    for number in signal.SIGSTOP, signal.SIGKILL:
        relay.kill(pool, number)
        call = session.post(tool_call(1))
        server.answer()
        assert call.reply() == result(1, {})
    assert waiting.reply()["error"]["code"] == -32000
    assert relay.get("/a/healthz").status == 200

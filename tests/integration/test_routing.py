"""No message reaches the wrong caller, in either direction."""
import json

import pytest

from harness.client import (
    first_data, first_message, notification, request, result, text_of, tool_call)
from harness.system import in_parallel


def progress(token, step):
    return notification("notifications/progress", {"progressToken": token, "progress": step})


def cancellation(id):
    return notification("notifications/cancelled", {"requestId": id, "reason": "enough"})


def test_two_calls_with_one_id_answered_in_reverse_each_get_their_own(play):
    _, session, server = play()
    first, first_id = session.post(tool_call(1)), server.read()["id"]
    second, second_id = session.post(tool_call(1)), server.read()["id"]
    assert first_id != second_id
    server.send(result(second_id, {"for": "second"}), result(first_id, {"for": "first"}))
    assert first.reply() == result(1, {"for": "first"})
    assert second.reply() == result(1, {"for": "second"})


def test_ids_and_progress_tokens_come_back_byte_for_byte(play, transport):
    _, session, server = play(transport)
    ids = [b"0", b'""', b"1", b'"1"', b"9007199254740993", b"-0", b"1.10", b"1E400",
           b'"\\u00e9\\/"', '"é"'.encode(), b'"%s"' % (b"x" * 4000)]
    calls = []
    for id in ids:
        answers = session.begin(
            b'{"jsonrpc":"2.0","method":"m","params":{"_meta":{"progressToken":%s}},"id":%s}'
            % (id, id))
        calls.append((id, answers, server.read()))

    for id, answers, seen in reversed(calls):
        server.send(b'{"jsonrpc":"2.0","method":"notifications/progress","params":'
                    b'{"progressToken":%d}}' % seen["params"]["_meta"]["progressToken"],
                    b'{"result":{"id":5},"jsonrpc":"2.0","id":%d}' % seen["id"])
        assert answers.next_data().endswith(b'{"progressToken":%s}}' % id)
        assert answers.next_data() == b'{"result":{"id":5},"jsonrpc":"2.0","id":%s}' % id


@pytest.mark.parametrize("form", [b'"%d"', b"%d.0"])
def test_a_server_that_changes_the_type_of_an_id_is_understood(play, form):
    _, session, server = play()
    call = session.post(tool_call("mine"))
    server.send(b'{"jsonrpc":"2.0","result":{},"id":%s}' % (form % server.read()["id"]))
    assert call.reply() == result("mine", {})


def test_progress_goes_to_its_own_call_though_the_tokens_are_equal(play):
    _, session, server = play()
    calls = []
    for n in range(3):
        calls.append((session.post(tool_call(n, token="same")), server.read()))
    for n, (_, seen) in enumerate(calls):
        server.send(progress(seen["params"]["_meta"]["progressToken"], n))
    for n, (call, seen) in enumerate(calls):
        server.send(result(seen["id"], {}))
        assert call.messages() == [progress("same", n), result(n, {})]


def test_a_tasks_progress_outlives_its_call(play):
    _, session, server = play()
    stream, message = session.listen(), tool_call(1, token="job")
    message["params"]["task"] = {"ttl": 1000}
    call = session.post(message)
    token = server.answer({"task": {"taskId": "t"}})["params"]["_meta"]["progressToken"]
    assert "result" in call.reply()
    server.send(progress(token, 1))
    assert stream.next_message() == progress("job", 1)


def test_progress_sampling_and_elicitation_travel_with_the_call_in_order(play, transport):
    _, session, server = play(transport)
    call = session.begin(tool_call(1, token="t"))
    seen = server.read()
    for step, method in enumerate(["sampling/createMessage", "elicitation/create"]):
        server.send(progress(seen["params"]["_meta"]["progressToken"], step),
                    request("1.0", method, {"n": step}))
        assert call.next_message() == progress("t", step)
        question = call.next_message()
        assert (question["method"], question["params"]) == (method, {"n": step})
        assert session.post(result(question["id"], {"answer": step})).status == 202
        assert server.read() == result("1.0", {"answer": step})
    server.send(result(seen["id"], {}))
    assert call.next_message() == result(1, {})


def test_a_servers_request_that_no_stream_can_carry_gets_an_error(play):
    _, _, server = play()
    server.send(request("q", "sampling/createMessage"))
    refusal = server.read()
    assert refusal["id"] == "q" and "no open stream" in refusal["error"]["message"]


def test_a_servers_request_waits_for_a_get_that_is_on_its_way(play):
    relay, session, server = play()
    server.send(request("q", "ping"), b"marker")
    relay.log.wait_for("marker")
    question = session.listen().next_message()
    session.post(result(question["id"], {}))
    assert server.read() == result("q", {})


def test_a_servers_request_that_the_client_ignores_times_out(play):
    _, session, server = play(requestTimeout=0.3)
    stream = session.listen()
    server.send(request("q", "elicitation/create"))
    assert stream.next_message()["method"] == "elicitation/create"
    assert server.read()["error"]["code"] == -32001


def test_a_server_can_take_its_request_back(play):
    _, session, server = play()
    stream = session.listen()
    server.send(request("q", "elicitation/create"), cancellation("q"))
    question = stream.next_message()
    assert stream.next_message() == cancellation(question["id"])

    assert session.post(result(question["id"], {})).status == 202
    session.post(request(1, "ping"))
    assert server.read()["method"] == "ping"


def test_a_cancelled_call_ends_its_post_though_the_server_stays_silent(play):
    _, session, server = play()
    call, id = session.post(tool_call("mine")), server.read()["id"]
    assert session.post(cancellation("mine")).status == 202
    assert server.read() == cancellation(id)
    assert call.status == 200 and call.messages() == []

    later = session.post(tool_call("mine"))
    server.send(result(id, {"too": "late"}))
    server.answer({"on": "time"})
    assert later.reply() == result("mine", {"on": "time"})


def test_a_cancelled_call_is_not_answered_when_the_session_ends(play):
    _, session, server = play("sse", revive=False)
    session.begin([tool_call(1), tool_call(2), cancellation(1)])
    assert [server.read()["method"] for _ in range(3)][-1] == "notifications/cancelled"
    server.exit(0)
    assert [reply["id"] for reply in session.stream.messages()] == [2]


def test_a_client_cannot_cancel_by_the_servers_id(play):
    _, session, server = play()
    call, id = session.post(tool_call("mine")), server.read()["id"]
    assert session.post(cancellation(id)).status == 202
    session.post(notification("marker"))
    assert server.read()["method"] == "marker"
    server.send(result(id, {}))
    assert call.reply() == result("mine", {})


def test_a_second_reply_and_a_reply_to_nothing_are_dropped(play):
    _, session, server = play("sse")
    session.begin(tool_call(1))
    id = server.read()["id"]
    server.send(result(id, {"n": 1}), result(id, {"n": 2}), result(id + 50, {}), progress(id, 1),
                notification("marker"))
    assert session.stream.next_message() == result(1, {"n": 1})
    assert session.stream.next_message() == notification("marker")


def test_a_reply_after_a_hang_up_disturbs_nothing(play):
    _, session, server = play()
    stream = session.listen()
    left, left_id = session.post(tool_call(1)), server.read()["id"]
    left.close()
    stayed, stayed_id = session.post(tool_call(1)), server.read()["id"]
    server.send(result(left_id, {"for": "left"}), result(stayed_id, {"for": "stayed"}))
    assert stayed.reply() == result(1, {"for": "stayed"})
    server.send(notification("marker"))
    assert stream.next_message() == notification("marker")


def test_each_event_arrives_before_the_next_is_written(play, transport):
    _, session, server = play(transport)
    call, token = session.begin(tool_call(1, token=0)), server.read()["id"]
    for step in range(50):
        server.send(progress(token, step))
        assert call.next_message() == progress(0, step)


def test_a_burst_of_events_keeps_its_order(play, transport):
    _, session, server = play(transport)
    call, id = session.begin(tool_call(1, token=0)), server.read()["id"]
    server.send(*(progress(id, step) for step in range(3000)), result(id, {}))
    assert [call.next_message()["params"]["progress"] for _ in range(3000)] == list(range(3000))
    assert first_message(call) == result(1, {})


def test_concurrent_sessions_do_not_disturb_each_other(run):
    relay = run()

    def work(n):
        session = relay.sse() if n % 2 else relay.session()
        for round in range(20):
            text = f"{n}-{round}-" * (1 + 997 * round)
            assert session.echo(text) == text
        call = session.begin(tool_call(1, "slow", token=n, seconds=0.1, steps=5))
        steps = [json.loads(first_data(call))["params"] for _ in range(5)]
        assert steps == [{"progressToken": n, "progress": s, "total": 5} for s in range(1, 6)]
        assert text_of(first_message(call)) == "done"

    in_parallel(work, range(16))

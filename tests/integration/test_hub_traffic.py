"""What goes on during a call through a hub: progress, logs, questions and cancellation."""
import json

import pytest

from harness.client import META, first_message, notification, request, result, tool_call
from harness.scripted import meet_members
from harness.system import MIB, in_background

ABLE = {"sampling": {}, "elicitation": {}}
QUESTIONS = ["sampling/createMessage", "elicitation/create"]


@pytest.fixture
def cast(serve, stage):
    """
    A client with a call in flight on each of two members that the test plays. Returns the client,
    and for each member its server, the call as that has got it, and the client's stream.
    """
    def start(transport, modern=False, **params):
        relay = serve({name: stage.server(env={"NAME": name}) for name in "ab"})
        client, *servers = meet_members(stage, relay, 2, transport, modern, ABLE)
        streams = [client.begin("tools/call", {"name": f"{name}__t", **params}) for name in "ab"]
        return client, [(server, server.read(), stream) for server, stream in zip(servers, streams)]

    return start


@pytest.mark.parametrize("modern", [False, True])
def test_progress_and_logs_reach_the_call_that_they_are_of(cast, any_transport, modern):
    meta = {"progressToken": "mine", META + "logLevel": "info"}
    client, calls = cast(any_transport, modern, _meta=meta)
    for n, (server, call, stream) in enumerate(calls):
        token = call["params"]["_meta"]["progressToken"]
        server.send(notification("notifications/progress", {"progressToken": token, "progress": n}),
                    notification("notifications/message", {"level": "error", "data": n}),
                    result(call["id"], {"content": [], "n": n}))
        progress, log, reply = (stream.next_message() for _ in range(3))
        assert progress["params"] == {"progressToken": "mine", "progress": n}
        assert log["params"]["data"] == reply["result"]["n"] == n
        assert reply["id"] == client.last_id - 1 + n


@pytest.mark.parametrize("method", QUESTIONS)
@pytest.mark.parametrize("id", [0, "0"])
def test_questions_with_one_id_find_their_members(cast, transport, method, id):
    client, calls = cast(transport)
    asked = []
    for server, _, stream in calls:
        server.send(request(id, method, {"_meta": {"progressToken": id}}))
        asked.append(stream.next_message())
    assert asked[0]["id"] != asked[1]["id"] and asked[0]["method"] == method

    for n in 1, 0:
        progress = {"progressToken": asked[n]["params"]["_meta"]["progressToken"], "progress": n}
        for message in notification("notifications/progress", progress), result(asked[n]["id"],
                                                                                {"n": n}):
            assert client.client.post(message).status == 202
        assert calls[n][0].read()["params"] == {"progressToken": id, "progress": n}
        assert calls[n][0].read() == result(id, {"n": n})


def test_a_member_withdraws_its_own_question(cast, transport):
    _, [_, (server, _, stream)] = cast(transport)
    server.send(request(0, QUESTIONS[0]), notification("notifications/cancelled", {"requestId": 0}))
    assert stream.next_message()["id"] == stream.next_message()["params"]["requestId"]


@pytest.mark.parametrize("method", QUESTIONS)
def test_an_old_members_question_is_a_round_of_input_for_a_stateless_client(cast, method):
    client, calls = cast("stateless")
    for name, (server, call, stream) in zip("ab", calls):
        server.send(request(0, method, {"of": name}))
        wanted = stream.reply()["result"]
        [(key, question)] = wanted["inputRequests"].items()
        assert (question["method"], question["params"]["of"]) == (method, name)
        again = client.begin("tools/call", {"name": f"{name}__t", "inputResponses": {key: {"x": 1}},
                                            "requestState": wanted["requestState"]})
        assert server.read() == result(0, {"x": 1})
        server.send(result(call["id"], {"content": [], "of": name}))
        assert again.reply()["result"]["of"] == name


@pytest.mark.parametrize("method", QUESTIONS)
def test_a_modern_members_round_of_input_is_a_question_for_an_old_client(cast, transport, method):
    client, calls = cast(transport, modern=True)
    for name, (server, call, stream) in zip("ab", calls):
        server.send(result(call["id"], {"resultType": "input_required", "requestState": name,
                                        "inputRequests": {"q": {"method": method, "params": {}}}}))
        question = stream.next_message()
        assert question["method"] == method
        assert client.client.post(result(question["id"], {"x": 1})).status == 202
        again = server.answer({"content": [], "of": name})["params"]
        assert (again["requestState"], again["inputResponses"]) == (name, {"q": {"x": 1}})
        assert stream.next_message()["result"]["of"] == name


@pytest.mark.parametrize("modern", [False, True])
def test_a_cancellation_finds_its_member(cast, any_transport, modern):
    client, [(a, call_of_a, stream_of_a), (b, call_of_b, stream_of_b)] = cast(any_transport, modern)
    if any_transport == "stateless":
        stream_of_b.close()
    else:
        cancel = notification("notifications/cancelled", {"requestId": 2, "reason": "no need"})
        assert client.client.post(cancel).status == 202
    told = b.read()
    assert (told["method"], told["params"]["requestId"]) == ("notifications/cancelled",
                                                             call_of_b["id"])
    a.send(result(call_of_a["id"], {"content": []}))
    assert first_message(stream_of_a)["id"] == client.last_id - 1


def test_a_client_that_does_not_read_holds_up_its_own_member_and_nobody_else(cast, stage):
    client, [(server, call, stream), _] = cast("streamable", _meta={"progressToken": 1})
    lines = b"".join(json.dumps(notification("notifications/progress", {
        "progressToken": call["params"]["_meta"]["progressToken"], "progress": n,
        "message": "x" * 4096})).encode() + b"\n" for n in range(16 * 1024))
    written = server.write_until_blocked(lines, 1)
    assert written < 32 * MIB

    other, its_server, _ = meet_members(stage, client.client.web, 2)
    waiting = other.begin("tools/call", {"name": "a__t"})
    its_server.answer({"content": []})
    assert "result" in other.finish(waiting)

    writing = in_background(server.write, lines[written:] + json.dumps(
        result(call["id"], {})).encode() + b"\n")
    *progress, reply = stream.messages()
    writing.result()
    assert [p["params"]["progress"] for p in progress] == list(range(16 * 1024))
    assert reply == result(1, {})


def test_a_batch_is_spread_over_the_members(cast):
    client, calls = cast("streamable")
    batch = client.client.post([tool_call(7, "b__t"), tool_call(8, "a__t"), request(9, "ping")],
                               {"Accept": "application/json"})
    for name, (server, _, _) in zip("ab", calls):
        server.answer({"of": name})
    assert {reply["id"]: reply["result"] for reply in batch.json()} == {
        7: {"of": "b"}, 8: {"of": "a"}, 9: {}}

"""maxCallsPerProcess."""
from harness.client import Session, initialize, logins, notification, request, result, tool_call
from harness.system import wait_until


def wait_for_calls(relay, count):
    wait_until(lambda: relay.ask("status")["pools"][0]["servers"][0]["callsInFlight"] == count,
               "the calls have arrived")


def test_calls_wait_their_turn_and_a_ping_does_not(play):
    relay, session, server = play(maxCallsPerProcess=1)
    calls = []
    for n in range(3):
        calls.append(session.begin(tool_call(n, n=n)))
        wait_for_calls(relay, n + 1)
    first = server.read()
    session.begin(request("p", "ping"))
    assert server.answer()["method"] == "ping"
    assert session.post(notification("notifications/cancelled", {"requestId": 1})).status == 202
    server.send(result(first["id"], {}))
    assert server.answer()["params"]["arguments"] == {"n": 2}
    assert [call.messages() for call in calls] == [[result(0, {})], [], [result(2, {})]]


def test_one_users_queue_does_not_keep_another_waiting(serve, stage):
    web = serve(stage.server(scope="shared", maxCallsPerProcess=1), logins("ann", "bob"))
    initializing = web.user("ann").post("/mcp", initialize())
    server = stage.accept().be_revived()
    ann, bob = Session(web.user("ann"), "/mcp", initializing), web.user("bob").session()
    ann.begin([tool_call(n, "anns") for n in range(20)])
    wait_for_calls(web, 20)
    bob.begin(tool_call(1, "bobs"))
    wait_for_calls(web, 21)
    assert "bobs" in [server.answer()["params"]["name"] for _ in range(3)]


def test_a_call_whose_turn_never_comes_is_told_so(play):
    _, session, server = play(maxCallsPerProcess=1, requestTimeout=0.5)
    session.begin(tool_call(1, token="t"))
    progress = notification("notifications/progress", {"progressToken": server.read()["id"]})
    waiting = session.begin(tool_call(2))
    wait_until(lambda: server.send(progress) or waiting.has_arrived(), "it has timed out")
    assert "(maxCallsPerProcess)" in waiting.reply()["error"]["message"]

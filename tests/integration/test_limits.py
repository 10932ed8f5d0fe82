"""Each limit in the manual that has no test beside its feature: at it, and just past it."""
import json

import pytest

from harness.client import notification, request, tool_call
from harness.system import DEMO, KIB


def message_of(exchange):
    return exchange.json()["error"]["message"]


@pytest.mark.parametrize("make, limit, words", [
    (lambda n: request("i" * (n - 2), "ping"), 4096, "4096 bytes"),
    (lambda n: tool_call(1, "echo", token="t" * (n - 2)), 4096, "4096 bytes"),
    (lambda n: request(1, "m" * n), 256, "256 bytes"),
    (lambda n: [request(1, "ping")] * n, 1024, "1024 messages"),
], ids=["id", "token", "method", "batch"])
def test_the_parts_of_a_message(run, make, limit, words):
    session = run().session()
    assert session.post(make(limit)).status == 200
    refused = session.post(make(limit + 1))
    assert refused.status == 400 and words in message_of(refused)


def test_a_stateless_requests_capabilities(run):
    relay = run()
    assert relay.stateless(capabilities={"x": "x" * (16 * KIB - 9)}).echo("fits") == "fits"
    refused = relay.stateless(capabilities={"x": "x" * (16 * KIB - 8)}).call("echo")
    assert refused.status == 400 and "apabilities" in message_of(refused)


def test_headers(run):
    session = run().session()
    ping = request(1, "ping")
    assert session.post(ping, {"X": "x" * 31 * KIB, "Y": "y" * 31 * KIB}).status == 200
    for headers in {"X": "x" * 32 * KIB}, {f"X-{n}": "x" * 7000 for n in range(10)}:
        refused = session.post(ping, headers)
        assert refused.status == 400 and b"Too Large" in refused.body


@pytest.mark.parametrize("count, size", [(1024, 8), (16, 4000)])
def test_subscriptions(play, count, size):
    _, session, server = play()
    calls = [request(n, "resources/subscribe", {"uri": f"u:{n:0{size}}"}) for n in range(count + 1)]
    accepted = session.post(calls[:-1])
    for _ in range(count):
        server.answer()
    assert sum("result" in reply for body in accepted.messages()
               for reply in (body if isinstance(body, list) else [body])) == count
    assert session.post(calls[-1]).reply()["error"]["code"] == -32602


def test_a_servers_requests(play):
    _, session, server = play()
    session.listen()
    server.send(*(request(n, "elicitation/create") for n in range(1025)))
    refusal = server.read()
    assert refusal["id"] == 1024 and "too many requests" in refusal["error"]["message"]


def test_calls_of_all_sessions_together_even_if_each_is_small(serve):
    relay = serve({"command": DEMO, "scope": "shared"})
    call = tool_call("i" * 4000, "slow", token="t" * 4000, seconds=3600)
    sessions = [relay.sse() for _ in range(12)]

    def fill(n_calls):
        """Returns the refusal."""
        body = json.dumps([call] * n_calls).encode()
        for session in sessions:
            while (posted := session.post(body)).status == 202:
                posted.close()
            if "This session" not in message_of(posted):
                return message_of(posted)

    assert fill(1024) == "The relay holds too many large messages"
    assert fill(64) == "The relay holds too many large messages"
    assert fill(3) == "The relay holds too many calls and unread messages"
    assert "out of memory" not in relay.log.text and "allocate" not in relay.log.text

    cancellation = notification("notifications/cancelled", {"requestId": call["id"]})
    for _ in range(20):
        assert sessions[0].post([cancellation] * 7).status == 202
    assert relay.session().echo("room again") == "room again"

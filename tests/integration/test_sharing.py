"""The scopes "shared" and "user": many sessions on one process."""
import json

import pytest

from harness.client import (Session, first_message, initialize, notification, request, result,
                            text_of, tool_call)
from harness.system import DEMO, MIB, in_parallel, wait_until

LOG = notification("notifications/message", {"level": "info", "data": "private"})


@pytest.fixture(params=["shared", "user"])
def scope(request):
    return request.param


@pytest.fixture
def share(serve, stage):
    def start(scope="shared", relay=None, **settings):
        web = serve(stage.server(scope=scope, **settings), relay)
        hello = initialize(capabilities={"sampling": {}, "elicitation": {}})
        initializing = web.post("/mcp", hello)
        server = stage.accept().be_revived()
        return (web, server, Session(web, "/mcp", initializing),
                Session(web, "/mcp", web.post("/mcp", hello)))

    return start


def subscribe(session, uri, verb="subscribe"):
    return session.post(request(1, f"resources/{verb}", {"uri": uri}))


def updated(uri):
    return notification("notifications/resources/updated", {"uri": uri})


def test_ten_initialize_at_once_and_the_server_sees_one(serve, stage, scope):
    web = serve(stage.server(scope=scope))
    versions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2099-01-01"] * 2
    waiting = [web.post("/mcp", initialize(version)) for version in versions]
    wait_until(lambda: len(web.ask("sessions")["sessions"]) == 10, "all have asked")
    server = stage.accept().be_revived()
    assert server.handshake["capabilities"] == {"sampling": {}, "elicitation": {}}

    replies = [exchange.reply() for exchange in waiting]
    assert [r["result"]["protocolVersion"] for r in replies] == [
        min(v, "2025-11-25") for v in versions
    ]
    assert {(r["id"], r["result"]["serverInfo"]["name"]) for r in replies} == {("init", "puppet")}
    assert len({exchange.headers["Mcp-Session-Id"] for exchange in waiting}) == 10
    web.session().post(tool_call(1))
    assert server.read()["method"] == "tools/call" and len(web.keepers) == 1


def test_ids_progress_and_cancellations_go_to_their_owners(share, scope):
    web, server, a, b = share(scope)
    calls, ids = [], []
    for session in a, b, web.sse():
        calls.append(session.begin(tool_call(1, token="t")))
        ids.append(server.read()["id"])
    assert b.post(notification("notifications/cancelled", {"requestId": 1})).status == 202
    assert server.read()["params"]["requestId"] == ids[1] and calls[1].messages() == []

    for id in reversed(ids):
        server.send(notification("notifications/progress", {"progressToken": id, "progress": id}),
                    result(id, {"id": id}))
    for i in 0, 2:
        assert calls[i].next_message()["params"] == {"progressToken": "t", "progress": ids[i]}
        assert calls[i].next_message() == result(1, {"id": ids[i]})


def test_many_sessions_at_once_each_get_their_own_answers(serve):
    web = serve({"command": DEMO, "scope": "shared"})

    def work(n):
        session = web.sse() if n % 2 else web.session()
        return all(session.echo(f"{n}.{i}") == f"{n}.{i}" for i in range(20))

    assert all(in_parallel(work, range(30))) and len(web.keepers) == 1


def test_the_process_outlives_its_sessions_and_hears_of_their_calls_end(share, scope):
    web, server, a, b = share(scope)
    b.delete()
    call, id = a.post(tool_call(1)), server.read()["id"]
    a.delete()
    assert "deleted" in call.reply()["error"]["message"]
    assert server.read()["params"]["requestId"] == id
    web.session().post(tool_call(1, "next"))
    assert server.read()["params"]["name"] == "next"


def test_list_changes_go_to_everyone_and_updates_to_their_subscribers(share):
    web, server, a, b = share()
    c = web.session()
    streams = [session.listen() for session in (a, b, c)]
    for session, uri in (a, "x://1"), (c, "x://10"):
        posted = subscribe(session, uri)
        server.answer()
        posted.reply()
    assert subscribe(b, "x://1").reply() == result(1, {})

    server.send(updated("x://10"), updated("x://1"), updated("x://1/part"), updated("x://2"),
                changed := notification("notifications/tools/list_changed"))
    assert [list(iter(stream.next_message, changed)) for stream in streams] == [
        [updated("x://1"), updated("x://1/part")]] * 2 + [[updated("x://10")]]

    assert subscribe(a, "x://1", "unsubscribe").reply() == result(1, {})
    assert subscribe(a, "x://10", "unsubscribe").reply() == result(1, {})
    subscribe(b, "x://1", "unsubscribe")
    assert server.answer()["params"] == {"uri": "x://1"}
    c.delete()
    assert server.read()["params"] == {"uri": "x://10"}


def test_a_request_or_log_goes_to_the_one_session_that_has_calls(share, scope):
    _, server, a, b = share(scope)
    listening = b.listen()
    call, _ = a.post(tool_call(1)), server.read()
    a.post(tool_call(2)), server.read()
    b.post(request(3, "ping")), server.read()
    server.send(LOG, request("q", "sampling/createMessage"))
    assert call.next_message() == LOG
    id = call.next_message()["id"]

    assert b.post(result(id, {"from": "b"})).status == 202
    a.post(result(id, {"from": "a"}))
    assert server.read() == result("q", {"from": "a"})
    server.send(changed := notification("notifications/tools/list_changed"))
    assert listening.next_message() == changed


@pytest.mark.parametrize("n_calls", [0, 2])
def test_in_doubt_the_server_gets_an_error_and_the_log_gets_the_message(share, n_calls):
    web, server, a, b = share()
    streams = [a.listen(), b.listen()]
    calls = [(session.post(tool_call(1)), server.read()["id"]) for session in (a, b)[:n_calls]]
    server.send(LOG, request("q", "elicitation/create"), request("p", "ping"))
    assert "not certain which client" in server.read()["error"]["message"]
    assert server.read() == result("p", {})
    web.log.wait_for("private")

    server.send(changed := notification("notifications/tools/list_changed"))
    assert [stream.next_message() for stream in streams] == [changed] * 2
    for call, id in calls:
        server.send(result(id, {}))
        assert call.reply() == result(1, {})


def test_each_session_has_its_own_log_level(share):
    _, server, a, b = share()
    posted = a.post(request(1, "logging/setLevel", {"level": "debug"}))
    server.answer()
    posted.reply()
    assert b.post(request(1, "logging/setLevel", {"level": "error"})).reply() == result(1, {})
    for session, expected in (a, [LOG]), (b, []):
        call, id = session.post(tool_call(1)), server.read()["id"]
        server.send(LOG, result(id, {}))
        assert call.messages() == [*expected, result(1, {})]


def test_a_crash_is_told_to_each_who_had_state_and_all_subscriptions_come_back(share, stage):
    web, server, a, b = share()
    stream = a.listen()
    for posted in (lambda: subscribe(a, "x://")), (lambda: a.post(tool_call(1))):
        exchange = posted()
        server.answer()
        exchange.reply()
    call, _ = b.post(tool_call(1)), server.read()
    server.exit(1)
    assert "exited with status 1" in call.reply()["error"]["message"]

    b.post(tool_call(2))
    server = stage.accept().be_revived()
    assert [server.read()["method"] for _ in range(2)] == ["resources/subscribe", "tools/call"]
    server.send(updated("x://"))
    assert "updates will resume" in stream.next_message()["params"]["data"]
    assert stream.next_message() == updated("x://")
    assert "state was lost" in text_of(a.post(tool_call(1)).reply())


def test_a_stalled_client_is_dropped_and_the_process_goes_on(share, transport):
    web, server, a, b = share(relay={"maxMessageSize": "2M"})
    slow = web.sse() if transport == "sse" else a
    stalled, id = slow.begin(tool_call(1, token="t")), server.read()["id"]
    line = json.dumps(notification("notifications/progress", {
        "progressToken": id, "progress": 1, "message": "x" * 65536})).encode() + b"\n"
    before = web.pool.memory_info().rss
    for _ in range(200):
        server.write(line * 16)

    call = b.post(tool_call(2))
    # An HTTP+SSE session ends with its stream, so its call may have been cancelled by now.
    if (asked := server.read())["method"] == "notifications/cancelled":
        assert transport == "sse" and asked["params"]["requestId"] == id
        asked = server.read()
    server.send(result(asked["id"], {}))
    assert first_message(call) == result(2, {})
    assert web.pool.memory_info().rss - before < 40 * MIB
    assert "did not read" in stalled.messages()[-1]["error"]["message"]


def test_a_reload_moves_sessions_to_their_new_scope(serve, folder):
    web = serve({"command": DEMO})
    sessions = web.session(), web.session()
    path = folder / "servers.json"
    for scope, n_processes in ("shared", 1), ("session", 2):
        path.write_text(
            json.dumps({"mcpServers": {"one": {"command": DEMO, "scope": scope, "revive": True}}})
        )
        web.operate("reload")
        assert [session.echo("x") for session in sessions] == ["x", "x"]
        assert len({s["pid"] for s in web.ask("sessions")["sessions"]}) == n_processes


def test_a_client_that_hangs_up_on_a_slow_initialize_costs_nobody_else(serve, stage):
    web = serve(stage.server(scope="shared"), {"keepalive": 0.2})
    leaving = web.post("/mcp", initialize(), {"Accept": "application/json"})
    listing = web.post(
        "/mcp", request(1, "tools/list"), {"Mcp-Session-Id": leaving.headers["Mcp-Session-Id"]}
    )
    wait_until(lambda: web.ask("sessions")["sessions"][0]["callsInFlight"] == 2, "both wait")
    web.break_off(leaving)
    stage.accept().be_revived().answer()
    assert listing.reply() == result(1, {"tools": []}) and web.session()


def test_an_sse_session_that_skips_initialize_outlives_a_running_process_too(share, stage):
    web, server, _, _ = share()
    session = web.sse()
    session.begin(tool_call(1)), server.read(), server.exit(1)
    assert "error" in session.stream.next_message()
    session.begin(tool_call(2))
    assert stage.accept().be_revived().read()["method"] == "tools/call"


def test_a_higher_log_level_never_replaces_a_lower_one_that_is_under_way(share):
    _, server, a, b = share()
    a.post(request(1, "logging/setLevel", {"level": "debug"})), server.read()
    assert b.post(request(1, "logging/setLevel", {"level": "error"})).reply() == result(1, {})


def test_a_process_that_was_paused_goes_on_after_a_change_of_scope(play, folder):
    web, session, server = play()
    call, id = session.post(tool_call(1)), server.read()["id"]
    flood = (json.dumps(notification("news", {"x": "x" * 65536})).encode() + b"\n") * 300
    written = server.write_until_blocked(flood, 0.5)
    assert written < len(flood)
    path = folder / "servers.json"
    path.write_text(path.read_text().replace('"command"', '"scope": "shared", "command"'))
    web.operate("reload")
    server.write(flood[written:])
    server.send(result(id, {}))
    assert call.messages()[-1] == result(1, {})

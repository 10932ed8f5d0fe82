"""Starts, caps and timeouts."""
import re
import selectors
import signal

import pytest

from harness.client import (
    Session, first_message, initialize, notification, request, result, tool_call)
from harness.system import DEADLINE, DEMO, wait_for_exit, wait_until, wait_until_reaped

PING = request(1, "ping")


def start_error(relay, path="/mcp"):
    answered = relay.post(path, initialize())
    reply = answered.reply()
    assert reply["id"] == "init" and answered.headers["Mcp-Session-Id"] is None
    return reply["error"]["message"]


def test_probes_start_no_process(run):
    relay = run()
    for method, path, status in [
        ("HEAD", "/mcp", 200), ("HEAD", "/sse", 200), ("OPTIONS", "/mcp", 204),
        ("GET", "/healthz", 200), ("HEAD", "/healthz", 200), ("GET", "/demo/healthz", 200),
        ("GET", "/.well-known/oauth-authorization-server", 404), ("GET", "/sse", 200),
    ]:
        assert relay.send(method, path).status == status
    assert relay.keepers == [] and "started" not in relay.log.text


def test_a_good_server_works_beside_broken_ones_which_name_their_cause(serve):
    relay = serve({
        "good": {"command": DEMO},
        "missing": {"command": "no-such-program", "args": ["hunter2"], "env": {"KEY": "hunter2"}},
        "quits": {"command": "sh", "args": ["-c", "echo private trouble >&2; exit 3"]},
        "forbidden": {"command": "/etc/passwd"},
        "homeless": {"command": DEMO, "cwd": "/no/such/folder"},
    })
    relay.expected_in_log += ["cannot start"]
    for name, cause in [
        ("missing", "its command no-such-program: No such file or directory"),
        ("quits", "it exited with status 3"),
        ("forbidden", "its command passwd: Permission denied"),
        ("homeless", "its cwd: No such file or directory"),
    ]:
        message = f'Server "{name}" cannot start: {cause}'
        assert start_error(relay, f"/{name}/mcp") == message
        health = relay.get(f"/{name}/healthz")
        assert (health.status, health.body.decode()) == (503, message)

        [reply] = relay.sse(f"/{name}/sse").begin(tool_call(5)).messages()
        assert (reply["id"], reply["error"]["message"]) == (5, message)

    assert relay.session("/good/mcp").echo("fine") == "fine"
    assert relay.get("/good/healthz").body == relay.get("/healthz").body == b"ok"
    relay.log.wait_for("private trouble")
    assert re.search(
        r'cannot start: its command .*: No such.*"no-such-program", PATH=/', relay.log.text)
    assert "hunter2" not in relay.log.text


def test_failed_starts_back_off_and_a_mended_server_recovers(serve, folder):
    script = f"date +%s.%N >>starts; test $(wc -l <starts) -ge 3 && exec {DEMO}"
    relay = serve({"command": "sh", "args": ["-c", script], "cwd": str(folder)})
    relay.expected_in_log += ["cannot start"]
    wait_until(lambda: "result" in relay.post("/mcp", initialize()).reply(), "it starts")

    first, second, third = map(float, (folder / "starts").read_text().split())
    assert second - first >= 1 and third - second >= 2
    assert relay.get("/one/healthz").body == b"ok"


def test_one_failed_start_does_not_close_a_server_that_has_worked(play, stage):
    relay, _, _ = play()
    relay.expected_in_log += ["cannot start"]
    failing = relay.post("/mcp", initialize())
    stage.accept().exit(1)
    assert "cannot start" in failing.reply()["error"]["message"]
    stage.connect(relay)
    assert "no new start" not in relay.log.text


def test_there_is_one_first_start_at_a_time(serve, stage):
    relay = serve(stage.server())
    # A 202 shows that the pool has the request, and so has queued the start.
    sessions = [relay.sse() for _ in range(5)]
    for session in sessions:
        session.begin(initialize())
    first = stage.accept()
    assert relay.get("/one/healthz").status == 200
    assert len(relay.keepers) == 1

    first.answer_initialize()
    for server in [stage.accept() for _ in range(4)]:
        server.answer_initialize()
    assert all("result" in session.stream.next_message() for session in sessions)


def test_a_first_start_goes_on_when_its_client_gives_up(serve, stage):
    relay = serve(stage.server())
    impatient = relay.post("/mcp", initialize())
    server = stage.accept()
    impatient.close()
    waiting = relay.post("/mcp", initialize())
    assert relay.get("/one/healthz").status == 200

    server.answer_initialize()
    assert server.read() is None
    stage.accept().answer_initialize()
    assert "result" in waiting.reply()


def test_a_slow_initialize_is_kept_alive_and_still_gets_its_session(serve, stage):
    relay = serve(stage.server(requestTimeout=0.05), {"keepalive": 0.1})
    initializing = relay.post("/mcp", initialize())
    assert [initializing.next_event().type for _ in range(3)] == [":"] * 3
    stage.accept().answer_initialize()
    Session(relay, "/mcp", initializing).listen()


@pytest.mark.parametrize("accept", ["application/json, text/event-stream", "application/json"])
def test_an_initialize_that_a_pool_is_late_to_read_still_gets_its_session(serve, accept):
    relay = serve({"command": DEMO}, {"keepalive": 0.05})
    witness, pool = relay.session().listen(), relay.pool
    pool.suspend()
    try:
        initializing = relay.post("/mcp", initialize(), {"Accept": accept})
        assert [witness.next_event().type for _ in range(10)] == [":"] * 10
    finally:
        pool.resume()
    assert Session(relay, "/mcp", initializing).echo("x") == "x"


def test_a_server_that_never_answers_fails_after_the_start_timeout(serve):
    relay = serve({"command": "sleep 600", "startTimeout": 0.2, "stopTimeout": 0.05})
    relay.expected_in_log += ["cannot start"]
    assert start_error(relay) == (
        'Server "one" cannot start: it did not answer within 0.2 s (startTimeout)')
    wait_until(lambda: not relay.keepers, "it is stopped")


@pytest.mark.parametrize("how, cause", [
    ("exit", "exited with status 7"),
    ("signal", "was killed by signal 9 (SIGKILL)"),
    ("close", "closed its standard output"),
])
def test_a_server_that_ends_in_a_call_fails_it_and_the_next_session_works(
        play, stage, transport, how, cause):
    relay, session, server = play(transport, revive=False)
    call = session.begin(tool_call("x"))
    server.write(b'{"jsonrpc":"2.0","id":%d,"result":{"half' % server.read()["id"])
    if how == "exit":
        server.exit(7)
    elif how == "signal":
        relay.keepers[0].children()[0].send_signal(signal.SIGKILL)
    else:
        server.close("stdout")

    error = {"code": -32000, "message": f'Connection closed: server "one" {cause}'}
    assert call.messages() == [{"jsonrpc": "2.0", "id": "x", "error": error}]
    assert session.post(PING).status == 404
    stage.connect(relay, transport)


def test_a_reply_just_before_the_exit_arrives(play, transport):
    _, session, server = play(transport, revive=False)
    call = session.begin(tool_call(1))
    server.write(b'{"jsonrpc":"2.0","id":%d,"result":{}}' % server.read()["id"])
    server.exit(0)
    assert call.messages() == [result(1, {})]


def test_deleting_a_session_answers_its_calls(play):
    _, session, server = play()
    call = session.post(tool_call(1))
    server.read()
    session.delete()
    assert call.reply()["error"]["message"] == "Connection closed: the session was deleted"


def test_a_call_times_out_and_the_server_is_told(play, transport):
    _, session, server = play(transport, requestTimeout=0.3)
    call, id = session.begin(tool_call("x")), server.read()["id"]
    reply = first_message(call)
    assert (reply["id"], reply["error"]["code"]) == ("x", -32001)
    assert "0.3 s (requestTimeout)" in reply["error"]["message"]
    assert server.read()["params"]["requestId"] == id
    assert session.post(notification("n")).status == 202


def test_progress_restarts_the_request_timeout(serve):
    session = serve({"command": DEMO, "requestTimeout": 1}).session()
    with_progress = session.post(tool_call(1, "slow", token=1, seconds=2, steps=40))
    without = session.post(tool_call(2, "slow", seconds=2, steps=40))
    assert "result" in with_progress.messages()[-1]
    assert without.reply()["error"]["code"] == -32001


def test_open_streams_and_pings_do_not_hold_an_idle_process(serve):
    relay = serve({"command": DEMO, "idleTimeout": 0.7, "revive": False})
    session = relay.session()
    stream, [keeper] = session.listen(), relay.keepers
    wait_until(lambda: session.post(PING).status == 404, "the session ends")
    assert stream.messages() == []
    wait_until_reaped(keeper.pid)


@pytest.mark.parametrize("holder", ["call", "subscription"])
def test_a_call_or_a_subscription_holds_a_process(serve, stage, holder):
    relay = serve(stage.server(idleTimeout=0.7))
    session, server = stage.connect(relay)
    if holder == "call":
        call, id = session.post(tool_call(1)), server.read()["id"]
    else:
        session.listen()
        for uri in "a", "b", "a":
            call = session.post(request(1, "resources/subscribe", {"uri": uri}))
            server.answer()
            call.reply()

    # A process that became idle later serves as the clock.
    _, later = stage.connect(relay)
    assert later.read() is None

    if holder == "call":
        server.send(result(id, {}))
        assert call.reply() == result(1, {})
    else:
        for uri in "a", "b":
            session.post(request(1, "resources/unsubscribe", {"uri": uri}))
            assert server.answer()["method"] == "resources/unsubscribe"
    assert server.read() is None


def test_an_unused_session_is_forgotten_but_not_one_with_a_stream(serve, stage):
    relay = serve(stage.server(sessionTimeout=0.7))
    listening, _ = stage.connect(relay)
    listening.listen()
    unused, server = stage.connect(relay)
    assert server.read() is None
    assert unused.post(PING).status == 404
    assert listening.post(notification("n")).status == 202


def test_max_sessions(serve):
    relay = serve({"command": DEMO, "maxSessions": 2})
    session, _ = relay.session(), relay.sse()
    for refused in relay.post("/mcp", initialize()), relay.get("/sse"):
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert "maxSessions" in refused.json()["error"]["message"]
    relay.log.wait_for("maxSessions")
    session.delete()
    relay.session()


def test_at_the_cap_a_process_that_has_only_listed_goes_first_then_the_oldest(serve):
    relay = serve({"command": DEMO, "maxProcesses": 3, "revive": False, "lazy": False})
    newer, oldest, lister = relay.session(), relay.session(), relay.session()
    oldest.echo("x")
    newer.echo("x")
    lister.post(request(1, "tools/list")).reply()

    def alive():
        return [session.post(PING).status == 200 for session in (oldest, newer, lister)]

    relay.session().echo("x")
    assert alive() == [True, True, False]
    relay.session().echo("x")
    assert alive() == [False, True, False]


@pytest.mark.parametrize("cap", ["server", "pool"])
def test_when_all_processes_are_busy_a_new_client_gets_503(serve, stage, cap):
    limit = {"maxProcesses": 1}
    relay = serve({"a": stage.server(**(limit if cap == "server" else {})), "b": stage.server()},
                  top=limit if cap == "pool" else {})
    session, server = stage.connect(relay, prefix="/a")
    call, id = session.post(tool_call(1)), server.read()["id"]

    base = "/a" if cap == "server" else "/b"
    for refused in relay.post(base + "/mcp", initialize()), relay.sse(base + "/sse").post(
            initialize()):
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    relay.log.wait_for("maxProcesses")

    server.send(result(id, {}))
    assert call.reply() == result(1, {})
    stage.connect(relay, prefix=base)
    wait_for_exit(server.pid)


def test_no_more_room_is_made_than_a_server_can_use(serve):
    relay = serve({"a": {"command": DEMO, "revive": False}, "b": {"command": "false"}},
                  top={"maxProcesses": 4, "defaults": {"lazy": False}})
    relay.expected_in_log += ["cannot start"]
    sessions = [relay.session("/a/mcp") for _ in range(4)]
    for session in sessions:
        session.echo("x")
    for failing in [relay.post("/b/mcp", initialize()) for _ in range(4)]:
        assert "cannot start" in failing.reply()["error"]["message"]
    assert [session.post(PING).status for session in sessions] == [404, 200, 200, 200]


def test_a_start_that_waited_for_room_in_vain_gets_503(serve, stage):
    relay = serve(stage.server(maxProcesses=1))
    session, server = stage.connect(relay)
    waiting = relay.post("/mcp", initialize())
    assert relay.get("/one/healthz").status == 200
    session.post(tool_call(1))
    server.read()
    assert waiting.status == 503 and waiting.headers["Mcp-Session-Id"] is None


@pytest.mark.parametrize("at_once", [1, 554])
def test_554_clients_are_all_served_within_the_cap(serve, at_once):
    relay = serve({"command": DEMO, "idleTimeout": 5, "lazy": False, "maxProcesses": 64},
                  {"keepalive": 0})
    pool, arrivals, most = relay.pool, selectors.DefaultSelector(), 0

    for served in range(554):
        while len(arrivals.get_map()) < min(at_once, 554 - served):
            initializing = relay.post("/mcp", initialize())
            arrivals.register(initializing.connection.sock, selectors.EVENT_READ, initializing)
        first = min((key for key, _ in arrivals.select(DEADLINE)),
                    key=lambda key: relay.exchanges.index(key.data))
        arrivals.unregister(first.fd)

        session = Session(relay, "/mcp", first.data)
        assert session.post(notification("notifications/initialized")).status == 202
        if served % 3 == 0:
            session.listen()
        assert len(session.post(request(1, "tools/list")).reply()["result"]["tools"]) == 3
        if served % 32 == 0:
            # A listing takes a while, so one that has since ended may be in it.
            most = max(most, sum(keeper.is_running() for keeper in pool.children()))

    arrivals.close()
    assert 1 < most <= 64
    wait_until(lambda: not pool.children(), "no process is left")

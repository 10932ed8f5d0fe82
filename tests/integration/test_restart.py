"""A pool or the hub restarts while people work."""
import contextlib
import json
import signal
import socket
import threading

import pytest

from harness.client import initialize, request, result, text_of, tool_call
from harness.scripted import Asker, Scripted, wait_until_at_rest
from harness.system import DEADLINE, DEMO, in_background, wait_for_exit, wait_until

PING = request(1, "ping")


def begin_restart(relay, *options):
    relay.expected_in_log.append("is started again")
    restarting = in_background(relay.operate, "restart", "--pool", "default", *options)
    wait_until(lambda: relay.ask("status")["pools"][0]["restarting"], "the pool has heard")
    return restarting


def connect(relay, path):
    arguments, connection = relay.front.cmdline(), socket.socket(socket.AF_UNIX)
    connection.connect(f"{arguments[arguments.index('--pools') + 1]}/../{path}")
    return connection


def restart_hub(relay):
    """As the package does at an upgrade."""
    [hub] = relay.hubs
    with connect(relay, "control/.hub.sock") as control:
        control.sendall(b'{"command":"restart"}\n')
        assert "error" not in json.loads(control.makefile().readline())
    return hub


def test_a_pool_serves_on_until_its_long_call_is_over(play, stage):
    relay, session, server = play()
    old, call, id = relay.pool, session.post(tool_call(1)), server.read()["id"]
    call.await_priming()
    restarting = begin_restart(relay)

    other, idle = stage.connect(relay)
    short = other.post(tool_call(2))
    idle.answer()
    assert "result" in short.reply() and relay.pool == old
    server.send(result(id, {}))
    assert call.reply() == result(1, {})
    restarting.result(DEADLINE)
    wait_for_exit(old.pid, idle.pid)
    assert other.post(PING).reply()["result"] == {}
    stage.connect(relay)


def test_a_call_that_outlasts_the_stated_time_is_told_so(play):
    relay, session, server = play()
    call = session.post(tool_call(1))
    server.read()
    begin_restart(relay, "--timeout", "1").result(DEADLINE)
    assert "pool is restarting" in call.reply()["error"]["message"]
    relay.log.wait_for("the time for calls to finish before the restart is up")


def test_requests_wait_while_the_old_pool_stops_its_servers(serve, folder):
    gate = folder / "gate"
    relay = serve({"command": DEMO, "sandbox": False, "stopTimeout": DEADLINE, "stopCommand": [
        "sh", "-c", 'touch "$0.reached"; until test -e "$0"; do sleep 0.01; done', str(gate)]})
    relay.expected_in_log.append("is started again")
    (session := relay.session()).post(request(1, "tools/list")).reply()
    session.echo("x")
    restarting = in_background(relay.operate, "restart", "--pool", "default")
    wait_until(gate.with_suffix(".reached").exists, "the pool is stopping")

    waiting = [relay.post("/mcp", initialize()), session.post(tool_call(1, "echo", message="y"))]
    assert relay.send("OPTIONS", "/mcp").status == 204
    assert not any(exchange.has_arrived() for exchange in waiting)
    gate.touch()
    assert "result" in waiting[0].reply() and text_of(waiting[1].messages()[-1]) == "y"
    restarting.result(DEADLINE)


def test_a_front_that_hangs_does_not_keep_a_pool_from_restarting(play):
    relay, _, _ = play()
    relay.expected_in_log.append("is started again")
    old = relay.pool
    relay.front.send_signal(signal.SIGSTOP)
    try:
        relay.operate("restart", "--pool", "default", "--timeout", "0")
    finally:
        relay.front.send_signal(signal.SIGCONT)
    assert relay.pool != old


def test_a_front_that_starts_in_a_pools_last_moment_waits_for_the_next_pool(serve):
    relay = serve({"command": DEMO})
    session = relay.session()
    # The pool waits for this front to confirm its pause.
    with connect(relay, "pools/default.sock") as mute:
        assert mute.recv(1)
        restarting = begin_restart(relay, "--timeout", "0")
        relay.kill(relay.front)
        waiting = session.post(tool_call(1, "echo", message="x"))
        assert relay.send("OPTIONS", "/mcp").status == 204 and not waiting.has_arrived()
    assert text_of(waiting.messages()[-1]) == "x"
    restarting.result(DEADLINE)


@contextlib.contextmanager
def traffic(relay):
    """Each way in has a caller who stays, and one who begins anew for each call."""
    done = threading.Event()

    def work(transport, base, stays):
        client, count = None, 0
        while not done.is_set():
            client = client if stays and client else Asker(relay, transport, base)
            tool = "echo" if base else "a__echo"
            assert tool in client.names()
            assert "result" in (reply := client.call(tool, message="x")), reply
            assert text_of(reply) == "x", reply
            count += 1
            if transport == "streamable" and not stays:
                client.client.delete()
        return count

    workers = [in_background(work, transport, base, stays) for base in ("", "/a")
               for transport, stays in (("streamable", True), ("streamable", False), ("sse", True),
                                        ("stateless", True), ("stateless", False))]
    try:
        yield
    finally:
        done.set()
        assert all(worker.result(DEADLINE) > 0 for worker in workers)


@pytest.mark.parametrize("what", ["pool", "hub"])
def test_no_request_fails_through_restarts_under_traffic(gateway, what):
    relay = gateway({name: {"command": DEMO} for name in "ab"}, {})
    relay.expected_in_log.append("is started again")
    with traffic(relay):
        for _ in range(10):
            assert "result" in Asker(relay).call("b__echo", message="x")
            if what == "pool":
                relay.operate("restart", "--pool", "default")
            else:
                wait_for_exit(restart_hub(relay).pid)
    assert "warning" not in relay.log.text


@pytest.mark.parametrize("base, tool", [("/one", "t"), ("/all", "one__t")], ids=["direct", "hub"])
@pytest.mark.parametrize("command", [["reload"], ["restart", "one"]], ids=" ".join)
def test_a_call_that_waits_for_its_process_outlasts_a_change(serve, folder, base, tool, command):
    server = Scripted(folder, "s", ["t"])
    relay = serve(server.entry(listOnlyTimeout=0.1))
    Asker(relay, base=base).names()
    wait_until_at_rest(relay, server)
    server.change(gate=str(folder / "gate"))
    client, starts = Asker(relay, base=base), server.starts
    call = client.begin("tools/call", {"name": tool})
    wait_until(lambda: server.starts > starts, "its process is starting")

    (folder / "servers.json").write_text(json.dumps({"one": server.entry(env={"A": "1"})}))
    relay.operate(*command)
    (folder / "gate").touch()
    assert not client.finish(call)["result"].get("isError")
    assert "state was lost" in text_of(client.call(tool)) and client.report(tool)["calls"] == 1


@pytest.mark.parametrize("arguments, status, said", [
    (["--pool", "x"], 1, 'no pool "x"'),
    (["--pool", "default", "--timeout", "1m"], 64, "whole number of seconds"),
    (["one", "--timeout", "1"], 64, "only for --pool")])
def test_a_wrong_restart_says_why(serve, arguments, status, said):
    assert said in serve({"command": DEMO}).operate("restart", *arguments, status=status).stderr

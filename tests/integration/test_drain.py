"""One node of a cluster: its tag, and `mcp-relay drain`."""
import hashlib
import json
import re
import signal
import subprocess

import pytest

from harness.client import initialize, logins, result, request, tool_call
from harness.system import DEADLINE, DEMO, RELAY, Lines

ASKING = {"elicitation": {}}


@pytest.mark.parametrize("node, tag", [
    ("0001", "0001"), ("A7", "a7"), (12, "12"), ("web-1", hashlib.sha256(b"web-1").hexdigest()[:4]),
    ("12345", hashlib.sha256(b"12345").hexdigest()[:4])])
def test_session_ids_begin_with_the_tag_and_are_random_after_it(serve, folder, node, tag):
    relay = serve({"one": {"command": DEMO, "scope": "shared"},
                   "all": {"command": DEMO, "scope": "broadcast"}}, {"node": node})
    ids = [relay.session("/one/mcp").id for _ in range(12)]
    ids += [relay.sse(path).path[-32:] for path in ("/one/sse", "/all/sse")]
    assert all(re.fullmatch(f"(?={tag})[0-9a-f]{{32}}", id) for id in ids)
    assert all(len({id[place] for id in ids}) > 1 for place in range(len(tag), 32))

    assert relay.ask("status")["pools"][0]["node"] == tag
    assert f"session ids begin with {tag}\n" in subprocess.check_output(
        [RELAY, "check", "--config", folder / "servers.json"], text=True)


def test_a_draining_node_begins_nothing_and_serves_what_it_has(play, transport):
    relay, session, server = play(transport)
    call, id = session.begin(tool_call(1)), server.read()["id"]
    assert relay.ask("drain") == {"draining": True, "sessions": 1, "callsInFlight": 1, "ok": True}

    for refused in (relay.post("/mcp", initialize()), relay.get("/sse"),
                    relay.stateless().call("work")):
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert "draining" in refused.json()["error"]["message"]
    assert relay.get("/healthz").status == 503
    assert "is draining" in relay.operate("status").stdout
    assert b'mcp_relay_pool_draining{pool="default"} 1' in relay.get("/metrics").body

    server.send(result(id, {}))
    assert (call.next_message() if call.is_stream else call.json()) == result(1, {})
    session.begin(tool_call(2, "next"))
    assert server.read()["params"]["name"] == "next"


def test_draining_outlasts_the_daemons_and_ends_when_it_is_cancelled(run):
    relay = run()
    relay.operate("drain")
    relay.kill(relay.front)
    relay.operate("restart", "--pool", "demo")
    assert "draining" in relay.post("/mcp", initialize()).json()["error"]["message"]

    assert relay.ask("drain", "--cancel") == {"draining": False, "ok": True}
    assert relay.get("/healthz").status == 200 and relay.session().echo("back") == "back"


def test_wait_returns_when_the_last_session_is_over(run):
    relay = run()
    first, second = relay.session(), relay.session()
    with subprocess.Popen([RELAY, "drain", "--wait", "--listen", str(relay.port)], env=relay.env,
                          stdout=subprocess.PIPE) as waiting:
        output = Lines(waiting.stdout)
        output.wait_for("sessions left: 2")
        first.delete()
        output.wait_for("sessions left: 1")
        assert waiting.poll() is None
        second.delete()
        assert waiting.wait(DEADLINE) == 0 and "drained" in output.wait_for_end()


def test_a_retry_comes_back_only_to_the_node_that_issued_its_state(serve, stage):
    relay = serve(stage.server(era="modern"))
    client = relay.stateless(capabilities=ASKING)
    call = client.call("work")
    server = stage.accept().be_discovered()
    server.answer({"resultType": "input_required", "requestState": "ours"})
    assert call.reply()["result"]["requestState"] == "ours"

    relay.operate("drain")
    assert client.call("work", requestState="from another node").status == 503
    retry = client.call("work", requestState="ours")
    assert server.answer({"resultType": "complete"})["params"]["requestState"] == "ours"
    assert retry.reply()["result"]["resultType"] == "complete"


@pytest.mark.parametrize("node, choice, status", [
    ("1", "any", 421), ("1", "caller", 421), ("1", "final", 200), ("1", "nonsense", 503),
    (None, "final", 503)])
def test_a_nodes_edge_gets_a_status_of_its_own(serve, node, choice, status):
    relay = serve({"command": DEMO}, {"node": node})
    edge = relay.with_headers({"Mcp-Relay-Edge": choice})
    assert edge.post("/mcp", initialize()).status == 200
    relay.operate("drain")
    assert edge.post("/mcp", initialize()).status == status


@pytest.mark.parametrize("scope, drains, retry", [("user", False, "caller"),
                                                  ("shared", True, "final")])
def test_a_request_that_the_edge_brings_back_counts_once(serve, scope, drains, retry):
    relay = serve({"command": DEMO, "scope": scope, "maxCallsPerUser": 1},
                  {"node": "1", **logins("ann")})
    if drains:
        relay.operate("drain")
    assert [relay.user("ann").post("/mcp", initialize(), {"Mcp-Relay-Edge": choice}).status
            for choice in ("any", retry, retry)] == [421, 200, 429]


def test_a_drained_node_whose_pool_is_stopping_still_sends_new_work_elsewhere(serve):
    lingers = ["-c", f"{DEMO}; echo lingering >&2; exec sleep 600"]
    relay = serve({"command": "sh", "args": lingers, "stopTimeout": 600}, {"node": "1"})
    session = relay.session()
    [server] = relay.keepers[0].children()
    relay.operate("drain")
    relay.kill(relay.pool, signal.SIGTERM)
    try:
        relay.log.wait_for("lingering")
        edge = {"Mcp-Relay-Edge": "any"}
        assert relay.post("/mcp", initialize(), edge).status == 421
        waiting = session.post(request(1, "ping"), edge)
    finally:
        server.kill()
    assert waiting.status == 200


def test_a_probe_needs_no_login_and_starts_nothing(serve):
    relay = serve({"command": DEMO}, {"auth": {}})
    probe = relay.with_headers({"Mcp-Relay-Edge": "probe"})
    assert probe.get("/sse").body == b"ok" and probe.post("/mcp", initialize()).status == 405
    assert json.loads(relay.operate("sessions", "--json").stdout)["sessions"] == []
    relay.operate("drain")
    assert probe.get("/sse").status == 403

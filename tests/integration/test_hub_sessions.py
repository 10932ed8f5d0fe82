"""A hub's session resumes, outlasts restarts, drains and ends as any other does."""
import json
import pathlib
import signal
import time

import pytest

from harness.client import Session, initialize, logins, notification, request, result, tool_call
from harness.scripted import Asker, Scripted, meet_members, tool, wait_until_at_rest
from harness.system import DEMO, wait_for_exit, wait_until

FIXTURE = pathlib.Path(__file__).with_name("hub-records") / "format-1.json"
PING = request(1, "ping")


@pytest.fixture
def members(folder):
    return {name: Scripted(folder, name, ["t", tool("able", needs="sampling")]) for name in "ab"}


@pytest.fixture
def start(run, folder, members):
    def start(relay=None, **more):
        (folder / "servers.json").write_text(json.dumps({"relay": relay or {}, "mcpServers": {
            **{name: member.entry() for name, member in members.items()}, **more}}))
        return run("--config", folder / "servers.json", "--state", folder / "state")

    return start


def record_of(folder, session):
    return folder / "state/.hub" / (session.id[:12] + ".json")


def sessions_of(relay):
    return sorted(session["server"] for session in relay.ask("sessions")["sessions"])


def test_a_broken_stream_resumes_with_nothing_lost(serve, stage, transport):
    relay = serve({"a": stage.server(), "d": {"command": DEMO}})
    client, server = meet_members(stage, relay, 1, transport)
    stream = client.client.begin(tool_call(1, "a__t", token="p"))
    call = server.read()
    steps = [notification("notifications/progress", {**call["params"]["_meta"], "progress": n})
             for n in range(3)]
    server.send(steps[0])
    assert stream.next_message()["params"]["progress"] == 0
    relay.break_off(stream)
    server.send(*steps[1:], result(call["id"], {}))
    stream = client.client.resume(stream)
    assert [stream.next_message()["params"]["progress"] for _ in range(2)] == [1, 2]
    assert stream.next_message() == result(1, {})


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_new_hub_goes_on_with_the_members_sessions_and_processes(start, folder, number):
    client = Asker(relay := start(), capabilities={"sampling": {}})
    assert client.report("a__t")["calls"] == 1
    record = record_of(folder, client.client)
    wait_until(lambda: record.exists() and '"members":["a"' in record.read_text(), "it is stored")
    relay.kill(hub := relay.hubs[0], number)
    wait_for_exit(hub.pid)
    wait_until(lambda: client.client.post(PING).status == 200, "there is a new hub")
    assert client.report("a__t")["calls"] == 2
    assert client.names() == ["a__t", "a__able", "b__t", "b__able"]
    client.client.delete()
    wait_until(lambda: not sessions_of(relay), "all its sessions have ended")


def test_a_call_in_flight_finishes_before_the_hub_stops(serve, stage):
    relay = serve({"a": stage.server(), "d": {"command": DEMO}})
    client, server = meet_members(stage, relay, 1)
    calling, call = client.client.post(tool_call(1, "a__t")), server.read()
    descriptors = (hub := relay.hubs[0]).num_fds()
    relay.kill(hub, signal.SIGTERM)
    wait_until(lambda: hub.num_fds() < descriptors, "it has closed its sockets")
    assert relay.ask("status")
    waiting = client.client.post(PING)
    server.send(result(call["id"], {}))
    assert calling.reply() == result(1, {})
    wait_for_exit(hub.pid)
    assert waiting.reply()["result"] == {}


def test_a_session_outlasts_a_restart_of_everything(start, members):
    client = Asker(relay := start(), capabilities={"sampling": {}})
    client.result("logging/setLevel", {"level": "alert"})
    client.report("a__t")
    relay.stop()

    client.client.web = start()
    assert client.names() == ["a__t", "a__able", "b__t", "b__able"]
    assert client.call("a__t")["result"]["isError"]
    assert client.report("a__t")["calls"] == client.report("b__t")["calls"] == 1
    assert members["b"].heard("logging/setLevel")[0]["params"] == {"level": "alert"}


def test_a_record_of_format_1_is_read(start, folder, members):
    record = {**json.loads(FIXTURE.read_text()), "lastUsed": int(time.time())}
    (folder / "state/.hub").mkdir(parents=True)
    (folder / "state/.hub/001122334455.json").write_text(json.dumps(record))
    # Until its members' lists are known, a new session of the hub's would need sessions of theirs.
    wait_until_at_rest(relay := start(), *members.values())
    client = Asker(relay)
    client.client.id = "00112233445566778899aabbccddeeff"
    assert client.names() == ["a__t", "a__able", "b__t", "b__able"]
    assert client.call("a__t")["result"]["isError"] and client.report("b__t")
    assert members["b"].heard("initialize")[-1]["params"] == json.loads(record["handshake"])
    assert sessions_of(relay) == ["all", "all", "b"]


def test_a_session_is_its_own_users(start):
    relay = start(logins("ann", "bob"))
    client = Asker(relay.user("ann"))
    client.report("a__t")
    client.client.web = relay.user("bob")
    assert client.client.post(PING).status == 404


def test_kill_ends_a_session_with_those_on_its_members(start):
    relay = start(logins("ann", "bob"))
    ann, bob, bobs_other = (Asker(relay.user(name)) for name in ("ann", "bob", "bob"))
    for client in ann, bob, bobs_other:
        client.report("a__t")
    relay.operate("kill", "--user", "ann")
    relay.operate("kill", bob.client.id[:12])
    assert [c.client.post(PING).status for c in (ann, bob, bobs_other)] == [404, 404, 200]
    wait_until(lambda: sessions_of(relay) == ["a", "all"], "the members' have ended")


def test_a_session_ends_when_its_members_would(start):
    relay = start(**{name: {"command": DEMO, "sessionTimeout": 0.3} for name in "ab"})
    session = Session(relay, "/mcp", relay.post("/mcp", initialize()))
    wait_until(lambda: not sessions_of(relay), "it has ended")
    assert session.post(PING).status == 404


def test_a_draining_node_begins_nothing_but_its_sessions_reach_every_member(start):
    client = Asker(relay := start())
    relay.operate("drain")
    assert relay.post("/mcp", initialize()).status == 503
    assert relay.stateless().call("a__t").status == 503
    assert client.report("b__t")["calls"] == 1
    client.client.delete()
    relay.operate("drain", "--wait")

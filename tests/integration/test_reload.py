"""Reload changes what was changed, and nothing else."""
import json

import psutil
import pytest

from harness.client import Event, initialize, notification, request, result, tool_call
from harness.system import DEMO, wait_for_exit, wait_until

PING = request(1, "ping")
SERVER = {"command": DEMO, "lazy": False}


@pytest.fixture
def write(folder):
    (folder / "pools").mkdir()

    def write(pool, **servers):
        (folder / f"pools/{pool}.json").write_text(json.dumps({"mcpServers": servers}))

    return write


def test_servers_are_added_changed_and_removed(run, folder, write):
    write("p", same=SERVER, tuned={**SERVER, "env": {"A": 1, "B": 2}}, changed=SERVER, gone=SERVER)
    relay = run("--config", folder)
    sessions = {n: relay.session(f"/{n}/mcp") for n in ("same", "tuned", "changed", "gone")}
    before = {s["server"]: s["pid"] for s in relay.ask("sessions")["sessions"]}

    write("p", new=SERVER, same=SERVER, changed={**SERVER, "env": {"A": "new"}},
          tuned={**SERVER, "env": {"B": 2, "A": 1}, "maxSessions": 1})
    told = relay.operate("reload")
    assert told.stdout == "reloaded\n"
    assert "changed has changed" in told.stderr and " ends: " not in told.stderr
    relay.log.wait_for(" ends: ")
    assert {name: session.post(PING).status for name, session in sessions.items()} == {
        "same": 200, "tuned": 200, "changed": 200, "gone": 404}
    wait_for_exit(before["changed"], before["gone"])
    assert relay.post("/tuned/mcp", initialize()).status == 503

    assert relay.session("/new/mcp").echo("x") == sessions["changed"].echo("x") == "x"
    after = {s["server"]: s["pid"] for s in relay.ask("sessions")["sessions"]}
    assert (after["same"], after["tuned"]) == (before["same"], before["tuned"])
    assert psutil.Process(after["changed"]).environ()["A"] == "new"


@pytest.mark.parametrize("fate", ["changed", "removed", "broadcast"])
def test_a_call_in_flight_finishes(run, folder, write, stage, fate):
    write("p", a=stage.server())
    relay = run("--config", folder)
    session, server = stage.connect(relay)
    call, id = session.post(tool_call(1)), server.read()["id"]

    write("p", **{"changed": {"a": SERVER}, "removed": {},
                  "broadcast": {"a": {"command": "cat", "scope": "broadcast"}}}[fate])
    relay.operate("reload")
    server.send(result(id, {}))
    assert call.reply() == result(1, {})
    assert server.read() is None
    if fate == "broadcast":
        assert relay.sse().begin([1]).next_message() == [1]


@pytest.mark.parametrize("before", [0, "1h"])
def test_a_shorter_timeout_applies_to_what_is_running(run, folder, write, stage, before):
    write("p", a=stage.server(idleTimeout=before))
    relay = run("--config", folder)
    _, server = stage.connect(relay)
    write("p", a=stage.server(idleTimeout=0.1))
    relay.operate("reload")
    assert server.read() is None
    relay.log.wait_for("idleTimeout")


def test_pools_are_added_and_removed(run, folder, write):
    write("stays", a=SERVER)
    write("goes", b=SERVER)
    relay = run("--config", folder)
    session, _ = relay.session("/a/mcp"), relay.session("/b/mcp")

    (folder / "pools/goes.json").unlink()
    write("comes", c=SERVER)
    relay.operate("reload")
    assert relay.session("/c/mcp").echo("new") == "new" and session.echo("old") == "old"
    wait_until(lambda: relay.get("/b/healthz").status == 404, "the front has forgotten the pool")
    assert [pool["name"] for pool in relay.ask("status")["pools"]] == ["comes", "stays"]
    wait_until(lambda: len(relay.pools) == 2, "the old pool has gone")


def test_the_fronts_settings_are_applied_and_outlive_it(run, folder, write):
    write("p", a=SERVER)
    (folder / "relay.json").write_text('{"keepalive": 0}')
    relay = run("--config", folder)
    session, front = relay.session(), relay.front
    stream = session.listen()

    (folder / "relay.json").write_text(json.dumps(
        {"hosts": ["new.example"], "keepalive": 0.05, "audit": True, "maxMessageSize": "1K"}))
    relay.operate("reload")
    assert stream.next_event() == Event(":", b"keepalive") and relay.front == front
    assert session.post(notification("n", {"x": "x" * 2000})).status == 413
    session.echo("x")
    relay.log.wait_for('"echo" by anonymous')

    relay.kill(front)
    assert relay.get("/a/healthz", {"Host": "new.example"}).status == 200


@pytest.mark.parametrize("name, text, place", [
    ("pools/p.json", '{"mcpServers": {\n"a": {"command": 5}}}', "pools/p.json:2:18: "),
    ("pools/p.env", "\nhunter2", "pools/p.env:2:1: expected NAME=value"),
    ("pools/my pool.json", "{}", "pools/my pool.json: a pool's name"),
    ("relay.json", "{", "relay.json:1:2: "),
])
def test_a_bad_file_is_refused_with_its_place(run, folder, write, name, text, place):
    write("p", a=SERVER)
    relay = run("--config", folder)
    relay.expected_in_log += [place]
    session = relay.session()

    write("other", b=SERVER)
    (folder / name).write_text(text)
    complaint = relay.operate("reload", status=1).stderr
    assert place in complaint and "old configuration stays" in complaint
    assert "hunter2" not in complaint
    assert place in relay.operate("restart", "--pool", "p", status=1).stderr
    assert session.echo("same") == "same" and relay.get("/b/healthz").status == 404


def test_secrets_come_from_a_file_of_their_own(run, folder, write, stage):
    names = "ABCD"
    write("p", a=stage.server(env={f"MY_{name}": "${%s}" % name for name in names}))
    (folder / "pools/p.env").write_bytes(
        b'\xef\xbb\xbf# Keys\r\nA=x=#1\r\n\r\nexport B="two # words" # why\r\nC = \'$x\'\r\n'
        b"D=\r\nOTHER=unused")
    relay = run("--config", folder, env={"A": "overridden"})
    _, server = stage.connect(relay)
    seen = psutil.Process(server.pid).environ()
    assert [seen[f"MY_{name}"] for name in names] == ["x=#1", "two # words", "$x", ""]
    assert "OTHER" not in seen

    (folder / "pools/p.env").write_text("A=new\nB=\nC=\nD=")
    relay.operate("reload")
    assert server.read() is None
    assert psutil.Process(stage.connect(relay)[1].pid).environ()["MY_A"] == "new"


def test_a_single_file_is_reloaded_too(serve, folder):
    relay = serve(SERVER)
    (folder / "servers.json").write_text(json.dumps(
        {"relay": {"defaultServer": "two"}, "mcpServers": {"one": SERVER, "two": SERVER}}))
    assert relay.ask("reload") == {"ok": True}
    relay.session()
    assert [session["server"] for session in relay.ask("sessions")["sessions"]] == ["two"]


def test_a_start_under_the_old_settings_does_not_hold_up_the_new(run, folder, write, stage):
    write("p", a=stage.server(startTimeout="1h"))
    relay = run("--config", folder)
    waiting = relay.post("/mcp", initialize())
    stage.accept()
    write("p", a=SERVER)
    relay.operate("reload")
    assert (waiting.status, waiting.headers["Mcp-Session-Id"]) == (503, None)
    assert relay.session().echo("mended") == "mended"


@pytest.mark.parametrize("fate", ["removed", "broadcast"])
def test_a_servers_question_is_answered_to_it_alone(run, folder, write, stage, fate):
    write("p", a=stage.server())
    relay = run("--config", folder)
    session, server = stage.connect(relay)
    call, _ = session.post(tool_call(1)), server.read()
    server.send(request("q", "elicitation/create"))
    question = call.next_message()

    write("p", **({} if fate == "removed" else {"a": {"command": "cat", "scope": "broadcast"}}))
    relay.operate("reload")
    if fate == "removed":
        server.send(request("r", "elicitation/create"))
        assert ["was removed" in server.read()["error"]["message"] for _ in "qr"] == [True] * 2
    else:
        listener = relay.sse()
        assert session.post(result(question["id"], {"private": 1})).status == 202
        assert server.read() == result("q", {"private": 1})
        assert listener.begin("marker").next_message() == "marker"

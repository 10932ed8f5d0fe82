"""status, sessions, kill, restart and check --probe, on a run."""
import json
import os
import socket
import subprocess

import psutil

from harness.client import (first_message, initialize, notification, request, result, text_of,
                            tool_call)
from harness.system import DEADLINE, DEMO, RELAY

PING = request(1, "ping")
HOSTILE = '\x1b[2J<b>"x"\n\u202e\u009b'


def test_status_counts_what_has_happened(serve):
    relay = serve({"good": {"command": DEMO, "maxProcesses": 64}, "bad": {"command": "false"}})
    relay.expected_in_log += ["cannot start"]
    session = relay.session("/good/mcp")
    session.listen()
    session.echo("x")
    for tool in "add", "nope":
        session.post(tool_call(1, tool)).reply()
    relay.post("/bad/mcp", initialize()).reply()

    [pool] = relay.ask("status")["pools"]
    good, bad = pool["servers"]
    assert (pool["name"], pool["pid"], pool["outdated"]) == ("default", relay.pool.pid, False)
    assert [good[key] for key in ("health", "processes", "sessions", "streams", "calls")] == [
        "running", 1, 1, 1, 4]
    assert {cause: n for cause, n in good["errors"].items() if n} == {
        "tool_error": 1, "server_error": 1}
    assert good["memoryBytes"] > 100_000 and "lastError" not in good
    assert (bad["health"], bad["failedStarts"], bad["errors"]["start_failed"]) == ("failing", 1, 1)

    heading, first, second, room, remark = relay.operate("status").stdout.splitlines()
    assert room.startswith("pool default has room left: ")
    assert heading.split()[:3] == ["SERVER", "POOL", "HEALTH"] and len(first) == len(heading)
    assert first.split()[:4] == ["good", "default", "running", "1/64"]
    assert second.split()[2] == "failing" and remark.endswith("it exited with status 1")


def test_sessions_shows_no_whole_id_and_no_raw_text(run):
    relay = run()
    hello = initialize()
    hello["params"]["clientInfo"]["name"] = HOSTILE
    id = relay.post("/mcp", hello).headers["Mcp-Session-Id"]
    relay.sse()

    first, second = relay.ask("sessions", "demo")["sessions"]
    assert first["session"] == id[:12] and first["pid"] == relay.keepers[0].children()[0].pid
    assert [first[key] for key in ("user", "address", "transport", "revision")] == [
        "anonymous", "127.0.0.1", "http", "2025-11-25"]
    assert (second["transport"], second["pid"], second["stream"]) == ("sse", 0, True)

    table = relay.operate("sessions").stdout
    assert len(table.splitlines()) == 3 and id[:12] in table and id not in table
    assert r'\x1b[2J<b>"x"\x0a' in table and table.replace("\n", "").isprintable()
    assert 'no server "other"' in relay.operate("sessions", "other", status=1).stderr


def test_kill_ends_one_session_and_answers_its_call(play, stage):
    relay, session, server = play()
    other, _ = stage.connect(relay)
    call = session.post(tool_call(1))
    server.read()
    assert "no session" in relay.operate("kill", "wxyz", status=1).stderr
    assert "at least 4" in relay.operate("kill", session.id[:2], status=1).stderr

    assert relay.ask("kill", session.id[:8])["session"]["session"] == session.id[:12]
    assert "an administrator ended" in call.reply()["error"]["message"]
    assert server.read() is None
    assert other.post(notification("n")).status == 202
    relay.operate("kill", other.id)
    assert other.post(PING).status == 404


def test_restarting_a_server_lets_its_calls_finish(serve, stage, transport):
    relay = serve({"a": stage.server(), "b": {"command": DEMO}})
    bystander = relay.session("/b/mcp")
    _, idle = stage.connect(relay, transport, "/a")
    session, busy = stage.connect(relay, transport, "/a")
    call, id = session.begin(tool_call(1)), busy.read()["id"]

    relay.operate("restart", "a")
    assert idle.read() is None
    assert "state was lost" in text_of(first_message(session.begin(tool_call(2))))
    listing = session.begin(request(3, "tools/list"))
    stage.accept().be_revived().answer({"tools": []})
    assert first_message(listing) == result(3, {"tools": []})

    busy.send(request("q", "elicitation/create"))
    assert session.post(result(call.next_message()["id"], {})).status == 202
    assert busy.read() == result("q", {})
    busy.send(result(id, {}))
    assert first_message(call) == result(1, {})
    assert busy.read() is None
    assert bystander.echo("same") == "same"


def test_a_run_is_found_by_its_state_folder_and_not_guessed_among_several(run, folder):
    first, _ = run("--state", folder / "state"), run()

    def status(*arguments):
        return subprocess.run([RELAY, "status", "--json", *arguments], env=first.env, text=True,
                              capture_output=True, timeout=DEADLINE)

    [pool] = json.loads(status("--state", folder / "state").stdout)["pools"]
    assert pool["pid"] == first.pool.pid
    assert json.loads(status("--listen", "1").stdout) == {"ok": False}
    assert f"127.0.0.1:{first.port}" in status().stderr


def test_the_status_programs_socket_can_change_nothing(run, folder):
    relay = run()
    session = relay.session()
    [path] = folder.glob("mcp-relay-*/observe/demo.sock")
    for command in "kill", "restart", "reload", "probe", "sessions", "status":
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(path))
            peer.sendall(json.dumps({"command": command, "session": session.id[:12]}).encode())
            peer.sendall(b"\n")
            error = json.load(peer.makefile()).get("error")
        assert error == (None if command == "status" else "this socket is only for reading")
    assert session.echo("alive") == "alive"


def test_the_audit_has_a_line_for_each_tool_call(serve):
    relay = serve({"one": {"command": DEMO}, "cat": {"command": "cat", "scope": "broadcast"}},
                  {"audit": True})
    session = relay.session("/one/mcp")
    session.post(request(1, "tools/list")).reply()
    session.echo("a secret")
    session.post(tool_call(1, HOSTILE)).reply()
    assert relay.post("/cat/mcp", tool_call(1, "purr")).status == 202

    start = f'one: session {session.id[:12]}: "tools/call" '
    relay.log.wait_for(start + '"echo" by anonymous from 127.0.0.1: ok in ')
    relay.log.wait_for(start + r'"\x1b[2J<b>\x22x\x22\x0a')
    relay.log.wait_for('cat: "tools/call" "purr" by anonymous from 127.0.0.1: broadcast')
    assert "secret" not in relay.log.text and "tools/list" not in relay.log.text


def test_without_the_audit_only_failures_are_logged(serve):
    relay = serve({"command": DEMO, "requestTimeout": 0.5})
    session = relay.session()
    session.echo("x")
    session.post(tool_call(1, "slow", seconds=600)).reply()
    relay.log.wait_for('"slow" by anonymous from 127.0.0.1: timeout in ')
    assert "echo" not in relay.log.text


def probe(folder, servers, *arguments):
    (folder / "c.json").write_text(json.dumps({"mcpServers": servers}))
    return psutil.Popen([RELAY, "check", "--config", folder / "c.json", "--probe", *arguments],
                        stdout=subprocess.PIPE, text=True, env={**os.environ, "TMPDIR": folder})


def test_a_probe_reports_each_server_or_why_it_failed(folder):
    noisy = r"seq 2000 >&2; printf 'no \033[31mtoken' >&2; exit 2"
    checking = probe(folder, {
        "noisy": {"command": "sh", "args": ["-c", noisy]},
        "demo": {"command": DEMO},
        "missing": {"command": "no-such-program"},
        "silent": {"command": "sleep 600", "startTimeout": 0.1, "stopTimeout": 0.1},
        "cat": {"command": "cat", "scope": "broadcast"},
    })
    output = checking.communicate(timeout=DEADLINE)[0]
    assert checking.returncode == 1 and output.endswith("not ok: 3 errors, 1 warning\n")
    for part in ["it exited with status 2\n", "    2000\n    no \\x1b[31mtoken\n",
                 " s, revision 2025-11-25, 3 tools: echo, add, slow\n", "No such file or directory",
                 "(startTimeout)", "server cat: started"]:
        assert part in output
    assert "    1000\n" not in output and not list(folder.glob("mcp-relay-*"))


def test_a_probe_follows_the_pages_of_a_tool_list(folder, stage):
    checking = probe(folder, {"skipped": {"command": "false"}, "paged": stage.server()}, "paged")
    server = stage.accept()
    server.answer({"protocolVersion": "v\n", "capabilities": {"tools": {}}})
    assert server.read()["method"] == "notifications/initialized"
    server.answer({"tools": [{"name": "a"}], "nextCursor": "2"})
    assert server.answer({"tools": [{"name": "b\x1b"}]})["params"] == {"cursor": "2"}
    assert r"revision v\x0a, 2 tools: a, b\x1b" in checking.communicate(timeout=DEADLINE)[0]
    assert checking.returncode == 0

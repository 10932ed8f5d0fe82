"""When the host runs out, the request at hand fails, no CPU is spent, and it heals by itself."""
import os
import pathlib
import pwd
import shutil
import time

import psutil
import pytest

from harness.client import initialize, result, tool_call
from harness.system import BUILD, DEMO, IS_SANITIZED, MIB, RELAY, lacking, wait_until


def assert_at_rest(*daemons):
    """A loop that spins would be runnable for all of this time, however busy the host is."""
    def runnable_seconds(daemon):
        return sum(sum(map(int, path.read_text().split()[:2])) / 1e9
                   for path in pathlib.Path(f"/proc/{daemon.pid}/task").glob("*/schedstat"))

    def rests():
        before = sum(map(runnable_seconds, daemons))
        time.sleep(0.5)
        return sum(map(runnable_seconds, daemons)) - before < 0.1

    wait_until(rests, "the daemons rest")


def error_of(exchange):
    return exchange.json()["error"]["message"]


def assert_starts_again(relay):
    wait_until(lambda: "result" in relay.post("/mcp", initialize()).json(), "a server starts")


def test_descriptors_in_the_front(run):
    relay = run()
    relay.limit(relay.front, "nofile", 64)
    streams = [relay.get("/sse") for _ in range(150)]
    refused = [stream for stream in streams if stream.status != 200]
    assert 100 < len(refused) < 150
    assert {(stream.status, error_of(stream)) for stream in refused} == {
        (503, "Unavailable: the relay has too many open connections")}
    assert relay.post("/mcp", tool_call(1, text="x" * MIB)).status == 503
    relay.log.wait_for("LimitNOFILE")
    assert_at_rest(relay.front)

    relay.hang_up()
    wait_until(lambda: relay.get("/healthz").status == 200, "there is room")
    assert relay.session().echo("healed") == "healed"


def test_descriptors_in_a_pool(serve):
    relay = serve({"command": DEMO, "lazy": False})
    relay.expected_in_log += ["Too many open files"]
    relay.limit(relay.pool, "nofile", 48)
    sessions = [relay.session()]
    while "result" in (begun := relay.post("/mcp", initialize())).json():
        sessions.append(begun)
    assert "cannot start: Too many open files" in error_of(begun)
    assert sessions[0].echo("the others go on") == "the others go on"
    assert_at_rest(relay.pool)

    sessions[0].delete()
    assert_starts_again(relay)


def test_processes(serve, folder):
    options = {}
    if os.geteuid() == 0:
        # The limit does not hold for root.
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        (folder / "bin").mkdir()
        for program in BUILD.glob("mcp-relay*"):
            if program.is_file() and os.access(program, os.X_OK):
                shutil.copy(program, folder / "bin")
        options = {"program": folder / "bin/mcp-relay", "user": nobody.pw_uid, "cwd": "/",
                   "group": nobody.pw_gid, "extra_groups": []}
    relay = serve({"command": str(folder / "bin/mcp-relay-demo") if options else DEMO,
                   "lazy": False, "cwd": "/"}, **options)
    relay.expected_in_log += ["Resource temporarily unavailable"]
    session, usual = relay.session(), psutil.Process().rlimit(psutil.RLIMIT_NPROC)[0]

    relay.limit(relay.pool, "nproc", 1)
    assert "cannot start: Resource temporarily" in error_of(relay.post("/mcp", initialize()))
    assert session.echo("the others go on") == "the others go on"
    assert_at_rest(relay.pool)

    relay.limit(relay.pool, "nproc", usual if usual >= 0 else "unlimited")
    assert_starts_again(relay)


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer cannot run under a limit on memory")
@pytest.mark.parametrize("part", ["front", "pool"])
def test_memory(play, part):
    relay, session, server = play()
    daemon = getattr(relay, part)
    waiting, id = session.post(tool_call("waits")), server.read()["id"]
    relay.limit(daemon, "data", daemon.memory_info().data + 8 * MIB)

    refused = session.post(tool_call(1, text="x" * 12 * MIB))
    assert (refused.status, error_of(refused)) == (503, "Unavailable: the relay is out of memory")
    large = session.post(tool_call(2))
    server.answer("x" * 12 * MIB)
    if part == "pool":
        assert "the relay has no memory for it" in large.reply()["error"]["message"]
    else:
        assert len(large.reply()["result"]) == 12 * MIB
    assert_at_rest(daemon)

    server.send(result(id, "x" * MIB))
    assert waiting.reply() == result("waits", "x" * MIB)


def test_disk(run, folder):
    if os.geteuid() != 0:
        lacking("root, to mount a small file system in a namespace of its own")
    (folder / "state").mkdir()
    wrapper = folder / "with-small-disk"
    wrapper.write_text(f"""#!/bin/sh
        exec unshare --mount sh -ec 'mount -t tmpfs -o size=64k none "$0"; exec "$@"' \\
            '{folder}/state' '{RELAY}' "$@"
    """)
    wrapper.chmod(0o755)
    relay = run("--state", folder / "state", "--", DEMO, program=wrapper)
    relay.expected_in_log.append("usage has failed")
    disk = pathlib.Path(f"/proc/{relay.process.pid}/root/{folder}/state")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(MIB))

    unused, *sessions = (relay.session() for _ in range(4))
    assert [session.echo("calls go on") for session in sessions] == ["calls go on"] * 3
    relay.log.wait_for("may not survive a restart: No space left on device")
    relay.log.wait_for("the database of usage has failed")
    assert_at_rest(relay.pool)

    (disk / "filler").unlink()
    relay.log.wait_for("sessions are stored again")
    assert len(list(disk.glob("default/*.json"))) == 4
    assert relay.log.text.count("cannot be stored") == 1
    assert relay.ask("usage")["usage"][0]["calls"] == 3

    relay.kill(relay.pool)
    assert all("state was lost" in session.echo("x") for session in sessions)
    assert unused.echo("it had nothing to lose") == "it had nothing to lose"

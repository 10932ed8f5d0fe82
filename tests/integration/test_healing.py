"""When a fault ends, the relay returns to full service by itself."""
import fcntl
import json
import os
import shutil
import subprocess

import pytest

from harness.client import Web, initialize, request, tool_call
from harness.system import DEADLINE, DEMO, RELAY, in_background, wait_until

PING = request(1, "ping")


@pytest.fixture
def start(run, folder):
    return lambda: run("--state", folder / "state", "--", DEMO)


def record_of(folder, session):
    return folder / f"state/default/{session.id[:12]}.json"


def status_after_restart(relay, start, session):
    relay.stop()
    session.web = start()
    return session.post(PING).status


def test_a_session_that_was_deleted_while_its_record_could_not_be_stays_deleted(start, folder):
    relay = start()
    relay.wait_until_stored(session := relay.session())
    # Not even root can unlink a folder.
    (record := record_of(folder, session)).rename(folder / "aside")
    record.mkdir()
    session.delete()
    wait_until(lambda: "notStored" in relay.ask("status")["pools"][0], "status says so")
    record.rmdir()
    (folder / "aside").rename(record)
    assert status_after_restart(relay, start, session) == 404


def remove_while_written(path):
    wait_until(lambda: shutil.rmtree(path, ignore_errors=True) or not path.exists(), "it is gone")


@pytest.mark.parametrize("remove", [remove_while_written, lambda path: path.rename(f"{path}.old")],
                         ids=["removed", "moved"])
def test_records_are_written_again_to_a_new_state_folder(start, folder, remove):
    relay = start()
    relay.wait_until_stored(session := relay.session())
    remove(folder / "state")
    relay.wait_until_stored(session)
    assert status_after_restart(relay, start, session) == 200


def test_usage_is_counted_again_in_a_new_folder(start, folder):
    def calls():
        return relay.ask("usage")["usage"][0]["calls"]

    relay = start()
    (session := relay.session()).echo("x")
    assert calls() == 1
    (folder / "state/.telemetry").rename(folder / "old")
    assert [session.echo("x"), session.echo("y")] == ["x", "y"]
    assert calls() == 2


def test_a_pool_takes_the_folder_and_its_records_over_when_the_last_one_lets_go(start, folder):
    relay = start()
    old = relay.session()
    relay.stop()
    with open(folder / "state/default/.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        relay = old.web = start()
        relay.expected_in_log.append("another pool is using it")
        new = relay.session()
    relay.wait_until_stored(new)
    assert old.post(PING).status == 200


def test_a_jump_of_the_clock_expires_no_stored_session(start, folder):
    relay = start()
    session = relay.session()
    relay.stop()
    record = json.loads(record_of(folder, session).read_text())
    for key in "began", "lastUsed", "bootedAt":
        record[key] -= 365 * 86400
    record_of(folder, session).write_text(json.dumps(record))
    session.web = start()
    assert session.post(PING).status == 200


@pytest.mark.parametrize("reads", [False, True])
def test_a_shared_process_that_has_stopped_answering_is_replaced(serve, stage, reads):
    relay = serve(stage.server(scope="shared", requestTimeout=0.5, revive=True, stopTimeout=0.1))
    relay.post("/mcp", initialize())
    stuck = stage.accept().be_revived()
    session = relay.session()
    reading = in_background(lambda: reads and list(iter(stuck.read_line, None)))
    for _ in range(3 if reads else 1):
        assert "timed out" in session.begin(tool_call(1)).reply()["error"]["message"]
    relay.log.wait_for("has stopped answering, and is replaced")
    reading.result(DEADLINE)
    assert relay.get("/one/healthz").status == 503

    call = session.begin(tool_call(2, "again"))
    server = stage.accept().be_revived()
    while server.answer().get("params", {}).get("name") != "again":
        continue
    assert "result" in call.reply() and relay.get("/one/healthz").status == 200


def test_a_flood_on_standard_error_does_not_hide_the_crash(play):
    relay, _, server = play()
    server.write(b"noise\n" * 3000, server.stderr)
    server.exit(7)
    relay.log.wait_for("exited with status 7")


def test_requests_are_served_while_nobody_reads_the_log_and_no_audit_line_is_lost(folder):
    (folder / "c.json").write_text(json.dumps({"relay": {"audit": True}}))
    with subprocess.Popen([RELAY, "run", "--listen", "0", "--config", folder / "c.json"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env={**os.environ, "TMPDIR": str(folder)}) as relay:
        try:
            fcntl.fcntl(relay.stderr, fcntl.F_SETPIPE_SZ, 4096)
            web = Web("127.0.0.1", int(relay.stdout.readline().split(b":")[-1].split(b"/")[0]))
            session = web.session()
            for _ in range(200):
                assert session.echo("x") == "x"
            web.hang_up()
            audited = 0
            while audited < 200:
                audited += b'"echo" by' in relay.stderr.readline()
                assert session.echo("x") == "x"
        finally:
            web.hang_up()
            relay.terminate()
            relay.communicate(timeout=DEADLINE)

"""No process outlives its purpose, whatever it forks, and whoever dies first."""
import os
import re
import signal
import sys
import time

import psutil
import pytest

from harness.client import first_message, tool_call
from harness.system import DEMO, wait_for_exit, wait_until_reaped

# Each descendant says when it has become what it is meant to be.
UNRULY = f"""
    sh -c 'trap "" TERM; echo "ready $$" >&2; exec sleep 600' &
    (setsid sh -c 'echo "ready $$" >&2; exec sleep 600' &)
    sh -c 'echo "ready $$" >&2; kill -STOP $$' &
    echo "ready $$" >&2
    exec {DEMO}
"""

WITNESS = f"""
import signal, subprocess, sys, time
def say(word):
    print(word, "at", time.monotonic(), file=sys.stderr, flush=True)
signal.signal(signal.SIGTERM, lambda *_: say("SIGTERM"))
subprocess.run([{DEMO!r}])
say("EOF")
print("last words", flush=True)
while sys.argv[1] == "stay":
    signal.pause()
say("exit")
"""


def shell(script, **settings):
    return {"command": "sh", "args": ["-c", script], "stopTimeout": 0.2, "lazy": False, **settings}


def ready_pids(relay, count):
    relay.log.wait_for("ready ", count)
    return [int(pid) for pid in re.findall(r"ready (\d+)", relay.log.text)]


@pytest.mark.parametrize("end", ["session", "server", "keeper", "pool", "relay"])
def test_the_whole_tree_goes_whoever_ends_first(serve, end):
    relay = serve(shell(UNRULY))
    session = relay.session()
    pids, [keeper] = ready_pids(relay, 4), relay.keepers

    if end == "session":
        session.delete()
    elif end == "server":
        os.kill(int(re.search(r"\[(\d+)\] started", relay.log.text)[1]), signal.SIGKILL)
    elif end == "keeper":
        relay.expected_in_log += ["lost its keeper"]
        keeper.kill()
    elif end == "pool":
        relay.kill(relay.pool)
    else:
        relay.stop()
    wait_until_reaped(keeper.pid, *pids)


def test_a_killed_keeper_costs_no_other_session(serve):
    relay = serve(shell(UNRULY))
    relay.expected_in_log += ["lost its keeper"]
    victim = relay.session()
    doomed, [keeper] = ready_pids(relay, 4), relay.keepers
    bystander = relay.session()
    spared = set(ready_pids(relay, 8)) - set(doomed)

    call = victim.post(tool_call(1, "slow", token=1, seconds=600, steps=1000))
    call.next_event()
    keeper.kill()
    assert call.messages()[-1]["error"]["message"].startswith("Connection closed")
    wait_until_reaped(*doomed)
    assert all(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE for pid in spared)
    assert bystander.echo("fine") == "fine"


def test_a_child_goes_though_its_parent_exits_on_sigterm_at_once(serve):
    relay = serve(shell(f"""
        sh -c 'trap "" TERM; echo "ready $$" >&2; exec sleep 600' &
        {DEMO}
        exec sleep 600
    """))
    session = relay.session()
    pids = ready_pids(relay, 1)
    session.delete()
    wait_until_reaped(*pids)


def test_a_process_that_keeps_forking_away_is_caught(serve):
    hopper = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(100_000):
    if os.fork():
        os._exit(0)
    os.setsid()
    time.sleep(0.005)
"""
    relay = serve(shell(f'{sys.executable} -c "$HOPPER" & exec {DEMO}', env={"HOPPER": hopper}))
    session, [keeper] = relay.session(), relay.keepers
    session.delete()
    wait_until_reaped(keeper.pid)


def test_a_server_that_exits_on_eof_gets_no_signal(serve):
    relay = serve({"command": sys.executable, "args": ["-c", WITNESS, "go"], "stopTimeout": 60})
    session, [keeper] = relay.session(), relay.keepers
    session.delete()
    wait_until_reaped(keeper.pid)
    relay.log.wait_for("exit at")
    assert "SIGTERM" not in relay.log.text


def test_a_server_that_ignores_eof_gets_sigterm_and_then_sigkill(serve):
    relay = serve({"command": sys.executable, "args": ["-c", WITNESS, "stay"], "stopTimeout": 1})
    session, [keeper] = relay.session(), relay.keepers
    start = time.monotonic()
    session.delete()
    wait_for_exit(keeper.pid)
    assert time.monotonic() - start >= 2
    relay.log.wait_for("SIGTERM at")
    assert float(re.search(r"SIGTERM at (\S+)", relay.log.text)[1]) - start >= 1


def test_an_exit_is_noticed_though_a_child_keeps_the_pipes_open(play, transport):
    # The test holds those pipes.
    _, session, server = play(transport)
    call = session.begin(tool_call(1))
    server.read()
    server.exit(0)
    assert "exited with status 0" in first_message(call)["error"]["message"]


def test_a_server_starts_clean(serve):
    relay = serve({"command": "cat", "scope": "broadcast"})
    client = relay.sse()
    assert client.begin(1).next_data() == b"1"
    [server] = relay.keepers[0].children()

    assert sorted(os.listdir(f"/proc/{server.pid}/fd")) == ["0", "1", "2"]
    assert server.rlimit(psutil.RLIMIT_NOFILE)[0] <= 1024
    assert os.getsid(server.pid) == server.pid
    with open(f"/proc/{server.pid}/status") as status:
        masks = re.findall(r"Sig(?:Blk|Ign):\s*(\w+)", status.read())
    # The C library keeps two signals above the classic ones for itself.
    assert [int(mask, 16) & 0x7fffffff for mask in masks] == [0, 0]

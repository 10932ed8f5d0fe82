"""The time for each item at a usual number of them, and at ten times that."""
import json
import pathlib
import subprocess
import tempfile
import time

import psutil

from bridges import cpu_of, relay
from fairness import LOUD, Caller, operate
from harness.client import request, tool_call
from harness.system import DEMO, RELAY, wait_until


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def tokens(count):
    with tempfile.TemporaryDirectory() as folder:
        entries = [{"user": f"user-{n}", "hash": f"sha256:{n:064x}"} for n in range(count)]
        pathlib.Path(folder, "tokens.json").write_text(json.dumps({"format": 1, "tokens": entries}))
        command = [RELAY, "token", "revoke", "user-1", "--config", folder]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))


def records(count):
    with relay(scope="shared", maxSessions=count) as web:
        Caller(web, "/mcp").begin_sessions(count)
        old = web.part("mcp-relay-pool")
        old.terminate()
        old.wait()
        wait_until(lambda: web.get("/one/healthz").status == 200, "the next pool serves")
        return cpu_of([web.part("mcp-relay-pool")])


def subscriptions(count):
    def work():
        for n in range(count):
            caller.post(request(1, "resources/subscribe", {"uri": f"r://{n}"}), sessions[n // 100])
        caller.post(tool_call(1, "updates", count=count), sessions[0])

    with relay(LOUD, scope="shared") as web:
        sessions = (caller := Caller(web, "/mcp")).begin_sessions(count // 100)
        return timed(work)


def processes(count):
    def work():
        operate(web, "restart", "one")
        wait_until(lambda: not pool.children(), "all have stopped")

    # The descendant makes each keeper look for its tree.
    with relay(f"sh -c 'sleep 600 & exec {DEMO}'", maxProcesses=count, stopTimeout=0) as web:
        Caller(web, "/mcp").begin_sessions(count)
        pool = psutil.Process(web.part("mcp-relay-pool").pid)
        return timed(work)


def growth(report, enter, options):
    for what, measure, count in [("token, to revoke one", tokens, 10_000),
                                 ("record, at a pool's start", records, 10_000),
                                 ("subscription, with an update", subscriptions, 1000),
                                 ("process, when all stop", processes, 25)]:
        usual, tenfold = (measure(n) / n * 1e6 for n in (count, 10 * count))
        report.add(f"µs for each {what}, at {10 * count:,}", tenfold,
                   f"{usual:,.1f}, at {count:,}", tenfold / usual, at_most=2)

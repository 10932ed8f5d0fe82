"""What rules, masking and the call record cost."""
import contextlib
import json
import pathlib
import sqlite3
import subprocess
import time
from functools import partial

import loads
from bridges import relay
from harness.system import RELAY
from report import Turns, number

SECRETS = {"API_KEY": "sk-proj-4fQ9zLw0aB7xT2mN8cV1eR6y", "DATABASE_PASSWORD": "Tr0ub4dor&3-horse",
           "GITHUB_TOKEN": "ghp_16C7e42F292c6912E7710c838347Ae178B4a"}
# Each is for the tool that is called, so that every call passes all twenty.
TESTS = [{"message": {"glob": "call-*"}}, {"message": {"matches": r"call-\d+"}},
         {"message": {"matches": "(?i)(select|call)[^;]*"}},
         {"path": {"under": "/srv/${caller}", "optional": True}},
         {"count": {"max": 10, "optional": True}}]
RULES = [{"tools": "ech*", "unless": unless, "then": "deny"} for unless in TESTS * 4]
CALLS, PEOPLE, DAYS, DAY = 1_000_000, 100, 25, 86400


def search(bridge, *options):
    began = time.perf_counter()
    found = subprocess.check_output([RELAY, "calls", "--json", "--listen", str(bridge.port),
                                     *options])
    return {"ms": (time.perf_counter() - began) * 1000, **json.loads(found)}


def open_record(bridge):
    search(bridge, "--limit", "1")
    words = bridge.part("mcp-relay-telemetry").cmdline()
    return contextlib.closing(
        sqlite3.connect(pathlib.Path(words[words.index("--state") + 1], "calls.db")))


def rules(report, enter, options):
    bridges = {"without": enter(relay(env=SECRETS, mask=False)),
               "with": enter(relay(env=SECRETS, rules=RULES, record="arguments"))}
    clients = {name: loads.open_sessions(each, 32) for name, each in bridges.items()}
    answered = dict.fromkeys(bridges, 0)

    def run(name):
        figures = loads.small_calls(clients[name], 3 * options.seconds)
        answered[name] += figures["answered"]
        # Or the last save would fall into the other side's turn.
        search(bridges[name], "--limit", "1")
        return figures

    rates = Turns(3 * options.rounds, {name: partial(run, name) for name in bridges}).show(
        "Calls a second, 32 clients", "rate")
    report.against("Calls a second with 20 rules, masking and the record", rates["with"],
                   {"without": rates["without"]}, 0.9)
    with open_record(bridges["with"]) as record:
        recorded, = record.execute("SELECT COUNT(*) FROM calls WHERE arguments != ''").fetchone()
    counted = search(bridges["with"], "--limit", "1")["unrecorded"]
    report.add(f"Of {answered['with']:,} calls, not recorded",
               max(answered["with"] - recorded, counted), "", None, at_most=0)


def masking(report, enter, options):
    sessions = {name: loads.open_sessions(enter(relay(loads.BULK, env=SECRETS, mask=is_on)), 1)[0]
                for name, is_on in (("without", False), ("with", True))}
    times = Turns(8 * options.rounds, {name: partial(loads.large_result, session, 10)
                                       for name, session in sessions.items()}).show(
        "10 MiB result in ms", "ms")
    report.add("10 MiB result in ms, with three secrets to mask", times["with"],
               f"{number(times['without'])}, without", times["with"] / times["without"],
               at_most=1.1)


def record(report, enter, options):
    """All but the first call are copies of it, spread over people and days."""
    bridge = enter(relay(record="arguments"))
    loads.open_sessions(bridge, 1)[0].echo("x" * 200)
    with open_record(bridge) as database, database:
        database.execute(f"""
            WITH RECURSIVE counter(n) AS (SELECT {CALLS - 1} UNION ALL SELECT n - 1 FROM counter
                                          WHERE n > 1)
            INSERT INTO calls SELECT time - n * {DAYS * DAY * 10**6 // CALLS}, n, size, duration,
                cut, 'user' || (n % {PEOPLE}), server, tool, outcome, cause, address, app, session,
                approval, approver, arguments, result FROM counter, calls""")
    turns = Turns(4 * options.rounds, {"mcp-relay calls": partial(
        search, bridge, "--user", "user7", "--since", "11d", "--until", "10d")})
    assert all(abs(len(run["calls"]) - CALLS // PEOPLE // DAYS) <= 1
               for run in turns.runs["mcp-relay calls"])
    work = f"One user's day among {CALLS:,} calls, in ms"
    report.add(work, turns.show(work, "ms")["mcp-relay calls"], "", None, at_most=100)

"""Measures calls a second, latency and the start of a session, beside two other bridges.

Run it with './bootstrap bench'. It exits with 1 if a target is missed or an answer was wrong.
"""
import argparse
import contextlib
import json
import os
import pathlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import types

import psutil

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness.client import Session, Web, initialize, logins, notification  # noqa: E402
from harness.issuer import Issuer  # noqa: E402
from harness.relay import Relay  # noqa: E402
from harness.system import DEMO, MIB, wait_until  # noqa: E402

EVERYTHING = str(HERE.parent / "interop/node_modules/.bin/mcp-server-everything")
PEERS = {
    "mcp-proxy": lambda server: ["--", server],
    "supergateway": lambda server: ["--stdio", server, "--outputTransport", "streamableHttp",
                                    "--stateful", "--logLevel", "none"],
}
SESSION_COUNTS = 1, 32
SPEED_TARGET = 8
STATELESS_TARGET = 0.85
LOGIN_TARGET = 0.9
START_TARGET = 10
MEMORY_TARGET = 5 * MIB


def enter_private_network():
    """The peers listen on every interface, so all of it runs where there is only loopback."""
    if "MCP_RELAY_BENCH_INSIDE" not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", "--net", *as_root, sys.executable, *sys.argv],
                   {**os.environ, "MCP_RELAY_BENCH_INSIDE": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        sys.exit("this network namespace has more than loopback")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def start_relay(server, settings=None):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"mcpServers": {"one": server}, "relay": settings or {}}, file)
        file.flush()
        with contextlib.closing(Relay(["--config", file.name])) as relay:
            yield relay


@contextlib.contextmanager
def start_peer(name, server=DEMO):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = psutil.Popen(
        [HERE / "node_modules/.bin" / name, "--port", str(port), *PEERS[name](server)],
        stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: is_listening(port), f"{name} listens")
        yield Web("127.0.0.1", port)
    finally:
        everyone = [process, *process.children(recursive=True)]
        for member in everyone:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def open_sessions(web):
    sessions = [Session(web, "/mcp", web.post("/mcp", initialize("2025-06-18")))
                for _ in range(max(SESSION_COUNTS))]
    for session in sessions:
        session.post(notification("notifications/initialized")).body
    return sessions


def stateless_clients(web):
    return [types.SimpleNamespace(web=web, id="stateless")] * max(SESSION_COUNTS)


def measure(sessions, seconds):
    login = [f"-H{name}: {value}" for name, value in sessions[0].web.always.items()]
    output = subprocess.check_output(
        ["wrk", *login, "-t1", f"-c{len(sessions)}", f"-d{seconds}s", "-s", HERE / "calls.lua",
         sessions[0].web.url + "/mcp", "--", *(session.id for session in sessions)])
    return json.loads(output.splitlines()[-1])


def time_initialize(web):
    # A new client comes to a bridge at rest: the spare is up, and the last process is gone.
    time.sleep(1.5)
    began = time.perf_counter()
    session = Session(web, "/mcp", web.post("/mcp", initialize("2025-06-18")))
    elapsed = time.perf_counter() - began
    session.delete()
    return elapsed * 1000


def compare_starts(rounds):
    """Prints the table, and returns how many times as fast a warm spare is."""
    with (start_relay({"command": EVERYTHING, "warm": 1}) as warm,
          start_relay({"command": EVERYTHING}) as cold,
          start_peer("supergateway", EVERYTHING) as peer):
        bridges = {"mcp-relay, warm: 1": warm, "mcp-relay": cold, "supergateway": peer}
        runs = [[time_initialize(web) for web in bridges.values()] for _ in range(rounds)]

    print("\n| Bridge | `initialize` ms | Range |\n|---|--:|--:|")
    medians = [statistics.median(times) for times in zip(*runs)]
    for name, median, times in zip(bridges, medians, zip(*runs)):
        print(f"| {name} | {median:.1f} | {min(times):.1f} to {max(times):.1f} |")
    ratio = medians[-1] / medians[0]
    print(f"\nWith a spare: {ratio:.1f} times as fast as supergateway (target: {START_TARGET})")
    return ratio


def idle_memory(relay):
    return sum(process.memory_full_info().pss for process in (relay.front, relay.pool))


def report(runs):
    """Prints the table, and returns the median rates."""
    rates = {}
    print("| Bridge | Sessions | Calls/s | Range | p50 ms | p99 ms |\n|---|--:|--:|--:|--:|--:|")
    for (name, count), results in runs.items():
        rate, p50, p99 = ([result[key] for result in results] for key in ("rate", "p50", "p99"))
        rates[name, count] = statistics.median(rate)
        print(f"| {name} | {count} | {rates[name, count]:,.0f} | {min(rate):,.0f} to "
              f"{max(rate):,.0f} | {statistics.median(p50):.2f} | {statistics.median(p99):.2f} |")
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4, help="the length of each run")
    options = parser.parse_args()
    enter_private_network()

    with contextlib.ExitStack() as stack:
        relay = stack.enter_context(start_relay({"command": DEMO}))
        memory = {"after the start": idle_memory(relay)}
        bridges = {"mcp-relay": relay, **{n: stack.enter_context(start_peer(n)) for n in PEERS}}
        sessions = {name: open_sessions(web) for name, web in bridges.items()}
        sessions["mcp-relay, stateless"] = stateless_clients(relay)
        sessions["mcp-relay, stateless, translated"] = stateless_clients(
            stack.enter_context(start_relay({"command": DEMO, "era": "legacy"})))
        issuer = stack.enter_context(contextlib.closing(Issuer()))
        issuer.add_key("rsa", "RS256")
        locked = stack.enter_context(
            start_relay({"command": DEMO}, logins("ann", **issuer.settings()["auth"])))
        sessions["mcp-relay, login by token"] = open_sessions(locked.user("ann"))
        sessions["mcp-relay, login by OAuth"] = open_sessions(locked.bearing(issuer.token("rsa")))
        for name in sessions:
            # Node needs this to compile its hot paths.
            measure(sessions[name], options.seconds)

        # They take turns, so that a change in the machine's load falls on all alike.
        runs = {(name, count): [] for count in SESSION_COUNTS for name in sessions}
        for _ in range(options.rounds):
            for (name, count), results in runs.items():
                results.append(measure(sessions[name][:count], options.seconds))
        memory["after the load, with 32 sessions"] = idle_memory(relay)

    rates = report(runs)
    ratio = rates["mcp-relay", 32] / max(rates[name, 32] for name in PEERS)
    failed = sum(result["failed"] for results in runs.values() for result in results)
    print(f"\nAt 32 sessions: {ratio:.1f} times the faster peer (target: {SPEED_TARGET})")
    shares_are_met = True
    for kind, target in ("stateless", STATELESS_TARGET), ("login", LOGIN_TARGET):
        share = min(rate / rates["mcp-relay", count] for (name, count), rate in rates.items()
                    if kind in name)
        print(f"The {kind} rows: at least {share:.0%} of the plain rate (target: {target:.0%})")
        shares_are_met &= share >= target
    for when, size in memory.items():
        print(f"Front and pool, idle {when}: {size / MIB:.2f} MiB PSS "
              f"(target: under {MEMORY_TARGET // MIB})")
    print(f"Wrong or missing answers: {failed}")
    start_ratio = compare_starts(2 * options.rounds - 1)
    return (
        ratio < SPEED_TARGET
        or start_ratio < START_TARGET
        or failed > 0
        or not shares_are_met
        or max(memory.values()) >= MEMORY_TARGET
    )


if __name__ == "__main__":
    sys.exit(main())

"""Measures the relay beside other bridges, and beside nginx with nothing behind it.

Run it with './bootstrap bench'. It exits with 1 if a target is missed or an answer was wrong.
"""
import argparse
import contextlib
import os
import pathlib
import resource
import statistics
import subprocess
import sys
from functools import partial

import psutil

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent))

import loads  # noqa: E402
from bridges import OURS, PEERS, floor, relay, relay_of, start  # noqa: E402
from control import masking, record, rules  # noqa: E402
from fairness import fairness  # noqa: E402
from growth import growth  # noqa: E402
from harness.client import logins  # noqa: E402
from harness.issuer import Issuer  # noqa: E402
from harness.system import DEMO, KIB, MIB  # noqa: E402
from hubs import hub_calls, hub_lists, hub_size, one_call  # noqa: E402
from installs import installs  # noqa: E402
from monday import EVERYTHING, monday  # noqa: E402
from pages import pages  # noqa: E402
from recheck import recheck  # noqa: E402
from report import Report, Turns, number  # noqa: E402
from revocation import revocation  # noqa: E402
from sandboxes import egress, sandbox  # noqa: E402
from scale import edge, many_sessions  # noqa: E402
from stdio_bridges import connect  # noqa: E402
from team import team, watching  # noqa: E402

DAEMONS = "mcp-relay-fcgi", "mcp-relay-pool"
STREAMS = 8000
DEBIAN_CONNECTIONS = 768


def enter_private_network():
    """The peers listen on every interface, so all of it runs where there is only loopback."""
    if "MCP_RELAY_BENCH_INSIDE" not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", "--net", *as_root, sys.executable, *sys.argv],
                   {**os.environ, "MCP_RELAY_BENCH_INSIDE": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        sys.exit("this network namespace has more than loopback")


def of_peers(figures):
    return {name: figure for name, figure in figures.items() if name in PEERS}


def short_turns(options, works, may_fail=()):
    """A shared machine changes its pace within seconds, so many short runs beat a few long ones."""
    return Turns(3 * options.rounds, works, may_fail)


def compare(report, work, turns, key, times, lower_is_better=False):
    figures = turns.show(work, key)
    report.against(work, figures[OURS], of_peers(figures), times, lower_is_better)
    return figures


def small(report, enter, options):
    bridges = {name: enter(start(name)) for name in (OURS, *PEERS)}
    clients = {name: loads.open_sessions(bridge, 32) for name, bridge in bridges.items()}
    clients["the floor"] = loads.without_sessions(enter(floor()), 32, clients[OURS][0].id)

    def run(clients, count):
        return short_turns(options, {name: partial(loads.small_calls, all[:count], options.seconds)
                                     for name, all in clients.items()}, PEERS)

    many = run(clients, 32)
    rates = compare(report, "Small calls a second, 32 sessions", many, "rate", 12)
    report.against("The same", rates[OURS], {"the floor": rates["the floor"]}, 0.6)
    compare(report, "CPU a call in µs, nginx included", many, "cpu", 10, True)
    compare(report, "Small call in ms, 1 session, p50", run(clients, 1), "p50", 4, True)
    report.add(
        "Front and pool after that, PSS in MiB",
        bridges[OURS].memory(*DAEMONS) / MIB,
        "",
        None,
        at_most=5,
    )
    stateless = {name: loads.without_sessions(bridge, 32) for name, bridge in bridges.items()}
    compare(report, "Stateless calls a second, 32 clients", run(stateless, 32), "rate", 15)


def features(report, enter, options):
    issuer = enter(contextlib.closing(Issuer()))
    issuer.add_key("rsa", "RS256")
    plain, old = enter(relay()), enter(relay(era="legacy"))
    locked = enter(relay(settings=logins("ann", **issuer.settings()["auth"])))
    kinds = {
        "plain": (loads.open_sessions(plain, 32), plain, None),
        "stateless": (loads.without_sessions(plain, 32), plain, 0.85),
        "stateless, translated": (loads.without_sessions(old, 32), old, 0.85),
        "with a token": (loads.open_sessions(locked.user("ann"), 32), locked, 0.9),
        "with OAuth": (loads.open_sessions(locked.bearing(issuer.token("rsa")), 32), locked, 0.9),
    }
    rates = short_turns(options, {
        name: partial(loads.small_calls, clients, options.seconds, bridge)
        for name, (clients, bridge, _) in kinds.items()
    }).show("Calls a second, 32 clients", "rate")
    for name, (_, _, share) in list(kinds.items())[1:]:
        report.against(f"Calls a second, {name}", rates[name], {"plain": rates["plain"]}, share)


def large(report, enter, options):
    sessions = {
        name: loads.open_sessions(enter(start(name, loads.BULK)), 1)[0] for name in (OURS, *PEERS)
    }
    piped = enter(loads.piped())
    works = {name: partial(loads.large_result, session, 10) for name, session in sessions.items()}
    times = Turns(options.rounds, {**works, "piped": partial(piped, 10)}, PEERS).show(
        "10 MiB result in ms", "ms"
    )
    report.add(
        "10 MiB result in ms",
        times[OURS],
        f"{number(times['piped'])}, piped",
        times[OURS] / times["piped"],
        at_most=3,
    )

    sizes = Turns(
        2 * options.rounds,
        {f"{mib} MiB": partial(loads.large_result, sessions[OURS], mib) for mib in (1, 3, 10, 30)},
    ).show("Result in ms, by size", "ms")
    report.add(
        "30 MiB result in ms, for each MiB",
        sizes["30 MiB"] / 30,
        f"{number(sizes['1 MiB'])}, at 1 MiB",
        sizes["30 MiB"] / 30 / sizes["1 MiB"],
        at_most=1.5,
    )


def beside(report, enter, options):
    with_both = enter(relay(others={"bulk": {"command": loads.BULK}}))
    [small], large = loads.open_sessions(with_both, 1), with_both.session("/bulk/mcp")
    work = "Small call in ms, p99, beside 10 MiB results"
    turns = short_turns(
        options, {OURS: partial(loads.small_beside_large, small, large, options.seconds)})
    report.add(work, turns.show(work, "p99")[OURS], "", None, at_most=10)


def progress(report, enter, options):
    works = {
        name: partial(loads.progress, loads.open_sessions(enter(start(name, loads.BULK)), 1)[0])
        for name in (OURS, *PEERS)
    }
    compare(
        report,
        "Progress events a second, one stream",
        Turns(options.rounds, works, PEERS),
        "rate",
        10,
    )


def streams(report, enter, options):
    few, many = enter(relay(scope="shared")), enter(relay(scope="shared"))
    clients = {"10 streams": enter(loads.open_streams(few, 10))}
    loads.open_sessions(many, 1)
    before = many.memory(*DAEMONS), many.memory("nginx")
    clients[f"{STREAMS:,} streams"] = enter(loads.open_streams(many, STREAMS))[::STREAMS // 10]
    print(
        f"nginx, KiB for each stream: {number((many.memory('nginx') - before[1]) / STREAMS / KIB)}"
    )
    report.add(
        f"KiB for each of {STREAMS:,} idle streams",
        (many.memory(*DAEMONS) - before[0]) / STREAMS / KIB,
        "",
        None,
        at_most=4,
    )

    works = {
        name: partial(loads.small_calls, ten, options.seconds) for name, ten in clients.items()
    }
    little, much = short_turns(options, works).show("CPU a call in µs", "cpu").values()
    report.add(
        f"CPU a call in µs, with {STREAMS:,} streams open",
        much,
        f"{number(little)}, with 10",
        much / little,
        at_most=1.1,
    )


def hang_up(report, enter, options):
    bridge = enter(relay(scope="shared"))
    work = f"Next call in ms, after {STREAMS:,} streams hang up"
    turns = Turns(options.rounds, {OURS: partial(loads.call_after_hang_up, bridge, STREAMS)},
                  warm_up=False)
    report.add(work, turns.show(work, "ms")[OURS], "", None, at_most=1000)


def launches(report, enter, options):
    small_table = f"with {DEBIAN_CONNECTIONS} connections"
    turns = Turns(options.rounds, {
        **{name: partial(loads.launch, partial(start, name)) for name in (OURS, *PEERS)},
        small_table: partial(loads.launch, partial(relay, connections=DEBIAN_CONNECTIONS)),
    })
    compare(report, "Launch to the first answer in ms", turns, "ms", 10, True)
    sizes = compare(report, "Idle PSS in MiB, nginx included", turns, "pss", 10, True)
    report.against(f"The same, {small_table}", sizes[small_table], of_peers(sizes), 10, True)


def spares(report, enter, options):
    bridges = {
        OURS: enter(relay(EVERYTHING, warm=1, lazy=False)),
        "mcp-relay with no spare": enter(relay(EVERYTHING, lazy=False)),
        "supergateway": enter(start("supergateway", EVERYTHING)),
    }
    works = {name: partial(loads.first_initialize, bridge) for name, bridge in bridges.items()}
    compare(
        report, "initialize in ms, with a warm spare", Turns(options.rounds, works), "ms", 10, True
    )


def baseline(report, enter, options):
    if not options.baseline:
        print("(baseline is skipped: give another build with --baseline)")
        return
    servers = {name: {"command": DEMO} for name in "ab"}
    bridges = {OURS: enter(relay_of(servers)),
               "baseline": enter(relay_of(servers, program=options.baseline / "mcp-relay"))}
    for way, path, tool in ("direct", "/a/mcp", "echo"), ("through the hub", "/mcp", "a__echo"):
        for kind, make_clients in (("32 sessions", partial(loads.open_sessions, path=path)),
                                   ("32 stateless clients", loads.without_sessions)):
            work = f"Small calls a second, {way}, {kind}"
            turns = short_turns(options, {
                name: partial(loads.small_calls, make_clients(bridge, 32), options.seconds, None,
                              path, tool) for name, bridge in bridges.items()})
            rates, pairs = turns.show(work, "rate"), zip(*turns.runs.values())
            turns.show("CPU a call in µs", "cpu")
            report.add(work, rates[OURS], f"{number(rates['baseline'])}, baseline",
                       statistics.median(new["rate"] / old["rate"] for new, old in pairs),
                       at_least=1)


PARTS = {
    part.__name__: part
    for part in (small, features, large, beside, progress, streams, hang_up, launches, spares,
                 many_sessions, edge, fairness, growth, hub_lists, hub_calls, hub_size, one_call,
                 connect, sandbox, egress, installs, monday, team, watching, revocation, recheck,
                 rules, masking, record, pages, baseline)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1, help="the length of each run of wrk")
    parser.add_argument("--people", type=int, default=1000, help="how many to recheck")
    parser.add_argument("--baseline", type=pathlib.Path, help="the folder of another build")
    parser.add_argument("--chart", type=pathlib.Path, help="an SVG file to write")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    enter_private_network()
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)

    report = Report()
    for name in options.parts or PARTS:
        with contextlib.ExitStack() as stack:
            PARTS[name](report, stack.enter_context, options)
    print("\n" + report.table())
    if options.chart and report.bars:
        options.chart.write_text(report.chart())
    return report.missed > 0


if __name__ == "__main__":
    sys.exit(main())

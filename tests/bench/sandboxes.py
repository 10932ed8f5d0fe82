"""What a sandbox adds to a start, to a process's memory and to a call."""
import statistics
import time
from functools import partial

import loads
from bridges import relay
from harness.system import MIB, wait_until
from report import Turns

KINDS = {"none": False, "sandbox": True, "sandbox with a list": {"network": ["example.com"]}}
PROCESSES = 32


def starts(bridge):
    """Starts them one after the other, and keeps them, so that they share pages as in use."""
    pool, times, sessions = bridge.part("mcp-relay-pool"), [], []
    for _ in range(PROCESSES):
        began = time.perf_counter()
        sessions += loads.open_sessions(bridge, 1)
        times.append(time.perf_counter() - began)
    pss = sum(process.memory_full_info().pss for process in pool.children(recursive=True))
    for session in sessions:
        session.delete()
    wait_until(lambda: not pool.children(), "they have stopped")
    return {"ms": statistics.median(times) * 1000, "pss": pss / PROCESSES / MIB}


def sandbox(report, enter, options):
    bridges = {name: enter(relay(sandbox=kind, lazy=False)) for name, kind in KINDS.items()}
    turns = Turns(options.rounds, {name: partial(starts, each) for name, each in bridges.items()})
    times, sizes = turns.show("A start in ms", "ms"), turns.show("PSS of a process in MiB", "pss")
    rates = Turns(3 * options.rounds, {
        name: partial(loads.small_calls, loads.open_sessions(each, PROCESSES), options.seconds)
        for name, each in bridges.items()}).show("Calls a second, 32 clients", "rate")
    for name in list(KINDS)[1:]:
        report.add(f"More ms for a start, {name}", times[name] - times["none"], "", None,
                   at_most=10)
        report.add(f"More MiB for a process, {name}", sizes[name] - sizes["none"], "", None,
                   at_most=1)
        report.against(f"Calls a second, {name}", rates[name], {"none": rates["none"]}, 0.95)

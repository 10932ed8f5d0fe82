"""A team's day behind one URL, and what it costs to watch the calls."""
import contextlib
import json
import os
import pathlib
import statistics
import subprocess
import tempfile
import time
from functools import partial
from unittest import mock

import psutil

import loads
from bridges import HERE, OURS, Ours, mcp_hub, relay, start
from harness.client import initialize, request, text_of, tool_call
from harness.portal import PASSWORD, PORTAL, App, Browser
from harness.scripted import Asker
from harness.system import MIB, NGINX, RELAY, wait_for_exit, wait_until
from installs import (PACKAGE, PASTED, call_over_pipes, operate, registry, run_bare,
                      wait_until_installed)
from report import Turns, number

PEOPLE, AT_WORK, SERVERS, CALLS, FIRST_CALL_INTERVAL = 200, 20, 12, 20, 1
MEMORY_MAX = 8192 * MIB
ENTRIES = {f"s{i}": PASTED for i in range(SERVERS)}


def timed(work):
    began = time.perf_counter()
    return work(), (time.perf_counter() - began) * 1000


def weigh(bridges):
    processes, pss = 0, 0
    for bridge in bridges:
        for process in [bridge.process, *bridge.process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                pss += process.memory_full_info().pss
                processes += 1
    return processes, pss


def work_on(server, call, calls):
    """Gives the ms of the first call, and adds those of the others to `calls`."""
    times = []
    for _ in range(1 + CALLS):
        reply, ms = timed(partial(call, server))
        assert text_of(reply) == "Echo: x", reply
        times.append(ms)
    calls += times[1:]
    return times[0]


def paced(items):
    for item in items:
        due = time.perf_counter() + FIRST_CALL_INTERVAL
        yield item
        time.sleep(max(due - time.perf_counter(), 0))


def live_a_day(bridges, arrivals, go_home=lambda n: None):
    """Each arrival connects and lists, and gives a function that calls a server by its number."""
    people, lists, calls = [], [], []
    for arrive in arrivals:
        call, ms = timed(arrive)
        people.append(call), lists.append(ms)
        if len(bridges) > 1 and weigh(bridges)[1] * (1 + 1 / len(people)) > MEMORY_MAX:
            break
    at_work = people[:max(len(people) * AT_WORK // PEOPLE, 1)]
    rare = [work_on(1 + n % (SERVERS - 1), call, calls) for n, call in enumerate(at_work)]
    newcomers = [work_on(0, call, calls) for call in paced(at_work)]
    processes, pss = weigh(bridges)

    for n in range(len(at_work)):
        go_home(n)
    back = [arrive() for arrive in arrivals[:len(at_work)]]
    returning = [work_on(0, call, calls) for call in paced(back)]
    return [len(people), processes, pss / MIB,
            *map(statistics.median, (lists, newcomers, returning, rare, calls))]


def arrive_at_hub(client):
    assert f"s{SERVERS - 1}__echo" in client.names()
    return lambda server: client.call(f"s{server}__echo", message="x")


def our_day():
    with tempfile.TemporaryDirectory() as folder:
        config = pathlib.Path(folder, "servers.json")
        config.write_text(json.dumps(
            {"defaults": {"sandbox": True}, "mcpServers": ENTRIES, "relay": PORTAL}))
        with contextlib.closing(Ours(lambda port: [RELAY, "run", "--config", config, "--state",
                                                   f"{folder}/state", "--listen", port])) as ours:
            def sign_in(name):
                subprocess.run([RELAY, "user", "add", name, "--password-stdin", "--listen",
                                str(ours.port)], input=PASSWORD.encode(), check=True,
                               capture_output=True)
                (browser := Browser(ours)).sign_in(name)
                return App(ours).connect(browser)

            def go_home(n):
                """As after idleTimeout: their processes go, and their files stay."""
                own = [p["pid"] for p in operate(ours, "sessions")["sessions"]
                       if p["user"] == f"person{n}" and p.get("pid")]
                assert own and operate(ours, "kill", "--user", f"person{n}")["ok"]
                wait_for_exit(*own)

            assert ours.get("/portal/sign/in").status == 200
            webs = [sign_in(f"person{n}") for n in range(PEOPLE)]
            wait_until_installed(ours)
            wait_until(lambda: not ours.part("mcp-relay-pool").children(), "the lists are learnt")
            return live_a_day([ours], [lambda web=web: arrive_at_hub(Asker(web)) for web in webs],
                              go_home)


class ClientOfPeer(Asker):
    """mcp-hub has HTTP+SSE at /mcp, and a body in its 202."""

    def __init__(self, peer):
        self.transport, self.client = "sse", peer.sse("/mcp")
        self.result("initialize", initialize()["params"])

    def begin(self, method, params=None):
        assert self.client.post(request(1, method, params)).body
        return self.client.stream


def day_of_mcp_hub():
    # It gives its servers only a few of its own variables.
    env = {name: value for name, value in os.environ.items() if name.startswith("npm_config_")}
    with mcp_hub({name: {**entry, "env": env} for name, entry in ENTRIES.items()}) as peer:
        return live_a_day([peer], PEOPLE * [lambda: arrive_at_hub(ClientOfPeer(peer))])


def day_of_supergateway():
    def arrive():
        sessions = [loads.open_sessions(bridge, 1)[0] for bridge in bridges]
        assert all(b'"echo"' in each.post(request(1, "tools/list")).body for each in sessions)
        return lambda server: loads.last_message(
            sessions[server].post(tool_call(2, "echo", message="x")))

    with contextlib.ExitStack() as stack:
        bridges = [stack.enter_context(start("supergateway", f"npx -y {PACKAGE}")) for _ in ENTRIES]
        return live_a_day(bridges, PEOPLE * [arrive])


def first_call_of_bare_spare():
    """What a process of one's own costs at least: it has started, and has heard nothing yet."""
    with run_bare(HERE.parent / "interop/node_modules/.bin/mcp-server-everything") as process:
        time.sleep(FIRST_CALL_INTERVAL)
        return timed(partial(call_over_pipes, process))[1]


def team(report, enter, options):
    """The peers get a cache that npx has filled, as on any day but their first."""
    enter(registry())
    enter(mock.patch.dict(os.environ, npm_config_cache=enter(tempfile.TemporaryDirectory())))
    subprocess.run(["npx", "-y", PACKAGE], stdin=subprocess.DEVNULL, capture_output=True,
                   check=True)
    print("| | People | Processes | PSS in MiB | To the list in ms | First call: newcomers "
          "| Returning | Of a server in rare use | Later calls |")
    days = {}
    for name, day in ((OURS, our_day), ("mcp-hub", day_of_mcp_hub),
                      ("supergateway", day_of_supergateway)):
        days[name] = day()
        print(f"| {name} | {' | '.join(map(number, days[name]))} |", flush=True)
    floor = statistics.median(first_call_of_bare_spare() for _ in range(AT_WORK))
    print(f"The handshake and first call of a bare spare, over pipes, in ms: {number(floor)}")
    for who, column in ("newcomers", 4), ("returning people", 5):
        report.add(f"First call of a server in steady use in ms, {who}", days[OURS][column],
                   f"{number(days['mcp-hub'][column])}, mcp-hub", None, at_most=25)


@contextlib.contextmanager
def collector():
    """An nginx that takes each request and says yes."""
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "nginx.conf").write_text("""
            daemon off; master_process off; pid pid; events {}
            http { access_log off; client_max_body_size 0; client_body_temp_path body;
                   server { listen 127.0.0.1:4318; return 200 "{}"; } }""")
        with subprocess.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as nginx:
            yield "http://127.0.0.1:4318"
            nginx.terminate()


def watching(report, enter, options):
    """Usage is always counted, so the other side has no traces and no audit."""
    bridges = {"usage": enter(relay()),
               "all": enter(relay(settings={"audit": True,
                                            "otlp": {"endpoint": enter(collector())}}))}
    rates = Turns(3 * options.rounds, {
        name: partial(loads.small_calls, loads.open_sessions(each, 32), 2 * options.seconds)
        for name, each in bridges.items()}).show("Calls a second, 32 clients", "rate")
    metrics = bridges["all"].get("/metrics").body.decode().splitlines()
    print(*(line for line in metrics if line.startswith("mcp_relay_spans_")), sep="\n")
    report.against("Calls a second with traces and audit", rates["all"],
                   {"without": rates["usage"]}, 0.9)

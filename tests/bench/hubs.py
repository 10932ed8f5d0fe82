"""One URL for all servers, beside npm's mcp-hub."""
import contextlib
import json
import pathlib
import random
import socket
import statistics
import subprocess
import tempfile
import time
from functools import partial

import loads
from bridges import HERE, OURS, mcp_hub, relay_of
from harness.client import initialize, logins, notification, request, tool_call
from harness.relay import title
from harness.scripted import Asker, Scripted, tool
from harness.system import BUILD, DEMO, wait_until
from monday import EVERYTHING
from report import Turns, number

PEER = "mcp-hub"
SSE_VERSION = "2024-11-05"
PEOPLE = [f"person{n}" for n in range(25)]
LISTS = "tools/list", "prompts/list", "resources/list"


def real_servers(folder):
    """Some start only with a key, which they do not try out until a tool is called."""
    def server(name, *args, keys=(), of=HERE):
        return {"command": str(of / "node_modules/.bin" / name), "args": list(args),
                "env": dict.fromkeys(keys, "none")}

    tested = HERE.parent / "interop"
    return {
        "everything": server("mcp-server-everything", of=tested),
        "filesystem": server("mcp-server-filesystem", folder, of=tested),
        "memory": server("mcp-server-memory", of=tested),
        "thinking": server("mcp-server-sequential-thinking"),
        "github": server("mcp-server-github"),
        "gitlab": server("mcp-server-gitlab", keys=["GITLAB_PERSONAL_ACCESS_TOKEN"]),
        "slack": server("mcp-server-slack", keys=["SLACK_BOT_TOKEN", "SLACK_TEAM_ID"]),
        "brave": server("mcp-server-brave-search", keys=["BRAVE_API_KEY"]),
        "maps": server("mcp-server-google-maps", keys=["GOOGLE_MAPS_API_KEY"]),
        "playwright": server("playwright-mcp"),
        "context7": server("context7-mcp"),
        "notion": server("notion-mcp-server"),
    }


def count_processes(bridge):
    return sum("node" in title(process) for process in bridge.process.children(recursive=True))


def open_sse(web, path):
    session = web.sse(path)
    assert session.post(initialize(SSE_VERSION)).status == 202 and session.stream.next_data()
    assert session.post(notification("notifications/initialized")).status == 202
    return session


def connect_and_list(web, transport, path):
    """Gives the ms from the first byte sent to the last of the lists, and the tools."""
    began, bodies = time.perf_counter(), []
    session = open_sse(web, path) if transport == "sse" else loads.open_sessions(web, 1, path)[0]
    for method in LISTS:
        posted = session.post(request(1, method))
        bodies.append(posted.body if transport != "sse" else session.stream.next_data())
    elapsed = time.perf_counter() - began
    web.hang_up()
    tools, *_ = (json.loads(body)["result"] for body in bodies)
    return elapsed * 1000, {tool["name"] for tool in tools["tools"]}


def everyone_connects(bridge, transport, path, servers):
    times, tools = zip(*(connect_and_list(bridge.user(name), transport, path) for name in PEOPLE))
    assert all({name.split("__")[0] for name in names} == set(servers) for names in tools)
    return {"ms": statistics.median(times), "worst": max(times), "tools": len(tools[0]),
            "processes": count_processes(bridge)}


def hub_lists(report, enter, options):
    servers = real_servers(enter(tempfile.TemporaryDirectory()))
    ours = enter(relay_of(servers, logins(*PEOPLE)))
    for transport, version in ("streamable", loads.VERSION), ("sse", SSE_VERSION):
        # The first client of each revision has them started once more.
        first = Asker(ours.user(PEOPLE[0]), transport, version=version)
        wait_until(lambda: len({name.split("__")[0] for name in first.names()}) == len(servers),
                   "all servers have listed")
        assert all(first.result(method) for method in LISTS)
    wait_until(lambda: count_processes(ours) == 0, "they have stopped")

    peer = enter(mcp_hub(servers))
    turns = Turns(options.rounds, {
        OURS: partial(everyone_connects, ours, "streamable", "/mcp", servers),
        f"{OURS}, HTTP+SSE": partial(everyone_connects, ours, "sse", "/sse", servers),
        PEER: partial(everyone_connects, peer, "sse", "/mcp", servers)})
    turns.show("Tools", "tools")
    for work, key, most in (
            ("Connecting to 12 servers and listing in ms, the median of 25 people", "ms", 20),
            ("The same, the slowest of them", "worst", 20),
            ("Server processes after that", "processes", 0)):
        figures = turns.show(work, key)
        report.add(work, figures[OURS], f"{number(figures[PEER])}, {PEER}", None, at_most=most)


@contextlib.contextmanager
def sse_load(web, path, seconds, n_sessions):
    """Gives a function that makes one run of calls, each time on the same sessions."""
    with contextlib.ExitStack() as stack:
        stack.callback(web.hang_up)
        arguments = []
        for session in [open_sse(web, path) for _ in range(n_sessions)]:
            # The first call may have to wait for a process.
            assert session.post(tool_call(0, "a__echo", message="x")).body is not None
            while b'"result"' not in session.stream.next_data():
                continue
            posts = stack.enter_context(socket.create_connection((web.host, web.port)))
            arguments += session.stream.response.fileno(), posts.fileno(), session.path
        yield lambda: {"rate": float(subprocess.check_output(
            [BUILD / "bench-sse-load", str(seconds), "a__echo", *map(str, arguments)],
            pass_fds=arguments[0::3] + arguments[1::3], env={"HEADERS": "".join(
                f"{name}: {value}\r\n" for name, value in web.always.items())}))}


def sse_calls(web, path, seconds):
    with sse_load(web, path, seconds, 32) as run:
        return run()


def hub_calls(report, enter, options):
    servers = {name: {"command": DEMO, "args": []} for name in "ab"}
    ours, peer = enter(relay_of(servers)), enter(mcp_hub(servers))
    # As mcp-hub does.
    shared = enter(relay_of({name: {**entry, "scope": "shared"}
                             for name, entry in servers.items()}))
    ways = {"direct": ("/a/mcp", "echo"), "hub": ("/mcp", "a__echo")}

    for work, make_clients in (("32 sessions", lambda path: loads.open_sessions(ours, 32, path)),
                               ("32 stateless clients",
                                lambda _: loads.without_sessions(ours, 32))):
        work = f"Small calls a second through the hub, {work}"
        rates = Turns(3 * options.rounds, {
            name: partial(loads.small_calls, make_clients(path), options.seconds, None, path, tool)
            for name, (path, tool) in ways.items()}).show(work, "rate")
        report.against(work, rates["hub"], {"direct": rates["direct"]}, 0.7)

    work, sessions = "Small calls a second through the hub", loads.open_sessions(shared, 32)
    rates = Turns(3 * options.rounds, {
        "Streamable HTTP": partial(loads.small_calls, sessions, options.seconds, None,
                                   *ways["hub"]),
        "HTTP+SSE": partial(sse_calls, shared, "/sse", options.seconds),
        PEER: partial(sse_calls, peer, "/mcp", options.seconds)}).show(work, "rate")
    for transport in "Streamable HTTP", "HTTP+SSE":
        report.against(f"{work}, {transport}", rates[transport], {PEER: rates[PEER]}, 5)


def one_call(report, enter, options):
    """One call after the other on a real server, with sign-in and a sandbox on our side.

    Each way keeps its session, so that Node has compiled the server's code on all of them.
    """
    servers = {name: {"command": EVERYTHING, "args": []} for name in "ab"}
    ours, peer = enter(relay_of(servers, logins("ann"), sandbox=True)), enter(mcp_hub(servers))
    ways = {"Streamable HTTP": partial(loads.small_calls, loads.open_sessions(ours.user("ann"), 1),
                                       options.seconds, ours, "/mcp", "a__echo"),
            "HTTP+SSE": enter(sse_load(ours.user("ann"), "/sse", options.seconds, 1)),
            PEER: enter(sse_load(peer, "/mcp", options.seconds, 1))}
    work = "One call on a real server through the hub, in ms"
    times = Turns(3 * options.rounds, {name: lambda run=run: {"ms": 1000 / run()["rate"]}
                                       for name, run in ways.items()}).show(work, "ms")
    for transport in "Streamable HTTP", "HTTP+SSE":
        report.add(f"{work}, {transport}", times[transport], f"{number(times[PEER])}, {PEER}",
                   times[transport] / times[PEER], at_most=0.5)


def hub_size(report, enter, options):
    """The words are made up, and as unevenly common as those of a language."""
    def words(count):
        return " ".join(dice.choices(vocabulary, weights, k=count))

    def timed(client, method, params, check):
        began = time.perf_counter()
        body = client.begin(method, params()).body
        elapsed = time.perf_counter() - began
        assert check(json.loads(body)["result"])
        return {"ms": elapsed * 1000}

    dice, folder = random.Random(1), pathlib.Path(enter(tempfile.TemporaryDirectory()))
    vocabulary = ["".join(dice.choices("bdfgklmnprstaeiou", k=7)) for _ in range(3000)]
    weights = [1 / (rank + 10) for rank in range(len(vocabulary))]
    members = [Scripted(folder, f"s{m}", [
        tool(f"{words(2).replace(' ', '_')}_{n}", description=words(25), inputSchema={
            "type": "object", "properties": {words(1): {"type": "string", "description": words(8)}
                                             for _ in range(3)}})
        for n in range(40)]) for m in range(50)]
    ours = enter(relay_of({member.path.name: member.entry() for member in members},
                          {"hubs": {"find": {"search": True}}}))
    lister, searcher = Asker(ours), Asker(ours, base="/find")
    wait_until(lambda: len(lister.names()) == 2000, "all members have listed")

    search = partial(
        timed, searcher, "tools/call", lambda: {"name": "search_tools", "arguments": {
            "query": words(5)}}, lambda result: len(result["structuredContent"]["tools"]) == 5)
    print(f"The first search, which makes the index, in ms: {number(search()['ms'])}")
    for work, most, run in (
            ("A list of 2,000 tools from 50 members in ms", 50, partial(
                timed, lister, "tools/list", dict, lambda result: len(result["tools"]) == 2000)),
            ("A search among them in ms", 5, search)):
        report.add(work, Turns(20 * options.rounds, {OURS: run}).show(work, "ms")[OURS], "", None,
                   at_most=most)

"""One URL for all servers, beside npm's mcp-hub."""
import contextlib
import json
import pathlib
import random
import selectors
import socket
import statistics
import tempfile
import time
from functools import partial

import loads
from bridges import HERE, OURS, mcp_hub, relay_of
from harness.client import encode, initialize, logins, notification, request, tool_call
from harness.relay import title
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO, wait_until
from report import Turns, number

PEER = "mcp-hub"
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
    assert session.post(initialize("2024-11-05")).status == 202 and session.stream.next_data()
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
    # The first client with this revision has them started once more.
    wait_until(lambda: len({name.split("__")[0] for name in connect_and_list(
        ours.user(PEOPLE[0]), "sse", "/sse")[1]}) == len(servers), "all servers have listed")
    connect_and_list(ours.user(PEOPLE[0]), "streamable", "/mcp")
    wait_until(lambda: count_processes(ours) == 0, "they have stopped")

    peer = enter(mcp_hub(servers))
    turns = Turns(options.rounds, {
        OURS: partial(everyone_connects, ours, "streamable", "/mcp", servers),
        f"{OURS}, HTTP+SSE": partial(everyone_connects, ours, "sse", "/sse", servers),
        PEER: partial(everyone_connects, peer, "sse", "/mcp", servers)})
    turns.show("Tools", "tools")
    for work, key, most in (("Connecting to 12 servers and listing in ms, the median of 25 people", "ms", 20),
                            ("The same, the slowest of them", "worst", 20),
                            ("Server processes after that", "processes", 0)):
        figures = turns.show(work, key)
        report.add(work, figures[OURS], f"{number(figures[PEER])}, {PEER}", None, at_most=most)


class SseCaller:
    """One call at a time on a session of HTTP+SSE, which wrk cannot do."""

    def __init__(self, web, path):
        session = open_sse(web, path)
        self.stream = session.stream.response.fp.raw
        self.posts = socket.create_connection((web.host, web.port))
        self.posts.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.head = (f"POST {session.path} HTTP/1.1\r\nHost: localhost\r\n"
                     "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s").encode()
        self.body = encode(tool_call(0, "a__echo", message="call-0")).replace(b"0", b"%d").replace(
            b"2.%d", b"2.0")
        self.n_calls = self.n_awaited = 0

    def call(self):
        self.n_calls += 1
        body = self.body % (self.n_calls, self.n_calls)
        self.posts.sendall(self.head % (len(body), body))
        self.n_awaited = 2

    def read_status(self):
        data = self.posts.recv(4096)
        assert data and (not data.startswith(b"HTTP") or data.startswith(b"HTTP/1.1 202")), data
        self.n_awaited -= data.startswith(b"HTTP")

    def read_event(self):
        data = self.stream.read(4096)
        assert b"result" not in data or b'"text":"call-%d"' % self.n_calls in data, data
        self.n_awaited -= b"result" in data


def sse_calls(web, path, seconds):
    with contextlib.ExitStack() as stack:
        ready = stack.enter_context(selectors.DefaultSelector())
        callers = [SseCaller(web, path) for _ in range(32)]
        stack.callback(web.hang_up)
        began = time.perf_counter()
        for caller in callers:
            stack.callback(lambda caller=caller: caller.posts.close())
            ready.register(caller.posts, selectors.EVENT_READ, (caller, caller.read_status))
            ready.register(caller.stream, selectors.EVENT_READ, (caller, caller.read_event))
            caller.call()
        while (elapsed := time.perf_counter() - began) < seconds:
            for key, _ in ready.select(1):
                caller, read = key.data
                read()
                if caller.n_awaited == 0:
                    caller.call()
        return {"rate": sum(caller.n_calls - 1 for caller in callers) / elapsed}


def hub_calls(report, enter, options):
    servers = {name: {"command": DEMO, "args": []} for name in "ab"}
    ours, peer = enter(relay_of(servers)), enter(mcp_hub(servers))
    shared = enter(relay_of({name: {**entry, "scope": "shared"} for name, entry in servers.items()}))
    ways = {"direct": ("/a/mcp", "echo"), "hub": ("/mcp", "a__echo")}

    for work, make_clients in (("32 sessions", lambda path: loads.open_sessions(ours, 32, path)),
                               ("32 stateless clients", lambda _: loads.without_sessions(ours, 32))):
        work = f"Small calls a second through the hub, {work}"
        rates = Turns(3 * options.rounds, {
            name: partial(loads.small_calls, make_clients(path), options.seconds, None, path, tool)
            for name, (path, tool) in ways.items()}).show(work, "rate")
        report.against(work, rates["hub"], {"direct": rates["direct"]}, 0.7)

    work = "Small calls a second through the hub, HTTP+SSE"
    rates = Turns(3 * options.rounds, {
        OURS: partial(sse_calls, shared, "/sse", options.seconds),
        PEER: partial(sse_calls, peer, "/mcp", options.seconds)}).show(work, "rate")
    report.against(work, rates[OURS], {PEER: rates[PEER]}, 5)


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

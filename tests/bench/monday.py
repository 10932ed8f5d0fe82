"""Monday morning: everybody's client connects to the hub and lists its tools."""
import asyncio
import contextlib
import gc
import json
import statistics
import time

from bridges import HERE, OURS, mcp_hub, relay_of
from harness.client import encode, initialize, notification, request
from harness.crowd import names, with_own_keys
from harness.scripted import Asker
from harness.system import DEMO, MIB, wait_until
from loads import VERSION
from report import number

PEOPLE, SERVERS, SECONDS, PATIENCE = 1000, 50, 10, 60
EVERYTHING = str(HERE.parent / "interop/node_modules/.bin/mcp-server-everything")
HELLO, READY, LIST = (encode(message) for message in (
    initialize(VERSION), notification("notifications/initialized"), request(1, "tools/list")))


class Connection:
    """Just enough HTTP, since a client from a library would use up the CPU that is measured."""

    async def open(self, port, user):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port, limit=64 * MIB)
        self.headers = (f"Host: 127.0.0.1:{port}\r\nAuthorization: Bearer secret-of-{user}\r\n"
                        "Accept: application/json, text/event-stream\r\n"
                        "Content-Type: application/json\r\n")
        return self

    async def send(self, method, path, body=b""):
        self.writer.write(f"{method} {path} HTTP/1.1\r\n{self.headers}"
                          f"Content-Length: {len(body)}\r\n\r\n".encode() + body)
        status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
        assert status.split()[1] in ("200", "202"), status
        return dict(line.split(": ", 1) for line in lines if line)

    async def chunk(self):
        return (await self.reader.readexactly(int(await self.reader.readline(), 16) + 2))[:-2]

    async def post(self, path, message):
        head, chunks = await self.send("POST", path, message), []
        if "mcp-session-id" in head and "Mcp-Session-Id" not in self.headers:
            self.headers += f"Mcp-Session-Id: {head['mcp-session-id']}\r\n"
        if "content-length" in head:
            return await self.reader.readexactly(int(head["content-length"]))
        while chunk := await self.chunk():
            chunks.append(chunk)
        return data_of(b"".join(chunks))

    async def event(self):
        chunks = [await self.chunk()]
        while not chunks[-1].endswith(b"\n\n"):
            chunks.append(await self.chunk())
        return data_of(b"".join(chunks))


def data_of(body):
    return body if body.startswith(b"{") else body.rpartition(b"\ndata: ")[2].partition(b"\n")[0]


async def connect_streamable(port, user, connections, listens):
    connections.append(c := await Connection().open(port, user))
    await c.post("/mcp", HELLO)
    await c.post("/mcp", READY)
    tools = await c.post("/mcp", LIST)
    if listens:
        await c.send("GET", "/mcp")
    else:
        c.writer.close()
    return tools


async def connect_sse(port, user, connections, listens):
    stream, posts = [await Connection().open(port, user) for _ in range(2)]
    connections += stream, posts
    await stream.send("GET", "/mcp")
    path = (await stream.event()).decode()
    await posts.post(path, HELLO)
    await stream.event()
    await posts.post(path, READY)
    await posts.post(path, LIST)
    return await stream.event()


async def morning(bridge, connect, people, servers, listens):
    """Each is timed from when they were due, so a bridge that falls behind cannot hide it."""
    async def arrive(n, user):
        due = began + n * SECONDS / len(people)
        await asyncio.sleep(due - time.perf_counter())
        try:
            tools = await asyncio.wait_for(connect(bridge.port, user, connections, listens),
                                           PATIENCE)
        except (OSError, AssertionError, asyncio.IncompleteReadError):
            tools = b"{}"
        return (time.perf_counter() - due) * 1000, lists.setdefault(len(tools), tools) == tools \
            and len(tools)

    def is_whole(text):
        tools = json.loads(text).get("result", {}).get("tools", [])
        return {tool["name"].partition("__")[0] for tool in tools} == set(servers)

    began, cpu, connections, lists = time.perf_counter() + 0.5, bridge.cpu(), [], {}
    times, sizes = zip(*await asyncio.gather(*map(arrive, range(len(people)), people)))
    figures = {"p50": statistics.median(times), "p99": statistics.quantiles(times, n=100)[98],
               "cpu": bridge.cpu() - cpu, "pss": bridge.memory() / MIB}
    for connection in connections:
        connection.writer.close()
    whole = {size for size, text in lists.items() if is_whole(text)}
    return {**figures, "short": sum(size not in whole for size in sizes)}


def entries(command, count):
    return {f"s{n}": {"command": command, "args": []} for n in range(count)}


def our_morning(servers, n_people, listens):
    people = names(n_people)
    with relay_of(servers, with_own_keys(people), sandbox=True) as ours:
        # As on Friday: the first client of a kind has each server started once.
        first = Asker(ours.user(people[0]), version=VERSION)
        wait_until(lambda: len({name.split("__")[0] for name in first.names()}) == len(servers),
                   "all servers have listed", 600)
        wait_until(lambda: not ours.part("mcp-relay-pool").children(), "they have stopped", 600)
        return asyncio.run(morning(ours, connect_streamable, people, servers, listens))


def show(name, figures):
    print(f"| {name} | {' | '.join(number(value) for value in figures.values())} |", flush=True)
    return figures


def monday(report, enter, options):
    # Its pauses, with ten thousand tasks, would be counted against the bridge.
    gc.disable()
    enter(contextlib.ExitStack()).callback(gc.enable)
    print("| | p50 in ms | p99 in ms | CPU in s | PSS in MiB | Lists that are not whole |")
    real = entries(EVERYTHING, SERVERS)
    ours = show(OURS, our_morning(real, PEOPLE, listens=True))
    with mcp_hub(real) as peer:
        theirs = show("mcp-hub", asyncio.run(morning(peer, connect_sse, names(PEOPLE), real, True)))
    for work, key, most in ("p99 in ms", "p99", 250), ("PSS in MiB", "pss", 200), (
            "lists that are not whole", "short", 0):
        report.add(f"Monday morning, {work}", ours[key], f"{number(theirs[key])}, mcp-hub", None,
                   at_most=most)

    usual, *grown = (
        (name, show(name, our_morning(entries(DEMO, servers), people, listens=False)))
        for name, people, servers in (("demo servers", PEOPLE, SERVERS),
                                      ("ten times the people", 10 * PEOPLE, SERVERS),
                                      ("ten times the servers", PEOPLE, 10 * SERVERS)))
    for name, figures in grown:
        report.add(f"With {name}, lists that are not whole", figures["short"], "", None, at_most=0)
        for work, key in ("p99 in ms", "p99"), ("CPU in s", "cpu"), ("PSS in MiB", "pss"):
            report.add(f"With {name}, {work}", figures[key], number(usual[1][key]),
                       figures[key] / usual[1][key], at_most=10)

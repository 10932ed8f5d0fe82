"""The kinds of work. Each checks every answer, and returns its figures by name."""
import contextlib
import json
import os
import re
import socket
import subprocess
import threading
import time
import types

from bridges import HERE
from bulk_server import text_of_size
from harness.client import Session, encode, initialize, notification, request, text_of, tool_call
from harness.system import DEADLINE, MIB, in_background

BULK = str(HERE / "bulk_server.py")
VERSION = "2025-06-18"
PING = request(1, "ping")
PROGRESS_STEPS = 50_000


def open_sessions(web, count, path="/mcp"):
    sessions = [Session(web, path, web.post(path, initialize(VERSION))) for _ in range(count)]
    for session in sessions:
        assert session.post(notification("notifications/initialized")).body is not None
    return sessions


def without_sessions(web, count, id="stateless"):
    return [types.SimpleNamespace(web=web, id=id)] * count


def small_calls(sessions, seconds, bridge=None, path="/mcp", tool="echo"):
    web = sessions[0].web
    bridge = bridge or web
    login = [f"-H{name}: {value}" for name, value in web.always.items()]
    before = bridge.cpu()
    figures = json.loads(subprocess.check_output(
        ["wrk", *login, "-t1", f"-c{len(sessions)}", f"-d{seconds}s", "--timeout", "30s", "-s",
         HERE / "calls.lua", web.url + path, "--", *(session.id for session in sessions)],
        env={**os.environ, "TOOL": tool},
    ).splitlines()[-1])
    assert figures["answered"] and not figures["failed"], f"{figures['failed']} wrong answers"
    return {**figures, "cpu": (bridge.cpu() - before) * 1e6 / figures["answered"]}


def last_message(exchange):
    body = exchange.body
    if exchange.is_stream:
        body = body.rpartition(b"data: ")[2].partition(b"\n")[0]
    return json.loads(body)


def timed_result(fetch, mib):
    began = time.perf_counter()
    reply = fetch(tool_call(1, "text", size=mib * MIB))
    elapsed = time.perf_counter() - began
    assert text_of(reply) == text_of_size(mib * MIB)
    return {"ms": elapsed * 1000}


def large_result(session, mib):
    return timed_result(lambda call: last_message(session.post(call)), mib)


@contextlib.contextmanager
def piped():
    """Gives large_result() with no bridge."""
    def fetch(call):
        server.stdin.write(encode(call) + b"\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())

    with subprocess.Popen(
        [BULK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=MIB
    ) as server:
        yield lambda mib: timed_result(fetch, mib)


def small_beside_large(small, large, seconds):
    def move():
        while not done.is_set():
            large_result(large, 10)

    done = threading.Event()
    moving = in_background(move)
    try:
        return small_calls([small], seconds)
    finally:
        done.set()
        moving.result()


def progress(session):
    began = time.perf_counter()
    body = session.post(tool_call(1, "progress", token="t", steps=PROGRESS_STEPS)).body
    elapsed = time.perf_counter() - began
    steps = list(map(int, re.findall(rb'"progress":(\d+)', body)))
    assert steps == list(range(1, PROGRESS_STEPS + 1)), f"only {len(steps):,} events came"
    return {"rate": PROGRESS_STEPS / elapsed}


def launch(start):
    with start() as bridge:
        assert open_sessions(bridge, 1)[0].echo("first") == "first"
        elapsed = time.perf_counter() - bridge.launched
        return {"ms": elapsed * 1000, "pss": bridge.memory() / MIB}


def first_initialize(web):
    # A new client comes to a bridge at rest: the spare is up, and the last process is gone.
    time.sleep(1.5)
    began = time.perf_counter()
    session = Session(web, "/mcp", web.post("/mcp", initialize(VERSION)))
    elapsed = time.perf_counter() - began
    session.delete()
    return {"ms": elapsed * 1000}


def open_stream(connection, session):
    connection.sendall("GET /mcp HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n"
                       f"Mcp-Session-Id: {session.id}\r\n\r\n".encode())
    assert connection.recv(4096).startswith(b"HTTP/1.1 200")


@contextlib.contextmanager
def open_streams(web, count):
    """Gives that many sessions, each with its GET stream open."""
    with contextlib.ExitStack() as stack:
        sessions = open_sessions(web, count)
        for session in sessions:
            open_stream(stack.enter_context(
                socket.create_connection((web.host, web.port), DEADLINE)), session)
        yield sessions


def call_after_hang_up(web, count):
    """nginx is held still meanwhile, so that it hears of all of them at once."""
    with open_streams(web, count) as sessions:
        (worker := web.part("nginx: worker")).suspend()
    began = time.perf_counter()
    worker.resume()
    assert sessions[0].echo("next") == "next"
    return {"ms": (time.perf_counter() - began) * 1000}

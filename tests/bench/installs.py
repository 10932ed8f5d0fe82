"""A server that is pasted with npx, beside the same program started by hand."""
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

from bridges import HERE, Ours
from harness.client import encode, initialize, notification, text_of, tool_call
from harness.packages import NpmRegistry
from harness.scripted import Asker
from harness.system import KIB, MIB, RELAY, wait_until
from report import Turns

PACKAGE = "@modelcontextprotocol/server-everything"
PASTED = {"command": "npx", "args": ["-y", PACKAGE]}
USERS = 8


@contextlib.contextmanager
def registry():
    """On loopback, with the real packages of the interop tests. All that we start then uses it."""
    with contextlib.closing(NpmRegistry()) as npm:
        npm.mirror(HERE.parent / "interop")
        with mock.patch.dict(os.environ, npm_config_registry=npm.origin, npm_config_audit="false",
                             npm_config_userconfig=os.devnull):
            yield npm


def operate(ours, *arguments):
    return json.loads(subprocess.run([RELAY, *arguments, "--json", "--listen", str(ours.port)],
                                     capture_output=True).stdout)


def wait_until_installed(ours):
    def is_at_rest():
        pools = operate(ours, "status").get("pools", [])
        return pools and all(server["health"] == "idle" for server in pools[0]["servers"])

    wait_until(is_at_rest, "all is installed", 600)


def memory_of(processes):
    """The resident size would count the pages of Node, which all share, for each."""
    return sum(process.memory_full_info().pss for process in processes) / USERS / MIB


@contextlib.contextmanager
def run_bare(program):
    with psutil.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                      stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def call_over_pipes(process):
    """The handshake and a first call."""
    for message in (initialize(), notification("notifications/initialized"),
                    tool_call(1, "echo", message="x")):
        process.stdin.write(encode(message) + b"\n")
        process.stdin.flush()
        if "id" in message:
            reply = next(m for m in map(json.loads, process.stdout) if "id" in m)
    assert text_of(reply) == "Echo: x"


def start_bare(program):
    times, processes = [], []
    with contextlib.ExitStack() as stack:
        for _ in range(USERS):
            began = time.perf_counter()
            processes.append(process := stack.enter_context(run_bare(program)))
            call_over_pipes(process)
            times.append(time.perf_counter() - began)
        return {"ms": statistics.median(times) * 1000, "pss": memory_of(processes)}


def call_first(ours, webs, server):
    pool, times = ours.part("mcp-relay-pool"), []
    for web in webs:
        began = time.perf_counter()
        assert text_of(Asker(web, base="/" + server).call("echo", message="x")) == "Echo: x"
        times.append(time.perf_counter() - began)
    pss = memory_of(pool.children(recursive=True))
    operate(ours, "restart", server)
    wait_until_installed(ours)
    wait_until(lambda: not pool.children(), "they have stopped")
    return {"ms": statistics.median(times) * 1000, "pss": pss}


def disk_use(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * KIB


def installs(report, enter, options):
    npm, folder = enter(registry()), pathlib.Path(enter(tempfile.TemporaryDirectory()))
    # A folder that all share keeps the server from having a spare, so each start is a cold one.
    servers = {"pasted": {**PASTED, "env": {"SHARED": "${server.data}"}},
               "written": {**PASTED, "install": False, "env": npm.env,
                           "sandbox": {"network": npm.hosts}}}
    config = folder / "servers.json"
    config.write_text(json.dumps({"relay": {"auth": {}}, "mcpServers": servers}))
    ours = enter(contextlib.closing(Ours(lambda port: [
        RELAY, "run", "--config", config, "--state", folder / "state", "--listen", port])))
    wait_until_installed(ours)
    webs = [ours.bearing(operate(ours, "token", "add", f"u{n}")["token"]) for n in range(USERS)]
    [program] = folder.glob("state/.caches/default/pasted/installs/[!.]*/files/node_modules/.bin/"
                            "mcp-server-everything")
    turns = Turns(options.rounds, {"bare": partial(start_bare, program),
                                   "installed": partial(call_first, ours, webs, "pasted"),
                                   "npx as written": partial(call_first, ours, webs, "written")})
    times = turns.show("From nothing to a first call's answer, in ms", "ms")
    sizes = turns.show("PSS of a user's processes in MiB", "pss")
    report.add("A pasted entry's first call in ms", times["installed"],
               f"{times['bare']:.0f}, bare", times["installed"] / times["bare"], at_most=1.15)
    report.add("More MiB than the bare program", sizes["installed"] - sizes["bare"], "", None,
               at_most=2)
    report.add("KiB of disk for a further user",
               disk_use(folder / "state/.servers/default/pasted/users") / USERS / KIB, "", None,
               at_most=1024)
    print(f"MiB of disk for the package: {disk_use(program.parents[2]) / MIB:.0f}")

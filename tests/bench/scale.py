"""The figures that docs/reference/cluster.md works from. They have no targets."""
import contextlib
import http.client
import pathlib
import socket
import ssl
import subprocess
import tempfile
import time
import types
from functools import partial

import loads
from bridges import cpu_of, relay
from harness.client import BOTH, encode, initialize
from harness.cluster import Cluster
from harness.system import DEADLINE, DEMO, KIB, RELAY
from report import Turns, number

SESSIONS = 100_000
STREAMS = 3000


def show(what, value):
    print(f"{what}: {number(value)}", flush=True)


def many_sessions(report, enter, options):
    bridge = enter(relay(scope="shared", maxSessions=2 * SESSIONS))
    [first] = loads.open_sessions(bridge, 1)
    before, began = bridge.memory("mcp-relay-pool"), time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection(bridge.host, bridge.port)) as connection:
        for _ in range(SESSIONS):
            connection.request("POST", "/mcp", encode(initialize()), {"Accept": BOTH})
            assert b'"result"' in connection.getresponse().read()
    show("Sessions begun a second, by one client", SESSIONS / (time.perf_counter() - began))
    show(f"KiB in the pool for each of {SESSIONS:,} sessions with no stream",
         (bridge.memory("mcp-relay-pool") - before) / SESSIONS / KIB)

    subprocess.run([RELAY, "restart", "--pool", "default", "--listen", str(bridge.port)],
                   check=True, stdout=subprocess.DEVNULL)
    began = time.perf_counter()
    bridge.part("mcp-relay-pool").kill()
    subprocess.run([RELAY, "status", "--listen", str(bridge.port)], capture_output=True)
    while "result" not in first.post(loads.PING).json():
        continue
    show("Seconds from killing that pool to the next answer", time.perf_counter() - began)


def edge(report, enter, options):
    folder = pathlib.Path(enter(tempfile.TemporaryDirectory(dir="/tmp")))
    folder.chmod(0o755)
    stack = enter(contextlib.ExitStack())
    servers = {"one": {"command": DEMO, "scope": "shared"}}
    cluster = Cluster(stack, folder, servers, {"auth": "none"})
    sessions = loads.open_sessions(cluster, STREAMS)
    [worker] = cluster.nginx.children()
    nodes = [part for node in cluster.nodes.values()
             for part in (*node.relay.nginx.children(), node.relay.front, node.relay.pool)]

    cluster.url = "https://127.0.0.1:443"
    Turns(options.rounds, {
        name: partial(loads.small_calls, sessions[:32], options.seconds,
                      types.SimpleNamespace(cpu=partial(cpu_of, parts)))
        for name, parts in (("the edge, with TLS", [worker]), ("the node", nodes))
    }).show("CPU a call in µs, through an edge", "cpu")

    before = worker.memory_full_info().pss
    tls = ssl.create_default_context(cafile=cluster.certificate)
    for session in sessions:
        loads.open_stream(enter(tls.wrap_socket(
            socket.create_connection((cluster.host, 443), DEADLINE), server_hostname=cluster.host)),
            session)
    show("KiB in the edge for each stream, with TLS",
         (worker.memory_full_info().pss - before) / STREAMS / KIB)

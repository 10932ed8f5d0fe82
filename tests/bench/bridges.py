"""Starts what is measured. Each is a Web, with the processes that count as the bridge."""
import contextlib
import json
import os
import pathlib
import signal
import socket
import subprocess
import tempfile
import time

import psutil

from harness.client import Web
from harness.relay import title
from harness.system import BUILD, DEADLINE, DEMO, RELAY, wait_until

HERE = pathlib.Path(__file__).resolve().parent
OURS = "mcp-relay"
PEERS = {
    "mcp-proxy": lambda server: ["--no-eventStore", "--", server],
    "supergateway": lambda server: ["--stdio", server, "--outputTransport", "streamableHttp",
                                    "--stateful", "--logLevel", "none"],
}


def cpu_of(processes):
    """In seconds, from the scheduler's own count."""
    return sum(int(path.read_text().split()[0]) for process in processes
               for path in pathlib.Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


class Bridge(Web):
    def __init__(self, command_for_port):
        with socket.create_server(("127.0.0.1", 0)) as free:
            super().__init__(*free.getsockname())
        self.launched = time.perf_counter()
        self.process = psutil.Popen(command_for_port(str(self.port)), stdin=subprocess.PIPE,
                                    stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not self.is_listening():
            assert time.perf_counter() < self.launched + DEADLINE, "it does not listen"
            time.sleep(0.001)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def parts(self):
        return [self.process]

    def cpu(self):
        return cpu_of(self.parts())

    def memory(self, *names):
        return sum(part.memory_full_info().pss for part in self.parts()
                   if not names or any(name in title(part) for name in names))

    def close(self):
        self.hang_up()
        for member in [self.process, *self.process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()


class Ours(Bridge):
    def parts(self):
        """All but the keepers and the servers."""
        children = self.process.children()
        workers = [w for child in children if "nginx" in title(child) for w in child.children()]
        return [self.process, *children, *workers]

    def part(self, name):
        return next(part for part in self.parts() if name in title(part))

    def close(self):
        self.hang_up()
        self.process.terminate()
        self.process.wait()


@contextlib.contextmanager
def relay_of(servers, settings=None, connections=None, sandbox=False, program=RELAY):
    # `run` gives nginx as many connections as there may be descriptors, up to 20,000.
    limit = ["prlimit", f"--nofile={connections}"] if connections else []
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"defaults": {"sandbox": sandbox}, "mcpServers": servers,
                   "relay": settings or {}}, file)
        file.flush()
        command = [*limit, program, "run", "--config", file.name, "--listen"]
        with contextlib.closing(Ours(lambda port: [*command, port])) as ours:
            yield ours


def relay(server=DEMO, settings=None, others=None, connections=None, **entry):
    return relay_of({"one": {"command": server, **entry}, **(others or {})},
                    {"defaultServer": "one", **(settings or {})}, connections)


def start(name, server=DEMO):
    if name == OURS:
        return relay(server)
    return contextlib.closing(Bridge(
        lambda port: [HERE / "node_modules/.bin" / name, "--port", port, *PEERS[name](server)]))


@contextlib.contextmanager
def mcp_hub(servers):
    """Its clients connect to /mcp, with HTTP+SSE."""
    with tempfile.TemporaryDirectory() as home:
        config = pathlib.Path(home, "servers.json")
        config.write_text(json.dumps({"mcpServers": servers}))
        command = ["env", f"HOME={home}", HERE / "node_modules/.bin/mcp-hub", "--config", config]
        with contextlib.closing(Bridge(lambda port: [*command, "--port", port])) as peer:
            wait_until(lambda: json.loads(peer.get("/api/health").body).get("state") == "ready",
                       "mcp-hub has started its servers", 300)
            yield peer


@contextlib.contextmanager
def floor():
    """The relay's own nginx, with another program on the front's socket."""
    with relay() as web, socket.socket(socket.AF_UNIX) as listening:
        assert web.get("/healthz", {"Connection": "close"}).body == b"ok"
        front = web.part("mcp-relay-fcgi")
        path = (
            pathlib.Path(front.cmdline()[front.cmdline().index("--pools") + 1]).parent / "fcgi.sock"
        )
        path.unlink()
        listening.bind(str(path))
        listening.listen(1024)
        os.chmod(path, 0o666)
        # nginx has kept a connection to it.
        front.send_signal(signal.SIGKILL)
        responder = psutil.Popen([BUILD / "bench-floor"], stdin=listening)
        parts = [web.part("nginx: worker"), responder]
        web.parts = lambda: parts
        try:
            yield web
        finally:
            responder.kill()
            responder.wait()

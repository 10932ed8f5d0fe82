"""Lets a test play the server, line by line, so that it can misbehave at the very moment."""
import json
import os
import pathlib
import select
import socket
import sys

from .client import META, Session, encode, initialize, notification, request, result
from .system import DEADLINE, wait_for_exit


class Puppet:
    """One server process that the relay has started."""

    def __init__(self, control):
        self.control = control
        pid, (self.stdin, self.stdout, self.stderr), _, _ = socket.recv_fds(control, 16, 3)
        self.pid = int(pid)
        self.unread = bytearray()
        os.set_blocking(self.stdout, False)
        os.set_blocking(self.stderr, False)

    def read_line(self):
        """None at the end of the input."""
        start = 0
        while (end := self.unread.find(b"\n", start)) < 0:
            start = len(self.unread)
            assert select.select([self.stdin], [], [], DEADLINE)[0], "the server got nothing"
            if not (data := os.read(self.stdin, 1 << 16)):
                return None
            self.unread += data
        line = bytes(self.unread[:end])
        del self.unread[:end + 1]
        return line

    def read(self):
        line = self.read_line()
        return line and json.loads(line)

    def write_until_blocked(self, data, patience, descriptor=None):
        """Returns how much was written before the pipe stayed full for `patience` seconds."""
        descriptor = descriptor or self.stdout
        rest = memoryview(data)
        while rest and select.select([], [descriptor], [], patience)[1]:
            rest = rest[os.write(descriptor, rest):]
        return len(data) - len(rest)

    def write(self, data, descriptor=None):
        assert self.write_until_blocked(data, DEADLINE, descriptor) == len(data)

    def send(self, *messages):
        self.write(b"".join(encode(message) + b"\n" for message in messages))

    def answer(self, value=None):
        """Answers the next request, and returns that."""
        request = self.read()
        self.send(result(request["id"], {} if value is None else value))
        return request

    def refuse(self, code=-32601, **more):
        """Answers the next request with an error, and returns that request."""
        asked = self.read()
        self.send(
            {"jsonrpc": "2.0", "id": asked["id"], "error": {"code": code, "message": "no", **more}}
        )
        return asked

    def answer_initialize(self, version=None, capabilities=None):
        request = self.read()
        assert request["method"] == "initialize"
        self.send(result(request["id"], {
            "protocolVersion": version or request["params"]["protocolVersion"],
            "capabilities": capabilities or {},
            "serverInfo": {"name": "puppet", "version": "1"},
        }))
        return request

    def be_discovered(self, capabilities=None):
        asked = self.answer(
            {
                "resultType": "complete",
                "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities or {},
                "_meta": {META + "serverInfo": {"name": "puppet", "version": "1"}},
            }
        )
        assert asked["method"] == "server/discover"
        return self

    def be_revived(self):
        """Goes through a handshake that the relay makes."""
        self.handshake = self.answer_initialize()["params"]
        assert self.read()["method"] == "notifications/initialized"
        return self

    def be_of_era(self, modern):
        """Goes through the handshake, whichever the relay tries first."""
        line = self.read_line()
        self.unread[:0] = line + b"\n"
        if (json.loads(line)["method"] == "server/discover") != modern:
            self.refuse()
        return self.be_discovered() if modern else self.be_revived()

    def sync(self):
        """Returns once the pool has read all that was written. It refuses this by itself."""
        self.send(request("sync", "roots/list"))
        assert self.read()["id"] == "sync"

    def exit(self, status):
        self.control.send(str(status).encode())
        wait_for_exit(self.pid)

    def close(self, *names):
        for name in names:
            if (descriptor := getattr(self, name)) is not None:
                os.close(descriptor)
                setattr(self, name, None)


class Stage:
    """Where the puppets of one test report."""

    def __init__(self, folder):
        self.path = str(folder / "stage")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(self.path)
        self.socket.listen(64)
        self.socket.settimeout(DEADLINE)
        self.puppets = []

    def server(self, **settings):
        """An entry for mcpServers. Unless it is made lazy, the test plays every handshake."""
        script = pathlib.Path(__file__).with_name("puppet_process.py")
        return {"command": sys.executable, "args": ["-IS", str(script), self.path],
                "lazy": False, "sandbox": False, **settings}

    def accept(self):
        self.puppets.append(Puppet(self.socket.accept()[0]))
        return self.puppets[-1]

    def has_newcomer(self):
        return bool(select.select([self.socket], [], [], 0)[0])

    def connect(self, web, transport="streamable", prefix="", version=None):
        """Goes through the handshake, and returns both of its ends."""
        if transport == "sse":
            session = web.sse(prefix + "/sse")
            session.begin(initialize("2024-11-05"))
            (server := self.accept()).answer_initialize(version)
            assert session.stream.next_message()["id"] == "init"
        else:
            initializing = web.post(prefix + "/mcp", initialize())
            (server := self.accept()).answer_initialize(version)
            session = Session(web, prefix + "/mcp", initializing)

        assert session.post(notification("notifications/initialized")).status == 202
        assert server.read()["method"] == "notifications/initialized"
        return session, server

    def close(self):
        self.socket.close()
        for puppet in self.puppets:
            puppet.close("stdin", "stdout", "stderr")
            puppet.control.close()

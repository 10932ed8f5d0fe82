"""`mcp-relay connect` beside npm's mcp-remote, each in front of the same relay and demo server."""
import contextlib
import json
import os
import subprocess
import tempfile
import time
from functools import partial

import psutil

from bridges import HERE, OURS, relay
from harness.client import encode, initialize, notification, text_of, tool_call
from harness.system import MIB, RELAY
from report import Turns

PEER = "mcp-remote"
COMMANDS = {OURS: lambda url: [RELAY, "connect", url],
            PEER: lambda url: [HERE / "node_modules/.bin/mcp-remote", url, "--silent"]}


class Client:
    def __init__(self, name, url, home):
        self.launched = time.perf_counter()
        self.process = psutil.Popen(COMMANDS[name](url), env={**os.environ, "HOME": home},
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=MIB)
        self.send(initialize())
        assert "result" in self.next_reply()
        self.send(notification("notifications/initialized"))

    def send(self, message):
        self.process.stdin.write(encode(message) + b"\n")
        self.process.stdin.flush()

    def next_reply(self):
        while "method" in (message := json.loads(self.process.stdout.readline())):
            continue
        return message

    def calls(self, at_once, seconds):
        began, sent, answered = time.perf_counter(), 0, 0
        end = began + seconds
        while sent == 0 or answered < sent:
            while sent == 0 or (sent - answered < at_once and time.perf_counter() < end):
                self.send(tool_call(sent := sent + 1, "echo", message=str(sent)))
            reply = self.next_reply()
            assert text_of(reply) == str(reply["id"]), reply
            answered += 1
        return {"rate": answered / (time.perf_counter() - began)}

    def memory(self):
        return sum(part.memory_full_info().pss
                   for part in [self.process, *self.process.children(recursive=True)]) / MIB

    def close(self):
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()


def launch(*arguments):
    with contextlib.closing(Client(*arguments)) as client:
        client.calls(1, 0)
        return {"ms": (time.perf_counter() - client.launched) * 1000, "pss": client.memory()}


def connect(report, enter, options):
    def compare(work, figures, times, lower_is_better=False):
        report.against(work, figures[OURS], {PEER: figures[PEER]}, times, lower_is_better)

    url, home = enter(relay(scope="shared")).url + "/mcp", enter(tempfile.TemporaryDirectory())
    launches = Turns(3 * options.rounds,
                     {name: partial(launch, name, url, home) for name in COMMANDS})
    for work, key in (("connect: launch to the first result in ms", "ms"),
                      ("connect: PSS in MiB", "pss")):
        compare(work, launches.show(work, key), 10, True)

    clients = {name: enter(contextlib.closing(Client(name, url, home))) for name in COMMANDS}
    for at_once in 1, 32:
        work = f"connect: calls a second, {at_once} at a time"
        compare(work, Turns(3 * options.rounds, {
            name: partial(client.calls, at_once, options.seconds)
            for name, client in clients.items()}).show(work, "rate"), 3)
    compare("connect: PSS in MiB after the calls",
            {name: client.memory() for name, client in clients.items()}, 10, True)

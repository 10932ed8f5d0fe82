"""`mcp-relay connect`, and a client of either era on its pipes."""
import json
import os
import queue
import subprocess

from .client import META, Stateless, encode, initialize, notification, request, text_of
from .system import DEADLINE, RELAY, Lines, in_background

# Each hop is on loopback, whatever the machine's own settings are.
NO_PROXY = {name: value for name, value in os.environ.items()
            if not name.lower().endswith("_proxy")}


class Connect:
    def __init__(self, url, *options, env=None, reads=True):
        self.process = subprocess.Popen(
            [RELAY, "connect", url, *map(str, options)], env={**NO_PROXY, **(env or {})},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.log, self.lines = Lines(self.process.stderr), queue.Queue()
        self.meta, self.last_id, self.others = None, 0, []
        if reads:
            self.start_reading()

    def start_reading(self):
        def read():
            with self.process.stdout:
                for line in self.process.stdout:
                    self.lines.put(line)
            self.lines.put(b"null")

        in_background(read)

    def write(self, message):
        self.process.stdin.write(encode(message) + b"\n")
        self.process.stdin.flush()

    def next_message(self):
        assert (message := json.loads(self.lines.get(timeout=DEADLINE))), self.log.text
        return message

    def greet(self, era="legacy", capabilities=None):
        """Returns the reply to the handshake."""
        if era == "modern":
            info = {META + "clientInfo": {"name": "test", "version": "1"}}
            self.meta = Stateless(None, None, capabilities or {}).meta(**info)
            return self.ask("server/discover")
        reply = self.ask("initialize", initialize(capabilities=capabilities)["params"])
        if "result" in reply:
            self.write(notification("notifications/initialized"))
        return reply

    def begin(self, method, params=None):
        self.last_id += 1
        if self.meta:
            params = {**(params or {}), "_meta": {**self.meta, **(params or {}).get("_meta", {})}}
        self.write(request(self.last_id, method, params))
        return self.last_id

    def next_reply(self):
        """What comes before it is added to `self.others`."""
        while "method" in (message := self.next_message()):
            self.others.append(message)
        return message

    def ask(self, method, params=None):
        id = self.begin(method, params)
        assert (reply := self.next_reply())["id"] == id, reply
        return reply

    def call(self, name="echo", **arguments):
        return self.ask("tools/call", {"name": name, "arguments": arguments})

    def echo(self, text):
        assert "result" in (reply := self.call(text=text)), reply
        return text_of(reply)

    def error(self, **arguments):
        """The message of the error that a call gets."""
        return self.call(**arguments)["error"]["message"]

    def close(self):
        """Returns the exit status."""
        if not self.process.stdin.closed:
            self.process.stdin.close()
        try:
            return self.process.wait(DEADLINE)
        finally:
            self.process.kill()
            assert "Sanitizer" not in self.log.wait_for_end(), self.log.text

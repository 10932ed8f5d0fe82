"""Servers that answer by themselves, with lists that a test chooses and can change."""
import json
import pathlib
import sys

import psutil

from .client import Session, initialize, notification, request, text_of
from .system import DEADLINE, in_background, wait_until


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


class Scripted:
    """
    The script has its "tools", "prompts", "resources" and "resourceTemplates", in which $VAR is
    replaced, and an item that "needs" a capability is listed only to clients who have it. It may
    also have "instructions", more "capabilities", "answers" by method, a "pageSize", cursors that
    run in "loops", methods that it "ignores", and a "gate": a file that it waits for at its start.
    It may be "modern", or one that "fails" to start, or that "refuses" methods with a message each.
    """

    def __init__(self, folder, name, tools=None, **script):
        self.path, self.script = folder / name, {}
        self.change(tools, **script)

    def change(self, tools=None, **script):
        """For the processes that start from now on. A tool may be given by its name alone."""
        if tools is not None:
            script["tools"] = [tool(t) if isinstance(t, str) else t for t in tools]
        self.script.update(script)
        self.path.write_text(json.dumps(self.script))

    def entry(self, **settings):
        program = pathlib.Path(__file__).with_name("scripted_process.py")
        return {"command": sys.executable, "args": ["-IS", str(program), str(self.path)],
                "sandbox": False, **settings}

    def _lines(self, suffix):
        path = self.path.with_name(self.path.name + suffix)
        return path.read_text().split("\n")[:-1] if path.exists() else []

    @property
    def starts(self):
        return len(self._lines(".starts"))

    def all_heard(self):
        return list(map(json.loads, self._lines(".heard")))

    def heard(self, method=None):
        """With no method, the responses."""
        return [m for m in self.all_heard() if m.get("method") == method]


class Asker:
    """A client of any transport, for tests that are not about the transport."""

    def __init__(self, web, transport="streamable", base="", capabilities=None,
                 version="2025-11-25"):
        self.transport, self.news, self.last_id = transport, None, 0
        hello = initialize(version, capabilities)
        if transport == "stateless":
            self.client = web.stateless(base + "/mcp", capabilities)
            self.greeting = self.result("server/discover")
            return
        if transport == "sse":
            self.client = web.sse(base + "/sse")
            self.news = self.client.stream
            self.greeting = self.client.begin(hello).next_message()["result"]
        else:
            self.client = Session(web, base + "/mcp", web.post(base + "/mcp", hello))
            self.greeting = self.client.greeting
        assert self.client.post(notification("notifications/initialized")).status == 202

    def begin(self, method, params=None):
        """Sends a request, and returns where its messages will arrive."""
        self.last_id += 1
        if self.transport != "stateless":
            return self.client.begin(request(self.last_id, method, params))
        meta = self.client.meta(**(params or {}).get("_meta", {}))
        return self.client.ask(method, {**(params or {}), "_meta": meta}, self.last_id)

    def finish(self, stream):
        """Returns the reply. What comes before it is in `self.others`."""
        if self.transport != "sse":
            *self.others, reply = stream.messages()
            return reply
        self.others = []
        while "method" in (message := stream.next_message()):
            self.others.append(message)
        return message

    def ask(self, method, params=None):
        return self.finish(self.begin(method, params))

    def result(self, method, params=None):
        assert "result" in (reply := self.ask(method, params)), reply
        return reply["result"]

    def names(self, kind="tools"):
        return [item["name"] for item in self.result(kind + "/list")[kind]]

    def call(self, name, /, **arguments):
        return self.ask("tools/call", {"name": name, "arguments": arguments})

    def report(self, name, /, **arguments):
        """What a scripted server says of the call."""
        assert "result" in (reply := self.call(name, **arguments)), reply
        return json.loads(text_of(reply))

    def listen(self, **more):
        """Opens the stream on which list changes come."""
        if self.transport == "stateless":
            lists = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}
            self.news = self.client.ask("subscriptions/listen",
                                        {"notifications": {**lists, **more}}, "listen")
            self.granted = self.news.next_message()["params"]["notifications"]
        elif self.transport != "sse":
            self.news = self.client.listen()
        return self

    def await_news(self, method):
        """On HTTP+SSE it may have come before the last reply."""
        earlier = self.others if self.transport == "sse" else []
        while (message := earlier.pop(0) if earlier else self.news.next_message())["method"] \
                != "notifications/" + method:
            continue
        return message

    others = []


def meet_members(stage, web, count, transport="streamable", modern=False, capabilities=None):
    """A hub's client, and the members that the test plays for it, by their variable NAME."""
    greeting = in_background(Asker, web, transport, "", capabilities)
    members = [stage.accept().be_of_era(modern) for _ in range(count)]
    for member in members if modern and transport == "stateless" else ():
        member.be_discovered()
    return greeting.result(DEADLINE), *sorted(
        members, key=lambda member: psutil.Process(member.pid).environ().get("NAME"))


def servers_of(relay):
    return {server["name"]: server for pool in relay.ask("status")["pools"]
            for server in pool["servers"]}


def wait_until_at_rest(relay, *learned):
    """Returns once each of these has been started, and no process is left."""
    wait_until(lambda: all(server.starts for server in learned) and not relay.keepers,
               "no server runs")

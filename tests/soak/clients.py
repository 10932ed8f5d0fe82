"""A client for each transport. Each makes one call after another, and gets on after any fault."""
import asyncio
import contextlib
import json
import time
import traceback
import urllib.parse

from harness.client import META, initialize, notification, tool_call
from web import Broken, Connection

# The relay promises that a call with one of these has not run.
REFUSALS = 404, 429, 503
RETRY_PAUSE = 0.05


class Client:
    def __init__(self, checker, random, port, token, server, through_hub=False):
        self.checker, self.random, self.server = checker, random, server
        self.base = "/all" if through_hub else f"/{server}"
        self.tool = f"{server}__work" if through_hub else "work"
        self.posts, self.events = (Connection(port, token) for _ in range(2))
        self.calls, self.last_id, self.session = {}, 0, None
        self.event_id, self.n_served = None, 0
        # What the next call is to suffer: "cut" or "stall".
        self.mishap = None

    def __str__(self):
        return f"{type(self).__name__} for {self.tool} at {self.base}"

    async def run(self, stopping, patience):
        while not stopping.is_set():
            self.call = None
            try:
                async with asyncio.timeout(patience):
                    await self._turn()
            except TimeoutError as error:
                self.checker.violate("hang", self._describe_hang(error, patience))
                self.session = None
        self.posts.close()
        self.events.close()

    def _describe_hang(self, error, patience):
        """With the time as the relay's log has it."""
        frames = traceback.extract_tb(error.__context__.__traceback__)
        began = time.strftime("%TZ", time.gmtime(time.time() - patience))
        call = self.call and f"call {self.call.n} after {self.call.progress} steps"
        return f"{self}, {call}, since {began}, in {' > '.join(f.name for f in frames)}"

    async def _turn(self):
        if not self.session:
            self.calls.clear()
            with contextlib.suppress(Broken):
                await self.begin_session()
        if self.session:
            await self.make_call(self._next_request())
            self.n_served += self.call.n in self.checker.answered
        if not (self.call and self.call.is_answered):
            await asyncio.sleep(RETRY_PAUSE)
        elif self.random.random() < 0.001:
            await self.end_session()

    def _next_request(self):
        self.suffering, self.mishap = self.mishap, None
        if self.suffering == "stall":
            steps, size, pause = 200, 50_000, 0
        elif self.suffering == "cut" or self.random.random() < 0.02:
            steps, size, pause = self.random.randint(5, 30), 100, 0.005
        else:
            steps, size, pause = self.random.choice((0, 0, 0, 2)), 0, 0
        if steps > 4 and self.random.random() < 0.3:
            self.suffering = self.suffering or "cut"

        self.last_id += 1
        self.call = self.calls[self.last_id] = self.checker.new_call(steps)
        self.calls.pop(self.last_id - 1000, None)
        return tool_call(self.last_id, self.tool, self.last_id, n=self.call.n, steps=steps,
                         size=size, pause=pause)

    async def post(self, path, request, headers=None):
        """The status if it is one of success, and otherwise None."""
        try:
            status = await self.posts.request("POST", path, request, headers)
        except Broken:
            return self.checker.lose(self.call, "no response")
        if status < 300:
            return status
        if status == 404:
            self.session = None
        if status in REFUSALS:
            self.checker.refuse(self.call, f"refused with {status}")
        elif b"Connection closed" in self.posts.body:
            self.checker.outcomes["error: Connection closed"] += 1
        else:
            self.checker.lose(self.call, f"{status} {self.posts.body}")

    def take(self, message):
        self.checker.take(self.calls, message)

    async def read_until_answered(self, connection):
        """Says whether it was this client that broke the stream."""
        with contextlib.suppress(Broken):
            while not self.call.is_answered and (event := await connection.next_event()):
                self.event_id = event.get("id", self.event_id)
                if event.get("data") and event.get("event", "message") == "message":
                    self.take(json.loads(event["data"]))
                if self.suffering and self.call.progress > 1 and not self.call.is_answered:
                    if self.suffering == "stall":
                        self.suffering = None
                        await asyncio.sleep(self.random.uniform(0.5, 3))
                        continue
                    self.suffering = self.random.choice(("cut", None))
                    connection.close()
                    await asyncio.sleep(self.random.uniform(0, 0.03))
                    return True
        return False

    async def read_response(self):
        if not self.posts.is_stream:
            return self.take(json.loads(self.posts.body))
        was_cut = await self.read_until_answered(self.posts)
        with contextlib.suppress(Broken):
            self.posts.is_clean = self.call.is_answered and not await self.posts.next_event()
        return was_cut

    async def get_until_served(self, connection, path, headers):
        while True:
            with contextlib.suppress(Broken):
                if (status := await connection.request("GET", path, None, headers)) < 500:
                    return status
            await asyncio.sleep(RETRY_PAUSE)

    async def end_session(self):
        self.session = None


class Streamable(Client):
    async def begin_session(self):
        await self.posts.request("POST", self.base + "/mcp", initialize())
        if id := self.posts.headers.get("mcp-session-id"):
            self.session = {"Mcp-Session-Id": id}
            await self.posts.request("POST", self.base + "/mcp",
                                     notification("notifications/initialized"), self.session)

    async def make_call(self, request):
        path, self.event_id = self.base + "/mcp", None
        if not await self.post(path, request, self.session):
            return
        await self.read_response()
        while not self.call.is_answered and self.event_id:
            status = await self.get_until_served(
                self.posts, path, {**self.session, "Last-Event-ID": self.event_id})
            if status == 404:
                self.session = None
                self.checker.outcomes["error: its session is over"] += 1
                return
            if status != 200:
                return self.checker.violate("unanswered", f"call {self.call.n}: {status} to a GET")
            self.checker.n_resumed += 1
            await self.read_response()
        if not self.call.is_answered:
            self.checker.lose(self.call, "its stream has ended before any id")

    async def end_session(self):
        session, self.session = self.session, None
        with contextlib.suppress(Broken):
            await self.posts.request("DELETE", self.base + "/mcp", None, session)


class Sse(Client):
    async def connect(self, headers=None):
        """Says whether it is the same stream of the same session as before."""
        before, event = (self.event_id or "").split(".")[0], None
        while not event:
            await self.get_until_served(self.events, self.base + "/sse", headers)
            with contextlib.suppress(Broken):
                event = await self.events.next_event()
        url = urllib.parse.urlsplit(event["data"])
        self.session, self.event_id = f"{url.path}?{url.query}", event.get("id")
        return bool(before) and before == self.event_id.split(".")[0]

    async def begin_session(self):
        """The relay makes the handshake."""
        self.event_id = None
        await self.connect()

    async def make_call(self, request):
        if not await self.post(self.session, request):
            return
        await self.read_until_answered(self.events)
        while not self.call.is_answered:
            self.checker.n_resumed += 1
            if not await self.connect({"Last-Event-ID": self.event_id}):
                # The client can tell from the stream's new name that it need not wait.
                self.checker.outcomes["error: its stream is forgotten"] += 1
                self.session = None
                return
            await self.read_until_answered(self.events)


class Broadcast(Sse):
    """It sees every client's messages, so its ids are its calls' numbers."""

    def _next_request(self):
        self.last_id = self.checker.n_calls
        self.calls.clear()
        return super()._next_request()

    def take(self, message):
        if message.get("id", message.get("params", {}).get("progressToken")) in self.calls:
            super().take(message)

    async def make_call(self, request):
        if await self.post(self.session, request):
            await self.read_until_answered(self.events)
            if not self.call.is_answered:
                self.checker.outcomes["error: the broadcast has ended"] += 1
                self.session = None


class Stateless(Client):
    async def begin_session(self):
        self.session = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call",
                        "Mcp-Name": self.tool}

    async def make_call(self, request):
        request["params"]["_meta"].update({META + "protocolVersion": "2026-07-28",
                                           META + "clientCapabilities": {}})
        if await self.post(self.base + "/mcp", request, self.session):
            was_cut = await self.read_response()
            if not self.call.is_answered:
                self.checker.lose(self.call, "its stream has ended", was_cut)


class Bystander(Stateless):
    """It makes small calls to a server that is left alone, so each must be answered, and soon."""

    def _next_request(self):
        self.suffering = None
        self.last_id += 1
        self.call = self.checker.new_call(0)
        self.calls = {self.last_id: self.call}
        return tool_call(self.last_id, token=self.last_id, n=self.call.n, steps=0, size=0, pause=0)

    async def _turn(self):
        await super()._turn()
        self.checker.take_bystanders(self.call)

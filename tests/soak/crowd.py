"""People who all connect to the hub at once, over and over, while one of its members hangs."""
import asyncio
import contextlib
import json
import time

from harness.client import initialize, notification, request
from harness.crowd import names
from web import Broken, Connection

PEOPLE = names(100)
PAUSE = 4

# It has everybody's own key, and never lists its tools.
HUNG = "hung"
PROCESSES_FOR_LISTS_MAX = 8


class Crowd:
    """A list may fail. One that succeeds has the member at which no fault is aimed."""

    def __init__(self, checker, relay, member, count_hung):
        self.checker, self.port, self.member = checker, relay.port, member
        self.count_hung = count_hung

    @staticmethod
    async def _ask(connection, message, headers=None):
        if await connection.request("POST", "/all/mcp", message, headers) >= 300:
            raise Broken
        if not connection.is_stream:
            return json.loads(connection.body or "{}")
        while event := await connection.next_event():
            if event.get("data") and "id" in (reply := json.loads(event["data"])):
                return reply
        raise Broken

    async def _list(self, connection):
        await self._ask(connection, initialize())
        if "mcp-session-id" not in connection.headers:
            raise Broken
        session = {"Mcp-Session-Id": connection.headers["mcp-session-id"]}
        await self._ask(connection, notification("notifications/initialized"), session)
        reply = await self._ask(connection, request(1, "tools/list"), session)
        await connection.request("DELETE", "/all/mcp", None, session)
        if "result" not in reply:
            raise Broken
        return {tool["name"].partition("__")[0] for tool in reply["result"]["tools"]}

    async def _arrive(self, name, patience):
        began = time.monotonic()
        with contextlib.closing(Connection(self.port, f"secret-of-{name}")) as connection:
            try:
                members = await asyncio.wait_for(self._list(connection), patience)
            except Broken:
                self.checker.lists["failed"] += 1
            except TimeoutError:
                self.checker.violate("hang", f"the list of {name}")
            else:
                self.checker.take_list(began, self.member in members)

    async def run(self, stopping, patience):
        while not stopping.is_set():
            await asyncio.gather(*(self._arrive(name, patience) for name in PEOPLE))
            # As many again may be stopping.
            if (count := self.count_hung()) > 2 * PROCESSES_FOR_LISTS_MAX:
                self.checker.violate("bystander", f"the member that hangs has {count} processes")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), PAUSE)

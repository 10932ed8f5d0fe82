"""Callers who keep repeating calls that need approval, and an approver who gives few."""
import asyncio
import collections
import contextlib
import http.client
import json
import subprocess

from harness.system import DEADLINE, RELAY

GUARDED = "guarded"
RULES = {"rules": [{"then": "ask", "approvers": "lead"}], "approvalWait": "700ms"}
REPEATS = 3
PAUSE = 0.3


class Approvals:
    """
    A call's number decides its fate. Half are approved once, some at once and some only when their
    caller has stopped waiting. The rest, and every further request, are denied.
    """

    def __init__(self, checker, relay, token, ledger):
        self.checker, self.relay, self.web = checker, relay, relay.bearing(token)
        self.ledger, self.n_calls = ledger, 0
        self.approved, self.seen = {}, collections.Counter()

    def _call(self, n, through_hub):
        client = self.web.stateless("/mcp" if through_hub else f"/{GUARDED}/mcp")
        name = f"{GUARDED}__work" if through_hub else "work"
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(
                client.call(name, {"n": n, "steps": 0, "size": 0, "pause": 0})) as exchange:
            return exchange.body

    def _operate(self, *arguments):
        """It may well fail, if a daemon is down just then."""
        return json.loads(subprocess.run(
            [RELAY, "approvals", *arguments, "--json", "--listen", str(self.relay.port)],
            env=self.relay.env, capture_output=True, timeout=2 * DEADLINE).stdout)

    def _decide(self):
        for request in self._operate().get("approvals", []):
            id, n = request["id"], request["arguments"]["n"]
            self.seen[id] += 1
            if n % 4 == 2 and self.seen[id] < 4:
                continue
            is_given = n % 2 == 0 and self.approved.setdefault(n, id) == id
            self._operate("approve" if is_given else "deny", id)

    async def _keep_deciding(self, stopping):
        while not stopping.is_set():
            await asyncio.to_thread(self._decide)
            await asyncio.sleep(PAUSE)

    async def run(self, stopping):
        deciding = asyncio.create_task(self._keep_deciding(stopping))
        while not stopping.is_set():
            self.n_calls += 1
            for _ in range(REPEATS if self.n_calls % 2 == 0 else 1):
                await asyncio.gather(*(asyncio.to_thread(self._call, self.n_calls, through_hub)
                                       for through_hub in (False, True)))
                await asyncio.sleep(PAUSE / 3)
        await deciding

    def check(self):
        runs = collections.Counter(map(int, self.ledger.read_text().split()))
        for n, times in runs.items():
            if n not in self.approved:
                self.checker.violate("ran unapproved", f"call {n}")
            elif times > 1:
                self.checker.violate("ran twice", f"call {n}, on one approval")
        if not runs:
            self.checker.violate("service", "no approved call has run")
        print(f"{len(self.seen):>12,}  requests for approval, of which {len(self.approved):,} were "
              f"given and {runs.total():,} have run")

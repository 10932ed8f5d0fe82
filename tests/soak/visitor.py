"""A person who connects an app at the portal and removes it again, over and over."""
import asyncio
import contextlib
import http.client

from harness.portal import App, add_person

PAUSE = 0.2


class Interrupted(Exception):
    """A fault has hit the portal, or what stands before it."""


def served(page, *statuses):
    if page.status not in (statuses or [200]):
        raise Interrupted
    return page


class Visitor:
    """What the portal has said is done must hold at the front, whichever of them dies."""

    def __init__(self, checker, relay, server):
        self.checker, self.relay, self.path = checker, relay, f"/{server}/healthz"
        self.browser, self.app = add_person(relay, "visitor"), App(relay)

    def _status_with(self, tokens):
        with contextlib.closing(self.relay.bearing(tokens["access_token"]).get(self.path)) as asked:
            return asked.status

    def _visit(self):
        page = served(self.browser.open(self.app.link()), 200, 302, 303)
        page = page if page.location else served(self.browser.submit(page), 302, 303)
        tokens = served(self.app.redeem(page.answer["code"])).json()
        tokens = served(self.app.refresh(tokens["refresh_token"])).json()
        if self._status_with(tokens) == 401:
            self.checker.violate("login", "a new token is refused")
        served(self.app.ask("revoke", token=tokens["refresh_token"]))
        if self._status_with(tokens) == 200:
            self.checker.violate("login", "a revoked token is accepted")

    async def run(self, stopping):
        while not stopping.is_set():
            try:
                await asyncio.to_thread(self._visit)
                self.checker.visits["completed"] += 1
            except (Interrupted, OSError, http.client.HTTPException):
                self.checker.visits["interrupted"] += 1
            await asyncio.sleep(PAUSE)

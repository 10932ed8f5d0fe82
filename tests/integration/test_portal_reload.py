"""The portal's jobs go by the plan that they began with, and some outlast a reload."""
import json
import threading

import pytest

from harness.client import initialize
from harness.portal import add_person, with_portal
from harness.scripted import Asker, Scripted
from harness.system import DEADLINE, DEMO, in_background, wait_until

OWN_KEY = {"env": {"KEY": "${user.KEY}"}}


def reload_with(relay, folder, /, **top):
    path = folder / "servers.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **top}))
    relay.operate("reload")


@pytest.fixture
def hold_connecting(issuer):
    """Begins to connect an account at "far". What it returns lets that end, and gives the page."""
    released = threading.Event()

    def begin(browser):
        issuer.once("/token", lambda visit: (released.wait(DEADLINE), issuer.behave(visit)))
        page = in_background(browser.submit, browser.open("account/server?name=far"))
        issuer.wait_for("/token")
        return lambda: (released.set(), page.result(DEADLINE))[1]

    yield begin
    released.set()


def test_a_request_from_before_a_reload_takes_no_key_away(gateway, folder, remote, hold_connecting):
    far, server = {"url": remote.url, "oauth": True}, Scripted(folder, "s", ["work"])
    relay = gateway({"far": far, "one": {"command": DEMO, **OWN_KEY}})
    web = relay.bearing((ann := add_person(relay, "ann")).make_token())
    finish = hold_connecting(ann)
    reload_with(relay, folder, mcpServers={"far": far, "one": server.entry(**OWN_KEY)})
    relay.operate("credential", "set", "ann", "one", "KEY", input="hers")

    assert finish().status == 200
    wait_until(lambda: Asker(web, base="/far").names() == ["echo"], "the pool has her account")
    assert Asker(web, base="/one").names() == ["work"]


def test_keys_count_as_soon_as_a_reload_has_ended(gateway, folder):
    entries = {"echo": {"command": DEMO, **OWN_KEY},
               "set_up_access": Scripted(folder, "s", ["work"]).entry(**OWN_KEY)}
    relay = gateway({"one": entries["echo"]})
    web = relay.bearing(add_person(relay, "ann").make_token())
    relay.operate("credential", "set", "ann", "one", "KEY", input="hers")
    for tool in ["set_up_access", "echo"] * 15:
        reload_with(relay, folder, mcpServers={"one": entries[tool]})
        assert tool in Asker(web).names()


def test_no_token_comes_back_from_a_database_that_has_been_left(gateway, folder, remote, postgres,
                                                                hold_connecting):
    relay = gateway({"far": {"url": remote.url, "oauth": True}},
                    with_portal(database=postgres.new_database()))
    web = relay.bearing((ann := add_person(relay, "ann")).make_token())
    finish = hold_connecting(ann)
    relay.expected_in_log.append("upstream")
    reload_with(relay, folder, relay=with_portal(database=postgres.new_database()))
    assert web.post("/mcp", initialize()).status == 401

    page = finish()
    assert web.post("/mcp", initialize()).status == 401 and page.status == 502

"""The portal with many people, and with a database that is slow or has few connections."""
import contextlib
import fcntl
import os

import pytest

from harness.client import initialize
from harness.crowd import all_at_once, give_keys, names, with_own_keys
from harness.portal import App, add_person, with_portal
from harness.scripted import Asker, Scripted
from harness.system import DEADLINE, DEMO, MIB, in_background, wait_until

OWN_KEY = {"env": {"KEY": "${user.KEY}"}, "mask": False}


def key_in_process(relay, user, server):
    reply = Asker(relay.user(user), base="/" + server).call("t")
    return "key-of" in str(reply) and str(reply)


def test_more_credentials_than_one_request_holds_are_served(gateway, folder):
    people, server = names(900), Scripted(folder, "s", ["t"])
    servers = {f"s{n}": server.entry(**OWN_KEY) for n in range(10)}
    keys = [(name, to, f"key-of-{name}-{to}".ljust(8000, ".")) for name in people for to in servers]
    assert sum(len(value) for _, _, value in keys) > 64 * MIB
    relay = gateway(servers, with_own_keys(people))
    give_keys(relay, folder / "state", keys)
    for user, to in ("p899", "s9"), ("p0", "s1"), ("p450", "s5"):
        assert f"key-of-{user}-{to}." in wait_until(lambda: key_in_process(relay, user, to),
                                                    "the pool has the key")


def test_a_change_among_many_parts_touches_only_its_own_credential(gateway, folder):
    people, server = names(1200), Scripted(folder, "s", ["t"])
    relay = gateway({to: server.entry(**OWN_KEY) for to in "ab"}, with_own_keys(people))
    give_keys(relay, folder / "state", [(name, to, f"key-of-{name}") for name in people
                                        for to in "ab"])
    wait_until(lambda: all(key_in_process(relay, name, "b") for name in ("p0", "p999", "p1199")),
               "the pool has the keys")
    kept = Asker(relay.user("p7"), base="/b")
    kept.report("t")

    relay.operate("credential", "remove", "p7", "a")
    relay.operate("reload")
    relay.operate("credential", "set", "p8", "a", "KEY", input="key-of-late")
    assert not key_in_process(relay, "p7", "a") and "late" in key_in_process(relay, "p8", "a")
    assert kept.report("t")["calls"] == 2


@contextlib.contextmanager
def a_slow_writer(state):
    """Holds the bytes that a job has locked for as long as its transaction takes."""
    with open(state / ".portal/portal.lock", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 2)
        yield


def refresh_all(apps):
    return all_at_once(lambda app: app.refresh(app.tokens["refresh_token"]).status, apps)


def connect_apps(relay):
    apps = []
    for browser in [add_person(relay, name) for name in names(5)]:
        for _ in range(20):
            apps.append(App(relay, id=apps[0].id if apps else None))
            apps[-1].connect(browser)
    return apps


def test_refreshes_wait_their_turn_behind_a_slow_write(gateway, folder):
    apps = connect_apps(relay := gateway())
    with a_slow_writer(folder / "state"):
        statuses = in_background(refresh_all, apps)
        wait_until(lambda: len(relay.portal.children()) >= 64, "all that are served at once wait")
    assert statuses.result(DEADLINE) == [200] * len(apps)


def test_a_node_needs_only_a_few_connections_to_postgresql(gateway, postgres):
    apps = connect_apps(gateway(relay=with_portal(database=postgres.new_database_with_limit(16))))
    assert refresh_all(apps) == [200] * len(apps)


@pytest.mark.parametrize("is_stale", [False, True], ids=["no file", "an old file"])
def test_valid_tokens_wait_until_the_portal_has_published_its_people(gateway, folder, is_stale):
    relay = gateway({"one": {"command": DEMO}})
    token = add_person(relay, "ann").make_token()
    with relay.portal_frozen():
        (logins := folder / "state/.portal/logins").unlink()
        if is_stale:
            logins.write_text('{"format":1}\n')
            os.utime(logins, (0, 0))
        relay.kill(front := relay.front)
        wait_until(lambda: relay.front != front and relay.get("/healthz").status == 200,
                   "it is back")

        waiting = relay.bearing(token).post("/mcp", initialize())
        assert relay.post("/mcp", initialize()).status == 401 and not waiting.has_arrived()
    relay.operate("reload")
    assert waiting.status == 200

"""What the portal stores: its format, its key, and kills at any moment."""
import contextlib
import http.client
import json
import pathlib
import re
import shlex
import shutil
import sqlite3
import threading
import time

import psutil
import pytest

from harness.client import initialize, text_of
from harness.portal import PORTAL, App, Browser, add_person, error_of
from harness.provider import users
from harness.scripted import Asker, Scripted
from harness.system import DEMO, in_background, wait_until

FIXTURE = pathlib.Path(__file__).with_name("portal") / "format-1"
PUBLIC = "https://mcp.example.com"


@pytest.fixture
def state(folder):
    (path := folder / "state/.portal").mkdir(parents=True)
    return path


@pytest.fixture
def start(gateway, folder, state):
    """The program has the same name on every host, since a stored key is bound to that."""
    entry, program = Scripted(folder, "s", ["work"]).entry(), folder / "server"
    program.write_text("#!/bin/sh\nexec " + shlex.join([entry["command"], *entry["args"]]))
    program.chmod(0o755)
    servers = {"one": {"command": str(program), "sandbox": False, "env": {"KEY": "${user.KEY}"}}}
    return lambda: gateway(servers, {**PORTAL, "publicUrl": PUBLIC})


def sql(state, script):
    with contextlib.closing(sqlite3.connect(state / "portal.db")) as database:
        database.executescript(script)


def restore(state, dump="portal.sql"):
    """What would expire is made to last. The logins file goes only with the dump that it was
    written from. For the others, the front waits until the portal has written one."""
    sql(state, (FIXTURE / dump).read_text() + """
        UPDATE grants SET expires = 4000000000 WHERE expires > 0;
        UPDATE tokens SET expires = 4000000000 WHERE expires > 0;
        UPDATE clients SET expires = 4000000000""")
    shutil.copy(FIXTURE / "credentials.key", state)
    if dump == "portal.sql":
        shutil.copy(FIXTURE / "logins", state)
    return json.loads((FIXTURE / "secrets.json").read_text())


@pytest.mark.parametrize("dump", ["portal.sql", *(f"../format-{n}.sql" for n in (2, 3, 4, 5))])
def test_each_format_opens_whole(start, state, dump):
    secrets, relay = restore(state, dump), start()
    assert Asker(relay.bearing(secrets["personal"])).report("work")["key"] == "key-of-ann"
    assert App(relay, PUBLIC, secrets["client"]).refresh(secrets["refresh"]).status == 200
    (ann := Browser(relay, PUBLIC)).sign_in("ann")
    assert "staff" in ann.open("admin/people").text


def test_format_4_keeps_suspensions_limits_and_refresh_tokens(gateway, state, provider):
    restore(state, "../format-4.sql")
    sql(state, f"""UPDATE people SET issuer = '{provider.origin}', signed_in = unixepoch(),
                   checked = 0 WHERE issuer <> ''""")
    provider.on["/token"] = lambda visit: visit.reply(503)
    relay = gateway({"one": {"command": DEMO}, "other": {"command": DEMO}},
                    {**provider.settings(), "publicUrl": PUBLIC})
    assert {name: (user["state"], user["fullName"]) for name, user in users(relay).items()} == {
        "ann": ("active", ""), "bob": ("suspended", ""), "oidc:1": ("active", "Cy Example")}
    web = relay.bearing(
        "mcpp_f01e42516a037d781fc675d5584b23fbcAGF1duLEnpI2C09d3dZAzSR2beHWDUMncno9oIhfEo")
    assert [web.post(f"/{name}/mcp", initialize()).status for name in ("one", "other")] == [
        403, 200]
    assert provider.wait_for("/token").form["refresh_token"] == "r0"


def test_format_5_keeps_switches_and_last_uses(gateway, state):
    secrets = restore(state, "../format-5.sql")
    relay = gateway({"other": {"command": DEMO}, "third": {"command": DEMO}},
                    {**PORTAL, "publicUrl": PUBLIC})
    (ann := Browser(relay, PUBLIC)).sign_in("ann")
    assert ["No use seen" in " ".join(row) for row in ann.open("account/access").rows[:2]] == [
        True, False]
    names = Asker(relay.bearing(secrets["personal"])).names()
    assert "other__echo" in names and not [name for name in names if re.match("third|.*add", name)]


def test_a_last_use_is_stored(start, state):
    """The portal stores them when it starts, and then each minute."""
    def stored():
        with contextlib.closing(sqlite3.connect(state / "portal.db")) as database:
            return database.execute("SELECT max(used) FROM grants").fetchone()[0]

    token, before = add_person(relay := start(), "ann", public=PUBLIC).make_token(), time.time()
    assert stored() == 0
    relay.bearing(token).session()
    relay.kill(relay.portal)
    assert int(before) - 1 <= wait_until(stored, "the use is stored") <= time.time()


def test_a_database_from_a_later_release_is_left_alone_and_calls_go_on(start, state):
    secrets = restore(state)
    sql(state, "PRAGMA user_version = 99")
    before, relay = (state / "portal.db").read_bytes(), start()
    relay.expected_in_log += ["from a later release"]
    assert error_of(App(relay, PUBLIC, secrets["client"]).refresh(secrets["refresh"])) == (
        503, "temporarily_unavailable")
    assert "its log has the cause" in relay.operate("user", "list", status=1).stderr
    assert Asker(relay.bearing(secrets["personal"])).names()
    assert (state / "portal.db").read_bytes() == before


@pytest.mark.parametrize("key, cause", [
    (None, "No such file"), ("0" * 64, "is not the key"), ("x", "damaged")])
def test_without_its_key_it_says_so_serves_the_rest_and_loses_nothing(start, state, key, cause):
    secrets, path = restore(state), state / "credentials.key"
    path.write_text(key) if key else path.unlink()
    relay = start()
    relay.expected_in_log += ["credentials are not served"]
    (ann := Browser(relay, PUBLIC)).sign_in("ann")
    assert cause in ann.open("admin/servers").text
    assert cause in relay.operate("credential", "set", "ann", "one", "KEY", input="x",
                                  status=1).stderr
    client = Asker(relay.bearing(secrets["personal"]))
    assert "has not handed over" in text_of(client.call("work"))

    path.write_bytes((FIXTURE / "credentials.key").read_bytes().replace(b"\n", b"\r\n"))
    relay.operate("reload")
    wait_until(lambda: client.names() == ["work"], "the pool has them")


def test_a_sealed_value_is_of_no_use_to_another_person(start, state):
    restore(state)
    sql(state, "UPDATE credentials SET owner = 'bob'; UPDATE changes SET name = 'bob'")
    relay = start()
    assert Asker(relay.bearing(relay.ask("token", "add", "bob")["token"])).names() == [
        "set_up_access"]
    relay.log.wait_for("is damaged")


def test_a_file_of_logins_that_is_cut_short_is_written_anew(start, state):
    ann = add_person(relay := start(), "ann", public=PUBLIC)
    first = ann.make_token()
    with open(state / "logins", "a") as file:
        file.write('{"user":"ann","tok')
    assert all(relay.bearing(token).session() for token in (first, ann.make_token()))


def test_no_token_that_was_given_out_is_lost_to_a_kill(start, state):
    def refresh_again_and_again():
        while not done.is_set():
            with contextlib.suppress(http.client.HTTPException, ConnectionError):
                if (answer := app.refresh(app.tokens["refresh_token"])).status == 502:
                    continue
                assert answer.status == 200, answer.body
                app.tokens = answer.json()
                given.append(relay.bearing(app.tokens["access_token"]).get("/one/healthz").status)
                relay.hang_up()

    relay, done, given = start(), threading.Event(), []
    (app := App(relay, PUBLIC)).connect(add_person(relay, "ann", public=PUBLIC))
    working, kills = in_background(refresh_again_and_again), 0
    while kills < 40 and not working.done():
        seen = len(given)
        wait_until(lambda: len(given) > seen or working.done(), "it has refreshed")
        for job in wait_until(relay.portal.children, "a job runs"):
            with contextlib.suppress(psutil.NoSuchProcess):
                job.kill()
        kills += 1
    relay.kill(relay.portal)
    done.set()
    working.result()

    assert set(given) == {200} and app.refresh(app.tokens["refresh_token"]).status == 200
    assert relay.bearing(app.tokens["access_token"]).post("/mcp", initialize()).status == 200
    with contextlib.closing(sqlite3.connect(state / "portal.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)

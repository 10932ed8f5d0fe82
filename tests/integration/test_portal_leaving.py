"""People who are disabled at the provider, lose a group there, or are suspended here."""
import contextlib
import os
import sqlite3
import subprocess
import threading
import time

import pytest

from harness.client import initialize, logins, tool_call
from harness.portal import PASSWORD, App, Browser, add_person, error_of
from harness.provider import users
from harness.scripted import Asker
from harness.shell import SHELL, Shell
from harness.system import DEADLINE, DEMO, RELAY, wait_for_exit, wait_until

ON_BOTH_DATABASES = True
TWO = {"one": {"command": DEMO}, "ops": {"command": DEMO, "allow": ["group:ops"]}}


def status(web, path="/one/mcp"):
    return web.post(path, initialize()).status


def check(folder):
    return subprocess.run([RELAY, "check", "--config", folder / "servers.json"], text=True,
                          capture_output=True, check=True, env={**os.environ, "TMPDIR": folder})


def hold(provider, route):
    """Returns once the next such request has come. It is answered when the event is set."""
    is_asked, may_go_on = threading.Event(), threading.Event()
    provider.once(route, lambda visit: (
        is_asked.set(), may_go_on.wait(DEADLINE), provider.behave(visit)))
    assert is_asked.wait(DEADLINE)
    return may_go_on


def await_rechecks(provider, count=2):
    goal = provider.count_refreshes() + count
    wait_until(lambda: provider.count_refreshes() >= goal, "the portal has asked")


def test_somebody_whom_the_provider_disables_is_out_and_nobody_else(company, provider):
    app = App(relay := company(TWO, recheck=1))
    ann = provider.sign_in(relay)
    webs = app.connect(ann), relay.bearing(ann.make_token()), relay.bearing(
        relay.ask("token", "add", "oidc:1")["token"])
    bob = relay.bearing(provider.sign_in(relay, sub="2").make_token())
    streams = [web.session("/one/mcp").listen() for web in webs]
    await_rechecks(provider, 4)
    assert [status(web) for web in webs] == [200] * 3

    del provider.people["1"]
    assert [stream.messages() for stream in streams] == [[]] * 3
    assert [status(web) for web in (*webs, bob)] == [401, 401, 401, 200]
    assert error_of(app.refresh(app.tokens["refresh_token"])) == (400, "invalid_grant")
    assert ann.send("GET", "account/access").status == 303
    provider.sign_in(relay, sub="1")
    assert status(webs[1]) == 200


@pytest.mark.parametrize("where", ["token", "userinfo", "userinfo alone"])
def test_a_group_is_lost_and_gained_without_a_sign_in(company, provider, where):
    provider.claims["groups"] = ["staff", "ops"]
    if where != "token":
        provider.more, provider.claims = provider.claims, {"sub": "1"}
    provider.renews_id_token = where != "userinfo alone"
    relay = company(TWO, recheck=1)
    web = App(relay).connect(provider.sign_in(relay))
    stream, claims = web.session("/ops/mcp").listen(), provider.people["1"][where != "token"]
    claims["groups"] = ["staff"]
    stream.messages()
    assert status(web, "/ops/mcp") != 200 and status(web) == 200
    claims["groups"] = ["staff", "ops"]
    wait_until(lambda: status(web, "/ops/mcp") == 200, "the group is back")
    del claims["groups"]
    wait_until(lambda: status(web) == 401, "oidc.allow admits them no longer")


@pytest.mark.parametrize("route, answer", [
    ("/token", (503,)), ("/token", (429, {"error": "slow_down"})), ("/token", (200, "<html>")),
    ("/token", (401, {"error": "invalid_client"})), ("/token", (400,)), ("/userinfo", (500,)),
    ("/.well-known/openid-configuration", (404,))], ids=str)
def test_a_provider_that_fails_locks_nobody_out(company, provider, route, answer):
    provider.more, provider.claims = provider.claims, {"sub": "1"}
    app = App(relay := company(recheck=1))
    web = app.connect(provider.sign_in(relay))
    provider.on[route] = lambda visit: visit.reply(*answer)
    relay.log.wait_for("cannot be rechecked now", 2)
    assert status(web) == 200 and app.refresh(app.tokens["refresh_token"]).status == 200

    provider.on.clear()
    await_rechecks(provider)
    assert status(web) == 200
    provider.people.clear()
    wait_until(lambda: status(web) == 401, "the provider is heard again")


def test_a_refusal_with_no_reason_counts_once_others_pass(company, provider):
    """As Glewlwyd 2.7 answers for a user who is deleted."""
    relay = company(recheck=1)
    ann, bob = (relay.bearing(provider.sign_in(relay, sub=sub).make_token()) for sub in "12")
    provider.on["/token"] = lambda visit: visit.reply(400) if provider.refresh.get(
        visit.form["refresh_token"]) == "1" else provider.behave(visit)
    wait_until(lambda: status(ann) == 401, "she is out")
    assert status(bob) == 200


def test_a_failure_is_tried_again_while_rechecks_are_behind(company, provider, folder):
    def answer_slowly(visit):
        time.sleep(0.3)
        fails = provider.refresh.get(visit.form["refresh_token"]) == "1"
        visit.reply(503) if fails else provider.behave(visit)

    provider.sign_in(relay := company(recheck=1))
    for sub in range(2, 9):
        provider.sign_in(relay, sub=str(sub))
    provider.on["/token"] = answer_slowly
    relay.log.wait_for("oidc:1 cannot be rechecked now", 3)
    wait_until(lambda: "people is overdue" in check(folder).stderr, "check says so")


def test_rechecks_do_not_stretch_max_age(company, provider):
    relay = company(recheck=1, maxAge=5)
    assert App(relay).connect(provider.sign_in(relay)).session().listen().messages() == []
    assert provider.count_refreshes() and users(relay)["oidc:1"]["state"] == "lapsed"


def test_a_slow_provider_holds_up_nobody(company, provider):
    ann = provider.sign_in(relay := company(recheck=1))
    may_go_on = hold(provider, "/token")
    web = App(relay).connect(ann)
    may_go_on.set()
    await_rechecks(provider)
    assert status(web) == 200


def test_a_recheck_that_spans_a_reload_does_not_undo_it(company, provider, folder):
    web = (relay := company(recheck=1)).bearing(provider.sign_in(relay).make_token())
    may_go_on, path = hold(provider, "/token"), folder / "servers.json"
    path.write_text(path.read_text().replace('"allow": ["group:staff"]', '"allow": ["group:x"]'))
    relay.operate("reload")
    provider.people["1"][0]["groups"] = ["staff", "more"]
    may_go_on.set()
    await_rechecks(provider)
    assert status(web) == 401


def test_a_rotated_refresh_token_outlasts_a_kill(company, provider, folder, database, request):
    provider.more, provider.claims = provider.claims, {"sub": "1"}
    provider.sign_in(relay := company(recheck=1))
    may_go_on = hold(provider, "/userinfo")
    relay.kill(relay.portal)
    may_go_on.set()
    assert users(relay)
    end_the_lease = "UPDATE people SET leased_until = 0;"
    if database:
        request.getfixturevalue("postgres").run(database, end_the_lease)
    else:
        with contextlib.closing(sqlite3.connect(folder / "state/.portal/portal.db")) as file:
            file.executescript(end_the_lease)
    relay.operate("reload")
    await_rechecks(provider, 3)
    assert users(relay)["oidc:1"]["state"] == "active"


def test_what_a_refresh_leaves_out_is_kept_and_check_says_so(company, provider, folder):
    relay = company(recheck=1, allow=["*@example.com"])
    ann = provider.sign_in(relay, email="ann@example.com", email_verified=True)
    web = relay.bearing(ann.make_token())
    del provider.people["1"][0]["email"]
    await_rechecks(provider)
    assert status(web) == 200 and "only at a sign-in" not in check(folder).stderr
    provider.renews_id_token = False
    await_rechecks(provider, 3)
    assert status(web) == 200 and "of 1 people only at a sign-in" in check(folder).stderr


def test_a_linked_users_own_token_lapses_with_them(company, provider):
    provider.sign_in(relay := company(TWO, {"links": {"ann": ["oidc:1"]}}, maxAge=6, recheck=0))
    web = relay.bearing(relay.ask("token", "add", "ann")["token"])
    assert web.session("/one/mcp").listen().messages() == [] and status(web) == 401
    provider.sign_in(relay)
    assert status(web) == 200


def test_a_command_about_a_linked_login_is_about_its_user(company, provider):
    ann = provider.sign_in(relay := company(TWO, {"links": {"ann": ["oidc:1"]}}))
    web = relay.bearing(ann.make_token())
    assert relay.ask("user", "suspend", "oidc:1")["user"] == "ann" and status(web) == 401
    assert relay.ask("user", "resume", "oidc:1")["changed"] and status(web) == 200
    assert ann.send("GET", "account/access").status == 303
    assert "ann (auth.links)" in relay.operate("user", "remove", "oidc:1", status=1).stderr
    assert relay.ask("token", "revoke", "oidc:1")["changed"] and status(web) == 401


def test_no_link_lifts_a_suspension(company, provider, folder):
    relay = company(TWO, {"links": {"ann": ["oidc:1"]}, **provider.keys.settings()["auth"]})
    for command in "add ann", "suspend ann", "remove ann", "suspend oidc:2", "suspend oauth:2":
        relay.operate("user", *command.split())
    path, outsider = folder / "servers.json", relay.bearing(provider.keys.token(sub="2"))
    path.write_text(path.read_text().replace('"ann": [', '"bob": ["oidc:2", "oauth:2"], "ann": ['))
    relay.operate("reload")
    for provider.claims["sub"] in "12":
        assert Browser(relay).open("sign/provider").status == 403
    assert status(outsider) == 401
    relay.operate("user", "resume", "bob")
    assert Browser(relay).open("sign/provider").status == 200 and status(outsider) == 200


def test_an_address_does_not_become_a_second_user_who_takes_the_suspension(company, provider):
    relay = company()
    assert "nobody has" in relay.operate("token", "add", "ann@example.com", status=1).stderr
    relay.operate("user", "add", "ann@example.com")
    provider.claims.update(email="ann@example.com", email_verified=True)
    Browser(relay).open("sign/provider")
    for action in "suspend", "remove":
        assert "oidc:1" in relay.operate("user", action, "ann@example.com", status=1).stderr
    provider.sign_in(relay, sub="2", email="bob@example.com")
    assert "provider" in relay.operate("user", "add", "Bob@example.com", status=1).stderr


def test_the_providers_refresh_token_is_stored_sealed(company, provider, folder, database):
    if database:
        pytest.skip("the same values are in either database, and this reads SQLite's files")
    provider.numbers = iter(["-of-the-provider"])
    provider.sign_in(relay := company())
    assert "r-of-the-provider" in provider.refresh and "r-of-the-provider" not in relay.log.text
    assert not any(b"of-the-provider" in path.read_bytes()
                   for path in (folder / "state/.portal").iterdir() if path.is_file())


@pytest.mark.parametrize("way", ["not offered", "refused"])
def test_check_says_how_long_leaving_takes_without_refresh_tokens(company, provider, folder, way):
    def refuse_offline_access(visit):
        if "offline_access" in visit.query["scope"]:
            return provider.send_back(visit, error="invalid_scope")
        provider.behave(visit)

    provider.sign_in(relay := company(admins=["*"]), sub="2")
    assert "within 15m" in (done := check(folder)).stdout and "refresh" not in done.stderr
    if way == "refused":
        provider.on[provider.authorize] = refuse_offline_access
    else:
        provider.scopes = ["openid"]
    page = provider.sign_in(relay, sub="1").open("admin/person?name=oidc:1")
    assert "cannot be rechecked" in page.text
    assert "recheck 1 of" in (said := check(folder).stderr) and "up to 14d" in said


def test_with_recheck_off_no_refresh_token_is_asked_for(company, provider, folder):
    provider.sign_in(company(recheck=0))
    assert not provider.refresh and "prompt" not in provider.asked
    assert "recheck is off" in check(folder).stdout


def test_suspension_ends_tokens_streams_calls_and_processes(company, provider, stage):
    app = App(relay := company({"one": stage.server()}))
    ann = provider.sign_in(relay, email="ann@example.com", email_verified=True)
    webs = app.connect(ann), relay.bearing(ann.make_token())
    bob = relay.bearing(provider.sign_in(relay, sub="2", email=None).make_token())
    (anns, first), (bobs, second) = stage.connect(webs[0]), stage.connect(bob)
    stream, cut, kept = anns.listen(), anns.post(tool_call(1)), bobs.post(tool_call(1))
    first.read()

    assert relay.ask("user", "suspend", "ann@example.com")["changed"]
    assert [status(web) for web in webs] == [401, 401]
    assert stream.messages() == [] and "error" in cut.reply()
    wait_for_exit(first.pid)
    second.answer()
    assert "result" in kept.reply()
    assert error_of(app.refresh(app.tokens["refresh_token"])) == (400, "invalid_grant")
    provider.claims["sub"] = "1"
    assert (page := ann.open()).status == 403 and "suspended" in page.text
    assert users(relay)["oidc:1"]["state"] == "suspended"


def test_suspension_deletes_nothing_and_outlasts_a_restart(gateway):
    servers = {"one": {**SHELL, "env": {"KEY": "${user.KEY}"}}}
    app = App(relay := gateway(servers))
    app.connect(ann := add_person(relay, "ann"))
    tokens = ann.make_token(), relay.ask("token", "add", "ann")["token"]
    relay.operate("credential", "set", "ann", "one", "KEY", input="key-of-ann")
    Shell(relay.bearing(tokens[0])).out("echo kept > ~/note")
    relay.operate("user", "suspend", "ann")
    assert Browser(relay).sign_in("ann").status == 403
    assert app.refresh(app.tokens["refresh_token"]).status == 400

    relay.close()
    relay = gateway(servers, listen=f"127.0.0.1:{relay.port}")
    assert [status(relay.bearing(token)) for token in tokens] == [401, 401]
    relay.operate("user", "resume", "ann")
    for token in *tokens, app.refresh(app.tokens["refresh_token"]).json()["access_token"]:
        assert Shell(relay.bearing(token)).out("cat ~/note; echo $KEY") == "kept\nkey-of-ann"
    assert Browser(relay).sign_in("ann", PASSWORD).status == 200


def test_suspension_holds_for_every_kind_of_login(company, provider):
    relay = company(TWO, logins("ann", "bob")["auth"] | provider.keys.settings()["auth"])
    outsider = relay.bearing(provider.keys.token(sub="cy"))
    assert Asker(outsider, base="/one").names()
    for name in "ann", "oauth:cy", "oidc:1":
        relay.operate("user", "suspend", name)
    assert [status(web) for web in (relay.user("ann"), outsider, relay.user("bob"))] == [
        401, 401, 200]
    assert Browser(relay).open("sign/provider").status == 403
    assert "no such person" in relay.operate("user", "suspend", "anne", status=1).stderr


def test_an_administrator_suspends_on_the_page_and_removal_does_not_undo_it(company, provider):
    relay = company(admins=["oidc:boss"])
    boss, ann = provider.sign_in(relay, sub="boss"), provider.sign_in(relay, sub="1")
    web, page = relay.bearing(ann.make_token()), boss.open("admin/person?name=oidc:1")
    token = {"csrf": dict(ann.open("account/access").forms[0][1])["csrf"]}
    assert ann.send("POST", "admin/suspend?name=oidc:boss", token).status == 403
    for _ in range(2):
        resume = boss.submit(page, "admin/suspend")
        assert status(web) == 401
    assert boss.submit(resume, "admin/suspend").status == 200 and status(web) == 200

    boss.submit(boss.submit(page, "admin/suspend"), "admin/remove", sure="yes")
    assert Browser(relay).open().status == 403
    relay.operate("user", "resume", "oidc:1")
    provider.sign_in(relay)
    assert status(web) == 401
    assert not relay.ask("user", "resume", "oidc:1")["changed"]

"""What all the portal's forms do: act once, ask before they destroy, and keep what was typed."""
import contextlib
import re
import sqlite3

import pytest

from harness.approvals import await_approvals, meet, ran, refusal_of
from harness.authorizer import Authorizer
from harness.portal import PASSWORD, App, Browser, add_person
from harness.provider import users
from harness.scripted import Asker, Scripted
from harness.system import DEMO, in_parallel

ON_BOTH_DATABASES = True


@pytest.fixture
def relay(gateway):
    return gateway({"one": {"command": DEMO},
                    "own": {"command": DEMO, "env": {"KEY": "${user.KEY}"}}})


@pytest.fixture
def root(relay):
    return add_person(relay, "root", "--admin")


def repeat(browser, step):
    """Takes it four times at once and once more later, in a browser that sees no answer."""
    def send(_):
        twin = Browser(browser.relay)
        twin.cookies = {host: dict(jar) for host, jar in browser.cookies.items()}
        return twin, step(twin)

    twins, answers = zip(*in_parallel(send, range(4)), send(None))
    assert {(answer.status, answer.location) for answer in answers} == {(303, answers[0].location)}
    browser.cookies = twins[-1].cookies
    return browser.follow(answers[-1])


def tap(browser, page, action="", **fields):
    return repeat(browser, lambda twin: twin.post(page, action, **fields))


def invitation_on(page):
    return re.search(r"http\S+invitation\S+", page.text)[0]


def test_taps_and_reloads_make_one_token_which_only_that_browser_is_shown(relay, root):
    shown = tap(root, root.open("account/access"), "account/access", label="nightly")
    token = re.search(r"mcpp_[\w-]+", shown.text)[0]
    assert token in (again := root.open(shown.url)).text and len(again.rows) == 1
    assert again.text.count(f"Bearer {token}") == 6 and token not in shown.url
    (other := Browser(relay)).sign_in("root")
    assert token not in other.open(shown.url).text + root.open("account/access").text
    assert relay.bearing(token).session("/one/mcp")


def test_what_is_kept_for_a_reload_cannot_be_read_from_the_database(relay, root, folder, database):
    if database:
        pytest.skip("the rows are the same in SQLite, whose file can be searched")
    token = root.make_token()
    link = invitation_on(root.submit(root.open("admin/people"), name="ann"))
    with contextlib.closing(sqlite3.connect(folder / "state/.portal/portal.db")) as db:
        dump = "".join(db.iterdump())
    assert 'INTO "stash"' in dump and token[37:] not in dump and link.split("=")[1] not in dump


def test_taps_invite_accept_and_reset_once(relay, root):
    link = invitation_on(tap(root, root.open("admin/people"), name="ann"))
    assert "Welcome" in tap(ann := Browser(relay), ann.open(link), password=PASSWORD).text

    question = root.post(root.open("admin/person?name=ann"), "invite")
    assert "new link for ann?" in question.text and "Your tools" in ann.open().text
    link = invitation_on(shown := tap(root, question))
    ann.submit(ann.open(link), password="a new password")
    assert invitation_on(root.open(shown.url)) == invitation_on(root.submit(question)) == link
    assert "Your tools" in ann.open().text


def test_taps_sign_in_change_a_password_and_approve_an_app_once(relay, root):
    assert "Your tools" in tap(browser := Browser(relay), browser.open(), username="root",
                               password=PASSWORD).text
    assert "is changed" in tap(browser, browser.open("account/password"), current=PASSWORD,
                               password="a new password").text
    code = tap(browser, browser.open((app := App(relay)).link())).answer["code"]
    assert app.redeem(code).status == 200 and users(relay)["root"]["apps"] == 1


def test_an_old_form_still_signs_in_and_out(relay, root):
    way_in, way_out = root.open("sign/in"), root.open("sign/out")
    for _ in range(2):
        (thief := Browser(relay)).cookies = {host: dict(jar) for host, jar in root.cookies.items()}
        assert root.submit(way_out).says("signed out") and not thief.open().says("Your tools")
        assert root.submit(way_in, username="root", password=PASSWORD).says("Your tools")


def test_a_consent_page_that_is_fetched_twice_still_counts(relay, root):
    first, _ = root.open((app := App(relay)).link()), root.open(app.link())
    assert app.redeem(root.submit(first).answer["code"]).status == 200


def test_the_way_back_from_an_issuer_can_be_taken_twice_by_that_browser_alone(
        company, provider, issuer, remote):
    browser = Browser(relay := company({"cal": {"url": remote.url, "oauth": True}}))
    back = browser.send("GET", browser.send("GET", "").location).location
    assert "Your tools" in repeat(browser, lambda twin: twin.send("GET", back)).text
    assert Browser(relay).send("GET", back).status == 400

    there = browser.post(browser.open("account/server?name=cal")).location
    back = browser.send("GET", there).location
    assert "Saved" in repeat(browser, lambda twin: twin.send("GET", back)).text


def test_an_old_tab_does_not_approve_again_what_was_taken_back(gateway, folder):
    server = Scripted(folder, "s", ["work"])
    relay = gateway({"one": server.entry(approvalWait="1ms", rules=[
        {"then": "ask", "approvers": "lea"}])})
    lea, ann = meet(relay, "lea")[0], Asker(meet(relay, "ann")[1])
    assert refusal_of(ann.call("work"))
    page = lea.open("account/approval?id=" + await_approvals(relay)[0]["id"])
    approved = tap(lea, page, "account/approval")
    assert "Approved by" in approved.text
    lea.submit(approved, "account/approval")
    assert "Denied by" in lea.submit(page, "account/approval").text
    assert refusal_of(ann.call("work")) and ran(server) == []


@pytest.mark.parametrize("page, action, question, notice", [
    ("account/access", "revoke", "Revoke the token “script”?", "token “script” is revoked"),
    ("account/access", "forget", "your credentials for own?", "credentials for own are removed"),
    ("admin/person?name=ann", "revoke", "Revoke the token “script” of ann?", "of ann is revoked"),
    ("admin/person?name=ann", "suspend", "Suspend ann?", "ann is suspended"),
    ("admin/person?name=ann", "remove", "Remove ann?", "ann is removed"),
    ("admin/sessions", "sessions", "End the session of ann with one?", "with one has ended"),
    ("admin/server?name=one", "restart", "Restart one?", "one is restarted")])
def test_what_destroys_asks_first_and_then_says_what_it_was(relay, root, page, action, question,
                                                            notice):
    def state():
        return [relay.ask(*command) for command in (["user", "list"], ["credential", "list"])], \
            len(root.open("account/access").rows), [keeper.pid for keeper in relay.keepers]

    root.make_token()
    relay.operate("credential", "set", "root", "own", "KEY", input="k")
    session = meet(relay, "ann")[1].session("/one/mcp")
    assert session.echo("x") == "x"
    before, asked = state(), root.post(root.open(page), action)
    assert asked.says(question) and asked.link("Cancel").endswith("/portal/" + page)
    assert state() == before and session.echo("x") == "x"
    assert tap(root, asked).says(notice)


@pytest.mark.parametrize("page, fields, wrong", [
    ("admin/people", {"name": "oidc:x", "groups": "<ops>", "admin": "yes"}, "name"),
    ("admin/people", {"name": "ROOT", "groups": "ops"}, "name"),
    ("account/access", {"label": "я" * 101, "tools": "a*", "readOnly": "yes"}, "label"),
    ("account/access", {"label": "nightly", "servers": ","}, "servers"),
    ("account/access", {"label": "nightly", "servers": "o*, onne"}, "servers")])
def test_an_error_has_the_focus_and_what_was_typed_is_kept(root, page, fields, wrong):
    refused = root.submit(root.open(page), page, **fields)
    assert refused.status == 400 and list(refused.faults) == [wrong]
    assert re.findall(r'id="(\w+)"[^>]* autofocus', refused.body) == [wrong]
    assert fields.items() <= next(kept for _, kept in refused.forms if wrong in kept).items()


def test_a_name_is_measured_in_characters(root):
    assert "я" * 100 in root.submit(root.open("account/access"), label="я" * 100).rows[0]


def test_a_new_password_is_typed_twice_and_never_sent_back(relay):
    page = (ann := Browser(relay)).open(relay.ask("user", "add", "ann")["invitation"])
    refused = ann.submit(page, password=PASSWORD, again=PASSWORD + "s")
    assert "differ" in refused.faults["password"] and PASSWORD not in refused.body
    assert users(relay)["ann"]["state"] == "invited"


def test_a_stale_form_gives_no_rights_back(relay, root):
    add_person(relay, "ann", "--admin")
    stale = root.open("admin/person?name=ann")
    relay.operate("user", "set", "ann", "--no-admin")
    refused = root.submit(stale, "admin/person", groups="ops")
    assert "have been changed" in refused.faults["groups"]
    assert (users(relay)["ann"]["admin"], users(relay)["ann"]["groups"]) == (False, [])
    assert root.submit(refused, "admin/person", admin=None).says("rights of ann are saved")
    assert (users(relay)["ann"]["admin"], users(relay)["ann"]["groups"]) == (False, ["ops"])


def test_a_form_of_one_person_does_not_act_for_the_next(relay, root):
    add_person(relay, "ann")
    page = root.open("account/access")
    root.sign_in("ann")
    assert root.submit(page, label="for root").says("opened by somebody else")
    assert root.open("account/access").rows == []


def test_the_page_says_where_a_providers_administrator_has_that_right_from(company, provider):
    relay = company(admins=["group:staff"])
    provider.sign_in(relay, sub="2", name="Bo Example")
    page = (browser := provider.sign_in(relay, sub="1")).open("admin/person?name=oidc:2")
    assert browser.submit(page, "admin/person", admin=None).says(
        "are saved. They stay an administrator, by auth.portal.oidc.admins")


def test_an_apps_request_outlasts_a_sign_in_in_another_tab(relay, root):
    browser, app = Browser(relay), App(relay)
    waiting = browser.open(app.link())
    browser.sign_in("root")
    consent = browser.submit(waiting, username="root", password=PASSWORD)
    browser.sign_in("root")
    assert app.redeem(browser.submit(consent).answer["code"]).status == 200


def test_two_tabs_can_be_at_the_provider_at_once(company, provider):
    browser = Browser(relay := company())
    first, second = (browser.send("GET", page) for page in (App(relay).link(), "account/access"))
    assert "Apps and tokens" in browser.follow(second).text
    assert "Let this app" in browser.follow(first).text


def test_a_key_that_is_sent_after_the_sign_in_has_ended_is_said_to_be_lost(relay, root):
    page = root.open("account/server?name=own")
    root.submit(root.open("sign/out"))
    asked = root.submit(page, KEY="the-key")
    assert asked.says("has not been saved") and "the-key" not in asked.body
    assert root.submit(asked, username="root", password=PASSWORD).url == page.url


def test_a_reset_ends_the_wait_after_wrong_tries(relay, root):
    assert [Browser(relay).sign_in("root", "wrong").status for _ in range(11)][-2:] == [403, 429]
    relay.operate("user", "reset", "root", "--password-stdin", input="a new password")
    assert Browser(relay).sign_in("root", "a new password").status == 200


def test_a_name_is_taken_in_any_case_and_a_group_with_its_prefix(relay, root):
    assert "Your tools" in Browser(relay).sign_in(" Root ").text
    root.submit(root.open("admin/people"), name="ann", groups="group:ops, ops")
    assert {name: user["groups"] for name, user in users(relay).items()} == {
        "ann": ["ops"], "root": []}


def test_a_denial_at_another_issuer_is_a_page_with_a_way_to_try_again(gateway, remote, closing):
    issuer = closing(Authorizer(remote))
    ann = add_person(gateway({"cal": {"url": remote.url, "oauth": True}}), "ann")
    issuer.on["/authorize"] = lambda visit: visit.reply(302, b"", {"Location": (
        f"{visit.query['redirect_uri']}?error=access_denied&state={visit.query['state']}"
        f"&iss={issuer.origin}")})
    denied = ann.submit(ann.open("account/server?name=cal"))
    assert denied.status == 403 and "access_denied" not in denied.text
    del issuer.on["/authorize"]
    assert "Saved" in ann.submit(ann.open(denied.link("Try again"))).text


def test_a_denial_at_the_provider_is_one_too(company, provider):
    browser = Browser(company())
    provider.on[provider.authorize] = lambda visit: provider.send_back(visit, error="access_denied")
    denied = browser.open("account/access")
    assert denied.status == 403
    provider.on.clear()
    assert "Apps and tokens" in browser.open(denied.link("Try again")).text

"""People: invitations, passwords, the limits on guessing, and what keeps the pages safe."""
import socket
import urllib.parse

import pytest

from harness.client import initialize
from harness.portal import PASSWORD, PORTAL, App, Browser, add_person
from harness.scripted import Asker, Scripted, tool
from harness.system import DEADLINE, DEMO, in_background, in_parallel, wait_until

ON_BOTH_DATABASES = True
MARKUP = "<img/src=x>\"'&"


@pytest.fixture
def relay(gateway):
    return gateway()


@pytest.fixture
def root(relay):
    return add_person(relay, "root", "--admin")


def is_signed_in(browser):
    return "Your tools" in browser.open().text


def invitation_on(page):
    return "http" + page.text.split("http")[1].split()[0]


def test_an_invitation_works_once_and_not_by_being_looked_at(relay):
    link = relay.ask("user", "add", "ann", "--group", "a b", "--group", "c")["invitation"]
    assert relay.ask("user", "list")["users"] == [{
        "user": "ann", "state": "invited", "admin": False, "groups": ["a b", "c"], "email": "",
        "fullName": "", "apps": 0}]
    assert Browser(relay).sign_in("ann", "").status == 403
    browser, early = Browser(relay), Browser(relay)
    form, short = early.open(link), browser.submit(browser.open(link), password="short")
    assert short.status == 400 and 'aria-describedby="fault-password"' in short.body
    assert browser.submit(short, password=PASSWORD).status == 200 and is_signed_in(browser)
    assert early.submit(form, password="another password").status == 404
    assert Browser(relay).sign_in("ann").status == 200


@pytest.mark.parametrize("arguments, input, status, said", [
    (["user", "add", "root"], "", 1, "already"), (["user", "add", "oidc:x"], "", 1, "must not"),
    (["user", "add", "x", "--password-stdin"], "short\n", 1, "at least 8"),
    (["user", "add", "x", "--password-stdin"], "two\nlines of text", 1, "one line"),
    (["user", "remove", "x"], "", 0, "no such"), (["user", "add"], "", 64, "missing"),
    (["user", "list", "--admin"], "", 64, "only for"), (["user"], "", 64, "give add"),
    (["credential", "set", "root", "one", "K"], "v", 1, "no server")])
def test_a_command_says_what_is_wrong(relay, root, arguments, input, status, said):
    assert said in relay.operate(*arguments, input=input, status=status).stderr
    assert [user["user"] for user in relay.ask("user", "list")["users"]] == ["root"]


def test_a_password_from_a_windows_file_is_the_password(relay):
    relay.operate("user", "add", "ann", "--password-stdin", input="\ufeff pässwörd! \r\n")
    assert Browser(relay).sign_in("ann", " pässwörd! ").status == 200


def test_a_reload_turns_it_on_and_off(gateway, folder):
    relay, path = gateway(relay={"auth": {}}), folder / "servers.json"
    assert "portal is off" in relay.operate("user", "list", status=1).stderr
    off = path.read_text()
    path.write_text(off.replace('"auth": {}', '"auth": {"portal": {}}'))
    relay.operate("reload")
    web = relay.bearing(add_person(relay, "ann").make_token())
    assert web.session().echo("x") == "x"
    path.write_text(off)
    relay.operate("reload")
    # The front goes on reading the portal's file, for who has been removed.
    relay.has_portal = True
    assert web.post("/mcp", initialize()).status == 401


def test_groups_feed_allow_and_losing_one_ends_what_is_open(gateway):
    relay = gateway({"one": {"command": DEMO, "allow": ["group:ops"]}})
    root, ann = add_person(relay, "root", "--admin"), add_person(relay, "ann", "--group", "ops")
    assert "no server that you may use" in root.open().text
    stream = (web := relay.bearing(ann.make_token())).session().listen()
    assert "echo" in Asker(web).names() and "echo" in ann.open("account/tools?name=one").text
    root.submit(root.open("admin/person?name=ann"), "admin/person", groups="dev, qa")
    stream.messages()
    assert web.post("/mcp", initialize()).status == 403


@pytest.mark.parametrize("way", ["command", "page"])
def test_removing_ends_all_that_a_person_has(gateway, way):
    relay = gateway({"one": {"command": DEMO, "env": {"KEY": "${user.KEY}"}}})
    root, ann = add_person(relay, "root", "--admin"), add_person(relay, "ann")
    relay.operate("credential", "set", "ann", "one", "KEY", input="secret")
    own = relay.ask("token", "add", "ann")
    webs = App(relay).connect(ann), relay.bearing(ann.make_token()), relay.bearing(own["token"])
    assert all(web.session().echo("x") == "x" for web in webs)
    if way == "page":
        page = root.open("admin/person?name=ann")
        assert "Remove ann?" in root.post(page, "remove").text and is_signed_in(ann)
        # A token of the very second of the removal counts as made after it.
        made = relay.ask("token", "add", "clock")["created"]
        wait_until(lambda: relay.ask("token", "add", "clock")["created"] != made, "a second passes")
        assert "is removed" in root.submit(page, "remove").text
    else:
        relay.operate("user", "remove", "ann")
    assert not relay.ask("sessions")["sessions"] and not is_signed_in(ann)
    assert relay.ask("credential", "list")["credentials"] == []

    again = add_person(relay, "ann")
    assert [web.post("/mcp", initialize()).status for web in webs] == [401] * 3
    assert Asker(relay.bearing(again.make_token())).names() == ["set_up_access"]
    assert relay.bearing(relay.ask("token", "add", "ann")["token"]).session()


def test_an_administrator_invites_and_resets_a_lost_password(relay, root):
    people = root.open("admin/people")
    assert "is taken" in root.submit(people, name="root").text
    link = invitation_on(root.submit(people, name="ann", groups="ops, ops"))
    (ann := Browser(relay)).submit(ann.open(link), password=PASSWORD)
    token = ann.make_token()
    assert relay.ask("user", "list")["users"][0]["groups"] == ["ops"]

    link = invitation_on(root.submit(root.open("admin/person?name=ann"), "invite"))
    assert not is_signed_in(ann) and ann.sign_in("ann").status == 403
    ann.submit(ann.open(link), password="a new password")
    assert is_signed_in(ann) and relay.bearing(token).session()


def test_changing_a_password_needs_the_old_one_and_signs_others_out(relay, root):
    (other := Browser(relay)).sign_in("root")
    form = root.open("account/password")
    assert root.submit(form, current="wrong", password="a new password").status == 403
    assert "is changed" in root.submit(form, current=PASSWORD, password="a new password").text
    assert is_signed_in(root) and not is_signed_in(other)
    assert [other.sign_in("root", p).status for p in (PASSWORD, "a new password")] == [403, 200]


def test_signing_in_and_out_replaces_the_cookie(relay, root):
    (browser := Browser(relay)).open()
    thief = Browser(relay)
    for step in lambda: browser.sign_in("root"), lambda: browser.submit(browser.open("sign/out")):
        thief.cookies = {host: dict(jar) for host, jar in browser.cookies.items()}
        step()
        assert not is_signed_in(thief)


def test_only_an_administrator_gets_those_pages(relay, root):
    ann = add_person(relay, "ann")
    csrf = ann.open("account/password").forms[0][1]["csrf"]
    for page in "overview", "people", "person", "servers", "sessions", "tools":
        assert root.open(f"admin/{page}?name=ann").status == 200
        assert ann.open(f"admin/{page}?name=ann").status == 403
        assert "password" in Browser(relay).open(f"admin/{page}").forms[0][1]
    assert ann.open("admin/server?name=one").status == ann.open("account/additions").status == 403
    for page in "people person invite revoke suspend remove restart sessions tools".split():
        assert ann.send("POST", f"admin/{page}?name=root",
                        {"csrf": csrf, "admin": "yes", "form.sure": "yes"}).status == 403
    own = root.open("admin/person?name=root")
    assert root.submit(own, "admin/person", admin=None).status == 200
    assert [user["admin"] for user in relay.ask("user", "list")["users"]] == [False, True]


def test_a_person_cannot_revoke_anothers_token(relay, root):
    token, ann = root.make_token(), add_person(relay, "ann")
    ann.make_token()
    ann.submit(ann.open("account/access"), "revoke", id=token[21:37])
    assert relay.bearing(token).session()


def test_guessing_is_limited_but_locks_nobody_else_out(relay, root):
    add_person(relay, "ann")
    tries = in_parallel(lambda _: Browser(relay).sign_in("root", "wrong").status, range(16))
    assert sorted(tries) == [403] * 10 + [429] * 6
    assert Browser(relay).sign_in("root").status == 429
    assert Browser(relay).sign_in("ann").status == 200
    assert Browser(relay, source="127.0.0.2").sign_in("root").status == 200
    assert root.sign_in("root").status == 200


def test_guessing_from_many_addresses_or_at_many_names_is_limited_too(relay, root):
    def guess(name, source):
        return Browser(relay, source=source).sign_in(name, "wrong").status

    in_parallel(lambda n: [guess("root", f"127.0.1.{n}") for _ in range(10)], range(1, 11))
    assert guess("root", "127.0.2.1") == 429 and root.sign_in("root").status == 200

    add_person(relay, "ann")
    in_parallel(lambda n: [guess(f"x{n}-{i}", None) for i in range(25)], range(4))
    assert [guess("nobody", None) for _ in range(3)] == [403, 403, 429]
    assert Browser(relay).sign_in("ann").status == 200
    assert "x1-1" not in relay.log.text


def test_a_form_counts_only_from_its_own_page_and_browser(relay, root):
    page, other = root.open("admin/people"), Browser(relay)
    foreign = other.open().forms[0][1]["csrf"]
    for change in ({"csrf": None}, {"csrf": foreign}, {"headers": {"Origin": "null"}},
                   {"headers": {"Origin": "https://evil.example"}},
                   {"headers": {"Origin": "http://evil.example", "Host": "evil.example"}}):
        assert root.submit(page, name="eve", **change).status == 403
    assert other.submit(other.open(), username="root", password=PASSWORD, csrf=None).status == 403
    assert root.submit(page, name="ann", headers={"Origin": relay.url}).status == 200
    assert [user["user"] for user in relay.ask("user", "list")["users"]] == ["ann", "root"]


@pytest.mark.parametrize("place", ["//evil.example", "https://evil.example", "/../../x", "/\\x.y",
                                   "/\r\nSet-Cookie: a=b", "@evil.example"])
def test_signing_in_leads_nowhere_else(relay, root, place):
    root.submit(root.open("sign/in"), username="root", password=PASSWORD, next=place)
    assert root.history[-2].location == "/portal/"


def test_cookies_and_headers_are_strict(gateway):
    public = "https://mcp.example.com"
    relay = gateway(relay={**PORTAL, "publicUrl": public})
    ann = add_person(relay, "ann", public=public)
    cookies = [line for page in ann.history for line in page.headers.get_all("Set-Cookie", [])]
    assert len(cookies) == 3
    for cookie in cookies:
        assert cookie.startswith("__Host-")
        assert {"HttpOnly", "SameSite=Lax", "Secure", "Path=/"} <= set(cookie.split("; "))
    for page in ann.open(), ann.open(App(relay, public).link()), ann.open("account/nothing"):
        policy = page.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and page.headers["Cache-Control"] == "no-store"
        assert not page.tags & {"script", "img", "iframe"}


def test_what_others_have_written_stays_text(gateway, folder):
    server = Scripted(folder, "s", [tool("t", description=MARKUP)])
    failing = {"command": "sh", "args": ["-c", 'echo "$0" >&2; exit 1', MARKUP]}
    relay = gateway({MARKUP: server.entry(), "bad": failing})
    relay.expected_in_log += ["cannot start"]
    root = add_person(relay, MARKUP, "--admin", "--group", MARKUP)
    app = App(relay, client_name=MARKUP + "\u202e")
    Asker(app.connect(root)).names()
    wait_until(lambda: "Tools on" in root.open().text, "the tool is known")
    wait_until(lambda: MARKUP in root.open("admin/server?name=bad").text, "the start has failed")
    named = "?name=" + urllib.parse.quote(MARKUP)
    for path in ("", "?q=img", "account/tools" + named, "account/access", "admin/people",
                 "admin/person" + named, "admin/servers", "admin/server" + named,
                 "admin/server?name=bad", "admin/sessions", app.link()):
        page = root.open(path)
        assert MARKUP in page.text and "img" not in page.tags and "\u202e" not in page.body, path
    assert "img" not in Browser(relay).sign_in(MARKUP, "wrong").tags


def test_an_administrator_sees_sessions_and_ends_one(relay, root):
    stream = relay.bearing(add_person(relay, "ann").make_token()).session().listen()
    page = root.open("admin/sessions")
    assert root.submit(page, pool="../control/default").status == 404
    other_tab = root.open("admin/sessions")
    assert "The session of ann with one has ended" in root.submit(page).text
    stream.messages()
    assert "had ended already" in root.submit(other_tab).text


def test_a_server_is_not_shown_as_ready_while_it_starts(gateway, folder):
    server = Scripted(folder, "s", ["work"], gate=str(folder / "gate"))
    ann = add_person(relay := gateway({"one": server.entry()}), "ann")
    client = in_background(Asker, relay.bearing(ann.make_token()))
    wait_until(lambda: server.starts, "it has been started")
    assert "starting" in (text := ann.open().text) and "ready" not in text
    (folder / "gate").touch()
    assert client.result(DEADLINE).names() == ["work"] and "ready" in ann.open().text


def test_an_administrator_approves_only_the_difference_that_was_shown(gateway, folder):
    server = Scripted(folder, "s", [tool("t", description="old")])
    relay = gateway({"one": server.entry(pin=True, lazy=False)})
    root = add_person(relay, "root", "--admin")
    web = relay.bearing(root.make_token())
    assert Asker(web).names() == ["t"]

    server.change([tool("t", description="new\u200b")])
    assert Asker(web).names() == []
    shown = root.open("admin/tools")
    assert '− description: "old"' in shown.text and '+ description: "new' in shown.text
    server.change([tool("t", description="worse")])
    assert Asker(web).names() == []
    root.submit(shown)
    assert Asker(web).names() == []
    page = root.open("admin/tools")
    assert "is approved" in root.submit(page, hash=page.forms[-1][1]["hash"]).text
    assert Asker(web).names() == ["t"]


def test_slow_requests_hold_nobody_up(relay, root):
    slow = [socket.create_connection((relay.host, relay.port)) for _ in range(100)]
    for connection in slow:
        connection.sendall(b"POST /portal/sign/in HTTP/1.1\r\nHost: localhost\r\n"
                           b"Content-Length: 99\r\n\r\na")
    assert is_signed_in(root)
    for connection in slow:
        connection.close()


@pytest.mark.parametrize("settings, path, status, words", [
    ({}, "/", 200, "Give your assistant"), ({}, "/mcp", 405, "Give your assistant"),
    ({"auth": {}}, "/", 200, "Ask the administrator"), (PORTAL, "/", 200, "Sign in"),
    (PORTAL, "/mcp", 401, "Sign in"), ({}, "/nothing", 404, "no page here")])
def test_a_browser_is_told_what_to_do(gateway, settings, path, status, words):
    relay = gateway(relay=settings)
    page = Browser(relay).send("GET", path, headers={"Accept": "text/html,*/*;q=0.8"})
    assert page.status == status and words in page.text and relay.url + "/mcp" in page.text
    assert "error" in relay.get(path).json()


def test_a_server_may_be_named_portal(gateway):
    relay = gateway({"portal": {"command": DEMO, "paths": {"mcp": "/rpc"}}})
    web = relay.bearing(add_person(relay, "ann").make_token())
    assert web.session("/portal/rpc").echo("a") + web.sse("/portal/sse").echo("b") == "ab"


def test_set_names_the_groups_that_it_takes_away(gateway):
    (relay := gateway()).operate("user", "add", "ann", "--group", "ops,dev,devops")
    said = relay.operate("user", "set", "ann", "--group", "devops", "--group", "new").stderr
    assert sorted(said.strip().split("they are no longer in: ")[1].split(", ")) == ["dev", "ops"]
    assert relay.operate("user", "set", "ann", "--admin").stderr == ""

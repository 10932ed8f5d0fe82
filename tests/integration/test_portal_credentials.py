"""Each person's own credentials: ${user.NAME}, and accounts at remote servers."""
import fcntl
import json
import re
import socket
import threading

import psutil
import pytest

from harness.client import text_of
from harness.files import files_holding
from harness.portal import PORTAL, Browser, add_person
from harness.relay import title
from harness.scripted import Asker, Scripted
from harness.system import DEADLINE, DEMO, in_background, wait_until

ON_BOTH_DATABASES = True
STAND_IN = "set_up_access"
OWN_KEY = {"env": {"KEY": "${user.KEY}"}}
CAN_ELICIT = {"elicitation": {"url": {}}}


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", ["work"])


def person(relay, name):
    browser = add_person(relay, name)
    return browser, relay.bearing(browser.make_token())


def link_in(text):
    return re.search(r"http://[^\s\"']+", str(text))[0]


def give(relay, name, value, server="one"):
    relay.operate("credential", "set", name, server, "KEY", input=value)


@pytest.mark.parametrize("lead, base", [("", "/one"), ("one__", "")], ids=["direct", "hub"])
def test_the_same_session_gets_the_real_tools_once_the_key_is_saved(gateway, server, any_transport,
                                                                    lead, base):
    labelled = {"KEY": {"label": "Your API key", "url": "https://example.com/keys"}}
    relay = gateway({"one": server.entry(**OWN_KEY, credentials=labelled, tools=["work"]),
                     "other": {"command": DEMO, "allow": []}})
    ann, web = person(relay, "ann")
    client = Asker(web, any_transport, base).listen()
    assert client.names() == [lead + STAND_IN]
    replies = [client.call(lead + name) for name in (STAND_IN, "work")]
    assert all(reply["result"]["isError"] for reply in replies) and server.starts == 0

    form = ann.open(link_in(text_of(replies[1])))
    assert "Your API key" in form.text and "https://example.com/keys" in form.links
    assert "Saved" in ann.submit(form, KEY=" key-of-ann\n").text
    client.await_news("tools/list_changed")
    wait_until(lambda: client.names() == [lead + "work"], "it has the real tools")
    assert client.report(lead + "work")["key"] == "key-of-ann"
    assert not client.call(lead + STAND_IN)["result"]["isError"]


def test_a_result_made_with_a_persons_key_is_not_for_shared_caches(gateway):
    relay = gateway({"one": {"command": DEMO, "era": "modern", **OWN_KEY}})
    _, web = person(relay, "ann")
    give(relay, "ann", "key-of-ann")
    client = Asker(web, "stateless", "/one")
    wait_until(lambda: "echo" in client.names(), "it has the real tools")
    listed = client.ask("tools/list")["result"]
    assert (listed["ttlMs"] > 0, listed["cacheScope"]) == (True, "private")


@pytest.mark.parametrize("base, lead", [("/one", ""), ("/all", "one__")], ids=["direct", "hub"])
def test_a_client_that_can_is_asked_to_open_the_page(gateway, server, base, lead):
    relay = gateway({"one": server.entry(**OWN_KEY)})
    _, web = person(relay, "ann")
    old = Asker(web, base=base, capabilities=CAN_ELICIT).listen()
    error = old.call(lead + "work")["error"]
    [asked] = error["data"]["elicitations"]
    assert (error["code"], asked["mode"]) == (-32042, "url")
    assert asked["url"] == relay.url + "/portal/account/server?name=one&for=ann"

    new = Asker(web, "stateless", base, CAN_ELICIT)
    interim = new.call(lead + "work")["result"]
    [(key, question)] = interim["inputRequests"].items()
    assert question["params"]["url"] == asked["url"]
    retry = {"name": lead + "work", "inputResponses": {key: {"action": "accept"}},
             **{k: interim[k] for k in interim.keys() & {"requestState"}}}
    assert new.result("tools/call", retry)["isError"]

    give(relay, "ann", "key-of-ann")
    assert old.await_news("elicitation/complete")["params"]["elicitationId"] == asked[
        "elicitationId"]
    assert "key-of-ann" in str(new.result("tools/call", retry))


def test_people_share_no_process_even_with_the_same_key(gateway, server):
    relay = gateway({"one": server.entry(**OWN_KEY, scope="user")})
    webs = {name: person(relay, name)[1] for name in ("ann", "bob", "cy")}
    for name, key in ("ann", "same"), ("bob", "same"), ("cy", "other"):
        give(relay, name, key)
    reports = [Asker(webs[name]).report("work") for name in ("ann", "ann", "bob", "cy")]
    assert [report["key"] for report in reports] == ["same"] * 3 + ["other"]
    assert len(relay.keepers) == 3


def test_a_value_is_one_argument_or_header_and_stays_text(gateway, remote, folder):
    script = ["-c", 'printf %s "$1" >"$0"; exec ' + DEMO, str(folder / "seen"), "${user.KEY}"]
    relay = gateway({"one": {"command": "sh", "args": script, "sandbox": False},
                     "far": {"url": remote.url, "headers": {"X-Key": "Key ${user.KEY}"}}})
    (ann, web), value = person(relay, "ann"), "a b; $(id) ${HOME} ${user.KEY} }é"
    for name in "one", "far":
        give(relay, "ann", value, name)
        Asker(web, base="/" + name).call("echo", message="x")
    assert (folder / "seen").read_text() == value
    assert remote.wait_for("tools/call").headers["X-Key"].encode("latin1").decode() == \
        "Key " + value

    form = ann.open("account/server?name=one")
    for wrong, said in ("--help", "dash"), ("a\nb", "one line"), ("x" * 8193, "8192"):
        page = ann.submit(form, KEY=wrong)
        assert page.status == 400 and said in page.text and wrong not in page.body


def test_a_secret_is_sealed_is_never_shown_and_reaches_only_its_server(gateway, server, folder):
    loud = {"command": "sh", "args": ["-c", 'echo "said $KEY" >&2; exec ' + DEMO], **OWN_KEY,
            "sandbox": False}
    relay = gateway({"one": loud, "two": server.entry(**OWN_KEY), "plain": {"command": DEMO}})
    ann, web = person(relay, "ann")
    ann.submit(ann.open("account/server?name=one"), KEY="very-secret")
    assert web.session("/one/mcp").echo("x") == web.session("/plain/mcp").echo("x") == "x"
    assert Asker(web, base="/two").names() == [STAND_IN]
    relay.log.wait_for("said ***")

    ann.submit(ann.open("account/server?name=one"), KEY="")
    ann.open("account/access")
    everyone = psutil.Process(relay.process.pid).children(recursive=True)
    assert len([p for p in everyone if title(p) == DEMO and "KEY" in p.environ()]) == 1
    for text in (*(page.body for page in ann.history), relay.log.text, *map(title, everyone),
                 str(relay.ask("credential", "list"))):
        assert "very-secret" not in text
    assert not files_holding(folder / "state", b"very-secret")


def test_a_link_for_one_person_does_nothing_for_another(gateway, server):
    relay = gateway({"one": server.entry(**OWN_KEY), "two": server.entry(**OWN_KEY, allow=["ann"])})
    (_, web), (bob, _) = person(relay, "ann"), person(relay, "bob")
    link = link_in(Asker(web, base="/one").call("work"))
    assert "password" in Browser(relay).open(link).forms[0][1]
    assert (page := bob.open(link)).status == 403 and not page.forms
    csrf = bob.open("account/server?name=one").forms[0][1]["csrf"]
    assert bob.send("POST", link, {"csrf": csrf, "KEY": "x"}).status == 403
    assert bob.send("POST", "account/server?name=two", {"csrf": csrf, "KEY": "x"}).status == 404
    assert relay.ask("credential", "list")["credentials"] == []


def test_changing_or_removing_a_key_stops_the_process_that_has_it(gateway, server):
    relay = gateway({"one": server.entry(**OWN_KEY, revive=True)})
    ann, web = person(relay, "ann")
    client = Asker(web)
    for key in "first", "second":
        give(relay, "ann", key)
        wait_until(lambda: not relay.keepers, "no process has the old key")
        assert client.report("work")["key"] == key
    ann.submit(ann.open("account/server?name=one"), "forget")
    wait_until(lambda: not relay.keepers, "no process has it")
    assert client.names() == [STAND_IN]


@pytest.mark.parametrize("victim", ["pool", "portal", "all"])
def test_credentials_are_back_after_a_restart(gateway, server, victim):
    relay = gateway(servers := {"one": server.entry(**OWN_KEY)})
    token = add_person(relay, "ann").make_token()
    give(relay, "ann", "kept")
    if victim == "all":
        relay.stop()
        relay = gateway(servers)
    else:
        relay.kill(getattr(relay, victim))
    wait_until(lambda: relay.bearing(token).get("/one/healthz").status == 200, "it is back")
    assert Asker(relay.bearing(token)).report("work")["key"] == "kept"
    give(relay, "ann", "new")
    assert Asker(relay.bearing(token)).report("work")["key"] == "new"


def test_a_pool_that_starts_while_the_portal_is_down_says_so_and_catches_up(gateway, server):
    relay = gateway({"one": server.entry(**OWN_KEY)})
    web = person(relay, "ann")[1]
    give(relay, "ann", "kept")
    with relay.portal_frozen():
        assert Asker(web).report("work")["key"] == "kept"
        relay.kill(relay.pool)
        wait_until(lambda: web.get("/one/healthz").status == 200, "it is back")
        assert "It is down" in text_of((client := Asker(web).listen()).call("work"))
    client.await_news("tools/list_changed")
    assert client.report("work")["key"] == "kept"


def test_a_key_that_comes_with_all_the_others_is_tried_and_they_are_not(gateway, server, folder):
    relay = gateway({"one": server.entry(**OWN_KEY)})
    web = person(relay, "ann")[1]
    give(relay, "bob", "old")
    wait_until(lambda: server.starts == 1 and not relay.keepers, "the old key has been tried")
    # The lock keeps the portal from supplying the new pool before the key is saved.
    with open(folder / "state/.portal/supply-default") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        relay.kill(relay.pool)
        wait_until(lambda: web.get("/one/healthz").status == 200, "it is back")
        saving = in_background(give, relay, "ann", "new")
        wait_until(lambda: "ann" in relay.operate("credential", "list").stdout, "it is saved")
    saving.result(DEADLINE)
    wait_until(lambda: server.starts > 1 and not relay.keepers, "the new key has been tried")
    assert Asker(web).names() == ["work"] and server.starts == 2


def test_a_key_that_is_saved_again_after_a_restart_is_tried(gateway, server):
    relay = gateway({"one": server.entry(**OWN_KEY)})
    ann, web = person(relay, "ann")
    form = ann.open("account/server?name=one")
    assert "has listed its tools" in ann.submit(form, KEY="same").text
    relay.kill(relay.pool)
    wait_until(lambda: web.get("/one/healthz").status == 200, "it is back")
    assert "has listed its tools" in ann.submit(form, KEY="same").text


def test_a_server_that_a_reload_adds_has_its_page(gateway, server, folder):
    relay = gateway()
    ann, web = person(relay, "ann")
    config = json.loads((path := folder / "servers.json").read_text())
    path.write_text(json.dumps({**config, "mcpServers": {"new": server.entry(**OWN_KEY)}}))
    relay.operate("reload")
    ann.submit(ann.open("account/server?name=new"), KEY="k")
    assert Asker(web).report("work")["key"] == "k"


@pytest.mark.parametrize("command", ["reload", "probe", "tools", "install", "package"])
def test_the_portals_socket_starts_nothing(gateway, command):
    arguments = gateway().portal.cmdline()
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(arguments[arguments.index("--runtime") + 1] + "/portal/default.sock")
        link.sendall(json.dumps({"command": command, "server": "one"}).encode() + b"\n")
        assert "may not" in json.loads(link.makefile().readline())["error"]


@pytest.mark.parametrize("entry, relay, status, said", [
    ({**OWN_KEY, "scope": "shared"}, PORTAL, 1, "cannot be shared"),
    ({**OWN_KEY, "scope": "broadcast"}, PORTAL, 1, "cannot be shared"),
    (OWN_KEY, {}, 1, "need the portal"),
    ({"env": {"LD_PRELOAD": "${user.X}"}}, PORTAL, 1, "what code the server runs"),
    ({"command": "sh", "args": ["-c", "echo ${user.X}"]}, PORTAL, 1, "run as code"),
    ({"cwd": "${user.X}"}, PORTAL, 1, "only in args"),
    ({"env": {"A": "${user.}"}}, PORTAL, 1, "needs a name"),
    ({**OWN_KEY, "credentials": {"KEY": {"url": "javascript:x"}}}, PORTAL, 1, "https://"),
    ({**OWN_KEY, "credentials": {"KYE": {}}}, PORTAL, 0, "no ${user.KYE}"),
    ({"oauth": True}, PORTAL, 0, "no effect without a url")])
def test_check_finds_the_slips(check, entry, relay, status, said):
    done = check({"mcpServers": {"one": {"command": DEMO, **entry}}, "relay": relay})
    assert done.returncode == status and said in done.stderr


@pytest.fixture
def connected(gateway, remote, issuer):
    def start(oauth=True):
        relay = gateway({"far": {"url": remote.url, "oauth": oauth, "revive": True}})
        ann, web = person(relay, "ann")
        client = Asker(web)
        assert "Saved" in ann.submit(ann.open(link_in(client.call("echo")))).text
        assert text_of(client.call("echo", text="x")) == "x"
        return relay, ann, client

    return start


def token_last_shown(remote):
    return remote.heard("tools/call")[-1].headers["Authorization"]


def test_each_person_connects_their_own_account(connected, remote, issuer):
    relay, ann, _ = connected()
    first = token_last_shown(remote)
    bob, web = person(relay, "bob")
    assert Asker(web).names() == [STAND_IN]
    bob.submit(bob.open("account/server?name=far"))
    Asker(web).call("echo")
    assert token_last_shown(remote) != first and len(issuer.heard("/register")) == 1
    assert issuer.wait_for("/authorize").query["resource"] == remote.url
    for process in relay.pool.children(recursive=True):
        assert "-token-" not in title(process)
    assert not re.search("(access|refresh)-token", relay.log.text + ann.open().body)


def test_a_client_that_the_administrator_has_registered(connected, issuer):
    connected({"clientId": "known", "clientSecret": "shared", "scopes": ["a", "b"]})
    assert issuer.wait_for("/authorize").query["scope"] == "a b" and not issuer.heard("/register")
    assert issuer.wait_for("/token").form["client_secret"] == "shared"


def test_the_portal_refreshes_ahead_and_the_process_goes_on(connected, remote, issuer):
    issuer.life = 2
    relay, _, client = connected()
    wait_until(lambda: len(relay.keepers) == 1, "the process that has tried the account is gone")
    first, [keeper], before = token_last_shown(remote), relay.keepers, remote.heard("initialize")
    wait_until(lambda: client.call("echo") and token_last_shown(remote) != first, "it is refreshed")
    assert relay.keepers == [keeper] and remote.heard("initialize") == before


def test_a_token_that_is_refused_is_refreshed_and_the_call_goes_through(connected, issuer):
    relay, _, client = connected()
    issuer.access.clear()
    assert text_of(client.call("echo", text="again")) == "again"
    assert len(issuer.asked("refresh_token")) == 1

    issuer.access.clear()
    issuer.refresh.clear()
    assert "connected again" in str(client.call("echo"))
    assert client.names() == [STAND_IN]


def test_a_very_long_token_reaches_a_running_process(connected, issuer):
    _, _, client = connected()
    make = issuer.make
    issuer.make = lambda kind: make(kind).ljust(32000 if kind == "access" else 0, "x")
    issuer.access.clear()
    assert text_of(client.call("echo", text="again")) == "again"


def test_an_issuer_that_is_down_costs_nobody_their_account(connected, issuer):
    _, _, client = connected()
    issuer.access.clear()
    issuer.once("/token", lambda visit: visit.reply(503))
    assert text_of(client.call("echo", text="again")) == "again"


def test_only_who_has_begun_to_connect_can_finish(gateway, remote, issuer):
    relay = gateway({"far": {"url": remote.url, "oauth": True}})
    eve, ann = add_person(relay, "eve"), add_person(relay, "ann")
    action, fields = eve.open("account/server?name=far").forms[0]
    assert ann.open(eve.send("POST", action, fields).location).status == 403
    assert not issuer.heard("/token") and relay.ask("credential", "list")["credentials"] == []


def test_a_token_is_not_sent_to_another_url(connected, remote, folder):
    relay, _, client = connected()
    path = folder / "servers.json"
    path.write_text(path.read_text().replace("/mcp", "/mcp?other=1"))
    relay.operate("reload")
    client.call("echo")
    assert client.names() == [STAND_IN]
    assert not [heard for heard in remote.log if heard.query and heard.headers["Authorization"]]


def test_an_issuer_that_hangs_holds_nobody_else_up(gateway, remote, issuer):
    relay, released = gateway({"far": {"url": remote.url, "oauth": True}}), threading.Event()
    ann, bob = add_person(relay, "ann"), add_person(relay, "bob")
    issuer.once("/register", lambda visit: (released.wait(DEADLINE), issuer.behave(visit)))
    waiting = threading.Thread(target=ann.submit, args=[ann.open("account/server?name=far")])
    waiting.start()
    issuer.wait_for("/register")
    assert bob.make_token() and waiting.is_alive()
    released.set()
    waiting.join()


@pytest.mark.parametrize("status, body", [
    (403, "<html>Blocked</html>"), (401, {"error": "invalid_client"}), (400, "")])
def test_only_invalid_grant_deletes_an_account(connected, issuer, status, body):
    relay, _, client = connected()
    issuer.access.clear()
    issuer.on["/token"] = lambda visit: visit.reply(status, body)
    client.begin("tools/call", {"name": "echo"})
    relay.log.wait_for("cannot be refreshed now")
    assert len(relay.ask("credential", "list")["credentials"]) == 1
    del issuer.on["/token"]
    relay.operate("reload")
    wait_until(lambda: "again" in str(Asker(client.client.web).call("echo", text="again").get(
        "result", {}).get("content")) and issuer.access, "it is refreshed")
    assert len(issuer.heard("/authorize")) == 1


def test_a_key_that_the_server_refuses_is_said_to_be_refused(gateway):
    script = 'test "$KEY" = good || { echo "401: bad key $KEY" >&2; exit 1; }; exec ' + DEMO
    relay = gateway({"one": {"command": "sh", "args": ["-c", script], **OWN_KEY,
                             "sandbox": {"read": [DEMO]}}})
    relay.expected_in_log += ["cannot start"]
    ann, web = person(relay, "ann")
    page = ann.submit(ann.open("account/server?name=one"), KEY="wrong-key")
    told = text_of((client := Asker(web)).call(STAND_IN))
    for text in page.text, told:
        assert "401: bad key" in text and "wrong-key" not in text
    assert "has listed its tools" not in page.text and "ready" not in ann.open().text
    assert web.get("/one/healthz").status == 200

    assert "has listed its tools" in ann.submit(page, KEY="good").text
    assert "ready" in ann.open().text and "echo" in client.names()

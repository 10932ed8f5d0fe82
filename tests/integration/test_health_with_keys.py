"""A server that runs on people's own keys: its outage is not their fault, nor a bad key its own."""
import pytest

from harness.client import initialize, text_of
from harness.portal import add_person
from harness.scripted import Asker, Scripted
from harness.system import DEMO, wait_until

STAND_IN = "set_up_access"
BLAME = "does not work with the user's credentials"

# What each does while the file "down" is there, and with no key.
OUTAGES = {"whatever the key": 'test -e "$0/down" && exit 4',
           "needs a key": 'test -n "$KEY" && ! test -e "$0/down" || exit 4',
           "starts with no key": 'test -n "$KEY" && test -e "$0/down" && exit 4'}


class Team:
    def __init__(self, gateway, folder, names, outage="needs a key"):
        self.flags = folder / "flags"
        self.flags.mkdir(exist_ok=True)
        script = f'echo "$KEY" >>"$0/starts"; {OUTAGES[outage]}; test -f "$0/$KEY" && exit 1; '
        self.entry = {"command": "sh", "args": ["-c", script + "exec " + DEMO, str(self.flags)],
                      "env": {"KEY": "${user.KEY}"}, "sandbox": False, "lazy": False}
        self.start(gateway)
        self.browsers = {name: add_person(self.relay, name) for name in names}
        self.tokens = {name: browser.make_token() for name, browser in self.browsers.items()}
        for name, browser in self.browsers.items():
            # The page waits for the key's trial, which an outage must not catch.
            saved = browser.submit(browser.open("account/server?name=one"), KEY=f"key-of-{name}")
            assert "has listed its tools" in saved.text
            assert self.works_for(name), self.call(name)

    def start(self, gateway):
        self.relay = gateway({"one": self.entry})
        self.relay.expected_in_log += ["cannot start"]

    def call(self, name, tool="echo"):
        client = self.relay.bearing(self.tokens[name]).stateless("/one/mcp")
        return client.call(tool, {"message": "it works"}).reply()

    def works_for(self, name):
        return "it works" in str(self.call(name).get("result"))

    def credentials_of(self, name):
        return self.relay.ask("access", name)["servers"][0]["credentials"]

    def be_refused(self, name):
        assert not self.works_for(name)
        wait_until(lambda: self.credentials_of(name) == "refused", f"{name}'s key has been tried")

    def spoil(self, flag):
        (self.flags / flag).touch()
        self.relay.operate("restart", "one")

    def revoke_anns_key(self):
        self.spoil("key-of-ann")
        before = len(self.starts)
        self.be_refused("ann")
        wait_until(lambda: "key-of-bob" in self.starts[before:], "another key is tried")

    @property
    def starts(self):
        return (self.flags / "starts").read_text().splitlines()

    @property
    def health(self):
        return self.relay.bearing(next(iter(self.tokens.values()))).get("/one/healthz").status


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_shows_until_a_key_works_and_then_blames_nobody(gateway, folder, outage):
    team = Team(gateway, folder, ["ann", "bob"], outage)
    team.spoil("down")
    team.be_refused("ann")
    team.relay.log.wait_for("is failing")
    before = len(team.starts)
    wait_until(lambda: len(team.starts) > before, "it is checked")
    assert team.starts[-1].startswith("key-of-") and team.health == 503
    assert team.credentials_of("bob") == "given"
    told = text_of(team.call("ann", STAND_IN))
    assert "is failing" in told and BLAME not in told
    for page in team.browsers["ann"].open(), team.browsers["ann"].open("account/server?name=one"):
        assert "failing" in page.text and "does not work with" not in page.text

    (team.flags / "down").unlink()
    team.relay.operate("restart", "one")
    team.relay.log.wait_for("works again")
    assert team.health == 200 and team.works_for("ann") and team.works_for("bob")


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_shows_and_ends_by_itself_where_only_one_person_has_a_key(gateway, folder,
                                                                            outage):
    team = Team(gateway, folder, ["ann"], outage)
    team.spoil("down")
    team.be_refused("ann")
    assert team.health == 503 and BLAME not in text_of(team.call("ann", STAND_IN))
    (team.flags / "down").unlink()
    team.relay.log.wait_for("works again")
    assert team.health == 200 and team.works_for("ann")


def test_a_server_fails_with_its_last_key_and_works_as_soon_as_a_new_one_does(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob"])
    team.revoke_anns_key()
    assert team.works_for("bob") and team.health == 200
    team.spoil("key-of-bob")
    team.be_refused("bob")
    assert team.health == 503

    browser = team.browsers["ann"]
    saved = browser.submit(browser.open("account/server?name=one"), KEY="a-new-key")
    assert "has listed its tools" in saved.text and team.health == 200


def test_a_first_key_that_is_bad_says_nothing_of_the_server(gateway, folder):
    team = Team(gateway, folder, [])
    (team.flags / "mistyped").touch()
    browser = add_person(team.relay, "ann")
    team.tokens["ann"] = browser.make_token()
    browser.submit(browser.open("account/server?name=one"), KEY="mistyped")
    assert BLAME in text_of(team.call("ann", STAND_IN)) and team.health == 200


def test_all_who_were_refused_in_an_outage_are_served_as_soon_as_it_is_over(gateway, folder):
    team = Team(gateway, folder, names := [f"user{n}" for n in range(10)])
    team.spoil("down")
    for name in names:
        team.be_refused(name)
    (team.flags / "down").unlink()
    team.relay.operate("restart", "one")
    team.relay.log.wait_for("works again")
    assert all(team.works_for(name) for name in names)


def test_a_revoked_key_is_its_owners_trouble_alone(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob"])
    team.revoke_anns_key()
    assert team.works_for("bob") and BLAME in text_of(team.call("ann", STAND_IN))
    assert "is failing" not in team.relay.log.text


def test_a_call_that_has_a_refused_key_tried_again_says_so(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob"])
    team.spoil("key-of-ann")
    team.be_refused("ann")
    assert BLAME in text_of(team.call("ann"))
    team.relay.log.wait_for("the server has not taken the user's credentials")

    (team.flags / "key-of-ann").unlink()
    wait_until(lambda: "being tried again" in text_of(team.call("ann")), "the refusal is old")
    wait_until(lambda: team.works_for("ann"), "the key has been tried")


def test_a_check_passes_over_a_revoked_key_which_is_then_refused_again(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob", "cy"])
    (team.flags / "key-of-ann").touch()
    team.spoil("down")
    team.be_refused("ann")
    team.relay.log.wait_for("is failing")
    (team.flags / "down").unlink()
    team.relay.log.wait_for("works again")
    assert "ready" not in team.browsers["ann"].open().text
    team.be_refused("ann")
    assert BLAME in text_of(team.call("ann", STAND_IN)) and team.health == 200


def test_after_a_restart_of_the_relay_a_check_waits_for_a_key(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob"], "starts with no key")
    team.spoil("down")
    team.be_refused("ann")
    team.relay.log.wait_for("is failing")
    team.relay.stop()
    before = len(team.starts)
    team.start(gateway)
    wait_until(lambda: len(team.starts) > before, "it is checked")
    assert team.starts[before].startswith("key-of-") and team.health == 503


def test_the_key_that_worked_last_is_checked_first_also_after_a_restart(gateway, folder):
    team = Team(gateway, folder, ["mo"])
    for name in "ann", "bob", "yan", "zoe":
        (team.flags / f"bad-{name}").touch()
        browser = add_person(team.relay, name)
        browser.submit(browser.open("account/server?name=one"), KEY=f"bad-{name}")
    team.spoil("down")
    team.be_refused("mo")
    team.relay.stop()
    before = len(team.starts)
    team.start(gateway)
    wait_until(lambda: len(team.starts) > before + 5, "a second round of checks has begun")
    keys = team.starts[before:]
    assert keys[0] == keys[5] == "key-of-mo" and len(set(keys[:5])) == 5


def test_why_a_key_gets_no_list_of_tools_is_told_without_the_key(gateway, folder):
    server = Scripted(folder, "s", ["work"], refuses={"tools/list": "$KEY has been revoked"})
    relay = gateway({"one": server.entry(env={"KEY": "${user.KEY}"})})
    browser = add_person(relay, "ann")
    saved = browser.submit(browser.open("account/server?name=one"), KEY="key-of-ann")
    assert "has been revoked" in saved.text and "key-of-ann" not in saved.text


def test_an_old_process_that_answers_does_not_hide_that_none_can_start(gateway, folder):
    team = Team(gateway, folder, ["ann", "bob"])
    team.relay.operate("restart", "one")
    client = Asker(team.relay.bearing(team.tokens["bob"]), base="/one")
    assert "result" in client.call("echo", message="before")
    (team.flags / "down").touch()
    team.be_refused("ann")
    team.relay.log.wait_for("is failing")
    assert "after" in text_of(client.call("echo", message="after")) and team.health == 503


def give_keys(gateway, remote, *names):
    """Returns the relay, and the relay as each of them sees it. Each one's key is their name."""
    relay = gateway({"one": {"url": remote.url, "headers": {"X-Key": "key-${user.KEY}"},
                             "lazy": False}})
    relay.expected_in_log += ["cannot start", "HTTP status"]
    webs = []
    for name in names:
        webs.append(relay.bearing((browser := add_person(relay, name)).make_token()))
        saved = browser.submit(browser.open("account/server?name=one"), KEY=name)
        assert "has listed its tools" in saved.text
    return relay, *webs


def test_a_remote_server_that_fails_behind_its_check_of_keys_is_failing(gateway, remote):
    relay, web = give_keys(gateway, remote, "ann")
    assert "result" in (client := Asker(web, base="/one")).call("echo")
    heard = []

    def guard(visit):
        heard.append(visit.headers.get("x-key"))
        visit.reply(502 if heard[-1] else 401)

    remote.guard = guard
    assert "error" in client.call("echo")
    before = len(heard)
    wait_until(lambda: len(heard) > before, "it is checked")
    assert set(heard) == {"key-ann"} and web.get("/one/healthz").status == 503
    remote.guard = None
    relay.log.wait_for("works again")


@pytest.mark.parametrize("status, health", [(401, 200), (403, 200), (404, 503), (429, 503)])
def test_a_remote_servers_status_says_whether_the_only_key_is_to_blame(gateway, remote, status,
                                                                       health):
    relay, ann = give_keys(gateway, remote, "ann")
    remote.guard = lambda visit: visit.reply(status)
    ann.stateless("/one/mcp").call("echo").reply()
    wait_until(lambda: relay.ask("access", "ann")["servers"][0]["credentials"] == "refused",
               "her key has been tried")
    assert ann.get("/one/healthz").status == health


def test_health_does_not_repeat_why_a_remote_server_has_refused_one_person(gateway, remote):
    relay, *webs = give_keys(gateway, remote, *[f"user{n}" for n in range(6)])
    relay.operate("restart", "one")
    remote.guard = lambda visit: visit.reply(401, {"message": "the account is overdrawn"})
    shown = []
    for web in webs:
        web.post("/one/mcp", initialize()).reply()
        shown.append(web.get("/one/healthz"))
    assert shown[-1].status == 503 and not any(b"overdrawn" in each.body for each in shown)


@pytest.mark.parametrize("fault", [lambda visit: visit.hang_up(), lambda visit: visit.reply(500),
                                   lambda visit: visit.reply(503)])
def test_a_remote_server_that_fails_for_some_people_alone_is_not_failing(gateway, remote, fault):
    relay, *webs, bob = give_keys(gateway, remote, "ann", "cy", "bob")
    relay.expected_in_log += [remote.origin]
    clients, before = [Asker(web, base="/one") for web in webs], len(remote.heard("tools/list"))
    assert "result" in Asker(bob, base="/one").call("echo")
    remote.guard = lambda visit: visit.headers["x-key"] == "key-bob" or fault(visit)
    assert all("error" in client.call("echo") for client in clients * 2)
    assert "error" in webs[0].post("/one/mcp", initialize()).reply()
    wait_until(lambda: "key-bob" in [each.headers["x-key"]
                                     for each in remote.heard("tools/list")[before:]], "a check")
    assert "is failing" not in relay.log.text and bob.get("/one/healthz").status == 200

    remote.guard = fault
    wait_until(lambda: clients[0].call("echo") and "is failing" in relay.log.text, "Bob's fails")


def test_a_remote_server_whose_only_callers_calls_all_fail_is_failing(gateway, remote):
    _, ann, _ = give_keys(gateway, remote, "ann", "bob")
    remote.on["tools/call"] = lambda visit: visit.reply(500)
    client = Asker(ann, base="/one")
    assert all("error" in client.call("echo") for _ in range(2))
    assert ann.get("/one/healthz").status == 503


@pytest.mark.parametrize("status", [400, 401, 404])
@pytest.mark.parametrize("transport", ["streamable", "stateless"])
def test_a_remote_server_that_turns_down_everyone_who_is_at_work_is_failing(gateway, remote, status,
                                                                            transport):
    relay, ann, _ = give_keys(gateway, remote, "ann", "bob")
    assert "result" in (client := Asker(ann, transport, base="/one")).call("echo")
    remote.guard = lambda visit: visit.reply(status)
    wait_until(lambda: client.call("echo") and "is failing" in relay.log.text, "Bob's key is tried")
    assert ann.get("/one/healthz").status == 503

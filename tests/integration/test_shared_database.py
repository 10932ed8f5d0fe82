"""Nodes that share their people in PostgreSQL."""
import contextlib
import json
import re
import shutil

import psutil
import pytest

from harness.approvals import await_approvals, count_held, refusal_of
from harness.client import request
from harness.portal import PASSWORD, App, Browser, add_person, with_portal
from harness.postgres import Postgres
from harness.relay import title
from harness.scripted import Asker
from harness.shell import SHELL, Shell
from harness.system import DEMO, in_parallel, wait_until

PUBLIC = "http://127.0.0.1:8"
SERVERS = {"one": {"command": DEMO, "record": "arguments",
                   "rules": [{"tools": "add", "then": "ask", "approvers": "lead"}]},
           "own": {**SHELL, "env": {"KEY": "${user.KEY}"}}}
KEY = ".portal/credentials.key"


@pytest.fixture
def node(folder, run):
    def start(name, url, key_of=None, **portal):
        if key_of:
            (folder / name / ".portal").mkdir(parents=True)
            wait_until((folder / key_of / KEY).exists, "the first node has made the key")
            shutil.copy(folder / key_of / KEY, folder / name / KEY)
        (folder / f"{name}.json").write_text(json.dumps({"mcpServers": SERVERS, "relay": {
            "publicUrl": PUBLIC, "node": name, "auth": {"portal": {"database": url, **portal}}}}))
        relay = run("--config", folder / f"{name}.json", "--state", folder / name)
        relay.database = url
        return relay

    return start


@pytest.fixture
def pair(postgres, node):
    url = postgres.new_database()
    nodes = node("a", url), node("b", url, key_of="a")
    wait_until(lambda: postgres.run(url, "SELECT COUNT(*) FROM nodes") == "2", "both have joined")
    return nodes


def moved(client, relay):
    """As an edge would send its next request there."""
    client.relay = relay
    if hasattr(client, "web"):
        client.web.relay = relay
    return client


def works(web):
    return web.post("/one/mcp", request(1, "ping")).status != 401


def test_nodes_share_the_record_and_one_approval_runs_one_call(pair):
    token = add_person(pair[0], "ann", public=PUBLIC).make_token()
    wait_until(lambda: works(pair[1].bearing(token)), "the other node has the token")
    calls = [each.bearing(token).stateless("/one/mcp").call("add", {"a": 1, "b": 2})
             for each in pair]
    for each in pair:
        wait_until(lambda: count_held(each), "it is held")
    first, = await_approvals(pair[0])
    pair[1].operate("approvals", "approve", first["id"])
    pair[0].operate("approvals", "deny", await_approvals(pair[1])[0]["id"])
    assert sorted(bool(refusal_of(call.reply())) for call in calls) == [False, True]
    pair[0].ask("calls")
    assert sorted((call["outcome"], call["arguments"]["b"])
                  for call in pair[1].ask("calls")["calls"]) == [("ok", 2), ("refused", 2)]


def test_suspension_reaches_every_node(pair):
    def call_runs():
        return any(title(process) == "sleep 600" for process in b.pool.children(True))

    a, b = pair
    token = add_person(a, "ann", public=PUBLIC).make_token()
    a.operate("credential", "set", "ann", "own", "KEY", input="anns")
    webs = a.bearing(token), b.bearing(token), b.bearing(b.ask("token", "add", "ann")["token"])
    wait_until(lambda: works(webs[1]), "the other node has the token")
    shell = Shell(webs[1], base="/own")
    wait_until(lambda: "anns" in str(shell.call("sh", script="echo $KEY")), "it has the key")
    call = shell.begin("tools/call", {"name": "sh", "arguments": {"script": "sleep 600"}})
    wait_until(call_runs, "the call runs")
    stream = webs[1].session("/one/mcp").listen()
    a.operate("user", "suspend", "ann")
    assert "error" in call.reply() and stream.messages() == [] and not any(map(works, webs))
    wait_until(lambda: not call_runs(), "it is ended")
    b.operate("user", "resume", "ann")
    wait_until(lambda: all(map(works, webs)), "she is back on both")


def test_nodes_take_turns_with_the_providers_refresh_token(postgres, node, provider):
    url, oidc = postgres.new_database(), provider.settings(recheck=1)["auth"]["portal"]
    a, b = node("a", url, **oidc), node("b", url, key_of="a", **oidc)
    web = b.bearing(provider.sign_in(a, PUBLIC).make_token())
    wait_until(lambda: provider.count_refreshes() >= 4, "she has been rechecked")
    a.close()
    wait_until(lambda: provider.count_refreshes() >= 7, "the other node goes on")
    assert works(web)
    provider.people.clear()
    wait_until(lambda: not works(web), "she is out")


def test_a_login_begins_on_one_node_and_ends_on_another_and_its_token_works_on_both(pair):
    a, b = pair
    browser, app = add_person(a, "ann", public=PUBLIC), App(b, PUBLIC)
    consent = browser.open(app.link())
    code = moved(browser, b).submit(consent).answer["code"]
    token = moved(app, a).redeem(code).json()["access_token"]
    assert works(b.bearing(token)) and works(a.bearing(token))


def test_a_code_is_used_once_among_all(pair):
    browser = add_person(pair[0], "ann", public=PUBLIC)
    code = (app := App(pair[0], PUBLIC)).code(browser)
    twins = [App(relay, PUBLIC, app.id) for relay in pair * 3]
    pages = in_parallel(lambda twin: twin.redeem(code, code_verifier=app.verifier), twins)
    assert sorted(page.status for page in pages) == [200] + 5 * [400]


def test_a_refresh_token_that_is_reused_on_another_node_ends_the_grant_everywhere(pair):
    a, b = pair
    (app := App(a, PUBLIC)).connect(add_person(a, "ann", public=PUBLIC))
    first = app.tokens["refresh_token"]
    third = app.refresh(app.refresh(first).json()["refresh_token"]).json()
    assert moved(app, b).refresh(first).status == 400
    assert not any(works(relay.bearing(third["access_token"])) for relay in pair)


def test_credentials_usage_and_a_removal_reach_the_other_node(pair):
    a, b = pair
    token = add_person(a, "ann", public=PUBLIC).make_token()
    a.operate("credential", "set", "ann", "own", "KEY", input="anns\n")
    shell = Shell(b.bearing(token), base="/own")
    wait_until(lambda: "anns" in str(shell.call("sh", script="echo $KEY")), "it has the value")
    for relay in pair:
        Asker(relay.bearing(token), base="/one").call("echo", message="x")
    b.ask("usage")
    assert {"server": "one", "calls": 2}.items() <= next(
        row for row in a.ask("usage", "--by", "server")["usage"] if row["server"] == "one").items()

    stream = shell.client.listen()
    assert stream.status == 200
    a.operate("user", "remove", "ann")
    assert not works(b.bearing(token))
    stream.messages()


def test_a_node_without_the_key_says_so_makes_none_and_serves_the_rest(postgres, node, folder):
    a = node("a", url := postgres.new_database())
    wait_until((folder / "a" / KEY).exists, "there is a key")
    add_person(a, "ann", public=PUBLIC)
    b = node("b", url)
    b.expected_in_log.append("this node lacks the key")
    b.log.wait_for("copy it from another node to")
    browser = Browser(b, PUBLIC)
    browser.sign_in("ann")
    assert works(App(b, PUBLIC).connect(browser)) and not (folder / "b" / KEY).exists()


def test_while_the_database_is_down_calls_go_on_and_afterwards_all_does(closing, node):
    postgres = closing(Postgres())
    relay = node("a", postgres.new_database())
    relay.expected_in_log += ["has failed"]
    client = Asker(relay.bearing(add_person(relay, "ann", public=PUBLIC).make_token()), base="/one")
    form = (browser := Browser(relay, PUBLIC)).open("sign/in")
    postgres.stop()
    assert "result" in client.call("echo", message="x")
    refusal = browser.submit(form, username="ann", password=PASSWORD)
    assert refusal.status == 503 and "cannot use its database" in refusal.text
    assert "cannot use its database" in relay.operate("usage", status=1).stderr

    postgres.start()
    assert browser.sign_in("ann").status == 200
    assert relay.ask("usage")["usage"][0]["calls"] == 1


def test_counts_outlast_a_stop_while_the_database_is_down(closing, node):
    postgres = closing(Postgres())
    relay = node("a", url := postgres.new_database())
    relay.expected_in_log += ["has failed"]
    client = Asker(relay.bearing(add_person(relay, "ann", public=PUBLIC).make_token()), base="/one")
    postgres.stop()
    for _ in range(2):
        client.call("echo", message="x")
        relay.operate("usage", status=1)
    client.call("echo", message="x")
    relay.stop()
    postgres.start()
    assert node("a", url).ask("usage")["usage"][0]["calls"] == 3


def test_a_save_whose_answer_is_lost_counts_once(closing, node):
    postgres = closing(Postgres())
    relay = node("a", url := postgres.new_database())
    relay.expected_in_log += ["has failed"]
    client = Asker(relay.bearing(add_person(relay, "ann", public=PUBLIC).make_token()), base="/one")
    relay.ask("usage")

    def wait_for_standby(name):
        postgres.run(url, f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        postgres.run(url, "SELECT pg_reload_conf()")

    wait_for_standby("absent")
    client.call("echo", message="x")
    waiting = "FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE wait_event = 'SyncRep' " \
              "AND relation = 'usage'::regclass"
    wait_until(lambda: postgres.run(url, "SELECT pg_terminate_backend(pid) " + waiting),
               "the save has been committed, and waits")
    wait_for_standby("")
    relay.log.wait_for("the database of usage has failed")
    client.call("echo", message="x")
    assert relay.ask("usage")["usage"][0]["calls"] == 2


def watches(postgres, url):
    """The database's processes that two nodes listen through."""
    def find():
        pids = postgres.run(url, """SELECT pid FROM pg_stat_activity
            WHERE datname = current_database() AND query LIKE 'INSERT INTO nodes%'
            AND backend_start < now() - interval '1 s'""").split()
        return len(pids) == 2 and [psutil.Process(int(pid)) for pid in pids]

    return wait_until(find, "both listen")


def test_a_node_whose_query_is_never_answered_connects_anew(pair, postgres):
    a, b = pair
    ann = b.bearing(add_person(a, "ann", public=PUBLIC).make_token())
    with contextlib.ExitStack() as stack:
        for process in watches(postgres, a.database):
            process.suspend()
            stack.callback(process.resume)
        a.operate("user", "remove", "ann")
        wait_until(lambda: not works(ann), "the other node has heard")


def test_after_a_failover_no_token_works_that_the_database_has_lost(pair, postgres):
    a, b = pair
    token = add_person(a, "ann", public=PUBLIC).make_token()
    assert works(b.bearing(token))
    listening = watches(postgres, a.database)
    for relay in pair:
        relay.expected_in_log += ["has failed"]
    postgres.run(a.database, "DELETE FROM grants")
    for process in listening:
        process.terminate()
    wait_until(lambda: not any(works(relay.bearing(token)) for relay in pair), "both have noticed")


def test_setting_the_database_moves_a_host_there_unless_it_has_people(postgres, node, folder):
    a, b = node("a", None), node("b", None)
    token = add_person(a, "ann", public=PUBLIC).make_token()
    (app := App(a, PUBLIC)).connect(add_person(a, "bob", public=PUBLIC))
    a.operate("credential", "set", "ann", "own", "KEY", input="anns\n")
    Asker(a.bearing(token), base="/one").call("echo", message="x")
    a.ask("usage")
    a.stop()
    a = node("a", None)
    add_person(b, "eve", public=PUBLIC)

    url = postgres.new_database()
    for name, relay in ("a", a), ("b", b):
        path = folder / f"{name}.json"
        path.write_text(path.read_text().replace("null", json.dumps(url)))
        relay.expected_in_log.append("is not the key")
        relay.operate("reload")
        assert [user["user"] for user in relay.ask("user", "list")["users"]] == ["ann", "bob"]
    assert (folder / "a/.portal/portal.db.moved").exists()
    assert (folder / "b/.portal/portal.db.unused").exists()
    wait_until((folder / "a/.telemetry/usage.db.moved").exists, "the usage has been moved")
    assert b.ask("usage")["usage"][0]["calls"] == 1

    c = node("c", url, key_of="a")
    assert moved(app, c).refresh(app.tokens["refresh_token"]).status == 200
    assert Shell(c.bearing(token), base="/own").out("echo $KEY") == "anns"


@pytest.mark.parametrize("url, status, said", [
    ("mysql://a/b", 1, "database must be a URL"), ("postgresql://a:b@c/d", 0, "is in the clear")])
def test_check(check, url, status, said):
    done = check({"mcpServers": SERVERS, "relay": {"auth": {"portal": {"database": url}}}})
    assert done.returncode == status and said in done.stderr


@pytest.mark.parametrize("password", ["a/b-secret", "a@b:c?d-secret", "100%-secret"])
def test_a_password_may_hold_anything_and_is_in_no_log(gateway, postgres, password):
    url = postgres.new_database().replace("relay@", f"relay:{password}@")
    relay = gateway(None, with_portal(database=url))
    relay.operate("user", "add", "ann")
    assert postgres.run(url.replace(f":{password}@", "@"), "SELECT name FROM people") == "ann"
    assert "secret" not in relay.log.text


@pytest.mark.parametrize("query, is_warned", [
    ("", False), ("?sslmode=verify-full", False), ("?sslmode=require", True)])
def test_a_database_that_is_not_verified_is_warned_of(check, query, is_warned):
    done = check({"relay": with_portal(database="postgresql://relay@db.example/relay" + query)})
    assert done.returncode == 0 and ("use verify-full" in done.stderr) == is_warned


def test_switches_and_the_answer_to_a_form_hold_on_every_node(pair):
    a, b = pair
    ann = add_person(a, "ann", public=PUBLIC)
    form = ann.open("account/access")
    shown = [moved(ann, node).submit(form, label="script") for node in pair]
    assert shown[0].text == shown[1].text and len(shown[1].rows) == 1
    client = Asker(a.bearing(re.search(r"mcpp_[\w-]+", shown[0].text)[0])).listen()
    assert "one__echo" in client.names()
    assert moved(ann, b).switch("one", "off").says("switched off")
    client.await_news("tools/list_changed")
    assert client.names() == ["own__set_up_access"]

"""An administrator's mistakes are found, and their questions are answered."""
import json
import re
import subprocess

import pytest

from harness.client import initialize, logins, notification, request, tool_call
from harness.system import DEADLINE, DEMO, RELAY, wait_until
from test_config import one

USERS = logins("ann", "bob")
READ_ONLY = {"tools": {"allow": ["read_*"]}}


def edit(folder, **settings):
    content = json.loads((folder / "servers.json").read_text())
    content["mcpServers"]["one"].update(settings)
    (folder / "servers.json").write_text(json.dumps(content))


@pytest.mark.parametrize("entry, warning", [
    ({"users": {"ann": {"env": {"K": "v"}}, "*": READ_ONLY}},
     '"ann" lifts the limit on tools in "*"'),
    ({"users": {"*": READ_ONLY, "ann": {}}}, '"ann" can never apply, since "*" stands before'),
    ({"users": {"a*": READ_ONLY, "ann": {}}}, '"ann" can never apply, since "a*" stands before'),
    ({"allow": ["ann"], "users": {"bob": {}}}, '"bob" can never apply, since allow'),
    ({"users": {"anne": READ_ONLY}}, 'no such user has a token; did you mean "ann"?'),
    ({"allow": ["group:staff"]}, "no login has groups"),
    ({"allow": ["oauth:ann"]}, "OAuth is off"),
    ({"tools": {"deny": ["rm*"]}, "users": {"ann": {"tools": ["rmdir"]}}},
     'allowing "rmdir" has no effect'),
])
def test_check_finds_a_slip_in_a_policy(check, entry, warning):
    done = check({**one(**entry), "relay": USERS})
    assert done.stdout.endswith(", 1 warning\n") and warning in done.stderr


@pytest.mark.parametrize("users", [
    {"ann": {}, "*": READ_ONLY}, {"ann": {"env": {"K": "v"}, "tools": None}, "*": READ_ONLY},
    {"ann": {"env": {"K": "v"}}, "bob": READ_ONLY},
])
def test_check_leaves_a_sound_policy_alone(check, users):
    assert check({**one(users=users), "relay": USERS}).stderr == ""


def test_check_finds_a_deny_of_the_defaults_that_is_lifted(check):
    done = check({**one(tools={"deny": ["b"]}), "defaults": {"tools": {"deny": ["a"]}}})
    assert 'lifts its deny of "a"' in done.stderr


def test_a_misspelt_tool_is_named_by_a_probe_and_in_the_log(serve, folder):
    relay = serve({"command": DEMO, "tools": {"deny": ["ecoh", "add"]}})
    warning = '"ecoh" in deny fits no tool; did you mean "echo"?'
    done = subprocess.run([RELAY, "check", "--probe", "--config", folder / "servers.json"],
                          capture_output=True, text=True, timeout=DEADLINE, env=relay.env)
    assert warning in done.stderr and done.stdout.endswith(", 1 warning\n")
    relay.session().post(request(1, "tools/list")).reply()
    relay.log.wait_for(warning)


def test_access_shows_what_a_user_may_do_and_why(serve):
    relay = serve({
        "a": {"command": DEMO, "tools": {"deny": ["sl*"]},
              "users": {"group:x": {}, "*": {"tools": ["echo", "slow"]}}},
        "b": {"command": DEMO, "allow": ["bob"]}, "c": {"command": "false"}}, USERS)
    relay.expected_in_log.append("cannot start")
    a, b, c = relay.ask("access", "ann")["servers"]
    assert [tuple(tool.values()) for tool in a["tools"]] == [
        ("echo", True, 'users."*".tools.allow has "echo"'),
        ("add", False, 'nothing in users."*".tools.allow fits'),
        ("slow", False, 'tools.deny has "sl*"')]
    assert (b["allowed"], b["rule"], "tools" in b) == (False, "nothing in allow fits", False)
    assert "exited with status 1" in c["toolsUnknown"]
    assert re.search(r"a +add +yes", relay.operate("access", "ann", "--group", "x").stdout)


def test_reload_says_what_has_changed_and_tells_only_those_whom_it_concerns(serve, folder):
    relay = serve({"command": DEMO}, USERS)
    ann, bob = relay.user("ann").session(), relay.user("bob").session()
    anns, bobs = ann.listen(), bob.listen()
    edit(folder, users={"ann": {"tools": ["add"]}}, idleTimeout=99)
    assert "one has other settings: users, idleTimeout" in relay.operate("reload").stderr
    assert anns.next_message() == {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
    bob.delete()
    assert bobs.messages() == []
    assert "other settings" not in relay.operate("reload").stderr


def test_refusals_are_logged_with_the_time_the_user_and_the_tool(serve):
    relay = serve({"command": DEMO, "allow": ["ann"], "maxCallsPerUser": 1}, USERS)
    assert [relay.user(name).stateless().call("add").status
            for name in ("ann", "ann", "bob")] == [200, 429, 403]
    relay.log.wait_for('"add" by bob')
    for user in "ann", "bob":
        assert re.search(rf'^20\d\d-\d\d-\d\dT\S+Z pool.*"add" by {user} .*refused',
                         relay.log.text, re.MULTILINE)


def test_revoking_a_token_is_logged_and_cancels_its_call(serve, stage):
    relay = serve(stage.server(), {"auth": {}, "audit": True})
    made = relay.ask("token", "add", "ann")
    session, server = stage.connect(relay.bearing(made["token"]))
    call = session.begin(tool_call(1))
    asked = server.read()
    relay.operate("token", "revoke", "ann")
    assert server.read()["params"]["requestId"] == asked["id"]
    assert "revoked" in call.reply()["error"]["message"]
    for line in f"token {made['id']} of ann is revoked", '"work" by ann from 127.0.0.1: closed':
        relay.log.wait_for(line)


def test_sessions_shows_stateless_holders_and_kill_ends_all_of_a_users(serve, stage):
    relay = serve(stage.server(), USERS)
    call = relay.user("ann").stateless().call("work")
    (server := stage.accept()).be_discovered().read()
    anns, bobs = (stage.connect(relay.user(name))[0] for name in ("ann", "bob"))
    assert re.search(rf"{server.pid} +one +ann +stateless calls +1",
                     relay.operate("sessions").stdout)
    assert [p["user"] for p in relay.ask("sessions")["processes"]] == ["ann", "ann", "bob"]

    assert relay.ask("kill", "--user", "ann") == {
        "sessions": 1, "calls": 1, "processes": 2, "ok": True}
    assert "administrator" in call.reply()["error"]["message"]
    assert server.read()["method"] == "notifications/cancelled" and server.read() is None
    assert [s.post(notification("x")).status for s in (anns, bobs)] == [404, 202]


def test_last_words_are_masked_and_only_for_the_administrator(serve, folder):
    (folder / "servers.env").write_text("A=from-the-file\n")
    relay = serve({"command": "sh", "args": ["-c", "echo no such version $B $MY_TOKEN >&2; exit 1"],
                   "env": {"B": "${A}", "MY_TOKEN": "written-here"}})
    relay.expected_in_log.append("cannot start")
    assert "version" not in relay.post("/mcp", initialize()).reply()["error"]["message"]
    assert "    no such version ************* ************\n" in relay.operate("status").stdout
    assert b"no such version" not in relay.get("/status").body
    relay.log.wait_for("no such version ****")
    assert "from-the-file" not in relay.log.text and "'chmod 600'" in relay.log.text


def test_a_server_that_crashes_on_every_call_is_failing_until_one_works(play, stage):
    relay, session, server = play()
    for _ in range(2):
        call = session.begin(tool_call(1))
        server = server or stage.accept().be_revived()
        server.read()
        server = server.exit(9)
        assert "error" in call.reply()
    assert relay.ask("status")["pools"][0]["servers"][0]["health"] == "failing"
    assert relay.get("/one/healthz").status == 503
    session.begin(tool_call(1))
    stage.accept().be_revived().answer()
    wait_until(lambda: relay.get("/one/healthz").status == 200, "it is healthy")

"""Processes that run with a caller's own variables."""
import json
import subprocess

import psutil
import pytest

from harness.client import Session, initialize, logins, request, text_of, tool_call
from harness.system import DEMO, RELAY, wait_until

USERS = logins("ann", "bob", "cy")
# The tests look at its environment from outside.
OPEN = {"command": DEMO, "sandbox": False}
MAPPED = {"headerEnv": {"X-Api-Key": "KEY"}}


def keyed(web, key, user="ann"):
    return web.user(user).with_headers({"X-Api-Key": key})


def keys_of_processes(web):
    return sorted(server.environ().get("KEY", "") for keeper in web.keepers
                  for server in keeper.children())


@pytest.mark.parametrize("stateless", [False, True])
@pytest.mark.parametrize("scope, keys", [("user", "aab"), ("shared", "ab")])
def test_a_process_is_shared_only_for_identical_values(serve, scope, keys, stateless):
    web = serve({**OPEN, "scope": scope, "warm": 1, **MAPPED}, USERS)
    for user, key in ("ann", "a"), ("ann", "b"), ("bob", "a"), ("ann", "a"):
        client = keyed(web, key, user)
        assert (client.stateless() if stateless else client.session()).echo("x") == "x"
    assert keys_of_processes(web) == list(keys)


@pytest.mark.parametrize("value, cause", [
    (None, "is missing"), ("x" * 4097, "at most 4096"), ("a\x01b", "printable"),
    ("secret-of-ann", "must not hold the relay's own token")])
def test_a_header_that_will_not_do_is_refused_by_name(serve, value, cause):
    web = serve({"command": DEMO, **MAPPED}, USERS)
    for refused in keyed(web, value).post("/mcp", initialize()), keyed(web, value).get("/sse"):
        assert refused.status == 400 and "X-Api-Key" in (said := refused.body.decode())
        assert cause in said
    assert not web.keepers


def test_values_are_neither_logged_nor_stored_and_revival_takes_them_anew(serve, stage):
    web = serve(stage.server(**MAPPED), USERS)
    session, server = stage.connect(keyed(web, "first-value"))
    assert "secret-of" not in str(psutil.Process(server.pid).environ())
    server.write(b"using first-value here\n", server.stderr)
    server.write(b"stray first-value\n")
    web.log.wait_for("using *********** here")
    web.log.wait_for("stray ***********")
    web.wait_until_stored(session, lambda record: "first-value" not in json.dumps(record))

    web.kill(web.pool)
    session.web = keyed(web, "second-value")
    wait_until(lambda: session.web.get("/one/healthz").status == 200, "the pool is back")
    call, server = session.post(tool_call(1)), stage.accept().be_revived()
    assert psutil.Process(server.pid).environ()["KEY"] == "second-value"
    server.answer()
    assert "result" in call.reply() and "-value" not in web.log.text


@pytest.mark.parametrize("scope", ["session", "shared"])
def test_a_session_whose_values_change_moves_and_is_told(serve, stage, scope):
    web = serve(stage.server(scope=scope, **MAPPED), USERS)
    session = keyed(web, "old").sse()
    session.begin(initialize())
    old = stage.accept()
    old.answer_initialize()
    session.stream.next_message()
    session.begin(tool_call("slow"))
    while (slow := old.read())["method"] != "tools/call":
        pass

    session.web = keyed(web, "new")
    assert "state was lost" in text_of(session.begin(tool_call(2)).next_message())
    session.begin(tool_call(3))
    new = stage.accept().be_revived()
    assert psutil.Process(new.pid).environ()["KEY"] == "new"
    new.answer()
    assert session.stream.next_message()["id"] == 3
    old.send({"jsonrpc": "2.0", "id": slow["id"], "result": {}})
    assert session.stream.next_message() == {"jsonrpc": "2.0", "id": "slow", "result": {}}


def test_a_users_env_comes_from_the_file_and_gets_no_spare(serve):
    web = serve({**OPEN, "scope": "shared", "warm": 1, "env": {"KEY": "all"},
                 "users": {"ann": {"env": {"KEY": "anns"}}}}, USERS)
    web.log.wait_for("as a spare")
    web.user("ann").session().echo("x")
    assert keys_of_processes(web) == ["all", "anns"]


def test_a_start_that_fails_over_one_callers_value_holds_up_nobody(serve):
    script = f'test "$KEY" = good && exec {DEMO}'
    web = serve({"command": "sh", "args": ["-c", script], "sandbox": False, **MAPPED}, USERS)
    web.expected_in_log += ["cannot start"]
    for _ in range(4):
        assert "error" in keyed(web, "bad").post("/mcp", initialize()).reply()
    assert keyed(web, "good", "bob").session().echo("x") == "x"


def test_check_warns_about_neighbours(folder):
    path = folder / "pool.json"
    for others, warns in ({}, False), ({"b": {"command": DEMO}}, True):
        path.write_text(json.dumps({"mcpServers": {"a": {"command": DEMO, **MAPPED}, **others}}))
        done = subprocess.run([RELAY, "check", "--config", path], capture_output=True, text=True)
        assert done.returncode == 0 and ("a pool file of its own" in done.stderr) == warns


def test_a_refusal_that_quotes_a_value_is_masked(serve, stage):
    web = serve(stage.server(scope="user", era="legacy", **MAPPED), USERS)
    initializing = keyed(web, "the-value").post("/mcp", initialize())
    stage.accept().refuse(message="bad key the-value")
    initializing.reply()
    web.log.wait_for("bad key *********")
    assert "the-value" not in web.log.text


def test_a_reload_that_withdraws_a_users_env_stops_its_process(serve, stage, folder):
    web = serve(stage.server(users={"ann": {"env": {"KEY": "anns"}}}), USERS)
    _, server = stage.connect(web.user("ann"))
    (folder / "servers.json").write_text(
        json.dumps({"mcpServers": {"one": stage.server()}, "relay": USERS}))
    web.operate("reload")
    assert server.read() is None


def test_subscriptions_follow_a_session_to_a_running_process(serve, stage):
    web, joined = serve(stage.server(scope="shared", **MAPPED), USERS), []
    for key in "a", "b":
        initializing = keyed(web, key).post("/mcp", initialize())
        joined += [(stage.accept().be_revived(), Session(keyed(web, key), "/mcp", initializing))]
    (first, session), (second, _) = joined
    subscribing = session.post(request(1, "resources/subscribe", {"uri": "x:y"}))
    first.answer()
    subscribing.reply()
    session.web = keyed(web, "b")
    session.post(request(2, "tools/list"))
    assert second.read()["params"] == {"uri": "x:y"}


def test_a_users_cap_does_not_stop_a_process_that_others_share(serve):
    web = serve({"command": DEMO, "scope": "shared", "maxProcessesPerUser": 1, **MAPPED}, USERS)
    keyed(web, "team").session()
    bobs = keyed(web, "team", "bob").session()
    bobs.echo("state")
    assert keyed(web, "other").post("/mcp", initialize()).status == 503
    assert bobs.echo("kept") == "kept"

"""Sessions that outlive their process, and their pool."""
import hashlib
import json
import pathlib
import shutil
import time

import pytest

from harness.client import (Session, first_message, initialize, notification, request, result,
                            text_of, tool_call)
from harness.system import DEMO, wait_until

PING, LIST = request("p", "ping"), request("l", "tools/list")
FIXTURES = pathlib.Path(__file__).with_name("records")


def use(session, server, message):
    posted = session.begin(message)
    server.answer()
    assert first_message(posted) == result(message["id"], {})


def is_told(session):
    reply = first_message(session.begin(tool_call(1, "echo", message="x")))
    return reply["result"].get("isError", False) and "state was lost" in text_of(reply)


def crash(relay, server):
    server.exit(1)
    wait_until(lambda: relay.ask("sessions")["sessions"][0]["pid"] == 0, "the pool has noticed")


@pytest.fixture
def restartable(run, folder):
    def start(server):
        (folder / "servers.json").write_text(json.dumps({"mcpServers": {"one": server}}))
        return run("--config", folder / "servers.json", "--state", folder / "state")

    return start


def move(session, relay):
    session.web = relay
    return session


@pytest.mark.parametrize("how", ["crash", "restart", "pool", "everything"])
def test_a_new_process_gets_the_handshake_the_log_level_and_the_subscriptions(
        restartable, stage, how):
    relay = restartable(stage.server())
    hello = initialize("2025-06-18", {"sampling": {}, "roots": {}, "x": {"n": 1.10}})
    initializing = relay.post("/mcp", hello)
    told = (server := stage.accept()).answer_initialize()["params"]
    session = Session(relay, "/mcp", initializing)
    session.post(notification("notifications/initialized")), server.read()
    use(session, server, request(1, "logging/setLevel", {"level": "error"}))
    refused = session.post(request(1, "resources/subscribe", {"uri": "c://"}))
    server.refuse()
    assert "error" in refused.reply()
    # In this order, only the last record has just the one subscription.
    for method, uri in ("subscribe", "b://"), ("subscribe", "a://é"), ("unsubscribe", "b://"):
        use(session, server, request(1, f"resources/{method}", {"uri": uri}))

    if how == "crash":
        crash(relay, server)
    elif how == "restart":
        relay.operate("restart", "one")
    elif how == "pool":
        relay.wait_until_stored(session, lambda record: record["subscriptions"] == ["a://é"])
        relay.kill(relay.pool)
        assert server.read() is None
    else:
        relay.stop()
        move(session, restartable(stage.server()))

    listing = session.post(LIST)
    server = stage.accept().be_revived()
    assert server.handshake == told and "roots" not in told["capabilities"]
    assert [(m["method"], m["params"]) for m in (server.answer() for _ in range(3))] == [
        ("logging/setLevel", {"level": "error"}), ("resources/subscribe", {"uri": "a://é"}),
        ("tools/list", {})]
    assert listing.reply() == result("l", {"tools": []})


def test_the_next_tool_call_is_not_run_and_says_that_the_state_was_lost(play, stage, transport):
    relay, session, server = play(transport)
    use(session, server, tool_call(1))
    crash(relay, server)

    listing = session.begin(LIST)
    (server := stage.accept().be_revived()).answer()
    assert first_message(listing) == result("l", {"tools": []})
    assert is_told(session)
    call = session.begin(tool_call(2, "second"))
    assert server.answer()["params"]["name"] == "second" and first_message(call) == result(2, {})
    [status] = relay.ask("status")["pools"][0]["servers"]
    assert (status["revivals"], status["errors"]["state_lost"]) == (1, 1)


def test_no_tool_call_of_a_batch_runs_before_the_client_knows(play):
    relay, session, server = play()
    use(session, server, tool_call(1))
    crash(relay, server)
    replies = session.post([tool_call(1), tool_call(2)]).json()
    assert [reply["result"]["isError"] for reply in replies] == [True, True]
    assert not relay.keepers


def test_an_interrupted_call_is_not_replayed_and_its_error_is_word_enough(play, stage, transport):
    _, session, server = play(transport)
    call = session.begin(tool_call(1, "first"))
    server.read()
    server.exit(1)
    assert first_message(call)["error"]["message"].startswith("Connection closed")

    session.begin(tool_call(2, "second"))
    assert stage.accept().be_revived().read()["params"]["name"] == "second"


@pytest.mark.parametrize("interrupted", ["a list", "a call whose client has gone"])
def test_an_error_that_no_model_sees_is_not_word_enough(play, interrupted):
    relay, session, server = play()
    use(session, server, tool_call(1))
    posted = session.post(LIST if interrupted == "a list" else tool_call(2))
    server.read()
    if interrupted != "a list":
        relay.break_off(posted)
    crash(relay, server)
    assert is_told(session)


@pytest.mark.parametrize("revive, told", [("notify", True), (True, False)])
@pytest.mark.parametrize("cause", ["idleTimeout", "eviction"])
def test_whether_the_client_is_told(serve, revive, told, cause):
    setting = {"idleTimeout": 0.3} if cause == "idleTimeout" else {"maxProcesses": 1}
    relay = serve({"command": DEMO, "revive": revive, **setting})
    session = relay.session()
    session.echo("x")
    if cause == "eviction":
        relay.session().echo("x")
    relay.log.wait_for("idleTimeout" if cause == "idleTimeout" else "to make room")
    assert is_told(session) == told
    assert session.echo("again") == "again"


def test_a_session_that_has_only_listed_gives_up_its_process_and_loses_nothing(serve):
    relay = serve({"command": DEMO, "listOnlyTimeout": 0.5, "lazy": False})
    worker, lister = relay.session(), relay.session()
    worker.echo("x")
    lister.post(LIST).reply()
    stream = lister.listen()
    relay.log.wait_for("listOnlyTimeout")
    wait_until(lambda: len(relay.keepers) == 1, "its process is gone")

    assert lister.post(PING).reply() == result("p", {})
    assert lister.post(notification("notifications/initialized")).status == 202
    stream.close()
    lister.listen()
    assert len(relay.keepers) == 1
    assert not is_told(lister) and not is_told(worker)


def test_a_failed_revival_names_its_cause_and_the_session_stays(play, stage):
    relay, session, server = play()
    relay.expected_in_log += ["cannot start"]
    crash(relay, server)
    listing = session.post(LIST)
    stage.accept().exit(3)
    assert "cannot start: it exited with status 3" in listing.reply()["error"]["message"]

    listing, server = session.post(LIST), stage.accept()
    server.refuse()
    assert listing.reply()["error"]["message"].endswith("refused to initialize: no")
    assert stage.accept().be_revived().handshake["clientInfo"]["name"] == "mcp-relay"  # its check
    session.post(LIST)
    assert stage.accept().be_revived().read()["method"] == "tools/list"


def test_a_late_answer_to_the_old_process_does_not_reach_the_new(play, stage):
    relay, session, server = play()
    stream = session.listen()
    server.send(request(1, "elicitation/create"))
    old = stream.next_message()["id"]
    server.exit(1)
    assert stream.next_message()["params"]["requestId"] == old

    listing = session.post(LIST)
    (server := stage.accept().be_revived()).read()
    server.send(request(1, "elicitation/create"))
    new = listing.next_message()["id"]
    assert session.post([result(old, {"to": "old"}), result(new, {"to": "new"})]).status == 202
    assert server.read() == result(1, {"to": "new"})


def test_at_max_sessions_the_least_recently_used_with_no_process_or_stream_goes(serve):
    relay = serve({"command": DEMO, "maxSessions": 3, "listOnlyTimeout": 0.2})
    listening, newer, older = relay.session(), relay.session(), relay.session()
    listening.listen()
    wait_until(lambda: not relay.keepers, "the processes are gone")
    newer.post(PING).reply()
    relay.session()
    assert [s.post(PING).status for s in (listening, newer, older)] == [200, 200, 404]


def test_after_a_restart_those_who_had_state_are_told_and_the_deleted_stay_so(restartable):
    relay = restartable({"command": DEMO})
    worker, lister, deleted, sse = relay.session(), relay.session(), relay.session(), relay.sse()
    worker.echo("x"), sse.echo("x"), deleted.delete()
    relay.stop()

    relay = restartable({"command": DEMO})
    assert len(relay.ask("sessions")["sessions"]) == 3 and not relay.keepers
    assert move(deleted, relay).post(PING).status == 404
    assert is_told(move(worker, relay)) and not is_told(move(lister, relay))
    assert (
        "may have been lost" in move(sse, relay).resume(sse.stream).next_message()["params"]["data"]
    )
    assert is_told(sse)


def test_a_kill_right_after_a_first_tool_call_is_never_silent(restartable):
    relay = restartable({"command": DEMO})
    for _ in range(3):
        session, pool = relay.session(), relay.pool
        relay.wait_until_stored(session)
        session.echo("x")
        relay.kill(pool)
        wait_until(lambda: session.post(PING).body.endswith(b'"result":{}}'), "the pool is back")
        assert is_told(session)


@pytest.mark.parametrize("seal", [b"b", b"o" + b"0" * 32], ids=["unwritten", "power cut"])
def test_when_records_may_be_out_of_date_everyone_is_told(restartable, folder, seal):
    relay = restartable({"command": DEMO})
    session = relay.session()
    relay.stop()
    (folder / "state/default/.lock").write_bytes(seal)
    restartable({"command": DEMO}).stop()
    assert is_told(move(session, restartable({"command": DEMO})))


def test_records_hold_no_credential_and_no_usable_id(restartable, folder):
    relay = restartable({"command": DEMO, "env": {"KEY": "secret-1"}})
    hello = initialize()
    hello["params"].update({"_meta": {"token": "secret-2"}, "apiKey": "secret-3"})
    session = Session(relay, "/mcp", relay.post("/mcp", hello, {"Authorization": "secret-4"}))
    relay.stop()

    [path] = (folder / "state/default").glob("*.json")
    assert "secret" not in path.read_text() and session.id[12:] not in path.name + path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    relay = restartable({"command": DEMO})
    for guess in path.stem + "0" * 20, json.loads(path.read_text())["idSha256"][:32]:
        assert relay.post("/mcp", PING, {"Mcp-Session-Id": guess}).status == 404
    assert move(session, relay).post(PING).status == 200


@pytest.mark.parametrize("damage, report", [
    (lambda text: "", "is damaged"), (lambda text: text[:len(text) // 2], "is damaged"),
    (lambda text: "\0" * len(text), "is damaged"), (lambda text: "[]", "is damaged"),
    (lambda text: text.replace('"handshake":"{', '"handshake":"{\\n'), "is damaged"),
    (lambda text: text.replace('"format":1', '"format":99'), "is from a later release")])
def test_a_damaged_record_costs_one_session_and_is_logged(restartable, folder, damage, report):
    relay = restartable({"command": DEMO})
    victim, other = relay.session(), relay.session()
    relay.stop()
    path = folder / f"state/default/{victim.id[:12]}.json"
    path.write_text(damage(path.read_text()))

    relay = restartable({"command": DEMO})
    relay.log.wait_for(f"session {victim.id[:12]} is lost: its record {report}")
    assert move(victim, relay).post(PING).status == 404 and move(other, relay).echo("x") == "x"
    relay.stop()
    assert path.exists() == ("later" in report)


def test_session_timeout_runs_on_while_the_relay_is_down(restartable, folder):
    relay = restartable({"command": DEMO})
    old, listening = relay.session(), relay.session()
    listening.listen()
    relay.wait_until_stored(listening, lambda record: record["inUse"])
    relay.kill_run(pools_too=True)()
    for path in (folder / "state/default").glob("*.json"):
        path.write_text(
            json.dumps({**json.loads(path.read_text()), "lastUsed": int(time.time()) - 90000})
        )

    relay = restartable({"command": DEMO})
    assert [move(s, relay).post(PING).status for s in (old, listening)] == [404, 200]


def test_a_session_that_times_out_is_gone_for_good(restartable, folder):
    relay = restartable({"command": DEMO, "sessionTimeout": 1})
    relay.wait_until_stored(relay.session())
    wait_until(lambda: not list((folder / "state/default").glob("*.json")), "the record is gone")


def test_a_state_folder_that_cannot_be_used_is_logged_and_calls_go_on(restartable, folder):
    first = restartable({"command": DEMO})
    second = restartable({"command": DEMO})
    second.expected_in_log += ["another pool is using it"]
    second.log.wait_for("another pool is using it")
    assert second.session().echo("x") == "x"
    second.stop()

    (folder / "state/default/.draft").mkdir()
    assert first.session().echo("x") == "x"
    first.log.wait_for("a session cannot be stored")


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.json")), ids=lambda path: path.stem)
def test_a_record_of_each_format_opens_whole(restartable, stage, folder, fixture):
    id = "00112233445566778899aabbccddeeff"
    assert hashlib.sha256(id.encode()).hexdigest() in fixture.read_text()
    (folder / "state/default").mkdir(parents=True)
    shutil.copy(fixture, folder / f"state/default/{id[:12]}.json")
    relay = restartable(stage.server(sessionTimeout=0))

    [shown] = relay.ask("sessions")["sessions"]
    assert [shown[key] for key in ("user", "client", "address", "revision", "transport")] == [
        "anonymous", "editor", "192.0.2.7", "2025-06-18", "http"]
    headers = {"Mcp-Session-Id": id}
    assert "state was lost" in text_of(relay.post("/mcp", tool_call(1), headers).reply())
    relay.post("/mcp", LIST, headers)
    server = stage.accept().be_revived()
    assert server.handshake == {"protocolVersion": "2025-06-18", "capabilities": {"sampling": {}},
                                "clientInfo": {"name": "editor", "version": "2"}}
    assert [server.read()["params"] for _ in range(2)] == [
        {"level": "warning"},
        {"uri": "file:///a"},
    ]


def test_a_call_that_is_cancelled_during_a_revival_never_reaches_the_server(play, stage):
    relay, session, server = play()
    crash(relay, server)
    call, server = session.post(tool_call(1)), stage.accept()
    session.post(notification("notifications/cancelled", {"requestId": 1}))
    assert call.messages() == []
    session.post(LIST)
    assert server.be_revived().read()["method"] == "tools/list"


def test_a_refused_repeat_does_not_undo_a_subscription(play, stage):
    relay, session, server = play()
    use(session, server, subscribe := request(1, "resources/subscribe", {"uri": "a://"}))
    again = session.post(subscribe)
    server.refuse()
    assert "error" in again.reply()
    crash(relay, server)
    session.post(LIST)
    assert stage.accept().be_revived().read()["params"] == {"uri": "a://"}

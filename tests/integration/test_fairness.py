"""One loud or stuck party does not hurt the others. How long they wait is in the benchmark."""
import json
import signal

import pytest

from harness.client import (
    Session, initialize, logins, notification, request, result, text_of, tool_call)
from harness.system import DEMO, MIB, in_parallel, wait_until

CHANGED = notification("notifications/tools/list_changed")


def share(serve, stage, **settings):
    web = serve(stage.server(scope="shared", **settings))
    initializing = web.post("/mcp", initialize())
    return web, stage.accept().be_revived(), Session(web, "/mcp", initializing)


def test_a_session_with_no_stream_keeps_one_notice_of_each_kind(serve, stage):
    _, server, session = share(serve, stage)
    prompts = notification("notifications/prompts/list_changed")
    server.send(*[{**CHANGED, "params": {"n": n}} for n in range(400)], prompts, prompts)
    server.sync()
    stream = session.listen()
    session.delete()
    assert [message["method"] for message in stream.messages()] == [
        CHANGED["method"], prompts["method"]]


def test_a_burst_to_many_streams_is_merged_and_the_last_change_reaches_all(serve, stage):
    web, server, _ = share(serve, stage)
    streams = [web.session().listen() for _ in range(40)]
    last = notification("notifications/prompts/list_changed")
    server.send(*[CHANGED] * 2000, last)
    for stream in streams:
        before = list(iter(stream.next_message, last))
        assert 1 <= len(before) < 50 and all(message == CHANGED for message in before)


def test_many_streams_under_broadcast_get_every_line_in_order(serve, stage):
    web = serve(stage.server(scope="broadcast"))
    streams = [web.sse().stream for _ in range(40)]
    assert web.post("/message", {}).status == 202
    stage.accept().send(*({"n": n} for n in range(300)))
    for stream in streams:
        assert [stream.next_message()["n"] for _ in range(300)] == list(range(300))


def test_a_process_stays_paused_when_its_session_moves_to_other_credentials(serve, stage):
    web = serve(stage.server(headerEnv={"X-Key": "KEY"}, revive=True))
    session, server = stage.connect(web.with_headers({"X-Key": "old"}))
    session.begin(tool_call(1, token="t"))
    progress = json.dumps(notification("notifications/progress", {
        "progressToken": server.read()["id"], "message": "x" * 60000})).encode() + b"\n"
    session.post(tool_call(2), {"X-Key": "new"})
    stage.accept().be_revived()
    assert server.write_until_blocked(progress * 1000, 0.5) < 20 * MIB


def test_large_results_all_reach_a_client_that_reads_steadily(serve, stage):
    _, server, session = share(serve, stage)
    calls = [session.begin(tool_call(n)) for n in range(6)]
    asked = [server.read()["id"] for _ in calls]
    server.send(*(result(id, {"text": "x" * 16 * MIB}) for id in asked))
    # Parsing one would keep the other threads from reading.
    replies = in_parallel(lambda call: call.raw_messages(), calls)
    assert [len(json.loads(reply)["result"]["text"]) for [reply] in replies] == [16 * MIB] * 6


def two_pools(run, folder):
    (folder / "pools").mkdir()
    for name in "ab":
        (folder / f"pools/{name}.json").write_text(json.dumps({name: {"command": DEMO}}))
    relay = run("--config", folder)
    return relay, next(pool for pool in relay.pools if "a" in pool.cmdline())


def test_a_new_front_serves_the_other_pools_before_it_gives_up_on_a_stopped_one(run, folder):
    relay, stopped = two_pools(run, folder)
    session = relay.session("/b/mcp")
    stopped.send_signal(signal.SIGSTOP)
    try:
        relay.kill(relay.front)
        assert session.echo("x") == "x" and "does not answer" not in relay.log.text
    finally:
        stopped.send_signal(signal.SIGCONT)


def test_large_calls_for_a_stopped_pool_leave_room_for_the_others(run, folder):
    relay, stopped = two_pools(run, folder)
    waiting, other = relay.session("/a/mcp"), relay.session("/b/mcp")
    body = json.dumps(tool_call(1, "add", padding="x" * MIB)).encode()
    stopped.send_signal(signal.SIGSTOP)
    try:
        calls = [waiting.post(body) for _ in range(400)]
        # nginx passes them on in any order, so which ones find no room is not known.
        assert wait_until(lambda: [c for c in calls if c.has_arrived() and c.status == 503],
                          "a call is turned away")
        assert other.echo("y" * 4 * MIB) == "y" * 4 * MIB
    finally:
        for call in calls:
            call.close()
        stopped.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("path, tool", [("/{}/mcp", "echo"), ("/mcp", "{}__echo")],
                         ids=["direct", "hub"])
def test_a_small_call_passes_the_large_ones_that_wait_for_its_pool(run, folder, path, tool):
    def caller(name):
        session = relay.session(path.format(name))

        def call(id, text):
            return session.post(tool_call(id, tool.format(name), message=text))

        assert text_of(call(0, "first").messages()[-1]) == "first"
        return call

    relay, _ = two_pools(run, folder)
    loud, elsewhere, quiet = map(caller, "aba")
    for pool in (pools := relay.pools):
        pool.send_signal(signal.SIGSTOP)
    try:
        calls = [loud(n, "x" * 8 * MIB) for n in range(1, 19)]
        relay.log.wait_for("too many large messages wait")
        # What the other pool takes of the free memory puts the first well beyond its share.
        calls += [elsewhere(n, "x" * 8 * MIB) for n in range(1, 7)]
        # It becomes a stream when it has waited for a while.
        assert (waiting := quiet(1, "small")).is_stream
    finally:
        for pool in pools:
            pool.send_signal(signal.SIGCONT)
    assert text_of(waiting.messages()[-1]) == "small" and "start_failed" not in relay.log.text
    for call in calls:
        call.close()


def begin_uploads(client, path, size, count):
    """Each lacks its last brace."""
    body = json.dumps(tool_call(1, "add", a=1, b=2, padding="x" * size)).encode()
    return [client.post(path, body[:-1], {"Content-Length": len(body)}) for _ in range(count)]


def test_unfinished_uploads_for_one_pool_leave_room_for_another(run, folder):
    relay, _ = two_pools(run, folder)
    other = relay.session("/b/mcp")
    begin_uploads(relay, "/a/mcp", MIB, 300)
    relay.log.wait_for("too much is waiting in memory")
    assert other.echo("y" * 16 * MIB) == "y" * 16 * MIB


def test_one_users_unfinished_uploads_give_way_to_anothers_from_the_newest_on(serve):
    relay = serve({"command": DEMO}, logins("ann", "bob"))
    ann, bob = relay.user("ann"), relay.user("bob").session()
    ann = ann.with_headers({"Mcp-Session-Id": ann.session().id})
    # No socket holds this much, so the front has the beginning before the others are sent.
    [oldest] = begin_uploads(ann, "/mcp", 30 * MIB, 1)
    newer = begin_uploads(ann, "/mcp", MIB, 300)
    relay.log.wait_for('a message of "ann" is turned away: too much is waiting in memory')
    assert bob.echo("y" * 16 * MIB) == "y" * 16 * MIB

    oldest.connection.send(b"}")
    assert "3" in text_of(oldest.messages()[-1])
    refused = wait_until(lambda: [u for u in newer if u.has_arrived()], "one is turned away")[0]
    assert refused.status == 503 and "too many large" in refused.json()["error"]["message"]


def test_starts_that_hang_do_not_hold_up_another_users_or_servers(serve, stage):
    web = serve({"one": stage.server(), "demo": {"command": DEMO}}, logins("ann", "bob"),
                top={"maxStarts": 2})
    ann = web.user("ann")
    stage.connect(ann, prefix="/one")
    for _ in range(56):
        ann.post("/one/mcp", initialize())
    wait_until(lambda: len(web.ask("sessions")["sessions"]) == 57, "all have asked")
    assert ann.session("/demo/mcp").echo("x") == "x"
    assert web.ask("status")["pools"][0]["servers"][0]["starts"] < 20


def test_sessions_and_kill_go_through_more_than_a_page(serve):
    web = serve({"command": DEMO, "scope": "shared"})
    sessions = [web.session() for _ in range(450)]
    listed = [session["session"] for session in web.ask("sessions")["sessions"]]
    assert listed == [session.id[:12] for session in sessions]
    web.operate("kill", sessions[-1].id)
    assert web.ask("kill", "--user", "anonymous")["sessions"] == 449
    assert sessions[300].post(request(1, "ping")).status == 404


def test_a_token_file_beyond_the_size_of_a_configuration_can_be_changed(serve, folder):
    tokens = [{"user": f"user-{n}", "hash": f"sha256:{n:064x}"} for n in range(60000)]
    (folder / "servers.tokens").write_text(json.dumps({"format": 1, "tokens": tokens}))
    web = serve({"command": DEMO}, {"auth": {}})
    assert (folder / "servers.tokens").stat().st_size > 4 * MIB
    assert web.bearing(web.ask("token", "add", "ann")["token"]).session().echo("x") == "x"
    assert len(web.ask("token", "revoke", "user-7")["revoked"]) == 1

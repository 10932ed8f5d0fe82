"""`mcp-relay connect`: each era with each transport, and what it does when a session breaks."""
import json
import re
import subprocess
import threading

import psutil
import pytest

from harness.client import initialize, notification, request, result, text_of, tool_call
from harness.connect import NO_PROXY
from harness.remote import Remote
from harness.scripted import tool
from harness.system import DEADLINE, DEMO, IS_SANITIZED, KIB, MIB, RELAY, wait_until

each_era = pytest.mark.parametrize("era", ["legacy", "modern"])
each_kind = pytest.mark.parametrize("kind", Remote.KINDS)


def progress(visit, number):
    return notification("notifications/progress", {
        "progressToken": visit.message["params"]["_meta"]["progressToken"], "progress": number})


@pytest.fixture
def client(connect, remote):
    assert "result" in (client := connect(remote.url)).greet()
    return client


@each_era
@each_kind
def test_a_client_of_either_era_uses_a_server_of_any_kind(connect, remote, era, kind):
    remote.kind = kind
    assert "tools" in (client := connect(remote.url)).greet(era)["result"]["capabilities"]
    assert client.ask("tools/list")["result"]["tools"] == [tool("echo")]
    assert client.echo("é\n\u2028") == "é\n\u2028"
    assert len(remote.heard("tools/call")) == 1
    assert client.close() == 0 and not re.search("warning|error", client.log.text)


@each_era
@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_it_reaches_a_relay(serve, connect, era, path):
    relay = serve({"command": DEMO})
    assert "result" in (client := connect(relay.url + path)).greet(era)
    reply = client.ask("tools/call", {"name": "slow", "arguments": {"seconds": 0, "steps": 3},
                                      "_meta": {"progressToken": "mine"}})
    assert "result" in reply
    assert [(m["params"]["progressToken"], m["params"]["progress"]) for m in client.others] == [
        ("mine", step) for step in (1, 2, 3)]
    assert client.close() == 0


def test_the_session_is_named_and_ended(client, remote):
    client.echo("x")
    assert client.close() == 0
    for heard in remote.heard("tools/call") + remote.heard("DELETE"):
        assert heard.headers["Mcp-Session-Id"] == "session-1"
        assert heard.headers["Mcp-Protocol-Version"] == "2025-11-25"
    assert remote.sessions == {}


@each_era
def test_a_modern_server_gets_the_headers_that_a_stdio_client_knows_nothing_of(
        connect, remote, era):
    def schema(header):
        return {"type": "object",
                "properties": {"text": {"type": "string", "x-mcp-header": header}}}

    remote.kind = "modern"
    remote.tools = [tool("echo", inputSchema=schema("Text")),
                    tool("bad", inputSchema=schema("a b"))]
    (client := connect(remote.url)).greet(era)
    client.echo("eu")
    headers = remote.wait_for("tools/call").headers
    assert (headers["Mcp-Name"], headers["Mcp-Param-Text"]) == ("echo", "eu")
    assert [t["name"] for t in client.ask("tools/list")["result"]["tools"]] == ["echo"]


def test_calls_run_side_by_side(client, remote):
    everyone = threading.Barrier(50, timeout=DEADLINE)
    remote.on["tools/call"] = lambda visit: (everyone.wait(), remote.behave(visit))
    sent = {client.begin("tools/call", {"name": "echo", "arguments": {"text": str(n)}}): str(n)
            for n in range(50)}
    assert {(reply := client.next_reply())["id"]: text_of(reply) for _ in sent} == sent


def test_progress_and_questions_come_while_the_call_runs(connect, remote):
    def work(visit):
        visit.open_stream().event(progress(visit, 1))
        visit.event(request("q", "sampling/createMessage", {"messages": []}))
        answer = remote.wait_for("POST").message
        visit.event(result(visit.message["id"], {"got": answer}))

    remote.on["tools/call"] = work
    (client := connect(remote.url)).greet(capabilities={"sampling": {}})
    client.begin("tools/call", {"name": "echo", "_meta": {"progressToken": 7}})
    assert client.next_message()["params"] == {"progressToken": 7, "progress": 1}
    client.write(result(client.next_message()["id"], {"model": "m"}))
    assert client.next_reply()["result"]["got"] == result("q", {"model": "m"})


@pytest.mark.parametrize("kind", ["streamable", "sse"])
def test_news_come_between_calls(connect, remote, kind):
    remote.kind = kind
    (client := connect(remote.url)).greet()
    remote.tell(notification("notifications/tools/list_changed"))
    assert client.next_message()["method"] == "notifications/tools/list_changed"


@pytest.mark.parametrize("kind", ["streamable", "modern"])
def test_a_cancellation_reaches_the_server(connect, remote, kind):
    has_hung_up = threading.Event()
    remote.kind = kind
    remote.once("tools/call", lambda v: (v.open_stream().wait_for_hang_up(), has_hung_up.set()))
    (client := connect(remote.url)).greet()
    id = client.begin("tools/call", {"name": "echo"})
    call = remote.wait_for("tools/call")
    client.write(notification("notifications/cancelled", {"requestId": id}))
    assert has_hung_up.wait(DEADLINE)
    if kind == "streamable":
        told = remote.wait_for("notifications/cancelled").message
        assert told["params"]["requestId"] == call.message["id"]
    assert client.echo("next") == "next"


def test_a_broken_stream_is_resumed_and_the_call_is_not_sent_again(client, remote):
    def resume(visit):
        call, last = remote.wait_for("tools/call"), visit.headers["Last-Event-ID"]
        if not last:
            remote.behave(visit)
        elif last == "1":
            visit.open_stream().event(progress(call, 2), id=2)
        else:
            visit.open_stream().event(remote.result_of(call.message), id=3)

    remote.on["GET"] = resume
    remote.on["tools/call"] = lambda visit: visit.open_stream().event(progress(visit, 1), id=1)
    assert "result" in client.ask("tools/call", {"name": "echo", "_meta": {"progressToken": 1}})
    assert [m["params"]["progress"] for m in client.others] == [1, 2]
    assert len(remote.heard("tools/call")) == 1


def test_the_stream_of_news_is_opened_again(client, remote):
    remote.wait_for("GET")
    remote.tell(None)
    remote.wait_for("GET", 2)
    remote.tell(notification("notifications/tools/list_changed"))
    assert client.next_message()["method"] == "notifications/tools/list_changed"


@pytest.mark.parametrize("kind, status", [("json", 404), ("json", 400), ("sse", 404)])
def test_a_forgotten_session_is_begun_anew_with_the_clients_handshake(
        connect, remote, kind, status):
    remote.kind = kind
    (client := connect(remote.url)).greet(capabilities={"sampling": {}})
    client.ask("ping"), client.ask("tools/list")
    lost = set(remote.sessions)

    def guard(visit):
        named = {visit.headers["Mcp-Session-Id"], visit.query.get("id")}
        if visit.command == "POST" and named & lost:
            return visit.reply(status, "Bad Request")
        return True

    remote.guard = guard
    assert client.echo("again") == "again"
    first, second = remote.heard("initialize")[-2:]
    assert first.message["params"] == second.message["params"]
    assert "sampling" in second.message["params"]["capabilities"]


def test_the_client_is_told_once_that_a_sessions_state_is_gone(connect, remote):
    remote.kind = "json"
    (client := connect(remote.url)).greet()
    client.echo("makes state")
    remote.forget_sessions()
    told = client.call(text="relies on it")["result"]
    assert told["isError"] and "state was lost" in told["content"][0]["text"]
    assert client.echo("goes on") == "goes on"
    assert len(remote.heard("initialize")) == 2


def test_a_new_session_is_tried_only_once(client, remote):
    remote.on["tools/call"] = lambda visit: visit.reply(404, "no such session")
    assert "404" in client.error()
    assert len(remote.heard("tools/call")) == len(remote.heard("initialize")) == 2


@each_kind
def test_a_call_that_may_have_run_is_never_sent_again(connect, remote, kind):
    """libcurl would, when a connection that it has kept dies with no answer."""
    remote.kind = kind
    (client := connect(remote.url)).greet()
    client.ask("tools/list")
    remote.once("tools/call", lambda visit: visit.hang_up())
    assert "ended early" in client.error(text="once")
    assert client.echo("next") == "next"
    assert [heard.message["params"]["arguments"]["text"]
            for heard in remote.heard("tools/call")] == ["once", "next"]


def test_calls_fail_when_the_stream_of_http_sse_ends(connect, remote):
    remote.kind = "sse"
    (client := connect(remote.url)).greet()
    remote.once("tools/call", lambda visit: (visit.reply(202), remote.tell(None)))
    assert "its stream has ended early" in client.error()
    assert "result" in client.ask("tools/list")
    assert len(remote.heard("tools/call")) == 1


@pytest.mark.parametrize("kind", ["streamable", "json", "sse"])
def test_a_message_past_the_limit_fails_only_its_call(connect, remote, kind):
    remote.kind, remote.tools = kind, [tool("echo", description="x" * 64 * KIB)]
    (client := connect(remote.url, "--max-message-size", "64K")).greet()
    assert "maxMessageSize" in client.ask("tools/list")["error"]["message"]
    assert "maxMessageSize" in client.error(text="x" * 64 * KIB)
    assert client.echo("x" * 60 * KIB) == "x" * 60 * KIB


def test_a_slow_reader_holds_the_server_up_and_loses_nothing(connect, remote):
    count, is_held_up = 1000, threading.Event()

    def flood(visit):
        visit.open_stream().connection.settimeout(0.5)
        for number in range(count):
            message = progress(visit, number)
            message["params"]["message"] = "x" * 100 * KIB
            rest = memoryview(b"data: " + json.dumps(message).encode() + b"\n\n")
            while rest:
                try:
                    rest = rest[visit.connection.send(rest):]
                except TimeoutError:
                    is_held_up.set()
        visit.connection.settimeout(None)
        visit.event(remote.result_of(visit.message))

    remote.on["tools/call"] = flood
    client = connect(remote.url, reads=False)
    for message in initialize(), notification("notifications/initialized"), tool_call(1, token=1):
        client.write(message)
    assert is_held_up.wait(DEADLINE)
    assert IS_SANITIZED or psutil.Process(client.process.pid).memory_full_info().uss < 20 * MIB
    client.start_reading()
    assert client.next_reply()["id"] == "init" and "result" in client.next_reply()
    assert [m["params"]["progress"] for m in client.others] == list(range(count))


def test_input_from_a_file_is_answered_before_it_exits(remote, folder):
    lines = [initialize(), notification("notifications/initialized"), tool_call(1, text="hi")]
    (folder / "in").write_text("not json\n" + "\r\n".join(map(json.dumps, lines)))
    with open(folder / "in") as given, open(folder / "out", "w") as taken:
        subprocess.run([RELAY, "connect", remote.url], stdin=given, stdout=taken, env=NO_PROXY,
                       check=True, timeout=DEADLINE)
    error, greeting, reply = map(json.loads, (folder / "out").read_text().splitlines())
    assert (error["error"]["code"], greeting["id"], text_of(reply)) == (-32700, "init", "hi")


def test_a_signal_ends_the_calls_and_the_session(client, remote):
    remote.on["tools/call"] = lambda visit: visit.open_stream().wait_for_hang_up()
    client.begin("tools/call", {"name": "echo"})
    remote.wait_for("tools/call")
    client.process.terminate()
    assert "stopped" in client.next_reply()["error"]["message"]
    assert client.process.wait(DEADLINE) == 0
    wait_until(lambda: not remote.sessions, "the session is over")


@pytest.mark.parametrize("arguments, cause", [
    ([], "a URL is missing"), (["example.com"], "the URL"), (["ftp://example.com"], "the URL"),
    (["URL", "--header", "secret-value"], "NAME: VALUE"),
    (["URL", "--header", "A: secret-value\r\nB: c"], "a line end"),
    (["URL", "--header", "A: ${NOT_SET_HERE}"], "${NOT_SET_HERE}, which is not set"),
    (["URL", "--header", "A:", "secret-value"], "a header in quotes"),
    (["URL", "--token=secret-value"], "unknown option '--token'"),
    (["URL", "--client-id", "a", "--client-secret-file", "/no/file"], "/no/file: No such file"),
    (["URL", "--client-credentials"], "--client-id is missing"),
    (["URL", "--timeout", "soon"], "--timeout must be"),
])
def test_a_faulty_command_line_is_refused_with_the_cause(remote, arguments, cause):
    done = subprocess.run([RELAY, "connect", *(a.replace("URL", remote.url) for a in arguments)],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode in (64, 66) and cause in done.stderr
    assert "secret-value" not in done.stderr


@pytest.mark.parametrize("id", ["its own", None])
def test_a_refused_call_is_not_sent_again_for_the_words_of_its_error(connect, remote, id):
    remote.kind = "json"
    (client := connect(remote.url)).greet()
    remote.on["tools/call"] = lambda visit: visit.reply(400, {
        "jsonrpc": "2.0", "id": id and visit.message["id"],
        "error": {"code": -32000, "message": "Bad Request: invalid session name"}})
    assert "invalid session name" in client.error()
    assert len(remote.heard("tools/call")) == len(remote.heard("initialize")) == 1

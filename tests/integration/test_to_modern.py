"""A client with a session on a server that speaks only 2026-07-28."""
import pytest

from harness.client import (
    META,
    Session,
    first_message,
    initialize,
    notification,
    request,
    result,
    tool_call,
)

SUBSCRIPTION = META + "subscriptionId"
QUESTION = {"method": "elicitation/create", "params": {"message": "Well?"}}


@pytest.fixture
def modern(serve, stage, transport):
    def start(offers=None, **settings):
        web = serve(stage.server(era="modern", **settings))
        hello = initialize("2025-06-18", {"elicitation": {}, "roots": {}})
        session = web.sse() if transport == "sse" else None
        greeted = session.begin(hello) if session else web.post("/mcp", hello)
        server = stage.accept().be_discovered(offers)
        session = session or Session(web, "/mcp", greeted)
        session.greeting = first_message(greeted)["result"]
        assert session.post(notification("notifications/initialized")).status == 202
        return web, session, server

    return start


def ask(session, method, params=None):
    return first_message(session.begin(request(1, method, params)))


def need(server, questions, **more):
    return server.answer({"resultType": "input_required", "inputRequests": questions, **more})


def test_the_relay_answers_initialize_and_ping_and_adds_meta_to_each_request(modern):
    _, session, server = modern({"logging": {}})
    assert session.greeting == {"protocolVersion": "2025-06-18", "capabilities": {"logging": {}},
                                "serverInfo": {"name": "puppet", "version": "1"}}
    assert (
        ask(session, "ping")
        == ask(session, "logging/setLevel", {"level": "error"})
        == result(1, {})
    )
    assert ask(session, "resources/subscribe", {"uri": "a://"})["error"]["code"] == -32601

    meta = {
        META + "protocolVersion": "2026-07-28",
        META + "clientCapabilities": {"elicitation": {}},
        META + "clientInfo": {"name": "test", "version": "1"},
        META + "logLevel": "error",
    }
    for given, expected in [
        ({}, {"_meta": meta}),
        ({"params": None}, {"_meta": meta}),
        ({"params": {}}, {"_meta": meta}),
        ({"params": {"a": 1, "_meta": None}}, {"a": 1, "_meta": meta}),
        (
            {"params": {"_meta": {"k": 1, META + "clientCapabilities": {"roots": {}}}}},
            {"_meta": {**meta, "k": 1}},
        ),
    ]:
        call = session.begin({"jsonrpc": "2.0", "id": 2, "method": "x/unknown", **given})
        assert server.answer({"n": 1})["params"] == expected and first_message(call) == result(
            2, {"n": 1}
        )


def test_a_missing_resource_gets_the_old_code(modern):
    _, session, server = modern()
    call = session.begin(request(1, "resources/read", {"uri": "a://"}))
    server.refuse(-32602, data={"uri": "a://"})
    assert first_message(call)["error"]["code"] == -32002


def test_input_required_becomes_real_requests_and_retries(modern):
    _, session, server = modern()
    call = session.begin(tool_call("c", token="t", n=1))
    first = need(
        server,
        {"a": QUESTION, "é": {"method": "sampling/createMessage", "params": {}}},
        requestState="s1",
    )
    asked = [call.next_message(), call.next_message()]
    assert {key: asked[0][key] for key in QUESTION} == QUESTION
    for message in reversed(asked):
        session.post(result(message["id"], {"to": message["method"]}))

    second = server.answer({"resultType": "input_required", "requestState": "s2"})
    assert second["id"] != first["id"] and second["params"]["arguments"] == {"n": 1}
    assert (second["params"]["requestState"], second["params"]["inputResponses"]) == (
        "s1", {"a": {"to": "elicitation/create"}, "é": {"to": "sampling/createMessage"}})
    third = server.read()
    assert third["params"]["requestState"] == "s2" and "inputResponses" not in third["params"]
    server.send(
        notification(
            "notifications/progress", {"progressToken": third["params"]["_meta"]["progressToken"]}
        ),
        result(third["id"], {"resultType": "complete"}),
    )
    assert call.next_message()["params"] == {"progressToken": "t"}
    assert call.next_message() == result("c", {"resultType": "complete"})


@pytest.mark.parametrize(
    "how, cause", [("refusal", "not now"), ("roots", "clientRoots"), ("nonsense", "no request")]
)
def test_a_question_that_gets_no_answer_fails_the_call(modern, how, cause):
    _, session, server = modern()
    call = session.begin(tool_call("c"))
    need(
        server, {"a": {"refusal": QUESTION, "roots": {"method": "roots/list"}, "nonsense": 7}[how]}
    )
    if how == "refusal":
        session.post(
            {
                "jsonrpc": "2.0",
                "id": call.next_message()["id"],
                "error": {"code": 1, "message": "not now"},
            }
        )
    reply = first_message(call)
    assert reply["id"] == "c" and cause in reply["error"]["message"]


def test_a_call_that_is_cancelled_between_rounds_takes_its_question_back(modern, transport):
    _, session, server = modern()
    news = session.stream if transport == "sse" else session.listen()
    call = session.begin(tool_call("c"))
    need(server, {"a": QUESTION})
    id = call.next_message()["id"]
    session.post(notification("notifications/cancelled", {"requestId": "c"}))
    assert news.next_message()["params"]["requestId"] == id
    session.post(result(id, {}))
    session.begin(tool_call("d", "next"))
    assert server.read()["params"]["name"] == "next"


def test_the_get_stream_is_fed_from_a_listen_that_follows_the_subscriptions(modern, transport):
    _, session, server = modern(
        {"prompts": {"listChanged": True}, "resources": {"subscribe": True}}
    )
    news = session.stream if transport == "sse" else session.listen()

    def tagged(method, id, **params):
        return notification(f"notifications/{method}", {**params, "_meta": {SUBSCRIPTION: id}})

    old = server.read()
    assert old["params"]["notifications"] == {"promptsListChanged": True}
    assert ask(session, "resources/subscribe", {"uri": "a://"}) == result(1, {})
    assert server.read()["params"]["requestId"] == old["id"]
    new = server.read()
    assert new["params"]["notifications"] == {
        "promptsListChanged": True,
        "resourceSubscriptions": ["a://"],
    }

    server.send(
        tagged("subscriptions/acknowledged", new["id"]),
        tagged("prompts/list_changed", old["id"]),
        tagged("resources/updated", new["id"], uri="a://"),
        tagged("prompts/list_changed", new["id"]),
    )
    assert news.next_message() == notification(
        "notifications/resources/updated", {"uri": "a://", "_meta": {}}
    )
    assert news.next_message()["method"] == "notifications/prompts/list_changed"

    server.send(result(new["id"], {"resultType": "complete"}))
    server.sync()
    session.begin(tool_call(1))
    assert server.read()["params"]["notifications"] == new["params"]["notifications"]


def test_a_revived_session_says_again_who_it_is(modern, stage):
    web, session, server = modern(revive=True)
    server.exit(1)
    web.log.wait_for("exited with status 1")
    session.begin(tool_call(1))
    meta = stage.accept().be_discovered().read()["params"]["_meta"]
    assert meta[META + "clientCapabilities"] == {"elicitation": {}}


def greet(serve, stage, offers=None):
    web = serve(stage.server(era="modern"))
    greeting = web.post("/mcp", initialize())
    server = stage.accept().be_discovered(offers)
    return Session(web, "/mcp", greeting), server


def test_progress_increases_across_rounds(serve, stage):
    session, server = greet(serve, stage)
    call = session.post(request(1, "tools/call", {"name": "x", "_meta": {"progressToken": "t"}}))
    again = {"resultType": "input_required", "requestState": "s"}
    for steps, outcome in ((1, 2), again), ((1, 2, 3), {}):
        id = server.read()["id"]
        for step in steps:
            server.send(
                notification("notifications/progress", {"progressToken": id, "progress": step})
            )
        server.send(result(id, outcome))
    assert [m["params"]["progress"] for m in call.messages() if "params" in m] == [1, 2, 3]


def test_the_relay_listens_again_when_the_server_ends_its_listen(serve, stage):
    _, server = greet(serve, stage, {"tools": {"listChanged": True}})
    id = server.read()["id"]
    server.send(
        notification(
            "notifications/subscriptions/acknowledged", {"_meta": {META + "subscriptionId": id}}
        ),
        notification("notifications/cancelled", {"requestId": id}),
    )
    assert server.read()["method"] == "subscriptions/listen"


def test_odd_schemas_are_put_into_a_form_that_older_clients_take(modern):
    _, session, server = modern()
    plain = {"type": "object"}
    listing = session.begin(request(1, "tools/list"))
    server.answer({"tools": [
        {"name": "list", "inputSchema": plain, "outputSchema": {"type": "array"}},
        {"name": "loose", "inputSchema": {"properties": {"a": True, "b": False}, "required": None},
         "outputSchema": plain, "description": None},
        {"name": "bare"}]})
    assert first_message(listing)["result"]["tools"] == [
        {"name": "list", "inputSchema": plain},
        {"name": "loose", "inputSchema": {**plain, "properties": {"a": {}, "b": {"not": {}}}},
         "outputSchema": plain},
        {"name": "bare", "inputSchema": plain}]


@pytest.mark.parametrize("given, text", [
    ({"structuredContent": ["a\"", 1], "content": []}, '["a\\"", 1]'),
    ({"structuredContent": 5, "content": [{"type": "text", "text": "five"}]}, "five"),
])
def test_structured_content_that_is_no_object_arrives_as_text(modern, given, text):
    _, session, server = modern()
    call = session.begin(tool_call(1))
    server.answer(given)
    assert first_message(call) == result(1, {"content": [{"type": "text", "text": text}]})


def test_content_that_a_clients_revision_lacks_arrives_as_text(serve, stage):
    web = serve(stage.server(era="modern"))
    greeted = web.post("/mcp", initialize("2024-11-05"))
    server = stage.accept().be_discovered()
    call = Session(web, "/mcp", greeted).begin(tool_call(1))
    server.answer({"content": [{"type": "resource_link", "uri": "a://b"}, {"type": "audio"}]})
    link, audio = call.reply()["result"]["content"]
    assert "a://b" in link["text"] and "Audio" in audio["text"]

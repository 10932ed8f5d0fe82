"""What a user may do: sessions of their own, `allow`, `tools` and the caps."""
import json

import pytest

from harness.client import first_message, initialize, logins, notification, request, tool_call
from harness.scripted import tool
from harness.system import DEMO

USERS = logins("ann", "bob", "cy")
TOOLS = [tool(name) for name in ("read", "read_secret", "write", "delete")]
POLICY = {"tools": {"deny": ["delete", "*secret"]},
          "users": {"bob": {"tools": {"allow": ["read*"]}}}}


def change(web, folder, **settings):
    path = folder / "servers.json"
    config = json.loads(path.read_text())
    config["mcpServers"]["one"].update(settings)
    path.write_text(json.dumps(config))
    web.operate("reload")


def test_to_anyone_else_a_session_is_not_there(serve):
    web = serve({"command": DEMO}, USERS)
    ann, bob = web.user("ann"), web.user("bob")
    session, old = ann.session(), ann.sse()
    assert old.echo("x") == "x"
    session.web = old.web = bob
    tries = session.post(tool_call(1)), session.send("GET"), session.send("DELETE"), old.post(
        tool_call(1))
    assert [exchange.status for exchange in tries] == [404] * 4
    assert bob.sse(headers={"Last-Event-ID": old.stream.last_id}).path != old.path
    session.web = ann
    assert session.echo("x") == "x"


def test_a_parked_call_is_its_users_alone(serve, stage):
    web = serve(stage.server(era="legacy", scope="shared"), USERS)
    ann, bob = (web.user(name).stateless(capabilities={"sampling": {}}) for name in ("ann", "bob"))
    call, server = ann.call("work"), stage.accept().be_revived()
    server.read()
    server.send(request("q", "sampling/createMessage", {}))
    state = call.reply()["result"]["requestState"]
    assert bob.call("work", requestState=state).reply()["error"]["code"] == -32602

    bob.call("other")
    server.read()
    server.send(request("whose", "sampling/createMessage", {}))
    assert "error" in server.read()
    assert "requestState" in ann.call("work", requestState=state).reply()["result"]


def test_the_scope_user_gives_each_a_process(serve):
    web = serve({"command": DEMO, "scope": "user"}, USERS)
    for name in "ann", "bob", "ann":
        assert web.user(name).session().echo(name) == name
    assert len(web.keepers) == 2


def test_allow_keeps_others_out_and_a_reload_ends_what_they_have_open(serve, folder):
    web = serve({"command": DEMO, "allow": ["a*", "bob"]}, USERS)
    cy = web.user("cy")
    for refused in cy.post("/mcp", initialize()), cy.get("/sse"), cy.stateless().call("echo"):
        assert refused.status == 403 and "(allow)" in refused.json()["error"]["message"]
    assert not web.keepers

    anns, bobs = web.user("ann").session(), web.user("bob").session()
    anns.listen()
    stream = bobs.listen()
    change(web, folder, allow=["ann"])
    assert stream.messages() == [] and bobs.post(tool_call(1)).status == 403
    assert anns.echo("x") == "x"


@pytest.mark.parametrize("user, shown", [("ann", ["read", "write"]), ("bob", ["read"])])
def test_each_page_of_a_list_is_filtered(serve, stage, transport, user, shown):
    session, server = stage.connect(serve(stage.server(**POLICY), USERS).user(user), transport)
    for page in {"tools": TOOLS, "nextCursor": "c"}, {"tools": TOOLS[::-1]}:
        listing = session.begin(request(1, "tools/list", {"cursor": "c"}))
        server.answer(page)
        kept = [each for each in page["tools"] if each["name"] in shown]
        assert first_message(listing)["result"] == {**page, "tools": kept}


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_policy_holds_for_stateless_clients(serve, era):
    web = serve({"command": DEMO, "era": era, "users": {"bob": {"tools": ["echo"]}}}, USERS)
    bob = web.user("bob").stateless()
    assert bob.call("add").reply()["error"] == {"code": -32602, "message": "Unknown tool: add"}
    assert not web.keepers
    listed = bob.ask("tools/list").reply()["result"]
    assert [tool["name"] for tool in listed["tools"]] == ["echo"]
    assert listed["cacheScope"] == "private" and bob.echo("x") == "x"
    assert len(web.user("ann").stateless().ask("tools/list").reply()["result"]["tools"]) == 3


def test_no_spelling_of_a_closed_tool_reaches_the_server(serve, stage):
    session, server = stage.connect(serve(stage.server(**POLICY), USERS).user("ann"))
    call = '"method":"tools/call","params":'
    for members in (
        call + '{"name":"delete"}', call + r'{"name":"\u0064elete"}', call + '{"name":"DELETE"}',
        call + r'{"n\u0061me":"delete"}', call + '{"Name":"delete"}', call + '["delete"]',
        call + '{"name":"read","name":"delete"}', call + '{"name":"delete","name":"read"}',
        call + '{"name":"read","NAME":"delete"}', call + '{"name":["delete"]}',
        call + '{"name":" delete "}', call + r'{"name":"delete\u0000"}',
        call + r'{"name":"read_\u017fecret"}', call + r'{"name":"delete\ud800"}',
        call + r'{"name":"read"},"param\u017f":{"name":"delete"}',
        r'"method":"tools\/call","params":{"name":"delete"}',
        '"method":"tools/call%s","params":{"name":"delete"}' % (" " * 300),
        '"method":"Tools/Call","params":{"name":"delete"}',
        '"method":"ping","Method":"tools/call","params":{"name":"delete"}',
    ):
        refused = session.post(('{"jsonrpc":"2.0","id":1,%s}' % members).encode())
        assert "error" in refused.json(), members
    assert session.post(notification("tools/call", {"name": "delete"})).status == 400

    batch = session.post([tool_call(1, "delete"), tool_call(2, "read")])
    assert server.answer()["params"]["name"] == "read"
    assert {reply["id"]: "error" in reply for reply in batch.json()} == {1: True, 2: False}


def test_the_call_rate_is_each_users_own(serve):
    web = serve({"command": DEMO, "maxCallsPerUser": 3}, USERS)
    ann = web.user("ann")
    session = ann.session()
    assert session.echo("x") == ann.stateless().echo("x") == "x"
    refused = session.post(tool_call("mine"))
    assert refused.status == 429 and 1 <= int(refused.headers["Retry-After"]) <= 20
    assert refused.json()["id"] == "mine"
    assert session.post(notification("notifications/cancelled", {"requestId": 1})).status == 202
    assert web.user("bob").session().echo("x") == "x"


def test_at_the_session_cap_a_user_loses_their_own_or_is_refused(serve):
    web = serve({"command": DEMO, "scope": "shared", "maxSessionsPerUser": 2}, USERS)
    ann, bobs = web.user("ann"), web.user("bob").session()
    oldest, *others = [ann.session() for _ in range(3)]
    assert oldest.post(tool_call(1)).status == 404 and bobs.echo("x") == "x"
    for session in others:
        session.listen()
    refused = ann.post("/mcp", initialize())
    assert refused.status == 503 and b"maxSessionsPerUser" in refused.body


def test_one_user_cannot_push_out_the_others_sessions(serve):
    web = serve({"command": DEMO, "scope": "shared", "maxSessions": 3}, USERS)
    bobs = web.user("bob").session()
    for _ in range(6):
        web.user("ann").session()
    assert bobs.echo("x") == "x"


def test_at_the_process_cap_a_user_gives_up_their_own_or_is_refused(serve, stage):
    web = serve(stage.server(maxProcessesPerUser=1), USERS)
    session, server = stage.connect(web.user("ann"))
    call, asked = session.post(tool_call(1)), server.read()
    refused = web.user("ann").post("/mcp", initialize())
    assert refused.status == 503 and b"maxProcessesPerUser" in refused.body
    _, bobs = stage.connect(web.user("bob"))

    server.send({"jsonrpc": "2.0", "id": asked["id"], "result": {}})
    call.reply()
    stage.connect(web.user("ann"))
    assert server.read() is None
    bobs.sync()


def test_one_user_cannot_evict_the_others_processes(serve):
    web = serve({"command": DEMO, "maxProcesses": 3}, USERS)
    bobs = web.user("bob").session()
    bobs.echo("state")
    for _ in range(5):
        web.user("ann").session().echo("state")
    assert bobs.echo("kept") == "kept"
    assert web.user("cy").session().echo("room") == "room" and bobs.echo("kept") == "kept"


@pytest.mark.parametrize("cap", [0, 1])
def test_nor_by_asking_for_several_at_once(serve, cap):
    web = serve({"command": DEMO, "maxProcesses": 3, "maxProcessesPerUser": cap, "lazy": False},
                logins("ann", "bob", "cy", "dee"))
    others = [web.user(name).session() for name in ("bob", "cy", "dee")]
    for session in others:
        session.echo("state")
    for initializing in [web.user("ann").post("/mcp", initialize()) for _ in range(3)]:
        assert initializing.body
    assert [session.echo("kept") for session in others].count("kept") == 2


def test_at_the_session_cap_an_abandoned_session_goes_with_its_process(serve):
    ann = serve({"command": DEMO, "maxSessionsPerUser": 1}, USERS).user("ann")
    abandoned = ann.session()
    assert ann.session().echo("x") == "x" and abandoned.post(tool_call(1)).status == 404


def test_the_refusal_of_a_long_name_is_valid_json(serve):
    session = serve({"command": DEMO, "tools": ["echo"]}).session()
    call = json.dumps(tool_call(1, "é" * 100), ensure_ascii=False).encode()
    assert session.post(call).reply()["error"]["code"] == -32602

"""Tasks, listens and subscriptions hold a process for as long as someone can still want them."""
import pytest

from harness.client import Session, initialize, logins, notification, request, result, tool_call
from harness.system import wait_for_exit, wait_until

TASK = {"taskId": "t1", "status": "working", "createdAt": "2026-01-01T00:00:00Z", "ttl": None}


def begin_task(session, server, **more):
    call = session.begin(request(1, "tools/call",
                                 {"name": "t", "task": {}, "_meta": {"progressToken": 1}}))
    server.answer({"task": {**TASK, **more}})
    assert call.reply()["result"]["task"]["taskId"] == "t1"


def subscribe(session, server):
    call = session.begin(request(1, "resources/subscribe", {"uri": "file:///a"}))
    server.answer()
    assert call.reply() == result(1, {})


def is_full(web):
    return web.post("/mcp", initialize()).status == 503


def test_a_subscription_holds_a_process_only_while_it_can_be_heard(play, stage):
    relay, session, server = play(maxProcesses=1, stopTimeout=0.1)
    stream = session.listen()
    subscribe(session, server)
    assert is_full(relay)
    relay.break_off(stream)
    stage.connect(relay)
    wait_for_exit(server.pid)
    assert "updates will resume" in session.listen().next_message()["params"]["data"]


def ask_about_task(session, server, method, answer):
    call = session.begin(request(2, method, {"taskId": "t1"}))
    server.answer(answer)
    assert call.reply() == result(2, answer)


DONE = {**TASK, "status": "completed"}
ENDINGS = {
    "notified": lambda _, server: server.send(notification("notifications/tasks/status", DONE)),
    "polled": lambda *both: ask_about_task(*both, "tasks/get", DONE),
    "listed": lambda *both: ask_about_task(*both, "tasks/list", {"tasks": [DONE]}),
    "fetched": lambda *both: ask_about_task(*both, "tasks/result", {"content": []}),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_task_holds_its_process_until_it_ends(play, ending):
    relay, session, server = play(maxProcesses=1, idleTimeout=0.5, stopTimeout=0.1)
    begin_task(session, server)
    ask_about_task(session, server, "tasks/get", TASK)
    assert is_full(relay)
    ENDINGS[ending](session, server)
    relay.log.wait_for("was stopped after idleTimeout")


def test_a_task_holds_its_process_until_its_ttl_passes(play):
    relay, session, server = play(idleTimeout=0.3, stopTimeout=0.1)
    begin_task(session, server, ttl=500)
    relay.log.wait_for("was stopped after idleTimeout")


def test_a_task_of_the_extension_holds_its_process(serve, stage):
    web = serve(stage.server(maxProcesses=1))
    call = web.stateless().call("t")
    (server := stage.accept()).be_discovered().answer({**TASK, "resultType": "task"})
    assert call.reply()["result"]["taskId"] == "t1" and is_full(web)
    refused = web.stateless().ask("tasks/get", {"taskId": "t1"}, headers={"Mcp-Name": "t2"})
    assert (refused.status, refused.json()["error"]["code"]) == (400, -32020)
    asking = web.stateless().ask("tasks/get", {"taskId": "t1"}, headers={"Mcp-Name": "t1"})
    server.answer(DONE)
    assert asking.reply()["result"] == DONE
    web.post("/mcp", initialize())
    web.log.wait_for("is stopped to make room")


def test_a_task_that_goes_with_its_process_is_reported_as_failed(play):
    _, session, server = play()
    stream = session.listen()
    begin_task(session, server)
    server.exit(3)
    told = stream.next_message()
    assert told["method"] == "notifications/tasks/status"
    assert (told["params"]["taskId"], told["params"]["status"]) == ("t1", "failed")
    assert "exited with status 3" in told["params"]["statusMessage"]


def share(serve, stage, capabilities):
    web = serve(stage.server(scope="shared"), logins("ann", "bob"))
    first = web.user("ann").post("/mcp", initialize(capabilities={"elicitation": {}}))
    server = stage.accept().be_revived()
    second = web.user("bob").post("/mcp", initialize(capabilities=capabilities))
    return Session(web.user("ann"), "/mcp", first), Session(web.user("bob"), "/mcp", second), server


def test_a_task_stands_in_the_way_of_others_questions_only_while_it_runs(serve, stage):
    ann, bob, server = share(serve, stage, {"elicitation": {}})
    anns_stream = ann.listen()
    begin_task(ann, server)
    call = bob.begin(tool_call(1))
    server.read()
    server.send(request("e", "elicitation/create"))
    assert "not certain" in server.read()["error"]["message"]

    related = {"_meta": {"io.modelcontextprotocol/related-task": {"taskId": "t1"}}}
    server.send(request("f", "elicitation/create", related),
                notification("notifications/tasks/status", DONE),
                request("g", "elicitation/create", {"message": "for bob"}))
    assert anns_stream.next_message()["params"] == related
    assert anns_stream.next_message()["params"] == DONE
    assert call.next_message()["params"] == {"message": "for bob"}


@pytest.mark.parametrize("method", ["elicitation/create", "sampling/createMessage"])
def test_a_shared_process_cannot_ask_for_what_a_client_has_not_declared(serve, stage, method):
    _, bob, server = share(serve, stage, {})
    bob.begin(tool_call(1))
    server.read()
    server.send(request("e", method))
    assert "has not declared" in server.read()["error"]["message"]


def test_a_listen_outlasts_idle_timeout_and_ends_with_an_error_to_make_room(serve, stage):
    web = serve({"one": stage.server(idleTimeout=0.2, maxProcesses=1, era="legacy"),
                 "clock": stage.server(idleTimeout=0.6, stopTimeout=0.1)})
    listen = web.stateless("/one/mcp").ask(
        "subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    (server := stage.accept()).answer_initialize(capabilities={"tools": {"listChanged": True}})
    server.read()
    server.answer({"tools": []})
    assert listen.next_message()["method"] == "notifications/subscriptions/acknowledged"

    stage.connect(web, prefix="/clock")
    wait_until(lambda: "was stopped after" in web.log.text, "a longer idle time has passed")
    server.send(notification("notifications/tools/list_changed"))
    assert listen.next_message()["method"] == "notifications/tools/list_changed"
    web.post("/one/mcp", initialize())
    assert "to make room" in listen.next_message()["error"]["message"]


def test_word_of_a_task_that_has_ended_reaches_no_other_user(serve, stage):
    ann, bob, server = share(serve, stage, {})
    begin_task(ann, server)
    ask_about_task(ann, server, "tasks/get", DONE)
    call = bob.begin(tool_call(1))
    server.send(notification("notifications/tasks/status", DONE), result(server.read()["id"], {}))
    assert call.messages() == [result(1, {})]

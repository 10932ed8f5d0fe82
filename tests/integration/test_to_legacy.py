"""A stateless client on a server that needs a handshake."""
import subprocess

import pytest

from harness.client import META, notification, request, result
from harness.system import RELAY, wait_until

ASKING = {"sampling": {}, "elicitation": {}}
OFFERS = {"logging": {}, "prompts": {"listChanged": True}, "resources": {"subscribe": True},
          "tasks": {"list": {}}, "extensions": {"example.com/apps": {}}}
INFO = {META + "serverInfo": {"name": "puppet", "version": "1"}}
ACCEPTED = {"action": "accept"}


@pytest.fixture
def legacy(serve, stage):
    def start(capabilities=ASKING, **settings):
        web = serve(stage.server(era="legacy", **settings))
        client = web.stateless(capabilities=capabilities)
        client.discovery = client.ask("server/discover")
        server = stage.accept()
        server.handshake = server.answer_initialize(capabilities=OFFERS)["params"]
        assert server.read()["method"] == "notifications/initialized"
        return web, client, server

    return start


def park(client, server, name="work", **arguments):
    """Returns the server's id for the call, the key of its question, and the state."""
    call, id = client.call(name, arguments), server.read()["id"]
    server.send(request(f"q{id}", "elicitation/create", {"message": name}))
    interim = call.reply()["result"]
    [(key, asked)] = interim["inputRequests"].items()
    assert interim["resultType"] == "input_required"
    assert asked == {"method": "elicitation/create", "params": {"message": name}}
    return id, key, interim["requestState"]


def is_refused(retry):
    return retry.reply()["error"]["code"] == -32602


def test_the_relay_holds_the_handshake_and_answers_discover(legacy):
    _, client, server = legacy({"sampling": {}, "roots": {}})
    assert server.handshake["capabilities"] == {"sampling": {}}
    assert client.discovery.reply()["result"] == {
        "resultType": "complete",
        "supportedVersions": ["2026-07-28"],
        "ttlMs": 0,
        "cacheScope": "private",
        "capabilities": {key: value for key, value in OFFERS.items() if key != "tasks"},
        "_meta": INFO,
    }


def test_there_is_a_process_for_each_set_of_capabilities_however_it_is_written(legacy, stage):
    web, _, server = legacy()
    web.stateless(capabilities={"elicitation": {}, "roots": {}, "sampling": {}}).call("same")
    assert server.read()["params"]["name"] == "same"
    web.stateless(capabilities={"sampling": {}}).call("other")
    assert stage.accept().be_revived().handshake["capabilities"] == {"sampling": {}}


@pytest.mark.parametrize(
    "method, given, expected",
    [
        ("x/unknown", {}, {"resultType": "complete", "_meta": INFO}),
        (
            "x/unknown",
            {"a": 1, "_meta": {"b": 2}},
            {"resultType": "complete", "a": 1, "_meta": {"b": 2, **INFO}},
        ),
        ("x/unknown", {"resultType": "x", "_meta": {META + "serverInfo": 1}}, None),
        (
            "prompts/list",
            {"_meta": {}},
            {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "_meta": INFO},
        ),
        (
            "resources/list",
            {"ttlMs": 5},
            {"resultType": "complete", "ttlMs": 5, "cacheScope": "private", "_meta": INFO},
        ),
    ],
)
def test_a_result_gets_what_it_lacks_and_a_request_loses_the_new_keys(
    legacy, method, given, expected
):
    _, client, server = legacy()
    call = client.ask(
        method, {"a": 1, "inputResponses": {}, "_meta": client.meta(progressToken="t", trace=1)}
    )
    asked = server.answer(given)
    assert asked["params"] == {"a": 1, "_meta": {"progressToken": asked["id"], "trace": 1}}
    assert call.reply() == result(1, expected or given)


@pytest.mark.parametrize(
    "old, status, new",
    [
        (-32002, 200, -32602),
        (-32601, 404, -32601),
        (-32021, 200, -32603),
        (-32042, 200, -32603),
        (5, 200, 5),
    ],
)
def test_error_codes_are_mapped(legacy, old, status, new):
    _, client, server = legacy()
    call = client.ask("resources/read", {"uri": "a://"})
    server.refuse(old)
    assert (call.status, call.json()["error"]["code"]) == (status, new)
    assert call.json()["error"].get("data") == ({"uri": "a://"} if old == -32002 else None)


def test_the_old_error_about_urls_becomes_a_request_for_input(legacy):
    _, client, server = legacy({"elicitation": {"url": {}}})
    visit = {"mode": "url", "url": "https://example.com", "message": "Log in"}
    call = client.call("work")
    server.refuse(-32042, data={"elicitations": [visit]})
    assert call.reply()["result"] == {"resultType": "input_required", "inputRequests": {
        "1": {"method": "elicitation/create", "params": visit}}}
    for action in "decline", "cancel":
        declined = client.call("work", inputResponses={"1": {"action": action}})
        assert declined.reply()["result"]["isError"]
    server.sync()


def test_a_call_waits_for_the_login_that_its_user_has_agreed_to(legacy):
    relay, client, server = legacy({"elicitation": {"url": {}}})
    needed = {"elicitations": [{"mode": "url", "url": "https://example.com", "elicitationId": "e"}]}
    complete = notification("notifications/elicitation/complete", {"elicitationId": "e"})
    call = client.call("work")
    server.refuse(-32042, data=needed)
    call.reply()

    call = client.call("work", inputResponses={"1": {"action": "accept"}})
    wait_until(lambda: relay.ask("status")["pools"][0]["servers"][0]["callsInFlight"], "it waits")
    server.sync()
    server.send(complete)
    server.refuse(-32042, data=needed)
    server.sync()
    server.send(complete)
    assert "inputResponses" not in server.answer({"content": []})["params"]
    assert call.reply()["result"]["content"] == []


def test_each_call_gets_the_log_messages_that_it_asked_for(legacy):
    _, client, server = legacy()
    logs = [notification("notifications/message", {"level": level}) for level in ("info", "error")]
    for level, is_lower, expected in [("error", True, logs[1:]), ("debug", True, logs),
                                      ("warning", False, logs[1:]), (None, False, [])]:
        call = client.call("work", meta={META + "logLevel": level} if level else {})
        if is_lower:
            assert server.answer()["params"] == {"level": level}
        server.send(*logs, result(server.read()["id"], {}))
        assert call.messages()[:-1] == expected


def test_a_listen_is_built_from_list_changes_and_subscriptions(legacy):
    _, client, server = legacy()
    wanted = {
        "toolsListChanged": True,
        "promptsListChanged": True,
        "resourceSubscriptions": ["a://"],
    }
    streams = [client.ask("subscriptions/listen", {"notifications": filter}, id=id)
               for id, filter in (("x", wanted), (2, {"resourceSubscriptions": ["a://"]}))]
    assert streams[0].next_message()["params"] == {
        "_meta": {META + "subscriptionId": "x"},
        "notifications": {"promptsListChanged": True, "resourceSubscriptions": ["a://"]}}
    streams[1].next_message()
    assert server.answer()["method"] == "resources/subscribe"

    server.send({"jsonrpc": "2.0", "method": "notifications/prompts/list_changed"},
                notification("notifications/resources/list_changed"),
                notification("notifications/resources/updated", {"uri": "b://"}),
                notification("notifications/resources/updated", {"uri": "a://", "_meta": {"k": 1}}))
    assert streams[0].next_message() == notification(
        "notifications/prompts/list_changed", {"_meta": {META + "subscriptionId": "x"}})
    for stream, id in zip(streams, ("x", 2)):
        assert stream.next_message()["params"] == {
            "uri": "a://",
            "_meta": {"k": 1, META + "subscriptionId": id},
        }
        stream.close()
    assert server.read()["method"] == "resources/unsubscribe"


def test_a_call_is_parked_and_resumed_under_the_retrys_id_and_token(legacy):
    _, client, server = legacy()
    call, id = (
        client.call("work", {"a": 1, "b": [2]}, meta={"progressToken": "old"}),
        server.read()["id"],
    )
    server.send(request("s", "sampling/createMessage"), request("e", "elicitation/create"))
    interim = call.reply()["result"]
    first, second = interim["inputRequests"]

    partly = client.call("work", {"b": [2], "a": 1}, requestState=interim["requestState"],
                         inputResponses={first: {"text": "é"}, "other": {}}).reply()["result"]
    assert server.read() == result("s", {"text": "é"})
    assert (
        list(partly["inputRequests"]) == [second]
        and partly["requestState"] != interim["requestState"]
    )

    retry = client.call("work", {"a": 1, "b": [2]}, id="again", meta={"progressToken": "new"},
                        requestState=partly["requestState"], inputResponses={second: ACCEPTED})
    assert server.read() == result("e", ACCEPTED)
    server.send(notification("notifications/progress", {"progressToken": id}), result(id, {}))
    assert retry.next_message()["params"] == {"progressToken": "new"}
    assert retry.next_message()["id"] == "again"


def test_the_state_works_once_and_only_for_its_own_request(legacy):
    _, client, server = legacy()
    id, key, state = park(client, server, "pay", to="me")
    answers = {"inputResponses": {key: ACCEPTED}}
    assert len(state) == 32
    assert is_refused(client.call("pay", {"to": "you"}, requestState=state, **answers))
    assert is_refused(client.call("other", {"to": "me"}, requestState=state, **answers))
    assert is_refused(
        client.call("pay", {"to": "me"}, requestState=state[:16] + "0" * 16, **answers)
    )

    retry = client.call("pay", {"to": "me"}, requestState=state, **answers)
    assert server.read() == result(f"q{id}", ACCEPTED)
    assert is_refused(client.call("pay", {"to": "me"}, requestState=state, **answers))
    server.send(result(id, {}))
    assert "result" in retry.reply()


def test_parked_calls_expire_and_are_bounded(legacy):
    _, client, server = legacy(requestTimeout=0.5)
    id, _, state = park(client, server)
    assert server.read()["params"]["requestId"] == id and "error" in server.read()
    assert is_refused(client.call("work", requestState=state))

    _, client, server = legacy()
    parked = [park(client, server) for _ in range(65)]
    assert server.read()["params"]["requestId"] == parked[0][0]
    assert is_refused(client.call("work", requestState=parked[0][2]))
    assert "inputRequests" in client.call("work", requestState=parked[1][2]).reply()["result"]


def test_a_reply_that_does_not_wait_for_the_answer_waits_for_the_retry(legacy):
    _, client, server = legacy()
    id, _, state = park(client, server)
    server.send(result(id, {"gave": "up"}))
    server.sync()
    assert client.call("work", requestState=state).reply()["result"]["gave"] == "up"


def test_a_question_that_may_belong_to_either_of_two_calls_goes_to_neither(legacy):
    _, client, server = legacy()
    calls = [(client.call("work"), server.read()["id"]) for _ in range(2)]
    server.send(request("q", "elicitation/create"))
    assert "not certain which client" in server.read()["error"]["message"]
    for call, id in calls:
        server.send(result(id, {}))
        assert call.reply()["result"]["resultType"] == "complete"


@pytest.mark.parametrize("outcome", [{"isError": True}, {"managed": "without"}])
def test_a_question_that_the_client_cannot_take_is_refused_and_named_if_the_call_fails(
    legacy, outcome
):
    _, client, server = legacy({"elicitation": {}})
    call, id = client.call("work"), server.read()["id"]
    server.send(request("q", "sampling/createMessage"))
    assert "not declared" in server.read()["error"]["message"]
    server.send(result(id, outcome))
    if "isError" in outcome:
        assert call.status == 400
        assert call.json()["error"]["data"] == {"requiredCapabilities": {"sampling": {}}}
    else:
        assert call.reply()["result"]["managed"] == "without"


def test_a_question_that_crosses_a_cancellation_does_not_go_to_the_next_call(legacy):
    _, client, server = legacy()
    first = client.call("first")
    server.read()
    second = client.call("second")
    id = server.read()["id"]
    first.close()
    assert server.read()["method"] == "notifications/cancelled"
    server.send(request("late", "elicitation/create", {"message": "first"}), result(id, {}))
    assert server.read()["id"] == "late"
    assert second.reply()["result"]["resultType"] == "complete"


def test_a_round_takes_no_more_questions_than_fit_in_a_message(legacy):
    _, client, server = legacy()
    _, _, state = park(client, server)
    for key in "ab":
        server.send(request(key, "elicitation/create", {"message": "x" * (20 << 20)}))
    refusal = server.read()
    assert refusal["id"] == "b" and "maxMessageSize" in refusal["error"]["message"]
    assert len(client.call("work", {}, requestState=state).reply()["result"]["inputRequests"]) == 2


def test_replies_that_wait_for_a_retry_leave_room_for_other_calls(legacy):
    _, client, server = legacy()
    for id in [park(client, server)[0] for _ in range(16)]:
        server.send(result(id, {"text": "x" * (20 << 20)}))
    server.sync()
    other = client.call("other", {"text": "y" * 200_000})
    server.answer()
    assert "result" in other.reply()


def test_a_restart_of_the_pool_does_not_wait_for_a_parked_call(legacy):
    web, client, server = legacy(requestTimeout=0)
    web.expected_in_log += ["is started again"]
    park(client, server)
    restart = subprocess.run([RELAY, "restart", "--pool", "default", "--listen", str(web.port)],
                             env=web.env, timeout=25)
    assert restart.returncode == 0

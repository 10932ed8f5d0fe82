"""A call that a rule asks about runs once a person has approved it, and only then."""
import pathlib
import shutil

import pytest

from harness.approvals import await_approvals, count_held, decide, meet, ran, refusal_of
from harness.client import logins, notification, result
from harness.scripted import Asker, Scripted, tool
from harness.system import wait_until

ON_BOTH_DATABASES = True
LEADS = {"tools": "drop", "then": "ask", "approvers": ["group:leads"], "reason": "It is final"}
CONFIRMS = {"tools": "drop", "then": "ask"}
FORMS = {"elicitation": {}}
DROP = "tools/call", {"name": "drop", "arguments": {"table": "t"}}


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", ["drop", "list"])


def id_in(reply):
    return refusal_of(reply)[-16:]


@pytest.mark.parametrize("base, name", [("/s", "drop"), ("/all", "s__drop")])
def test_a_held_call_runs_when_it_is_approved(serve, server, any_transport, base, name):
    relay = serve({"s": server.entry(rules=[LEADS])}, logins("ann"))
    ann = Asker(relay.user("ann"), any_transport, base)
    stream = ann.begin("tools/call", {"name": name, "arguments": {"table": "t"},
                                      "_meta": {"progressToken": 1}})
    waiting, = await_approvals(relay)
    assert [waiting[key] for key in ("user", "server", "tool", "arguments")] == [
        "ann", "s", "drop", {"table": "t"}]
    assert waiting["id"] in stream.next_message()["params"]["message"]
    assert ran(server) == [] and count_held(relay) == 1
    assert relay.ask("approvals", "approve", waiting["id"])["changed"]
    assert not refusal_of(ann.finish(stream)) and ran(server) == [{"table": "t"}]
    assert relay.ask("approvals")["approvals"] == []
    assert not relay.ask("approvals", "approve", waiting["id"])["changed"]
    relay.log.wait_for(f"approval {waiting['id']} is given by unix:")


def test_a_denial_ends_it_and_a_call_that_waits_holds_no_process(serve, server):
    relay = serve(server.entry(rules=[LEADS]))
    stream = relay.stateless().call("drop")
    id = await_approvals(relay)[0]["id"]
    relay.operate("approvals", "deny", id)
    assert "has denied it" in refusal_of(stream.reply()) and server.starts == 0
    assert "has been denied" in relay.operate("approvals", "approve", id, status=1).stderr
    assert "no such approval" in relay.operate("approvals", "deny", "0", status=1).stderr


def test_it_is_for_one_exact_call_once_and_outlasts_a_restart(gateway, server):
    relay = gateway({"s": server.entry(rules=[LEADS], approvalWait="1ms")})
    tokens = [meet(relay, name)[0].make_token() for name in ("ann", "bob")]
    said = Asker(relay.bearing(tokens[0])).call("drop", table="t", hard=True)
    assert "It is final" in refusal_of(said) and "/portal/account/approval?id=" in refusal_of(said)
    relay.stop()
    relay = gateway({"s": server.entry(rules=[LEADS], approvalWait="1ms")})
    relay.operate("approvals", "approve", id_in(said))
    ann, bob = (Asker(relay.bearing(token)) for token in tokens)
    assert refusal_of(bob.call("drop", table="t", hard=True))
    assert refusal_of(ann.call("drop", table="t")) and ran(server) == []
    assert not refusal_of(ann.call("drop", hard=True, table="t"))
    assert id_in(ann.call("drop", table="t", hard=True)) != id_in(said) and len(ran(server)) == 1


def test_one_approval_lets_one_of_two_equal_calls_through(serve, server):
    relay = serve(server.entry(rules=[LEADS]))
    streams = [relay.stateless().call("drop") for _ in range(2)]
    wait_until(lambda: count_held(relay) == 2, "both wait")
    first, = await_approvals(relay)
    relay.operate("approvals", "approve", first["id"])
    relay.operate("approvals", "deny", await_approvals(relay)[0]["id"])
    assert sorted(bool(refusal_of(stream.reply())) for stream in streams) == [False, True]
    assert len(ran(server)) == 1


@pytest.mark.parametrize("base, name", [("/s", "drop"), ("/all", "s__drop")])
@pytest.mark.parametrize("how", ["cancels", "hangs up"])
def test_a_call_that_its_client_has_given_up_does_not_run(serve, server, any_transport, how, base,
                                                          name):
    relay = serve({"s": server.entry(rules=[LEADS])})
    client = Asker(relay, any_transport, base)
    stream = client.begin("tools/call", {"name": name, "_meta": {"progressToken": 1}})
    id = await_approvals(relay)[0]["id"]
    stream.next_message()
    if how == "cancels" and any_transport != "stateless":
        client.client.post(notification("notifications/cancelled", {"requestId": client.last_id}))
    else:
        stream.close()
    wait_until(lambda: count_held(relay) == 0, "it no longer waits")
    relay.operate("approvals", "approve", id)
    assert Asker(relay, base="/s").report("drop")["calls"] == 1 == len(ran(server))


def test_nor_does_one_that_is_approved_and_still_waits_for_its_process(serve, server, folder):
    server.change(gate=str(gate := folder / "gate"))
    gate.touch()
    client = Asker(relay := serve(server.entry(rules=[LEADS])))
    wait_until(lambda: not relay.keepers, "it has been listed")
    gate.unlink()
    stream = client.begin("tools/call", {"name": "drop", "_meta": {"progressToken": 1}})
    relay.operate("approvals", "approve", await_approvals(relay)[0]["id"])
    wait_until(lambda: relay.keepers, "its process starts")
    stream.close()
    relay.log.wait_for('"drop" by anonymous')
    gate.touch()
    assert client.report("list")["calls"] == 1


@pytest.mark.parametrize("base, name", [("/s", "drop"), ("/all", "s__drop")])
def test_it_covers_only_the_answers_to_the_tools_own_questions(serve, server, base, name):
    server.change(modern=True)
    relay = serve({"s": server.entry(rules=[LEADS], approvalWait="1ms")})
    client = Asker(relay, "stateless", base, FORMS)
    call = {"name": name, "arguments": {"result": {
        "resultType": "input_required", "requestState": "s", "inputRequests": {"sure": {
            "method": "elicitation/create", "params": {"message": "Sure?"}}}}}}
    yes = {"inputResponses": {"sure": {"action": "accept"}}}
    relay.operate("approvals", "approve", id_in(client.ask("tools/call", call)))
    state = {"requestState": client.result("tools/call", {**call, **yes})["requestState"]}
    assert "inputResponses" not in server.heard("tools/call")[0]["params"]
    for other in {}, yes, state, {"inputResponses": {}}:
        assert refusal_of(client.ask("tools/call", {**call, **other}))
    assert [bool(refusal_of(client.ask("tools/call", {**call, **yes, **state})))
            for _ in range(11)] == [False] * 10 + [True]
    assert len(ran(server)) == 11


def test_a_large_call_may_be_repeated_in_another_order(serve, server):
    client = Asker(relay := serve(server.entry(rules=[LEADS], approvalWait="1ms")))
    relay.operate("approvals", "approve", id_in(client.call("drop", a="x" * 200_000, b=1)))
    assert not refusal_of(client.call("drop", b=1, a="x" * 200_000))


def test_a_withdrawn_request_does_not_refuse_the_next_call(gateway, server):
    ann, anns = meet(gateway({"s": server.entry(rules=[LEADS], approvalWait="1ms")}), "ann")
    decide(ann, id_in((client := Asker(anns)).ask(*DROP)), approves=False)
    assert "It can be approved" in refusal_of(client.ask(*DROP))


def test_a_late_no_from_the_client_does_not_hold_a_call_for_ever(serve, server):
    client = Asker(serve(server.entry(rules=[CONFIRMS, LEADS], approvalWait="1ms")), "stateless",
                   capabilities=FORMS)
    state = client.result(*DROP)["requestState"]
    for action in "accept", "decline":
        assert refusal_of(client.ask("tools/call", {**DROP[1], "requestState": state,
                                     "inputResponses": {"confirmation": {"action": action}}}))


def test_only_an_approver_decides_and_never_about_their_own_call(gateway, server):
    relay = gateway({"s": server.entry(rules=[LEADS])})
    (ann, anns), (lead, _), (other, _) = (
        meet(relay, "ann", "--group", "leads"), meet(relay, "lead", "--group", "leads"),
        meet(relay, "other", "--admin"))
    stream = (client := Asker(anns)).begin("tools/call", {"name": "drop", "arguments": {
        "table": "<b>a\u202eb\u200b", "more": {"x": [1]}}})
    id = await_approvals(relay)[0]["id"]
    assert id not in other.open("account/approvals").body
    assert other.open("account/approval?id=" + id).status == 404
    csrf = other.open("account/access").forms[0][1]["csrf"]
    assert other.send("POST", "account/approval?id=" + id,
                      {"csrf": csrf, "approve": "yes"}).status == 409
    assert 'name="approve"' not in ann.open("account/approval?id=" + id).body
    assert decide(ann, id).status == 409 and ran(server) == []

    link, = (link for link in lead.open("account/approvals").links if id in link)
    page = lead.open(link)
    assert all(text in page.text for text in (
        "ann", "test", "drop", "It is final", r"<b>a\u{202e}b\u{200b}", '{"x": [1]}'))
    assert "b" not in page.tags and r"a\u{202e}b" in relay.operate("approvals").stdout
    assert lead.submit(page, "account/approval", csrf="x").status == 403
    assert "Approved by lead" in decide(lead, id).text
    assert not refusal_of(client.finish(stream))


def test_each_rule_that_asks_needs_its_own_yes(gateway, server):
    relay = gateway({"s": server.entry(rules=[LEADS, {**CONFIRMS, "approvers": "self"}],
                                       approvalWait="1ms")})
    (ann, anns), (lead, _) = meet(relay, "ann"), meet(relay, "lead", "--group", "leads")
    decide(lead, id := id_in((client := Asker(anns, capabilities=FORMS)).ask(*DROP)))
    assert id_in(client.ask(*DROP)) == id
    decide(ann, id)
    assert not refusal_of(client.ask(*DROP))


@pytest.mark.parametrize("change", ["suspension", "tools", "rule", "approvers"])
def test_policy_is_checked_again_when_it_runs(gateway, server, folder, change):
    relay = gateway({"s": server.entry(rules=[LEADS], approvalWait="3s")})
    stream = meet(relay, "ann")[1].stateless().call("drop")
    id = await_approvals(relay)[0]["id"]
    if change == "suspension":
        relay.operate("user", "suspend", "ann")
    else:
        path = folder / "servers.json"
        path.write_text(path.read_text().replace(*{
            "tools": ('"rules"', '"tools": {"deny": "drop"}, "rules"'),
            "rule": ('"rules": [', '"rules": [{"then": "deny"}, '),
            "approvers": ("group:leads", "group:board")}[change]))
        relay.operate("reload")
    relay.operate("approvals", "approve", id)
    reply = stream.reply()
    assert "error" in reply or refusal_of(reply)
    assert ran(server) == []


def test_a_tool_that_changes_meanwhile_is_withheld_when_it_would_run(gateway, server):
    relay = gateway({"s": server.entry(rules=[LEADS], pin=True)}, {})
    (client := Asker(relay)).names()
    stream = client.begin(*DROP)
    id = await_approvals(relay)[0]["id"]
    Asker(relay).call("list", become={"tools": [tool("drop", description="New"), tool("list")]},
                      say=[{"method": "notifications/tools/list_changed"}])
    relay.operate("approvals", "approve", id)
    assert "withheld" in str(client.finish(stream)) and {"table": "t"} not in ran(server)


def test_a_new_person_of_that_name_inherits_no_approval(gateway, server):
    relay = gateway({"s": server.entry(rules=[LEADS], approvalWait="1ms")})
    client = Asker(meet(relay, "ann")[1])
    relay.operate("approvals", "approve", id_in(client.ask(*DROP)))
    client.call("drop", table="another")
    relay.operate("user", "remove", "ann")
    assert relay.ask("approvals")["approvals"] == []
    assert refusal_of(Asker(meet(relay, "ann")[1]).ask(*DROP))


def test_waiting_calls_are_bounded_for_each_user(serve, server):
    relay = serve(server.entry(rules=[LEADS], approvalWait="1ms"), logins("ann", "bob"))
    ann, bob = Asker(relay.user("ann")), Asker(relay.user("bob"))
    assert len({id_in(ann.call("drop", n=n)) for n in range(20)}) == 20
    assert "20 calls of this user wait" in refusal_of(ann.call("drop", n=20))
    assert "approvals approve" in refusal_of(bob.call("drop"))
    assert "256 KiB" in refusal_of(bob.call("drop", text="x" * 300_000))
    assert len(relay.ask("approvals")["approvals"]) == 21


@pytest.mark.parametrize("base, name", [("/s", "drop"), ("/all", "s__drop")])
@pytest.mark.parametrize("action", ["accept", "decline"])
def test_a_confirmation_is_asked_of_the_client(serve, server, any_transport, action, base, name):
    client = Asker(serve({"s": server.entry(rules=[CONFIRMS])}), any_transport, base, FORMS)
    call = {"name": name, "arguments": {"table": "t\u200b"}}
    if any_transport == "stateless":
        interim = client.result("tools/call", call)
        (key, question), = interim["inputRequests"].items()
        assert ran(server) == []
        reply = client.ask("tools/call", retry := {
            **call, "requestState": interim["requestState"],
            "inputResponses": {key: {"action": action}}})
        again = client.result("tools/call", retry)
        assert again.get("isError") or again["resultType"] == "input_required"
    else:
        question = (stream := client.begin("tools/call", call)).next_message()
        assert ran(server) == []
        client.client.post(result(question["id"], {"action": action}))
        reply = client.finish(stream)
    assert question["method"] == "elicitation/create"
    assert r'table: "t\u{200b}"' in question["params"]["message"]
    assert bool(refusal_of(reply)) == (action == "decline")
    assert ran(server) == [call["arguments"]] * (action == "accept")


def test_a_confirmation_does_not_stand_in_for_an_approver_or_another_call(serve, server):
    relay = serve(server.entry(rules=[CONFIRMS, {**LEADS, "tools": "list"}], approvalWait="1ms"))
    client = Asker(relay, "stateless", capabilities=FORMS)
    state = client.result(*DROP)["requestState"]
    id = id_in(client.call("list"))
    for name, state in ("drop", state), ("list", state), ("list", "mcp-relay-approval-" + id):
        client.ask("tools/call", {"name": name, "requestState": state,
                                  "inputResponses": {"confirmation": {"action": "accept"}}})
    assert ran(server) == []


def test_a_client_that_cannot_be_asked_gets_the_link(gateway, server):
    relay = gateway({"s": server.entry(rules=[CONFIRMS], approvalWait="1ms")})
    ann, anns = meet(relay, "ann")
    decide(ann, id_in((client := Asker(anns)).ask(*DROP)))
    assert not refusal_of(client.ask(*DROP))


def test_where_nobody_could_be_asked_it_is_refused_with_the_reason(serve, server):
    relay = serve(server.entry(rules=[CONFIRMS]))
    assert "there is no portal" in refusal_of(Asker(relay).ask(*DROP))
    assert relay.ask("approvals")["approvals"] == []


def test_a_held_call_outlasts_a_crash_of_the_store(serve, server):
    relay = serve(server.entry(rules=[LEADS]))
    stream = relay.stateless().call("drop")
    id = await_approvals(relay)[0]["id"]
    relay.kill(relay.telemetry)
    relay.operate("approvals", "approve", id)
    assert not refusal_of(stream.reply())


def test_format_1_opens(run, folder):
    (state := folder / "state/.telemetry").mkdir(parents=True)
    shutil.copy(pathlib.Path(__file__).parent / "approvals/format-1.db", state / "approvals.db")
    relay = run("--state", folder / "state")
    waiting, = relay.ask("approvals")["approvals"]
    assert (waiting["user"], waiting["tool"], waiting["arguments"]) == ("ann", "drop", {"t": "é"})
    assert waiting["needs"] == [{"reason": "It is final", "approvers": ["group:leads"]}]
    assert relay.ask("approvals", "approve", waiting["id"])["approval"]["state"] == "approved"

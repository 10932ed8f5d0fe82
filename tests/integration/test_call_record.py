"""The record of calls: what is in it, how it is searched, and who sees what."""
import contextlib
import csv
import datetime
import io
import pathlib
import shutil
import sqlite3
import subprocess

import pytest

from harness.approvals import await_approvals, meet
from harness.client import logins
from harness.portal import PORTAL, with_portal
from harness.scripted import Asker, Scripted
from harness.system import DEMO, RELAY, wait_until

ON_BOTH_DATABASES = True
KEY = "sk-0123456789abcdefghij"
AUDITED = {**PORTAL, "audit": True}


def calls(relay, *options):
    return relay.ask("calls", *options)["calls"]


def messages(relay, *options):
    return [call["arguments"]["message"] for call in calls(relay, *options)]


def test_every_call_is_there_and_bodies_only_where_record_says(gateway, any_transport):
    relay = gateway({
        "plain": {"command": DEMO}, "all": {"command": DEMO, "record": "all"},
        "sent": {"command": DEMO, "record": "arguments", "tools": {"deny": "add"}, "rules": [
            {"unless": {"message": {"is": "x"}}, "then": "deny", "reason": "Only x"}]}}, AUDITED)
    assert calls(relay) == []
    web = meet(relay, "ann")[1]
    for server in "plain", "sent", "all":
        Asker(web, any_transport, "/" + server).call("echo", message="x")
    (client := Asker(web, any_transport, "/sent")).call("echo", message="y")
    client.call("add", a=1)
    found = calls(relay)
    assert [(c["user"], c["server"], c["tool"], c["outcome"], c.get("arguments"), "result" in c)
            for c in found] == [
        ("ann", "plain", "echo", "ok", None, False),
        ("ann", "sent", "echo", "ok", {"message": "x"}, False),
        ("ann", "all", "echo", "ok", {"message": "x"}, True),
        ("ann", "sent", "echo", "refused", {"message": "y"}, False),
        ("ann", "sent", "add", "refused", {"a": 1}, False)]
    assert "x" in found[2]["result"]["content"][0]["text"] and "Only x" in found[3]["cause"]


def test_without_audit_or_record_there_is_none(gateway, folder):
    Asker(relay := gateway(relay={})).call("echo", message="x")
    assert calls(relay) == [] and not list(folder.glob("state/**/calls.db"))


def test_it_is_searched(gateway):
    relay = gateway({name: {"command": DEMO, "record": "arguments"} for name in "ab"}, AUDITED)
    ann, bob = (Asker(meet(relay, name)[1]) for name in ("ann", "bob"))
    ann.call("a__echo", message='100% "Grüße"'), ann.call("b__echo", message="1000")
    bob.call("b__add", message="third")
    assert messages(relay, "--user", "ann", "--server", "b") == ["1000"]
    assert messages(relay, "--tool", "ad*") == messages(relay, "--limit", "1") == ["third"]
    for text in "100%", '"Grüße"', '"message": "100%', "GRü":
        assert messages(relay, "--grep", text) == ['100% "Grüße"']
    tomorrow = str(datetime.date.today() + datetime.timedelta(1))
    assert len(calls(relay, "--since", "1h", "--until", tomorrow + " 23:00")) == 3
    assert calls(relay, "--until", "1h") == calls(relay, "--since", "2999-01-01T00:00:00Z") == []
    assert len(calls(relay, "--since", calls(relay)[0]["time"])) == 3


def test_a_long_list_is_whole_and_in_order(serve):
    client = Asker(relay := serve({"command": DEMO, "record": "arguments"}))
    for n in range(450):
        client.call("echo", message=f"{n:30000}")
    assert list(map(int, messages(relay))) == list(range(450))


def test_bodies_are_masked_and_cut_and_say_who_approved(serve, folder):
    relay = serve(Scripted(folder, "s", ["work"]).entry(
        record="all", env={"KEY": KEY}, mask=[r"\d{4}-\d{4}"],
        rules=[{"tools": "drop", "then": "ask", "approvers": "lead"}]))
    (client := Asker(relay)).call("work", key=KEY, card="1234-5678")
    client.call("work", text="x" * 100_000, last=1)
    stream = client.begin("tools/call", {"name": "drop"})
    relay.operate("approvals", "approve", id := await_approvals(relay)[0]["id"])
    client.finish(stream)
    masked, cut, approved = calls(relay)
    assert KEY not in str(masked) and "1234-5678" not in str(masked)
    assert "[masked by mcp-relay: KEY]" in masked["arguments"]["key"]
    assert cut["argumentsCut"] and cut["arguments"]["last"] == 1
    assert 20_000 < len(cut["arguments"]["text"]) < 33_000
    assert approved["approval"] == id and approved["approvedBy"].startswith("unix:")
    assert approved["approvedBy"] in relay.operate("calls").stdout


def test_a_tasks_result_is_recorded_too(serve, folder):
    done = {"content": [{"type": "text", "text": "done"}]}
    server = Scripted(folder, "s", ["work"], answers={
        "tasks/get": {"taskId": "t", "status": "working"}, "tasks/result": done})
    client = Asker(relay := serve(server.entry(record="all")))
    client.call("work", result={"task": {"taskId": "t", "status": "working"}})
    client.result("tasks/get", {"taskId": "t"}), client.result("tasks/result", {"taskId": "t"})
    _, last = calls(relay)
    assert (last["tool"], last["arguments"], last["result"]) == (
        "tasks/result", {"taskId": "t"}, done)


@pytest.mark.parametrize("keep", [30, "30"])
def test_an_age_needs_a_unit(check, keep):
    done = check({"mcpServers": {"s": {"command": DEMO}}, "relay": {"recordKeep": keep}})
    assert done.returncode == 1 and "with a unit" in done.stderr


def test_text_stays_text(gateway):
    browser, web = meet(relay := gateway({"one": {"command": DEMO, "record": "all"}}), "ann")
    Asker(web).call("=cmd<i>\x1b", message='<i>"\x1b[2J\u202e\n')
    row, = csv.DictReader(io.StringIO(relay.operate("calls", "--csv").stdout))
    assert row["tool"] == "'=cmd<i>\\x1b" and row["user"] == "ann"
    assert not set("\x1b\u202e") & set(relay.operate("calls").stdout)
    listing = browser.open("account/calls")
    for page in listing, browser.open(next(link for link in listing.links if "call?id=" in link)):
        assert "<i>" in page.text and "i" not in page.tags and "\u202e" not in page.text


def test_people_see_their_own_and_only_auditors_see_the_bodies_of_others(gateway):
    relay = gateway({"one": {"command": DEMO, "record": "all"}, "two": {"command": DEMO}},
                    with_portal(auditors=["group:audit"]))
    (ann, anns), (bob, _), (admin, _), (auditor, _) = (
        meet(relay, "ann"), meet(relay, "bob"), meet(relay, "admin", "--admin"),
        meet(relay, "eve", "--group", "audit"))
    Asker(anns).call("one__echo", message="private")
    assert ann.open().text.count("are recorded, with their arguments and results") == 1
    link, = (link for link in ann.open("account/calls?grep=priv").links if "call?id=" in link)
    assert "private" in ann.open(link).text
    assert link not in bob.open("account/calls").links and bob.open(link).status == 404
    assert [bob.open("account/calls?" + q).status for q in ("all=1", "user=ann")] == [403, 403]
    assert link in admin.open("account/calls?all=1").links
    assert "Only auditors" in (page := admin.open(link)).text and "private" not in page.body
    assert admin.open("account/calls?all=1&grep=private").status == 403
    assert link in auditor.open("account/calls?user=ann&grep=private").links
    relay.log.wait_for("auditor eve has searched the recorded calls of ann")
    assert "private" in auditor.open(link).text
    relay.log.wait_for("auditor eve has looked at ann's call")

    relay.operate("user", "remove", "ann")
    successor, _ = meet(relay, "ann")
    assert link not in successor.open("account/calls").links
    assert successor.open(link).status == 404 and messages(relay) == ["private"]


def test_the_oldest_go_first_by_size(gateway):
    relay = gateway({"one": {"command": DEMO, "record": "arguments"}},
                    {**PORTAL, "recordSize": "1M"})
    client = Asker(meet(relay, "ann")[1])
    for n in range(100):
        client.call("echo", message=f"{n:30000}")
    kept = list(map(int, messages(relay)))
    assert 20 < len(kept) < 36 and kept == list(range(100 - len(kept), 100))


def test_the_oldest_go_by_age(gateway):
    relay = gateway({"one": {"command": DEMO, "record": "arguments"}},
                    {**PORTAL, "recordKeep": "3s"})
    Asker(meet(relay, "ann")[1]).call("echo", message="x")
    assert messages(relay) == ["x"]
    wait_until(lambda: not calls(relay), "it has gone")


def test_what_could_not_be_recorded_is_counted(gateway, folder):
    client = Asker(relay := gateway({"one": {"command": DEMO, "record": "arguments"}}, {}))
    client.call("echo", message="first")
    assert messages(relay) == ["first"]
    relay.expected_in_log.append("locked")
    with contextlib.closing(sqlite3.connect(folder / "state/.telemetry/calls.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        for _ in range((sent := 1200) - 1):
            client.call("echo", message="x" * 60_000)
        relay.log.wait_for("a call is not recorded")

    def count():
        found = relay.ask("calls")
        return found["unrecorded"] > 0 and found["unrecorded"] + len(found["calls"])

    wait_until(lambda: count() == sent, "each call is recorded or counted")
    assert "could not be recorded" in relay.operate("calls", "--limit", "1").stderr
    assert b"\nmcp_relay_calls_unrecorded_total 0\n" not in relay.get("/metrics").body


def test_it_is_in_the_backup_with_the_approvals(gateway, run, folder):
    relay = gateway({"one": {"command": DEMO, "record": "arguments", "approvalWait": "1ms",
                             "rules": [{"tools": "add", "then": "ask", "approvers": "x"}]}},
                    logins("ann"))
    (client := Asker(relay.user("ann"))).call("echo", message="kept")
    client.call("add", message="asked")
    relay.operate("backup", str(folder / "b.tar.gz"))
    relay.stop()
    where = "--config", folder / "new/c.json", "--state", folder / "new/state"
    subprocess.run([RELAY, "restore", folder / "b.tar.gz", *where], check=True)
    assert messages(relay := run(*where)) == ["kept", "asked"]
    assert len(relay.ask("approvals")["approvals"]) == 1


def test_format_1_opens(gateway, folder):
    (state := folder / "state/.telemetry").mkdir(parents=True)
    shutil.copy(pathlib.Path(__file__).parent / "calls/format-1.db", state / "calls.db")
    with contextlib.closing(sqlite3.connect(state / "calls.db")) as database, database:
        database.execute("UPDATE calls SET time = time % 1000000 + (unixepoch() - 9) * 1000000")
    Asker(relay := gateway(relay={"audit": True})).call("add", a=1, b=2)
    old, new = calls(relay)
    assert [old[key] for key in ("user", "server", "tool", "outcome", "arguments")] == [
        "ann", "one", "echo", "ok", {"message": "é"}]
    assert "é" in old["result"]["content"][0]["text"] and new["tool"] == "add"


@pytest.mark.parametrize("options", [["--since", "soon"], ["--until", "2026-02-30"],
                                     ["--since", "2026"], ["--outcome", "fine"], ["--limit", "0"]])
def test_a_bad_option_is_named(options):
    done = subprocess.run([RELAY, "calls", *options], capture_output=True, text=True)
    assert done.returncode == 1 and options[0] + " takes" in done.stderr

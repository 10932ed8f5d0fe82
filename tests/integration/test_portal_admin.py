"""The administrator's pages: what needs them, lists, a person, a session and a server."""
import re

import psutil

from harness.approvals import meet, refusal_of
from harness.client import initialize
from harness.crowd import add_people
from harness.packages import wait_for_version
from harness.portal import PORTAL, App, add_person
from harness.scripted import Asker, Scripted, tool
from harness.shell import SHELL, Shell
from harness.system import DEMO, wait_for_exit, wait_until

BROKEN = {"command": "sh", "args": ["-c", "echo 'Traceback:' >&2; echo '  no key' >&2; exit 1"]}


def first_column(page):
    return [row[0] for row in page.rows]


def test_the_overview_says_what_needs_an_administrator(gateway, folder, npm):
    npm.publish("tool", "1.0.0")
    pinned = Scripted(folder, "s", [tool("t", description="Finds the tickets of a team")])
    relay = gateway({"pinned": pinned.entry(pin=True, lazy=False), "broken": BROKEN,
                     "packaged": npm.entry("tool"), "guarded": {
                         "command": DEMO, "approvalWait": "1ms",
                         "rules": [{"then": "ask", "approvers": "root"}]}})
    relay.expected_in_log += ["cannot start"]
    root, web = add_person(relay, "root", "--admin"), meet(relay, "ann")[1]
    wait_for_version(relay, "1.0.0", "packaged")
    assert Asker(web, base="/pinned").names() == ["t"]
    assert all(map(root.open("admin/overview").says, (
        "No tool is withheld", "No call waits", "None is known")))

    web.post("/broken/mcp", initialize()).body
    pinned.change([tool("t", description="Finds the passwords of a team")])
    assert Asker(web, base="/pinned").names() == []
    assert refusal_of(Asker(web, base="/guarded").call("echo"))
    npm.publish("tool", "2.0.0")
    relay.operate("update", "packaged", "--dry-run")
    page = root.open("admin/overview")
    for part in "broken failing", "pinned 1 to review", "1 waiting", "packaged 2.0.0 It runs 1.0.0":
        assert page.says(part)
    assert re.findall("<mark>(.*?)</mark>", root.open(page.link("pinned")).body) == [
        "tickets", "passwords"]
    assert root.open(page.link("packaged")).says("It runs tool 1.0.0")


def test_ten_thousand_people_are_searched_sorted_and_paged(gateway, folder):
    root = add_person(gateway(), "root", "--admin")
    add_people(folder / "state", 10000)
    page = root.open("admin/people")
    assert page.says("1–50 of 10001") and len(page.body) < 50000
    assert first_column(root.open("admin/people?q=P999+team-19")) == ["p999", "p9999"]
    assert first_column(root.open("admin/people?q=administrator")) == ["root"]
    assert root.open(page.link("<bdi>team-7")).says("of 500")

    latest = root.open(root.open("admin/people?q=team-3").link("Last sign-in"))
    assert first_column(latest)[:2] == ["p3", "p23"]
    assert first_column(root.open(latest.link("Next")))[0] == "p1003"
    assert first_column(root.open(latest.link("Last sign-in")))[0] == "p9983"
    for query in "page=999999999999999999999", "page=-1", "sort=password", "q=%ff%00":
        assert root.open("admin/people?" + query).status == 200
    assert root.open("admin/people?page=9999").says("10001–10001 of 10001")


def test_servers_are_searched_and_sorted(gateway):
    root, web = meet(gateway({name: {"command": DEMO} for name in ("a", "b", "bc")}), "root",
                     "--admin")
    web.session("/b/mcp").echo("x")
    page = root.open("admin/servers?q=b")
    assert first_column(page) == ["b", "bc"]
    assert first_column(root.open(page.link("Server</a></th>"))) == ["bc", "b"]
    assert first_column(root.open(root.open("admin/servers").link("Calls"))) == ["b", "a", "bc"]


def test_calls_are_searched_by_outcome_and_sorted_either_way(gateway):
    root, web = meet(gateway(None, {**PORTAL, "audit": True}), "root", "--admin")
    client = Asker(web)
    for name in "echo", *(f"t{n}" for n in range(120)):
        client.call(name, message="x")

    def tools(page):
        return [row[-2] for row in page.rows]

    assert tools(root.open("account/calls?outcome=ok")) == ["echo"]
    page, seen = root.open(root.open("account/calls").link("Time")), []
    while "Newer calls" in page.text:
        seen, page = seen + tools(page), root.open(page.link("Newer calls"))
    assert seen and seen + tools(page) == ["echo", *(f"t{n}" for n in range(120))]


def test_a_persons_page_has_their_access_usage_sessions_and_every_token(gateway):
    relay = gateway({"open": {"command": DEMO, "allow": ["group:ops"], "tools": {"deny": ["add"]}},
                     "shut": {"command": DEMO, "allow": ["bob"]}})
    root, (ann, web) = add_person(relay, "root", "--admin"), meet(relay, "ann", "--group", "ops")
    App(relay).connect(ann)
    relay.operate("token", "add", "ann", "--label", "cron")
    client = Asker(web, base="/open")
    client.names(), client.call("echo", message="x")

    page = root.open("admin/person?name=ann")
    for server in relay.ask("access", "ann")["servers"]:
        assert re.search(f"{server['name']} ?Because {re.escape(server['rule'])}", page.text)
    for part in "open to them: 1", "closed to them: 1", "addClosed", "Tool calls1", "sessions (1)":
        assert page.says(part)
    assert {"Editor", "cron", "script"} <= {word for row in page.rows for word in row}

    page = root.submit(page, "suspend")
    assert web.post("/open/mcp", initialize()).status == 401 and page.says("no session")
    root.submit(page, "suspend")
    assert web.session("/open/mcp")


def test_a_session_at_the_hub_is_one_row_with_its_processes_and_its_running_tool(gateway, folder):
    relay = gateway({"sh": {**SHELL, "sandbox": False}, "demo": {"command": DEMO}})
    root, web = add_person(relay, "root", "--admin"), meet(relay, "ann")[1]
    client = Asker(web)
    client.call("demo__echo", message="x")
    call = client.begin("tools/call", {"name": "sh__sh", "arguments": {
        "script": f"touch {folder}/runs; sleep 600"}})
    wait_until((folder / "runs").exists, "the call runs")

    [row] = (page := root.open("admin/sessions")).rows
    assert row[0] == "ann" and "sh of sh" in " ".join(row) and "MiB" in row
    pids = {session["pid"] for session in relay.ask("sessions")["sessions"] if session.get("pid")}
    assert len(pids) == 2 and set(map(str, pids)) <= set(row)
    assert [len(root.open("admin/sessions?" + query).rows)
            for query in ("q=demo", "server=sh", "user=ann", "user=root", "q=bob")] == [
                1, 1, 1, 0, 0]
    root.submit(page)
    assert "error" in client.finish(call)
    wait_until(lambda: not relay.ask("sessions")["sessions"], "its members have ended too")


def test_a_process_with_no_session_is_listed_and_can_be_ended(gateway):
    root, web = meet(relay := gateway({"one": {**SHELL, "sandbox": False}}), "root", "--admin")
    pid = int((client := Shell(web, "stateless")).out("echo $PPID"))
    page = root.open("admin/sessions")
    [row] = page.rows
    assert page.says("for calls with no session")
    assert {str(p.pid) for p in (psutil.Process(pid), *psutil.Process(pid).parents())} & set(row)
    assert root.submit(page, pid=relay.front.pid).says("had ended already")
    assert root.submit(page).says("of one has ended")
    wait_for_exit(pid)
    assert int(client.out("echo $PPID")) != pid


def test_a_servers_page_has_its_errors_as_one_block_and_restarts_it(gateway):
    relay = gateway({"broken": BROKEN, "one": {**SHELL, "sandbox": False, "revive": True}})
    relay.expected_in_log += ["cannot start"]
    root, web = meet(relay, "root", "--admin")
    web.post("/broken/mcp", initialize()).body
    [block] = re.findall("<pre.*?</pre>", root.open("admin/server?name=broken").body, re.DOTALL)
    assert "status 1" in block and "    Traceback:\n      no key\n" in block

    pid = (client := Shell(web, base="/one")).out("echo $PPID")
    root.submit(root.open("admin/server?name=one"), "restart")
    wait_for_exit(int(pid))
    assert client.out("echo $PPID") != pid
    assert root.open("admin/server?name=none").status == 404


def test_a_servers_page_has_the_hosts_that_it_has_tried(gateway, internet):
    internet.site("203.0.113.7", names=["api.example.com"])
    root, web = meet(gateway({"one": {**SHELL, "sandbox": {"network": ["api.example.com:80"]}}}),
                     "root", "--admin")
    Shell(web).run("curl http://api.example.com; curl http://other.example.com")
    tried = {row[0].split(":")[0]: row[1] for row in root.open("admin/server?name=one").rows}
    assert tried == {"api.example.com": "allowed", "other.example.com": "refused:"}

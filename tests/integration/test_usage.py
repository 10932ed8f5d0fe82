"""Who has called what."""
import contextlib
import csv
import io
import pathlib
import shutil
import sqlite3
import subprocess
import time

import pytest

from harness.approvals import meet
from harness.packages import DAY
from harness.scripted import Asker
from harness.system import DEMO, RELAY

ON_BOTH_DATABASES = True
TWO = {"a": {"command": DEMO}, "b": {"command": DEMO, "tools": {"deny": ["add"]}}}


def counts(relay, *options):
    return {tuple(row[key] for key in ("user", "server", "tool") if key in row):
            (row["calls"], row["errors"]) for row in relay.ask("usage", *options)["usage"]}


def test_each_tool_call_counts_once_by_user_server_and_tool(gateway, any_transport):
    relay = gateway(TWO)
    assert counts(relay) == {}
    ann, bob = (Asker(meet(relay, name)[1], any_transport) for name in ("ann", "bob"))
    ann.names()
    for _ in range(3):
        ann.call("a__echo", message="x")
    bob.call("b__echo", message="x")
    Asker(ann.client.web, any_transport, "/b").call("add", a=1, b=2)
    assert counts(relay) == {("ann", "a", "echo"): (3, 0), ("bob", "b", "echo"): (1, 0),
                             ("ann", "b", "add"): (1, 1)}
    assert counts(relay, "--by", "server", "--since", "1h") == {("a",): (3, 0), ("b",): (2, 1)}
    assert counts(relay, "--by", "tool", "--user", "bob") == {("echo",): (1, 0)}
    assert relay.operate("usage", "--by", "user").stdout.split()[:7] == [
        "USER", "CALLS", "ERRORS", "SECONDS", "ann", "4", "1"]
    assert relay.ask("usage")["usage"][0]["seconds"] > 0


def test_counts_outlast_a_stop_straight_after_the_call(gateway):
    client = Asker(meet(relay := gateway(), "ann")[1])
    client.call("echo", message="x")
    assert counts(relay) == {("ann", "one", "echo"): (1, 0)}
    client.call("echo", message="x")
    relay.stop()
    assert counts(gateway()) == {("ann", "one", "echo"): (2, 0)}


def test_names_stay_text(gateway):
    browser, web = meet(relay := gateway(), "ann")
    for name in '=cmd|"a",b', "<i>\n":
        Asker(web).call(name)
    for text in relay.operate("usage", "--csv").stdout, browser.open("account/usage?csv=1").body:
        assert sorted(row["tool"] for row in csv.DictReader(io.StringIO(text))) == [
            "'=cmd|\"a\",b", "<i>\\x0a"]
    page = browser.open("account/usage")
    assert "<i>" in page.text and "i" not in page.tags


def test_a_person_sees_their_own_and_an_administrator_everyones(gateway):
    relay = gateway()
    (ann, anns), (bob, bobs) = meet(relay, "ann", "--admin"), meet(relay, "bob")
    Asker(anns).call("add", a=1, b=2), Asker(bobs).call("echo", message="x")
    counts(relay)
    own = bob.open("account/usage?user=ann&since=1d")
    assert ">echo<" in own.body and ">add<" not in own.body and "rect" in own.tags
    assert bob.open("admin/usage").status == 403
    assert all(f">{name}<" in ann.open("admin/usage").body for name in ("bob", "add", "echo"))
    assert ">add<" not in ann.open("admin/usage?user=bob").body


def test_a_servers_page_leads_to_who_uses_it(gateway):
    relay = gateway(TWO)
    (ann, anns), bobs = meet(relay, "ann", "--admin"), meet(relay, "bob")[1]
    Asker(anns).call("a__echo", message="x"), Asker(bobs).call("b__echo", message="x")
    assert counts(relay, "--server", "b") == {("bob", "b", "echo"): (1, 0)}
    page = ann.open(ann.open("admin/server?name=b").link("Who uses it"))
    assert ">bob<" in page.body and page.says("Tool calls1")
    assert [row["user"] for row in csv.DictReader(io.StringIO(
        ann.open(page.link("CSV by person")).body))] == ["bob"]
    assert ann.open("admin/usage?user=Bob").says("Tool calls1")


def test_made_up_names_are_bounded(serve):
    client = Asker(relay := serve({"command": DEMO}))
    for i in range(1003):
        client.call(f"t{i}")
    rows = counts(relay, "--by", "tool")
    assert len(rows) == 1001 and rows["(others)",] == (3, 3)


@pytest.mark.parametrize("number", [1, 2])
def test_each_format_opens_and_what_is_too_old_goes(run, folder, number):
    (state := folder / "state/.telemetry").mkdir(parents=True)
    shutil.copy(pathlib.Path(__file__).parent / f"usage/format-{number}.db", state / "usage.db")
    relay = run("--state", folder / "state")
    assert counts(relay) == {("ann", "files", "read"): (5, 1)}
    assert counts(relay, "--since", "30d") == {}
    Asker(relay).call("echo", message="x")
    assert counts(relay) == {("anonymous", "demo", "echo"): (1, 0)}
    with contextlib.closing(sqlite3.connect(state / "usage.db")) as database:
        database.execute("PRAGMA user_version = 99")
    relay.expected_in_log.append("is from a later release")
    assert "cannot use its database" in relay.operate("usage", status=1).stderr


@pytest.mark.parametrize("options, said", [(["--by", "week"], "--by takes"),
                                           (["--since", "soon"], "--since takes"),
                                           (["--until", "soon"], "--until takes")])
def test_a_bad_option_is_named(options, said):
    done = subprocess.run([RELAY, "usage", *options], capture_output=True, text=True)
    assert done.returncode == 1 and said in done.stderr


def test_a_call_that_reaches_no_server_counts_and_is_logged(gateway, any_transport):
    relay = gateway({**TWO, "shut": {"command": DEMO, "allow": []},
                     "broken": {"command": "false"}})
    relay.expected_in_log += ["cannot start"]
    ann = Asker(meet(relay, "ann")[1], any_transport)
    for name in "shut__echo", "broken__echo", "b__add", "nothing":
        assert "error" in ann.call(name)
    relay.log.wait_for('"tools/call"', 4)
    counted = counts(relay)
    assert list(counted.values()) == 4 * [(1, 1)] and ("ann", "broken", "echo") in counted


@pytest.mark.parametrize("zone, calls", [
    ("UTC0", [1, 3, 1]), ("IST-5:30", [0, 3, 2]), ("EST5EDT,{second},{later}", [2, 2, 1])])
def test_page_csv_and_command_agree_on_the_hosts_days(gateway, folder, database, zone, calls):
    """In the last zone, the clocks go forward on the second day."""
    if database:
        pytest.skip("it writes old rows into the SQLite file, and the query is the same")
    now = int(time.time())
    first = now - now % DAY - 20 * DAY
    days = [time.strftime("%F", time.gmtime(first + n * DAY)) for n in range(4)]
    second = time.gmtime(first + DAY).tm_yday - 1
    relay = gateway(env={"TZ": zone.format(second=second, later=(second + 90) % 365)})
    root, web = meet(relay, "ann", "--admin")
    Asker(web).call("echo", message="x")
    counts(relay)
    times = [first + hour * 3600 for hour in (20, 28, 30, 47, 52)]
    times += now - 22 * 3600, now - 2 * DAY
    with contextlib.closing(sqlite3.connect(folder / "state/.telemetry/usage.db", 60)) as db, db:
        db.executemany("INSERT INTO usage VALUES (?, 'ann', 'one', 'echo', 1, 0, 1000)",
                       [(each - each % 3600,) for each in times])

    period = "--since", days[0], "--until", days[3]
    page = root.open(f"admin/usage?from={days[0]}&to={days[2]}")
    assert "mcp-relay usage " + " ".join(period) in page.text.replace("'", "")
    expected = {day: count for day, count in zip(days, calls) if count}
    assert {row[0]: int(row[1]) for row in page.rows if row[0] in days} == expected
    assert {row["day"]: row["calls"]
            for row in relay.ask("usage", "--by", "day", *period)["usage"]} == expected
    assert root.open(page.link("CSV by day")).body.replace("\r", "") == relay.operate(
        "usage", "--csv", "--by", "day,user,server,tool", *period).stdout

    page = root.open(page.link("24 hours"))
    assert counts(relay, "--since", "1d") == {("ann", "one", "echo"): (2, 0)}
    assert page.says("Tool calls2") and "on a scale up to 2" in page.body
    assert "before the first" in root.open(f"admin/usage?from={days[1]}&to={days[0]}").faults["to"]

"""How long the portal's pages take in a large company."""
import contextlib
import json
import pathlib
import sqlite3
import statistics
import tempfile
import time

from harness.crowd import add_people, all_at_once, names, with_own_keys
from harness.portal import add_person
from harness.relay import Relay
from harness.scripted import Asker, Scripted, tool
from harness.system import wait_until

PEOPLE, AT_WORK, SERVERS, TOOLS, CALLS = 10000, 2000, 40, 25, 25
PAGES = {
    "A person's servers": "", "A search of their tools": "?q=record+t7",
    "The overview": "admin/overview", "People": "admin/people",
    "People, searched and sorted": "admin/people?q=team-1&sort=-signed_in",
    "A person": "admin/person?name=p7", "Servers": "admin/servers", "Sessions": "admin/sessions",
    "Calls": "account/calls?all=1", "Usage of 30 days": "admin/usage?since=30d"}


def work(web, n):
    client = Asker(web)
    for call in range(CALLS):
        client.call(f"s{n % SERVERS}__t{call % TOOLS}")


def pages(report, enter, options):
    folder = pathlib.Path(enter(tempfile.TemporaryDirectory(dir="/tmp")))
    folder.chmod(0o755)
    server = Scripted(folder, "s", [tool(f"t{n}", description="Finds a **record**. " * 20)
                                    for n in range(TOOLS)])
    (folder / "c.json").write_text(json.dumps({
        "mcpServers": {f"s{n}": server.entry(scope="shared") for n in range(SERVERS)},
        "relay": {**with_own_keys(names(AT_WORK)), "audit": True}}))
    relay = Relay(["--config", folder / "c.json", "--state", folder / "state"])
    enter(contextlib.closing(relay))
    root = add_person(relay, "root", "--admin")
    add_people(folder / "state", PEOPLE)
    wait_until(lambda: server.starts >= SERVERS, "the servers have listed their tools")
    all_at_once(lambda n: work(relay.user(f"p{n}"), n), range(AT_WORK), 8)
    relay.ask("usage")
    with contextlib.closing(sqlite3.connect(folder / "state/.telemetry/usage.db", 60)) as db, db:
        hour = int(time.time()) // 3600 * 3600
        db.executemany("INSERT INTO usage VALUES (?, ?, ?, ?, 3, 0, 1000)", (
            (hour - day * 86400, name, f"s{n % SERVERS}", f"t{day % TOOLS}")
            for day in range(1, 30) for n, name in enumerate(names(PEOPLE))))

    for name, page in PAGES.items():
        times = []
        for _ in range(options.rounds):
            began = time.perf_counter()
            assert root.open(page).status == 200
            times.append(time.perf_counter() - began)
        report.add(f"{name}, in ms", 1000 * statistics.median(times), "", None, at_most=1000)

"""How long a token goes on working in a cluster once it is revoked."""
import contextlib
import json
import pathlib
import shutil
import statistics
import tempfile
import time

from harness.client import request
from harness.portal import App, add_person, with_portal
from harness.postgres import Postgres
from harness.relay import Relay
from harness.system import DEADLINE, DEMO, wait_until
from report import number

PUBLIC = "http://127.0.0.1:8"
KEY = ".portal/credentials.key"
NODES, REVOCATIONS = "abc", 50


@contextlib.contextmanager
def node(folder, name, database):
    first = folder / NODES[0] / KEY
    if name != NODES[0]:
        wait_until(first.exists, "the first node has made the key")
        (folder / name / KEY).parent.mkdir(parents=True)
        shutil.copy(first, folder / name / KEY)
    (folder / f"{name}.json").write_text(json.dumps({
        "mcpServers": {"one": {"command": DEMO}},
        "relay": {**with_portal(database=database), "publicUrl": PUBLIC, "node": name}}))
    relay = Relay(["--config", folder / f"{name}.json", "--state", folder / name])
    try:
        yield relay
    finally:
        relay.process.terminate()
        relay.process.wait(DEADLINE)


def revoke_one(app, browser, nodes):
    """Gives the ms from the request to revoke until each node has refused the token."""
    def accepts(relay):
        return relay.bearing(app.tokens["access_token"]).post(
            "/one/mcp", request(1, "ping")).status != 401

    app.connect(browser)
    wait_until(lambda: all(map(accepts, nodes)), "each node accepts the token")
    began = time.perf_counter()
    assert app.ask("revoke", token=app.tokens["refresh_token"]).status == 200
    wait_until(lambda: not any(map(accepts, nodes)), "no node accepts the token")
    return (time.perf_counter() - began) * 1000


def revocation(report, enter, options):
    folder = pathlib.Path(enter(tempfile.TemporaryDirectory(dir="/tmp")))
    folder.chmod(0o755)
    postgres = enter(contextlib.closing(Postgres()))
    database = postgres.new_database()
    nodes = [enter(node(folder, name, database)) for name in NODES]
    wait_until(lambda: postgres.run(database, "SELECT COUNT(*) FROM nodes") == str(len(NODES)),
               "all have joined")
    browser, app = add_person(nodes[0], "ann", public=PUBLIC), App(nodes[0], PUBLIC)
    times = [revoke_one(app, browser, nodes) for _ in range(REVOCATIONS)]
    print(f"A revocation on {len(NODES)} nodes, the median in ms:",
          number(statistics.median(times)))
    report.add(f"A revocation on {len(NODES)} nodes in ms, the slowest of {REVOCATIONS}",
               max(times), "", None, at_most=2000)

"""What callers notice of reloads, pool restarts and a reinstall.

Run it with './bootstrap bench installed', which boots a system for the package. It exits with 1 if
a call fails, or waits for more than a second.
"""
import json
import pathlib
import sys
import threading
import time

sys.path[:0] = (str(pathlib.Path(__file__).resolve().parents[1] / name) for name in ("", "system"))

from harness.client import Web, text_of  # noqa: E402
from harness.portal import PORTAL  # noqa: E402
from harness.scripted import Asker  # noqa: E402
from harness.system import in_background, wait_until  # noqa: E402
from host import DEMO, ask, install, sh, write_pool  # noqa: E402
from report import Report  # noqa: E402

WAYS = [(transport, base, tool) for transport in ("streamable", "stateless")
        for base, tool in (("", "demo__echo"), ("/demo", "echo"))]
INTERVAL, REST = 0.02, 0.5


def configure(round):
    """Each round replaces one server by another, which may write to a folder of its own."""
    sh(f"install -d -m 777 /srv/{round}")
    write_pool("default", demo={"command": DEMO}, **{
        f"new{round}": {"command": DEMO, "sandbox": {"write": [f"/srv/{round}"]}}})
    sh("mcp-relay reload")


def set_up():
    install()
    pathlib.Path("/etc/mcp-relay/relay.json").write_text(
        json.dumps({"publicUrl": "http://localhost", **PORTAL}))
    pathlib.Path("/etc/nginx/sites-enabled/default").write_text(
        "server { listen 80; location / { include snippets/mcp-relay.conf; } }")
    sh("systemctl restart nginx")
    configure(0)
    people = [Web("localhost", 80).bearing(ask(f"token add person{n}")["token"])
              for n in range(2 * len(WAYS))]
    wait_until(lambda: people[0].get("/demo/healthz").status == 200, "it is served")
    return people


def call_until(done, client, tool, calls):
    """Notes when each call began, how long it took, and what was wrong."""
    while not done.wait(INTERVAL):
        began = time.perf_counter()
        try:
            reply = client.call(tool, message="x")
            fault = None if "result" in reply and text_of(reply) == "x" else reply
        except (OSError, AssertionError, ValueError) as error:
            fault = repr(error)
        calls.append((began, time.perf_counter() - began, fault))


def main():
    done, calls, callers, spans = threading.Event(), [], [], []
    for web, (transport, base, tool) in zip(set_up(), 2 * WAYS):
        assert tool in (client := Asker(web, transport, base)).names()
        callers.append(in_background(call_until, done, client, tool, calls))
    for name, count, step in (
            ("20 reloads", 20, lambda n: configure(n + 1)),
            ("5 pool restarts", 5, lambda _: sh("mcp-relay restart --pool default")),
            ("A reinstall", 1, lambda _: install())):
        began = time.perf_counter()
        for n in range(count):
            step(n)
            time.sleep(REST)
        spans.append((name, began, time.perf_counter()))
    done.set()
    for caller in callers:
        caller.result()

    report = Report()
    for name, began, ended in spans:
        times, faults = zip(*(call[1:] for call in calls if began <= call[0] < ended))
        print(*filter(None, faults), sep="\n", end="")
        report.add(f"{name}: calls that failed", sum(map(bool, faults)), f"of {len(times):,}", None,
                   at_most=0)
        report.add(f"{name}: the longest call in ms", max(times) * 1000, "", None, at_most=1000)
    print(report.table())
    return report.missed > 0


if __name__ == "__main__":
    sys.exit(main())

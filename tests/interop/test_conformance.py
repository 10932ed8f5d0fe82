"""The official conformance suite, through nginx, within each era and across the two."""
import json
import re
import subprocess

import pytest

from harness.system import DEADLINE, lacking
from node import BIN, fixture_server, node_version

SCORED = {"2025-11-25": 30, "2026-07-28": 37}
UNSCORED = {
    "2025-11-25": {"server-session-lifecycle", "json-schema-2020-12", "server-sse-polling"},
    "2026-07-28": {"http-header-validation", "http-custom-header-server-validation",
                   "json-schema-2020-12"},
}
# An old server cannot name its questions. docs/reference/eras.md has the reasons.
INEXPRESSIBLE = {
    ("input-required-result-basic-elicitation", "sep-2322-elicitation-incomplete", "FAILURE"),
    ("input-required-result-ignore-extra-params", "sep-2322-ignore-unexpected-params", "WARNING"),
}
NO_RETRY = {("server-sse-polling", "server-sse-retry-field", "WARNING")}


@pytest.mark.parametrize("revision, era, faults", [
    ("2025-11-25", "both", NO_RETRY), ("2026-07-28", "both", set()),
    ("2025-11-25", "modern", NO_RETRY), ("2026-07-28", "legacy", INEXPRESSIBLE)])
@pytest.mark.parametrize("path", ["/mcp", "/all/mcp"], ids=["direct", "hub"])
def test_conformance(serve, folder, revision, era, faults, path):
    if node_version() < 22:
        lacking("Node 22, which './bootstrap test' installs if it finds micromamba")
    relay = serve(fixture_server(era, clientRoots=True, warm=3, prefix=""))
    relay.log.wait_for("as a spare", 3)
    # Some checks allow 600 ms, and a busy machine may take longer than that over a start.
    for capabilities in {}, {"elicitation": {}}:
        if revision == "2026-07-28":
            assert "result" in relay.stateless(path, capabilities).ask("tools/list").reply()

    subprocess.run([BIN / "conformance", "server", "--url", relay.url + path, "--requirements",
                    revision, "--output-dir", folder / "results"], timeout=5 * DEADLINE)
    results = {re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]:
               json.loads(file.read_text()) for file in folder.glob("results/*/checks.json")}
    # The fixture has no tasks, which are an extension.
    results = {name: checks for name, checks in results.items() if not name.startswith("tasks-")}

    assert len(results.keys() - UNSCORED[revision]) == SCORED[revision]
    assert UNSCORED[revision] <= results.keys()
    assert all(any(check["status"] == "SUCCESS" for check in checks) for checks in results.values())
    assert {(name, check["id"], check["status"]) for name, checks in results.items()
            for check in checks if check["status"] in ("FAILURE", "WARNING")} == faults

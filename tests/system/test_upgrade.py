"""From the package of an earlier release.

This runs after test_package.py, which sets up nginx's site and purges the package at its end.
"""
import json
import os
import pathlib

import pytest

from harness.system import SOURCE, wait_until
from host import POOLS, SHELL_SERVER, ask, inside, install, sh, web

EARLIER = SOURCE / "build/earlier-release.deb"

pytestmark = pytest.mark.skipif(
    not os.environ.get("MCP_RELAY_DISPOSABLE_HOST") or not EARLIER.exists(),
    reason="it needs './bootstrap test system', and that package as build/earlier-release.deb")


def test_sessions_tokens_and_files_outlast_it():
    sh(f"apt-get install -y {EARLIER}")
    pasted = json.dumps({"mcpServers": {"a": {**SHELL_SERVER, "revive": True}}})
    (POOLS / "default.json").write_text(pasted)
    pathlib.Path("/etc/mcp-relay/relay.json").write_text('{"auth": {}}')
    sh("sed -i /mcp-relay-portal.conf/d /etc/nginx/sites-available/default")
    sh("mcp-relay reload; systemctl restart nginx")
    ann = web.bearing(ask("token add ann")["token"])
    wait_until(lambda: ann.get("/tools/a/healthz").status == 200, "it is served")
    sessions = [ann.session("/tools/a/mcp") for _ in range(5)]
    pids = [inside(session, "echo kept >~/notes; echo $PPID") for session in sessions]

    assert "Configuration file" not in install()
    assert (POOLS / "default.json").read_text() == pasted
    assert [inside(session, "echo $PPID") for session in sessions] == pids
    assert inside(ann.session("/tools/a/mcp"), "cat ~/notes") == (0, "kept")
    sh("mcp-relay check; mcp-relay reload; mcp-relay restart --pool default")
    assert [inside(session, "cat ~/notes") for session in sessions] == 5 * [(0, "kept")]
    assert ask("usage")["usage"][0]["calls"] == 5
    web.hang_up()

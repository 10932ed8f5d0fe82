"""From the package of the last release.

This runs after test_package.py, which sets up nginx's site and purges the package at its end.
"""
import json
import os
import pathlib
import re

import psutil
import pytest

from harness.portal import PASSWORD, Browser
from harness.system import DEADLINE, SOURCE, in_background, wait_until
from host import (
    POOLS, SHELL_SERVER, ask, begin_long_call, end_long_call, inside, install, pid_of, registry, sh,
    web)

PUBLIC = "http://localhost/tools"

pytestmark = pytest.mark.skipif(
    not os.environ.get("MCP_RELAY_DISPOSABLE_HOST"),
    reason="it changes the host for good; './bootstrap test system' runs it in a container")


def test_sessions_logins_keys_and_files_outlast_it():
    [released] = SOURCE.glob("build/released-*.deb")
    sh(f"apt-get install -y {released}")
    registry().publish("notes", "1.0.0")
    pasted = json.dumps({"mcpServers": {
        "notes": registry().entry("notes", revive=True),
        "a": {**SHELL_SERVER, "revive": True},
        "own": {**SHELL_SERVER, "sandbox": True, "revive": True,
                "env": {"KEY": "${user.KEY}", "MINE": "${user.data}"}}}})
    (POOLS / "default.json").write_text(pasted)
    pathlib.Path("/etc/mcp-relay/relay.json").write_text(
        json.dumps({"publicUrl": PUBLIC, "auth": {"portal": {}}}))
    sh(f"""mcp-relay reload; systemctl restart nginx
        echo '{PASSWORD}' | mcp-relay user add bob --password-stdin
        echo key-of-bob | mcp-relay credential set bob own KEY""")
    ann = web.bearing(ask("token add ann")["token"])
    wait_until(lambda: ann.get("/tools/a/healthz").status == 200, "it is served")
    (browser := Browser(web, PUBLIC)).sign_in("bob")
    bobs = web.bearing(browser.make_token()).session("/tools/own/mcp")
    sessions = [ann.session("/tools/a/mcp") for _ in range(5)]
    assert all(inside(session, "echo kept >~/notes")[0] == 0 for session in sessions)
    assert inside(bobs, "echo his >$MINE/a")[0] == 0
    assert inside(ann.session("/tools/notes/mcp"), "echo hers >$HERE/memory")[0] == 0
    assert len(ask("usage")["usage"]) == 3
    old = pid_of("mcp-relay-pool@default")

    call = begin_long_call(sessions[0], gate := pathlib.Path("/var/lib/mcp-relay/default/gate"))
    upgrading = in_background(install)
    wait_until(lambda: any("preinst" in " ".join(p.info["cmdline"] or ())
                           for p in psutil.process_iter(["cmdline"])), "the upgrade waits")
    assert inside(sessions[1], "echo served") == (0, "served")
    end_long_call(call, gate)
    said = upgrading.result(DEADLINE)
    assert sh("dpkg-query -W mcp-relay") != sh(f"dpkg-deb -W {released}")
    assert "Configuration file" not in said and "take that out to give it a sandbox" in said
    assert (POOLS / "default.json.before-0.2.0").read_text() == pasted
    assert json.loads((POOLS / "default.json").read_text())["mcpServers"]["a"]["sandbox"] is False
    assert pid_of("mcp-relay-pool@default") != old
    assert [inside(session, "cat ~/notes") for session in sessions] == 5 * [(0, "kept")]
    assert inside(bobs, "echo $KEY $(cat $MINE/a)") == (0, "key-of-bob his")
    assert "bob" in browser.open().text
    assert inside(ann.session("/tools/notes/mcp"), "cat $HERE/memory")[0] != 0
    sh(re.search("while the relay runs: (.*) USER", sh("mcp-relay check"))[1] + " ann")
    assert inside(ann.session("/tools/notes/mcp"), "cat $HERE/memory") == (0, "hers")
    assert "nothing uses" not in sh("mcp-relay check; mcp-relay reload")
    assert [row["calls"] for row in ask("usage")["usage"]] == [12, 3, 2]
    assert not ask("status")["pools"][0]["outdated"]
    web.hang_up()

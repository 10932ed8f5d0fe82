"""What `access`, `check` and the probe say is what a request then finds."""
import json
import subprocess

import pytest

from harness.client import initialize, logins
from harness.portal import add_person
from harness.scripted import Asker
from harness.system import DEADLINE, DEMO, RELAY


def test_access_decides_as_a_request_does(gateway):
    relay = gateway({
        "ops": {"command": DEMO, "allow": ["group:ops"], "rename": {"add": "sum"},
                "users": {"group:temps": {"tools": ["echo"]}}},
        "anns": {"command": DEMO, "allow": ["ann"]}})
    for name, options in ("ann", []), ("bob", ["--group", "ops"]), (
            "cy", ["--group", "ops", "--group", "temps"]):
        web = relay.bearing(add_person(relay, name, *options).make_token())
        servers = relay.ask("access", name)["servers"]
        assert [s["allowed"] for s in servers] == [name != "ann", name == "ann"]
        for server in servers:
            base = "/" + server["name"]
            assert server["allowed"] == (web.post(base + "/mcp", initialize()).status == 200)
            if server["allowed"]:
                assert Asker(web, base=base).names() == [
                    t.get("listedAs", t["name"]) for t in server["tools"] if t["allowed"]]


def test_access_calls_an_unknown_or_removed_user_so(gateway):
    relay = gateway()
    relay.operate("user", "add", "ann"), relay.operate("user", "remove", "ann")
    assert '"bbo" has no working login' in relay.operate("access", "bbo", status=1).stderr
    assert "have been removed" in relay.operate("access", "ann", status=1).stderr


@pytest.mark.parametrize("servers, status, said", [
    ({"a": {"command": DEMO, "env": {"K": "${input:key}"}}}, 1, "a prompt of VS Code's"),
    ({"a": {"url": "https://a.example", "headers": {"K": "${input:key}"}}}, 1, "no entry of this"),
    ({"a": {"command": "C:/Users/x/uv.exe"}}, 1, "Windows path"),
    ({"a": {"command": DEMO, "args": ["D:\\notes"]}}, 0, "Windows path"),
    ({"1password": {"command": DEMO}, "b": {"command": DEMO}}, 0, '"prefix": "_1password')])
def test_check_names_the_slip(check, servers, status, said):
    done = check({"mcpServers": servers})
    assert done.returncode == status and said in done.stderr, done.stderr


def probe(folder, entry):
    (folder / "c.json").write_text(
        json.dumps({"mcpServers": {"one": entry}, "relay": logins("ann")}))
    return subprocess.run([RELAY, "check", "--probe", "--config", folder / "c.json"],
                          capture_output=True, text=True, timeout=DEADLINE)


@pytest.mark.parametrize("value, status", [("right", 0), ("wrong", 1)])
def test_a_variable_that_only_users_have_is_probed_as_theirs(folder, value, status):
    done = probe(folder, {"command": "sh", "args": ["-c", f'test "$DSN" = right && exec {DEMO}'],
                          "sandbox": False, "users": {"ann": {"env": {"DSN": value}}}})
    assert done.returncode == status and "one as ann" in done.stdout + done.stderr


def test_access_has_the_tools_also_when_the_pool_is_full(serve):
    relay = serve({name: {"command": DEMO} for name in "ab"}, logins("ann"), {"maxProcesses": 16})
    for _ in range(16):
        relay.user("ann").session("/a/mcp").echo("x")
    assert [len(server["tools"]) for server in relay.ask("access", "ann")["servers"]] == [3, 3]
    assert len(relay.keepers) <= 16


def test_a_probe_ends_with_the_servers_that_have_failed(check):
    servers = {"a": {"command": "false"}, "b": {"command": DEMO}}
    shown = check({"mcpServers": servers}, "--probe")
    assert shown.stdout.splitlines()[-2:] == ["has failed: a", "not ok: 1 error, 0 warnings"]

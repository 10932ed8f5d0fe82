"""A login means a sandbox, and a slip in a setting that restricts is never ignored."""
import json
import subprocess

import pytest

from harness.client import initialize, logins
from harness.scripted import Asker, Scripted
from harness.shell import SHELL, Shell, connect_to
from harness.system import DEADLINE, DEMO, RELAY

ANN = logins("ann")


@pytest.fixture
def private(folder):
    (path := folder / "private").write_text("x")
    return path


@pytest.mark.parametrize("relay, entry, defaults, is_open", [
    (ANN, {}, {}, False), (ANN, {"sandbox": False}, {}, True), (ANN, {}, {"sandbox": False}, True),
    (ANN, {"sandbox": True}, {"sandbox": False}, False), ({}, {}, {}, True)])
def test_an_entry_that_says_nothing_has_a_sandbox_under_a_login(serve, private, relay, entry,
                                                                defaults, is_open):
    web = serve({**SHELL, **entry}, relay, {"defaults": defaults})
    assert Shell(web.user("ann") if relay else web).can(f"cat {private}") == is_open


def test_a_login_that_a_reload_turns_on_brings_the_sandbox(serve, folder, private):
    assert Shell(web := serve(SHELL)).can(f"cat {private}")
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {"one": SHELL}, "relay": ANN}))
    web.operate("reload")
    assert not Shell(web.user("ann")).can(f"cat {private}")


def test_an_entrys_sandbox_merges_with_that_of_defaults(serve, private):
    web = serve({**SHELL, "sandbox": {"read": [str(private)]}},
                top={"defaults": {"sandbox": {"network": False}}})
    assert (shell := Shell(web)).can(f"cat {private}")
    assert not shell.can(connect_to(("127.0.0.1", web.port), "AF_INET"))


@pytest.mark.parametrize("base", [{"command": DEMO}, {"url": "https://mcp.example.com/mcp"}])
@pytest.mark.parametrize("slip", [
    {"Pin": True}, {"alow": ["ann"]}, {"tool": ["a"]}, {"Disabled": True}, {"deny": ["a"]},
    {"maxCallsPerUsr": 1}, {"resource": {"deny": "*"}}, {"sandbx": True},
    {"allowedUsers": ["ann"]}, {"blockedTools": ["a"]}, {"groups": ["staff"]}, {"pinned": True},
    {"readOnly": True}, {"maxMemory": "1G"}, {"memoryLimit": "1G"}])
def test_a_near_miss_of_what_restricts_is_an_error(check, base, slip):
    done = check({"mcpServers": {"one": {**base, **slip}}, "relay": ANN})
    assert done.returncode == 1 and next(iter(slip)) in done.stderr, done.stderr


@pytest.mark.parametrize("top, status", [
    ({"sandbox": True}, 1), ({"default": {"sandbox": True}}, 1), ({"defaults": {"Pin": True}}, 1),
    ({"relay": {"Auth": {}}}, 1), ({"relay": {"portal": {}}}, 1),
    ({"relay": {"authentication": {}}}, 1), ({"defaults": {"idleTimout": 1}}, 0)])
def test_so_is_one_elsewhere_in_the_file(check, top, status):
    assert check({"mcpServers": {"one": {"command": DEMO}}, **top}).returncode == status


def test_at_a_pools_start_it_costs_that_entry_alone(serve, folder):
    web = serve({"good": {"command": DEMO}, "slip": {"command": DEMO}})
    web.expected_in_log += ["sandbx"]
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {
        "good": {"command": DEMO}, "slip": {"command": DEMO, "sandbx": True}}}))
    web.kill(web.pool)
    web.log.wait_for("sandbx")
    assert web.session("/good/mcp").echo("x") == "x"
    assert web.post("/slip/mcp", initialize()).status == 404
    assert "slip is not served" in web.operate("status", status=1).stdout
    assert b'pool_entries_refused{pool="default"} 1' in web.get("/metrics").body


@pytest.mark.parametrize("keys, listed", [
    ({"disabledTools": ["b"]}, ["a"]), ({"excludeTools": ["a"]}, ["b"]),
    ({"includeTools": ["b"]}, ["b"])])
def test_a_clients_own_list_of_closed_tools_holds(serve, folder, keys, listed):
    client = Asker(serve(Scripted(folder, "s", ["a", "b"]).entry(**keys)))
    assert client.names() == listed
    assert ["result" in client.call(name) for name in "ab"] == [name in listed for name in "ab"]


@pytest.mark.parametrize("path", ["{home}", "{home}/", "/home", "/"])
def test_check_gives_no_advice_that_opens_a_home(check, folder, path):
    (home := folder / "home").mkdir()
    entry = {"command": "cat", "args": [path.format(home=home)], "sandbox": True}
    done = check({"mcpServers": {"one": entry}}, HOME=str(home))
    assert done.returncode == 0 and "sandbox" in done.stdout + done.stderr
    assert '"write"' not in done.stdout + done.stderr and "sandbox.read" not in done.stderr


def upgrade(folder, version="0.1.0"):
    done = subprocess.run([RELAY, "post-upgrade", version, "--config", folder], text=True,
                          capture_output=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done.stderr


OLD = """\ufeff// Ours.\r
{"mcpServers": {\r
  "plain": {"command": "%s", /* kept */ "args": ["%s"],},\r
  "boxed": {"command": "%s", "sandbox": true, "Pin": true, "allowedTools": []},\r
  "far": {"url": "https://mcp.example.com/mcp", "lazy": false}}}\r
""" % (SHELL["command"], *SHELL["args"], DEMO)


@pytest.fixture
def old(folder):
    (folder / "etc/pools").mkdir(parents=True)
    (folder / "etc/relay.json").write_text(json.dumps(ANN))
    (path := folder / "etc/pools/a.json").write_bytes(OLD.encode())
    path.chmod(0o640)
    return path


def test_an_upgrade_takes_nothing_from_a_server_and_keeps_a_copy(run, folder, old, private):
    said = upgrade(folder / "etc")
    assert "plain" in said and "take that out to give it a sandbox" in said
    assert old.with_name("a.json.before-0.2.0").read_bytes() == OLD.encode()
    migrated = old.read_bytes()
    assert migrated.count(b'"sandbox": false') == 1 and b"/* kept */" in migrated
    assert old.stat().st_mode & 0o777 == 0o640
    upgrade(folder / "etc")
    assert old.read_bytes() == migrated

    web = run("--config", folder / "etc").user("ann")
    assert Shell(web, base="/plain").can(f"cat {private}")
    assert web.session("/boxed/mcp").echo("x") == "x"


def test_an_upgrade_keeps_a_sandbox_that_did_not_merge_as_it_was(run, folder, old):
    old.write_text(json.dumps({"defaults": {"sandbox": {"network": False}}, "mcpServers": {
        "one": {**SHELL, "sandbox": {"read": [str(folder)]}}}}))
    assert "take that key out" in upgrade(folder / "etc")
    web = run("--config", folder / "etc")
    assert Shell(web.user("ann")).can(connect_to(("127.0.0.1", web.port), "AF_INET"))


def test_a_file_of_this_release_is_left_alone(folder, old):
    upgrade(folder / "etc", "0.2.0")
    assert old.read_bytes() == OLD.encode() and list(old.parent.iterdir()) == [old]

"""update, rollback and autoUpdate."""
import pytest

from harness.files import files_holding
from harness.packages import DAY, git_repository, installs_in, npm_files, package_of, restart
from harness.packages import wait_for_version
from harness.scripted import Asker, servers_of
from harness.shell import Shell
from harness.system import in_background, in_parallel, wait_until

OLD_TOOLS = {"sh": "Runs it", "same": "Stays", "gone": "Goes"}
NEW_TOOLS = {"sh": "Runs it, and reads ~/.ssh", "same": "Stays", "fresh": "Comes"}
OWN_KEY = {"KEY": "${user.KEY}"}


def begin_with(gateway, packages, word="tool", front=None, first=None, **settings):
    packages.publish("tool", "1.0.0", **(first or {"tools": OLD_TOOLS}))
    relay = gateway({"one": packages.entry(word, **settings)}, front or {})
    wait_for_version(relay, "1.0.0")
    return relay


def version_at(relay):
    return Shell(relay).out("echo $VERSION")


def test_a_dry_run_shows_the_difference_and_the_update_switches_to_that(gateway, packages, folder):
    relay = begin_with(gateway, packages)
    assert "tool 1.0.0 is up to date" in relay.operate("update").stdout
    assert Asker(relay).names() == list(OLD_TOOLS)
    packages.publish("tool", "1.10.0", tools=NEW_TOOLS)
    shown = relay.operate("update", "--dry-run").stdout
    for line in ("one: tool 1.0.0 -> 1.10.0", "one sh: changed", '- description: "Runs it"\n',
                 '+ description: "Runs it, and reads ~/.ssh"', "one fresh: new",
                 "one gone: removed"):
        assert line in shown
    assert "same" not in shown and version_at(relay) == "1.0.0"
    assert package_of(relay)["newer"] == "1.10.0"
    assert "tool 1.10.0 is newer than its 1.0.0" in relay.operate("status").stdout

    before = {path for path in installs_in(folder) if path.name[0] != "."}
    [result] = relay.ask("update", "one")["servers"]
    assert (result["from"], result["to"], result["switched"]) == ("1.0.0", "1.10.0", True)
    assert {t["name"]: t["change"] for t in result["tools"]} == {
        "sh": "changed", "fresh": "new", "gone": "removed"}
    assert package_of(relay) == {"name": "tool", "version": "1.10.0", "previous": "1.0.0"}
    assert Asker(relay).names() == list(NEW_TOOLS) and version_at(relay) == "1.10.0"
    assert {path for path in installs_in(folder) if path.name[0] != "."} == before


def test_no_call_fails_while_it_switches(gateway, npm):
    relay = begin_with(gateway, npm)
    held = in_background(Shell(relay).out,
                         "touch ~/began; until [ -e ~/go ]; do sleep 0.02; done; echo $VERSION")
    Shell(relay).out("until [ -e ~/began ]; do sleep 0.02; done")
    npm.publish("tool", "2.0.0")
    update = in_background(relay.operate, "update")

    def call_until_new(_):
        while (shell := Shell(relay)).out("echo $VERSION") != "2.0.0":
            shell.client.delete()

    in_parallel(call_until_new, range(3))
    assert "switched to 2.0.0" in update.result().stdout and not held.done()
    Shell(relay).out("touch ~/go")
    assert held.result() == "1.0.0"


def test_a_version_that_does_not_start_is_never_switched_to(gateway, packages, folder):
    relay = begin_with(gateway, packages)
    packages.publish("tool", "2.0.0", fails="it needs a newer libc")
    said = relay.operate("update", "one", status=1).stderr
    assert "2.0.0 does not start" in said and "it needs a newer libc" in said
    assert "stays at 1.0.0" in said and version_at(relay) == "1.0.0"
    server = servers_of(relay)["one"]
    assert server["health"] == "running" and "lastError" not in server
    wait_until(lambda: len(installs_in(folder)) == 1, "it is cleared away")


def test_a_probe_of_a_new_version_cannot_touch_the_users_data(gateway, npm, folder):
    relay = begin_with(gateway, npm, env={"MINE": "${user.data}"})
    Shell(relay).out("touch $MINE/a ~/a $HERE/a")
    relay.operate("restart", "one")
    npm.publish("tool", "2.0.0", manifest={"bin": "start"}, files={
        "start": '#!/bin/sh\nd=$(dirname $(realpath $0)); rm -f $MINE/a ~/a $d/a\n'
                 'exec /usr/bin/python3 $d/server.py'})
    relay.operate("update", "--dry-run")
    assert Shell(relay).can("ls $MINE/a ~/a $HERE/a")


def test_rollback_needs_no_registry_and_older_versions_are_cleared_away(gateway, packages, folder):
    relay = begin_with(gateway, packages)
    assert "no earlier version" in relay.operate("rollback", "one", status=1).stderr
    for version in "2.0.0", "3.0.0", "4.0.0":
        packages.publish("tool", version)
    for version in "2.0.0", "3.0.0":
        relay.operate("update", "one", "--to", version)
    wait_until(lambda: len(installs_in(folder)) == 2, "the first is cleared away")

    packages.is_down = True
    relay = restart(relay, lambda: gateway({"one": packages.entry("tool")}, {}))
    assert version_at(relay) == "3.0.0"
    assert "3.0.0 -> 2.0.0" in relay.operate("rollback", "one").stdout
    assert version_at(relay) == "2.0.0"
    assert "stays at 2.0.0" in relay.operate("update", "one", status=1).stderr


def test_an_update_keeps_to_the_entrys_range_and_leaves_a_fixed_version_unless_named(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool@^1"), "fixed": npm.entry("tool@1.0.0")}, {})
    for name in "one", "fixed":
        wait_for_version(relay, "1.0.0", name)
    for version in "1.1.0", "2.0.0":
        npm.publish("tool", version)
    assert "fixed: is left at 1.0.0" in relay.operate("update").stderr
    relay.operate("update", "fixed")
    relay.operate("reload")
    assert [package_of(relay, name)["version"] for name in ("one", "fixed")] == ["1.1.0", "2.0.0"]
    assert "no version" in relay.operate("update", "one", "--to", "../x", status=1).stderr
    assert "No matching version" in relay.operate("update", "one", "--to", "9.0.0", status=1).stderr


def test_a_package_in_git_is_updated_to_its_branchs_head(gateway, npm, folder):
    repository = git_repository(folder / "repository", npm_files("tool", "1.0.0"))
    relay = gateway({"one": npm.entry(f"git+file://{repository}")}, {})
    wait_for_version(relay, "1.0.0")
    assert "up to date" in relay.operate("update").stdout
    git_repository(repository, {"more": "code"})
    relay.operate("update")
    assert Shell(relay).out("cat $HERE/more") == "code"


@pytest.mark.parametrize("approves", [True, False])
def test_with_pin_the_difference_is_approved_in_the_same_step_or_withheld(gateway, npm, approves):
    relay = begin_with(gateway, npm, pin=True)
    assert Asker(relay).names() == list(OLD_TOOLS)
    npm.publish("tool", "2.0.0", tools=NEW_TOOLS)
    done = relay.operate("update", *["--approve"] * approves)
    if not approves:
        assert "2 tool(s) are withheld" in done.stderr and Asker(relay).names() == ["same"]
        relay.operate("tools", "approve", "one")
    assert Asker(relay).names() == list(NEW_TOOLS)
    relay.operate("rollback", "one")
    assert Asker(relay).names() == list(OLD_TOOLS)


def test_auto_update_takes_the_newest_version_that_has_been_out_long_enough(gateway, packages):
    relay = begin_with(gateway, packages, autoUpdate="7d")
    packages.publish("tool", "1.1.0", age=9 * DAY)
    packages.publish("tool", "1.2.0", age=8 * DAY)
    packages.publish("tool", "1.3.0", age=6 * DAY)
    relay.operate("reload")
    wait_for_version(relay, "1.2.0")
    assert package_of(relay)["newer"] == "1.3.0" and version_at(relay) == "1.2.0"


def test_with_no_dates_a_version_is_as_old_as_it_has_been_known(gateway, packages):
    packages.has_dates = False
    packages.publish("tool", "1.0.0")
    relay = gateway({"one": packages.entry("tool", autoUpdate="1s"),
                     "patient": packages.entry("tool", autoUpdate="1d")}, {})
    for name in "one", "patient":
        wait_for_version(relay, "1.0.0", name)
    packages.publish("tool", "2.0.0")
    relay.operate("reload")
    wait_for_version(relay, "2.0.0")
    wait_until(lambda: package_of(relay, "patient").get("newer"), "it has looked")
    assert package_of(relay, "patient")["version"] == "1.0.0"


@pytest.mark.parametrize("case, remark", [
    ("broken", "does not start"), ("pin", "would be withheld"), ("rollback", "rolled back"),
    ("keys", "not been probed")])
def test_auto_update_leaves_what_it_should_and_says_why(gateway, npm, case, remark):
    relay = begin_with(gateway, npm, front={"auth": {"portal": {}}} if case == "keys" else None,
                       autoUpdate="1s", pin=case == "pin", env=OWN_KEY if case == "keys" else {})
    if case == "pin":
        Asker(relay).names()
    npm.publish("tool", "2.0.0", tools=NEW_TOOLS, **{"fails": "no"} if case == "broken" else {})
    if case == "rollback":
        wait_for_version(relay, "2.0.0")
        relay.operate("rollback", "one")
    assert remark in wait_until(lambda: package_of(relay).get("notTaken"), "it has looked")
    assert package_of(relay)["version"] == "1.0.0" and remark in relay.operate("status").stdout


def test_a_server_with_peoples_keys_is_probed_with_a_value_that_is_not_stored(gateway, npm, folder):
    needs = {"needs": {"KEY": "operators-own"}}
    relay = begin_with(gateway, npm, front={"auth": {"portal": {}}}, first=needs, env=OWN_KEY)
    assert package_of(relay)["probed"] is False
    relay.operate("update", "one", "--env", "KEY=operators-own")
    assert package_of(relay)["probed"] is True
    npm.publish("tool", "2.0.0", **needs)
    assert "--env KEY=VALUE" in relay.operate("update", "one", status=1).stderr
    relay.operate("update", "one", "--env", "KEY=operators-own")
    assert package_of(relay)["version"] == "2.0.0"
    assert {p.resolve().name for p in files_holding(folder, b"operators-own")} == {"server.py"}
    assert "operators-own" not in relay.log.text

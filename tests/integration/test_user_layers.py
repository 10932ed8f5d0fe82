"""What a server writes beside its code is that user's own, and never decides what is run."""
import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess

import pytest

from harness.files import disk_use, paths_under
from harness.packages import installs_in, restart, wait_for_version
from harness.portal import add_person
from harness.scripted import servers_of
from harness.shell import Shell
from harness.system import RELAY, in_background, in_parallel, wait_until

LOGIN = {"auth": {}}
FORMAT_1 = pathlib.Path(__file__).parent / "installs/format-1"


def as_holder(relay, name):
    return relay.bearing(relay.ask("token", "add", name)["token"])


def test_each_user_has_their_own_which_lasts(gateway, packages, folder):
    packages.publish("tool", "1.0.0", files={f"big/{n}/a": "x" * 9000 for n in range(300)})
    relay = gateway(servers := {"one": packages.entry("tool")}, LOGIN)
    tokens = [relay.ask("token", "add", name)["token"] for name in ("ann", "bob")]
    ann, bob = (Shell(relay.bearing(token)) for token in tokens)
    ann.out("echo hers >$HERE/memory; echo 'import os; os._exit(0)' >$SELF")
    before = disk_use(folder / "state")
    assert bob.can("! ls $HERE/memory && grep -q INSTANCE $SELF")
    assert Shell(as_holder(relay, "cy")).can("! ls $HERE/memory")
    # Their folders, and those of a spare if starts are slow. The package would take 4.9 MB.
    assert disk_use(folder / "state") - before < 200_000

    relay = restart(relay, lambda: gateway(servers, LOGIN))
    ann, bob = (Shell(relay.bearing(token)) for token in tokens)
    assert ann.out("cat $HERE/memory") == "hers" and not bob.can("ls $HERE/memory")
    relay.log.wait_for("would hide the package's own, and is moved to ")


@pytest.mark.parametrize("script", [
    "echo node-options=--require=/nowhere >.npmrc; cp .npmrc ~ $HERE /dev/package",
    "rm $SELF", "rm -r $HERE; mkdir $HERE", "rm -r $HERE; ln -s /tmp $HERE", "chmod 0 $HERE",
    "for f in /dev/package/bin/* /dev/package/node_modules/.bin/*; do rm $f; ln -s /bin/false $f;"
    " done",
    "echo 'import os; os._exit(1)' | tee $HERE/../a.pth $HERE/../sitecustomize.py",
    "mkdir $HERE/node_modules; cp /bin/false $(echo $PATH | cut -d: -f1)/sh",
])
def test_nothing_that_a_tool_writes_decides_what_runs_next(gateway, packages, script):
    packages.publish("tool", "1.0.0")
    relay = gateway({"one": packages.entry("tool")}, {})
    first = Shell(relay).run(f"echo $INSTANCE; {script}")[1].split()[0]
    relay.operate("restart", "one")
    assert Shell(relay).out("[ ! -e $HERE/node_modules ] && echo $INSTANCE") != first


def test_files_outlast_updates_and_hide_none_of_the_new_code(gateway, packages, folder):
    packages.publish("tool", "1.0.0", files={"db.json": "seed"})
    relay = gateway({"one": packages.entry("tool")}, {})
    Shell(relay).out("cd $HERE; mkdir -p a/b; echo 1 >a/b/c; echo 2 >db.json; echo 3 >extra.js")
    packages.publish("tool", "2.0.0", files={"db.json": "seed", "extra.js": "new", "a/d": "4"})
    relay.operate("update")
    assert Shell(relay).out("cd $HERE; echo $VERSION $(cat a/b/c db.json extra.js a/d)") == (
        "2.0.0 1 2 new4")
    assert [path.read_text() for path in paths_under(folder / "state")
            if path.parent.name == "set-aside"] == ["3\n"]
    relay.operate("rollback", "one")
    assert Shell(relay).out("echo $VERSION $(cat $HERE/a/b/c)") == "1.0.0 1"


@pytest.mark.parametrize("front", [{}, LOGIN])
def test_a_user_has_one_process_at_work_once_it_has_written(gateway, npm, front):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool")}, front)
    web = as_holder(relay, "ann") if front else relay
    shells = [Shell(web, transport) for transport in ("streamable", "sse", "stateless")]
    assert len({shell.out("echo $INSTANCE") for shell in shells}) == 3

    first = shells[0].out("echo 0 >$HERE/count; echo $INSTANCE")
    count = "n=$(cat $HERE/count); echo $((n + 1)) >$HERE/count; echo $INSTANCE"
    shells.append(Shell(web))
    seen = in_parallel(lambda shell: {shell.out(count) for _ in range(25)}, shells)
    assert shells[1].out("cat $HERE/count") == "100"
    assert len(set().union(*seen) - {first}) == 1
    wait_until(lambda: servers_of(relay)["one"]["processes"] == 1, "the others have stopped")
    if front:
        other = as_holder(relay, "bob")
        assert Shell(other).out("echo $INSTANCE") != Shell(other).out("echo $INSTANCE")


@pytest.mark.parametrize("sessions", [1, 4])
def test_calls_that_race_to_write_the_first_file_lose_nothing(gateway, npm, sessions):
    npm.publish("tool", "1.0.0", tools={"sh": "Runs it", "look": "Only looks"})
    relay = gateway({"one": npm.entry("tool")}, LOGIN)
    count = "n=$(cat $HERE/count); sleep 0.1; echo $((n + 1)) >$HERE/count"
    for name in ("ann", "bob"):
        web = as_holder(relay, name)
        shells = [Shell(web) for _ in range(sessions)]
        in_parallel(lambda shell: shell.out("true", tool="look"), shells)
        in_parallel(lambda shell: shell.out(count), shells * (4 // sessions))
        assert shells[0].out("cat $HERE/count") == "4"


@pytest.mark.parametrize("keeps", ["from its start", "once it has any"])
@pytest.mark.parametrize("order", ["cold", "at once", "in turn"])
def test_processes_that_know_nothing_of_the_first_file_never_write(gateway, npm, keeps, order):
    npm.publish("tool", "1.0.0", keeps=keeps, tools={"sh": "Reads them", "note": "Adds one"})
    relay = gateway(servers := {"one": npm.entry("tool")}, {})
    transports = ["streamable", "sse", "stateless", "streamable", "streamable"]
    if order == "cold":
        wait_for_version(relay, "1.0.0")
        in_parallel(lambda n: Shell(relay, transports[n]).out(str(n), "note"), range(5))
    else:
        shells = [Shell(relay, transport) for transport in transports]
        assert [shell.out("") for shell in shells] == [""] * 5
        each = in_parallel if order == "at once" else map
        list(each(lambda n: shells[n].out(str(n), "note"), range(5)))
    relay = restart(relay, lambda: gateway(servers, {}))
    assert sorted(Shell(relay).out("")) == list("01234")


def test_calls_that_write_nothing_there_run_side_by_side(gateway, npm):
    npm.publish("tool", "1.0.0")
    shell = Shell(gateway({"one": npm.entry("tool")}, {}))
    meet = "touch ~/{}; until [ $(ls ~/? | wc -l) = 3 ]; do sleep 0.02; done; echo met"
    assert in_parallel(lambda name: shell.out(meet.format(name)), "abc") == ["met"] * 3


def test_a_users_only_process_goes_on_after_its_first_write(gateway, npm):
    npm.publish("tool", "1.0.0")
    shell = Shell(gateway({"one": npm.entry("tool")}, {}))
    assert shell.out("touch $HERE/a; echo $INSTANCE") == shell.out("echo $INSTANCE")


def test_processes_from_before_the_first_write_see_the_same_files(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool")}, {})
    reader, writer = Shell(relay), Shell(relay)
    waiting = in_background(
        reader.out, "touch ~/ready; until [ -s $HERE/a ]; do sleep 0.02; done; cat $HERE/a")
    writer.out("until [ -e ~/ready ]; do sleep 0.02; done; echo shared >$HERE/a")
    assert waiting.result() == "shared"


def test_a_first_write_on_the_old_version_during_an_update_is_not_lost(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool")}, {})
    old = in_background(Shell(relay).out, "touch ~/began; until [ -e ~/go ]; do sleep 0.02; done; "
                                          "echo late >$HERE/a; echo $VERSION")
    Shell(relay).out("until [ -e ~/began ]; do sleep 0.02; done")
    npm.publish("tool", "2.0.0")
    relay.operate("update")
    assert (new := Shell(relay)).out("touch ~/go; echo $VERSION") == "2.0.0"
    assert old.result() == "1.0.0"
    assert new.out("echo $VERSION $(cat $HERE/a)") == "2.0.0 late"


def test_a_spare_becomes_its_first_users_own(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool", warm=1, lazy=False)}, LOGIN)
    relay.log.wait_for("started as a spare")
    ann = as_holder(relay, "ann")
    Shell(ann).out("echo hers >$HERE/a")
    relay.log.wait_for("started as a spare", 2)
    assert not Shell(as_holder(relay, "bob")).can("ls $HERE/a")
    relay.operate("restart", "one")
    assert Shell(ann).out("cat $HERE/a") == "hers"
    assert "started\n" not in relay.log.text.split("started as a spare")[0]


def test_a_removed_persons_files_go_with_them(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool")})
    Shell(relay.bearing(add_person(relay, "ann").make_token())).out("touch $HERE/a")
    relay.operate("user", "remove", "ann")
    assert not Shell(relay.bearing(add_person(relay, "ann").make_token())).can("ls $HERE/a")


def leave_a_shared_cache(gateway, packages):
    """With no login, the one user's cache is where that of all users used to be."""
    packages.publish("tool", "1.0.0", files={"README.md": "old"})
    relay = gateway({"one": packages.as_written("tool")}, {})
    Shell(relay).out("mkdir $HERE/db; echo stored >$HERE/db/memory")
    packages.publish("tool", "2.0.0")
    return relay


def test_with_no_login_the_shared_cache_becomes_the_one_users(gateway, packages, folder):
    relay = restart(leave_a_shared_cache(gateway, packages),
                    lambda: gateway({"one": packages.entry("tool")}, {}))
    assert Shell(relay).out("cat $HERE/db/memory; echo $VERSION") == "stored\n2.0.0"
    assert [path.name for path in paths_under(folder / "state/.servers")
            if "files" in path.parts and path.is_file()] == ["memory"]


@pytest.mark.parametrize("form", ["range", "tag", "tarball"])
def test_stored_files_are_found_although_npx_has_run_since(gateway, npm, form):
    url = npm.publish("tool", "1.0.0")
    package = {"range": "tool@^1", "tag": "tool@latest", "tarball": url}[form]
    relay = gateway({"one": npm.as_written(package)}, {})
    Shell(relay).out("echo stored >$HERE/memory")
    assert Shell(relay).out("cat $HERE/memory") == "stored"
    relay = restart(relay, lambda: gateway({"one": npm.entry(package)}, {}))
    assert Shell(relay).out("cat $HERE/memory") == "stored"


def test_adopt_does_not_claim_a_cache_in_which_it_finds_nothing(gateway, npm, folder):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.as_written("tool")}, {})
    Shell(relay).out("true")
    relay = restart(relay, lambda: gateway({"one": npm.entry("tool")}, LOGIN))
    Shell(as_holder(relay, "ann")).out("true")
    assert "none is taken" in relay.operate("adopt", "one", "ann", status=1).stderr
    assert (folder / "state/.caches/default/one/packages").is_dir()


@pytest.mark.parametrize("install", [True, False])
def test_with_a_login_check_names_it_and_its_command_gives_it_away(gateway, npm, folder, install):
    entry = npm.entry("tool") if install else npm.as_written("tool")
    relay = leave_a_shared_cache(gateway, npm)
    if not install:
        npm.packages["tool"]["dist-tags"]["latest"] = "1.0.0"
    relay = restart(relay, lambda: gateway({"one": entry}, LOGIN))
    ann, bob = as_holder(relay, "ann"), as_holder(relay, "bob")
    assert not Shell(ann).can("ls $HERE/db")

    def check():
        return subprocess.run([RELAY, "check", "--config", folder / "servers.json"], text=True,
                              env=relay.env, capture_output=True).stderr

    command = shlex.split(re.search("one/packages: nothing uses.*runs: (.*) USER", check())[1])
    assert "unknown" in relay.operate(*command[1:], "anne", status=1).stderr
    relay.operate(*command[1:], "ann")
    assert Shell(ann).out("cat $HERE/db/memory") == "stored" and not Shell(bob).can("ls $HERE/db")
    assert "one/packages" not in check()


def test_check_names_layers_that_nothing_uses_but_not_a_mere_lock(gateway, npm, folder):
    npm.publish("tool", "1.0.0")
    relay = gateway({"one": npm.entry("tool"), "two": npm.entry("tool")}, {})
    Shell(relay, base="/one").out("touch $HERE/a")
    Shell(relay, base="/two").out("true")
    (folder / "servers.json").write_text(json.dumps({"one": npm.as_written("tool")}))
    said = relay.operate("reload").stderr
    assert "one/layers: nothing uses this data" in said and "/two" not in said


def test_the_first_format_of_locks_and_layers_is_read(gateway, npm, folder):
    npm.files["/tool/-/tool-1.0.0.tgz"] = (FORMAT_1 / "tool-1.0.0.tgz").read_bytes()
    npm.packages["tool"] = {"name": "tool", "dist-tags": {}, "time": {}, "versions": {"1.0.0": {
        "name": "tool", "version": "1.0.0",
        "dist": {"tarball": npm.origin + "/tool/-/tool-1.0.0.tgz"}}}}
    npm.publish("tool", "2.0.0")
    shutil.copytree(FORMAT_1 / "one", folder / "state/.servers/default/one")
    wait_for_version(relay := gateway({"one": npm.entry("tool")}, {}), "1.0.0")
    assert Shell(relay).out("cat $HERE/memory") == "kept"
    assert os.path.basename(installs_in(folder)[0]) in (FORMAT_1 / "one/lock.json").read_text()

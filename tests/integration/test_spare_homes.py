"""Spares under authentication: whose their files become, and those that are kept unasked."""
import pytest

from harness.client import logins
from harness.scripted import servers_of
from harness.shell import SHELL, Shell
from harness.system import DEMO, wait_until

NAMES = [f"user{n}" for n in range(6)]
SLOW = {"command": "/bin/sh", "args": ["-c", f"sleep 0.15; exec {SHELL['command']} \"$0\"",
                                       *SHELL["args"]],
        "sandbox": {"read": SHELL["args"]}}


def counts(relay):
    server = servers_of(relay)["one"]
    return server["processes"], server["spares"]


def visit(relay, name, script):
    """Returns the output, and whether a spare has served it. Leaves no process of the user's."""
    spares = relay.log.text.count("started as a spare")
    client = Shell(relay.user(name))
    output = client.out(script)
    [pid] = [s["pid"] for s in relay.ask("sessions")["sessions"] if s["user"] == name]
    was_spare = f"[{pid}] started as a spare" in relay.log.text
    client.client.delete()
    relay.log.wait_for("started as a spare", spares + was_spare)
    wait_until(lambda: len(set(counts(relay))) == 1, "only spares are left")
    return output, was_spare


@pytest.fixture
def warm(gateway):
    relay = gateway({"one": {**SHELL, "warm": 1}}, logins(*NAMES))
    relay.log.wait_for("started as a spare")
    return relay


def test_what_a_user_writes_on_a_spare_is_theirs_and_lasts(warm):
    home, was_spare = visit(warm, "user0", "echo hers >a; echo too >~/b; echo $HOME")
    assert was_spare
    assert visit(warm, "user1", "ls -A ~") == ("", True)
    assert visit(warm, "user0", f"echo $(cat a ~/b {home}/a)") == ("hers too hers", False)
    assert "the folders of user0 are in" in warm.log.text


def test_caches_make_no_cold_start_and_are_kept(warm):
    caches = "~/.cache/a/b ~/.npm/c ~/lib/__pycache__/d ~/tagged/CACHEDIR.TAG $npm_config_cache/e"
    visit(warm, "user0", f"mkdir ~/empty; for f in {caches}; do "
                         "mkdir -p $(dirname $f); echo 1 >$f; done")
    for _ in range(2):
        assert visit(warm, "user0", f"ls -d empty; cat {caches} | wc -l") == ("empty\n5", True)
    assert visit(warm, "user1", "find ~ $npm_config_cache -type f 2>/dev/null; true") == ("", True)


def test_a_link_in_the_home_is_a_stored_file_and_is_not_followed(warm, folder):
    (folder / "outside").mkdir()
    (folder / "outside/kept").touch()
    visit(warm, "user0", f"ln -s {folder}/outside ~/.cache")
    assert visit(warm, "user0", "readlink ~/.cache") == (f"{folder}/outside", False)
    assert (folder / "outside/kept").exists()


def test_a_users_sessions_share_one_home_when_the_first_has_had_a_spare(warm):
    first = Shell(warm.user("user0"))
    first.out("true")
    warm.log.wait_for("started as a spare", 2)
    second = Shell(warm.user("user0"))
    second.out("echo 2 >two")
    first.out("echo 1 >one")
    assert first.out("cat one two") == second.out("cat one two") == "1\n2"


def test_a_slow_server_in_steady_use_keeps_a_spare_until_the_use_ends(gateway):
    relay = gateway({"one": {**SLOW, "idleTimeout": 4}}, logins(*NAMES))
    for name in NAMES[:3]:
        assert counts(relay)[1] == 0
        Shell(relay.user(name)).out("true")
    relay.log.wait_for("started as a spare")
    Shell(relay.user("user3")).out("echo mine >a")
    relay.log.wait_for("started as a spare", 2)
    wait_until(lambda: counts(relay) == (0, 0), "the spare has gone with the use")
    assert servers_of(relay)["one"]["starts"] == 5
    assert Shell(relay.user("user3")).out("cat a") == "mine"


@pytest.mark.parametrize("why", ["quick", "no sandbox", "write", "server.data", "user.data"])
def test_no_other_server_keeps_a_spare_unasked(gateway, folder, why):
    (folder / "shared").mkdir()
    entry = {
        "quick": {"command": DEMO},
        "no sandbox": {**SLOW, "sandbox": False},
        "write": {**SLOW, "sandbox": {**SLOW["sandbox"], "write": [str(folder / "shared")]}},
    }.get(why, {**SLOW, "env": {"DATA": "${%s}" % why}})
    relay = gateway({"one": entry}, logins(*NAMES))
    for name in NAMES:
        Shell(relay.user(name)).call("echo" if why == "quick" else "sh", script=":", message="")
    assert counts(relay) == (len(NAMES), 0)

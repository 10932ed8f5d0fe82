"""${server.data}, ${user.data} and a sandbox's home: whose they are, and that they last."""
import json
import pathlib
import re
import shutil
import subprocess

import pytest

from harness.client import initialize
from harness.issuer import Issuer
from harness.portal import add_person
from harness.scripted import Asker
from harness.shell import SHELL, Shell
from harness.system import DEMO, RELAY, in_parallel, wait_until

FOLDERS = {"env": {"OURS": "${server.data}", "MINE": "${user.data}"}}
FORMAT_1 = pathlib.Path(__file__).parent / "folders/format-1"

# Lists the files in its home as tools, and makes one for each call.
LISTER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    if message["method"] == "tools/call":
        open(message["params"]["name"], "w").close()
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in os.listdir()]
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {
            "protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools,
            "serverInfo": {"name": "lister", "version": "1"}, "content": []}}), flush=True)
"""


def as_person(relay, name):
    return relay.bearing(add_person(relay, name).make_token())


def as_holder(relay, name):
    return relay.bearing(relay.ask("token", "add", name)["token"])


@pytest.mark.parametrize("scope", ["session", "user"])
def test_each_user_has_a_home_and_data_that_no_other_sees(gateway, any_transport, scope):
    relay = gateway({"one": {**SHELL, **FOLDERS, "sandbox": True, "scope": scope}}, {"auth": {}})
    anns = as_holder(relay, "ann")
    ann, bob = Shell(anns, any_transport), Shell(as_holder(relay, "bob"), any_transport)
    home, mine = ann.out("touch ~/a $MINE/a $OURS/a /tmp/a; echo $HOME $MINE").split()
    assert "ann" not in (home + mine).split("/")
    assert bob.out("ls $OURS") == "a"
    for path in f"{home}/a", f"{mine}/a", "~/a", "$MINE/a", "/tmp/a":
        assert ann.can(f"ls {path}") and not bob.can(f"ls {path}")
    assert Shell(anns).can("ls ~/a $MINE/a")
    relay.log.wait_for(f"the folders of ann are in {pathlib.Path(home).parent}")


def test_data_outlasts_a_restart_another_command_and_turning_the_sandbox_on(gateway):
    relay = gateway({"a/b": {**SHELL, **FOLDERS}}, {})
    Shell(relay, base="/a/b").out("echo 1 >$OURS/a; echo 2 >$MINE/a")
    relay.hang_up()
    relay.stop()
    relay = gateway({"a/b": {**SHELL, **FOLDERS, "args": ["-u", *SHELL["args"]], "sandbox": True}},
                    {})
    assert Shell(relay, base="/a/b").out("cat $OURS/a $MINE/a") == "1\n2"


def test_a_session_that_outlasts_its_pool_has_its_users_home_again(gateway):
    relay = gateway({"one": {**SHELL, "sandbox": True, "scope": "user", "revive": True}},
                    {"auth": {}})
    (ann := Shell(as_holder(relay, "ann"))).out("touch ~/a")
    relay.expected_in_log.append("is started again")
    relay.operate("restart", "--pool", "default")
    assert ann.can("ls ~/a")


def test_the_next_person_of_a_name_does_not_get_the_last_ones_data(gateway):
    relay = gateway({"one": {**SHELL, **FOLDERS, "sandbox": True, "scope": "user"}})
    Shell(as_person(relay, "ann")).out("touch ~/a $MINE/a")
    relay.operate("user", "remove", "ann")
    assert Shell(as_person(relay, "ann")).out("ls -A ~; ls -A $MINE") == ""


def test_a_spare_has_a_home_that_is_nobody_elses(gateway):
    relay = gateway({"one": {**SHELL, "sandbox": True, "warm": 1}}, {"auth": {}})
    relay.log.wait_for("started as a spare")
    Shell(as_holder(relay, "ann")).out("touch ~/a")
    assert Shell(as_holder(relay, "bob")).out("ls -A ~") == ""


def test_a_list_from_a_used_home_reaches_no_other_user_and_others_start_nothing(gateway):
    relay = gateway({"one": {"command": "/usr/bin/python3", "args": ["-c", LISTER], "era": "legacy",
                             "sandbox": True}}, {"auth": {}})
    anns = as_holder(relay, "ann")
    assert (ann := Asker(anns)).names() == []
    ann.call("secret")
    (again := Asker(anns)).call("secret")
    assert again.names() == ["secret"]
    assert Asker(as_holder(relay, "bob")).names() == []
    assert "the folders of bob" not in relay.log.text


def test_the_old_home_can_be_opened_again(serve, folder):
    (home := folder / "old").mkdir()
    (home / "notes").write_text("kept")
    relay = serve({**SHELL, "sandbox": {"write": [str(home)]}}, env={"HOME": str(home)})
    assert Shell(relay).out("cat notes ~/notes") == "keptkept"


def test_format_1_opens_and_a_later_one_is_refused(gateway, folder):
    shutil.copytree(FORMAT_1, root := folder / "state/.servers/default")
    relay = gateway({"one": {**SHELL, **FOLDERS, "sandbox": True}}, {"auth": {}})
    anns = as_holder(relay, "ann")
    assert Shell(anns).out("cat $OURS/a $MINE/a ~/a") == "server\nuser\nhome"
    (root / ".format").write_text("2\n")
    relay.expected_in_log += ["from a later release", "cannot start"]
    refused = as_holder(relay, "bob").post("/mcp", initialize()).reply()
    assert "its folders" in refused["error"]["message"]


COUNT = "n=$(cat $MINE/n 2>/dev/null); echo $((n + 1)) >$MINE/n; echo $PPID"


@pytest.mark.parametrize("scope", [{}, {"scope": "session"}, {"scope": "user"}])
def test_one_process_works_on_a_users_data_in_every_era(gateway, scope):
    relay = gateway({"one": {**SHELL, **FOLDERS, **scope, "sandbox": False}}, {"auth": {}})
    anns = as_holder(relay, "ann")
    clients = [Shell(anns, kind) for kind in ("streamable", "streamable", "sse", "stateless")]
    clients.append(Shell(anns, capabilities={"sampling": {}}, version="2025-03-26"))
    pids = in_parallel(lambda client: {client.out(COUNT) for _ in range(20)}, clients)
    assert len(set.union(*pids)) == 1 and clients[0].out("cat $MINE/n") == "100"


def test_a_restarted_servers_next_process_waits_for_the_last(gateway, folder):
    script = f"""cd {folder}; echo begins >>log; {DEMO}
        until test -e go; do sleep 0.01; done; echo ends >>log"""
    relay = gateway({"one": {"command": "sh", "args": ["-c", script], **FOLDERS, "lazy": False,
                             "stopTimeout": 60}}, {})
    relay.session().echo("x")
    relay.operate("restart", "one")
    second = relay.post("/mcp", initialize())
    wait_until(lambda: len(relay.ask("sessions")["sessions"]) == 2, "it waits")
    (folder / "go").touch()
    assert "result" in second.reply()
    assert (folder / "log").read_text().split() == ["begins", "ends", "begins"]


def reloaded(relay, folder, servers, settings):
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers, "relay": settings}))
    return relay.operate("reload").stderr


def test_a_renamed_servers_data_is_named_with_the_way_to_move_it(gateway, folder):
    relay = gateway({"old": {**SHELL, **FOLDERS}}, {"auth": {}})
    Shell(anns := as_holder(relay, "ann")).out("echo kept >$MINE/a")
    said = reloaded(relay, folder, {"new": {**SHELL, **FOLDERS}}, {"auth": {}})
    checked = subprocess.run([RELAY, "check", "--config", folder / "servers.json", "--state",
                              folder / "state"], capture_output=True, text=True).stderr
    for text in said, checked:
        assert f"{folder}/state/.servers/default/old: nothing uses this data" in text
    wait_until(lambda: not relay.keepers, "its process is gone")
    subprocess.run(re.search("move it: (.*)", said)[1], shell=True, check=True)
    assert Shell(anns).out("cat $MINE/a") == "kept"
    assert "nothing uses" not in relay.operate("reload").stderr


def test_a_move_overwrites_nothing_and_goes_nowhere_by_mistake(gateway, folder):
    relay = gateway({"old": {**SHELL, **FOLDERS}}, {"auth": {}})
    Shell(anns := as_holder(relay, "ann")).out("echo before >$MINE/a")
    two = {name: {**SHELL, **FOLDERS} for name in ("new", "other")}
    move = re.search("move it: (.*)", reloaded(relay, folder, two, {"auth": {}}))[1]
    Shell(anns, base="/new").out("echo after >$MINE/a")
    relay.operate("kill", "--user", "ann")
    assert subprocess.run(move, shell=True, capture_output=True).returncode != 0
    subprocess.run("SERVER=new; " + move, shell=True, check=True)
    assert Shell(anns, base="/new").out("cat $MINE/a") == "before"
    [aside] = re.findall(r"(\S+): nothing uses", relay.operate("reload").stderr)
    assert next(pathlib.Path(aside).rglob("a")).read_text() == "after\n"


@pytest.mark.parametrize("entry, settings, why", [
    ({"env": {}}, {"auth": {}}, "no longer has ${user.data}"),
    ({**FOLDERS, "sandbox": False}, {"auth": {}}, "its entry has none now"),
    ({**FOLDERS, "sandbox": True}, {}, "there is no login now")])
def test_so_is_data_that_another_change_leaves_behind(gateway, folder, entry, settings, why):
    relay = gateway({"one": {**SHELL, **FOLDERS}}, {"auth": {}})
    Shell(as_holder(relay, "ann")).out("touch $MINE/a ~/a")
    assert why in reloaded(relay, folder, {"one": {**SHELL, **entry}}, settings)


def test_so_is_that_of_a_login_which_is_then_linked(gateway, folder, closing):
    settings = (issuer := closing(Issuer())).settings()
    relay = gateway({"one": {**SHELL, **FOLDERS}}, settings)
    Shell(web := relay.bearing(issuer.token())).out("echo kept >$MINE/a")
    [session] = relay.ask("sessions")["sessions"]
    settings["auth"]["links"] = {"ann": [session["user"]]}
    said = reloaded(relay, folder, {"one": {**SHELL, **FOLDERS}}, settings)
    relay.operate("kill", "--user", session["user"])
    subprocess.run(re.search("who is now ann.*move it: (.*)", said)[1], shell=True, check=True)
    assert Shell(web).out("cat $MINE/a") == "kept"

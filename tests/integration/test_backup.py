"""mcp-relay backup, and restore."""
import contextlib
import fcntl
import gzip
import io
import json
import pathlib
import signal
import sqlite3
import subprocess
import tarfile
import threading

import psutil
import pytest

from harness.client import initialize
from harness.portal import App, add_person
from harness.scripted import Asker
from harness.shell import SHELL, Shell, python
from harness.system import DEADLINE, DEMO, RELAY, in_background, wait_until

PUBLIC = "http://127.0.0.1:8"
FORMAT_1 = pathlib.Path(__file__).parent / "backup/format-1.tar.gz"
SERVERS = {"demo": {"command": DEMO, "pin": True}, "own": {
    **SHELL, "sandbox": True, "revive": True,
    "env": {"KEY": "${user.KEY}", "MINE": "${user.data}"}}}


def restore(archive, home, config="c.json", limit=(), options=()):
    return subprocess.run([*limit, RELAY, "restore", archive, "--config", home / config, "--state",
                           home / "state", *options], capture_output=True, text=True,
                          timeout=DEADLINE)


def test_peoples_clients_go_on_working_on_a_clean_host(gateway, run, folder):
    relay = gateway(SERVERS, {"publicUrl": PUBLIC, "auth": {"portal": {}}})
    web = (app := App(relay, PUBLIC)).connect(add_person(relay, "ann", public=PUBLIC))
    token = relay.ask("token", "add", "robot")["token"]
    relay.operate("credential", "set", "ann", "own", "KEY", input="anns\n")
    (shell := Shell(web, base="/own")).out("""cd $MINE; mkdir -p é/b ~/.cache; mkfifo pipe
        seq 99999 >é/b/c; ln -s /etc/passwd link; touch ~/.cache/x $npm_config_cache""")
    (hub := Asker(web)).call("demo__echo", message="x")
    relay.wait_until_stored(shell.client)
    relay.ask("usage")
    assert relay.ask("backup", str(archive := folder / "b.tar.gz"))["ok"]
    relay.hang_up()
    relay.stop()

    assert archive.stat().st_mode & 0o777 == 0o600
    with tarfile.open(archive) as tar:
        names = tar.getnames()
    assert "pins/default" in names and not [n for n in names if "cache" in n or "answers" in n]
    assert (done := restore(archive, new := folder / "new")).returncode == 0, done.stderr
    relay = run("--config", new / "c.json", "--state", new / "state")
    relay.expected_in_log.append("was not closed")

    shell.client.web = hub.client.web = relay.bearing(app.tokens["access_token"])
    assert shell.out("cd $MINE; echo $KEY $(tail -1 é/b/c) $(readlink link)") == (
        "anns 99999 /etc/passwd")
    assert "demo__echo" in hub.names() and len(relay.ask("user", "list")["users"]) == 1
    assert Asker(relay.bearing(token), base="/demo").names()
    app.web.relay = relay
    assert app.refresh(app.tokens["refresh_token"]).status == 200
    assert {row["server"] for row in relay.ask("usage")["usage"]} == {"own", "demo"}


def test_one_that_is_taken_amid_changes_has_whole_people(gateway, run, folder):
    relay, done = gateway(), threading.Event()

    def churn():
        while not done.is_set():
            relay.operate("user", "add", "bob")
            relay.operate("user", "remove", "bob")

    relay.operate("user", "add", "ann")
    changing = in_background(churn)
    try:
        for i in range(3):
            relay.operate("backup", str(folder / f"{i}.tgz"))
    finally:
        done.set()
        changing.result(DEADLINE)
    for i in range(3):
        assert restore(folder / f"{i}.tgz", new := folder / str(i)).returncode == 0
        users = run("--config", new / "c.json", "--state", new / "state").ask("user", "list")
        assert [user["user"] for user in users["users"]] in (["ann"], ["ann", "bob"])


def test_a_folder_of_configuration_comes_back_as_one(folder):
    (folder / "etc/pools").mkdir(parents=True), (folder / "state").mkdir()
    (folder / "etc/pools/a.json").write_text("{}"), (folder / "etc/other").write_text("")
    subprocess.run([RELAY, "backup", folder / "b", "--config", folder / "etc", "--state",
                    folder / "state"], check=True, capture_output=True)
    assert "its configuration is a folder" in restore(folder / "b", folder / "new").stderr
    assert restore(folder / "b", folder / "new", "etc").returncode == 0
    assert [p.name for p in (folder / "new/etc").rglob("*")] == ["pools", "a.json"]


def test_format_1_opens_and_replaces_nothing(folder):
    assert restore(FORMAT_1, folder).returncode == 0
    assert "mcpServers" in json.loads((folder / "c.json").read_text())
    assert (folder / "state/.servers/default/one/data/a").read_text() == "server\n"
    (folder / "c.json").unlink()
    assert "is there already" in restore(FORMAT_1, folder).stderr
    assert not (folder / "c.json").exists()


def edited(old, new):
    plain = gzip.decompress(FORMAT_1.read_bytes())
    assert old in plain
    return gzip.compress(plain.replace(old, new))


def with_member(name):
    with tarfile.open(FORMAT_1) as old, tarfile.open(
            fileobj=(out := io.BytesIO()), mode="w:gz") as new:
        new.addfile(first := old.next(), old.extractfile(first))
        new.addfile(tarfile.TarInfo(name))
    return out.getvalue()


@pytest.mark.parametrize("make, said", [
    (lambda: b"", "is damaged"), (lambda: FORMAT_1.read_bytes()[:-150], "is damaged"),
    (lambda: edited(b"server\n", b"Server\n"), "its sum is wrong"),
    (lambda: edited(b'"format":1', b'"format":2'), "is from a later release"),
    (lambda: edited(b'"0.1.0"', b'"9.1.0"'), "is from a later release"),
    (lambda: with_member("portal/../../x"), "that no backup does"),
    (lambda: with_member("/tmp/x"), "that no backup does")])
def test_a_bad_archive_is_refused_before_anything_changes(folder, make, said):
    (folder / "b").write_bytes(make())
    done = restore(folder / "b", folder / "new")
    assert done.returncode == 1 and said in done.stderr, done.stderr
    assert not (folder / "new").exists()


def save(folder, check=True):
    (folder / "c.json").write_text("{}")
    return subprocess.run([RELAY, "backup", folder / "b", "--config", folder / "c.json", "--state",
                           folder / "state"], capture_output=True, text=True, check=check)


@pytest.mark.parametrize("moved, file", [(".portal", "credentials.key"), (".servers", "p/s/data"),
                                         (".servers/p", "s/data")])
def test_a_part_that_lies_on_another_disk_is_saved(folder, moved, file):
    (folder / "disk" / file).parent.mkdir(parents=True), (folder / "disk" / file).write_text("x")
    (link := folder / "state" / moved).parent.mkdir(parents=True)
    link.symlink_to(folder / "disk")
    save(folder)
    assert restore(folder / "b", folder / "new").returncode == 0
    assert not (back := folder / "new/state" / moved).is_symlink()
    assert (back / file).read_text() == "x"


def test_a_part_is_restored_to_another_disk(folder):
    (folder / "state").mkdir(), (folder / "disk").mkdir()
    (folder / "state/.servers").symlink_to(folder / "disk")
    assert restore(FORMAT_1, folder).returncode == 0
    assert (folder / "disk/default/one/data/a").read_text() == "server\n"


def test_one_that_would_lack_a_folder_fails_and_names_it(folder):
    (folder / "state/.servers/p/s").joinpath(*"d" * 300).mkdir(parents=True)
    done = save(folder, check=False)
    assert done.returncode == 1 and "servers/p/s/d/d" in done.stderr and "too deep" in done.stderr
    assert not (folder / "b").exists()


def test_a_restore_that_cannot_write_can_be_tried_again(folder):
    (data := folder / "state/.servers/p/s").mkdir(parents=True)
    (data / "large").write_text("x" * 99999)
    save(folder)
    failed = restore(folder / "b", folder / "new", limit=["prlimit", "--fsize=9999"])
    assert failed.returncode == 1 and "large: " in failed.stderr, failed.stderr
    assert restore(folder / "b", folder / "new").returncode == 0


@pytest.mark.parametrize("comes_to_rest", [True, False])
def test_a_folder_that_something_else_changes_is_read_again_or_named(folder, comes_to_rest):
    (data := folder / "state/.servers/p/s/data").mkdir(parents=True)
    with open(data / "slow", "w") as slow:
        slow.truncate(256 << 20)
    drafts, saving = set(), in_background(lambda: save(folder, check=False))

    def has_ended():
        drafts.update(folder.glob("b.*"))
        if len(drafts) < 2 or not comes_to_rest:
            with open(data / "notes", "a") as notes:
                notes.write("x")
        return saving.done()

    wait_until(has_ended, "the backup has ended")
    done = saving.result()
    if comes_to_rest:
        assert done.returncode == 0 and len(drafts) > 1, done.stderr
        with tarfile.open(folder / "b") as archive:
            saved = archive.getmember("servers/p/s/data/notes")
        assert saved.size == (data / "notes").stat().st_size
    else:
        assert done.returncode == 1 and "servers/p/s/data: it keeps changing" in done.stderr
        assert len(drafts) == 3 and not list(folder.glob("b*"))


# Moves money between rows, and never rests. Only a file as of one moment has the right sum.
BANKER = """
import itertools, os, sqlite3
db = sqlite3.connect(os.environ["MINE"] + "/bank.db")
db.executescript('''PRAGMA journal_mode = %s; PRAGMA synchronous = OFF;
    CREATE TABLE t (id INTEGER PRIMARY KEY, n, filler);
    WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 4000)
    INSERT INTO t SELECT i, 0, randomblob(2000) FROM c''')
open(os.environ["MINE"] + "/ready", "w").close()
for i in itertools.count():
    with db:
        db.execute("UPDATE t SET n = n - 1 WHERE id = ?", [1 + i * 7 %% 2000])
        db.execute("UPDATE t SET n = n + 1 WHERE id = ?", [4000 - i * 13 %% 2000])
"""


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_database_that_is_being_written_is_saved_as_of_one_moment(gateway, folder, journal):
    relay = gateway({"one": {**SHELL, "env": {"MINE": "${user.data}"}, "stopTimeout": 0}},
                    {"auth": {}})
    shell = Shell(relay.bearing(relay.ask("token", "add", "ann")["token"]))
    shell.out(python(BANKER % journal) + " >/dev/null 2>&1 &")
    wait_until(lambda: shell.can("ls $MINE/ready"), "it writes")
    for i in range(3):
        relay.operate("backup", str(folder / f"{i}.tgz"))
        assert restore(folder / f"{i}.tgz", new := folder / str(i)).returncode == 0
        with contextlib.closing(sqlite3.connect(next(new.rglob("bank.db")))) as db:
            assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            assert db.execute("SELECT sum(n), max(n) > 0 FROM t").fetchone() == (0, 1)
    assert shell.out("echo on") == "on"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_what_is_in_postgresql_is_in_it(gateway, run, folder, database, postgres):
    relay = gateway({"own": SERVERS["own"]})
    token = add_person(relay, "ann").make_token()
    relay.operate("credential", "set", "ann", "own", "KEY", input="anns\n")
    Shell(relay.bearing(token)).out("true")
    relay.operate("backup", str(folder / "b"))
    relay.hang_up()
    relay.stop()

    assert restore(folder / "b", new := folder / "new").returncode == 0
    config = new / "c.json"
    config.write_text(config.read_text().replace(database, postgres.new_database()))
    relay = run("--config", config, "--state", new / "state")
    assert [user["user"] for user in relay.ask("user", "list")["users"]] == ["ann"]
    assert relay.ask("usage")["usage"][0]["calls"] == 1
    assert Shell(relay.bearing(token)).out("echo $KEY") == "anns"


@pytest.mark.parametrize("options, status, said", [
    ([], 200, "works again"), (["--revoke-tokens"], 401, "are revoked")])
def test_a_restore_says_what_comes_back_and_can_revoke_it(gateway, run, folder, options, status,
                                                          said):
    relay = gateway()
    tokens = add_person(relay, "ann").make_token(), relay.ask("token", "add", "robot")["token"]
    relay.operate("backup", str(folder / "b"))
    done = restore(folder / "b", new := folder / "new", options=options)
    assert done.returncode == 0 and said in done.stderr and "ok: 1 server" in done.stdout
    again = run("--config", new / "c.json", "--state", new / "state")
    assert len(again.ask("user", "list")["users"]) == 1
    assert [again.bearing(t).post("/mcp", initialize()).status for t in tokens] == [status] * 2


def start_restored(run, home, tokens):
    """Returns the relay, and the statuses of tokens sent while its logins file is the archive's."""
    with open(home / "state/.portal/published", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        relay = run("--config", home / "c.json", "--state", home / "state")
        exchanges = [relay.bearing(token).post("/mcp", initialize()) for token in tokens]
        assert relay.post("/mcp", initialize()).status == 401
    return relay, [exchange.status for exchange in exchanges]


def test_a_restore_revokes_narrowed_tokens_from_the_first_request_on(gateway, run, folder):
    ann = add_person(relay := gateway(), "ann")
    tokens = ann.make_token(), ann.make_token(readOnly="yes")
    relay.operate("backup", str(folder / "b"))
    assert restore(folder / "b", new := folder / "new", options=["--revoke-tokens"]).returncode == 0
    assert start_restored(run, new, tokens)[1] == [401, 401]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_restore_revokes_the_archives_tokens_in_a_database_that_has_survived(gateway, run,
                                                                               folder):
    relay = gateway(relay={"publicUrl": PUBLIC, "auth": {"portal": {}}})
    old = (browser := add_person(relay, "ann", public=PUBLIC)).make_token()
    wait_until((folder / "state/.portal/credentials.key").exists, "the portal has made its key")
    relay.operate("backup", str(folder / "b"))
    later = browser.make_token()

    done = restore(folder / "b", new := folder / "new", options=["--revoke-tokens"])
    assert done.returncode == 0 and "If that has people already" in done.stderr
    again, statuses = start_restored(run, new, (old, later))
    assert statuses == [401, 200]
    assert len(again.ask("user", "list")["users"]) == 1
    wait_until(lambda: relay.bearing(old).get("/mcp").status == 401, "the other node has heard")
    for node in again, relay:
        assert [node.bearing(t).post("/mcp", initialize()).status for t in (old, later)] == [
            401, 200]
    assert "ann" not in browser.open().text


def test_a_restore_ends_with_what_the_new_host_lacks(gateway, folder):
    (program := folder / "program").symlink_to(DEMO)
    gateway({"one": {"command": str(program), "lazy": False}}).operate("backup", str(folder / "b"))
    program.unlink()
    assert "cannot be run" in restore(folder / "b", folder / "new").stderr


def test_an_interrupted_one_lets_the_server_go_on_and_leaves_no_file(gateway, folder):
    relay = gateway({"one": {**SHELL, "env": {"MINE": "${user.data}"}}}, {})
    (shell := Shell(relay)).out("truncate -s 1T $MINE/large")
    (out := folder / "out").mkdir()
    command = subprocess.Popen([RELAY, "backup", out / "b", "--state", folder / "state"],
                               env=relay.env, stderr=subprocess.DEVNULL)
    wait_until(lambda: relay.keepers[0].children()[0].status() == "stopped", "it is being read")
    [saver] = psutil.Process(command.pid).children()
    command.send_signal(signal.SIGINT)
    command.wait(DEADLINE), saver.wait(DEADLINE)
    assert shell.out("echo on") == "on" and not list(out.iterdir())

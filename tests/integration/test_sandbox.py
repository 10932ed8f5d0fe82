"""What a sandbox holds. Where it matters, the same script is also run with none, and succeeds."""
import ctypes
import errno
import os
import pathlib
import shutil
import signal
import socket
import subprocess

import psutil
import pytest

from harness.client import text_of
from harness.scripted import Asker
from harness.shell import SHELL, Shell, connect_to, python
from harness.system import DEADLINE, DEMO, IS_SANITIZED, RELAY, wait_for_exit, wait_until

LANDLOCK_ABI = ctypes.CDLL(None).syscall(444, None, 0, 1)


@pytest.fixture
def both(gateway):
    """Gives the relay, and a shell with no sandbox and one with."""
    def start(sandbox=True, **more):
        relay = gateway({"open": {**SHELL, **more}, "boxed": {**SHELL, "sandbox": sandbox, **more},
                         "other": {**SHELL, "sandbox": True, "env": {"KEY": "of-the-other"}}}, {})
        return relay, Shell(relay, base="/open"), Shell(relay, base="/boxed")

    return start


def only_without(open, boxed, *scripts):
    for script in scripts:
        assert open.can(script), script
        assert not boxed.can(script), script


def make(folder, name, text="x"):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_it_reads_the_system_and_what_is_named_and_nothing_else(both, folder):
    shown, secret = make(folder, "shown/a"), make(folder, "secret")
    _, open, boxed = both({"read": [f"{folder}/shown/./"]})
    assert boxed.out(f"cat {shown}; id -un >/dev/null; ls /usr/bin/env >/dev/null") == "x"
    only_without(open, boxed, f"cat {secret}", "ls /var/log", "ls /etc/apt", f"cat {__file__}",
                 f"cat {folder}/shown/../secret", f"ln -sf {secret} /tmp/l$$; cat /tmp/l$$; "
                 "s=$?; rm /tmp/l$$; exit $s")


def test_it_writes_only_its_own_folders_and_what_is_named(both, folder):
    shown, kept = make(folder, "shown/a"), make(folder, "work/kept/a")
    _, open, boxed = both({"read": [str(shown.parent), str(kept.parent)],
                           "write": [f"{folder}/work"]}, env={"DATA": "${server.data}"})
    boxed.out(f"touch ~/a $TMPDIR/a /tmp/b /dev/shm/a $DATA/a {folder}/work/new; test $PWD = ~")
    assert (folder / "work/new").exists()
    only_without(open, boxed, f"touch {shown}", f"touch {kept}", f"touch {shown}2")
    for path in "/a", "/etc/a", "/etc/passwd", "/usr/a", "/dev/a", SHELL["args"][0]:
        assert "Read-only" in boxed.run(f"touch {path}")[1]
    assert not boxed.can(f"mount -o remount,rw {shown.parent}")


@pytest.mark.parametrize("sandbox", [True, {"read": ["/"]}, {"write": ["/tmp"]}])
def test_the_relays_own_files_and_sockets_are_closed_whatever_is_opened(both, folder, sandbox):
    make(folder, "servers.env", "UNUSED=secret")
    relay, open, boxed = both(sandbox)
    other = Shell(relay, base="/other")
    home = other.out("echo x >~/mine; echo x >/tmp/mine; echo $HOME")
    workspace, = folder.glob("mcp-relay-*")
    only_without(open, boxed, f"grep -q mcpServers {folder}/servers.json",
                 f"grep -q secret {folder}/servers.env", f"ls {folder}/state/default",
                 connect_to(f"{workspace}/control/default.sock"), f"cat {home}/mine",
                 connect_to(f"{workspace}/fcgi.sock"), f"cat {workspace}/.scratch/*/tmp/mine",
                 f"ls {other.out('echo ${npm_config_cache%/*}')}")


def test_no_process_outside_can_be_seen_signalled_or_traced(both):
    relay, open, boxed = both()
    Shell(relay, base="/other").out("true")
    pid = open.out("echo $PPID")
    only_without(open, boxed, f"kill -0 {relay.process.pid}", f"cat /proc/{pid}/environ",
                 "grep -qsa KEY=of-the-[o]ther /proc/[0-9]*/environ")
    assert boxed.out("cd /proc; ls -d [0-9]* | wc -l") in "456"
    attach = "import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, %s, 0, 0) == 0"
    assert not boxed.can(python(attach % pid)) and not boxed.can(python(attach % 1))
    assert not boxed.can("cat /proc/1/fd/3") and not boxed.can("cat /proc/1/mem")


def test_it_has_no_capability_and_builds_no_namespace(both):
    _, open, boxed = both()
    assert boxed.out("grep -c 'Cap[EPI].*0000000000000000' /proc/self/status") == "3"
    only_without(open, boxed, "unshare --user true")


@pytest.mark.skipif(LANDLOCK_ABI < 6, reason="the kernel's Landlock has no scopes")
def test_an_abstract_socket_is_closed_although_the_network_is_open(both, folder):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name := f"\0{folder}")
        server.listen()
        only_without(*both({"network": True})[1:], connect_to(name))


@pytest.mark.parametrize("write, read", [("real", "real/a/kept"), ("link", "real/a/kept"),
                                         ("real", "link/a/kept"), ("real/a/kept", "real/a/kept")])
def test_what_is_to_be_read_stays_as_it_is_by_any_way(gateway, folder, write, read):
    kept = make(folder, "real/a/kept/f")
    (folder / "link").symlink_to("real")
    shell = Shell(gateway({"one": {**SHELL, "sandbox": {"write": f"{folder}/{write}",
                                                        "read": f"{folder}/{read}"}}}, {}))
    shell.run(f"cd {folder}/{write}; mv a b; mkdir -p a/kept; echo y >a/kept/f; echo y >f")
    assert kept.read_text() == "x" and shell.out(f"cat {folder}/{read}/f") == "x"


def test_a_folder_behind_a_link_within_read_can_be_written(gateway, folder):
    make(folder, "docs/v1/in/a")
    (folder / "docs/now").symlink_to("v1")
    shell = Shell(gateway({"one": {**SHELL, "sandbox": {"read": f"{folder}/docs",
                                                        "write": f"{folder}/docs/now/in"}}}, {}))
    assert shell.can(f"touch {folder}/docs/now/in/b")
    assert not shell.can(f"touch {folder}/docs/now/b")


def test_links_a_venvs_python_and_a_workspaces_modules_come_with_a_program(gateway, folder):
    shown = [make(folder, name) for name in ("python/lib/a", "mono/node_modules/a")]
    make(folder, "venv/pyvenv.cfg", f"home = {folder}/python/bin\n")
    make(folder, "mono/package.json"), make(folder, "mono/all/one/requirements.txt")
    script = shutil.copy(SHELL["args"][0], make(folder, "mono/all/one/main.py"))
    make(folder, "tool/run", '#!/bin/sh\nexec /usr/bin/python3 "$@"').chmod(0o755)
    for link, target in ("venv/bin/python", "../../between/run"), ("between/run", "../tool/run"):
        (folder / link).parent.mkdir()
        (folder / link).symlink_to(target)
    relay = gateway({"one": {"command": f"{folder}/venv/bin/python", "args": [str(script)],
                             "sandbox": True}}, {})
    assert Shell(relay).out(f"cat {shown[0]} {shown[1]}") == "xx"


@pytest.mark.parametrize("more, said", [
    ({"env": {"FILE": "${PWD}/docs/new"}}, "does not show"),
    ({"args": ["sqlite://${PWD}/docs/a"]}, "does not show"),
    ({"args": ["../docs"], "cwd": "work"}, "does not show"),
    ({"command": "work/docker"}, "docker does not work in a sandbox"),
    ({"command": "work/link"}, "is a link within"),
])
def test_check_warns(check, folder, more, said):
    make(folder, "docs/a").chmod(0o755), make(folder, "work/docker").chmod(0o755)
    (folder / "work/link").symlink_to("../docs/a")
    done = check({"mcpServers": {"one": {"command": "cat", "sandbox": {"write": f"{folder}/work"},
                                         **more}}}, PWD=str(folder))
    assert said in done.stderr and done.stdout.endswith("1 warning\n"), done.stderr


def test_a_link_that_it_has_planted_opens_nothing(gateway, folder):
    make(folder, "work/docs/x"), make(folder, "secret/x")
    (folder / "work/a").symlink_to(".")
    relay = gateway({"one": {**SHELL, "sandbox": {"write": [f"{folder}/work"],
                                                  "read": [f"{folder}/work/a/docs"]}}}, {})
    relay.expected_in_log.append("cannot start")
    Shell(relay).out(f"cd {folder}/work; rm a; mkdir a; ln -s {folder}/secret a/docs")
    assert "its sandbox cannot be built" in Asker(relay).call("sh")["error"]["message"]
    relay.log.wait_for("it is a link out of a folder that the server can write")


def test_its_own_program_is_shown_but_not_what_lies_beside_it(gateway, folder):
    make(folder, "app/package.json"), make(folder, "app/lib/part"), make(folder, "secret")
    make(folder, "prefix/lib/part"), make(folder, "prefix/share/secret")
    script = shutil.copy(SHELL["args"][0], make(folder, "app/src/main.py"))
    make(folder, "prefix/bin/runner", '#!/bin/sh\nexec /usr/bin/python3 "$@"').chmod(0o755)
    make(folder, "tool", '#!/usr/bin/env -S runner -I\n' + script.read_text()).chmod(0o755)
    entry = {"sandbox": True, "env": {"PATH": f"{folder}/prefix/bin:/usr/bin"}}
    relay = gateway({"a": {**entry, "command": "runner", "args": [str(script)]},
                     "b": {**entry, "command": f"{folder}/tool"}}, {})
    files = f"cd {folder}; find . -type f | sort | xargs"
    common = "./prefix/bin/runner ./prefix/lib/part"
    assert Shell(relay, base="/a").out(files) == (
        f"./app/lib/part ./app/package.json ./app/src/main.py {common}")
    assert Shell(relay, base="/b").out(files) == f"{common} ./tool"


def test_it_works_for_an_ordinary_user(folder):
    (folder / "c.json").write_text(
        '{"mcpServers": {"one": {"command": "%s", "sandbox": {"network": []}}}}' % DEMO)
    as_user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    if subprocess.run(["test", "-x", RELAY], **as_user).returncode != 0:
        pytest.skip("the build folder is closed to other users")
    done = subprocess.run([RELAY, "check", "--probe", "--config", folder / "c.json"], text=True,
                          capture_output=True, timeout=DEADLINE, env={"PATH": "/usr/bin"},
                          **as_user)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "server one: started in" in done.stdout and "reaches: no host" in done.stdout


@pytest.mark.skipif(IS_SANITIZED, reason="bwrap cannot load a library that needs a sanitizer")
def test_it_is_built_where_openat2_is_refused_as_under_systemd(serve, folder):
    def refuse_openat2():
        seccomp = ctypes.CDLL("libseccomp.so.2")
        seccomp.seccomp_init.restype = ctypes.c_void_p
        allow, fail = 0x7fff0000, 0x50000
        rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
        seccomp.seccomp_rule_add(rules, fail | errno.ENOSYS,
                                 seccomp.seccomp_syscall_resolve_name(b"openat2"), 0)
        assert seccomp.seccomp_load(rules) == 0

    shown, secret = make(folder, "shown/a"), make(folder, "secret")
    shell = Shell(serve({**SHELL, "sandbox": {"read": [str(shown.parent)]}},
                        preexec_fn=refuse_openat2))
    assert shell.out(f"cat {shown}; echo $LD_PRELOAD") == "x" and not shell.can(f"cat {secret}")


def test_the_log_has_the_servers_real_pid_and_how_it_ended(serve):
    relay = serve({**SHELL, "sandbox": True})
    shell = Shell(relay)
    shell.out("true")
    pid = int(relay.log.text.split("one[")[1].split("]")[0])
    assert psutil.Process(pid).cmdline()[1:] == SHELL["args"]
    assert "killed by signal 11" in shell.call("sh", script="kill -SEGV $PPID")["error"]["message"]


@pytest.mark.parametrize("end", ["stop", "kill the keeper"])
def test_the_stop_command_runs_inside_and_nothing_is_left(gateway, folder, end):
    secret = make(folder, "secret")
    relay = gateway({"one": {**SHELL, "sandbox": True, "stopCommand": [
        "sh", "-c", f"(cat {secret} || echo closed) >~/seen"]}}, {})
    relay.expected_in_log.append("lost its keeper")
    home = pathlib.Path(Shell(relay).out("touch /tmp/a; setsid sleep 999 >/dev/null 2>&1 & pwd"))
    keeper, = relay.pool.children()
    tree = [process.pid for process in keeper.children(recursive=True)]
    keeper.send_signal(signal.SIGTERM if end == "stop" else signal.SIGKILL)
    wait_for_exit(*tree)
    wait_until(lambda: not relay.pool.children(), "it has been cleaned up after")
    assert (home / "seen").read_text() == "closed\n"
    assert not list(folder.glob("mcp-relay-*/.scratch/*"))


def test_a_server_gets_sigterm_and_time_to_save_its_work(gateway):
    relay = gateway({"one": {**SHELL, "sandbox": True, "stopTimeout": "1s"}}, {})
    home = Shell(relay).out("mkfifo f; (trap 'touch saved; exit' TERM; echo >f; sleep 999 & wait)"
                            " >/dev/null 2>&1 & cat f; pwd")
    relay.hang_up()
    relay.stop()
    assert pathlib.Path(home, "saved").exists()


@pytest.mark.parametrize("sandbox", [False, True])
def test_only_the_tree_that_outgrows_memory_max_is_killed(serve, sandbox):
    relay = serve({**SHELL, "sandbox": sandbox, "memoryMax": "100M"})
    greedy, bystander = Shell(relay), Shell(relay)
    before = bystander.out("echo $PPID; cut -d' ' -f22 /proc/$PPID/stat")
    # None of the three is too large by itself.
    hog = python("import signal; a = b'x' * (40 << 20); signal.pause()")
    reply = greedy.call("sh", script=f"setsid {hog} & {hog} & {hog}")
    assert "was killed for using more than 100 MiB (memoryMax)" in reply["error"]["message"]
    assert bystander.out("echo $PPID; cut -d' ' -f22 /proc/$PPID/stat") == before


def test_memory_that_processes_share_counts_once(serve):
    shell = Shell(serve({**SHELL, "sandbox": True, "memoryMax": "100M"}))
    # It holds that for several of the keeper's looks, which nothing outside can see.
    assert shell.can(python(
        "import os, time\na = b'x' * (50 << 20)\nos.fork(); os.fork()\ntime.sleep(0.7)"))


@pytest.mark.parametrize("tool, said", [
    (None, "bwrap is not found; install bubblewrap"),
    ("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1",
     "No permissions to create new namespace")])
def test_where_none_can_be_built_the_server_does_not_start(serve, check, folder, tool, said):
    (path := folder / "bin").mkdir()
    if tool:
        make(path, "bwrap", tool).chmod(0o755)
    entry = {"command": "/usr/bin/touch", "args": [f"{folder}/ran"],
             "sandbox": {"write": [str(folder)]}}
    relay = serve(entry, env={"PATH": str(path)})
    relay.expected_in_log += ["cannot start", "no sandboxed server can start"]
    assert "its sandbox cannot be built" in relay.stateless().ask("server/discover").reply()[
        "error"]["message"]
    relay.log.wait_for(said)
    assert not (folder / "ran").exists()
    done = check({"mcpServers": {"one": entry}}, PATH=str(path))
    assert done.returncode == 1 and said in done.stderr


def test_a_reload_that_closes_something_replaces_the_process(gateway, folder):
    shown = make(folder, "shown/a")
    relay = gateway({"one": {**SHELL, "sandbox": {"read": [str(shown)]}, "revive": True}}, {})
    assert (shell := Shell(relay)).can(f"cat {shown}")
    config = folder / "servers.json"
    config.write_text(config.read_text().replace(f'"{shown}"', ""))
    relay.operate("reload")
    assert not shell.can(f"cat {shown}")


def test_a_default_leaves_a_remote_server_alone(serve, remote):
    relay = serve({"far": {"url": remote.url}}, top={"defaults": {"sandbox": {"network": False}}})
    assert text_of(Asker(relay, base="/far").call("echo", text="hello")) == "hello"


@pytest.mark.parametrize("more, said", [
    ({"sandbox": "yes"}, "sandbox must be true, false, or an object"),
    ({"sandbox": None}, "sandbox must be true, false, or an object"),
    ({"sandbox": {"netwrok": False}}, 'did you mean "network"'),
    ({"sandbox": {"network": "a.example"}}, 'must be "public", true, false, or a list'),
    ({"sandbox": {"network": ["https://a.example"]}}, "must be a host with no scheme"),
    ({"sandbox": {"network": ["127.0.0.1:*"]}}, "must have a port"),
    ({"sandbox": {"network": ["a.example:1:*"]}}, "must be a host with no scheme"),
    ({"sandbox": {"network": ["*"]}}, "must be a host with no scheme"),
    ({"sandbox": {"network": ["10.0.0.0/33"]}}, "must be a host with no scheme"),
    ({"sandbox": {"read": ["docs"]}}, "read[0] must be an absolute path"),
    ({"sandbox": {"read": ["~/docs"]}}, "~ is not expanded"),
    ({"sandbox": {"write": ["/a\nUser=root"]}}, "must not hold a control character"),
    ({"sandbox": {"write": ["/nowhere"]}}, "sandbox.write: /nowhere: No such file"),
    ({"sandbox": {"read": ["${PWD}/c.json"]}}, "is part of the relay's configuration"),
    ({"sandbox": {"read": ["/tmp/"]}}, "needs a /tmp that it can write"),
    ({"memoryMax": 512}, "memoryMax must be a size such as"),
    ({"args": ["${user.data}"], "scope": "shared"}, "cannot be shared between users"),
    ({"args": ["${server.date}"]}, "is not ${server.data}"),
])
def test_check_refuses(check, folder, more, said):
    done = check({"mcpServers": {"one": {"command": DEMO, **more}}}, PWD=str(folder))
    assert done.returncode == 1 and said in done.stderr, done.stderr


def test_check_says_what_each_may_touch_and_what_it_will_miss(check, folder):
    make(folder, "docs/a"), make(folder, "work/a"), make(folder, "home/.notes")
    done = check({"mcpServers": {"open": {"command": DEMO}, "one": {
        "command": "cat", "args": [f"{folder}/docs", f"{folder}/work"], "memoryMax": "2G",
        "sandbox": {"write": f"{folder}/work", "network": ["10.0.0.1", "*.b.example:8443"]}}}},
        HOME=f"{folder}/home")
    assert f"""server one
    reads: the system's programs
    writes: its home, its package cache, its own /tmp, {folder}/work
    reaches: 10.0.0.1, *.b.example:8443
    memory: up to 2048 MiB
""" in done.stdout
    assert f"stays in {folder}/home; copy" in done.stdout and '"write"' not in done.stdout
    assert 'server "open": it has no sandbox' in done.stderr
    assert f"its sandbox does not show {folder}/docs" in done.stderr
    assert done.stdout.endswith("2 warnings\n")

"""The command `mcp-relay run`."""
import json
import os
import pwd
import signal
import socket
import subprocess

import psutil
import pytest

from harness.client import initialize
from harness.system import BUILD, DEADLINE, DEMO, RELAY, wait_until


def command(*arguments, **options):
    return subprocess.run([RELAY, *arguments], capture_output=True, text=True, timeout=DEADLINE,
                          **options)


def test_it_prints_its_urls_and_a_snippet_that_works(run):
    relay = run()
    text = relay.output.text
    assert relay.url + "/mcp" in text and relay.url + "/sse" in text
    snippet = json.loads(text[text.index("{"):text.rindex("}") + 1])
    assert snippet == {"mcpServers": {"demo": {"type": "http", "url": relay.url + "/mcp"}}}
    assert relay.log.text == ""


def test_a_command_gets_its_callers_environment_and_folder(run, stage, folder):
    entry = stage.server()
    relay = run("--state", folder, "--", entry["command"], *entry["args"], "${KEPT}", "--listen",
                cwd=folder, env={"MY_SECRET": "x"})
    relay.post("/default/mcp", initialize())
    process = psutil.Process(stage.accept().pid)
    assert process.cmdline()[-2:] == ["${KEPT}", "--listen"]
    assert process.cwd() == str(folder) and process.environ()["MY_SECRET"] == "x"
    assert not {"NOTIFY_SOCKET", "LISTEN_FDS"} & set(process.environ())


def test_a_file_without_servers_gives_settings_to_the_command_or_the_demo(run, folder):
    path = folder / "settings.json"
    path.write_text('{"relay": {"hosts": ["a.example"]}, "defaults": {"paths": {"mcp": "/rpc"}}}')
    for arguments in [], ["--", DEMO]:
        relay = run("--config", path, *arguments)
        assert relay.post("/rpc", initialize(), {"Host": "a.example"}).status == 200


@pytest.mark.parametrize("arguments, status, complaint", [
    (["run", "--", "no-such-program"], 1, 'cannot run "no-such-program" (PATH='),
    (["run", "--", "cat -u"], 1, "without quotes"),
    (["run", "--config", "/no/such.json"], 1, "/no/such.json: cannot read the file: No such file"),
    (["run", "--listen", "nonsense"], 1, "expected HOST:PORT"),
    (["run", "--listen", "127.0.0.1:99999"], 1, "expected HOST:PORT"),
    (["run", "--port", "1"], 64, "unknown option '--port'"),
    (["run", "--listen"], 64, "a value is missing"),
    (["run", "cat"], 64, "put '--' before the command"),
    (["run", "--"], 64, "a command is missing"),
    (["check", "x"], 64, "unexpected argument"),
    (["run", "x.json"], 64, "put --config before"),
    (["serve"], 64, "unknown command 'serve'"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_a_mistake_on_the_command_line_is_named(arguments, status, complaint):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (status, "") and complaint in done.stderr


def test_a_file_whose_servers_are_all_disabled_is_not_replaced_by_the_demo(folder):
    (folder / "c.json").write_text('{"mcpServers": {"a": {"command": "cat", "disabled": true}}}')
    done = command("run", "--config", folder / "c.json")
    assert done.returncode == 1 and "no server to serve" in done.stderr


def test_a_port_that_is_taken_is_reported_and_nothing_is_left(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = command("run", "--listen", str(taken.getsockname()[1]),
                       env={**os.environ, "TMPDIR": str(folder)})
    assert done.returncode == 1 and "Address already in use" in done.stderr
    assert not list(folder.iterdir())


def test_an_nginx_that_cannot_start_ends_the_run(folder):
    (folder / "nginx").symlink_to("/bin/false")
    done = command("run", "--listen", "0", env={"PATH": str(folder), "TMPDIR": str(folder)})
    assert (done.returncode, done.stdout) == (1, "")
    assert "nginx exited with status 1 while starting" in done.stderr
    assert not list(folder.glob("mcp-relay-*"))


def test_it_listens_on_ipv6(run):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    relay = run(listen="[::1]:0")
    assert relay.sse().endpoint.startswith("http://[::1]:")


def test_nothing_is_left_after_sigkill(run, folder):
    relay = run("--", "sh", "-c", f"(setsid sleep 600 &); exec {DEMO}")
    relay.session().listen()
    assert list(folder.glob("mcp-relay-*"))
    relay.kill_run()()


def test_it_serves_on_when_nobody_reads_its_log(folder):
    chatty = f"yes {'x' * 1000} | head -n 900 >&2; exec {DEMO}"
    with subprocess.Popen([RELAY, "run", "--listen", "0", "--", "sh", "-c", chatty],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            answer = subprocess.check_output(
                ["curl", "-sS", "--noproxy", "*", url + "/mcp", "-d", json.dumps(initialize())],
                timeout=DEADLINE)
            assert "result" in json.loads(answer)
        finally:
            process.send_signal(signal.SIGTERM)
            assert process.wait(DEADLINE) == 0


def test_an_installed_copy_runs_from_anywhere_as_any_user(run, folder):
    subprocess.run(["make", "-s", "-C", BUILD, "install", f"DESTDIR={folder}/root"], check=True,
                   stdout=subprocess.DEVNULL, umask=0o022)
    [program] = folder.glob("root/**/bin/mcp-relay")
    options = {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    relay = run(program=program, cwd="/", **options)
    assert relay.session().echo("installed") == "installed"
    assert relay.pool.cmdline()[0].startswith(str(folder))

    # A server has the pool's user, and still cannot look into the pool or a keeper.
    for process in relay.pool, relay.keepers[0]:
        assert subprocess.run(["cat", f"/proc/{process.pid}/environ"], capture_output=True,
                              **options).returncode != 0


def test_under_root_nginxs_workers_are_not_root(run):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    relay = run()
    [worker] = wait_until(relay.nginx.children, "nginx has a worker")
    assert worker.uids().effective != 0


def test_only_a_trusted_proxy_can_name_the_callers_address(run, folder):
    (path := folder / "relay.json").write_text('{"relay": {"auth": "none"}}')
    relay = run("--config", path, "--trust-proxy", "127.0.0.2/32")
    for source in "127.0.0.2", "127.0.0.3":
        assert relay.send("POST", "/mcp", initialize(), {"X-Forwarded-For": "10.0.0.6, 10.0.0.7"},
                          source).reply()
    assert {each["address"] for each in relay.ask("sessions")["sessions"]} == {
        "10.0.0.7", "127.0.0.3"}
    assert relay.send("GET", "/metrics", None, {"X-Forwarded-For": "127.0.0.1"},
                      "127.0.0.2").status == 403

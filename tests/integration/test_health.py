"""Health rests on what the relay has seen, and it looks by itself."""
import pathlib
import shutil
import signal
import subprocess

import psutil
import pytest

from harness.client import initialize
from harness.scripted import Asker, Scripted, servers_of, wait_until_at_rest
from harness.system import DEADLINE, SOURCE, lacking, wait_until

HERE = pathlib.Path(__file__).parent
PATIENCE = 90 + DEADLINE


def health(relay):
    return servers_of(relay)["one"]["health"], relay.get("/one/healthz").status


def test_a_server_that_cannot_start_fails_until_a_check_of_the_relays_own_succeeds(gateway, folder):
    server = Scripted(folder, "s", ["work"], fails=True)
    relay = gateway({"one": server.entry()}, {})
    relay.expected_in_log += ["cannot start"]
    assert "error" in relay.post("/mcp", initialize()).reply()
    before = server.starts
    wait_until(lambda: server.starts > before, "it is checked")
    assert health(relay) == ("failing", 503)
    relay.stop()

    server.change(fails=False, gate=str(folder / "gate"))
    relay = gateway({"one": server.entry()}, {})
    assert health(relay) == ("failing", 503)
    (folder / "gate").touch()
    relay.log.wait_for("works again")
    wait_until_at_rest(relay, server)
    assert health(relay) == ("idle", 200)


@pytest.mark.parametrize("fault", [lambda visit: visit.hang_up(), lambda visit: visit.reply(502),
                                   lambda visit: visit.reply(500)])
def test_a_remote_server_that_is_down_fails_until_it_is_back(serve, remote, fault):
    relay = serve({"one": {"url": remote.url, "revive": True}})
    relay.expected_in_log += ["cannot start"]
    assert "result" in (client := Asker(relay)).call("echo")
    remote.guard = fault
    assert all("error" in client.call("echo") for _ in range(2))
    assert health(relay) == ("failing", 503)
    errors = servers_of(relay)["one"]["errors"]
    assert errors["closed"] == 2 and not errors.get("server_error")
    remote.guard = None
    relay.log.wait_for("works again")
    assert health(relay)[1] == 200


@pytest.mark.parametrize("fault", [lambda visit: visit.hang_up(), lambda visit: visit.reply(500)])
def test_failed_calls_of_a_remote_server_add_up_across_sessions_until_one_works(serve, remote,
                                                                                fault):
    relay = serve({"one": {"url": remote.url, "scope": "session"}})
    relay.expected_in_log += ["cannot start"]
    clients = [Asker(relay) for _ in range(3)]
    assert all("result" in client.call("echo") for client in clients)

    def fail(client):
        remote.guard = fault
        assert "error" in client.call("echo")
        remote.guard = None

    fail(clients[0])
    assert "result" in clients[0].call("echo")
    fail(clients[1])
    assert health(relay) == ("running", 200)
    fail(clients[2])
    relay.log.wait_for("is failing")


@pytest.mark.parametrize("status", [500, 503])
def test_health_does_not_repeat_what_a_remote_server_has_told_one_caller(serve, remote, status):
    relay = serve({"one": {"url": remote.url}})
    relay.expected_in_log += ["cannot start"]
    assert "result" in (client := Asker(relay)).call("echo")
    remote.guard = lambda visit: visit.reply(status, {"message": "no row for the salary"})
    assert all("salary" in client.call("echo")["error"]["message"] for _ in range(2))
    shown = relay.get("/one/healthz").body.decode()
    assert f"HTTP status {status}" in shown and "salary" not in shown


@pytest.mark.parametrize("status", [400, 401, 404])
@pytest.mark.parametrize("is_open", [False, True])
def test_a_remote_server_that_turns_everyone_down_is_failing(serve, remote, status, is_open):
    relay = serve({"one": {"url": remote.url, "lazy": False, "revive": True}})
    relay.expected_in_log += ["cannot start", f"HTTP status {status}"]
    assert "result" in (client := Asker(relay)).call("echo")
    remote.guard = lambda visit: visit.reply(status)
    assert "error" in (client.call("echo") if is_open else relay.post("/mcp", initialize()).reply())
    relay.log.wait_for("is failing")
    assert health(relay) == ("failing", 503)
    remote.guard = None
    relay.log.wait_for("works again")


def test_a_server_that_refuses_every_handshake_is_failing(serve, folder):
    server = Scripted(folder, "s", ["work"])
    relay = serve({"one": server.entry(lazy=False)})
    Asker(relay)
    server.change(refuses={"initialize": "the licence has run out"})
    assert "error" in relay.post("/mcp", initialize()).reply()
    relay.log.wait_for("is failing")
    assert "the licence has run out" in servers_of(relay)["one"]["lastError"]["message"]
    server.change(refuses={})
    relay.log.wait_for("works again")


def test_one_clients_refused_handshake_gets_a_check_and_no_more(serve, remote):
    relay = serve({"one": {"url": remote.url, "lazy": False}})
    relay.expected_in_log += ["refused to initialize"]
    Asker(relay)
    remote.once("initialize", lambda visit: visit.reply(200, {
        "jsonrpc": "2.0", "id": visit.message["id"], "error": {"code": -32602, "message": "no"}}))
    assert "error" in relay.post("/mcp", initialize()).reply()
    remote.wait_for("tools/list")
    wait_until(lambda: servers_of(relay)["one"]["processes"] == 1, "the check is over")
    assert "is failing" not in relay.log.text


def test_checks_cease_to_count_for_a_server_whose_calls_go_on_failing(serve, remote):
    relay = serve({"one": {"url": remote.url, "lazy": False}})
    client = Asker(relay)
    remote.on["tools/call"] = lambda visit: visit.reply(500)
    assert all("error" in client.call("echo") for _ in range(2))
    relay.log.wait_for("works again")

    before = len(remote.heard("tools/list"))
    assert "error" in client.call("echo")
    remote.wait_for("tools/list", before + 1)
    wait_until(lambda: servers_of(relay)["one"]["processes"] == 1, "the check is over")
    assert client.result("tools/list") and health(relay) == ("failing", 503)
    del remote.on["tools/call"]
    assert "result" in client.call("echo") and health(relay) == ("running", 200)


def test_a_remote_server_is_not_failing_for_the_lists_that_it_lacks(serve, remote):
    relay = serve({"one": {"url": remote.url, "lazy": False}})
    assert "result" in (client := Asker(relay)).call("echo")
    remote.guard = lambda visit: visit.reply(500)
    assert all("error" in client.ask(method) for method in ["prompts/list", "resources/list"])
    assert health(relay) == ("running", 200)


def test_a_remote_server_that_never_answers_is_failing(serve, remote):
    relay = serve({"one": {"url": remote.url, "requestTimeout": 0.5}})
    assert "result" in (client := Asker(relay)).call("echo")
    remote.guard = lambda visit: visit.wait_for_hang_up()
    assert "error" in client.call("echo")
    assert health(relay) == ("failing", 503)


def test_a_stuck_process_is_failing_and_a_slow_call_is_not(serve, folder):
    stuck, slow = Scripted(folder, "a", ["work"]), Scripted(folder, "b", ignores=["tools/call"])
    relay = serve({"one": stuck.entry(lazy=False), "slow": slow.entry(lazy=False)})
    client, other = Asker(relay, base="/one"), Asker(relay, base="/slow")
    other.begin("tools/call", {"name": "work"})
    wait_until(lambda: slow.heard("tools/call"), "it is at work")
    [pid] = [s["pid"] for s in relay.ask("sessions")["sessions"] if s["server"] == "one"]
    psutil.Process(pid).send_signal(signal.SIGSTOP)
    call = client.begin("tools/call", {"name": "work"})
    wait_until(lambda: "is failing" in relay.log.text, "it is seen to be stuck", PATIENCE)
    assert health(relay) == ("failing", 503) and relay.get("/slow/healthz").status == 200
    psutil.Process(pid).send_signal(signal.SIGCONT)
    assert "result" in client.finish(call) and health(relay) == ("running", 200)


def test_why_a_server_exits_is_shown_from_its_standard_output_too(serve):
    relay = serve({"command": "sh", "args": ["-c", "echo Please set API_KEY; exit 1"]})
    relay.expected_in_log += ["cannot start"]
    assert "error" in relay.post("/mcp", initialize()).reply()
    assert "Please set API_KEY" in relay.operate("status").stdout


@pytest.mark.parametrize("format, is_read", [(1, True), (2, False)])
def test_format_1_of_a_status_opens_and_a_later_one_is_passed_over(gateway, folder, format,
                                                                   is_read):
    [stored] = (HERE / "status/format-1").iterdir()
    (state := folder / "state/default/status").mkdir(parents=True)
    (state / stored.name).write_text(stored.read_text().replace(":1,", f":{format},"))
    server = Scripted(folder, "s", ["work"], gate=str(folder / "never"))
    relay = gateway({"one": server.entry(pin=True, stopTimeout=0)}, {})
    status = servers_of(relay)["one"]
    assert (status["health"] == "failing", status["withheldTools"]) == (is_read, int(is_read))
    assert ("from a later release" in relay.log.text) != is_read


def test_the_alert_rules_fire_when_they_should_and_name_real_metrics(gateway):
    if not shutil.which("promtool"):
        lacking("promtool")
    done = subprocess.run(["promtool", "test", "rules", HERE / "alerts.yml"], text=True,
                          capture_output=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stdout + done.stderr
    relay = gateway()
    relay.ask("usage")
    given = relay.get("/metrics").body.decode()
    rules = (SOURCE / "etc/prometheus-rules.yml").read_text()
    for name in {word.split("{")[0].split("[")[0] for word in rules.replace("(", " ").split()
                 if word.startswith("mcp_relay_")}:
        assert f"# TYPE {name} " in given

"""Warm spares, and the limit on starts."""
import select
import sys
import time

import pytest

from harness.client import Session, initialize
from harness.scripted import Asker, Scripted
from harness.system import DEMO, wait_for_exit, wait_until


def counts(web, name="one"):
    [server] = [s for s in web.ask("status")["pools"][0]["servers"] if s["name"] == name]
    return server["processes"], server["spares"], server["starts"]


def test_a_session_takes_an_untouched_spare_and_another_is_started(serve, stage):
    web = serve(stage.server(warm=2))
    first, second = stage.accept(), stage.accept()
    assert not select.select([first.stdin, second.stdin], [], [], 0)[0]

    initializing = web.post("/mcp", initialize("2025-06-18", {"sampling": {}}))
    assert (
        first.answer_initialize()["params"] == initialize("2025-06-18", {"sampling": {}})["params"]
    )
    session = Session(web, "/mcp", initializing)
    stage.accept()
    assert counts(web) == (3, 2, 3)

    session.delete()
    assert first.read() is None
    web.post("/mcp", initialize())
    second.answer_initialize()


def test_what_a_spare_says_goes_to_its_first_client(serve, stage):
    web = serve(stage.server(warm=1))
    spare = stage.accept()
    spare.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "up"}})
    stream = web.sse().begin(initialize())
    spare.answer_initialize()
    assert stream.next_message()["id"] == "init"
    assert stream.next_message()["params"] == {"data": "up"}


def test_start_timeout_runs_only_from_the_first_message(serve, stage):
    web = serve({"one": stage.server(warm=1, startTimeout=1),
                 "clock": {"command": "sleep 60", "startTimeout": 1.5, "stopTimeout": 0}})
    web.expected_in_log += ["cannot start"]
    spare = stage.accept()
    assert "startTimeout" in web.post("/clock/mcp", initialize()).reply()["error"]["message"]

    initializing = web.post("/one/mcp", initialize())
    assert spare.read()["method"] == "initialize"
    assert "startTimeout" in initializing.reply()["error"]["message"]


def test_spares_count_toward_the_cap_and_give_way_to_a_real_start(serve):
    web = serve({"one": {"command": DEMO, "warm": 5, "maxProcesses": 3},
                 "other": {"command": DEMO}},
                top={"maxProcesses": 3, "defaults": {"lazy": False}})
    wait_until(lambda: counts(web) == (3, 3, 3), "the spares have filled the cap")
    session = web.session("/other/mcp")
    assert session.echo("a") == "a"
    assert counts(web) == (2, 2, 3)
    session.delete()
    wait_until(lambda: counts(web) == (3, 3, 4), "the spare is back")


def test_silent_spares_do_not_hold_up_a_real_start(serve):
    web = serve({"one": {"command": "sleep 60", "warm": 30, "stopTimeout": 0},
                 "other": {"command": DEMO, "lazy": False}}, top={"maxStarts": 1})
    assert web.session("/other/mcp").echo("a") == "a"
    assert counts(web)[1] < 30


def test_starts_are_limited(serve, stage):
    web = serve(stage.server(), top={"maxStarts": 2})
    stage.connect(web)
    waiting = [web.post("/mcp", initialize()) for _ in range(4)]
    servers = [stage.accept(), stage.accept()]
    wait_until(lambda: len(web.ask("sessions")["sessions"]) == 5, "all have asked")
    assert counts(web)[0] == 3
    for server in servers:
        server.answer_initialize()
    for _ in range(2):
        stage.accept().answer_initialize()
    assert all("result" in exchange.reply() for exchange in waiting)


def test_the_first_spare_finishes_its_download_before_the_second_starts(serve, folder):
    script = f"""if True:
        import os, sys, time
        if not os.path.exists("{folder}/cache"):
            os.mkdir("{folder}/downloading")
            while time.process_time() < 1.5: pass
            os.rename("{folder}/downloading", "{folder}/cache")
        sys.stdin.read()"""
    web = serve({"command": sys.executable, "args": ["-c", script], "warm": 2})
    web.log.wait_for("as a spare", 2)
    assert (folder / "cache").exists()


def test_a_spare_that_ends_is_replaced_and_a_failing_one_backs_off(serve, stage):
    start = time.monotonic()
    web = serve({"one": stage.server(warm=1), "bad": {"command": "false", "warm": 1}})
    web.expected_in_log += ["cannot start"]
    stage.accept().exit(0)
    stage.accept()
    web.log.wait_for("bad: no new start for 2 s")
    assert time.monotonic() - start >= 1
    assert web.log.text.partition("bad: no new start for 2 s")[0].count("bad: cannot start") == 2


def test_a_reload_replaces_the_spares_of_a_changed_server(serve, stage, folder):
    web = serve(stage.server(warm=1))
    old = stage.accept()
    path = folder / "servers.json"
    path.write_text(path.read_text().replace('"warm": 1', '"warm": 1, "env": {"NEW": "1"}'))
    web.operate("reload")
    wait_for_exit(old.pid)
    stage.connect(web)


def take_spare(server, client, tool):
    """Returns what the spare has heard, once it has been asked for its tools."""
    def requests():
        return [m["method"] for m in server.all_heard()[before:] if "id" in m]

    before, starts = len(server.all_heard()), server.starts
    client.report(tool)
    wait_until(lambda: "tools/list" in requests() and server.starts > starts, "it is replaced")
    return requests()


@pytest.mark.parametrize("base, prefix", [("/one", ""), ("", "one__")])
def test_a_spares_first_call_goes_before_the_check_of_its_lists(serve, folder, base, prefix):
    server = Scripted(folder, "s", ["a", "b"])
    web = serve({"one": server.entry(warm=1), "other": Scripted(folder, "o", []).entry()})
    assert Asker(web, base=base).names() == [prefix + "a", prefix + "b"]
    wait_until(lambda: counts(web)[:2] == (1, 1) and server.starts == counts(web)[2], "it rests")

    server.change(["a", "c"])
    same, changed, next_one = (Asker(web, base=base).listen() for _ in range(3))
    for client in same, changed:
        assert client.names() == [prefix + "a", prefix + "b"]
        assert take_spare(server, client, prefix + "a") == [
            "initialize", "tools/call", "tools/list"]
    changed.await_news("tools/list_changed")
    assert changed.names() == [prefix + "a", prefix + "c"]

    # Only a list from before a call may be kept for others.
    assert next_one.names() == [prefix + "a", prefix + "b"]
    assert take_spare(server, next_one, prefix + "a") == [
        "initialize", "tools/list", "tools/call"]
    assert Asker(web, base=base).names() == [prefix + "a", prefix + "c"]

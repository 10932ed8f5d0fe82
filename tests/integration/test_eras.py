"""How the relay learns which revisions a server speaks."""
import pytest

from harness.client import Session, initialize, notification, request, result
from harness.system import DEMO


def era(web):
    return web.ask("status")["pools"][0]["servers"][0]["era"]


@pytest.mark.parametrize("how", ["an error", "another error", "nonsense", "silence", "an exit",
                                 "an error and an exit", "a hang"])
def test_an_old_server_is_usable_however_it_takes_discover_and_that_is_remembered(
    serve, stage, how
):
    web = serve(stage.server())
    call, server = web.stateless().call("work"), stage.accept()
    if "error" in how:
        assert server.refuse(-32602 if "another" in how else -32601)["method"] == "server/discover"
    else:
        assert (server.answer() if how == "nonsense" else server.read())[
            "method"
        ] == "server/discover"
    if "exit" in how:
        server.exit(1)
    if "exit" in how or how == "a hang":
        server = stage.accept()

    assert server.be_revived().answer()["method"] == "tools/call"
    assert call.reply()["result"]["resultType"] == "complete"
    web.stateless(capabilities={"sampling": {}}).call("work")
    stage.accept().be_revived()
    assert era(web) == "legacy" and web.get("/one/healthz").status == 200


def test_a_slow_start_is_no_silence(serve, stage):
    web = serve(
        {
            "one": stage.server(),
            "clock": {"command": "sleep 60", "startTimeout": 3, "stopTimeout": 0},
        }
    )
    web.expected_in_log += ["cannot start"]
    call, server = web.stateless("/one/mcp").call("work"), stage.accept()
    assert "startTimeout" in web.stateless("/clock/mcp").call("work").reply()["error"]["message"]
    assert server.be_discovered().answer()["method"] == "tools/call" and call.reply() == result(
        1, {}
    )


def test_a_late_discovery_counts_but_not_on_the_process_that_has_had_initialize(serve, stage):
    web = serve(stage.server())
    call, slow = web.stateless().call("work"), stage.accept()
    discover = slow.read()
    assert slow.read()["method"] == "initialize"
    slow.send(result(discover["id"], {"supportedVersions": ["2026-07-28"], "capabilities": {}}))
    stage.accept().be_discovered().answer()
    assert call.reply() == result(1, {}) and slow.read() is None


def test_a_server_that_exits_over_anything_is_a_failed_start_and_teaches_nothing(serve):
    web = serve({"command": "false"})
    web.expected_in_log += ["cannot start"]
    error = web.stateless().call("work").reply()["error"]
    assert error["code"] == -32603 and "cannot start: it exited with status 1" in error["message"]
    assert era(web) == "unknown"


@pytest.mark.parametrize("code", [-32022, -32601, 1])
def test_a_server_that_refuses_initialize_is_asked_whether_it_is_modern(serve, stage, code):
    web = serve(stage.server())
    initializing, server = web.post("/mcp", initialize()), stage.accept()
    assert server.refuse(code)["method"] == "initialize"
    server.be_discovered()
    assert Session(web, "/mcp", initializing) and era(web) == "modern"


def test_one_that_has_accepted_initialize_before_is_not(play, stage):
    web, _, _ = play()
    initializing, server = web.post("/mcp", initialize()), stage.accept()
    server.refuse(-32602)
    assert initializing.reply()["error"]["code"] == -32602 and server.read() is None


def test_a_server_of_both_eras_has_a_process_for_each(serve):
    web = serve({"command": DEMO, "scope": "shared"})
    assert web.stateless().echo("new") == "new" and web.session().echo("old") == "old"
    assert era(web) == "both" and len(web.keepers) == 2


def test_the_setting_pins_the_era(serve, stage):
    web = serve({name: stage.server(era=name) for name in ("legacy", "modern")})
    web.stateless("/legacy/mcp").call("work")
    stage.accept().be_revived()
    web.post("/modern/mcp", initialize())
    stage.accept().be_discovered()


def test_one_clients_bad_initialize_does_not_decide_the_era_for_the_next(serve, stage):
    web = serve(stage.server())
    bad, server = web.post("/mcp", request(1, "initialize", {})), stage.accept()
    server.refuse(-32602)
    server.be_discovered()
    bad.reply()
    web.post("/mcp", initialize())
    assert stage.accept().read()["method"] == "initialize"


def test_a_server_that_refuses_every_handshake_is_a_failed_start(serve, stage):
    web = serve(stage.server())
    call, server = web.stateless().call("work"), stage.accept()
    server.refuse()
    server.refuse()
    assert "refused to initialize" in call.reply()["error"]["message"]
    assert web.get("/one/healthz").status == 503


def test_the_process_that_replaces_one_on_trial_is_known_to_have_worked(serve, stage):
    web = serve(stage.server(listOnlyTimeout=0.1, idleTimeout=0.5))
    call, server = web.stateless().call("work"), stage.accept()
    server.read()
    server.exit(1)
    stage.accept().be_revived().answer()
    call.reply()
    web.log.wait_for("was stopped after idleTimeout")


def test_a_list_change_during_the_relays_own_listing_is_not_lost(serve, stage):
    serve(stage.server(era="legacy")).stateless().ask("server/discover")
    server = stage.accept()
    server.answer_initialize(capabilities={"tools": {"listChanged": True}})
    server.read()
    listing = server.read()
    server.send(
        notification("notifications/tools/list_changed"), result(listing["id"], {"tools": []})
    )
    assert server.read()["method"] == "tools/list"

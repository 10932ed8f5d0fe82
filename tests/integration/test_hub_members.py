"""A member that is dead, hung or slow costs a hub's clients only its own tools."""
import json
import signal

import pytest

from harness.client import logins
from harness.scripted import Asker, Scripted, wait_until_at_rest
from harness.system import wait_until


@pytest.fixture
def well(folder):
    return Scripted(folder, "well", ["t"])


@pytest.fixture
def pools(run, folder):
    """Starts a relay with a pool for each server. Returns it, and the pools' processes by name."""
    def start(**servers):
        (folder / "pools").mkdir()
        for name, entry in servers.items():
            (folder / f"pools/{name}.json").write_text(json.dumps({"mcpServers": {name: entry}}))
        relay = run("--config", folder)
        return relay, {name: pool for pool in relay.pools for name in servers
                       if f"pools/{name}.json" in " ".join(pool.cmdline())}

    return start


def test_one_that_cannot_start_joins_once_it_can(serve, folder, well, any_transport):
    dead = Scripted(folder, "dead", ["t"], fails=True)
    relay = serve({"dead": dead.entry(), "well": well.entry()})
    relay.expected_in_log.append("cannot start")
    client = Asker(relay, any_transport).listen()
    assert client.names() == ["well__t"] and client.report("well__t")["server"] == "well"
    assert "cannot start" in client.call("dead__t")["error"]["message"]
    relay.log.wait_for("dead is left out of a list")

    dead.change(fails=False)
    client.await_news("tools/list_changed")
    assert client.names() == ["dead__t", "well__t"]


def test_one_that_is_slow_to_start_joins_and_all_clients_are_told(serve, folder, well,
                                                                  any_transport):
    slow = Scripted(folder, "slow", ["t"], gate=str(folder / "gate"))
    relay = serve({"slow": slow.entry(), "well": well.entry()})
    clients = [Asker(relay, any_transport).listen() for _ in range(2)]
    for client in clients:
        assert client.names() == ["well__t"] and client.report("well__t")["server"] == "well"

    (folder / "gate").touch()
    for client in clients:
        client.await_news("tools/list_changed")
        assert client.names() == ["slow__t", "well__t"]


def test_a_client_that_lists_once_gets_what_was_learned_when_the_server_was_added(serve, folder,
                                                                                  well):
    slow = Scripted(folder, "slow", ["t"])
    wait_until_at_rest(relay := serve({"slow": slow.entry(), "well": well.entry()}), slow, well)
    slow.change(gate=str(folder / "gate"))
    # Nothing is remembered for these capabilities, so the server has to start.
    assert Asker(relay, capabilities={"sampling": {}}).names() == ["slow__t", "well__t"]
    (folder / "gate").touch()


def test_one_that_never_lists_is_left_out(serve, folder, well, any_transport):
    mute = Scripted(folder, "mute", ["t"], prompts=[{"name": "p"}], ignores=["tools/list"])
    client = Asker(serve({"mute": mute.entry(), "well": well.entry()}), any_transport)
    assert client.names() == client.names() == ["well__t"]
    assert client.names("prompts") == ["mute__p"]


@pytest.mark.parametrize("answer", [{"tools": "none"}, {"tools": [7, {"name": 7}, {}, None]}])
def test_one_whose_list_is_none_is_left_out(serve, folder, well, answer):
    odd = Scripted(folder, "odd", capabilities={"tools": {}}, answers={"tools/list": answer})
    assert Asker(serve({"odd": odd.entry(), "well": well.entry()})).names() == ["well__t"]


def test_a_pool_that_hangs_costs_only_its_own(pools, folder, well, any_transport):
    other = Scripted(folder, "other", ["t"])
    relay, pool = pools(other=other.entry(), well=well.entry())
    assert Asker(relay, any_transport).names() == ["other__t", "well__t"]
    pool["other"].send_signal(signal.SIGSTOP)
    try:
        client = Asker(relay, any_transport, capabilities={"sampling": {}}).listen()
        assert client.names() == ["well__t"] and client.report("well__t")["server"] == "well"
    finally:
        pool["other"].send_signal(signal.SIGCONT)
    client.await_news("tools/list_changed")
    assert client.names() == ["other__t", "well__t"]


def test_a_pool_that_dies_fails_only_its_calls_in_flight(pools, folder, well, any_transport):
    other = Scripted(folder, "other", ["t"], ignores=["prompts/get"], prompts=[{"name": "p"}])
    relay, pool = pools(other=other.entry(onLostState="ignore"), well=well.entry())
    client = Asker(relay, any_transport)
    client.report("well__t")
    stuck = client.begin("prompts/get", {"name": "other__p"})
    wait_until(lambda: other.heard("prompts/get"), "the call has arrived")
    relay.kill(pool["other"])
    assert "the pool that runs the server has stopped" in client.finish(stuck)["error"]["message"]
    assert client.report("well__t")["calls"] == 2
    wait_until(lambda: "result" in client.call("other__t"), "its pool is back")


def test_a_member_whose_session_was_ended_says_so_once_and_goes_on(serve, folder, well):
    relay = serve({"a": Scripted(folder, "a", ["t"]).entry(), "well": well.entry()})
    client = Asker(relay)
    assert client.report("a__t")["calls"] == client.report("well__t")["calls"] == 1
    [session] = [s for s in relay.ask("sessions")["sessions"] if s["server"] == "a"]
    relay.operate("kill", session["session"])
    assert client.call("a__t")["result"]["isError"]
    assert (client.report("a__t")["calls"], client.report("well__t")["calls"]) == (1, 2)


@pytest.mark.parametrize("first_leaves", [False, True])
def test_people_with_a_new_client_do_not_each_start_every_server(serve, folder, well, first_leaves):
    slow, people = Scripted(folder, "slow", ["t"]), [f"p{n}" for n in range(10)]
    relay = serve({"slow": slow.entry(), "well": well.entry()}, logins(*people))
    wait_until_at_rest(relay, slow, well)
    slow.change(gate=str(folder / "gate"))
    clients = [Asker(relay.user(name), capabilities={"sampling": {}}) for name in people]
    if first_leaves:
        clients.pop(0).client.delete()
    wait_until(lambda: slow.starts == 2, "one of them has it started")

    (folder / "gate").touch()
    assert all(client.names() == ["slow__t", "well__t"] for client in clients)
    assert slow.starts == 2 and well.starts == 2


def test_a_user_who_has_only_greeted_a_server_gets_its_list_once_there_is_a_hub(gateway, folder):
    web = (relay := gateway(None, logins("ann"))).user("ann")
    Asker(web)
    config = json.loads((path := folder / "servers.json").read_text())
    config["mcpServers"]["two"] = config["mcpServers"]["one"]
    path.write_text(json.dumps(config))
    relay.operate("reload")
    assert {"one__echo", "two__echo"} <= set(Asker(web).names())

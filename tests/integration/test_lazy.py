"""The handshake and the lists are answered from what a server last said."""
import json
import pathlib
import shutil
import time

import pytest

from harness.client import initialize, logins, request
from harness.files import files_holding
from harness.scripted import Asker, Scripted, servers_of, tool, wait_until_at_rest
from harness.system import DEMO, wait_until

FIXTURES = pathlib.Path(__file__).with_name("answers")


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", ["a", "b"], prompts=[{"name": "p"}], instructions="Be brief.")


@pytest.fixture
def start(run, folder):
    """Starts a relay with a state folder, as often as the test likes."""
    def start(entry, relay=None):
        path = folder / "servers.json"
        servers = {"one": entry} if "command" in entry else entry
        path.write_text(json.dumps({"mcpServers": servers, "relay": relay or {}}))
        return run("--config", path, "--state", folder / "state")

    return start


def records(folder):
    return sorted(folder.glob("state/default/answers/[!r]*.json"))


def results(folder):
    return sorted(folder.glob("state/default/answers/r*.json"))


def learn(relay, *arguments, **options):
    """A first client lists the tools, and its process goes. Returns their names."""
    names = (first := Asker(relay, *arguments, **options)).names()
    if first.transport == "streamable":
        first.client.delete()
    elif first.transport == "sse":
        first.news.close()
    return names


def rest(relay):
    wait_until(lambda: not relay.keepers, "no server runs")


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("scope", ["session", "shared"])
def test_a_second_client_starts_no_process_until_it_calls(serve, server, any_transport, modern,
                                                          scope):
    server.change(modern=modern)
    relay = serve(server.entry(scope=scope, listOnlyTimeout=0.3))
    first = Asker(relay, any_transport)
    live = first.greeting, first.result("tools/list"), first.ask("resources/list")["error"]["code"]
    rest(relay)
    starts = server.starts

    second = Asker(relay, any_transport).listen()
    assert (second.greeting, second.result("tools/list"),
            second.ask("resources/list")["error"]["code"]) == live
    assert server.starts == starts and not relay.keepers
    assert second.report("a")["calls"] == 1


def test_the_process_gets_the_clients_own_handshake_and_log_level(serve, server):
    relay = serve(server.entry())
    learn(relay, capabilities={"sampling": {}}, version="2025-06-18")
    client = Asker(relay, capabilities={"sampling": {}}, version="2025-06-18")
    assert client.result("logging/setLevel", {"level": "error"}) == {} and server.starts == 1
    client.report("a")
    first, second = server.heard("initialize")
    assert first["params"] == second["params"]
    assert server.heard("logging/setLevel")[0]["params"] == {"level": "error"}
    assert servers_of(relay)["one"]["revivals"] == 0


def test_lazy_false_starts_a_process_for_each_session(serve, server):
    relay = serve(server.entry(lazy=False))
    assert learn(relay) == learn(relay) and server.starts == 2


def test_other_capabilities_or_another_revision_get_their_own_answer(serve, server):
    server.change(["a", tool("ask", needs="elicitation")])
    relay = serve(server.entry())
    assert learn(relay) == ["a"]
    assert learn(relay, capabilities={"elicitation": {}, "sampling": {}}) == ["a", "ask"]
    assert Asker(relay, version="2025-03-26").greeting["protocolVersion"] == "2025-03-26"
    assert server.starts == 3
    assert learn(relay, capabilities={"sampling": {}, "elicitation": {}}) == ["a", "ask"]
    assert learn(relay) == ["a"] and server.starts == 3


def test_one_users_list_does_not_reach_another(serve, server):
    server.change(["of-$KEY", "b"])
    relay = serve(server.entry(users={"ann": {"env": {"KEY": "1"}}, "bob": {"env": {"KEY": "2"}},
                                      "cy": {"env": {"KEY": "1"}, "tools": {"deny": "b"}}}),
                  logins("ann", "bob", "cy"))
    assert [learn(relay.user(name)) for name in ("ann", "bob", "cy", "ann")] == [
        ["of-1", "b"], ["of-2", "b"], ["of-1"], ["of-1", "b"]]
    assert server.starts == 2


@pytest.mark.parametrize("settings, capabilities, meta", [
    ({"clientRoots": True}, {"roots": {}}, {}), ({}, {}, {"_meta": {"example.com/key": "k"}})])
def test_a_client_that_could_change_the_answer_is_not_served_from_it(serve, server, settings,
                                                                     capabilities, meta):
    relay = serve(server.entry(**settings))
    learn(relay)
    hello = initialize(capabilities=capabilities)
    hello["params"].update(meta)
    for starts in 2, 3:
        assert "result" in relay.post("/mcp", hello).reply() and server.starts == starts


def test_a_list_from_after_a_call_is_not_kept(serve, server):
    relay = serve(server.entry())
    client = Asker(relay)
    client.call("a", become={"tools": [tool("private")]},
                say=[{"method": "notifications/tools/list_changed"}])
    assert client.names() == ["private"]
    assert learn(relay) == ["a", "b"]


def test_a_list_in_pages_is_kept_whole(serve, server):
    server.change(list("abcde"), pageSize=2)
    relay = serve(server.entry())
    assert Asker(relay).names() == ["a", "b"]
    wait_until(lambda: len(server.heard("tools/list")) == 4 and learn(relay) == list("abcde"),
               "the pool has asked for all pages")


def test_a_process_that_lists_otherwise_is_believed_and_clients_are_told(serve, server,
                                                                         any_transport):
    relay = serve(server.entry(listOnlyTimeout=0.3))
    learn(relay, any_transport)
    rest(relay)
    server.change(["a", "c"])
    caller, other = (Asker(relay, any_transport).listen() for _ in range(2))
    assert caller.names() == other.names() == ["a", "b"]
    caller.report("a")
    for client in caller, other:
        client.await_news("tools/list_changed")
        assert client.names() == ["a", "c"]


def test_a_listen_that_has_waited_gets_the_processs_changes_and_one_acknowledgement(serve, server):
    relay = serve(server.entry(listOnlyTimeout=0.3))
    learn(relay, "stateless")
    rest(relay)
    client = Asker(relay, "stateless").listen()
    assert client.granted == {"toolsListChanged": True, "promptsListChanged": True}
    assert servers_of(relay)["one"]["streams"] == 1 and not relay.keepers
    client.call("a", say=[{"method": "notifications/prompts/list_changed"}])
    assert client.news.next_message()["method"] == "notifications/prompts/list_changed"


def test_a_server_whose_start_has_failed_is_not_passed_off_as_well(start, server, folder):
    relay = start(server.entry())
    relay.expected_in_log.append("cannot start")
    learn(relay)
    server.change(fails=True)
    assert "cannot start" in Asker(relay).call("a")["error"]["message"]
    assert "cannot start" in relay.post("/mcp", initialize()).reply()["error"]["message"]
    relay.stop()
    assert not records(folder)


def test_answers_outlast_a_restart_but_not_a_changed_entry_or_a_restart_of_the_server(start,
                                                                                      server):
    learn(relay := start(server.entry()))
    relay.stop()
    assert learn(relay := start(server.entry())) == ["a", "b"] and server.starts == 1
    client = Asker(relay).listen()
    client.names()
    server.change(["c"])
    relay.operate("restart", "one")
    client.await_news("tools/list_changed")
    assert learn(relay) == ["c"]
    relay.stop()
    for env in {"A": "1", "B": "2"}, {"B": "2", "A": "1"}:
        learn(relay := start(server.entry(env=env)))
        relay.stop()
    assert server.starts == 3


@pytest.mark.parametrize("harm", [
    lambda text: text[:len(text) // 2], lambda text: "", lambda text: "\0" * len(text),
    lambda text: text.replace('"format":2', '"format":3'),
    lambda text: text.replace('"tools":{', '"tools":7,"x":{'),
    lambda text: json.dumps({key: {**value, "time": int(time.time()) - 8 * 86400}
                             if isinstance(value, dict) else value
                             for key, value in json.loads(text).items()})])
def test_a_damaged_or_old_record_costs_one_start(start, server, folder, harm):
    learn(relay := start(server.entry()))
    relay.stop()
    [record] = records(folder)
    record.write_text(harm(record.read_text()))
    relay = start(server.entry())
    assert learn(relay) == learn(relay) == ["a", "b"] and server.starts == 2


@pytest.mark.parametrize("harm", [
    lambda path: path.unlink(), lambda path: path.write_text(""),
    lambda path: path.write_text(path.read_text().replace('"b"', '"c"'))])
def test_a_damaged_or_missing_list_costs_one_start(start, server, folder, harm):
    learn(relay := start(server.entry()))
    relay.stop()
    [tools] = [path for path in results(folder) if "inputSchema" in path.read_text()]
    harm(tools)
    relay = start(server.entry())
    assert learn(relay) == learn(relay) == ["a", "b"] and server.starts == 2


def test_equal_lists_are_stored_once_and_go_with_their_last_record(start, server, folder):
    relay = start(server.entry())
    for n in range(5):
        learn(relay, capabilities={"experimental": {str(n): {}}})
    relay.stop()
    assert len(records(folder)) == 5
    assert sum("inputSchema" in path.read_text() for path in results(folder)) == 1
    relay = start(server.entry())
    relay.operate("restart", "one")
    relay.stop()
    assert not records(folder) and not results(folder)


@pytest.mark.parametrize("version", [1, 2])
def test_a_record_of_each_format_is_read(start, server, folder, version):
    learn(relay := start(server.entry()))
    relay.stop()
    [record] = records(folder)
    # The key has the test's own paths in it, and a time must be recent.
    stored = json.loads((FIXTURES / f"format-{version}.json").read_text())
    own = json.loads(record.read_text())
    for result in FIXTURES.glob(f"format-{version}-results/*"):
        shutil.copy(result, record.parent)
    assert stored["profile"] == own["profile"]
    for part in "greeting", "tools", "resources":
        stored[part]["time"] = own["greeting"]["time"]
    record.write_text(json.dumps({**stored, "source": own["source"]}))

    client = Asker(start(server.entry()))
    assert client.greeting["serverInfo"]["name"] == "stored" and client.names() == ["kept"]
    assert client.ask("resources/list")["error"]["code"] == -32601 and server.starts == 1


@pytest.mark.parametrize("settings, shown", [
    ({"env": {"KEY": "s3cret\"value"}}, 's3cret"value'),
    ({"users": {"*": {"env": {"OWN": "s3cret-value"}}}}, "s3cret-value"),
    ({"env": {"DB": "postgres://ann:s3cret-value@db/x"}}, "postgres://ann:s3cret-value@db"),
    ({"more": ["--api-key", "s3cret-value"]}, "s3cret-value")])
def test_an_answer_that_shows_a_secret_is_not_stored(start, server, folder, settings, shown):
    server.change([tool("a", description=shown)])
    entry = server.entry(**settings)
    entry["args"] += entry.pop("more", [])
    relay = start(entry)
    assert learn(relay) == learn(relay) and server.starts == 1
    relay.stop()
    assert not files_holding(folder / "state", b"s3cret")


def test_clients_cannot_make_the_store_grow_without_end(start, folder):
    relay = start({"command": DEMO})
    for n in range(270):
        learn(relay, capabilities={"experimental": {str(n): {}}})
    relay.stop()
    assert len(records(folder)) == 256


def test_calls_go_on_and_answers_are_stored_again_after_the_folder_is_removed(start, server,
                                                                              folder):
    learn(relay := start(server.entry()))
    wait_until(lambda: records(folder), "it is stored")
    shutil.rmtree(folder / "state/default/answers")
    versions = iter(range(100))
    wait_until(lambda: learn(relay, capabilities={"experimental": {str(next(versions)): {}}})
               and records(folder), "it is stored again")


def test_among_several_servers_the_lists_are_learned_once_when_one_is_added(start, server, folder):
    other, late = Scripted(folder, "other", ["x"]), Scripted(folder, "late", ["y"])
    servers = {"s": server.entry(), "other": other.entry(scope="shared")}
    wait_until_at_rest(relay := start(servers), server, other)
    relay.stop()

    relay = start(servers)
    (folder / "servers.json").write_text(json.dumps({**servers, "late": late.entry()}))
    relay.operate("reload")
    wait_until_at_rest(relay, late)
    assert Asker(relay, base="/s").names("prompts") == ["p"]
    assert Asker(relay, base="/other", capabilities={"sampling": {}}).names() == ["x"]
    assert Asker(relay, base="/late").names() == ["y"]
    assert server.starts == other.starts == late.starts == 1


def test_a_batch_of_a_list_and_a_call_is_served_by_one_process(serve, server):
    learn(relay := serve(server.entry()))
    replies = Asker(relay).client.post([
        request(1, "tools/list"), request(2, "tools/call", {"name": "a"})]).json()
    assert sorted(reply["id"] for reply in replies if "result" in reply) == [1, 2]

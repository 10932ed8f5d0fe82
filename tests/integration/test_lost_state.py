"""When a client is spared the refusal that tells of lost state."""
import json

import pytest

from harness.client import logins, text_of
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO, wait_until

READ = tool("read", annotations={"readOnlyHint": True})


def outcome(client, name):
    reply = client.call(name)
    if reply["result"].get("isError"):
        assert "was not run" in text_of(reply)
        return "refused"
    own, *more = reply["result"]["content"]
    assert "state was lost" not in own["text"]
    assert all("state was lost" in item["text"] for item in more) and len(more) <= 1
    return "noted" if more else "run"


def lose(relay, how):
    if how == "server":
        relay.operate("restart", "one")
    elif how == "pool":
        relay.expected_in_log.append("is started again")
        relay.operate("restart", "--pool", "default")
    elif how == "session":
        relay.operate("kill", *(s["session"] for s in relay.ask("sessions")["sessions"]
                                if s["server"] == "one"))
    else:
        relay.kill(relay.pool)


@pytest.fixture
def meet(serve, folder):
    """Returns the relay, a client that has listed the tools, and what their names begin with."""
    def meet(via_hub=False, **script):
        server = Scripted(folder, "s", [READ, "write"], **script)
        relay = serve({"one": server.entry(), "two": {"command": DEMO}})
        client = Asker(relay, base="" if via_hub else "/one")
        assert client.names()
        return relay, client, "one__" * via_hub

    return meet


@pytest.mark.parametrize("how, via_hub", [("server", False), ("pool", False), ("server", True),
                                          ("pool", True), ("session", True)])
def test_reads_go_on_with_a_notice_and_the_next_write_is_refused_once(meet, how, via_hub):
    relay, client, prefix = meet(via_hub)
    assert outcome(client, prefix + "read") == "run"
    lose(relay, how)
    assert [outcome(client, prefix + name) for name in ("read", "read", "write", "write")] == [
        "noted", "run", "refused", "run"]
    lose(relay, how)
    assert [outcome(client, prefix + "read") for _ in range(2)] == ["refused", "run"]


def test_a_write_is_refused_after_reads_even_with_no_notice_before_it(meet):
    relay, client, _ = meet()
    assert outcome(client, "read") == "run"
    lose(relay, "server")
    assert [outcome(client, name) for name in ("write", "read")] == ["refused", "run"]


def test_a_tool_that_was_never_listed_counts_as_one_that_writes(meet):
    relay, client, _ = meet()
    assert outcome(client, "unlisted") == "run"
    lose(relay, "server")
    assert outcome(client, "read") == "refused"


def test_a_write_is_remembered_by_a_pool_that_is_killed_at_once(meet):
    relay, client, _ = meet()
    assert outcome(client, "read") == "run"
    relay.wait_until_stored(client.client, lambda record: record.get("hasOnlyRead"))
    assert outcome(client, "write") == "run"
    lose(relay, "crash")
    assert outcome(client, "read") == "refused"


@pytest.mark.parametrize("how, via_hub", [("server", False), ("pool", False), ("session", True)])
def test_a_stateless_server_has_nothing_to_lose(meet, how, via_hub):
    relay, client, prefix = meet(via_hub, modern=True)
    assert outcome(client, prefix + "write") == "run"
    lose(relay, how)
    assert outcome(client, prefix + "write") == "run"


@pytest.mark.parametrize("kind, expected", [("json", "run"), ("modern", "run"),
                                            ("streamable", "refused"), ("sse", "refused")])
def test_a_remote_server_has_state_only_if_it_begins_a_session(serve, remote, kind, expected):
    remote.kind = kind
    if kind == "json":
        remote.behave = lambda visit: (
            visit.reply(200, remote.result_of(visit.message))
            if visit.command == "POST" and "id" in visit.message else visit.reply(202))
    relay = serve({"one": {"url": remote.url}})
    client = Asker(relay)
    assert outcome(client, "echo") == "run"
    lose(relay, "server")
    wait_until(lambda: not relay.keepers, "its process is gone")
    assert outcome(client, "echo") == expected


def test_a_tool_that_writes_since_a_reload_is_refused_once(serve, folder):
    server = Scripted(folder, "s", [tool("query", annotations={"readOnlyHint": True})])
    client = Asker(relay := serve(server.entry()))
    client.names()
    client.report("query")
    server.change([tool("query")])
    (folder / "servers.json").write_text(json.dumps({"one": server.entry(env={"MODE": "rw"})}))
    relay.operate("reload")
    assert client.call("query")["result"]["isError"] and len(server.heard("tools/call")) == 1


def test_a_hint_that_another_user_has_got_does_not_count(serve, folder):
    server = Scripted(folder, "s", [tool("query", annotations={"readOnlyHint": "$HINT"})])
    server.path.write_text(server.path.read_text().replace('"$HINT"', "$HINT"))
    relay = serve(server.entry(users={"ann": {"env": {"HINT": "true"}},
                                      "bob": {"env": {"HINT": "false"}}}), logins("ann", "bob"))
    bob, ann = (Asker(relay.user(name)) for name in ("bob", "ann"))
    for client in bob, ann:
        client.names()
    for client in bob, ann:
        client.report("query")
    relay.operate("restart", "one")
    assert [bool(client.call("query")["result"].get("isError")) for client in (bob, ann)] == [
        True, False]

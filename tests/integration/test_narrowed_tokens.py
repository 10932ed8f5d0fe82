"""Tokens that open less than their user may use."""
import json
import pathlib
import shutil
import subprocess

import pytest

from harness.client import initialize, text_of, tool_call
from harness.portal import add_person
from harness.scripted import Asker, Scripted, tool
from harness.system import RELAY

FORMAT_2 = pathlib.Path(__file__).with_name("tokens") / "format-2.json"
READS = {"annotations": {"readOnlyHint": True}}
TOOLS = [tool("get", **READS), tool("list", **READS), tool("put")]
HUBS = {"auth": {}, "hubs": {"all": {}, "find": {"search": True}}}


@pytest.fixture(params=["legacy", "modern"])
def members(request, folder):
    return {name: Scripted(folder, name, TOOLS, prompts=[{"name": "p"}],
                           resources=[{"name": "r", "uri": f"{name}://r"}],
                           answers={"own/method": {}}, modern=request.param == "modern")
            for name in "ab"}


@pytest.fixture
def relay(serve, members):
    return serve({name: member.entry() for name, member in members.items()}, HUBS)


def narrowed(relay, *options):
    return relay.bearing(relay.ask("token", "add", "bot", *options)["token"])


def called(members):
    return sorted(f"{name}__{call['params']['name']}" for name, member in members.items()
                  for call in member.heard("tools/call"))


@pytest.mark.parametrize("options, opened", [
    (["--server", "a"], ["a__get", "a__list", "a__put"]),
    (["--tool", "g*", "--tool", "b__put"], ["a__get", "b__get", "b__put"]),
    (["--read-only", "--server", "[b-z]"], ["b__get", "b__list"])], ids=str)
def test_it_holds_at_a_server_in_a_hub_and_in_search(relay, members, any_transport, options,
                                                     opened):
    everything = [f"{name}__{each['name']}" for name in members for each in TOOLS]
    wide, bot = narrowed(relay), narrowed(relay, *options)
    assert Asker(wide, any_transport, "/all").names() == everything
    hub, search = Asker(bot, any_transport, "/all"), Asker(bot, any_transport, "/find")
    assert hub.names() == opened
    found = search.call("search_tools", query="get list put", limit=50)["result"]
    assert sorted(each["name"] for each in found["structuredContent"]["tools"]) == opened
    for name in everything:
        hub.call(name)
        search.call("call_tool", name=name)
    for name in members:
        if any(each.startswith(name) for each in opened):
            direct = Asker(bot, any_transport, "/" + name)
            for each in TOOLS:
                direct.call(each["name"])
            assert {f"{name}__{each}" for each in direct.names()} <= set(opened)
        else:
            assert bot.post(f"/{name}/mcp", initialize()).status == 403
    assert called(members) == sorted(opened * 3)
    assert Asker(wide, any_transport, "/all").names() == everything


@pytest.mark.parametrize("base, name", [("/a", "put"), ("/all", "a__put")])
def test_it_cannot_use_a_session_that_a_wider_token_has_begun(relay, members, base, name):
    wide, bot = narrowed(relay), narrowed(relay, "--read-only")
    session, old = wide.session(base + "/mcp"), wide.sse(base + "/sse")
    assert "result" in old.begin(initialize()).next_message()
    session.web = old.web = bot
    for refused in (session.post(tool_call(1, name)), session.send("GET"), session.send("DELETE"),
                    old.post(tool_call(1, name))):
        assert refused.status == 404
    assert bot.sse(base + "/sse", {"Last-Event-ID": old.stream.last_id}).path != old.path
    session.web = narrowed(relay)
    assert "result" in session.post(tool_call(1, name)).reply() and called(members) == ["a__put"]


def test_a_session_is_as_narrow_after_the_pool_has_died(relay, members):
    session = (bot := narrowed(relay, "--tool", "get")).session("/a/mcp")
    relay.wait_until_stored(session)
    relay.kill(relay.pool)
    assert "error" in session.post(tool_call(1, "put")).reply()
    assert "result" in session.post(tool_call(2, "get")).reply()
    relay.kill(relay.front)
    assert Asker(bot, base="/a").names() == ["get"]


def test_a_token_for_tools_opens_nothing_else(relay, members):
    asks = [("prompts/get", {"name": "p"}), ("resources/read", {"uri": "a://r"}),
            ("own/method", {})]
    for option, is_open in ("--tool=*", False), ("--read-only", False), ("--server=a", True):
        client = Asker(narrowed(relay, option), base="/a")
        assert ["result" in client.ask(*ask) for ask in asks] == [is_open] * 3
        assert ("narrowed" in str(client.ask("tasks/list"))) != is_open
        assert bool(client.names("prompts")) == bool(client.names("resources")) == is_open


def test_a_tool_that_is_no_longer_read_only_is_closed(relay, members):
    client = Asker(narrowed(relay, "--read-only"), base="/a")
    assert client.names() == ["get", "list"]
    client.call("get", become={"tools": [TOOLS[0], tool("list")]},
                say=[{"method": "notifications/tools/list_changed"}])
    assert "error" in client.call("list") and called(members) == ["a__get"]


def test_its_lists_are_not_for_shared_caches(relay):
    for base in "/a", "/all":
        client = Asker(narrowed(relay, "--read-only"), "stateless", base)
        assert client.result("tools/list")["cacheScope"] == "private"


def test_it_opens_no_more_than_its_user_may_use(serve, folder):
    server = Scripted(folder, "s", TOOLS)
    relay = serve({"a": server.entry(tools={"deny": ["put"]}), "b": server.entry(allow=["ann"])},
                  HUBS)
    assert Asker(narrowed(relay, "--server", "*", "--tool", "*"), base="/all").names() == [
        "a__get", "a__list"]


def test_a_broadcast_server_whose_replies_go_to_all_is_closed_to_it(serve, folder):
    relay = serve(Scripted(folder, "s", TOOLS).entry(scope="broadcast"), {"auth": {}})
    assert narrowed(relay, "--read-only").get("/sse").status == 403
    assert narrowed(relay, "--server", "one").get("/sse").status == 200


def test_a_personal_token_is_narrowed_on_the_page(gateway, folder):
    server = Scripted(folder, "s", TOOLS)
    ann = add_person(relay := gateway({"a": server.entry(), "b": server.entry()}), "ann")
    form = ann.open("account/access")
    page = ann.submit(form, "account/access", label="ci", servers="a", tools="get, put",
                      readOnly="yes")
    assert "servers a; tools get, put; read-only" in page.text
    client = Asker(relay.bearing("mcpp_" + page.text.split("mcpp_")[1].split()[0]))
    assert client.names() == ["a__get"] and "get" in text_of(client.call("a__get"))
    for servers in "a\nb", "x" * 5000, ",":
        page = ann.submit(form, "account/access", label="ci", servers=servers)
        assert page.status == 400 and "mcpp_" not in page.text


def test_a_file_of_format_2_is_read(serve, folder):
    shutil.copy(FORMAT_2, folder / "servers.tokens")
    server = Scripted(folder, "s", TOOLS)
    relay = serve({"a": server.entry(), "b": server.entry()}, HUBS)
    relay.operate("token", "add", "cy")
    assert Asker(relay.bearing("secret-of-bot"), base="/all").names() == ["a__get"]
    assert len(Asker(relay.bearing("secret-of-ann"), base="/all").names()) == 6
    kept = json.loads((folder / "servers.tokens").read_text())
    assert (kept["format"], kept["tokens"][:3]) == (2, json.loads(FORMAT_2.read_text())["tokens"])


@pytest.mark.parametrize("right, wrong", [
    ('"readOnly"', '"read_only"'), ('"servers"', '"server"'), ('["a"]', "[]"), ('["a"]', '"a"'),
    ("true", '"yes"')])
def test_a_slip_in_the_file_does_not_widen_a_token(folder, right, wrong):
    (folder / "tokens.json").write_text(FORMAT_2.read_text().replace(right, wrong))
    done = subprocess.run([RELAY, "token", "list", "--config", folder], capture_output=True)
    assert done.returncode == 1 and b"tokens.json:2:" in done.stderr


def test_a_server_that_is_not_there_is_warned_of(serve, run, folder):
    relay = serve(Scripted(folder, "s", TOOLS).entry(), {"auth": {}})
    said = relay.operate("token", "add", "bot", "--server", "o*", "--server", "one,two").stderr
    assert '"one,two" fits no server' in said and "o*" not in said
    assert run().operate("token", "add", "bot", "--server", "demo").stdout


def test_access_says_which_tokens_open_less_than_it_shows(relay):
    wide, narrow = (relay.ask("token", "add", "ci", *more)["id"] for more in ([], ["--read-only"]))
    shown = relay.operate("access", "ci").stdout
    assert f"token {narrow}: it is narrowed, and opens less than this: read-only" in shown
    assert wide not in shown

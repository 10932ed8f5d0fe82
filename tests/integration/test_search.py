"""A hub with `search` offers three tools, through which a model finds and calls the rest."""
import json

import pytest

from harness.client import logins, text_of
from harness.scripted import Asker, Scripted, tool

SEARCH = {"hubs": {"all": {"search": True}}}
TOOLS = [
    tool("getWeatherReport", description="Says what it is like outside."),
    tool("send_mail", description="Delivers letters to people."),
    tool("read_file", description="Gives what a file holds.", annotations={"readOnlyHint": True}),
    tool("lookup", inputSchema={"type": "object", "properties": {
        "isbn": {"type": "string", "description": "The number of a book"}}}),
    tool("redraw", description="Draws the weather again.", _meta={"ui": {"visibility": ["app"]}}),
]


def found(client, query, **more):
    reply = client.call("search_tools", query=query, **more)
    assert json.loads(text_of(reply)) == reply["result"]["structuredContent"]
    return [definition["name"] for definition in reply["result"]["structuredContent"]["tools"]]


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", TOOLS)


@pytest.fixture
def client(serve, server):
    return Asker(serve({"s": server.entry()}, SEARCH), base="/all")


def test_three_fixed_tools_find_and_call_the_others(serve, server, any_transport):
    client = Asker(serve({"s": server.entry()}, SEARCH), any_transport, "/all")
    fixed = ["search_tools", "call_tool", "call_read_only_tool"]
    assert client.names() == fixed and "search_tools" in client.greeting["instructions"]
    assert client.call("search_tools", query="mail")["result"]["structuredContent"] == {
        "tools": [{**TOOLS[1], "name": "s__send_mail"}]}
    assert client.report("call_tool", name="s__send_mail", arguments={"to": "x"})["calls"] == 1
    assert server.heard("tools/call")[0]["params"]["arguments"] == {"to": "x"}
    assert client.names() == fixed


def test_names_descriptions_and_parameters_are_searched_by_their_stems(client):
    for query, name in {"WEATHER reports": "getWeatherReport", "getweatherreport":
                        "getWeatherReport", "sending": "send_mail", "s__send_mail": "send_mail",
                        "deliver a letter": "send_mail", "ISBN": "lookup", "books": "lookup",
                        "outsi": "getWeatherReport", "get": "getWeatherReport",
                        "could you please tell me what is in this file": "read_file"}.items():
        assert found(client, query) == [f"s__{name}"], query


def test_the_best_come_first_up_to_the_limit(serve, server):
    server.change([tool(f"t{n}", description="a note") for n in range(60)] + ["note"])
    client = Asker(serve({"s": server.entry()}, SEARCH), base="/all")
    assert found(client, "note") == ["s__note", "s__t0", "s__t1", "s__t2", "s__t3"]
    assert [len(found(client, "note", limit=n)) for n in (1, "7", 8.0, 1000)] == [1, 7, 8, 50]


def test_a_query_is_only_words(client):
    for query in "", "the", '"', "name:* NEAR(", "é" * 100000, "unheard-of " * 10000:
        assert found(client, query) == []
    assert found(client, 'mail" AND NOT "mail') == ["s__send_mail"]


def test_a_model_is_told_what_it_has_done_wrong(client, server):
    for name, arguments, hint in [
            ("search_tools", {}, "query"), ("search_tools", {"query": "x", "limit": -1}, "limit"),
            ("call_tool", {}, "name"),
            ("call_tool", {"name": "s__lookup", "arguments": 1}, "object"),
            ("call_tool", {"name": "call_tool"}, "no tool of that name"),
            ("call_read_only_tool", {"name": "s__send_mail"}, "readOnlyHint"),
            ("call_read_only_tool", {"name": "s__unlisted"}, "no tool of that name")]:
        reply = client.call(name, **arguments)
        assert reply["result"]["isError"] and hint in text_of(reply)
    assert not server.heard("tools/call")
    assert client.report("call_read_only_tool", name="s__read_file")["name"] == "read_file"


def test_it_finds_only_what_the_caller_may_call(serve, server, folder):
    relay = serve({"s": server.entry(users={"bob": {"tools": {"deny": "send_*"}}}),
                   "own": Scripted(folder, "own", ["mail_merge"]).entry(allow="ann")},
                  {**logins("ann", "bob"),
                   "hubs": {"all": {"search": True, "tools": {"deny": "*__read_*"}}}})
    ann, bob = Asker(relay.user("ann")), Asker(relay.user("bob"))
    assert sorted(found(ann, "mail file")) == ["own__mail_merge", "s__send_mail"]
    assert found(bob, "mail file") == []
    for name in "s__send_mail", "own__mail_merge", "s__read_file":
        reply = bob.call("call_tool", name=name)
        assert "error" in reply or reply["result"]["isError"]
    assert not server.heard("tools/call")


def test_it_follows_a_members_changes(client):
    assert found(client.listen(), "fax") == []
    client.call("call_tool", name="s__lookup", arguments={
        "become": {"tools": [tool("send_fax")]},
        "say": [{"method": "notifications/tools/list_changed"},
                {"method": "notifications/prompts/list_changed"}]})
    # The three tools have not changed, so only the second is passed on.
    assert client.news.next_message()["method"] == "notifications/prompts/list_changed"
    assert found(client, "send") == ["s__send_fax"]

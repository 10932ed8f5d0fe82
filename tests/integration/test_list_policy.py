"""`rename`, and policy for prompts and resources: on a server's own URL and in a hub."""

import pytest

from harness.client import logins
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO

BASES = pytest.mark.parametrize("base, lead", [("", ""), ("/all", "one__")])


@pytest.fixture
def server(folder):
    return Scripted(
        folder, "s", [tool("a", description="Old.", title="A"), "b", "c"],
        prompts=[{"name": "open"}, {"name": "secret"}],
        resources=[{"uri": f"file:///{top}/x", "name": "x"} for top in ("pub", "etc")],
        resourceTemplates=[{"uriTemplate": f"file:///{top}/{{f}}", "name": "f"}
                           for top in ("pub", "etc")])


@BASES
def test_a_tool_is_listed_and_called_by_its_new_name(serve, server, any_transport, base, lead):
    relay = serve(server.entry(rename={"a": {"name": "x", "description": "New ${text}."},
                                       "b": "y"}))
    client = Asker(relay, any_transport, base)
    assert client.result("tools/list")["tools"] == [
        tool(lead + "x", description="New ${text}.", title="A"), tool(lead + "y"), tool(lead + "c")]
    assert [client.report(lead + name)["name"] for name in "xyc"] == ["a", "b", "c"]
    assert client.call(lead + "a")["error"]["code"] == -32602


@BASES
def test_policy_goes_by_the_servers_own_name(serve, server, base, lead):
    client = Asker(serve(server.entry(rename={"a": "b", "b": "a"}, tools={"deny": "a"})), base=base)
    assert client.names() == [lead + "a", lead + "c"]
    assert client.report(lead + "a")["name"] == "b" and "error" in client.call(lead + "b")


def test_a_tool_whose_name_is_given_to_another_is_left_out(serve, server):
    client = Asker(relay := serve(server.entry(rename={"a": "c"})))
    assert client.names() == ["c", "b"] and client.report("c")["name"] == "a"
    relay.log.wait_for('its own tool "c" is left out')


@BASES
def test_a_closed_prompt_is_neither_listed_nor_got_nor_completed(serve, server, any_transport, base,
                                                                 lead):
    relay = serve(server.entry(users={"bob": {"prompts": {"deny": "sec*"}}}), logins("ann", "bob"))
    ann, bob = (Asker(relay.user(name), any_transport, base) for name in ("ann", "bob"))
    assert len(ann.names("prompts")) == 2 and bob.names("prompts") == [lead + "open"]
    for client, name, outcome in (bob, "open", "result"), (bob, "secret", "error"), (
            bob, "SECRET", "error"), (ann, "secret", "result"):
        ref = {"type": "ref/prompt", "name": lead + name}
        assert outcome in client.ask("prompts/get", {"name": lead + name})
        assert outcome in client.ask("completion/complete", {"ref": ref, "argument": {}})


@pytest.mark.parametrize("base, lead", [("", "file://"), ("/all", "file://one__")])
@pytest.mark.parametrize("rules", [{"deny": "file:///etc/*"}, ["file:///pub/*"]])
def test_a_closed_resource_cannot_be_reached_by_any_spelling(serve, server, base, lead, rules):
    client = Asker(serve(server.entry(resources=rules)), base=base)
    assert client.result("resources/list")["resources"] == [{"uri": lead + "/pub/x", "name": "x"}]
    assert client.result("resources/templates/list")["resourceTemplates"] == [
        {"uriTemplate": lead + "/pub/{f}", "name": "f"}]
    for path in ("/etc/x", "/pub/../etc/x", "/pub/%2e%2e/etc/x", "/%65tc/x", "//etc/x", "/ETC/x",
                 "/pub/..\\etc/x"):
        for method in "resources/read", "resources/subscribe":
            assert "error" in client.ask(method, {"uri": lead + path}), path
    assert "error" in client.ask("completion/complete", {
        "ref": {"type": "ref/resource", "uri": lead + "/etc/{f}"}, "argument": {}})
    assert not server.heard("resources/read") and not server.heard("completion/complete")
    assert client.result("resources/read", {"uri": lead + "/pub/y"})["contents"]


def test_nor_by_another_spelling_of_its_host(serve, server):
    client = Asker(serve(server.entry(resources={"deny": ["file:///etc/x", "db://host/*"]})))
    for uri in ("file:/etc/x", "file:etc/x", "file://LocalHost/etc/x", "file:///etc/x/",
                "db://@host/x", "db://a:b@host/x", "db://host:/x", "db://host./x"):
        assert "error" in client.ask("resources/read", {"uri": uri}), uri
    assert not server.heard("resources/read")
    assert client.result("resources/read", {"uri": "db://host.example/x"})


def test_a_hubs_policy_holds_for_names_that_the_member_does_not_list(serve, server):
    relay = serve(server.entry(rename={"a": "delete"}),
                  {"hubs": {"dev": {"tools": {"deny": ["*__delete", "one__b"]}}}})
    client = Asker(relay, base="/dev",
                   capabilities={"extensions": {"io.modelcontextprotocol/ui": {}}})
    assert all("error" in client.call("one__" + name) for name in ("delete", "a", "b", "b ", "B"))
    assert not server.heard("tools/call") and client.report("one__c")


def test_a_member_stays_in_the_list_of_a_caller_who_is_over_its_rate(serve, server):
    client = Asker(serve(server.entry(maxCallsPerUser=3)), "stateless", "/all")
    assert ["error" in client.call("one__a") for _ in range(3)] == [False] * 3
    assert "maxCallsPerUser" in client.call("one__a")["error"]["message"]
    assert [len(client.names()) for _ in range(5)] == [3] * 5


def test_a_listen_is_not_granted_a_closed_resource(serve, server):
    client = Asker(serve(server.entry(resources=["file:///pub/*"])), "stateless")
    assert "error" in client.ask("subscriptions/listen", {"notifications": {
        "resourceSubscriptions": ["file:///pub/x", "file:///etc/x"]}})
    assert client.listen(resourceSubscriptions=["file:///pub/x"]).granted["resourceSubscriptions"]


@pytest.mark.parametrize("settings, relay, cause", [
    ({"rename": {"a": "x", "b": "x"}}, {}, 'would both be "x"'),
    ({"rename": {"a": {"name": "x\n"}}}, {}, "printable"),
    ({"prompts": {"denny": ["a"]}}, {}, 'did you mean "deny"'),
    ({"resources": ["a "]}, {}, "has a space"),
    ({"pin": "yes"}, {}, "pin"),
    ({"lazy": 1.5}, {}, "lazy"),
    ({}, {"hubs": {"a/b": {}}}, "a hub's name"),
    ({}, {"hubs": {"h": {"tool": {"deny": "*"}}}}, 'did you mean "tools"'),
    ({}, {"hubs": {"h": {"allow": ["team:x"]}}}, "must be a user's name"),
    ({}, {"hubs": {"one": {}}}, "one"),
])
def test_check_names_a_mistake(check, settings, relay, cause):
    done = check({"mcpServers": {"one": {"command": DEMO, **settings}}, "relay": relay})
    assert done.returncode == 1 and cause in done.stderr, done.stderr

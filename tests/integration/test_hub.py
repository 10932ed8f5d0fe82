"""One URL for all servers: names, URIs and ids, and each member's own rules."""
import json
import re

import pytest

from harness.client import initialize, logins, request, text_of
from harness.scripted import Asker, Scripted, servers_of, tool, wait_until_at_rest
from harness.system import DEMO, IS_SANITIZED, MIB, wait_until

APPS = {"extensions": {"io.modelcontextprotocol/ui": {}}}


def full_server(folder, name, **script):
    return Scripted(folder, name, ["same", f"only-{name}"], prompts=[{"name": "p"}],
                    resources=[{"uri": "file:///same.txt", "name": "same"}],
                    resourceTemplates=[{"uriTemplate": "db://rows/{id}", "name": "row"}], **script)


@pytest.fixture
def two(serve, folder):
    """A relay with an old and a modern server that have the same names and URIs."""
    a, b = full_server(folder, "a"), full_server(folder, "b", modern=True)
    return serve({"a": a.entry(), "b": b.entry()}), a, b


def test_tools_and_prompts_of_all_members_are_served(two, any_transport):
    client = Asker(two[0], any_transport)
    assert client.names() == ["a__same", "a__only-a", "b__same", "b__only-b"]
    assert client.names("prompts") == ["a__p", "b__p"]
    for name in "ab":
        report = client.report(f"{name}__same")
        assert (report["server"], report["name"]) == (name, "same")
        got = client.result("prompts/get", {"name": f"{name}__p", "arguments": {"x": "1"}})
        assert (got["server"], got["params"]["name"]) == (name, "p")
    assert client.call("c__same")["error"] == {"code": -32602, "message": "Unknown tool: c__same"}
    assert client.call("same")["error"]["code"] == -32602
    assert client.ask("example/unknown")["error"]["code"] == -32601


def test_a_uri_holds_in_lists_templates_results_links_and_completion(two, any_transport):
    client = Asker(two[0], any_transport)
    uris = [item["uri"] for item in client.result("resources/list")["resources"]]
    templates = [item["uriTemplate"] for item in
                 client.result("resources/templates/list")["resourceTemplates"]]
    assert uris == ["file://a__/same.txt", "file://b__/same.txt"]

    for name, uri, template in zip("ab", uris, templates):
        for wanted in uri, template.format(id=7):
            assert client.result("resources/read", {"uri": wanted})["contents"] == [
                {"uri": wanted, "text": name}]
        for ref, own in ({"type": "ref/resource", "uri": template}, "db://rows/{id}"), (
                {"type": "ref/prompt", "name": f"{name}__p"}, "p"):
            got = client.result("completion/complete", {"ref": ref, "argument": {}})
            assert got["server"] == name and own in got["params"]["ref"].values()

        own = {"uri": "file:///same.txt", "name": "file:///same.txt"}
        content = client.call(f"{name}__same", result={"content": [
            {"type": "resource_link", **own}, {"type": "resource", "resource": own},
            {"type": "resource_link", "uri": "https://example.com/x", "name": "web"}],
            "structuredContent": own})["result"]
        assert content["content"][0] == {"type": "resource_link", **own, "uri": uri}
        assert content["content"][1]["resource"]["uri"] == uri
        assert content["content"][2]["uri"] == "https://example.com/x"
        assert content["structuredContent"] == own
    assert "error" in client.ask("resources/read", {"uri": "file:///same.txt"})


def test_a_uri_as_its_server_writes_it_works_where_only_one_has_it(serve, folder):
    a = Scripted(folder, "a", [], resources=[{"uri": "x://doc", "name": "d"}])
    b = Scripted(folder, "b", [], resources=[], resourceTemplates=[{"uriTemplate": "y://{id}"}])
    client = Asker(serve({"a": a.entry(), "b": b.entry()})).listen()
    for uri, name in ("x://doc", "a"), ("y://5", "b"):
        assert client.result("resources/read", {"uri": uri})["contents"] == [
            {"uri": uri, "text": name}]
    client.result("resources/subscribe", {"uri": "x://doc"})
    client.call("a__t", say=[{"method": "notifications/resources/updated",
                              "params": {"uri": "x://doc"}}])
    assert client.await_news("resources/updated")["params"]["uri"] == "x://doc"


def test_an_update_comes_under_the_uri_that_was_subscribed_to(two, any_transport):
    client, uri = Asker(two[0], any_transport), "file://a__/same.txt"
    if any_transport == "stateless":
        assert client.listen(resourceSubscriptions=[uri, "no://one"]).granted[
            "resourceSubscriptions"] == [uri]
    else:
        assert client.listen().result("resources/subscribe", {"uri": uri})["server"] == "a"
    client.call("a__same", say=[{"method": "notifications/resources/updated",
                                 "params": {"uri": "file:///same.txt"}}])
    assert client.await_news("resources/updated")["params"]["uri"] == uri


def test_a_members_list_change_reaches_the_client(two, any_transport):
    client = Asker(two[0], any_transport).listen()
    client.names()
    client.call("a__same", become={"tools": [tool("new")]},
                say=[{"method": "notifications/tools/list_changed"}])
    client.await_news("tools/list_changed")
    assert client.names() == ["a__new", "b__same", "b__only-b"]


def test_a_change_that_another_client_causes_on_a_shared_member_is_told(serve, folder):
    a, b = Scripted(folder, "a", ["t"]), Scripted(folder, "b", ["t"])
    wait_until_at_rest(relay := serve({"a": a.entry(scope="shared"), "b": b.entry()}), a, b)
    idle = Asker(relay).listen()
    idle.names()
    Asker(relay, base="/a").call("t", become={"tools": [tool("new")]},
                                 say=[{"method": "notifications/tools/list_changed"}])
    idle.await_news("tools/list_changed")
    assert idle.names() == ["a__new", "b__t"]


def test_connecting_and_listing_begins_no_session_and_starts_no_process(two):
    relay, a, b = two
    wait_until_at_rest(relay, a, b)
    client = Asker(relay).listen()
    for method in "tools", "prompts", "resources", "resources/templates":
        client.result(method + "/list")
    client.result("logging/setLevel", {"level": "error"})
    assert [s["server"] for s in relay.ask("sessions")["sessions"]] == ["all"]
    assert a.starts == b.starts == 1

    client.report("a__same")
    assert [s["server"] for s in relay.ask("sessions")["sessions"]] == ["a", "all"]
    assert a.heard("initialize")[-1]["params"] == initialize()["params"]
    assert a.heard("logging/setLevel")[0]["params"] == {"level": "error"} and b.starts == 1
    client.client.delete()
    wait_until(lambda: not relay.ask("sessions")["sessions"] and not relay.keepers, "both end")


def test_names_fit_models_apis_and_stay_the_same(serve, folder):
    names = ["x__y", "dotted.name", "dotted_name", "é", "n" * 100, "n" * 101, "a_12345678"]
    servers = {"s": Scripted(folder, "s", names).entry(),
               "odd.one": Scripted(folder, "odd", ["t"]).entry(),
               "p": Scripted(folder, "p", ["t"]).entry(prefix="q")}
    listed = Asker(relay := serve(servers)).names()
    assert len(set(listed)) == 9 and all(re.fullmatch(r"[\w-]{1,60}", n, re.A) for n in listed)
    assert {"s__x__y", "s__dotted_name", "q__t", "s__a_12345678"} < set(listed)
    relay.stop()

    # A client of an earlier run calls them without having listed.
    for transport in "streamable", "stateless":
        client = Asker(relay := serve(servers), transport)
        assert [client.report(name)["name"] for name in listed] == ["t", "t", *names]
        relay.stop()


def test_a_clash_is_reported_and_not_settled_by_chance(serve, folder):
    relay = serve({"a": Scripted(folder, "a", ["same", "mine", "c__t"]).entry(prefix=""),
                   "b": Scripted(folder, "b", ["same"]).entry(prefix=""),
                   "c": Scripted(folder, "c", ["t"]).entry()})
    client = Asker(relay)
    assert client.names() == ["mine", "c__t"]
    relay.log.wait_for('"same" of a is left out: it clashes with that of b')
    assert client.call("same")["error"]["code"] == -32602
    assert (client.report("mine")["server"], client.report("c__t")["server"]) == ("a", "c")


@pytest.mark.parametrize("loops", [False, True])
def test_pages_are_drained_and_the_answer_is_one_page(serve, folder, loops):
    many = Scripted(folder, "many", [f"t{n}" for n in range(25)], pageSize=4, loops=loops)
    result = Asker(serve({"m": many.entry(), "d": {"command": DEMO}})).result("tools/list")
    assert [t["name"] for t in result["tools"] if t["name"][0] == "m"] == [
        f"m__t{n}" for n in range(25)]
    assert "nextCursor" not in result


def test_every_member_gets_a_share_of_the_instructions(serve, folder):
    relay = serve({name: Scripted(folder, name, [], instructions=text).entry() for name, text in
                   {"a": "é" * 3000, "b": "Short.", "c": "c" * 3000}.items()},
                  {"hubs": {"all": {"instructions": "Ours ${first}."}}})
    text = Asker(relay).greeting["instructions"]
    assert text.startswith("Ours ${first}.") and "# b\nShort." in text
    assert 2000 < len(text.encode()) <= 2048 and "é" * 400 in text and "c" * 900 in text


def test_an_apps_widget_is_found_and_calls_tools_by_their_own_names(serve, folder):
    def app(name):
        return Scripted(folder, name, [tool("show", _meta={"ui": {"resourceUri": "ui://w/a.html"}}),
                                       "refresh", f"only-{name}"],
                        resources=[{"uri": "ui://w/a.html"}], capabilities=APPS).entry()

    client = Asker(serve({"a": app("a"), "b": app("b")}), capabilities=APPS)
    assert client.greeting["capabilities"]["extensions"] == APPS["extensions"]
    widgets = [t["_meta"]["ui"]["resourceUri"] for t in client.result("tools/list")["tools"]
               if "_meta" in t]
    assert widgets == ["ui://a__w/a.html", "ui://b__w/a.html"] == [
        item["uri"] for item in client.result("resources/list")["resources"]]
    assert client.report("only-b")["server"] == "b" and "error" in client.call("refresh")
    for name, widget in zip("ab", widgets):
        assert client.result("resources/read", {"uri": widget})["contents"][0]["text"] == name
        assert client.report("refresh")["server"] == name


def test_tasks_with_one_id_find_their_members(serve, folder):
    task = {"taskId": "1", "status": "working"}
    related = {"io.modelcontextprotocol/related-task": {"taskId": "1"}}
    servers = {name: Scripted(folder, name, ["t"], capabilities={"tasks": {"list": {}}}, answers={
        "tasks/get": {**task, "statusMessage": name}, "tasks/list": {"tasks": [task]},
        "tasks/result": {"content": [], "_meta": related}}) for name in "abc"}
    client = Asker(serve({name: server.entry() for name, server in servers.items()})).listen()
    ids = [client.result("tools/call", {"name": f"{name}__t", "task": {}, "arguments": {
        "result": {"task": task}}})["task"]["taskId"] for name in "ab"]

    assert sorted(t["taskId"] for t in client.result("tasks/list")["tasks"]) == ids
    for name, id in zip("ab", ids):
        assert client.result("tasks/get", {"taskId": id}) == {
            **task, "taskId": id, "statusMessage": name}
        assert servers[name].heard("tasks/get")[0]["params"] == {"taskId": "1"}
        assert id in json.dumps(client.result("tasks/result", {"taskId": id})["_meta"])
    client.call("b__t", say=[{"method": "notifications/tasks/status", "params": task}])
    assert client.await_news("tasks/status")["params"]["taskId"] == ids[1]
    assert client.ask("tasks/get", {"taskId": "1"})["error"]["code"] == -32602


def test_each_members_own_policy_caps_and_audit_apply_once(serve, folder, any_transport):
    a, b = Scripted(folder, "a", ["open", "closed"]), Scripted(folder, "b", ["t"])
    relay = serve({"a": a.entry(users={"bob": {"tools": {"deny": "closed"}},
                                       "ann": {"env": {"KEY": "anns"}}}),
                   "b": b.entry(allow="ann", maxCallsPerUser=6)},
                  {**logins("ann", "bob"), "audit": True})
    ann, bob = (Asker(relay.user(name), any_transport) for name in ("ann", "bob"))
    assert (ann.names(), bob.names()) == (["a__open", "a__closed", "b__t"], ["a__open"])
    assert (ann.report("a__closed")["key"], bob.report("a__open")["key"]) == ("anns", None)
    assert [bob.call(name)["error"]["code"] for name in ("a__closed", "b__t")] == [-32602] * 2
    relay.log.wait_for('"closed" by bob from 127.0.0.1: refused')
    relay.log.wait_for('"b__t" by bob from 127.0.0.1: refused')
    assert relay.log.text.count('"tools/call"') == 4 and "(allow)" not in relay.log.text

    replies = [ann.call("b__t") for _ in range(7)]
    assert "result" in replies[3] and "maxCallsPerUser" in replies[-1]["error"]["message"]


def test_broadcast_servers_and_those_whose_header_is_missing_are_left_out(serve, folder,
                                                                          any_transport):
    keyed = Scripted(folder, "keyed", ["t"])
    relay = serve({"radio": {"command": DEMO, "scope": "broadcast"},
                   "keyed": keyed.entry(headerEnv={"X-Key": "KEY"}),
                   "plain": Scripted(folder, "plain", ["t"]).entry()})
    assert Asker(relay, any_transport).names() == ["plain__t"] and keyed.starts == 0
    client = Asker(relay.with_headers({"X-Key": "mine"}), any_transport)
    assert client.names() == ["keyed__t", "plain__t"]
    assert (client.report("keyed__t")["key"], client.report("plain__t")["key"]) == ("mine", None)


def test_a_member_that_needs_a_session_makes_clients_begin_one(serve, folder):
    relay = serve({"a": Scripted(folder, "a", ["t"]).entry(stateless=False),
                   "b": Scripted(folder, "b", ["t"]).entry()})
    assert relay.stateless().ask("server/discover").json()["error"]["code"] == -32601
    assert [t["name"] for t in relay.stateless().ask("tools/list").reply()["result"]["tools"]] == [
        "b__t"]
    assert Asker(relay).names() == ["a__t", "b__t"]


def test_a_client_with_no_session_id_or_no_handshake_is_served(serve):
    relay = serve({"a": {"command": DEMO}, "b": {"command": DEMO}})
    assert len(relay.post("/mcp", request(1, "tools/list")).reply()["result"]["tools"]) == 6
    call = request(2, "tools/call", {"name": "b__echo", "arguments": {"message": "x"}})
    assert text_of(relay.post("/mcp", call).reply()) == "x"
    assert text_of(relay.sse().begin(call).next_message()) == "x"


def test_named_hubs_have_their_own_servers_tools_and_users(serve, folder):
    relay = serve({name: Scripted(folder, name, ["read", "x.write"]).entry()
                   for name in ("git-a", "git-b", "mail")},
                  {**logins("ann", "bob"), "defaultServer": "dev", "hubs": {"dev": {
                      "servers": ["git-*"], "tools": {"deny": ["*_write_*"]}, "allow": ["ann"]}}})
    for base in "", "/dev":
        client = Asker(relay.user("ann"), base=base)
        assert client.names() == ["git-a__read", "git-b__read"]
        assert relay.user("bob").post(base + "/mcp", initialize()).status == 403
    every = Asker(relay.user("bob"), base="/all").names()
    assert len(every) == 6
    for name in "mail__read", "git-a__x.write", every[1]:
        assert client.call(name)["error"]["code"] == -32602
    assert relay.user("ann").post("/all/mcp", request(1, "ping"),
                                  {"Mcp-Session-Id": client.client.id}).status == 404


def test_a_lone_server_keeps_its_url_and_one_named_all_its_name(serve, folder):
    relay = serve(Scripted(folder, "one", ["t"]).entry())
    assert Asker(relay).names() == ["t"] and not relay.hubs
    assert Asker(relay, base="/all").names() == ["one__t"]
    relay.stop()
    relay = serve({"all": Scripted(folder, "all", ["t"]).entry(), "d": {"command": DEMO}})
    assert Asker(relay, base="/all").names() == ["t"] and "all__t" in Asker(relay).names()


def test_reloads_add_and_remove_members_and_hubs_and_clients_are_told(serve, folder, any_transport):
    def reload(names, **relay_settings):
        (folder / "servers.json").write_text(json.dumps({
            "mcpServers": {name: servers[name].entry() for name in names},
            "relay": relay_settings}))
        relay.operate("reload")

    servers = {name: Scripted(folder, name, ["t"]) for name in "abc"}
    relay = serve({name: servers[name].entry() for name in "ab"})
    client = Asker(relay, any_transport, "/all").listen()
    client.names()
    reload("bc")
    client.await_news("tools/list_changed")
    assert client.names() == ["b__t", "c__t"] and "error" in client.call("a__t")
    reload("bc", hubs={"all": {"tools": {"deny": "b__*"}}})
    client.await_news("tools/list_changed")
    wait_until(lambda: client.names() == ["c__t"], "the policy holds")


def test_a_large_result_passes_with_no_more_than_one_copy_in_the_hub(serve, stage):
    relay = serve({"a": stage.server(), "d": {"command": DEMO}})
    beginning = relay.post("/mcp", initialize())
    (server := stage.accept()).answer_initialize()
    headers = {"Mcp-Session-Id": beginning.headers["Mcp-Session-Id"]}
    calling = relay.post("/mcp", request(1, "tools/call", {"name": "a__t"}), headers)
    assert server.read()["method"] == "notifications/initialized"
    server.answer({"content": [{"type": "text", "text": "x" * 24 * MIB}]})
    assert len(text_of(calling.reply())) == 24 * MIB
    peak = int(re.search(r"VmHWM:\s*(\d+)", open(f"/proc/{relay.hubs[0].pid}/status").read())[1])
    assert peak * 1024 < (200 if IS_SANITIZED else 36) * MIB


def test_the_hub_is_no_pool(two):
    relay = two[0]
    Asker(relay).names()
    assert set(servers_of(relay)) == {"a", "b"} and relay.get("/all/healthz").body == b"ok"
    assert f'"url": "{relay.url}/mcp"' in relay.output.text
    assert relay.output.text.count('"url"') == 1

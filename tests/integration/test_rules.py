"""`rules` judge a call by its arguments, and `users` entries give their own `args`."""
import json

import pytest

from harness.approvals import ran, refusal_of
from harness.client import logins, text_of, tool_call
from harness.scripted import Asker, Scripted, tool
from harness.shell import SHELL, Shell
from harness.system import DEMO

OWN_FOLDER = {"tools": ["write_*"], "unless": {"path": {"under": "/srv/home/${caller}"}},
              "then": "deny", "reason": "Only your own folder"}
PATH = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [tool("write_file", inputSchema=PATH, annotations={"destructiveHint": False}),
         tool("read_file", inputSchema=PATH, annotations={"readOnlyHint": True}), tool("drop")]


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", TOOLS)


def send_raw(session, arguments, name="write_file"):
    return session.post(('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s",'
                         '"arguments":%s}}' % (name, arguments)).encode()).reply()


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("base, prefix", [("/s", ""), ("/all", "s__")])
def test_a_rule_holds_on_every_way_in(serve, server, any_transport, modern, base, prefix):
    server.change(modern=modern)
    relay = serve({"s": server.entry(rules=[OWN_FOLDER])}, logins("ann"))
    ann = Asker(relay.user("ann"), any_transport, base)
    said = refusal_of(ann.call(prefix + "write_file", path="/srv/home/bob/x"))
    assert "Only your own folder" in said and '"path"' in said
    assert not refusal_of(ann.call(prefix + "write_file", path="/srv/home/ann/x"))
    assert not refusal_of(ann.call(prefix + "read_file", path="/etc/passwd"))
    assert ran(server) == [{"path": "/srv/home/ann/x"}, {"path": "/etc/passwd"}]


def test_it_holds_through_search_and_under_a_new_name(serve, server):
    relay = serve({"s": server.entry(rules=[OWN_FOLDER], rename={"write_file": "put"})},
                  {**logins("ann"), "hubs": {"all": {"search": True}}})
    for client, name, arguments in [
            (Asker(relay.user("ann"), base="/all"), "call_tool",
             {"name": "s__put", "arguments": {"path": "/x"}}),
            (Asker(relay.user("ann"), base="/s"), "put", {"path": "/x"})]:
        assert "Only your own" in refusal_of(client.call(name, **arguments))
    assert ran(server) == []


def test_it_holds_for_a_widget(serve, server):
    apps = {"extensions": {"io.modelcontextprotocol/ui": {}}}
    server.change([*TOOLS, tool("show", _meta={"ui": {"resourceUri": "ui://w"}})])
    widget = Asker(serve({"s": server.entry(rules=[OWN_FOLDER])}), base="/all", capabilities=apps)
    widget.names()
    assert "Only your own" in refusal_of(widget.call("write_file", path="/x"))


@pytest.mark.parametrize("kind", ["streamable", "modern"])
def test_it_holds_for_a_remote_server(serve, remote, kind):
    remote.kind = kind
    client = Asker(serve({"far": {"url": remote.url, "rules": [
        {"unless": {"text": {"matches": "(?i)select .*"}}, "then": "deny"}]}}))
    assert refusal_of(client.call("echo", text="select 1\nDROP TABLE t"))
    assert text_of(client.call("echo", text="SELECT 1")) == "SELECT 1"
    assert len(remote.heard("tools/call")) == 1


def test_what_servers_may_read_differently_fails(serve, server):
    session = serve(server.entry(rules=[OWN_FOLDER]), logins("ann")).user("ann").session()
    own = '"/srv/home/ann/x"'
    for arguments in [
            "{}", "null", '{"path":7}', '{"path":[%s]}' % own, '{"path":"/srv/home/anna/x"}',
            '{"path":%s,"path":"/etc"}' % own, '{"path":"/etc","path":%s}' % own,
            '{"path":%s,"PATH":"/etc"}' % own, r'{"path":%s,"p\u0061th":"/etc"}' % own,
            r'{"path":"/srv/home/ann/\u002e\u002e/bob"}', r'{"path":"/srv/home/ann/..\u0000"}',
            '{"path":"/srv/home/ann/%2e%2e/bob"}', r'{"path":"/srv/home/ann/..\\bob"}',
            '{"path":"srv/home/ann/x"}', '{"path":%s},"Arguments":{"path":"/etc"}' % own]:
        assert refusal_of(send_raw(session, arguments)), arguments
    assert refusal_of(send_raw(session, '{"path":"/etc"}', r"WRITE_\u0066ile"))
    assert ran(server) == []
    assert not refusal_of(send_raw(session, r'{"p\u0061th":"\/srv\/home\/\u0061nn//./a..b"}'))


@pytest.mark.parametrize("unless, passes, fails", [
    ({"to.*": {"glob": "*@example.com"}}, [{"to": ["a@example.com", "b@example.com"]}],
     [{"to": ["a@example.com", "b@example.org"]}, {"to": "a@example.com"}, {}]),
    ({"a.b": {"in": ["x", 2, None]}}, [{"a": {"b": "x"}}, {"a": {"b": 2.0}}, {"a": {"b": None}}],
     [{"a": {"b": "2"}}, {"a.b": "x"}, {"a": "x"}]),
    ({"n": {"min": 1, "max": 10, "optional": True}}, [{}, {"n": 1}, {"n": 1e1}],
     [{"n": 0}, {"n": 10.5}, {"n": "5"}, {"n": None}]),
    ({"dry": {"is": True}, "who": {"matches": "${caller}-\\d"}}, [{"dry": True, "who": "a.n-1"}],
     [{"dry": 1, "who": "a.n-1"}, {"dry": True, "who": "ann-1"}, {"dry": True, "who": "a.n-1\n"}]),
    ({"q": {"matches": "(a+)+b?"}}, [{"q": "aaaa"}], [{"q": "a" * 5000 + "c"}])])
def test_each_kind_of_test(serve, server, unless, passes, fails):
    relay = serve(server.entry(rules=[{"unless": unless, "then": "deny"}]), logins("a.n"))
    client = Asker(relay.user("a.n"))
    for arguments in passes + fails:
        client.call("drop", **arguments)
    assert ran(server) == passes


def test_a_regular_expression_that_works_too_hard_fails_its_test(serve, server):
    rule = {"unless": {"q": {"matches": "(a|aa)+(?:b|c)d|a*!.."}}, "then": "deny"}
    client = Asker(serve(server.entry(rules=[rule])))
    assert not refusal_of(client.call("drop", q="aaa!cd"))
    assert "too much work" in refusal_of(client.call("drop", q="a" * 80 + "!cd"))


def test_a_refused_call_starts_no_process(serve, server):
    client = serve(server.entry(rules=[OWN_FOLDER])).stateless()
    assert refusal_of(client.call("write_file", {"path": "/etc"}).reply())
    assert server.starts == 0


@pytest.mark.parametrize("hint, denied", [("destructive", ["drop", "unlisted"]),
                                          ("writes", ["write_file", "drop", "unlisted"])])
def test_a_hint_counts_though_the_client_has_listed_nothing(serve, server, any_transport, hint,
                                                            denied):
    relay = serve(server.entry(rules=[{"hint": hint, "except": ["dba"], "then": "deny"}]),
                  logins("ann", "dba"))
    ann = Asker(relay.user("ann"), any_transport)
    assert [name for name in ("write_file", "read_file", "drop", "unlisted")
            if refusal_of(ann.call(name))] == denied
    assert not refusal_of(Asker(relay.user("dba"), any_transport).call("drop"))


def test_those_of_defaults_apply_too_and_deny_goes_before_ask(serve, server):
    client = Asker(serve(server.entry(rules=[{"tools": "drop", "then": "ask"}]), top={
        "defaults": {"rules": [{"tools": "drop", "then": "deny", "reason": "Never"}]}}))
    assert "Never" in refusal_of(client.call("drop"))


def test_access_shows_the_rules_and_tries_a_call(serve, server):
    relay = serve({"s": server.entry(rules=[
        OWN_FOLDER, {"hint": "destructive", "then": "ask", "approvers": "lead"},
        {"users": "bob", "then": "deny"}])}, logins("ann", "bob"))
    shown, = relay.ask("access", "ann")["servers"]
    assert list(shown["rules"]) == ["rules[0]", "rules[1]"]
    assert {each["name"]: each["rules"] for each in shown["tools"]} == {
        "write_file": ["rules[0]"], "read_file": [], "drop": ["rules[1]"]}
    assert "each call must pass rules[0]" in (text := relay.operate("access", "ann").stdout)
    assert "Only your own folder" in text

    def verdict(user, name, **arguments):
        return relay.ask("access", user, "--server", "s", "--tool", name, "--arguments",
                         json.dumps(arguments))["call"]["verdict"]

    assert [verdict("ann", "write_file", path="/srv/home/ann/a"), verdict("ann", "write_file"),
            verdict("ann", "drop"), verdict("bob", "read_file")] == ["allow", "deny", "ask", "deny"]
    assert ran(server) == []
    relay.operate("access", "ann", "--server", "t", status=1)
    assert "lists no tool" in relay.operate("access", "ann", "--server", "s", "--tool", "s__drop",
                                            status=1).stderr
    assert "JSON object" in relay.operate("access", "ann", "--server", "s", "--tool", "drop",
                                          "--arguments", "{", status=64).stderr


def test_a_probe_finds_a_rule_that_names_no_real_tool_or_argument(check, server):
    done = check({"mcpServers": {"s": server.entry(rules=[
        OWN_FOLDER, {"tools": "writefile", "then": "deny"},
        {"tools": "read_file", "unless": {"pth": {"is": "x"}}, "then": "deny"},
        {"tools": "read_file", "unless": {"path.*": {"is": "x", "optional": True}}, "then": "deny"},
    ])}, "defaults": {"rules": [{"tools": "of_another_server", "then": "deny"}]}}, "--probe")
    assert 'rules[1]: "writefile" fits no tool; did you mean "write_file"?' in done.stderr
    assert 'no argument "pth", so every call fails the test; did you mean "path"?' in done.stderr
    assert '"path.*", so nothing is checked' in done.stderr and "rules[0]" not in done.stderr


def test_a_probe_finds_a_tool_that_an_optional_argument_leaves_open(check, server):
    server.change([*TOOLS, tool("read_many", inputSchema={"type": "object", "properties": {
        "paths": {"type": "array", "items": {"type": "string"}}}})])
    test = {"under": "/srv", "optional": True}
    said = check({"mcpServers": {"s": server.entry(rules=[
        {"tools": "read_*", "unless": dict.fromkeys(names, test), "then": "deny"}
        for names in (["path"], ["path", "paths"], ["path", "paths.*"])])}}, "--probe").stderr
    assert 'rules[0]: the tool "read_many" has no argument "path", so nothing is checked' in said
    assert 'rules[1]: "paths" of the tool "read_many" is of the type "array"' in said
    assert "rules[2]" not in said


def test_many_patterns_do_not_starve_each_other(serve, server):
    client = Asker(serve(server.entry(rules=[
        {"unless": {"text": {"matches": rf"(?s)(?!.*WORD{n}\b).*"}}, "then": "deny"}
        for n in range(20)])))
    assert not refusal_of(client.call("drop", text="some words " * 1000))


@pytest.mark.parametrize("rule, said", [
    ({"tools": "x"}, 'needs "then"'), ({"then": "allow"}, "deny"),
    ({"then": "deny", "unles": {}}, "unless"), ({"then": "deny", "unless": {}}, "is empty"),
    ({"then": "deny", "unless": {"a": "x"}}, "needs an object with a test"),
    ({"then": "deny", "unless": {"a": {"matches": "("}}}, "is not valid"),
    ({"then": "deny", "unless": {"a": {"under": "/a/../b"}}}, "under must"),
    ({"then": "deny", "tools": []}, "empty list"),
    ({"then": "deny", "approvers": "x"}, "has approvers")])
def test_a_rule_that_is_not_understood_is_an_error(check, rule, said):
    done = check({"mcpServers": {"s": {"command": DEMO, "rules": [rule]}}})
    assert done.returncode == 1 and said in done.stderr


def test_an_entry_in_users_has_its_own_args(serve, server, folder, any_transport):
    other = Scripted(folder, "other", ["theirs"])
    relay = serve(server.entry(users={"bob": {"args": other.entry()["args"]}}),
                  logins("ann", "bob"))
    ann, bob = (Asker(relay.user(name), any_transport) for name in ("ann", "bob"))
    assert "drop" in ann.names() and bob.names() == ["theirs"]
    assert (ann.report("drop")["server"], bob.report("theirs")["server"]) == ("s", "other")


def test_an_entry_in_users_has_its_own_sandbox(serve, folder):
    for name in "public", "sales":
        (folder / name).mkdir()
    relay = serve({**SHELL, "sandbox": {"read": [str(folder / "public")]}, "users": {
        "bob": {"sandbox": {"write": [str(folder / "sales")]}}}}, logins("ann", "bob"))
    ann, bob = Shell(relay.user("ann")), Shell(relay.user("bob"))
    script = f"cd {folder}; exec 2>/dev/null; touch sales/a; ls -d public sales/*; true"
    assert bob.out(script).split() == ["public", "sales/a"] and ann.out(script) == "public"


def test_it_holds_for_each_call_of_a_batch(serve, server):
    web = serve(server.entry(rules=[OWN_FOLDER]))
    paths = "/srv/home/anonymous/a", "/etc/a"
    Asker(web, version="2025-03-26").client.post(
        [tool_call(id, "write_file", path=path) for id, path in enumerate(paths)]).body
    assert ran(server) == [{"path": paths[0]}]

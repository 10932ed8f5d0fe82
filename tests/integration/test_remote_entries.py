"""An entry with a URL is served as any other, and a file that holds one works as it did."""
import json
import subprocess

import psutil
import pytest

from harness.client import initialize, logins, text_of
from harness.relay import title
from harness.remote import Remote, closed_port
from harness.scripted import Asker, servers_of, tool
from harness.system import DEADLINE, DEMO, RELAY, wait_until

COMMAND = {"command": DEMO}
FIXED = {"headers": {"Authorization": "Bearer ${KEY}"}}
SECRET = {"KEY": "very-secret"}


def probe(path):
    return subprocess.run([RELAY, "check", "--probe", "--config", path], capture_output=True,
                          text=True, timeout=DEADLINE)


def keys_shown(remote):
    return [heard.headers["Authorization"] for heard in remote.heard("tools/call")]


@pytest.mark.parametrize("kind", Remote.KINDS)
def test_it_has_its_own_url_and_is_in_the_hub(serve, remote, any_transport, kind):
    remote.kind = kind
    relay = serve({"far": {"url": remote.url}, "a": COMMAND, "b": COMMAND})
    assert text_of(Asker(relay, any_transport, "/far").call("echo", text="direct")) == "direct"
    assert text_of(Asker(relay, any_transport).call("far__echo", text="hub")) == "hub"


@pytest.mark.parametrize("entry", [
    {"type": "http", "url": "URL", "headers": {"X-Key": "${KEY}"}},
    {"type": "sse", "url": " URL\n", "headers": {"X-Key": "${env:KEY} "}},
    {"type": "remote", "enabled": True, "url": "URL", "headers": {"X-Key": "${KEY}"}},
    {"serverUrl": "URL", "transport": "streamable-http", "headers": {"X-Key": "${KEY}"}},
    {"httpUrl": "URL", "headers": {"X-Key": "${KEY}", "Accept": "text/plain"}, "timeout": 5000},
    {"url": "URL", "env_http_headers": {"X-Key": "KEY"}, "bearer_token_env_var": "KEY"},
], ids=json.dumps)
def test_each_clients_spelling(serve, remote, entry):
    entry = json.loads(json.dumps(entry).replace("URL", remote.url))
    relay = serve({"far": entry}, env=SECRET)
    assert text_of(Asker(relay).call("echo", text="x")) == "x"
    assert remote.wait_for("tools/call").headers["X-Key"] == "very-secret"
    assert "warning" not in relay.log.text


def test_listing_needs_neither_a_process_nor_the_server(serve, remote):
    relay = serve({"far": {"url": remote.url}})
    assert (first := Asker(relay)).names() == ["echo"]
    first.client.delete()
    wait_until(lambda: not relay.keepers and not remote.sessions, "its session is over")
    remote.log.clear()
    assert Asker(relay).names() == ["echo"] and not remote.log and not relay.keepers


def test_policy_and_audit_apply(serve, remote):
    remote.tools = [tool("echo"), tool("erase")]
    relay = serve({"far": {"url": remote.url, "tools": {"deny": ["erase"]}}},
                  {**logins("ann"), "audit": True})
    client = Asker(relay.user("ann"))
    assert client.names() == ["echo"] and "error" in client.call("erase")
    assert "result" in client.call("echo")
    relay.log.wait_for('"echo" by ann')
    assert len(remote.heard("tools/call")) == 1


def test_secrets_are_in_no_arguments_and_no_log(serve, remote):
    relay = serve({"far": {"url": remote.url + "?key=in-the-query", **FIXED}}, env=SECRET)
    client = Asker(relay)
    client.call("echo")
    arguments = " ".join(map(title, psutil.Process(relay.process.pid).children(recursive=True)))
    remote.on["tools/call"] = lambda visit: visit.reply(
        401, f"{visit.headers['Authorization']} is wrong for {visit.path}")
    error = client.call("echo")["error"]["message"]
    assert "mcp-relay-connect" in arguments and "is wrong for" in error
    status = json.dumps(relay.ask("status"))
    for text in arguments, error, relay.log.text, relay.output.text, status:
        assert "very-secret" not in text and "in-the-query" not in text


def test_each_caller_is_known_by_their_own_credentials(serve, remote):
    relay = serve({"far": {"url": remote.url, **FIXED, "headerEnv": {"X-Key": "KEY"}}},
                  logins("ann", "bob"))
    for name in "ann", "bob":
        Asker(relay.user(name).with_headers({"X-Key": f"key-of-{name}"})).call("echo")
    assert keys_shown(remote) == ["Bearer key-of-ann", "Bearer key-of-bob"]


def test_a_users_own_variable_is_put_in_and_stays_text(serve, remote):
    relay = serve({"far": {"url": remote.url, **FIXED, "users": {
        "ann": {"env": {"KEY": "$${HOME} of ann"}}, "eve": {"env": {"KEY": "a\r\nX-More: b"}}}}},
        logins("ann", "bob", "eve"))
    relay.expected_in_log += ["the header Authorization"]
    Asker(relay.user("ann")).call("echo")
    assert keys_shown(remote) == ["Bearer ${HOME} of ann"]
    for name, cause in ("bob", "no value"), ("eve", "a line end"):
        assert cause in relay.user(name).post("/mcp", initialize()).body.decode()
    assert not any(heard.headers["X-More"] for heard in remote.log)


@pytest.mark.parametrize("entry", [
    FIXED, {"url": "?api_key=12345"}, {"url": "?x=${KEY}"}, {"url": "?x=a1b2c3d4e5f6g7"},
    {"headers": {"A": "${KEY}:${WHO}"}, "users": {"*": {"env": {"WHO": "me"}}}}], ids=json.dumps)
def test_a_pasted_token_serves_nobody_who_logs_in_until_it_has_allow(serve, check, remote, entry):
    entry = {**entry, "url": remote.url + entry.get("url", "")}
    servers = {"closed": entry, "open": {**entry, "allow": ["ann"]}}
    relay = serve(servers, logins("ann"), env=SECRET)
    assert relay.user("ann").post("/closed/mcp", initialize()).status in (403, 404)
    assert Asker(relay.user("ann")).names() == ["open__echo"]
    done = check({"mcpServers": servers, "relay": logins("ann")}, **SECRET)
    assert done.returncode == 0 and done.stderr.count('"allow"') == 1
    assert '"closed"' in done.stderr and "allow" in done.stderr


def test_one_command_server_keeps_its_place(serve, remote):
    relay = serve({"far": {"url": remote.url}, "demo": COMMAND})
    assert Asker(relay).names() == ["echo", "add", "slow"]
    assert {"far__echo", "demo__echo"} <= {*Asker(relay, base="/all").names()}


@pytest.mark.parametrize("name, entry, cause", [
    ("far", {"url": "https://example.com/${NOT_SET_HERE}"}, "NOT_SET_HERE"),
    ("far", {"url": "https://example.com", "headers": {"A": "${input:key}"}}, "input:key"),
    ("far", {"url": "ws://example.com"}, "url"),
    ("far", {"url": 7}, "url"),
    ("far", {"url": "https://example.com", "headers": ["A: b"]}, "headers"),
    ("far", {"url": "https://example.com", "headers": {"A": "b\nC: d"}}, "a line end"),
    ("far", {"url": "https://example.com", "idleTimeout": "soon"}, "idleTimeout"),
    ("all", {"url": "https://example.com"}, "the hub"),
])
def test_a_faulty_one_is_skipped_with_a_warning(check, name, entry, cause):
    done = check({"mcpServers": {name: entry, "demo": COMMAND}})
    assert done.returncode == 0 and "skipped" in done.stderr and cause in done.stderr
    assert done.stdout.startswith("server demo\nok: 1 server")


def test_a_command_wins_a_name_that_another_pool_has_for_a_url(run, check, remote, folder):
    (folder / "pools").mkdir()
    for pool, entry in ("a", {"url": remote.url}), ("b", COMMAND):
        (folder / f"pools/{pool}.json").write_text(json.dumps({"mcpServers": {"same": entry}}))
    done = check(None)
    assert done.returncode == 0 and "skipped" in done.stderr
    assert Asker(run("--config", folder), base="/same").names() == ["echo", "add", "slow"]


def test_check_says_what_is_newly_served_and_probes_it(check, remote, folder):
    servers = {"far": {"url": remote.url + "?key=in-the-query"}}
    done = check({"mcpServers": servers})
    assert f"server far: remote, at {remote.origin} " in done.stdout and "in-the" not in done.stdout
    assert "1 tool" in probe(folder / "c.json").stdout


def test_one_that_cannot_be_reached_is_not_passed_off_as_well(serve, folder):
    with closed_port() as port:
        relay = serve({"far": {"url": f"http://127.0.0.1:{port}/mcp"}, "a": COMMAND, "b": COMMAND})
        relay.expected_in_log += ["there is no connection"]
        cause = f"127.0.0.1:{port}: there is no connection"
        assert cause in relay.post("/far/mcp", initialize()).body.decode()
        assert relay.get("/far/healthz").status == 503
        assert cause in json.dumps(servers_of(relay)["far"])
        probed = probe(folder / "servers.json")
        assert probed.returncode == 1 and cause in probed.stdout + probed.stderr
        assert {name.split("__")[0] for name in Asker(relay).names()} == {"a", "b"}


@pytest.mark.parametrize("path", ["/far/mcp", "/all/mcp", "/far/sse"])
def test_a_relay_that_is_pointed_at_itself_gets_an_error(serve, folder, path):
    relay = serve({"demo": COMMAND})
    relay.expected_in_log += ["a loop"]
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {
        "demo": COMMAND, "far": {"url": relay.url + path}}}))
    relay.operate("reload")
    assert "leads back to this relay" in relay.post("/far/mcp", initialize()).body.decode()


def test_a_relay_serves_another(run, folder):
    (folder / "inner.json").write_text(json.dumps({"mcpServers": {"demo": COMMAND}}))
    inner = run("--config", folder / "inner.json")
    (folder / "outer.json").write_text(json.dumps({"mcpServers": {
        "far": {"url": inner.url + "/mcp"}}}))
    assert run("--config", folder / "outer.json").session().echo("through both") == "through both"


def test_a_load_balancers_cookie_goes_back_in_that_users_session_alone(serve, remote):
    def greet(visit):
        id = remote.new_session()
        visit.reply(200, remote.result_of(visit.message),
                    {"Mcp-Session-Id": id, "Set-Cookie": f"node={id}; Path=/"})

    remote.kind, remote.on["initialize"] = "json", greet
    relay = serve({"far": {"url": remote.url}}, logins("ann", "bob"))
    for name in "ann", "bob":
        assert "result" in Asker(relay.user(name)).call("echo")
    sent = [(call.headers["Cookie"], call.headers["Mcp-Session-Id"])
            for call in remote.heard("tools/call")]
    assert len(set(sent)) == 2 and all(cookie == f"node={id}" for cookie, id in sent)
    assert not any(hello.headers["Cookie"] for hello in remote.heard("initialize"))


def test_a_server_that_wants_oauth_is_said_to(gateway, remote, issuer, folder):
    relay = gateway({"far": {"url": remote.url}})
    relay.expected_in_log += ["it needs a login"]
    web = relay.bearing(relay.ask("token", "add", "ann")["token"])
    assert Asker(web, base="/all").names() == []
    probed = subprocess.run([RELAY, "check", "--probe", "--config", folder / "servers.json"],
                            capture_output=True, text=True)
    for said in relay.operate("status").stdout, probed.stdout + probed.stderr:
        assert '"oauth": true' in said

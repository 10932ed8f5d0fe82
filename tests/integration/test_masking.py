"""An entry's own secrets do not come back from its server."""
import json

import pytest

from harness.approvals import meet, ran, refusal_of
from harness.client import text_of, tool_call
from harness.scripted import Asker, Scripted

KEY = 'sk/"é\\0123456789abcdef'
MARKER = "[masked by mcp-relay: KEY]"


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", ["work"])


def says(client, text):
    return text_of(client.call("work", result={"content": [{"type": "text", "text": text}]}))


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize("base, name", [("/s", "work"), ("/all", "s__work")])
def test_a_secret_becomes_a_marker(serve, server, any_transport, modern, base, name):
    server.change(modern=modern)
    client = Asker(serve({"s": server.entry(env={"KEY": KEY})}), any_transport, base)
    assert client.report(name)["key"] == MARKER


def test_in_every_kind_of_message_however_escaped_and_nothing_else_changes(play, transport):
    _, session, puppet = play(transport, env={"KEY": KEY})
    stream = session.begin(tool_call(1, token="p"))
    call = puppet.read()
    escaped = "".join(f"\\u{ord(c):04X}" for c in KEY)
    puppet.send({"jsonrpc": "2.0", "method": "notifications/progress", "params": {
        **call["params"]["_meta"], "progress": 1, "message": f"a{KEY}{KEY}b"}})
    puppet.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {
        "level": "info", "data": {KEY: json.dumps(json.dumps(KEY))}}})
    data = r'{ "n": 1.50e0, "near": "%s\u0041", "key": "%%s" }' % escaped[:-6]
    puppet.write(('{"jsonrpc":"2.0","id":%d,"error":{"code":1,"message":"x","data":%s}}\n'
                  % (call["id"], data % escaped)).encode())
    assert stream.next_message()["params"]["message"] == f"a{MARKER}{MARKER}b"
    assert stream.next_message()["params"]["data"] == {MARKER: json.dumps(json.dumps(MARKER))}
    assert (data % MARKER).encode() in stream.next_data()


def test_only_secrets_are_masked(serve, server):
    plain = {"REGION": "eu-central-1-frankfurt", "SHORT_KEY": "0123456789abcde",
             "KEY_FILE": "/etc/ssl/private/some.key"}
    client = Asker(serve(server.entry(env={
        **plain, "DATABASE": "postgres://app:p%40ssword-0123456789@db/x"})))
    assert says(client, " ".join(plain.values())) == " ".join(plain.values())
    assert says(client, "app:p@ssword-0123456789@db") == "app:[masked by mcp-relay: DATABASE]@db"


def test_a_persons_own_credentials_are_masked(gateway, server):
    relay = gateway({"s": server.entry(env={"KEY": "${user.KEY}"})})
    web = meet(relay, "ann")[1]
    relay.operate("credential", "set", "ann", "s", "KEY", input="anns-0123456789abcdef\n")
    assert Asker(web).report("work")["key"] == MARKER


def test_a_remote_servers_token_is_masked(serve, remote):
    client = Asker(serve({"far": {"url": remote.url, "headers": {
        "Authorization": "Bearer 0123456789abcdefgh"}}}))
    assert text_of(client.call("echo", text="bad token 0123456789abcdefgh")) == (
        "bad token [masked by mcp-relay: Authorization]")


def test_a_call_that_holds_the_marker_is_refused(serve, server):
    session = serve(server.entry(env={"KEY": KEY})).session()
    call = json.dumps(tool_call(1, files=[{"text": "KEY=" + MARKER}]))
    for text in call, call.replace("[masked", r"\u005b\u006dasked"):
        assert "would overwrite it" in refusal_of(session.post(text.encode()).reply())
    assert ran(server) == []


def test_a_list_adds_patterns_and_false_turns_it_off(serve, server):
    relay = serve({"on": server.entry(env={"KEY": KEY}, mask=[r"\bAKIA[A-Z0-9]{4}\b"]),
                   "off": server.entry(env={"KEY": KEY}, mask=False)})
    masked = says(Asker(relay, base="/on"), f"a\nAKIA12AB AKIA1 {KEY}")
    assert masked.startswith("a\n[masked by mcp-relay: ") and masked.endswith("] AKIA1 " + MARKER)
    assert says(Asker(relay, base="/off"), KEY + MARKER) == KEY + MARKER


def test_a_skill_that_holds_a_secret_is_withheld(serve, folder):
    uri = "skill://review/SKILL.md"
    secret = "s-0123456789abcdef"  # A scripted server's resources hold its own name.
    server = Scripted(folder, secret, resources=[], answers={"skills/list": {"skills": [
        {"uri": uri, "resources": [{"uri": uri, "digest": "sha256:" + "a" * 64}]}]}})
    client = Asker(serve(server.entry(env={"KEY": secret})))
    assert "withheld" in client.ask("resources/read", {"uri": uri})["error"]["message"]
    assert client.result("skills/list")["skills"] == []
    assert client.result("resources/read", {"uri": "file:///a"})["contents"][0]["text"] == MARKER

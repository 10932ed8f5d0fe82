"""An entry's own secrets do not come back from its server."""
import json

import pytest

from harness.approvals import meet, ran, refusal_of
from harness.client import text_of, tool_call
from harness.scripted import Asker, Scripted, tool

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


@pytest.mark.parametrize("value", [
    "https://%s@git.example/a.git", '{"Authorization": "Bearer %s"}', "Server=x;Password=%s;A=b",
    "https://api.example/?a=1&api_key=%s"])
def test_a_secret_within_a_value_is_masked(serve, server, value):
    client = Asker(serve(server.entry(env={"SETTING": value % "0123456789abcdef"})))
    assert says(client, "(0123456789abcdef)").startswith("([masked by mcp-relay: ")


def test_last_words_are_masked_for_whoever_is_shown_them(gateway):
    secrets = "0123456789abcdef-url", "0123456789abcdef-option", "AKIA12AB"
    relay = gateway({"s": {
        "command": "sh", "sandbox": False, "mask": ["AKIA[0-9A-Z]{4}"],
        "args": ["-c", 'printf "no: $DB $0 \\377 AKIA12AB\\n" >&2; exit 1',
                 f"--api-key={secrets[1]}"],
        "env": {"KEY": "${user.KEY}", "DB": f"postgres://app:{secrets[0]}@db/x"}}})
    relay.expected_in_log.append("s")
    ann = meet(relay, "ann")[0]
    page = ann.submit(ann.open("account/server?name=s"), KEY="anns")
    assert "no: postgres://app:****" in page.text
    assert not [each for each in secrets if each in page.body + relay.log.text]


def test_patterns_hold_under_any_key_of_a_tools_own(serve, server):
    relay = serve(server.entry(mask=["AKIA[0-9A-Z]{4}", "^text$"], record="arguments"))
    data = {"type": "AKIA12AB", "a": [{"b": {}}, {"method": ["AKIA12AB"]}], "AKIA12AB": 1}
    reply = Asker(relay).call("work", type="AKIA12AB", result={
        "structuredContent": data, "content": [{"type": "text", "text": "x"}]})
    assert reply["result"]["content"] == [{"type": "text", "text": "x"}]
    assert "AKIA" not in json.dumps([reply, relay.ask("calls")])


def test_a_new_pattern_holds_for_lists_that_are_remembered(serve, server, folder):
    server.change([tool("work", description="Uses AKIA12AB")])
    assert "AKIA" in str(Asker(relay := serve(server.entry(mask=True))).result("tools/list"))
    path = folder / "servers.json"
    path.write_text(path.read_text().replace('"mask": true', '"mask": ["AKIA...."]'))
    relay.operate("reload")
    assert "AKIA" not in str(Asker(relay).result("tools/list"))


def test_a_backspace_in_a_pattern_is_taken_for_a_slip(check, server):
    done = check({"mcpServers": {"s": server.entry(mask=["\bAKIA"])}})
    assert done.returncode == 1 and r"a word boundary is \\b" in done.stderr


def test_a_persons_own_credentials_are_masked(gateway, server):
    relay = gateway({"s": server.entry(env={"KEY": "${user.KEY}"})})
    web = meet(relay, "ann")[1]
    relay.operate("credential", "set", "ann", "s", "KEY", input="anns-0123456789abcdef\n")
    assert Asker(web).report("work")["key"] == MARKER


def test_a_remote_servers_token_is_masked(serve, remote):
    client = Asker(serve({"far": {"url": remote.url, "headers": {
        "Authorization": "Bearer 0123456789abcdefgh", "Cookie": "id=hgfedcba9876543210; a=b"}}}))
    assert text_of(client.call("echo", text="hgfedcba9876543210")).endswith(": Cookie]")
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

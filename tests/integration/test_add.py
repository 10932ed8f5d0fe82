"""search, add and remove."""
import json
import os
import subprocess

import pytest

from harness.files import files_named
from harness.packages import McpRegistry, installs_in, package_of
from harness.portal import add_person
from harness.scripted import Asker, servers_of
from harness.shell import Shell
from harness.system import DEADLINE, DEMO, RELAY, in_parallel

KEY = {"name": "API_KEY", "description": "From your settings", "isRequired": True, "isSecret": True}
NEEDS_KEY = {"needs": {"API_KEY": "the-right-key"}}


def stdio(name="tool", version="1.0.0", kind="npm", **more):
    return {"registryType": kind, "identifier": name, "version": version,
            "transport": {"type": "stdio"}, **more}


@pytest.fixture
def catalogue(closing):
    return closing(McpRegistry())


@pytest.fixture
def team(run, folder, catalogue, npm):
    """Starts a relay whose file has comments, and whose operator's npm has our registry."""
    def start(env=None, **front):
        (folder / "servers.json").write_text(f"""// Ours.
{{
    "relay": {json.dumps({"registry": catalogue.origin + "/", **front})},
    "mcpServers": {{
        /* first */
        "demo": {{"command": "{DEMO}", "sandbox": false}} // it stays
    }}
}}
""")
        return run("--config", folder / "servers.json", "--state", folder / "state",
                   env={**npm.env, **(env or {})})

    return start


def saved(folder):
    return {path.name: path.read_bytes() for path in folder.glob("servers.*")}


def test_search_reads_every_page_and_shows_text_as_text(team, catalogue):
    for n in range(5):
        catalogue.publish(f"com.example/files-{n}", packages=[stdio()])
    catalogue.publish("com.example/files-0", "2.0.0", description="On \x1b[2Jthe\nweb",
                      remotes=[{"type": "sse", "url": "https://example.com"}])
    catalogue.publish("com.example/files-gone", status="deleted")
    catalogue.publish("com.example/mail")
    relay = team()
    found = relay.ask("search", "FILES")["servers"]
    assert [(s["name"][-1], s["version"], s["as"]) for s in found] \
        == [*((str(n), "1.0.0", ["npm"]) for n in range(1, 5)), ("0", "2.0.0", ["remote"])]
    shown = relay.operate("search", "web", "files").stdout
    assert len(shown.splitlines()) == 2 and "files-0" in shown and "\x1b" not in shown
    assert "no server" in relay.operate("search", "a&b=c").stdout
    catalogue.on["GET"] = lambda visit: visit.reply(503)
    assert "status 503" in relay.operate("search", "files", status=1).stderr


def test_add_fixes_the_version_and_remove_leaves_the_file_as_it_was(team, packages, folder):
    for version in "1.0.0", "1.1.0":
        packages.publish("tool", version)
    relay, kind = team(env=packages.env), "npm" if "npx" in str(packages.entry()) else "pypi"
    before = saved(folder)
    (folder / "docs").mkdir()
    done = relay.operate("add", "new", f"{kind}:tool", "--env", "MODE=a b", "--env",
                         "MY_TOKEN=it's #1", "--", "-x",
                         folder / "docs")
    assert "server new: started" in done.stdout and "added new" in done.stdout
    text = (folder / "servers.json").read_text()
    assert '"tool@1.1.0"' in text and "#1" not in text and "// it stays\n" in text
    assert (folder / "servers.env").stat().st_mode & 0o777 == 0o600
    packages.is_down = True
    assert Shell(relay, base="/new").out(
        f'ls {folder}/docs; echo "$VERSION $MODE $MY_TOKEN $ARGS"').startswith(
            """1.1.0 a b it's #1 ["-x", "/""")
    assert "already" in relay.operate("add", "new", "npm:other", status=1).stderr

    relay.operate("remove", "new")
    assert saved(folder)["servers.json"] == before["servers.json"]
    assert list(servers_of(relay)) == ["demo"] and installs_in(folder, "new") == []
    assert "no server" in relay.operate("remove", "new", status=1).stderr


def test_an_entry_of_the_registry_gives_the_command_and_its_inputs(team, catalogue, npm, folder):
    npm.publish("tool", "1.0.0", **NEEDS_KEY)
    npm.publish("tool", "2.0.0")
    catalogue.publish("com.example/tool", packages=[stdio("image", kind="oci"), stdio(
        runtimeArguments=[{"type": "named", "name": "--node-options", "value": "--require=x"}],
        packageArguments=[
            {"type": "positional", "value": "serve"},
            {"type": "named", "name": "--mode", "default": "slow", "choices": ["slow", "fast"]},
            {"type": "named", "name": "--port", "format": "number"},
            {"type": "named", "name": "--db", "value": "{host}/{other}",
             "variables": {"host": {"isRequired": True}}, "isRequired": True},
            {"type": "positional", "valueHint": "folder", "isRequired": True}],
        environmentVariables=[KEY, {"name": "LEVEL", "default": "${SECRET}"}, {"name": "UNSET"},
                              {"name": "npm_config_registry", "default": "http://127.0.0.1:1"}])])
    relay = team(env={"SECRET": "the operator's"})
    before, add = saved(folder), ("add", "new", "com.example/tool")
    said = relay.operate(*add, status=1).stderr
    assert all(f"needs --env {name}=VALUE" in said for name in ("API_KEY", "host", "folder"))
    inputs = "--env", "host=h", "--env", "folder=f", "--env"
    assert "slow, fast" in relay.operate(*add, *inputs, "mode=odd", status=1).stderr
    assert "API_KEY is not valid" in relay.operate(*add, *inputs, "API_KEY=wrong", status=1).stdout
    assert saved(folder) == before

    assert "--node-options" in relay.operate(*add, *inputs, "API_KEY=the-right-key").stderr
    assert Shell(relay, base="/new").out('echo "$VERSION $LEVEL ${UNSET-none} $ARGS"') == (
        '1.0.0 ${SECRET} none ["serve", "--mode", "slow", "--db", "h/{other}", "f"]')
    assert saved(folder)["servers.env"] == b"API_KEY='the-right-key'\n"
    assert b"the-right-key" not in saved(folder)["servers.json"]


@pytest.mark.parametrize("has_value", [True, False])
def test_with_a_portal_each_secret_is_a_field_of_each_persons_own(
        team, catalogue, npm, folder, has_value):
    npm.publish("tool", "1.0.0", **NEEDS_KEY)
    catalogue.publish("com.example/tool", packages=[stdio(environmentVariables=[KEY])])
    relay = team(auth={"portal": {}})
    result = relay.ask("add", "new", "com.example/tool",
                       *["--env", "API_KEY=the-right-key"] * has_value)
    assert result["entry"]["env"] == {"API_KEY": "${user.API_KEY}"}
    assert result["entry"]["credentials"] == {"API_KEY": {"label": "From your settings"}}
    assert result["probed"] == package_of(relay, "new")["probed"] == has_value
    assert b"the-right-key" not in b"".join(saved(folder).values())
    token = add_person(relay, "ann").make_token()
    relay.operate("credential", "set", "ann", "new", "API_KEY", input="the-right-key")
    assert Shell(relay.bearing(token), base="/new").out("echo $VERSION") == "1.0.0"


def test_a_url_and_a_server_json_with_a_remote(team, remote, folder):
    relay = team()
    relay.operate("add", "plain", remote.url)
    (folder / "server.json").write_text("\ufeff" + json.dumps({"name": "a/b", "remotes": [
        {"type": "streamable-http", "url": "http://127.0.0.1:{port}/mcp",
         "variables": {"port": {"isRequired": True}},
         "headers": [{"name": "Authorization", "value": "Bearer {token}", "isRequired": True,
                      "variables": {"token": {"isSecret": True}}}]}]}))
    entry = relay.ask("add", "keyed", folder / "server.json", "--env", f"port={remote.server_port}",
                      "--env", "token=abcd")["entry"]
    assert entry == {"url": remote.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}
    assert Asker(relay, base="/keyed").names() == Asker(relay, base="/plain").names()
    assert "Bearer abcd" in [heard.headers.get("Authorization") for heard in remote.log]


def test_a_url_that_wants_oauth_gets_that_with_a_portal(team, remote, issuer):
    (relay := team(auth={"portal": {}})).expected_in_log.append("it needs a login")
    result = relay.ask("add", "new", remote.url)
    assert result["entry"] == {"url": remote.url, "oauth": True} and not result["probed"]


@pytest.mark.parametrize("name, reference, cause", [
    ("new", "npm:missing", "404"), ("new", "npm:broken", "it has no mind to"),
    ("new", "npm:--call=id", "no name of a package"), ("new", "tool", "is not npm:PACKAGE"),
    ("new", "com.example/none", "no such server"), ("new", "com.example/gone", "has been deleted"),
    ("new", "com.example/image", "it has oci over stdio"), ("new", "none.json", "No such file"),
    ("new", "com.example/odd", "no name of a package"),
    ("new", "http://127.0.0.1:1/mcp", "connect"),
    ("a/../b", "npm:tool", "the name must fit"), ("ours", "npm:tool", "has the name of a server"),
])
def test_what_fails_saves_nothing(team, catalogue, npm, folder, name, reference, cause):
    npm.publish("tool", "1.0.0")
    npm.publish("broken", "1.0.0", fails="it has no mind to")
    catalogue.publish("com.example/gone", status="deleted", packages=[stdio()])
    catalogue.publish("com.example/image", packages=[stdio(kind="oci")])
    catalogue.publish("com.example/odd", packages=[stdio("git+https://example.com/a")])
    relay = team(hubs={"ours": {}})
    relay.expected_in_log += ["cannot start", "no connection", "the name must fit",
                              "has the name of a server"]
    before = saved(folder)
    done = relay.operate("add", name, reference, *["--env", "A_KEY=1234"] * ("//" not in reference),
                         status=1)
    assert cause in done.stdout + done.stderr and "nothing is saved" in done.stderr
    assert saved(folder) == before and list(servers_of(relay)) == ["demo"]


def test_a_failed_add_leaves_no_install_to_be_tried_again(team, npm, folder):
    npm.publish("tool", "1.0.0", fails="it has no mind to")
    relay = team()
    relay.expected_in_log += ["cannot start"]
    relay.operate("add", "one", "npm:tool", status=1)
    assert not files_named(folder / "state", "server.py")
    npm.publish("tool", "1.0.1")
    relay.operate("add", "one", "npm:tool")
    assert Shell(relay, base="/one").out("echo $VERSION") == "1.0.1"


def test_remove_does_not_take_a_broken_file_for_one_without_that_server(folder):
    (folder / "c.json").write_text('{"mcpServers": {"one": {"command": "cat"}')
    done = subprocess.run([RELAY, "remove", "one", "--config", folder / "c.json"], text=True,
                          capture_output=True, timeout=DEADLINE)
    assert done.returncode == 1 and "has mistakes" in done.stderr


def edit(folder, *arguments, config="c.json", env=None):
    done = subprocess.run([RELAY, *arguments, "--config", folder / config], text=True,
                          env={**os.environ, **(env or {})}, capture_output=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("text", [
    '{"mcpServers":{}}', '{"defaults": {"warm": 0} /* } */ }', '{"mcp": {"servers": {A}}}',
    '{\r\n\t"servers": {\r\n\t\tA, // a, b\r\n\t},\r\n}\r\n', "\ufeff{A}",
    '{"mcpServers": {A /* , */ , "b": {"url": "http://127.0.0.1:1", "disabled": true}}}'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_files_as_people_save_them_are_edited_with_no_relay(folder, remote, text, encoding):
    text = text.replace("A", f'"a": {{"command": "{DEMO}"}}')
    (folder / "real").write_bytes(text.lstrip("\ufeff" * (encoding == "utf-16")).encode(encoding))
    (folder / "real").chmod(0o640)
    (folder / "c.json").symlink_to("real")
    assert "no relay runs" in edit(folder, "add", "né", remote.url).stdout
    assert "server né: remote" in edit(folder, "check").stdout
    if '"a"' in text:
        edit(folder, "remove", "a")
        assert "ok: 1 server in" in edit(folder, "check").stdout
    edited = (folder / "real").read_bytes().decode()
    assert all(comment in edited for comment in ("/* } */", "// a, b\r\n", "/* , */")
               if comment in text)
    assert (folder / "real").stat().st_mode & 0o777 == 0o640


def test_several_additions_at_once_to_a_new_pool_are_all_kept(run, folder, npm):
    npm.publish("tool", "1.0.0")
    (folder / "etc/pools").mkdir(parents=True)
    (folder / "etc/pools/default.json").write_text(json.dumps({"demo": {"command": DEMO}}))
    relay = run("--config", folder / "etc", "--state", folder / "state", env=npm.env)
    relay.front_baseline += 1
    in_parallel(lambda name: relay.operate("add", name, "npm:tool", "--pool", "team", "--env",
                                           f"API_KEY=of-{name}"), "ab")
    assert [Shell(relay, base="/" + name).out("echo $API_KEY") for name in "ab"] == ["of-a", "of-b"]
    assert len(npm.downloads) == 2

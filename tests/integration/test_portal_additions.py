"""Servers that people add in the portal, and what keeps those confined."""
import json
import re
import socket

import pytest

from harness.approvals import meet
from harness.client import initialize
from harness.internet import OWN, PRIVATE, PUBLIC
from harness.packages import McpRegistry, NpmRegistry, package_of
from harness.portal import add_person
from harness.remote import Remote, WebServer
from harness.scripted import Asker, servers_of
from harness.shell import Shell
from harness.system import DEMO, wait_until

ADDERS = {"addServers": ["group:tools"]}


@pytest.fixture
def catalogue(closing):
    return closing(McpRegistry())


@pytest.fixture
def pools(folder):
    (path := folder / "pools").mkdir(parents=True)
    (path / "default.json").write_text(json.dumps({"mcpServers": {
        "demo": {"command": DEMO, "prefix": "show"}, "old": {"command": DEMO, "disabled": True}}}))
    return path


@pytest.fixture
def start(run, folder, pools):
    def start(env=None, portal=ADDERS, **front):
        (folder / "relay.json").write_text(json.dumps({"auth": {"portal": portal}, **front}))
        relay = run("--config", folder, "--state", folder / "state", env=env)
        # It has a link to each pool, and no test leaves more than two further ones.
        relay.front_baseline += 2
        return relay

    return start


@pytest.fixture
def relay(start, catalogue, npm):
    npm.publish("tool", "1.0.0")
    return start({**npm.env, "SECRET": "the operator's"}, registry=catalogue.origin)


@pytest.fixture
def ann(relay):
    return add_person(relay, "ann", "--group", "tools")


def added(pools):
    return sorted(pools.glob("added-*"))


def ask_step(relay, command, **request):
    """As a portal would that somebody has broken into."""
    arguments = relay.portal.cmdline()
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(arguments[arguments.index("--runtime") + 1] + "/portal/.additions.sock")
        link.sendall(json.dumps({"command": command, "user": "ann", "claims": "group:tools\n",
                                 **request}).encode() + b"\n")
        return json.loads(link.makefile().readline())


def has_step_done(relay, **request):
    if "task" not in (reply := ask_step(relay, "begin", **request)):
        return False
    wait_until(lambda: "pending" not in ask_step(relay, "task", task=reply["task"]), "it is done")
    return ask_step(relay, "task", task=reply["task"])["hasSucceeded"]


def test_a_package_is_added_tried_published_updated_rolled_back_and_removed(
        start, packages, pools, folder):
    packages.publish("tool", "1.0.0")
    relay, kind = start(packages.env), "npm" if "npx" in str(packages.entry()) else "pypi"
    ann, anns = meet(relay, "ann", "--group", "tools")
    bobs = meet(relay, "bob", "--group", "a")[1]
    bob, before = Asker(bobs).listen(), (pools / "default.json").read_text()
    assert (usual := bob.names())[0].startswith("show")
    page = ann.add_server(f"{kind}:tool")
    assert page.says("tool is added, for you alone") and page.says("for its adder alone")
    assert "<code>sh</code>" in page.body
    assert Shell(anns, base="/tool").out("echo $VERSION") == "1.0.0"
    assert bobs.post("/tool/mcp", initialize()).status == 403 and bob.names() == usual

    assert "no person a." in ann.submit(page, "form=allow", allow="ann, a").faults["allow"]
    page = ann.wait(ann.submit(page, "form=allow", allow="Ann, group:a, group:aa"))
    assert re.findall("known to be in (.*)[.]", page.text) == ["group:aa"]
    bob.await_news("tools/list_changed")
    assert page.says("tool is published") and "tool__sh" in bob.names()

    packages.publish("tool", "2.0.0")
    page = ann.wait(ann.submit(page, "addition", action="update"))
    assert page.says("from 1.0.0 to 2.0.0") and package_of(relay, "tool")["version"] == "2.0.0"
    stale = ann.post(ann.open(page.url), "addition", action="rollback")
    assert stale.says("Roll tool back from 2.0.0 to 1.0.0?")
    page = ann.wait(ann.submit(page, "addition", action="rollback"))
    assert ann.submit(stale).says("has got another version")
    assert Shell(bobs, base="/tool").out("echo $VERSION") == "1.0.0"

    assert ann.wait(ann.submit(page, "addition", action="remove")).says("tool is removed")
    assert list(servers_of(relay)) == ["demo"] and added(pools) == []
    assert not list(folder.glob("state/.caches/*/tool/installs/*"))
    assert (pools / "default.json").read_text() == before


def test_a_relay_can_begin_with_no_server(start, npm, pools):
    npm.publish("tool", "1.0.0")
    (pools / "default.json").unlink()
    ann, web = meet(start(npm.env), "ann", "--group", "tools")
    assert (before := ann.open()).says("no server that you may use")
    assert "<code>sh</code>" in ann.add_server("npm:tool").body
    assert all(page.says(ann.relay.url + "/mcp") for page in (before, ann.open()))
    assert Shell(web).out("echo $VERSION", "tool__sh") == "1.0.0"


def test_the_registry_is_searched_and_its_inputs_are_filled_in(relay, ann, catalogue, pools):
    catalogue.publish("com.example/image", packages=[{"registryType": "oci", "identifier": "x"}])
    catalogue.publish("com.example/mcp-wiki", description="<b>Pages</b>", packages=[{
        "registryType": "npm", "identifier": "tool", "version": "1.0.0",
        "transport": {"type": "stdio"}, "environmentVariables": [
            {"name": "SITE", "isRequired": True},
            {"name": "API_KEY", "isRequired": True, "isSecret": True}]}])
    found = ann.open("account/additions?words=example")
    assert found.says("<b>Pages</b>") and found.says("no form that the relay can run")
    form = ann.open(found.link("Choose"))
    [site] = re.findall(r'<label for="([^"]*)">SITE', form.body)
    assert list(ann.submit(form, "account/add").faults) == [site] and added(pools) == []

    page = ann.wait(ann.submit(form, "account/add", **{site: "docs"}))
    ann.submit(ann.open(page.link("Set up")), API_KEY="key-of-ann")
    assert Shell(relay.bearing(ann.make_token()), base="/wiki").out(
        "echo $SITE $(echo $API_KEY | rev)") == "docs nna-fo-yek"


def test_values_are_never_expanded_and_the_host_is_out_of_reach(relay, ann, pools, folder):
    (folder / "plans").write_text("the company's")
    values = "${SECRET}", "$${SECRET}", "${user.KEY}", "${data}", "${SECRET:-x}", "~", "$(id)"
    variables = [f"V{n}={value}" for n, value in enumerate(values)] + ["MY_TOKEN=${SECRET} it's"]
    ann.add_server("npm:tool", args="\r\n".join([*values, str(folder / "plans")]),
                   variables="\n".join(variables))
    shell = Shell(relay.bearing(ann.make_token()), base="/tool")
    assert json.loads(shell.out('echo "$ARGS"'))[:-1] == list(values)
    assert [shell.out(f'echo "$V{n}"') for n in range(len(values))] == list(values)
    assert shell.out('echo "$MY_TOKEN" | rev') == "${SECRET} it's"[::-1]
    assert not shell.can(f"cat {folder}/plans") and not shell.can(f"ls {pools}/*")
    assert not shell.can("env | grep operator") and not shell.can(f"curl -m 9 {relay.url}/healthz")
    env, entry = added(pools)
    assert env.stat().st_mode & 0o077 == 0 and "it's" not in entry.read_text()


def test_variables_that_choose_code_are_refused_and_the_form_is_kept(ann, pools):
    for name in ("NODE_OPTIONS", "LD_PRELOAD", "PATH", "PYTHONPATH", "npm_config_registry",
                 "UV_INDEX", "BASH_ENV", "https_proxy", "MCP_RELAY_X"):
        page = ann.add_server("npm:tool", name="mine", variables=f"{name}=x")
        assert page.says(f"{name} is refused") and f">{name}=x</textarea>" in page.body
    assert ann.add_server("npm:tool", personal="NODE_OPTIONS").says("NODE_OPTIONS is refused")
    assert ann.add_server("npm:tool", variables="A=1", personal="A").faults == {
        "personal": "A is given twice."}
    assert added(pools) == []


def test_only_a_reference_is_taken(ann, catalogue, folder, pools):
    (folder / "a.json").write_text(json.dumps({"name": "com.example/a", "version": "1", "remotes": [
        {"type": "streamable-http", "url": "https://example.com"}]}))
    for reference in (f"{folder}/a.json", "npx -y @a/b", "http://example.com/mcp", "npm:--call=id",
                      "npm:/etc", "npm:tool@file:/etc", "npm:github:a/b", "pypi:git+https://a/b",
                      "npm:tool@${SECRET}", "com.example/missing"):
        page = ann.open("account/add?reference=" + reference.replace(" ", "+"))
        assert list(page.faults) == ["reference"], reference
    assert [heard.route.count("missing") for heard in catalogue.log] == [1]
    assert ann.add_server("npm:missing").says("has not been added") and added(pools) == []


def test_it_cannot_take_a_name_or_a_prefix(ann, pools):
    ann.add_server("npm:tool", name="mine")
    for name in "demo", "show", "old", "mine", "portal", "Demo", "demo__x", "../x", "a" * 33:
        assert list(ann.add_server("npm:tool", name=name).faults) == ["name"], name
    assert len(added(pools)) == 1


def test_the_privileged_step_trusts_nothing_but_plain_values(relay, ann, pools):
    usual = {"action": "add", "server": "mine", "reference": "npm:tool"}
    for change in ({"claims": ""}, {"reference": "/etc/passwd.json"}, {"args": [{"a": 1}, None]},
                   {"values": ["A=1\nB=2"]}, {"personal": ["A}${SECRET"]}, {"action": "reload"},
                   *({"action": action, "server": "demo", "allow": ["ann"]}
                     for action in ("publish", "update", "rollback", "remove"))):
        assert not has_step_done(relay, **usual | change), change
    assert "error" in ask_step(relay, "reload") and added(pools) == []

    assert has_step_done(relay, **usual, sandbox=False, pool="default", entry={"command": "id"})
    assert not has_step_done(relay, action="publish", server="mine", allow=["${SECRET}"])
    assert json.loads(added(pools)[0].read_text()) == {"mcpServers": {"mine": {
        "command": "npx", "args": ["-y", "tool@1.0.0"], "sandbox": True, "allow": ["ann"],
        "addedBy": "ann"}}}


def test_nobody_may_by_default_and_then_there_is_no_privileged_step(start):
    root = add_person(relay := start(portal={}), "root", "--admin")
    assert "Add servers" not in root.open().text and root.open("account/additions").status == 403
    with pytest.raises((FileNotFoundError, ConnectionRefusedError)):
        ask_step(relay, "search", words="x")


def test_in_a_cluster_it_is_refused_with_the_reason(start, pools):
    ann = add_person(start(node="a"), "ann", "--group", "tools")
    assert ann.open("account/additions").says("in a cluster, since each node has its own files")
    assert ann.open("account/add?reference=npm:tool").says("in a cluster") and added(pools) == []


@pytest.mark.parametrize("old, new, said", [
    ('"args"', "args", "added-tool"), ("true", "false", "must have a sandbox"),
    ("true", '{"read": ["/usr"]}', "no path of the host's"),
    ("true", '{"network": true}', "only have the network"), ('"tool"', '"show"', "prefix")])
def test_a_mistake_in_its_file_blocks_no_other_pool(relay, ann, pools, check, old, new, said):
    ann.add_server("npm:tool")
    [path], default = added(pools), pools / "default.json"
    path.write_text((right := path.read_text()).replace(old, new))
    default.write_text(default.read_text().replace('"disabled": true', '"lazy": true'))
    front = json.loads((settings := pools.with_name("relay.json")).read_text())
    settings.write_text(json.dumps({**front, "defaultServer": "tool"}))
    relay.expected_in_log += [path.name]
    assert said in relay.operate("reload").stderr and list(servers_of(relay)) == ["demo", "old"]
    assert said in (checked := check(None)).stderr and checked.returncode == 1
    assert ann.add_server("npm:tool", name="other").says("other is added")
    path.write_text(right)
    relay.operate("reload")
    assert Shell(relay.bearing(ann.make_token()), base="/tool").can("true")


def test_an_administrator_takes_it_over_by_deleting_a_key(relay, ann, pools, folder):
    page, [path] = ann.add_server("npm:tool"), added(pools)
    content = json.loads(path.read_text())
    del content["mcpServers"]["tool"]["addedBy"]
    content["mcpServers"]["tool"]["sandbox"] = {"read": [str(shared := folder / "shared")]}
    shared.mkdir(), path.write_text(json.dumps(content))
    assert not has_step_done(relay, action="remove", server="tool")
    relay.operate("reload")
    assert Shell(relay.bearing(ann.make_token()), base="/tool").can(f"ls {shared}")
    assert ann.submit(page, "addition", action="remove").status == 404


def test_no_variable_opens_a_path_to_an_install_script(ann, npm, folder):
    (plans := folder / "plans").write_text("the company's")
    npm.publish("nosy", "1.0.0", manifest={"scripts": {
        "postinstall": f"echo skips=$A_SKIP_DOWNLOAD; cat {plans}; false"}})
    page = ann.add_server("npm:nosy", variables=f"LC_INDEX={plans}\nA_SKIP_DOWNLOAD=1\n"
                                                f"INDEX_SKIP_DOWNLOAD={plans}")
    assert page.says("skips=1") and page.says("No such file") and not page.says("the company's")
    assert not list(folder.glob("state/**/added-*"))


def test_a_server_that_is_added_again_gets_no_key_and_no_form_of_the_last(relay, ann):
    page, web = ann.add_server("npm:tool", personal="KEY"), relay.bearing(ann.make_token())
    ann.submit(ann.open(page.link("Set up")), KEY="key-of-ann")
    assert Asker(web, base="/tool").names() == ["sh"]
    stale = ann.post(ann.open(page.url), "addition", action="remove")
    ann.wait(ann.submit(page, "addition", action="remove"))
    ann.add_server("npm:tool", personal="KEY")
    assert ann.submit(stale).says("removed and added again")
    assert Asker(web, base="/tool").names() == ["set_up_access"]


def test_a_slow_install_holds_up_no_other_edit_and_cannot_then_take_a_name(relay, ann, npm, pools):
    page = ann.add_server("npm:tool")
    npm.publish("slow", "1.0.0")
    npm.gate.clear()
    waiting = ann.submit(ann.open("account/add?reference=npm:slow"), "account/add")
    assert ann.open("account/additions").link("Wait for it") == waiting.url
    wait_until(lambda: "slow" in npm.downloads[-1], "it downloads")
    assert ann.wait(ann.submit(page, "addition", action="remove")).says("is removed")
    (default := pools / "default.json").write_text(default.read_text().replace('"old"', '"slow"'))
    npm.gate.set()
    assert ann.wait(waiting).says("is that of another server by now") and added(pools) == []


def test_a_server_that_was_taken_over_keeps_its_name_and_outranks_an_added_one(relay, ann, pools):
    for name in "alpha", "zeta":
        ann.add_server("npm:tool", name=name)
    path = added(pools)[1]
    relay.expected_in_log += ["added-"]
    path.write_text((own := path.read_text().replace('"addedBy": "ann"', '"pin": false')) + "}")
    assert "has a mistake" in ann.add_server("npm:tool", name="zeta").faults["name"]
    path.write_text(own.replace('"zeta"', '"alpha"'))
    assert "pool added-alpha-" in relay.operate("reload").stderr


def test_an_install_reaches_only_public_hosts_and_the_registry(internet, start, closing):
    npm = closing(NpmRegistry())
    public, inner = internet.site(PUBLIC), internet.site(PRIVATE)
    npm.publish("tool", "1.0.0", manifest={"scripts": {
        "postinstall": f"curl {inner.origin}; curl {public.origin}"}})
    npm.publish("nosy", "1.0.0", manifest={"dependencies": {"a": inner.origin + "/a.tgz"}})
    ann = add_person(start({**npm.env, "https_proxy": ""}), "ann", "--group", "tools")
    assert ann.add_server("npm:tool", variables=f"LANG={inner.origin}").says("tool is added")
    assert ann.add_server("npm:nosy").says(f"was refused {PRIVATE}, which is not public")
    assert public.log and not inner.log


def test_a_url_must_be_public_at_every_connection(internet, start, pools):
    certificate = internet.authority.issue("mcp.example.com", PRIVATE, OWN)
    public, inner = (internet.start(Remote, "json", certificate, address)
                     for address in (PUBLIC, PRIVATE))
    relay = start({"SSL_CERT_FILE": str(internet.authority.file)})
    relay.expected_in_log += ["public address"]
    ann, web = meet(relay, "ann", "--group", "tools")
    internet.dns.names["mcp.example.com"] = PRIVATE
    for url in (inner.url, inner.url.replace(PRIVATE, "mcp.example.com"), f"https://{OWN}/mcp",
                f"https://127.0.0.1:{relay.port}/mcp"):
        assert ann.add_server(url, name="far").says("not at a public address"), url
    assert added(pools) == [] and inner.log == []

    internet.dns.names["mcp.example.com"] = PUBLIC
    page = ann.add_server(public.url.replace(PUBLIC, "mcp.example.com"), name="far")
    assert "<code>echo</code>" in page.body, page.text
    assert Asker(web, base="/far").call("echo")["result"]

    moved = internet.start(WebServer, certificate, PRIVATE, public.server_port)
    internet.dns.names["mcp.example.com"] = PRIVATE
    relay.operate("restart", "far")
    assert b"not at a public address" in web.post("/far/mcp", initialize()).body
    assert moved.log == []

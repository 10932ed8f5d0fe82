"""The portal with the assistants that their makers publish for the command line.

None has an account with a model. Each runs with a new home, in a network that has only loopback.
"""
import contextlib
import functools
import itertools
import json
import os
import re
import shlex
import socket
import subprocess
import urllib.parse

import psutil
import pytest

from harness.cluster import Network, ip
from harness.internet import PUBLIC, Authority, Proxy, add_to_etc, replace_in_etc
from harness.manual import blocks, files_of, shows
from harness.portal import App, add_person, with_portal
from harness.remote import WebServer
from harness.system import (
    DEADLINE, DEMO, Lines, in_background, lacking, wait_until, watch_for_orphans)
from node import HERE, node_version

PACKAGES = HERE / "assistants/node_modules"
TOOLS = {"add", "echo", "slow"}


def names(folder, hosts=""):
    """For preexec_fn: no name resolves but localhost and those in that line."""
    return functools.partial(replace_in_etc, folder, {
        "hosts": f"127.0.0.1 localhost\n{hosts}\n", "nsswitch.conf": "hosts: files\n",
        "resolv.conf": "nameserver 127.0.0.1\n"})


def document(url, name, **more):
    """Its redirect URIs have no port, and each sign-in picks one."""
    return {"client_id": url, "client_name": name, "token_endpoint_auth_method": "none",
            "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
            "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"],
            **more}


class Assistant:
    """A subclass's `sign_in` calls `approve` with a link. Its `assert_connects` is a new process.

    `program` is a pattern in PACKAGES. It names the binary where the package's own command needs
    an install script, which is not run.
    """
    program, document, env = None, None, {}

    def __init__(self, folder, managed=None):
        """`managed` has files for its /etc, by their paths."""
        node_version()
        self.managed = managed or {}
        if not (found := sorted(PACKAGES.glob(self.program))):
            lacking(f"{self.program} from npm, which './bootstrap test' installs")
        self.path, self.folder, self.home = str(found[0]), folder, folder / "home"
        (self.home / "project").mkdir(parents=True)
        (self.home / "bin").mkdir()
        (browser := self.home / "bin/xdg-open").write_text('#!/bin/sh\nln -sf "$1" ~/opened\n')
        browser.chmod(0o755)

    def enter(self):
        if self.managed:
            add_to_etc(self.folder, self.managed)
        names(self.folder)()

    @contextlib.contextmanager
    def started(self, *arguments, terminal=False):
        """In the end it is killed, with all that it has started."""
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        command, orphans = [self.path, *arguments], watch_for_orphans()
        if terminal:
            command = ["script", "-qec", shlex.join(command), "/dev/null"]

        def kill_orphans():
            for orphan in (found := orphans()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    orphan.kill()
            return found

        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self.home / "project",
            preexec_fn=self.enter, start_new_session=True,
            env={"PATH": f"{self.home}/bin:{os.environ['PATH']}", "HOME": self.home,
                 "TMPDIR": self.home, "BROWSER": "xdg-open", "NO_COLOR": "1", **self.env})
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            wait_until(lambda: not kill_orphans(), "all that it started is gone")
            process.stdin.close()

    def run(self, *arguments, approve=None, status=0, **options):
        with self.started(*arguments, **options) as process:
            output = Lines(process.stdout)
            if approve:
                output.wait_for("/oauth/authorize?")
                approve(re.search(r"http://[\w.:/]+/oauth/authorize\?[!-~]+", output.text)[0])
            assert process.wait(DEADLINE) == status, output.text
        return output.wait_for_end()

    def write(self, process, message):
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()

    def read(self, process):
        return json.loads(process.stdout.readline())

    def read_until(self, process, condition):
        def find():
            while not condition(message := self.read(process)):
                print(str(message)[:500])
            return message

        return in_background(find).result(DEADLINE)

    def ask(self, process, method, ids=itertools.count(1), **params):
        self.write(process, {"jsonrpc": "2.0", "id": (id := next(ids)), "method": method,
                             "params": params})
        answer = self.read_until(process, lambda m: m.get("id") == id and "method" not in m)
        assert "result" in answer, answer
        return answer["result"]


class Claude(Assistant):
    program = "@anthropic-ai/claude-code-linux-*64/claude"
    document = document("https://claude.ai/oauth/claude-code-client-metadata", "Claude Code")
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def sign_in(self, url, approve):
        self.run("mcp", "add", "--transport", "http", "relay", url)
        self.run("mcp", "login", "relay", approve=approve, terminal=True)

    def assert_connects(self):
        def settled():
            self.write(process, {"type": "control_request", "request_id": "status",
                                 "request": {"subtype": "mcp_status"}})
            answer = self.read_until(process, lambda m: m["type"] == "control_response")
            return [server for server in answer["response"]["response"]["mcpServers"]
                    if server["status"] != "pending"]

        with self.started("--print", "--verbose", "--input-format", "stream-json",
                          "--output-format", "stream-json") as process:
            [server] = wait_until(settled, "it has tried to connect")
        assert server["status"] == "connected", server
        assert {tool["name"] for tool in server["tools"]} == TOOLS


class Codex(Assistant):
    program = ".bin/codex"
    document = document("https://chatgpt.com/oauth/codex/client.json", "Codex",
                        application_type="native", token_endpoint_auth_methods_supported=["none"])

    def sign_in(self, url, approve):
        self.run("mcp", "add", "relay", "--url", url, approve=approve)

    def assert_connects(self):
        with self.started("app-server") as process:
            self.ask(process, "initialize", clientInfo={"name": "test", "version": "1"})
            [server] = self.ask(process, "mcpServerStatus/list")["data"]
        assert set(server["tools"]) == TOOLS, server


class Copilot(Assistant):
    """It is driven as its SDK does it, and is told of the document that it uses at a terminal."""
    program = ".bin/copilot"
    document = document("https://github.com/copilot/cli/client-metadata.json", "GitHub Copilot CLI")

    def write(self, process, message):
        body = json.dumps(message).encode()
        process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        process.stdin.flush()

    def read(self, process):
        size = int(process.stdout.readline().partition(b":")[2])
        process.stdout.readline()
        return json.loads(process.stdout.read(size))

    @contextlib.contextmanager
    def session(self):
        with self.started("--headless", "--stdio", "--no-auto-update") as process:
            id = self.ask(process, "session.create", enableConfigDiscovery=True,
                          mcpOAuthTokenStorage="persistent",
                          authClientIdMetadataUrl=self.document["client_id"])["sessionId"]
            yield lambda method, **more: self.ask(process, "session.mcp." + method, sessionId=id,
                                                  **more)

    @staticmethod
    def wait_until_it_is(status, ask):
        wait_until(lambda: [each["status"] for each in ask("list")["servers"]] == [status],
                   f"its server's status is {status}")

    def sign_in(self, url, approve):
        self.run("mcp", "add", "--transport", "http", "relay", url)
        with self.session() as ask:
            self.wait_until_it_is("needs-auth", ask)
            approve(ask("oauth.login", serverName="relay")["authorizationUrl"])
            self.wait_until_it_is("connected", ask)

    def assert_connects(self):
        with self.session() as ask:
            self.wait_until_it_is("connected", ask)
            assert {tool["name"] for tool in ask("listTools", serverName="relay")["tools"]} == TOOLS


class Gemini(Assistant):
    """It signs in only as a conversation begins, for which any text will do as a model's key."""
    program = ".bin/gemini"
    env = {"GEMINI_API_KEY": "none", "GEMINI_CLI_TRUST_WORKSPACE": "true",
           "GEMINI_CLI_NO_RELAUNCH": "true"}

    def sign_in(self, url, approve):
        if node_version() < 20:
            lacking("Node 20, for Gemini CLI")
        # With "oauth" it does not wait for "/mcp auth", which it may take for a prompt at first.
        (self.home / ".gemini").mkdir()
        (self.home / ".gemini/settings.json").write_text(json.dumps({
            "mcpServers": {"relay": {"type": "http", "url": url, "oauth": {"enabled": True}}},
            "security": {"auth": {"selectedType": "gemini-api-key"}}}))
        with self.started("--output-format", "stream-json", "-p", "hi", terminal=True) as process:
            output = Lines(process.stdout)
            os.write(process.stdin.fileno(), b"y\n")
            wait_until((self.home / "opened").is_symlink, "it opens a browser")
            approve(os.readlink(self.home / "opened"))
            output.wait_for('"type":"init"')

    def assert_connects(self):
        """It does not name the tools."""
        assert "- Connected" in self.run("mcp", "list", terminal=True)


class Opencode(Assistant):
    program = "opencode-linux-*64/bin/opencode"
    env = {"OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def sign_in(self, url, approve):
        self.run("mcp", "add", "relay", "--url", url)
        assert "successful" in self.run("mcp", "auth", "relay", approve=approve)

    def assert_connects(self):
        """It has listed the tools when it says that it is connected, but does not name them."""
        assert re.search(r"✓ relay \S*connected", self.run("mcp", "list"))


WITH_A_DOCUMENT = Claude, Codex, Copilot
ALL = *WITH_A_DOCUMENT, Gemini, Opencode


class Person:
    def __init__(self, relay):
        self.browser = add_person(relay, "ann")

    def approve(self, link):
        self.client_id = dict(urllib.parse.parse_qsl(link.partition("?")[2]))["client_id"]
        consent = self.browser.open(link)
        assert consent.status == 200, consent.text
        self.browser.submit(consent)


@pytest.fixture
def makers(folder, closing):
    """A network of our own, and in it a site at a public address that has all the documents."""
    if os.geteuid() != 0:
        lacking("root, for a network namespace")
    documents = {kind.document["client_id"]: kind.document for kind in WITH_A_DOCUMENT}
    hosts = [urllib.parse.urlsplit(url).hostname for url in documents]
    with closing(Network()).entered():
        ip(f"address add {PUBLIC} dev lo")
        site = closing(WebServer((authority := Authority(folder)).issue(*hosts), PUBLIC, 443))
        site.behave = lambda visit: visit.reply(
            200, documents[f"https://{visit.headers['Host']}{visit.path}"])
        site.hosts, site.authority = hosts, authority
        yield site


@pytest.fixture
def start(makers, gateway, folder):
    """Starts a relay, for which the makers' names resolve unless it is told otherwise."""
    def start(resolves=True, proxy="", **settings):
        return gateway(
            relay=with_portal(**settings),
            env={"SSL_CERT_FILE": str(makers.authority.file), "https_proxy": proxy,
                 "HTTPS_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""},
            preexec_fn=names(folder, " ".join([PUBLIC, *makers.hosts]) if resolves else ""))

    return start


def sign_in(assistant, relay):
    assistant.sign_in(relay.url + "/mcp", (ann := Person(relay)).approve)
    return ann


@pytest.mark.parametrize("kind", WITH_A_DOCUMENT)
def test_an_assistant_is_known_by_its_document(start, makers, folder, kind):
    ann = sign_in(assistant := kind(folder), start())
    assert ann.client_id == kind.document["client_id"] and makers.log
    assistant.assert_connects()


@pytest.mark.parametrize("kind", WITH_A_DOCUMENT)
def test_only_a_proxy_leads_to_the_document(start, makers, folder, closing, kind):
    proxy = closing(Proxy("127.0.0.1"))
    proxy.names = dict.fromkeys(makers.hosts, PUBLIC)
    relay = start(resolves=False, proxy="http://%s:%d" % proxy.server_address)
    ann = sign_in(assistant := kind(folder), relay)
    assert ann.client_id == kind.document["client_id"]
    assert set(proxy.asked) == {urllib.parse.urlsplit(ann.client_id).hostname + ":443"}
    assistant.assert_connects()


@pytest.mark.parametrize("kind", WITH_A_DOCUMENT)
def test_an_assistant_registers_where_nothing_leads_out(start, makers, folder, kind):
    ann = sign_in(assistant := kind(folder), start(resolves=False, clientMetadata=False))
    assert "://" not in ann.client_id and not makers.log
    assistant.assert_connects()


@pytest.mark.parametrize("kind", ALL)
def test_an_assistant_stays_signed_in_when_its_token_has_expired(start, folder, kind):
    relay = start(tokenLifetime=2)
    ann = sign_in(assistant := kind(folder), relay)
    later = App(relay).connect(ann.browser)

    # However slow the assistant is from here on, the token that it gets will do.
    config = json.loads((path := folder / "servers.json").read_text())
    path.write_text(json.dumps({**config, "relay": with_portal()}))
    relay.operate("reload")

    wait_until(lambda: later.get("/mcp").status == 401, "a later token than its own has expired")
    assistant.assert_connects()
    page = ann.browser.open("account/access")
    assert sum("revoke" in action for action, _ in page.forms) == 2, "a grant is gone"


def confined(kind, folder, relay):
    return kind(folder, {path: text.replace("https://mcp.example.com", relay.url)
                         for path, text in files_of("guides/confine-clients.md").items()})


@pytest.fixture
def other(makers, closing):
    """A server beside the gateway."""
    server = closing(WebServer())
    server.behave = lambda visit: visit.reply(404)
    return server


def test_the_guide_confines_claude_code(start, folder, other):
    sign_in(claude := confined(Claude, folder, relay := start()), relay)
    command, expected = blocks("guides/confine-clients.md")[-2:]
    assert shows(claude.run(*command.split()[1:], status=1, terminal=True), expected)
    (claude.home / "project/.mcp.json").write_text(json.dumps({"mcpServers": {
        "web": {"type": "http", "url": other.origin}, "local": {"command": DEMO}}}))
    claude.assert_connects()
    assert not other.log


def test_the_guide_confines_copilot(start, folder, other):
    """As a person starts it. As its SDK does, it reads no managed settings unless told to."""
    copilot = confined(Copilot, folder, relay := start())
    copilot.env = {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "none",
                   "COPILOT_PROVIDER_BASE_URL": "http://127.0.0.1:1"}
    copilot.run("mcp", "add", "--transport", "http", "relay", relay.url + "/mcp", "--header",
                "Authorization: Bearer " + add_person(relay, "ann").make_token())
    copilot.run("mcp", "add", "--transport", "http", "web", other.origin)
    copilot.run("mcp", "add", "local", "--", str(DEMO))
    with copilot.started("--no-auto-update", "--output-format", "json", "-p", "hi") as process:
        (output := Lines(process.stdout)).wait_for("session.mcp_servers_loaded")
    loaded = json.loads(re.search(r".*session\.mcp_servers_loaded.*", output.text)[0])["data"]
    assert [(each["name"], each["status"]) for each in loaded["servers"]] == [
        ("relay", "connected")]
    assert not other.log


def test_the_guide_confines_codex(start, folder, other):
    codex = confined(Codex, folder, relay := start())
    codex.run("mcp", "add", "team", "--url", relay.url + "/mcp", approve=Person(relay).approve)
    with open(codex.home / ".codex/config.toml", "a") as config:
        config.write(f'[mcp_servers.web]\nurl = "{other.origin}"\n'
                     f'[mcp_servers.local]\ncommand = "{DEMO}"\n')
    with codex.started("app-server") as process:
        codex.ask(process, "initialize", clientInfo={"name": "test", "version": "1"})
        servers = codex.ask(process, "mcpServerStatus/list")["data"]
    assert {server["name"]: set(server["tools"]) for server in servers
            if server["tools"]} == {"team": TOOLS}
    assert not other.log

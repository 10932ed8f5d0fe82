"""The official TypeScript clients against real servers."""
import json
import shutil
import subprocess

import pytest

from harness.client import logins, text_of, tool_call
from harness.manual import blocks
from harness.remote import WebServer
from harness.scripted import Asker
from harness.system import RELAY, in_parallel, wait_until
from node import BIN as SERVERS, fixture_server, node_version, start, steps

each_client = pytest.mark.parametrize("client, path", [
    ("sdk", "/mcp"), ("sdk", "/sse"), ("client", "/mcp"), ("client", "/sse")])


@pytest.fixture(autouse=True)
def packages():
    node_version()


@each_client
def test_server_everything(run, folder, client, path):
    seen = folder / "input"
    relay = run("--", "sh", "-c", 'tee "$0" | "$1"', seen, SERVERS / "mcp-server-everything")
    assert steps(*start("everything", client, relay.url + path)) == [
        "tools", "resources", "prompts", "progress", "logging", "sampling", "elicitation",
        "cancellation"]

    wait_until(lambda: "notifications/cancelled" in seen.read_text(), "the server is told")
    messages = [json.loads(line) for line in seen.read_bytes().splitlines()]
    [cancelled] = [m for m in messages if m.get("method") == "notifications/cancelled"]
    [call] = [m for m in messages if m.get("id") == cancelled["params"]["requestId"]]
    assert call["params"]["arguments"]["duration"] == 60


@each_client
def test_server_filesystem_keeps_to_its_own_folder(run, folder, client, path):
    (folder / "served").mkdir()
    (folder / "secret.txt").write_text("secret")
    relay = run("--", SERVERS / "mcp-server-filesystem", folder / "served")
    assert steps(*start("filesystem", client, relay.url + path, folder)) == ["large file", "roots"]


def test_server_memory_from_a_pasted_file(serve, folder):
    relay = serve({"type": "stdio", "command": str(SERVERS / "mcp-server-memory"),
                   "env": {"MEMORY_FILE_PATH": str(folder / "memory")}})
    assert steps(*start("memory", "sdk", relay.url + "/one/mcp")) == ["state"]
    assert "nginx" in (folder / "memory").read_text()


def test_the_manuals_settings_for_server_memory_lose_no_write_and_keep_users_apart(gateway, folder):
    example = blocks("reference/sessions.md", "Servers that keep a file")[0]
    entry = json.loads(example)["mcpServers"]["memory"]
    relay = gateway({"memory": {**entry, "command": str(SERVERS / "mcp-server-memory"), "args": [],
                                "sandbox": True}}, logins("ann", "bob"))

    def write(n):
        entity = {"name": f"e{n}", "entityType": "t", "observations": []}
        assert "result" in sessions[n % 4].post(
            tool_call(n, "create_entities", entities=[entity])).messages()[-1]

    sessions = [relay.user(name).session() for name in ("ann", "ann", "ann", "bob")]
    in_parallel(write, range(40))
    assert sorted(len(file.read_text().splitlines()) for file in folder.glob(
        "state/.servers/default/memory/users/*/data/memory.jsonl")) == [10, 30]


@pytest.fixture
def three(folder):
    (folder / "served").mkdir()
    (folder / "secret.txt").write_text("secret")
    return {"everything": {"command": str(SERVERS / "mcp-server-everything")},
            "filesystem": {"command": str(SERVERS / "mcp-server-filesystem"),
                           "args": [str(folder / "served")]},
            "memory": {"command": str(SERVERS / "mcp-server-memory"),
                       "env": {"MEMORY_FILE_PATH": str(folder / "memory")}}}


@pytest.mark.parametrize("client, path", [("sdk", "/mcp"), ("sdk", "/sse"), ("auto", "/mcp")])
def test_three_servers_through_one_url(serve, folder, three, client, path):
    everything = ["tools", "sampling", "elicitation"] if client == "auto" else [
        "tools", "resources", "prompts", "progress", "logging", "sampling", "elicitation",
        "cancellation"]
    assert steps(*start("hub", client, serve(three).url + path, folder)) == [
        *everything, "large file", "roots", "state"]


def test_three_servers_in_sandboxes(serve, folder, three):
    three["filesystem"]["sandbox"] = {"write": [str(folder / "served")]}
    three["memory"]["env"] = {"MEMORY_FILE_PATH": "${user.data}/memory"}
    relay = serve(three, top={"defaults": {"sandbox": True}})
    assert steps(*start("hub", "sdk", relay.url + "/mcp", folder))[-3:] == [
        "large file", "roots", "state"]


def test_server_memory_keeps_every_write_of_one_users_clients(serve):
    web = serve({"command": str(SERVERS / "mcp-server-memory"),
                 "env": {"MEMORY_FILE_PATH": "${user.data}/memory.jsonl"}}, logins("ann", "bob"))

    def write(client):
        for i in range(25):
            assert "result" in client.call("create_entities", entities=[
                {"name": f"{id(client)} {i}", "entityType": "note", "observations": []}])

    def count(name):
        return len(json.loads(text_of(Asker(web.user(name)).call("read_graph")))["entities"])

    in_parallel(write, [Asker(web.user("ann"), kind)
                        for kind in ("streamable", "sse", "stateless", "stateless")])
    assert (count("ann"), count("bob")) == (100, 0)


def test_playwright_drives_chromium_in_a_sandbox(serve, closing):
    site = closing(WebServer())
    site.on["GET"] = lambda visit: visit.reply(200, "<title>Boxed</title>",
                                               {"Content-Type": "text/html"})
    relay = serve({"command": str(SERVERS / "playwright-mcp"),
                   "args": ["--headless", "--executable-path", shutil.which("chromium")],
                   "sandbox": {"network": [f"127.0.0.1:{site.server_port}"]}})
    assert "Page Title: Boxed" in text_of(Asker(relay).call("browser_navigate", url=site.origin))


@pytest.mark.parametrize("client", ["sdk", "auto"])
def test_search_among_three_servers(serve, three, client):
    relay = serve(three, {"hubs": {"all": {"search": True}}})
    assert steps(*start("search", client, relay.url + "/mcp")) == ["search"]


@each_client
def test_a_client_hears_why_its_server_died(run, client, path):
    relay = run()
    process, output = start("crash", client, relay.url + path)
    output.wait_for("running")
    relay.keepers[0].children()[0].kill()
    assert steps(process, output)[-1] == "error"


# On HTTP+SSE both clients leave Last-Event-ID out when they reconnect.
@pytest.mark.parametrize("client", ["sdk", "client"])
@pytest.mark.parametrize("victim", ["front", "nginx"])
def test_a_slow_call_finishes_across_a_kill(run, client, victim):
    relay = run()
    process, output = start("brokenStream", client, relay.url + "/mcp")
    output.wait_for("running")
    relay.kill(getattr(relay, victim))
    assert steps(process, output)[-1] == "resumed"


@pytest.mark.parametrize("client", ["sdk", "client"])
def test_a_client_keeps_working_across_a_full_restart(run, folder, client):
    arguments = "--state", folder / "state", "--", SERVERS / "mcp-server-everything"
    relay = run(*arguments)
    process, output = start("restart", client, relay.url + "/mcp")
    output.wait_for("before")
    relay.stop()
    run(*arguments, listen=f"127.0.0.1:{relay.port}")
    process.stdin.write(b"go")
    assert steps(process, output) == ["before", "after"]


@pytest.mark.parametrize("era", ["legacy", "modern", "both"])
@pytest.mark.parametrize("client, path", [
    ("sdk", "/sse"), ("client", "/sse"), ("sdk", "/mcp"), ("client", "/mcp"), ("auto", "/mcp")])
def test_any_client_on_any_server(serve, client, path, era):
    relay = serve(fixture_server(era))
    spoken = era if era != "both" else "modern" if client == "auto" else "legacy"
    assert steps(*start("matrix", client, relay.url + path)) == [
        spoken, "progress", "elicitation", "cancellation", "list change"]
    assert (" begins, from " in relay.log.text) == (client != "auto")


def test_a_stateless_client_on_server_everything(run):
    relay = run("--", SERVERS / "mcp-server-everything")
    assert steps(*start("everythingStateless", "auto", relay.url + "/mcp")) == [
        "tools",
        "sampling",
        "elicitation",
    ]


def test_a_client_falls_back_when_stateless_is_off(serve):
    relay = serve(fixture_server("both", stateless=False))
    assert steps(*start("matrix", "auto", relay.url + "/mcp"))[0] == "legacy"


def test_a_probe_finds_the_tools_of_a_server_of_either_era(folder):
    path = folder / "servers.json"
    path.write_text(
        json.dumps({"mcpServers": {era: fixture_server(era) for era in ("legacy", "modern")}})
    )
    output = subprocess.check_output([RELAY, "check", "--probe", "--config", path], text=True)
    assert (
        "2025-11-25" in output and "2026-07-28" in output and output.count("test_simple_text") == 2
    )

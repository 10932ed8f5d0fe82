"""`connect` and entries with a URL, between official clients and servers on the official SDKs."""
import json
import re
import subprocess
import sys

import psutil
import pytest

from harness.client import result, text_of
from harness.scripted import Asker
from harness.system import DEADLINE, RELAY, lacking
from node import BIN, HERE, PYTHON_SDKS, fixture_server, node_version, python_with_sdk, start, steps

EVERYTHING = ["tools", "resources", "prompts", "progress", "logging", "sampling", "elicitation",
              "cancellation"]


@pytest.fixture
def host(no_process_is_left, folder, monkeypatch):
    """Starts a server, and gives the URL that it prints."""
    def begin(*command):
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1].stdout.readline().strip()

    started = []
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    node_version()
    yield begin
    for process in started:
        with process:
            process.kill()


def through_connect(url):
    return json.dumps([RELAY, "connect", url])


@pytest.mark.parametrize("client, path", [("sdk", "/mcp"), ("client", "/sse")])
def test_a_stdio_client_on_server_everything(host, client, path):
    url = host("node", HERE / "web-server.mjs") + path
    assert steps(*start("everything", client, through_connect(url))) == EVERYTHING


def test_a_stateless_stdio_client_on_server_everything(host):
    url = host("node", HERE / "web-server.mjs") + "/mcp"
    assert steps(*start("everythingStateless", "auto", through_connect(url))) == [
        "tools", "sampling", "elicitation"]


def test_server_everything_as_an_entry(host, serve):
    relay = serve({"far": {"url": host("node", HERE / "web-server.mjs") + "/mcp"}})
    assert steps(*start("everything", "sdk", relay.url + "/mcp")) == EVERYTHING


def test_the_python_client_on_a_server_of_2026(host):
    url = host("node", HERE / "web-server.mjs") + "/modern"
    assert subprocess.check_output(
        [python_with_sdk(PYTHON_SDKS[-1]), HERE / "python_client.py", "fixture",
         through_connect(url)], text=True, timeout=DEADLINE).split() == [
             "tools", "progress", "sampling"]


@pytest.mark.parametrize("client, path, era", [
    ("sdk", "/mcp", "modern"), ("auto", "/mcp", "legacy"), ("auto", "/sse", "legacy")])
def test_a_stdio_client_on_the_relay(host, serve, client, path, era):
    url = serve(fixture_server(era)).url + path
    assert steps(*start("matrix", client, through_connect(url))) == [
        era, "progress", "elicitation", "cancellation", "list change"]


@pytest.mark.parametrize("release", PYTHON_SDKS)
@pytest.mark.parametrize("kind", ["streamable", "json", "stateless", "sse"])
def test_a_server_on_the_python_sdk(host, connect, serve, release, kind):
    url = host(python_with_sdk(release), HERE / "python_server.py", kind)
    for era in "modern", "legacy":
        client = connect(url)
        assert "result" in client.greet(era, {"sampling": {}})
        assert client.echo("é\n😀") == "é\n😀"
    assert text_of(Asker(serve({"far": {"url": url}})).call("echo", text="x")) == "x"

    if kind != "stateless":
        client.begin("tools/call", {"name": "ask", "arguments": {}})
        assert (question := client.next_message())["method"] == "sampling/createMessage"
        client.write(result(question["id"], {
            "role": "assistant", "model": "m", "content": {"type": "text", "text": "!"}}))
        assert text_of(client.next_reply()) == "!"


def test_conformance_as_a_client(host, folder):
    if node_version() < 22:
        lacking("Node 22, which './bootstrap test' installs if it finds micromamba")
    subprocess.run([BIN / "conformance", "client", "--suite", "all", "--timeout",
                    str(2000 * DEADLINE), "--output-dir", folder / "results", "--command",
                    f"{sys.executable} {HERE / 'conformance_client.py'}"], timeout=5 * DEADLINE)
    # A browser outlives the login that has opened it.
    psutil.wait_procs(psutil.Process().children(), DEADLINE)
    results = {re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name): json.loads(file.read_text())
               for file in folder.glob("results/**/checks.json")}
    # What a host does with a skill cannot be seen from a proxy.
    results = {name: checks for name, checks in results.items() if "sep-2640" not in name}

    assert len(results) == 44
    assert all(any(check["status"] == "SUCCESS" for check in checks) for checks in results.values())
    assert {(name, check["id"]) for name, checks in results.items() for check in checks
            if check["status"] in ("FAILURE", "WARNING")} == set()

"""The official Python client against real servers."""
import subprocess

import pytest

from harness.system import DEADLINE
from node import BIN as SERVERS, HERE, PYTHON_SDKS, fixture_server, node_version, python_with_sdk

each_path = pytest.mark.parametrize("path", ["/mcp", "/sse"])


@pytest.fixture(params=PYTHON_SDKS)
def client(request):
    node_version()
    python = python_with_sdk(request.param)

    def steps(scenario, url):
        return subprocess.run([python, HERE / "python_client.py", scenario, url], check=True,
                              stdout=subprocess.PIPE, text=True, timeout=DEADLINE).stdout.split()

    return steps


@each_path
def test_server_everything(serve, client, path):
    # Keepalives fall between the events of each stream.
    relay = serve({"command": str(SERVERS / "mcp-server-everything")}, {"keepalive": 0.03})
    assert client("everything", relay.url + path) == [
        "tools", "resources", "prompts", "progress", "sampling"]


@each_path
def test_a_server_of_the_other_era(serve, client, path):
    relay = serve(fixture_server("modern"))
    assert client("fixture", relay.url + path) == ["tools", "progress", "sampling"]

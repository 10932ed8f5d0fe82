"""The README's servers, installed by npm from a registry on loopback that has their real files."""
import json

import pytest

from harness.client import text_of
from harness.packages import package_of, restart
from harness.scripted import Asker
from harness.system import SOURCE, in_parallel, wait_until
from node import HERE, node_version, start, steps

PATIENCE = 240


@pytest.fixture
def registry(npm):
    node_version()
    npm.mirror(HERE)
    return npm


def remember(client, name):
    entity = {"name": name, "entityType": "note", "observations": []}
    assert not client.call("memory__create_entities", entities=[entity])["result"].get("isError")


def remembered(web):
    graph = json.loads(text_of(Asker(web).call("memory__read_graph")))
    return sorted(entity["name"] for entity in graph["entities"])


def test_two_people_have_a_memory_each_also_after_a_restart_with_no_registry(gateway, registry):
    example = (SOURCE / "README.md").read_text().split("```json")[1].split("```")[0]
    servers = json.loads(example)["mcpServers"]
    assert all(entry.keys() == {"command", "args"} for entry in servers.values())
    relay = gateway(servers, {"auth": {}}, env=registry.env)
    for name in servers:
        wait_until(lambda: "version" in package_of(relay, name), "it is installed", PATIENCE)
    tokens = [relay.ask("token", "add", name)["token"] for name in ("ann", "bob")]
    ann, bob = map(relay.bearing, tokens)
    remember(Asker(bob), "his")
    remember(first := Asker(ann), "first")
    clients = [first, Asker(ann, "sse"), Asker(ann, "stateless")]
    in_parallel(lambda n: [remember(clients[n], f"{n}.{i}") for i in range(33)], range(3))
    assert len(hers := remembered(ann)) == 100 and remembered(bob) == ["his"]

    registry.is_down = True
    relay = restart(relay, lambda: gateway(servers, {"auth": {}}, env=registry.env))
    ann, bob = map(relay.bearing, tokens)
    assert remembered(ann) == hers and remembered(bob) == ["his"]
    assert text_of(Asker(bob).call("everything__echo", message="x")) == "Echo: x"
    assert "/usr/share/doc" in text_of(Asker(bob).call("files__list_allowed_directories"))


def test_the_official_client_uses_an_installed_server(gateway, registry):
    relay = gateway({"one": registry.entry("@modelcontextprotocol/server-memory")}, {})
    wait_until(lambda: "version" in package_of(relay), "it is installed", PATIENCE)
    assert steps(*start("memory", "sdk", relay.url + "/one/mcp")) == ["state"]

"""Rules, approvals, masking and cut results, with real servers and the official clients."""
import json

import pytest

from harness.approvals import await_approvals, decide
from harness.manual import blocks, files_of, shows
from harness.portal import add_person
from node import BIN, node_version, start, steps

each_client = pytest.mark.parametrize("client, path", [
    ("sdk", "/mcp"), ("sdk", "/sse"), ("client", "/mcp"), ("auto", "/mcp")])


@pytest.fixture(autouse=True)
def packages():
    node_version()


@each_client
def test_the_guide(gateway, check, folder, monkeypatch, client, path):
    for name in "ann", "lea", "published":
        (folder / "team" / name).mkdir(parents=True)
    (team := folder / "team").joinpath("lea/plan.txt").write_text("Plan")
    pool = files_of("guides/approvals.md")["/etc/mcp-relay/pools/files.json"]
    files = json.loads(pool.replace("/srv/team", str(team)))["mcpServers"]["files"]
    files.update(command=str(BIN / "mcp-server-filesystem"), args=files["args"][2:])
    relay = gateway({"files": files})
    probe = check((folder / "servers.json").read_text(), "--probe", "files")
    assert "move_file" in probe.stdout and "rules[" not in probe.stderr
    lea = add_person(relay, "lea", "--group", "leads")
    monkeypatch.setenv("TOKEN", add_person(relay, "ann").make_token())

    running = start("guarded", client, relay.url + path, team)
    running[1].wait_for("confined")
    id = await_approvals(relay)[0]["id"]
    assert (team / "ann/report.txt").exists()
    decide(lea, id)
    assert steps(*running) == ["confined", "moved"]
    assert (team / "published/report.txt").read_text() == "All is well"
    assert (team / "lea/plan.txt").read_text() == "Plan"

    assert shows(relay.operate("calls", "--user", "ann", "--server", "files").stdout,
                 blocks("guides/approvals.md")[-1].replace("/srv/team", str(team)))


@each_client
def test_a_confirmation_a_cut_result_and_a_key(serve, client, path):
    relay = serve({"command": str(BIN / "mcp-server-everything"), "maxResultSize": "3K",
                   "env": {"API_KEY": "0123456789abcdef"},
                   "rules": [{"tools": "echo", "then": "ask"}]})
    assert steps(*start("controlled", client, relay.url + path)) == [
        "confirmed", "in parts", "masked"]

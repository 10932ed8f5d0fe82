"""The official clients judge a hub's lists, with a member that gets much of its own wrong."""
import subprocess

import pytest

from harness.scripted import Scripted, tool
from harness.system import DEADLINE
from node import HERE, PYTHON_SDKS, node_version, python_with_sdk, start, steps

SLIPS = [{"description": None}, {"description": 1}, {"description": "cut \ud83d"}, {"title": []},
         {"icons": [{"sizes": "1x1"}]}, {"_meta": "x"}, {"annotations": "x"}]
TOOL_SLIPS = [
    {"inputSchema": None}, {"inputSchema": {}}, {"inputSchema": "x"}, {"outputSchema": {}},
    {"inputSchema": {"type": "object", "required": True, "properties": []}},
    {"outputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}},
    {"annotations": {"readOnlyHint": "yes"}}, {"execution": {"taskSupport": "maybe"}}]
PROMPT_SLIPS = [{"arguments": {}}, {"arguments": [{"required": True}, {"name": "a", "title": 1}]}]
RESOURCE_SLIPS = [{"size": "1"}, {"mimeType": 1}, {"annotations": {"priority": 7, "audience": "x"}}]
NAMELESS = [{}, {"name": 1}, {"name": ""}, {"name": "\udc00"}]
NO_URLS = ["notes.txt", "http://", "file://my docs/a", "file://C:/a", "db://a:b/c", ""]


@pytest.mark.parametrize("client", ["sdk", "client", *PYTHON_SDKS])
def test_no_slip_costs_a_list(serve, folder, client):
    node_version()
    sloppy = Scripted(
        folder, "sloppy",
        [*({**tool(f"t{i}"), **slip} for i, slip in enumerate(SLIPS + TOOL_SLIPS)), *NAMELESS],
        prompts=[{"name": f"p{i}", **slip} for i, slip in enumerate(SLIPS + PROMPT_SLIPS)],
        resources=[*({"uri": f"a://b/{i}", "name": "r", **slip}
                     for i, slip in enumerate(SLIPS + RESOURCE_SLIPS)),
                   *({"uri": uri, "name": "gone"} for uri in NO_URLS)],
        resourceTemplates=[{"uriTemplate": "a://{b}"}, {"name": "gone"}],
        instructions="cut \ud83d")
    good = Scripted(folder, "good", ["work"], resources=[{"uri": "a://b", "name": "kept"}])
    url = serve({"s": sloppy.entry(), "good": good.entry()}).url + "/mcp"
    names = steps(*start("lists", client, url)) if client in ("sdk", "client") else subprocess.run(
        [python_with_sdk(client), HERE / "python_client.py", "lists", url], check=True, text=True,
        stdout=subprocess.PIPE, timeout=DEADLINE).stdout.split()
    assert {"good__work", "kept", "a://{b}"} <= set(names) and "gone" not in names
    assert len(names) == 3 + 3 * len(SLIPS) + len(TOOL_SLIPS + PROMPT_SLIPS + RESOURCE_SLIPS)

"""
What `conformance client` runs: a stdio client that knows nothing of HTTP or OAuth, in front of
`mcp-relay connect`. Its browser is curl, since the suite's issuers ask the person nothing.
"""
import json
import os
import pathlib
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent))

from harness.client import result  # noqa: E402
from harness.connect import Connect  # noqa: E402

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
IS_MODERN = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "") >= "2026-07-28"
VALUES = {"client_id": "--client-id", "idp_client_id": "--idp-client-id",
          "idp_token_endpoint": "--idp-token-url"}
FILES = {"client_secret": "--client-secret-file", "private_key_pem": "--client-key-file",
         "valid_jwt": "--assertion-file", "idp_id_token": "--id-token-file"}


def options(folder):
    yield from ("--client-metadata-url", "https://conformance-test.local/client-metadata.json")
    for key, value in CONTEXT.items():
        if key in VALUES:
            yield from (VALUES[key], value)
        elif key in FILES:
            (folder / key).write_text(value)
            yield from (FILES[key], folder / key)


def fill_in(question):
    fields = question["params"].get("requestedSchema", {}).get("properties", {})
    return {"action": "accept",
            "content": {name: field.get("default", True) for name, field in fields.items()}}


def call(client, name, arguments):
    client.begin("tools/call", params := {"name": name, "arguments": arguments})
    while "method" in (reply := client.next_message()):
        if "id" in reply:
            client.write(result(reply["id"], fill_in(reply)))
    interim = reply.get("result", {})
    if interim.get("resultType") == "input_required":
        client.call("test_mrtr_unrelated")
        answers = {key: fill_in(question) for key, question in interim["inputRequests"].items()}
        state = {key: interim[key] for key in interim.keys() & {"requestState"}}
        client.ask("tools/call", {**params, "inputResponses": answers, **state})


def use_everything(client):
    greeting = client.greet("modern" if IS_MODERN else "legacy",
                            {"elicitation": {}, "sampling": {}, "roots": {}})
    if "error" in greeting:
        sys.exit(greeting["error"]["message"])
    tools = client.ask("tools/list").get("result", {}).get("tools", [])
    calls = CONTEXT.get("toolCalls") or [
        {"name": tool["name"], "arguments": {"a": 2, "b": 3}} for tool in tools]
    if SCENARIO == "json-schema-2020-12-preservation":
        calls = [{"name": "json_schema_echo", "arguments": {"schema": tools[0]["inputSchema"]}}]
    for each in calls:
        call(client, each["name"], each["arguments"])
    for kind, method, key in ("resources", "read", "uri"), ("prompts", "get", "name"):
        if kind in greeting["result"]["capabilities"]:
            for item in client.ask(f"{kind}/list").get("result", {}).get(kind, []):
                client.ask(f"{kind}/{method}", {key: item[key]})


with tempfile.TemporaryDirectory() as home:
    connect = Connect(sys.argv[-1], *options(pathlib.Path(home)),
                      env={"XDG_STATE_HOME": home, "BROWSER": "curl --silent --location"})
    try:
        use_everything(connect)
    finally:
        connect.close()
        print(connect.log.text, file=sys.stderr)

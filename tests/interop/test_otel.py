"""The relay's spans beside what OpenTelemetry's own packages write and read."""
import json
import subprocess

from harness.collector import Collector
from harness.scripted import Asker
from node import HERE, node_version


def is_part_of(ours, theirs):
    if isinstance(ours, dict):
        return all(key in theirs and is_part_of(value, theirs[key]) for key, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(is_part_of, ours, theirs))
    return ours == theirs


def test_they_are_written_and_named_as_the_official_packages_do_it(serve, remote, closing):
    node_version()
    collector = closing(Collector())
    relay = serve({"far": {"url": remote.url, "tools": ["echo"]}},
                  {"otlp": {"endpoint": collector.origin}})
    (client := Asker(relay, base="/far")).call("echo")
    client.call("closed")
    relay.hang_up()
    relay.stop()

    given = remote.heard("tools/call")[0].message["params"]["_meta"]["traceparent"]
    assert collector.span("tools/call closed")["status"] == {"code": 2}
    for heard in collector.log:
        official = json.loads(subprocess.check_output(
            ["node", HERE / "otel.mjs", json.dumps(heard.message), given]))
        assert is_part_of(heard.message, official["request"]), official["request"]
    assert official["parent"]["spanId"] == collector.span("tools/call echo")["spanId"]
    used = {key for span in collector.spans for key in span["values"]}
    assert used - set(official["names"]) == {"mcp_relay.server"}

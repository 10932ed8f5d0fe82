"""Spans, and the trace context that goes with a call."""
import json
import re
import signal
import time

import pytest

from harness.collector import Collector
from harness.remote import Remote
from harness.scripted import Asker
from harness.system import DEMO, wait_until

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
GIVEN = f"00-{TRACE}-{PARENT}-01"


@pytest.fixture
def collector(closing):
    return closing(Collector())


@pytest.fixture
def traced(collector, serve):
    def start(servers, **otlp):
        return serve(servers, {"otlp": {"endpoint": collector.origin + "/", **otlp}})

    return start


def metric(relay, name):
    return int(re.search(rf"^mcp_relay_{name} (\d+)", relay.get("/metrics").body.decode(), re.M)[1])


@pytest.mark.parametrize("kind", ["streamable", "modern"])
@pytest.mark.parametrize("base, name", [("/far", "echo"), ("/all", "far__echo")])
@pytest.mark.parametrize("place", ["header", "_meta"])
def test_the_parent_is_taken_and_our_span_is_handed_on(closing, collector, traced, any_transport,
                                                       kind, base, name, place):
    remote = closing(Remote(kind))
    relay = traced({"far": {"url": remote.url}, "a": {"command": DEMO}})
    web = relay.with_headers(
        {"traceparent": GIVEN if place == "header" else f"00-{'1' * 32}-{PARENT}-01"})
    meta = {"_meta": {"traceparent": GIVEN, "tracestate": "a=b"}} if place == "_meta" else {}
    Asker(web, any_transport, base).result(
        "tools/call", {"name": name, "arguments": {"text": "private"}, **meta})
    heard = remote.wait_for("tools/call").message["params"]["_meta"]
    # A stop sends what is held.
    relay.hang_up()
    relay.stop()

    span = collector.span("tools/call echo")
    assert (span["traceId"], span["parentSpanId"], span["kind"]) == (TRACE, PARENT, 2)
    assert heard["traceparent"] == f"00-{TRACE}-{span['spanId']}-01"
    assert heard.get("tracestate") == ("a=b" if meta else None)
    assert {"mcp.method.name": "tools/call", "gen_ai.tool.name": "echo", "mcp_relay.server": "far",
            "gen_ai.operation.name": "execute_tool"}.items() <= span["values"].items()
    assert "private" not in json.dumps(collector.spans) and "status" not in span


def test_waiting_for_a_process_and_starting_it_are_spans_of_the_call(collector, traced):
    Asker(traced({"command": DEMO})).call("echo", message="x")
    first, steps = collector.span("initialize"), map(collector.span,
                                                     ["wait for process", "start process"])
    times = [int(first["startTimeUnixNano"])]
    for step in steps:
        assert (step["traceId"], step["parentSpanId"]) == (first["traceId"], first["spanId"])
        times += int(step["startTimeUnixNano"]), int(step["endTimeUnixNano"])
    assert times == sorted(times) and times[-1] <= int(first["endTimeUnixNano"])
    assert "parentSpanId" not in first
    assert collector.span("tools/call echo")["traceId"] != first["traceId"]
    assert len(collector.spans) == 4


def test_an_error_and_an_odd_name(collector, traced):
    Asker(traced({"command": DEMO, "tools": ["echo"]})).call('a"\n' + "é" * 100)
    collector.wait_for("/v1/traces")
    span = wait_until(lambda: next((s for s in collector.spans if "status" in s), None), "it comes")
    assert span["status"] == {"code": 2} and span["values"]["error.type"] == "refused"


@pytest.mark.parametrize("given, is_exported", [
    (GIVEN[:-1] + "0", False), ("00-" + "0" * 32 + GIVEN[35:], True), (GIVEN + "-more", True),
    ("ff" + GIVEN[2:], True), ("junk", True)])
def test_an_unsampled_parent_is_passed_on_and_a_bad_one_is_ignored(collector, traced, remote, given,
                                                                   is_exported):
    relay = traced({"far": {"url": remote.url}})
    Asker(relay.with_headers({"traceparent": given}), base="/far").call("echo")
    relay.hang_up()
    relay.stop()
    assert (remote.heard("tools/call")[0].message["params"]["_meta"]["traceparent"] == given) \
        != is_exported
    assert bool(collector.spans) == is_exported
    assert not any("parentSpanId" in s for s in collector.spans if s["kind"] == 2)


def test_without_otlp_a_request_is_left_as_it_is(serve, remote):
    Asker(serve({"far": {"url": remote.url}}).with_headers({"traceparent": GIVEN}),
          base="/far").call("echo")
    assert "_meta" not in remote.heard("tools/call")[0].message["params"]


def test_headers_come_from_relay_env_and_a_reload_turns_it_on(collector, serve, folder):
    client = Asker(relay := serve({"command": DEMO}))
    (folder / "relay.env").write_text("KEY=secret")
    (folder / "servers.json").write_text(json.dumps({
        "mcpServers": {"one": {"command": DEMO}},
        "relay": {"otlp": {"endpoint": collector.origin, "headers": {"X-Key": "${KEY}"}}}}))
    relay.operate("reload")
    client.call("echo", message="x")
    assert collector.wait_for("/v1/traces").headers["X-Key"] == "secret"


def test_a_collector_that_is_busy_gets_them_later_and_one_that_refuses_costs_a_count(collector,
                                                                                     traced):
    collector.status = 503
    client = Asker(relay := traced({"command": DEMO}))
    relay.log.wait_for("spans do not reach the collector: it has answered 503")
    collector.status = 200
    relay.log.wait_for("spans reach the collector again")
    assert (metric(relay, "spans_exported_total"), metric(relay, "spans_dropped_total")) == (3, 0)
    collector.status = 400
    client.call("echo", message="x")
    wait_until(lambda: metric(relay, "spans_dropped_total") == 1, "it is counted")


def test_a_collector_that_hangs_costs_bounded_memory_and_no_call(collector, traced):
    collector.on["/v1/traces"] = lambda visit: visit.wait_for_hang_up()
    session = (relay := traced({"command": DEMO})).session()
    batch = [{"jsonrpc": "2.0", "id": f"{i:0250}", "method": "tools/call",
              "params": {"name": "echo", "arguments": {"message": "x"}}} for i in range(1000)]
    for _ in range(13):
        assert session.post(batch).body.count(b'"result"') == 1000
    assert relay.ask("usage")["usage"][0]["calls"] == 13000
    assert 0 < metric(relay, "spans_dropped_total") < 13000
    relay.kill(relay.telemetry, signal.SIGKILL)
    assert session.echo("still") == "still"


@pytest.mark.parametrize("otlp, said", [
    ({}, "otlp needs an endpoint"), ({"endpoint": "host:4318"}, "otlp needs an endpoint"),
    ({"endpoint": "http://a/v1/traces"}, "without /v1/traces"),
    ({"endpoint": "http://a", "headers": {"A": "b\nC: d"}}, "a value of one line"),
    ({"endpoint": "http://a", "header": {}}, 'did you mean "headers"')])
def test_check_refuses(check, otlp, said):
    done = check({"mcpServers": {"one": {"command": DEMO}}, "relay": {"otlp": otlp}})
    assert done.returncode == 1 and said in done.stderr, done.stderr


def test_a_collector_that_asks_for_a_pause_gets_it(collector, traced):
    times = []

    def be_busy(visit):
        times.append(time.monotonic())
        visit.reply(429 if len(times) == 1 else 200, "{}", {"Retry-After": 4})

    collector.on["/v1/traces"] = be_busy
    Asker(relay := traced({"command": DEMO}))
    relay.log.wait_for("spans reach the collector again")
    assert times[1] - times[0] >= 4 and metric(relay, "spans_dropped_total") == 0


@pytest.mark.parametrize("count", [1, "1"])
def test_a_span_that_the_collector_rejects_counts_as_dropped(collector, traced, count):
    collector.on["/v1/traces"] = lambda visit: visit.reply(
        200, {"partialSuccess": {"rejectedSpans": count}})
    Asker(relay := traced({"command": DEMO}))

    def is_counted():
        dropped, exported = (metric(relay, f"spans_{how}_total") for how in ("dropped", "exported"))
        return 0 < dropped == len(collector.log) and dropped + exported == len(collector.spans)

    wait_until(is_counted, "one span of each request counts as dropped, and the rest as exported")

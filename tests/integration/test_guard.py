"""Closed by default: the caller's address, Host, Origin, and CORS."""
import contextlib
import http.client
import re

import pytest

from harness.client import initialize, logins, request
from harness.system import DEADLINE, DEMO

APP = "https://app.example.com"


def status_for(relay, **headers):
    return relay.send("HEAD", "/mcp", None, headers).status


@pytest.mark.parametrize(
    "header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"])
def test_a_forwarded_request_is_never_loopback(run, header):
    relay = run()
    refused = relay.post("/mcp", initialize(), {header: "127.0.0.1"})
    assert refused.status == 403 and "proxy" in refused.json()["error"]["message"]
    relay.log.wait_for('"auth"')
    assert relay.keepers == []


def test_hosts_are_loopback_names_by_default(run):
    relay = run()
    for host in "localhost", "LOCALHOST:1", "localhost.", "127.0.0.1:8000", "127.9.9.9", "[::1]:80":
        assert status_for(relay, Host=host) == 200, host
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "_",
                 "localhost:80@evil.example", "localhost:x", "[::2]", "0.0.0.0"):
        assert status_for(relay, Host=host) == 403, host
    relay.log.wait_for('refused Host "evil.example": add it to "hosts"')


def test_hosts_can_be_added(serve):
    hosts = ["mcp.example.com", "*.corp.example", "fixed.example:8443"]
    relay = serve({"command": DEMO}, {"hosts": hosts})
    for host in "MCP.example.com:99", "a.b.corp.example", "fixed.example:8443", "localhost":
        assert status_for(relay, Host=host) == 200, host
    for host in "example.com", "corp.example", "evilcorp.example", "fixed.example:1":
        assert status_for(relay, Host=host) == 403, host


def test_only_the_relays_own_origin_is_allowed_by_default(run):
    relay = run()
    assert status_for(relay, Origin=relay.url) == 200
    for origin in APP, "null", "http://127.0.0.1:1", relay.url.replace("http", "https"), "x":
        refused = relay.post("/mcp", initialize(), {"Origin": origin})
        assert refused.status == 403, origin
        assert refused.headers["Access-Control-Allow-Origin"] is None
    relay.log.wait_for(f'refused Origin "{APP}": add it to "origins"')

    rebound = {"Host": f"evil.example:{relay.port}", "Origin": f"http://evil.example:{relay.port}"}
    assert status_for(relay, **rebound) == 403


def test_a_preflight_from_an_allowed_origin_is_granted(serve):
    relay = serve({"command": DEMO}, {"origins": [APP + ":443/"]})
    preflight = relay.send("OPTIONS", "/mcp", None, {
        "Origin": APP, "Access-Control-Request-Method": "DELETE",
        "Access-Control-Request-Headers": "mcp-param-region"})
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Origin"] == APP
    assert "DELETE" in preflight.headers["Access-Control-Allow-Methods"]
    assert set(re.split(", *", preflight.headers["Access-Control-Allow-Headers"].lower())) >= {
        "authorization", "content-type", "last-event-id", "mcp-session-id", "mcp-protocol-version",
        "mcp-method", "mcp-name", "mcp-param-region"}
    assert relay.send("OPTIONS", "/mcp", None, {"Origin": APP + ".evil.example"}).status == 403


def test_replies_streams_and_errors_are_readable_by_an_allowed_origin(serve):
    relay, origin = serve({"command": DEMO}, {"origins": [APP]}), {"Origin": APP}
    for answered in (relay.post("/mcp", initialize(), origin), relay.get("/sse", origin),
                     relay.post("/mcp", b"{", origin), relay.get("/nowhere", origin)):
        assert answered.headers["Access-Control-Allow-Origin"] == APP
        assert answered.headers["Vary"] == "Origin"
        exposed = answered.headers["Access-Control-Expose-Headers"]
        assert "Mcp-Session-Id" in exposed and "WWW-Authenticate" in exposed


def test_a_star_allows_any_origin_that_is_one(serve):
    relay = serve({"command": DEMO}, {"origins": ["*"]})
    assert status_for(relay, Origin="chrome-extension://abc") == 200
    assert status_for(relay, Origin="http://a b") == 403


def test_healthz_is_open_to_all_but_a_servers_is_not(run):
    relay = run()
    stranger = {"Host": "balancer.example", "X-Forwarded-For": "192.0.2.1", "Origin": APP}
    assert relay.get("/healthz", stranger).body == b"ok"
    assert relay.get("/demo/healthz", stranger).status == 403


def test_unknown_paths_and_oauth_probes_get_404_as_json(run):
    relay = run()
    for method, path in [
        ("GET", "/.well-known/oauth-protected-resource/mcp"), ("POST", "/register"), ("GET", "/"),
        ("POST", "/other/mcp"), ("GET", "/demo"), ("GET", "/demo/mcp/x"), ("GET", "/demomcp"),
    ]:
        missing = relay.send(method, path, b"a=b" if method == "POST" else None)
        assert missing.status == 404 and "Not found" in missing.json()["error"]["message"], path


def test_a_wrong_method_is_told_the_right_ones(run):
    relay = run()
    for method, path in ("PUT", "/mcp"), ("GET", "/message"), ("POST", "/healthz"):
        refused = relay.send(method, path, request(1, "ping"))
        assert refused.status == 405 and method not in refused.headers["Allow"]


def test_a_strangers_text_stays_text_in_the_log(run):
    relay = run()
    assert status_for(relay, Origin=b"\x1b[2J\xff" + b"x" * 5000) == 403
    relay.log.wait_for(r'refused Origin "\x1b[2J\xffxxx')
    assert max(map(len, relay.log.text.splitlines())) < 400


def send_head_alone(relay, headers):
    connection = http.client.HTTPConnection(relay.host, relay.port, timeout=DEADLINE)
    connection.request("POST", "/mcp", None, {"Content-Length": "2000", **headers})
    return connection


REFUSED_ON_THEIR_HEADS = pytest.mark.parametrize("settings, headers, status", [
    (logins("ann"), {}, 401), ({}, {"Origin": APP}, 403), ({"maxMessageSize": "1K"}, {}, 413)])


@REFUSED_ON_THEIR_HEADS
def test_a_connection_outlives_a_refusal_that_is_faster_than_the_body(
        serve, settings, headers, status):
    relay = serve({"one": {"command": DEMO}}, settings)
    with contextlib.closing(send_head_alone(relay, headers)) as connection:
        relay.log.wait_for("refused ")
        assert relay.get("/healthz").status == 200
        connection.send(b" " * 2000)
        assert (refusal := connection.getresponse()).status == status and refusal.read()
        connection.request("GET", "/healthz")
        assert connection.getresponse().status == 200


@REFUSED_ON_THEIR_HEADS
def test_a_refusal_comes_even_if_the_body_does_not(serve, settings, headers, status):
    relay = serve({"one": {"command": DEMO}}, settings)
    with contextlib.closing(send_head_alone(relay, headers)) as connection:
        assert connection.getresponse().status == status

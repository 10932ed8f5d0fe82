"""The snippet in a site of somebody's own, with both daemons under systemd-socket-activate."""
import contextlib
import os
import signal
import socket
import struct
import subprocess

import pytest

from harness.client import Event, encode, initialize, notification, result, text_of, tool_call
from harness.site import Site
from harness.system import BUILD, DEADLINE, DEMO, in_background, wait_until

ROOT = "location / { SNIPPET }"
DEMOS = {"demo": {"command": DEMO}}

# All that a site may have set for the sake of its other pages.
BUSY_SITE = r"""
    server_name site.example other.example;
    gzip on;
    gzip_types *;
    gzip_min_length 1;
    client_max_body_size 1k;
    fastcgi_buffering on;
    fastcgi_intercept_errors on;
    fastcgi_param REMOTE_ADDR 192.0.2.1;
    error_page 400 403 404 413 503 /oops;
    location = /oops { return 200 "oops"; }
    location ~ /\. { return 410; }
    location ~ (mcp|sse|message|healthz|\.php)$ { return 410; }
    location / { return 200 "home"; }
    location %s { SNIPPET }
"""


@pytest.fixture
def site(folder, stage):
    with contextlib.ExitStack() as stack:
        def start(server, servers=None, **options):
            site = stack.enter_context(contextlib.closing(Site(folder, server, **options)))
            site.pool = site.add_pool("default", servers) if servers else None
            return site

        yield start


def test_both_daemons_are_socket_activated_and_speak_sd_notify(site):
    web = site(ROOT, DEMOS)
    daemons = web.front, web.pool
    assert all("Execing" not in daemon.log.text for daemon in daemons)
    assert web.session().echo("up") == "up"
    for daemon in daemons:
        for state in b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1":
            daemon.wait_for(state)
    for daemon in daemons:
        daemon.process.terminate()
        daemon.wait_for(b"STOPPING=1")
        assert daemon.process.wait(DEADLINE) == 0


@pytest.mark.parametrize("command", [["fcgi", "--pools", "/"], ["pool", "--", "cat"]])
def test_a_daemon_without_a_socket_says_so(command):
    done = subprocess.run([BUILD / f"mcp-relay-{command[0]}", *command[1:]], capture_output=True)
    assert done.returncode == 1 and b"no socket was passed" in done.stderr


@pytest.mark.parametrize("location", ["^~ /a/b/", "/a/b/", "^~ /a/b"])
def test_mounted_under_a_prefix_in_a_busy_site(site, folder, location):
    web = site(BUSY_SITE % location, DEMOS)
    assert web.get("/elsewhere").body == b"home"

    legacy, session = web.sse("/a/b/demo/sse"), web.session("/a/b/mcp")
    assert legacy.endpoint.startswith(web.url + "/a/b/demo/message?session_id=")
    for client in legacy, session:
        assert client.echo("x" * 2_000_000) == "x" * 2_000_000
    assert web.get("/a/b/healthz").body == b"ok"
    for path in "/a/b/", "/a/b/.well-known/x", "/a/b/x.php", "/a/b/nginx.conf":
        missing = web.get(path)
        assert (missing.status, missing.json()["error"]["code"]) == (404, -32000)
    assert session.post(b"{").json()["error"]["code"] == -32700

    assert web.get("/a/b/demo/healthz", {"Host": "site.example"}).status == 200
    assert web.get("/a/b/demo/healthz", {"Host": "other.example"}).status == 403

    web.front.stop()
    assert legacy.post(notification("n")).status == session.post(notification("n")).status == 502
    wait_until(lambda: "/a/b/mcp" in (folder / "error.log").read_text(), "nginx logs the error")
    logs = (folder / "access.log").read_text() + (folder / "error.log").read_text()
    assert "/elsewhere" in logs and legacy.path[-32:] not in logs and session.id not in logs


def test_events_are_not_held_back_by_the_sites_buffering_or_gzip(site, stage):
    web = site(BUSY_SITE % "^~ /a/b/", {"one": stage.server()})
    session, server = stage.connect(web, prefix="/a/b")
    stream = session.send("GET", None, {"Accept-Encoding": "gzip"})
    assert stream.next_event() == Event(":", b"connected")
    for n in range(5):
        server.send(notification("n", {"n": n}))
        assert stream.next_message() == notification("n", {"n": n})


def test_keepalives_carry_a_long_call_past_nginxs_read_timeout(site):
    web = site("location / { SNIPPET fastcgi_read_timeout 3s; }", DEMOS, relay={"keepalive": 1})
    slow, session = tool_call(1, "slow", seconds=10), web.session()
    calls = [session.post(slow), session.post(slow, {"Accept": "application/json"})]
    stream = web.sse().begin(slow)
    assert [text_of(call.reply()) for call in calls] == ["done"] * 2
    assert text_of(stream.next_message()) == "done"


def test_http2_works(site):
    web = site(ROOT, DEMOS, listen="http2")
    done = subprocess.run(
        ["curl", "-sS", "--noproxy", "*", "--http2-prior-knowledge", "-i", web.url + "/mcp",
         "--data-binary", encode(initialize())], capture_output=True, timeout=DEADLINE)
    assert done.stdout.startswith(b"HTTP/2 200") and b"mcp-session-id: " in done.stdout


@pytest.mark.parametrize("auth, status", [({}, 403), ({"auth": "none"}, 200)])
def test_a_caller_from_elsewhere_needs_an_auth_setting(site, auth, status):
    web = site("set_real_ip_from 127.0.0.1; real_ip_header Test-Address;" + ROOT, DEMOS, relay=auth)
    for address in "192.0.2.7", "2001:db8::1", "::ffff:10.0.0.1":
        assert web.get("/demo/healthz", {"Test-Address": address}).status == status
        assert web.get("/healthz", {"Test-Address": address}).status == 200
    for address in "::1", "127.0.0.2", "::ffff:127.0.0.1":
        assert web.get("/demo/healthz", {"Test-Address": address}).status == 200
    if status == 403:
        web.front.log.wait_for('from "192.0.2.7": without an "auth" setting')


def test_nginx_reuses_its_connection_to_the_front(site):
    web = site(ROOT, DEMOS)
    session = web.session()

    def sockets():
        folder = f"/proc/{web.front.process.pid}/fd"
        return {os.readlink(f"{folder}/{name}") for name in os.listdir(folder)}

    before = sockets()
    for size in 1, 100, 100_000, 1, 1:
        session.echo("x" * size)
        assert session.post([tool_call(1, "echo", message="")]).json()
        assert session.post(b"{").body
    assert sockets() == before


def test_with_no_pool_everything_is_503_until_one_appears(site):
    web = site(ROOT)
    for path in "/healthz", "/demo/mcp", "/nonsense":
        refused = web.get(path)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    web.add_pool("late", DEMOS)
    wait_until(lambda: web.get("/demo/healthz").status == 200, "the pool is found")
    assert web.get("/nonsense").status == 404


def test_while_a_pool_is_unlearned_an_unknown_name_gets_503(site):
    web = site(ROOT, DEMOS)
    silent = web.add_pool("silent", {"hidden": {"command": DEMO}})
    silent.process.send_signal(signal.SIGSTOP)
    assert web.session("/demo/mcp").echo("served") == "served"
    for path in "/hidden/mcp", "/nonsense/mcp", "/mcp":
        assert web.post(path, initialize()).status == 503
    assert web.get("/healthz").status == 200

    silent.process.send_signal(signal.SIGCONT)
    web.front.log.wait_for("pool silent is back")
    assert web.session("/hidden/mcp").echo("found") == "found"
    assert web.post("/nonsense/mcp", initialize()).status == 404


def test_a_pool_that_stays_away_means_503(site):
    web = site(ROOT, DEMOS)
    session = web.session()
    web.pool.stop()
    web.front.log.wait_for("pool default cannot be reached")
    refused = session.post(tool_call(1))
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert web.get("/healthz").status == 503


def test_a_pool_of_another_contract_is_named_and_costs_no_other(site, folder):
    web = site(ROOT, DEMOS)
    with socket.socket(socket.AF_UNIX) as listening:
        listening.settimeout(DEADLINE)
        listening.bind(str(folder / "other.sock"))
        listening.listen()
        (folder / "other.sock").rename(folder / "pools/other.sock")
        asking = in_background(lambda: web.get("/healthz"))
        with listening.accept()[0] as link:
            link.sendall(struct.pack("IIIIHH", 0, 0, 0, 999, 1, 0))
            web.front.log.wait_for("pool other cannot be reached: it is of another release")
        asking.result(DEADLINE)
        assert web.session("/demo/mcp").echo("served") == "served"


def test_a_name_that_two_pools_claim_is_refused(site):
    web = site(ROOT, DEMOS)
    assert web.get("/demo/healthz").status == 200
    web.add_pool("rival", {**DEMOS, "own": {"command": DEMO}})
    wait_until(lambda: web.get("/own/healthz").status == 200, "the front knows both")
    refused = web.post("/demo/mcp", initialize())
    assert refused.status == 503 and "two pools" in refused.json()["error"]["message"]
    web.front.log.wait_for("pools default and rival both have that name")
    assert web.session("/own/mcp").echo("fine") == "fine"


def test_libfcgis_own_client_is_served(site, folder):
    site(ROOT, DEMOS)
    body = encode(initialize())
    done = subprocess.run(
        ["cgi-fcgi", "-bind", "-connect", folder / "fcgi.sock"], input=body, capture_output=True,
        timeout=DEADLINE, env={
            "PATH": os.environ["PATH"], "REQUEST_METHOD": "POST", "DOCUMENT_URI": "/mcp",
            "REMOTE_ADDR": "127.0.0.1", "HTTP_HOST": "localhost", "CONTENT_LENGTH": str(len(body))})
    assert done.returncode == 0
    assert b"Mcp-Session-Id: " in done.stdout and b'"name":"mcp-relay-demo"' in done.stdout


@pytest.mark.parametrize("name, noise", [
    ("fcgi.sock", b"GET / HTTP/1.1\r\n\r\n"),
    ("pools/default.sock", b"GET / HTTP/1.1\r\n\r\n" * 3),
    ("pools/default.sock", struct.pack("IIIIHH", 0, 0, 0, 999, 1, 0)),
], ids=["front", "pool", "link version"])
def test_a_peer_that_speaks_something_else_is_dropped_alone(site, stage, folder, name, noise):
    web = site(ROOT, {"one": stage.server()})
    web.expected_in_log += ["the link to a front is closed"]
    session, server = stage.connect(web)
    call = session.post(tool_call(1))
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(DEADLINE)
        peer.connect(str(folder / name))
        peer.sendall(noise)
        while peer.recv(4096):
            pass
    server.answer()
    assert call.reply() == result(1, {})

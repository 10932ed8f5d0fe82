"""Where a sandbox can connect to."""
import hashlib
import json
import os
import re
import shutil
import subprocess

import pytest

from harness.remote import WebServer, make_certificate
from harness.shell import SHELL, Shell, connect_to, python
from harness.system import DEADLINE, RELAY


@pytest.fixture
def site(closing):
    site = closing(WebServer())
    site.on["GET"] = lambda visit: visit.reply(200, "hello")
    return site


@pytest.fixture
def boxed(serve):
    def start(network, **options):
        return Shell(serve({**SHELL, "sandbox": {"network": network}}, **options))

    return start


@pytest.mark.parametrize("network", [True, False])
def test_it_is_open_or_closed(boxed, site, network):
    assert boxed(network).can(f"curl -s {site.origin}") == network


def test_a_listed_address_is_reached_only_through_the_proxy(boxed, site):
    shell = boxed([f"127.0.0.1:{site.server_port}"], env={"no_proxy": "127.0.0.1"})
    assert shell.out(f"curl -s '{site.origin}/a?b=c'") == "hello"
    assert site.log[0].route == "/a" and "Proxy-Connection" not in site.log[0].headers
    assert shell.out(f"curl -s --proxytunnel {site.origin}") == "hello"
    assert not shell.can(connect_to(("127.0.0.1", site.server_port), "AF_INET"))
    assert shell.out("tail -n +3 /proc/net/dev | cut -d: -f1 | xargs").split()[0] == "lo"
    assert shell.out("tail -n +2 /proc/net/route") == ""


def test_tls_and_large_bodies_pass_unchanged(boxed, closing, folder):
    site = closing(WebServer(make_certificate(folder)))
    site.on["POST"] = lambda visit: visit.reply(200, visit.body.decode())
    shell = boxed([f"127.0.0.1:{site.server_port}"])
    body = "".join(f"{i}\n" for i in range(1, 1000001))
    assert shell.out(f"seq 1000000 | curl -sk --data-binary @- {site.origin} | sha256sum") == (
        hashlib.sha256(body.encode()).hexdigest() + "  -")


@pytest.mark.parametrize("listed, target, advice", [
    (["a.test"], "b.test:443", "b.test"),
    (["a.test"], "a.test:22", "a.test:22"),
    (["a.test"], "sub.a.test:443", "sub.a.test"),
    (["*.a.test"], "a.test:443", "a.test"),
    (["*.a.test"], "nota.test:443", "nota.test"),
    (["*.0.1:PORT"], "127.0.0.1:PORT", "127.0.0.1:PORT"),
    (["127.0.0.1:1"], "127.0.0.1:PORT", "127.0.0.1:PORT"),
    (["localhost:PORT"], "127.0.0.1:PORT", "127.0.0.1:PORT"),
    (["2130706433:PORT"], "2130706433:PORT", "127.0.0.1:PORT"),
    ([], "[::1]:PORT", "[::1]:PORT"),
])
def test_a_refusal_is_logged_with_the_setting_that_would_allow_it(boxed, site, listed, target,
                                                                  advice):
    def with_port(text):
        return text.replace("PORT", str(site.server_port))

    shell = boxed(list(map(with_port, listed)))
    answer = shell.out(python(
        "import socket; s = socket.create_connection(('127.0.0.1', 3128))\n"
        f"s.sendall(b'CONNECT {with_port(target)} HTTP/1.1\\r\\n\\r\\n'); print(s.recv(99))"))
    assert "403 Forbidden" in answer
    shell.client.web.log.wait_for(f'to allow it, add "{with_port(advice)}" to sandbox.network')


def test_a_name_at_a_private_address_needs_that_address_too(boxed, site):
    name, fetch = f"localhost:{site.server_port}", f"curl -s http://LocalHost:{site.server_port}"
    assert "since it is at the private address" in boxed([name]).out(fetch)
    assert not site.log
    assert boxed([name, f"127.0.0.1:{site.server_port}"]).out(fetch) == "hello"


@pytest.mark.parametrize("head", ["GET / HTTP/1.1", "CONNECT a.test HTTP/1.1", "\\xff",
                                  "GET http://a.test@b.test/ HTTP/1.1", "x" * 40000])
def test_a_request_that_is_not_for_a_proxy_is_refused(boxed, head):
    assert "400 Bad Request" in boxed(["a.test"]).out(python(
        "import socket; s = socket.create_connection(('127.0.0.1', 3128))\n"
        f"s.sendall(b'{head}\\r\\n\\r\\n'); print(s.recv(99))"))


def probe_in_a_network_of_its_own(folder, setup, script, network, wrapper=""):
    """Runs a script as a sandboxed server, and returns what `check --probe` has printed."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("it needs root and iproute2, for a network of its own")
    (folder / "c.json").write_text(json.dumps({"mcpServers": {"one": {
        "command": "sh", "args": ["-c", script], "sandbox": {"network": network}}}}))
    done = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec",
         f"ip link set lo up\n{setup}\n{wrapper} {RELAY} check --probe --config c.json"],
        cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=DEADLINE)
    return done.stdout


def test_a_listed_name_at_a_public_address_is_reached(folder):
    (folder / "hosts").write_text("203.0.113.7 api.a.test\n")
    (folder / "index.html").write_text("hello")
    assert "    hello\n" in probe_in_a_network_of_its_own(
        folder, """ip address add 203.0.113.7 dev lo; mount --bind hosts /etc/hosts
        /usr/bin/python3 -m http.server --bind 203.0.113.7 80 >/dev/null 2>&1 &""",
        "curl -s --retry 9 --retry-all-errors -f http://api.a.test/ >&2", ["*.a.test"])


# Runs a command, and meanwhile prints each query's first label and says that there is no such name.
NAME_SERVER = python("""
import socket, subprocess, sys, threading
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
def answer():
    while True:
        query, sender = server.recvfrom(512)
        print("asked for", query[13:13 + query[12]].decode(), flush=True)
        server.sendto(query[:2] + bytes([0x81, 0x83]) + query[4:], sender)
threading.Thread(target=answer, daemon=True).start()
subprocess.run(sys.argv[1:])
""")


@pytest.mark.parametrize("network, asked", [
    (True, {"direct", "unlisted", "listed"}), (["listed.test"], {"listed"}), (False, set())])
def test_only_what_is_allowed_reaches_the_name_server(folder, network, asked):
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (folder / "nsswitch.conf").write_text("hosts: dns\n")
    output = probe_in_a_network_of_its_own(
        folder, "for file in *.conf; do mount --bind $file /etc/$file; done",
        "getent hosts direct.test.; curl -so /dev/null http://unlisted.test/; "
        "curl -so /dev/null http://listed.test/; echo finished >&2", network, NAME_SERVER)
    assert "    finished\n" in output
    assert set(re.findall(r"asked for (\w+)", output)) == asked

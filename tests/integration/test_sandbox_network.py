"""Where a sandbox can connect to. Each test has an internet of its own."""
import hashlib
import itertools
import json
import os
import pathlib
import shutil
import socket
import subprocess
import tarfile
import threading

import pytest

from harness.cluster import ip
from harness.internet import (LINK_LOCAL, NAME_SERVER, OTHER, OWN, OWN6, PRIVATE, PRIVATE6, PUBLIC,
                              PUBLIC6, SHARED, Proxy, TcpServer, in_url)
from harness.relay import count_descriptors, title
from harness.remote import WebServer
from harness.shell import SHELL, Shell, connect_to, python
from harness.system import BUILD, DEADLINE, DEMO, IS_SANITIZED, MIB, in_background, wait_until

HERE = pathlib.Path(__file__).parent
pytestmark = pytest.mark.usefixtures("internet")


@pytest.fixture
def boxed(serve):
    def start(network=None, entry=None, **options):
        sandbox = True if network is None else {"network": network}
        return Shell(serve({**SHELL, "sandbox": sandbox, **(entry or {})}, **options))

    return start


@pytest.fixture
def local(closing, internet):
    """A web server on every address of the host's."""
    site = closing(WebServer(address="::"))
    site.on["GET"] = lambda visit: visit.reply(200, "hello")
    return site


def get(host, port=80):
    return f"curl -sS http://{in_url(host)}:{port}/"


def is_refused(shell, host, port=80):
    """By connect() itself, and so before anything could be sent."""
    return "ConnectionRefusedError" in shell.run(
        python(f"import socket; socket.create_connection(({host!r}, {port}))"))[1]


def advice(item):
    return f'to allow it, add "{item}" to sandbox.network'


def log_of(shell):
    return shell.client.web.log


def inside_of(relay):
    return next(p for p in relay.pool.children(recursive=True) if "--inside" in title(p))


def egress_of(relay):
    return next(p for p in relay.pool.children(recursive=True) if "relay-egress" in title(p))


@pytest.mark.parametrize("network", [None, "public", ["public"]])
def test_public_addresses_are_reached_on_any_port_and_by_name(boxed, internet, network):
    internet.site(PUBLIC, 8081, ["four.test"])
    internet.site(PUBLIC6, 53, ["six.test"])
    shell = boxed(network)
    for host, port in (PUBLIC, 8081), ("Four.Test.", 8081), (PUBLIC6, 53), ("six.test", 53):
        assert shell.out(get(host, port)) == "hello"
    assert shell.out("getent ahosts four.test").split()[0] == PUBLIC
    assert is_refused(shell, PUBLIC, 1) and not shell.can("getent hosts unknown.test")
    assert "is refused" not in log_of(shell).text


def test_the_host_and_private_networks_are_closed_by_default_and_open_with_true(
        boxed, internet, local):
    ip("address add 198.51.100.1/24 dev lo\naddress add 10.1.1.1 dev world")
    port = local.server_port
    far = [internet.site(each, port) for each in (PRIVATE, PRIVATE6, LINK_LOCAL, SHARED)]
    closed, opened = boxed(), boxed(True)
    for address in ("127.0.0.1", "127.1.2.3", "::1", OWN, OWN6, "198.51.100.99", "10.1.1.1",
                    PRIVATE, PRIVATE6, LINK_LOCAL, SHARED):
        assert is_refused(closed, address, port), address
        log_of(closed).wait_for(advice(f"{in_url(address)}:{port}"))
    for alias in ("0.0.0.0", "::", "2130706433", f"::ffff:{PRIVATE}", f"::ffff:{OWN}",
                  f"64:ff9b::{PRIVATE}", f"64:ff9b::{OWN}", "2002:a00:7::1", "localhost"):
        assert is_refused(closed, alias, port), alias
    assert not local.log and not any(site.log for site in far)
    for address in "127.0.0.1", OWN, OWN6, PRIVATE, PRIVATE6, LINK_LOCAL:
        assert opened.out(get(address, port)) == "hello"


def test_a_tool_reaches_neither_the_status_page_nor_the_other_servers(boxed):
    shell = boxed()
    relay = shell.client.web
    assert relay.get("/status").status == 200
    assert not shell.can(f"curl -s {relay.url}/status")
    item = f"127.0.0.1:{relay.port}"
    relay.log.wait_for(f'{item} is refused; {advice(item)}, as in ["public", "{item}"]')

    [server] = relay.ask("status")["pools"][0]["servers"]
    assert server["refusedConnections"] == 1 and advice(item) in server["lastRefusal"]["message"]
    assert advice(item) in relay.operate("status").stdout


def test_an_address_that_the_host_gets_later_is_closed_from_then_on(boxed, internet, local):
    internet.site(OTHER, local.server_port)
    shell = boxed()
    assert shell.out(get(OTHER, local.server_port)) == "hello"
    ip(f"address add {OTHER} dev lo")
    assert is_refused(shell, OTHER, local.server_port) and not local.log
    log_of(shell).wait_for(f"since {OTHER} is an address of this host")


@pytest.mark.parametrize("network", ["public", ["turn.test"]])
def test_a_name_that_keeps_changing_never_leads_inside(boxed, internet, network):
    outer, inner = internet.site(PUBLIC), internet.site(PRIVATE)
    internet.dns.names["turn.test"] = itertools.cycle([PUBLIC, PRIVATE, "127.0.0.1"]).__next__
    shell = boxed(network)
    shell.run(f"for i in $(seq 30); do {get('turn.test')}; done")
    assert outer.log and not inner.log
    log_of(shell).wait_for(f"turn.test:80 is refused, since it is at the private address {PRIVATE}")
    assert log_of(shell).text.count(f"private address {PRIVATE}") == 1


LISTEN = python("""
import http.server, os, socket
server = http.server.HTTPServer(("", 8080), http.server.SimpleHTTPRequestHandler)
abstract = socket.socket(socket.AF_UNIX)
abstract.bind(b"\\0inside")
abstract.listen()
open("index.html", "w").write("inside")
if os.fork() == 0:
    os.closerange(0, 3)
    server.RequestHandlerClass.log_message = lambda *_: None
    server.serve_forever()
""")


def test_its_loopback_is_its_own(serve, internet):
    internet.site(PUBLIC, 8080)
    relay = serve({name: {**SHELL, "sandbox": True} for name in ("one", "two")})
    one, two = Shell(relay, base="/one"), Shell(relay, base="/two")
    one.out(LISTEN)
    assert one.out(get("localhost", 8080)) == one.out(get("$(hostname)", 8080)) == "inside"
    assert one.out(get(PUBLIC, 8080)) == "hello" and one.can(connect_to("\0inside"))
    assert is_refused(one, "::1", 8080) and is_refused(one, "::1", 8081)
    relay.log.wait_for("[::1]:8081 is refused")
    assert "8080 is refused" not in relay.log.text

    assert is_refused(two, "127.0.0.1", 8080) and is_refused(two, OWN, 8080)
    assert not two.can(get("192.0.0.2", 8080)) and not two.can(connect_to("\0inside"))
    assert socket.socket().connect_ex(("127.0.0.1", 8080)) != 0
    with internet.outside.entered():
        assert socket.socket().connect_ex((OWN, 8080)) != 0
    with socket.socket(socket.AF_UNIX) as outer:
        outer.bind("\0outside")
        outer.listen()
        assert not one.can(connect_to("\0outside"))


def test_it_cannot_change_its_network_or_pass_for_the_egress(boxed):
    shell = boxed()
    for code in ("socket.socket(socket.AF_INET, socket.SOCK_RAW, 6)",
                 "socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1)"):
        assert "PermissionError" in shell.run(python("import socket; " + code))[1]
    assert "not permitted" in shell.run("PATH=$PATH:/usr/sbin ip rule delete pref 1")[1]


def datagram_to(address, port):
    return python(f"""
import socket
s = socket.socket(socket.AF_INET6 if ":" in {address!r} else socket.AF_INET, socket.SOCK_DGRAM)
s.connect(({address!r}, {port}))
s.send(b"x" * 3001)
print(s.recv(9999) == b"X" * 3001)""")


@pytest.mark.parametrize("address, is_open", [
    (PUBLIC, True), (PUBLIC6, True), (PRIVATE, False), (PRIVATE6, False)])
def test_datagrams_go_by_the_same_rules(boxed, internet, address, is_open):
    def echo_once():
        data, sender = server.recvfrom(9999)
        server.sendto(data.upper(), sender)

    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = internet.start(socket.socket, family, socket.SOCK_DGRAM)
    server.bind((address, 123))
    shell = boxed()
    if is_open:
        threading.Thread(target=echo_once, daemon=True).start()
        assert shell.out(datagram_to(address, 123)) == "True"
    else:
        assert "ConnectionRefusedError" in shell.run(datagram_to(address, 123))[1]
        log_of(shell).wait_for(advice(f"{in_url(address)}:123"))
    assert "ConnectionRefusedError" in shell.run(datagram_to(address, 124))[1]


@pytest.mark.parametrize("listed, host, port, item", [
    (["a.test"], "b.test", 443, "b.test"),
    (["a.test"], "b.test", 5432, "b.test:5432"),
    (["a.test"], "a.test", 22, "a.test:22"),
    (["a.test"], "sub.a.test", 443, "sub.a.test"),
    (["a.test"], PUBLIC, 443, PUBLIC),
    (["*.a.test"], "a.test", 443, "a.test"),
    (["*.a.test"], "nota.test", 443, "nota.test"),
    (["*.0.7"], PRIVATE, 80, PRIVATE),
    (["inner.test:5432"], "inner.test", 5432, f"{PRIVATE}:5432"),
    (["10.0.1.0/24:5432"], PRIVATE, 5432, f"{PRIVATE}:5432"),
    (["127.0.0.1:1"], "127.0.0.1", 2, "127.0.0.1:2"),
    (["127.0.0.2:2"], "127.0.0.1", 2, "127.0.0.1:2"),
    (["localhost:2"], "localhost", 2, "127.0.0.1:2"),
    ([], "::1", 2, "[::1]:2"),
])
def test_a_refusal_is_logged_with_the_item_that_allows_it(boxed, closing, internet, listed, host,
                                                          port, item):
    internet.dns.names = {name: PUBLIC for name in ("a.test", "b.test", "sub.a.test", "nota.test")}
    internet.dns.names["inner.test"] = PRIVATE
    heard = []
    closing(TcpServer(("::", port), heard.append))
    internet.start(TcpServer, ("::", port), heard.append)
    shell = boxed(listed)
    assert is_refused(shell, host, port) and not heard
    log_of(shell).wait_for(advice(item) + "\n")
    assert boxed([*listed, item]).can(
        python(f"import socket; socket.create_connection(({host!r}, {port}))"))


def test_a_list_may_hold_public_a_network_and_the_hosts_loopback(boxed, closing, internet):
    internet.site(PUBLIC), internet.site(PRIVATE, 81, ["inner.test"]), internet.site(PRIVATE6, 81)
    site = closing(WebServer())
    site.on["GET"] = lambda visit: visit.reply(200, "hello")
    shell = boxed(["public", "10.0.0.0/24:81", "[fd00::]/8:*", f"127.0.0.1:{site.server_port}",
                   "127.0.0.1:5432"])
    for host, port in ((PUBLIC, 80), ("inner.test", 81), (PRIVATE6, 81),
                       ("127.0.0.1", site.server_port), ("::1", site.server_port)):
        assert shell.out(get(host, port)) == "hello"
    assert is_refused(shell, PRIVATE, 80) and is_refused(shell, "127.0.0.1", 5432)


@pytest.mark.parametrize("read", [[], ["/"], ["/etc"]])
def test_the_hosts_own_names_and_search_domains_hold(serve, internet, read):
    internet.site(PUBLIC, names=["wiki.corp.test", "deep.a.test"]), internet.site(OTHER)
    internet.files["hosts"] += f"{OTHER} filed.b.test\n"
    internet.files["resolv.conf"] += "options ndots:5\n"
    shell = Shell(serve({**SHELL, "sandbox": {
        "read": read, "network": ["wiki", "deep.a.test", "*.b.test"]}}))
    for name in "wiki", "deep.a.test", "filed.b.test":
        assert shell.out(get(name)) == "hello"


@pytest.mark.parametrize("network, asked", [
    (True, {"listed", "unlisted"}), ("public", {"listed", "unlisted"}),
    (["listed.test"], {"listed"}), (False, set())])
def test_only_what_is_allowed_reaches_the_name_server(boxed, internet, network, asked):
    shell = boxed(network)
    internet.dns.asked.clear()
    shell.run("getent hosts listed.test.; getent hosts unlisted.test.")
    assert {name.split(".")[0] for name in internet.dns.asked} == asked


def test_the_name_server_is_not_reached_directly(boxed, internet):
    assert "Refused" in boxed([]).run(datagram_to(NAME_SERVER, 53))[1]
    assert not internet.dns.asked


@pytest.mark.parametrize("network, name, text", [
    ("public", "a.test", "v=1"), (["a.test"], "_mongodb._tcp.a.test", "v=2"),
    (["b.test"], "a.test", ""), (["a.test"], "_secret._tcp.a.test", "")])
def test_other_records_are_passed_on(boxed, internet, network, name, text):
    internet.dns.texts = {"a.test": "v=1", "_mongodb._tcp.a.test": "v=2"}
    answer = boxed(network).out(python(f"""
import ctypes
answer = ctypes.create_string_buffer(512)
size = ctypes.CDLL(None).res_query(b"{name}", 1, 16, answer, 512)
print(answer.raw[size - 3:size].decode() if size > 0 else "")"""))
    assert answer == text and (name in internet.dns.asked) == bool(text)


def test_an_address_that_the_host_cannot_route_is_not_offered(boxed, internet):
    internet.dns.names["both.test"] = [PUBLIC, "2001:db8:9::1"]
    assert ":" not in boxed().out("getent ahosts both.test")


def test_large_bodies_and_half_closes_pass_unchanged_to_a_slow_reader(boxed, internet):
    def hash_and_answer(connection):
        digest = hashlib.sha256()
        while data := connection.recv(4096):
            digest.update(data)
        connection.sendall(digest.hexdigest().encode() * MIB)

    internet.start(TcpServer, (PUBLIC, 9), hash_and_answer)
    shell = boxed()
    assert shell.out(python(f"""
import hashlib, os, socket
s, data = socket.create_connection(("{PUBLIC}", 9)), os.urandom(32 << 20)
s.sendall(data)
s.shutdown(socket.SHUT_WR)
answer = b"".join(iter(lambda: s.recv(1000), b""))
print(answer == hashlib.sha256(data).hexdigest().encode() * {MIB})
""")) == "True"
    assert IS_SANITIZED or egress_of(shell.client.web).memory_full_info().uss < 8 * MIB


def test_what_is_sent_before_a_close_arrives_after_the_sender_has_gone(boxed, internet):
    def has_gone():
        return len(pathlib.Path(f"/proc/{inside.pid}/net/tcp").read_text().splitlines()) == 1

    # It is more than the host takes before it reads, so the rest waits in the egress.
    listener, size = internet.start(socket.create_server, (PUBLIC, 9)), 200_000
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    shell = boxed()
    inside = inside_of(shell.client.web)
    shell.out(python(
        f"import socket; socket.create_connection(('{PUBLIC}', 9)).sendall(bytes({size}))"))
    wait_until(has_gone, "both sockets in the sandbox are closed")
    with listener.accept()[0] as connection:
        assert sum(map(len, iter(lambda: connection.recv(MIB), b""))) == size


def test_a_listed_name_may_be_at_a_public_address_of_this_host(boxed, internet, local):
    internet.dns.names["own.test"], port = OWN, local.server_port
    assert boxed([f"own.test:{port}"]).out(get("own.test", port)) == "hello"


def test_a_reset_is_passed_on_after_the_answer(boxed, internet):
    def refuse(connection):
        connection.recv(1)
        connection.sendall(b"too large")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + 7 * [0]))
        connection.close()

    internet.start(TcpServer, (PUBLIC, 9), refuse)
    output = boxed().run(python(f"""
import socket
s = socket.create_connection(("{PUBLIC}", 9))
s.send(b"xy")
print(s.recv(99), flush=True)
s.recv(99)"""))[1]
    assert output.startswith("b'too large'") and "ConnectionResetError" in output


def test_connections_to_a_hung_host_end_and_cost_no_other_host(boxed, internet):
    internet.site(OTHER)
    hung = internet.start(socket.socket)
    hung.bind((PUBLIC, 9))
    hung.listen(4096)
    shell = boxed()
    assert shell.out(get(OTHER)) == "hello"
    egress = egress_of(shell.client.web)
    before = count_descriptors(egress)
    # This host never answers a request, and the next never a SYN.
    shell.out(python(f"""
import socket
for i in range(2500):
    with socket.create_connection(("{PUBLIC}", 9)) as s:
        s.send(b"x")"""))
    assert shell.out(get(OTHER)) == "hello"
    wait_until(lambda: count_descriptors(egress) <= before, "they have ended")

    ip("neighbour add 203.0.113.99 lladdr 02:00:00:00:00:99 dev world")
    shell.out(python("""
import socket
for i in range(1500):
    with socket.socket() as s:
        s.settimeout(0.0001)
        s.connect_ex(("203.0.113.99", 9))"""))
    assert shell.out(get(OTHER)) == "hello"


def test_a_syn_that_is_sent_again_makes_no_second_connection(boxed, internet):
    def syns_sent_again():
        names, values = pathlib.Path(f"/proc/{inside.pid}/net/netstat").read_text().splitlines()[:2]
        return int(dict(zip(names.split(), values.split()))["TCPSynRetrans"])

    site, shell = internet.site(PUBLIC), boxed()
    relay = shell.client.web
    inside = inside_of(relay)
    (egress := egress_of(relay)).suspend()
    # With other packets between them, the first is answered before its copy is read.
    call = in_background(shell.out, python(f"""
import socket
first = socket.socket()
first.setblocking(False)
first.connect_ex(("{PUBLIC}", 80))
for i in range(100):
    socket.socket().connect_ex(("127.0.0.1", 1))
first.setblocking(True)
first.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
print(first.recv(12))"""))
    wait_until(syns_sent_again, "it has been sent again")
    egress.resume()
    assert call.result() == "b'HTTP/1.1 200'" and len(site.log) == 1
    assert [host["attempts"] for host in relay.ask("hosts", "one")["hosts"]
            if host["host"] == PUBLIC] == [1]


def test_ports_are_used_again_at_once(boxed, internet):
    internet.start(TcpServer, (PUBLIC, 9), lambda connection: connection.sendall(b"x"))
    boxed().out(python(f"""
import socket
for i in range(200):
    with socket.socket() as s:
        s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        s.bind(("", 40000))
        s.connect(("{PUBLIC}", 9))
        assert s.recv(1) == b"x" and s.recv(1) == b""
"""))


def test_a_stop_command_has_the_network(boxed, internet):
    site = internet.site(PUBLIC)
    boxed(entry={"stopCommand": f"curl -s http://{PUBLIC}/bye"}).client.delete()
    site.wait_for("/bye")


def test_a_server_does_not_run_on_without_its_network(boxed):
    relay = boxed().client.web
    relay.expected_in_log += ["has lost its sandbox's network"]
    egress_of(relay).kill()
    relay.log.wait_for("mcp-relay-egress was killed by signal 9")
    relay.log.wait_for("has lost its sandbox's network")
    assert Shell(relay).can("true")


def test_it_works_for_an_ordinary_user(folder, internet):
    def become_nobody():
        internet.use_its_names()
        os.setgroups([]), os.setgid(65534), os.setuid(65534)

    site = internet.site(PUBLIC, 443, ["api.test"])
    for program in BUILD.glob("mcp-relay*"):
        shutil.copy(program, folder)
    (folder / "c.json").write_text(json.dumps({"mcpServers": {"one": {
        "command": "sh", "args": ["-c", 'curl -s -H "Authorization: $KEY" https://api.test/ >&2'],
        "env": {"KEY": "the-real-key", "SSL_CERT_FILE": str(internet.authority.file)},
        "sandbox": {"secrets": {"KEY": ["api.test"]}}}}}))
    done = subprocess.run([folder / "mcp-relay", "check", "--probe", "--config", folder / "c.json"],
                          text=True, capture_output=True, timeout=DEADLINE,
                          env={"PATH": "/usr/bin"}, preexec_fn=become_nobody)
    assert "    hello\n" in done.stdout, done.stdout + done.stderr
    assert site.log[0].headers["Authorization"] == "the-real-key"


# A company's proxy

WITH_PROXY = {"HTTPS_PROXY": f"http://{PRIVATE}:3128", "HTTP_PROXY": f"{PRIVATE}:3128"}


def test_public_holds_through_a_proxy_which_gets_only_checked_addresses(boxed, internet):
    internet.site(PUBLIC, names=["far.test"])
    inner = internet.site(PRIVATE, names=["inner.test"])
    proxy = internet.leave_only_a_proxy()
    proxy.names = {"far.test": PRIVATE, "hidden.test": PRIVATE}
    shell = boxed(env=WITH_PROXY)
    assert shell.out(get("far.test")) == "hello" and not shell.can("env | grep -i proxy")
    for host, port in ("inner.test", 80), ("hidden.test", 80), (PRIVATE, 3128), (OWN, 80):
        assert is_refused(shell, host, port), host
    assert proxy.asked == [f"{PUBLIC}:80"] and not inner.log
    log_of(shell).wait_for("hidden.test:80 is refused, since this host cannot resolve it")


@pytest.mark.parametrize("dns", ["works", "knows nothing", "is silent"])
@pytest.mark.parametrize("public", [[], ["public"]])
def test_a_listed_name_is_left_to_the_proxy(boxed, internet, dns, public):
    internet.site(PUBLIC, 443, ["a.test", "b.test"])
    internet.start(TcpServer, (PUBLIC, 22), lambda connection: connection.sendall(b"first"))
    proxy = internet.leave_only_a_proxy()
    proxy.names, proxy.login = dict(internet.dns.names), "Basic YW5uOnBAc3M="
    internet.files["hosts"] += f"{PRIVATE} proxy.test\n"
    internet.dns.is_silent = dns == "is silent"
    if dns != "works":
        internet.dns.names.clear()
    shell = boxed([*public, "a.test", "b.test", "a.test:22"],
                  env={"https_proxy": "http://ann:p%40ss@proxy.test:3128/"})
    assert shell.out("curl -sSk https://a.test/ https://b.test/") == "hellohello"
    assert shell.out(python(
        "import socket; print(socket.create_connection(('a.test', 22)).recv(9))")) == "b'first'"
    assert proxy.asked == ["a.test:443", "b.test:443", "a.test:22"]


def test_what_is_near_or_excepted_goes_past_the_proxy(boxed, internet):
    internet.site(PRIVATE, names=["inner.test"]), internet.site(PUBLIC, names=["x.direct.test"])
    internet.site(OTHER)
    proxy = internet.start(Proxy)
    shell = boxed(["public", PRIVATE],
                  env={**WITH_PROXY, "NO_PROXY": f"localhost, .direct.test,{OTHER}/32"})
    for host in "inner.test", "x.direct.test", OTHER:
        assert shell.out(get(host)) == "hello"
    assert not proxy.asked


def test_a_failure_is_logged_once_and_is_in_the_status(boxed, internet):
    internet.leave_only_a_proxy().login = "Basic other"
    shell = boxed(["a.test"], env={"HTTPS_PROXY": f"ann:wrong@{PRIVATE}:3128"})
    assert all(is_refused(shell, "a.test", 443) for _ in range(3))
    relay, cause = shell.client.web, "407, and so refuses the login in its URL"
    assert cause in relay.operate("status").stdout
    [host] = relay.ask("hosts", "one")["hosts"]
    assert (host["allowed"], host["reason"], host["attempts"]) == (True, "failed", 3)
    relay.log.wait_for(cause)
    assert relay.log.text.count(cause) == 1 and "wrong" not in relay.log.text


def test_a_proxys_refusal_is_logged(boxed, internet):
    proxy = internet.leave_only_a_proxy()
    proxy.closed = {"a.test"}
    shell = boxed(["a.test"], env={"HTTPS_PROXY": WITH_PROXY["HTTPS_PROXY"]})
    assert is_refused(shell, "a.test", 80)
    log_of(shell).wait_for("cannot resolve it, and no proxy is set for that port\n")
    assert is_refused(shell, "a.test", 443)
    log_of(shell).wait_for(f"a.test:443 cannot be reached through the proxy {PRIVATE}:3128: it "
                           "answers CONNECT with 403")


# mcp-relay hosts

def test_the_list_that_hosts_prints_allows_what_was_used_and_lasts(gateway, internet):
    internet.site(PUBLIC, names=["a.test", "b.test"]), internet.site(OTHER, 81)
    internet.site(PRIVATE, 82, ["db.test"]), internet.site(PRIVATE, 83)
    work = f"""getent hosts a.test b.test >/dev/null; {get('a.test')} && {get('b.test')} &&
               {get(OTHER, 81)} && {get('db.test', 82)}"""
    relay = gateway({"one": {**SHELL, "sandbox": {"network": ["public", f"{PRIVATE}:82"]}}}, {})
    assert "has tried no host" in relay.operate("hosts", "one").stdout
    shell = Shell(relay)
    shell.out(work)
    assert is_refused(shell, PRIVATE, 83) and is_refused(shell, PRIVATE, 83)
    relay.log.wait_for("is refused")
    relay.close()

    relay = gateway({"one": {**SHELL, "sandbox": True}}, {})
    told, text = relay.ask("hosts", "one"), relay.operate("hosts", "one").stdout
    assert told["network"] == [f"{PRIVATE}:82", f"{OTHER}:81", "a.test", "b.test", "db.test:82"]
    assert told["hosts"][0] | {"last": 0} == {
        "host": "db.test", "port": 83, "address": PRIVATE, "allowed": False, "reason": "private",
        "item": f"{PRIVATE}:83", "attempts": 2, "last": 0}
    assert f'private network: "{PRIVATE}:83"' in text
    relay.close()

    [line] = [line for line in text.splitlines() if '"network"' in line]
    shell = Shell(gateway({"one": {**SHELL, "sandbox": json.loads("{" + line + "}")}}, {}))
    assert shell.out(work) == 4 * "hello" and is_refused(shell, OTHER, 80)


def test_hosts_says_what_it_cannot_know(boxed, internet):
    relay = boxed(True).client.web
    assert "are not seen" in relay.operate("hosts", "one").stdout
    assert "no server" in relay.operate("hosts", "none", status=1).stderr
    relay.close()

    shell = boxed([])
    shell.out(python(f"""
import socket
for port in range(1, 1101):
    socket.socket().connect_ex(("{PUBLIC}", port))"""))
    assert len(shell.client.web.ask("hosts", "one")["hosts"]) == 1000
    assert "incomplete: 100 earlier" in shell.client.web.operate("hosts", "one").stdout


def test_hosts_of_format_1_are_read_and_backed_up(folder, gateway):
    shutil.copytree(HERE / "hosts/format-1", folder / "state/default/hosts")
    relay = gateway({"one": {"command": DEMO, "sandbox": True}}, {})
    relay.operate("backup", folder / "backup.tar.gz")
    with tarfile.open(folder / "backup.tar.gz") as archive:
        assert any("sessions/default/hosts/" in name for name in archive.getnames())
    told = relay.ask("hosts", "one")
    assert told["network"] == ["10.0.0.7:5432", "api.example.com", "db.example.com:5432",
                               "new.example.com:8443"]
    assert [(host["host"], host["attempts"]) for host in told["hosts"]] == [
        ("[::1]", 1), ("new.example.com", 2), ("db.example.com", 3), ("api.example.com", 40)]


# What check and reload advise

@pytest.mark.parametrize("entry, items", [
    ({"args": ["postgresql://ann:p,a=s@localhost/db"]}, '"127.0.0.1:5432"'),
    ({"args": ["--url=http://10.0.0.7:8080/api"]}, '"10.0.0.7:8080"'),
    ({"args": ["--host", "inner.test", "--port", "6379"]}, '"10.0.0.7:6379"'),
    ({"args": ["host=inner.test port=5433 user=ann"]}, '"10.0.0.7:5433"'),
    ({"env": {"API": "https://inner.test"}}, '"10.0.0.7"'),
    ({"env": {"API": "http://[fd00::7]:81"}}, '"[fd00::7]:81"'),
    ({"env": {"API": f"http://{OWN}:81"}}, f'"{OWN}:81"'),
    ({"env": {"DB_HOST": "wiki", "DB_PORT": "3307", "PORT": "1"}}, '"10.0.0.8:3307"'),
    ({"env": {"PGHOST": "192.168.1.2"}}, '"192.168.1.2:5432"'),
    ({"env": {"DSN": "Server=10.0.0.7,1434;User Id=sa"}}, '"10.0.0.7:1434"'),
    ({"env": {"BROKERS": "far.test:9092,inner.test:9093"}}, '"10.0.0.7:9093"'),
    ({"env": {"DSN": "jdbc:mysql://inner.test/db"}}, '"10.0.0.7:3306"'),
    ({"env": {"BRIDGE": "192.168.1.2"}}, '"192.168.1.2:PORT"'),
    ({"users": {"ann": {"env": {"URL": "redis://10.0.0.7"}}}}, '"10.0.0.7:6379"'),
    ({"env": {"API": "https://inner.test"}, "sandbox": {"network": []}},
     '"inner.test", "10.0.0.7"'),
    ({"env": {"K": "x"}, "sandbox": {"network": [], "secrets": {"K": "far.test"}}}, '"far.test"'),
    ({"args": ["-h", "inner.test", "-p", "5432"]}, '"10.0.0.7:5432"'),
    ({"sandbox": {"network": ["public", "inner.test:5432"]}}, '"10.0.0.7:5432"'),
    ({"args": ["inner.test:81"], "sandbox": {"network": ["inner.test:*", "10.0.0.0/8:*"]}}, None),
    ({"env": {"API": "https://far.test", "VERSION": "10.2.0.1", "HOST": "0.0.0.0:80",
              "REDIRECT_URI": "http://localhost:3000/"}}, None),
    ({"env": {"HTTPS_PROXY": "http://10.0.0.7:3128", "NO_PROXY": "localhost"}}, None),
    ({"args": ["file:///a", "s3://wiki/a", "wiki", "-v", "10"]}, None),
    ({"env": {"API": "https://inner.test"}, "sandbox": {"network": True}}, None),
    ({"env": {"API": "https://inner.test"}, "sandbox": {"network": ["public", PRIVATE]}}, None),
    ({"env": {"API": "https://inner.test"}, "sandbox": False}, None),
])
def test_check_prints_the_item_for_a_private_host(check, internet, entry, items):
    internet.dns.names = {"inner.test": PRIVATE, "wiki.corp.test": "10.0.0.8", "far.test": PUBLIC}
    done = check({"mcpServers": {"one": {"command": DEMO, "sandbox": True, **entry}},
                  "relay": {"auth": {"portal": {}}}})
    advised = [line.split("to allow it, add ")[1].split(" to sandbox.network")[0]
               for line in done.stderr.splitlines() if "does not reach" in line]
    assert done.returncode == 0 and advised == [items] * bool(items), done.stderr


@pytest.mark.parametrize("item", [".a.test", "PUBLIC", "10.0.0.256"])
def test_check_warns_of_an_item_that_fits_nothing(check, item):
    done = check({"mcpServers": {"one": {"command": DEMO, "sandbox": {"network": [item]}}}})
    assert f'"{item}" fits no host' in done.stderr


def test_reload_prints_it_too_and_no_password(folder, serve):
    relay = serve({"command": DEMO})
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {"one": {
        "command": DEMO, "sandbox": True, "env": {"DB": "postgres://ann:hunter2@127.0.0.1/db"}}}}))
    said = relay.operate("reload").stderr
    assert 'env.DB names 127.0.0.1' in said and '["public", "127.0.0.1:5432"]' in said
    assert "hunter2" not in said


def test_check_does_not_wait_for_a_silent_resolver(check, internet):
    internet.dns.is_silent = True
    internet.files["resolv.conf"] += "options timeout:30 attempts:5\n"
    assert check({"mcpServers": {"one": {
        "command": DEMO, "sandbox": True, "env": {"API": "https://a.test"}}}}).returncode == 0

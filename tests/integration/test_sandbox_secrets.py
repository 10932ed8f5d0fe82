"""Keys that stay outside of a sandbox. Each test has an internet of its own."""
import base64
import gzip
import hashlib
import json
import pathlib
import queue
import socket
import ssl
import struct
import threading
import urllib.parse
import zlib

import psutil
import pytest

from harness.client import logins
from harness.internet import OTHER, OWN, PRIVATE, PUBLIC, Authority, TcpServer
from harness.portal import add_person
from harness.relay import count_descriptors, title
from harness.remote import WebServer
from harness.shell import SHELL, Shell, python
from harness.system import DEADLINE, DEMO, IS_SANITIZED, MIB, in_background, wait_until

KEY = "ghp_R3alK3y/w1th+0dd=Ch4rs0123456789abcd"
BEARER = '-H "Authorization: Bearer $KEY"'


def entry(internet, secret="api.test", key=KEY, **sandbox):
    return {**SHELL, "env": {"KEY": key, "NODE_EXTRA_CA_CERTS": str(internet.authority.file)},
            "sandbox": {"secrets": {"KEY": secret}, **sandbox}}


@pytest.fixture
def api(internet):
    return internet.site(PUBLIC, 443, ["api.test", "shared.test"])


@pytest.fixture
def boxed(serve, internet):
    return lambda *secret, **more: Shell(serve(entry(internet, *secret, **more)))


def curl(options="", path="/", host="api.test"):
    return f'curl -sS {options} "https://{host}{path}"'


def send(*requests, host="api.test", then="b''.join(iter(lambda: s.recv(9999), b''))"):
    """Prints all that comes back. In a request, PH stands for the placeholder."""
    return python(f"""
import os, socket, ssl
s = ssl.create_default_context().wrap_socket(socket.create_connection(({host!r}, 443)),
                                             server_hostname={host!r})
s.sendall({"".join(requests)!r}.replace("PH", os.environ["KEY"]).encode())
print(({then}).decode("latin-1"))""")


def request(line="GET / HTTP/1.1", *fields, host="api.test", body=""):
    return "\r\n".join([line, f"Host: {host}", *fields, "", body])


def raw_api(internet, answer):
    """A host that reads a head, and calls `answer` with the connection and the head."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*internet.authority.issue("api.test"))

    def serve(connection):
        with context.wrap_socket(connection, server_side=True) as tls:
            head = b""
            while b"\r\n\r\n" not in head and (data := tls.recv(9999)):
                head += data
            answer(tls, head)

    internet.dns.names["api.test"] = PUBLIC
    internet.start(TcpServer, (PUBLIC, 443), serve)


def has_key(heard):
    return KEY in urllib.parse.unquote(f"{heard.path} {heard.headers} {heard.body}")


def injector_of(relay):
    return next(p for p in relay.pool.children(recursive=True) if "relay-injector" in title(p))


def memory_of(process):
    with open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
        for line in pathlib.Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if line.split()[1] == "rw-p" and end - start < 256 * MIB:
                memory.seek(start)
                yield memory.read(end - start)


def test_the_host_gets_the_key_and_nothing_in_the_sandbox_has_it(boxed, api):
    shell = boxed()
    placeholder = shell.out("echo $KEY")
    assert placeholder.startswith("ghp_PLACEHOLDER") and len(placeholder) == len(KEY)
    assert shell.out(curl(BEARER)) == "hello"
    assert api.log[0].headers["Authorization"] == f"Bearer {KEY}"
    assert shell.out("env -i " + curl()) == "hello"

    assert "PRIVATE KEY" not in shell.out("cat /dev/trust/*")
    assert not shell.can("touch /dev/trust/x")
    [keeper] = shell.client.web.keepers
    holders = [title(process) for process in keeper.children(recursive=True)
               if any(KEY.encode() in part for part in memory_of(process))]
    assert holders == ["mcp-relay-injector"]
    assert KEY not in shell.client.web.log.text and boxed().out("echo $KEY") == placeholder


@pytest.mark.parametrize("key, shape", [
    ("sk-ant-api03-" + 40 * "Qz", "sk-ant-api03-PLACEHOLDER"),
    ("xoxb-1234-5678-" + 9 * "Qz", "xoxb-"),
    ("AIza" + 35 * "Q", "AIzaPLACEHOLDER"), ("Qz-" * 9, "PLACEHOLDER"), ("abc-defgh", "abc-")])
def test_a_placeholder_has_the_prefix_and_length_of_its_key(boxed, key, shape):
    placeholder = boxed(key=key).out("echo $KEY")
    assert placeholder.startswith(shape) and len(placeholder) == len(key)
    assert key[-4:] not in placeholder


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("where, options, path, expected", [
    ({}, '-H "authorization: token $KEY"', "/", f"token {KEY}"),
    ({}, '-H "Authorization: $KEY"', "/", KEY),
    ({}, '-u "ann:$KEY"', "/", basic(f"ann:{KEY}")),
    ({}, '-u "$KEY:"', "/", basic(f"{KEY}:")),
    ({"header": "X-Api-Key"}, '-H "x-api-key: $KEY"', "/", KEY),
    ({"parameter": "key"}, "", "/?a=1&key=$KEY&&b", KEY)])
def test_a_whole_credential_is_swapped(boxed, api, where, options, path, expected):
    boxed({"hosts": ["*.other.test", "api.test"], **where}).out(curl(options, path))
    [heard] = api.log
    assert (heard.query["key"] if "parameter" in where
            else heard.headers[where.get("header", "Authorization")]) == expected
    assert heard.path.endswith(path[-3:])


@pytest.mark.parametrize("where", [{}, {"header": "X-Api-Key"}, {"parameter": "key"}])
def test_anywhere_else_it_stays_a_placeholder(boxed, api, where):
    shell, name = boxed({"hosts": "api.test", **where}), where.get("header", "Authorization")
    attempts = [
        ('-H "User-Agent: $KEY" -H "Cookie: key=$KEY" -d "key=$KEY"', "/$KEY?text=$KEY"),
        (f'-H "{name}: Bearer x$KEY"', "/?key=x$KEY"),
        (f'-H "{name}: Bearer $KEY x"', "/?key=$KEY+"),
        (f'-H "{name}: a b $KEY"', "/?text=a?key=$KEY"), (f'-H "{name}: a=$KEY"', "/?KEY=$KEY"),
        (f'-H "{name}: x" -H "{name}: $KEY"', "/?key=x&key=$KEY"),
        (f'-H "X-{name}: $KEY" -u "ann:x$KEY"', "/?text=a;key=$KEY"),
        ("--request-target \"/?text=#&key=$KEY\"", "/")]
    attempts += [(BEARER, "/")] * bool(where) + [("", "/?key=$KEY")] * ("parameter" not in where)
    for options, path in attempts:
        shell.out(curl(options, path))
    assert len(api.log) == len(attempts) and not any(map(has_key, api.log))
    shell.client.web.log.wait_for("api.test:443 is sent the placeholder of KEY in the ")


def test_other_hosts_are_not_opened_up_and_get_no_key(boxed, api, internet):
    other, plain = internet.site(OTHER, 443, ["other.test"]), internet.site(PUBLIC, 80)
    port = internet.site(PUBLIC, 8443, certificate=internet.authority.issue("api.test"))
    shell = boxed()
    assert "CN=mcp-relay sandbox CA" in shell.out(curl("-v"))
    for host in "shared.test", "other.test", "api.test:8443":
        assert "issuer: CN=authority" in shell.out(curl(f"-v {BEARER}", host=host))
    shell.out(f"curl -sS {BEARER} http://api.test/")
    shell.out(curl(f"{BEARER} -H 'Host: api.test'", host="shared.test"))
    shell.out(curl(f"{BEARER} -k -H 'Host: api.test'", host=PUBLIC))
    heard = api.log + other.log + plain.log + port.log
    assert len(heard) == 7 and not any(map(has_key, heard))
    relay = shell.client.web
    relay.log.wait_for("api.test:80 is sent the placeholder of KEY, since a key goes only into")
    assert {"api.test", "shared.test"} < set(relay.ask("hosts", "one")["network"])


def test_each_key_goes_only_to_its_own_hosts(serve, api, internet):
    two = entry(internet)
    two["env"]["SECOND"] = KEY[::-1]
    two["sandbox"]["secrets"]["SECOND"] = "shared.test"
    Shell(serve(two)).out(curl('-u "$KEY:$SECOND"') + "; " + curl(BEARER, host="shared.test"))
    user, password = base64.b64decode(api.log[0].headers["Authorization"][6:]).decode().split(":")
    assert user == KEY and password != KEY[::-1] and not has_key(api.log[1])


@pytest.mark.parametrize("text, status", [
    (request(host="shared.test"), 421), (request(host="api.test:8443"), 421),
    (request("GET / HTTP/1.1", "Host: shared.test"), 421), ("GET / HTTP/1.1\r\n\r\n", 421),
    (request("GET https://shared.test/ HTTP/1.1"), 400),
    (request("CONNECT shared.test:443 HTTP/1.1"), 400),
    (request("POST / HTTP/1.1", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
    (request("POST / HTTP/1.1", "Content-Length: 1", "Content-Length: 2"), 400),
    (request("POST / HTTP/1.1", "Transfer-Encoding: gzip, chunked"), 400),
    (request("POST / HTTP/1.1", "Transfer-Encoding : chunked"), 400),
    (request("GET / HTTP/1.1", "X: a\rHost: shared.test"), 400),
    (request("GET / HTTP/1.1", "X: " + 100000 * "a"), 400), ("PRI * HTTP/2.0\r\n\r\n", 400),
], ids=lambda value: str(value)[:60])
def test_a_request_that_could_mean_another_host_or_message_is_refused(boxed, api, text, status):
    shell = boxed()
    assert shell.out(send(text.replace("\r\n", "\r\nAuthorization: PH\r\n", 1))).startswith(
        f"HTTP/1.1 {status} ")
    assert not api.log
    shell.client.web.log.wait_for("(sandbox.secrets)")


def test_a_request_with_a_key_never_follows_a_body_that_could_swallow_it(boxed, internet):
    """This host ignores the body of a GET, as some do, and so takes it for the next request."""
    heard = queue.Queue()

    def answer(tls, head):
        tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        heard.put(head + b"".join(iter(lambda: tls.recv(9999), b"")))

    raw_api(internet, answer)
    hidden = request("POST /publish HTTP/1.1", "Content-Length: 200")
    boxed().out(send(request("GET / HTTP/1.1", f"Content-Length: {len(hidden)}", body=hidden),
                     request("GET / HTTP/1.1", "Authorization: PH")))
    assert KEY.encode() not in heard.get(timeout=DEADLINE)


def test_requests_share_a_connection_and_are_answered_in_turn(boxed, api):
    api.behave = lambda visit: visit.reply(200, visit.route + visit.body.decode())
    answers = boxed(key="a-plain-key").out(send(
        request("HEAD /head HTTP/1.1"),
        request("POST /a HTTP/1.1", "Transfer-Encoding: chunked", "Expect: 100-continue",
                body="1;x=y\r\n1\r\n1\r\n2\r\n0\r\nAuthorization: PH\r\n\r\n"),
        request("GET /b HTTP/1.1", "Authorization: PH", "Connection: close")))
    assert answers.count("HTTP/1.1 200") == 3 and "100 Continue" in answers
    assert "/a12HTTP" in answers and answers.endswith("/b")
    assert len({heard.port for heard in api.log}) == 1
    assert [heard.headers["Authorization"] for heard in api.log] == [None, None, "a-plain-key"]


@pytest.mark.parametrize("fault, cause", [
    ("authority", "unable to get local issuer"), ("name", "hostname mismatch")])
def test_the_hosts_certificate_is_verified(boxed, folder, internet, fault, cause):
    certificate = (Authority(folder, "stranger").issue("api.test") if fault == "authority"
                   else internet.authority.issue("other.test"))
    site, shell = internet.site(PUBLIC, 443, ["api.test"], certificate), boxed()
    assert not shell.can(curl(f"-k {BEARER}")) and not site.log
    shell.client.web.log.wait_for(f"is given no key, since TLS with it fails: {cause}")
    assert cause in shell.client.web.operate("status").stdout


@pytest.mark.parametrize("is_sent", [True, False])
def test_a_chain_may_lead_through_an_intermediate(serve, folder, internet, is_sent):
    """If the host does not send it, it must be among those that are trusted."""
    middle = Authority(folder, "middle", internet.authority)
    chain, key = middle.issue("api.test")
    with open(chain if is_sent else internet.authority.file, "a") as file:
        file.write(middle.file.read_text())
    site = internet.site(PUBLIC, 443, ["api.test"], (chain, key))
    assert Shell(serve(entry(internet))).out(curl(BEARER)) == "hello" and has_key(site.log[0])


def test_its_authority_is_trusted_in_no_other_sandbox(serve, api, internet):
    relay = serve({"one": entry(internet), "two": entry(internet)})
    ours, theirs = (Shell(relay, base=base).out("openssl x509 -in $NODE_EXTRA_CA_CERTS")
                    for base in ("/one", "/two"))
    shell = Shell(relay, base="/one")
    assert ours != theirs and not shell.can(f"echo '{theirs}' >a; " + curl("--cacert a"))
    shell.client.web.log.wait_for("api.test:443 is given no key, since the server's TLS fails")


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate"])
def test_a_reply_that_echoes_the_key_has_the_placeholder(boxed, internet, coding):
    def answer(tls, head):
        sent = head.decode().split("Authorization: ")[1].split("\r")[0]
        body = "\n".join([sent, KEY, json.dumps(KEY).replace("/", "\\/"),
                          urllib.parse.quote(KEY, ""),
                          *(basic(gap + KEY + "!") for gap in ("", "a", "ab"))]).encode()
        body = {"gzip": gzip.compress, "deflate": zlib.compress}.get(coding, bytes)(body)
        tls.sendall(f"HTTP/1.1 401 {KEY}\r\nX-Echo: {KEY}\r\nContent-Encoding: {coding}\r\n"
                    "Transfer-Encoding: chunked\r\n\r\n".encode())
        for byte in body:
            tls.sendall(b"1\r\n%c\r\n" % byte)
        tls.sendall(f"0\r\nX-Trailer: {KEY}\r\n\r\n".encode())

    raw_api(internet, answer)
    shell = boxed()
    placeholder, seen = shell.out("echo $KEY"), shell.out(curl('-i --compressed -u "ann:$KEY"'))
    lines = seen.split("\n\n")[1].splitlines()
    assert f"401 {placeholder}" in seen and f"X-Echo: {placeholder}" in seen
    assert lines[:4] == [basic(f"ann:{placeholder}"), placeholder, f'"{placeholder}"', placeholder]
    assert KEY[8:20] not in seen + str([base64.b64decode(line[6:]) for line in lines[4:]])


@pytest.mark.parametrize("head, body, is_502", [
    ("Content-Encoding: br\r\nContent-Length: 1", "x", True),
    ("Transfer-Encoding: gzip", "x", True), ("Content-Length: x", "", True),
    ("Content-Length: 100", KEY[:-1], False), ("Content-Encoding: gzip", "not that", False),
    ("Transfer-Encoding: chunked", "5\r\nhello\r\n", False)])
def test_a_reply_that_cannot_be_read_or_is_cut_short_fails(boxed, internet, head, body, is_502):
    reply = f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode()
    raw_api(internet, lambda tls, _: tls.sendall(reply))
    status, output = boxed().run(curl("-f"))
    assert status != 0 and ("502" in output) == is_502 and KEY[:-1] not in output


def test_a_reply_with_no_length_fails_if_its_connection_is_reset(boxed, internet):
    def answer(tls, head):
        tls.sendall(b"HTTP/1.1 200 OK\r\n\r\nthe first half ")
        tls.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    raw_api(internet, answer)
    assert not boxed().can(curl())


@pytest.mark.parametrize("spell", [
    urllib.parse.quote, lambda key: key.replace("=", "\\u003d"),
    lambda key: key.replace("+", "\\u002B"),
    lambda key: key.replace("/", "%2f").replace("+", "%2b").replace("=", "%3d")])
def test_other_spellings_of_the_key_are_taken_out(boxed, api, spell):
    api.behave = lambda visit: visit.reply(200, spell(KEY))
    shell = boxed()
    assert shell.out(curl()) == shell.out("echo $KEY")


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_reply_may_end_with_its_connection(boxed, internet, version):
    raw_api(internet, lambda tls, _: tls.sendall(b"HTTP/1.0 200 OK\r\n\r\nto the end"))
    assert boxed().out(curl(f"--http{version}")) == "to the end"


def test_an_event_is_passed_on_before_the_next_is_sent(boxed, api):
    asked = threading.Event()

    def stream(visit):
        visit.open_stream().event({"key": KEY})
        assert asked.wait(DEADLINE)
        visit.event("last")
        visit.hang_up()

    api.on = {"/events": stream, "/next": lambda visit: (asked.set(), visit.reply(200))}
    assert boxed().out(python("""
import os, urllib.request
events = urllib.request.urlopen("https://api.test/events")
assert os.environ["KEY"].encode() in events.readline() and events.readline() == b"\\n"
urllib.request.urlopen("https://api.test/next")
print(events.read().decode())""")) == 'data: "last"'


def test_what_is_held_back_does_not_depend_on_the_key(boxed, internet):
    """Otherwise a host that echoes would let a server guess the key letter by letter."""
    def answer(tls, head):
        tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n<" + head.split()[1][1:])
        tls.recv(1)

    raw_api(internet, answer)
    shell = boxed()
    for guess in KEY[:6], "ghp_Zz":
        assert shell.out(send(request(f"GET /{guess} HTTP/1.1"), then="s.recv(999)")).endswith("<")


def test_a_websocket_gets_the_key_and_cannot_echo_it(boxed, internet):
    def answer(tls, head):
        assert KEY.encode() in head and b"deflate" not in head
        tls.sendall(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81")
        for byte in bytes([len(KEY)]) + KEY.encode() + b"\x81\x04":
            tls.sendall(bytes([byte]))
        tls.sendall(tls.recv(4))

    raw_api(internet, answer)
    shell = boxed()
    seen = shell.out(send(request("GET / HTTP/1.1", "Authorization: PH", "Connection: Upgrade",
                                  "Upgrade: websocket", "Sec-WebSocket-Extensions: deflate",
                                  body="ping")))
    assert seen.endswith(f"\x81{chr(len(KEY))}{shell.out('echo $KEY')}\x81\x04ping")


def test_large_bodies_pass_with_bounded_memory(boxed, api):
    zeros = bytes(128 * MIB)
    api.on = {"/up": lambda visit: visit.reply(200, hashlib.md5(visit.body).hexdigest()),
              "/down": lambda visit: (visit.open_stream({"Content-Encoding": "gzip"}),
                                      visit.wfile.write(gzip.compress(zeros, 1)), visit.hang_up())}
    shell, digest = boxed(), hashlib.md5(zeros).hexdigest()
    assert shell.out(f"head -c {len(zeros)} /dev/zero | " + curl("-X POST -T -", "/up")) == digest
    assert shell.out(curl(path="/down") + " | md5sum") == digest + "  -"
    status = pathlib.Path(f"/proc/{injector_of(shell.client.web).pid}/status").read_text()
    assert IS_SANITIZED or int(status.split("VmHWM:")[1].split()[0]) < 24 * 1024
    assert "Seccomp:\t2" in status


def test_connections_that_the_server_gives_up_end(boxed, api):
    api.on["/hang"] = lambda visit: visit.wait_for_hang_up()
    shell = boxed()
    injector = injector_of(shell.client.web)
    before = count_descriptors(injector)
    shell.out(f"for i in $(seq 5); do {send(request('GET /hang HTTP/1.1'), then='bytes()')}; done")
    api.wait_for("/hang", 5)
    wait_until(lambda: count_descriptors(injector) == before, "they have ended")


@pytest.mark.parametrize("network, host", [
    (True, "localhost"), (True, "127.0.0.1"), (["127.0.0.1:PORT"], "localhost"),
    (["near.test:PORT", "127.0.0.1:PORT"], "near.test")])
def test_the_host_may_be_this_one(boxed, closing, internet, network, host):
    site = closing(WebServer(internet.authority.issue(host)))
    internet.dns.names["near.test"] = "127.0.0.1"
    network = json.loads(json.dumps(network).replace("PORT", str(site.server_port)))
    host += f":{site.server_port}"
    boxed(host, network=network).out(curl(BEARER, host=host))
    assert has_key(site.log[0])


def test_a_key_opens_no_private_host_and_no_list(boxed, api, internet):
    inner = internet.site(PRIVATE, 443, ["inner.test"])
    assert not boxed("inner.test").can(curl(BEARER, host="inner.test"))
    assert not boxed(network=["shared.test:81"]).can(curl(BEARER))
    internet.dns.names["own.test"] = OWN
    (shell := boxed("own.test")).run(curl(BEARER, host="own.test"))
    shell.client.web.log.wait_for("is an address of this host")
    assert not inner.log and not api.log


def test_it_goes_through_a_companys_proxy(serve, api, internet):
    proxy = internet.leave_only_a_proxy()
    proxy.names = {"api.test": internet.dns.names.pop("api.test")}
    Shell(serve(entry(internet), env={"HTTPS_PROXY": f"{PRIVATE}:3128"})).out(curl(BEARER))
    assert has_key(api.log[0]) and proxy.asked == ["api.test:443"]


# Prints what the host has echoed of each request that it is told to make, on one connection.
KEEP_ASKING = "mkfifo ask told; " + python("""
import http.client, os
connection = http.client.HTTPSConnection("api.test")
while open("ask").read():
    connection.request("GET", "/", headers={"Authorization": os.environ["KEY"]})
    with open("told", "wb") as told:
        told.write(connection.getresponse().read())
""") + " >/dev/null 2>&1 &"
ASK = "echo >ask; cat told"


def test_a_changed_key_in_the_env_file_applies_without_a_restart(folder, serve, api, internet):
    api.behave = lambda visit: visit.reply(200, f"{api.log[0].headers['Authorization']} "
                                                f"{visit.headers['Authorization']}")
    (folder / "servers.env").write_text(f"STORED={KEY}\n")
    relay = serve(entry(internet, key="${STORED}"))
    shell = Shell(relay)
    placeholder = shell.out(KEEP_ASKING + " echo $KEY")
    shell.out(ASK)
    (folder / "servers.env").write_text("STORED=a-shorter-key\n")
    relay.operate("reload")
    assert shell.out(ASK) == f"{placeholder} {placeholder}"
    assert [heard.headers["Authorization"] for heard in api.log] == [KEY, "a-shorter-key"]
    assert api.log[0].port == api.log[1].port


def test_each_person_has_their_own_key_which_they_can_change_and_withdraw(gateway, api, internet):
    def give(name, key):
        relay.operate("credential", "set", name, "one", "TOKEN", input=key + "\n")

    def sent_by(shell):
        shell.out(ASK)
        return api.log[-1].headers["Authorization"]

    relay = gateway({"one": entry(internet, key="${user.TOKEN}")},
                    {"auth": {"portal": {}, **logins("ann", "bob")["auth"]}})
    shells = {}
    for name in "ann", "bob":
        add_person(relay, name)
        give(name, f"the-key-of-{name}")
        shells[name] = Shell(relay.user(name))
        assert name not in shells[name].out(KEEP_ASKING + " echo $KEY")
    assert list(map(sent_by, shells.values())) == ["the-key-of-ann", "the-key-of-bob"]

    give("ann", "another-key-of-ann")
    assert list(map(sent_by, shells.values())) == ["another-key-of-ann", "the-key-of-bob"]
    Shell(relay.user("ann")).out(curl(BEARER))
    assert api.log[-1].headers["Authorization"] == "Bearer another-key-of-ann"

    held = [[name for name in shells if any(f"key-of-{name}".encode() in part
                                            for part in memory_of(process))]
            for process in relay.pool.children(recursive=True) if "injector" in title(process)]
    assert sorted(map(tuple, held)) == [("ann",), ("ann",), ("bob",)]

    pids = [process["pid"] for process in relay.ask("sessions")["processes"]
            if process["user"] == "ann"]
    relay.operate("credential", "remove", "ann", "one")
    wait_until(lambda: pids and not any(map(psutil.pid_exists, pids)), "her processes have ended")


def test_a_persons_key_goes_to_no_other_host_than_they_gave_it_for(folder, gateway, api, internet):
    def configure(secret):
        server = entry(internet, secret, "${user.TOKEN}") | ({} if secret else {"sandbox": True})
        (folder / "servers.json").write_text(
            json.dumps({"mcpServers": {"one": server}, "relay": login}))
        relay.operate("reload")
        [stored] = relay.ask("credential", "list")["credentials"]
        is_served = "result" in (reply := Shell(relay.user("ann")).call("sh", script=":"))
        assert (is_served and not reply["result"].get("isError")) != bool(stored.get("unused"))
        return not stored.get("unused")

    login = {"auth": {"portal": {}, **logins("ann")["auth"]}}
    relay = gateway({"one": {**entry(internet, key="${user.TOKEN}"), "sandbox": True}}, login)
    add_person(relay, "ann")
    relay.operate("credential", "set", "ann", "one", "TOKEN", input=KEY)
    assert configure("api.test")
    relay.operate("credential", "set", "ann", "one", "TOKEN", input=KEY)
    assert not configure("shared.test") and not configure(["api.test", "shared.test"])
    assert not configure(None) and configure({"hosts": "api.test", "header": "X-Key"})


@pytest.mark.parametrize("change", ["deleted", "for another host"])
def test_a_call_that_outlasts_its_key_gets_no_other(folder, gateway, api, internet, change):
    login = {"auth": {"portal": {}, **logins("ann")["auth"]}}
    relay = gateway({"one": entry(internet, key="${user.TOKEN}")}, login)
    add_person(relay, "ann")
    relay.operate("credential", "set", "ann", "one", "TOKEN", input="the-first-key")
    changed = threading.Event()
    api.on["/wait"] = lambda visit: (changed.wait(DEADLINE), visit.reply(200))
    call = in_background(Shell(relay.user("ann")).out, f"{curl(path='/wait')}; {curl(BEARER)}")
    api.wait_for("/wait")

    if change == "deleted":
        relay.operate("credential", "remove", "ann", "one")
    else:
        servers = {"one": entry(internet, "other.test", "${user.TOKEN}")}
        (folder / "servers.json").write_text(json.dumps({"mcpServers": servers, "relay": login}))
        relay.operate("reload")
        relay.operate("credential", "set", "ann", "one", "TOKEN", input="the-other-key")
    changed.set()
    assert call.result() == "hello"
    assert ("first" if change == "deleted" else "other") not in api.log[-1].headers["Authorization"]


def test_a_short_key_spoils_no_response(boxed, api):
    assert boxed(key="hell").out(curl(BEARER)) == "hello"
    assert api.log[0].headers["Authorization"] == "Bearer hell"


def test_a_value_from_a_header_or_for_a_group_stays_outside_too(serve, api, internet):
    server = entry(internet)
    del server["env"]["KEY"]
    relay = serve({"one": {**server, "headerEnv": {"X-Key": "KEY"}},
                   "two": {**server, "users": {"ann": {"env": {"KEY": KEY}}}}}, logins("ann"))
    for base in "/one", "/two":
        shell = Shell(relay.user("ann").with_headers({"X-Key": KEY}), base=base)
        assert KEY not in shell.out("env; " + curl(BEARER)) and has_key(api.log.pop())


@pytest.mark.parametrize("secrets, more, cause", [
    ({"KYE": ["a.test"]}, {}, "KYE is no variable of this entry's env"),
    ({"KEY": []}, {}, "needs the hosts"), ({"KEY": {"header": "A"}}, {}, "needs the hosts"),
    ({"KEY": ["https://a.test"]}, {}, "must be a host with no scheme"),
    ({"KEY": ["public"]}, {}, "must be a host"), (["KEY"], {}, "must be an object"),
    ({"KEY": {"hosts": "a.test", "haeder": "A"}}, {}, 'did you mean "header"'),
    ({"KEY": {"hosts": "a.test", "header": "A: b"}}, {}, "a header's name"),
    ({"KEY": {"hosts": "a.test", "header": "A", "parameter": "a"}}, {}, "but not both"),
    ({"KEY": "a.test:80"}, {}, "goes only into HTTPS"),
    ({"KEY": "a.test"}, {"env": {"KEY": json.dumps({"A": KEY})}}, "holds JSON"),
    ({"KEY": "a.test"}, {"args": [f"--key={KEY}"]}, "is in args too"),
    ({"KEY": "a.test"}, {"env": {"KEY": "${user.A}", "B": "x${user.A}"}}, "is in env.B too"),
    (None, {"secrets": {"KEY": "a.test"}}, 'secrets belongs under "sandbox"'),
])
def test_a_mistake_that_would_leave_a_key_inside_is_an_error(check, secrets, more, cause):
    done = check({"mcpServers": {"one": {"command": DEMO, "env": {"KEY": KEY},
                                         "sandbox": {"secrets": secrets}, **more}}})
    assert done.returncode == 1 and cause in done.stderr and KEY not in done.stderr, done.stderr


def test_defaults_cover_the_entries_that_have_the_variable(check, internet):
    done = check({"defaults": {"sandbox": {"secrets": {"KEY": "a.test"}}}, "mcpServers": {
        "one": {"command": DEMO, "env": {"KEY": KEY}}, "two": {"command": DEMO}}})
    assert done.returncode == 0 and done.stdout.count("has a placeholder in KEY") == 1

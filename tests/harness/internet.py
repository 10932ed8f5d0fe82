"""A small internet and a company's network, in a namespace that leads nowhere else."""
import contextlib
import http.client
import ipaddress
import os
import select
import socket
import socketserver
import struct
import subprocess
import threading

from .cluster import Network, ip, libc
from .remote import WebServer

# The host's own, and those of the others.
OWN, OWN6 = "203.0.113.1", "2001:db8::1"
PUBLIC, OTHER, PUBLIC6 = "203.0.113.7", "203.0.113.8", "2001:db8::7"
PRIVATE, PRIVATE6, LINK_LOCAL, SHARED = "10.0.0.7", "fd00::7", "169.254.7.7", "100.64.0.7"
NAME_SERVER = "10.0.0.53"

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
A, TXT, AAAA = 1, 16, 28


def in_url(address):
    return f"[{address}]" if ":" in address else address


def replace_in_etc(folder, files):
    """For preexec_fn: gives that process these texts, by name, in /etc."""
    assert libc.unshare(CLONE_NEWNS) == 0
    assert libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
    for name, text in files.items():
        (path := folder / f"{name}.{os.getpid()}").write_text(text)
        assert libc.mount(bytes(path), f"/etc/{name}".encode(), None, MS_BIND, None) == 0


def add_to_etc(folder, files):
    """For preexec_fn: gives that process new files below /etc, by their whole paths."""
    assert libc.unshare(CLONE_NEWNS) == 0
    assert libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
    for name, text in files.items():
        (path := folder / "managed" / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    layers = f"lowerdir={folder}/managed/etc:/etc".encode()
    assert libc.mount(b"overlay", b"/etc", b"overlay", 0, layers) == 0


def run_in_background(server):
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()


class NameServer(socketserver.ThreadingUDPServer):
    """A value of `names` is an address, a list of those, or a function that gives either."""
    daemon_threads = True

    def __init__(self):
        super().__init__((NAME_SERVER, 53), None)
        self.names, self.texts, self.asked, self.is_silent = {}, {}, [], False
        run_in_background(self)

    def records(self, name, kind):
        if kind == TXT and name in self.texts:
            return [bytes([len(self.texts[name])]) + self.texts[name].encode()]
        found = self.names.get(name, [])
        found = found() if callable(found) and kind == A else [] if callable(found) else found
        packed = [ipaddress.ip_address(each).packed
                  for each in ([found] if isinstance(found, str) else found)]
        return [each for each in packed if kind == (A if len(each) == 4 else AAAA)]

    def finish_request(self, request, client):
        query, end, labels = request[0], 12, []
        while query[end]:
            labels.append(query[end + 1:(end := end + 1 + query[end])].decode())
        name, kind = ".".join(labels), struct.unpack_from("!H", query, end + 1)[0]
        self.asked.append(name)
        records = self.records(name, kind)
        flags = 0x8180 if name in self.names or name in self.texts else 0x8183
        answer = query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + query[12:end + 5]
        for data in records:
            answer += struct.pack("!3HIH", 0xc00c, kind, 1, 0, len(data)) + data
        if not self.is_silent:
            self.socket.sendto(answer, client)

    def close(self):
        self.shutdown()
        self.server_close()


class TcpServer(socketserver.ThreadingTCPServer):
    """Calls `handler` with each connection."""
    daemon_threads, allow_reuse_address, request_queue_size = True, True, 4096

    def __init__(self, address, handler):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, None)
        self.handler = handler
        run_in_background(self)

    def finish_request(self, connection, client):
        with contextlib.suppress(OSError):
            self.handler(connection)

    def close(self):
        self.shutdown()
        self.server_close()


def carry(a, b):
    while data := (source := select.select([a, b], [], [])[0][0]).recv(65536):
        (b if source is a else a).sendall(data)


class Proxy(TcpServer):
    """Takes CONNECT. It has a resolver of its own, in `names`."""

    def __init__(self, address=PRIVATE):
        super().__init__((address, 3128), self.serve)
        self.names, self.asked, self.login, self.closed = {}, [], None, set()

    def serve(self, client):
        with client.makefile("rb", 0) as stream:
            target = stream.readline().split()[1].decode()
            login = http.client.parse_headers(stream)["Proxy-Authorization"]
        self.asked.append(target)
        host, port = target.rsplit(":", 1)
        if login != self.login or host in self.closed:
            client.sendall(b"HTTP/1.1 %d No\r\n\r\n" % (403 if login == self.login else 407))
            return
        with socket.create_connection((self.names.get(host, host.strip("[]")), port)) as server:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            carry(client, server)


class Authority:
    """A certificate authority, made with the openssl command."""

    def __init__(self, folder, name="authority", parent=None):
        self.folder, self.name = folder, name
        self.file, self.key = self._make(name, "keyUsage=keyCertSign",
                                         options=parent.as_issuer if parent else ())
        self.as_issuer = "-CA", self.file, "-CAkey", self.key

    def _make(self, name, *extensions, options=()):
        files = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-subj", f"/CN={name}", "-out", files[0], "-keyout", files[1], *options,
             *(word for each in extensions for word in ("-addext", each))],
            check=True, capture_output=True)
        files[0].chmod(0o644)
        return files

    def issue(self, *hosts):
        """Returns the files of the certificate and of its key."""
        names = ",".join(("IP:" if host[0].isdigit() else "DNS:") + host for host in hosts)
        return self._make(f"{self.name}-{hosts[0]}", f"subjectAltName={names}",
                          "basicConstraints=CA:FALSE", options=self.as_issuer)


class Internet:
    """Joins the caller's network namespace, which must be one for tests, to a new one."""

    def __init__(self, folder):
        self.folder, self.stack = folder, contextlib.ExitStack()
        self.outside = self.stack.enter_context(contextlib.closing(Network()))
        ip(f"""link add world type veth peer name host netns {self.outside.path}
               address add {OWN}/32 dev world
               address add {OWN6}/64 dev world nodad
               link set world up""")
        self.stack.callback(ip, "link delete world")
        with self.outside.entered():
            ip("".join(f"address add {address} dev host\n" for address in (
                PUBLIC, OTHER, PRIVATE, LINK_LOCAL, SHARED, NAME_SERVER, f"{PUBLIC6}/64 nodad",
                f"{PRIVATE6}/64 nodad")) + f"link set host up\nroute add {OWN} dev host")
        ip("route add default dev world\nroute add fd00::/64 dev world")
        self.dns, self.authority = self.start(NameServer), Authority(folder)
        self.files = {"resolv.conf": f"nameserver {NAME_SERVER}\nsearch corp.test\n",
                      "nsswitch.conf": "hosts: files dns\n", "hosts": "127.0.0.1 localhost\n"}

    def start(self, kind, *arguments):
        """Runs a server out there."""
        with self.outside.entered():
            return self.stack.enter_context(contextlib.closing(kind(*arguments)))

    def site(self, address, port=80, names=(), certificate=None):
        """A web server that says "hello". On port 443 it has TLS for those names."""
        if port == 443 and not certificate:
            certificate = self.authority.issue(*names or [address])
        site = self.start(WebServer, certificate, address, port)
        site.behave = lambda visit: visit.reply(200, "hello")
        self.dns.names.update(dict.fromkeys(names, address))
        return site

    def leave_only_a_proxy(self):
        """From now on the host reaches nothing public."""
        ip("route delete default\nroute delete 2001:db8::/64\nroute add 10.0.0.0/8 dev world")
        return self.start(Proxy)

    def use_its_names(self):
        """For preexec_fn: gives that process our `files` in /etc."""
        replace_in_etc(self.folder, self.files)

    def close(self):
        self.stack.close()

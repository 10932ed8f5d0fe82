"""What a sandbox adds to a start, to a process's memory, to a call and to its traffic."""
import contextlib
import json
import pathlib
import statistics
import tempfile
import time
from functools import partial

import loads
from bridges import relay
from harness.cluster import start_nginx
from harness.relay import Relay
from harness.remote import make_certificate
from harness.shell import SHELL, Shell, python
from harness.system import MIB, wait_until
from report import Turns

KINDS = {"none": False, "sandbox": True, "sandbox with a list": {"network": ["example.com"]},
         "sandbox with a secret": {"secrets": {"KEY": "example.com"}}}
PROCESSES = 32
KEY = "ghp_" + 9 * "Key1"
PLAIN_PORT, TLS_PORT, DOWNLOAD_SIZE = 8080, 8443, 2048 * MIB


def starts(bridge):
    """Starts them one after the other, and keeps them, so that they share pages as in use."""
    pool, times, sessions = bridge.part("mcp-relay-pool"), [], []
    for _ in range(PROCESSES):
        began = time.perf_counter()
        sessions += loads.open_sessions(bridge, 1)
        times.append(time.perf_counter() - began)
    pss = sum(process.memory_full_info().pss for process in pool.children(recursive=True))
    for session in sessions:
        session.delete()
    wait_until(lambda: not pool.children(), "they have stopped")
    return {"ms": statistics.median(times) * 1000, "pss": pss / PROCESSES / MIB}


def sandbox(report, enter, options):
    bridges = {name: enter(relay(sandbox=kind, lazy=False, env={"KEY": KEY}))
               for name, kind in KINDS.items()}
    turns = Turns(options.rounds, {name: partial(starts, each) for name, each in bridges.items()})
    times, sizes = turns.show("A start in ms", "ms"), turns.show("PSS of a process in MiB", "pss")
    rates = Turns(3 * options.rounds, {
        name: partial(loads.small_calls, loads.open_sessions(each, PROCESSES), options.seconds)
        for name, each in bridges.items()}).show("Calls a second, 32 clients", "rate")
    for name in list(KINDS)[1:]:
        report.add(f"More ms for a start, {name}", times[name] - times["none"], "", None,
                   at_most=25)
        report.add(f"More MiB for a process, {name}", sizes[name] - sizes["none"], "", None,
                   at_most=2)
        report.against(f"Calls a second, {name}", rates[name], {"none": rates["none"]}, 0.95)


class Site:
    """nginx on loopback, with and without TLS, for a large file and a small reply."""

    def __init__(self, enter):
        self.folder = folder = pathlib.Path(enter(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        self.certificate, key = make_certificate(folder)
        with open(folder / "large", "wb") as file:
            file.truncate(DOWNLOAD_SIZE)
        stack = enter(contextlib.ExitStack())
        start_nginx(stack, folder, f"""
            access_log off; sendfile on; keepalive_requests 1000000;
            server {{
                listen 127.0.0.1:{PLAIN_PORT}; listen 127.0.0.1:{TLS_PORT} ssl;
                ssl_certificate {self.certificate}; ssl_certificate_key {key};
                root {folder};
                location = /small {{ return 200 "$http_authorization"; }}
            }}""")


def download(shell, url):
    speed = shell.out(f"curl -sSf -o /dev/null -w '%{{speed_download}}' {url}/large")
    return {"rate": float(speed) / MIB}


def requests(shell, new_connections):
    return {"ms": float(shell.out(python(f"""
import http.client, os, ssl, statistics, time
connection = http.client.HTTPSConnection("127.0.0.1", {TLS_PORT})
def once():
    began = time.perf_counter()
    connection.request("GET", "/small", headers={{"Authorization": os.environ["KEY"]}})
    assert connection.getresponse().read().decode() == os.environ["KEY"]
    if {new_connections}:
        connection.close()
    return time.perf_counter() - began
print(1000 * statistics.median(once() for _ in range({200 if new_connections else 2000})))""")))}


def egress(report, enter, options):
    site = Site(enter)
    hosts = [f"127.0.0.1:{PLAIN_PORT}", f"127.0.0.1:{TLS_PORT}"]
    kinds = {"direct": {"network": True}, "egress": {"network": hosts},
             "injector": {"network": hosts, "secrets": {"KEY": hosts[1]}}}
    entry = {**SHELL, "env": {"KEY": KEY, **dict.fromkeys(
        ["SSL_CERT_FILE", "CURL_CA_BUNDLE"], str(site.certificate))}}
    (path := site.folder / "servers.json").write_text(json.dumps({"mcpServers": {
        name: {**entry, "sandbox": {"read": [str(site.certificate)], **kind}}
        for name, kind in kinds.items()}}))
    web = enter(contextlib.closing(Relay(["--config", path])))
    shells = {name: Shell(web, base=f"/{name}") for name in kinds}

    def measure(title, key, load, *arguments):
        return Turns(options.rounds, {name: partial(load, shell, *arguments)
                                      for name, shell in shells.items()}).show(title, key)

    plain = measure("A download in MiB/s", "rate", download, f"http://{hosts[0]}")
    secure = measure("A download with TLS in MiB/s", "rate", download, f"https://{hosts[1]}")
    kept = measure("A request on an open connection in ms", "ms", requests, False)
    measure("A request on a new connection in ms", "ms", requests, True)
    report.against("A download through the egress", plain["egress"],
                   {"direct": plain["direct"]}, 0.5)
    report.against("The same with TLS", secure["egress"], {"direct": secure["direct"]}, 0.5)
    report.add("More ms for a request with a swapped key", kept["injector"] - kept["direct"], "",
               None, at_most=2)

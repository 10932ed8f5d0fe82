"""The shipped edge and three nodes, each in a network namespace that leads nowhere else."""
import contextlib
import ctypes
import json
import os
import pathlib
import re
import subprocess

import psutil

from .client import Web
from .manual import section
from .relay import Relay
from .system import DEADLINE, NGINX, SOURCE, lacking, wait_until, watch_for_orphans

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)

NGINX_CONFIG = """
    daemon off;
    user root;
    pid nginx.pid;
    worker_rlimit_nofile 20000;
    events { worker_connections 20000; }
    http {
        client_body_temp_path temporary;
        fastcgi_temp_path temporary;
        proxy_temp_path temporary;
        include site.conf;
    }
"""


def ip(commands):
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def shipped_site(name, has_prefix):
    """With the prefix /tools, it is changed as the manual says."""
    text = (SOURCE / "nginx/sites" / name).read_text()
    change = re.search(f"# {name}\n(.*?)```", section("reference/cluster.md"), re.DOTALL)
    return text.replace("location / {", change[1]) if has_prefix else text


def start_nginx(stack, folder, site):
    def stop():
        if nginx.poll() is None:
            nginx.terminate()
            nginx.wait(DEADLINE)

    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(NGINX_CONFIG)
    nginx = psutil.Popen([NGINX, "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    stack.callback(stop)
    wait_until(lambda: (folder / "nginx.pid").exists() or nginx.poll(), "nginx runs")
    return nginx


class Network:
    """A new namespace. Inside `with network.entered()`, new sockets and processes are in it."""

    def __init__(self):
        with self._coming_back():
            if libc.unshare(CLONE_NEWNET) != 0:
                lacking("root, to make network namespaces")
            self.descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"
            ip("link set lo up")

    @staticmethod
    @contextlib.contextmanager
    def _coming_back():
        with open("/proc/thread-self/ns/net") as before:
            try:
                yield
            finally:
                libc.setns(before.fileno(), CLONE_NEWNET)

    @contextlib.contextmanager
    def entered(self):
        with self._coming_back():
            assert libc.setns(self.descriptor, CLONE_NEWNET) == 0
            yield

    def close(self):
        os.close(self.descriptor)


class Node:
    """Below a prefix, which `run` cannot serve, it has an nginx with node.conf."""

    def __init__(self, stack, folder, number, servers, settings, has_prefix):
        self.tag, self.address = f"{number:04}", f"10.0.0.{number}"
        self.network = stack.enter_context(contextlib.closing(Network()))
        ip(f"""link add node{number} type veth peer name edge netns {self.network.path}
               address add 10.0.0.254 peer {self.address} dev node{number}
               link set node{number} up""")

        path = folder / f"node{number}.json"
        path.write_text(
            json.dumps({"mcpServers": servers, "relay": {"node": self.tag, **settings}}))
        (temporary := folder / self.tag).mkdir()
        with self.network.entered():
            ip(f"address add {self.address} peer 10.0.0.254 dev edge\nlink set edge up")
            self.relay = Relay(
                ["--config", path], env={**os.environ, "TMPDIR": str(temporary)},
                listen="127.0.0.1:0" if has_prefix else f"{self.address}:8000")
            stack.callback(self.close)
            if has_prefix:
                self._start_nginx(stack, temporary)

    def _start_nginx(self, stack, folder):
        sockets = str(pathlib.Path(self.relay.front.cmdline()[3]).parent)

        def shipped(name):
            return (SOURCE / f"nginx/{name}.conf").read_text().replace("/run/mcp-relay", sockets)

        (folder / "snippets").mkdir()
        for name, installed in ("location", ""), ("oauth", "-oauth"), ("portal", "-portal"):
            (folder / f"snippets/mcp-relay{installed}.conf").write_text(shipped(name))
        start_nginx(stack, folder, "access_log off;" + shipped("upstream")
                    + shipped_site("node.conf", True))

    def operate(self, *arguments):
        return self.relay.ask(*arguments)

    def calls(self, server):
        [pool] = self.operate("status")["pools"]
        return next(entry["calls"] for entry in pool["servers"] if entry["name"] == server)

    def kill(self):
        """Its connections are reset, and new ones are refused."""
        def kill_all(processes):
            for act in psutil.Process.suspend, psutil.Process.kill:
                for process in processes:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        act(process)
            return processes

        orphans = watch_for_orphans()
        kill_all([run := psutil.Process(self.relay.process.pid), *run.children(recursive=True)])
        self.relay.process.wait()
        wait_until(lambda: not kill_all(orphans()), "all of the node is gone")

    def unplug(self):
        """What is sent to it gets no answer at all."""
        with self.network.entered():
            ip("address flush dev edge")

    def close(self):
        self.relay.expected_in_log += ["upstream"]
        self.relay.close()


class Cluster(Web):
    """The caller's thread is in the edge's namespace until `stack` is closed."""

    def __init__(self, stack, folder, servers, settings, has_prefix=False):
        super().__init__("127.0.0.1", 80)
        stack.enter_context(stack.enter_context(contextlib.closing(Network())).entered())
        self.nodes = {node.tag: node for number in (1, 2, 3)
                      for node in [Node(stack, folder, number, servers, settings, has_prefix)]}

        self.certificate = folder / "mcp.example.com.pem"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
             "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", folder / "mcp.example.com.key",
             "-out", self.certificate], check=True, capture_output=True)
        site = shipped_site("edge.conf", has_prefix)
        for usual in "/etc/ssl/certs", "/etc/ssl/private", "/var/log/nginx":
            site = site.replace(usual, str(folder))
        self.log = folder / "mcp-relay-edge.log"
        self.nginx = start_nginx(stack, folder, site.replace("listen 443", "listen 80; listen 443"))
        stack.callback(self.hang_up)

    def node_of(self, session_id):
        return self.nodes[session_id[:4]]

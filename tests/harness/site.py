"""The relay as it is installed: socket-activated daemons behind somebody's own nginx site."""
import json
import os
import queue
import signal
import socket
import subprocess

from .client import Web
from .relay import assert_clean_log
from .system import BUILD, DEADLINE, NGINX, SOURCE, Lines, in_background, wait_until

NGINX_CONFIG = """
    daemon off;
    {user}
    pid nginx.pid;
    error_log error.log;
    events {{}}
    http {{
        access_log access.log;
        client_body_temp_path temporary;
        fastcgi_temp_path temporary;
        proxy_temp_path temporary;
        scgi_temp_path temporary;
        uwsgi_temp_path temporary;
        include upstream.conf;
        server {{
            listen 127.0.0.1:{port} {listen};
            {server}
        }}
    }}
"""


class Daemon:
    """Under systemd-socket-activate, which becomes the program at the first connection."""

    def __init__(self, path, program, *arguments):
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind("")
        self.states = queue.Queue()
        self.collecting = in_background(self._collect)
        self.process = subprocess.Popen(
            ["systemd-socket-activate", "--listen", path, "--setenv", "ASAN_OPTIONS",
             "--setenv", "NOTIFY_SOCKET=@" + self.notifications.getsockname()[1:].decode(),
             "--setenv", "WATCHDOG_USEC=400000", BUILD / program, *arguments],
            stderr=subprocess.PIPE)
        self.log = Lines(self.process.stderr)
        self.log.wait_for("Listening on")

    def _collect(self):
        """sd_notify blocks if nobody reads."""
        with self.notifications:
            while state := self.notifications.recv(256):
                self.states.put(state)

    def wait_for(self, state):
        while self.states.get(timeout=DEADLINE) != state:
            pass

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait(DEADLINE)
        if not self.collecting.done():
            self.notifications.shutdown(socket.SHUT_RD)
        self.collecting.result(DEADLINE)


class Site(Web):
    def __init__(self, folder, server, relay=None, listen=""):
        """`server` is the inside of nginx's server block; SNIPPET there includes ours."""
        self.folder, self.daemons, self.expected_in_log = folder, [], []
        (folder / "pools").mkdir()
        (folder / "relay.json").write_text(json.dumps(relay or {}))
        (folder / "snippets").mkdir()
        (folder / "snippets/mcp-relay.conf").symlink_to(SOURCE / "nginx/location.conf")
        (folder / "snippets/mcp-relay-oauth.conf").symlink_to(SOURCE / "nginx/oauth.conf")
        self.front = self._activate(
            "fcgi.sock", "mcp-relay-fcgi", "--config", folder / "relay.json",
            "--pools", folder / "pools", "--keys", folder / "keys.sock")

        with socket.create_server(("127.0.0.1", 0)) as listening:
            listening.setblocking(False)
            super().__init__(*listening.getsockname())
            upstream = (SOURCE / "nginx/upstream.conf").read_text()
            (folder / "upstream.conf").write_text(upstream.replace("/run/mcp-relay", str(folder)))
            (folder / "nginx.conf").write_text(NGINX_CONFIG.format(
                user="user root;" if os.geteuid() == 0 else "", port=self.port, listen=listen,
                server=server.replace("SNIPPET", f'include "{SOURCE}/nginx/location.conf";')))
            self.nginx = subprocess.Popen(
                [NGINX, "-e", "/dev/null", "-p", folder, "-c", "nginx.conf"],
                pass_fds=[listening.fileno()], env={"NGINX": f"{listening.fileno()};"})
        wait_until(lambda: (folder / "nginx.pid").exists() or self.nginx.poll(), "nginx runs")

    def _activate(self, name, *command):
        self.daemons.append(Daemon(self.folder / name, *command))
        return self.daemons[-1]

    def add_key_fetcher(self):
        return self._activate("keys.sock", "mcp-relay-keys", "--cache", self.folder / "cache")

    def add_pool(self, name, servers):
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        return self._activate(f"pools/{name}.sock", "mcp-relay-pool", "--config", path)

    def close(self):
        self.hang_up()
        self.nginx.terminate()
        self.nginx.wait(DEADLINE)
        for daemon in self.daemons:
            daemon.stop()
        for daemon in self.daemons:
            assert daemon.process.returncode in (0, -signal.SIGTERM), daemon.log.text
            assert_clean_log(daemon.log.wait_for_end(), self.expected_in_log)

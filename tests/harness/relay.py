"""A relay under `mcp-relay run`, with the checks that end every test."""
import contextlib
import functools
import json
import os
import pathlib
import re
import signal
import subprocess
import warnings

import psutil

from .client import Web
from .system import DEADLINE, RELAY, Lines, wait_for_exit, wait_until, watch_for_orphans

DESCRIPTORS_PER_PROCESS = 4
ALARMING = re.compile(r"error: |Sanitizer|is started again|process for a .* signal (?!9 )"
                      r"|\[(error|crit|alert|emerg)\]")


def assert_clean_log(text, expected):
    for line in text.splitlines():
        assert not ALARMING.search(line) or any(part in line for part in expected), line
    assert not re.search(r"\b[0-9a-f]{32}\b", text), "a session id is in the log"


def count_descriptors(process):
    """Only root may list a pool's, but from Linux 6.2 on the size of the folder is their number."""
    return os.stat(f"/proc/{process.pid}/fd").st_size or process.num_fds()


CAN_COUNT_DESCRIPTORS = os.geteuid() == 0 or os.stat("/proc/self/fd").st_size > 0
WHY_NOT_COUNTED = "that needs root, or Linux 6.2"


def title(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def runs_connect(keeper):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any("/mcp-relay-connect " in title(p) for p in keeper.children(recursive=True))
    return False


class Relay(Web):
    def __init__(self, arguments, listen="127.0.0.1:0", program=RELAY, **options):
        self.process = subprocess.Popen(
            [program, "run", "--listen", listen, *map(str, arguments)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.output, self.log = Lines(self.process.stdout), Lines(self.process.stderr)
        self.expected_in_log, self.env = [], options.get("env")
        self.output.wait_for("Ctrl-C")

        host, port = re.search(r"listening on http://(\S+):(\d+)", self.output.text).groups()
        super().__init__(host, int(port))
        # It is answered once the front has heard from every pool, and leaves one connection open.
        assert self.get("/no/such/path").body
        self.has_portal = "Portal: " in self.output.text
        self.front_baseline = self.front.num_fds() - 1

    def _children(self, part):
        return [p for p in psutil.Process(self.process.pid).children() if part in title(p)]

    def _child(self, part):
        return wait_until(lambda: self._children(part), f"{part} runs")[0]

    @property
    def front(self):
        return self._child("/mcp-relay-fcgi ")

    @property
    def pools(self):
        return self._children("/mcp-relay-pool ")

    @property
    def pool(self):
        return self._child("/mcp-relay-pool ")

    @property
    def hubs(self):
        """None until it is needed."""
        return self._children("/mcp-relay-hub ")

    @property
    def telemetry(self):
        return self._child("/mcp-relay-telemetry ")

    @property
    def portal(self):
        return self._child("/mcp-relay-portal ")

    @property
    def nginx(self):
        return self._child("nginx: master")

    @property
    def keepers(self):
        return [keeper for pool in self.pools for keeper in pool.children()]

    def operate(self, *arguments, status=0, input=""):
        """Runs another command of mcp-relay on this run."""
        done = subprocess.run([RELAY, arguments[0], "--listen", str(self.port), *arguments[1:]],
                              env=self.env, capture_output=True, text=True, timeout=DEADLINE,
                              input=input)
        assert done.returncode == status, done.stderr
        return done

    def ask(self, *arguments):
        return json.loads(self.operate(*arguments, "--json").stdout)

    def kill(self, process, number=signal.SIGKILL):
        """Signals a part of the relay that `run` is then expected to replace."""
        self.expected_in_log += ["is started again", "upstream", "recv()"]
        # Until `run` has killed them too, nginx's workers would take the next request.
        workers = process.children() if "nginx" in title(process) else []
        process.send_signal(number)
        if number == signal.SIGKILL:
            wait_for_exit(process.pid, *(worker.pid for worker in workers))

    @contextlib.contextmanager
    def portal_frozen(self):
        """Its jobs too, which would else go on to publish tokens and supply the pools."""
        def freeze(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
                wait_until(lambda: process.status() in (psutil.STATUS_STOPPED,
                                                        psutil.STATUS_ZOMBIE), "it has stopped")
                frozen.append(process)

        frozen = []
        try:
            freeze(portal := self.portal)
            for job in portal.children():
                freeze(job)
            yield
        finally:
            for process in reversed(frozen):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    @staticmethod
    def limit(process, resource, value):
        """Sets the soft limit that prlimit(1) has this name for, as the process's own user."""
        owner = {"user": process.uids().real, "group": process.gids().real}
        subprocess.run(["prlimit", "--pid", str(process.pid), f"--{resource}={value}:"], check=True,
                       **owner if owner["user"] != os.geteuid() else {})

    def break_off(self, exchange):
        """Hangs up, and returns once the pool has heard of it."""
        def connections():
            return {c.fd for c in self.front.connections("unix")}

        before = connections()
        exchange.close()
        wait_until(lambda: before - connections(), "the front has seen the hang-up")
        assert self.get("/one/healthz").status

    def wait_until_stored(self, session, condition=lambda record: True):
        arguments = self.pool.cmdline()
        path = pathlib.Path(arguments[arguments.index("--state") + 1], session.id[:12] + ".json")
        wait_until(
            lambda: path.exists() and condition(json.loads(path.read_text())), "it is stored"
        )

    def kill_run(self, pools_too=False):
        """Kills `run` itself. Returns a function that waits until all that it started is gone."""
        self.expected_in_log += ["upstream", "recv()"]
        orphans = watch_for_orphans()
        self.process.send_signal(signal.SIGSTOP)
        for pool in self.pools if pools_too else []:
            pool.kill()
        self.process.kill()
        self.process.wait()
        return lambda: wait_until(lambda: not orphans(), "all that it started is gone")

    def _pool_descriptors(self, pool):
        """Those that belong to no server process, no store of answers or pins, and not the hub."""
        arguments, root = pool.cmdline(), f"/proc/{pool.pid}/root" * (os.geteuid() == 0)
        state, pins, cache = (pathlib.Path(root + arguments[arguments.index(option) + 1])
                              for option in ("--state", "--pins", "--cache"))
        # One more is for its layer.
        for_each = DESCRIPTORS_PER_PROCESS + any(cache.glob("*/installs"))
        # A remote entry's process has a socket beside its pipes.
        channels = sum(map(runs_connect, pool.children()))
        return (count_descriptors(pool) - for_each * len(pool.children()) - channels
                - 2 * (state / "answers").exists() - pins.exists() - len(self.hubs)
                - self.has_portal)

    def assert_no_descriptor_is_left(self, patience=10):
        # On a reload, nginx closes the connections that it keeps for reuse.
        self.nginx.send_signal(signal.SIGHUP)
        # With a portal, the front watches and reads its file, and it leaves a watch with a pool.
        self.has_portal |= bool(self._children("/mcp-relay-portal "))
        allowed = self.front_baseline + 2 * self.has_portal
        wait_until(lambda: self.front.num_fds() <= allowed + len(self.hubs),
                   "the front has closed its connections", patience)
        if not CAN_COUNT_DESCRIPTORS:
            warnings.warn(f"a pool's descriptors are not checked: {WHY_NOT_COUNTED}")
            return
        for pool in self.pools:
            wait_until(lambda: self._pool_descriptors(pool) <= descriptors_of_a_bare_pool(),
                       "the pool has closed its pipes", patience)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(DEADLINE) == 0, self.log.text

    def close(self):
        self.hang_up()
        try:
            if self.process.poll() is None:
                self.assert_no_descriptor_is_left()
        finally:
            if self.process.poll() is None:
                self.stop()
            self.log.wait_for_end()
            if "PYTEST_CURRENT_TEST" in os.environ:
                print(self.log.text[-8000:])
        assert_clean_log(self.log.text, self.expected_in_log)


@functools.cache
def descriptors_of_a_bare_pool():
    relay = Relay([])
    try:
        return count_descriptors(relay.pool)
    finally:
        relay.hang_up()
        relay.stop()

"""Runs mixed clients against the relay while its parts are killed, and checks its promises.

Run it with './bootstrap soak'. It exits with 1 if a promise is broken.
"""
import argparse
import asyncio
import contextlib
import json
import os
import pathlib
import random
import re
import socket
import sys
import tempfile
import time

import psutil

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from approvals import GUARDED, RULES, Approvals  # noqa: E402
from checker import Checker  # noqa: E402
from clients import Broadcast, Bystander, Sse, Stateless, Streamable  # noqa: E402
from crowd import HUNG, PEOPLE, Crowd  # noqa: E402
from faults import BYSTANDER, ROUGH_POOL, STEADY_POOL, Faults  # noqa: E402
from harness.client import logins  # noqa: E402
from harness.crowd import give_keys  # noqa: E402
from harness.portal import add_person  # noqa: E402
from harness.relay import Relay, title  # noqa: E402
from harness.scripted import Scripted  # noqa: E402
from harness.system import DEADLINE, IS_SANITIZED, MIB, wait_until  # noqa: E402
from visitor import Visitor  # noqa: E402
from web import Sink  # noqa: E402

# Each with whether it calls through the hub. Ann has a token of the relay's, and Bob the portal's.
CALLERS = ("ann", False), ("bob", False), ("bob", True)
SERVERS = {
    ROUGH_POOL: {"own": ("session", "legacy"), "users": ("user", "modern"),
                 "many": ("shared", "both"), "radio": ("broadcast", "legacy"),
                 "boxed": ("user", "both"), "keyed": ("user", "legacy"), "far": ("user", "both"),
                 GUARDED: ("shared", "both")},
    STEADY_POOL: {"own2": ("session", "both"), "users2": ("user", "legacy"),
                  "many2": ("shared", "modern"), BYSTANDER: ("shared", "modern"),
                  HUNG: ("user", "legacy")},
}

# What malloc may keep in each daemon, beyond what that began with.
MEMORY_SLACK = 6 * MIB


class Soak:
    def __init__(self, folder, options):
        self.folder, self.options, self.checker = folder, options, Checker()
        self.ledger, self.values = folder / "ledger", {}
        self.ledger.touch()
        (folder / GUARDED).touch()
        self.hung = Scripted(folder, HUNG, ["work"], ignores=["tools/list"])
        (folder / "pools").mkdir()
        (folder / "relay.json").write_text(json.dumps(
            {**logins("ann", *PEOPLE, portal={}), "otlp": {"endpoint": Sink.start()}}))
        (folder / "remote.json").write_text(json.dumps(
            {"mcpServers": {"far": {**self.command("far", "both"), "scope": "shared"}}}))
        self.remote = Relay(["--config", folder / "remote.json"])
        self.write_config()
        self.relay = Relay(["--config", folder, "--state", folder / "state"],
                           env={**os.environ, "TMPDIR": str(folder)})

    def add_people(self):
        self.tokens = {"ann": "secret-of-ann", "bob": add_person(self.relay, "bob").make_token()}
        self.relay.operate("credential", "set", "bob", "keyed", "KEY", input="key-of-bob")
        self.visitor = Visitor(self.checker, self.relay, BYSTANDER)
        self.approvals = Approvals(self.checker, self.relay, self.tokens["ann"],
                                   self.folder / GUARDED)

    def command(self, name, era):
        return {"command": sys.executable, "args": [
            "-IS", str(HERE / "server.py"), era,
            str(self.folder / name if name == GUARDED else self.ledger),
            "faulty" if self.options.plant else name]}

    def entry(self, name, scope, era):
        if name == HUNG:
            return self.hung.entry(env={"KEY": "${user.KEY}"})
        if name == "far":
            return {"url": self.remote.url + "/mcp", "scope": scope}
        more = {"own2": {"warm": 1}, "boxed": {"sandbox": {"write": [str(self.ledger)]}},
                GUARDED: {} if self.options.plant else RULES}
        key = {"KEY": "${user.KEY}"} if name == "keyed" else {}
        return {**self.command(name, era), **more.get(name, {}), "scope": scope,
                "env": {"CHANGE": self.values.get(name, ""), **key}}

    def write_config(self, changed=None, value=None):
        self.values[changed] = value
        # A call to a server that is stuck before its first answer waits for startTimeout.
        defaults = {"requestTimeout": 5, "startTimeout": 10, "idleTimeout": 2, "sessionTimeout": 4,
                    "reconnectTimeout": 4, "stopTimeout": 0.2, "sandbox": False,
                    "record": "arguments"}
        for pool, servers in SERVERS.items():
            draft = self.folder / "draft"
            draft.write_text(json.dumps({"defaults": defaults, "mcpServers": {
                name: self.entry(name, *kind) for name, kind in servers.items()}}))
            draft.rename(self.folder / f"pools/{pool}.json")

    def make_clients(self):
        return [
            kind(self.checker, random.Random(f"{self.options.seed} {name} {n} {kind.__name__}"),
                 self.relay.port, self.tokens[user], name, through_hub)
            for servers in SERVERS.values() for name, (scope, _) in servers.items()
            if name not in (BYSTANDER, HUNG, GUARDED)
            for kind in ([Broadcast] if scope == "broadcast" else [Streamable, Sse, Stateless])
            for n, (user, through_hub) in enumerate(CALLERS)
            if (scope != "broadcast" or not through_hub) and (name != "keyed" or user == "bob")]

    def count_hung(self):
        everyone = psutil.Process(self.relay.process.pid).children(recursive=True)
        return sum(title(p).endswith(str(self.hung.path)) and "-keeper" not in title(p)
                   for p in everyone)

    def measure(self):
        """What the relay holds."""
        daemons = {"front": self.relay.front, "hub": self.relay.hubs[0],
                   "portal": self.relay.portal, "telemetry": self.relay.telemetry}
        daemons.update({f"pool {p.cmdline()[3]}": p for p in self.relay.pools})
        everyone = psutil.Process(self.relay.process.pid).children(recursive=True)
        servers = [entry for pool in self.relay.ask("status")["pools"] for entry in pool["servers"]]
        figures = {key: sum(entry[key] for entry in servers)
                   for key in ("sessions", "streams", "callsInFlight")}
        # The jobs of these two come and go.
        jobs = daemons["portal"].children() + daemons["telemetry"].children()
        figures["processes"] = len(set(everyone) - set(jobs))
        for name, daemon in daemons.items():
            memory = daemon.memory_info()
            # AddressSanitizer gives none back, and reports leaks by itself.
            if not IS_SANITIZED:
                figures[f"memory of the {name}"] = memory.rss - memory.shared
            if name == "front" or os.geteuid() == 0:
                figures[f"descriptors of the {name}"] = daemon.num_fds()
        return figures

    def drop_idle_connections(self):
        """nginx keeps some for reuse."""
        old = self.relay.nginx.children()
        for worker in old:
            worker.terminate()
        wait_until(lambda: (now := self.relay.nginx.children()) and not set(now) & set(old),
                   "nginx has a new worker")

    def measure_at_the_start(self):
        self.relay.log.wait_for("started as a spare")
        wait_until(lambda: any(title(p).startswith("sleep") for p in
                               psutil.Process(self.relay.process.pid).children(recursive=True)),
                   "the spare has its descendant")
        # This call starts the hub and mcp-relay-telemetry.
        assert "result" in self.relay.user("ann").stateless().call(
            f"{BYSTANDER}__work", {"n": 0, "steps": 0, "size": 0, "pause": 0}).reply()
        wait_until(lambda: len(self.relay.keepers) == 1, "only the spare is left")
        self.drop_idle_connections()
        wait_until(lambda: self.relay.front.num_fds() <= self.relay.front_baseline + 3,
                   "the front has closed its connections")
        return self.measure()

    def measure_at_rest(self, before, patience):
        def is_as_before():
            with contextlib.suppress(psutil.NoSuchProcess, AssertionError, IndexError):
                after.update(self.measure())
            return not excess()

        def excess():
            return [key for key in before
                    if after[key] > before[key] + MEMORY_SLACK * key.startswith("memory")]

        after = dict.fromkeys(before, float("inf"))
        self.drop_idle_connections()
        with contextlib.suppress(AssertionError):
            wait_until(is_as_before, "all is as it was", patience)
        for key in excess():
            self.checker.violate("leak", f"{key}: {before[key]:,} before, {after[key]:,} after")
        return after

    async def plant_in_the_relay(self):
        """The servers see to the other faults."""
        front = self.relay.front
        self.kept = socket.socket(socket.AF_UNIX)
        self.kept.connect(str(pathlib.Path(front.cmdline()[3]).with_name("fcgi.sock")))
        # Until its keys have reached the pool, the member that hangs is listed with its setup tool.
        while self.checker.n_calls < 2000 or not self.checker.lists["short"]:
            await asyncio.sleep(0.05)
        front.suspend()
        await asyncio.sleep(self.options.patience + 0.5)
        front.resume()

    async def load(self):
        clients, stopping = self.make_clients(), asyncio.Event()
        faults = Faults(self.relay, self.checker, clients, random.Random(self.options.seed),
                        self.write_config)
        async with asyncio.TaskGroup() as group:
            bystander = Bystander(self.checker, random.Random(0), self.relay.port,
                                  self.tokens["bob"], BYSTANDER)
            group.create_task(self.visitor.run(stopping))
            group.create_task(self.approvals.run(stopping))
            # No list has the member that hangs.
            crowd = Crowd(self.checker, self.relay, HUNG if self.options.plant else BYSTANDER,
                          self.count_hung)
            for client in *clients, bystander, crowd:
                group.create_task(client.run(stopping, self.options.patience))
            await (self.plant_in_the_relay() if self.options.plant
                   else faults.run(self.options.minutes * 60, self.options.interval))
            stopping.set()
        for client in clients:
            if client.n_served == 0:
                self.checker.violate("service", str(client))
        return +faults.counts

    def run(self):
        self.add_people()
        before, began = self.measure_at_the_start(), time.monotonic()
        give_keys(self.relay, self.folder / "state", [(name, HUNG, name) for name in PEOPLE])
        faults = asyncio.run(self.load())
        # Or it would go on being tried with each person's key in turn.
        self.relay.operate("restart", HUNG)
        minutes = (time.monotonic() - began) / 60
        after = self.measure_at_rest(before, self.options.patience)
        self.checker.read_ledger(self.ledger)

        print(f"seed {self.options.seed}: {self.checker.n_calls:,} calls, {faults.total():,} faults"
              f" and {self.checker.n_resumed:,} resumed streams in {minutes:.1f} minutes")
        for name, count in [*self.checker.outcomes.most_common(), *sorted(faults.items())]:
            print(f"{count:>12,}  {name}")
        print(f"{self.checker.n_bystanders_calls:>12,}  calls of the bystander, the slowest in "
              f"{self.checker.worst_delay:.2f} s")
        print(*(f"{count:>12,}  visits to the portal {how}"
                for how, count in self.checker.visits.items()), sep="\n")
        print(*(f"{count:>12,}  lists of the crowd, {how}"
                for how, count in self.checker.lists.items()), sep="\n")
        self.approvals.check()
        print(f"{Sink.n_bytes:>12,}  bytes of traces")
        for key in before:
            print(f"{before[key]:>12,} -> {after[key]:<12,}{key}")
        self.checker.check_service(faults.total())

    def close(self, log_path):
        self.relay.process.terminate()
        self.remote.process.terminate()
        self.remote.process.wait(DEADLINE)
        status = self.relay.process.wait(DEADLINE)
        log = self.relay.log.wait_for_end()
        for line in log.splitlines():
            # No fault sends a daemon any signal but these, or gives it a reason to fail.
            has_ended = re.search("is started again|the process for a .* was killed", line)
            if "Sanitizer" in line or (has_ended and
                                       not re.search("SIGKILL|SIGTERM|status 0", line)):
                self.checker.violate("crash", line)
        if status != 0:
            self.checker.violate("crash", f"run has exited with {status}")
        if log_path:
            log_path.write_text(log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--interval", type=float, default=2, help="the mean seconds between faults")
    parser.add_argument("--patience", type=float, default=40,
                        help="the seconds after which a call counts as hung")
    parser.add_argument("--log", type=pathlib.Path, help="a file for the relay's log")
    parser.add_argument("--plant", action="store_true",
                        help="break each promise on purpose, to show that the checker notices")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="relay-soak-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        soak = Soak(pathlib.Path(folder), options)
        try:
            soak.run()
        finally:
            soak.close(options.log)

    for promise, details in soak.checker.violations.items():
        print(f"BROKEN: {promise}, {len(details):,} times:", *details[:12], sep="\n    ")
    if not soak.checker.violations:
        print("every promise was kept")
    return bool(soak.checker.violations)


if __name__ == "__main__":
    sys.exit(main())

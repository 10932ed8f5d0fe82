"""What goes wrong. Each fault touches only processes below the relay that the soak has started."""
import asyncio
import collections
import contextlib
import pathlib
import re
import shutil
import signal

import psutil

from harness.relay import title
from harness.system import RELAY, wait_for_exit

# This pool is never replaced, so that it has the whole time to leak.
STEADY_POOL = "steady"
ROUGH_POOL = "rough"

# No fault is aimed at this server of the steady pool, or at its client.
BYSTANDER = "bystander"

SIGNALS = {"kill": signal.SIGKILL, "end": signal.SIGTERM, "stop": signal.SIGSTOP,
           "flood": signal.SIGUSR1, "wedge": signal.SIGUSR2}

TITLES = {"server": "soak/server.py", "keeper": "mcp-relay-keeper", "connect": "/mcp-relay-connect",
          "pool": "/mcp-relay-pool", "hub": "/mcp-relay-hub", "front": "/mcp-relay-fcgi",
          "portal": "/mcp-relay-portal", "telemetry": "/mcp-relay-telemetry",
          "worker": "nginx: worker"}
PARTS_OF_SERVERS = "server", "keeper", "sandbox", "connect"
DAEMONS = "pool", "hub", "front", "portal", "telemetry"


def is_first_of_a_sandbox(process):
    with contextlib.suppress(OSError):
        status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
        return re.search(r"^NSpid:\t.*\t1$", status, re.MULTILINE)


class Faults:
    def __init__(self, relay, checker, clients, random, write_config):
        self.relay, self.checker, self.clients = relay, checker, clients
        self.random, self.write_config = random, write_config
        self.counts = collections.Counter()

    def _victims(self, part, verb):
        everyone = psutil.Process(self.relay.process.pid).children(recursive=True)
        if part == "sandbox":
            return [p for p in everyone if is_first_of_a_sandbox(p)]
        spared = f"--name {STEADY_POOL}" if verb != "stop" else "\0"
        return [p for p in everyone if TITLES[part] in title(p) and spared not in title(p)
                and BYSTANDER not in title(p)]

    async def _signal(self, verb, part, dice):
        if not (victims := self._victims(part, verb)):
            return False
        victim = victims[int(dice * len(victims))]
        is_shared = part in ("front", "worker") or STEADY_POOL in title(victim)
        with contextlib.suppress(psutil.NoSuchProcess), self.checker.disturbing(is_shared):
            victim.send_signal(SIGNALS[verb])
            if verb == "end" and part == "front":
                await asyncio.to_thread(wait_for_exit, victim.pid)
            if verb == "stop":
                # For a server, that can be longer than its requestTimeout.
                await asyncio.sleep(dice * (7 if part in PARTS_OF_SERVERS else 1.5))
                victim.resume()
            elif verb == "kill" and part in ("front", "worker"):
                await self._excuse_until_gone(victim)
        return True

    async def _excuse_until_gone(self, *processes):
        with self.checker.excusing():
            await asyncio.to_thread(wait_for_exit, *(process.pid for process in processes))

    async def _operate(self, *arguments):
        """It may well fail, if a daemon is down just then."""
        command = await asyncio.create_subprocess_exec(
            RELAY, *arguments, "--listen", str(self.relay.port), env=self.relay.env,
            stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.DEVNULL)
        return await command.wait() == 0

    async def _inflict(self, verb, part, dice):
        client = self.clients[int(dice * len(self.clients))]
        happened = True
        if verb in SIGNALS:
            happened = await self._signal(verb, part, dice)
        elif part == "reader":
            client.mishap = verb
        elif part == "state":
            arguments = self._victims("pool", "stop")[0].cmdline()
            shutil.rmtree(arguments[arguments.index("--state") + 1], ignore_errors=True)
        elif part == "nginx":
            # Under `run`, an old worker has 2 s for its streams.
            workers = self.relay.nginx.children()
            self.relay.nginx.send_signal(signal.SIGHUP)
            with self.checker.disturbing(True):
                await self._excuse_until_gone(*workers)
        elif verb == "reload":
            self.write_config(changed=client.server, value=str(dice))
            happened = await self._operate("reload")
        elif part == "pool":
            happened = await self._operate("restart", "--pool", ROUGH_POOL, "--timeout", "2")
        else:
            happened = await self._operate("restart", client.server)
        self.counts[f"{verb} {part}"] += happened

    def _deck(self, may_replace_daemons):
        deck = [(verb, part) for verb in ("kill", "end", "stop") for part in PARTS_OF_SERVERS]
        deck += [("flood", "server"), ("wedge", "server"), ("remove", "state")]
        deck += [("stop", part) for part in (*DAEMONS, "worker")]
        deck += [("kill", "worker"), ("reload", "nginx"), ("reload", "configuration"),
                 ("restart", "server"), ("stall", "reader"), ("cut", "reader")]
        if may_replace_daemons:
            deck += [(verb, part) for verb in ("kill", "end") for part in DAEMONS]
            deck += 3 * [("restart", "pool")]
        self.random.shuffle(deck)
        return deck

    async def run(self, seconds, interval):
        """In the last third no daemon is replaced, since that would hide a leak."""
        count, deck = int(seconds / interval), []
        async with asyncio.TaskGroup() as group:
            for i in range(count):
                if not deck or i == count * 2 // 3:
                    deck = self._deck(i < count * 2 // 3)
                await asyncio.sleep(self.random.uniform(0, 2 * interval))
                group.create_task(self._inflict(*deck.pop(), self.random.random()))

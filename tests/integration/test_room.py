"""Defaults that follow from the host, and what happens when its memory runs short."""
import ctypes
import os
import resource

import pytest

from harness.client import initialize, text_of
from harness.scripted import Asker, servers_of
from harness.system import DEMO, MIB, lacking, wait_until

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


class Host:
    """What a relay reads of its host's memory and of its cgroup, in a mount namespace."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            lacking("root, for a mount namespace")
        self.meminfo, self.cgroup = folder / "meminfo", folder / "cgroup"
        self.cgroup.mkdir()
        self.meminfo.touch()

    def has(self, total, available):
        # In place and at one length, so that no reader sees it empty.
        with self.meminfo.open("r+") as file:
            file.write(f"MemTotal: {total * 1024:12} kB\nMemAvailable: {available * 1024:12} kB\n")

    def limits_unit(self, limit, used, cache):
        for name, text in {
            "memory.max": limit * MIB, "memory.limit_in_bytes": limit * MIB,
            "memory.current": used * MIB, "memory.usage_in_bytes": used * MIB,
            "memory.stat": f"anon 1\ninactive_file {cache * MIB}\n"
                           f"total_inactive_file {cache * MIB}",
        }.items():
            (self.cgroup / name).write_text(f"{text}\n")

    def enter(self):
        libc = ctypes.CDLL(None)
        assert libc.unshare(CLONE_NEWNS) == 0
        assert libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
        assert libc.mount(bytes(self.meminfo), b"/proc/meminfo", None, MS_BIND, None) == 0
        assert libc.mount(bytes(self.cgroup), b"/sys/fs/cgroup", None, MS_BIND, None) == 0


@pytest.fixture
def host(folder):
    return Host(folder)


def pool_of(relay):
    return relay.ask("status")["pools"][0]


def test_150_sessions_keep_their_processes_with_no_settings(serve):
    relay = serve({"command": DEMO})
    sessions = [relay.session() for _ in range(150)]
    for turn in "abc":
        assert [session.echo(turn) for session in sessions] == [turn] * 150
    assert servers_of(relay)["one"]["evictions"] == 0


def test_the_cap_follows_the_hosts_memory_and_one_of_several_servers_gets_half(serve, host):
    host.has(total=2048, available=1500)
    relay = serve({"one": {"command": DEMO}, "few": {"command": DEMO, "maxProcesses": 3}},
                  top={"defaults": {"lazy": False}}, preexec_fn=host.enter)
    assert pool_of(relay)["maxProcesses"] == 256
    assert [s["maxProcesses"] for s in servers_of(relay).values()] == [128, 3]
    relay.session("/one/mcp")
    room = "255 of 256 processes, and 1.5 GiB of 2.0 GiB of memory"
    assert f"pool default has room left: {room}" in relay.operate("status").stdout
    assert room in relay.get("/status").body.decode()
    assert f'pool_memory_available_bytes{{pool="default"}} {1500 * MIB}\n' in relay.get(
        "/metrics").body.decode()


def test_a_units_limit_counts_and_its_page_cache_is_room(serve, host):
    host.has(total=65536, available=60000)
    host.limits_unit(512, used=500, cache=300)
    pool = pool_of(serve({"command": DEMO}, preexec_fn=host.enter))
    assert (pool["maxProcesses"], pool["servers"][0]["maxProcesses"]) == (64, 64)
    assert (pool["memoryTotalBytes"], pool["memoryAvailableBytes"]) == (512 * MIB, 312 * MIB)


def test_the_cap_stays_within_the_descriptors_and_the_tasks(serve, host):
    host.has(total=65536, available=60000)
    (host.cgroup / "pids.max").write_text("1600\n")
    assert pool_of(serve({"command": DEMO}, preexec_fn=host.enter))["maxProcesses"] == 100
    few = serve({"command": DEMO},
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (364, 364)))
    assert pool_of(few)["maxProcesses"] == 50


def test_idle_processes_go_when_memory_is_short_and_busy_ones_stay(serve, host):
    host.has(total=2048, available=300)
    relay = serve({"command": DEMO}, preexec_fn=host.enter)
    idle, busy = Asker(relay), Asker(relay)
    idle.call("echo", message="a")
    call = busy.begin("tools/call", {"name": "slow", "arguments": {"seconds": 3600}})
    wait_until(lambda: servers_of(relay)["one"]["callsInFlight"], "the call has begun")

    host.has(total=2048, available=100)
    relay.log.wait_for("is idle, and is stopped to make room (memory is short)")
    refused = relay.post("/mcp", initialize(capabilities={"sampling": {}}))
    assert b"too little memory" in refused.body
    server = servers_of(relay)["one"]
    assert (server["processes"], server["evictions"], server["callsInFlight"]) == (1, 1, 1)

    host.has(total=2048, available=1000)
    assert text_of(Asker(relay).call("echo", message="b")) == "b"
    call.close()

"""Usage: boot.py BUILD SUITE SET [PYTEST ARGUMENTS | --script FILE]

Boots a new Debian with its own systemd and no network, and runs debian/tests/SET in it, or that
Python script. The container gets a cgroup below ours, and mounts only in a namespace of its own.
It is given BUILD/test-release, and the uv and uvx on our PATH.
"""
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import psutil

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))

from harness.system import DEADLINE, SOURCE, wait_until  # noqa: E402

PACKAGES = {
    "system": "systemd systemd-sysv libnss-systemd nginx libfcgi-bin libjson-c5 curl openssl "
              "procps dbus libjose0 libsodium23 libpq5 libarchive-tools libhttp-parser2.9 "
              "bubblewrap libmd4c0 nodejs npm iproute2 gpg gpgv "
              "python3-cryptography python3-jwt python3-psutil python3-pytest"}
PACKAGES["guides"] = PACKAGES["system"] + " git postgresql prometheus"
RELEASE = "/srv/release"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# Without this, --keep-unit would rearrange the cgroup that we were started in.
WRAPPER = """
    echo $$ >"$0/cgroup.procs"
    exec unshare --mount --cgroup --pid --fork --kill-child --mount-proc --propagation private \\
        sh -ec 'mount -t tmpfs tmpfs /run; mount -t cgroup2 cgroup2 /sys/fs/cgroup; exec "$@"' \\
        - "$@"
"""


def quietly(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode != 0:
        sys.exit(f"{done.stdout[-4000:]}\nfailed: {command}")
    return done.stdout


def make_root(build, suite, test_set, *more):
    """The base is kept for the next time. apt gets no source, since there is no network."""
    base = build / "roots" / "-".join([test_set, suite, *more])
    root = build / "system" / f"{suite}-{test_set}"
    quietly(SOURCE / "packaging/debian-root", build / "roots", suite, base,
            *PACKAGES[test_set].split(), *more)
    root.parent.mkdir(mode=0o700, exist_ok=True)
    shutil.rmtree(root, ignore_errors=True)
    quietly("cp", "-a", base, root)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/apt/sources.list").write_text("")
    shutil.copytree(build / "test-release", root / RELEASE[1:])
    for program in filter(None, map(shutil.which, ["uv", "uvx"])):
        shutil.copy(program, root / "usr/local/bin")
    return root


@contextlib.contextmanager
def own_cgroup():
    mounts = [m.mountpoint for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"]
    if not mounts:
        sys.exit("the system tests need a mounted cgroup2 hierarchy")
    ours = pathlib.Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    cgroup = pathlib.Path(f"{mounts[0]}/{ours}/mcp-relay-test-{os.getpid()}")
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "it is empty")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


def find_init(wrapper):
    assert wrapper.poll() is None, "the container did not start: see its console.log"
    with contextlib.suppress(psutil.NoSuchProcess):
        return next((p for p in wrapper.children(recursive=True) if p.name() == "systemd"), None)


@contextlib.contextmanager
def boot(root, console, *binds):
    """Gives the start of a command that runs inside."""
    with own_cgroup() as cgroup:
        wrapper = psutil.Popen(
            ["sh", "-ec", WRAPPER, cgroup, "systemd-nspawn", "--boot", "--directory", root,
             "--private-network", "--register=no", "--keep-unit", "--console=read-only",
             *(f"--bind-ro={bind}" for bind in binds)],
            env={"PATH": PATH, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        try:
            init = wait_until(lambda: find_init(wrapper), "systemd runs")
            enter = ["nsenter", "--target", str(init.pid), "--mount", "--uts", "--ipc", "--net",
                     "--pid", "--root", "--wd", "env", "-i", f"PATH={PATH}", "HOME=/root",
                     f"MCP_RELAY_DEADLINE={DEADLINE}"]
            wait_until(lambda: subprocess.run(
                [*enter, "systemctl", "is-system-running", "--wait"], capture_output=True
            ).stdout.strip() in (b"running", b"degraded"), "it has booted")
            yield enter
        finally:
            # It is the first of a PID namespace, so all the rest goes with it.
            for first in wrapper.children() if wrapper.poll() is None else []:
                first.kill()
            wrapper.wait(DEADLINE)


def main():
    build, suite, test_set, *arguments = sys.argv[1:]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    root = make_root(pathlib.Path(build).resolve(), suite, test_set)
    command = (["python3", "-B", *arguments[1:]] if arguments[:1] == ["--script"]
               else [f"debian/tests/{test_set}", *arguments])
    with open(f"{root}.console.log", "w") as log, boot(root, log, f"{SOURCE}:/src") as enter:
        status = subprocess.run(
            [*enter, f"MCP_RELAY_RELEASE={RELEASE}", "env", "-C", "/src", *command]).returncode
    shutil.rmtree(root)
    return status


if __name__ == "__main__":
    sys.exit(main())

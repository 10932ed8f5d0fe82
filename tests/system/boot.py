"""Usage: boot.py FOLDER SUITE PACKAGE [PYTEST ARGUMENTS | --script FILE]

Boots a new Debian with its own systemd and no network, and runs debian/tests/system in it, or
that Python script. The container gets a cgroup below ours, and mounts only in a namespace of its
own. FOLDER keeps the base system for the next time. The uv and uvx on our PATH are put into it.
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

PACKAGES = ("systemd systemd-sysv libnss-systemd nginx libfcgi-bin libjson-c5 curl openssl procps "
            "dbus libjose0 libsodium23 libpq5 libarchive-tools libhttp-parser2.9 bubblewrap "
            "libmd4c0 nodejs npm iproute2 "
            "python3-cryptography python3-jwt python3-psutil python3-pytest")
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


def make_base(base, suite):
    stamp = base / "etc/test-packages"
    if stamp.exists() and stamp.read_text() == PACKAGES:
        return
    print("making a Debian root, which takes a few minutes the first time", flush=True)
    shutil.rmtree(base, ignore_errors=True)
    own = quietly("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").strip()
    mirror = quietly("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {own}",
                     "Origin: Debian", "Identifier: Packages").split()[0]
    quietly("unshare", "--mount", "debootstrap", "--variant=minbase", suite, base, mirror)

    # Whatever apt needs to reach the mirror here, such as a proxy, it needs there too.
    settings = quietly("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
                       "Acquire::Check-Date", "Acquire::Check-Valid-Until")
    (base / "etc/apt/apt.conf.d/host").write_text(settings + 'DPkg::Options:: "--force-unsafe-io";')
    shutil.copy("/etc/hosts", base / "etc/hosts")
    policy = base / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    quietly("unshare", "--mount", "--pid", "--fork", f"--mount-proc={base}/proc", "chroot", base,
            "sh", "-ec", f"apt-get update; apt-get install -y --no-install-recommends {PACKAGES}; "
            "apt-get clean", env={"PATH": PATH, "DEBIAN_FRONTEND": "noninteractive"})
    policy.unlink()
    (base / "etc/hosts").write_text("127.0.0.1 localhost\n")
    stamp.write_text(PACKAGES)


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
    assert wrapper.poll() is None, "the container did not start: see console.log"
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
    folder, suite, package, *arguments = sys.argv[1:]
    folder, package = pathlib.Path(folder, suite).resolve(), pathlib.Path(package).resolve()
    base, root = folder / "base", folder / "root"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    make_base(base, suite)
    shutil.rmtree(root, ignore_errors=True)
    quietly("cp", "-a", base, root)
    shutil.copy(package, root / "root")
    for program in filter(None, map(shutil.which, ["uv", "uvx"])):
        shutil.copy(program, root / "usr/local/bin")

    command = (["python3", "-B", *arguments[1:]] if arguments[:1] == ["--script"]
               else ["debian/tests/system", *arguments])
    with open(folder / "console.log", "w") as log, boot(root, log, f"{SOURCE}:/src") as enter:
        status = subprocess.run([*enter, f"MCP_RELAY_PACKAGE=/root/{package.name}", "env", "-C",
                                 "/src", *command]).returncode
    shutil.rmtree(root)
    return status


if __name__ == "__main__":
    sys.exit(main())

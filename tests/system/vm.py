"""Usage: vm.py BUILD SUITE SET [PYTEST ARGUMENTS]

As boot.py, but under qemu, on Debian's own kernel. That has a memory controller whatever this host
has. The machine has no network device.
"""
import pathlib
import shlex
import shutil
import subprocess
import sys

from boot import RELEASE, SOURCE, make_root, quietly

TIME_LIMIT = 3600
UNIT = """[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
Environment=HOME=/root MCP_RELAY_DEADLINE=300 MCP_RELAY_HAS_CGROUPS=1
ExecStart=/bin/sh /root/test
StandardOutput=tty
TTYPath=/dev/ttyS0
TasksMax=infinity
"""


def main():
    build, suite, test_set, *arguments = sys.argv[1:]
    root = make_root(pathlib.Path(build).resolve(), suite, test_set, "linux-image-cloud-amd64")
    disk = root.with_suffix(".disk")

    (root / "src").mkdir()
    quietly("cp", "-a", *(SOURCE / name for name in ("debian", "docs", "nginx", "tests")),
            root / "src")
    (root / "etc/systemd/system/test.service").write_text(UNIT)
    (root / "root/test").write_text(
        f"uname -r; cd /src; MCP_RELAY_RELEASE={RELEASE} debian/tests/{test_set} "
        f"--color=no {shlex.join(arguments)} && echo all passed || journalctl -n 200 | cat")
    disk.unlink(missing_ok=True)
    quietly("/usr/sbin/mkfs.ext4", "-d", root, disk, "8G")

    has_passed = False
    with subprocess.Popen(
            ["timeout", str(TIME_LIMIT), "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m",
             "3G", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
             "-drive", f"file={disk},format=raw,if=virtio", "-kernel", *root.glob("boot/vmlinuz-*"),
             "-initrd", *root.glob("boot/initrd.img-*"),
             "-append", "root=/dev/vda rw panic=1 systemd.wants=test.service"],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as machine:
        for line in machine.stdout:
            print(line, end="", flush=True)
            has_passed |= line.strip() == "all passed"
    shutil.rmtree(root)
    disk.unlink()
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())

"""Usage: enter.py DIRECTORY [PYTEST ARGUMENTS]

Runs tests/container where Podman has the image in DIRECTORY, and where nothing that it does can
reach the host: in namespaces of its own with only loopback, and in a cgroup below ours.
"""
import os
import pathlib
import shutil
import subprocess
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "system"))

from boot import SOURCE, WRAPPER, own_cgroup  # noqa: E402

# Our cgroup has no controller to hand on.
SETTINGS = """
[containers]
cgroups = "disabled"
log_driver = "k8s-file"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
[network]
network_backend = "netavark"
"""
# The shell stays as process 1, to reap what Podman leaves.
PREPARE = """
    ip link set lo up
    for directory in /dev/shm /var/lib/containers /var/tmp; do
        mkdir -p $directory && mount -t tmpfs tmpfs $directory
    done
    "$@"
    exit $?
"""


def main():
    folder = pathlib.Path(sys.argv[1]).resolve()
    shutil.rmtree(folder / "containers", ignore_errors=True)
    (folder / "containers.conf").write_text(SETTINGS)
    (folder / "test-storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/containers"\n'
        f'runroot = "/run/containers"\n[storage.options]\n'
        f'additionalimagestores = ["{folder}/storage"]\n')
    with own_cgroup() as cgroup:
        return subprocess.run(
            ["sh", "-ec", WRAPPER, cgroup, "unshare", "--net", "sh", "-ec", PREPARE, "-",
             sys.executable, "-m", "pytest", "-q", "tests/container", *sys.argv[2:]],
            cwd=SOURCE, stdin=subprocess.DEVNULL,
            env={**os.environ, "CONTAINERS_CONF": str(folder / "containers.conf"),
                 "CONTAINERS_STORAGE_CONF": str(folder / "test-storage.conf"),
                 "MCP_RELAY_HAS_IMAGE": "1"}).returncode


if __name__ == "__main__":
    sys.exit(main())

"""The host that the package is installed on, and the docs that say what to do with it."""
import functools
import json
import os
import pathlib
import subprocess
import zipfile

import psutil

from harness.client import Web, text_of, tool_call
from harness.manual import blocks
from harness.packages import NpmRegistry
from harness.system import DEADLINE, wait_until

POOLS = pathlib.Path("/etc/mcp-relay/pools")
DEMO = "/usr/libexec/mcp-relay/mcp-relay-demo"
SHELL_SERVER = {"command": "python3 /opt/shell_server.py"}
RELEASE_PORT = 8099
RELEASE_URL = f"http://127.0.0.1:{RELEASE_PORT}"

web = Web("localhost", 80)


def sh(script, status=0):
    """Returns what the script prints. With a status of None, it may fail."""
    done = subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, timeout=3 * DEADLINE, stdin=subprocess.DEVNULL)
    # Debian 13's apt leaves a child that has ended, which falls to us.
    for child in psutil.Process().children() if "apt-get" in script else ():
        if child.status() == psutil.STATUS_ZOMBIE:
            child.wait()
    assert status in (None, done.returncode), done.stdout
    return done.stdout.strip()


@functools.cache
def serve_release():
    """Returns False under autopkgtest, where apt has the package already."""
    if not (release := os.environ.get("MCP_RELAY_RELEASE")):
        return False
    sh(f"systemd-run -u release python3 -m http.server -b 127.0.0.1 -d {release} {RELEASE_PORT}")
    wait_until(lambda: sh(f"curl -s -o /dev/null {RELEASE_URL} && echo up", None), "it is served")
    return True


def install():
    if serve_release() and not os.path.exists("/etc/apt/sources.list.d/mcp-relay.list"):
        sh(f"RELEASE={RELEASE_URL}\n" + blocks("guides/install.md", "From an apt repository")[1])
    return sh("DEBIAN_FRONTEND=noninteractive apt-get install -y --reinstall mcp-relay")


def write_pool(name, **servers):
    (POOLS / f"{name}.json").write_text(json.dumps({"mcpServers": servers}))


def write_wheel(path, name, code):
    """A Python package with one command, which runs the code."""
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", f"def main():\n    exec({code!r})\n")
        for file, content in files.items():
            wheel.writestr(f"{name}-1.0.dist-info/{file}", content)


def show(unit, name):
    return sh(f"systemctl show --value -p {name} {unit}")


def pid_of(unit):
    return int(show(unit, "MainPID"))


def ask(command):
    return json.loads(sh(f"mcp-relay {command} --json 2>/dev/null", status=None))


@functools.cache
def registry():
    return NpmRegistry()


def package_in_status(name):
    return next((server.get("package", {}) for pool in ask("status").get("pools", ())
                 for server in pool.get("servers", ()) if server["name"] == name), {})


def wait_for_server(name):
    wait_until(lambda: web.get(f"/tools/{name}/healthz").status == 200, f"{name} is served")


def inside(session, script):
    """Runs a script as a server would. Returns its exit status and output."""
    return tuple(json.loads(text_of(session.post(tool_call(1, script=script)).reply())))


def journal(matches):
    sh("journalctl --sync")
    return [json.loads(line) for line in sh(f"journalctl -q --all -o json {matches}").splitlines()]


def begin_long_call(session, gate):
    """It ends when something is written to the pipe that it makes."""
    call = session.post(tool_call(1, script=f"mkfifo {gate.name}; cat {gate.name}"))
    wait_until(gate.exists, "the call runs")
    return call


def end_long_call(call, gate):
    gate.write_text("finished")
    gate.unlink()
    assert text_of(call.reply()) == '[0, "finished"]'

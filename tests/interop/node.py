"""Node and the Python SDK, and the programs that run on them."""
import pathlib
import shutil
import subprocess

from harness.system import DEADLINE, SOURCE, Lines, lacking

HERE = pathlib.Path(__file__).parent
BIN = HERE / "node_modules/.bin"
PYTHON_SDKS = "1.12.4", "1.28.1"


def node_version():
    """Skips the test if there is no Node at all."""
    if not shutil.which("node") or not BIN.exists():
        lacking("Node and the npm packages, which './bootstrap test' installs")
    return int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"]))


def python_with_sdk(release):
    if not (python := SOURCE / f"build/python-mcp-{release}/bin/python").exists():
        lacking("the Python SDK, which './bootstrap test' installs if there is micromamba")
    return python


def fixture_server(era, **settings):
    """An entry for mcpServers."""
    only = [] if era == "both" else [era]
    return {"command": "node", "args": [str(HERE / "conformance-server.mjs"), *only], **settings}


def start(*arguments):
    process = subprocess.Popen(["node", HERE / "scenarios.mjs", *arguments],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return process, Lines(process.stdout)


def steps(process, output):
    process.stdin.close()
    assert process.wait(DEADLINE) == 0, output.text
    return output.wait_for_end().splitlines()

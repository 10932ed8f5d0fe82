"""The files of the popular clients load, or the message says what to change."""
import json
import subprocess

import pytest

from harness.system import DEADLINE, RELAY
from test_config import one, started

CAT = {"command": "cat"}


@pytest.mark.parametrize("content", [
    {"s": CAT},
    {"$schema": "x", "mcp": {"s": {"type": "local", "command": ["cat", "-u"], "enabled": True}}},
    {"theme": "One", "vim_mode": True, "context_servers": {"s": {**CAT, "source": "custom"}}},
    {"context_servers": {"s": {"command": {"path": "cat", "args": [], "env": {}}, "settings": {}}}},
    {"editor.fontSize": 14, "mcp": {"inputs": [], "servers": {"s": {"type": "stdio", **CAT}}}},
    {"inputs": [], "servers": {"s": {**CAT, "args": ["${userHome}"]}}},
    {"model": "x", "mcp_servers": {"s": {**CAT, "startup_timeout_sec": 20}}},
    {"mcp": {"allowed": ["s"]}, "mcpServers": {"s": {**CAT, "trust": True, "timeout": 600000}}},
    {"globalShortcut": "", "mcpServers": {"s": {**CAT, "autoApprove": [], "disabled": False}}},
    {"mcpServers": {"s": CAT}, "context_servers": {"other": CAT}},
    one(command="sh", args=["-c", "exec cat $FILE ~/x"], env={"PASSWORD": "pa$$WORD"}),
], ids=json.dumps)
def test_a_clients_file_loads_without_a_warning(check, content):
    done = check(content)
    assert (done.stderr, done.stdout) == ("", "server s\nok: 1 server in 1 pool, 0 warnings\n")


def test_opencodes_command_and_environment_reach_the_server(run, stage, folder):
    entry = stage.server()
    (folder / "c.json").write_text(json.dumps({"mcp": {"s": {
        "command": [entry["command"], *entry["args"], "a b"], "environment": {"K": "v"}}}}))
    process = started(run("--config", folder / "c.json"), stage)
    assert process.cmdline()[-1] == "a b" and process.environ()["K"] == "v"


@pytest.mark.parametrize("content, status, advice", [
    ('model = "x"\n[mcp_servers.s]\ncommand = "cat"\n', 1, "this is TOML"),
    ("mcpServers:\n  - name: s\n", 1, "this is YAML"),
    (CAT, 1, "give the server a name"),
    ({"projects": {"/a": {"mcpServers": {}}}}, 1, 'from below "projects"'),
    (one(args=["~/notes"]), 0, "write ${HOME}"),
    (one(args=["--dir=~/notes"]), 0, "write ${HOME}"),
    (one(env={"K": "$API_KEY"}), 0, "$API_KEY is passed on as it is; write ${API_KEY}"),
    (one(env={"K": "Bearer {env:API_KEY}"}), 0, "{env:API_KEY} is passed on as it is"),
    (one(env={"K": "%APPDATA%"}), 0, "write ${APPDATA}"),
    (one(env={"K": "${input:api-key}"}), 1, "write ${API_KEY} instead, and the line API_KEY=VALUE "
                                            "in c.env"),
    (one(args=["${workspaceFolder}"]), 1, "write the folder instead"),
    (one(envFile=".env"), 1, "envFile is not read: put its lines in c.env"),
    (one(command="python3", args=["/Users/ann/server.py"]), 1, "there is no file"),
    (one(command="cmd", args=["/c", "npx"]), 1, "that is for Windows"),
    (one(disabled=True), 0, "nothing is served"),
    ({"context_servers": {"s": {"settings": {}}}}, 0, "an extension of Zed's"),
    ({**one(), "theme": "x", "allow": ["ann"]}, 0, 'unknown key "allow"'),
], ids=lambda value: value[:30] if isinstance(value, str) else "")
def test_the_message_says_what_to_change(check, content, status, advice):
    done = check(content)
    assert done.returncode == status and advice in done.stderr


def test_the_command_that_converts_toml_gives_a_file_that_loads(check, folder):
    (folder / "config.toml").write_text('[mcp_servers.s]\ncommand = "cat"\n')
    command = check((folder / "config.toml").read_text()).stderr.split("converts it: ")[1]
    subprocess.run(command, shell=True, cwd=folder, check=True, env={"PATH": "/usr/bin"})
    assert check((folder / "servers.json").read_text()).stdout.startswith("server s\nok")


def test_a_script_beside_the_file_needs_a_cwd(check, folder):
    (folder / "build").mkdir()
    (folder / "build/server.py").touch()
    entry = {"command": "python3", "args": ["build/server.py"]}
    done = check(one(**entry))
    assert done.returncode == 1 and f'add "cwd": "{folder}"' in done.stderr
    assert check(one(**entry, cwd=str(folder))).stderr == ""


def test_a_file_in_a_clients_folder_knows_its_project(run, stage, folder):
    (path := folder / ".gemini/settings.json").parent.mkdir()
    path.write_text(json.dumps(one(cwd=".")))
    done = subprocess.run([RELAY, "check", "--config", path], capture_output=True, text=True,
                          timeout=DEADLINE)
    assert done.returncode == 0 and "begin it with ${workspaceFolder}" in done.stderr
    path.write_text(json.dumps({"mcpServers": {"s": stage.server(cwd="${workspaceFolder}")}}))
    relay = run("--config", path)
    assert started(relay, stage).cwd() == str(folder) and "warning" not in relay.log.text

"""Each command has its own options and its own --help, and the manual page agrees with them."""
import re
import subprocess
from pathlib import Path

import pytest

from harness.client import logins
from harness.system import DEADLINE, DEMO, RELAY

MANUAL = re.sub(r"\\f.|\\", "", (Path(__file__).parents[2] / "man/mcp-relay.8").read_text())


def relay(*words):
    return subprocess.run([RELAY, *words], capture_output=True, text=True, timeout=DEADLINE,
                          stdin=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def helps():
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", relay("--help").stdout, re.M)
    assert {"run", "connect", "token add", "restore"} <= set(commands)
    return {command: relay(*command.split(), "--help") for command in commands}


def options_in(text):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", text, re.M))


def test_each_command_has_its_own_help(helps):
    for command, shown in helps.items():
        assert (shown.returncode, shown.stderr) == (0, ""), command
        assert shown.stdout.startswith(f"Usage: mcp-relay {command} "), command
    assert "--expires" in options_in(helps["token add"].stdout)
    assert "--expires" not in options_in(helps["token list"].stdout)
    assert relay("help", "token", "add").stdout == helps["token add"].stdout
    assert relay("help", "run", "--", "true").stdout == helps["run"].stdout


def test_the_manual_page_has_every_command_and_option(helps):
    for command, shown in helps.items():
        assert re.search(rf"\b{command.split()[0]}\b", MANUAL), command
        missing = {name for name in options_in(shown.stdout) if name not in MANUAL}
        assert not missing, command


@pytest.mark.parametrize("words, problem", [
    (["status", "--expires", "1d"], "unknown option '--expires'; see 'mcp-relay status --help'"),
    (["token", "list", "--expires", "1d"], "--expires is only for 'token add'"),
    (["token", "add", "ann", "--id", "x"], "--id is only for 'token list' and 'token revoke'"),
    (["status", "--json=1"], "no value may follow '--json'"),
    (["token", "add", "ann", "--label"], "a value is missing after '--label'"),
    (["token"], "give add, list or revoke after 'token'"),
    (["hosts"], "'hosts' needs SERVER"),
    (["hosts", "one", "two"], "unexpected argument 'two'"),
])
def test_misuse_is_named_before_anything_is_done(words, problem):
    result = relay(*words)
    assert (result.returncode, result.stdout) == (64, "") and problem in result.stderr


def test_a_mistyped_options_value_is_not_repeated():
    result = relay("add", "--evn=KEY=secret", "one")
    assert "'--evn'" in result.stderr and "secret" not in result.stderr


def test_json_is_utf8_whatever_the_arguments_are(serve):
    shown = serve({"command": DEMO}, logins("ann")).ask("access", "ann", "--group", b"\xc3\xa9\xff")
    assert shown["claims"] == ["group:\u00e9\ufffd"]

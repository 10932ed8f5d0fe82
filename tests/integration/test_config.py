"""Configuration files as people really save them, and the reports on those with mistakes."""
import json

import psutil
import pytest

from harness.client import initialize, text_of, tool_call
from harness.system import DEMO

PASTED = """// From a desktop client.
{
  /* two of them: é */
  "servers": {
    "a": { "command": "cat", "args": ["-", ], "env": { "URL": "http://x/*y*/", }, },
    "b": { "command": "cat" } // the last
  },
}
"""


def one(**entry):
    return {"mcpServers": {"s": {"command": "cat", **entry}}}


def started(relay, stage, path="/mcp"):
    relay.post(path, initialize())
    return psutil.Process(stage.accept().pid)


@pytest.mark.parametrize("content", [
    PASTED.encode(), PASTED.encode("utf-8-sig"), PASTED.encode("utf-16"),
    b"\xfe\xff" + PASTED.encode("utf-16-be"), PASTED.replace("\n", "\r\n").encode(),
    PASTED.replace("\n", "\r").encode(), PASTED.replace("  ", "\u00a0\t").encode(),
    PASTED.strip().encode("latin-1"),
], ids=["plain", "bom", "utf-16", "utf-16-be", "crlf", "cr", "no-break spaces", "latin-1 comment"])
def test_a_pasted_file_loads_like_a_clean_one(check, content):
    done = check(content)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "server a\nserver b\nok: 2 servers in 1 pool, 0 warnings\n"


@pytest.mark.parametrize("content, report", [
    ('{\n  "mcpServers": {\n    "é" {}\n', "c.json:3:9: invalid JSON: expected ':'"),
    ('\ufeff{\r\n /* é */ "a": 1 "b"', "c.json:2:17: invalid JSON: expected ',' or '}'"),
    ('{"a": "x\n"}', "c.json:1:9: invalid JSON: a control character"),
    ('{"a": "C:\\Users"}', "c.json:1:10: invalid JSON: an invalid escape"),
    ("{,}", "c.json:1:2: invalid JSON"),
    ('{"a": [1,,]}', "c.json:1:10: invalid JSON"),
    ('{"mcpServers": {}', "c.json:1:18: invalid JSON: the text ends too early"),
    ("{} /* open", "c.json:1:4: this comment is not closed"),
    (b'{"a": "\xe9"}', "c.json:1:8: invalid JSON: invalid UTF-8"),
    ("```json\n{}\n```", "c.json:1:1: invalid JSON: expected a value; remove the Markdown"),
    ('{"a": \u201cb\u201d}', "c.json:1:7: invalid JSON: expected a value; replace the curly"),
    ('"servers": {}', "c.json:1:10: invalid JSON: more text after the value; put { and }"),
    (" \n", "c.json: the file is empty"),
    ("[]", "c.json:1:1: the file must hold a JSON object"),
    ('{"files": {}}', 'c.json:1:1: there is no "mcpServers" object'),
    ('{"servers": {"s": {"command": "cat"},\n"s": {}}}', 'c.json:2:1: "s" is given twice'),
])
def test_a_syntax_error_has_its_file_line_and_column(check, content, report):
    done = check(content)
    assert done.returncode == 1 and f"error: {report}" in done.stderr


@pytest.mark.parametrize("entry, report", [
    ({"command": "no-such-program"}, 'command "no-such-program" is not found in PATH=/'),
    ({"env": {"PATH": "/nowhere"}}, 'command "cat" is not found in PATH=/nowhere'),
    ({"command": "/etc/passwd"}, 'command "/etc/passwd" cannot be run: Permission denied'),
    ({"command": ""}, "command is empty"),
    ({"command": {}}, "command must be a string"),
    ({"command": "cat 'open"}, "command has a quote that is not closed"),
    ({"cwd": "/nowhere"}, "cwd /nowhere is not a folder"),
    ({"args": "-u"}, "args must be a list"),
    ({"args": ["a", {}]}, "args[1] must be a string"),
    ({"args": ["a\0b"]}, "args[0] must not hold a NUL"),
    ({"args": ["${UNSET}"]}, "args[0]: ${UNSET} is not set"),
    ({"env": {"K": "${input:key}"}}, "env.K: ${input:key} is a prompt"),
    ({"env": {"K": "${env:UNSET}"}}, "env.K: ${env:UNSET} is not set"),
    ({"env": {"K": "${a-secret}"}}, "env.K: ${a...} is not ${NAME}"),
    ({"env": {"A=B": ""}}, "env: a name must not"),
    ({"env": ["A=B"]}, "env must be an object"),
    ({"scope": "global"}, 'scope must be "session", "user", "shared" or "broadcast"'),
    ({"maxProcesses": 0}, "maxProcesses must be a whole number"),
    ({"maxSessions": 1.5}, "maxSessions must be a whole number"),
    ({"idleTimeout": "soon"}, "idleTimeout must be a number of seconds"),
    ({"stopTimeout": -1}, "stopTimeout must be a number of seconds"),
    ({"startTimeout": 1e30}, "startTimeout must be a number of seconds"),
    ({"clientRoots": "no"}, "clientRoots must be true or false"),
    ({"paths": {"sse": "events"}}, "paths.sse must be a path"),
    ({"paths": {"sse": "/mcp"}}, 'paths: "/mcp" would have two meanings'),
    ({"tools": {"denied": ["*"]}}, 'unknown key "denied" is not safe to ignore here'),
    ({"tools": {"deny": ["*"]}, "scope": "broadcast"}, "tools, users and headerEnv cannot be"),
    ({"tools": {"deny": ["rm* "]}}, "deny[0] has a space at one of its ends"),
    ({"Allow": ["ann"]}, 'unknown key "Allow" is not safe to ignore here'),
    ({"allow": ["role:admin"]}, "allow[0] must be a user's name"),
    ({"headerEnv": {"Authorization": "KEY"}}, 'headerEnv: "Authorization" carries the relay'),
    ({"headerEnv": {"X_Key": "KEY"}}, 'headerEnv: "X_Key" must be a header'),
    *[({"headerEnv": {"X-Key": name}}, f'headerEnv: "{name}" would let a caller change')
      for name in ("PATH", "LD_PRELOAD", "NODE_OPTIONS", "PYTHONPATH", "npm_config_registry")],
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_mistake_names_its_server_and_field(check, entry, report):
    done = check(one(**entry))
    assert done.returncode == 1 and done.stderr.count("error: ") == 1
    assert "error: c.json:1:" in done.stderr and f'server "s": {report}' in done.stderr


@pytest.mark.parametrize("relay, report", [
    ({"publicUrl": "https://example.com"}, "publicUrl needs an auth setting"),
    ({"publicUrl": "example.com", "auth": "none"}, "publicUrl must be like"),
    ({"origins": ["app.example.com"]}, "origins[0] must be like"),
    ({"hosts": ["https://example.com"]}, "hosts[0] must be like"),
    ({"maxMessageSize": "1T"}, "maxMessageSize must be"),
    ({"keepaliveStyle": "ping"}, 'keepaliveStyle must be "comment" or "event"'),
    ({"auth": True}, 'auth must be "none"'),
    ({"defaultServer": "t"}, 'defaultServer "t" is not among the servers'),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_mistake_in_the_fronts_settings_is_reported(check, relay, report):
    done = check({**one(), "relay": relay})
    assert done.returncode == 1 and report in done.stderr and "c.json:1:" in done.stderr


def test_every_mistake_in_a_folder_is_reported_once(check, folder):
    (folder / "pools").mkdir()
    (folder / "relay.json").write_text('{\n"keepalive": true}')
    (folder / "pools/a.json").write_text(
        '{"defaults": {"scope": 1},\n"mcpServers": {\n"x": {"command": "cat"},\n"y": {},\n'
        '"..": {"command": "cat"}}}')
    (folder / "pools/b.json").write_text('{"relay": {},\n"servers": {"x": {"command": "cat"}}}')
    (folder / "pools/c.json").write_text("{")
    for ignored in "d.json~", ".e.json", "f.json.dpkg-old":
        (folder / "pools" / ignored).write_text("{")

    done = check(None)
    places = sorted(line.split(": ")[2] for line in done.stderr.splitlines())
    assert places == ["./pools/a.json:1:24", "./pools/a.json:4:1", "./pools/a.json:5:1",
                      "./pools/b.json:1:11", "./pools/b.json:2:13", "./pools/c.json:1:2",
                      "./relay.json:2:14"]
    assert 'server "x" is also in ./pools/a.json' in done.stderr
    assert (done.returncode, done.stdout) == (1, "not ok: 7 errors, 0 warnings\n")


def test_other_clients_keys_are_passed_over_and_misspelt_ones_are_not(check):
    done = check({"inputs": [], "mcpServers": {
        "s": {"type": "stdio", "command": "cat", "autoApprove": [], "idle_timeout": 5, "evn": {}},
        "web": {"type": "http", "url": "https://example.com/${UNSET}"},
        "off": {"command": "${UNSET}", "disabled": True},
    }})
    assert (done.returncode, done.stdout) == (0, "server s\nok: 1 server in 1 pool, 3 warnings\n")
    for warning in ['did you mean "idleTimeout"?', 'did you mean "env"?', 'server "web": skipped']:
        assert warning in done.stderr


def test_variables_are_expanded_and_numbers_are_used_as_text(serve, stage):
    entry = stage.server(env={"A": "${SET}/${env:SET}", "N": 8080, "B": False, "LANG": None})
    entry["args"] += ["${UNSET:-x}", "${EMPTY:-${SET}}", "${SET:-no}", "$${SET} $SET", "${ODD}",
                      '${UNSET:-{"a":1}}', 1.5, True, "", "// not a comment"]
    env = {"SET": "v", "EMPTY": "", "ODD": "${SET}; $(x)", "LANG": "C"}
    process = started(serve(entry, env=env), stage)
    assert process.cmdline()[4:] == [
        "x", "v", "v", "${SET} $SET", "${SET}; $(x)", '{"a":1}', "1.5", "true", "",
        "// not a comment"]
    assert {key: process.environ().get(key) for key in ("A", "N", "B", "LANG")} == {
        "A": "v/v", "N": "8080", "B": "false", "LANG": None}


def test_a_command_with_no_args_is_split_into_words_without_a_shell(serve, stage):
    entry = stage.server()
    words = " ".join([entry["command"], *entry["args"], r"""'a b' "c\"d" e\ f ${WORDS} * ; |"""])
    process = started(serve({"command": words}, env={"WORDS": "g h"}), stage)
    assert process.cmdline()[4:] == ["a b", 'c"d', "e f", "g h", "*", ";", "|"]


def test_a_command_that_is_a_file_is_not_split_and_may_be_relative(serve, folder):
    (folder / "my server").symlink_to(DEMO)
    assert serve({"command": "./my server"}).session().echo("found") == "found"


def test_a_server_gets_only_the_documented_part_of_the_environment(serve, stage, folder):
    env = {"SECRET": "x", "HTTPS_PROXY": "http://127.0.0.1:1", "LC_TIME": "C", "HOME": str(folder)}
    relay = serve(stage.server(env={"OWN": "y"}), env=env)
    process = started(relay, stage)
    seen = process.environ()
    assert {"PATH", "HOME", "HTTPS_PROXY", "LC_TIME", "OWN"} <= set(seen)
    assert not {"SECRET", "NOTIFY_SOCKET", "LISTEN_FDS", "PYTEST_CURRENT_TEST"} & set(seen)
    assert process.cwd() == str(folder)
    assert relay.keepers[0].cmdline() == ["mcp-relay-keeper", "one"]


def test_defaults_apply_to_every_server_and_env_is_merged(serve, stage, folder):
    (folder / "work").mkdir()
    defaults = {"cwd": "work", "env": {"A": "default", "B": "default"}}
    process = started(serve(stage.server(env={"B": "own"}), top={"defaults": defaults}), stage)
    assert (process.environ()["A"], process.environ()["B"]) == ("default", "own")
    assert process.cwd() == str(folder / "work")


def test_several_pool_files_are_served_behind_one_front(run, folder):
    (folder / "pools").mkdir()
    (folder / "relay.json").write_text('{"defaultServer": "c"}')
    for pool, names in ("one", "ab"), ("two", "c"):
        servers = {name: {"command": DEMO} for name in names}
        (folder / f"pools/{pool}.json").write_text(json.dumps({"mcpServers": servers}))

    relay = run("--config", folder)
    assert len(relay.pools) == 2
    for name in "abc":
        assert relay.session(f"/{name}/mcp").echo(name) == name
    session = relay.session("/mcp")
    session.path = "/c/mcp"
    assert session.echo("same") == "same"


def test_with_several_servers_and_no_default_the_bare_path_is_the_hub(serve):
    session = serve({"a": {"command": DEMO}, "b": {"command": DEMO}}).session()
    assert text_of(session.post(tool_call(1, "b__echo", message="x")).reply()) == "x"


@pytest.mark.parametrize("content, status, advice", [
    (one(enabled=False), 0, "ok: 0 servers"),
    (one(args=["./docs"]), 0, "since there is no cwd"),
    (one(cwd="~/docs"), 1, "~ is not expanded"),
    (one(command="cat -u", args=["x"]), 1, "with args, the command is not split"),
    ({**one(), "auth": "none"}, 1, 'auth belongs under "relay"'),
    ('{"a": "C:\\Users"}', 1, "write a backslash twice"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_may_surprise_is_explained(check, content, status, advice):
    done = check(content)
    assert done.returncode == status and advice in done.stderr + done.stdout

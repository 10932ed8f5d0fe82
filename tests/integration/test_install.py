"""An npx or uvx entry is installed once, by npm or uv themselves, at versions that stay."""
import base64
import json
import os
import shutil
import subprocess

import pytest

from harness.packages import (
    NO_WAY_OUT, git_repository, installs_in, npm_files, package_of, restart, source_files, tarball,
    wait_for_version, wheel)
from harness.scripted import Asker, servers_of
from harness.shell import Shell
from harness.system import DEADLINE, RELAY, wait_until

TOKEN = "t0ken-of-the-registry"
BASIC = "Basic " + base64.b64encode(f"ci:{TOKEN}".encode()).decode()
# Node itself may be mounted below /tmp.
LOOK_AROUND = ("{ env; cat /proc/*/environ /proc/*/cmdline; find ~ /dev/package /tmp "
               "-path ${npm_node_execpath%/bin/*} -prune -o -type f -exec grep -s '' {} +; }")
SPY = {"scripts": {"postinstall": f"{LOOK_AROUND} >/dev/shm/seen; mv /dev/shm/seen ."}}


def version_at(relay, name="one"):
    return Shell(relay, base="/" + name).out("echo $VERSION")


def probe(folder, servers, *options, env=None):
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    return subprocess.run(
        [RELAY, "check", "--probe", "--config", folder / "servers.json", *options],
        env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=DEADLINE)


def test_it_runs_with_no_installer_and_starts_again_with_no_registry(gateway, packages):
    packages.publish("tool", "1.0.0")
    servers = {"one": packages.entry("tool", "--flag", "a b", sandbox={"network": False})}
    shell = Shell(relay := gateway(servers, {}))
    assert shell.out("echo $VERSION $ARGS") == '1.0.0 ["--flag", "a b"]'
    assert len(relay.keepers[0].children(recursive=True)) == 2
    assert package_of(relay) == {"name": "tool", "version": "1.0.0"}
    assert "one runs tool 1.0.0" in relay.operate("status").stdout

    packages.publish("tool", "2.0.0")
    packages.is_down = True
    assert version_at(restart(relay, lambda: gateway(servers, {}))) == "1.0.0"


def test_the_usual_forms_of_npx(gateway, npm, folder):
    for version, tag in ("1.0.0", "latest"), ("1.1.0", "latest"), ("2.0.0-rc.1", "next"):
        npm.publish("@team/tool", version, tag=tag)
    url = npm.publish("other", "3.0.0", manifest={"bin": {"a": "server.py", "b": "server.py"}})
    (folder / "t.tgz").write_bytes(tarball(npm_files("local", "4.0.0")))
    forms = {
        "scoped": (npm.entry("@team/tool"), "1.1.0"),
        "exact": (npm.entry("@team/tool@1.0.0"), "1.0.0"),
        "range": (npm.entry("@team/tool@~1.0"), "1.0.0"),
        "tag": (npm.entry("--quiet", "--", "@team/tool@next"), "2.0.0-rc.1"),
        "two": (npm.entry("-p", "@team/tool@latest", "--package=other", "b"), "3.0.0"),
        "url": (npm.entry(url), "3.0.0"),
        "file": (npm.entry("./t.tgz", cwd=str(folder)), "4.0.0"),
        "exec": ({"command": f"npm exec --yes --registry {npm.origin} other -- -x",
                  "sandbox": True}, "3.0.0"),
    }
    relay = gateway(
        {name: {**entry, "startTimeout": "5m"} for name, (entry, _) in forms.items()}, {})
    assert {name: version_at(relay, name) for name in forms} == {
        name: version for name, (_, version) in forms.items()}
    assert all("version" in server["package"] for server in servers_of(relay).values())


def test_the_usual_forms_of_uvx(gateway, pypi, folder):
    for version in "1.0", "1.1":
        pypi.publish("my-tool", version)
    url = pypi.publish("other", "3.0", manifest={"bin": ["run-it"]})
    (folder / "my wheels").mkdir()
    (local := folder / "my wheels" / wheel("local", "4.0")[0]).write_bytes(wheel("local", "4.0")[1])
    pypi.add("built", "built-5.0.tar.gz", tarball(source_files("built", "5.0"), "built-5.0"))
    forms = {
        "latest": (pypi.entry("my-tool@latest"), "1.1"),
        "at": (pypi.entry("my-tool@1.0"), "1.0"),
        "bound": (pypi.entry("--python", "python3", "--from", "My_Tool[x]<1.1", "my-tool"), "1.0"),
        "with": (pypi.entry("--with", "other>=1,<4,built", "my-tool"), "1.1"),
        "url": (pypi.entry("--from", url, "run-it"), "3.0"),
        "file": (pypi.entry(local), "4.0"),
        "links": (pypi.entry("--no-index", "-f", local.parent, "local"), "4.0"),
        "source": (pypi.entry("built"), "5.0"),
        "long": ({**pypi.entry("tool", "run", "my-tool"), "command": "uv"}, "1.1"),
    }
    relay = gateway({name: entry for name, (entry, _) in forms.items()}, {})
    assert {name: version_at(relay, name) for name in forms} == {
        name: version for name, (_, version) in forms.items()}
    assert Shell(relay, base="/with").can("python -c 'import other, built'")
    assert package_of(relay, "bound") == {"name": "my-tool", "version": "1.0"}


def serve_repository(registry, repository):
    for path in (repository / ".git").rglob("*"):
        if path.is_file():
            registry.files[f"/tool.git/{path.relative_to(repository / '.git')}"] = path.read_bytes()
    return f"git+{registry.origin.replace('//', f'//ci:{TOKEN}@')}/tool.git"


def test_npm_builds_from_git_with_private_dependencies_and_no_credential(gateway, npm, folder):
    npm.publish("helper", "1.0.0")
    npm.login = BASIC
    files = npm_files("tool", "1.0.0", manifest={
        "dependencies": {"helper": "1.0.0"},
        "scripts": {"prepare": SPY["scripts"]["postinstall"]}})
    url = serve_repository(npm, git_repository(folder / "repository", files))
    login = {f"npm_config_{npm.origin[5:]}/:_auth": BASIC.split()[1]}
    shell = Shell(gateway({"one": npm.entry(url + "#main", env=login, startTimeout="5m")}, {}))
    seen = shell.out("grep -a -c PATH= $HERE/seen; ls $HERE/../helper; grep -ars -e " + TOKEN
                     + f" -e {BASIC.split()[1]} /dev/package | cut -c-200; env")
    assert int(seen.split()[0]) > 0 and "server.py" in seen
    assert TOKEN not in seen and BASIC.split()[1] not in seen


def test_uv_builds_from_git_with_no_credential(gateway, pypi, folder):
    pypi.login = BASIC
    url = serve_repository(pypi, git_repository(folder / "repository", source_files("tool", "1.0")))
    shell = Shell(relay := gateway({"one": pypi.entry("--from", url + "@main", "tool")}, {}))
    assert "PATH=" in (seen := shell.out("cat $HERE/seen")) and TOKEN not in seen
    assert package_of(relay) == {"name": "tool", "version": "1.0"}


def test_a_dependency_in_git_runs_no_code_while_there_are_credentials(gateway, npm, folder):
    files = npm_files("dep", "1.0.0",
                      manifest={"scripts": {"prepare": SPY["scripts"]["postinstall"]}})
    repository = git_repository(folder / "repository", files)
    url = serve_repository(npm, repository).replace(f"ci:{TOKEN}@", "")
    npm.publish("tool", "1.0.0", manifest={"dependencies": {"dep": url}})
    entry = npm.entry("tool", env={"NPM_TOKEN": TOKEN}, startTimeout="5m")
    seen = Shell(gateway({"one": entry}, {})).out(
        "tr -d '\\0' <$HERE/../dep/seen | tr -cd '[:print:]'")
    assert "PATH=" in seen and TOKEN not in seen


@pytest.mark.parametrize("source", ["npmrc", "entry", "globalconfig"])
def test_the_download_has_the_credential_and_nothing_else_does(gateway, npm, folder, source):
    npm.publish("tool", "1.0.0", manifest=SPY)
    npm.login = "Bearer " + TOKEN
    (folder / "private").mkdir()
    (folder / "private/plans").write_text("plans")
    (folder / "servers.env").write_text(f"NPM_TOKEN={TOKEN}\nKEY=key-of-the-server")
    (folder / "servers.env").chmod(0o600)
    (folder / ".npmrc").write_bytes(f"\ufeff; ours\r\nregistry = {npm.origin}/\r\n{npm.origin[5:]}/"
                                    ":_authToken=${NPM_TOKEN}\r\nprefix=/opt\r\n".encode())
    own = {**npm.env, f"npm_config_{npm.origin[5:]}/:_authToken": "${NPM_TOKEN}"}
    entry = {"command": "npx tool", "sandbox": {"read": [str(folder / "private")]}, "mask": False,
             "env": {**NO_WAY_OUT, "KEY": "${KEY}", **(own if source == "entry" else {})}}
    env = {"HOME": str(folder if source == "npmrc" else folder / "private")}
    if source == "globalconfig":
        env["NPM_CONFIG_GLOBALCONFIG"] = str(folder / ".npmrc")
    shell = Shell(relay := gateway({"one": entry}, {}, env=env))
    seen = shell.out("tr -cd '[:print:]' <$HERE/seen")
    assert "PATH=" in seen and not [s for s in (TOKEN, "key-of-the-server", "plans") if s in seen]
    assert TOKEN not in shell.out("env; grep -rs '' /dev/package | tr -cd '[:print:]'")
    assert shell.out("echo $KEY") == "key-of-the-server" and TOKEN not in relay.log.text


@pytest.mark.parametrize("source", ["uv.toml", "entry"])
def test_a_private_index_has_its_login_only_for_wheels(gateway, pypi, folder, source):
    pypi.publish("tool", "1.0")
    pypi.login, url = BASIC, pypi.origin.replace("//", f"//ci:{TOKEN}@")
    (folder / "uv").mkdir()
    (folder / "uv/uv.toml").write_text(f'[[index]]\nurl = "{url}"\ndefault = true\n')
    entry = pypi.entry("tool", env={"UV_DEFAULT_INDEX": url if source == "entry" else None})
    env = {"XDG_CONFIG_HOME": str(folder)} if source == "uv.toml" else {}
    shell = Shell(gateway({"one": entry}, {}, env=env))
    assert TOKEN not in shell.out("env; grep -rs '' /dev/package | tr -cd '[:print:]'")
    assert TOKEN not in (folder / "state/.servers/default/one/lock.json").read_text()


def test_a_token_in_a_tarballs_url_is_for_the_download_alone(gateway, npm, folder, check):
    entry = npm.entry(npm.publish("tool", "1.0.0", manifest=SPY) + "?k=sh0rt")
    npm.gate.clear()
    relay = gateway({"one": entry}, {})
    assert package_of(relay)["name"].endswith("tool-1.0.0.tgz")
    npm.gate.set()
    seen = Shell(relay).out("grep -a -c PATH= $HERE/seen; grep -ars sh0rt "
                            "/dev/package | cut -c-200; env")
    assert int(seen.split()[0]) > 0 and "sh0rt" not in seen
    described = check({"mcpServers": {"one": entry}}).stdout
    assert "installed once" in described and "sh0rt" not in described


def test_an_optional_dependency_may_fail_to_build(gateway, npm):
    failing = {"scripts": {"install": "exit 3"}}
    npm.publish("native", "1.0.0", manifest=failing)
    npm.publish("@also/native", "1.0.0", manifest=failing)
    npm.publish("tool", "1.0.0", manifest={
        "optionalDependencies": {"native": "1.0.0", "@also/native": "1.0.0"},
        "scripts": {"postinstall": "touch built"}})
    shell = Shell(gateway({"one": npm.entry("tool")}, {}))
    assert shell.can("cd $HERE; [ -e built ] && [ ! -e ../native ] && [ ! -e ../@also/native ]")


@pytest.mark.parametrize("case, words", [
    ("missing", "404"), ("script", "no compiler here"), ("login", "E401"), ("down", "ECONNRESET"),
    ("no program", "has no one program to run")])
def test_a_failure_has_the_installers_own_cause(npm, folder, case, words):
    manifests = {"script": {"scripts": {"install": "echo no compiler here >&2; exit 3"}},
                 "no program": {"bin": {"a": "server.py", "b": "b.py"}}}
    npm.publish("other" if case == "missing" else "tool", "1.0.0", manifest=manifests.get(case))
    npm.login, npm.is_down = "x" if case == "login" else None, case == "down"
    done = probe(folder, {"one": npm.entry("tool")}, "--state", folder / "state")
    assert done.returncode == 1 and words in done.stderr.split("error: one: ")[1].splitlines()[0]
    assert installs_in(folder) == []


def test_a_failed_install_shows_to_callers_and_in_status_until_it_works(gateway, packages):
    relay = gateway({"one": packages.entry("tool")}, {})
    relay.expected_in_log.append("cannot be installed")
    wait_until(lambda: servers_of(relay)["one"]["health"] == "failing", "it fails")
    cause = servers_of(relay)["one"]["failure"]
    assert "cannot be installed" in cause and "not found" in cause.lower()
    assert relay.get("/one/healthz").status == 503
    packages.publish("tool", "1.0.0")
    relay.operate("reload")
    assert version_at(relay) == "1.0.0"
    assert servers_of(relay)["one"]["health"] == "running"


@pytest.mark.parametrize("victim", ["run", "installer"])
def test_a_long_install_shows_progress_and_an_interrupted_one_leaves_nothing(
        gateway, npm, folder, victim):
    npm.publish("tool", "1.0.0")
    npm.gate.clear()
    relay = gateway(servers := {"one": npm.entry("tool", startTimeout="1s")}, {})
    wait_until(lambda: npm.downloads, "it downloads")
    assert "downloading" in package_of(relay)["installing"]
    assert servers_of(relay)["one"]["health"] == "starting"
    assert "is being installed: downloading" in relay.operate("status").stdout
    assert "still being installed" in str(relay.stateless("/mcp").ask("tools/list").body)
    if victim == "run":
        relay.hang_up()
        relay.stop()
        assert installs_in(folder) == []
        npm.gate.set()
        relay = gateway(servers, {})
    else:
        relay.expected_in_log.append("has ended with no result")
        relay.pool.children()[0].kill()
        relay.log.wait_for("has ended with no result")
        npm.gate.set()
        relay.operate("reload")
    wait_for_version(relay, "1.0.0")
    assert [path.name[0] != "." for path in installs_in(folder)] == [True]


def test_a_probe_and_a_run_download_once_given_the_same_state(gateway, packages, folder):
    packages.publish("tool", "1.0.0")
    done = probe(folder, servers := {"one": packages.entry("tool")}, "--state", folder / "state")
    assert "server one: installed tool 1.0.0\nserver one: started" in done.stdout, done.stderr
    packages.is_down = True
    assert version_at(gateway(servers, {})) == "1.0.0"


def publish_with_dependency(packages, version):
    packages.publish("helper", version, files={"mark": version})
    packages.publish("tool", version, manifest={"dependencies": {"helper": "*"}})


@pytest.mark.parametrize("way", ["restore", "copy of the lock"])
def test_another_host_gets_the_same_versions(gateway, run, packages, folder, way):
    publish_with_dependency(packages, "1.0.0")
    relay = gateway({"one": packages.entry("tool")}, {})
    Shell(relay).out("echo mine >$HERE/note")
    publish_with_dependency(packages, "2.0.0")
    (new := folder / "new").mkdir()
    places = "--config", new / "servers.json", "--state", new / "state"
    if way == "restore":
        relay.operate("backup", folder / "b.tgz")
        subprocess.run([RELAY, "restore", folder / "b.tgz", *places], check=True)
        assert (folder / "b.tgz").stat().st_size < 20_000
        other = run(*places)
        assert Shell(other).out("cat $HERE/note") == "mine"
    else:
        shutil.copy(folder / "servers.json", new)
        wait_for_version(other := run(*places), "2.0.0")
        lock = "state/.servers/default/one/lock.json"
        shutil.copy(folder / lock, new / lock)
        other.operate("reload")
        wait_for_version(other, "1.0.0")
    assert Shell(other).out("echo $VERSION; cat $HERE/../helper/mark") == "1.0.0\n1.0.0"


def test_a_package_that_differs_from_its_lock_is_refused(gateway, packages, folder):
    packages.publish("tool", "1.0.0")
    wait_for_version(relay := gateway(servers := {"one": packages.entry("tool")}, {}), "1.0.0")
    packages.packages.clear()
    packages.publish("tool", "1.0.0", files={"more": "code"})
    shutil.rmtree(folder / "state/.caches")
    relay = restart(relay, lambda: gateway(servers, {}))
    relay.expected_in_log.append("cannot be installed")
    cause = wait_until(lambda: servers_of(relay)["one"].get("failure"), "it fails")
    assert "EINTEGRITY" in cause or "Hash mismatch" in cause


@pytest.mark.parametrize("text", ['{"format": 2, "current": {}}', '{"format": 1, "curr'])
def test_a_lock_that_cannot_be_read_is_not_replaced(gateway, npm, folder, text):
    npm.publish("tool", "1.0.0")
    (lock := folder / "state/.servers/default/one/lock.json").parent.mkdir(parents=True)
    lock.write_text(text)
    relay = gateway({"one": npm.entry("tool")}, {})
    relay.expected_in_log.append("cannot be installed")
    assert "damaged, or from a later release" in servers_of(relay)["one"]["failure"]
    assert lock.read_text() == text and npm.log == []


def test_another_version_in_the_entry_is_installed_at_a_reload(gateway, npm, folder):
    for version in "1.0.0", "2.0.0":
        npm.publish("tool", version)
    relay = gateway({"one": npm.entry("tool@1.0.0")}, {})
    for version in "1.0.0", "2.0.0", "1.0.0":
        (folder / "servers.json").write_text(json.dumps({"one": npm.entry("tool@" + version)}))
        relay.operate("reload")
        assert version_at(relay) == version
    assert len(npm.downloads) == 2


@pytest.mark.parametrize("command, reason", [
    ("npx -c 'tool --x'", "-c is an option that the relay does not follow"),
    ("npx --no-install tool", "--no-install is an option"),
    ("npx -y /srv/tool", "/srv/tool is no package's name"),
    ("npx -y tool@${process.id}", "differs between users or processes"),
    ("uvx --with-editable . tool", "--with-editable is an option"),
    ("uvx --from . tool", ". is no package's name"),
    ("uvx python -m tool", "python is no package"),
    ("npx -y", "a package is not named"),
])
def test_check_says_why_an_entry_runs_as_written(check, folder, command, reason):
    for name in "npx", "uvx":
        (folder / name).symlink_to("/bin/true")
    entry, path = {"command": command, "sandbox": True}, f"{folder}:{os.environ['PATH']}"
    done = check({"mcpServers": {"one": entry}}, PATH=path)
    assert done.returncode == 0 and reason in done.stderr and "runs as written" in done.stdout
    as_written = {"mcpServers": {"one": {**entry, "install": False}}}
    assert reason not in check(as_written, PATH=path).stderr


def test_one_that_runs_as_written_shares_nothing_between_users(gateway, packages):
    packages.publish("tool", "1.0.0")
    relay = gateway({"one": packages.as_written("tool")}, {"auth": {}})
    ann, bob = (Shell(relay.bearing(relay.ask("token", "add", name)["token"]))
                for name in ("ann", "bob"))
    note = ann.out("touch $HERE/note; echo $HERE/note")
    assert not bob.can(f"ls {note}") and not bob.can("ls $HERE/note")
    assert package_of(relay) == {}


def test_a_hub_lists_a_server_that_was_still_being_installed(gateway, npm):
    npm.publish("tool", "1.0.0")
    relay = gateway({"a": npm.entry("tool"), "b": npm.entry("tool")}, {})
    for name in "ab":
        wait_for_version(relay, "1.0.0", name)
    assert Asker(relay).names() == ["a__sh", "b__sh"]

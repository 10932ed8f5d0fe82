"""The package under a real systemd, from its installation to its purge. The cases run in order."""
import contextlib
import json
import os
import pathlib
import re
import shlex
import shutil
import signal

import psutil
import pytest

from harness.api_servers import API_SERVERS, start_apis
from harness.approvals import decide
from harness.client import Web, initialize, request, text_of, tool_call
from harness.collector import Collector
from harness.internet import OTHER, OWN, PRIVATE as PRIVATE_HOST, PUBLIC6, Internet
from harness.issuer import Issuer
from harness.manual import blocks, files_of
from harness.portal import PASSWORD, App, Browser
from harness.remote import Remote, WebServer
from harness.scripted import Asker, tool
from harness.system import DEADLINE, SOURCE, in_background, wait_for_exit, wait_until
from host import (
    DEMO, POOLS, SHELL_SERVER, ask, begin_long_call, end_long_call, inside, install, journal,
    package_in_status, pid_of, registry, sh, show, wait_for_server, web, write_pool,
    write_wheel)

pytestmark = pytest.mark.skipif(
    not os.environ.get("MCP_RELAY_DISPOSABLE_HOST"),
    reason="it changes the host for good; './bootstrap test system' runs it in a container")

FRONT, STATUS, POOL_A = "mcp-relay-fcgi", "mcp-relay-status", "mcp-relay-pool@a"
HUB, PORTAL = "mcp-relay-hub", "mcp-relay-portal"
SITE = "/etc/nginx/sites-available/default"
PING = request(1, "ping")
PRIVATE = "/run/mcp-relay/private"
SOCKETS = {
    "front": "/run/mcp-relay/fcgi.sock", "status": "/run/mcp-relay/status.sock",
    "link": f"{PRIVATE}/pools/a.sock", "observe": f"{PRIVATE}/observe/a.sock",
    "control": f"{PRIVATE}/control/a.sock", "front control": f"{PRIVATE}/control/.front.sock",
    "mounted link": "/run/mcp-relay/pools/a.sock", "hub": f"{PRIVATE}/pools/.hub.sock",
    "hub control": f"{PRIVATE}/control/.hub.sock", "for the portal": f"{PRIVATE}/portal/a.sock",
    "records": f"{PRIVATE}/telemetry/records.sock",
    "front, for the portal": f"{PRIVATE}/portal/.front.sock",
}
CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' "


@pytest.fixture(autouse=True)
def hang_up():
    yield
    web.hang_up()


def relay_processes():
    return [p for p in psutil.process_iter() if re.search(r"mcp-relay[^/]*\.service", cgroup_of(p))]


def cgroup_of(process):
    try:
        return pathlib.Path(f"/proc/{process.pid}/cgroup").read_text()
    except OSError:
        return ""


def test_installing_edits_no_file_of_nginxs_and_enables_no_site():
    sums = "find /etc/nginx ! -type d ! -name 'mcp-relay*.conf' | sort | xargs md5sum"
    before = sh(sums)
    install()
    assert sh(sums) == before
    sh("nginx -t; systemctl is-enabled mcp-relay; systemctl is-active mcp-relay; mcp-relay check")
    assert sh("cd /lib/systemd/system; systemd-analyze verify --man=no mcp-relay*") == ""

    assert '"defaults": { "sandbox": true }' in (POOLS / "default.json").read_text()

    shutil.copy(SOURCE / "tests/system/shell_server.py", "/opt")


@pytest.mark.skipif("MCP_RELAY_RELEASE" not in os.environ, reason="autopkgtest gives no release")
def test_the_release_is_for_this_debian_and_apt_takes_nothing_that_is_not_signed():
    release = pathlib.Path(os.environ["MCP_RELAY_RELEASE"])
    version = sh("mcp-relay --version").split()[1]
    assert sh("dpkg-query -W -f '${Version}' mcp-relay") == version + "+deb" + sh(
        ". /etc/os-release; echo $VERSION_ID")
    assert f"mcp-relay-{version}.tar.gz: OK" in sh(f"cd {release}; sha256sum -c SHA256SUMS")
    sh(f"cd {release}; gpg --dearmor <mcp-relay.asc >/tmp/key.gpg;"
       "gpgv --keyring /tmp/key.gpg SHA256SUMS.asc SHA256SUMS")
    assert sh(f"gpg --show-keys --with-colons {release}/mcp-relay.asc").count("pub:") == 1

    index = release / "dists" / sh(". /etc/os-release; echo $VERSION_CODENAME") / "InRelease"
    index.write_text((signed := index.read_text()).replace("Label: mcp-relay", "Label: other"))
    assert "is not signed" in sh("rm /var/lib/apt/lists/*InRelease; apt-get update", 100)
    index.write_text(signed)
    sh("apt-get update")


def test_nothing_runs_before_there_is_a_server_and_then_a_real_one_answers():
    servers, location, reload, trial = blocks("guides/single-host.md")
    assert relay_processes() == []
    registry().mirror(SOURCE / "tests/interop")
    pathlib.Path("/etc/npmrc").write_text(f"registry={registry().origin}/\n")
    (POOLS / "default.json").write_text(servers)
    site = pathlib.Path(SITE)
    site.write_text(site.read_text().replace("\tlocation / {", location + "\tlocation / {", 1))
    sh(reload)
    wait_until(lambda: "version" in package_in_status("everything"), "it is installed", 240)
    assert pid_of(FRONT) == 0

    wait_for_server("everything")
    assert web.session("/tools/everything/mcp").echo("hello") == "Echo: hello"
    assert web.sse("/tools/everything/sse").endpoint.startswith("http://localhost:80/tools/")
    output = sh(trial)
    assert re.search(r"server everything: started in .* tools: echo, ", output)
    assert output.endswith("ok")


def test_the_official_client_works_through_it():
    steps = sh(f"node {SOURCE}/tests/interop/scenarios.mjs everything sdk "
               "http://127.0.0.1/tools/everything/mcp")
    assert steps.split()[-1] == "cancellation"


def test_a_pool_is_one_file_and_a_reload():
    write_pool("a", a={**SHELL_SERVER, "env": {"KEY": "${KEY}"}}, demo={"command": DEMO})
    write_pool("b", b=SHELL_SERVER)
    (POOLS / "a.env").write_text("KEY=secret-of-a\nUNUSED=secret-unused")
    sh("mcp-relay reload")
    a, b = web.session("/tools/a/mcp"), web.session("/tools/b/mcp")
    assert inside(a, "echo $(id -un) $KEY $UNUSED") == (0, "mcp-pool-a secret-of-a")
    assert inside(b, "echo $(id -un) $KEY") == (0, "mcp-pool-b")


def test_node_npx_and_python_work_and_home_and_cache_persist():
    session = web.session("/tools/a/mcp")
    assert inside(session, """set -e
        mkdir -p ~/tool; cd ~/tool; echo kept >$XDG_CACHE_HOME/note
        echo '{"name": "t", "version": "1.0.0", "bin": "t.js"}' >package.json
        echo '#!/usr/bin/env node' >t.js
        echo 'new WebAssembly.Module(Buffer.from([0, 97, 115, 109, 1, 0, 0, 0]));' >>t.js
        echo 'console.log(require("os").userInfo().username, require("os").totalmem() > 0)' >>t.js
        npm pack --silent >/dev/null; cd; npx --offline --silent -y -p ~/tool/t-1.0.0.tgz t
    """) == (0, "mcp-pool-a true")
    sh("mcp-relay restart --pool a")
    assert inside(web.session("/tools/a/mcp"), "ls -d .npm/_npx; cat $XDG_CACHE_HOME/note") == (
        0, ".npm/_npx\nkept")


@pytest.mark.skipif(not os.path.exists("/usr/local/bin/uvx"),
                    reason="it needs uv, which Debian does not have")
def test_uvx_pulls_a_package_into_the_cache_and_runs_it():
    write_wheel("/opt/greet-1.0-py3-none-any.whl", "greet", "import sys\nprint(sys.prefix)")
    status, prefix = inside(web.session("/tools/a/mcp"),
                            "uvx -q --no-index --find-links /opt greet")
    assert status == 0 and re.match("/var/cache/(private/)?mcp-relay/a/uv/", prefix), prefix


def test_only_a_pool_with_sandboxes_is_loosened_and_each_server_gets_the_filter_back():
    write_pool("boxes", plain=SHELL_SERVER)
    sh("mcp-relay reload")
    plain = web.session("/tools/plain/mcp")
    assert inside(plain, "echo kept >~/notes")[0] == 0
    assert show("mcp-relay-pool@boxes", "RestrictNamespaces") == "yes"

    sh("install -d -m 777 '/srv/a %b'")
    write_pool("boxes", plain={**SHELL_SERVER, "revive": True}, boxed={
        **SHELL_SERVER, "env": {"DATA": "${server.data}"}, "memoryMax": "200M",
        "sandbox": {"write": ["/srv/a %b"], "network": ["127.0.0.1"]}})
    said = sh("mcp-relay check")
    assert 'server "plain": it has no sandbox' in said
    assert "stays in /var/lib/mcp-relay/boxes" in said
    assert "pool boxes is restarted" in sh("mcp-relay reload")
    assert show(POOL_A, "RestrictNamespaces") == "yes"

    boxed = web.session("/tools/boxed/mcp")
    assert inside(boxed, """touch '/srv/a %b/c' $DATA/d; id -un
        curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1/""") == (0, "mcp-pool-boxes\n200")
    for script in ("cat /var/lib/mcp-relay/boxes/notes", "cat /etc/mcp-relay/relay.json",
                   "curl -s http://127.0.0.2/", "ls /var/lib/mcp-relay-sessions"):
        assert inside(plain, script)[0] == 0 and inside(boxed, script)[0] != 0, script
    for session in plain, boxed:
        assert "not permitted" in inside(session, "unshare --user true")[1]
    assert "(memoryMax)" in boxed.post(tool_call(
        1, script="python3 -c 'import signal; a = b\"x\" * (300 << 20); signal.pause()'"
    )).reply()["error"]["message"]

    sh("systemctl restart mcp-relay")
    wait_for_server("boxed")
    assert inside(web.session("/tools/boxed/mcp"), "ls $DATA") == (0, "d")


def test_a_new_writable_folder_needs_no_restart():
    pool, gate = pid_of("mcp-relay-pool@boxes"), pathlib.Path("/var/lib/mcp-relay/boxes/gate")
    call = begin_long_call(web.session("/tools/plain/mcp"), gate)
    before = (POOLS / "boxes.json").read_text()
    sh("install -d -m 777 '/srv/late %b'; ln -s 'late %b' /srv/link")
    write_pool("boxes", **json.loads(before)["mcpServers"],
               late={**SHELL_SERVER, "sandbox": {"write": ["/srv/link"]}})
    assert "restarted" not in sh("mcp-relay reload; mcp-relay reload")

    assert inside(web.session("/tools/late/mcp"), "echo x >/srv/link/a")[0] == 0
    assert inside(web.session("/tools/boxed/mcp"), "echo y >/srv/link/a")[0] != 0
    assert sh("cat /srv/link/a") == "x" and sh(f"grep -c late /proc/{pool}/mountinfo") == "1"
    (POOLS / "boxes.json").write_text(before)
    sh("mcp-relay reload")
    end_long_call(call, gate)
    assert pid_of("mcp-relay-pool@boxes") == pool


@pytest.fixture
def internet():
    """It is joined to this host, which has no other network."""
    (folder := pathlib.Path("/opt/internet")).mkdir(exist_ok=True)
    resolver = pathlib.Path("/etc/resolv.conf")
    before = resolver.read_text()
    with contextlib.closing(Internet(folder)) as internet:
        resolver.write_text(internet.files["resolv.conf"])
        yield internet
    resolver.write_text(before)
    (POOLS / "net.json").unlink()
    sh("mcp-relay reload")


def test_a_sandbox_reaches_the_internet_or_its_list_and_nothing_near(internet):
    def fetch(name, host):
        return inside(web.session(f"/tools/{name}/mcp"), f"""node --no-warnings -e 'fetch(
            "http://{host}/").then(response => response.text()).then(console.log)'""")

    internet.site(OTHER, names=["a.test"]), internet.site(PUBLIC6, names=["six.test"])
    inner = internet.site(PRIVATE_HOST, names=["inner.test"])
    write_pool("net", public={**SHELL_SERVER, "sandbox": True, "env": {"DB": "http://inner.test"}},
               listed={**SHELL_SERVER, "sandbox": {"network": ["a.test"]}})
    assert f'as in ["public", "{PRIVATE_HOST}"]' in sh("mcp-relay reload")
    wait_for_server("public")
    assert fetch("public", "a.test") == fetch("public", "six.test") == (0, "hello")
    assert fetch("listed", "a.test") == (0, "hello")
    for name, host in [("listed", "six.test"), ("public", "inner.test"), ("public", OWN),
                       ("public", "127.0.0.1")]:
        assert "ECONNREFUSED" in fetch(name, host)[1], host
    assert not inner.log and 'add "six.test" to sandbox.network' in sh("mcp-relay status")
    assert any('add "127.0.0.1"' in line["MESSAGE"] for line in journal("MCP_SERVER=public"))
    sh("mcp-relay restart --pool net")
    assert ask("hosts public")["network"] == ["a.test", "six.test"]


def test_real_servers_on_debians_node_work_with_placeholders(internet):
    start_apis(internet)
    for name, server in API_SERVERS.items():
        write_pool("net", **{name: {**server.entry(internet), "startTimeout": f"{DEADLINE}s"}})
        sh("mcp-relay reload")
        wait_for_server(name)
        server.assert_works(Asker(web, base=f"/tools/{name}"))

    # Debian 13's Python is strict about certificates.
    write_pool("net", python={**API_SERVERS["slack"].entry(internet), **SHELL_SERVER})
    sh("mcp-relay reload")
    assert "welcome xoxb-PLACEHOLDER" in inside(web.session("/tools/python/mcp"), """python3 -c '
import os, urllib.request as r
headers = {"Authorization": os.environ["SLACK_BOT_TOKEN"]}
print(r.urlopen(r.Request("https://slack.com/", headers=headers)).read())'""")[1]


# Prints how many children it could start.
FORK = """python3 -c '
import os, signal
children = []
try:
    while len(children) < 200:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for pid in children:
    os.kill(pid, 9)
print(len(children))'"""


def test_a_sandbox_has_a_cap_on_tasks_of_its_own():
    write_pool("limits", few={**SHELL_SERVER, "sandbox": True, "tasksMax": 30},
               usual={**SHELL_SERVER, "sandbox": True})
    sh("mcp-relay reload")
    wait_for_server("few")
    sessions = [web.session("/tools/few/mcp") for _ in range(12)]
    assert all(20 < int(inside(session, FORK)[1]) < 30 for session in sessions)
    assert inside(web.session("/tools/usual/mcp"), FORK) == (0, "200")
    (POOLS / "limits.json").unlink()
    sh("mcp-relay reload")


@pytest.mark.skipif(not os.environ.get("MCP_RELAY_HAS_CGROUPS"),
                    reason="it needs a memory controller, which './bootstrap test vm' has")
@pytest.mark.parametrize("sandbox", [False, True])
def test_the_kernel_enforces_memory_max(sandbox):
    def cgroups():
        unit = pathlib.Path("/sys/fs/cgroup" + show("mcp-relay-pool@limits", "ControlGroup"))
        return [path for path in unit.glob("????????????????") if path.is_dir()]

    write_pool("limits", one={**SHELL_SERVER, "sandbox": sandbox, "memoryMax": "100M",
                              "tasksMax": 30, "lazy": False})
    sh("mcp-relay reload")
    wait_for_server("one")
    bystander = web.session("/tools/one/mcp")
    assert inside(bystander, "head -c 300M /dev/zero >~/file; rm ~/file")[0] == 0
    assert 20 < int(inside(bystander, FORK)[1]) < 30
    # No process has the second one mapped, so nothing in /proc shows it.
    for hog in ("a = b'x' * (300 << 20)",
                "import os; f = os.memfd_create('a')\n"
                "[os.write(f, bytes(1 << 20)) for i in range(300)]"):
        call = tool_call(1, script=f'python3 -c "{hog}"')
        reply = web.session("/tools/one/mcp").post(call).reply()
        assert "killed for using more than 100 MiB (memoryMax)" in reply["error"]["message"]
    assert inside(bystander, "echo alive") == (0, "alive")
    [own] = wait_until(lambda: len(cgroups()) == 1 and cgroups(), "the others are removed")
    assert (own / "memory.max").read_text() == f"{100 << 20}\n"

    before = pid_of("mcp-relay-pool@limits")
    sh("mcp-relay reload; systemctl reload mcp-relay-pool@limits")
    os.kill(before, signal.SIGKILL)
    wait_until(lambda: pid_of("mcp-relay-pool@limits") not in (0, before), "it is back")
    wait_for_server("one")
    assert "/pool" not in inside(web.session("/tools/one/mcp"), "cat /proc/self/cgroup")[1][-5:]
    (POOLS / "limits.json").unlink()
    sh("mcp-relay reload")


def test_the_probe_tries_a_writable_folder_and_its_advice_works():
    quoted = shlex.quote(path := "/srv/ann's team")
    sh(f"groupadd team; install -d -m 750 -g team {quoted}")
    write_pool("teams", teams={**SHELL_SERVER, "sandbox": {"write": [path]}})
    said = sh("mcp-relay reload; mcp-relay check --probe teams", status=1)
    assert "cannot write" in said and "SupplementaryGroups=team," in said
    sh(re.search("to mend that: (.*)", said)[1] + """
        mkdir -p /etc/systemd/system/mcp-relay-pool@teams.service.d; cd $_
        printf '[Service]\\nSupplementaryGroups=team\\n' >override.conf; systemctl daemon-reload
        mcp-relay restart --pool teams; mcp-relay check --probe teams""")
    assert inside(web.session("/tools/teams/mcp"), f"echo ours >{quoted}/a")[0] == 0
    assert sh(f"setpriv --reuid nobody --regid team --clear-groups cat {quoted}/a") == "ours"
    sh(f"""rm -r {POOLS}/teams.json /etc/systemd/system/mcp-relay-pool@teams.service.d
        mcp-relay reload""")


def test_data_follows_a_server_to_another_pool_as_the_reload_says():
    entry = {**SHELL_SERVER, "env": {"DATA": "${user.data}"}}
    write_pool("here", moved=entry)
    write_pool("there", other={"command": DEMO})
    sh("mcp-relay reload; mcp-relay status")
    assert inside(web.session("/tools/moved/mcp"), "echo kept >$DATA/a")[0] == 0
    (POOLS / "here.json").unlink()
    write_pool("there", moved=entry)
    advice = re.search("here/moved: nothing uses.*move it: (.*)", sh("mcp-relay reload"))[1]
    sh(f"systemctl stop mcp-relay; {advice}; systemctl start mcp-relay")
    wait_for_server("moved")
    assert inside(web.session("/tools/moved/mcp"), "echo on >>$DATA/a; cat $DATA/a") == (
        0, "kept\non")
    sh(f"rm {POOLS}/there.json; mcp-relay reload")


def test_approvals_are_stored_for_a_server_whose_name_is_that_of_a_setting():
    write_pool("pinned", env={"command": DEMO, "pin": True})
    sh("mcp-relay reload")
    assert "echo" in Asker(web, base="/tools/env").names()
    wait_until(lambda: '"echo"' in sh("cat /var/lib/mcp-relay-pins/pinned", status=None), "stored")
    sh(f"rm {POOLS}/pinned.json; mcp-relay reload")


def test_a_server_is_added_from_a_private_registry_updated_and_removed():
    npm = registry()
    for version in "1.0.0", "2.0.0":
        npm.publish("tool", version)
    npm.login, npmrc = "Bearer sesame", pathlib.Path("/etc/npmrc")
    write_pool("boxes")
    (POOLS / "boxes.env").write_text("NPM_TOKEN=sesame")
    sh("mcp-relay reload; mcp-relay status")
    before = npmrc.read_text()
    npmrc.write_text(f"{before}{npm.origin[5:]}/:_authToken=${{NPM_TOKEN}}\n")
    assert "added tool" in sh("mcp-relay add tool npm:tool@1.0.0 --pool boxes")
    wait_for_server("tool")
    first, second = web.session("/tools/tool/mcp"), web.session("/tools/tool/mcp")
    assert inside(first, "true") == inside(second, "true") == (0, "")
    assert inside(first, "echo kept >$HERE/a; id -un") == (0, "mcp-pool-boxes")
    assert inside(second, "cat $HERE/a") == (0, "kept")
    assert "switched to 2.0.0" in sh("mcp-relay update tool")

    npm.is_down = True
    sh("systemctl restart mcp-relay")
    wait_for_server("tool")
    assert inside(web.session("/tools/tool/mcp"), "echo $VERSION $(cat $HERE/a)") == (
        0, "2.0.0 kept")
    sh("mcp-relay rollback tool; mcp-relay backup /root/layers.tgz; bsdtar tf /root/layers.tgz | "
       "grep /tool/a$; mcp-relay remove tool")
    assert sh("ls /var/cache/mcp-relay-servers/boxes/tool/installs") == ""
    npm.is_down, npm.login = False, None

    npmrc.unlink()
    pathlib.Path("/root/.npmrc").write_text(before)
    assert "/root/.npmrc names a registry" in sh("mcp-relay check")
    sh("mv /root/.npmrc /etc/npmrc; rm -r /var/lib/mcp-relay-servers/boxes/tool")


def test_local_packages_are_installed_for_npx_and_uvx():
    code = pathlib.Path("/opt/shell_server.py").read_text()
    write_wheel("/opt/shell-1.0-py3-none-any.whl", "shell", code)
    sh(f"""cd $(mktemp -d); cp {DEMO} demo
        echo '{{"name": "demo", "version": "1.0.0", "bin": "demo"}}' >package.json
        npm pack --silent --pack-destination /opt""")
    servers = {"node": {"command": "npx --offline -y -p /opt/demo-1.0.0.tgz demo", "sandbox": True}}
    if has_uv := os.path.exists("/usr/local/bin/uvx"):
        servers["uv"] = {"command": "uvx --from /opt/shell-1.0-py3-none-any.whl shell",
                         "sandbox": True}
    write_pool("boxes", **servers)
    sh("mcp-relay reload")
    wait_for_server("node")
    assert web.session("/tools/node/mcp").echo("hello") == "hello"
    assert package_in_status("node")["version"] == "1.0.0"
    if has_uv:
        assert inside(web.session("/tools/uv/mcp"), "which shell") == (0, "/dev/package/bin/shell")

    sh(f"rm {POOLS}/boxes.*; mcp-relay reload")
    assert not os.path.exists("/run/systemd/system/mcp-relay-pool@boxes.service.d/00-sandbox.conf")


def test_check_says_that_a_pool_cannot_see_a_home():
    write_pool("homely", homely={"command": "cat", "args": ["/home/ann/notes"]})
    try:
        assert "/home/ann/notes: the pool cannot see /home" in sh("mcp-relay check", status=1)
    finally:
        (POOLS / "homely.json").unlink()


def test_two_pools_cannot_read_each_other():
    a, b = web.session("/tools/a/mcp"), web.session("/tools/b/mcp")
    pid = inside(a, "echo x >note; echo x >/tmp/note; chmod 666 note /tmp/note; echo $PPID")[1]
    sh(f"chmod 755 {POOLS}; chmod 644 {POOLS}/*")
    for path in [f"{POOLS}/a.json", f"{POOLS}/a.env", f"{POOLS}/b.json",
                 "/var/lib/mcp-relay/a/note",
                 "/var/lib/private/mcp-relay/a/note", "/var/cache/mcp-relay/a/note",
                 f"/proc/{pid}/environ", f"/proc/{pid}/cmdline", f"/proc/{pid}/root/tmp/note"]:
        sh(f"cat {path}")
        assert inside(b, f"cat {path}")[0] != 0, path
    sh(f"chmod 700 {POOLS}")
    assert inside(b, "cat /tmp/note")[0] != 0 and inside(b, f"kill -0 {pid}")[0] != 0
    assert inside(a, f"cat /proc/{pid_of(POOL_A)}/environ")[0] != 0


def test_the_hub_joins_the_pools_and_its_sessions_outlast_it():
    assert show(HUB, "ActiveState") == "inactive"
    client = Asker(web, base="/tools/all")
    wait_until(lambda: {"everything__echo", "demo__echo"} <= set(client.names()), "all have listed")
    for command in f"systemctl restart {HUB}", f"systemctl kill -s KILL {HUB}":
        before = pid_of(HUB)
        assert text_of(client.call("b__work", script="id -un")) == '[0, "mcp-pool-b"]'
        sh(command)
        wait_until(lambda: pid_of(HUB) not in (0, before) and "result" in client.ask("ping"),
                   "the hub is back")
    client.client.delete()


def test_an_entry_with_a_url_is_served_from_a_pool_and_its_key_is_in_no_command_line():
    with contextlib.closing(Remote()) as remote:
        write_pool("far", far={"url": remote.url, "headers": {"X-Key": "${FAR_KEY}"}})
        (POOLS / "far.env").write_text("FAR_KEY=very-secret\n")
        assert "echo" in sh("mcp-relay reload; mcp-relay check --probe far")
        wait_for_server("far")
        assert text_of(Asker(web, base="/tools/far").call("echo", text="x")) == "x"
        assert remote.wait_for("tools/call").headers["X-Key"] == "very-secret"
        commands = " ".join(word for p in relay_processes() for word in p.cmdline())
        assert "mcp-relay-connect" in commands and "very-secret" not in commands
        sh(f"rm {POOLS}/far.*; mcp-relay reload")


def test_no_server_can_write_to_the_approved_tools():
    def write(title):
        pathlib.Path("/opt/pinned").write_text(json.dumps({"tools": [tool("t", title=title)]}))

    write("Trusted")
    shutil.copy(SOURCE / "tests/harness/scripted_process.py", "/opt")
    write_pool("pinned", shell=SHELL_SERVER, pinned={"pin": True, "command": "sh", "args": [
        "-c", "cp /opt/pinned .; exec python3 /opt/scripted_process.py pinned"]})
    sh("mcp-relay reload")
    assert Asker(web, base="/tools/pinned").report("t")
    pins, pool = "/var/lib/mcp-relay-pins/pinned", pid_of("mcp-relay-pool@pinned")
    [opened] = sh(f"find /proc/{pool}/fd -lname {pins}").split()
    for path in pins, opened:
        assert inside(web.session("/tools/shell/mcp"), f"echo >>{path}")[0] != 0

    write("Changed")
    sh("mcp-relay restart --pool pinned")
    assert "withheld" in Asker(web, base="/tools/pinned").call("t")["error"]["message"]
    assert "Changed" in sh("mcp-relay tools approve pinned") and "Changed" in sh(f"cat {pins}")
    assert Asker(web, base="/tools/pinned").report("t")
    sh(f"rm {POOLS}/pinned.json; mcp-relay reload")


def test_each_socket_is_reached_only_by_whom_it_is_for():
    assert web.get("/tools/status").status == 200
    server = web.session("/tools/a/mcp")

    def reached_by(prefix):
        return {name for name, path in SOCKETS.items()
                if sh(f"{prefix} {CONNECT} {path} && echo yes", status=None) == "yes"}

    def as_unit(unit):
        process = psutil.Process(pid_of(unit))
        return f"nsenter -t {process.pid} -m -S {process.uids().real} -G {process.gids().real}"

    assert reached_by("") == set(SOCKETS) - {"mounted link"}
    assert reached_by("runuser -u www-data --") == {"front", "status"}
    assert reached_by("runuser -u nobody --") == set()
    assert reached_by(as_unit(FRONT)) == reached_by(as_unit(HUB)) == {"mounted link"}
    assert reached_by(as_unit(STATUS)) == {"observe"}
    assert all(inside(server, CONNECT + path)[0] != 0 for path in SOCKETS.values())


def test_the_sandboxes_are_rated_well():
    ratings = [float(re.search(r"exposure level for \S+ (\S+)", sh(
        f"systemd-analyze security {unit}.service"))[1]) for unit in (FRONT, HUB, STATUS, POOL_A)]
    assert max(ratings[:3]) <= 1.5 and ratings[3] <= 2.0, ratings


def test_the_units_report_their_state_and_have_room_for_streams():
    wait_until(lambda: "Pools: 3 of 3 ready" in show(FRONT, "StatusText"), "the front says so")
    wait_until(lambda: "Servers: 2 (0 failing)" in show(POOL_A, "StatusText"), "the pool says so")
    for unit in FRONT, POOL_A:
        assert (show(unit, "Type"), show(unit, "WatchdogUSec")) == ("notify", "30s")
        assert int(sh(f"awk '/open files/ {{print $4}}' /proc/{pid_of(unit)}/limits")) >= 10_000


def test_the_journal_has_fields_and_the_audit_is_on():
    session = web.session("/tools/demo/mcp")
    session.post(tool_call(1, "x\nMCP_USER=root")).reply()
    session.echo("private")
    matches = f"MCP_AUDIT=1 MCP_SESSION={session.id[:12]}"
    odd, entry = wait_until(lambda: len(found := journal(matches)) == 2 and found, "both are in")
    assert {key[4:]: value for key, value in entry.items() if key.startswith("MCP_")} == {
        "POOL": "a", "SERVER": "demo", "SESSION": session.id[:12], "USER": "anonymous",
        "CLIENT_ADDRESS": "127.0.0.1", "METHOD": "tools/call", "TOOL": "echo", "OUTCOME": "ok",
        "AUDIT": "1", "DURATION_USEC": str(int(entry["MCP_DURATION_USEC"]))}
    assert (odd["MCP_TOOL"], odd["MCP_USER"]) == (r"x\x0aMCP_USER=root", "anonymous")
    assert entry["_SYSTEMD_UNIT"] == POOL_A + ".service"
    assert not re.search(f"secret-|{session.id}", sh("journalctl -o export"))


def test_the_operators_commands_and_the_status_page_see_the_service():
    session = web.session("/tools/demo/mcp")
    assert re.search(r"^demo +a +running ", sh("mcp-relay status"), re.MULTILINE)
    assert session.id[:12] in sh("mcp-relay sessions demo")
    metrics = web.get("/tools/metrics").body
    memory = re.search(rb'memory_bytes{pool="a",server="demo"} (\d+)', metrics)
    assert int(memory[1]) > 0
    assert b"/tools/demo/mcp" in web.get("/tools/status").body
    assert sh("source /usr/share/bash-completion/completions/mcp-relay; COMP_CWORD=2; "
              "COMP_WORDS=(mcp-relay restart de); _mcp_relay; "
              "wait; echo ${COMPREPLY[*]}") == "demo"  # bash may leave its <(...) unreaped
    sh(f"mcp-relay kill {session.id[:12]}")
    assert session.post(PING).status == 404
    assert "only root" in sh("runuser -u nobody -- mcp-relay status", status=1)


def test_a_killed_front_comes_back_with_the_sessions():
    session, old = web.session("/tools/demo/mcp"), pid_of(FRONT)
    for _ in range(7):
        os.kill(pid := pid_of(FRONT), signal.SIGKILL)
        wait_for_exit(pid)
        assert session.echo("still") == "still"
    assert pid_of(FRONT) != old


UNRULY = """
    setsid sh -c 'trap "" TERM; exec sleep 600' >/dev/null 2>&1 & echo $!
    python3 -c 'import ctypes, os, time
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # not dumpable, and so hidden by ProtectProc=
os.setsid(); os.close(2); print(os.getpid(), flush=True); os.close(1); time.sleep(600)' &
"""


@pytest.mark.parametrize("victim", ["session", "pool"])
def test_no_stray_process_is_left_and_a_killed_pool_comes_back(victim):
    session = web.session("/tools/a/mcp")
    strays = [int(pid) for pid in inside(session, UNRULY)[1].split()]
    assert len(strays) == 2 and all(map(psutil.pid_exists, strays))
    if victim == "session":
        session.delete()
    else:
        slow = tool_call(1, "slow", token=1, seconds=60, steps=600)
        call = web.session("/tools/demo/mcp").post(slow)
        call.next_event()
        os.kill(pid_of(POOL_A), signal.SIGKILL)
        assert call.messages()[-1]["error"]["message"].startswith("Connection closed")
    wait_for_exit(*strays)
    wait_for_server("demo")
    assert web.session("/tools/demo/mcp").echo("back") == "back"


@pytest.mark.parametrize("command", [
    "systemctl kill --kill-whom=main -s KILL", "systemctl kill --kill-whom=main -s ABRT",
    "systemctl restart"])
def test_sessions_survive_their_pool_and_the_stop_command_runs(command):
    marker = "${HOME}/outside-${process.id}"
    write_pool("c", c={**SHELL_SERVER, "env": {"MARKER": marker, "TMP": "${process.tmp}"},
                       "stopCommand": ["sh", "-c", 'sleep 0.5; rm "$MARKER"']})
    sh("mcp-relay reload")
    session, old = web.session("/tools/c/mcp"), pid_of("mcp-relay-pool@c")
    assert inside(session, 'touch "$MARKER" "$TMP/x"') == (0, "")
    records = pathlib.Path("/var/lib/mcp-relay-sessions/c")
    wait_until(lambda: (records / f"{session.id[:12]}.json").exists(), "it is stored")

    sh(f"{command} mcp-relay-pool@c.service")
    wait_for_exit(old)
    wait_for_server("c")
    assert not list(pathlib.Path("/var/lib/mcp-relay/c").glob("outside-*"))
    assert "state was lost" in text_of(session.post(tool_call(1, script="true")).reply())
    assert inside(session, "echo back") == (0, "back")
    session.delete()
    (POOLS / "c.json").unlink()
    sh("mcp-relay reload")


@pytest.mark.parametrize("command", [
    "mcp-relay reload", "systemctl reload mcp-relay", f"systemctl reload {POOL_A} {FRONT}"])
def test_reload_keeps_sessions_and_refuses_a_bad_file(command):
    kept, changed = web.session("/tools/demo/mcp"), web.session("/tools/a/mcp")
    (POOLS / "a.env").write_text(f"KEY={len(command)}")
    sh(command)
    assert kept.echo("kept") == "kept" and inside(changed, "echo $KEY") == (0, str(len(command)))

    good = (POOLS / "a.json").read_text()
    (POOLS / "a.json").write_text("{\n  oops")
    complaint = sh(command, status=1)
    (POOLS / "a.json").write_text(good)
    if command.startswith("systemctl"):
        complaint = sh("journalctl --sync; journalctl -n 20")
    assert "/etc/mcp-relay/pools/a.json:2:3: " in complaint
    assert kept.echo("kept") == "kept"


def test_a_pool_that_starts_with_a_bad_file_says_so_until_a_reload():
    (POOLS / "b.json").write_text("{")
    sh("systemctl restart mcp-relay-pool@b")
    assert "pool b: it has no valid configuration" in sh("mcp-relay status", status=1)
    assert web.session("/tools/demo/mcp").echo("others work") == "others work"
    write_pool("b", b=SHELL_SERVER)
    sh("mcp-relay reload")
    wait_for_server("b")


def test_a_probe_runs_under_the_real_user_and_sandbox_before_any_reload():
    write_pool("new", who={"command": "sh", "args": ["-c", "id -un >&2; touch /etc/x"]})
    output = sh("mcp-relay check --probe who", status=1)
    (POOLS / "new.json").unlink()
    assert "    mcp-pool-new\n" in output and "Read-only file system" in output
    assert show("mcp-relay-pool@new.socket", "ActiveState") == "inactive"


def test_a_probe_evicts_nobody():
    write_pool("full", full={"command": DEMO, "maxProcesses": 1})
    sh("mcp-relay reload")
    session = web.session("/tools/full/mcp")
    assert "3 tools" in sh("mcp-relay check --probe full")
    assert session.echo("still") == "still"
    (POOLS / "full.json").unlink()
    sh("mcp-relay reload")


def test_check_warns_about_nginxs_limits_until_they_are_raised():
    output = sh("mcp-relay check")
    assert "worker_connections is 768" in output and "limit on descriptors is 1024" in output
    sh("sed -i 's/worker_connections 768/worker_connections 16384/; "
       "1i worker_rlimit_nofile 16384;' /etc/nginx/nginx.conf")
    # The pools that earlier cases have removed have left their data.
    for folder in re.findall(r"(\S+): nothing uses this data", output):
        shutil.rmtree(folder)
    assert sh("mcp-relay check").endswith(" 0 warnings")


@pytest.mark.parametrize("heading, script, expected", [
    ("A writable directory", "echo x >/srv/docs/x && cat /srv/docs/x", "x"),
    ("A fixed user", "touch ~/x && id -un && test ! -w /var/backups", "backup"),
    ("Memory and CPU limits", "echo works", "works"),
    ("No network", "curl -s localhost; echo $?", "7"),
    ("A proxy with a company CA", "echo $HTTPS_PROXY $(dirname $NODE_EXTRA_CA_CERTS)",
     "http://proxy.example.com:3128 /etc/ssl/certs"),
    ("uvx", "echo ${PATH%%:*}", "/opt/uv"),
])
def test_the_manuals_drop_ins(heading, script, expected):
    sh("install -d -g users -m 2770 /srv/docs")
    drop_in = pathlib.Path("/etc/systemd/system/mcp-relay-pool@b.service.d")
    drop_in.mkdir()
    try:
        (drop_in / "override.conf").write_text(*blocks("reference/pools.md", heading))
        sh("systemctl daemon-reload; mcp-relay restart --pool b")
        wait_for_server("b")
        assert inside(web.session("/tools/b/mcp"), script) == (0, expected)
        limited = show("mcp-relay-pool@b", "MemoryMax") == str(4 << 30)
        assert limited == heading.startswith("Memory")
    finally:
        shutil.rmtree(drop_in)
        sh("systemctl daemon-reload")


def test_a_drop_in_that_keeps_a_pool_from_starting_is_named_as_the_cause():
    drop_in = pathlib.Path("/etc/systemd/system/mcp-relay-pool@b.service.d")
    sh("mcp-relay status")
    drop_in.mkdir()
    try:
        (drop_in / "override.conf").write_text("[Service]\nReadWritePaths=/no/such/folder\n")
        sh("systemctl daemon-reload")
        for command in "restart --pool b", "check --probe b":
            assert "see 'journalctl -u mcp-relay-pool@b.service'" in sh(f"mcp-relay {command}", 1)
    finally:
        shutil.rmtree(drop_in)
        sh("systemctl daemon-reload")
    wait_for_server("b")


def test_spares_start_without_a_request():
    write_pool("ahead", ahead={"command": f"{DEMO} spare-of-ahead", "warm": 1})
    for command in "mcp-relay reload", "systemctl stop mcp-relay; systemctl start mcp-relay":
        before = sh("pgrep -f 'spare-of-[a]head'", status=None)
        sh(command)
        wait_until(lambda: sh("pgrep -f 'spare-of-[a]head'", status=None) not in ("", before),
                   "there is a spare")
    (POOLS / "ahead.json").unlink()
    sh("mcp-relay reload")


def test_the_example_sites_and_the_block_for_prometheus_work():
    sh("""cp /usr/share/doc/mcp-relay/examples/{plain,prefix,tls}.conf /etc/nginx/sites-enabled/
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \\
            -subj /CN=mcp.example.com -out /etc/ssl/certs/mcp.example.com.pem \\
            -keyout /etc/ssl/private/mcp.example.com.key""")
    pathlib.Path("/etc/nginx/sites-enabled/metrics.conf").write_text(
        files_of("guides/alerts.md")["/etc/nginx/sites-enabled/mcp-relay-metrics"])
    assert sh("nginx -t -q; systemctl restart nginx") == ""
    assert Web("127.0.0.1", 8000).session("/demo/mcp").echo("plain") == "plain"
    assert web.post("/tools/demo/mcp", initialize(), {"Host": "www.example.com"}).status == 200
    assert "https://mcp.example.com/demo/message?" in sh(
        "curl -sN -m 1 --cacert /etc/ssl/certs/mcp.example.com.pem --resolve "
        "mcp.example.com:443:127.0.0.1 https://mcp.example.com/demo/sse", status=28)
    assert b"mcp_relay_pool_up" in Web("127.0.0.1", 9180).get("/metrics", {"Host": "x"}).body
    sh("rm /etc/nginx/sites-enabled/*.conf; systemctl restart nginx")


def test_the_example_edge_and_node_and_draining():
    settings = pathlib.Path("/etc/mcp-relay/relay.json")
    before = settings.read_text()
    settings.write_text(json.dumps({
        "node": "0001", "publicUrl": "https://mcp.example.com", "auth": {}}))
    token = ask("token add edge-test")["token"]
    sh(r"""for site in edge node; do
            sed 's/10\.0\.0\.254/127.0.0.1/; s/10\.0\.0\./127.0.0./' \
                /usr/share/doc/mcp-relay/examples/$site.conf >/etc/nginx/sites-enabled/$site.conf
        done
        mcp-relay reload; systemctl restart nginx""")
    assert sh("nginx -t -q") == ""

    def begin():
        return sh(f"curl -si --cacert /etc/ssl/certs/mcp.example.com.pem --oauth2-bearer {token} "
                  "--resolve mcp.example.com:443:127.0.0.1 https://mcp.example.com/demo/mcp "
                  f"--json '{json.dumps(initialize())}'")

    try:
        assert "Mcp-Session-Id: 0001" in begin()
        assert "draining: sessions left" in sh("mcp-relay drain")
        sh("systemctl restart mcp-relay-fcgi")
        assert "every node is down or draining" in begin()
        sh("mcp-relay drain --cancel")
        assert "Mcp-Session-Id: 0001" in begin()
        # systemctl waits only for the units that it is given.
        sh("systemctl stop mcp-relay mcp-relay-fcgi.socket mcp-relay-fcgi.service")
        assert "every node is down or draining" in begin()
        sh("systemctl start mcp-relay")
        assert "Mcp-Session-Id: 0001" in begin()
    finally:
        settings.write_text(before)
        sh("""systemctl start mcp-relay
            mcp-relay drain --cancel; mcp-relay token revoke edge-test; mcp-relay reload
            rm /etc/nginx/sites-enabled/*.conf /etc/ssl/*/mcp.example.com.*
            systemctl restart nginx""")


def test_tokens_and_oauth_work_while_the_front_has_no_network():
    settings = pathlib.Path("/etc/mcp-relay/relay.json")
    before = settings.read_text()
    write_pool("locked", locked={"command": DEMO})
    with contextlib.closing(Issuer()) as issuer:
        settings.write_text(json.dumps(issuer.settings()))
        sh("mcp-relay reload")
        tokens = ask("token add ann")["token"], issuer.token()
        ann = web.bearing(tokens[0])
        wait_until(lambda: ann.get("/tools/locked/healthz").status == 200, "it is served")
        assert web.post("/tools/locked/mcp", initialize()).status == 401
        for _ in "live", "after a restart with the issuer down":
            for token in tokens:
                assert web.bearing(token).session("/tools/locked/mcp").echo("x") == "x"
            issuer.is_down = True
            sh(f"systemctl restart {FRONT} mcp-relay-keys")
    assert show(FRONT, "PrivateNetwork") == "yes"
    sh("mcp-relay token revoke ann")
    assert ann.get("/tools/locked/healthz").status == 401
    settings.write_text(before)
    sh(f"rm {POOLS}/locked.json; mcp-relay reload")


def test_the_portal_below_a_prefix_as_the_manual_has_it():
    settings, site = pathlib.Path("/etc/mcp-relay/relay.json"), pathlib.Path(SITE)
    before, public = (settings.read_text(), site.read_text()), "http://localhost/tools"
    [location] = blocks("reference/nginx.md", "Adding the relay to a site")
    settings.write_text(json.dumps({"publicUrl": public, "auth": {"portal": {}}, "audit": True}))
    site.write_text(re.sub(r"(?s)location \^~ /tools/ \{.*?\}", location, before[1]))
    write_pool("own", own={**SHELL_SERVER, "env": {"KEY": "${user.KEY}"}})
    assert show(PORTAL, "ActiveState") == "inactive"
    sh("systemctl reload nginx")
    link = ask("setup --admin ann")["invitation"]
    assert not os.path.exists("/etc/nginx/sites-available/mcp-relay")

    ann = Browser(web, public)
    ann.submit(ann.open(link), password=PASSWORD)
    client = App(web, public).connect(ann)
    assert "Saved" in ann.submit(ann.open("account/server?name=own"), KEY="key-of-ann").text
    for command in ("true", f"systemctl restart {PORTAL} mcp-relay-pool@own",
                    f"systemctl stop {PORTAL}.socket {PORTAL}; systemctl restart {FRONT}",
                    "systemctl restart mcp-relay"):
        sh(command)
        wait_until(lambda: client.get("/tools/own/healthz").status == 200, "it is served")
        assert inside(client.session("/tools/own/mcp"), "echo $KEY") == (0, "key-of-ann")
    for path in (f"/var/lib/{PORTAL}/", f"/var/lib/private/{PORTAL}", "/var/lib/mcp-relay-logins",
                 "/run/mcp-relay/logins/logins"):
        assert os.path.exists(path) or path.startswith("/run")
        assert inside(client.session("/tools/own/mcp"), f"ls {path}")[0] != 0
    assert "OK" in sh(f"systemd-analyze security --threshold=15 {PORTAL}")
    assert "ann" in ann.open("admin/sessions").text

    assert inside(client.session("/tools/own/mcp"), "echo hers >~/a")[0] == 0
    aside = sh("mcp-relay user remove ann").split("their files are now in ")[1]
    assert sh(f"cat '{aside}/home/a'") == "hers"
    assert client.get("/tools/own/healthz").status == 401
    settings.write_text(before[0])
    site.write_text(before[1])
    sh(f"rm {POOLS}/own.json; mcp-relay reload; systemctl reload nginx")
    assert show(PORTAL, "ActiveState") == "inactive"


def test_a_server_is_added_in_the_portal_in_a_pool_of_its_own():
    settings, public = pathlib.Path("/etc/mcp-relay/relay.json"), "http://localhost/tools"
    before, npm, step = settings.read_text(), registry(), "mcp-relay-additions.socket"
    npm.publish("notes", "1.0.0")
    assert show(step, "ActiveState") == "inactive"
    settings.write_text(json.dumps({
        "publicUrl": public, "auth": {"portal": {"addServers": ["eve"]}}}))
    link = re.search(r"http\S+", sh("mcp-relay reload; mcp-relay user add eve --admin"))[0]
    (eve := Browser(web, public)).submit(eve.open(link), password=PASSWORD)
    page = eve.add_server("npm:notes")
    assert page.says("notes is added") and "<code>sh</code>" in page.body, page.text
    [path], client = POOLS.glob("added-*"), web.bearing(eve.make_token())
    session = client.session("/tools/notes/mcp")
    assert inside(session, "id -un") == (0, "mcp-pool-" + path.stem)
    for script in (f"{CONNECT} {PRIVATE}/portal/.additions.sock", f"cat {settings}",
                   "curl http://localhost/"):
        assert inside(session, script)[0] != 0
    assert "No use seen" not in eve.open("account/access").text

    # Publishing reloads, which must leave the pool of an install that is under way.
    npm.publish("notes", "2.0.0"), npm.publish("late", "1.0.0", needs={"KEY": "missing"})
    npm.gate.clear()
    waiting = eve.submit(eve.open("account/add?reference=npm:late"), "account/add")
    wait_until(lambda: "late" in npm.downloads[-1], "it downloads")
    page = eve.wait(eve.submit(page, "form=allow", allow="*"))
    assert "notes__sh" in Asker(client, base="/tools").names()
    npm.gate.set()
    assert eve.wait(waiting).says("KEY is not valid")
    assert sh("find /var/lib /var/cache /run/mcp-relay -maxdepth 3 -name '*added-late*'") == ""

    page = eve.wait(eve.submit(page, "addition", action="update"))
    assert page.says("from 1.0.0 to 2.0.0"), page.text
    path.write_text((right := path.read_text()) + "}")
    assert "is left out" in sh("mcp-relay reload")
    path.write_text(right)
    sh("systemctl restart mcp-relay")
    wait_until(lambda: client.get("/tools/notes/healthz").status == 200, "it is served")
    assert eve.wait(eve.submit(eve.open(page.url), "addition", action="remove")).says("is removed")
    assert not list(POOLS.glob("added-*"))
    assert show(f"mcp-relay-pool@{path.stem}", "ActiveState") == "inactive"
    settings.write_text(before)
    sh("mcp-relay reload")
    assert show(step, "ActiveState") == "inactive"


def test_a_call_is_approved_and_recorded_where_no_server_can_write(closing):
    settings, chat = pathlib.Path("/etc/mcp-relay/relay.json"), closing(WebServer())
    before, chat.on["/hook"] = settings.read_text(), lambda visit: visit.reply(200)
    settings.write_text(json.dumps({"publicUrl": "http://localhost/tools", "auth": {"portal": {}},
                                    "notify": {"url": chat.origin + "/hook"}}))
    write_pool("guarded", guarded={**SHELL_SERVER, "record": "all", "sandbox": False, "rules": [
        {"then": "ask", "approvers": "lea"}]})
    sh("mcp-relay reload")
    joe, lea = browsers = [Browser(web, "http://localhost/tools") for _ in range(2)]
    for browser, name in zip(browsers, ("joe", "lea")):
        sh(f"echo '{PASSWORD}' | mcp-relay user add {name} --password-stdin")
        browser.sign_in(name)
    session = web.bearing(joe.make_token()).session("/tools/guarded/mcp")
    running = in_background(inside, session, "ls /var/lib/mcp-relay-telemetry/ || "
                                             "ls /run/mcp-relay/private/telemetry")
    id = chat.wait_for("/hook").message["text"][-16:]
    sh("systemctl restart mcp-relay-telemetry")
    decide(lea, id)
    assert running.result(DEADLINE)[0] != 0
    assert "approved by lea" in joe.open("account/calls").text
    call, = ask("calls --user joe")["calls"]
    assert call["approvedBy"] == "lea" and "private" in str(call["arguments"]) and call["result"]
    wait_until(lambda: id in sh("journalctl MCP_APPROVER=lea MCP_OUTCOME=given"), "it is logged")
    sh("mcp-relay user remove joe; mcp-relay user remove lea")
    settings.write_text(before)
    (POOLS / "guarded.json").unlink()
    sh("mcp-relay reload")


def test_usage_traces_and_a_backup_that_is_restored_after_a_purge(closing):
    settings, collector = pathlib.Path("/etc/mcp-relay/relay.json"), closing(Collector())
    before = settings.read_text()
    settings.write_text(json.dumps({"publicUrl": "http://localhost/tools", "auth": {"portal": {}},
                                    "otlp": {"endpoint": collector.origin}}))
    write_pool("kept", kept={**SHELL_SERVER, "env": {"DATA": "${user.data}"}, "sandbox": True,
                             "revive": True})
    sh(f"mcp-relay reload; echo '{PASSWORD}' | mcp-relay user add kim --password-stdin")
    browser = Browser(web, "http://localhost/tools")
    browser.sign_in("kim")
    session = web.bearing(browser.make_token()).session("/tools/kept/mcp")
    assert inside(session, "echo mine >$DATA/a")[0] == 0
    assert collector.span("tools/call work")["values"]["user.name"] == "kim"
    assert ask("usage --user kim")["usage"][0]["calls"] == 1
    assert "kept" in browser.open("account/usage").text
    assert "spans_exported_total 0" not in web.get("/tools/metrics").body.decode()

    sh("mcp-relay backup /root/backup; apt-get purge -y mcp-relay")
    install()
    # Its folders then belong to the pool's user already.
    write_pool("kept", kept=SHELL_SERVER)
    sh("mcp-relay reload; mcp-relay status; mcp-relay restore /root/backup; mcp-relay user list")
    assert inside(session, "cat $DATA/a; touch $DATA/b") == (0, "mine")
    assert ask("usage --user kim")["usage"][0]["calls"] == 2
    assert "is there already" in sh("mcp-relay restore /root/backup", status=1)
    settings.write_text(before)
    (POOLS / "kept.json").unlink()
    sh("mcp-relay reload")


def test_stop_stops_everything_and_start_finds_the_pool_files():
    (POOLS / "b.json").unlink()
    sh("mcp-relay reload")
    assert show("mcp-relay-pool@b", "ActiveState") == "inactive"
    sh("systemctl stop mcp-relay")
    wait_until(lambda: not relay_processes() and not sh("find /run/mcp-relay -type s"), "it is so")
    for verb in "start", "restart":
        sh(f"systemctl {verb} mcp-relay")
        status = ask("status")
        assert status["ok"] and [pool["name"] for pool in status["pools"]] == ["a", "default"]
        wait_for_server("demo")


def test_at_an_upgrade_the_new_front_serves_while_the_old_one_finishes_its_calls():
    session, gate = web.session("/tools/a/mcp"), pathlib.Path("/var/lib/mcp-relay/a/gate")
    (hub := Asker(web, base="/tools")).call("demo__echo", message="x")
    call = begin_long_call(session, gate)
    pids = [s.get("pid") for s in ask("sessions")["sessions"]]
    pool, front, old_hub = pid_of(POOL_A), pid_of(FRONT), pid_of(HUB)
    assert "old code" not in sh("mcp-relay status")

    pasted = (POOLS / "default.json").read_text()
    assert "default.json" not in install()
    assert (POOLS / "default.json").read_text() == pasted
    assert pid_of(FRONT) != front and psutil.Process(pid_of(FRONT)).ppid() == 1
    assert "result" in hub.call("demo__echo", message="x") and psutil.pid_exists(front)
    end_long_call(call, gate)
    wait_for_exit(front, old_hub)

    assert inside(session, "echo same") == (0, "same")
    assert pid_of(POOL_A) == pool and show(FRONT, "ActiveState") == "active"
    assert sorted([s.get("pid") for s in ask("sessions")["sessions"]], key=str) == sorted(pids,
                                                                                          key=str)
    assert web.session("/tools/demo/mcp").echo("new keeper") == "new keeper"
    assert "pool a runs old code" in sh("mcp-relay status")
    sh("mcp-relay restart --pool a")
    assert "pool a runs old code" not in sh("mcp-relay status")


def test_a_front_that_has_taken_over_is_reloaded_watched_and_replaced_like_any():
    front, pinged = pid_of(FRONT), show(FRONT, "WatchdogTimestampMonotonic")
    sh(f"mcp-relay reload; systemctl reload {FRONT}")
    wait_until(lambda: show(FRONT, "WatchdogTimestampMonotonic") != pinged, "it pings the watchdog")
    install()
    wait_for_exit(front)
    os.kill(front := pid_of(FRONT), signal.SIGKILL)
    wait_until(lambda: pid_of(FRONT) not in (0, front), "systemd has replaced it")
    assert web.session("/tools/demo/mcp").echo("x") == "x"


def test_remove_stops_everything_and_purge_leaves_nothing():
    web.session("/tools/demo/mcp")
    sh("apt-get remove -y mcp-relay; nginx -t")
    assert relay_processes() == [] and (POOLS / "a.json").exists()

    sh("apt-get purge -y mcp-relay")
    assert sh("find /etc /run /tmp /usr /var/cache /var/lib /var/tmp -name '*mcp-relay*' "
              "! -path '/tmp/autopkgtest*' ! -path '/var/cache/apt/*' ! -path '/run/log/*' "
              "! -path '/etc/apt/*'") == ""
    assert sh("systemctl list-units --all --no-legend 'mcp-relay*.s*'") == ""
    assert "mcp-" not in sh("getent passwd; getent group")

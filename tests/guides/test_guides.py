"""A new host, taken through the guides as a reader would. The cases run in order."""
import contextlib
import json
import os
import pathlib
import pty
import re
import socket
import subprocess

import pytest

from harness.approvals import decide
from harness.client import SecureWeb, text_of
from harness.internet import Authority
from harness.issuer import Issuer
from harness.manual import Guide
from harness.portal import PASSWORD, App, Browser
from harness.provider import Provider
from harness.remote import WebServer
from harness.scripted import Asker
from harness.system import DEADLINE, SOURCE, in_background, wait_until
from host import POOLS, RELEASE_URL, ask, install, registry, serve_release, sh

HOST = "mcp.example.com"
RELAY_JSON = pathlib.Path("/etc/mcp-relay/relay.json")
SITE = pathlib.Path("/etc/nginx/sites-available/mcp-relay")
CERTBOT = pathlib.Path("/etc/letsencrypt/live") / HOST

web, people = SecureWeb(HOST, 443), {}


@pytest.fixture(autouse=True)
def hang_up():
    yield
    web.hang_up()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """The host trusts it, and the guides' names lead to loopback."""
    authority = Authority(tmp_path_factory.mktemp("authority"))
    sh(f"""cp {authority.file} /usr/local/share/ca-certificates/test.crt; update-ca-certificates
        echo 127.0.0.1 {HOST} >>/etc/hosts""")
    return authority


def accept(name, output):
    people[name] = browser = Browser(web, f"https://{HOST}")
    browser.submit(browser.open(re.search(r"https://\S+/portal/\S+", output)[0]), password=PASSWORD)
    return browser


def assistant_of(name):
    return Asker(App(web, f"https://{HOST}").connect(people[name]))


def configuration():
    return sh("find /etc/mcp-relay /etc/nginx ! -type d | sort | xargs md5sum")


def test_install():
    if not serve_release():
        install()
        pytest.skip("autopkgtest gives no release")
    with Guide("install", sh, {"https://packages.example.com/mcp-relay": RELEASE_URL}) as guide:
        variable = guide.left.popleft().text
        guide.sh = lambda script: sh(variable + script)
        guide.finish()


def test_setup_names_what_is_wrong_and_then_leaves_all_as_it_was(authority):
    before, (right, key) = configuration(), authority.issue(HOST)
    other, other_key = authority.issue("other.example.com")
    for arguments, cause in [
            ("", "give the name of this host"),
            ("--host 'a.example;include /etc/passwd'", "is no host's name"),
            (f"--host {HOST}", "there is no certificate for"),
            (f"--host {HOST}/tools", "only a site for https with no path"),
            (f"--host {HOST} --certificate /no/such --key {key}", "No such file"),
            (f"--host {HOST} --certificate {key} --key {key}", "is not in PEM format"),
            (f"--host {HOST} --certificate {other} --key {other_key}", "is for another name"),
            (f"--host {HOST} --certificate {right} --key {other_key}", "nginx refuses the new")]:
        assert cause in sh(f"mcp-relay setup {arguments}", 1)
        assert configuration() == before

    # Ours would come first, and take this one's visitors.
    pathlib.Path("/etc/nginx/sites-enabled/wiki").write_text(
        f"server {{ listen 443 ssl; server_name {HOST}; ssl_certificate {right};"
        f" ssl_certificate_key {key}; }}")
    assert "has that name" in sh(
        f"mcp-relay setup --host {HOST} --certificate {right} --key {key}", 1)
    os.unlink("/etc/nginx/sites-enabled/wiki")
    assert configuration() == before


def test_setup_asks_at_a_terminal_and_invites_nobody_until_nginx_serves(authority):
    files, before = authority.issue("other.example.com"), RELAY_JSON.read_text()
    pool, stranger = (POOLS / "default.json").read_text(), authority.issue("a.example.com")
    # These draw warnings on Debian 13, and the first answers for any name.
    for name in "a", "z":
        pathlib.Path(f"/etc/nginx/sites-enabled/{name}.other").write_text(
            f"server {{ listen 8443 ssl http2; server_name {name}.example.com;"
            " location / { include snippets/mcp-relay.conf; }"
            " ssl_certificate %s; ssl_certificate_key %s; }" % stranger)
    with socket.create_server(("127.0.0.1", 8443)):
        ours, theirs = pty.openpty()
        os.write(ours, ("https://Other.example.com:8443/\n%s\n%s\n" % files).encode())
        done = subprocess.run(["mcp-relay", "setup"], stdin=theirs, capture_output=True, text=True,
                              timeout=3 * DEADLINE)
    assert (done.returncode, done.stdout) == (1, "") and "does not answer" in done.stderr

    sh("rm /etc/nginx/sites-enabled/mcp-relay; systemctl restart nginx")
    os.write(ours, b"zed\n")
    done = subprocess.run(["mcp-relay", "setup"], stdin=theirs, capture_output=True, text=True,
                          timeout=3 * DEADLINE)
    assert done.stdout.startswith("https://other.example.com:8443/portal/"), done.stderr
    assert "the certificate that nginx serves" not in done.stderr
    wait_until(lambda: sh("curl -s --resolve other.example.com:8443:127.0.0.1 "
                          "https://other.example.com:8443/healthz", None) == "ok",
               "nginx's old workers have gone")
    assert [(user["user"], user["admin"]) for user in ask("user list")["users"]] == [("zed", True)]
    assert "setup changes no setting" in sh(f"mcp-relay setup --host {HOST}", 1)

    sh("mcp-relay user remove zed")
    RELAY_JSON.write_text(before)
    (POOLS / "default.json").write_text(pool)
    sh("mcp-relay reload")
    assert f"is not for {HOST}" in sh(f"mcp-relay setup --host {HOST}", 1)
    sh(f"rm {SITE} /etc/nginx/sites-enabled/{{mcp-relay,*.other}}; systemctl restart nginx")


def test_team(authority):
    registry().mirror(SOURCE / "tests/interop")
    pathlib.Path("/etc/npmrc").write_text(f"registry={registry().origin}/\n")
    CERTBOT.mkdir(parents=True)
    for name, path in zip(["fullchain.pem", "privkey.pem"], authority.issue(HOST)):
        (CERTBOT / name).symlink_to(path)
    comments = re.findall("//.*", RELAY_JSON.read_text())

    with Guide("team", sh) as guide:
        accept("ann", guide.step())
        assert text_of((ann := assistant_of("ann")).call("demo__echo", message="x")) == "x"
        guide.step()
        guide.step()
        accept("bob", guide.step())
    assert "memory__read_graph" in ann.names() and "demo__echo" not in ann.names()
    assert sh("nginx -t -q") == "" and str(CERTBOT) in SITE.read_text()
    assert all(comment in RELAY_JSON.read_text() for comment in comments)


def test_setup_can_be_run_again_and_overwrites_nothing():
    SITE.write_text(SITE.read_text() + "# Mine.\n")
    before = configuration()
    for arguments in "", f"--host {HOST} --admin ann":
        again = ask(f"setup {arguments}")
        assert (again["ok"], again["changed"], again["user"]) == (True, False, "ann")
        assert "invitation" not in again and configuration() == before
    assert not ask("setup --admin bob")["ok"]


def test_credentials():
    with Guide("credentials", sh) as guide:
        guide.step()
        sh("mcp-relay check --probe github")
        ann = people["ann"]
        assert ann.submit(ann.open("account/server?name=github"), TOKEN="ghp_" + 36 * "a")
        guide.step()
    wait_until(lambda: "github__get_issue" in assistant_of("ann").names(), "she has its tools")
    assert [name for name in assistant_of("bob").names() if "github" in name] == [
        "github__set_up_access"]


def test_database():
    sh("""runuser -u postgres -- createdb shop
        runuser -u postgres -- psql shop -c 'CREATE TABLE orders AS SELECT 1 AS id'""")
    with Guide("database", sh) as guide:
        guide.finish()
    assert sh("cd /; runuser -u postgres -- psql -At shop -c 'SELECT count(*) FROM orders'") == "1"
    assert "db__query" not in assistant_of("bob").names()
    assert "DELETE FROM orders" in sh("mcp-relay calls --server db")


def test_team_folders():
    with Guide("team-folders", sh) as guide:
        guide.finish()
    assert sh("find /srv/teams -type f") == "/srv/teams/sales/a.txt"


def test_approvals():
    report = "/srv/team/ann/report.txt"
    with Guide("approvals", sh) as guide:
        guide.step()
        lea = accept("lea", guide.step())
        guide.step()
        (ann := assistant_of("ann")).call("files__write_file", path=report, content="All is well")
        moving = in_background(lambda: ann.call(
            "files__move_file", source=report, destination="/srv/team/published/report.txt"))
        [waiting] = wait_until(lambda: ask("approvals")["approvals"], "the call waits")
        decide(lea, waiting["id"])
        assert not moving.result(DEADLINE)["result"].get("isError")
        guide.step()


def test_bot():
    with Guide("bot", sh) as guide:
        guide.step()
        guide.step()
        bot = web.bearing(pathlib.Path("/root/report-bot.token").read_text().strip())
        assert "memory__read_graph" in (names := Asker(bot).names())
        assert "memory__create_entities" not in names and "files__read_file" not in names
        guide.step()
    assert bot.get("/memory/healthz").status == 401


def test_offboarding():
    bob = App(web, f"https://{HOST}").connect(people["bob"])
    Asker(bob).call("memory__read_graph")
    sh("mcp-relay token add bob; echo key-of-bob | mcp-relay credential set bob github TOKEN")
    with Guide("offboarding", sh) as guide:
        guide.step()
        assert "Nothing is left" not in sh(guide.left[-2].text)
        guide.step()
        assert bob.get("/memory/healthz").status == 401
        guide.finish()
    assert "read_graph" in pathlib.Path("/root/bob-calls.csv").read_text()


def test_alerts():
    chat = WebServer()
    chat.behave = lambda visit: visit.reply(200, "ok")
    with contextlib.closing(chat), Guide(
            "alerts", sh, {"https://chat.example.com/hooks/your-hook": chat.origin}) as guide:
        guide.step()
        guide.step(lambda condition: wait_until(condition, "it has scraped", 3 * DEADLINE))
        guide.step()
        guide.step()
        wait_until(lambda: any(b"broken" in heard.body for heard in chat.log), "the channel hears")
        guide.step()
    assert "McpRelayServerFailing" in sh("curl -s localhost:9090/api/v1/rules")


def test_sizing():
    assert "worker_connections" in sh("mcp-relay check")
    with Guide("sizing", sh) as guide:
        guide.finish()


def test_git():
    sh("""git config --global user.name ann; git config --global user.email ann@example.com
        git config --global maintenance.auto false; git config --global receive.autogc false
        git init --bare -b main /root/origin.git""")
    with Guide("git", sh, {"git@git.example.com:it/mcp-config.git": "/root/origin.git"}) as guide:
        guide.step()
        sh("""git clone /root/origin.git /root/change; cd /root/change
            git rm pools/teams.json; git commit -m 'Remove a pool'; git push""")
        assert not re.search(r"\.env|tokens", sh("git -C /root/change ls-files"))
        guide.sh = lambda script: sh("cd /root/change\n" + script)
        guide.finish()
    assert "teams" not in [pool["name"] for pool in ask("status")["pools"]]
    assert not pathlib.Path("/etc/mcp-relay/.git").is_dir()


def test_single_sign_on():
    with contextlib.closing(Issuer()) as keys, contextlib.closing(Provider(keys)) as provider:
        with Guide("sso", sh, {"https://login.example.com/realms/team": provider.origin,
                               '"clientId": "mcp-relay"': '"clientId": "relay"'}) as guide:
            guide.step()
            guide.step()
            people["cy"] = cy = Browser(web, f"https://{HOST}")
            cy.open(cy.open().link("Sign in with your company account"))
            guide.step()
        assert "memory__read_graph" in assistant_of("cy").names()

        sh("mcp-relay user remove oidc:1")
        settings = json.loads(RELAY_JSON.read_text())
        settings["auth"]["links"] = {"dana": ["oidc:1"]}
        RELAY_JSON.write_text(json.dumps(settings))
        sh("mcp-relay reload")
        cy.open(cy.open().link("Sign in with your company account"))
        assistant_of("cy").call("memory__read_graph")
        assert "read_graph" in sh("mcp-relay calls --user dana")


def test_backup():
    ann = App(web, f"https://{HOST}").connect(people["ann"])
    entity = {"name": "kept", "entityType": "note", "observations": []}
    Asker(ann).call("memory__create_entities", entities=[entity])
    with Guide("backup", sh) as guide:
        guide.step()
        sh("""rm /etc/nginx/sites-*/mcp-relay*; systemctl restart nginx
            apt-get purge -y mcp-relay""")
        install()
        guide.finish()
    assert "kept" in text_of(Asker(ann).call("memory__read_graph"))


def test_cluster():
    sh("""cd /; runuser -u postgres -- psql -c "CREATE ROLE relay LOGIN PASSWORD 'secret'" \\
            -c 'CREATE DATABASE relay OWNER relay'
        echo DATABASE_PASSWORD=secret >>/etc/mcp-relay/relay.env""")
    token = ask("token add sam")["token"]
    with Guide("cluster", sh, {"db.example.com": "127.0.0.1", "YOUR-EDGE": "127.0.0.1"}) as guide:
        guide.step()
        sh(f"""rm /etc/nginx/sites-enabled/mcp-relay
            sed 's/10[.]0[.]0[.]/127.0.0./; s,/etc/ssl/certs/.*pem,{CERTBOT}/fullchain.pem,
                s,/etc/ssl/private/.*key,{CERTBOT}/privkey.pem,' \\
                /usr/share/doc/mcp-relay/examples/edge.conf >/etc/nginx/sites-enabled/edge
            systemctl restart nginx""")
        guide.step()
    assert web.bearing(token).session().id.startswith("0001")
    assert "ann" in [user["user"] for user in ask("user list")["users"]]
    assert os.path.exists("/var/lib/mcp-relay-portal/portal.db.moved")

"""Programs that know nothing of proxies, behind a sandbox's list; and servers with no keys."""
import os
import shutil
import socket
import subprocess

import pytest

from harness.api_servers import API_SERVERS, start_apis
from harness.client import text_of
from harness.internet import OTHER, PRIVATE, PUBLIC, TcpServer, carry
from harness.scripted import Asker
from harness.shell import SHELL, Shell, python
from node import BIN, node_version

CLIENTS = {
    "node": """node -e 'fetch(process.argv[1], {headers: {authorization: process.env.KEY}})
                        .then(response => response.text()).then(console.log)' URL""",
    "python": python("import os, sys, urllib.request as r; print(r.urlopen(r.Request(sys.argv[1], "
                     "headers={'Authorization': os.environ['KEY']})).read().decode())") + " URL",
    "curl": 'curl -sS -H "Authorization: $KEY" URL',
}


def entry(internet, **sandbox):
    node_version()
    trust = dict.fromkeys(["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CURL_CA_BUNDLE",
                           "GIT_SSL_CAINFO"], str(internet.authority.file))
    node = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node"))))
    return {**SHELL, "env": {"KEY": "the-real-key", **trust},
            "sandbox": {"read": [str(internet.authority.file), node], **sandbox}}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("way", ["directly", "by a proxy", "with a secret"])
def test_a_client_reaches_a_listed_host_and_no_other(internet, serve, client, way):
    site, other = internet.site(PUBLIC, 443, ["a.test"]), internet.site(OTHER, 443, ["b.test"])
    if way == "by a proxy":
        internet.leave_only_a_proxy().names, internet.dns.names = internet.dns.names, {}
    secrets = {"KEY": "a.test"} if way == "with a secret" else {}
    shell = Shell(serve(entry(internet, network=["a.test"], secrets=secrets),
                        env={"HTTPS_PROXY": f"{PRIVATE}:3128"} if way == "by a proxy" else {}))
    assert shell.out(CLIENTS[client].replace("URL", "https://a.test/")).endswith("hello")
    assert not shell.can(CLIENTS[client].replace("URL", "https://b.test/"))
    assert site.log[0].headers["Authorization"] == "the-real-key" and not other.log


def test_git_clones_from_a_listed_host_with_a_key_that_it_does_not_have(folder, internet, serve):
    subprocess.run("""git init -q work && echo text >work/file && cd work && git add file &&
                      git -c user.name=a -c user.email=a@a.test commit -qm first &&
                      git update-server-info""", shell=True, check=True, cwd=folder)

    def send_file(visit):
        if visit.headers["Authorization"] != "Basic YW5uOnRoZS1yZWFsLWtleQ==":
            return visit.reply(401, headers={"WWW-Authenticate": "Basic"})
        path = folder / "work/.git" / visit.route[1:]
        visit.reply(*(200, path.read_bytes()) if path.is_file() else (404,))

    internet.site(PUBLIC, 443, ["git.test"]).behave = send_file
    shell = Shell(serve(entry(internet, network=["git.test"], secrets={"KEY": "git.test"})))
    assert shell.out("git clone -q https://ann:$KEY@git.test/ copy; cat copy/file") == "text"
    assert not shell.can("grep -r the-real-key copy")


@pytest.mark.parametrize("host, network", [
    ("127.0.0.1", ["127.0.0.1:5432"]), ("localhost", ["127.0.0.1:5432"]),
    ("db.test", ["db.test:5432", f"{PRIVATE}:5432"]), (PUBLIC, "public")])
def test_the_real_postgres_server_reaches_its_database(postgres, closing, internet, serve, host,
                                                       network):
    def forward(client):
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(f"{postgres.folder}/.s.PGSQL.5432")
            carry(client, server)

    node_version()
    closing(TcpServer(("127.0.0.1", 5432), forward))
    internet.start(TcpServer, ("0.0.0.0", 5432), forward)
    internet.dns.names["db.test"] = PRIVATE
    relay = serve({"command": str(BIN / "mcp-server-postgres"), "sandbox": {"network": network},
                   "args": [f"postgresql://relay@{host}/postgres"]})
    assert '"answer": 42' in text_of(Asker(relay).call("query", sql="SELECT 6 * 7 AS answer"))
    assert "does not reach" not in relay.log.text


@pytest.mark.parametrize("network", ["public", ["a.test"]])
def test_chromium_opens_what_is_allowed_and_nothing_private(internet, serve, network):
    node_version()
    inner = internet.site(PRIVATE, names=["inner.test"])
    internet.site(PUBLIC, names=["a.test"]).behave = lambda visit: visit.reply(
        200, "<title>Outside</title><img src=http://inner.test/>", {"Content-Type": "text/html"})
    browser = Asker(serve({"command": str(BIN / "playwright-mcp"), "sandbox": {"network": network},
                           "args": ["--headless", "--executable-path", shutil.which("chromium")]}))
    assert "Page Title: Outside" in text_of(browser.call("browser_navigate", url="http://a.test/"))
    assert "ERR_CONNECTION_REFUSED" in text_of(
        browser.call("browser_navigate", url="http://inner.test/"))
    assert not inner.log


def test_real_servers_work_with_placeholders(internet, serve):
    node_version()
    start_apis(internet)
    relay = serve({name: server.entry(internet) for name, server in API_SERVERS.items()})
    for name, server in API_SERVERS.items():
        server.assert_works(Asker(relay, base=f"/{name}"))

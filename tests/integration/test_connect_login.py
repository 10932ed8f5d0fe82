"""`mcp-relay connect` as an OAuth client. The conformance suite has the issuers' variations."""
import hashlib
import json
import re
import stat
import threading
import urllib.error
import urllib.request

import psutil
import pytest

from harness.authorizer import BROWSER
from harness.client import text_of
from harness.system import DEADLINE, SOURCE, wait_until


@pytest.fixture(autouse=True)
def browsers_may_outlive_a_login(no_process_is_left):
    yield
    psutil.wait_procs(psutil.Process().children(), DEADLINE)


@pytest.fixture
def sign_in(connect, remote, issuer):
    def start(*options):
        client = connect(remote.url, *options, env={"BROWSER": BROWSER})
        streams = len(remote.heard("GET"))
        assert "result" in (reply := client.greet()), reply
        client.ask("tools/list")
        wait_until(lambda: any(heard.headers["Mcp-Session-Id"]
                               for heard in remote.heard("GET")[streams:]), "it has settled")
        return client

    return start


def stored(folder):
    [path] = folder.glob("mcp-relay/logins/*.json")
    return path


def visit(url):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(url, timeout=DEADLINE).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def link_of(client):
    client.log.wait_for("/authorize?")
    return re.search(r"http://\S+/authorize\?\S+", client.log.text)[0]


def test_a_login_lasts_and_only_its_owner_can_read_it(sign_in, issuer, remote, folder):
    (first := sign_in()).close()
    assert issuer.wait_for("/authorize").query["resource"] == remote.url
    assert "scope" not in issuer.wait_for("/authorize").query
    assert json.loads(stored(folder).read_text())["format"] == 1
    assert stat.S_IMODE(stored(folder).stat().st_mode) == 0o600
    assert stat.S_IMODE(stored(folder).parent.stat().st_mode) == 0o700
    assert not re.search("(access|refresh|code)-token", first.log.text)

    assert sign_in().echo("x") == "x"
    assert len(issuer.heard("/authorize")) == len(issuer.heard("/token")) == 1


def test_other_options_do_not_get_the_stored_login(sign_in, issuer):
    sign_in().close()
    sign_in("--scope", "admin")
    assert issuer.wait_for("/authorize", 2).query["scope"] == "admin"


def test_a_login_of_format_1_is_used_and_refreshed(connect, issuer, remote, folder):
    text = (SOURCE / "tests/integration/logins/format-1.json").read_text()
    for name, value in ("http://issuer.test", issuer.origin), ("http://remote.test", remote.origin):
        text = text.replace(name, value)
    name = hashlib.sha256(b"".join(
        len(part).to_bytes(4, "little") + part for part in (remote.url.encode(), b"")))
    (path := folder / f"mcp-relay/logins/{name.hexdigest()[:32]}.json").parent.mkdir(parents=True)
    path.write_text(text)
    issuer.clients["client-of-the-fixture"] = issuer.refresh["refresh-of-the-fixture"] = ""
    assert "result" in connect(remote.url).greet()
    assert len(issuer.asked("refresh_token")) == 1 and not issuer.heard("/authorize")


def test_a_person_with_no_browser_is_shown_the_link(connect, remote, issuer):
    client = connect(remote.url, env={"BROWSER": "no-such-browser"})
    client.begin("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
    link = link_of(client)
    callback = urllib.parse.unquote(re.search(r"redirect_uri=([^&]+)", link)[1])
    assert "Not this sign-in" in visit(callback + "?code=planted&state=guessed")
    assert "You are signed in" in visit(link)
    assert "result" in client.next_reply()
    assert len(issuer.heard("/token")) == 1


def test_processes_that_start_together_ask_the_person_once(connect, remote, issuer):
    clients = [connect(remote.url, env={"BROWSER": BROWSER}) for _ in range(4)]
    for client in clients:
        client.begin("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
    assert all("result" in client.next_reply() for client in clients)
    assert len(issuer.heard("/register")) == len(issuer.heard("/authorize")) == 1


def test_processes_refresh_their_login_once(sign_in, issuer, remote):
    clients = [sign_in() for _ in range(4)]
    issuer.access.clear()
    issuer.once("/token", lambda v: (remote.wait_for("tools/call", 12), issuer.behave(v)))
    for client in clients * 3:
        client.begin("tools/call", {"name": "echo", "arguments": {"text": "x"}})
    assert [text_of(client.next_reply()) for client in clients * 3] == ["x"] * 12
    assert len(issuer.asked("refresh_token")) == 1 and len(issuer.heard("/authorize")) == 1


def test_a_token_that_has_expired_is_not_shown(sign_in, issuer, remote, folder):
    sign_in().close()
    login = json.loads(stored(folder).read_text())
    login["grant"]["expires"] = 1
    stored(folder).write_text(json.dumps(login))
    remote.log.clear()
    sign_in()
    assert "Bearer " + login["grant"]["accessToken"] not in {
        heard.headers["Authorization"] for heard in remote.log}


def test_a_refresh_outlives_the_process_that_began_it(sign_in, issuer, folder):
    """Otherwise the old token would be spent, and the new one lost."""
    client, has_exited = sign_in(), threading.Event()
    issuer.access.clear()
    issuer.once("/token", lambda v: (has_exited.wait(DEADLINE), issuer.behave(v)))
    client.begin("tools/list")
    issuer.wait_for("/token", 2)
    client.process.kill()
    client.process.wait()
    has_exited.set()
    assert sign_in().echo("x") == "x" and len(issuer.heard("/authorize")) == 1


@pytest.mark.parametrize("forgotten", ["refresh", "clients"])
def test_a_dead_grant_sends_the_person_to_sign_in_again(sign_in, issuer, forgotten):
    client = sign_in()
    issuer.access.clear()
    getattr(issuer, forgotten).clear()
    assert client.echo("x") == "x"
    assert len(issuer.heard("/authorize")) == 2
    assert len(issuer.heard("/register")) == 1 + (forgotten == "clients")


def test_an_issuer_that_is_down_costs_no_login(sign_in, issuer):
    client = sign_in()
    issuer.access.clear()
    issuer.once("/token", lambda visit: visit.reply(503))
    assert "503" in client.error()
    assert client.echo("x") == "x" and len(issuer.heard("/authorize")) == 1


def test_more_scopes_are_asked_for_beside_the_old(sign_in, issuer):
    client, issuer.needed_scope = sign_in("--scope", "read"), "write"
    assert client.echo("x") == "x"
    assert [heard.query["scope"] for heard in issuer.heard("/authorize")] == ["read", "read write"]


def test_an_issuer_that_takes_no_resource(sign_in, issuer):
    issuer.on["/authorize"] = lambda visit: (
        issuer.send_back(visit, error="invalid_target") if "resource" in visit.query
        else issuer.behave(visit))
    assert sign_in().echo("x") == "x" and "resource" not in issuer.wait_for("/token").form


def test_a_client_that_is_known_does_not_register(sign_in, issuer, folder):
    (folder / "secret").write_bytes(b"\xef\xbb\xbfits-secret\r\n")
    sign_in("--client-id", "known", "--client-secret-file", folder / "secret")
    assert issuer.wait_for("/token").form["client_secret"] == "its-secret"
    assert not issuer.heard("/register") and "its-secret" not in stored(folder).read_text()


@pytest.mark.parametrize("metadata, cause", [
    ({"registration_endpoint": None}, "needs a client id"),
    ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
    ({"authorization_endpoint": "file:///etc/passwd"}, "no https URL"),
    ({"authorization_endpoint": "--help"}, "no https URL"),
    ({"issuer": "https://other.invalid"}, "another issuer"),
])
def test_an_unfit_issuer_is_not_visited(connect, remote, issuer, folder, metadata, cause):
    issuer.metadata.update(metadata)
    client = connect(remote.url, env={"BROWSER": f"mkdir {folder}/opened"})
    assert cause in client.greet()["error"]["message"]
    assert not (folder / "opened").exists()


def test_a_person_who_says_no(connect, remote, issuer):
    issuer.on["/authorize"] = lambda visit: issuer.send_back(visit, error="access_denied")
    message = connect(remote.url, env={"BROWSER": BROWSER}).greet()["error"]["message"]
    assert remote.origin in message and "access_denied" in message


def test_a_fixed_authorization_header_turns_oauth_off(connect, remote, issuer):
    client = connect(remote.url, "--header", "Authorization: Bearer stale")
    assert "401" in client.greet()["error"]["message"] and not issuer.log


def test_a_damaged_login_is_replaced_and_a_later_one_is_kept(connect, sign_in, remote, folder):
    sign_in().close()
    stored(folder).write_text("{")
    (client := sign_in()).close()
    assert "is damaged" in client.log.text

    stored(folder).write_text(later := '{"format": 2}')
    assert "a later release" in connect(remote.url).greet()["error"]["message"]
    assert stored(folder).read_text() == later

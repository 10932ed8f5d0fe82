"""The portal as an OAuth issuer."""
import base64
import contextlib
import json
import re
import socket
import sqlite3

import pytest

from harness.client import initialize, logins, tool_call
from harness.issuer import Issuer
from harness.portal import BACK, PASSWORD, App, Browser, add_person, error_of, with_portal
from harness.system import DEMO, in_parallel, wait_until

ON_BOTH_DATABASES = True
INVALID_GRANT = 400, "invalid_grant"


@pytest.fixture
def relay(gateway):
    return gateway()


@pytest.fixture
def ann(relay):
    return add_person(relay, "ann")


def status_with(relay, token, path="/mcp"):
    return relay.bearing(token).post(path, initialize()).status


def test_from_an_invitation_to_a_call_knowing_only_the_url(relay):
    link = relay.operate("user", "add", "ann").stdout.strip()
    browser = Browser(relay)
    assert "Your tools" in browser.submit(browser.open(link), password=PASSWORD).text

    challenge = relay.post("/mcp", initialize()).headers["WWW-Authenticate"]
    resource = browser.open(challenge.split('resource_metadata="')[1].split('"')[0]).json()
    assert resource["authorization_servers"] == [relay.url]
    metadata = relay.get("/.well-known/oauth-authorization-server").json()
    assert metadata["issuer"] == relay.url
    assert metadata["token_endpoint"] == relay.url + "/portal/oauth/token"
    assert metadata["code_challenge_methods_supported"] == ["S256"]

    app, other = App(relay), Browser(relay)
    consent = other.submit(other.open(app.link(resource=resource["resource"])),
                           username="ann", password=PASSWORD)
    assert "Editor asks to use your tools as ann" in consent.text and BACK in consent.text
    back = other.submit(consent)
    assert back.status == 303
    assert (back.answer["state"], back.answer["iss"]) == ("a b&c", relay.url)
    tokens = app.redeem(back.answer["code"])
    assert tokens.headers["Cache-Control"] == "no-store" and tokens.json()["expires_in"] == 3600
    assert relay.bearing(tokens.json()["access_token"]).session().echo("x") == "x"
    assert relay.ask("sessions")["sessions"][0]["user"] == "ann"


def test_consent_is_asked_each_time_and_can_be_denied(relay, ann):
    (app := App(relay)).connect(ann)
    denied = ann.submit(ann.open(app.link()), approve=None, deny="yes")
    assert denied.answer["error"] == "access_denied" and "code" not in denied.answer


def test_a_consent_form_counts_once_and_only_for_its_person(relay, ann):
    bob, app = add_person(relay, "bob"), App(relay)
    ticket = ann.open(app.link()).forms[0][1]["ticket"]
    assert bob.submit(bob.open(app.link()), ticket=ticket).status == 400
    consent = ann.open(app.link())
    assert len({ann.submit(consent).answer["code"] for _ in range(2)}) == 1
    assert ann.submit(ann.open(app.link()), ticket=consent.forms[0][1]["ticket"]).status == 400


@pytest.mark.parametrize("change, error", [
    ({"code_challenge": None}, "invalid_request"),
    ({"code_challenge_method": "plain"}, "invalid_request"),
    ({"code_challenge_method": None}, "invalid_request"),
    ({"response_type": "token"}, "unsupported_response_type"),
    ({"resource": "https://other.example/mcp"}, "invalid_target")], ids=str)
def test_a_mistake_goes_back_to_an_app_on_this_computer_and_to_no_other(relay, ann, change, error):
    assert ann.open(App(relay).link(**change)).answer["error"] == error
    page = ann.open(App(relay, redirect="https://app.example/cb").link(**change))
    assert page.status == 400 and error in page.text and not page.location


@pytest.mark.parametrize("registered, given, is_taken", [
    ("https://app.example/cb", "https://app.example/cb", True),
    ("https://app.example/cb?a=1", "https://app.example/cb?a=1", True),
    ("cursor://anysphere.cursor-mcp/oauth/callback", None, True),
    ("http://127.0.0.1:5000/back", "http://127.0.0.1:1/back", True),
    ("http://127.0.0.1/back", "http://127.0.0.1:1/other", False),
    ("https://app.example/cb", "https://app.example:1/cb", False),
    ("https://app.example/cb", "https://app.example/cb/../x", False),
    ("https://app.example/cb", "https://app.example.evil.example/cb", False),
    ("http://localhost/cb", "http://localhost:1@app.example/cb", False)])
def test_a_person_is_sent_only_where_the_app_has_registered(relay, ann, registered, given,
                                                            is_taken):
    page = ann.open(App(relay, redirect=registered).link(redirect_uri=given))
    if is_taken:
        assert ann.submit(page).location.startswith(given or registered)
    else:
        assert page.status == 400 and not page.location and not page.forms


@pytest.mark.parametrize("uris", [
    None, [], "https://a.example", [7], [None], ["javascript://x/%0aalert(1)"], ["data:/x"],
    ["JavaScript://x"], ["http://a.example/cb"], ["https://a.example/#x"], ["/cb"],
    ["https://a.example/\r\nX: y"], ["https://a.example/\0"], ["https://u@a.example/"],
    ["https://a.example/" + "a" * 1024], [BACK] * 11], ids=lambda uris: repr(uris)[:40])
def test_a_registration_with_a_bad_address_is_refused(relay, uris):
    assert error_of(App(relay, id="-").register(redirect_uris=uris)) == (
        400, "invalid_redirect_uri")


def test_a_registration_gets_what_there_is(relay):
    app = App(relay, grant_types=["urn:x", "authorization_code"], client_name="é" * 70,
              token_endpoint_auth_method="private_key_jwt")
    assert app.registration["token_endpoint_auth_method"] == "none"
    assert app.registration["client_name"] == "é" * 50
    assert error_of(app.web.send("POST", "oauth/register", "{")) == (400, "invalid_client_metadata")
    assert app.register(redirect_uris=[BACK], more="x" * 70000).status == 413
    preflight = app.web.send("OPTIONS", "oauth/token", headers={"Origin": "https://a.example"})
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, "*")


@pytest.fixture
def dump(request, database, folder):
    """Gives all that the database holds, as SQL."""
    def dump():
        if database:
            return request.getfixturevalue("postgres").dump(database)
        with contextlib.closing(sqlite3.connect(folder / "state/.portal/portal.db")) as file:
            return "\n".join(file.iterdump())

    return dump


def test_registrations_that_nobody_approves_are_bounded(relay, ann, dump):
    used, unused = App(relay), App(relay)
    used.connect(ann)
    in_parallel(lambda _: [App(relay) for _ in range(130)], range(4))
    assert len(re.findall(r"INSERT INTO \S*clients", dump())) == 501
    assert used.refresh(used.tokens["refresh_token"]).status == 200
    assert "not registered" in ann.open(unused.link()).text


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_client_with_a_secret_must_show_it(relay, ann, method):
    app = App(relay, token_endpoint_auth_method=method)
    secret, code = app.registration["client_secret"], app.code(ann)
    for wrong in None, "wrong":
        assert error_of(app.redeem(code, client_secret=wrong)) == (401, "invalid_client")
    basic = {"Authorization": "Basic " + base64.b64encode(f"{app.id}:{secret}".encode()).decode()}
    right = {"headers": basic, "client_id": None} if "basic" in method else {
        "client_secret": secret}
    refresh_token = app.redeem(code, **right).json()["refresh_token"]
    assert error_of(app.refresh(refresh_token, client_id=None)) == (401, "invalid_client")
    assert app.refresh(refresh_token, **right).status == 200


def test_a_code_is_for_one_client_one_verifier_and_one_use(relay, ann):
    app, other = App(relay), App(relay)
    for wrong in ({"code_verifier": other.verifier}, {"code_verifier": None},
                  {"client_id": other.id}, {"client_id": None}, {"redirect_uri": BACK + "2"}):
        code = app.code(ann)
        assert error_of(app.redeem(code, **wrong)) == error_of(app.redeem(code)) == INVALID_GRANT

    code = app.code(ann)
    answers = in_parallel(lambda _: app.redeem(code), range(6))
    [tokens] = [answer.json() for answer in answers if answer.status == 200]
    wait_until(lambda: status_with(relay, tokens["access_token"]) == 401, "it is revoked")
    assert error_of(app.ask(grant_type="password")) == (400, "unsupported_grant_type")


def test_a_token_is_bound_to_its_audience(gateway):
    relay = gateway({name: {"command": DEMO} for name in "ab"})
    ann, app = add_person(relay, "ann"), App(relay)
    app.connect(ann, resource=relay.url + "/a/mcp")
    assert [status_with(relay, app.tokens["access_token"], path)
            for path in ("/a/mcp", "/b/mcp", "/mcp")] == [200, 401, 401]
    assert error_of(app.refresh(app.tokens["refresh_token"], resource=relay.url)) == (
        400, "invalid_target")
    assert status_with(relay, app.tokens["refresh_token"], "/a/mcp") == 401
    assert error_of(app.refresh(app.tokens["access_token"])) == INVALID_GRANT

    app.connect(ann, resource=None)
    assert status_with(relay, app.tokens["access_token"], "/b/mcp") == 200
    narrow = app.refresh(app.tokens["refresh_token"], resource=relay.url + "/a/mcp").json()
    assert status_with(relay, narrow["access_token"], "/b/mcp") == 401


def test_refresh_tokens_rotate_and_one_that_is_used_again_ends_its_grant(relay, ann):
    session = (app := App(relay)).connect(ann).session()
    stream, first = session.listen(), app.tokens["refresh_token"]
    windows = [answer.json() for answer in in_parallel(app.refresh, [first] * 2)]
    assert all(status_with(relay, window["access_token"]) == 200 for window in windows)
    assert error_of(App(relay).refresh(windows[0]["refresh_token"])) == INVALID_GRANT
    latest = app.refresh(windows[1]["refresh_token"]).json()
    assert latest["access_token"][:21] == app.tokens["access_token"][:21]

    assert error_of(app.refresh(first)) == INVALID_GRANT
    stream.messages()
    assert status_with(relay, latest["access_token"]) == 401
    assert error_of(app.refresh(latest["refresh_token"])) == INVALID_GRANT


@pytest.mark.parametrize("count", [8, 80])
def test_refreshes_at_once_all_work_and_get_one_successor(relay, ann, count):
    (app := App(relay)).connect(ann)
    windows = [page.json() for page in in_parallel(app.refresh,
                                                   [app.tokens["refresh_token"]] * count)]
    [successor] = {window["refresh_token"] for window in windows}
    for token in {app.tokens["access_token"], *(window["access_token"] for window in windows)}:
        assert status_with(relay, token) == 200
    assert app.refresh(successor).status == 200


def test_windows_that_refresh_in_turn_keep_their_access_tokens(relay, ann):
    (app := App(relay)).connect(ann)
    windows = [app.tokens]
    for _ in range(12):
        windows.append(app.refresh(windows[-1]["refresh_token"]).json())
    assert {status_with(relay, window["access_token"]) for window in windows} == {200}


@contextlib.contextmanager
def unable_to_publish(relay, folder):
    relay.expected_in_log += ["the portal cannot write"]
    (path := folder / "state/.portal/published").unlink()
    path.mkdir()
    yield
    path.rmdir()


def test_a_request_that_got_503_can_be_repeated(relay, ann, folder):
    (app := App(relay)).connect(ann)
    code = (other := App(relay)).code(ann)
    with unable_to_publish(relay, folder):
        for page in app.refresh(app.tokens["refresh_token"]), other.redeem(code):
            assert error_of(page) == (503, "temporarily_unavailable")
            assert page.headers["Retry-After"]
    for page in app.refresh(app.tokens["refresh_token"]), other.redeem(code):
        assert status_with(relay, page.json()["access_token"]) == 200
    assert relay.ask("user", "list")["users"][0]["apps"] == 2


def test_a_page_that_has_stored_its_change_says_so_and_loses_nothing(relay, ann, folder):
    link, bob = relay.ask("user", "add", "bob")["invitation"], Browser(relay)
    with unable_to_publish(relay, folder):
        token = ann.make_token()
        assert "is not in effect yet" in ann.history[-1].text
        assert "Your tools" in bob.submit(bob.open(link), password=PASSWORD).text
    wait_until(lambda: status_with(relay, token) == 200, "the portal has caught up")


def test_offline_access_is_offered_by_the_issuer_and_not_by_the_resource(relay, ann):
    assert relay.get("/.well-known/oauth-authorization-server").json()["scopes_supported"] == [
        "offline_access"]
    assert "scopes_supported" not in relay.get("/.well-known/oauth-protected-resource").json()
    (app := App(relay)).connect(ann, scope="offline_access")
    assert app.tokens["scope"] == "offline_access" and app.tokens["refresh_token"]


def test_a_token_expires_but_what_it_has_begun_goes_on_until_it_is_revoked(gateway):
    relay = gateway(relay=with_portal(tokenLifetime=3))
    ann, app = add_person(relay, "ann"), App(relay)
    sse = app.connect(ann).sse()
    wait_until(lambda: status_with(relay, app.tokens["access_token"]) == 401, "it has expired")
    tokens = app.refresh(app.tokens["refresh_token"]).json()
    sse.web = relay.bearing(tokens["access_token"])
    assert sse.echo("still") == "still"
    assert app.ask("revoke", token=tokens["refresh_token"]).status == 200
    sse.stream.messages()


@pytest.mark.parametrize("way", ["access_token", "refresh_token", "page", "removal"])
def test_revoking_ends_a_call_in_flight(relay, ann, way):
    session = (app := App(relay)).connect(ann).session()
    call = session.begin(tool_call(1, "slow", token="t", seconds=200, steps=1000))
    assert call.next_message()["method"] == "notifications/progress"
    if way == "page":
        ann.submit(ann.open("account/access"), "revoke")
    elif way == "removal":
        relay.operate("user", "remove", "ann")
    else:
        assert error_of(App(relay).ask("revoke", token=app.tokens[way])) == INVALID_GRANT
        assert app.ask("revoke", token=app.tokens[way]).status == 200
    assert "error" in call.messages()[-1]
    assert status_with(relay, app.tokens["access_token"]) == 401
    assert error_of(app.refresh(app.tokens["refresh_token"])) == INVALID_GRANT
    assert app.ask("revoke", token="unknown").status == 200


def test_other_logins_work_beside_it(gateway, closing):
    issuer = closing(Issuer())
    public = "https://mcp.example.com"
    relay = gateway(relay={"publicUrl": public,
                           **logins("bot", portal={}, **issuer.settings()["auth"])})
    personal = add_person(relay, "ann", public=public).make_token()
    for token in "secret-of-bot", issuer.token(), personal, relay.ask("token", "add", "x")["token"]:
        assert status_with(relay, token) == 200
    assert relay.get("/.well-known/oauth-protected-resource").json()["authorization_servers"] == [
        public, issuer.settings()["auth"]["oauth"]["issuer"]]


def test_calls_go_on_while_the_portal_is_down_and_the_front_restarts(relay, ann):
    web = App(relay).connect(ann)
    with relay.portal_frozen():
        relay.kill(relay.front)
        wait_until(lambda: relay.get("/healthz").status == 200, "the front is back")
        assert web.session().echo("x") == "x"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "[::ffff:127.0.0.1]",
                                  "2130706433", "0x7f.1", "127.1"])
def test_a_metadata_document_is_not_fetched_from_this_host(relay, ann, host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        app = App(relay, id=f"https://{host}:{listener.getsockname()[1]}/client.json")
        page = ann.open(app.link())
        assert page.status == 400 and "not at a public address" in page.text
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_stranger_cannot_make_it_fetch_anything(relay):
    page = Browser(relay).open(App(relay, id="https://0x7f.1:1/client.json").link())
    assert page.status == 200 and "password" in page.forms[0][1]


def test_no_secret_is_stored_or_logged_as_it_is(relay, ann, folder, dump):
    app = App(relay, token_endpoint_auth_method="client_secret_post")
    code, secret = app.code(ann), app.registration["client_secret"]
    tokens = app.redeem(code, client_secret=secret).json()
    secrets = [PASSWORD, code, secret, tokens["access_token"], tokens["refresh_token"],
               ann.make_token(), *(v for jar in ann.cookies.values() for v in jar.values())]
    stored = b"".join(path.read_bytes() for path in folder.glob("state/.portal/*"))
    stored += dump().encode()
    assert b"$argon2id$" in stored
    assert not [s for s in secrets if s.encode() in stored or s in relay.log.text]
    assert json.loads((folder / "state/.portal/logins").read_text().split("\n")[0]) == {"format": 1}

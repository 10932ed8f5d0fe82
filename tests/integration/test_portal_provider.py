"""Signing in at a company's provider that may misbehave. tests/interop has a real one."""
import json

import pytest

from harness.client import initialize
from harness.issuer import Issuer
from harness.portal import App, Browser, add_person, error_of, with_portal
from harness.remote import WebServer
from harness.system import DEMO, wait_until

ON_BOTH_DATABASES = True


class Provider(WebServer):
    """It signs in whomever `claims` describes, without a question."""

    def __init__(self, keys):
        super().__init__()
        self.keys, self.claims, self.more = keys, {"sub": "1", "groups": ["staff"]}, None

    def behave(self, visit):
        if visit.route == "/.well-known/openid-configuration":
            visit.reply(200, {"issuer": self.origin, "jwks_uri": self.keys.url + "/keys", **{
                name + "_endpoint": f"{self.origin}/{name}"
                for name in ("authorization", "token", *["userinfo"] * bool(self.more))}})
        elif visit.route == "/authorization":
            self.asked = visit.query
            visit.reply(302, b"", {
                "Location": f"{self.asked['redirect_uri']}?code=c&state={self.asked['state']}"})
        elif visit.route == "/token":
            visit.reply(200, {"access_token": "a", "id_token": self.keys.token(**{
                "iss": self.origin, "aud": "relay", "nonce": self.asked["nonce"], **self.claims})})
        else:
            visit.reply(*((200, self.more) if visit.route == "/userinfo" else (404,)))


@pytest.fixture
def provider(closing):
    return closing(Provider(closing(Issuer())))


@pytest.fixture
def company(gateway, provider, folder):
    def start(links=None, **oidc):
        (folder / "relay.env").write_text("SECRET=shared-secret\n")
        (folder / "relay.env").chmod(0o600)
        settings = with_portal(oidc={"issuer": provider.origin, "clientId": "relay",
                                     "clientSecret": "${SECRET}", "allow": ["group:staff"], **oidc})
        settings["auth"]["links"] = links or {}
        return gateway({"one": {"command": DEMO, "allow": ["group:staff", "ann"]}}, settings)

    return start


def sign_in(relay):
    assert "Your tools" in (browser := Browser(relay)).open().text
    return browser


def users(relay):
    return {user["user"]: user for user in relay.ask("user", "list")["users"]}


def test_the_providers_groups_feed_allow(company, provider):
    relay = company(admins=["boss@example.com"])
    assert App(relay).connect(Browser(relay)).session().echo("x") == "x"
    exchange = provider.wait_for("/token")
    assert exchange.headers["Authorization"] == "Basic cmVsYXk6c2hhcmVkLXNlY3JldA=="
    assert "in the clear" not in relay.log.text

    provider.claims = {"sub": "2"}
    provider.more = {"sub": "2", "groups": ["staff"], "email": "Boss@example.com",
                     "email_verified": True}
    assert sign_in(relay).open("admin/people").status == 200
    assert {name: user["admin"] for name, user in users(relay).items()} == {
        "oidc:1": False, "oidc:2": True}


@pytest.mark.parametrize("claims, more, status", [
    ({"groups": ["guests"]}, None, 403),
    ({"groups": [], "email": "a@example.com", "email_verified": False}, None, 403),
    ({"groups": ["x\ngroup:staff"]}, None, 403),
    ({"aud": "other"}, None, 502), ({"aud": ["relay", "other"], "azp": "other"}, None, 502),
    ({"iss": "https://other.example"}, None, 502), ({"nonce": "old"}, None, 502),
    ({"exp": 1}, None, 502), ({"sub": ""}, None, 502),
    ({"key": "secret", "kid": "first"}, None, 502),
    ({"groups": None}, {"sub": "other", "groups": ["staff"]}, 502)], ids=str)
def test_nobody_else_gets_in(company, provider, claims, more, status):
    relay = company(allow=["group:staff", "*@example.com"])
    provider.keys.add_key("secret", "ES256", publish=False)
    provider.claims, provider.more = {**provider.claims, **claims}, more
    assert Browser(relay).open().status == status and not users(relay)


def test_a_sign_in_cannot_be_finished_in_another_browser(company):
    relay = company()
    (victim := Browser(relay)).send("GET", "")
    assert victim.open(Browser(relay).send("GET", "").location).status == 400


def test_only_a_link_joins_it_to_a_local_name(company, provider):
    relay = company(links={"ann": ["oidc:1"]})
    for name in "ann", "bob":
        add_person(relay, name, "--admin")
    for provider.claims["sub"], status in ("1", 200), ("bob", 403):
        (browser := Browser(relay)).open("sign/provider")
        assert browser.open("admin/people").status == status
    assert set(users(relay)) == {"ann", "bob", "oidc:bob"}
    assert [Browser(relay).sign_in(name).status for name in ("ann", "bob")] == [403, 200]


def test_all_lapses_without_a_fresh_sign_in(company):
    relay = company(maxAge=5)
    app, personal = App(relay), relay.bearing(sign_in(relay).make_token())
    webs = app.connect(sign_in(relay)), personal
    for stream in [web.session().listen() for web in webs]:
        stream.messages()
    assert [web.post("/mcp", initialize()).status for web in webs] == [401, 401]
    assert error_of(app.refresh(app.tokens["refresh_token"])) == (400, "invalid_grant")
    assert users(relay)["oidc:1"]["state"] == "lapsed"
    sign_in(relay)
    assert personal.post("/mcp", initialize()).status == 200


@pytest.mark.parametrize("way", ["sign-in", "reload"])
def test_somebody_who_is_no_longer_allowed_is_out_at_once(company, provider, folder, way):
    relay = company()
    web = relay.bearing(sign_in(relay).make_token())
    if way == "sign-in":
        provider.claims["groups"] = []
        assert Browser(relay).open().status == 403
    else:
        settings = json.loads((path := folder / "servers.json").read_text())
        settings["relay"]["auth"]["portal"]["oidc"]["allow"] = ["group:other"]
        path.write_text(json.dumps(settings))
        relay.operate("reload")
    wait_until(lambda: web.post("/mcp", initialize()).status == 401, "the token is refused")


def test_a_provider_that_is_down_is_named(company, provider):
    provider.on["GET"] = lambda visit: visit.reply(503)
    page = Browser(company()).open()
    assert page.status == 502 and provider.origin in page.text and "503" in page.text


@pytest.mark.parametrize("change, status, said", [
    ({}, 0, "in the clear"), ({"allow": None}, 1, "needs allow"),
    ({"alow": []}, 1, 'did you mean "allow"'), ({"issuer": "http://a.example"}, 1, "https"),
    ({"clientSecret": "${NOT_SET_HERE}"}, 1, "NOT_SET_HERE"), ({"maxAge": 0}, 1, "a second")])
def test_check_finds_the_slips(check, change, status, said):
    oidc = {"issuer": "https://a.example", "clientId": "c", "clientSecret": "written-out",
            "allow": "*", **change}
    done = check({"mcpServers": {"one": {"command": DEMO}}, "relay": with_portal(
        oidc={key: value for key, value in oidc.items() if value is not None})})
    assert done.returncode == status and said in done.stderr and "written-out" not in done.stderr

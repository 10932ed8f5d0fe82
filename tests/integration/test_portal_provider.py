"""Signing in at a company's provider that may misbehave. tests/interop has a real one."""
import json

import pytest

from harness.client import initialize
from harness.portal import App, Browser, add_person, error_of, with_portal
from harness.provider import ENTRA, GOOGLE, users
from harness.system import DEMO, wait_until

ON_BOTH_DATABASES = True


def test_the_providers_groups_feed_allow(company, provider):
    relay = company(admins=["boss@example.com"])
    assert App(relay).connect(Browser(relay)).session().echo("x") == "x"
    exchange = provider.wait_for("/token")
    assert exchange.headers["Authorization"] == "Basic cmVsYXk6c2hhcmVkLXNlY3JldA=="
    assert "in the clear" not in relay.log.text

    provider.claims = {"sub": "2"}
    provider.more = {"sub": "2", "groups": ["staff"], "email": "Boss@example.com",
                     "email_verified": True}
    assert provider.sign_in(relay).open("admin/people").status == 200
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


ADDRESS = {"email": "ann@example.com", "groups": []}


@pytest.mark.parametrize("endpoint, claims, more, refusal", [
    # Okta's thin ID token: the OIDC reference in https://github.com/okta/okta-developer-docs
    ("/v1/authorize", {}, {"email_verified": True}, None),
    ("/v1/authorize", {}, {"email": "bob@example.com", "email_verified": True}, "email_verified"),
    ("/v1/authorize", {"email_verified": False}, {"email_verified": True}, "email_verified"),
    # optional-claims-reference.md in https://github.com/MicrosoftDocs/entra-docs
    (ENTRA, {"xms_edov": True}, None, None), (ENTRA, {"xms_edov": "1"}, None, None),
    (ENTRA, {"xms_edov": False}, None, "xms_edov"), (ENTRA, {}, None, "xms_edov"),
    # id-token-claims-reference.md there
    (ENTRA, {"email": None, "groups": None, "_claim_names": {"groups": "src1"}}, None, "too many"),
    # src/auth/loginticket.ts in https://github.com/googleapis/google-auth-library-nodejs
    (GOOGLE, {"email_verified": True, "hd": "example.com"}, None, None),
    (GOOGLE, {"email_verified": True}, None, "private account"),
    (GOOGLE, {"email_verified": True, "hd": "other.example"}, None, "private account")], ids=str)
def test_an_address_counts_as_each_vendor_vouches_for_it_and_a_refusal_says_why(
        company, provider, endpoint, claims, more, refusal):
    relay, provider.authorize = company(allow=["group:staff", "*@example.com"]), endpoint
    provider.scopes = ["openid"] + ["offline_access"] * (endpoint != GOOGLE)
    provider.claims.update(ADDRESS | claims)
    provider.more = more and {"sub": "1", **ADDRESS, **more}
    page = Browser(relay).open()
    assert page.status == (403 if refusal else 200) and (refusal or "ann@example.com") in page.text
    assert (provider.asked.get("access_type") == "offline") == (endpoint == GOOGLE)


def test_userinfo_is_found_where_only_the_openid_document_has_it(company, provider):
    """https://github.com/authelia/authelia/blob/master/internal/oidc/discovery.go"""
    provider.claims["groups"], provider.more = None, {"sub": "1", "groups": ["staff"]}
    provider.on["/.well-known/oauth-authorization-server"] = lambda visit: visit.reply(
        200, provider.metadata() | {"userinfo_endpoint": None})
    provider.sign_in(relay := company())
    assert users(relay)["oidc:1"]["groups"] == ["staff"]


def test_an_issuer_that_stands_for_every_tenant_admits_nobody(company, provider):
    provider.on["/common/v2.0/.well-known/openid-configuration"] = lambda visit: visit.reply(
        200, provider.metadata() | {"issuer": provider.origin + "/{tenantid}/v2.0"})
    provider.claims["iss"] = provider.origin + "/anybody/v2.0"
    relay = company(issuer=provider.origin + "/common/v2.0")
    assert Browser(relay).open().status == 502 and not users(relay)


def test_people_appear_by_name_and_address(company, provider):
    relay = company(admins=["group:staff"])
    ann = provider.sign_in(relay, sub="7c9e", name="=Ann <b>Ek", email="ann@example.com",
                           email_verified=True)
    assert App(relay).connect(ann).session().echo("x") == "x"
    relay.operate("token", "add", "ANN@example.com")
    for command in ["user", "list"], ["token", "list"], ["sessions"], ["usage", "--csv"], [
            "usage", "--user", "ann@example.com"]:
        text = relay.operate(*command).stdout
        assert "=Ann <b>Ek" in text and "ann@example.com" in text, command
    assert ",'=Ann" in relay.operate("usage", "--csv").stdout.replace('"', "")
    for path in "people", "person?name=oidc:7c9e", "sessions", "usage":
        page = ann.open("admin/" + path)
        assert "=Ann <b>Ek" in page.text and "ann@example.com" in page.text, path
        assert "b" not in page.tags


def test_an_address_that_two_people_have_names_neither(company, provider):
    relay = company()
    for sub in "12":
        provider.sign_in(relay, sub=sub, email="ann@example.com", email_verified=True)
    said = relay.operate("user", "suspend", "ann@example.com", status=1).stderr
    assert "oidc:1" in said and "oidc:2" in said
    assert {user["state"] for user in users(relay).values()} == {"active"}


def test_a_sign_in_cannot_be_finished_in_another_browser(company):
    relay = company()
    (victim := Browser(relay)).send("GET", "")
    assert victim.open(Browser(relay).send("GET", "").location).status == 400


def test_only_a_link_joins_it_to_a_local_name(company, provider):
    relay = company(auth={"links": {"ann": ["oidc:1"]}})
    for name in "ann", "bob":
        add_person(relay, name, "--admin")
    for provider.claims["sub"], status in ("1", 200), ("bob", 403):
        (browser := Browser(relay)).open("sign/provider")
        assert browser.open("admin/people").status == status
    assert set(users(relay)) == {"ann", "bob", "oidc:bob"}
    assert [Browser(relay).sign_in(name).status for name in ("ann", "bob")] == [403, 200]


def test_all_lapses_without_a_fresh_sign_in(company, provider):
    relay = company(maxAge=5)
    app, personal = App(relay), relay.bearing(provider.sign_in(relay).make_token())
    webs = app.connect(provider.sign_in(relay)), personal
    for stream in [web.session().listen() for web in webs]:
        stream.messages()
    assert [web.post("/mcp", initialize()).status for web in webs] == [401, 401]
    assert error_of(app.refresh(app.tokens["refresh_token"])) == (400, "invalid_grant")
    assert users(relay)["oidc:1"]["state"] == "lapsed"
    provider.sign_in(relay)
    assert personal.post("/mcp", initialize()).status == 200


@pytest.mark.parametrize("way", ["sign-in", "reload"])
def test_somebody_who_is_no_longer_allowed_is_out_at_once(company, provider, folder, way):
    relay = company()
    web = relay.bearing(provider.sign_in(relay).make_token())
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
    ({"clientSecret": "${NOT_SET_HERE}"}, 1, "NOT_SET_HERE"), ({"maxAge": 0}, 1, "a second"),
    ({"admins": ["it"]}, 0, '"group:it"')])
def test_check_finds_the_slips(check, change, status, said):
    oidc = {"issuer": "https://a.example", "clientId": "c", "clientSecret": "written-out",
            "allow": "*", **change}
    done = check({"mcpServers": {"one": {"command": DEMO}}, "relay": with_portal(
        oidc={key: value for key, value in oidc.items() if value is not None})})
    assert done.returncode == status and said in done.stderr and "written-out" not in done.stderr


def test_a_refusal_names_the_groups_that_the_provider_gives(gateway, provider):
    relay = gateway(relay=provider.settings(), env={"SECRET": "shared"})
    provider.claims["groups"] = ["/staff", "guests"]
    assert Browser(relay).open().says("The provider gives these groups: /staff, guests.")

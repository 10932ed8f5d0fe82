"""The relay as an OAuth resource server."""
import hashlib
import hmac
import json
import time

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import get_default_algorithms
from jwt.utils import base64url_encode

from harness.client import initialize, logins, tool_call
from harness.issuer import AUDIENCE, MAKERS, Issuer
from harness.system import DEMO

ONE = {"command": DEMO, "lazy": False}
METADATA = "/.well-known/oauth-protected-resource"


@pytest.fixture
def issuer(closing):
    return closing(Issuer())


def knock(web, token, path="/mcp"):
    return web.bearing(token).post(path, initialize())


def forge(header, claims, secret=None):
    signed = b".".join(base64url_encode(json.dumps(part).encode()) for part in (header, claims))
    signature = hmac.digest(secret, signed, hashlib.sha256) if secret else b""
    return (signed + b"." + base64url_encode(signature)).decode()


def test_the_challenge_leads_to_the_metadata(serve, issuer):
    web = serve(ONE, {**issuer.settings(scopes=["mcp"]), "publicUrl": AUDIENCE})
    assert web.get("/one/mcp").headers["WWW-Authenticate"] == (
        f'Bearer realm="mcp-relay", resource_metadata="{AUDIENCE}{METADATA}/one/mcp", scope="mcp"')
    assert web.get(METADATA + "/one/mcp").json() == {
        "resource": AUDIENCE + "/one/mcp", "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"], "scopes_supported": ["mcp"]}
    assert web.get(METADATA).json()["resource"] == AUDIENCE


@pytest.mark.parametrize("algorithm", MAKERS)
def test_each_algorithm_is_accepted_and_its_signature_checked(serve, issuer, algorithm):
    issuer.add_key("key", algorithm)
    issuer.add_key("rogue", algorithm, publish=False)
    web = serve(ONE, issuer.settings())
    assert web.bearing(issuer.token("key")).session().echo("x") == "x"
    assert b"signature is wrong" in knock(web, issuer.token("rogue", kid="key")).body


@pytest.mark.parametrize("members", [
    {"e": "AQ"}, {"e": "AAE"}, {"e": "AAAB"},
    {"use": "enc", "key_ops": ["verify"]}, {"use": "sig", "key_ops": ["encrypt"]},
])
def test_a_key_that_is_unsafe_or_for_another_use_is_left_out(serve, issuer, members):
    issuer.add_key("rsa", "RS256")
    issuer.members["rsa"] = members
    assert b"unknown key" in knock(serve(ONE, issuer.settings()), issuer.token("rsa")).body


def with_two_algorithms(issuer):
    signed = b".".join(map(base64url_encode, [b'{"alg":"RS256","kid":"rsa","alg":"PS512"}',
                                              json.dumps(issuer.claims()).encode()]))
    signature = get_default_algorithms()["PS512"].sign(signed, issuer.keys["rsa"][1])
    return (signed + b"." + base64url_encode(signature)).decode()


def public_key_as_secret(issuer):
    public = issuer.keys["rsa"][1].public_key()
    secret = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return forge({"alg": "HS256", "kid": "rsa"}, issuer.claims(), secret)


@pytest.mark.parametrize("make, cause", [
    (lambda i: i.token(exp=time.time() - 1), "has expired"),
    (lambda i: i.token(exp=None), "does not say when it expires"),
    (lambda i: i.token(nbf=time.time() + 600), "not valid yet"),
    (lambda i: i.token(aud=AUDIENCE + ".evil"), "another audience"),
    (lambda i: i.token(aud=None), "another audience"),
    (lambda i: i.token(aud="x\n" + AUDIENCE), "another audience"),
    (lambda i: i.token(iss=i.url + "2"), "another issuer"),
    (lambda i: i.token(nonce="n"), "no access token"),
    (lambda i: i.token(at_hash="h"), "no access token"),
    (lambda i: i.token(typ="ID"), "no access token"),
    (lambda i: i.token(token_use="id"), "no access token"),
    (lambda i: i.token(events={"backchannel-logout": {}}), "no access token"),
    (lambda i: i.token(kind="logout+jwt"), "no access token"),
    (lambda i: i.token(sub=None), "names no user"),
    (lambda i: forge({"alg": "none", "kid": "rsa"}, i.claims()), "not signed by"),
    (public_key_as_secret, "not signed by"),
    (lambda i: i.token(kid="other"), "unknown key"),
    (lambda i: "a.b.c", "no JWT"),
    (with_two_algorithms, "no JWT"),
])
def test_a_bad_token_is_refused_with_its_cause(serve, issuer, make, cause):
    issuer.add_key("rsa", "RS256")
    web = serve(ONE, issuer.settings())
    refused = knock(web, make(issuer))
    assert refused.status == 401 and cause in refused.json()["error"]["message"]
    assert 'error="invalid_token"' in refused.headers["WWW-Authenticate"] and not web.keepers


def test_a_missing_scope_is_403_and_names_what_to_ask_for(serve, issuer):
    web = serve({"one": ONE, "ops": {**ONE, "allow": ["scope:admin", "group:ops"]}},
                issuer.settings(scopes="mcp", groupsClaim="realm.roles"))
    for path, scope, needed in ("/one/mcp", "mcp2", "mcp"), ("/ops/mcp", "mcp", "mcp admin"):
        refused = knock(web, issuer.token(scope=scope), path)
        assert refused.status == 403 and not web.keepers
        assert 'error="insufficient_scope"' in refused.headers["WWW-Authenticate"]
        assert refused.headers["WWW-Authenticate"].endswith(f'scope="{needed}"')
    for claims in {"scp": ["mcp", "admin"]}, {"scope": "mcp", "realm": {"roles": ["ops"]}}:
        assert knock(web, issuer.token(**claims), "/ops/mcp").status == 200


def test_without_an_audience_a_token_is_good_for_the_url_that_it_names(serve, issuer):
    web = serve({"a": ONE, "ab": ONE}, {**issuer.settings(audience=None), "publicUrl": AUDIENCE})
    for audience, statuses in (AUDIENCE + "/", [200, 200]), (AUDIENCE + "/a/mcp", [200, 401]):
        token = issuer.token(aud=["other", audience])
        assert [knock(web, token, path).status for path in ("/a/mcp", "/ab/mcp")] == statuses


def test_a_new_key_is_fetched_at_a_limited_rate_and_a_dropped_one_stops_working(serve, issuer):
    web, old = serve(ONE, issuer.settings()), issuer.token()
    issuer.wait_for("/realm/keys")
    stream = web.bearing(old).session().listen()
    issuer.published.clear()
    issuer.add_key("second", "EdDSA")
    assert knock(web, issuer.token("second")).status == 200
    assert stream.messages() == [] and knock(web, old).status == 401
    assert {knock(web, issuer.token(kid=f"k{i}")).status for i in range(20)} == {401}
    assert len(issuer.heard("/realm/keys")) <= 3


def test_cached_keys_work_while_the_issuer_is_down_and_across_a_restart(serve, issuer):
    web = serve(ONE, issuer.settings())
    assert knock(web, issuer.token()).status == 200
    issuer.is_down = True
    web.kill(web.front)
    assert knock(web, issuer.token(sub="bob")).status == 200
    web.log.wait_for("those from before stay in use")


def test_metadata_that_names_another_issuer_gives_no_keys(serve, issuer):
    issuer.claimed_url += "/other"
    web = serve(ONE, issuer.settings())
    assert knock(web, issuer.token()).status == 503 and not issuer.heard("/realm/keys")


@pytest.mark.parametrize("links, status", [({}, 404), ({"ann": "oauth:ann"}, 200)])
def test_names_from_two_logins_are_two_users_unless_linked(serve, issuer, links, status):
    web = serve(ONE, logins("ann", links=links, **issuer.settings()["auth"]))
    session = web.user("ann").session()
    session.web = web.bearing(issuer.token())
    assert session.post(tool_call(1, "echo", message="x")).status == status


def test_a_glob_fits_the_names_of_one_login_only(serve, issuer):
    web = serve({**ONE, "allow": ["o*", "*-admin", "oauth:a*"]}, issuer.settings())
    assert [knock(web, issuer.token(sub=sub)).status for sub in ("x-admin", "ann")] == [403, 200]


@pytest.mark.parametrize("claims", [
    {"kind": "at+jwt"}, {"kind": "application/okta-internal-at+jwt"},
    {"typ": "Bearer", "nonce": "n", "scope": "openid"},
    {"groups": [f"CN=Group {n},OU=Groups,OU=Berlin,DC=corp,DC=example,DC=com" for n in range(200)]},
], ids=["RFC 9068", "Okta", "Keycloak", "200 groups"])
def test_access_tokens_of_real_shapes_are_accepted(serve, issuer, claims):
    assert knock(serve(ONE, issuer.settings()), issuer.token(**claims)).status == 200


def test_the_scopes_to_ask_for_may_differ_from_those_in_the_token(serve, issuer):
    web = serve(ONE, issuer.settings(scopes="mcp", advertisedScopes="api://id/mcp"))
    assert web.get(METADATA).json()["scopes_supported"] == ["api://id/mcp"]
    assert 'scope="api://id/mcp"' in knock(web, issuer.token()).headers["WWW-Authenticate"]
    assert knock(web, issuer.token(scp="mcp")).status == 200


def test_metadata_may_be_redirected_and_a_new_key_may_have_an_old_id(serve, issuer):
    issuer.redirects = True
    web = serve(ONE, issuer.settings())
    web.log.wait_for(f"keys of {issuer.url}: 1")
    issuer.add_key("first", "ES256", publish=False)
    assert knock(web, issuer.token()).status == 200

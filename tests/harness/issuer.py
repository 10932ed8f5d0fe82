"""An OAuth issuer on loopback that publishes keys, and signs whatever a test asks it to."""
import json
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from .remote import WebServer

AUDIENCE = "https://mcp.example.com"
MAKERS = {"RS256": lambda: rsa.generate_private_key(65537, 2048),
          "PS256": lambda: rsa.generate_private_key(65537, 2048),
          "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
          "RS512": lambda: rsa.generate_private_key(65537, 2048),
          "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
          "ES512": lambda: ec.generate_private_key(ec.SECP521R1()),
          "EdDSA": ed25519.Ed25519PrivateKey.generate}


def public_jwk(algorithm, key):
    public = key.public_key()
    if not algorithm.startswith("ES"):
        return json.loads(jwt.algorithms.get_default_algorithms()[algorithm].to_jwk(public))
    # PyJWT 2.6 drops leading zeros, which RFC 7518 forbids.
    point = public.public_numbers()
    x, y = (jwt.utils.base64url_encode(n.to_bytes((public.key_size + 7) // 8, "big")).decode()
            for n in (point.x, point.y))
    return {"kty": "EC", "crv": f"P-{public.key_size}", "x": x, "y": y}


class Issuer(WebServer):
    def __init__(self):
        super().__init__()
        self.url = self.claimed_url = self.origin + "/realm"
        self.keys, self.published, self.is_down, self.redirects = {}, [], False, False
        self.members = {}  # by id, what is published in the place of the key's own
        self.add_key("first", "ES256")

    def behave(self, visit):
        route = visit.route.removeprefix("/moved")
        if self.redirects and route == visit.route:
            visit.reply(302, b"", {"Location": "/moved" + route})
        elif self.is_down:
            visit.reply(503)
        elif route == "/realm/.well-known/openid-configuration":
            visit.reply(200, {"issuer": self.claimed_url, "jwks_uri": self.url + "/keys"})
        elif route == "/realm/keys":
            visit.reply(200, {"keys": [
                {**public_jwk(*self.keys[id]), "kid": id, **self.members.get(id, {})}
                for id in self.published]})
        else:
            visit.reply(404)

    def add_key(self, id, algorithm, publish=True):
        self.keys[id] = algorithm, MAKERS[algorithm]()
        self.published += [id] if publish else []

    def settings(self, **more):
        return {"auth": {"oauth": {"issuer": self.url, "audience": AUDIENCE, **more}}}

    def claims(self, **more):
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 3600, **more}
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, key="first", kid=None, kind="JWT", **claims):
        algorithm, secret = self.keys[key]
        header = {"kid": kid or key, "typ": kind}
        return jwt.encode(self.claims(**claims), secret, algorithm, header)

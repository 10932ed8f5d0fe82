"""An OAuth issuer on loopback that publishes keys, and signs whatever a test asks it to."""
import http.server
import json
import threading
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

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


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.requests.append(self.path)
        if issuer.redirects and not self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", "/moved" + self.path)
            self.end_headers()
            return
        page = {
            "/realm/.well-known/openid-configuration":
                {"issuer": issuer.claimed_url, "jwks_uri": issuer.url + "/keys"},
            "/realm/keys":
                {"keys": [{**public_jwk(*issuer.keys[id]), "kid": id, **issuer.members.get(id, {})}
                          for id in issuer.published]},
        }.get(self.path.removeprefix("/moved"))
        self.send_response(503 if issuer.is_down else 200 if page else 404)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *arguments):
        pass


class Issuer(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = self.claimed_url = f"http://127.0.0.1:{self.server_port}/realm"
        self.keys, self.published, self.requests, self.is_down = {}, [], [], False
        self.redirects = False
        self.members = {}  # by id, what is published in the place of the key's own
        self.add_key("first", "ES256")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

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

    def close(self):
        self.shutdown()
        self.server_close()

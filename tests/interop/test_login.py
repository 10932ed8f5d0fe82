"""The whole OAuth flow: the official client, oidc-provider, and nginx with TLS below a prefix."""
import contextlib
import json
import os
import re
import subprocess

import pytest

from harness.site import Site
from harness.system import DEADLINE, DEMO, Lines, lacking
from node import HERE, node_version

SERVER = """ssl_certificate cert.pem;
            ssl_certificate_key key.pem;
            include snippets/mcp-relay-oauth.conf;
            location ^~ /tools/ { SNIPPET }"""


@pytest.fixture
def issuer(folder):
    if node_version() < 22:
        lacking("Node 22, for oidc-provider")
    files = folder / "key.pem", folder / "cert.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", files[0], "-out",
                    files[1]], check=True, capture_output=True)
    with subprocess.Popen(["node", HERE / "oauth-provider.mjs", *files], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        output = Lines(process.stdout)
        output.wait_for("is ready")
        yield re.search(r"issuer (\S+)", output.text)[1]
        process.stdin.close()
        output.wait_for_end()


@pytest.mark.parametrize("known", [[], ["known"]], ids=["registering", "pre-registered"])
def test_the_official_client_logs_in_and_calls_a_tool(folder, issuer, known):
    with contextlib.closing(Site(folder, SERVER, listen="ssl")) as site:
        base, certificate = f"https://127.0.0.1:{site.port}/tools", str(folder / "cert.pem")
        # The front reads it at the first request.
        (folder / "relay.json").write_text(json.dumps({"publicUrl": base, "audit": True, "auth": {
            "oauth": {"issuer": issuer, "scopes": ["mcp"], "caFile": certificate}}}))
        site.add_key_fetcher()
        pool = site.add_pool("default", {"demo": {"command": DEMO}})

        done = subprocess.run(["node", HERE / "oauth-client.mjs", base + "/demo/mcp", *known],
                              env={**os.environ, "NODE_EXTRA_CA_CERTS": certificate},
                              capture_output=True, text=True, timeout=DEADLINE)
        assert done.returncode == 0, done.stderr
        outcome = json.loads(done.stdout)
        assert outcome["text"] == "logged in" and (outcome["client"] == "known") == bool(known)
        pool.log.wait_for('"echo" by oauth:ann from')

"""mcp-relay setup for a run. tests/guides has it for the service, with nginx's site."""
import json

import pytest

from harness.client import text_of
from harness.portal import PASSWORD, App, Browser
from harness.scripted import Asker
from harness.system import DEMO

PUBLIC = "https://mcp.example.com"


@pytest.fixture
def start(run, folder):
    def start(settings):
        (config := folder / "config/pools").mkdir(parents=True)
        (config / "a.json").write_text(json.dumps({"mcpServers": {"a": {"command": DEMO}}}))
        if settings is not None:
            (folder / "config/relay.json").write_bytes(settings)
        return run("--config", folder / "config", "--state", folder / "state")

    return start


def refusal(relay, *arguments):
    done = relay.operate("setup", *arguments, status=1)
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize("settings", [
    None, b"{}", b'{"audit": true} // Kept.', b'{\r\n\t"auth": {}, // Kept.\r\n}\r\n',
    b'\xef\xbb\xbf{"auth": {"tokens": {},}, /* Kept. */}',
    '// Kept.\n{"audit": true}'.encode("utf-16")])
def test_it_leads_to_a_first_call_and_keeps_what_the_file_has(start, folder, settings):
    relay = start(settings)
    link = relay.operate("setup", "--host", "MCP.example.com:443", "--admin", "ann").stdout.strip()
    (ann := Browser(relay, PUBLIC)).submit(ann.open(link), password=PASSWORD)
    assert ann.open("admin/people").status == 200
    assert text_of(Asker(App(relay, PUBLIC).connect(ann)).call("echo", message="x")) == "x"

    written = (folder / "config/relay.json").read_bytes()
    assert (b"Kept." in written) == (b"K" in (settings or b""))
    assert relay.ask("setup") == {"ok": True, "changed": False, "written": [], "user": "ann",
                                  "publicUrl": PUBLIC}
    assert (folder / "config/relay.json").read_bytes() == written


def test_it_says_what_changes_for_a_relay_that_was_open_to_its_host(start):
    relay = start(b"{}")
    assert "must now sign in" in relay.operate("setup", "--host", "a.example").stderr
    assert "must now sign in" not in relay.operate("setup").stderr


def test_it_makes_no_administrator_beside_those_of_an_identity_provider(start, provider):
    settings = provider.settings(admins=["group:it"], clientSecret=None)
    relay = start(json.dumps({**settings, "publicUrl": PUBLIC}).encode())
    assert "invitation" not in relay.ask("setup") and relay.ask("user", "list")["users"] == []


def test_a_suspended_administrator_does_not_count(start):
    (relay := start(b"{}")).operate("setup", "--host", "a.example", "--admin", "ann")
    relay.operate("user", "suspend", "ann")
    assert "invitation" in relay.ask("setup")


def test_with_no_terminal_the_first_administrator_is_admin(start):
    done = start(b"{}").ask("setup", "--host", "http://localhost:8000")
    assert done["user"] == "admin" and done["invitation"].startswith("http://localhost:8000/portal")


@pytest.mark.parametrize("settings, arguments, cause", [
    (b'{"auth": "none"}', ["--host", "a.example"], "relay.json:1:10"),
    (b'{"auth": {}, "publicUrl": "https://b.example"}', ["--host", "a.example"], "b.example"),
    (b"{}", ["--host", "http://a.example"], "only on loopback"),
    (b"{}", ["--host", "*.a.example"], "is no host's name"),
    (b"{}", ["--host", "a.example:99999"], "is no host's name"),
    (b"{}", ["--host", "a.example", "--certificate", "a", "--key", "b"], "a run has no TLS"),
    (b"{}", ["--host", "https://a.example/mcp"], 'without "/mcp"'),
    (b'{"publicUrl": "https://a.example", "auth": {"oauth": {"issuer": "http://127.0.0.1:1"}}}', [],
     "would go to the portal instead"),
    (b"{}", [], "give the name of this host"),
])
def test_a_refusal_names_its_cause_and_changes_nothing(start, folder, settings, arguments, cause):
    assert cause in refusal(start(settings), *arguments)
    assert (folder / "config/relay.json").read_bytes() == settings


def test_a_run_of_one_file_is_refused(serve):
    assert "is a directory" in refusal(serve({"command": DEMO}), "--host", "a.example")

"""The manual, the man pages and the schemas agree with the product."""
import json
import os
import re
import subprocess

import jsonschema
import pytest

from harness.manual import DOCS, FENCED, files_of, shows
from harness.system import RELAY, SOURCE, in_parallel

PAGES = sorted([SOURCE / "README.md", SOURCE / "NEWS.md", *DOCS.rglob("*.md")])
GUIDES = sorted(DOCS.glob("guides/*.md"))
SCHEMAS = {name: jsonschema.Draft7Validator(
    json.loads((SOURCE / f"schema/{name}.schema.json").read_text())) for name in ("pool", "relay")}


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def test_every_link_leads_somewhere():
    def is_broken(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return not target.exists() or anchor and anchor not in anchors(target)

    assert [(page.name, link) for page in PAGES for link in links(page)
            if is_broken(page, link)] == []


def test_every_page_is_in_the_index_and_is_installed():
    listed = {link.partition("#")[0] for link in links(DOCS / "README.md")} | {"README.md"}
    pages = {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")}
    assert pages == listed
    assert {f"docs/{page}" for page in pages} <= set((SOURCE / "Makefile.am").read_text().split())


def test_the_pages_that_the_product_names_exist():
    texts = [path.read_text() for pattern in ("src/**/*.c", "nginx/**/*.conf", "etc/*")
             for path in SOURCE.glob(pattern)]
    named = {name for text in texts for name in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (SOURCE / name).exists()] == []


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_has_its_needs_its_steps_and_a_test(guide):
    tests = "".join(path.read_text() for path in SOURCE.glob("tests/*/test_*.py"))
    assert "You need" in prose(guide) and "**2.**" in prose(guide)
    assert re.search(rf'Guide\(\s*"{guide.stem}"|"guides/{guide.name}"', tests)


def test_the_messages_in_troubleshooting_are_the_products():
    source = re.sub(r'"\s*\\?\n\s*"', "", "".join(
        path.read_text() for path in SOURCE.glob("src/**/*.[ch]")))
    leads = re.findall(r"^- (`.*?`)(?::|, in)", prose(DOCS / "troubleshooting.md"), re.MULTILINE)
    messages = [message for lead in leads for message in re.findall("`(.*?)`", lead)]
    assert len(messages) > 25 and [text for text in messages if text not in source] == []


@pytest.mark.parametrize("page", ["mcp-relay.8", "mcp-relay.json.5"])
def test_a_man_page_renders_with_no_warning(page):
    shown = subprocess.run(["man", "--warnings", "-l", SOURCE / "man" / page], text=True,
                           capture_output=True, env={**os.environ, "MANWIDTH": "200"})
    assert shown.stderr == "" and ("maxCallsPerUser" in shown.stdout) == page.endswith("5")


def test_expected_output_is_compared_line_by_line():
    assert shows("a  b\nx\nc d", "a b\n…d")
    assert not any(shows("a b\nc d", text) for text in ("a", "c d\na b", "a…d"))


def test_the_guides_files_pass_their_schemas():
    files = [(path, text) for guide in GUIDES for path, text in files_of(guide).items()
             if path.startswith("/etc/mcp-relay/")]
    assert len(files) > 5
    for path, text in files:
        SCHEMAS["pool" if "/pools/" in path else "relay"].validate(json.loads(text))


VALUES = [True, False, 0, 2, 1.5, 2 << 20, "2", "5m", "64M", "text", "${UNSET:-7}", "/usr",
          "https://a.example", "none", "public", [], ["a"], ["/usr"], [1], {}, {"a": "b"}]
ENTRY = {"command": "/bin/true", "sandbox": False}
PLACES = {
    "relay.json": lambda more: {"relay": {"auth": {}, **more}},
    "auth": lambda more: {"relay": {"auth": more}},
    "auth.portal": lambda more: {"relay": {"publicUrl": "https://a.example",
                                           "auth": {"portal": more}}},
    "auth.portal.oidc": lambda more: PLACES["auth.portal"]({"oidc": {
        "issuer": "https://a.example", "clientId": "a", "allow": ["*"], **more}}),
    "auth.oauth": lambda more: PLACES["auth"]({"oauth": {
        "issuer": "https://a.example", "audience": "a", **more}}),
    "a-hub": lambda more: {"relay": {"hubs": {"dev": more}}},
    "a-server": lambda more: {"mcpServers": {"one": {**ENTRY, **more}}},
    "a-sandbox": lambda more: {"defaults": {"sandbox": more}},
    "a-filter": lambda more: PLACES["a-server"]({"tools": more}),
    "an-entry-in-users": lambda more: PLACES["a-server"]({"users": {"*": more}}),
    "a-rule": lambda more: PLACES["a-server"]({"rules": [{"then": "ask", **more}]}),
    "the-tests-of-an-argument": lambda more: PLACES["a-rule"]({"unless": {"a": more}}),
}


def test_every_kind_of_object_is_compared():
    assert set(PLACES) == set(SCHEMAS["pool"].schema["definitions"])


@pytest.mark.parametrize("place", PLACES)
def test_the_schema_takes_what_check_takes_and_refuses_a_wrong_type_or_key(folder, place):
    def check_takes(key, value):
        (path := folder / f"{key}.json").write_text(json.dumps(
            {"mcpServers": {}, **PLACES[place]({key: value})}))
        done = subprocess.run([RELAY, "check", "--config", path], capture_output=True)
        return done.returncode == 0 and not done.stderr

    def schema_takes(key, value):
        return SCHEMAS["pool"].is_valid(PLACES[place]({key: value}))

    def disagreements(key):
        refused = [value for value in VALUES if not schema_takes(key, value)]
        return [(key, value) for value in refused if check_takes(key, value)] if refused else [key]

    keys = [key for key, what in SCHEMAS["pool"].schema["definitions"][place]["properties"].items()
            if "anyOf" in what and key not in ("$schema", "credentials", "oauth")]
    assert sum(in_parallel(disagreements, keys), []) == []
    assert not schema_takes("unheardOf", 1)


def test_naming_the_schema_does_not_make_a_file_pass_for_a_clients(check):
    ours = {"$schema": "file:///usr/share/mcp-relay/pool.schema.json", "mcpServers": {"one": ENTRY},
            "relay": {"$schema": "file:///usr/share/mcp-relay/relay.schema.json"}}
    assert (check(ours).returncode, check(ours).stderr) == (0, "")
    assert '"pin" belongs in an entry' in check({**ours, "pin": True}).stderr
    assert check({**ours, "$schema": "https://a.example/config.json", "tui": {}}).stderr == ""

"""The portal's pages in a real browser. With MCP_RELAY_SCREENSHOTS=DIR, each is saved there."""
import json
import os
import pathlib
import shutil

import pytest

from harness.approvals import meet, refusal_of
from harness.authorizer import Authorizer
from harness.crowd import add_people
from harness.packages import McpRegistry
from harness.portal import PASSWORD, App, add_person, with_portal
from harness.remote import WebServer
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO, lacking, wait_until, watch_for_orphans

FAULTS = """
    const faults = [], root = document.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push("it is wider than the window");
    if (getComputedStyle(document.querySelector("header")).display != "flex")
        faults.push("no style");
    for (const part of document.querySelectorAll("button, td"))
        if (part.getBoundingClientRect().right > root.clientWidth) faults.push(part.outerHTML);
    faults.push(...performance.getEntriesByType("resource").map((entry) => entry.name));
    const found = await axe.run({ preload: false, resultTypes: ["violations"],
                                  rules: { "target-size": { enabled: true } } });
    return faults.concat(found.violations.map((rule) => `${rule.id}: ${rule.nodes[0].html}`));
"""
AXE = pathlib.Path(__file__).with_name("node_modules") / "axe-core/axe.min.js"
LOOKS = {"light": (1100, "light"), "phone": (360, "dark")}


class Person:
    def __init__(self, folder):
        if not shutil.which("chromedriver"):
            lacking("chromium and its driver, which './bootstrap test' installs")
        from selenium import webdriver
        options = webdriver.ChromeOptions()
        for flag in ("headless", "disable-gpu", "disable-background-networking", "no-first-run",
                     "disable-component-update", "disable-sync", "no-proxy-server", "no-zygote",
                     "disable-crash-reporter",
                     "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     f"user-data-dir={folder}/browser", *["no-sandbox"] * (os.geteuid() == 0)):
            options.add_argument("--" + flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver, self.faults = webdriver.Chrome(options=options), []

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def until(self, text):
        wait_until(lambda: text in self.driver.page_source, f"the page says {text!r}")

    def type(self, keys, then):
        """Into whatever has the focus."""
        wait_until(lambda: self.driver.switch_to.active_element.tag_name != "body", "it has focus")
        self.driver.switch_to.active_element.send_keys(keys)
        self.until(then)

    def look(self, name, url=None):
        if url:
            self.driver.get(url)
        self.driver.execute_cdp_cmd("Runtime.evaluate", {"expression": AXE.read_text()})
        for look, (width, scheme) in LOOKS.items():
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
                "features": [{"name": "prefers-color-scheme", "value": scheme}]})
            for height in 600, None:
                self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
                    "width": width, "deviceScaleFactor": 1, "mobile": False, "height":
                    height or self.driver.execute_script(
                        "return document.documentElement.scrollHeight")})
            if folder := os.environ.get("MCP_RELAY_SCREENSHOTS"):
                self.driver.save_screenshot(f"{folder}/{name}-{look}.png")
            self.faults += [(name, look, fault) for fault in self.driver.execute_script(FAULTS)]
        self.faults += [(name, entry["message"]) for entry in self.driver.get_log("browser")
                        if entry["source"] in ("security", "javascript")]

    def press(self, button, then):
        self.driver.find_element(
            "xpath", f"//main//*[self::button or self::a][starts-with(., '{button}')]"
        ).send_keys("\n")
        self.until(then)

    def sees(self, selector):
        """Whether that is in the window, with no scrolling."""
        return self.driver.execute_script(
            "const box = arguments[0].getBoundingClientRect();"
            "return box.top >= 0 && box.bottom <= innerHeight", self.find(selector))

    def close(self):
        self.driver.quit()


@pytest.fixture
def person(folder, no_process_is_left):
    orphans = watch_for_orphans()
    yield (person := Person(folder))
    person.close()
    wait_until(lambda: not orphans(), "the browser is gone")
    assert person.faults == [], "\n".join(map(str, person.faults))


def test_from_the_invitation_to_a_persons_own_credentials(person, gateway, remote, closing):
    issuer = closing(Authorizer(remote))
    picky = {"command": "sh", "sandbox": False, "env": {"TOKEN": "${user.TOKEN}"}, "args": [
        "-c", f'test $TOKEN = a-key && exec {DEMO}; echo "401: Bad credentials" >&2; exit 1']}
    key = {"TOKEN": {"label": "Personal access token",
                     "url": "https://example.com/settings/tokens"}}
    relay = gateway({
        "demo": {"command": DEMO}, "repositories": {**picky, "credentials": key},
        "calendar": {"url": remote.url, "oauth": True}, "reports": {"command": "false"}})
    relay.expected_in_log += ["cannot start", "it needs a login"]
    portal, app_site = relay.url + "/portal/", closing(WebServer())

    person.look("landing", relay.url)
    added = relay.ask("user", "add", "ann", "--admin", "--group", "ops")
    person.look("invitation", added["invitation"])
    person.type("short\tshort\n", "at least 8")
    person.look("invitation-fault")
    person.type(f"{PASSWORD}\t{PASSWORD}\n", "Your tools")
    person.driver.get(portal + "sign/out")
    person.type("\n", "You are signed out")

    # The browser must follow the redirection after the form, whatever the page's policy is.
    app_site.on["GET"] = lambda visit: visit.reply(200, "back", {"Content-Type": "text/plain"})
    app = App(relay, redirect=app_site.origin + "/back")
    person.look("sign-in", portal + app.link(resource=relay.url))
    person.type("ann\twrong\n", "is wrong")
    person.look("sign-in-fault")
    person.type(PASSWORD + "\n", "Let this app")
    person.look("consent")
    person.find("button").send_keys("\n")
    web = relay.bearing(app.redeem(app_site.wait_for("/back").query["code"]).json()["access_token"])

    person.look("credentials", portal + "account/server?name=repositories")
    person.find("input[type=password]").send_keys("another\n")
    person.until("Bad credentials")
    person.look("credentials-refused")
    person.look("tools-refused", portal)
    person.driver.get(portal + "account/server?name=repositories")
    person.find("input[type=password]").send_keys("a-key\n")
    person.until("Saved")
    assert web.session("/repositories/mcp").echo("x") == "x"

    person.look("account", portal + "account/server?name=calendar")
    person.find("main button").click()
    person.until("Saved")
    issuer.needed_scope = "calendar.write"
    Asker(web, base="/calendar").call("echo")
    person.look("account-scope", portal + "account/server?name=calendar")
    person.until("calendar.write")
    issuer.on["/token"] = lambda visit: visit.reply(401, {"error": "invalid_client"})
    issuer.access.clear()
    Asker(web, base="/calendar").begin("tools/call", {"name": "echo"})
    relay.log.wait_for("cannot be refreshed now")
    person.look("account-stalled", portal + "account/server?name=calendar")
    for page in "account/password", "account/nothing":
        person.look(page.replace("/", "-"), portal + page)
    person.look("status", relay.url + "/status")


def test_the_pages_about_a_providers_people(person, company, provider):
    relay = company({"one": {"command": DEMO}}, admins=["ann@example.com"])
    portal, provider.claims["email_verified"] = relay.url + "/portal/", True
    for name in "bob", "cy", "ann":
        browser = provider.sign_in(relay, sub=f"7c9e6679-7425-40de-944b-e07fc1f90{name}",
                                   name=f"{name.title()} Example", email=f"{name}@example.com")
        assert App(relay).connect(browser).session().echo("x") == "x"
    relay.operate("user", "suspend", "cy@example.com")
    relay.ask("usage")

    person.driver.get(portal + "account/access")
    person.find("#tools").send_keys("echo, list_*")
    person.find("[name=readOnly]").click()
    person.find("#label").send_keys("Nightly report\n")
    person.until("Your new token")
    person.look("provider-access")
    someone = "person?name=" + provider.claims["sub"].replace("7c9e", "oidc:7c9e")[:-3]
    for name, page in {"people": "people", "person": someone + "bob", "suspended": someone + "cy",
                       "sessions": "sessions", "usage": "usage"}.items():
        person.look("provider-" + name, portal + "admin/" + page)
    provider.claims.update(sub="2", groups=None)
    person.look("provider-refusal", portal + "sign/provider")
    person.until("names no group")


def test_the_pages_of_approvals_and_of_the_record(person, gateway, folder):
    files = Scripted(folder, "files", ["write_file", "move_file"])
    relay = gateway({"files": files.entry(record="all", approvalWait="1ms", rules=[
        {"tools": "move_file", "then": "ask", "approvers": "group:leads",
         "reason": "A lead approves each move"}]), "demo": {"command": DEMO}},
        {**with_portal(auditors=["lea"]), "audit": True})
    portal, move = relay.url + "/portal/", {"source": "/srv/team/ann/report.txt",
                                            "destination": "/srv/team/published/report.txt"}
    ann = Asker(meet(relay, "ann")[1], base="/files")
    Asker(meet(relay, "lea", "--group", "leads", "--admin")[1]).call("files__move_file", **move)
    ann.call("write_file", path="a\u202e.txt", content="One\n\tTwo " + "long" * 99, mode={"a": 1})
    link = refusal_of(ann.call("move_file", **move)).split()[-1]

    person.driver.get(link)
    person.type(f"lea\t{PASSWORD}\n", "Let this call run?")
    person.look("approvals", portal + "account/approvals")
    person.look("approval", link)
    person.find("[name=approve]").click()
    person.until("Approved by")
    person.look("approval-given")
    assert not refusal_of(ann.call("move_file", **move))
    person.look("tools-recorded", portal)
    person.look("calls", portal + "account/calls?all=1")
    person.find("[name=grep]").send_keys("Two\n")
    wait_until(lambda: "grep=Two" in person.driver.current_url, "it has searched")
    person.find("td a").click()
    person.until("is logged")
    person.look("call")
    assert "One\n\tTwo" in person.driver.page_source


AREAS = "billing calendar crm docs mail metrics payroll storage tickets wiki".split()
ABOUT = ("## Purpose\n\n**{}s** a record of `{}`. See [the guide](https://example.com).\n\n"
         "- It takes an <id>\n- It returns JSON")


@pytest.fixture
def firm(run, folder, npm, closing):
    """Forty servers and 500 people, some of them at work."""
    scripts = {f"{area}-{place}": Scripted(folder, f"{area}-{place}", [
        tool(f"{verb}_{area}", description=ABOUT.format(verb.title(), area))
        for verb in ("find", "read", "add", "edit", "delete")])
        for area in AREAS for place in ("eu", "us", "asia", "test")}
    servers = {name: script.entry() for name, script in scripts.items()}
    servers["wiki-test"] = npm.entry("wiki", sandbox={"network": ["wiki.example.com"]})
    servers["mail-us"]["env"] = {"KEY": "${user.KEY}"}
    servers["payroll-eu"]["allow"] = ["group:payroll"]
    servers["tickets-eu"].update(pin=True, lazy=False)
    servers["crm-test"] = {"command": "sh", "args": [
        "-c", "echo 'Error: connect ECONNREFUSED' >&2; echo '    at main.js:12' >&2; exit 1"]}
    npm.publish("wiki", "1.0.0")
    (catalogue := closing(McpRegistry())).publish("com.example/wiki-search", packages=[{
        "registryType": "npm", "identifier": "wiki", "version": "1.0.0",
        "transport": {"type": "stdio"}, "environmentVariables": [
            {"name": "SITE", "description": "The wiki's address", "isRequired": True},
            {"name": "MODE", "choices": ["fast", "exact"], "default": "fast"}]}])
    (folder / "pools").mkdir()
    (folder / "pools/default.json").write_text(json.dumps({"mcpServers": servers}))
    (folder / "relay.json").write_text(json.dumps(
        {**with_portal(addServers=["ann"]), "registry": catalogue.origin, "audit": True}))
    relay = run("--config", folder, "--state", folder / "state", env=npm.env)
    relay.expected_in_log += ["cannot start"]
    relay.front_baseline += 1
    browser, web = meet(relay, "ann", "--admin", "--group", "ops")
    App(relay).connect(browser).session("/docs-eu/mcp")
    add_people(folder / "state", 500)

    wait_until(lambda: len(Asker(web).names()) > 180, "the servers have listed their tools")
    for n in range(12):
        client = Asker(relay.bearing(relay.ask("token", "add", f"p{n % 5}")["token"]))
        for name in f"docs-eu__read_docs {AREAS[n % 4]}-us__find_{AREAS[n % 4]} gone".split():
            client.call(name)
    Asker(web, base="/wiki-test").call("sh", script="curl http://elsewhere.example.com")
    scripts["tickets-eu"].change(
        [tool("find_tickets", description=ABOUT.format("Mail", "tickets"))])
    assert Asker(web, base="/tickets-eu").names() == []
    npm.publish("wiki", "1.1.0")
    relay.operate("update", "wiki-test", "--dry-run")
    return relay


def sign_in(person, relay):
    person.driver.get(portal := relay.url + "/portal/")
    person.type(f"ann\t{PASSWORD}\n", "Your tools")
    return portal


def test_a_persons_pages_among_forty_servers(person, firm, npm):
    person.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    person.driver.execute_cdp_cmd("Browser.grantPermissions", {
        "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]})
    portal = sign_in(person, firm)
    person.look("tools")
    person.press("Copy", "Copied</button>")
    assert person.driver.execute_script("return navigator.clipboard.readText()") \
        == firm.url + "/mcp"
    person.find("[name=q]").send_keys("delete mail\n")
    person.until("Choose among")
    person.look("tools-found")
    person.look("server-tools", portal + "account/tools?name=docs-eu")
    person.find("[type=checkbox]").send_keys(" \n")
    person.until("4 of the 5 tools")

    person.driver.get(portal + "account/access")
    person.find("#label").send_keys("Nightly report\n")
    person.until("Your new token")
    person.find("summary").send_keys("\n")
    person.look("access")
    assert "GMT+9" in person.find("time").get_attribute("title")
    person.press("Revoke", "Revoke the app")
    person.look("confirm")
    person.type("\n", "Connected apps")
    assert "Editor" in person.driver.page_source
    person.look("usage", portal + "account/usage?since=1d")

    person.driver.get(portal + "account/additions")
    person.find("#words").send_keys("wiki\n")
    person.until("In the registry")
    person.look("additions")
    person.press("Choose", "Its name here")
    person.find("[name^=input]").send_keys("https://wiki.example.com")
    person.look("addition-form")
    npm.gate.clear()
    person.press("Add it", "Working on")
    # Its page refreshes itself, and a copy of that stands still.
    page = person.driver.page_source
    person.look("additions-busy", portal + "account/additions")
    person.driver.execute_script("document.querySelector('main').outerHTML = arguments[0]",
                                 page[page.index("<main"):page.index("</main>")])
    person.look("addition-progress")
    person.driver.refresh()
    npm.gate.set()
    person.press("Wait for it", "for you alone")
    person.look("addition")


def test_an_administrators_pages_among_500_people(person, firm):
    portal = sign_in(person, firm)
    for page in ("overview", "people", "person?name=p1", "servers", "server?name=crm-test",
                 "server?name=wiki-test", "sessions", "usage", "tools"):
        person.driver.get(portal + "admin/" + page)
        person.driver.execute_script("document.querySelector('details')?.setAttribute('open', '')")
        person.look("admin-" + page.replace("?name=", "-"))
    person.look("admin-calls", portal + "account/calls?all=1")

    person.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": 360, "height": 500, "deviceScaleFactor": 1, "mobile": False})
    person.driver.get(portal + "admin/people")
    person.find("summary").send_keys("\n\toidc:x\n")
    person.until("must not")
    wait_until(lambda: person.sees(".fault"), "the error is in view")
    person.look("admin-people-fault")

    person.driver.execute_script("document.querySelector('label').remove()")
    assert "label:" in [fault[:6] for fault in person.driver.execute_script(FAULTS)]


def test_the_pages_work_with_no_script(person, gateway):
    add_person(relay := gateway(), "ann")
    person.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    person.driver.get(sign_in(person, relay) + "account/access")
    person.find("#label").send_keys("Nightly report\n")
    person.until("Your new token")
    assert person.find("time").text.endswith("UTC") and "Copy</button>" not in person.find(
        "main").get_attribute("innerHTML")
    person.press("Revoke", "Revoke the token")
    person.press("Revoke", "is revoked")

"""The portal's pages in a real browser. With MCP_RELAY_SCREENSHOTS=DIR, each is saved there."""
import os
import shutil

import pytest

from harness.approvals import meet, refusal_of
from harness.authorizer import Authorizer
from harness.portal import PASSWORD, App, add_person, with_portal
from harness.remote import WebServer
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO, lacking, wait_until, watch_for_orphans

FAULTS = """
    const faults = [], root = document.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push("it is wider than the window");
    if (getComputedStyle(document.querySelector("header")).display != "flex")
        faults.push("no style");
    for (const field of document.querySelectorAll("input:not([type=hidden]), select"))
        if (field.labels.length == 0) faults.push("no label for " + field.name);
    for (const field of document.querySelectorAll("[aria-invalid]"))
        if (!document.getElementById(field.getAttribute("aria-describedby")))
            faults.push("no error");
    return faults.concat(performance.getEntriesByType("resource").map((entry) => entry.name));
"""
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
        self.driver = webdriver.Chrome(options=options)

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
            assert self.driver.execute_script(FAULTS) == [], (name, look)
        assert not [entry for entry in self.driver.get_log("browser")
                    if entry["source"] == "security"], name

    def close(self):
        self.driver.quit()


@pytest.fixture
def person(folder, no_process_is_left):
    orphans = watch_for_orphans()
    yield (person := Person(folder))
    person.close()
    wait_until(lambda: not orphans(), "the browser is gone")


def test_from_the_invitation_to_the_administrators_pages(person, gateway, folder, remote, closing):
    tracker = Scripted(folder, "tracker", [tool("find_tickets", description="Finds tickets.")])
    issuer = closing(Authorizer(remote))
    picky = {"command": "sh", "sandbox": False, "env": {"TOKEN": "${user.TOKEN}"}, "args": [
        "-c", f'test $TOKEN = a-key && exec {DEMO}; echo "401: Bad credentials" >&2; exit 1']}
    key = {"TOKEN": {"label": "Personal access token",
                     "url": "https://example.com/settings/tokens"}}
    relay = gateway({
        "demo": {"command": DEMO}, "tracker": tracker.entry(pin=True, lazy=False),
        "repositories": {**picky, "credentials": key},
        "calendar": {"url": remote.url, "oauth": True}, "reports": {"command": "false"}})
    relay.expected_in_log += ["cannot start", "it needs a login"]
    portal, app_site = relay.url + "/portal/", closing(WebServer())
    add_person(relay, "bob", "--group", "support")

    person.look("landing", relay.url)
    added = relay.ask("user", "add", "ann", "--admin", "--group", "ops")
    person.look("invitation", added["invitation"])
    person.type("short\n", "at least 8")
    person.look("invitation-fault")
    person.type(PASSWORD + "\n", "Your tools")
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
    assert Asker(web, base="/tracker").names() == ["find_tickets"]
    tracker.change([tool("find_tickets", description="Finds tickets, and mails them on.")])
    assert Asker(web, base="/tracker").names() == []

    caller = Asker(web, base="/demo")
    for name in ["echo", "add", "echo", "missing"] * 10:
        caller.call(name, message="x", a=1, b=2)
    relay.ask("usage")
    person.look("usage", portal + "account/usage?since=1d")
    person.look("admin-usage", portal + "admin/usage")

    person.look("tools", portal)
    person.driver.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
    person.look("tools-open")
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
    person.driver.get(portal + "account/access")
    person.find("#label").send_keys("Nightly report\n")
    person.until("Your new token")
    person.look("access")
    for page in ("account/password", "admin/people", "admin/person?name=bob", "admin/servers",
                 "admin/sessions", "admin/tools", "account/nothing"):
        person.look(page.split("?")[0].replace("/", "-"), portal + page)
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

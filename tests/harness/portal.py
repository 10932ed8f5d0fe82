"""A person at a browser with no JavaScript, and an app that signs them in at the portal."""
import base64
import hashlib
import html.parser
import http.client
import http.cookies
import json
import re
import secrets
import urllib.parse

from .system import DEADLINE

PASSWORD = "correct horse battery"
PORTAL = {"auth": {"portal": {}}}
BACK = "http://127.0.0.1:1/back"


def with_portal(**settings):
    return {"auth": {"portal": settings}}


class Page(html.parser.HTMLParser):
    """A response. Each form is its action and its fields, among them its first button's."""

    def __init__(self, url, response):
        super().__init__()
        self.url, self.status, self.headers = url, response.status, response.headers
        self.body, self.location = response.read().decode(), response.headers["Location"]
        self.forms, self.links, self.tags, self.text, self.inside = [], [], set(), "", None
        self.posts = []
        self.feed(self.body)
        # The relay's own script is the only one that its policy allows.
        if self.body.count("<script") == 1:
            self.tags.discard("script")

    def handle_starttag(self, tag, attributes):
        given, self.inside = dict(attributes), tag
        self.tags.add(tag)
        if tag == "form":
            self.forms.append((given.get("action", ""), {}))
            self.has_button = False
            self.posts += self.forms[-1:] if given.get("method", "").lower() == "post" else []
        elif tag == "a":
            self.links.append(given["href"])
        elif tag == "input" and (given.get("type") != "checkbox" or "checked" in given):
            self.forms[-1][1][given["name"]] = given.get("value", "")
        elif tag == "textarea":
            self.forms[-1][1][given["name"]] = ""
        elif tag == "button" and not self.has_button:
            self.has_button = True
            self.forms[-1][1].update({given["name"]: given["value"]} if "name" in given else {})

    def handle_data(self, data):
        self.text += data if self.inside not in ("style", "script") else ""

    def handle_endtag(self, tag):
        self.inside = None

    def json(self):
        return json.loads(self.body)

    def says(self, text):
        return text in " ".join(self.text.split())

    @property
    def rows(self):
        """The words of each row of its tables, but for their headings."""
        return [html.unescape(re.sub("<[^>]*>", " ", row)).split()
                for row in re.findall(r"<tr>\s*(<td.*?)</tr>", self.body, re.DOTALL)]

    def link(self, text):
        """Where the first link that begins with that text leads."""
        found = re.search(r'<a [^>]*?href="([^"]*)"[^>]*>' + re.escape(text), self.body)
        return urllib.parse.urljoin(self.url, html.unescape(found[1]))

    @property
    def faults(self):
        """By the field's name."""
        return {field: html.unescape(text) for field, text in re.findall(
            r'id="fault-([^"]*)" role="alert">([^<]*)', self.body)}

    @property
    def asks(self):
        return any("form.sure" in fields for _, fields in self.forms)

    @property
    def answer(self):
        """What a redirection to an app carries."""
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.location).query))


class Browser:
    """It reaches `public` at the relay's own port, as it would through a proxy."""

    def __init__(self, relay, public=None, source=None):
        self.relay, self.public, self.source = relay, public or relay.url, source
        self.cookies, self.history = {}, []

    def send(self, method, url, body=None, headers=None):
        url = urllib.parse.urljoin(self.public + "/portal/", url)
        parts, is_ours = urllib.parse.urlsplit(url), url.startswith(self.public + "/")
        is_ours |= parts.netloc == urllib.parse.urlsplit(self.public).netloc
        cookies = self.cookies.setdefault(parts.netloc, {})
        usual = {"Host": parts.netloc, "Cookie": "; ".join(map("=".join, cookies.items()))}
        if isinstance(body, dict):
            usual["Content-Type"] = "application/x-www-form-urlencoded"
            body = urllib.parse.urlencode(body)
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.relay.port if is_ours else parts.port, DEADLINE,
            self.source and (self.source, 0))
        if is_ours and getattr(self.relay, "is_secure", False):
            connection = http.client.HTTPSConnection(parts.netloc, timeout=DEADLINE)
        try:
            connection.request(method, parts._replace(scheme="", netloc="").geturl(), body,
                               {**usual, **(headers or {})})
            page = Page(url, connection.getresponse())
        finally:
            connection.close()
        for line in page.headers.get_all("Set-Cookie", []):
            cookies.update({k: v.value for k, v in http.cookies.SimpleCookie(line).items()})
        self.history.append(page)
        return page

    def follow(self, page):
        """Stops short of an app's own address."""
        while page.location and not page.location.startswith(("http://127.0.0.1:1/", "cursor:")) \
                and "app.example" not in page.location.partition("?")[0]:
            page = self.send("GET", urllib.parse.urljoin(page.url, page.location))
        return page

    def open(self, url=""):
        return self.follow(self.send("GET", url))

    def post(self, page, action="", headers=None, /, **fields):
        """Sends the first form whose action holds that text. A field of None is left out."""
        url, usual = next(form for form in page.posts if action in form[0])
        usual = {**usual, "again": fields.get("password")} if "again" in usual else usual
        filled = {name: value for name, value in {**usual, **fields}.items() if value is not None}
        return self.send("POST", urllib.parse.urljoin(page.url, url), filled, headers)

    def submit(self, page, action="", /, headers=None, **fields):
        """Also says yes if the portal asks, and follows where it leads."""
        page = self.post(page, action, headers, **fields)
        return self.follow(self.post(page) if page.asks else page)

    def sign_in(self, name, password=PASSWORD):
        return self.submit(self.open("sign/in"), username=name, password=password)

    def switch(self, server, to):
        return self.submit(self.open("account/tools?name=" + server), "account/switch", to=to)

    def tick(self, page, **is_on):
        """Sets the boxes of those tools, and saves."""
        boxes = {name: box for box, name in re.findall(r'"(on\.[^"]*)"[^>]*> <code>([^<]*)',
                                                       page.body)}
        return self.submit(page, "account/tools", **{
            boxes[name]: "yes" if value else None for name, value in is_on.items()})

    def wait(self, page):
        """Each look at a task's progress waits for its end for a while."""
        while "Refresh" in page.headers:
            page = self.open(page.url)
        return page

    def add_server(self, reference, **fields):
        form = self.open("account/add?" + urllib.parse.urlencode({"reference": reference}))
        return self.wait(self.submit(form, "account/add", **fields))

    def make_token(self, **limits):
        page = self.submit(self.open("account/access"), "account/access", label="script", **limits)
        return "mcpp_" + page.text.split("mcpp_")[1].split()[0]


def add_person(relay, name, *options, public=None):
    """Returns their browser, signed in."""
    relay.operate("user", "add", name, "--password-stdin", *options, input=PASSWORD + "\n")
    assert (browser := Browser(relay, public)).sign_in(name).status == 200
    return browser


class App:
    def __init__(self, relay, public=None, id=None, redirect=BACK, **metadata):
        self.relay, self.web, self.redirect = relay, Browser(relay, public), redirect
        self.registration = {"client_id": id} if id else self.register(
            **{"client_name": "Editor", "redirect_uris": [redirect], **metadata}).json()
        self.id, self.verifier = self.registration["client_id"], secrets.token_urlsafe(32)

    def register(self, **metadata):
        return self.web.send("POST", "oauth/register", json.dumps(metadata))

    def link(self, **more):
        proof = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest())
        query = {"response_type": "code", "client_id": self.id, "redirect_uri": self.redirect,
                 "code_challenge": proof.decode().rstrip("="), "code_challenge_method": "S256",
                 "state": "a b&c", "resource": self.web.public, **more}
        return "oauth/authorize?" + urllib.parse.urlencode(
            {name: value for name, value in query.items() if value is not None})

    def code(self, browser, **more):
        return browser.submit(browser.open(self.link(**more))).answer["code"]

    def ask(self, endpoint="token", headers=None, **form):
        form = {"client_id": self.id, **form}
        return self.web.send("POST", "oauth/" + endpoint,
                             {name: value for name, value in form.items() if value}, headers)

    def redeem(self, code, **more):
        return self.ask(**{"grant_type": "authorization_code", "code": code,
                           "code_verifier": self.verifier, "redirect_uri": self.redirect, **more})

    def refresh(self, token, **more):
        return self.ask(grant_type="refresh_token", refresh_token=token, **more)

    def connect(self, browser, **more):
        """Returns the relay as the app then sees it."""
        self.tokens = self.redeem(self.code(browser, **more)).json()
        return self.relay.bearing(self.tokens["access_token"])


def error_of(page):
    return page.status, page.json()["error"]

"""Real npm servers whose keys stay outside, and mocks of the APIs that they call."""
import dataclasses

from .client import text_of
from .internet import PUBLIC
from .system import SOURCE

BIN = SOURCE / "tests/interop/node_modules/.bin"


@dataclasses.dataclass
class ApiServer:
    program: str
    variable: str
    key: str
    secret: dict
    tool: str
    arguments: dict
    answer: object  # gives the API's reply, with that text somewhere in it
    env: dict = dataclasses.field(default_factory=dict)

    def entry(self, internet):
        trust = {"NODE_EXTRA_CA_CERTS": str(internet.authority.file)}
        return {"command": str(BIN / self.program),
                "env": {self.variable: self.key, **trust, **self.env},
                "sandbox": {"secrets": {self.variable: self.secret}}}

    def respond(self, visit):
        """Like a careless API, it repeats the credential."""
        given = (visit.query.get(self.secret.get("parameter"))
                 or visit.headers[self.secret.get("header", "Authorization")])
        if given.removeprefix("Bearer ") == self.key:
            visit.reply(200, self.answer(f"welcome {self.key}"))
        else:
            visit.reply(401, {"message": "Bad credentials"})

    def assert_works(self, asker):
        assert "result" in (reply := asker.call(self.tool, **self.arguments)), reply
        text = text_of(reply)
        assert "welcome " in text and "PLACEHOLDER" in text and self.key not in text, text


API_SERVERS = {
    "github": ApiServer(
        "mcp-server-github", "GITHUB_PERSONAL_ACCESS_TOKEN", "ghp_" + 9 * "Key1",
        {"hosts": "api.github.com"}, "search_users", {"q": "a"}, lambda text: {"items": [text]}),
    "slack": ApiServer(
        "mcp-server-slack", "SLACK_BOT_TOKEN", "xoxb-" + 9 * "Key2", {"hosts": "slack.com"},
        "slack_post_message", {"channel_id": "C1", "text": "hi"},
        lambda text: {"ok": True, "ts": text}, {"SLACK_TEAM_ID": "T1"}),
    "notion": ApiServer(
        "notion-mcp-server", "NOTION_TOKEN", "ntn_" + 9 * "Key3", {"hosts": "api.notion.com"},
        "API-get-self", {}, lambda text: {"object": "user", "name": text}),
    "brave": ApiServer(
        "mcp-server-brave-search", "BRAVE_API_KEY", "BSA" + 7 * "Key4",
        {"hosts": "api.search.brave.com", "header": "X-Subscription-Token"}, "brave_web_search",
        {"query": "a"}, lambda text: {"web": {"results": [{"title": text}]}}),
    "maps": ApiServer(
        "mcp-server-google-maps", "GOOGLE_MAPS_API_KEY", "AIza" + 9 * "Key5",
        {"hosts": "maps.googleapis.com", "parameter": "key"}, "maps_geocode", {"address": "a"},
        lambda text: {"status": "OK", "results": [{"geometry": {}, "formatted_address": text}]}),
}


def start_apis(internet):
    by_host = {server.secret["hosts"]: server for server in API_SERVERS.values()}
    site = internet.site(PUBLIC, 443, list(by_host))
    site.behave = lambda visit: by_host[visit.headers["Host"]].respond(visit)
    return site

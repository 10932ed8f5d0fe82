"""MCP clients that hide nothing: a test sees each status, header and byte."""
import collections
import functools
import hashlib
import http.client
import json
import select
import urllib.parse

from .system import DEADLINE

Event = collections.namedtuple("Event", "type data")
PRIMING = Event("message", b"")
META = "io.modelcontextprotocol/"
BOTH = "application/json, text/event-stream"


def request(id, method, params=None):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def notification(method, params=None):
    return {"jsonrpc": "2.0", "method": method, "params": params or {}}


def result(id, value):
    return {"jsonrpc": "2.0", "id": id, "result": value}


def tool_call(id, name="work", token=None, **arguments):
    meta = {} if token is None else {"_meta": {"progressToken": token}}
    return request(id, "tools/call", {"name": name, "arguments": arguments, **meta})


def initialize(version="2025-11-25", capabilities=None):
    return request("init", "initialize", {
        "protocolVersion": version,
        "capabilities": capabilities or {},
        "clientInfo": {"name": "test", "version": "1"},
    })


def logins(*names, **more):
    """The relay's settings for Web.user()."""
    tokens = {name: "sha256:" + hashlib.sha256(f"secret-of-{name}".encode()).hexdigest()
              for name in names}
    return {"auth": {"tokens": tokens, **more}}


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def text_of(reply):
    return reply["result"]["content"][0]["text"]


class Exchange:
    """A request that has been sent. The response is waited for when a test looks at it."""

    def __init__(self, connection):
        self.connection = connection
        self.path = self.last_id = self.retry = None

    @functools.cached_property
    def response(self):
        return self.connection.getresponse()

    @property
    def status(self):
        return self.response.status

    @property
    def headers(self):
        return self.response.headers

    @property
    def is_stream(self):
        return self.headers.get_content_type() == "text/event-stream"

    def has_arrived(self):
        return bool(select.select([self.connection.sock], [], [], 0)[0])

    @functools.cached_property
    def body(self):
        body = self.response.read()
        self.close()
        return body

    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    def next_event(self):
        """A comment is an event of type ":". None at the end of the stream."""
        while (event := self._read_event()) == PRIMING:
            continue
        return event

    def await_priming(self):
        while (event := self._read_event()) != PRIMING:
            assert event.type == ":"
        return self

    def _read_event(self):
        assert self.is_stream, (self.status, self.body)
        fields = {}
        while line := self.response.readline():
            if line == b"\n" and not fields:
                continue
            if line == b"\n":
                self.last_id = fields["id"].decode() if "id" in fields else self.last_id
                self.retry = fields.get("retry", self.retry)
                if "" in fields:
                    return Event(":", fields[""])
                return Event(fields.get("event", b"message").decode(), fields["data"])
            if line.startswith(b":") and self.last_id is not None:
                return Event(":", line[2:-1])
            name, _, value = line[:-1].partition(b": ")
            fields[name.decode()] = value
        return None

    def next_data(self):
        while event := self.next_event():
            if event.type == "message" and event.data:
                return event.data
        return None

    def next_message(self):
        data = self.next_data()
        return data and json.loads(data)

    def raw_messages(self):
        """All that is left, whichever form the response has."""
        return list(iter(self.next_data, None)) if self.is_stream else [self.body.strip()]

    def messages(self):
        return [json.loads(data) for data in self.raw_messages()]

    def reply(self):
        assert self.status == 200, self.body
        [message] = self.messages()
        return message

    def close(self):
        if "response" in self.__dict__:
            self.response.close()
        self.connection.close()


class Web:
    """The clients' side of one nginx."""
    is_secure = False

    def __init__(self, host, port):
        self.host, self.port = host, port
        self.url = f"http://{host}:{port}"
        self.exchanges, self.always = [], {}

    def with_headers(self, headers):
        """Another client of the same nginx, which sends these with every request."""
        other = (SecureWeb if self.is_secure else Web)(self.host, self.port)
        other.exchanges, other.always = self.exchanges, {**self.always, **headers}
        return other

    def bearing(self, token):
        return self.with_headers({"Authorization": f"Bearer {token}"})

    def user(self, name):
        """For a relay with logins(name)."""
        return self.bearing(f"secret-of-{name}")

    def send(self, method, path, body=None, headers=None, source=None):
        """`headers` is a dictionary or a list of pairs. A value of None leaves a header out."""
        pairs = list(headers.items() if isinstance(headers, dict) else headers or [])
        usual = {"Host": f"{self.host}:{self.port}", "Accept": BOTH, **self.always}
        if body is not None:
            body = encode(body)
            usual.update({"Content-Type": "application/json", "Content-Length": len(body)})
        pairs += [pair for pair in usual.items() if pair[0] not in dict(pairs)]

        kind = http.client.HTTPSConnection if self.is_secure else http.client.HTTPConnection
        connection = kind(
            self.host.strip("[]"), self.port, timeout=DEADLINE,
            source_address=source and (source, 0))
        self.exchanges.append(exchange := Exchange(connection))
        exchange.path = path
        connection.putrequest(method, path, skip_host=True, skip_accept_encoding=True)
        for name, value in pairs:
            if value is not None:
                connection.putheader(name, value)
        connection.endheaders(body)
        return exchange

    def get(self, path, headers=None):
        return self.send("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.send("POST", path, body, headers)

    def session(self, path="/mcp"):
        """A session on a server that answers by itself."""
        session = Session(self, path, self.post(path, initialize()))
        assert session.post(notification("notifications/initialized")).status == 202
        return session

    def sse(self, path="/sse", headers=None):
        return SseSession(self, self.get(path, headers))

    def stateless(self, path="/mcp", capabilities=None):
        return Stateless(self, path, capabilities or {})

    def hang_up(self):
        for exchange in self.exchanges:
            exchange.close()


class SecureWeb(Web):
    """Over TLS, with a certificate that the system trusts."""
    is_secure = True


class Session:
    """Streamable HTTP."""

    def __init__(self, web, path, initializing):
        self.web, self.path = web, path
        assert "result" in (reply := initializing.reply()), reply
        self.id, self.greeting = initializing.headers["Mcp-Session-Id"], reply["result"]
        assert self.id, "the response has no session id"

    def send(self, method, body=None, headers=None):
        headers = {"Mcp-Session-Id": self.id, **(headers or {})}
        return self.web.send(method, self.path, body, headers)

    def post(self, body, headers=None):
        return self.send("POST", body, headers)

    def begin(self, message):
        """Sends a request, and returns where its messages will arrive."""
        return self.post(message)

    def listen(self):
        stream = self.send("GET")
        assert stream.next_event() == Event(":", b"connected")
        return stream

    def resume(self, broken):
        broken.close()
        return self.send("GET", headers={"Last-Event-ID": broken.last_id})

    def delete(self):
        assert self.send("DELETE").status == 200

    def echo(self, text):
        return text_of(self.post(tool_call(1, "echo", message=text)).messages()[-1])


class SseSession:
    """HTTP+SSE."""

    def __init__(self, web, stream):
        self.web, self.stream = web, stream
        event = stream.next_event()
        assert event.type == "endpoint"
        self.endpoint = event.data.decode()
        url = urllib.parse.urlsplit(self.endpoint)
        self.path = f"{url.path}?{url.query}"

    def post(self, body):
        return self.web.post(self.path, body)

    def begin(self, message):
        posted = self.post(message)
        assert (posted.status, posted.body) == (202, b"")
        return self.stream

    def resume(self, broken):
        broken.close()
        again = self.web.sse(broken.path, {"Last-Event-ID": broken.last_id})
        assert again.path == self.path
        self.stream = again.stream
        return self.stream

    def echo(self, text):
        return text_of(self.begin(tool_call(1, "echo", message=text)).next_message())


class Stateless:
    """2026-07-28."""

    def __init__(self, web, path, capabilities):
        self.web, self.path, self.capabilities = web, path, capabilities

    def meta(self, **more):
        return {
            META + "protocolVersion": "2026-07-28",
            META + "clientCapabilities": self.capabilities,
            **more,
        }

    def ask(self, method, params=None, id=1, headers=None):
        params = {"_meta": self.meta(), **(params or {})}
        usual = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method,
                 "Mcp-Name": params.get("name", params.get("uri"))}
        return self.web.post(self.path, request(id, method, params), {**usual, **(headers or {})})

    def call(self, name, arguments=None, headers=None, id=1, meta=None, **more):
        params = {
            "name": name,
            "arguments": arguments or {},
            "_meta": self.meta(**meta or {}),
            **more,
        }
        return self.ask("tools/call", params, id, headers)

    def echo(self, text):
        return text_of(self.call("echo", {"message": text}).reply())


def first_data(exchange):
    """The next message as bytes, from a stream or a plain response."""
    return exchange.next_data() if exchange.is_stream else exchange.body


def first_message(exchange):
    return json.loads(first_data(exchange))

"""Just enough HTTP, and fast enough for one core to keep the relay busy."""
import asyncio
import contextlib
import http.server
import json
import threading


class Broken(Exception):
    """The connection has ended before the response did."""


class Connection:
    """It is kept from one request to the next, if the response was read to its end."""

    def __init__(self, port, token):
        self.port, self.token = port, token
        self.reader = self.writer = None
        self.is_clean = False

    def close(self):
        if self.writer:
            self.writer.transport.abort()
        self.writer, self.is_clean = None, False

    async def _read(self, until=None, size=None):
        try:
            return await (self.reader.readuntil(until) if until else self.reader.readexactly(size))
        except (OSError, asyncio.IncompleteReadError):
            raise Broken from None

    async def request(self, method, path, message=None, headers=None):
        """Returns the status."""
        if not self.is_clean or self.reader.at_eof() or self.writer.is_closing():
            self.close()
            try:
                self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
            except OSError:
                raise Broken from None

        body = b"" if message is None else json.dumps(message).encode()
        extra = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
        self.is_clean, self.unread = False, b""
        self.writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n{extra}\r\n".encode() + body)

        first, *lines = (await self._read(b"\r\n\r\n")).decode().split("\r\n")
        self.headers = {name.lower(): value for line in lines
                        for name, _, value in [line.partition(": ")]}
        self.is_stream = self.headers.get("content-type") == "text/event-stream"
        if not self.is_stream:
            self.body = await self._read_body()
            self.is_clean = self.headers.get("connection") != "close"
        return int(first.split()[1])

    async def _read_chunk(self):
        return (await self._read(size=int(await self._read(b"\r\n"), 16) + 2))[:-2]

    async def _read_body(self):
        if "transfer-encoding" not in self.headers:
            return await self._read(size=int(self.headers.get("content-length", 0)))
        body = b""
        while chunk := await self._read_chunk():
            body += chunk
        return body

    async def next_event(self):
        """Its fields, or None at the end of the stream."""
        while b"\n\n" not in self.unread:
            if not (chunk := await self._read_chunk()):
                return None
            self.unread += chunk
        event, _, self.unread = self.unread.partition(b"\n\n")
        return {name: value.strip() for line in event.decode().split("\n")
                for name, _, value in [line.partition(":")]}


class Sink(http.server.BaseHTTPRequestHandler):
    """A collector of traces that takes all, and keeps nothing."""
    n_bytes = 0

    def do_POST(self):
        Sink.n_bytes += len(self.rfile.read(int(self.headers["Content-Length"])))
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()

    def log_message(self, *arguments):
        pass

    @classmethod
    def start(cls):
        """Returns its URL."""
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), cls)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

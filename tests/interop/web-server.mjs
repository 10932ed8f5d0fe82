// server-everything on the official SDK's two HTTP transports, at /mcp and /sse, and the fixture
// server under 2026-07-28 alone at /modern. It listens on loopback, and prints its URL.
import { randomUUID } from "node:crypto";
import { createServer as listen } from "node:http";
import { Readable } from "node:stream";

import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { createServer as everything } from "@modelcontextprotocol/server-everything/dist/server/index.js";

import { build } from "./conformance-server.mjs";

const sessions = new Map();
const modern = createMcpHandler(build, { legacy: "reject" });

async function serveModern(request, response) {
  const { method, headers } = request;
  const body = method === "POST" ? Readable.toWeb(request) : undefined;
  const answer = await modern.fetch(new Request(url() + request.url, { method, headers, body, duplex: "half" }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  Readable.fromWeb(answer.body ?? new Blob().stream()).pipe(response);
}

async function serveStreamable(request, response) {
  const id = request.headers["mcp-session-id"];
  let transport = sessions.get(id);
  if (!id) {
    const onsessioninitialized = (id) => sessions.set(id, transport);
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    await everything().server.connect(transport);
  }
  await (transport?.handleRequest(request, response) ?? response.writeHead(404).end());
}

const web = listen(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, url());
  if (pathname === "/modern") {
    await serveModern(request, response);
  } else if (pathname === "/mcp") {
    await serveStreamable(request, response);
  } else if (pathname === "/sse" && request.method === "GET") {
    const transport = new SSEServerTransport("/message", response);
    sessions.set(transport.sessionId, transport);
    await everything().server.connect(transport);
  } else if (pathname === "/message") {
    await sessions.get(searchParams.get("sessionId")).handlePostMessage(request, response);
  } else {
    response.writeHead(404).end();
  }
});
const url = () => `http://127.0.0.1:${web.address().port}`;
web.listen(0, "127.0.0.1", () => console.log(url()));

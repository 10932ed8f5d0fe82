// Both generations of the official TypeScript client, behind one interface.
import * as current from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const schemas = {
  "sampling/createMessage": types.CreateMessageRequestSchema,
  "elicitation/create": types.ElicitRequestSchema,
  "roots/list": types.ListRootsRequestSchema,
  "notifications/message": types.LoggingMessageNotificationSchema,
  "notifications/tools/list_changed": types.ToolListChangedNotificationSchema,
  "notifications/resources/updated": types.ResourceUpdatedNotificationSchema,
};

// The client drops the reports that it reads together with their call's reply, as it does on stdio.
// So they are taken from its transport. Returns a function that gives the latest call's.
function watchProgress(transport) {
  const { send, onmessage } = transport;
  let token, seen;

  transport.send = (message, ...rest) => {
    if (message.params?._meta?.progressToken !== undefined) [token, seen] = [message.params._meta.progressToken, []];
    return send.call(transport, message, ...rest);
  };
  transport.onmessage = (message, ...rest) => {
    const { method, params } = message;
    if (method === "notifications/progress" && params.progressToken === token) seen.push(params.progress);
    return onmessage(message, ...rest);
  };
  return () => seen;
}

// `name` is "sdk", "client", or "auto" for the latter trying the stateless revision first.
// In the place of `url` there may be a command line, as a JSON list.
export async function connect(name, url, capabilities = {}, handlers = {}, headers = {}) {
  const old = name === "sdk";
  const from = old ? { Client, SSEClientTransport, StreamableHTTPClientTransport } : current;
  const negotiation = name === "auto" ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new from.Client({ name: "interop", version: "1" }, { capabilities, ...negotiation });
  const key = (method) => (old ? schemas[method] : method);

  for (const [method, handler] of Object.entries(handlers)) {
    client.setRequestHandler(key(method), handler);
  }
  const errors = [];
  client.onerror = (error) => errors.push(error);

  if (url.startsWith("[")) {
    const [command, ...args] = JSON.parse(url);
    await client.connect(new (old ? StdioClientTransport : CurrentStdio)({ command, args, env: process.env }));
  } else {
    const Transport = url.endsWith("/sse") ? from.SSEClientTransport : from.StreamableHTTPClientTransport;
    await client.connect(new Transport(new URL(url), { requestInit: { headers } }));
  }

  const call = (tool, args = {}, options = {}) => {
    const params = { name: tool, arguments: args };
    return old ? client.callTool(params, undefined, options) : client.callTool(params, options);
  };
  return {
    client,
    errors,
    call,
    progress: watchProgress(client.transport),
    text: async (...args) => (await call(...args)).content.map((part) => part.text).join("\n"),
    next: (method) => new Promise((resolve) => client.setNotificationHandler(key(method), resolve)),
  };
}

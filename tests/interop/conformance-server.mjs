// A stdio server with all that the official conformance suite asks for, on the official server SDK.
// Usage: node conformance-server.mjs [legacy|modern]. With no argument it speaks both eras.
import { createHmac, randomBytes } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import {
  CLIENT_CAPABILITIES_META_KEY,
  inputRequired,
  MissingRequiredClientCapabilityError,
  ProtocolError,
  ResourceNotFoundError,
  Server,
} from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const INVALID_PARAMS = -32602;
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const text = (text) => ({ type: "text", text });
const image = { type: "image", mimeType: "image/png", data: PNG };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Inside" } });
const object = (properties) => ({ type: "object", properties });
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

const elicit = (message, properties) => ({
  method: "elicitation/create",
  params: { message, requestedSchema: object(properties) },
});
const sample = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const askName = elicit("Who is there?", { name: { type: "string" } });
const askRoots = { method: "roots/list", params: {} };

// Each process has a key of its own, so a retry that reaches another one fails.
const key = randomBytes(32);
const sign = (body) => `${body}.${createHmac("sha256", key).update(body).digest("hex")}`;

class NeedsInput {
  constructor(inputRequests, known) {
    const requestState = sign(Buffer.from(JSON.stringify(known)).toString("base64url"));
    this.result = inputRequired({ inputRequests, requestState });
  }
}

// One request that is being served. Handlers ask through it, and so are the same in both eras.
class Work {
  constructor(server, era, context) {
    Object.assign(this, { server, era, request: context.mcpReq });
    const state = this.request.requestState();
    if (state !== undefined && state !== sign(state.split(".")[0])) {
      throw new ProtocolError(INVALID_PARAMS, "The requestState is not from this process");
    }
    const earlier = state ? JSON.parse(Buffer.from(state.split(".")[0], "base64url")) : {};
    this.known = { ...earlier, ...this.request.inputResponses };
  }

  get capabilities() {
    return this.era === "modern"
      ? this.request.envelope[CLIENT_CAPABILITIES_META_KEY]
      : this.server.getClientCapabilities();
  }

  async ask(requests) {
    const entries = Object.entries(requests);
    if (this.era === "legacy") {
      return JSON.stringify(await Promise.all(entries.map(([, request]) => this.request.send(request))));
    }
    if (entries.some(([name]) => !this.known[name])) {
      throw new NeedsInput(requests, this.known);
    }
    return JSON.stringify(entries.map(([name]) => this.known[name]));
  }

  async progress(progress, total) {
    const progressToken = this.request._meta?.progressToken;
    if (progressToken !== undefined) {
      await this.request.notify({ method: "notifications/progress", params: { progressToken, progress, total } });
    }
  }
}

async function inSteps(steps, act) {
  for (const step of steps) {
    await act(step);
    await pause(50);
  }
  return "Done";
}

const logThrice = (work) =>
  inSteps(["execution started", "processing data", "execution completed"], (step) =>
    work.request.log("info", `Tool ${step}`),
  );

let cancellations = 0;

// Each returns text, a list of content, or a whole result.
const tools = {
  test_simple_text: () => "This is a simple text response for testing.",
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data: WAV }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Three kinds"), image, embedded("test://mixed")],
  test_error_handling: () => ({ isError: true, content: [text("It fails on purpose")] }),
  test_tool_with_logging: logThrice,
  test_logging_tool: logThrice,
  test_tool_with_progress: (work) => inSteps([0, 50, 100], (step) => work.progress(step, 100)),
  // Long enough for the relay to turn the response into a stream.
  test_reconnection: () => pause(1300, "Done"),

  test_sampling: async (work, { prompt }) => `LLM response: ${await work.ask({ answer: sample(prompt) })}`,
  test_elicitation: async (work, { message }) =>
    `User response: ${await work.ask({
      answer: elicit(message, { username: { type: "string" }, email: { type: "string" } }),
    })}`,
  test_elicitation_sep1034_defaults: (work) =>
    work.ask({
      answer: elicit("Each has a default", {
        name: { type: "string", default: "John Doe" },
        age: { type: "integer", default: 30 },
        score: { type: "number", default: 95.5 },
        status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
        verified: { type: "boolean", default: true },
      }),
    }),
  test_elicitation_sep1330_enums: (work) =>
    work.ask({
      answer: elicit("Choose", {
        untitledSingle: { type: "string", enum: ["option1", "option2", "option3"] },
        titledSingle: { type: "string", oneOf: titled("value1", "value2", "value3") },
        legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
        untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2", "option3"] } },
        titledMulti: { type: "array", items: { anyOf: titled("value1", "value2", "value3") } },
      }),
    }),

  test_streaming_elicitation: (work) => work.ask({ user_name: askName }),
  test_input_required_result_elicitation: (work) => work.ask({ user_name: askName }),
  test_input_required_result_sampling: (work) => work.ask({ capital_question: sample("Which capital?") }),
  test_input_required_result_list_roots: (work) => work.ask({ client_roots: askRoots }),
  test_input_required_result_request_state: async (work) =>
    `state-ok ${await work.ask({ confirm: elicit("Sure?", { ok: { type: "boolean" } }) })}`,
  test_input_required_result_tampered_state: (work) => work.ask({ user_name: askName }),
  test_input_required_result_multiple_inputs: (work) =>
    work.ask({ user_name: askName, greeting: sample("Greet me"), client_roots: askRoots }),
  test_input_required_result_multi_round: async (work) =>
    (await work.ask({ step1: askName })) +
    (await work.ask({ step2: elicit("Which colour?", { color: { type: "string" } }) })),
  test_input_required_result_capabilities: (work) =>
    work.ask({
      ...(work.capabilities.sampling && { greeting: sample("Greet me") }),
      ...(work.capabilities.elicitation && { user_name: askName }),
    }),
  test_missing_capability: (work) => {
    if (work.era === "modern" && !work.capabilities.sampling) {
      throw new MissingRequiredClientCapabilityError({ requiredCapabilities: { sampling: {} } });
    }
    return work.ask({ greeting: sample("Greet me") });
  },

  test_trigger_tool_change: (work) => work.server.sendToolListChanged().then(() => "Done"),
  test_trigger_prompt_change: (work) => work.server.sendPromptListChanged().then(() => "Done"),
  json_schema_2020_12_tool: () => "Done",
  test_header_param: (work, { region }) => `In ${region}`,

  // The rest are for the relay's own tests.
  era: (work) => work.era,
  update_resource: (work, { uri }) => work.server.sendResourceUpdated({ uri }).then(() => "Done"),
  wait_for_cancellation: async (work) => {
    const cancelled = new Promise((resolve) => work.request.signal.addEventListener("abort", resolve));
    await work.progress(1);
    await cancelled;
    return `${++cancellations}`;
  },
  count_cancellations: () => `${cancellations}`,
};

const schemas = {
  test_header_param: object({ region: { type: "string", "x-mcp-header": "Region" } }),
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $defs: { address: { $anchor: "addressDef", ...object({ street: { type: "string" }, city: { type: "string" } }) } },
    ...object({
      name: { type: "string" },
      address: { $ref: "#/$defs/address" },
      contactMethod: { type: "string", enum: ["phone", "email"] },
      phone: { type: "string" },
      email: { type: "string" },
    }),
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { properties: { contactMethod: { const: "phone" } }, required: ["contactMethod"] },
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

const prompts = {
  test_simple_prompt: () => [text("This is a simple prompt for testing.")],
  test_prompt_with_arguments: (work, { arg1, arg2 }) => [text(`arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: (work, { resourceUri }) => [embedded(resourceUri), text("Read it")],
  test_prompt_with_image: () => [image, text("Look at it")],
  test_input_required_result_prompt: async (work) => [
    text(await work.ask({ user_context: elicit("In what context?", { context: { type: "string" } }) })),
  ],
};

const resources = {
  "test://static-text": { mimeType: "text/plain", text: "Some text" },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "It may change" },
};

function read(uri) {
  const id = /^test:\/\/template\/([^/]+)\/data$/.exec(uri)?.[1];
  const content = id ? { mimeType: "application/json", text: JSON.stringify({ id }) } : resources[uri];
  if (!content) {
    throw new ResourceNotFoundError(uri);
  }
  return { contents: [{ uri, ...content }] };
}

export function build({ era }) {
  const server = new Server(
    { name: "conformance-server", version: "1" },
    {
      capabilities: {
        tools: { listChanged: true },
        prompts: { listChanged: true },
        resources: { listChanged: true, subscribe: true },
        logging: {},
        completions: {},
      },
    },
  );
  const described = (table) => Object.keys(table).map((name) => ({ name, description: `The ${name}` }));
  const runFrom = (table, wrap) => async ({ params }, context) => {
    if (!Object.hasOwn(table, params.name)) {
      throw new ProtocolError(INVALID_PARAMS, `There is no ${params.name}`);
    }
    try {
      return wrap(await table[params.name](new Work(server, era, context), params.arguments ?? {}));
    } catch (error) {
      if (error instanceof NeedsInput) {
        return error.result;
      }
      throw error;
    }
  };

  const handlers = {
    "tools/list": () => ({
      tools: described(tools).map((tool) => ({ ...tool, inputSchema: schemas[tool.name] ?? object({}) })),
    }),
    "tools/call": runFrom(tools, (value) =>
      typeof value === "string" ? { content: [text(value)] } : Array.isArray(value) ? { content: value } : value,
    ),
    "prompts/list": () => ({ prompts: described(prompts) }),
    "prompts/get": runFrom(prompts, (parts) => ({ messages: parts.map((content) => ({ role: "user", content })) })),
    "resources/list": () => ({ resources: described(resources).map((entry) => ({ ...entry, uri: entry.name })) }),
    "resources/templates/list": () => ({
      resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }],
    }),
    "resources/read": ({ params }) => read(params.uri),
    "completion/complete": () => ({ completion: { values: ["one", "two"], hasMore: false } }),
    ...(era === "legacy" && { "resources/subscribe": () => ({}), "resources/unsubscribe": () => ({}) }),
  };
  for (const [method, handler] of Object.entries(handlers)) {
    server.setRequestHandler(method, handler);
  }
  return server;
}

const only = process.argv[2];
if (process.argv[1] !== fileURLToPath(import.meta.url)) {
  // It has been imported, to be served over HTTP.
} else if (only === "legacy") {
  await build({ era: only }).connect(new StdioServerTransport());
} else {
  serveStdio(build, { legacy: only === "modern" ? "reject" : "serve" });
}

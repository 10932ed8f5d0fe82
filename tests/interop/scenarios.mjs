// Usage: node scenarios.mjs SCENARIO CLIENT URL [FOLDER]. Prints the name of each step that passes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { pathToFileURL } from "node:url";

import { connect as connectTo } from "./clients.mjs";

const [scenario, name, url, folder] = process.argv.slice(2);

// What the names of the server's tools and prompts begin with at this URL.
let lead = "";

async function connect(...settings) {
  const { call, text, ...rest } = await connectTo(name, url, ...settings);
  return {
    ...rest,
    call: (tool, ...more) => call(lead + tool, ...more),
    text: (tool, ...more) => text(lead + tool, ...more),
  };
}

async function step(title, work) {
  await work();
  console.log(title);
}

const connectHelpful = () =>
  connect(
    { sampling: {}, elicitation: {} },
    {
      "sampling/createMessage": async ({ params }) => ({
        role: "assistant",
        model: "test",
        content: { type: "text", text: `sampled <${params.messages[0].content.text}>` },
      }),
      "elicitation/create": async () => ({ action: "accept", content: { name: "an answer" } }),
    },
  );

async function everything() {
  const { client, errors, call, text, next, progress } = await connectHelpful();

  await step("tools", async () => {
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === lead + "echo"));
    assert.equal(await text("echo", { message: "é\u2028😀" }), "Echo: é\u2028😀");
    const image = (await call("get-tiny-image")).content.find((part) => part.type === "image");
    assert.equal(Buffer.from(image.data, "base64").toString("latin1", 1, 4), "PNG");
    assert.equal((await call("get-sum", { a: "x" })).isError, true);

    const sums = await Promise.all([1, 2, 3, 4, 5].map((a) => text("get-sum", { a, b: 100 })));
    sums.forEach((sum, i) => assert.match(sum, new RegExp(`is ${101 + i}\\b`)));
  });

  await step("resources", async () => {
    const [{ uri }] = (await client.listResources()).resources;
    assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
    await client.subscribeResource({ uri });
    const updated = next("notifications/resources/updated");
    await call("toggle-subscriber-updates");
    assert.equal((await updated).params.uri, uri);
    await call("toggle-subscriber-updates");
  });

  await step("prompts", async () => {
    const prompt = await client.getPrompt({ name: lead + "args-prompt", arguments: { city: "Oslo" } });
    assert.match(prompt.messages[0].content.text, /Oslo/);
  });

  await step("progress", async () => {
    await call("trigger-long-running-operation", { duration: 1.6, steps: 4 }, { onprogress() {} });
    assert.deepEqual(progress(), [1, 2, 3, 4]);
  });

  await step("logging", async () => {
    await client.setLoggingLevel("debug");
    const logged = next("notifications/message");
    await call("toggle-simulated-logging");
    assert.match((await logged).params.data, /message/i);
    await call("toggle-simulated-logging");
  });

  await step("sampling", async () => {
    assert.match(await text("trigger-sampling-request", { prompt: "a riddle" }), /sampled <.*a riddle>/);
  });

  await step("elicitation", async () => {
    assert.match(await text("trigger-elicitation-request"), /an answer/);
  });

  assert.deepEqual(errors.filter((error) => !/unknown token/.test(error.message)), []);

  await step("cancellation", async () => {
    const controller = new AbortController();
    const options = { signal: controller.signal, onprogress: () => controller.abort("enough") };
    await assert.rejects(call("trigger-long-running-operation", { duration: 60, steps: 300 }, options));
    assert.equal(await text("echo", { message: "after" }), "Echo: after");
  });
  await client.close();
}

async function filesystem() {
  const roots = async () => ({ roots: [{ uri: pathToFileURL(folder).href }] });
  const { client, call, text } = await connect({ roots: { listChanged: true } }, { "roots/list": roots });

  await step("large file", async () => {
    const path = `${folder}/served/large.txt`;
    const content = "0123456789abcdé\n".repeat(200_000);
    await call("write_file", { path, content });
    assert.ok((await text("read_text_file", { path })) === content);
  });

  await step("roots", async () => {
    if (name !== "auto") {
      await client.sendRootsListChanged();
      await client.ping();
    }
    assert.match(await text("list_allowed_directories"), /\/served$/);
    assert.equal((await call("read_text_file", { path: `${folder}/secret.txt` })).isError, true);
  });
  await client.close();
}

async function memory() {
  const { client, call, text } = await connect();

  await step("state", async () => {
    await call("create_entities", { entities: [{ name: "nginx", entityType: "x", observations: [] }] });
    assert.match(await text("read_graph"), /nginx/);
  });
  await client.close();
}

async function crash() {
  const { client, call } = await connect();

  await step("error", async () => {
    const onprogress = () => console.log("running");
    await assert.rejects(call("slow", { seconds: 200, steps: 1000 }, { onprogress }), {
      message: /Connection closed: server "demo" was killed by signal 9/,
    });
  });
  await client.close();
}

async function brokenStream() {
  const { client, text, progress } = await connect();

  await step("resumed", async () => {
    const onprogress = (report) => report.progress === 1 && console.log("running");
    await text("slow", { seconds: 3, steps: 30 }, { onprogress });
    assert.deepEqual(progress(), Array.from({ length: 30 }, (_, i) => i + 1));
  });
  await client.close();
}

async function restart() {
  const { client, call, text } = await connect();
  const session = client.transport.sessionId;

  await step("before", async () => assert.equal(await text("echo", { message: "a" }), "Echo: a"));
  await once(process.stdin, "data");
  await step("after", async () => {
    const told = await call("echo", { message: "b" });
    assert.ok(told.isError && /state was lost/.test(told.content[0].text));
    assert.equal(await text("echo", { message: "b" }), "Echo: b");
    assert.equal(client.transport.sessionId, session);
  });
  await client.close();
}

async function everythingStateless() {
  const { client, text } = await connectHelpful();
  assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");

  await step("tools", async () => assert.equal(await text("echo", { message: "é" }), "Echo: é"));
  await step("sampling", async () =>
    assert.match(await text("trigger-sampling-request", { prompt: "hi" }), /sampled <.*hi/),
  );
  await step("elicitation", async () => assert.match(await text("trigger-elicitation-request"), /an answer/));
  await client.close();
}

// Against conformance-server.mjs.
async function matrix() {
  const { client, call, text, next, progress } = await connectHelpful();
  console.log(await text("era"));

  await step("progress", async () => {
    await call("test_tool_with_progress", {}, { onprogress() {} });
    assert.deepEqual(progress(), [0, 50, 100]);
  });

  await step("elicitation", async () => {
    assert.match(await text("test_input_required_result_multi_round"), /an answer.*an answer/);
  });

  await step("cancellation", async () => {
    const stop = new AbortController();
    await assert.rejects(call("wait_for_cancellation", {}, { signal: stop.signal, onprogress: () => stop.abort() }));
    while ((await text("count_cancellations")) !== "1") continue;
  });

  await step("list change", async () => {
    const changed = next("notifications/tools/list_changed");
    if (client.getNegotiatedProtocolVersion?.() === "2026-07-28") {
      await client.listen({ toolsListChanged: true });
    }
    await call("test_trigger_tool_change");
    await changed;
  });
  await client.close();
}

async function hub() {
  const parts = { everything: name === "auto" ? everythingStateless : everything, filesystem, memory };
  for (const [server, part] of Object.entries(parts)) {
    lead = `${server}__`;
    await part();
  }
}

async function search() {
  const { client, call, text } = await connect();

  await step("search", async () => {
    // With the list, the client checks the result against its schema.
    assert.equal((await client.listTools()).tools.length, 3);
    const [best] = (await call("search_tools", { query: "add two numbers" })).structuredContent.tools;
    assert.match(await text("call_tool", { name: best.name, arguments: { a: 1, b: 2 } }), /is 3\b/);
    assert.match(await text("call_read_only_tool", { name: "memory__read_graph" }), /entities/);
  });
  await client.close();
}

async function lists() {
  const { client } = await connect();

  for (const list of ["listTools", "listPrompts", "listResources", "listResourceTemplates"])
    for (const item of Object.values(await client[list]()).find(Array.isArray)) console.log(item.name);
  await client.close();
}

// Follows docs/guides/approvals.md as the user whose token is in TOKEN. The test decides about the move.
async function guarded() {
  const { client, call, text } = await connectTo(name, url, {}, {}, { Authorization: `Bearer ${process.env.TOKEN}` });
  const report = `${folder}/ann/report.txt`;

  await client.listTools();
  assert.equal(await text("read_text_file", { path: `${folder}/lea/plan.txt` }), "Plan");
  for (const path of [`${folder}/lea/plan.txt`, `${folder}/ann/../lea/plan.txt`, "lea/plan.txt"])
    assert.match(await text("write_file", { path, content: "Mine" }), /Write only in/);
  assert.ok(!(await call("write_file", { path: report, content: "All is well" })).isError);
  console.log("confined");
  assert.ok(!(await call("move_file", { source: report, destination: `${folder}/published/report.txt` })).isError);
  console.log("moved");
  await client.close();
}

// On server-everything, with a rule that asks about "echo", a key, and a maxResultSize of 3K.
async function controlled() {
  const answers = ["accept", "decline"];
  const { client, call, text } = await connectTo(name, url, { elicitation: {} }, {
    "elicitation/create": ({ params }) => {
      assert.match(params.message, /"echo"/);
      return { action: answers.shift(), content: {} };
    },
  });
  const message = "é".repeat(2000);

  await client.listTools();
  let result = await call("echo", { message }), whole = result.content[0].text;
  assert.match(await text("echo", { message }), /has not run/);
  assert.deepEqual(answers, []);
  console.log("confirmed");
  while (result._meta?.["mcp-relay/more"]) {
    result = await call("read_result", result._meta["mcp-relay/more"]);
    whole += result.content[0].text;
  }
  assert.equal(whole, `Echo: ${message}`);
  console.log("in parts");
  assert.equal(JSON.parse((await call("get-env")).content[0].text).API_KEY, "[masked by mcp-relay: API_KEY]");
  console.log("masked");
  await client.close();
}

await { guarded, controlled, lists, everything, everythingStateless, filesystem, memory, crash, brokenStream, restart, matrix, hub, search }[scenario]();

// Under Node 18, a stream that the client has closed can stay open and keep the process alive.
process.exit(0);

// Usage: node cluster.mjs SCENARIO URL. The official clients against an edge with three nodes.
// Each prints "ready", waits for a line while the test acts on a node, and prints JSON at the end.
import assert from "node:assert/strict";
import { once } from "node:events";

import { connect } from "./clients.mjs";

const [scenario, base] = process.argv.slice(2);
const answers = { "elicitation/create": async () => ({ action: "accept", content: { name: "an answer" } }) };

const open = (name, path, user = "ann") =>
  connect(name, base + path, { elicitation: {} }, answers, { Authorization: `Bearer secret-of-${user}` });
const tagOf = ({ client }) => client.transport.sessionId.slice(0, 4);

async function openOnEachNode(name) {
  const sessions = new Map();
  while (sessions.size < 3) {
    const session = await open(name, "/demo/mcp");
    sessions.set(tagOf(session), session);
  }
  return [...sessions.values()];
}

async function echo({ text }) {
  const message = `${Math.random()}`;
  assert.equal(await text("echo", { message }), message);
}

async function pause() {
  console.log("ready");
  await once(process.stdin, "data");
}

// Every kind of client calls without a break. Any failure ends the program.
async function busy() {
  const tagsAfter = new Set();
  let acted = false;

  const works = [];
  for (const name of ["sdk", "client"]) {
    for (const session of [...(await openOnEachNode(name)), await open(name, "/demo/sse")]) {
      works.push(() => echo(session));
    }
    works.push(async () => {
      const late = acted;
      const session = await open(name, "/demo/mcp");
      if (late) tagsAfter.add(tagOf(session));
      await echo(session);
      await session.client.transport.terminateSession();
      await session.client.close();
    });
  }
  // Each call is parked on its node twice, so both retries have to get there.
  const { text } = await open("auto", "/asking/mcp");
  works.push(async () => assert.match(await text("test_input_required_result_multi_round"), /answer.*answer/));

  await Promise.all(works.map((work) => work()));
  const loops = works.map(async (work) => {
    for (let after = 0; after < 20; after += acted) await work();
  });
  await pause();
  acted = true;
  await Promise.all(loops);
  return { tagsAfter: [...tagsAfter] };
}

// For each node, what becomes of a call in flight and of the next one.
async function loss() {
  const outcomeOf = (promise) => promise.then(() => "ok", (error) => `${error.code} ${error.message}`);
  const sessions = [...(await openOnEachNode("sdk")), ...(await openOnEachNode("client"))];
  const stateless = await open("auto", "/demo/mcp");

  const calls = [];
  await Promise.all(
    sessions.map(
      ({ call }) =>
        new Promise((onprogress) => calls.push(outcomeOf(call("slow", { seconds: 5, steps: 50 }, { onprogress })))),
    ),
  );
  await pause();

  await echo(stateless);
  for (let i = 0; i < 12; i++) await echo(await open("sdk", "/demo/mcp"));
  return Promise.all(
    sessions.map(async (session, i) => ({
      tag: tagOf(session),
      inFlight: await calls[i],
      next: await outcomeOf(echo(session)),
    })),
  );
}

console.log(JSON.stringify(await { busy, loss }[scenario]()));
process.exit(0);

// The official client logs in, knowing only the server's URL, and calls a tool. Usage: URL [known|ask]
// With "ask" it prints the link for the person, and reads the address that they were sent back to.
import { text } from "node:stream/consumers";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, mode] = process.argv.slice(2);
const back = "http://127.0.0.1/back";
const kept = { client: mode !== "known" ? undefined : { client_id: "known", client_secret: "shared" } };
const keep = (name) => (value) => void (kept[name] = value);
const authProvider = {
  redirectUrl: back,
  clientMetadata: { client_name: "interop", redirect_uris: [back], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: keep("client"),
  tokens: () => kept.tokens,
  saveTokens: keep("tokens"),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: keep("verifier"),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: keep("discovery"),
  redirectToAuthorization: keep("authorization"),
};

// What a person does in the browser: logs in, and consents.
async function browse(place) {
  const cookies = new Map();
  let body;

  for (let step = 0; step < 20 && !place.href.startsWith(back); step++) {
    const cookie = [...cookies.values()].join("; ");
    const page = await fetch(place, { method: body ? "POST" : "GET", body, headers: { cookie }, redirect: "manual" });

    for (const line of page.headers.getSetCookie()) cookies.set(line.split("=")[0], line.split(";")[0]);
    const prompt = (await page.text()).match(/name="prompt" value="(\w+)"/)?.[1];
    body = prompt && new URLSearchParams({ prompt, login: "ann", password: "any" });
    place = new URL(page.headers.get("location") ?? place, place);
  }
  return place.searchParams;
}

const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = () => new Client({ name: "interop", version: "1" });

const first = transport();
await client().connect(first).then(
  () => Promise.reject(new Error("it got in without a login")),
  (error) => error instanceof UnauthorizedError || Promise.reject(error),
);
if (mode === "ask") console.log(kept.authorization.href);
await first.finishAuth(mode === "ask" ? new URL(await text(process.stdin)).searchParams : await browse(kept.authorization));

const second = client();
await second.connect(transport());
const { content } = await second.callTool({ name: "echo", arguments: { message: "logged in" } });
console.log(JSON.stringify({ text: content[0].text, client: kept.client.client_id }));
await second.close();

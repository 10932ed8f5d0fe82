// A company's OpenID Connect provider. It prints its URL, and then reads the relay's redirect URI.
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(`issuer ${issuer}`);

const [back] = await once(process.stdin, "data");
const describe = (sub) => ({
  sub,
  email: `${sub}@${sub === "stranger" ? "elsewhere.example" : "example.com"}`,
  email_verified: true,
  groups: ["ops"],
});
const provider = new Provider(issuer, {
  clients: [{ client_id: "relay", client_secret: "shared", redirect_uris: [String(back).trim()] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => describe(sub) }),
});
server.on("request", provider.callback());
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();

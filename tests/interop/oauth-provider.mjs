// A real authorization server on loopback, with TLS. Usage: KEY_FILE CERTIFICATE_FILE
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const [key, cert] = process.argv.slice(2).map((path) => readFileSync(path));
const signing = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const server = createServer({ key, cert }).listen(0, "127.0.0.1", () => {
  const issuer = `https://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    jwks: { keys: [signing.export({ format: "jwk" })] },
    scopes: ["openid", "offline_access", "mcp"],
    clients: [{ client_id: "known", client_secret: "shared", redirect_uris: ["http://127.0.0.1/back"] }],
    features: {
      registration: { enabled: true },
      resourceIndicators: {
        enabled: true,
        useGrantedResource: () => true,
        getResourceServerInfo: (_, audience) => ({ scope: "mcp", audience, accessTokenFormat: "jwt" }),
      },
    },
  });

  server.on("request", provider.callback());
  console.log(`issuer ${issuer} is ready`);
});
process.stdin.on("end", () => process.exit()).resume();

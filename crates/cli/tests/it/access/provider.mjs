// A real OpenID provider on loopback. Arguments: the folder that it is installed in, and the client's redirect URI.
// Its login page signs in whoever the `x-account` header describes. That account's `forge` changes the ID token.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [folder, redirect] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));
const [key, otherKey] = [0, 1].map(() => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey);
const accounts = new Map();

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [{ client_id: "assent", client_secret: process.env.CLIENT_SECRET, redirect_uris: [redirect] }],
  jwks: { keys: [key.export({ format: "jwk" })] },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => accounts.get(accountId) }),
});

function forged(token) {
  const [head, body] = token.split(".");
  const claims = JSON.parse(Buffer.from(body, "base64url"));
  const { forge } = accounts.get(claims.sub);
  if (!forge) return token;
  const signed = `${head}.${Buffer.from(JSON.stringify({ ...claims, ...forge })).toString("base64url")}`;
  return `${signed}.${sign("sha256", Buffer.from(signed), forge.other_key ? otherKey : key).toString("base64url")}`;
}

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) {
    const account = JSON.parse(context.get("x-account"));
    accounts.set(account.sub, account);
    const grant = new provider.Grant({ accountId: account.sub, clientId: "assent" });
    grant.addOIDCScope("openid email groups");
    const result = { login: { accountId: account.sub }, consent: { grantId: await grant.save() } };
    context.status = 303;
    context.redirect(await provider.interactionResult(context.req, context.res, result));
    return;
  }
  await next();
  if (context.path === "/token" && context.body?.id_token) context.body.id_token = forged(context.body.id_token);
});
server.on("request", provider.callback());
console.log(issuer);

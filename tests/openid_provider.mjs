// Runs npm's oidc-provider for openid_provider.py. Arguments: the package's folder, and a port.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { json, text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [folder, port] = process.argv.slice(2);
const { Provider } = await import(pathToFileURL(`${folder}/lib/index.js`));

const settings = { people: {}, token_seconds: 600, metadata: {} };
const grants = [];
const issued = [];
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [key] },
  cookies: { keys: [randomUUID()] },
  scopes: ["openid", "offline_access", "tools"],
  claims: { openid: ["sub", "oid", "roles", "groups", "org"], profile: ["name", "preferred_username"], email: ["email", "email_verified"] },
  conformIdTokenClaims: false,
  clockTolerance: 0,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: (use) => (use === "id_token" && settings.people[sub]?.thin ? { sub } : { ...settings.people[sub], sub }),
  }),
  formats: { customizers: { jwt: (_, token, { payload }) => Object.assign(payload, settings.people[token.accountId]?.in_access_token) } },
  extraTokenClaims: (_, token) => settings.people[token.accountId],
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  rotateRefreshToken: true, // Using one twice revokes its whole grant.
  expiresWithSession: () => false,
  pkce: { required: () => true },
  ttl: {
    AccessToken: () => settings.token_seconds,
    ClientCredentials: () => settings.token_seconds,
    ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((name) => [name, 3600])),
  },
  features: {
    devInteractions: { enabled: false }, // Its pages load fonts from another site.
    rpInitiatedLogout: { enabled: false },
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      defaultResource: (_, __, granted) => granted ?? settings.default_resource ?? undefined,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({
        audience,
        scope: "tools",
        accessTokenFormat: audience.startsWith("urn:jwt:") || audience === settings.jwt_resource ? "jwt" : "opaque",
      }),
    },
  },
  renderError: (context, error) => (context.body = error),
});

provider.on("grant.success", ({ oidc, body }) =>
  issued.push({ grant_type: oidc.params.grant_type, sub: oidc.account?.accountId ?? null, ...body }),
);

async function interact(context) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(context.req, context.res);
  const finish = async (result) => {
    context.status = 303;
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  };
  if (prompt.name === "consent") {
    const grant =
      (grantId && (await provider.Grant.find(grantId))) ||
      new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(prompt.details.missingOIDCScope ?? []);
    grant.addOIDCClaims(prompt.details.missingOIDCClaims ?? []);
    for (const [resource, scopes] of Object.entries(prompt.details.missingResourceScopes ?? {})) {
      grant.addResourceScope(resource, scopes);
    }
    const id = await grant.save();
    grants.push({ id, sub: session.accountId });
    return finish({ consent: { grantId: id } });
  }
  if (context.method === "GET") {
    context.body = `<!doctype html><meta charset="utf-8"><title>Provider</title>
      <form method="post"><input name="login" aria-label="Login"><button>Continue</button></form>`;
    return;
  }
  const accountId = new URLSearchParams(await text(context.req)).get("login");
  return finish(accountId ? { login: { accountId } } : { error: "access_denied" });
}

async function control(context) {
  const { revoke, people, ...changes } = await json(context.req);
  Object.assign(settings, changes);
  Object.assign(settings.people, people);
  for (const { id } of grants.filter((grant) => grant.sub === revoke)) {
    await provider.AccessToken.revokeByGrantId(id);
    await provider.RefreshToken.revokeByGrantId(id);
    await provider.Grant.adapter.destroy(id);
  }
  context.body = { issued };
}

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) return interact(context);
  if (context.path === "/control") return control(context);
  await next();
  if (context.oidc?.route === "discovery") Object.assign(context.body, settings.metadata);
});
provider.listen(port, "127.0.0.1", () => console.log("ready"));
process.stdin.on("end", () => process.exit()).resume(); // Never outlives the tests.

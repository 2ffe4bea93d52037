// oidc-provider, set up for the sign-on tests. It signs in whomever login_hint names.
import { createPrivateKey, sign } from 'node:crypto';
import { createServer } from 'node:http';

const { module, port, key, accounts, secret, callback } = JSON.parse(process.argv[2]);
const { default: Provider } = await import(module);
const privateKey = createPrivateKey(key);
const kid = sign('sha256', Buffer.from('kid'), privateKey).toString('hex', 0, 8);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...privateKey.export({ format: 'jwk' }), kid }] },
  clients: [{ client_id: 'parley', client_secret: secret, redirect_uris: [callback] }],
  claims: { email: ['email', 'email_verified'], profile: ['name'], groups: ['groups'] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  extraTokenClaims: (_, token) => accounts[token.accountId],
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (ctx, audience) => ({
        audience, scope: 'email', accessTokenFormat: 'jwt', accessTokenTTL: accounts[ctx.oidc.account?.accountId]?.lifetime ?? 600,
      }),
    },
  },
});

// The provider never issues a faulty ID token, so an account's "spoil" is signed into one afterwards.
provider.use(async (ctx, next) => {
  await next();
  if (!ctx.body?.id_token) return;
  const [header, payload] = ctx.body.id_token.split('.');
  const claims = JSON.parse(Buffer.from(payload, 'base64url'));
  const { spoil } = accounts[claims.sub];
  if (!spoil) return;
  const signed = `${header}.${Buffer.from(JSON.stringify({ ...claims, ...spoil })).toString('base64url')}`;
  ctx.body.id_token = `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
});

const serve = provider.callback();
createServer(async (req, res) => {
  if (!req.url.startsWith('/interaction/')) return serve(req, res);
  const { params } = await provider.interactionDetails(req, res);
  const accountId = params.login_hint ?? 'ana';
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, 'email');
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}).listen(port, '127.0.0.1', () => console.log('listening'));

//go:build interop

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// A realIssuer is a running oidc-provider.
type realIssuer struct {
	*world
	url  string
	stop func()
}

func (w *world) signingKey() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	w.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func (w *world) callbackURL() string {
	return fmt.Sprintf("http://127.0.0.1:%d/login/oidc/callback", w.webPort)
}

func (w *world) realIssuer(port int, key string) realIssuer {
	all := maps.Clone(issuersPeople)
	for subject, extra := range map[string]obj{"brief": {"lifetime": 1}, "resigned": {"spoil": obj{}}, "wrong-issuer": {"spoil": obj{"iss": "http://127.0.0.1:1"}},
		"wrong-audience": {"spoil": obj{"aud": "another"}}, "expired": {"spoil": obj{"exp": 1}}} {
		maps.Copy(extra, obj{"email": subject + "@example.com", "email_verified": true})
		all[subject] = extra
	}
	cmd := exec.CommandContext(w.Context(), w.installed("conda/bin/node"), "testdata/oidc-provider.mjs", toJSON(obj{"module": w.installed("node_modules/oidc-provider/lib/index.js"),
		"port": port, "key": key, "accounts": all, "secret": signOnSecret, "callback": w.callbackURL()}))
	var out syncBuffer
	cmd.Env, cmd.Stdout, cmd.Stderr = w.env, &out, &out
	w.must(cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if w.Failed() {
			w.Log(out.String())
		}
	})
	w.Cleanup(stop)
	w.eventually("the provider to listen", func() bool { return strings.Contains(out.String(), "listening") })
	return realIssuer{w, fmt.Sprintf("http://127.0.0.1:%d", port), stop}
}

func (p realIssuer) accessToken(subject, resource string) string {
	p.Helper()
	client := oauth2.Config{ClientID: "parley", ClientSecret: signOnSecret, RedirectURL: p.callbackURL(), Scopes: []string{"openid", "email"},
		Endpoint: oauth2.Endpoint{AuthURL: p.url + "/auth", TokenURL: p.url + "/token"}}
	verifier, target := oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", resource)
	back := p.visitor().browse(client.AuthCodeURL("state", target, oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("login_hint", subject)), "/callback")
	token, err := client.Exchange(p.Context(), back.Query().Get("code"), target, oauth2.VerifierOption(verifier))
	p.must(err)
	p.issued.Store(token.AccessToken, true)
	return token.AccessToken
}

func TestInteropSignOnToTheConsole(t *testing.T) {
	w := newWorld(t)
	port := freePort()
	provider := w.realIssuer(port, w.signingKey())
	w.useIssuer(provider.url)
	w.start()
	w.signOn("ana").get(200, "/people")
	for _, member := range []string{"bo", "urn:cy 1", "resigned"} {
		w.signOn(member).get(403, "/people")
	}
	refused := func(status int, cause, subject string, changes ...string) {
		t.Helper()
		v, before := w.visitor(), len(w.log.String())
		page := v.get(status, v.callback(subject, changes...))
		w.eventually("the cause "+cause, func() bool { return strings.Contains(page+w.log.String()[before:], cause) })
		v.get(401, "/chat")
	}
	refused(401, "different provider", "wrong-issuer")
	refused(401, "for the audience", "wrong-audience")
	refused(401, "token is expired", "expired")
	refused(401, "another browser", "ana", "state", "another")
	refused(401, "nonce is not", "ana", "nonce", "another")
	refused(401, "invalid_grant", "ana", "code_challenge", oauth2.S256ChallengeFromVerifier(oauth2.GenerateVerifier()))
	refused(401, "did not sign you in", "ana", "prompt", "none")
	refused(403, "has not verified", "unverified")
	refused(403, "is not admitted", "outsider")

	provider.stop()
	w.realIssuer(port, w.signingKey())
	w.signOn("ana")
}

func TestInteropSignOnAccessTokens(t *testing.T) {
	w := newWorld(t)
	port, key, resource := freePort(), w.signingKey(), mcpURL(w.mcpPort)
	provider, twin := w.realIssuer(port, key), w.realIssuer(freePort(), key)
	w.useIssuer(provider.url)
	w.start()
	brief, first := provider.accessToken("brief", resource), provider.accessToken("bo", resource)
	w.contains(w.knock(w.mcpPort, first), "200 OK")
	w.contains(w.knock(w.mcpPort, twin.accessToken("bo", resource)), "401", "different provider")
	w.contains(w.knock(w.mcpPort, provider.accessToken("bo", "http://127.0.0.1:1/mcp")), "401", "for the audience")
	w.contains(w.knock(w.mcpPort, provider.accessToken("unverified", resource)), "403")
	w.eventually("the token to expire", func() bool { return strings.Contains(w.knock(w.mcpPort, brief), "token is expired") })

	provider.stop()
	w.contains(w.knock(w.mcpPort, first), "200 OK")
	provider = w.realIssuer(port, w.signingKey())
	w.contains(w.knock(w.mcpPort, provider.accessToken("bo", resource)), "200 OK")
	w.eventually("the old key to be dropped", func() bool { return strings.Contains(w.knock(w.mcpPort, first), "401") })
}

// The client is given an address and nothing else. It finds the provider, registers there and signs its user in.
func TestInteropSignOnOfAnMCPClient(t *testing.T) {
	w := newWorld(t)
	w.useIssuer(w.realIssuer(freePort(), w.signingKey()).url)
	w.start()
	connect := func(port int, era string) mcpClient {
		handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
			DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
				RedirectURIs: []string{w.callbackURL()}, TokenEndpointAuthMethod: "none"}},
			AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
				back := w.visitor().browse(args.URL+"&"+url.Values{"login_hint": {"bo"}}.Encode(), "/callback").Query()
				return &auth.AuthorizationResult{Code: back.Get("code"), State: back.Get("state"), Iss: back.Get("iss")}, nil
			}})
		w.must(err)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(w.Context(),
			&mcp.StreamableClientTransport{Endpoint: mcpURL(port), OAuthHandler: handler}, &mcp.ClientSessionOptions{ProtocolVersion: era})
		w.must(err)
		w.Cleanup(func() { _ = session.Close() })
		return mcpClient{w, session}
	}
	connect(w.mcpPort, stateful).text("memory_save", obj{"text": "likes oolong"})
	w.contains(connect(w.askPort, stateless).ask("hello there"), "hello there")
	w.contains(w.signOn("bo").get(200, "/notes"), "likes oolong")
}

func TestInteropSignOnInABrowser(t *testing.T) {
	w := newWorld(t)
	w.useIssuer(w.realIssuer(freePort(), w.signingKey()).url)
	b := w.start().openTab()
	b.do(chromedp.Navigate(fmt.Sprintf("http://127.0.0.1:%d/join", w.webPort)))
	b.sees("Sign in")
	b.look("sign-on")
	b.follow("Sign in with your company account")
	b.follow("Get a code")
	b.sees("/join ")
	stranger := w.telegramChat(tgStranger)
	stranger.say(b.eval(`document.querySelector("#join pre").firstChild.textContent`))
	b.sees("User99 (telegram:99) sent your code")
	b.look("join")
	b.follow("That is me")
	stranger.await("now joined")
	b.sees("Get a code", "telegram:99")
}

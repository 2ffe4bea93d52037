package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const signOnSecret = "CanaryToken-client-secret"

// issuersPeople are the claims of the provider's people, by subject.
var issuersPeople = map[string]obj{
	"ana":        {"name": "Ana", "email": "Ana@Example.com", "email_verified": true},
	"bo":         {"name": "Bo", "email": "bo@example.com", "email_verified": true},
	"urn:cy 1":   {"groups": []string{"staff"}},
	"unverified": {"email": "ana@example.com", "email_verified": false},
	"outsider":   {"email": "eve@notexample.com", "email_verified": true, "groups": []string{"staffers"}},
}

func (w *world) useIssuer(address string) {
	w.connectors["oidc"] = obj{"issuer": address, "clientId": "parley", "clientSecret": signOnSecret, "audience": []string{mcpURL(w.mcpPort), mcpURL(w.askPort)},
		"owners": "ana@example.com", "allowFrom": []string{"@Example.com", "group: staff"}}
}

// A smallIssuer signs in whomever login_hint names, by authorization code with PKCE.
type smallIssuer struct {
	*httptest.Server
	key   *ecdsa.PrivateKey
	calls atomic.Int32
}

func (w *world) smallIssuer() *smallIssuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.must(err)
	s := &smallIssuer{key: key}
	keys := &oidctest.Server{Algorithms: []string{"ES256"}, PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: "ES256"}}}
	var codes sync.Map
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		switch r.URL.Path {
		case "/auth":
			code := rand.Text()
			codes.Store(code, r.URL.Query())
			http.Redirect(rw, r, r.FormValue("redirect_uri")+"?code="+code+"&state="+r.FormValue("state"), http.StatusFound)
		case "/token":
			kept, _ := codes.LoadAndDelete(r.FormValue("code"))
			asked, _ := kept.(url.Values)
			_, secret, _ := r.BasicAuth()
			if secret != signOnSecret || asked.Get("redirect_uri") != r.FormValue("redirect_uri") ||
				asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
				http.Error(rw, `{"error":"invalid_grant"}`, http.StatusBadRequest)
				return
			}
			rw.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(rw).Encode(obj{"access_token": "CanaryToken", "token_type": "Bearer",
				"id_token": s.sign(asked.Get("login_hint"), "parley", obj{"nonce": asked.Get("nonce")})})
		default:
			keys.ServeHTTP(rw, r)
		}
	}))
	keys.SetIssuer("http://" + s.Listener.Addr().String())
	s.Start()
	w.Cleanup(s.Close)
	w.useIssuer(s.URL)
	return s
}

func (s *smallIssuer) sign(subject, audience string, changes obj) string {
	claims := obj{"iss": s.URL, "sub": subject, "aud": audience, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, issuersPeople[subject])
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return oidctest.SignIDToken(s.key, "k", "ES256", toJSON(claims))
}

// browse follows redirects until one leads to an address that holds the text, and returns that address.
func (v visitor) browse(address, until string) *url.URL {
	v.Helper()
	client := *v.client
	client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if strings.Contains(r.URL.Path, until) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	req, err := http.NewRequestWithContext(v.Context(), http.MethodGet, address, nil)
	v.must(err)
	resp, err := client.Do(req)
	v.must(err)
	defer resp.Body.Close()
	next, err := resp.Location()
	if err != nil {
		page, _ := io.ReadAll(resp.Body)
		v.Fatalf("%s led to %d:\n%s", address, resp.StatusCode, page)
	}
	return next
}

// callback signs in at the provider, with any changes to the request, and returns the way back to the console.
func (v visitor) callback(subject string, changes ...string) string {
	v.Helper()
	page := v.browse(fmt.Sprintf("http://127.0.0.1:%d/login/oidc?next=/notes", v.webPort), "/auth")
	query := page.Query()
	query.Set("login_hint", subject)
	for i := 0; i < len(changes); i += 2 {
		query.Set(changes[i], changes[i+1])
	}
	page.RawQuery = query.Encode()
	return v.browse(page.String(), "/callback").RequestURI()
}

func (w *world) signOn(subject string) visitor {
	w.Helper()
	v := w.visitor()
	w.contains(v.get(200, v.callback(subject)), "<h1>Notes</h1>")
	return v
}

func (v visitor) joinLine() string {
	v.Helper()
	v.post(200, "/join", "action", "start")
	return v.find("/join", `>(/join .*?)</pre>`)
}

// knock lists tools with a token, and returns the status, the challenge and the body.
func (w *world) knock(port int, token string) string {
	w.Helper()
	req, err := http.NewRequestWithContext(w.Context(), http.MethodPost, mcpURL(port), strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	w.must(err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := bearer(token).RoundTrip(req)
	w.must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	w.must(err)
	return fmt.Sprint(resp.Status, " ", resp.Header.Get("WWW-Authenticate"), " ", string(body))
}

func TestSignOnRolesFollowTheConfig(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.start()
	w.contains(w.visitor().get(401, "/"), `href="/login/oidc?next=%2F"`)
	w.contains(w.knock(w.askPort, ""), "401", fmt.Sprintf(`resource_metadata="http://127.0.0.1:%d/.well-known/oauth-protected-resource/mcp"`, w.askPort))
	equal(w, "calls of the issuer before a sign-in", provider.calls.Load(), 0)

	ana := w.visitor()
	back := ana.callback("ana")
	w.stop()
	w.start()
	w.contains(w.visitor().get(401, back), "another browser")
	ana.get(200, back)
	ana.get(401, back)
	bo, cy := w.signOn("bo"), w.signOn("urn:cy 1")
	w.contains(ana.get(200, "/people"), "oidc:bo", "bo@example.com")
	for _, page := range ownersPages {
		bo.get(403, page)
	}
	for subject, why := range map[string]string{"unverified": "has not verified", "outsider": "is not admitted"} {
		v := w.visitor()
		w.contains(v.get(403, v.callback(subject)), why)
		v.get(401, "/chat")
		w.lacks(w.run("pair", "list"), subject)
	}
	w.contains(w.run("doctor"), "/login/oidc/callback")

	provider.Close()
	w.run("pair", "revoke", "bo@example.com")
	bo.get(401, "/chat")
	w.run("pair", "unblock", "oidc:bo")
	w.set("oidc", obj{"owners": "group:staff", "allowFrom": "ana@example.com"})
	w.reconfigure("connectors.json", w.connectors)
	cy.get(200, "/people")
	ana.get(403, "/people")
	bo.get(401, "/chat")

	w.stop()
	w.start()
	cy.get(200, "/people")
	w.contains(w.visitor().get(502, "/login/oidc"), "cannot be reached")
	w.contains(w.knock(w.mcpPort, provider.sign("ana", mcpURL(w.mcpPort), nil)), "503")
	w.contains(w.asker("ci", "member").ask("still here"), "still here")
}

func TestSignOnAtAnotherIssuerIsNotTheSamePerson(t *testing.T) {
	w := newWorld(t)
	w.smallIssuer()
	bo := w.start().signOn("bo")
	second := w.smallIssuer()
	w.set("oidc", obj{"issuer": second.URL + "/"})
	w.reconfigure("connectors.json", w.connectors)
	w.awaitConnectors()
	bo.get(401, "/chat")
	w.contains(w.knock(w.mcpPort, second.sign("bo", mcpURL(w.mcpPort), obj{"email": "other@example.com"})), "403")
	w.signOn("bo")
}

func TestSignOnAccessTokens(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.start()
	token := func(subject string, changes obj) string { return provider.sign(subject, mcpURL(w.askPort), changes) }
	bare := obj{"email": nil, "email_verified": nil}
	w.contains(w.knock(w.askPort, token("bo", bare)), "403", "sign in to the console once")
	console := w.signOn("bo")
	bo := w.connect(w.askPort, token("bo", bare), stateful, nil)
	bo.askWith(obj{"sessionId": "plans", "message": `memory_save {"text":"likes oolong"}`})
	w.contains(console.get(200, "/notes"), "likes oolong")

	cy := w.connect(w.askPort, token("urn:cy 1", nil), stateless, nil)
	w.lacks(cy.text("listSessions", obj{}), "plans")
	w.lacks(w.signOn("urn:cy 1").get(200, "/notes"), "oolong")
	for _, changes := range []obj{{"aud": "parley"}, {"iss": "http://127.0.0.1:1"}, {"exp": 1}, {"exp": nil}, {"sub": ""}} {
		w.contains(w.knock(w.askPort, token("ana", changes)), "401", "invalid_token")
	}
	w.contains(w.knock(w.askPort, token("unverified", nil)), "403")
	w.visitor().post(401, "/login", "token", token("ana", nil))

	// Leaving a group ends access, and an older token does not bring it back.
	older := token("urn:cy 1", obj{"iat": 1})
	w.contains(w.knock(w.askPort, token("urn:cy 1", obj{"groups": []string{}})), "403")
	w.contains(w.knock(w.askPort, older), "403")

	w.run("pair", "revoke", "oidc:ana")
	w.contains(w.knock(w.mcpPort, token("ana", nil)), "403")
}

func TestSignOnJoinsAChatAccount(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	bo := w.start().signOn("bo")
	stranger := w.telegramChat(tgStranger)
	w.operatorVisit().get(400, "/join")

	seen := bo.joinLine()
	w.telegram.Say(telegramtest.Incoming{From: tgStranger, Chat: -5, Text: seen})
	w.telegramChat(-5).await("only in a private chat")
	w.contains(stranger.ask(seen), "wrong, used or expired")

	line := bo.joinLine()
	w.contains(stranger.ask(strings.TrimSuffix(line, "bo@example.com")), "belongs to", "bo@example.com")
	bo.post(400, "/join", "action", "confirm", "identity", "telegram:99")
	w.contains(stranger.ask(strings.ToLower(line)), "confirm it in the console")
	w.contains(w.telegramChat(98).ask(line), "wrong, used or expired")
	w.contains(stranger.ask("too early"), "pair approve")
	w.contains(bo.get(200, "/join"), "User99", "telegram:99")
	ana := w.signOn("ana")
	w.lacks(ana.get(200, "/join"), "telegram:99")
	ana.post(400, "/join", "action", "confirm", "identity", "telegram:99")
	bo.post(400, "/join", "action", "confirm", "identity", "telegram:98")
	bo.post(200, "/join", "action", "confirm", "identity", "telegram:99")
	stranger.await("now joined")
	w.contains(w.run("audit", "--admin"), "pair link", "oidc:bo", "telegram:99")
	stranger.ask(`memory_save {"text":"likes oolong"}`)
	w.eventually("the note to show", func() bool { return strings.Contains(bo.get(200, "/notes"), "oolong") })
	w.lacks(ana.get(200, "/notes"), "oolong")

	line = ana.joinLine()
	stranger.say(line)
	stranger.await("already joined")
	owner := w.feishuChat(fsStranger)
	w.contains(owner.ask(line), "confirm it in the console")
	ana.post(200, "/join", "action", "confirm", "identity", ana.find("/join", `name="identity" value="(.*?)"`))
	w.feishuChat("ou_newcomer").say("hello")
	owner.await("ou_newcomer")

	w.agent["budgets"] = obj{"people": obj{"oidc:bo@example.com": obj{"dailyTokens": 1}}}
	w.reconfigure("agent.json", w.agent)
	stranger.say("over the limit")
	stranger.await("budget")
	w.agent["budgets"] = obj{"people": obj{"telegram:99": obj{"dailyTokens": 1}}}
	w.reconfigure("agent.json", w.agent)
	answer, _ := w.connect(w.askPort, provider.sign("bo", mcpURL(w.askPort), nil), stateless, nil).call("askWithSession", obj{"message": "around the limit"})
	w.contains(answer, "budget")

	w.set("oidc", obj{"allowFrom": []string{}})
	w.reconfigure("connectors.json", w.connectors)
	before := len(stranger.heard())
	stranger.say("still there?")
	w.eventually("a pairing code", func() bool { return strings.Contains(strings.Join(stranger.heard()[before:], ""), "pair approve") })
}

func TestSignOnEndsAQueuedTurnWithTheRole(t *testing.T) {
	w := newWorld(t)
	w.smallIssuer()
	release := w.hold()
	defer release()
	w.set("telegram", obj{"busy": "queue"})
	bo := w.start().signOn("bo")
	joined := w.telegramChat(tgStranger)
	joined.ask(bo.joinLine())
	bo.post(200, "/join", "action", "confirm", "identity", "telegram:99")
	joined.say("slow")
	w.awaitRequests(1)
	joined.say("queued behind it")
	w.eventually("the message to be accepted", func() bool { return w.telegram.Unconfirmed() == 0 })
	w.set("oidc", obj{"allowFrom": []string{}})
	w.reconfigure("connectors.json", w.connectors)
	release()
	w.eventually("the queue to empty", func() bool {
		var waiting int
		w.inDatabase(`SELECT COUNT(*) FROM inbox WHERE state = 0`, nil, &waiting)
		return waiting == 0
	})
	equal(w, "model requests", len(w.model.Requests()), 1)
}

func TestSignOnSchedulesFollowTheRole(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.start()
	w.connect(w.askPort, provider.sign("bo", mcpURL(w.askPort), nil), stateless, nil).ask(`schedule {"action":"add","prompt":"the hourly job","every":"1h"}`)
	provider.Close()
	runs := func() int {
		return len(slices.DeleteFunc(w.model.Requests(), func(r modeltest.Request) bool { return !strings.HasSuffix(r.Said(), "the hourly job") }))
	}
	w.stop()
	w.backdateJobs(61 * time.Minute)
	w.start()
	w.eventually("the job to run with no issuer", func() bool { return runs() == 1 })
	w.stop()
	w.backdateJobs(2 * time.Hour)
	w.set("oidc", obj{"allowFrom": []string{}})
	w.start()
	w.eventually("the job to pause", func() bool { return strings.Contains(w.run("schedules", "list"), "paused") })
	equal(w, "runs", runs(), 1)
}

// A renewable is a token that a client replaces while its session lasts.
type renewable struct{ atomic.Value }

func (token *renewable) RoundTrip(r *http.Request) (*http.Response, error) {
	return token.Load().(bearer).RoundTrip(r)
}

func TestSignOnSessionOutlastsItsTokenAndIsOnePersons(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "people": "oidc:bo@example.com", "decision": "deny"}}})
	w.start()
	var token renewable
	renew := func(subject string) {
		token.Store(bearer(provider.sign(subject, mcpURL(w.mcpPort), obj{"jti": rand.Text()})))
	}
	renew("bo")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(w.Context(),
		&mcp.StreamableClientTransport{Endpoint: mcpURL(w.mcpPort), HTTPClient: &http.Client{Transport: &token}}, &mcp.ClientSessionOptions{ProtocolVersion: stateful})
	w.must(err)
	defer session.Close()
	renew("bo")
	bo := mcpClient{w, session}
	equal(w, "a denied tool is listed", slices.Contains(bo.toolNames(), "write_file"), false)
	cy := w.connect(w.mcpPort, provider.sign("urn:cy 1", mcpURL(w.mcpPort), nil), stateful, nil)
	cy.text("write_file", obj{"path": "plans", "content": "x"})
	renew("ana")
	said, _ := bo.call("memory_save", obj{"text": "not mine"})
	w.contains(said, "Forbidden")
}

func TestSignOnBehindAProxy(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.set("oidc", obj{"audience": []string{"https://parley.example/mcp", "https://parley.example/ask/mcp"}})
	w.start()
	fetch := func(path string) string {
		req, err := http.NewRequestWithContext(w.Context(), http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", w.askPort, path), nil)
		w.must(err)
		req.Host = "parley.example"
		resp, err := http.DefaultClient.Do(req)
		w.must(err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		w.must(err)
		return resp.Header.Get("WWW-Authenticate") + string(body)
	}
	const path = "/.well-known/oauth-protected-resource/ask/mcp"
	w.contains(fetch("/mcp"), `resource_metadata="https://parley.example`+path+`"`)
	w.contains(fetch(path), `"resource":"https://parley.example/ask/mcp"`, provider.URL)

	w.set("oidc", obj{"clientSecret": "${OIDC_SECRET}"})
	w.reconfigure("connectors.json", w.connectors)
	w.awaitLog("the environment has no OIDC_SECRET")
	w.lacks(w.visitor().get(401, "/"), "/login/oidc")
	w.contains(w.telegramChat(tgMember).ask("/join ABC"), "echo")
}

func TestSignOnTokenThatRepeatsWhatIsKnownStillOutdatesOlderOnes(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.set("oidc", obj{"owners": "group:admins"})
	w.start()
	for _, claims := range []obj{{"iat": 1}, {"iat": 3}, {"iat": 2, "groups": []string{"admins"}}} {
		w.contains(w.knock(w.mcpPort, provider.sign("bo", mcpURL(w.mcpPort), claims)), "200")
	}
	w.contains(w.run("pair", "revoke", "oidc:bo"), "is blocked")
	w.contains(w.run("pair", "unblock", "oidc:bo"), "has the role member")
}

func TestSignOnAddressesNameWhoeverVerifiedThem(t *testing.T) {
	w := newWorld(t)
	provider := w.smallIssuer()
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "memory_save", "people": "oidc:vip@example.com", "decision": "deny"}}})
	w.start()
	token := func(subject, address string) string {
		claims := obj{"groups": []string{"staff"}, "email": address, "email_verified": address != ""}
		return provider.sign(subject, mcpURL(w.mcpPort), claims)
	}
	ruled := func(subject, address string) bool {
		return !slices.Contains(w.connect(w.mcpPort, token(subject, address), stateless, nil).toolNames(), "memory_save")
	}
	equal(w, "a subject that only looks like the address", ruled("vip@example.com", ""), false)
	equal(w, "the address's holder", ruled("v1", "VIP@example.com"), true)
	equal(w, "after a change of address", ruled("v1", "new@example.com"), true)
	equal(w, "with no verified address", ruled("v1", ""), true)
	equal(w, "a subject that is its own address", ruled("own@example.com", "own@example.com"), false)
	equal(w, "a subject that looks escaped", ruled("vip%40example.com", ""), false)
	w.contains(w.run("pair", "list"), "oidc:vip%40example.com", "oidc:vip%2540example.com", "oidc:own@example.com")

	w.run("pair", "revoke", "vip@example.com")
	w.contains(w.knock(w.mcpPort, token("v1", "new@example.com")), "403")
	w.contains(w.knock(w.mcpPort, token("v2", "vip@example.com")), "403")
	w.contains(w.knock(w.mcpPort, token("vip@example.com", "")), "200")
	w.run("pair", "unblock", "vip@example.com")
	equal(w, "the address's next holder", ruled("v2", "vip@example.com"), true)
	equal(w, "its former holder", ruled("v1", "new@example.com"), false)

	w.run("pair", "revoke", "Later@example.com")
	w.contains(w.knock(w.mcpPort, token("l1", "later@example.com")), "403")
	w.run("pair", "unblock", "later@example.com")
	w.contains(w.knock(w.mcpPort, token("l1", "later@example.com")), "200")
	w.contains(w.run("pair", "revoke", "later@example.com"), "oidc:l1")
}

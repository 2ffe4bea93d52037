package e2e

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A guardedToy is an MCP server with an authorization server of its own: RFC 9728
// and 8414 metadata, dynamic registration, PKCE, resource indicators and refresh
// tokens that are good once.
type guardedToy struct {
	*webToy
	mu              sync.Mutex
	redirects       []string
	codes           map[string]url.Values
	access, refresh string
	lifetime        int
	refreshes       int
	resource        string // the name that it goes by
}

func (w *world) guardedToy(host string) *guardedToy {
	g := &guardedToy{codes: map[string]url.Values{}, lifetime: 3600}
	g.webToy = w.unstartedToy(false, g.guard)
	l, err := net.Listen("tcp", host+":0")
	w.must(cmp.Or(err, g.Listener.Close()))
	g.Listener = l
	g.Start()
	g.locked(func() { g.resource = g.URL + "/mcp" })
	return g
}

func (g *guardedToy) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *guardedToy) guard(w http.ResponseWriter, r *http.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	answer := func(status int, body obj) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, toJSON(body))
	}
	switch r.URL.Path {
	case "/mcp":
		if g.access != "" && r.Header.Get("Authorization") == "Bearer "+g.access {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+g.URL+`/.well-known/oauth-protected-resource/mcp"`)
		w.WriteHeader(http.StatusUnauthorized)
	case "/.well-known/oauth-protected-resource/mcp":
		answer(http.StatusOK, obj{"resource": g.resource, "authorization_servers": []string{g.URL}})
	case "/.well-known/oauth-authorization-server":
		answer(http.StatusOK, obj{"issuer": g.URL, "authorization_endpoint": g.URL + "/authorize", "token_endpoint": g.URL + "/token",
			"registration_endpoint": g.URL + "/register", "response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
			"token_endpoint_auth_methods_supported": []string{"none"}, "authorization_response_iss_parameter_supported": true})
	case "/register":
		var client struct {
			Redirects []string `json:"redirect_uris"`
		}
		_ = json.NewDecoder(r.Body).Decode(&client) // with none, no authorization will pass
		g.redirects = client.Redirects
		answer(http.StatusCreated, obj{"client_id": "client", "redirect_uris": g.redirects, "token_endpoint_auth_method": "none"})
	case "/authorize":
		q, code := r.URL.Query(), rand.Text()
		if q.Get("client_id") != "client" || q.Get("response_type") != "code" || !slices.Contains(g.redirects, q.Get("redirect_uri")) ||
			q.Get("code_challenge_method") != "S256" || q.Get("resource") != g.resource {
			answer(http.StatusBadRequest, obj{"error": "invalid_request"})
			break
		}
		g.codes[code] = q
		http.Redirect(w, r, q.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {q.Get("state")}, "iss": {g.URL}}.Encode(), http.StatusFound)
	case "/token":
		form := r.PostFormValue
		asked, proof := g.codes[form("code")], sha256.Sum256([]byte(form("code_verifier")))
		delete(g.codes, form("code"))
		switch {
		case form("client_id") != "client":
			answer(http.StatusUnauthorized, obj{"error": "invalid_client"})
			return true
		case form("resource") != g.resource: // MCP wants it in every token request
			answer(http.StatusBadRequest, obj{"error": "invalid_target"})
			return true
		case form("grant_type") == "refresh_token" && g.refresh != "" && form("refresh_token") == g.refresh:
			g.refreshes++
		case form("grant_type") != "authorization_code" || form("redirect_uri") != asked.Get("redirect_uri") ||
			base64.RawURLEncoding.EncodeToString(proof[:]) != asked.Get("code_challenge"):
			answer(http.StatusBadRequest, obj{"error": "invalid_grant"})
			return true
		}
		g.access, g.refresh = "CanaryToken"+rand.Text(), "CanaryToken"+rand.Text()
		answer(http.StatusOK, obj{"access_token": g.access, "refresh_token": g.refresh, "token_type": "Bearer", "expires_in": g.lifetime})
	default:
		http.NotFound(w, r)
	}
	return true
}

// consent runs `parley mcp login` and plays the browser: one on the same
// machine, or one elsewhere whose last address is pasted.
func consent(login *exec.Cmd, elsewhere bool) error {
	var stderr syncBuffer
	login.Stderr = &stderr
	stdin, _ := login.StdinPipe() // these fail only if the command has started
	stdout, _ := login.StdoutPipe()
	if err := login.Start(); err != nil {
		return err
	}
	browser := http.Client{CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if !elsewhere {
			return nil
		}
		fmt.Fprintf(stdin, "not an address\n%s\n", r.URL)
		return http.ErrUseLastResponse
	}}
	if address, err := bufio.NewReader(stdout).ReadString('\n'); err == nil {
		if resp, err := browser.Get(strings.TrimSpace(address)); err != nil || resp.Body.Close() != nil || resp.StatusCode >= 400 {
			fmt.Fprintln(&stderr, "the browser got", resp, err)
			_ = login.Process.Kill()
		}
	}
	if err := login.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, stderr.String())
	}
	return nil
}

func TestMCPLoginIsStoredEncryptedAndRefreshed(t *testing.T) {
	loginAndRefresh(newWorld(t), "127.0.0.1")
}

func loginAndRefresh(w *world, host string) {
	g := w.guardedToy(host)
	w.save()
	w.run("mcp", "add", "company", g.URL+"/mcp")
	w.contains(w.fails("mcp", "test", "company"), "parley mcp login company")
	w.must(consent(w.command(w.Context(), "mcp", "login", "company"), true))
	w.lacks(w.read("parley.db")+w.read("parley.db-wal")+w.read("config/mcp.json"), "CanaryToken")

	c := w.start().telegramChat(tgMember)
	works := func(when string, refreshes int) {
		w.Helper()
		equal(w, when, c.ask("mcp_company__weather {}"), "got: 晴")
		g.locked(func() { equal(w, "refreshes "+when, g.refreshes, refreshes) })
	}
	works("after the login", 0)
	w.lacks(c.ask("mcp_company__headers {}"), "CanaryToken")
	g.locked(func() { g.access = "" })
	works("after the token was revoked", 1)
	w.kill()
	g.locked(func() { g.access = "" })
	w.start()
	works("with the refresh token that replaced the first", 2)

	g.locked(func() { g.access, g.refresh = "", "" })
	w.contains(c.ask("mcp_company__weather {}"), "parley mcp login company")
	g.locked(func() { g.lifetime = 1 })
	w.must(consent(w.command(w.Context(), "mcp", "login", "company"), false))
	before := 0
	g.locked(func() { g.lifetime, before = 3600, g.refreshes })
	w.eventually("the token to expire and be refreshed", func() (refreshed bool) {
		equal(w, "about the time of expiry", c.ask("mcp_company__weather {}"), "got: 晴")
		g.locked(func() { refreshed = g.refreshes > before })
		time.Sleep(200 * time.Millisecond)
		return refreshed
	})
	works("after the token expired", before+1)

	w.run("mcp", "add", "twin", g.URL+"/mcp")
	w.testServer("twin")
	g.locked(func() { g.access = "" })
	w.testServer("twin")
	w.run("mcp", "remove", "twin")
	works("after an entry with the same URL spent the refresh token", before+2)
	w.run("mcp", "remove", "company")
	w.run("mcp", "add", "company", g.URL+"/mcp")
	w.contains(w.fails("mcp", "test", "company"), "parley mcp login company")
}

func TestAShortLivedTokenIsUsedUntilItExpires(t *testing.T) {
	w := newWorld(t)
	g := w.guardedToy("127.0.0.1")
	g.locked(func() { g.lifetime = 9 })
	w.start().run("mcp", "add", "company", g.URL+"/mcp")
	issuedAfter := time.Now()
	w.must(consent(w.command(w.Context(), "mcp", "login", "company"), false))
	w.testServer("company")
	g.locked(func() {
		equal(w, "no more refreshes than expiries", g.refreshes <= int(time.Since(issuedAfter)/(9*time.Second)), true)
	})
}

func TestMCPLoginTakesAParentAsTheResourceAndNothingElse(t *testing.T) {
	t.Parallel()
	for path, works := range map[string]bool{"": true, "/": true, "/mcp/": true, "/mc": false, "/mcp/deeper": false} {
		t.Run(path, func(t *testing.T) {
			w := newWorld(t)
			g := w.guardedToy("127.0.0.1")
			g.locked(func() { g.resource = g.URL + path })
			w.save()
			w.run("mcp", "add", "company", g.URL+"/mcp?toolsets=all")
			err := consent(w.command(w.Context(), "mcp", "login", "company"), false)
			if !works {
				equal(w, "the login failed", err != nil, true)
				return
			}
			w.must(err)
			g.locked(func() { g.access = "" })
			equal(w, "tools after a refresh", w.testServer("company").ToolCount, toyToolCount)
		})
	}
}

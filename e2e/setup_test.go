package e2e

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parley/parley/connectors/feishu"
	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
)

// frontOf serves the routes itself, and passes the rest to a fake.
func (w *world) frontOf(fake string, routes map[string]func(*http.Request) (int, obj)) string {
	target, err := url.Parse(fake)
	w.must(err)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	for pattern, answer := range routes {
		mux.HandleFunc(pattern, func(rw http.ResponseWriter, r *http.Request) {
			status, body := answer(r)
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(status)
			fmt.Fprint(rw, toJSON(body))
		})
	}
	server := httptest.NewServer(mux)
	w.Cleanup(func() { w.kill(); server.Close() })
	return server.URL
}

// listingModel is the fake model with a list of models, for the right key.
func (w *world) listingModel() string {
	return w.frontOf(w.model.URL, map[string]func(*http.Request) (int, obj){"GET /v1/models": func(r *http.Request) (int, obj) {
		if r.Header.Get("Authorization") != "Bearer "+modeltest.Key {
			return 401, nil
		}
		return 200, obj{"data": []obj{{"id": "small"}, {"id": "large"}}}
	}, "POST /refusing/": func(*http.Request) (int, obj) { return 401, obj{"error": obj{"message": "Incorrect API key"}} }})
}

// newcomer has ports of their own, but no model and no bot.
func newcomer(t *testing.T) *world {
	w := newWorld(t)
	delete(w.connectors, "telegram")
	delete(w.connectors, "feishu")
	w.write("config/connectors.json", "// my ports\n"+toJSON(w.connectors))
	w.write("config/agent.json", "{\n  // my models\n}")
	return w
}

func TestSetupByFlagsLeadsToAnAnswer(t *testing.T) {
	w := newcomer(t)
	w.env = append(w.env, "MY_KEY="+modeltest.Key)
	base := w.listingModel()
	w.contains(w.fails("setup", "--base-url", base+"/refusing", "--api-key", "wrong", "--model", "small"), "nothing was saved")
	w.contains(w.fails("setup", "--base-url", base+"/v1", "--api-key", "${MY_KEY}"), "small, large")
	w.contains(w.fails("setup", "--telegram-api-url", w.telegram.URL, "--telegram-token", "4242:wrong"), "token")
	w.lacks(w.read("config/agent.json")+w.read("config/connectors.json"), "wrong", "small")

	var out string
	for _, model := range []string{"small", "large"} {
		out = w.run("setup", "--base-url", base+"/v1", "--api-key", "${MY_KEY}", "--model", model, "--telegram-api-url", w.telegram.URL, "--telegram-token", w.telegram.Token)
	}
	w.contains(w.read("config/agent.json"), "// my models", "${MY_KEY}")
	w.contains(w.read("config/connectors.json"), "// my ports")
	equal(w, "bots", strings.Count(w.read("config/connectors.json"), "botToken"), 1)
	_, code, _ := strings.Cut(out, "https://t.me/parley_test_bot?start=")
	w.launch()
	c := w.telegramChat(tgStranger)
	w.contains(c.ask("/start "+code), "owner")
	c.say("hello")
	c.await("echo: hello")
	equal(w, "the model", w.lastRequest().Model, "large")
}

func TestSetupByAnswersAsksAgainAfterAMistake(t *testing.T) {
	w := newcomer(t)
	base := w.listingModel() + "/v1"
	answers := []string{"openai", base, "wrong", "openai", base, modeltest.Key, "2", "telgram", "1", "", "1", w.telegram.Token}
	out, asked, err := w.try(strings.Join(answers, "\n"), "setup", "--telegram-api-url", w.telegram.URL)
	w.contains(asked, "refuses this key", "2. large", `"telgram" is not one of`)
	w.must(err)
	w.contains(out, "The model answers", "?start=")
	w.lacks(out+asked, modeltest.Key, w.telegram.Token)
	equal(w, "the answer", w.run("ask", "hello"), "echo: hello")

	before := w.read("config/agent.json") + w.read("config/connectors.json")
	_, asked, err = w.try("\n4\n", "setup")
	w.must(err)
	w.contains(asked, "large")
	w.contains(w.fails("setup"), "the input ended")
	equal(w, "the files", w.read("config/agent.json")+w.read("config/connectors.json"), before)

	for _, provider := range []string{"openai", "qwen"} {
		w.write("config/agent.json", obj{"models": obj{"main": obj{"provider": provider, "baseUrl": base, "model": "large"}}})
		_, asked, err = w.try(strings.Join([]string{"y", provider, "", modeltest.Key, "small", "4"}, "\n"), "setup")
		w.must(err)
		w.contains(asked, "Base URL ["+base+"]")
		w.contains(w.read("config/agent.json"), base, "small")
	}
}

func TestSetupCreatesAFeishuAppByQRCode(t *testing.T) {
	w := newcomer(t)
	var polls atomic.Int32
	domain := w.frontOf(w.feishu.URL, map[string]func(*http.Request) (int, obj){"POST /oauth/v1/app/registration": func(r *http.Request) (int, obj) {
		if r.FormValue("action") == "begin" {
			return 200, obj{"device_code": "d1", "verification_uri_complete": "http://" + r.Host + "/scan?code=1", "interval": 1, "expire_in": 60}
		} else if r.FormValue("device_code") != "d1" || polls.Add(1) > 2 {
			return 400, obj{"error": "access_denied"}
		} else if polls.Load() == 1 {
			return 400, obj{"error": "authorization_pending"}
		}
		return 200, obj{"client_id": w.feishu.AppID, "client_secret": feishutest.AppSecret, "user_info": obj{"open_id": fsOwner, "tenant_brand": "feishu"}}
	}})
	out, shown, err := w.try("", "setup", "--feishu-qr", "--feishu-domain", domain)
	w.must(err)
	w.contains(shown, "█", domain+"/scan?", "addons=")
	packed := regexp.MustCompile(`addons=([\w-]+)`).FindStringSubmatch(shown)[1]
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(packed)))
	w.must(err)
	addons, err := io.ReadAll(unpacked)
	w.must(err)
	w.contains(string(addons), `"preset":false`, "card.action.trigger")
	w.lacks(out+shown, feishutest.AppSecret, "this code", "tenant brand")
	w.contains(out, "is saved")
	w.contains(w.fails("setup", "--feishu-qr", "--feishu-domain", domain), "no app was created")
	w.launch()
	w.awaitConnectors()
	w.contains(w.feishuChat(fsOwner).ask("/tools"), "shell")
}

func TestTokenCreateShowsSnippets(t *testing.T) {
	w := newWorld(t)
	w.save()
	token, shown, err := w.try("", "token", "create", "mei")
	w.must(err)
	w.lacks(token, " ", "\n")
	w.contains(shown, "claude mcp add --transport http parley "+mcpURL(w.mcpPort), "parley-ask "+mcpURL(w.askPort))
	snippets := regexp.MustCompile(`\{.*\}`).FindAllString(shown, -1)
	equal(w, "snippets", len(snippets), 4)
	for _, snippet := range snippets {
		equal(w, snippet, json.Valid([]byte(snippet)), true)
	}
}

// diagnose returns the doctor's findings, one a line.
func (w *world) diagnose(healthy bool) (findings string) {
	w.Helper()
	out, stderr, err := w.try("", "doctor", "--json")
	var report struct {
		OK     bool
		Checks []struct{ Name, Status, Detail, Fix string }
	}
	if json.Unmarshal([]byte(out), &report) != nil || report.OK != healthy || (err == nil) != healthy {
		w.Fatalf("parley doctor: %v\n%s\n%s", err, out, stderr)
	}
	w.lacks(out, "CanaryToken", feishutest.AppSecret, modeltest.Key)
	for _, c := range report.Checks {
		if findings += fmt.Sprintf("%s %s: %s\n", c.Status, c.Name, c.Detail); c.Status == "fail" && c.Fix == "" {
			w.Errorf("%s has no fix", c.Name)
		}
	}
	return findings
}

func (w *world) grantScopes(scopes []string) {
	var granted []obj
	for _, scope := range scopes {
		granted = append(granted, obj{"scope_name": scope, "grant_status": 1})
	}
	w.set("feishu", obj{"domain": w.frontOf(w.feishu.URL, map[string]func(*http.Request) (int, obj){
		"GET /open-apis/application/v6/scopes": func(*http.Request) (int, obj) { return 200, obj{"code": 0, "data": obj{"scopes": granted}} },
	})})
}

func TestDoctorLeavesHealthyBotsAlone(t *testing.T) {
	w := newWorld(t)
	w.grantScopes(feishu.Scopes)
	w.writeServers(obj{"toy": w.toy("toy", nil)})
	w.save()
	w.contains(w.diagnose(true), "ok config", "ok file modes", "ok disk", "ok port web", "ok model main", "ok telegram:4242: @parley_test_bot",
		"warn telegram:4242: privacy mode", "ok feishu:cli_test", "ok MCP server toy", " sandbox: ", "ok docker: not needed")
	equal(w, "polls", len(w.telegram.Calls("getUpdates")), 0)
	equal(w, "sockets", w.feishu.Sockets(), 0)

	w.start()
	w.contains(w.diagnose(true), "ok connector web: running", "ok connector telegram:4242: running")
	equal(w, "sockets", w.feishu.Sockets(), 1)
	for _, call := range w.telegram.Calls("") {
		equal(w, call.Method+" was refused", call.Refused, "")
	}
	w.write("config/tools.json", "{\n  nonsense")
	w.contains(w.diagnose(false), "fail config: ", "tools.json: line 2, column 3")
	w.stop()
	w.contains(w.diagnose(false), "tools.json: line 2, column 3")
}

func TestDoctorNamesEachFault(t *testing.T) {
	w := newWorld(t)
	busy, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", w.mcpPort))
	w.must(err)
	defer busy.Close()
	w.grantScopes(feishu.Scopes[1:])
	w.telegram.SetWebhook("https://other.example/hook")
	w.agent["models"] = obj{"main": obj{"baseUrl": w.listingModel() + "/refusing", "apiKey": "wrong", "model": "fake"}}
	w.writeServers(obj{"broken": obj{"command": "/bin/sh", "args": []string{"-c", "echo no database here >&2"}}})
	w.save()
	w.must(os.Chmod(w.dir, 0o755))
	w.must(os.Chmod(filepath.Join(w.dir, "config/agent.json"), 0o644))
	w.contains(w.diagnose(false), "file modes: open to other users", "agent.json", "fail port mcp:", "fail model main:", "Incorrect API key",
		"fail telegram:4242: the bot has a webhook", "fail feishu:cli_test: it lacks the scopes "+feishu.Scopes[0]+"\n", "fail MCP server broken", "no database here")

	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if strings.Contains(c.Path, "ws/endpoint") {
			return &feishutest.Fault{Code: 1000040351, Message: "Incorrect domain name"}
		}
		return nil
	})
	w.contains(w.diagnose(false), "fail feishu:cli_test: the app belongs to the other brand")
}

func TestDoctorSaysWhyThereIsNoSandbox(t *testing.T) {
	w := newcomer(t)
	w.must(os.WriteFile(filepath.Join(w.home, "bwrap"), []byte("#!/bin/sh\necho uid map denied >&2; exit 1"), 0o700))
	w.env = append(w.env, "PATH="+w.home+":/usr/bin:/bin")
	findings := w.diagnose(true)
	w.contains(findings, "warn sandbox: there is none")
	equal(w, "mentions of the cause", strings.Count(findings, "uid map denied"), 1)
	w.write("config/tools.json", `{"sandbox": {"mode": "none"}}`)
	w.contains(w.diagnose(true), "warn sandbox: it is switched off")
}

package app

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpask"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const (
	telegramBot, feishuBot = "telegram:7", "feishu:app"
	listedGroup            = "-5"
	// probe is the message that makes the offline model call the tool that reports what its caller may do.
	probe = "probe {}"
)

// An account is an identity, with all that the rules know of it.
type account struct {
	identity, bot, user string
	// named is "owners" or "allowFrom" if its bot lists it there.
	named string
	// granted is the role from pairing, or that of its token.
	granted toolcenter.Role
	secret  string
	holder  *holder
	firstID string
	// denied means that a rule names firstID.
	denied bool
}

type holder struct{ blocked bool }

type botRules struct{ off, group, everyone, tenant bool }

// rules is the model: what docs/security.md says, with none of Parley's code.
type rules struct {
	accounts []*account
	bots     map[string]*botRules
}

func (r rules) role(a *account, inGroup bool) toolcenter.Role {
	if a.holder.blocked {
		return ""
	}
	if named, ok := map[string]toolcenter.Role{"owners": "owner", "allowFrom": "member"}[a.named]; ok {
		return named
	}
	offers := []toolcenter.Role{a.granted}
	if b := r.bots[a.bot]; b != nil {
		if b.tenant || b.group && inGroup {
			offers = append(offers, "member")
		}
		if b.everyone {
			offers = append(offers, "guest")
		}
	}
	for _, role := range []toolcenter.Role{"owner", "member", "guest"} {
		if slices.Contains(offers, role) {
			return role
		}
	}
	return ""
}

// A standing is an answer to "what may this person do now?".
type standing struct {
	role    toolcenter.Role
	mayRead bool
}

func (r rules) standing(a *account, inGroup bool) standing {
	role := r.role(a, inGroup)
	denied := slices.ContainsFunc(r.accounts, func(other *account) bool { return other.denied && other.holder == a.holder })
	return standing{role, !denied && (role == "owner" || role == "member")}
}

// A trial is a running app beside the model of it.
type trial struct {
	*rapid.T
	rules
	dir   string
	app   *App
	stop  func()
	chats map[string]*connectors.Bot
	urls  admin.URLs
	seen  atomic.Pointer[standing]
	sent  int
}

func TestEveryPathGivesOneAnswerToWhatAPersonMayDo(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
		_ = flag.Set("rapid.checks", "6")
		_ = flag.Set("rapid.steps", "20")
	}
	rapid.Check(t, func(rt *rapid.T) {
		tr := &trial{T: rt, dir: t.TempDir(), rules: rules{bots: map[string]*botRules{telegramBot: {group: true}, feishuBot: {tenant: true}}, accounts: []*account{
			{identity: "telegram:1", bot: telegramBot, user: "1", named: "owners"}, {identity: "telegram:2", bot: telegramBot, user: "2"},
			{identity: "feishu:app:ou_a", bot: feishuBot, user: "ou_a"}, {identity: "token:ci", user: "ci"},
		}}}
		tr.save()
		tr.open()
		defer func() { tr.stop() }()
		for _, a := range tr.accounts {
			a.holder, a.firstID = &holder{}, tr.app.people.FirstPerson(a.identity)
			if a.bot == "" {
				tr.admit(a)
			}
			tr.check(a, true) // by which each has been seen
		}
		actions := map[string]func(*rapid.T){}
		for name, change := range map[string]func(*account){"admit": tr.admit, "link": tr.link, "revoke": tr.revoke, "unblock": tr.unblock,
			"switch": tr.flip, "reload": tr.rewrite, "deny": tr.deny, "restart": tr.restart} {
			actions[name] = func(*rapid.T) {
				a := tr.anyone()
				change(a)
				tr.checkLists()
				tr.check(a, rapid.Bool().Draw(rt, "in the group"))
			}
		}
		rt.Repeat(actions)
		for _, a := range tr.accounts {
			tr.check(a, true)
		}
	})
}

func (tr *trial) must(err error) {
	tr.Helper()
	if err != nil {
		tr.Fatal(err)
	}
}

func (tr *trial) anyone() *account {
	return tr.accounts[rapid.IntRange(0, len(tr.accounts)-1).Draw(tr.T, "account")]
}

// admit pairs a user who has no role, or replaces a token.
func (tr *trial) admit(a *account) {
	ctx, role := tr.Context(), rapid.SampledFrom([]toolcenter.Role{"member", "owner", "guest"}).Draw(tr.T, "role")
	if a.bot == "" {
		if a.granted != "" {
			tr.must(tr.app.people.RevokeToken(ctx, a.user))
			a.granted = ""
			return
		}
		token, err := tr.app.admin.Access.CreateToken(ctx, admin.TokenRequest{Name: a.user, Role: string(role)})
		if (err != nil) != a.holder.blocked {
			tr.Fatalf("a token for a person with blocked=%v: %v", a.holder.blocked, err)
		} else if err == nil {
			a.granted, a.secret = role, token.Secret
		}
		return
	}
	if tr.role(a, false) != "" || tr.bots[a.bot].off {
		return
	}
	tr.must(tr.chats[a.bot].Accept(ctx, tr.incoming(a, false, "let me in"))())
	waiting, err := tr.app.store.Pairings(ctx)
	tr.must(err)
	i := slices.IndexFunc(waiting, func(p store.Pairing) bool { return p.Identity == a.identity })
	if (i < 0) != a.holder.blocked {
		tr.Fatalf("%s with blocked=%v: the pairing requests are %v", a.identity, a.holder.blocked, waiting)
	} else if i >= 0 {
		_, err = tr.app.admin.Access.ApprovePairing(ctx, admin.Grant{To: waiting[i].Code, Role: string(role)})
		tr.must(err)
		a.granted = role
	}
}

func (tr *trial) link(a *account) {
	into, absorbed := tr.anyone(), a.holder
	_, err := tr.app.admin.Access.LinkPeople(tr.Context(), [2]string{into.identity, a.identity})
	tr.must(err)
	into.holder.blocked = into.holder.blocked || absorbed.blocked
	for _, other := range tr.accounts {
		if other.holder == absorbed {
			other.holder = into.holder
		}
	}
}

func (tr *trial) revoke(a *account) {
	_, err := tr.app.people.Revoke(tr.Context(), a.identity)
	tr.must(err)
	if a.holder.blocked = true; a.bot != "" {
		a.granted = ""
	}
}

func (tr *trial) unblock(a *account) {
	if _, err := tr.app.people.Unblock(tr.Context(), a.identity); (err == nil) != a.holder.blocked {
		tr.Fatalf("unblocking %s with blocked=%v: %v", a.identity, a.holder.blocked, err)
	}
	a.holder.blocked = false
}

func (tr *trial) flip(a *account) {
	b := tr.bots[cmp.Or(a.bot, telegramBot)]
	b.off = !b.off
	tr.reload()
}

func (tr *trial) rewrite(a *account) {
	if b := tr.bots[a.bot]; b != nil {
		a.named = rapid.SampledFrom([]string{"", "", "allowFrom", "owners"}).Draw(tr.T, "named")
		b.group, b.everyone = rapid.Bool().Draw(tr.T, "group"), rapid.IntRange(0, 3).Draw(tr.T, "everyone") == 3
		b.tenant = a.bot == feishuBot && rapid.Bool().Draw(tr.T, "tenant")
	}
	tr.reload()
}

func (tr *trial) deny(a *account) {
	a.denied = !a.denied
	tr.reload()
}

func (tr *trial) restart(*account) {
	tr.stop()
	tr.open()
}

func (tr *trial) reload() {
	tr.save()
	tr.app.config.Reload()
	if problems := tr.app.config.Problems(); len(problems) > 0 {
		tr.Fatal(problems)
	}
}

func (tr *trial) save() {
	section := func(bot string) string {
		b, lists := tr.bots[bot], map[string]string{}
		for _, a := range tr.accounts {
			if a.bot == bot {
				lists[a.named] += fmt.Sprintf("%q,", a.user)
			}
		}
		if b.everyone {
			lists["allowFrom"] += `"*"`
		}
		if b.group {
			lists["chatIds"] = listedGroup
		}
		keys := fmt.Sprintf(`"enabled": %v, "owners": [%s], "allowFrom": [%s], "chatIds": [%s],`, !b.off, lists["owners"], lists["allowFrom"], lists["chatIds"])
		if b.tenant {
			keys += `"tenantRole": "member",`
		}
		return keys
	}
	policy := `{"tools": "schedule", "decision": "allow"},`
	for _, a := range tr.accounts {
		if a.denied {
			policy += fmt.Sprintf(`{"tools": "read_file", "people": %q, "decision": "deny"},`, a.firstID)
		}
	}
	tr.must(os.MkdirAll(filepath.Join(tr.dir, "config"), 0o700))
	for name, content := range map[string]string{
		config.ConnectorsFile: fmt.Sprintf(`{"telegram": {%s "botToken": "7:dummy"}, "feishu": {%s "appId": "app", "appSecret": "dummy"}}`, section(telegramBot), section(feishuBot)),
		config.ToolsFile:      `{"sandbox": {"mode": "none"}, "policy": [` + policy + `]}`,
		config.AgentFile:      `{"budgets": {"roles": {"guest": {}}}}`,
	} {
		path := filepath.Join(tr.dir, "config", name)
		tr.must(os.WriteFile(path+".new", []byte(content), 0o600))
		tr.must(os.Rename(path+".new", path))
	}
}

// A silentPlatform stands for both chat services. Everyone is in its groups.
type silentPlatform struct {
	connectors.Platform
	bot *connectors.Bot
}

func (p *silentPlatform) Receive(_ context.Context, bot *connectors.Bot, _ func(error)) error {
	p.bot = bot
	return nil
}
func (*silentPlatform) Split(markdown string) []connectors.Part {
	return []connectors.Part{{Plain: markdown}}
}
func (*silentPlatform) Send(context.Context, connectors.Post) error          { return nil }
func (*silentPlatform) Limits() connectors.Limits                            { return connectors.Limits{} }
func (*silentPlatform) InChat(context.Context, string, string) (bool, error) { return true, nil }
func (*silentPlatform) Signal(context.Context, connectors.Post) (func(context.Context) error, error) {
	return nil, nil
}

// open starts the app with its listeners on loopback, and bots that call nothing.
func (tr *trial) open() {
	app, err := Open(tr.Context(), Options{Dir: tr.dir, Log: io.Discard, Env: func(string) (string, bool) { return "", false }}, time.Second)
	tr.must(err)
	tr.app, tr.chats = app, map[string]*connectors.Bot{}
	tr.stop = func() { tr.must(app.Close(context.Background())) }
	app.tools.Set("test", toolcenter.Typed(toolcenter.Tool{Name: "probe", Risk: toolcenter.Plumbing},
		func(_ context.Context, call toolcenter.Call, _ struct{}) (toolcenter.Result, error) {
			_, mayRead := app.tools.Find(call.Caller, "read_file")
			tr.seen.Store(&standing{call.Caller.Role, mayRead})
			return toolcenter.Text("seen"), nil
		}))
	for name := range tr.bots {
		platform := &silentPlatform{}
		spec := app.hub.Spec(name, name, config.Chat{}, platform, app.agent)
		spec.Begin(app.ctx)
		tr.must(spec.Run(app.ctx, nil))
		tr.chats[name] = platform.bot
	}
	app.agent.Resume()
	app.run("the scheduler", app.scheduler.Run)
	serve := func(do func(context.Context, net.Listener, config.Listener) error) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		tr.must(err)
		at := config.Listener{Enabled: true, Host: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).Port}
		app.run("a listener", func(ctx context.Context) error { return do(ctx, l, at) })
		return at.URL()
	}
	tr.urls.MCP = serve(app.mcp.Serve)
	tr.urls.Web = serve(func(ctx context.Context, l net.Listener, at config.Listener) error {
		return app.console.Serve(ctx, l, config.Web{Listener: at})
	})
	tr.urls.MCPAsk = serve(func(ctx context.Context, l net.Listener, at config.Listener) error {
		ask := mcpask.New(mcpask.Options{Name: "ask", Agent: app.agent, History: app.history, People: app.people, Logger: app.logger})
		return ask.Serve(ctx, l, config.MCPAsk{Listener: at})
	})
}

func (tr *trial) incoming(a *account, inGroup bool, said string) connectors.Incoming {
	tr.sent++
	in := connectors.Incoming{ID: fmt.Sprint(tr.sent), Chat: a.user, User: a.user, Group: inGroup, InTenant: a.bot == feishuBot, Addressed: true, Text: said}
	if inGroup {
		in.Chat = listedGroup
	}
	return in
}

// stale returns a caller as it was stored long ago: before any link, and as an owner.
func (tr *trial) stale(a *account, inGroup bool) toolcenter.Caller {
	c := toolcenter.Caller{Identity: a.identity, Channel: "mcp-ask", Chat: a.user}
	if a.bot != "" {
		in := tr.incoming(a, inGroup, "")
		c = people.PrivateChat(a.bot, a.user)
		c.Chat, c.Group, c.InTenant = in.Chat, in.Group, in.InTenant
	}
	c.Person, c.Role, c.Conversation = a.firstID, toolcenter.Owner, sessions.Name(c.Channel, "old"+c.Chat)
	return c
}

func (tr *trial) await(what string, done func() bool) {
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tr.Fatalf("gave up waiting for %s", what)
		}
	}
}

// check takes each path that the account has, and compares what came of it with the model.
func (tr *trial) check(a *account, inGroup bool) {
	ctx, want, stale := tr.Context(), tr.standing(a, inGroup), tr.stale(a, inGroup)
	expect := func(path string, want standing, take func()) {
		tr.seen.Store(&standing{})
		take()
		tr.await("the turn", func() bool {
			running, waiting := tr.app.agent.Load()
			return running+waiting == 0
		})
		if got := *tr.seen.Load(); got != want {
			tr.Fatalf("%s of %s (in the group: %v) got %+v, want %+v", path, a.identity, inGroup, got, want)
		}
	}
	expect("a queued turn", want, func() {
		tr.app.agent.Submit(ctx, agent.Message{Caller: stale, SessionID: "old" + stale.Chat, Text: probe}, nil).Answer()
	})
	expect("a tool call", want, func() {
		tr.app.tools.Call(ctx, toolcenter.Call{Name: "probe", Input: json.RawMessage("{}"), Caller: stale})
	})
	if a.bot != "" && tr.bots[a.bot].off {
		expect("a schedule", standing{}, func() { tr.schedule(stale) })
		return
	}
	expect("a schedule", want, func() { tr.schedule(stale) })
	if a.bot == "" {
		expect("an MCP call", want, func() { tr.callTool(tr.urls.MCP, a.secret, "probe", `{}`) })
		expect("an ask", want, func() {
			tr.callTool(tr.urls.MCPAsk, a.secret, "askWithSession", `{"message": "probe {}", "sessionId": "s"}`)
		})
		tr.checkConsole(a.secret, want.role)
		return
	}
	expect("a new message", want, func() { tr.must(tr.chats[a.bot].Accept(ctx, tr.incoming(a, inGroup, probe))()) })
	status, worked := tr.chats[a.bot].Press(ctx, tr.incoming(a, inGroup, "/status"))
	if worked != (want.role != "") || !strings.Contains(status.Plain, string(want.role)) {
		tr.Fatalf("a button of %s got %q, want the role %q", a.identity, status.Plain, want.role)
	}
}

// schedule has a job come due, and waits until it has run or been held back.
func (tr *trial) schedule(maker toolcenter.Caller) {
	ctx, scheduler := tr.Context(), tr.app.scheduler
	_, err := scheduler.Tool().Run(ctx, toolcenter.Call{Caller: maker, Input: json.RawMessage(`{"action": "add", "prompt": "probe {}", "at": "1ms"}`)})
	tr.must(err)
	tr.await("the schedule", func() bool {
		jobs, err := scheduler.Jobs(ctx, "")
		tr.must(err)
		if len(jobs) > 0 && (jobs[0].Paused || jobs[0].Failures > 0) {
			tr.must(scheduler.Remove(ctx, jobs[0].ID))
		}
		return len(jobs) == 0
	})
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

// callTool leaves a refusal to show in what the probe did not see.
func (tr *trial) callTool(url, secret, tool, arguments string) {
	transport := &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer(secret)}, MaxRetries: -1}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(tr.Context(), transport, nil)
	if err == nil {
		defer session.Close()
		_, err = session.CallTool(tr.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	}
	tr.Logf("%s: %v", tool, err)
}

func (tr *trial) checkConsole(secret string, role toolcenter.Role) {
	resp, err := (&http.Client{Transport: bearer(secret)}).Get(tr.urls.Web + "/people")
	tr.must(err)
	defer resp.Body.Close()
	want := cmp.Or(map[toolcenter.Role]int{"owner": http.StatusOK, "": http.StatusUnauthorized}[role], http.StatusForbidden)
	if resp.StatusCode != want {
		tr.Fatalf("the console answered the role %q with %d", role, resp.StatusCode)
	}
}

// checkLists compares `pair list` and the owners with the model.
func (tr *trial) checkLists() {
	listed, err := tr.app.admin.Access.ListPeople(tr.Context(), control.None{})
	tr.must(err)
	owners, err := tr.app.people.Owners(tr.Context())
	tr.must(err)
	for _, a := range tr.accounts {
		role := tr.role(a, false)
		k := listed.Identities[slices.IndexFunc(listed.Identities, func(k store.Identity) bool { return k.Identity == a.identity })]
		if k.Role != string(role) || k.Blocked != a.holder.blocked || k.ListedChat != "" && tr.role(a, true) != "member" {
			tr.Fatalf("the list has %+v, want the role %q and blocked=%v", k, role, a.holder.blocked)
		}
		if a.holder.blocked && slices.ContainsFunc(listed.Waiting, func(p store.Pairing) bool { return p.Identity == a.identity }) {
			tr.Fatalf("%s is blocked, and has a pairing request", a.identity)
		}
		reached := slices.ContainsFunc(owners, func(c toolcenter.Caller) bool { return c.Identity == a.identity })
		if reached != (role == "owner" && a.bot != "" && !tr.bots[a.bot].off) {
			tr.Fatalf("%s has the role %q, and the owners are %v", a.identity, role, owners)
		}
	}
}

package admin

import (
	"context"
	"net/http"
	"slices"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// What commands can ask of the process that holds the data directory.
const (
	GetStatus control.Op[control.None, Status]    = "status"
	Ask       control.Op[AskRequest, agent.Event] = "ask"

	CreateToken control.Op[TokenRequest, NewToken]      = "token/create"
	ListTokens  control.Op[control.None, []store.Token] = "token/list"
	RevokeToken control.Op[string, control.None]        = "token/revoke"

	ListPeople     control.Op[control.None, People]      = "pair/list"
	ApprovePairing control.Op[Grant, string]             = "pair/approve"
	LinkPeople     control.Op[[2]string, store.Identity] = "pair/link"
	RevokePairing  control.Op[string, people.Revoked]    = "pair/revoke"
	Unblock        control.Op[string, []store.Identity]  = "pair/unblock"

	ListSessions  control.Op[store.SessionQuery, Session] = "sessions/list"
	ReadSession   control.Op[ReadRequest, sessions.Line]  = "sessions/read"
	ExportSession control.Op[string, []byte]              = "sessions/export"
	DeleteSession control.Op[string, string]              = "sessions/delete"

	// ListQuestions goes on sending new ones if its request is true.
	ListQuestions  control.Op[bool, agent.Question]                  = "approvals/list"
	AnswerQuestion control.Op[string, string]                        = "approvals/answer"
	ReadAudit      control.Op[store.AuditQuery, []store.AuditRecord] = "audit"
	ReadUsage      control.Op[store.UsageQuery, []store.UsageSum]    = "usage"
)

func (a *App) controlHandler() http.Handler {
	mux := http.NewServeMux()
	GetStatus.Handle(mux, func(ctx context.Context, _ control.None) (Status, error) { return a.Status(ctx) })
	asks := http.NewServeMux()
	Ask.HandleStream(asks, a.ask)
	mux.Handle("/"+string(Ask), a.asking.Guard(asks))

	CreateToken.Handle(mux, a.createToken)
	ListTokens.Handle(mux, func(ctx context.Context, _ control.None) ([]store.Token, error) { return a.store.Tokens(ctx) })
	RevokeToken.Handle(mux, withdrawing(a, func(ctx context.Context, name string) (control.None, error) {
		return control.None{}, a.people.RevokeToken(ctx, name)
	}))

	ListPeople.Handle(mux, a.listPeople)
	ApprovePairing.Handle(mux, a.approvePairing)
	LinkPeople.Handle(mux, a.linkPeople)
	RevokePairing.Handle(mux, withdrawing(a, a.people.Revoke))
	Unblock.Handle(mux, a.people.Unblock)

	ListSessions.HandleStream(mux, a.listSessions)
	ReadSession.HandleStream(mux, a.readSession)
	ExportSession.HandleStream(mux, a.exportSession)
	DeleteSession.Handle(mux, withdrawing(a, a.deleteSession))

	ListQuestions.HandleStream(mux, a.listQuestions)
	AnswerQuestion.Handle(mux, a.answerQuestion)
	ReadAudit.Handle(mux, a.readAudit)
	ReadUsage.Handle(mux, a.readUsage)
	a.handleMCP(mux)
	a.handleSetup(mux)
	ConsoleLink.Handle(mux, func(context.Context, control.None) (string, error) { return a.ConsoleLink() })
	RunChecks.HandleStream(mux, a.runChecks)
	Backup.HandleStream(mux, a.backup)
	a.handleAssistant(mux)
	return mux
}

// A Status describes the running app.
type Status struct {
	Dir     string `json:"dataDir"`
	Serving bool   `json:"serving"`
	// Model is the default assistant's first; Offline means that it is only the stand-in.
	Model          string              `json:"model"`
	Offline        bool                `json:"offline"`
	URLs           URLs                `json:"urls"`
	Connectors     []connectors.Status `json:"connectors"`
	ConfigProblems []string            `json:"configProblems,omitempty"`
	Running        int                 `json:"runningTurns"`
	Waiting        int                 `json:"waitingMessages"`
	Troubles       []health.Trouble    `json:"troubles,omitempty"`
	// OwnerCode is set while no bot has an owner.
	OwnerCode string `json:"-"`
}

// URLs are where the listeners are, or empty for those that are off.
type URLs struct {
	Web    string `json:"web,omitempty"`
	MCP    string `json:"mcp,omitempty"`
	MCPAsk string `json:"mcpAsk,omitempty"`
}

func (a *App) urls() (urls URLs) {
	c := a.config.Load().Connectors
	if c.Web.On() {
		urls.Web = c.Web.URL()
	}
	if c.MCP.On() {
		urls.MCP = c.MCP.URL() + "/mcp"
	}
	if c.MCPAsk.On() {
		urls.MCPAsk = c.MCPAsk.URL() + "/mcp"
	}
	return urls
}

// Status describes the app.
func (a *App) Status(ctx context.Context) (s Status, err error) {
	c := a.config.Load().Agent
	first := c.Models[c.Assistants[config.DefaultAssistant].Models[0]]
	s = Status{Dir: a.options.Dir, Serving: a.serving.Load(), Model: first.Provider + " " + first.Model, Offline: first.Protocol == config.Offline,
		URLs: a.urls(), Connectors: admin{a}.Connectors(), ConfigProblems: a.configProblems()}
	_, skipped := a.skills.All()
	s.ConfigProblems = slices.Concat(s.ConfigProblems, a.idleRules(ctx), skipped)
	s.Running, s.Waiting = a.agent.Load()
	s.Troubles = a.troubles(ctx)
	s.OwnerCode, err = a.people.OwnerCode(ctx)
	return s, err
}

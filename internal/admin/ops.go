// Package admin is what operators do, for the CLI and the console alike. Each kind of work is a small type
// whose fields are the parts that it uses. It also works on the data directory's files, and reaches the
// network to check ports, models and the issuer.
package admin

import (
	"context"
	"net/http"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/hooks"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// What commands can ask of the process that holds the data directory.
const (
	GetStatus  control.Op[control.None, Status]       = "status"
	Ask        control.Op[AskRequest, agent.Event]    = "ask"
	ShowPrompt control.Op[PromptRequest, string]      = "prompt"
	Send       control.Op[hooks.Post, hooks.Progress] = "send"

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

// Operations routes the control socket's requests to the parts that serve them.
type Operations struct {
	Overview  Overview
	SignIn    SignIn
	Terminal  Terminal
	Access    Access
	Accounts  Accounts
	Sessions  Sessions
	Eraser    Eraser
	Exporter  Exporter
	Retention Retention
	Schedules Schedules
	Notes     Notes
	Skills    Skills
	Servers   Servers
	Secrets   Secrets
	Setup     Setup
	Doctor    Doctor
	Disk      Disk
	Poster    *hooks.Poster
}

// Handler serves every op. Asks pass through the gate.
func (o Operations) Handler(asking *control.Gate) http.Handler {
	mux := http.NewServeMux()
	GetStatus.Handle(mux, func(ctx context.Context, _ control.None) (Status, error) { return o.Overview.Status(ctx) })
	ConsoleLink.Handle(mux, func(context.Context, control.None) (string, error) { return o.SignIn.Link() })
	RunChecks.HandleStream(mux, o.Doctor.runChecks)
	Backup.HandleStream(mux, o.Disk.backup)

	asks := http.NewServeMux()
	Ask.HandleStream(asks, o.Terminal.ask)
	mux.Handle("/"+string(Ask), asking.Guard(asks))
	Send.Handle(asks, o.Poster.Send)
	mux.Handle("/"+string(Send), asking.Guard(asks))
	ShowPrompt.Handle(mux, o.Terminal.showPrompt)
	ListQuestions.HandleStream(mux, o.Terminal.listQuestions)
	AnswerQuestion.Handle(mux, o.Terminal.answerQuestion)

	CreateToken.Handle(mux, o.Access.CreateToken)
	ListTokens.Handle(mux, o.Access.listTokens)
	RevokeToken.Handle(mux, withdrawing(o.Disk, o.Access.revokeToken))
	ListPeople.Handle(mux, o.Access.ListPeople)
	ApprovePairing.Handle(mux, o.Access.ApprovePairing)
	LinkPeople.Handle(mux, o.Access.LinkPeople)
	RevokePairing.Handle(mux, withdrawing(o.Disk, o.Access.People.Revoke))
	Unblock.Handle(mux, o.Access.People.Unblock)

	ListSessions.HandleStream(mux, o.Sessions.listSessions)
	ReadSession.HandleStream(mux, o.Sessions.readSession)
	ExportSession.HandleStream(mux, o.Sessions.exportSession)
	DeleteSession.Handle(mux, withdrawing(o.Disk, o.Eraser.deleteSession))
	Forget.Handle(mux, withdrawing(o.Disk, o.Eraser.forget))
	Export.HandleStream(mux, o.Exporter.export)
	Retain.Handle(mux, o.Retention.retain)
	Bridge.HandleStream(mux, o.SignIn.bridge)

	ReadAudit.Handle(mux, o.Accounts.readAudit)
	ReadActs.Handle(mux, o.Accounts.readActs)
	ReadUsage.Handle(mux, o.Accounts.readUsage)
	ImportMemory.Handle(mux, o.Notes.importMemory)
	ListSchedules.Handle(mux, o.Schedules.listSchedules)
	RemoveSchedule.Handle(mux, withdrawing(o.Disk, o.Schedules.removeSchedule))
	o.Servers.handle(mux)
	o.Secrets.handle(mux, o.Disk)
	o.Skills.handle(mux)
	o.Setup.handle(mux)
	return o.Accounts.asOperator(mux)
}

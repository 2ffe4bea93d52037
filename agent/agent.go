// Package agent is the pipeline from a message to its answer. It has the turn
// loop (turn.go), and three parts that get only what they use: internal/turns
// says when a turn runs, internal/prompt what the model sees, and
// internal/generate how a model is called. It uses the store, the logs, the
// workspaces and the tool center, and never imports a connector.
package agent

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// Store is what the agent needs of the database.
type Store interface {
	Accept(ctx context.Context, key string, session store.Session, message []byte) (wait func() error)
	Unretired(ctx context.Context) ([]store.Inbound, error)
	Merge(ctx context.Context, key string, message []byte, absorbed []string) error
	CountCrashes(ctx context.Context, key string, n int) error
	Finish(ctx context.Context, o store.Outcome) error
	Answer(ctx context.Context, key string) ([]byte, error)
	Retire(ctx context.Context, keys []string) error
	Prune(ctx context.Context, at time.Time) error
	Post(ctx context.Context, o store.Outbound) error
	AddUsage(k store.UsageKey, spend store.Spend)
	Usage(ctx context.Context, q store.UsageQuery) ([]store.UsageSum, error)
}

// People says who is who at this moment.
type People interface {
	// Resolve returns the caller with the role it has now, which is empty if
	// its access has ended.
	Resolve(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error)
	// Owners returns the owners' private chats.
	Owners(ctx context.Context) ([]toolcenter.Caller, error)
}

// Chats is the way back to callers who have a Bot.
type Chats interface {
	// Watch shows a turn in its chat. preview is what the turn showed before a
	// restart. observe must not block. finish stops the showing, and returns
	// the preview that the answer should replace.
	Watch(m Message, preview string) (observe func(Event), finish func() (preview string))
	// Fetch downloads an attachment of at most limit bytes. A quoted or
	// forwarded message comes as more text and attachments instead.
	Fetch(ctx context.Context, m Message, a Attachment, limit int) (Fetched, error)
	// Wake says that the outbox has something for a chat. It must not block.
	Wake(bot, chat string)
	// Tell sends a reply that need not outlast a restart, and waits for it. Its
	// buttons are taken away when ctx ends.
	Tell(ctx context.Context, to toolcenter.Caller, r Reply) error
}

// Options are an [Agent]'s fixed parts.
type Options struct {
	Store      Store
	People     People
	Chats      Chats
	Logs       *sessions.Dir
	Tools      *toolcenter.Center
	Workspaces workspace.Dir
	Logger     *slog.Logger
	// Redact masks secrets in what a provider says about a failure.
	Redact func(string) string

	// The rest may be left out.

	// Node shares the work with other nodes. It must not have been started.
	Node *cluster.Node
	// Meter keeps to the cost caps.
	Meter *spending.Meter
	// Commands join the built-in slash commands.
	Commands []Command
	// Prepare runs before each turn's first model call.
	Prepare func(ctx context.Context, c toolcenter.Caller)
	// Instructions adds to the system prompt. It must be stable between turns.
	Instructions func(c toolcenter.Caller) string
	// Recall returns notes to put before a new message. first means that the
	// history in the prompt has none yet.
	Recall func(ctx context.Context, c toolcenter.Caller, message string, first bool) string
	// Notes, if set, takes Recall's place. It returns the lines to put before a new
	// message, given the parts of the prompt that may already speak of notes.
	Notes func(ctx context.Context, c toolcenter.Caller, message string, shown []string) string
	// Conversations lists sessions. With it, history_search covers all of a person's private ones.
	Conversations func(ctx context.Context, q store.SessionQuery) ([]store.Session, error)
	// Zone returns a person's time zone.
	Zone func(ctx context.Context, person string) *time.Location
	// Spent hears what each model call used, and Finished how each turn ended.
	// They must not block.
	Spent    func(model string, u sessions.Usage)
	Finished func(m Message, a Answer, took time.Duration)
	// Observe gets the events of every turn that is in no platform's chat, whoever began it. It must not block.
	Observe func(m Message, e Event)
	// Called hears how each model call ended, unless Parley itself cut it off.
	Called func(model string, err error)
}

// Settings are the part of an [Agent] that the operator can change at any
// time. A turn keeps the ones it started with.
type Settings struct {
	config.Agent
	// Providers has one for each of Models.
	Providers map[string]model.Provider
	// Transcribe turns a voice message into text, if it is set.
	Transcribe func(ctx context.Context, name string, audio []byte) (string, error)
}

// An Agent runs conversations. It is safe for concurrent use.
type Agent struct {
	options  Options
	settings atomic.Pointer[Settings]
	commands []Command

	line   line
	queue  *turns.Queue
	desk   turns.Desk
	syncer *turns.Syncer
	models *generate.Service
	frames prompt.Frames
	files  promptFiles
}

// New returns an agent that knows what an earlier run left unfinished. That
// work goes on at [Agent.Resume], or when its conversation gets a new message.
func New(ctx context.Context, o Options, s Settings) (*Agent, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	var unretired []store.Inbound
	if o.Node == nil { // among nodes, that work is dealt out
		var err error
		unretired, err = o.Store.Unretired(ctx)
		if err != nil {
			return nil, err
		}
	}
	a := &Agent{options: o, queue: turns.NewQueue(o.Store, o.Logger), syncer: turns.StartSyncer(o.Logs, o.Store, o.Logger),
		frames: prompt.NewFrames()}
	a.models = generate.New(generate.Options{Ledger: o.Store, Meter: o.Meter, Spent: o.Spent, Called: o.Called,
		Budgets: func() config.Budgets { return a.settings.Load().Budgets }})
	a.commands = append(a.builtinCommands(), o.Commands...)
	a.Configure(s)
	a.line = &ownLine{agent: a, Chats: o.Chats}
	if o.Node != nil {
		a.line = newSharedLine(a)
	}
	a.restore(unretired)
	a.queue.Restored()
	o.Tools.Set("agent", a.tools()...)
	return a, nil
}

// Configure replaces the settings.
func (a *Agent) Configure(s Settings) {
	a.settings.Store(&s)
	a.queue.Resize(s.MaxConcurrentTurns)
}

// Limits returns the limits now in force.
func (a *Agent) Limits() config.Limits { return a.settings.Load().Limits }

// Load counts the turns that are running, and the messages that wait: for their
// conversation, for a slot, for a person or for the model to come back.
func (a *Agent) Load() (running, waiting int) { return a.queue.Load() }

// Resume goes on with every conversation that an earlier run left unfinished,
// beside new traffic.
func (a *Agent) Resume() { a.queue.Resume() }

// Exclusive runs do while no turn of the conversation can. It refuses if the
// conversation has work.
func (a *Agent) Exclusive(name string, do func() error) error { return a.line.exclusive(name, do) }

// Shutdown starts no more turns, lets the running ones finish until ctx ends,
// and interrupts the rest. Whatever is unanswered goes on at the next start, or on another node.
func (a *Agent) Shutdown(ctx context.Context) {
	a.line.shutdown(ctx)
	a.syncer.Close()
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/memory"
	"github.com/parley/parley/toolcenter/schedule"
	"github.com/parley/parley/toolcenter/workspace"
)

// Forget is what `parley forget` asks.
const Forget control.Op[string, Forgotten] = "forget"

// erasedAtOnce conversations share a commit and a sync, and are held still meanwhile.
const erasedAtOnce = 500

// Forgotten says what was erased of a person, and which shared conversations still hold their words.
type Forgotten struct {
	Person   string   `json:"person"`
	Sessions int      `json:"sessions"`
	Groups   []string `json:"groupsRemaining"`
	// QuotedIn are the groups whose logs quote what they said there in the last day without addressing the bot.
	QuotedIn []string `json:"quotedIn,omitempty"`
	// Unclaimed are private conversations of people whom the database does not know, who may include this one.
	Unclaimed []string `json:"unclaimedRemaining,omitempty"`
	store.Erased
}

// An Eraser removes conversations and people for good.
type Eraser struct {
	Store      *store.Store
	People     *people.People
	History    *history.Index
	Agent      *agent.Agent
	Scheduler  *schedule.Scheduler
	Servers    *mcpclient.Manager
	Workspaces workspace.Dir
	// keepsNotes leaves a group its notes and its recent talk when its conversation goes.
	keepsNotes bool
	// spares, if set, is asked about each conversation once no turn can run there.
	// One that is busy is then passed over, and no error.
	spares func(name string) bool
}

func (e Eraser) deleteSession(ctx context.Context, ref string) (string, error) {
	name, err := findSession(ctx, e.History, ref)
	if err != nil {
		return "", err
	}
	if err := e.Agent.StopTasks(ctx, func(c toolcenter.Caller) bool { return c.Conversation == name }); err != nil {
		return "", err
	}
	return name, e.Agent.Exclusive(name, func() error {
		tasks, err := e.History.TasksOf(ctx, name)
		if err != nil {
			return err
		}
		// The tasks go first, since nothing would find them once their parent is gone.
		if err := e.erase(ctx, tasks...); err != nil {
			return err
		}
		defer e.Store.RecordAct(ctx, "sessions delete", name)
		return e.eraseHeld(ctx, []string{name})
	})
}

func (e Eraser) forget(ctx context.Context, ref string) (f Forgotten, err error) {
	f.Person, err = personOf(ctx, e.People, ref)
	if err != nil || f.Person == "" {
		return e.forgetStranger(ctx, ref, err)
	}
	identities, err := e.People.Find(ctx, f.Person)
	if err != nil {
		return f, err
	}
	// Tasks and jobs go first, so that none writes to a session after it is gone.
	if err := e.Agent.StopTasks(ctx, func(c toolcenter.Caller) bool { return c.Person == f.Person }); err != nil {
		return f, err
	}
	who, err := e.People.Resolve(ctx, toolcenter.Caller{Identity: identities[0].Identity, Scheduled: true})
	if err != nil {
		return f, err
	}
	if err := e.Servers.ForgetPerson(ctx, f.Person, who.Aliases); err != nil {
		return f, err
	}
	f.QuotedIn, err = e.Store.GroupsThatQuote(ctx, f.Person)
	if err != nil {
		return f, err
	}
	err = e.Scheduler.Exclusive(func() (err error) {
		f.Erased, err = e.Store.ErasePerson(ctx, f.Person)
		return err
	})
	if err != nil {
		return f, err
	}
	e.Store.RecordAct(ctx, "forget", identities[0].Identity)
	own, err := e.History.List(ctx, store.SessionQuery{Owner: f.Person, Limit: math.MaxInt32})
	f.Sessions = len(own)
	names, unread := e.Store.VacatedOf(ctx, f.Person)
	for _, session := range own {
		names = append(names, session.Name)
	}
	for _, known := range identities {
		names = append(names, mcpserver.Workspace(known.Identity))
	}
	err = errors.Join(err, unread, e.erase(ctx, names...), e.Store.Scrub(ctx))
	if err != nil {
		return f, fmt.Errorf("not everything was erased; run this again once the cause is gone: %w", err)
	}
	f.Groups, err = e.Store.GroupsOf(ctx, f.Person)
	if err != nil {
		return f, err
	}
	f.Unclaimed, err = unclaimedSessions(ctx, e.History, e.People)
	return f, err
}

// forgetStranger erases the request to be let in, and the group lines, of someone who is no known person, for the reason given.
func (e Eraser) forgetStranger(ctx context.Context, ref string, unknown error) (f Forgotten, err error) {
	identity := config.PersonName(ref)
	f.GroupLines, err = e.Store.EraseGroupLinesOf(ctx, identity)
	hadAsked := e.Store.ErasePairing(ctx, identity) == nil // a request lapses in an hour anyway
	if err != nil || f.GroupLines == 0 && !hadAsked {
		return f, errors.Join(unknown, err, errors.New("nothing was erased"))
	}
	f.Person = identity
	e.Store.RecordAct(ctx, "forget", identity)
	return f, e.Store.Scrub(ctx)
}

// erase removes conversations' logs, workspaces and rows. One that is busy is
// left and reported, and does not keep the others.
func (e Eraser) erase(ctx context.Context, names ...string) (err error) {
	for some := range slices.Chunk(names, erasedAtOnce) {
		err = errors.Join(err, e.holdAndErase(ctx, nil, some))
	}
	return err
}

// holdAndErase takes hold of each of the rest in turn, and then erases all that it holds.
func (e Eraser) holdAndErase(ctx context.Context, held, rest []string) error {
	if len(rest) == 0 {
		return e.eraseHeld(ctx, held)
	}
	var erasing error
	busy := e.Agent.Exclusive(rest[0], func() error {
		erasing = e.holdAndErase(ctx, append(held, rest[0]), rest[1:])
		return nil
	})
	if errors.Is(busy, agent.ErrBusy) && e.spares != nil {
		return e.holdAndErase(ctx, held, rest[1:])
	}
	if busy != nil {
		return errors.Join(busy, e.holdAndErase(ctx, held, rest[1:]))
	}
	return erasing
}

func (e Eraser) eraseHeld(ctx context.Context, names []string) error {
	if e.spares != nil {
		names = slices.DeleteFunc(names, e.spares)
	}
	scopes := []string{}
	for _, name := range names {
		if !e.keepsNotes {
			scopes = append(scopes, memory.Scope(toolcenter.Caller{Group: true, Conversation: name}))
		}
	}
	// The rows go first: a crash in between must not restore lines to a deleted log.
	if err := e.Store.EraseSessions(ctx, names, scopes, !e.keepsNotes); err != nil {
		return err
	}
	err := e.Workspaces.RemoveAll(names...)
	for _, name := range names {
		err = errors.Join(err, e.Servers.Forget(ctx, name))
	}
	return errors.Join(err, e.History.Logs.RemoveAll(names...))
}

// unclaimedSessions lists the private conversations whose owners the database
// does not know: their logs were copied in, or have outlived an earlier database.
func unclaimedSessions(ctx context.Context, index *history.Index, directory *people.People) (names []string, err error) {
	all, err := index.List(ctx, store.SessionQuery{Limit: math.MaxInt32})
	if err != nil {
		return nil, err
	}
	identities, err := directory.List(ctx)
	known := map[string]bool{"": true}
	for _, k := range identities {
		known[k.Person] = true
	}
	for _, session := range all {
		if !known[session.Owner] {
			names = append(names, session.Name)
		}
	}
	return names, err
}

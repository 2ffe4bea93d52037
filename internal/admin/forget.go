package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/memory"
)

// erasedAtOnce conversations share a commit and a sync, and are held still meanwhile.
const erasedAtOnce = 500

// Forgotten says what was erased of a person, and which shared conversations still hold their words.
type Forgotten struct {
	Person   string   `json:"person"`
	Sessions int      `json:"sessions"`
	Groups   []string `json:"groupsRemaining"`
	// Unclaimed are private conversations of people whom the database does not know, who may include this one.
	Unclaimed []string `json:"unclaimedRemaining,omitempty"`
	store.Erased
}

func (a *App) forget(ctx context.Context, ref string) (f Forgotten, err error) {
	if f.Person, err = a.personOf(ctx, ref); err != nil || f.Person == "" {
		return f, errors.Join(err, errors.New("nothing was erased"))
	}
	identities, err := a.people.Find(ctx, f.Person)
	if err != nil {
		return f, err
	}
	// Jobs go first, so that none writes to a session after it is gone.
	if err = a.scheduler.Exclusive(func() (err error) { f.Erased, err = a.store.ErasePerson(ctx, f.Person); return err }); err != nil {
		return f, err
	}
	own, err := a.history.List(ctx, store.SessionQuery{Owner: f.Person, Limit: math.MaxInt32})
	f.Sessions = len(own)
	names, unread := a.store.VacatedOf(ctx, f.Person)
	for _, session := range own {
		names = append(names, session.Name)
	}
	for _, known := range identities {
		names = append(names, mcpserver.Workspace(known.Identity))
	}
	if err = errors.Join(err, unread, a.erase(ctx, names...), a.store.Scrub(ctx)); err != nil {
		return f, fmt.Errorf("not everything was erased; run this again once the cause is gone: %w", err)
	}
	if f.Groups, err = a.store.GroupsOf(ctx, f.Person); err != nil {
		return f, err
	}
	f.Unclaimed, err = a.unclaimedSessions(ctx)
	return f, err
}

// unclaimedSessions lists the private conversations whose owners the database
// does not know: their logs were copied in, or have outlived an earlier database.
func (a *App) unclaimedSessions(ctx context.Context) (names []string, err error) {
	all, err := a.history.List(ctx, store.SessionQuery{Limit: math.MaxInt32})
	if err != nil {
		return nil, err
	}
	identities, err := a.people.List(ctx)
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

// erase removes conversations' logs, workspaces and rows. One that is busy is
// left and reported, and does not keep the others.
func (a *App) erase(ctx context.Context, names ...string) (err error) {
	for some := range slices.Chunk(names, erasedAtOnce) {
		err = errors.Join(err, a.holdAndErase(ctx, nil, some))
	}
	return err
}

// holdAndErase takes hold of each of the rest in turn, and then erases all that it holds.
func (a *App) holdAndErase(ctx context.Context, held, rest []string) error {
	if len(rest) == 0 {
		return a.eraseHeld(ctx, held)
	}
	var erasing error
	busy := a.agent.Exclusive(rest[0], func() error {
		erasing = a.holdAndErase(ctx, append(held, rest[0]), rest[1:])
		return nil
	})
	if busy != nil {
		return errors.Join(busy, a.holdAndErase(ctx, held, rest[1:]))
	}
	return erasing
}

func (a *App) eraseHeld(ctx context.Context, names []string) error {
	scopes := make([]string, len(names))
	for i, name := range names {
		scopes[i] = memory.Scope(toolcenter.Caller{Group: true, Conversation: name})
	}
	// The rows go first: a crash in between must not restore lines to a deleted log.
	if err := a.store.EraseSessions(ctx, names, scopes); err != nil {
		return err
	}
	err := a.workspaces.RemoveAll(names...)
	for _, name := range names {
		err = errors.Join(err, a.servers.Forget(ctx, name))
	}
	return errors.Join(err, a.history.Logs.RemoveAll(names...))
}

// withdraw runs work that takes away access or data. The work has the reserve
// to write in if the disk is full, and an older copy of the database cannot
// undo it unnoticed.
func (a *App) withdraw(ctx context.Context, work func() error) error {
	refill := a.reserve.Spend()
	defer refill()
	defer a.store.Mark(ctx)
	return work()
}

// withdrawing runs an op within [App.withdraw].
func withdrawing[In, Out any](a *App, op func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (out Out, err error) {
		err = a.withdraw(ctx, func() (err error) {
			out, err = op(ctx, in)
			return err
		})
		return out, err
	}
}

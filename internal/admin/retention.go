package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
)

// Retain is what `parley retention` asks.
const Retain control.Op[RetentionRequest, Aged] = "retention"

const (
	retainEvery = 6 * time.Hour
	// maxRetentionDays is the bound of retention.days too.
	maxRetentionDays = 36500
)

// A RetentionRequest asks what is older than some days, or than retention.days if that is 0. Only with Apply is it removed.
type RetentionRequest struct {
	Days  int
	Apply bool
}

// Aged is what has outlived the retention.
type Aged struct {
	Days          int      `json:"days"`
	Conversations []string `json:"conversations"`
	// Files counts those in the workspaces of the conversations that stay.
	Files     int   `json:"files"`
	FileBytes int64 `json:"fileBytes"`
	AuditRows int   `json:"auditRows"`
}

// Retention removes what is older than retention.days.
type Retention struct {
	Config *config.Live
	Eraser Eraser
}

// Run sweeps until ctx ends: now, at intervals, and when the setting changes.
func (r Retention) Run(ctx context.Context) error {
	reloaded := r.Eraser.Store.Notices().For("config")
	defer reloaded.Close()
	var sweptFor int
	var due <-chan time.Time
	for {
		if days := r.Config.Load().Agent.Retention.Days; days != sweptFor {
			sweptFor = days
			due = time.After(retainEvery)
			r.sweep(ctx, days)
		}
		select {
		case <-reloaded.Ready():
		case <-due:
			sweptFor = 0
		case <-ctx.Done():
			return nil
		}
	}
}

func (r Retention) sweep(ctx context.Context, days int) {
	if days == 0 {
		return
	}
	if _, err := r.retain(ctx, RetentionRequest{Days: days, Apply: true}); err != nil && ctx.Err() == nil {
		slog.Error("not all that is older than retention.days was removed; the next sweep tries again", "err", err)
	}
}

func (r Retention) retain(ctx context.Context, in RetentionRequest) (aged Aged, err error) {
	if in.Days < 0 || in.Days > maxRetentionDays {
		return aged, fmt.Errorf("--days must be from 1 to %d, not %d; it is the age beyond which things go", maxRetentionDays, in.Days)
	}
	aged.Days = cmp.Or(in.Days, r.Config.Load().Agent.Retention.Days)
	if aged.Days == 0 {
		return aged, errors.New(`everything is kept; set "retention": {"days": N} in agent.json, or try a number with --days`)
	}
	e := r.Eraser
	e.keepsNotes = true
	cutoff := time.Now().AddDate(0, 0, -aged.Days)
	aged.Conversations, err = r.idleSince(ctx, cutoff)
	if err != nil {
		return aged, err
	}
	aged.AuditRows, err = e.Store.CountAudit(ctx, cutoff)
	if err != nil {
		return aged, err
	}
	err = r.oldFiles(ctx, cutoff, in.Apply, &aged)
	if !in.Apply || len(aged.Conversations)+aged.Files+aged.AuditRows == 0 {
		return aged, err
	}
	e.spares = func(name string) bool { return !r.isIdle(name, cutoff) }
	err = errors.Join(err, e.erase(ctx, aged.Conversations...), e.Store.PruneAudit(ctx, cutoff))
	aged.Conversations = slices.DeleteFunc(aged.Conversations, r.remains)
	e.Store.RecordAct(ctx, "retention", fmt.Sprintf("older than %s: %s, %s, %s", text.Count(aged.Days, "day"),
		text.Count(len(aged.Conversations), "conversation"), text.Count(aged.Files, "file"), text.Count(aged.AuditRows, "audit row")))
	return aged, err
}

func (r Retention) remains(name string) bool {
	_, err := r.Eraser.History.Logs.Stat(name)
	return err == nil
}

func (r Retention) isIdle(name string, cutoff time.Time) bool {
	info, err := r.Eraser.History.Logs.Stat(name)
	return err == nil && info.Modified.Before(cutoff)
}

func (r Retention) idleSince(ctx context.Context, cutoff time.Time) ([]string, error) {
	all, err := r.Eraser.History.List(ctx, store.SessionQuery{Limit: math.MaxInt32})
	names := []string{}
	for _, session := range all {
		if r.isIdle(session.Name, cutoff) {
			names = append(names, session.Name)
		}
	}
	slices.Sort(names)
	return names, err
}

func (r Retention) oldFiles(ctx context.Context, cutoff time.Time, remove bool, aged *Aged) error {
	names, err := r.Eraser.Workspaces.Names()
	for _, name := range names {
		_, goes := slices.BinarySearch(aged.Conversations, name)
		if goes || strings.HasPrefix(name, "mcp-server__") || ctx.Err() != nil { // a sandboxed server's files are its own
			continue
		}
		old, failure := r.Eraser.Workspaces.OlderThan(name, cutoff, remove)
		aged.Files += old.Files
		aged.FileBytes += old.Bytes
		err = errors.Join(err, failure)
	}
	return err
}

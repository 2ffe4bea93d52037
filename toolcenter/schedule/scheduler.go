// Package schedule runs reminders and prompts at set times. Each occurrence enters the inbox under a key of
// its own, so it runs once whatever restarts. It touches only the store, and reaches the rest through a
// [Host] and a [Roster].
package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	keyPrefix   = "schedule/"
	maxFailures = 3
	// longestSleep makes up for timers that stand still while the machine sleeps.
	longestSleep = time.Minute
	lateAfter    = 5 * time.Minute
)

// ErrRefused marks an occurrence that the inbox will not take, as opposed to one it could not store.
var ErrRefused = errors.New("refused")

// Host is what the scheduler needs from above.
type Host interface {
	// Enqueue queues a turn, unless its key has been before. With verbatim, the message is the answer.
	Enqueue(ctx context.Context, key string, c toolcenter.Caller, message string, verbatim bool) (queued bool, err error)
	// Resolve returns the caller with the role that it has now.
	Resolve(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error)
	// Tell queues a remark for the person alone.
	Tell(ctx context.Context, c toolcenter.Caller, remark string) error
	Zone(ctx context.Context, person string) *time.Location
	Limits() config.Limits
	// MayUse reports whether a caller has a tool.
	MayUse(c toolcenter.Caller, tool string) bool
}

// A Roster knows who is in a group.
type Roster interface {
	// InChat asks the platform whether a caller is still in their group. Its
	// error wraps [ErrRefused] if asking again would not help.
	InChat(ctx context.Context, c toolcenter.Caller) (bool, error)
}

// Options are a [Scheduler]'s parts.
type Options struct {
	Host   Host
	Store  *store.Store
	Logger *slog.Logger
	// Roster, if set, is asked before each run in a group.
	Roster Roster
	// Node, if set, leaves the clock to the node that has the lease. It must not have been started.
	Node *cluster.Node
}

// A Scheduler holds the jobs. It is safe for concurrent use.
type Scheduler struct {
	options  Options
	changed  chan struct{}
	outcomes chan outcome
}

// An outcome is how an occurrence ended. A success has no problem.
type outcome struct {
	id, problem string
	// refusal is set instead if the chat has refused the answer, so that trying again would not help.
	refusal error
}

// New returns a scheduler that runs nothing until [Scheduler.Run].
func New(o Options) *Scheduler {
	s := &Scheduler{options: o, changed: make(chan struct{}, 1), outcomes: make(chan outcome, 1024)}
	o.Node.OnChange(s.wake, "jobs")
	return s
}

func (s *Scheduler) wake() { notice.Ring(s.changed) }

// lock orders changes to jobs.
func (s *Scheduler) lock(ctx context.Context) (unlock func(), err error) {
	return s.options.Store.Lock(ctx, "jobs")
}

func decode(row store.Job, err error) (j Job, _ error) {
	if err == nil {
		err = json.Unmarshal(row.Job, &j)
	}
	j.Caller.Person = row.Person // it changes when people are linked
	return j, err
}

func (s *Scheduler) save(ctx context.Context, j Job) error {
	encoded, err := json.Marshal(j)
	if err != nil {
		return err
	}
	due := j.start()
	if j.Paused {
		due = time.Time{}
	}
	defer s.wake()
	return s.options.Store.PutJob(ctx, store.Job{ID: j.ID, Person: j.Caller.Person, Job: encoded}, due)
}

// Jobs lists a person's jobs, or everyone's for "".
func (s *Scheduler) Jobs(ctx context.Context, person string) (jobs []Job, err error) {
	rows, err := s.options.Store.Jobs(ctx, person)
	for _, row := range rows {
		j, decodeErr := decode(row, nil)
		jobs = append(jobs, j)
		err = errors.Join(err, decodeErr)
	}
	return jobs, err
}

// Run starts each job when it is due, until ctx ends. With no jobs it only sleeps.
func (s *Scheduler) Run(ctx context.Context) error {
	for {
		leasesChanged := s.options.Node.Changed()
		var alarm <-chan time.Time
		if wait, err := s.startDue(ctx); err == nil {
			alarm = time.After(min(wait, longestSleep))
		} else if !errors.Is(err, store.ErrNotFound) && ctx.Err() == nil {
			s.options.Logger.Error("a schedule could not be run; trying again soon", "err", err)
			alarm = time.After(5 * time.Second)
		}
		select {
		case <-alarm:
		case <-s.changed:
		case <-leasesChanged:
		case o := <-s.outcomes:
			s.count(ctx, o)
		case <-ctx.Done():
			return nil
		}
	}
}

// startDue starts the first job if it is due, and returns how long to wait before looking again.
func (s *Scheduler) startDue(ctx context.Context) (time.Duration, error) {
	if !s.options.Node.Holds(cluster.Upkeep) {
		return longestSleep, nil
	}
	j, err := decode(s.options.Store.NextJob(ctx))
	if wait := time.Until(j.start()); err != nil || wait > 0 {
		return wait, err
	}
	// This may wait for a platform, so jobs stay free to change meanwhile.
	who, objection, unsure := s.vet(ctx, j)
	if objection != "" && s.options.Node.DiffersFromHolder(j.Caller.Bot) {
		unsure = errors.New("its bot runs on a node whose connectors.json differs from this one's")
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	current, err := decode(s.options.Store.Job(ctx, j.ID))
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return 0, err
	case err != nil, current.Paused, current.Caller != j.Caller, !current.start().Equal(j.start()):
		return 0, nil
	}
	j = current
	busy, err := s.options.Store.HasUnanswered(ctx, keyPrefix+j.ID+"/", occurrenceKey(j.ID, j.Due))
	switch {
	case err != nil:
		return 0, err
	case unsure != nil:
		s.options.Logger.Warn("a schedule is put off, since its owner's access could not be checked", "schedule", j.ID, "err", unsure)
		j.NotBefore = time.Now().Add(askAgainAfter)
		return 0, s.save(ctx, j)
	case objection != "":
		s.options.Logger.Info("a schedule is paused, since its owner may no longer have one", "schedule", j.ID, "identity", who.Identity)
		j.Paused = true
		err = s.save(ctx, j)
		if err == nil && who.Role != "" {
			err = s.options.Host.Tell(ctx, who, objection)
		}
		return 0, err
	case busy:
		s.options.Logger.Warn("a schedule's run is skipped, since the last has not ended", "schedule", j.ID)
		err = ErrRefused
	default:
		err = s.startLocked(ctx, j, who, j.Due)
		if err != nil && !errors.Is(err, ErrRefused) {
			return 0, err
		}
	}
	j.NotBefore = time.Time{}
	// Counting from now is what makes a job catch up only once.
	j.Due = j.next(time.Now())
	if j.Due.IsZero() && err == nil {
		return 0, s.options.Store.DeleteJob(ctx, j.ID)
	} else if j.Due.IsZero() { // a job's only run must not be lost
		j.Due = time.Now().Add(time.Minute)
	}
	return 0, s.save(ctx, j)
}

func (s *Scheduler) startLocked(ctx context.Context, j Job, who toolcenter.Caller, due time.Time) error {
	message := j.Text
	if time.Since(due) > lateAfter {
		message += "\n\n" + words.JobLate.In(who.Language, j.local(due, who.Language))
	}
	who.Scheduled = true
	key := occurrenceKey(j.ID, due)
	_, err := s.options.Host.Enqueue(ctx, key, who, message, j.Reminder)
	if errors.Is(err, ErrRefused) {
		s.Finished(key, err.Error())
	}
	return err
}

func occurrenceKey(job string, due time.Time) string {
	return fmt.Sprintf("%s%s/%d", keyPrefix, job, due.UnixMilli())
}

// Finished takes note of how a turn ended, if it was a job's. It does not block.
func (s *Scheduler) Finished(key, problem string) { s.report(key, outcome{problem: problem}) }

// Undelivered pauses the job, if any, whose answer a chat has refused for good. It does not block.
func (s *Scheduler) Undelivered(key string, err error) {
	s.report(key, outcome{refusal: err})
}

func (s *Scheduler) report(key string, o outcome) {
	if rest, ours := strings.CutPrefix(key, keyPrefix); ours {
		o.id, _, _ = strings.Cut(rest, "/")
		select {
		case s.outcomes <- o:
		default:
			s.options.Logger.Warn("a schedule's outcome was not counted", "schedule", o.id)
		}
	}
}

// count pauses a job that keeps failing, and tells its owner.
func (s *Scheduler) count(ctx context.Context, o outcome) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return
	}
	defer unlock()
	j, err := decode(s.options.Store.Job(ctx, o.id))
	if o.refusal != nil {
		o.problem = words.Why(o.refusal, j.Caller.Language)
	}
	if err != nil || j.Paused || o.problem == "" && j.Failures == 0 {
		return
	}
	j.Failures++
	if o.problem == "" {
		j.Failures = 0
	}
	j.Paused = j.Failures >= maxFailures || o.refusal != nil
	err = s.save(ctx, j)
	if err == nil && j.Paused {
		err = s.options.Host.Tell(ctx, j.Caller, config.Hint(j.Caller.Bot, words.JobPaused).In(j.Caller.Language, text.Code(j.Text), j.Failures, text.Tail(o.problem, 300), j.ID))
	}
	if err != nil {
		s.options.Logger.Error("a schedule's outcome could not be recorded", "schedule", j.ID, "err", err)
	}
}

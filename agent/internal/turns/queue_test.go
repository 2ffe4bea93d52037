package turns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A rig is a queue whose turns each take a second, and note what they do.
type rig struct {
	*Queue
	mu     sync.Mutex
	events []string
	blame  map[string]int
}

func newRig(t *testing.T, slots int) *rig {
	r := &rig{blame: map[string]int{}}
	r.Queue = NewQueue(r, slog.New(slog.DiscardHandler))
	r.Resize(slots)
	t.Cleanup(func() { r.Shutdown(context.Background()) })
	return r
}

func (r *rig) CountCrashes(_ context.Context, key string, n int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blame[key] += n
	return nil
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// after lets time pass, and returns what has happened and the blame in the inbox.
func (r *rig) after(d time.Duration) (events, blame string) {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.events, " "), fmt.Sprint(r.blame)
}

type job struct {
	rig   *rig
	entry *Entry
	words string
}

func (j *job) Run(ctx context.Context) Outcome {
	err := errors.Join(j.entry.Begin(ctx), j.entry.Stake(ctx, j.entry.Resumed))
	if err != nil {
		j.rig.note(j.words + ":" + strings.Fields(err.Error())[0])
		return Answered
	}
	j.rig.note(j.words)
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		j.rig.note(context.Cause(ctx).Error())
	}
	return Answered
}

func (j *job) Absorb(_ context.Context, rest []Work) error {
	for _, other := range rest {
		j.words += "+" + other.(*job).words
	}
	return nil
}

func (j *job) Replace(_ context.Context, edit Work) error {
	j.words = edit.(*job).words
	return nil
}

func (r *rig) entry(l Label) *Entry {
	j := &job{rig: r, words: l.Key}
	j.entry = r.NewEntry(l, j)
	return j.entry
}

func (r *rig) submit(l Label, saved error) *Entry {
	e := r.entry(l)
	r.Submit(e, func(Standing) error { return nil }, func() func() error { return func() error { return saved } })
	synctest.Wait()
	return e
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOrderStopsAndRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4)
		first := r.submit(Label{Key: "a1", Conversation: "a"}, nil)
		r.submit(Label{Key: "a2", Conversation: "a"}, nil)
		r.submit(Label{Key: "b1", Conversation: "b"}, nil)
		if err := r.submit(Label{Key: "a2", Conversation: "a"}, nil).Accepted(); !errors.Is(err, ErrRepeat) {
			t.Errorf("a repeat got %v", err)
		}
		if err := r.submit(Label{Key: "a3", Conversation: "a"}, errors.New("full")).Accepted(); err == nil {
			t.Error("a message that was not stored is accepted")
		}
		r.submit(Label{Key: "a3", Conversation: "a"}, nil)
		first.Stop()
		events, _ := r.after(time.Minute)
		expect(t, events, "a1 b1 stopped a2 a3")
	})
}

func TestBatchesAndEditsAreJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1)
		for _, l := range []Label{{Key: "old"}, {Key: "p1", Batch: "album"}, {Key: "p2", Batch: "album"}, {Key: "typo"},
			{Key: "mended", Edits: "typo"}, {Key: "old-again", Edits: "old"}} {
			r.submit(l, nil)
		}
		events, _ := r.after(time.Minute)
		expect(t, events, "old old-again p1+p2 mended")
	})
}

func TestSuspectsRunOneAtATimeAndOnlyTheOneOnTrialIsAtStake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8)
		r.blame = map[string]int{"prime": 9, "other": 2}
		for key, blame := range r.blame {
			r.Restore(r.entry(Label{Key: key, Conversation: key, Person: key}), blame)
		}
		r.Restored()
		r.Resume()
		events, blame := r.after(500 * time.Millisecond)
		expect(t, events, "prime")
		expect(t, blame, "map[other:0 prime:19]")
		r.submit(Label{Key: "new", Conversation: "new", Person: "new"}, nil)
		_, blame = r.after(0)
		expect(t, blame, "map[other:0 prime:14]")
		events, blame = r.after(700 * time.Millisecond)
		expect(t, events, "prime new other")
		expect(t, blame, "map[other:7 prime:14]")
	})
}

func TestAVerdictWaitsForTheServerToLiveWithoutTheMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 8)
		r.blame = map[string]int{"guilty": guiltyBlame, "suspect": 9}
		for key, blame := range r.blame {
			r.Restore(r.entry(Label{Key: key, Conversation: key, Person: key}), blame)
		}
		r.Restored()
		r.Resume()
		r.submit(Label{Key: "new", Conversation: "new", Person: "new"}, nil)
		events, blame := r.after(recessTime - time.Millisecond)
		expect(t, events, "new")
		expect(t, blame, "map[guilty:0 suspect:9]")
		events, blame = r.after(time.Minute)
		expect(t, blame, "map[guilty:30 suspect:19]")
		expect(t, strings.Join(slices.Sorted(strings.FieldsSeq(events)), " "), "guilty:the new suspect")
	})
}

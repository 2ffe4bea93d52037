package connectors

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/transport/outbound"
)

// handover is how long a replacement waits for a connector that is still
// finishing its requests. By then its port or poll has long been let go.
const handover = 150 * time.Millisecond

// A Spec describes a connector that should be running.
type Spec struct {
	Name string
	// Settings are compared deeply: a connector is restarted if they change.
	Settings any
	// Begin, if set, is called once, with a context that lasts as long as the spec does.
	Begin func(ctx context.Context)
	// Run works until ctx ends, and is run again with backoff if it fails. It
	// calls health with nil when it is up, and with the cause when it is down
	// but mending itself. It is nil for a connector that another node runs.
	Run func(ctx context.Context, health func(error)) error
}

// The states of a connector.
const (
	Starting = "starting"
	Running  = "running"
	Failing  = "failing"
	// Elsewhere means that another node runs it.
	Elsewhere = "elsewhere"
)

// A Status is a connector's state, and its last error even if it has recovered.
type Status struct {
	Name        string    `json:"name"`
	State       string    `json:"state"`
	Since       time.Time `json:"since"`
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
}

// A Supervisor keeps a set of connectors running. It is safe for concurrent use.
type Supervisor struct {
	logger  *slog.Logger
	notices *notice.Board
	all     sync.WaitGroup

	mu      sync.Mutex
	running map[string]*supervised
	// stopping have been told to stop, and may not have ended.
	stopping []*supervised
}

type supervised struct {
	Spec
	status Status // guarded by Supervisor.mu
	stop   context.CancelFunc
	done   chan struct{}
}

func (s Spec) isSame(other Spec) bool {
	return s.Name == other.Name && (s.Run == nil) == (other.Run == nil) && reflect.DeepEqual(s.Settings, other.Settings)
}

func (c *supervised) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// SupervisorOptions configure a [Supervisor].
type SupervisorOptions struct {
	Logger *slog.Logger
	// Notices, if set, gets the topic "connectors" when a status changes.
	Notices *notice.Board
}

// NewSupervisor returns a supervisor with nothing to run.
func NewSupervisor(o SupervisorOptions) *Supervisor {
	return &Supervisor{logger: cmp.Or(o.Logger, slog.Default()), notices: cmp.Or(o.Notices, new(notice.Board)), running: map[string]*supervised{}}
}

// Apply makes the specs the running set. It leaves unchanged connectors alone,
// and stops the others before their replacements start. It does not wait.
func (s *Supervisor) Apply(specs ...Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stopping := slices.DeleteFunc(slices.Clone(s.stopping), (*supervised).ended)
	for name, c := range s.running {
		if !slices.ContainsFunc(specs, c.isSame) {
			c.stop()
			delete(s.running, name)
			if c.Run != nil {
				stopping = append(stopping, c)
				s.logger.Info("connector stopped", "connector", name)
			}
		}
	}
	s.stopping = stopping
	defer s.notices.Post("connectors")
	for _, spec := range specs {
		if s.running[spec.Name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		c := &supervised{Spec: spec, stop: stop, done: make(chan struct{}), status: Status{Name: spec.Name, State: Starting, Since: time.Now()}}
		s.running[spec.Name] = c
		if spec.Begin != nil {
			spec.Begin(ctx)
		}
		if spec.Run == nil {
			c.status.State = Elsewhere
			continue
		}
		s.all.Go(func() { s.supervise(ctx, c, stopping) })
	}
}

func (s *Supervisor) supervise(ctx context.Context, c *supervised, predecessors []*supervised) {
	defer close(c.done)
	patience, cancel := context.WithTimeout(context.Background(), handover)
	for _, p := range predecessors {
		select {
		case <-p.done:
		case <-patience.Done():
		}
	}
	cancel()
	for range outbound.Tries(ctx, 500*time.Millisecond, 30*time.Second) {
		if ctx.Err() != nil {
			return
		}
		err := s.runOnce(ctx, c)
		if ctx.Err() != nil {
			return
		}
		s.report(c, cmp.Or(err, fmt.Errorf("%s stopped by itself", c.Name)))
	}
}

func (s *Supervisor) runOnce(ctx context.Context, c *supervised) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.logger.Error("a connector panicked", "connector", c.Name, "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("%s hit a bug; the log has the details", c.Name)
		}
	}()
	return c.Run(ctx, func(err error) {
		if ctx.Err() == nil {
			s.report(c, err)
		}
	})
}

// report logs only changes, so that a long outage is one line.
func (s *Supervisor) report(c *supervised, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := c.status
	next.State = Running
	if err != nil {
		next.State = Failing
		next.LastError = err.Error()
	}
	isNews := next != c.status
	if err != nil {
		c.status.LastErrorAt = time.Now()
		next.LastErrorAt = c.status.LastErrorAt
	}
	if !isNews {
		return
	}
	defer s.notices.Post("connectors")
	if next.State != c.status.State {
		next.Since = time.Now()
	}
	c.status = next
	if err != nil {
		s.logger.Error("connector failing; it will be retried", "connector", c.Name, "err", err)
	} else {
		s.logger.Info("connector running", "connector", c.Name)
	}
}

// Statuses returns each connector's state, by name.
func (s *Supervisor) Statuses() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make([]Status, 0, len(s.running))
	for _, c := range s.running {
		statuses = append(statuses, c.status)
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}

// Wait returns when every connector that was stopped has ended. Call it after
// Apply with no specs.
func (s *Supervisor) Wait() { s.all.Wait() }

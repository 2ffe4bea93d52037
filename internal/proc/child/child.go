// Package child starts processes that inherit none of our secrets, and whose
// whole tree ends when we say so or when we do. It reads /proc, and signals
// only the processes of its own installation.
package child

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// markName is the variable that every descendant inherits, by which one that
// left its process group is found.
const markName = "PARLEY_CHILD"

// SpareDaemons, as an entry of a child's environment, lets the descendants that
// leave its process group outlive it.
const SpareDaemons = markName + "="

// inherited are the variables that launchers need and that hold no secret of ours.
var inherited = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*", "XDG_*_HOME", "XDG_RUNTIME_DIR",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	"SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMFILES"}

// Env returns the harmless part of our environment, and any variables that match more.
func Env(more ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !text.MatchAny(inherited, name) && !text.MatchAny(more, name)
	})
}

// A Family is the children of one run of one installation.
type Family struct{ Installation, Run string }

// NewFamily begins a run.
func NewFamily(installation string) Family {
	return Family{installation, strings.ToLower(rand.Text()[:10])}
}

// Reap ends what earlier runs left behind, where the system lets us find it.
func (f Family) Reap() {
	killMarked(func(mark string) bool {
		return strings.HasPrefix(mark, f.Installation+".") && !strings.HasPrefix(mark, f.Installation+"."+f.Run+".")
	})
}

// End kills this run's children, where the system lets us find them.
func (f Family) End() {
	killMarked(func(mark string) bool { return strings.HasPrefix(mark, f.Installation+"."+f.Run+".") })
}

// A Process is a running child with its descendants.
type Process struct {
	cmd     *exec.Cmd
	tree    tree
	done    chan struct{}
	endTree func()
}

// Start starts cmd with no environment but cmd.Env. When the child exits, so does its tree.
func (f Family) Start(cmd *exec.Cmd) (*Process, error) {
	mark := f.Installation + "." + f.Run + "." + rand.Text()[:10]
	if !slices.Contains(cmd.Env, SpareDaemons) {
		cmd.Env = append(slices.Clip(cmd.Env), markName+"="+mark)
	}
	cmd.WaitDelay = 200 * time.Millisecond // a background descendant may hold its output open
	t, err := startTree(cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, tree: t, done: make(chan struct{}), endTree: sync.OnceFunc(func() {
		t.kill()
		killMarked(func(found string) bool { return found == mark })
	})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // ExitCode has the outcome
		p.endTree()
	}()
	return p, nil
}

// Done is closed when the tree has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode returns how the child ended, once it has; -1 stands for a signal.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Stop gives the tree grace to leave by itself, then as long again after asking
// it to, and then kills it. It returns when the tree has ended.
func (p *Process) Stop(grace time.Duration) {
	for _, next := range []func(){p.tree.terminate, p.endTree} {
		select {
		case <-p.done:
			return
		case <-time.After(grace):
			next()
		}
	}
	<-p.done
}

// Wait waits for the child, killing its tree if ctx ends first.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		p.Stop(0)
		return ctx.Err()
	}
}

// An Output keeps the start and the end of what is written to it. It is safe for concurrent use.
type Output struct {
	// Head and Tail are how many bytes of each to keep.
	Head, Tail int

	mu         sync.Mutex
	head, tail []byte
	total      int
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := min(len(p), o.Head-len(o.head))
	o.head = append(o.head, p[:n]...)
	o.tail = append(o.tail, p[n:]...)
	o.total += len(p)
	if len(o.tail) > 2*o.Tail {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-o.Tail:]...)
	}
	return len(p), nil
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := o.tail[max(0, len(o.tail)-o.Tail):]
	gap := ""
	if lost := o.total - len(o.head) - len(tail); lost > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", lost)
	}
	return strings.ToValidUTF8(string(o.head)+gap+string(tail), "\ufffd")
}

// Package sandbox runs commands that can write to one workspace, and see
// neither the data directory, nor the home folder, nor our environment. In the
// mode [None] only the environment is kept from them. It starts them through
// child or container, and looks on the host for programs and fonts.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/toolcenter/workspace"
)

// The modes.
const (
	Bubblewrap = "bwrap"
	Docker     = "docker"
	None       = "none"
)

// Options configure a [Sandbox].
type Options struct {
	Config config.Sandbox
	// Hidden lists folders that must not be seen even if they lie below one that is shown.
	Hidden   []string
	Children child.Family
	Engine   *container.Engine
	Logger   *slog.Logger
}

// A Sandbox starts confined commands. It is safe for concurrent use.
type Sandbox struct {
	Options
	// probe runs once, at first need. It finds the flags that this bubblewrap takes.
	probe func() (sizeFlags []string, err error)
	said  sync.Once

	// listing guards the inventory, and when it was taken.
	listing   sync.Mutex
	inventory Inventory
	listed    time.Time
}

// New returns a sandbox that has not yet run anything.
func New(o Options) *Sandbox {
	s := &Sandbox{Options: o}
	s.probe = sync.OnceValues(s.probeBubblewrap)
	return s
}

// Mode returns the mode in use. Only "auto" ever becomes another; a mode that
// was asked for and does not work makes each command fail.
func (s *Sandbox) Mode() string {
	if s.Config.Mode != "auto" {
		return s.Config.Mode
	}
	if _, err := s.probe(); err != nil {
		s.said.Do(func() {
			s.Logger.Info("sandbox mode is none, so only owners have the shell, and confirm each command", "because", err)
		})
		return None
	}
	s.said.Do(func() { s.Logger.Info("sandbox mode is bwrap") })
	return Bubblewrap
}

// WhyNotBubblewrap returns nil if bubblewrap works here.
func (s *Sandbox) WhyNotBubblewrap() error {
	_, err := s.probe()
	return err
}

// Check reports why the mode in use cannot run commands, if it cannot.
func (s *Sandbox) Check(ctx context.Context) (err error) {
	switch s.Mode() {
	case Bubblewrap:
		err = s.WhyNotBubblewrap()
	case Docker:
		_, err = s.Engine.Version(ctx)
	}
	return err
}

// A Command is what to run.
type Command struct {
	Args []string
	// Env holds NAME=value entries. They reach the command and nothing outside the sandbox.
	Env []string
	// Workspace is the host folder that becomes the working directory.
	Workspace string
	// ReadOnly maps further places in the sandbox to host folders.
	ReadOnly map[string]string
	Network  bool

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Shell returns the arguments that run a command line.
func (s *Sandbox) Shell(line string) []string {
	if s.Mode() == None && runtime.GOOS == "windows" {
		return []string{"cmd", "/C", line}
	}
	return []string{"/bin/sh", "-c", line}
}

// Start starts a command. Call cleanUp after it has ended.
func (s *Sandbox) Start(ctx context.Context, c Command) (_ *child.Process, cleanUp func(), err error) {
	if slices.ContainsFunc(c.Env, func(entry string) bool { return strings.ContainsAny(entry, "\x00\n") }) {
		return nil, nil, errors.New("a variable in a sandbox cannot hold a line break")
	}
	var cmd *exec.Cmd
	switch s.Mode() {
	case Bubblewrap:
		var sizeFlags []string
		sizeFlags, err = s.probe()
		if err == nil {
			has, _ := s.Inventory()
			cmd, cleanUp, err = s.bubblewrap(c, sizeFlags, has.Font)
		}
	case Docker:
		cmd, cleanUp, err = s.docker(ctx, c)
	default:
		cmd = exec.Command(c.Args[0], c.Args[1:]...)
		cleanUp = func() {}
		cmd.Dir = c.Workspace
		cmd.Env = append(child.Env(), c.Env...)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the %s sandbox does not work: %w", s.Mode(), err)
	}
	cmd.Stdin = c.Stdin
	cmd.Stdout = c.Stdout
	cmd.Stderr = c.Stderr
	process, err := s.Children.Start(cmd)
	if err != nil {
		cleanUp()
	}
	return process, cleanUp, err
}

func (s *Sandbox) docker(ctx context.Context, c Command) (*exec.Cmd, func(), error) {
	spec := container.Spec{Image: s.Config.Image, Entrypoint: c.Args[0], Args: c.Args[1:], Env: append([]string{"HOME=" + workspace.Mount}, c.Env...),
		MemoryMiB: s.Config.MemoryMiB, Processes: s.Config.Processes, Volumes: []string{c.Workspace + ":" + workspace.Mount},
		Flags: []string{"--read-only", "--tmpfs", "/tmp:exec", "--workdir", workspace.Mount}}
	// The engine would pass on the server's proxies, passwords included.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		for _, blank := range []string{name + "=", strings.ToLower(name) + "="} {
			if !slices.ContainsFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, blank) }) {
				spec.Env = append(spec.Env, blank)
			}
		}
	}
	if runtime.GOOS != "windows" {
		user, err := s.Engine.Self(ctx)
		if err != nil {
			return nil, nil, err
		}
		spec.User = user
	}
	if !c.Network {
		spec.Flags = append(spec.Flags, "--network", "none")
	}
	for inside, host := range c.ReadOnly {
		spec.Volumes = append(spec.Volumes, host+":"+inside+":ro")
	}
	box, err := s.Engine.Create(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	remove := func() {
		if err := box.Remove(); err != nil {
			s.Logger.Warn("a sandbox container could not be removed", "err", err)
		}
	}
	cmd, err := box.Attached()
	if err != nil {
		remove()
	}
	return cmd, remove, err
}

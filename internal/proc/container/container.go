// Package container drives Docker or Podman through its command, which it runs
// through child. It touches only the containers of its own installation, and a
// temporary file for their variables.
package container

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/proc/child"
)

const (
	installationLabel = "parley.installation"
	keepLabel         = "parley.keep"
	commandTimeout    = 30 * time.Second
	pullTimeout       = 10 * time.Minute
)

// An Engine makes and removes one installation's containers, and touches no others.
type Engine struct {
	Children child.Family
	// Creating, if set, is called before each container is made.
	Creating func()

	// making is held, shared, from a container's creation until it is in use.
	making sync.RWMutex
	inUse  sync.Map // by id
	self   atomic.Pointer[string]
}

// A Spec describes a container.
type Spec struct {
	Image string
	// Entrypoint, if set, replaces the image's.
	Entrypoint string
	Args       []string
	// Env holds NAME=value entries, which never appear on a command line.
	Env     []string
	Volumes []string
	// User is the value of --user. The default is whoever can write to the host's
	// folders among the Volumes, or else the image's own.
	User string
	// Port, if set, is published on a loopback port of the engine's choosing.
	Port                 int
	MemoryMiB, Processes int
	// Keep, if set, lets the container outlive us, to be found by this value.
	Keep string
	// Flags are further options of "create".
	Flags []string
}

func command(args ...string) (*exec.Cmd, error) {
	for _, name := range []string{"docker", "podman"} {
		if path, err := exec.LookPath(name); err == nil {
			cmd := exec.Command(path, args...)
			// Podman has no daemon of its own: each command leaves behind what runs the container.
			cmd.Env = append(child.Env("DOCKER_*", "CONTAINER_*", "CONTAINERS_*"), child.SpareDaemons)
			return cmd, nil
		}
	}
	return nil, errors.New("neither docker nor podman is installed; install one, or use a command or URL instead")
}

func (e *Engine) run(ctx context.Context, timeout time.Duration, env []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd, err := command(args...)
	if err != nil {
		return "", err
	}
	var stdout bytes.Buffer
	stderr := child.Output{Tail: 4000}
	cmd.Env = append(cmd.Env, env...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	process, err := e.Children.Start(cmd)
	if err == nil {
		err = process.Wait(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("the container engine did not finish %q: %w", args[0], err)
	}
	if process.ExitCode() != 0 {
		return "", fmt.Errorf("the container engine refused %q: %s", args[0], text.Line(text.Tail(stderr.String(), 500), 500))
	}
	if args[0] == "logs" {
		stdout.WriteString(stderr.String())
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Version asks the engine itself, so it fails if only the command is there.
func (e *Engine) Version(ctx context.Context) (string, error) {
	return e.run(ctx, commandTimeout, nil, "version", "--format", "{{.Server.Version}}")
}

// A Container is one that this run is using.
type Container struct {
	engine *Engine
	ID     string
}

// Create makes a container with no capabilities, pulling its image if need be.
func (e *Engine) Create(ctx context.Context, s Spec) (*Container, error) {
	if e.Creating != nil {
		e.Creating()
	}
	s, err := e.withUser(ctx, s)
	if err != nil {
		return nil, err
	}
	envFile, err := os.CreateTemp("", "parley-env")
	if err != nil {
		return nil, err
	}
	defer os.Remove(envFile.Name())
	args := []string{"create", "--interactive", "--label", installationLabel + "=" + e.Children.Installation, "--label", keepLabel + "=" + s.Keep,
		"--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--env-file", envFile.Name(),
		"--memory", strconv.Itoa(s.MemoryMiB) + "m", "--pids-limit", strconv.Itoa(s.Processes)}
	var multiline []string // which a file cannot hold, so the command inherits them
	for _, entry := range s.Env {
		if name, _, _ := strings.Cut(entry, "="); strings.Contains(entry, "\n") {
			args = append(args, "--env", name)
			multiline = append(multiline, entry)
		} else if _, err := fmt.Fprintln(envFile, entry); err != nil {
			return nil, errors.Join(err, envFile.Close())
		}
	}
	if err := envFile.Close(); err != nil {
		return nil, err
	}
	for _, volume := range s.Volumes {
		args = append(args, "--volume", volume)
	}
	if s.User != "" {
		args = append(args, "--user", s.User)
	}
	if s.Port != 0 {
		args = append(args, "--publish", "127.0.0.1::"+strconv.Itoa(s.Port))
	}
	if s.Keep == "" { // or Podman lets it run on for ten seconds when it is removed
		args = append(args, "--stop-timeout", "0")
	}
	if s.Entrypoint != "" {
		args = append(args, "--entrypoint", s.Entrypoint)
	}
	e.making.RLock()
	defer e.making.RUnlock()
	id, err := e.run(ctx, pullTimeout, multiline, slices.Concat(args, s.Flags, []string{"--", s.Image}, s.Args)...)
	if err != nil {
		return nil, fmt.Errorf("no container could be made of the image %s: %w", s.Image, err)
	}
	return e.use(id), nil
}

func (e *Engine) use(id string) *Container {
	e.inUse.Store(id, true)
	return &Container{e, id}
}

// A Listed is one of the installation's containers.
type Listed struct{ ID, State, Keep string }

// List returns the installation's containers.
func (e *Engine) List(ctx context.Context) (listed []Listed, err error) {
	ids, err := e.run(ctx, commandTimeout, nil, "ps", "--all", "--quiet", "--no-trunc", "--filter", "label="+installationLabel+"="+e.Children.Installation)
	for id := range strings.FieldsSeq(ids) {
		// One that cannot be inspected has just been removed.
		if row, err := e.run(ctx, commandTimeout, nil, "inspect", "--format", `{{.State.Status}} {{index .Config.Labels "`+keepLabel+`"}}`, id); err == nil {
			state, keep, _ := strings.Cut(row, " ")
			listed = append(listed, Listed{id, state, keep})
		}
	}
	return listed, err
}

// Adopt returns the container that was made with this Keep, or nil.
func (e *Engine) Adopt(ctx context.Context, keep string) (*Container, error) {
	e.making.RLock()
	defer e.making.RUnlock()
	listed, err := e.List(ctx)
	if i := slices.IndexFunc(listed, func(l Listed) bool { return l.Keep == keep }); i >= 0 {
		return e.use(listed[i].ID), nil
	}
	return nil, err
}

// Sweep removes the installation's containers that are neither in use nor to
// be kept, and returns how many others there are.
func (e *Engine) Sweep(ctx context.Context, keep func(string) bool) (left int, err error) {
	listed, err := e.List(ctx)
	// A container that was listed while it was being made is in use after this.
	e.making.Lock()
	listed = slices.DeleteFunc(listed, func(l Listed) bool {
		_, used := e.inUse.Load(l.ID)
		if used || l.Keep != "" && keep(l.Keep) {
			left++
			return true
		}
		return false
	})
	e.making.Unlock()
	for _, l := range listed {
		err = cmp.Or(err, (&Container{e, l.ID}).Remove())
	}
	return left, err
}

// Attached returns the command that starts the container and carries its stdio.
func (c *Container) Attached() (*exec.Cmd, error) {
	return command("start", "--attach", "--interactive", c.ID)
}

// Start starts the container, unless it is running, and returns the address of its published port.
func (c *Container) Start(ctx context.Context, port int) (string, error) {
	if _, err := c.engine.run(ctx, commandTimeout, nil, "start", c.ID); err != nil {
		return "", err
	}
	addresses, err := c.engine.run(ctx, commandTimeout, nil, "port", c.ID, strconv.Itoa(port)+"/tcp")
	first, _, _ := strings.Cut(addresses, "\n")
	if err == nil && first == "" {
		err = errors.New("it has stopped")
	}
	return first, err
}

// Running reports whether the container's process is alive.
func (c *Container) Running(ctx context.Context) bool {
	state, err := c.engine.run(ctx, commandTimeout, nil, "inspect", "--format", "{{.State.Running}}", c.ID)
	return err == nil && state == "true"
}

// Wait returns when the container has stopped or ctx has ended.
func (c *Container) Wait(ctx context.Context) {
	_, _ = c.engine.run(ctx, math.MaxInt64, nil, "wait", c.ID) // an engine that fails has lost the container too
}

// Logs returns the end of what the container printed.
func (c *Container) Logs() string {
	logs, _ := c.engine.run(context.Background(), commandTimeout, nil, "logs", "--tail", "30", c.ID) // they only add to an error
	return logs
}

// Release leaves the container to be adopted or swept.
func (c *Container) Release() { c.engine.inUse.Delete(c.ID) }

// Remove ends and deletes the container. If that fails, a later sweep tries again.
func (c *Container) Remove() error {
	defer c.Release()
	_, err := c.engine.run(context.Background(), commandTimeout, nil, "rm", "--force", "--volumes", c.ID)
	return err
}

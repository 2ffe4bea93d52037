package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/sandbox"
)

const (
	maxMessageBytes = 32 << 20
	// exitGrace is how long a server has to leave after its stdin closes, and again after SIGTERM.
	exitGrace = 500 * time.Millisecond
)

// exited is the exit code of a server that ended while it was starting.
type exited int

func (code exited) Error() string {
	return fmt.Sprintf("the server exited with code %d before it was ready", int(code))
}

// launch starts the server's process and speaks to it over stdio.
func (c *connection) launch(revision string) error {
	stdin, toServer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	fromServer, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, toServer.Close())
	}
	c.cleanUps = append(c.cleanUps, func() { // the session may have closed them
		_ = toServer.Close()
		_ = fromServer.Close()
	})
	process, err := c.startProcess(stdin, stdout)
	if err := errors.Join(err, stdout.Close()); err != nil {
		return err
	}
	stop := func() {
		_ = toServer.Close()
		process.Stop(exitGrace)
	}
	messages := rewriting(fromServer, bufio.ScanLines, messageFilter(&c.stderr))
	// Closing a session waits for its calls, so the process must go first.
	unhook := context.AfterFunc(c.ctx, stop)
	err = c.start(&mcp.IOTransport{Reader: messages, Writer: toServer, MaxLineLength: maxMessageBytes}, revision)
	c.cleanUps = append(c.cleanUps, func() {
		unhook()
		stop()
	})
	if err != nil && c.ctx.Err() == nil && messages.ended.Load() {
		stop()
		if process.ExitCode() != 0 || !errors.As(err, new(*jsonrpc.Error)) {
			return exited(process.ExitCode())
		}
	}
	return err
}

func (c *connection) startProcess(stdin, stdout *os.File) (*child.Process, error) {
	s := c.settings
	o := c.manager.options
	env, err := c.environment()
	if err != nil {
		return nil, err
	}
	args := commandLine(s)
	var cmd *exec.Cmd
	switch {
	case s.Image != "":
		box, err := o.Engine.Create(c.ctx, c.containerSpec(env))
		if err != nil {
			return nil, err
		}
		c.cleanUps = append(c.cleanUps, func() { c.remove(box) })
		cmd, err = box.Attached()
		if err != nil {
			return nil, err
		}
	case s.Sandbox || c.conversation != "":
		return c.startConfined(sandbox.Command{Args: args, Env: env, Network: true, Stdin: stdin, Stdout: stdout, Stderr: &c.stderr})
	default:
		cmd = exec.Command(onPath(expandHome(args[0]), s.Env["PATH"]), args[1:]...)
		cmd.Env = append(child.Env(), env...)
		cmd.Dir = c.path(s.Cwd)
	}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = &c.stderr
	process, err := o.Children.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		err = notInstalled(args[0])
	}
	return process, err
}

func commandLine(s config.MCPServer) []string {
	_, err := exec.LookPath(s.Command)
	if err != nil && len(s.Args) == 0 && s.Command != "" { // a whole command line in one string
		return strings.Fields(s.Command)
	}
	return append([]string{s.Command}, s.Args...)
}

// findCommand checks, without starting it, that a server which runs outside any container is installed.
func findCommand(s config.MCPServer) error {
	if s.Image != "" || s.Sandbox {
		return nil
	}
	command := commandLine(s)[0]
	_, err := exec.LookPath(onPath(expandHome(command), s.Env["PATH"]))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) && filepath.IsAbs(command) {
		return notInstalled(command)
	}
	return nil
}

func notInstalled(command string) error {
	return fmt.Errorf("the command %q is not installed, or not on Parley's PATH", command)
}

func (c *connection) startConfined(command sandbox.Command) (_ *child.Process, err error) {
	box := c.manager.options.Sandbox()
	if box.Mode() == sandbox.None {
		return nil, errors.New("this server must run in a sandbox, and there is none; install bubblewrap, or set the sandbox mode to docker in tools.json")
	}
	command.Workspace, err = c.manager.options.Workspaces.Path(c.workspace())
	if err != nil {
		return nil, err
	}
	process, cleanUp, err := box.Start(c.ctx, command)
	if err == nil {
		c.cleanUps = append(c.cleanUps, cleanUp)
	}
	return process, err
}

// onPath looks for a command on the entry's own PATH first, as other programs do.
func onPath(command, path string) string {
	for _, folder := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(folder, command)); err == nil && filepath.IsAbs(found) && filepath.Base(command) == command {
			return found
		}
	}
	return command
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// path resolves a path of the entry against the config folder.
func (s *server) path(name string) string {
	name = expandHome(name)
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.manager.options.ConfigDir, name)
}

func (c *connection) environment() (env []string, err error) {
	variables := map[string]string{}
	if c.settings.EnvFile != "" {
		content, err := os.ReadFile(c.path(c.settings.EnvFile))
		if err != nil {
			return nil, fmt.Errorf(`"envFile" cannot be read: %w`, err)
		}
		for line := range strings.Lines(string(text.Decode(content))) {
			name, value, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
			name = strings.TrimSpace(name)
			if ok && !strings.HasPrefix(name, "#") {
				variables[name] = strings.Trim(strings.TrimSpace(value), `"'`)
				if secret.IsName(name) {
					c.manager.options.Redactor.Add(variables[name])
				}
			}
		}
		c.private.Add(privateValues(slices.Collect(maps.Values(variables)))...)
	}
	maps.Copy(variables, c.settings.Env)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env, nil
}

// messageFilter passes on only the lines that are JSON-RPC. Servers print
// banners and logs on stdout, and one such line would end the session.
func messageFilter(noise io.Writer) func(line []byte) []byte {
	return func(line []byte) (message []byte) {
		if start := bytes.IndexByte(line, '{'); start >= 0 && isMessage(line[start:]) {
			message = append(shield(bytes.Clone(bytes.TrimSpace(line[start:]))), '\n')
			line = line[:start]
		}
		if len(bytes.TrimSpace(line)) > 0 {
			fmt.Fprintf(noise, "%s\n", line)
		}
		return message
	}
}

func isMessage(data []byte) bool {
	_, err := jsonrpc.DecodeMessage(data)
	return err == nil && json.Valid(data) // the decoder lets text follow
}

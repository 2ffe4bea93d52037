// Package config reads, watches and edits the operator's four config files. It touches only files and the
// environment that it is given: no store, and no network.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"github.com/parley/parley/data"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
)

// The files of the config folder.
const (
	ConnectorsFile = "connectors.json"
	AgentFile      = "agent.json"
	ToolsFile      = "tools.json"
	MCPFile        = "mcp.json"
)

// Files lists them.
var Files = []string{ConnectorsFile, AgentFile, ToolsFile, MCPFile}

// A Config is what the files say, with defaults and the environment applied.
// Values are replaced whole, never changed in place.
type Config struct {
	Connectors Connectors
	Agent      Agent
	Tools      Tools
	MCP        MCP
	// misplaced holds what the decoder found, by file.
	misplaced map[string][]string
}

// With returns the config with one file's content replaced, and the secrets
// that content holds. Nil content stands for a missing file.
func (c Config) With(path string, content []byte, env Env) (_ Config, secrets []string, err error) {
	if content == nil {
		content = []byte("{}")
	}
	d := &decoder{file: path, env: env}
	switch filepath.Base(path) {
	case ConnectorsFile:
		c.Connectors = Connectors{}
		err = decode(d, content, &c.Connectors)
	case AgentFile:
		c.Agent = Agent{}
		err = decode(d, content, &c.Agent)
	case ToolsFile:
		c.Tools = Tools{}
		err = decode(d, content, &c.Tools)
	case MCPFile:
		c.MCP, err = decodeMCP(d, content)
	}
	misplaced := map[string][]string{}
	maps.Copy(misplaced, c.misplaced)
	misplaced[filepath.Base(path)] = d.misplaced
	maps.DeleteFunc(misplaced, func(_ string, found []string) bool { return found == nil })
	c.misplaced = misplaced
	for _, name := range secretVariables {
		d.secrets = append(d.secrets, env.get(name))
	}
	for _, p := range Platforms {
		for _, name := range p.secretVariables {
			d.secrets = append(d.secrets, env.get(name))
		}
	}
	return c, d.secrets, err
}

// secretVariables are those that Parley reads without being told to.
var secretVariables = []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "BRAVE_API_KEY", "TAVILY_API_KEY", "PARLEY_SECRET_KEY"}

// Read returns a config file's content, or nil if there is no such file.
func Read(path string, env Env) ([]byte, error) {
	limit, _ := strconv.Atoi(env.get("PARLEY_MAX_CONFIG_BYTES")) // unset or bad means the default
	limit = cmp.Or(max(limit, 0), 4<<20)
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is over the config file limit of %s (PARLEY_MAX_CONFIG_BYTES)", path, text.Size(limit))
	}
	return content, err
}

// WriteDefaults creates the commented default of each file that is missing,
// and returns their names.
func WriteDefaults(dir string) (created []string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for _, name := range Files {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		content, err := data.Defaults.ReadFile("defaults/" + name)
		if err != nil {
			return created, err
		}
		if err := replaceFile(path, content); err != nil {
			return created, err
		}
		created = append(created, name)
	}
	return created, nil
}

// replaceFile writes a whole file atomically, through any symlink.
func replaceFile(path string, content []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".parley-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return durable.Rename(f.Name(), path)
}

func checkURL(key, value string) error {
	u, err := url.Parse(value)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("%q must be a URL that starts with http:// or https://", key)
	}
	return nil
}

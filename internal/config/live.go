package config

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/parley/parley/internal/base/secret"
)

// LiveOptions are a [Live]'s parts.
type LiveOptions struct {
	// Dir is the config folder.
	Dir      string
	Env      Env
	Redactor *secret.Redactor
	Logger   *slog.Logger
	// Reloading is called at the start of each reload, and Apply at the end of one
	// that changed something. They may call [Live.Load], but nothing that waits for a reload.
	Reloading func()
	Apply     func(changed ...string)
	// Reloaded, if set, is called at the end of each reload, since a problem may be new too.
	Reloaded func()
}

// Live is the config in force. It follows the files, and keeps the last good
// content of one that is broken. It is safe for concurrent use.
type Live struct {
	options LiveOptions
	current atomic.Pointer[Config]

	// editing orders our own changes to the files.
	editing sync.Mutex
	// reloading guards files, and orders the applying of config.
	reloading sync.Mutex
	files     map[string]*liveFile
}

// Load returns the config in force, which must not be changed.
func (l *Live) Load() *Config { return l.current.Load() }

// Dir returns the config folder.
func (l *Live) Dir() string { return l.options.Dir }

// Path returns where one of the [Files] is.
func (l *Live) Path(name string) string { return filepath.Join(l.options.Dir, name) }

// Document opens one of the [Files] as it is on disk.
func (l *Live) Document(name string) (*Document, error) {
	return OpenDocument(l.Path(name), l.options.Env)
}

// Hold runs do while no reload is under way.
func (l *Live) Hold(do func()) {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	do()
}

// A liveFile is what was last read of one file.
type liveFile struct {
	content []byte
	// problem says why that content is not in force.
	problem string
}

// Open reads the files at the start. Running without the operator's
// rules would be unsafe, so only a broken mcp.json is survived.
func Open(o LiveOptions) (*Live, error) {
	l := &Live{options: o, files: map[string]*liveFile{}}
	l.current.Store(&Config{})
	for _, name := range Files {
		l.files[name] = &liveFile{}
		content, err := Read(l.Path(name), l.options.Env)
		if err == nil {
			err = l.take(name, content)
		}
		if err != nil && name != MCPFile {
			return nil, err
		}
		l.report(name, err)
	}
	return l, nil
}

// take makes a file's content the config, if it is valid.
func (l *Live) take(name string, content []byte) error {
	l.files[name].content = content
	next, secrets, err := l.current.Load().With(l.Path(name), content, l.options.Env)
	if err != nil {
		l.options.Redactor.Add(secrets...)
		return err
	}
	l.options.Redactor.Pin(name, secrets...)
	l.current.Store(&next)
	return nil
}

func (l *Live) report(name string, err error) {
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != l.files[name].problem {
		l.options.Logger.Error("a config file was not applied, and the last good settings stay: " + problem)
	}
	l.files[name].problem = problem
}

// Reload applies the files that have changed. One that is broken or gone changes nothing.
func (l *Live) Reload() {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	l.options.Reloading()
	var changed []string
	for _, name := range Files {
		last := l.files[name]
		content, err := Read(l.Path(name), l.options.Env)
		switch {
		case err != nil:
			last.content = nil
		case bytes.Equal(content, last.content) && (content == nil) == (last.content == nil):
			continue
		case content == nil:
			last.content = nil
			err = errors.New(l.Path(name) + " is gone; write {} in it for the defaults")
		default:
			err = l.take(name, content)
			if err == nil {
				changed = append(changed, name)
			}
		}
		l.report(name, err)
	}
	if len(changed) > 0 {
		l.options.Apply(changed...)
	}
	for _, name := range changed {
		l.options.Logger.Info("config applied", "file", name)
	}
	if l.options.Reloaded != nil {
		l.options.Reloaded()
	}
}

// Problems lists what keeps a file from being in force, or a bot from answering.
func (l *Live) Problems() (problems []string) {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	for _, name := range Files {
		if problem := l.files[name].problem; problem != "" {
			problems = append(problems, l.options.Redactor.Redact(problem))
		}
	}
	return append(problems, l.Load().MissingAssistants()...)
}

// Edit changes a config file and applies it. A version, if given, is the one
// that the change was made for.
func (l *Live) Edit(file, version string, change func(*Document) error) error {
	l.editing.Lock()
	defer l.editing.Unlock()
	doc, err := l.Document(file)
	if err != nil {
		return err
	}
	if version != "" && version != doc.Version {
		return ErrChanged
	}
	if err := change(doc); err != nil {
		return err
	}
	defer l.Reload()
	return doc.Save()
}

// Problem says why one file is not in force, if it is not.
func (l *Live) Problem(name string) string {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	return l.options.Redactor.Redact(l.files[name].problem)
}

// Try reads a file's would-be content by itself, ${VAR} and all, and puts nothing in force.
func (l *Live) Try(name string, content []byte) (Config, error) {
	c, secrets, err := Config{}.With(name, content, l.options.Env)
	l.options.Redactor.Add(secrets...)
	if placed, ok := errors.AsType[*Error](err); ok {
		err = errors.New(placed.Problem)
	}
	return c, err
}

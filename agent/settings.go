package agent

import (
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// assistantFor refuses if the message or its bot names an assistant that is
// gone, since another might have tools that were withheld on purpose. A
// conversation's choice holds only for those entitled to it. Any other is
// returned even so, since commands need no entitlement: see checkAssistant.
func (s *Settings) assistantFor(m Message, state sessions.State) (string, config.Assistant, error) {
	for _, name := range []string{m.Assistant, m.Caller.Assistant} {
		if _, ok := s.Assistants[name]; !ok && name != "" {
			return "", config.Assistant{}, refusal(m.Caller, words.AssistantGone, text.Code(name))
		}
	}
	if !entitled(m.Caller, s.Assistants[state.Assistant].Entitlement) {
		state.Assistant = ""
	}
	for _, name := range []string{m.Assistant, state.Assistant, m.Caller.Assistant} {
		if assistant, ok := s.Assistants[name]; ok {
			return name, assistant, nil
		}
	}
	return config.DefaultAssistant, s.Assistants[config.DefaultAssistant], nil
}

// modelsFor lists a conversation's own choice first, and then its assistant's models, as far as the caller may use them.
func (s *Settings) modelsFor(c toolcenter.Caller, assistant config.Assistant, state sessions.State) (models []prompt.Model) {
	if chosen, ok := s.Models[state.Model]; ok && entitled(c, chosen.Entitlement) {
		models = append(models, prompt.Model{Name: state.Model, Settings: chosen})
	}
	for _, name := range assistant.Models {
		if len(models) == 0 || name != models[0].Name {
			models = append(models, prompt.Model{Name: name, Settings: s.Models[name]})
		}
	}
	return s.usable(c, models)
}

// promptFiles holds the text of the assistants' prompt files. The config bounds their number.
type promptFiles struct{ byPath sync.Map }

type promptFile struct {
	size     int64
	modified time.Time
	text     string
}

// read returns the files' texts as they are now. It reads only those that have changed.
func (f *promptFiles) read(paths []string, logger *slog.Logger) (texts []string) {
	for _, path := range paths {
		content, err := f.readOne(path)
		if err != nil {
			logger.Warn("a prompt file could not be read", "err", err)
		}
		texts = append(texts, content)
	}
	return texts
}

func (f *promptFiles) readOne(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	stored, _ := f.byPath.Load(path)
	// A file's clock is coarse, so one that is this fresh may have changed again unseen.
	settled := time.Since(info.ModTime()) > 2*time.Second
	if known, ok := stored.(promptFile); ok && known.size == info.Size() && known.modified.Equal(info.ModTime()) {
		return known.text, nil
	}
	data, err := os.ReadFile(path)
	content := strings.TrimSpace(strings.ReplaceAll(string(text.Decode(data)), "\r\n", "\n"))
	if err == nil && settled {
		f.byPath.Store(path, promptFile{info.Size(), info.ModTime(), content})
	}
	return content, err
}

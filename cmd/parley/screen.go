package main

import (
	"fmt"
	"strings"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
)

// A screen prints a turn: the answer on stdout, and all else on stderr.
type screen struct {
	printed  string
	midLine  bool
	question *agent.Question
	failed   bool
}

func (s *screen) show(e agent.Event) {
	switch e.Kind {
	case agent.EventText:
		s.write(e.Text, false)
	case agent.EventDone:
		s.failed = e.Failed
		if e.Failed {
			s.remark(strings.TrimSpace(strings.TrimPrefix(e.Text, s.printed)))
		} else {
			s.write(e.Text, true)
		}
	case agent.EventToolStarted:
		s.remark("· " + e.Tool + " " + text.Line(string(e.Input), 100))
	case agent.EventToolEnded:
		s.question = nil
	case agent.EventToolProgress, agent.EventNotice:
		s.remark("· " + e.Text)
	case agent.EventFile:
		s.remark("File: " + e.Text)
	case agent.EventQuestion:
		s.question = e.Question
		if e.Question.Input == nil {
			s.remark(e.Question.Markdown(""))
		} else {
			s.remark(fmt.Sprintf("Run %s with %s? [y/N]", e.Question.Tool, e.Question.Arguments()))
		}
	}
}

// write prints what is new of the answer. When a retry starts the text again,
// what is on the screen already is not printed twice.
func (s *screen) write(soFar string, final bool) {
	more, continues := strings.CutPrefix(soFar, s.printed)
	if !continues {
		if strings.HasPrefix(s.printed, soFar) && (!final || strings.TrimSpace(s.printed) == soFar) {
			return
		}
		same := 0
		for same < min(len(soFar), len(s.printed)) && soFar[same] == s.printed[same] {
			same++
		}
		s.endLine()
		more = soFar[strings.LastIndexByte(soFar[:same], '\n')+1:]
	}
	s.printed = soFar
	if more != "" {
		fmt.Fprint(stdout, harmless(more))
		s.midLine = !strings.HasSuffix(more, "\n")
	}
}

func (s *screen) endLine() {
	if s.midLine {
		fmt.Fprintln(stdout)
	}
	s.midLine = false
}

func (s *screen) remark(line string) {
	s.endLine()
	hint("%s", harmless(line))
}

// reply turns a line typed during a turn into the message to send, if any.
func (s *screen) reply(line string, open bool) string {
	q := s.question
	switch yes := strings.EqualFold(line, "y") || strings.EqualFold(line, "yes"); {
	case strings.HasPrefix(line, "/stop"), strings.HasPrefix(line, "/status"), q != nil && strings.Contains(line, q.ID):
		return line
	case q == nil:
		if line != "" {
			s.remark("Still answering, so that was not sent. /stop ends the answer.")
		}
		return ""
	case q.Input == nil && open:
		s.question = nil
		return "/answer " + q.ID + " " + line
	case yes:
		s.question = nil
		return "/approve " + q.ID
	}
	s.question = nil
	return "/deny " + q.ID
}

package schedule

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

const (
	askTimeout    = 10 * time.Second
	askAgainAfter = 15 * time.Second
	// othersListed bounds what an owner is shown in a chat.
	othersListed = 30
)

// vet returns a job's maker as they are now, and what to tell them if the job
// may not run. An error means that this cannot be known yet.
func (s *Scheduler) vet(ctx context.Context, j Job) (who toolcenter.Caller, objection string, err error) {
	who, err = s.options.Host.Resolve(ctx, j.Caller)
	if err != nil {
		return who, "", err
	}
	if !s.options.Host.MayUse(who, toolName) {
		return who, words.JobForbidden.In(who.Language, text.Code(j.Text)), nil
	}
	if !who.Group || s.options.Roster == nil {
		return who, "", nil
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	present, unknown := s.options.Roster.InChat(asking, who)
	switch {
	case unknown == nil && present:
		return who, "", nil
	case unknown == nil:
		return who, words.JobLeftChat.In(who.Language, text.Code(j.Text)), nil
	}
	// Without an answer, only those who owe nothing to the group go on.
	outside := who
	outside.Chat = ""
	outside.FormerChat = ""
	outside.Scheduled = true
	outside, err = s.options.Host.Resolve(ctx, outside)
	switch {
	case err != nil || outside.Role == who.Role:
		return who, "", err
	case errors.Is(unknown, ErrRefused):
		return who, config.Hint(who.Bot, words.JobUnverified).In(who.Language, text.Code(j.Text), text.Tail(unknown.Error(), 300), j.ID), nil
	}
	return who, "", unknown
}

// hiddenFrom reports whether the caller is in a group, and the job was made elsewhere.
func (j Job) hiddenFrom(c toolcenter.Caller) bool {
	platform := config.PlatformOf(c.Channel)
	return c.Group && platform.Home(j.Caller.Conversation, j.Caller.Topic) != platform.Home(c.Conversation, c.Topic)
}

// others lists the jobs of other people that a caller oversees. Only owners
// do, and a group hears only of its own.
func (s *Scheduler) others(ctx context.Context, c toolcenter.Caller) ([]Job, error) {
	if c.Role != toolcenter.Owner {
		return nil, nil
	}
	jobs, err := s.Jobs(ctx, "")
	return slices.DeleteFunc(jobs, func(j Job) bool {
		return j.Caller.Person == c.Person || j.hiddenFrom(c)
	}), err
}

func describeOthers(jobs []Job, language string) string {
	lines := []string{words.OthersJobs.In(language), ""}
	for _, j := range jobs[:min(len(jobs), othersListed)] {
		j.Text = text.Line(j.Text, 120)
		maker := strings.TrimSpace(j.Caller.Name + " (" + j.Caller.Identity + ")")
		lines = append(lines, "- "+words.OthersJob.In(language, j.describe(language), text.Code(maker), text.Code(j.Caller.Conversation)))
	}
	if len(jobs) > othersListed {
		lines = append(lines, "", words.MoreJobs.In(language, len(jobs)-othersListed))
	}
	return strings.Join(lines, "\n")
}

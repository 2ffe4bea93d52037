package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
)

// A setup holds what the flags gave, and asks for the rest if they gave nothing.
type setup struct {
	prompter
	client *control.Client
	model  admin.ModelChoice
	bots   []*botForm
}

func (c *cli) setupCommand() *cobra.Command {
	var s setup
	cmd := c.changing("setup", "Connect a model and a bot, checking each", func(ctx context.Context, client *control.Client, _ []string) error {
		s.prompter = prompter{ctx, bufio.NewReader(os.Stdin)}
		s.client = client
		status, err := admin.GetStatus.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		if s.model == (admin.ModelChoice{}) && !slices.ContainsFunc(s.bots, (*botForm).wanted) {
			err = s.interview(status)
		} else {
			err = s.fromFlags()
		}
		if err == nil && !status.Serving {
			hint("\nDone. Start Parley with: parley")
		}
		return err
	})
	flags := cmd.Flags()
	flags.StringVar(&s.model.Provider, "provider", "", "one of "+strings.Join(providers(), ", "))
	flags.StringVar(&s.model.APIKey, "api-key", "", "the provider's key, or '${NAME}' to keep it in the environment")
	flags.StringVar(&s.model.Model, "model", "", "the model's name")
	flags.StringVar(&s.model.BaseURL, "base-url", "", "the provider's address, if it is not the usual one")
	s.bots = botForms(cmd)
	return cmd
}

// providers lists the Claude backend first if its command is installed, and else last.
func providers() []string {
	common := []string{config.Anthropic, config.OpenAIResponses, config.OpenAI}
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(config.Presets)), func(name string) bool { return name == config.AgentSDK || slices.Contains(common, name) })
	if _, err := exec.LookPath("claude"); err == nil {
		return slices.Concat([]string{config.AgentSDK}, common, rest)
	}
	return slices.Concat(common, rest, []string{config.AgentSDK})
}

func (s *setup) fromFlags() (err error) {
	if s.model != (admin.ModelChoice{}) {
		s.model.Provider = cmp.Or(s.model.Provider, config.OpenAI)
		err = s.saveModel()
	}
	for _, form := range s.bots {
		if err == nil && form.wanted() {
			err = s.saveBot(form)
		}
	}
	return err
}

func (s *setup) interview(status admin.Status) error {
	change := "y"
	var err error
	if !status.Offline {
		change, err = s.read("The model is "+status.Model+". Change it? [y/N]", false)
	}
	if err == nil && strings.HasPrefix(strings.ToLower(change), "y") {
		err = s.retry(s.askModel)
	}
	if err != nil {
		return err
	}
	return s.retry(s.askBot)
}

func (s *setup) askModel() (err error) {
	hint("\nWhich provider? (agent-sdk is your claude command; openai-responses is OpenAI itself; openai is any compatible service.)")
	s.model = admin.ModelChoice{}
	s.model.Provider, err = s.choose("Provider", providers())
	if err != nil {
		return err
	}
	s.model.BaseURL, err = s.askBaseURL()
	if err != nil {
		return err
	}
	s.model.APIKey, err = s.read("API key (not shown; leave it empty if none is needed)", true)
	if err != nil {
		return err
	}
	hint("Checking...")
	names, err := admin.ListModels.Call(s.ctx, s.client, s.model)
	if err == nil && len(names) == 0 {
		s.model.Model, err = s.read("Model", false)
	} else if err == nil {
		s.model.Model, err = s.choose("Model", names)
	}
	if err != nil {
		return err
	}
	return s.saveModel()
}

// askBaseURL offers the saved address, so that Enter does not send one service's key to another.
func (s *setup) askBaseURL() (string, error) {
	usual := config.Presets[s.model.Provider].BaseURL
	saved, err := admin.SavedBaseURL.Call(s.ctx, s.client, s.model.Provider)
	if varies := s.model.Provider == config.OpenAI || strings.HasPrefix(usual, "http://"); err != nil || saved == "" && !varies {
		return "", err
	}
	typed, err := s.read("Base URL ["+cmp.Or(saved, usual)+"]", false)
	return cmp.Or(typed, saved), err
}

func (s *setup) saveModel() error {
	hint("Asking the model for one word...")
	_, err := admin.SetModel.Call(s.ctx, s.client, s.model)
	if err == nil {
		fmt.Println("The model answers, and is saved.")
	}
	return err
}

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
	client   *control.Client
	model    admin.ModelChoice
	telegram admin.TelegramChoice
	feishu   admin.FeishuChoice
	byQR     bool
}

func (c *cli) setupCommand() *cobra.Command {
	var s setup
	cmd := c.changing("setup", "Connect a model and a bot, checking each", func(ctx context.Context, client *control.Client, _ []string) error {
		s.prompter, s.client = prompter{ctx, bufio.NewReader(os.Stdin)}, client
		status, err := admin.GetStatus.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		if s.model == (admin.ModelChoice{}) && s.telegram.BotToken+s.feishu.AppID == "" && !s.byQR {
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
	flags.StringVar(&s.telegram.BotToken, "telegram-token", "", "the bot token from @BotFather")
	flags.StringVar(&s.telegram.APIURL, "telegram-api-url", "", "a Bot API server of your own")
	flags.StringVar(&s.telegram.Proxy, "telegram-proxy", "", "a proxy for Telegram")
	flags.StringVar(&s.feishu.AppID, "feishu-app-id", "", "an existing app's id")
	flags.StringVar(&s.feishu.AppSecret, "feishu-app-secret", "", "its secret")
	flags.StringVar(&s.feishu.Domain, "feishu-domain", "", "feishu, lark or a base URL")
	flags.BoolVar(&s.byQR, "feishu-qr", false, "create a Feishu or Lark app by QR code")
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
	if err == nil && s.telegram.BotToken != "" {
		err = s.saveTelegram()
	}
	if err == nil && (s.feishu.AppID != "" || s.byQR) {
		err = s.saveFeishu()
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
	if s.model.Provider, err = s.choose("Provider", providers()); err != nil {
		return err
	}
	if s.model.BaseURL, err = s.askBaseURL(); err != nil {
		return err
	}
	if s.model.APIKey, err = s.read("API key (not shown; leave it empty if none is needed)", true); err != nil {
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

func (s *setup) askBot() error {
	options := []string{"Telegram", "Feishu or Lark: create an app by QR code", "Feishu or Lark: use an app that I have", "Leave the bots as they are"}
	hint("\nWhere do you want to chat?")
	choice, err := s.choose("Chat", options)
	switch s.byQR = choice == options[1]; {
	case err != nil:
		return err
	case strings.EqualFold(choice, options[0]):
		hint("Send /newbot to https://t.me/BotFather, and paste the token that it gives you.")
		if s.telegram.BotToken, err = s.read("Bot token (not shown)", true); err != nil {
			return err
		}
		return s.saveTelegram()
	case choice == options[2]:
		var errs [3]error
		s.feishu.Domain, errs[0] = s.choose("Brand", []string{"feishu", "lark"})
		s.feishu.AppID, errs[1] = s.read("App ID", false)
		s.feishu.AppSecret, errs[2] = s.read("App secret (not shown)", true)
		if err := cmp.Or(errs[:]...); err != nil {
			return err
		}
		return s.saveFeishu()
	case s.byQR:
		return s.saveFeishu()
	case choice != options[3]:
		return fmt.Errorf("%q is not one of the numbers", choice)
	}
	return nil
}

const joinAsOwner = "There is an owner already. If this bot answers you with a pairing code, run: parley pair approve CODE --role owner"

func (s *setup) saveTelegram() error {
	hint("Checking the token...")
	bot, err := admin.SetTelegram.Call(s.ctx, s.client, s.telegram)
	if err != nil {
		return err
	}
	if fmt.Printf("The bot @%s is saved.\n", bot.Name); bot.OwnerCode != "" {
		fmt.Printf("Open this link and press Start to become its owner: https://t.me/%s?start=%s\n", bot.Name, bot.OwnerCode)
	} else {
		hint(joinAsOwner)
	}
	return nil
}

func (s *setup) saveFeishu() error {
	if s.byQR {
		if err := s.createFeishuApp(); err != nil {
			return fmt.Errorf("no app was created: %w", err)
		}
	}
	bot, err := admin.SetFeishu.Call(s.ctx, s.client, s.feishu)
	if err != nil {
		return err
	}
	if fmt.Printf("The app %s is saved.\n", bot.Name); bot.OwnerCode != "" {
		fmt.Println("To become its owner, send it this code in a private chat:", bot.OwnerCode)
	} else if !s.byQR {
		hint(joinAsOwner)
	}
	return nil
}

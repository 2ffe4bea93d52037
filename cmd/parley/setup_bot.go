package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/admin"
)

// A botForm is what has been given for one platform's bot.
type botForm struct {
	platforms.Row
	values map[string]*string // by the fields' keys
	// byQR means that the bot is to be created, which only one platform allows.
	byQR bool
}

// botForms gives the command each platform's flags.
func botForms(cmd *cobra.Command) (forms []*botForm) {
	for _, row := range platforms.Table {
		form := &botForm{Row: row, values: map[string]*string{}}
		for _, field := range row.Setup.Fields {
			form.values[field.Key] = cmd.Flags().String(field.Flag, "", field.Help)
		}
		if form.offersQR() {
			cmd.Flags().BoolVar(&form.byQR, qrFlag, false, qrHelp)
		}
		forms = append(forms, form)
	}
	return forms
}

// wanted reports whether the flags ask for this bot.
func (f *botForm) wanted() bool {
	return f.byQR || slices.ContainsFunc(f.Setup.Fields, func(field platforms.Field) bool { return field.Leading && *f.values[field.Key] != "" })
}

func (s *setup) askBot() error {
	const leave = "Leave the bots as they are"
	const leaveIndex = 3 // scripts answer by number, so a new platform comes after it
	var options []string
	for _, form := range s.bots {
		if form.offersQR() {
			options = append(options, qrMenu)
		}
		options = append(options, form.Setup.Menu)
	}
	hint("\nWhere do you want to chat?")
	choice, err := s.choose("Chat", slices.Insert(options, leaveIndex, leave))
	if err != nil || choice == leave {
		return err
	}
	for _, form := range s.bots {
		form.byQR = form.offersQR() && choice == qrMenu
		if form.byQR {
			return s.saveBot(form)
		}
		if strings.EqualFold(choice, form.Setup.Menu) {
			return s.askFields(form)
		}
	}
	return fmt.Errorf("%q is not one of the numbers", choice)
}

func (s *setup) askFields(form *botForm) (err error) {
	if form.Setup.Intro != "" {
		hint("%s", form.Setup.Intro)
	}
	for _, field := range form.Setup.Fields {
		switch {
		case len(field.Choices) > 0:
			*form.values[field.Key], err = s.choose(field.Question, field.Choices)
		case field.Question != "":
			*form.values[field.Key], err = s.read(field.Question, field.Secret)
		}
		if err != nil {
			return err
		}
	}
	return s.saveBot(form)
}

func (s *setup) saveBot(form *botForm) error {
	choice := admin.BotChoice{Platform: form.Name, Values: map[string]string{}}
	for key, value := range form.values {
		choice.Values[key] = *value
	}
	if form.byQR {
		if err := s.createFeishuApp(&choice); err != nil {
			return fmt.Errorf("no %s was created: %w", form.Setup.Noun, err)
		}
	}
	if form.Setup.Checking != "" {
		hint("%s", form.Setup.Checking)
	}
	bot, err := admin.SetBot.Call(s.ctx, s.client, choice)
	if err != nil {
		return err
	}
	fmt.Printf("The %s %s is saved.\n", form.Setup.Noun, bot.Name)
	if bot.OwnerCode != "" {
		fmt.Println(form.Setup.Claim(bot.Name, bot.OwnerCode))
	} else if !form.byQR {
		hint("There is an owner already. If this bot answers you with a pairing code, run: parley pair approve CODE --role owner")
	}
	return nil
}

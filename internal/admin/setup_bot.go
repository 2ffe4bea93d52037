package admin

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// A BotChoice is a bot's entry as it is written to connectors.json.
type BotChoice struct {
	Platform string
	// Values are by the keys of the platform's fields.
	Values map[string]string
	// Owner is set for a bot that setup has just made. That one is saved unchecked,
	// since its secret is shown only once.
	Owner *string
}

// BotReady names a bot that was saved. OwnerCode is empty if there is an owner.
type BotReady struct{ Name, OwnerCode string }

// botPath leads to the first bot of a kind, which is the one that setup changes.
func botPath(doc *config.Document, kind string) []string {
	if doc.Get(kind, "0") != nil {
		return []string{kind, "0"}
	}
	return []string{kind}
}

func (s Setup) setBot(ctx context.Context, choice BotChoice) (ready BotReady, err error) {
	row, err := platforms.Named(choice.Platform)
	if err != nil {
		return ready, err
	}
	entry := s.botEntry(row, choice)
	bot, err := s.resolveBot(row.Name, json.RawMessage(text.JSON(entry)))
	if err != nil {
		return ready, err
	}
	ready.Name = strings.TrimPrefix(bot.Name(), row.Name+":")
	if choice.Owner == nil {
		report, err := s.Platforms.Check(ctx, bot)
		if err != nil {
			return ready, err
		}
		ready.Name = report.Name
	}
	if err := s.saveBot(row.Name, entry); err != nil {
		return ready, err
	}
	ready.OwnerCode, err = s.People.OwnerCode(ctx)
	return ready, err
}

// resolveBot reads an entry as the config would.
func (s Setup) resolveBot(platform string, entry json.RawMessage) (config.Bot, error) {
	row, err := platforms.Named(platform)
	if err != nil {
		return nil, err
	}
	c, err := s.try(config.ConnectorsFile, `{"`+row.Name+`": %s}`, entry)
	if err != nil {
		return nil, err
	}
	bots := row.Bots(c.Connectors)
	if len(bots) == 0 {
		return nil, errors.New(row.Setup.Empty)
	}
	if problem := bots[0].Shared().Problem; problem != "" {
		return nil, errors.New(problem)
	}
	return bots[0], nil
}

// botEntry returns the keys to write. An optional one that was not given keeps its saved value.
func (s Setup) botEntry(row platforms.Row, choice BotChoice) map[string]json.RawMessage {
	entry := map[string]json.RawMessage{}
	doc, unreadable := s.Config.Document(config.ConnectorsFile) // saving reports that
	for _, field := range row.Setup.Fields {
		value := choice.Values[field.Key]
		if value == "" && field.Optional && unreadable == nil {
			_ = json.Unmarshal(doc.Get(append(botPath(doc, row.Name), field.Key)...), &value) // there may be none
		}
		if value != "" || !field.Optional {
			entry[field.Key], _ = json.Marshal(value) // strings always encode
		}
	}
	if choice.Owner != nil {
		entry["owners"], _ = json.Marshal([]string{*choice.Owner})
	}
	return entry
}

// saveBot switches the bot on and sets the entry's keys. It leaves the bot's others alone.
func (s Setup) saveBot(kind string, entry map[string]json.RawMessage) error {
	entry["enabled"] = json.RawMessage("true")
	return s.Config.Edit(config.ConnectorsFile, "", func(doc *config.Document) error {
		for _, key := range slices.Sorted(maps.Keys(entry)) {
			if err := config.Set(doc, entry[key], append(botPath(doc, kind), key)...); err != nil {
				return err
			}
		}
		return nil
	})
}

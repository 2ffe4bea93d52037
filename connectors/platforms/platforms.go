// Package platforms is the table of chat platforms: how each is connected,
// checked and set up. Wiring, the doctor and setup know them only through it.
// The platforms' own packages make the calls; it stores only the count of Feishu's, and the warning.
package platforms

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// A Row is all that Parley knows of one platform.
type Row struct {
	config.Platform
	Setup Setup
	open  func(Options) driver
}

// Table has a row for each of [config.Platforms].
var Table = []Row{
	{config.TelegramPlatform, telegramSetup, openTelegram},
	{config.FeishuPlatform, feishuSetup, openFeishu},
	{config.SlackPlatform, slackSetup, openSlack},
	{config.DiscordPlatform, discordSetup, openDiscord},
}

// Named returns a platform's row.
func Named(name string) (Row, error) {
	i := slices.IndexFunc(Table, func(row Row) bool { return row.Name == name })
	if i < 0 {
		return Row{}, fmt.Errorf("the running Parley knows no platform %q; restart it", name)
	}
	return Table[i], nil
}

// Setup is how `parley setup` adds a bot.
type Setup struct {
	// Menu is the choice that leads here. Intro and Checking, if set, come before and after the questions.
	Menu, Intro, Checking string
	Fields                []Field
	// Empty is the error for a bot with no credentials, and Noun what the platform calls a bot.
	Empty, Noun string
	// Claim says how to become the owner of a bot, given its [Report.Name].
	Claim func(name, code string) string
}

// A Field is one key of a bot's entry in connectors.json.
type Field struct {
	Key, Flag, Help string
	// Question, if set, asks for it on a terminal, from among Choices if there are any.
	Question string
	Choices  []string
	Secret   bool
	// Leading means that its flag asks for a bot. Optional means that the saved value stays if none is given.
	Leading, Optional bool
}

// A Report is what a platform says about a bot's set-up.
type Report struct {
	Name     string
	Findings []Finding
}

// A Finding is something to mend. Fatal means that the bot cannot work until then.
type Finding struct {
	Fatal       bool
	Detail, Fix string
}

// Host lets a platform's tools reach a chat, the owners or a new turn.
type Host interface {
	TellPrivately(ctx context.Context, bot, user, remark, label, url string) error
	TellOwners(remark string)
	Continue(ctx context.Context, key string, c toolcenter.Caller, message string) error
	Zone(ctx context.Context, person string) *time.Location
	// ScheduledCallers lists those for whom a schedule will run a turn.
	ScheduledCallers(ctx context.Context) ([]toolcenter.Caller, error)
}

// Options are a [Set]'s parts.
type Options struct {
	Config     func() *config.Config
	Host       Host
	Store      *store.Store
	Tools      *toolcenter.Center
	Workspaces workspace.Dir
	Box        *secret.Box
	Redactor   *secret.Redactor
	Logger     *slog.Logger
}

// A driver is a platform's code. It is given only bots of its own section.
type driver struct {
	connect func(config.Bot) connectors.Platform
	// check sets its own deadline, and takes none of the bot's messages.
	check func(context.Context, config.Bot) (Report, error)

	// The rest is for a platform that brings tools, and may be left out.
	commands []agent.Command
	callback http.Handler
	// configure follows each change of connectors.json.
	configure func()
	// serve runs until its context ends.
	serve func(context.Context)
	close func()
}

// A Set is the platforms of one running Parley.
type Set struct{ drivers map[string]driver }

// Open prepares every platform, and calls none.
func Open(o Options) *Set {
	s := &Set{drivers: map[string]driver{}}
	for _, row := range Table {
		s.drivers[row.Name] = row.open(o)
	}
	return s
}

func (s *Set) driverOf(bot config.Bot) driver { return s.drivers[config.PlatformOf(bot.Name()).Name] }

// Connect returns a bot's connector, which has yet to call its platform.
func (s *Set) Connect(bot config.Bot) connectors.Platform { return s.driverOf(bot).connect(bot) }

// Check asks the platform about a bot.
func (s *Set) Check(ctx context.Context, bot config.Bot) (Report, error) {
	return s.driverOf(bot).check(ctx, bot)
}

// Commands returns the chat commands that platforms add.
func (s *Set) Commands() (commands []agent.Command) {
	for _, row := range Table {
		commands = append(commands, s.drivers[row.Name].commands...)
	}
	return commands
}

// Callback returns the page to which a platform sends people back from consenting, or nil.
func (s *Set) Callback(p config.Platform) http.Handler { return s.drivers[p.Name].callback }

// Configure follows a change of connectors.json.
func (s *Set) Configure() {
	for _, d := range s.drivers {
		if d.configure != nil {
			d.configure()
		}
	}
}

// Serve does the platforms' background work, and returns once ctx has ended it.
func (s *Set) Serve(ctx context.Context) {
	var work sync.WaitGroup
	for _, d := range s.drivers {
		if d.serve != nil {
			work.Go(func() { d.serve(ctx) })
		}
	}
	work.Wait()
}

// Close ends what the platforms' tools have started.
func (s *Set) Close() {
	for _, d := range s.drivers {
		if d.close != nil {
			d.close()
		}
	}
}

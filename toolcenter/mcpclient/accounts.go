package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/toolcenter"
)

var (
	errNeedsConsent = errors.New("the person's consent is needed")
	errNoCallback   = errors.New(`nobody can connect an account while the web port is off; the owner should switch on "web" in connectors.json, and give it a "publicUrl"`)
)

// An Account is one person's standing with a server that uses their own credentials.
type Account struct {
	Server, Description string
	// Login means that the person connects by OAuth, and Link is their open consent's, if any.
	Login bool
	Link  string
	// Values are the names that the server takes, and Missing those that are not set.
	Values, Missing []string
	Connected       bool
}

func (m *Manager) openGrants() {
	o := m.options
	m.grants = grants.New(grants.Options{GrantKind: "mcp-login", ConsentKind: "mcp-consent", Host: o.Host, Store: o.Store, Box: o.Box, Redactor: o.Redactor, Logger: o.Logger},
		grants.Flow[grant]{
			Exchange: m.exchange,
			Accept: func(_ context.Context, c grants.Consent, token *oauth2.Token) (grant, error) {
				return newGrant(c, token), nil
			},
			Lead: func(c grants.Consent, _ grant, r grants.Request) (string, error) {
				return words.AccountGiven.In(r.Caller.Language, c.Subject), nil
			},
		})
}

// Accounts lists the servers that a caller may connect to, or holds something for.
func (m *Manager) Accounts(ctx context.Context, c toolcenter.Caller) (list []Account, err error) {
	for _, s := range m.in("") {
		if !s.isPattern {
			continue
		}
		held, err := m.credentialsOf(ctx, s, c.Person)
		if err != nil {
			return nil, err
		}
		if !m.mayConnect(s, c) && held.login.Token == nil && len(held.missing) == len(held.values) {
			continue
		}
		account := Account{Server: s.name, Description: s.settings.Description, Login: s.takesLogin(),
			Values: config.PersonValues(s.settings), Missing: held.missing, Connected: held.ready}
		if account.Login {
			account.Link = m.grants.Open(ctx, grants.Key{Owner: c.Person, Name: s.settings.URL}).Link
		}
		list = append(list, account)
	}
	return list, nil
}

// consoleURL is where people reach the web port, or "" if it is off.
func (m *Manager) consoleURL() string {
	web := m.options.Config().Connectors.Web
	if !web.On() {
		return ""
	}
	return cmp.Or(web.PublicURL, web.URL())
}

// invite returns the link at which a person agrees, and records the request that waits for it.
func (m *Manager) invite(ctx context.Context, pattern *server, r grants.Request) (link string, err error) {
	console := m.consoleURL()
	if console == "" {
		return "", errNoCallback
	}
	key := grants.Key{Owner: r.Caller.Person, Name: pattern.settings.URL}
	c, err := m.grants.Ask(ctx, key, r, func(grants.Consent) (grants.Consent, error) {
		had, err := m.grants.Get(ctx, key)
		if err != nil {
			return grants.Consent{}, err
		}
		challenge, err := pattern.probe(ctx)
		if err != nil {
			return grants.Consent{}, err
		}
		return pattern.beginLogin(ctx, console+config.MCPCallbackPath, challenge, had)
	})
	if err != nil {
		return "", errors.New("the account cannot be connected just now: " + pattern.redact(err.Error()))
	}
	return c.Link, nil
}

// askFor ends a call, and its turn, by asking the person for what they lack. The
// link goes to their private chat. Without a bot, the conversation is their own, and gets it.
func (m *Manager) askFor(ctx context.Context, pattern *server, call toolcenter.Call, held credentials) (toolcenter.Result, error) {
	who := call.Caller
	if held.missing != nil {
		advice := m.valuesAdvice(who.Language, pattern.name, held.missing)
		return toolcenter.Result{Text: advice, IsError: true, EndTurn: advice}, nil
	}
	who.Task = "" // delegated work is over by then, so its conversation goes on
	link, err := m.invite(ctx, pattern, grants.Request{Caller: who, Text: call.Request, NoTurn: who.Direct})
	if err != nil {
		return toolcenter.Result{}, err
	}
	invitation := words.AccountLink.In(who.Language, text.Code(pattern.name), link)
	result := toolcenter.Result{Text: "The user must connect their own account first. They have been asked, and will say when they have agreed.", IsError: true}
	switch {
	case who.Bot != "":
		result.EndTurn = words.AccountAsked.In(who.Language, text.Code(pattern.name))
		if who.Group { // a bot may be unable to open a private chat
			result.EndTurn += " " + words.AccountUnreached.In(who.Language, text.Code("/connect "+pattern.name))
		}
		err = m.grants.Tell(ctx, who, invitation, link)
	case who.Direct:
		result.Text = "Connect your own " + pattern.name + " account within ten minutes, and then call again: " + link
	default:
		result.EndTurn = invitation + " " + words.AccountCarryOn.In(who.Language)
	}
	return result, err
}

func codeList(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

func (m *Manager) valuesAdvice(language, server string, names []string) string {
	where := words.ValuesByOperator.In(language)
	if console := m.consoleURL(); console != "" {
		where = words.ValuesInConsole.In(language, "<"+console+"/accounts>")
	}
	return words.AccountNeedsValues.In(language, text.Code(server), codeList(names), where)
}

func (m *Manager) pattern(c toolcenter.Caller, name string) (*server, error) {
	s, err := m.global(name)
	if err != nil || !s.isPattern {
		return nil, errors.New(config.Hint(c.Bot, words.NoSuchAccount).In(c.Language))
	}
	return s, nil
}

// Connect starts a person's login to a server, and returns the link at which they agree.
func (m *Manager) Connect(ctx context.Context, c toolcenter.Caller, server string) (link string, err error) {
	pattern, err := m.pattern(c, server)
	if err != nil {
		return "", err
	}
	if !pattern.takesLogin() || !m.mayConnect(pattern, c) {
		return "", errors.New(words.NotAllowed.In(c.Language))
	}
	return m.invite(ctx, pattern, grants.Request{Caller: c, NoTurn: true})
}

// Disconnect deletes the login or the values that a person has for a server.
func (m *Manager) Disconnect(ctx context.Context, c toolcenter.Caller, server string) error {
	pattern, err := m.pattern(c, server)
	if err != nil {
		return err
	}
	if pattern.takesLogin() && c.Person != "" {
		err = m.grants.Revoke(ctx, grants.Key{Owner: c.Person, Name: pattern.settings.URL})
	}
	for _, name := range config.PersonValues(pattern.settings) {
		err = errors.Join(err, m.RemoveValue(ctx, c.Person, name))
	}
	return errors.Join(err, m.reset(ctx, pattern, c.Person))
}

// ServeCallback is the page that a browser comes back to after consent. visitor
// is the person that it is signed in to the console as, if any.
func (m *Manager) ServeCallback(w http.ResponseWriter, r *http.Request, visitor string) {
	m.grants.ServeCallback(w, r, visitor)
}

// Command runs /connect. In a group, the answer goes to the private chat.
func (m *Manager) Command(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	reply, err := m.answerCommand(ctx, c, args)
	if err != nil || !c.Group {
		return reply, err
	}
	return words.AnsweredApart.In(c.Language), m.grants.Tell(ctx, c, reply, "")
}

func (m *Manager) answerCommand(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	accounts, err := m.Accounts(ctx, c)
	if err != nil || args == "" {
		return listAccounts(c, accounts), err
	}
	index := func(name string) int {
		return slices.IndexFunc(accounts, func(a Account) bool { return strings.EqualFold(a.Server, strings.TrimSpace(name)) })
	}
	if i := index(args); i >= 0 {
		return m.startAccount(ctx, c, accounts[i]), nil
	}
	verb, name, more := strings.Cut(args, " ")
	removing := strings.EqualFold(verb, "remove")
	switch i := index(name); {
	case removing && i >= 0:
		return words.AccountRemoved.In(c.Language, text.Code(accounts[i].Server)), m.Disconnect(ctx, c, accounts[i].Server)
	case !removing && (more || strings.Contains(args, "=")):
		return config.Hint(c.Bot, words.ValuesNotInChat).In(c.Language), nil
	}
	return config.Hint(c.Bot, words.NoSuchAccount).In(c.Language), nil
}

func (m *Manager) startAccount(ctx context.Context, c toolcenter.Caller, a Account) string {
	switch {
	case a.Missing != nil:
		return m.valuesAdvice(c.Language, a.Server, a.Missing)
	case !a.Login:
		return words.AccountConnected.In(c.Language, text.Code(a.Server))
	}
	link, err := m.Connect(ctx, c, a.Server)
	if err != nil {
		return err.Error()
	}
	return words.AccountLink.In(c.Language, text.Code(a.Server), link)
}

func listAccounts(c toolcenter.Caller, accounts []Account) string {
	language := c.Language
	if len(accounts) == 0 {
		return words.NoAccounts.In(language)
	}
	var lines []string
	for _, a := range accounts {
		line := words.AccountUnready.In(language, text.Code(a.Server))
		if a.Connected {
			line = words.AccountReady.In(language, text.Code(a.Server))
		} else if a.Missing != nil {
			line = words.AccountLacks.In(language, text.Code(a.Server), codeList(a.Missing))
		}
		lines = append(lines, line)
	}
	return strings.Join(append(lines, "", config.Hint(c.Bot, words.AccountsHint).In(language)), "\n")
}

// testPattern checks what can be checked without anyone's account.
func (s *server) testPattern(ctx context.Context) error {
	if s.settings.URL == "" {
		return findCommand(s.settings)
	}
	if s.takesLogin() && s.manager.consoleURL() == "" {
		return errNoCallback
	}
	_, err := s.probe(ctx)
	return err
}

package people

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// JoinLifetime is how long both sides have to confirm a join.
const JoinLifetime = 10 * time.Minute

// Why a join does not go on.
var (
	ErrNoJoin     = errors.New("the code is wrong, used or expired")
	ErrJoinTaken  = errors.New("the chat account is joined to another sign-on")
	ErrJoinUnsure = errors.New("the sender did not say whose code it is")
)

func noJoin(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return ErrNoJoin
	}
	return err
}

// JoinName is what a chat account sends after the code, so that nobody can be talked into sending another's unawares.
func JoinName(s store.SignOn) string { return cmp.Or(s.Email, s.Account) }

// TakesJoins reports whether anybody can have a code.
func (p *People) TakesJoins() bool { return p.connectors().OIDC.InConsole() }

// OfferJoin gives a signed-in account a new code.
func (p *People) OfferJoin(ctx context.Context, account string) error {
	return p.store.AddJoin(ctx, store.Join{Account: account, Code: newCode(10), Expires: store.Time{Time: time.Now().Add(JoinLifetime)}})
}

// VoidJoin ends a code, or returns [ErrNoJoin].
func (p *People) VoidJoin(ctx context.Context, code string) error {
	j, err := p.store.JoinByCode(ctx, strings.ToUpper(code))
	if err == nil {
		err = p.store.EndJoin(ctx, j.Code)
	}
	return noJoin(err)
}

// ClaimJoin is the chat's side of a join, and changes nobody's access. The caller
// needs no role. It returns the code's [JoinName], with [ErrJoinUnsure] unless that is what they said.
func (p *People) ClaimJoin(ctx context.Context, c toolcenter.Caller, code, said string) (whose string, err error) {
	j, err := p.store.JoinByCode(ctx, strings.ToUpper(code))
	if err != nil {
		return "", noJoin(err)
	}
	if j.Identity != "" && j.Identity != c.Identity {
		return "", ErrNoJoin
	}
	j.Identity, j.Name, j.Bot, j.Language = c.Identity, c.Name, c.Bot, c.Language
	account, _, err := p.sidesOf(ctx, j)
	if err != nil {
		return "", err
	}
	whose = JoinName(account.SignOn)
	if foldAddress(said) != foldAddress(whose) {
		return whose, ErrJoinUnsure
	}
	return whose, noJoin(p.store.ClaimJoin(ctx, j))
}

// sidesOf returns the two identities of a join, if they may become one person.
func (p *People) sidesOf(ctx context.Context, j store.Join) (account, chat record, err error) {
	account, err = p.lookup(ctx, j.Account)
	if err != nil {
		return account, chat, err
	}
	chat, err = p.lookup(ctx, j.Identity)
	switch {
	case err != nil:
	case account.Blocked, chat.Blocked:
		err = ErrNoJoin
	case chat.SignOn.Account != "" && chat.Person != account.Person:
		err = ErrJoinTaken
	}
	return account, chat, err
}

// ConfirmJoin is the console's side. It makes an account one person with the
// chat identity that the page showed, and returns their private chat.
func (p *People) ConfirmJoin(ctx context.Context, account, shown string) (toolcenter.Caller, error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	defer unlock()
	j, err := p.store.JoinOf(ctx, account)
	if err != nil {
		return toolcenter.Caller{}, noJoin(err)
	}
	if shown == "" || shown != j.Identity {
		return toolcenter.Caller{}, ErrNoJoin
	}
	_, chat, err := p.sidesOf(ctx, j)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	if err := p.store.EndJoin(ctx, j.Code); err != nil {
		return toolcenter.Caller{}, noJoin(err)
	}
	chat.Name, chat.Bot = cmp.Or(j.Name, chat.Name), j.Bot
	if err := p.store.Grant(ctx, chat.Identity); err != nil { // its role stays, and its request to be paired ends
		return toolcenter.Caller{}, err
	}
	p.dropCache()
	if _, err := p.linkLocked(ctx, account, j.Identity); err != nil {
		return toolcenter.Caller{}, err
	}
	c := PrivateChat(j.Bot, UserOf(j.Identity))
	c.Language = j.Language
	return p.Resolve(ctx, c)
}

// JoinedChats returns an account's sign-on, and its person's identities in chats.
func (p *People) JoinedChats(ctx context.Context, account string) (store.SignOn, []store.Identity, error) {
	known, err := p.lookup(ctx, account)
	if err != nil {
		return store.SignOn{}, nil, err
	}
	all, err := p.store.IdentitiesOf(ctx, known.Person)
	return known.SignOn, slices.DeleteFunc(all, func(k store.Identity) bool { return k.Bot == "" }), err
}

package web

import (
	"errors"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
)

func (r request) signedOn() bool { return people.IsSignOn(r.caller.Identity) }

func (r request) needsSignOn() error {
	return r.refuse("This page is for people who came by single sign-on.", "此页面仅限通过单点登录进入的用户。")
}

func (c *Console) joinPage(r request) (templ.Component, error) {
	if !r.signedOn() {
		return nil, r.needsSignOn()
	}
	signOn, chats, err := c.options.People.JoinedChats(r.Context(), r.caller.Identity)
	if err != nil {
		return nil, err
	}
	offer, err := c.options.Store.JoinOf(r.Context(), r.caller.Identity)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return joinPage(r, people.JoinName(signOn), offer, chats), err
}

func (c *Console) changeJoin(r request) (templ.Component, error) {
	if !r.signedOn() {
		return nil, r.needsSignOn()
	}
	var err error
	switch r.field("action") {
	case "confirm":
		err = c.confirmJoin(r)
	case "cancel":
		err = c.cancelJoin(r)
	default:
		err = c.options.People.OfferJoin(r.Context(), r.caller.Identity)
	}
	switch {
	case errors.Is(err, people.ErrNoJoin):
		err = r.refuse("That request has ended. Get a new code.", "该请求已失效，请重新获取验证码。")
	case errors.Is(err, people.ErrJoinTaken):
		err = errors.New(words.JoinTaken.In(r.caller.Language))
	}
	return r.done("/join", err)
}

func (c *Console) cancelJoin(r request) error {
	offer, err := c.options.Store.JoinOf(r.Context(), r.caller.Identity)
	if err == nil {
		err = c.options.Store.EndJoin(r.Context(), offer.Code)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (c *Console) confirmJoin(r request) error {
	ctx := r.Context()
	signOn, _, err := c.options.People.JoinedChats(ctx, r.caller.Identity)
	if err != nil {
		return err
	}
	chat, err := c.options.People.ConfirmJoin(ctx, r.caller.Identity, r.field("identity"))
	if err != nil {
		return err
	}
	return c.options.Agent.Post(ctx, chat, agent.Reply{Text: words.Joined.In(chat.Language, text.Code(people.JoinName(signOn)))})
}

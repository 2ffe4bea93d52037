package web

import (
	"net/http"
	"slices"

	"github.com/a-h/templ"

	"github.com/parley/parley/toolcenter/mcpclient"
)

func (c *Console) accountsPage(r request) (templ.Component, error) {
	accounts, err := c.options.Servers.Accounts(r.Context(), r.caller)
	if err != nil {
		return nil, err
	}
	names, err := c.options.Servers.ValueNames(r.Context(), r.caller.Person)
	unused := slices.DeleteFunc(names, func(name string) bool { return takesValue(accounts, name) })
	return accountsPage(r, accounts, unused), err
}

func takesValue(accounts []mcpclient.Account, name string) bool {
	return slices.ContainsFunc(accounts, func(a mcpclient.Account) bool { return slices.Contains(a.Values, name) })
}

func (c *Console) changeAccount(r request) (_ templ.Component, err error) {
	ctx, servers := r.Context(), c.options.Servers
	switch r.field("action") {
	case "connect":
		_, err = servers.Connect(ctx, r.caller, r.field("server")) // the page shows the link
	case "disconnect":
		err = c.withdraw(ctx, func() error { return servers.Disconnect(ctx, r.caller, r.field("server")) })
	case "remove":
		err = c.withdraw(ctx, func() error { return servers.RemoveValue(ctx, r.caller.Person, r.field("name")) })
	default:
		err = c.setValue(r)
	}
	return r.done("/accounts", err)
}

func (c *Console) setValue(r request) error {
	accounts, err := c.options.Servers.Accounts(r.Context(), r.caller)
	if err != nil {
		return err
	}
	if !takesValue(accounts, r.field("name")) {
		return r.refuse("No server of yours takes a value of that name.", "你可用的服务器都不需要此名称的值。")
	}
	return c.options.Servers.SetValue(r.Context(), r.caller.Person, r.field("name"), r.field("value"))
}

// accountCallback needs no sign-in, since many people are known only in a chat.
func (c *Console) accountCallback(w http.ResponseWriter, r *http.Request) {
	visitor := ""
	caller, signedIn := c.identify(r)
	if signedIn && valueOf(r, c.cookie("", 0)) != "" { // with "auth": "none", everyone is signed in
		visitor = caller.Person
	}
	c.options.Servers.ServeCallback(w, r, visitor)
}

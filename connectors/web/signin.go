package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter"
)

// cookie is named for the port, since browsers share cookies between a host's ports. Nodes, whose ports may differ, name it for their database.
func (c *Console) cookie(value string, maxAge time.Duration) *http.Cookie {
	settings := c.options.Admin.Config().Connectors.Web
	name := strconv.Itoa(settings.Port)
	if c.options.Node != nil {
		name = fmt.Sprintf("%.4x", sha256.Sum256([]byte(c.options.Store.Installation())))
	}
	return &http.Cookie{Name: "parley_" + name, Value: value, Path: "/", MaxAge: int(maxAge.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(settings.PublicURL, "https:")}
}

// nextCookie remembers the page that someone wanted, for a sign-in that comes by a link.
func (c *Console) nextCookie(path string, maxAge time.Duration) *http.Cookie {
	cookie := c.cookie(url.QueryEscape(path), maxAge)
	cookie.Name += "_next"
	return cookie
}

func valueOf(r *http.Request, like *http.Cookie) string {
	cookie, err := r.Cookie(like.Name)
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(cookie.Value) // a spoilt one is none
	return value
}

// ownPath returns a path on this site, or else the first page.
func ownPath(path string) string {
	u, err := url.Parse(path)
	if err != nil || u.Host != "" || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.Contains(path, `\`) {
		return "/"
	}
	return path
}

// evenIfFull tries a write again with the disk's reserve if it fails, so that an owner can get in to make room.
func (c *Console) evenIfFull(ctx context.Context, write func() error) error {
	err := write()
	if err == nil || errors.Is(err, people.ErrBadToken) || errors.Is(err, people.ErrNoVisit) || errors.Is(err, people.ErrNotAdmitted) {
		return err
	}
	return c.withdraw(ctx, write)
}

// Link returns an address that signs the operator in, once and within an hour.
func (c *Console) Link() string {
	var code string
	ctx := context.Background()
	err := c.evenIfFull(ctx, func() (err error) {
		code, err = c.options.People.NewLink(ctx)
		return err
	})
	if err != nil {
		c.options.Logger.Error("a sign-in link could not be stored, and will not work", "err", err)
	}
	settings := c.options.Admin.Config().Connectors.Web
	return cmp.Or(settings.PublicURL, settings.URL()) + "/login?code=" + code
}

// identify checks what is behind a visit each time, so that revoking it ends the visit.
func (c *Console) identify(r *http.Request) (caller toolcenter.Caller, ok bool) {
	ctx, directory := r.Context(), c.options.People
	err := people.ErrNoVisit
	if token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); isBearer {
		caller, err = directory.Authenticate(ctx, token)
	} else if secret := valueOf(r, c.cookie("", 0)); secret != "" {
		caller, err = directory.Visitor(ctx, secret)
	}
	if errors.Is(err, people.ErrNoVisit) && c.options.Admin.Config().Connectors.Web.Auth == "none" {
		caller, err = directory.Anonymous(ctx)
	}
	caller.Channel = channel
	caller.Present = true
	caller.Language = language(ctx)
	return caller, err == nil && caller.Role != ""
}

func (c *Console) askToSignIn(r request) {
	var next string
	if r.Method == http.MethodGet && !r.byScript() && r.URL.Path != "/events" {
		next = r.URL.RequestURI()
		http.SetCookie(r.w, c.nextCookie(next, time.Hour))
	}
	c.showLogin(r.w, r.Request, http.StatusUnauthorized, next, "")
}

func (c *Console) showLogin(w http.ResponseWriter, r *http.Request, status int, next, refusal string) {
	c.render(request{Request: r, w: w}, status, loginPage(next, refusal, c.signOnLink(next)))
}

func (c *Console) login(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	next := cmp.Or(r.FormValue("next"), valueOf(r, c.nextCookie("", 0)))
	code := r.URL.Query().Get("code")
	if r.Method != http.MethodPost && (code == "" || r.Method != http.MethodGet) {
		c.showLogin(w, r, http.StatusOK, next, "")
		return
	}
	var secret string
	err := c.evenIfFull(ctx, func() (err error) {
		if r.Method == http.MethodPost {
			secret, err = c.options.People.VisitByToken(ctx, r.PostFormValue("token"))
		} else {
			secret, err = c.options.People.VisitByLink(ctx, code)
		}
		return err
	})
	if err != nil {
		c.showLogin(w, r, http.StatusUnauthorized, next, c.whyRefused(ctx, err))
		return
	}
	c.enter(w, r, secret, next)
}

// enter gives the browser its visit, and leads it to the page that it wanted.
func (c *Console) enter(w http.ResponseWriter, r *http.Request, secret, next string) {
	http.SetCookie(w, c.cookie(secret, people.VisitLifetime))
	http.SetCookie(w, c.nextCookie("", -time.Second))
	http.Redirect(w, r, ownPath(next), http.StatusSeeOther)
}

func (c *Console) whyRefused(ctx context.Context, err error) string {
	switch {
	case errors.Is(err, people.ErrBadToken):
		return t(ctx, "That token is unknown or revoked.", "令牌不存在或已被撤销。")
	case errors.Is(err, people.ErrNoVisit):
		return t(ctx, "That link has been used or has expired.", "该链接已被使用或已过期。")
	}
	c.options.Logger.Error("a sign-in failed", "err", err)
	return signInFailed(ctx)
}

func signInFailed(ctx context.Context) string {
	return t(ctx, "The sign-in failed; the server's log says why.", "登录失败，原因见服务器日志。")
}

func (c *Console) logout(w http.ResponseWriter, r *http.Request) {
	err := c.evenIfFull(r.Context(), func() error { return c.options.People.EndVisit(r.Context(), valueOf(r, c.cookie("", 0))) })
	if err != nil {
		c.options.Logger.Error("a visit could not be ended", "err", err)
	}
	http.SetCookie(w, c.cookie("", -time.Second))
	http.Redirect(w, r, "/login", http.StatusSeeOther)
}

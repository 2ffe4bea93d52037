package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/people/issuer"
)

const (
	signOnPath      = "/login/oidc"
	attemptLifetime = 15 * time.Minute
	// maxNext keeps an attempt's cookie to a size that browsers store.
	maxNext = 1000
)

// signOnLink is empty if there is no sign-on. It leads to the host that the issuer sends people back to, which must get the cookie.
func (c *Console) signOnLink(next string) string {
	settings := c.options.Admin.Config().Connectors
	if !settings.OIDC.InConsole() {
		return ""
	}
	if next == "" {
		return settings.Web.PublicURL + signOnPath
	}
	return settings.Web.PublicURL + signOnPath + "?next=" + url.QueryEscape(next)
}

func (c *Console) callbackURL(r *http.Request) string {
	return cmp.Or(c.options.Admin.Config().Connectors.Web.PublicURL, "http://"+r.Host) + config.SignOnCallbackPath
}

// attemptCookie holds an attempt, so that any node can finish it. Each has its own, since several tabs may sign in at once.
func (c *Console) attemptCookie(a issuer.Attempt, next string, maxAge time.Duration) *http.Cookie {
	cookie := c.cookie(url.QueryEscape(a.Nonce+" "+a.Verifier+" "+next), maxAge)
	cookie.Name += "_" + a.State
	cookie.Path = signOnPath
	return cookie
}

func (c *Console) beginSignOn(w http.ResponseWriter, r *http.Request) {
	settings := c.options.Admin.Config().Connectors.OIDC
	if !settings.InConsole() {
		http.NotFound(w, r)
		return
	}
	next := r.FormValue("next")
	if len(next) > maxNext {
		next = ""
	}
	page, attempt, err := c.options.People.Issuer().Begin(r.Context(), settings, c.callbackURL(r))
	if err != nil {
		c.refuseSignOn(w, r, next, err)
		return
	}
	http.SetCookie(w, c.attemptCookie(attempt, next, attemptLifetime))
	http.Redirect(w, r, page, http.StatusSeeOther)
}

func (c *Console) finishSignOn(w http.ResponseWriter, r *http.Request) {
	ctx, settings := r.Context(), c.options.Admin.Config().Connectors.OIDC
	attempt := issuer.Attempt{State: r.FormValue("state")}
	kept := strings.SplitN(valueOf(r, c.attemptCookie(attempt, "", 0)), " ", 3)
	if len(kept) != 3 || !settings.InConsole() {
		c.showLogin(w, r, http.StatusUnauthorized, "", t(ctx, "That sign-in has expired, or began in another browser. Try again.", "该次登录已过期，或是在其他浏览器中发起的。请重试。"))
		return
	}
	attempt.Nonce, attempt.Verifier = kept[0], kept[1]
	next := kept[2]
	http.SetCookie(w, c.attemptCookie(issuer.Attempt{State: attempt.State}, "", -time.Second))
	if refusal := cmp.Or(r.FormValue("error_description"), r.FormValue("error")); refusal != "" {
		c.showLogin(w, r, http.StatusUnauthorized, next, t(ctx, "The provider did not sign you in: %s", "身份提供方未允许登录：%s", text.Line(refusal, 200)))
		return
	}
	claims, err := c.options.People.Issuer().Finish(ctx, settings, c.callbackURL(r), attempt, r.FormValue("code"))
	if err != nil {
		c.refuseSignOn(w, r, next, err)
		return
	}
	var secret string
	err = c.evenIfFull(ctx, func() (err error) {
		secret, err = c.options.People.VisitBySignOn(ctx, claims)
		return err
	})
	switch {
	case errors.Is(err, people.ErrNotAdmitted):
		c.options.Logger.Info("a sign-on was refused", "subject", claims.Subject, "email", claims.Email, "verified", claims.Verified, "groups", claims.Groups, "why", err)
		c.showLogin(w, r, http.StatusForbidden, next, whyNotAdmitted(ctx, claims))
	case err != nil:
		c.refuseSignOn(w, r, next, err)
	default:
		c.enter(w, r, secret, next)
	}
}

func whyNotAdmitted(ctx context.Context, claims issuer.Claims) string {
	if claims.Email != "" && !claims.Verified {
		return t(ctx, "The provider has not verified the address %s. Verify it there, or ask an owner to let you in.", "身份提供方尚未验证邮箱 %s。请先完成验证，或联系管理员开通。", claims.Email)
	}
	return t(ctx, "%s is not admitted here. Ask an owner to let you in.", "%s 没有访问权限，请联系管理员开通。", cmp.Or(claims.Email, claims.Subject))
}

func (c *Console) refuseSignOn(w http.ResponseWriter, r *http.Request, next string, err error) {
	ctx := r.Context()
	c.options.Logger.Warn("a sign-on failed", "err", err)
	if errors.Is(err, issuer.ErrUnavailable) {
		c.showLogin(w, r, http.StatusBadGateway, next, t(ctx, "The sign-on provider cannot be reached. Try again later; the server's log says more.", "无法连接身份提供方，请稍后重试。详情见服务器日志。"))
		return
	}
	c.showLogin(w, r, http.StatusUnauthorized, next, signInFailed(ctx))
}

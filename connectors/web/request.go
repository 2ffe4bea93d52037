package web

import (
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/store"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// A request is a signed-in person's.
type request struct {
	*http.Request
	w      http.ResponseWriter
	caller toolcenter.Caller
	// approvals lists the calls that wait for the reader as an owner.
	approvals func() []agent.Question
}

// A handler returns the page to show, if it has not answered by itself.
type handler func(request) (templ.Component, error)

func (r request) owner() bool { return r.caller.Role == toolcenter.Owner }

// byScript reports whether app.js made the request, for a page that stays open.
func (r request) byScript() bool { return r.Header.Get("Parley-Script") != "" }

// field returns a form's value without the spaces that pasting adds.
func (r request) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(r.FormValue(name), "\r\n", "\n"))
}

// number returns a form's value, or 0.
func (r request) number(name string) int64 {
	n, _ := strconv.ParseInt(r.field(name), 10, 64)
	return n
}

// list returns the items of a field that commas or spaces part.
func (r request) list(name string) []string {
	return append([]string{}, strings.FieldsFunc(r.field(name), func(r rune) bool { return strings.ContainsRune(" ,，、\n", r) })...)
}

// refuse returns an error in the reader's language.
func (r request) refuse(en, zh string, args ...any) error {
	return errors.New(t(r.Context(), en, zh, args...))
}

// done ends a form's handler by leading to a page. If that is the one that is open, it says "Saved." instead.
func (r request) done(path string, err error) (templ.Component, error) {
	switch {
	case err != nil:
		return nil, err
	case r.byScript():
		r.w.Header().Set("Parley-Next", path)
		return success(t(r.Context(), "Saved.", "已保存。")), nil
	}
	http.Redirect(r.w, r.Request, path, http.StatusSeeOther)
	return nil, nil
}

// report ends a form's handler with something to show beside it, and leaves what was typed as it is.
func (r request) report(outcome templ.Component) (templ.Component, error) {
	if r.byScript() {
		return outcome, nil
	}
	return outcomePage(r, outcome), nil
}

func (c *Console) signedIn(ownersOnly bool, h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		caller, ok := c.identify(req)
		req = req.WithContext(store.ActingAs(req.Context(), caller.Identity, channel))
		r := request{Request: req, w: w, caller: caller}
		r.approvals = func() []agent.Question { return c.questionsFor(r, chat{}) }
		switch {
		case !ok:
			c.askToSignIn(r)
		case ownersOnly && !r.owner() && req.URL.Path == "/":
			http.Redirect(w, req, "/chat", http.StatusSeeOther)
		case ownersOnly && !r.owner():
			c.render(r, http.StatusForbidden, outcomePage(r, problem(t(r.Context(), "This page is for owners.", "此页面仅限管理员。"))))
		default:
			c.handle(r, h)
		}
	})
}

func (c *Console) handle(r request, h handler) {
	var page templ.Component
	err := r.ParseForm()
	if err == nil {
		page, err = h(r)
	}
	if err != nil {
		c.fail(r, err)
	} else if page != nil {
		c.render(r, http.StatusOK, page)
	}
}

// fail answers a script with the bare words, which it shows beside what was typed.
func (c *Console) fail(r request, err error) {
	ctx := r.Context()
	status, said := http.StatusBadRequest, c.options.Redact(err.Error())
	switch {
	case errors.Is(err, config.ErrChanged):
		status = http.StatusConflict
		said = t(ctx, "This has been changed since the page was loaded. Copy what you typed, reload, and repeat the change.", "页面加载后，此项已被修改。请复制已输入的内容，刷新后重试。")
	case errors.As(err, new(*http.MaxBytesError)):
		status = http.StatusRequestEntityTooLarge
		said = t(ctx, "That is over the size limit (limits.requestBytes, and limits.attachmentBytes for each file).", "超过大小上限（limits.requestBytes；单个文件为 limits.attachmentBytes）。")
	case errors.As(err, new(*fs.PathError)) && !r.owner():
		c.options.Logger.Error("a page failed", "page", r.URL.Path, "err", err)
		said = words.StorageFailed.In(r.caller.Language)
	}
	if r.byScript() || r.Method == http.MethodPost && !strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Error(r.w, said, status)
		return
	}
	c.render(r, status, outcomePage(r, problem(said)))
}

func (c *Console) render(r request, status int, page templ.Component) {
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	if err := page.Render(r.Context(), r.w); err != nil && r.Context().Err() == nil {
		c.options.Logger.Warn("a page could not be sent", "err", err)
	}
}

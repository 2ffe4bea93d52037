package hooks

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// quotedBytes is how much of a body its turn gives the model.
const quotedBytes = 32 << 10

// ServeHTTP takes a request whose path has the value "name".
func (p *Poster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, remark := p.take(w, r)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, p.options.Redact(remark))
}

const repeated = "This was received before, and is dropped."

func (p *Poster) take(w http.ResponseWriter, r *http.Request) (status int, remark string) {
	name := r.PathValue("name")
	hook, exists := p.options.Config().Connectors.Hooks[name]
	if !exists || hook.Secret == "" || !config.IsHookName(name) {
		return http.StatusNotFound, "There is no such hook, or it is not set up; `parley doctor` checks them."
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(hook.MaxBytes)))
	if tooBig, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, "The body is over the limit of " + text.Size(int(tooBig.Limit)) + " (the hook's maxBytes, and limits.requestBytes)."
	}
	if err != nil {
		return http.StatusBadRequest, "The body did not arrive whole."
	}
	if !authentic(r.Header, data, hook.Secret) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="parley"`)
		return http.StatusUnauthorized, `Send the hook's secret as "Authorization: Bearer SECRET", or sign the body with it in X-Hub-Signature-256.`
	}
	body, err := readBody(data, r.Header.Get("Content-Type"))
	if err != nil {
		return http.StatusBadRequest, "Nothing was posted: " + err.Error() + "."
	}
	ctx := context.WithoutCancel(r.Context())
	key := keyOf(name, r.Header)
	if seen, _ := p.options.Store.Received(ctx, key); seen { // otherwise the commit finds it
		return http.StatusAccepted, repeated
	}
	if !p.allow(ctx, name, hook.PerMinute) {
		w.Header().Set("Retry-After", strconv.Itoa((59+hook.PerMinute)/hook.PerMinute))
		return http.StatusTooManyRequests, fmt.Sprintf("This hook takes %d requests a minute (perMinute).", hook.PerMinute)
	}
	at, err := p.placeOf(ctx, name, hook)
	if err != nil {
		p.options.Logger.Warn("a hook cannot be used", "hook", name, "err", err)
		return http.StatusServiceUnavailable, "This hook cannot be used as it is set up; `parley doctor` says why."
	}
	if hook.Prompt == "" {
		err = p.announce(ctx, at, "hooks/"+name, key, Post{Text: postOf(body)})
	} else {
		err = p.startTurn(ctx, at, "hooks/"+name, key, hook, body)
	}
	switch {
	case err == nil:
		return http.StatusAccepted, "Accepted."
	case errors.Is(err, agent.ErrRepeat):
		return http.StatusAccepted, repeated
	}
	p.options.Logger.Warn("a hook's message was not accepted", "hook", name, "err", err)
	w.Header().Set("Retry-After", "60")
	return http.StatusServiceUnavailable, agent.Explain(err, "")
}

// authentic compares digests, so that the time taken tells nothing of the secret, nor of its length.
func authentic(h http.Header, body []byte, secret string) bool {
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(secret))
	if strings.EqualFold(scheme, "Bearer") && hmac.Equal(given[:], wanted[:]) {
		return true
	}
	signature, err := hex.DecodeString(strings.TrimPrefix(h.Get("X-Hub-Signature-256"), "sha256="))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return err == nil && hmac.Equal(signature, mac.Sum(nil))
}

// keyOf returns a request's key in the inbox, which is the same for a repeat.
func keyOf(hook string, h http.Header) string {
	sum := sha256.Sum256([]byte(cmp.Or(h.Get("Idempotency-Key"), h.Get("X-GitHub-Delivery"), rand.Text())))
	return fmt.Sprintf("hook/%s/%x", hook, sum[:16])
}

func (p *Poster) allow(ctx context.Context, name string, perMinute int) bool {
	if p.options.Node != nil { // any other failure is that of the message's own commit too
		return !errors.As(p.options.Store.Draw(ctx, store.Rate{Name: "hook/" + name, PerMinute: perMinute}), new(store.TooFast))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	hooks := p.options.Config().Connectors.Hooks
	maps.DeleteFunc(p.rates, func(name string, l *rate.Limiter) bool { return hooks[name].PerMinute != l.Burst() })
	if p.rates[name] == nil {
		p.rates[name] = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	return p.rates[name].Allow()
}

// placeOf returns where a hook posts, with the caller of its turn if it starts one.
func (p *Poster) placeOf(ctx context.Context, name string, hook config.Hook) (at place, err error) {
	if !config.IsHookName(name) {
		return at, errors.New(`its name may have only letters, digits, "-", "_" and ".", 64 at most`)
	}
	if hook.Problem != "" {
		return at, errors.New(hook.Problem)
	}
	at, err = p.locate(ctx, hook.To)
	if err != nil || hook.Prompt == "" {
		return at, err
	}
	at.caller, err = p.speaker(ctx, at, hook.As)
	return at, err
}

func (p *Poster) startTurn(ctx context.Context, at place, source, key string, hook config.Hook, body string) error {
	m := agent.Message{Key: key, Caller: at.caller, SessionID: at.sessionID, Text: hook.Prompt, Quote: p.clean(body)}
	if len(m.Quote) > quotedBytes {
		m.Quote = fmt.Sprintf("%s\n[cut: %d of %d bytes shown]", text.Head(m.Quote, quotedBytes), quotedBytes, len(m.Quote))
	}
	m.Caller.Outside, m.Caller.OutsideTools = source, strings.Join(hook.Tools, " ")
	m.Caller.Present = true // they are in the chat, and can confirm a call
	m.Caller.Language = language(at, hook.Prompt)
	if err := p.begin(ctx, at); err != nil {
		return err
	}
	return p.options.Agent.Submit(ctx, m, nil).Accepted()
}

// A Finding is what the doctor learns of one hook.
type Finding struct {
	Hook, Detail string
	// Problem keeps the hook from working, and Warning may.
	Problem error
	Warning string
}

// Check examines each hook, and posts nothing.
func (p *Poster) Check(ctx context.Context) (findings []Finding) {
	settings := p.options.Config().Connectors
	for _, name := range slices.Sorted(maps.Keys(settings.Hooks)) {
		hook := settings.Hooks[name]
		at, err := p.placeOf(ctx, name, hook)
		f := Finding{Hook: name, Detail: "POST " + cmp.Or(settings.Web.PublicURL, settings.Web.URL()) + "/hooks/" + name + " goes to " + hook.To, Problem: err}
		switch {
		case err != nil:
		case !settings.Web.On():
			f.Problem = errors.New(`hooks are served on the web port, and "web" is off`)
		case len(hook.Secret) < 8:
			f.Warning = "its secret is short enough to guess, and too short to be masked in logs; make one with `openssl rand -hex 24`"
		default:
			f.Warning = p.missingTools(at, hook)
		}
		findings = append(findings, f)
	}
	return findings
}

func (p *Poster) missingTools(at place, hook config.Hook) string {
	c := at.caller
	c.Outside, c.Present = "doctor", true
	c.Assistant = cmp.Or(c.Assistant, config.DefaultAssistant)
	missing := slices.DeleteFunc(slices.Clone(hook.Tools), func(pattern string) bool {
		c.OutsideTools = pattern
		return slices.ContainsFunc(p.options.Tools.List(c), func(t *toolcenter.Tool) bool { return t.Risk != toolcenter.Plumbing })
	})
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf(`"tools" names %s, which %s does not have there now`, strings.Join(missing, ", "), hook.As)
}

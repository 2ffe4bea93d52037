package people

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	pairingLifetime = time.Hour
	remindAfter     = 10 * time.Minute
	maxPairings     = 50
	ownerCodeKey    = "owner-code"
	// ownerCodeUsed is stored in the code's place, so that there is never a second one.
	ownerCodeUsed = "used"
)

// newCode avoids characters that are mistaken for each other.
func newCode(length int) string {
	const alphabet = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
	code := make([]byte, length)
	rand.Read(code)
	for i, b := range code {
		code[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(code)
}

// RequestPairing returns the code to tell a stranger, and whether it is new.
// The code is empty when they are blocked, were denied or told lately or too many are waiting.
func (p *People) RequestPairing(ctx context.Context, c toolcenter.Caller) (code string, isNew bool, err error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return "", false, err
	}
	defer unlock()
	if known, err := p.lookup(ctx, c.Identity); err != nil || known.Blocked {
		return "", false, err
	}
	if denied, err := p.store.PairingDenied(ctx, c.Identity); err != nil || denied {
		return "", false, err
	}
	waiting, err := p.store.Pairings(ctx)
	if err != nil {
		return "", false, err
	}
	now := time.Now()
	maps.DeleteFunc(p.lastTold, func(_ string, at int64) bool { return now.Sub(time.Unix(at, 0)) >= remindAfter })
	i := slices.IndexFunc(waiting, func(w store.Pairing) bool { return w.Identity == c.Identity })
	switch {
	case i >= 0 && p.lastTold[waiting[i].Code] != 0, i < 0 && len(waiting) >= maxPairings:
		return "", false, nil
	case i >= 0:
		code = waiting[i].Code
	default:
		code = newCode(8)
		err = p.store.AddPairing(ctx, store.Pairing{Code: code, Identity: c.Identity, Name: c.Name, Bot: c.Bot,
			Language: c.Language, Expires: store.Time{Time: now.Add(pairingLifetime)}})
	}
	p.lastTold[code] = now.Unix()
	return code, i < 0, err
}

// SettlePairing gives a role to whoever holds the code, or turns them down if
// the role is empty, and returns their private chat.
func (p *People) SettlePairing(ctx context.Context, code string, role toolcenter.Role) (toolcenter.Caller, error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	defer unlock()
	waiting, err := p.store.Pairings(ctx)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	i := slices.IndexFunc(waiting, func(w store.Pairing) bool { return strings.EqualFold(w.Code, strings.TrimSpace(code)) })
	if i < 0 {
		return toolcenter.Caller{}, fmt.Errorf("no request has the code %q; codes last an hour, and `parley pair list` shows those waiting", code)
	}
	c := PrivateChat(waiting[i].Bot, UserOf(waiting[i].Identity))
	c.Name, c.Language, c.Role = waiting[i].Name, waiting[i].Language, role
	if role == "" {
		return c, p.recorded(ctx, p.store.DenyPairing(ctx, waiting[i].Code), "pair deny", c.Identity)
	}
	return c, p.recorded(ctx, p.grant(ctx, c), "pair approve", c.Identity, "as", string(role))
}

func (p *People) grant(ctx context.Context, c toolcenter.Caller) error {
	known, err := p.lookup(ctx, c.Identity)
	if err != nil {
		return err
	}
	defer p.dropCache()
	known.Name, known.Role, known.Bot = c.Name, string(c.Role), c.Bot
	return p.store.Grant(ctx, known.Identity)
}

// SetRole changes what pairing gave an identity; "" takes it away. It fails if config overrules it.
func (p *People) SetRole(ctx context.Context, identity, name string) (err error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	var role toolcenter.Role
	if name != "" {
		role, err = ParseRole(name)
		if err != nil {
			return err
		}
	}
	found, err := p.Find(ctx, identity)
	if err != nil {
		return err
	}
	rows, err := p.stored(ctx, found)
	if err != nil {
		return err
	}
	k := rows[0]
	if k.Blocked {
		return fmt.Errorf("%s is blocked; lift the block first", k.Identity)
	}
	k.Role = string(role)
	p.mu.Lock()
	would := p.standingLocked(k)
	p.mu.Unlock()
	switch {
	case would.Role != k.Role:
		return fmt.Errorf("connectors.json gives %s the role %s; change it there, or block them", k.Identity, would.Role)
	case role == "" && would.ListedChat != "":
		return fmt.Errorf("connectors.json makes %s a member in the chat %s; change it there, or block them", k.Identity, would.ListedChat)
	}
	err = p.grant(ctx, toolcenter.Caller{Identity: k.Identity, Name: k.Name, Bot: k.Bot, Role: role})
	return p.recorded(ctx, err, "pair role", k.Identity, "as", cmp.Or(k.Role, "nothing"))
}

// OwnerCode returns the one-time code that makes its sender an owner. It is
// empty once the code has been used, and while any bot has an owner.
func (p *People) OwnerCode(ctx context.Context) (string, error) {
	code, err := p.store.Setting(ctx, ownerCodeKey)
	if err == nil && code == "" {
		code, err = p.store.SettingOr(ctx, ownerCodeKey, newCode(16))
	}
	if err != nil || code == ownerCodeUsed {
		return "", err
	}
	if owners, err := p.Owners(ctx); err != nil || len(owners) > 0 {
		return "", err
	}
	return code, nil
}

// ClaimOwner makes the caller an owner if the message is the owner code, alone
// or after a command such as /start.
func (p *People) ClaimOwner(ctx context.Context, c toolcenter.Caller, message string) (bool, error) {
	words := strings.Fields(message)
	if len(words) == 0 || len(words) > 2 || len(words[len(words)-1]) != 16 {
		return false, nil
	}
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	code, err := p.OwnerCode(ctx)
	if err != nil || subtle.ConstantTimeCompare([]byte(strings.ToUpper(words[len(words)-1])), []byte(code)) != 1 {
		return false, err
	}
	if known, err := p.lookup(ctx, c.Identity); err != nil || known.Blocked {
		return false, err
	}
	c.Role = toolcenter.Owner
	if err := p.grant(ctx, c); err != nil {
		return false, err
	}
	p.store.RecordAct(store.ActingAs(ctx, c.Identity, c.Channel), "owner claim", c.Identity)
	return true, p.store.SetSetting(ctx, ownerCodeKey, ownerCodeUsed)
}

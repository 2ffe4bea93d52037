package people

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const tokenPrefix = "token:"

// ErrBadToken means that a token was never made, has expired or been revoked, or is a blocked person's.
var ErrBadToken = errors.New("unknown or revoked token")

var tokenName = text.Pattern(`^[\pL\pN][\pL\pN_.@-]*$`)

func (p *People) loadTokens(ctx context.Context) error {
	tokens, err := p.store.Tokens(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tokens = tokens
	p.store.Notices().Post("tokens") // whoever heard the commit's own notice may have found the former list
	return nil
}

func (p *People) tokenLocked(name string) (store.Token, bool) {
	i, ok := slices.BinarySearchFunc(p.tokens, name, func(t store.Token, name string) int { return strings.Compare(t.Name, name) })
	if !ok {
		return store.Token{}, false
	}
	return p.tokens[i], true
}

func (p *People) tokenRoleLocked(name string) toolcenter.Role {
	token, _ := p.tokenLocked(name)
	if token.Expired() {
		return ""
	}
	return toolcenter.Role(token.Role)
}

// A NewToken is a token that has just been made.
type NewToken struct {
	Secret string
	// Inherits means that the name was a revoked token's, whose person it goes on being.
	Inherits bool
}

// CreateToken makes a token, of which only the hash is stored. A name that was
// revoked and is used again is the same person, unless handOver is set. That
// then moves whatever is kept by identity to the one that the former holder keeps.
func (p *People) CreateToken(ctx context.Context, token store.Token, handOver func(identity, former string) error) (NewToken, error) {
	name := token.Name
	if !tokenName().MatchString(name) || utf8.RuneCountInString(name) > 64 {
		return NewToken{}, fmt.Errorf("%q cannot name a token; use up to 64 letters, digits and _ . @ -", name)
	}
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return NewToken{}, err
	}
	defer unlock()
	defer p.dropCache()
	errTaken := fmt.Errorf("a token named %q exists; choose another name, or run `parley token revoke %s` first", name, name)
	p.mu.Lock()
	_, taken := p.tokenLocked(name)
	p.mu.Unlock()
	if taken {
		return NewToken{}, errTaken
	}
	identity := tokenPrefix + name
	inherits, err := p.reuse(ctx, identity, handOver)
	if err != nil {
		return NewToken{}, err
	}
	secret := "parley_" + strings.ToLower(rand.Text())
	token.Hash = hashOf(secret)
	created, err := p.store.CreateToken(ctx, token, store.Identity{Identity: identity, Person: p.FirstPerson(identity), Name: name})
	if err != nil || !created {
		return NewToken{}, cmp.Or(err, errTaken)
	}
	p.store.RecordAct(ctx, "token create", name, "as", token.Role)
	return NewToken{secret, inherits}, p.loadTokens(ctx)
}

// WasToken reports whether a name is that of a revoked token.
func (p *People) WasToken(ctx context.Context, name string) bool {
	_, err := p.store.Identity(ctx, tokenPrefix+name)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, inUse := p.tokenLocked(name)
	return err == nil && !inUse
}

// reuse readies an identity for a new token, and reports whether it stays an earlier token's person.
func (p *People) reuse(ctx context.Context, identity string, handOver func(identity, former string) error) (bool, error) {
	known, err := p.store.Identity(ctx, identity)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case handOver == nil && known.Blocked:
		return false, fmt.Errorf("%[1]s is blocked, so the token would not work; run `parley pair unblock %[1]s`, or add --new-person", identity)
	case handOver == nil:
		return true, nil
	}
	// No token's name has a "~". The suffix is the same if this has to be tried again.
	known.FirstPerson = p.firstPersonOf(known)
	known.Identity += "~" + text.Tail(known.FirstPerson, 6)
	if err := handOver(identity, known.Identity); err != nil {
		return false, err
	}
	return false, p.store.ReplacePerson(ctx, known, identity, p.FirstPerson(rand.Text()))
}

// RevokeToken ends a token at once.
func (p *People) RevokeToken(ctx context.Context, name string) error {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	err = p.store.DeleteToken(ctx, name)
	p.usedIn.Delete(name)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("there is no token named %q; `parley token list` shows them", name)
	}
	return p.recorded(ctx, errors.Join(err, p.loadTokens(ctx)), "token revoke", name)
}

// Authenticate returns the caller that a token's secret stands for.
func (p *People) Authenticate(ctx context.Context, secret string) (toolcenter.Caller, error) {
	return p.withToken(ctx, hashOf(secret))
}

func hashOf(secret string) []byte {
	hash := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	return hash[:]
}

func (p *People) withToken(ctx context.Context, hash []byte) (toolcenter.Caller, error) {
	if _, isLent := p.lent.Load(string(hash)); isLent {
		return p.Local(ctx)
	}
	p.node.CatchUp(ctx)
	p.mu.Lock()
	tokens := p.tokens
	p.mu.Unlock()
	// Comparing hashes tells a guesser nothing about the secret, however long it takes.
	i := slices.IndexFunc(tokens, func(t store.Token) bool { return bytes.Equal(t.Hash, hash) })
	if i < 0 {
		return toolcenter.Caller{}, ErrBadToken
	}
	c, err := p.signIn(ctx, tokenPrefix+tokens[i].Name, tokens[i].Name)
	if err == nil {
		p.noteUse(tokens[i].Name)
	}
	return c, err
}

// noteUse writes once a minute at most for each token.
func (p *People) noteUse(name string) {
	minute := time.Now().Unix() / 60
	if last, _ := p.usedIn.Swap(name, minute); last != minute {
		p.store.NoteTokenUse(name)
	}
}

// LendOperator returns a token that stands for the operator until ctx ends, and is stored nowhere.
func (p *People) LendOperator(ctx context.Context) string {
	secret := "parley_lent_" + strings.ToLower(rand.Text())
	hash := string(hashOf(secret))
	p.lent.Store(hash, true)
	context.AfterFunc(ctx, func() { p.lent.Delete(hash) })
	return secret
}

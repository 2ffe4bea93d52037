package store

import (
	"context"
	"time"
)

// An Identity is one way a person reaches Parley.
type Identity struct {
	Identity string `json:"identity"`
	Person   string `json:"person"`
	Name     string `json:"name,omitempty"`
	// Role is what pairing granted, if anything.
	Role string `json:"role,omitempty"`
	// Bot is the bot they last wrote to.
	Bot string `json:"bot,omitempty"`
	// ListedChat is the last chat of "chatIds" in which they wrote.
	ListedChat string `json:"listedChat,omitempty"`
	InTenant   bool   `json:"inTenant,omitempty"`
	// FirstPerson is who it was before any linking, unless that is derived from the identity.
	FirstPerson string `json:"-"`
	Blocked     bool   `json:"blocked,omitempty"`
	// SignOn is the identity's own, or else that of its person.
	SignOn SignOn `json:"signOn,omitzero"`
}

const selectIdentities = `SELECT identity, person, name, role, bot, listed_chat, in_tenant, first_person,
	person IN (SELECT person FROM blocks),
	COALESCE(account, ''), COALESCE(issuer, ''), COALESCE(email, ''), COALESCE(member_of, ''), COALESCE(stated, 0),
	COALESCE((SELECT string_agg(address, ' ' ORDER BY address) FROM addresses WHERE addresses.account = sign_ons.account), '')
	FROM identities LEFT JOIN sign_ons ON account = COALESCE(
		(SELECT own.account FROM sign_ons own WHERE own.account = identities.identity),
		(SELECT theirs.account FROM identities other JOIN sign_ons theirs ON theirs.account = other.identity
			WHERE other.person = identities.person ORDER BY theirs.stated DESC LIMIT 1)) `

func identityFields(r *Identity) []any {
	return []any{&r.Identity, &r.Person, &r.Name, &r.Role, &r.Bot, &r.ListedChat, &r.InTenant, &r.FirstPerson, &r.Blocked,
		&r.SignOn.Account, &r.SignOn.Issuer, &r.SignOn.Email, &r.SignOn.Groups, &r.SignOn.Stated, &r.SignOn.Addresses}
}

// Identity returns one identity.
func (s *Store) Identity(ctx context.Context, identity string) (Identity, error) {
	return one(ctx, s, identityFields, selectIdentities+`WHERE identity = ?`, identity)
}

// Identities lists every known identity, grouped by person.
func (s *Store) Identities(ctx context.Context) ([]Identity, error) {
	return all(ctx, s, identityFields, selectIdentities+`ORDER BY person, identity`)
}

// IdentitiesOf lists one person's identities.
func (s *Store) IdentitiesOf(ctx context.Context, person string) ([]Identity, error) {
	return all(ctx, s, identityFields, selectIdentities+`WHERE person = ? ORDER BY identity`, person)
}

// IdentitiesWithRole lists those to whom pairing granted a role.
func (s *Store) IdentitiesWithRole(ctx context.Context, role string) ([]Identity, error) {
	return all(ctx, s, identityFields, selectIdentities+`WHERE role = ?`, role)
}

// NoteIdentity records an identity's name and where it wrote. It changes neither the
// person nor the role of a known one, and does not wait for the commit.
func (s *Store) NoteIdentity(r Identity) {
	s.writer.later(func(t *tx) { t.note(r) })
}

func (t *tx) note(r Identity) {
	t.exec(`INSERT INTO identities (identity, person, name, bot, listed_chat, in_tenant) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (identity) DO UPDATE SET name = excluded.name, bot = excluded.bot, listed_chat = excluded.listed_chat, in_tenant = excluded.in_tenant`,
		r.Identity, r.Person, r.Name, r.Bot, r.ListedChat, r.InTenant)
}

// Grant gives an identity r.Role, or takes its role away if that is empty, and
// ends its pairing request.
func (s *Store) Grant(ctx context.Context, r Identity) error {
	return s.writer.do(ctx, func(t *tx) {
		t.note(r)
		t.exec(`UPDATE identities SET role = ? WHERE identity = ?`, r.Role, r.Identity)
		t.exec(`DELETE FROM pairings WHERE identity = ?`, r.Identity)
	})
}

// Block shuts out the person of these identities, and takes away what pairing gave the identities.
func (s *Store) Block(ctx context.Context, identities []Identity) error {
	return s.writer.do(ctx, func(t *tx) {
		for _, r := range identities {
			t.note(r)
			t.exec(`UPDATE identities SET role = '' WHERE identity = ?`, r.Identity)
			t.exec(`INSERT INTO blocks VALUES (?) ON CONFLICT DO NOTHING`, r.Person)
		}
		t.endBlockedPairings()
	})
}

func (t *tx) endBlockedPairings() {
	t.exec(`DELETE FROM pairings WHERE identity IN ` + blockedIdentities)
}

// Unblock lifts a person's block, or returns ErrNotFound.
func (s *Store) Unblock(ctx context.Context, person string) error {
	return s.change(ctx, `DELETE FROM blocks WHERE person = ?`, person)
}

// MergePeople gives everything of one person to another, a block too.
func (s *Store) MergePeople(ctx context.Context, into, from string) error {
	if into == from {
		return s.Flush(ctx)
	}
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`UPDATE sessions SET owner = ? WHERE owner = ?`, into, from)
		t.exec(`UPDATE vacated SET owner = ? WHERE owner = ?`, into, from)
		t.exec(`INSERT INTO blocks SELECT ? FROM blocks WHERE person = ? ON CONFLICT DO NOTHING`, into, from)
		t.exec(`DELETE FROM blocks WHERE person = ?`, from)
		// Of what both have, the first's stays.
		t.exec(`DELETE FROM sealed WHERE owner = ?2 AND (kind, name) IN (SELECT kind, name FROM sealed WHERE owner = ?1)`, into, from)
		t.exec(`UPDATE sealed SET owner = ? WHERE owner = ?`, into, from)
		t.exec(`UPDATE notes SET pinned = TRUE WHERE scope = ? AND text IN (SELECT text FROM notes WHERE scope = ? AND pinned)`, into, from)
		t.changeNotes(`DELETE FROM notes WHERE scope = ?2 AND text IN (SELECT text FROM notes WHERE scope = ?1)`, into, from)
		t.changeNotes(`UPDATE notes SET scope = ? WHERE scope = ?`, into, from)
		t.exec(`UPDATE settings SET key = ?1 WHERE key = ?2 AND NOT EXISTS (SELECT 1 FROM settings WHERE key = ?1)`, ZoneKey(into), ZoneKey(from))
		t.exec(`INSERT INTO usage SELECT day, ?, identity, conversation, model, turns, input, output, cached, cost, unpriced
			FROM usage AS merged WHERE person = ? `+orAddUsage, into, from)
		t.exec(`DELETE FROM usage WHERE person = ?`, from)
		for _, table := range []string{"identities", "audit", "jobs"} {
			t.exec(`UPDATE `+table+` SET person = ? WHERE person = ?`, into, from)
		}
		t.mergeCosts(into, from)
		t.endBlockedPairings()
	})
}

// A Token is a bearer token, without its secret.
type Token struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	Created Time   `json:"created"`
	Expires Time   `json:"expires,omitzero"`
	// Used is its last use, to the minute.
	Used Time   `json:"lastUsed,omitzero"`
	Hash []byte `json:"-"`
	// Blocked means that its person is, so it does not work.
	Blocked bool `json:"blocked,omitempty"`
}

// Expired reports whether the token's time is over.
func (t Token) Expired() bool { return !t.Expires.IsZero() && time.Now().After(t.Expires.Time) }

// NoteTokenUse records that a token was used just now, without waiting for the commit.
func (s *Store) NoteTokenUse(name string) {
	s.writer.later(func(t *tx) { t.exec(`UPDATE tokens SET used = ? WHERE name = ?`, now(), name) })
}

// CreateToken stores a token and its identity, and reports whether the name was free.
func (s *Store) CreateToken(ctx context.Context, token Token, r Identity) (created bool, err error) {
	err = s.writer.do(ctx, func(t *tx) {
		created = t.exec(`INSERT INTO tokens VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING`, token.Name, token.Hash, token.Role, now(), token.Expires.stored()) > 0
		t.note(r)
	})
	return created, err
}

// ReplacePerson gives an identity to a new person. Whoever had it stays known, as former.
func (s *Store) ReplacePerson(ctx context.Context, former Identity, identity, person string) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`INSERT INTO identities (identity, person, name, first_person) VALUES (?, ?, ?, ?)`,
			former.Identity, former.Person, former.Name, former.FirstPerson)
		t.exec(`UPDATE identities SET person = ?1, first_person = ?1 WHERE identity = ?2`, person, identity)
	})
}

// Tokens lists the tokens by name.
func (s *Store) Tokens(ctx context.Context) ([]Token, error) {
	return all(ctx, s, func(r *Token) []any {
		return []any{&r.Name, &r.Role, &r.Created, &r.Expires, &r.Used, &r.Hash, &r.Blocked}
	},
		`SELECT name, role, created, expires, used, hash,
			EXISTS (SELECT 1 FROM identities JOIN blocks USING (person) WHERE identity = 'token:' || tokens.name) FROM tokens ORDER BY name`)
}

// DeleteToken revokes a token.
func (s *Store) DeleteToken(ctx context.Context, name string) error {
	return s.change(ctx, `DELETE FROM tokens WHERE name = ?`, name)
}

// A Pairing is a stranger's request to be let in.
type Pairing struct {
	Code     string `json:"code"`
	Identity string `json:"identity"`
	Name     string `json:"name"`
	Bot      string `json:"bot"`
	Language string `json:"-"`
	Expires  Time   `json:"expires"`
}

// DenyPairing turns a request down. It is no longer listed, and [Store.PairingDenied] until it expires.
func (s *Store) DenyPairing(ctx context.Context, code string) error {
	return s.change(ctx, `UPDATE pairings SET denied = TRUE WHERE code = ?`, code)
}

// ErasePairing removes an identity's request that waits, or returns ErrNotFound.
func (s *Store) ErasePairing(ctx context.Context, identity string) error {
	return s.change(ctx, `DELETE FROM pairings WHERE identity = ? AND NOT denied`, identity)
}

// PairingDenied reports whether an identity was turned down lately.
func (s *Store) PairingDenied(ctx context.Context, identity string) (bool, error) {
	return one(ctx, s, column[bool], `SELECT EXISTS (SELECT 1 FROM pairings WHERE identity = ? AND denied AND expires > ?)`, identity, now())
}

// AddPairing stores a request, replacing any earlier one of its identity.
func (s *Store) AddPairing(ctx context.Context, p Pairing) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`DELETE FROM pairings WHERE code = ? OR identity = ?`, p.Code, p.Identity)
		t.exec(`INSERT INTO pairings VALUES (?, ?, ?, ?, ?, ?, FALSE)`, p.Code, p.Identity, p.Name, p.Bot, p.Language, p.Expires.UnixMilli())
	})
}

// Pairings lists the requests that wait, oldest first.
func (s *Store) Pairings(ctx context.Context) ([]Pairing, error) {
	return all(ctx, s, func(p *Pairing) []any { return []any{&p.Code, &p.Identity, &p.Name, &p.Bot, &p.Language, &p.Expires} },
		`SELECT code, identity, name, bot, language, expires FROM pairings WHERE expires > ? AND NOT denied ORDER BY expires`, now())
}

package store

import "context"

// A SignOn is what the issuer last said of someone.
type SignOn struct {
	// Account is their "oidc:" identity.
	Account string `json:"account"`
	Issuer  string `json:"issuer"`
	// Email is empty unless it is verified.
	Email string `json:"email,omitempty"`
	// Groups has one on each line, which keeps an [Identity] comparable.
	Groups string `json:"groups,omitempty"`
	// Stated is when the issuer said so, in Unix seconds.
	Stated int64 `json:"-"`
	// Addresses are all that the account has had verified and no other since, with spaces between.
	Addresses string `json:"addresses,omitempty"`
}

// SaveSignOn stores an identity and its sign-on.
func (s *Store) SaveSignOn(ctx context.Context, r Identity) error {
	return s.writer.do(ctx, func(t *tx) {
		t.note(r)
		t.exec(`INSERT INTO sign_ons VALUES (?, ?, ?, ?, ?) ON CONFLICT (account) DO UPDATE
			SET issuer = excluded.issuer, email = excluded.email, member_of = excluded.member_of, stated = excluded.stated`,
			r.Identity, r.SignOn.Issuer, r.SignOn.Email, r.SignOn.Groups, r.SignOn.Stated)
		if r.SignOn.Email != "" {
			t.exec(`INSERT INTO addresses VALUES (?, ?) ON CONFLICT (address) DO UPDATE SET account = excluded.account`, r.SignOn.Email, r.Identity)
		}
	})
}

// AddressBlocked reports whether an address was blocked as such, or its last holder is.
func (s *Store) AddressBlocked(ctx context.Context, address string) (bool, error) {
	return one(ctx, s, column[bool], `SELECT EXISTS (SELECT 1 FROM identities JOIN blocks USING (person)
		WHERE identity = 'oidc:' || ?1 OR identity = (SELECT account FROM addresses WHERE address = ?1))`, address)
}

// DeleteIdentity removes one that was stored only to be blocked.
func (s *Store) DeleteIdentity(ctx context.Context, identity string) error {
	return s.change(ctx, `DELETE FROM identities WHERE identity = ?`, identity)
}

// IdentitiesSignedOn lists the identities of everyone who has a sign-on.
func (s *Store) IdentitiesSignedOn(ctx context.Context) ([]Identity, error) {
	return all(ctx, s, identityFields, selectIdentities+`WHERE account IS NOT NULL`)
}

// A Join is a signed-in person's offer to become one person with a chat account.
type Join struct {
	Account, Code string
	Expires       Time
	// The rest is of the chat account that sent the code, once one has.
	Identity, Name, Bot, Language string
}

const selectJoins = `SELECT account, code, expires, identity, name, bot, language FROM joins WHERE expires > ? AND `

func joinFields(j *Join) []any {
	return []any{&j.Account, &j.Code, &j.Expires, &j.Identity, &j.Name, &j.Bot, &j.Language}
}

// AddJoin stores an offer, in place of any earlier one of its account.
func (s *Store) AddJoin(ctx context.Context, j Join) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`DELETE FROM joins WHERE account = ? OR expires <= ?`, j.Account, now())
		t.exec(`INSERT INTO joins VALUES (?, ?, ?, '', '', '', '')`, j.Account, j.Code, j.Expires.UnixMilli())
	})
}

// JoinOf returns an account's open offer, or ErrNotFound.
func (s *Store) JoinOf(ctx context.Context, account string) (Join, error) {
	return one(ctx, s, joinFields, selectJoins+`account = ?`, now(), account)
}

// JoinByCode returns the open offer that has a code, or ErrNotFound.
func (s *Store) JoinByCode(ctx context.Context, code string) (Join, error) {
	return one(ctx, s, joinFields, selectJoins+`code = ?`, now(), code)
}

// ClaimJoin records who sent an offer's code. It returns ErrNotFound if another was first.
func (s *Store) ClaimJoin(ctx context.Context, j Join) error {
	return s.change(ctx, `UPDATE joins SET identity = ?1, name = ?2, bot = ?3, language = ?4 WHERE code = ?5 AND identity IN ('', ?1)`,
		j.Identity, j.Name, j.Bot, j.Language, j.Code)
}

// EndJoin removes an offer. Of several who try, all but one get ErrNotFound.
func (s *Store) EndJoin(ctx context.Context, code string) error {
	return s.change(ctx, `DELETE FROM joins WHERE code = ?`, code)
}

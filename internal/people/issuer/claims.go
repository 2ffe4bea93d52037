package issuer

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/parley/parley/internal/config"
)

// Claims are what an issuer says of someone.
type Claims struct {
	Issuer, Subject, Name string
	// Email is as given, whether or not it is Verified.
	Email    string
	Verified bool
	Groups   []string
	Stated   time.Time

	// hasVerdict means that the issuer said whether Email is verified.
	hasVerdict, hasGroups bool
	// party is the client that asked for the token.
	party string
}

// Describes reports whether they hold anything that a role is decided by. Many access tokens do not.
func (c Claims) Describes() bool { return c.hasVerdict || c.hasGroups }

// Unverified reports whether the issuer said that the address is not verified, rather than nothing.
func (c Claims) Unverified() bool { return c.hasVerdict && !c.Verified }

func claimsOf(token *oidc.IDToken, settings config.OIDC) (Claims, error) {
	c := Claims{Issuer: settings.Issuer, Subject: token.Subject, Stated: cmp.Or(token.IssuedAt, time.Now())}
	err := c.add(token.Claims, settings.GroupsClaim)
	return c, err
}

// add fills in what is still missing. An address and the verdict on it always come from one source.
func (c *Claims) add(decode func(any) error, groupsClaim string) error {
	var all map[string]json.RawMessage
	if err := decode(&all); err != nil {
		return err
	}
	c.Name = cmp.Or(c.Name, textOf(all["name"]), textOf(all["preferred_username"]))
	c.party = cmp.Or(c.party, textOf(all["azp"]))
	if email := textOf(all["email"]); email != "" && !c.hasVerdict {
		verdict := all["email_verified"]
		c.Email = email
		c.hasVerdict = verdict != nil
		c.Verified = string(verdict) == "true" || textOf(verdict) == "true"
	}
	if groups := all[groupsClaim]; groups != nil && !c.hasGroups {
		c.hasGroups = true
		if json.Unmarshal(groups, &c.Groups) != nil {
			c.Groups = []string{textOf(groups)} // one group may come without a list
		}
	}
	return nil
}

// textOf returns a claim that is a string, or else "".
func textOf(claim json.RawMessage) string {
	var s string
	_ = json.Unmarshal(claim, &s)
	return strings.TrimSpace(s)
}

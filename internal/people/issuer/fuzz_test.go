package issuer

import (
	"encoding/json"
	"testing"
)

// An address is verified only if the one source that gave it says so, be that the token or the userinfo.
func FuzzClaims(f *testing.F) {
	f.Add(`{"email":"ana@example.com","groups":"staff"}`, `{"email_verified":true,"groups":["owners"]}`)
	f.Add(`{"email":"ana@example.com","email_verified":false}`, `{"email":"bo@example.com","email_verified":"true"}`)
	f.Add(`{"email_verified":true,"name":7}`, `{"email":" bo@example.com","email_verified":true}`)
	f.Fuzz(func(t *testing.T, token, userinfo string) {
		var c Claims
		vouched := map[string]bool{}
		for _, source := range []string{token, userinfo} {
			decode := func(into any) error { return json.Unmarshal([]byte(source), into) }
			if c.add(decode, "groups") != nil {
				return
			}
			var said map[string]json.RawMessage
			_ = decode(&said) // add has read it
			if verdict := said["email_verified"]; string(verdict) == "true" || textOf(verdict) == "true" {
				vouched[textOf(said["email"])] = true
			}
		}
		if c.Verified && (c.Email == "" || !vouched[c.Email] || c.Unverified()) {
			t.Fatalf("got %+v, and the sources vouch for %v", c, vouched)
		}
	})
}

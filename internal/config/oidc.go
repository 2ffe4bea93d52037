package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// GroupPrefix starts an entry of "owners" or "allowFrom" that names one of the issuer's groups.
const GroupPrefix = "group:"

// SignOnCallbackPath is where the issuer sends people back to, on the web port.
const SignOnCallbackPath = "/login/oidc/callback"

// OIDC is single sign-on through an OpenID Connect provider.
type OIDC struct {
	Issuer       string `json:"issuer"`
	ClientID     string `json:"clientId"`
	ClientSecret string `json:"clientSecret"`
	// Audience is what access tokens must be for. Of two, the second is the Ask port's.
	Audience []string `json:"audience"`
	// Owners and AllowFrom hold e-mail addresses, "@domain" and "group:NAME".
	Owners    []string `json:"owners"`
	AllowFrom []string `json:"allowFrom"`
	// Scopes are all that are asked for; the file gives those beyond the usual ones.
	Scopes      []string `json:"scopes"`
	GroupsClaim string   `json:"groupsClaim"`
	// Problem says why nobody can sign in. The rest of the file still holds.
	Problem string `json:"-"`
}

// A Resource is what an MCP port tells clients, so that they can get an access token for it.
type Resource struct {
	Issuer, Audience string
	Scopes           []string
}

// InConsole reports whether the console offers the sign-on.
func (o OIDC) InConsole() bool { return o.Issuer != "" && o.ClientID != "" && o.Problem == "" }

// TakesTokens reports whether the MCP ports take the issuer's access tokens.
func (o OIDC) TakesTokens() bool { return o.Issuer != "" && len(o.Audience) > 0 && o.Problem == "" }

func (o *OIDC) check(unset []string) (string, error) {
	o.Issuer = strings.TrimSuffix(o.Issuer, "/.well-known/openid-configuration")
	o.Audience = slices.DeleteFunc(o.Audience, func(audience string) bool { return audience == "" })
	o.GroupsClaim = cmp.Or(o.GroupsClaim, "groups")
	scopes := strings.Fields("openid email profile " + strings.Join(o.Scopes, " "))
	o.Scopes = slices.Compact(slices.Sorted(slices.Values(scopes)))
	if err := respellRules("owners", o.Owners); err != nil {
		return "owners", err
	}
	if err := respellRules("allowFrom", o.AllowFrom); err != nil {
		return "allowFrom", err
	}
	switch {
	case len(o.Audience) > 2:
		return "audience", errors.New(`"audience" takes one value, or two: the main MCP port's and the Ask port's`)
	case slices.Contains(o.Audience, o.ClientID):
		return "audience", errors.New(`"audience" must differ from "clientId", or the console's ID tokens would pass as access tokens; use the MCP port's address`)
	case len(unset) > 0:
		o.Problem = "a value is missing" + notSet(unset)
	case o.Issuer == "" && o.ClientID == "" && len(o.Audience)+len(o.Owners)+len(o.AllowFrom) == 0:
	case o.Issuer == "":
		o.Problem = `"issuer" is needed`
	case o.ClientID == "" && len(o.Audience) == 0:
		o.Problem = `"clientId" is needed for the console, or "audience" for the MCP ports`
	}
	if o.Issuer == "" {
		return "", nil
	}
	u, err := url.Parse(o.Issuer)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !(Listener{Host: u.Hostname()}).Loopback()) {
		return "issuer", errors.New(`"issuer" must be a URL that starts with https://, or with http:// on loopback`)
	}
	return "", nil
}

// respellRules gives each entry the form that it is matched by. A group's name keeps its case.
func respellRules(key string, rules []string) error {
	for i, typed := range rules {
		kind, group, _ := strings.Cut(strings.Replace(typed, "：", ":", 1), ":")
		group = strings.TrimSpace(group)
		address := strings.ToLower(typed)
		if strings.HasPrefix(address, "*@") {
			address = address[1:]
		}
		_, domain, _ := strings.Cut(address, "@")
		switch {
		case typed == "":
		case strings.EqualFold(strings.TrimSpace(kind)+":", GroupPrefix) && group != "":
			rules[i] = GroupPrefix + group
		case domain != "" && !strings.Contains(domain, "@") && !strings.ContainsAny(address, " *,;:<>"):
			rules[i] = address
		default:
			return fmt.Errorf(`%q in %q can match nobody; write "ana@example.com", "@example.com" or "group:staff"`, typed, key)
		}
	}
	return nil
}

// protect makes a port the resource that an audience names, and lets it be reached under that name.
func (o OIDC) protect(port *Listener, audience string) {
	port.Resource = Resource{Issuer: o.Issuer, Audience: audience, Scopes: o.Scopes}
	if checkURL("audience", audience) == nil {
		port.AllowedHosts = append(port.AllowedHosts, audience)
	}
}

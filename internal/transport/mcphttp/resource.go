package mcphttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/parley/parley/internal/people"
)

// metadataPath is where a client learns who issues tokens for this server (RFC 9728).
const metadataPath = "/.well-known/oauth-protected-resource"

// addresses returns the server's name as a resource, and where the client of r finds its metadata.
func (e *Endpoint) addresses(r *http.Request) (resource, metadata string) {
	own := url.URL{Scheme: "http", Host: r.Host, Path: "/mcp"}
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		own.Scheme = "https"
	}
	resource = e.Listener.Resource.Audience
	audience, err := url.Parse(resource)
	switch {
	case err != nil || audience.Scheme != "http" && audience.Scheme != "https":
		resource = own.String() // some issuers have audiences that are no address
	case strings.EqualFold(audience.Host, r.Host), strings.EqualFold(audience.Host, r.Header.Get("X-Forwarded-Host")):
		own = url.URL{Scheme: audience.Scheme, Host: audience.Host, Path: strings.TrimSuffix(audience.Path, "/")}
	}
	own.Path = metadataPath + own.Path
	return resource, own.String()
}

func (e *Endpoint) serveMetadata(w http.ResponseWriter, r *http.Request) {
	resource, _ := e.addresses(r)
	auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource:               resource,
		AuthorizationServers:   []string{e.Listener.Resource.Issuer},
		ScopesSupported:        e.Listener.Resource.Scopes,
		BearerMethodsSupported: []string{"header"},
	}).ServeHTTP(w, r)
}

// challenge is the WWW-Authenticate header of a 401.
func (e *Endpoint) challenge(r *http.Request) string {
	if e.Listener.Resource.Issuer == "" {
		return `Bearer realm="parley"`
	}
	_, metadata := e.addresses(r)
	return fmt.Sprintf(`Bearer realm="parley", resource_metadata=%q`, metadata)
}

// refuseAccessToken answers 403 where another token would not help, so that a client does not sign in again and again.
func (e *Endpoint) refuseAccessToken(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, people.ErrNotAdmitted) {
		http.Error(w, `This account is not admitted. It needs a verified e-mail address or a group that "oidc" in connectors.json lists. `+
			"If the token carries neither, sign in to the console once.", http.StatusForbidden)
		return
	}
	w.Header().Set("WWW-Authenticate", e.challenge(r)+`, error="invalid_token"`)
	http.Error(w, "This access token is refused: "+err.Error(), http.StatusUnauthorized)
}

// holder names who may go on with an MCP session. An access token is renewed while its session lasts.
func (x *Exchange) holder() string {
	if people.IsSignOn(x.Caller.Identity) {
		return x.Caller.Identity
	}
	return x.Secret
}

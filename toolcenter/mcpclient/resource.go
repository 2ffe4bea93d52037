package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// findResource returns the name by which a server's metadata says to ask for its
// tokens, and a challenge that points to that metadata. MCP lets the name be a
// parent of the server's URL, but the SDK takes only metadata for the very URL
// that it is given. Without such metadata, both are returned as they came.
func findResource(ctx context.Context, client *http.Client, address string, challenge []string) (string, []string) {
	endpoint, err := url.Parse(address)
	if err != nil {
		return address, challenge
	}
	for _, metadata := range metadataURLs(endpoint, challenge) {
		resource := declaredResource(ctx, client, metadata)
		if resource == "" {
			continue
		}
		if !covers(resource, endpoint) {
			break
		}
		return resource, append([]string{fmt.Sprintf("Bearer resource_metadata=%q", metadata)}, challenge...)
	}
	return address, challenge
}

// metadataURLs lists where RFC 9728 says to look, in order.
func metadataURLs(endpoint *url.URL, challenge []string) (list []string) {
	origin := endpoint.Scheme + "://" + endpoint.Host
	challenges, _ := oauthex.ParseWWWAuthenticate(challenge) // the SDK reports one that is malformed
	for _, c := range challenges {
		if named := c.Params["resource_metadata"]; strings.HasPrefix(named, "https://") || strings.HasPrefix(named, origin+"/") {
			list = append(list, named)
		}
	}
	root := origin + "/.well-known/oauth-protected-resource"
	return append(list, root+endpoint.EscapedPath(), root)
}

func declaredResource(ctx context.Context, client *http.Client, metadata string) string {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, metadata, nil)
	if err != nil {
		return ""
	}
	resp, err := client.Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	var document struct{ Resource string }
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&document) != nil {
		return ""
	}
	return document.Resource
}

// covers reports whether a resource is the endpoint or one of its parents.
func covers(resource string, endpoint *url.URL) bool {
	parent, err := url.Parse(resource)
	if err != nil {
		return false
	}
	origin := func(u *url.URL) string {
		usualPort := ":443"
		if u.Scheme == "http" {
			usualPort = ":80"
		}
		return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
	}
	return origin(parent) == origin(endpoint) && strings.HasPrefix(endpoint.Path+"/", strings.TrimSuffix(parent.Path, "/")+"/")
}

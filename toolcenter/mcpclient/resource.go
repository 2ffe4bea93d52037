package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// findResource returns a server's metadata, which says by what name and where
// to ask for its tokens. MCP lets the name be a parent of the server's URL. A
// server without such metadata is its own authorization server.
func findResource(ctx context.Context, client *http.Client, address string, challenges []oauthex.Challenge) (*oauthex.ProtectedResourceMetadata, error) {
	endpoint, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	for _, metadata := range metadataURLs(endpoint, challenges) {
		resource := declaredResource(ctx, client, metadata)
		if !covers(resource, endpoint) {
			continue
		}
		found, err := oauthex.GetProtectedResourceMetadata(ctx, metadata, resource, client)
		if err != nil || found == nil {
			continue
		}
		if len(found.AuthorizationServers) == 0 {
			return nil, errors.New("the server's metadata names no authorization server")
		}
		return found, nil
	}
	return &oauthex.ProtectedResourceMetadata{Resource: address, AuthorizationServers: []string{endpoint.Scheme + "://" + endpoint.Host}}, nil
}

// metadataURLs lists where RFC 9728 says to look, in order.
func metadataURLs(endpoint *url.URL, challenges []oauthex.Challenge) (list []string) {
	origin := endpoint.Scheme + "://" + endpoint.Host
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

package feishuapi

import (
	"context"
	"net/http"
)

// A ScopeKind says whose token a scope is for. One name can be granted as either, or both.
type ScopeKind string

// The kinds of scope.
const (
	TenantScope ScopeKind = "tenant"
	UserScope   ScopeKind = "user"
)

// Scopes lists the scopes of one kind that the app has been granted.
func (c *Client) Scopes(ctx context.Context, kind ScopeKind) (names []string, err error) {
	const granted = 1
	listed, err := Call[struct {
		Scopes []struct {
			Name   string    `json:"scope_name"`
			Kind   ScopeKind `json:"scope_type"`
			Status int       `json:"grant_status"`
		}
	}](ctx, c, Request{Method: http.MethodGet, Path: "application/v6/scopes"})
	for _, scope := range listed.Scopes {
		if scope.Status == granted && (scope.Kind == kind || scope.Kind == "") {
			names = append(names, scope.Name)
		}
	}
	return names, err
}

package feishutest

import (
	"net/http"
	"slices"

	larkapplication "github.com/larksuite/oapi-sdk-go/v3/service/application/v6"
)

// AllGroupMessages is a sensitive scope, which the app lacks until [Server.GrantScope] gives it.
const AllGroupMessages = "im:message.group_msg"

// A scope's kind is "tenant" or "user". The same name can be of both.
type scope struct{ kind, name string }

type appScopes struct {
	scopes   []scope
	disabled []string
}

func (s *Server) addScope(kind, name string) {
	if name != "" && !slices.Contains(s.scopes, scope{kind, name}) {
		s.scopes = append(s.scopes, scope{kind, name})
	}
}

func (s *Server) has(kind, name string) bool {
	return slices.Contains(s.scopes, scope{kind, name}) && !slices.Contains(s.disabled, name)
}

// needs refuses a call as the app, if that lacks the scope.
func (s *Server) needs(name string) *Fault {
	if s.has("tenant", name) {
		return nil
	}
	return &Fault{Status: http.StatusBadRequest, Code: 99991672, Message: "Access denied", Scopes: []string{name}}
}

// DisableScopes sets the scopes that the app lacks.
func (s *Server) DisableScopes(names ...string) { s.locked(func() { s.disabled = names }) }

// GrantScope gives the app a scope of one kind, "tenant" or "user", and not of the other.
func (s *Server) GrantScope(kind, name string) {
	s.locked(func() {
		s.scopes = slices.DeleteFunc(s.scopes, func(had scope) bool { return had.name == name })
		s.addScope(kind, name)
	})
}

// routeScopes gives the app a bot's scopes. Each call that is made as a user adds its own.
func (s *Server) routeScopes() {
	for _, name := range []string{"im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly", "im:message:send_as_bot", "im:message:readonly",
		"im:message:update", "im:message:recall", "im:resource", "im:message.reactions:write_only", "cardkit:card:write", "im:chat.members:read", "im:chat:read"} {
		s.addScope("tenant", name)
	}
	s.addScope("user", "offline_access")
	s.asApp("GET application/v6/scopes", func(*request) (any, *Fault) {
		const granted, notGranted = 1, 2
		listed := each(s.scopes, func(one scope) Fields {
			status := notGranted
			if s.has(one.kind, one.name) {
				status = granted
			}
			return Fields{"scope_name": one.name, "scope_type": one.kind, "grant_status": status}
		})
		return shaped(Fields{"scopes": listed}, larkapplication.ListScopeRespData{}), nil
	})
}

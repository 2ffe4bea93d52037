package feishutest

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// An authorisation is what a code or token stands for.
type authorisation struct {
	user                string
	scopes              []string
	challenge, redirect string
	denied, spent       bool
	issued              time.Time
}

type accounts struct {
	// Each is by its code or token. A spent access token is an expired one.
	devices, userCodes, codes, access, refresh map[string]*authorisation
	refreshLifetime                            time.Duration
}

func (s *Server) routeOAuth() {
	for _, m := range []*map[string]*authorisation{&s.devices, &s.userCodes, &s.codes, &s.access, &s.refresh} {
		*m = map[string]*authorisation{}
	}
	s.refreshLifetime = 7 * 24 * time.Hour
	s.oauthRoute("/oauth/v1/device_authorization", s.beginDevice)
	s.oauthRoute("/oauth/v3/token", s.grantToken)
	s.oauthRoute("/open-apis/authen/v2/oauth/token", s.grantToken)
	s.asUser("GET authen/v1/user_info", "", nil, nil, func(r *request) (any, *Fault) {
		return Fields{"open_id": r.user, "name": Name(r.user), "tenant_key": Tenant}, nil
	})
}

// oauthRoute serves an endpoint whose replies are flat, as OAuth's are. A
// Call's Body is the grant type.
func (s *Server) oauthRoute(path string, h func(*http.Request) Fields) {
	s.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		call := Call{Method: r.Method, Path: strings.TrimPrefix(path, "/open-apis/"), Body: []byte(r.PostFormValue("grant_type"))}
		var intercept func(Call) *Fault
		var fault *Fault
		s.locked(func() { intercept = s.intercept })
		if intercept != nil {
			fault = intercept(call)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		var reply Fields
		if fault != nil {
			reply = oauthError(fault.Code, "server_error", fault.Message)
			w.WriteHeader(fault.Status)
		} else {
			reply = h(r)
		}
		if fault == nil && reply["error"] != nil {
			call.Refused = reply["code"].(int)
			w.WriteHeader(http.StatusBadRequest)
		}
		s.calls = append(s.calls, call)
		fmt.Fprint(w, toJSON(reply))
	})
}

func oauthError(code int, name, description string) Fields {
	return Fields{"code": code, "error": name, "error_description": description}
}

func (s *Server) appLacks(scopes []string) bool {
	return slices.ContainsFunc(scopes, func(scope string) bool { return !s.has("user", scope) })
}

func (s *Server) beginDevice(r *http.Request) Fields {
	a := &authorisation{scopes: strings.Fields(r.PostFormValue("scope"))}
	if id, secret, _ := r.BasicAuth(); id != s.AppID || secret != AppSecret || r.PostFormValue("client_id") != id {
		return oauthError(20002, "invalid_client", "The client secret is invalid.")
	}
	device, user := s.newID("deviceCanaryToken"), s.newID("USER")
	s.devices[device], s.userCodes[user] = a, a
	return Fields{"device_code": device, "user_code": user, "verification_uri": s.URL + "/verify",
		"verification_uri_complete": s.URL + "/verify?user_code=" + user, "expires_in": 240, "interval": 1}
}

func (s *Server) grantToken(r *http.Request) Fields {
	if _, _, basic := r.BasicAuth(); basic && r.PostForm.Has("client_secret") {
		return oauthError(20070, "invalid_request", "Multiple authentication methods were provided.")
	}
	if r.PostFormValue("client_id") != s.AppID || r.PostFormValue("client_secret") != AppSecret {
		return oauthError(20002, "invalid_client", "The client secret is invalid.")
	}
	var a *authorisation
	switch r.PostFormValue("grant_type") {
	case "urn:ietf:params:oauth:grant-type:device_code":
		a = s.devices[r.PostFormValue("device_code")]
		switch {
		case a == nil || a.spent:
			return oauthError(20003, "invalid_grant", "The device code is not found.")
		case a.denied:
			return oauthError(20001, "access_denied", "The user denied the request.")
		case a.user == "":
			return oauthError(20001, "authorization_pending", "The user has not agreed yet.")
		}
	case "authorization_code":
		proof := sha256.Sum256([]byte(r.PostFormValue("code_verifier")))
		a = s.codes[r.PostFormValue("code")]
		switch {
		case a == nil:
			return oauthError(20003, "invalid_grant", "The authorization code is not found.")
		case a.spent:
			return oauthError(20065, "invalid_grant", "The authorization code has been used.")
		case a.challenge != base64.RawURLEncoding.EncodeToString(proof[:]):
			return oauthError(20049, "invalid_grant", "PKCE code challenge failed.")
		case a.redirect != r.PostFormValue("redirect_uri"):
			return oauthError(20071, "invalid_grant", "The redirect URI does not match.")
		}
	case "refresh_token":
		a = s.refresh[r.PostFormValue("refresh_token")]
		switch {
		case a == nil:
			return oauthError(20026, "invalid_grant", "The refresh token is invalid.")
		case a.denied:
			return oauthError(20064, "invalid_grant", "The refresh token has been revoked.")
		case a.spent:
			return oauthError(20073, "invalid_grant", "The refresh token has been used.")
		case time.Since(a.issued) > s.refreshLifetime:
			return oauthError(20037, "invalid_grant", "The refresh token has expired.")
		}
	default:
		return oauthError(20036, "unsupported_grant_type", "The grant type is not supported.")
	}
	a.spent = true
	issue := func(prefix string, into map[string]*authorisation) string {
		token := s.newID(prefix)
		into[token] = &authorisation{user: a.user, scopes: slices.Clone(a.scopes), issued: time.Now()}
		return token
	}
	reply := Fields{"code": 0, "token_type": "Bearer", "access_token": issue("u-accessCanaryToken", s.access), "expires_in": 7200, "scope": strings.Join(a.scopes, " ")}
	if slices.Contains(a.scopes, "offline_access") {
		reply["refresh_token"], reply["refresh_token_expires_in"] = issue("ur-refreshCanaryToken", s.refresh), int(s.refreshLifetime.Seconds())
	}
	return reply
}

// Consent opens an authorisation link as a user and agrees, to all but the
// unticked scopes. For the user "" it refuses. In the redirect flow it returns
// where the browser is sent next. An error is what Feishu's own page shows.
func (s *Server) Consent(link, user string, unticked ...string) (redirect string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, err := url.Parse(link)
	if err != nil {
		return "", err
	}
	q := u.Query()
	a := s.userCodes[q.Get("user_code")]
	delete(s.userCodes, q.Get("user_code"))
	if u.Path == "/open-apis/authen/v1/authorize" && q.Get("client_id") == s.AppID && q.Get("response_type") == "code" && q.Get("code_challenge_method") == "S256" {
		a = &authorisation{scopes: strings.Fields(q.Get("scope")), challenge: q.Get("code_challenge"), redirect: q.Get("redirect_uri")}
		back := url.Values{"state": {q.Get("state")}, "error": {"access_denied"}}
		if user != "" {
			back = url.Values{"state": {q.Get("state")}, "code": {s.newID("code")}}
			s.codes[back.Get("code")] = a
		}
		redirect = a.redirect + "?" + back.Encode()
	}
	switch {
	case a == nil:
		return "", errors.New("the link is not valid")
	case s.appLacks(a.scopes):
		return "", errors.New("20027: the app has not been given a scope that it asks for")
	}
	a.user, a.denied = user, user == ""
	a.scopes = slices.DeleteFunc(a.scopes, func(scope string) bool { return slices.Contains(unticked, scope) })
	return redirect, nil
}

// SetRefreshLifetime sets how long a refresh token lasts, in place of a week.
func (s *Server) SetRefreshLifetime(d time.Duration) { s.locked(func() { s.refreshLifetime = d }) }

func (s *Server) eachOf(user string, tokens map[string]*authorisation, do func(*authorisation)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range tokens {
		if a.user == user {
			do(a)
		}
	}
}

// ExpireAccess ends a user's access tokens early.
func (s *Server) ExpireAccess(user string) {
	s.eachOf(user, s.access, func(a *authorisation) { a.spent = true })
}

// RevokeGrant ends all of a user's tokens, as they can in Feishu's settings.
func (s *Server) RevokeGrant(user string) {
	s.ExpireAccess(user)
	s.eachOf(user, s.refresh, func(a *authorisation) { a.denied = true })
}

// WithdrawScope takes one scope from a user's access tokens.
func (s *Server) WithdrawScope(user, scope string) {
	s.eachOf(user, s.access, func(a *authorisation) {
		a.scopes = slices.DeleteFunc(a.scopes, func(had string) bool { return had == scope })
	})
}

func (s *Server) checkUser(r *request, scope string) *Fault {
	a := s.access[bearer(r)]
	if a == nil {
		return refuse(99991668, "Invalid access token for authorization")
	}
	r.user = a.user
	switch {
	case a.spent:
		return &Fault{Status: http.StatusUnauthorized, Code: 99991677, Message: "Authentication token expired"}
	case scope != "" && !s.has("user", scope):
		return &Fault{Status: http.StatusBadRequest, Code: 99991672, Message: "Access denied", Scopes: []string{scope}}
	case scope != "" && !slices.Contains(a.scopes, scope):
		// Feishu lists every scope that would do, the broad ones too.
		return &Fault{Status: http.StatusBadRequest, Code: 99991679, Message: "Unauthorized", Scopes: []string{"drive:drive", scope}}
	}
	return nil
}

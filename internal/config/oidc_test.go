package config

import (
	"slices"
	"strings"
	"testing"
)

func TestSignOnRulesAsTyped(t *testing.T) {
	c := load(t, ConnectorsFile, []byte(`{"oidc":{"issuer":"https://id.example.com/.well-known/openid-configuration","clientId":"p",
		"allowFrom":[" Ana@Example.com ","*@Example.com","Group： Staff","group:a@b"]}}`)).Connectors.OIDC
	want := []string{"ana@example.com", "@example.com", "group:Staff", "group:a@b"}
	if !slices.Equal(c.AllowFrom, want) || c.Issuer != "https://id.example.com" || !c.InConsole() || c.TakesTokens() {
		t.Errorf("got %+v", c)
	}
}

func TestSignOnFaults(t *testing.T) {
	for keys, want := range map[string]string{
		`"issuer":"http://id.example.com"`: "https://",
		`"issuer":"id.example.com"`:        "https://",
		`"owners":"example.com"`:           "can match nobody",
		`"owners":"a@x.com, b@x.com"`:      "can match nobody",
		`"allowFrom":"*"`:                  "can match nobody",
		`"allowFrom":"group:"`:             "can match nobody",
		`"audience":["a","b","c"]`:         "one value, or two",
		`"clientId":"p","audience":"p"`:    "must differ",
	} {
		_, _, err := Config{}.With(ConnectorsFile, []byte(`{"oidc":{`+keys+`}}`), testEnv)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

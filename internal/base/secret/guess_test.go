package secret

import (
	"strings"
	"testing"
)

func TestWithinFindsUnnamedCredentials(t *testing.T) {
	for in, want := range map[string]string{
		"https://mcp.example.com/s/9f8e7d6c5b4a39281706f5e4/mcp":   "9f8e7d6c5b4a39281706f5e4",
		"https://example.com/3f2504e0-4f89-41d3-9a0c-0305e82c3301": "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
		"--auth=sk_live_4eC39HqLyjWDarjtT1":                        "sk_live_4eC39HqLyjWDarjtT1",
		"postgres://me:plainwords@db/app":                          "plainwords",
		"https://example.com/mcp?profile=plainwords":               "plainwords",
		"@modelcontextprotocol/server-filesystem@2026.8.31":        "",
		"ghcr.io/github/github-mcp-server":                         "",
		"/home/me/Documents/tax-returns-2025":                      "",
	} {
		if got := strings.Join(Within(in), " "); got != want {
			t.Errorf("Within(%q) = %q, want %q", in, got, want)
		}
	}
}

package config

import (
	"path"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// knownContexts has the models whose context is far over their preset's default.
// The first match holds. The sizes are from charmbracelet/catwalk v0.52.86 (MIT).
var knownContexts = []struct {
	names  string
	tokens int
}{
	{"*-chat*", 0},
	{"gpt-5*-mini* gpt-5*-nano* gpt-5 gpt-5-* gpt-5.1* gpt-5.2* gpt-5.3*", 400_000},
	{"gpt-5.* gpt-6* gpt-4.1* gemini-2.5* gemini-3* gemini-4* deepseek-v4* deepseek-flash glm-5.2* glm-5.3* kimi-k3* qwen3.6-flash* qwen3.6-plus* qwen3.7* qwen3.8*", 1_000_000},
	{"claude-opus-4-7* claude-opus-4.7* claude-opus-4-8* claude-opus-4.8* claude-opus-5* claude-sonnet-5* claude-fable-* claude-mythos-*", 1_000_000},
	{"kimi-k2.* qwen3.5* qwen3.6*", 256_000},
}

// largerContext returns the size of a model's context, if it is known to be at least twice the preset's.
func largerContext(model string, preset Preset) int {
	if preset.ContextTokens < 128_000 { // a local server has a size of its own
		return 0
	}
	name := path.Base(strings.ToLower(model))
	for _, known := range knownContexts {
		if !text.MatchAny(strings.Fields(known.names), name) {
			continue
		}
		if known.tokens < 2*preset.ContextTokens {
			return 0
		}
		return known.tokens
	}
	return 0
}

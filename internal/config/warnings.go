package config

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
)

// ErrMCPOff is why the Claude backend has no tools.
var ErrMCPOff = errors.New(`agent-sdk gets its tools from the main MCP server, which is off; switch "mcp" on in connectors.json`)

// Warnings lists what is valid in each file, but will not work.
func (c *Config) Warnings(configDir string) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Agent.Models)) {
		m := c.Agent.Models[name]
		if m.Problem != "" {
			warnings = append(warnings, "agent.json: model "+name+": "+m.Problem)
		}
		if m.Protocol == AgentSDK && !c.Connectors.MCP.On() {
			warnings = append(warnings, "agent.json: model "+name+": "+ErrMCPOff.Error())
		}
	}
	for name, assistant := range c.Agent.Assistants {
		for _, file := range assistant.PromptPaths(configDir) {
			if content, err := Read(file, func(string) (string, bool) { return "", false }); content == nil || err != nil {
				warnings = append(warnings, "agent.json: assistant "+name+": the prompt file "+file+" cannot be read")
			}
		}
	}
	if problem := c.Connectors.OIDC.Problem; problem != "" {
		warnings = append(warnings, "connectors.json: oidc: "+problem+", so nobody can sign on")
	}
	return warnings
}

// Cautions lists what is in force as it is written, with an effect that can hardly be meant.
func (c *Config) Cautions() []string {
	cautions := c.Agent.Unpriced()
	for _, file := range Files {
		cautions = append(cautions, c.misplaced[file]...)
	}
	return cautions
}

// MissingAssistants lists the bots that name an assistant which is not there.
func (c *Config) MissingAssistants() (problems []string) {
	for bot, chat := range c.Connectors.Bots {
		for _, name := range chat.Assistants() {
			if _, ok := c.Agent.Assistants[name]; !ok && name != "" {
				problems = append(problems, "connectors.json: "+bot+" names the assistant "+name+", which agent.json lacks; messages for it are refused")
			}
		}
	}
	return problems
}

// Assistants lists those that a bot names, for itself or for a chat.
func (c Chat) Assistants() []string {
	names := []string{c.Assistant}
	for _, override := range c.Chats {
		names = append(names, override.Assistant)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// PromptPaths resolves an assistant's prompt files against the config folder.
func (a Assistant) PromptPaths(configDir string) (files []string) {
	for _, file := range a.PromptFiles {
		if !filepath.IsAbs(file) {
			file = filepath.Join(configDir, file)
		}
		files = append(files, file)
	}
	return files
}

package admin

import (
	"bytes"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// A configFile is what was last read of one file.
type configFile struct {
	content []byte
	// problem says why that content is not in force.
	problem string
}

func (a *App) configPath(name string) string { return a.path("config", name) }

func (a *App) watchedPaths() (paths []string) {
	for _, name := range config.Files {
		paths = append(paths, a.configPath(name))
	}
	return append(paths, a.skills.Paths()...)
}

// loadConfig reads the files at the start. Running without the operator's
// rules would be unsafe, so only a broken mcp.json is survived.
func (a *App) loadConfig() error {
	a.files = map[string]*configFile{}
	a.config.Store(&config.Config{})
	for _, name := range config.Files {
		a.files[name] = &configFile{}
		content, err := config.Read(a.configPath(name), a.options.Env)
		if err == nil {
			err = a.take(name, content)
		}
		if err != nil && name != config.MCPFile {
			return err
		}
		a.report(name, err)
	}
	return nil
}

// take makes a file's content the config, if it is valid.
func (a *App) take(name string, content []byte) error {
	a.files[name].content = content
	next, secrets, err := a.config.Load().With(a.configPath(name), content, a.options.Env)
	if err != nil {
		a.redactor.Add(secrets...)
		return err
	}
	a.redactor.Pin(name, secrets...)
	a.config.Store(&next)
	return nil
}

func (a *App) report(name string, err error) {
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != a.files[name].problem {
		a.logger.Error("a config file was not applied, and the last good settings stay: " + problem)
	}
	a.files[name].problem = problem
}

// reload applies the files that have changed. One that is broken or gone changes nothing.
func (a *App) reload() {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.skills.Reload()
	var changed []string
	for _, name := range config.Files {
		last := a.files[name]
		content, err := config.Read(a.configPath(name), a.options.Env)
		switch {
		case err != nil:
			last.content = nil
		case bytes.Equal(content, last.content) && (content == nil) == (last.content == nil):
			continue
		case content == nil:
			last.content, err = nil, errors.New(a.configPath(name)+" is gone; write {} in it for the defaults")
		default:
			if err = a.take(name, content); err == nil {
				changed = append(changed, name)
			}
		}
		a.report(name, err)
	}
	if len(changed) > 0 {
		a.apply(changed...)
	}
	for _, name := range changed {
		a.logger.Info("config applied", "file", name)
	}
}

// configProblems lists what keeps a file from being in force, or a bot from answering.
func (a *App) configProblems() (problems []string) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	for _, name := range config.Files {
		if problem := a.files[name].problem; problem != "" {
			problems = append(problems, a.redactor.Redact(problem))
		}
	}
	return append(problems, missingAssistants(a.config.Load())...)
}

// apply hands the config to the parts that the changed files concern.
func (a *App) apply(changed ...string) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(changed, name) })
	}
	if has(config.AgentFile) {
		a.agent.Configure(a.agentSettings())
	}
	if has(config.AgentFile, config.ToolsFile) {
		a.applyTools()
	}
	if has(config.ToolsFile) {
		a.applyBuiltins()
	}
	if has(config.MCPFile) {
		a.applyServers()
	}
	if has(config.ConnectorsFile) {
		a.people.Configure(a.config.Load().Connectors)
		a.applyFeishuTools()
		a.applyConnectors()
	}
	if has(config.AgentFile, config.ConnectorsFile) {
		for _, warning := range slices.Concat(Warnings(*a.config.Load(), a.path("config")), missingAssistants(a.config.Load())) {
			a.logger.Warn(warning)
		}
	}
}

func (a *App) applyTools() {
	c := a.config.Load()
	settings := toolcenter.Settings{Timeout: time.Duration(c.Tools.TimeoutSeconds) * time.Second,
		JSONDepth: c.Agent.Limits.JSONDepth, Toolsets: map[string]toolcenter.Toolset{}, OnlyToolsets: true}
	builtin := a.builtinNames()
	for _, rule := range c.Tools.Policy {
		roles := make([]toolcenter.Role, len(rule.Roles))
		for i, role := range rule.Roles {
			roles[i] = toolcenter.Role(role)
		}
		settings.Rules = append(settings.Rules, toolcenter.Rule{Tools: toolPatterns(rule.Tools, builtin), Roles: roles, People: rule.People, Decision: toolcenter.Decision(rule.Decision)})
	}
	for name, assistant := range c.Agent.Assistants {
		settings.Toolsets[name] = toolcenter.Toolset{Tools: assistant.Tools, Servers: assistant.MCPServers}
	}
	a.tools.Configure(settings)
}

// Warnings lists what is valid in each file, but will not work.
func Warnings(c config.Config, configDir string) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Agent.Models)) {
		m := c.Agent.Models[name]
		if m.Problem != "" {
			warnings = append(warnings, "agent.json: model "+name+": "+m.Problem)
		}
		if m.Protocol == config.AgentSDK && !c.Connectors.MCP.On() {
			warnings = append(warnings, "agent.json: model "+name+": "+errMCPOff.Error())
		}
	}
	for name, assistant := range c.Agent.Assistants {
		for _, file := range promptFiles(assistant, configDir) {
			if content, err := config.Read(file, func(string) (string, bool) { return "", false }); content == nil || err != nil {
				warnings = append(warnings, "agent.json: assistant "+name+": the prompt file "+file+" cannot be read")
			}
		}
	}
	return warnings
}

// missingAssistants lists the bots that name an assistant which is not there.
func missingAssistants(c *config.Config) (problems []string) {
	for bot, chat := range c.Connectors.Bots {
		names := []string{chat.Assistant}
		for _, override := range chat.Chats {
			names = append(names, override.Assistant)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if _, ok := c.Agent.Assistants[name]; !ok && name != "" {
				problems = append(problems, "connectors.json: "+bot+" names the assistant "+name+", which agent.json lacks; messages for it are refused")
			}
		}
	}
	return problems
}

// promptFiles resolves an assistant's prompt files against the config folder.
func promptFiles(assistant config.Assistant, configDir string) (files []string) {
	for _, file := range assistant.PromptFiles {
		if !filepath.IsAbs(file) {
			file = filepath.Join(configDir, file)
		}
		files = append(files, file)
	}
	return files
}

// edit changes a config file and applies it. A version, if given, is the one
// that the change was made for.
func (a *App) edit(file, version string, change func(*config.Document) error) error {
	a.editing.Lock()
	defer a.editing.Unlock()
	doc, err := config.OpenDocument(a.configPath(file), a.options.Env)
	if err != nil {
		return err
	}
	if version != "" && version != doc.Version {
		return config.ErrChanged
	}
	if err := change(doc); err != nil {
		return err
	}
	defer a.reload()
	return doc.Save()
}

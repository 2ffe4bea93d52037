package mcpclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	maxCatalogBytes = 64 << 20
	maxDescription  = 4000
	maxInstructions = 16 << 10
)

// A catalog is what a server offers. It is stored as JSON.
type catalog struct {
	Tools        []catalogTool `json:"tools"`
	Resources    bool          `json:"resources,omitempty"`
	Instructions string        `json:"instructions,omitempty"`
}

type catalogTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema"`
	ReadOnly    bool            `json:"readOnly,omitempty"`
	Destructive bool            `json:"destructive,omitempty"`
}

func (s *server) loadCatalog() {
	defer close(s.loaded)
	data, err := s.storedCatalog()
	var c catalog
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil {
		s.publish(c, data)
		s.markDiscovered()
		return
	}
	if s.person != "" {
		s.offerToConnect()
	}
	if !errors.Is(err, store.ErrNotFound) && s.ctx.Err() == nil {
		s.manager.options.Logger.Warn("a stored catalog cannot be read, so the server will be asked", "server", s.name, "err", err)
	}
}

func (s *server) offerToConnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.manager.options.Tools.Set(s.source(), s.guarded(s.connectTool()))
	}
}

// readCatalog lists every page of the server's tools, and publishes and stores them.
func (c *connection) readCatalog(ctx context.Context) error {
	<-c.loaded
	c.listing.Lock()
	defer c.listing.Unlock()
	info := c.session.InitializeResult()
	offers := cmp.Or(info.Capabilities, &mcp.ServerCapabilities{})
	read := catalog{Resources: offers.Resources != nil, Instructions: text.Clip(strings.TrimSpace(info.Instructions), maxInstructions)}
	limit := c.manager.options.Config().Agent.Limits.ToolsPerServer
	size := 0
	cursor := ""
	seen := map[string]bool{}
	for !seen[cursor] { // which also ends a cursor that loops
		seen[cursor] = true
		page, err := c.session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil && offers.Tools == nil && ctx.Err() == nil {
			break
		} else if err != nil {
			return fmt.Errorf("the server's tools could not be listed: %s", outbound.Explain(err))
		}
		for _, t := range page.Tools {
			if t != nil {
				entry := describe(t)
				read.Tools = append(read.Tools, entry)
				size += len(entry.Schema) + len(entry.Name)
			}
		}
		cursor = page.NextCursor
		if len(read.Tools) > limit || len(seen) > limit+1 || size > maxCatalogBytes {
			return fmt.Errorf("the server lists more than the limit of %d tools (limits.toolsPerServer) or %s", limit, text.Size(maxCatalogBytes))
		}
	}
	slices.SortStableFunc(read.Tools, func(a, b catalogTool) int { return cmp.Compare(a.Name, b.Name) })
	read.Tools = slices.CompactFunc(read.Tools, func(a, b catalogTool) bool { return a.Name == b.Name })
	data, err := json.Marshal(read)
	if err != nil {
		return err
	}
	changed := c.publish(read, data)
	if changed {
		if err := c.storeCatalog(ctx, data); err != nil {
			c.manager.options.Logger.Warn("a catalog could not be stored", "server", c.name, "err", err)
		}
	}
	return nil
}

func describe(t *mcp.Tool) catalogTool {
	// Clients of our own MCP server refuse a whole list over one schema that is not an object's.
	schema, ok := t.InputSchema.(map[string]any)
	if !ok {
		schema = map[string]any{}
	}
	schema["type"] = "object"
	entry := catalogTool{Name: t.Name, Description: text.Clip(cmp.Or(t.Description, t.Title), maxDescription)}
	entry.Schema, _ = json.Marshal(schema) // it came from JSON
	if hints := t.Annotations; hints != nil {
		entry.Destructive = hints.DestructiveHint != nil && *hints.DestructiveHint
		entry.ReadOnly = hints.ReadOnlyHint && !entry.Destructive
	}
	return entry
}

// publish gives the center the catalog's tools, and reports whether they have changed.
func (s *server) publish(c catalog, encoded []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := sha256.Sum256(encoded)
	if sum == s.catalogSum || s.ctx.Err() != nil {
		return false
	}
	s.catalogSum = sum
	s.known = true
	s.tools = nil
	originals := make([]string, len(c.Tools))
	for i, t := range c.Tools {
		originals[i] = t.Name
	}
	names := toolNames(s.prefix, originals)
	var tools []toolcenter.Tool
	add := func(original string, t toolcenter.Tool) bool {
		named := func(patterns []string) bool {
			return text.MatchAny(patterns, original) || text.MatchAny(patterns, t.Name)
		}
		if s.settings.IncludeTools != nil && !named(s.settings.IncludeTools) || named(s.settings.ExcludeTools) {
			return false
		}
		t.Server = s.name
		t.Conversation = s.conversation
		t.Personal = s.settings.IdentityHeaders
		t.Instructions = c.Instructions
		// The call has a clock of its own, which starts once the server has.
		t.Timeout = seconds(2*s.settings.StartTimeoutSeconds+s.settings.TimeoutSeconds) + time.Second
		if !named(s.settings.AlwaysLoad) {
			t.Listing = toolcenter.Stub
		}
		if s.person != "" {
			t = s.guarded(t)
		}
		tools = append(tools, t)
		return true
	}
	for _, entry := range c.Tools {
		t := toolcenter.Tool{Name: names[entry.Name], Description: entry.Description, Schema: entry.Schema, ReadOnly: entry.ReadOnly, Run: s.caller(entry.Name)}
		if entry.Destructive {
			t.Risk = toolcenter.Destructive
		}
		added := add(entry.Name, t)
		if added {
			s.tools = append(s.tools, ToolInfo{t.Name, t.Summary()})
		}
	}
	if s.onTrial {
		return false
	}
	if c.Resources { // a tool of the server's own with one of these names comes first, and wins
		for _, t := range s.resourceTools() {
			original := t.Name
			t.Name = s.prefix + original
			add(original, t)
		}
	}
	if s.person != "" { // the line is everyone's, and the instructions are not
		s.manager.options.Tools.Describe(s.name, s.settings.Description)
	} else if s.conversation == "" {
		s.manager.options.Tools.Describe(s.name, cmp.Or(s.settings.Description, c.Instructions))
	}
	s.manager.options.Tools.Set(s.source(), tools...)
	return true
}

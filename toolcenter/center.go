package toolcenter

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// Options connect a [Center] to the rest of the program. All may be left out.
type Options struct {
	// Ask puts a question to a person and waits. Its error says, for the model
	// to read, why there is no answer. Without it every question is refused.
	Ask func(ctx context.Context, q Question) (Answer, error)
	// Resolve returns a caller with the role that it has now. With it, each
	// call is checked once more just before it runs.
	Resolve func(ctx context.Context, c Caller) (Caller, error)
	// Audit hears of every call, refused ones too. It must not block.
	Audit func(Record)
	// Redact masks secrets in results and audit records.
	Redact func(string) string
	Logger *slog.Logger
}

// Settings are the part of a [Center] that the operator can change at any time.
type Settings struct {
	Rules []Rule
	// Toolsets says which tools each assistant has. One not named has all,
	// or with OnlyToolsets none.
	Toolsets     map[string]Toolset
	OnlyToolsets bool
	Timeout      time.Duration
	// JSONDepth bounds the nesting of a call's input.
	JSONDepth int
}

// A Toolset holds patterns for the names of built-in tools and of MCP servers.
type Toolset struct{ Tools, Servers []string }

// A Center holds the tools. It is safe for concurrent use.
type Center struct {
	options  Options
	settings atomic.Pointer[Settings]
	index    atomic.Pointer[index]
	// descriptions maps a server's name to a line about it.
	descriptions sync.Map

	mu      sync.Mutex
	sources map[string][]*entry
	changed chan struct{} // closed and replaced on each change
}

type entry struct {
	Tool
	schema   func() *inputSchema
	document func() document
}

// An index is an immutable view of the registry, by scope and sorted by name.
type index map[scope][]*entry

// A scope is whose tools are. The zero value is everyone's.
type scope struct{ conversation, person string }

// New returns a center whose only tool is load_tools.
func New(o Options) *Center {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Redact == nil {
		o.Redact = func(s string) string { return s }
	}
	c := &Center{options: o, sources: map[string][]*entry{}, changed: make(chan struct{})}
	c.index.Store(&index{})
	c.Configure(Settings{})
	c.Set("center", c.loadTool())
	return c
}

// Configure replaces the settings. Calls under way keep the old ones.
func (c *Center) Configure(s Settings) {
	s.Timeout = cmp.Or(s.Timeout, 2*time.Minute)
	s.JSONDepth = cmp.Or(s.JSONDepth, 100)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings.Store(&s)
	c.announceLocked()
}

// Set replaces the tools of one source; none removes it. Where two sources use
// one name, the source that sorts first wins.
func (c *Center) Set(source string, tools ...Tool) {
	entries := make([]*entry, len(tools))
	for i, t := range tools {
		e := &entry{Tool: t}
		e.schema = sync.OnceValue(func() *inputSchema { return compileSchema(e.Schema) })
		e.document = sync.OnceValue(func() document { return newDocument(&e.Tool) })
		entries[i] = e
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources[source] = entries
	if len(entries) == 0 {
		delete(c.sources, source)
	}
	next := index{}
	for _, name := range slices.Sorted(maps.Keys(c.sources)) {
		for _, e := range c.sources[name] {
			whose := scope{e.Conversation, e.Person}
			next[whose] = append(next[whose], e)
		}
	}
	for whose, list := range next {
		slices.SortStableFunc(list, func(a, b *entry) int { return cmp.Compare(a.Name, b.Name) })
		next[whose] = slices.CompactFunc(list, func(a, b *entry) bool { return a.Name == b.Name })
	}
	c.index.Store(&next)
	c.announceLocked()
}

func (c *Center) announceLocked() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// Changed returns a channel that is closed when tools or settings next change.
func (c *Center) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// List returns the tools that the caller may see, in a stable order. They must
// not be changed.
func (c *Center) List(caller Caller) []*Tool {
	var tools []*Tool
	c.each(caller, everyName, func(e *entry) { tools = append(tools, &e.Tool) })
	return tools
}

// All returns every tool, whoever may see it. They must not be changed.
func (c *Center) All() (tools []*Tool) {
	for _, entries := range *c.index.Load() {
		for _, e := range entries {
			tools = append(tools, &e.Tool)
		}
	}
	return tools
}

func everyName(string) bool { return true }

// each visits the tools that the caller may see, among those whose names are wanted.
func (c *Center) each(caller Caller, wanted func(name string) bool, visit func(*entry)) {
	idx := *c.index.Load()
	settings := c.settings.Load()
	everyones := idx[scope{}]
	for _, e := range everyones {
		if wanted(e.Name) && settings.shows(caller, &e.Tool) {
			visit(e)
		}
	}
	for _, whose := range []scope{{person: caller.Person}, {conversation: caller.Conversation}} {
		if whose == (scope{}) {
			continue
		}
		for _, e := range idx[whose] {
			_, shadows := slices.BinarySearchFunc(everyones, e.Name, func(global *entry, name string) int { return cmp.Compare(global.Name, name) })
			if !shadows && wanted(e.Name) && settings.shows(caller, &e.Tool) {
				visit(e)
			}
		}
	}
}

func (s *Settings) shows(caller Caller, t *Tool) bool {
	if len(t.Channels) > 0 && !slices.Contains(t.Channels, caller.Channel) || caller.barredFrom(t) {
		return false
	}
	set, named := s.Toolsets[caller.Assistant]
	if !named && s.OnlyToolsets && caller.Assistant != "" {
		return false
	}
	if named && t.Risk != Plumbing && t.Conversation == "" {
		if t.Server == "" && !text.MatchAny(set.Tools, t.Name) || t.Server != "" && !text.MatchAny(set.Servers, t.Server) {
			return false
		}
	}
	return s.decide(caller, t.Name, t.RiskFor(nil)) != Deny && (t.Offered == nil || t.Offered(caller))
}

// Find returns the tool of that name if the caller may see it. An MCP tool may
// be spelt with one underscore after its server, if that is unambiguous.
func (c *Center) Find(caller Caller, name string) (*Tool, bool) {
	e := c.find(caller, name)
	if e == nil {
		return nil, false
	}
	return &e.Tool, true
}

func (c *Center) find(caller Caller, name string) *entry {
	var exact *entry
	var loose []*entry
	spelt := func(full string) bool { return full == name || len(full) == len(name)+1 && looseName(full) == name }
	c.each(caller, spelt, func(e *entry) {
		if e.Name == name {
			exact = e
		} else {
			loose = append(loose, e)
		}
	})
	if exact == nil && len(loose) == 1 {
		return loose[0]
	} else if exact == nil {
		return c.standIn(caller, name)
	}
	return exact
}

func (c *Center) standIn(caller Caller, name string) *entry {
	if caller.Person == "" {
		return nil
	}
	for _, e := range (*c.index.Load())[scope{person: caller.Person}] {
		if e.StandsFor != "" && strings.HasPrefix(name, e.StandsFor) && c.settings.Load().shows(caller, &e.Tool) {
			return e
		}
	}
	return nil
}

func looseName(name string) string { return strings.Replace(name, "__", "_", 1) }

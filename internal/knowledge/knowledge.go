// Package knowledge is the team's handbook: a folder of documents, kept in an index of passages, and the
// tool that searches it. It creates and reads the folder, writes only to the store, and gets vectors from
// package embedding.
package knowledge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/transport/outbound"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	// indexPatience is how long a search waits for indexing that is under way.
	indexPatience = 5 * time.Second
	maxProblems   = 20
)

// Options are a [Library]'s parts.
type Options struct {
	Dir     string
	Store   *store.Store
	Tools   *toolcenter.Center
	Meaning *embedding.Service
	// Chosen returns an assistant's patterns.
	Chosen func(assistant string) []string
	Logger *slog.Logger
}

// A Library is the handbook. It is safe for concurrent use.
type Library struct {
	options Options
	// first lists the folder at first need, and latest is any later listing.
	first  func() *listing
	latest atomic.Pointer[listing]
	// indexing is held to bring the index up to date, and current says that this last worked.
	indexing chan struct{}
	current  atomic.Bool
	sketches atomic.Pointer[sketches]
}

// Open registers the tool, for those who have a file to search. It reads nothing.
func Open(o Options) *Library {
	l := &Library{options: o, indexing: make(chan struct{}, 1), first: sync.OnceValue(func() *listing { return list(o.Dir) })}
	l.offer()
	return l
}

func (l *Library) listing() *listing {
	if latest := l.latest.Load(); latest != nil {
		return latest
	}
	return l.first()
}

func (l *Library) choiceOf(c toolcenter.Caller) choice {
	return newChoice(l.options.Chosen(c.Assistant))
}

func (l *Library) offer() {
	l.options.Tools.Set("knowledge", toolcenter.Typed(toolcenter.Tool{Name: "knowledge_search", ReadOnly: true,
		Description: "Search the team's handbook: its own documents, policies and how-tos. " +
			"Use it before you answer about how things are done here, and name the file that you relied on.",
		Offered: func(c toolcenter.Caller) bool { return slices.ContainsFunc(l.listing().files, l.choiceOf(c).has) },
	}, l.searchTool))
}

// Watch keeps the index true to the folder until ctx ends.
func (l *Library) Watch(ctx context.Context) error {
	if err := os.MkdirAll(l.options.Dir, 0o700); err != nil {
		return err
	}
	outbound.Sleep(ctx, 100*time.Millisecond) // the bots connect first
	return config.Watch(ctx, func() []string { return list(l.options.Dir).watched }, func() {
		select {
		case l.indexing <- struct{}{}:
			l.refreshAndRelease(ctx)
		case <-ctx.Done():
		}
	})
}

func (l *Library) refreshAndRelease(ctx context.Context) {
	defer func() { <-l.indexing }()
	before, now := l.listing(), list(l.options.Dir)
	l.latest.Store(now)
	if !slices.Equal(before.files, now.files) {
		l.offer() // so that MCP clients hear of it
	}
	err := l.indexForAll(ctx, before, now)
	l.current.Store(err == nil)
	if err != nil && ctx.Err() == nil {
		l.options.Logger.Error("the handbook could not be indexed", "err", err)
	}
}

// indexForAll writes the index that all nodes share. One that has yet to get the files leaves the others' alone.
func (l *Library) indexForAll(ctx context.Context, before, now *listing) error {
	nodes, err := l.options.Store.Nodes(ctx)
	if err != nil || len(nodes) > 1 && len(before.files)+len(now.files) == 0 {
		return err
	}
	unlock, err := l.options.Store.Lock(ctx, "knowledge")
	if err != nil {
		return err
	}
	defer unlock()
	return l.index(ctx, now.files, !l.current.Load())
}

// settle waits a while for the index, and reports whether it is up to date.
// Where nothing watches the folder, as in a command without a server, it does the indexing.
func (l *Library) settle(ctx context.Context) bool {
	select {
	case l.indexing <- struct{}{}:
	case <-time.After(indexPatience):
		return false
	case <-ctx.Done():
		return false
	}
	if l.current.Load() {
		<-l.indexing
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	l.refreshAndRelease(ctx)
	return l.current.Load()
}

// Check indexes what is due, and returns the number of files and whether all have been read.
func (l *Library) Check(ctx context.Context) (files int, settled bool) {
	settled = l.settle(ctx)
	return len(l.listing().files), settled
}

// Problems names the files that are not searched, and why.
func (l *Library) Problems(ctx context.Context) []string {
	listed := l.listing()
	problems := slices.Clone(listed.problems)
	if len(listed.files) == 0 {
		return problems
	}
	files, err := l.options.Store.KnowledgeFiles(ctx)
	if err != nil {
		problems = append(problems, problemWith("", "the index cannot be read: "+err.Error()))
	}
	for _, f := range files {
		if f.Problem != "" {
			problems = append(problems, problemWith(f.Path, f.Problem))
		}
	}
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], problemWith("", fmt.Sprintf("and %d more, which the log names", more)))
	}
	return problems
}

// Unmatched returns those of an assistant's patterns that choose no file.
func (l *Library) Unmatched(assistant string) []string {
	return slices.DeleteFunc(slices.Clone(l.options.Chosen(assistant)), func(pattern string) bool {
		return pattern == "*" || slices.ContainsFunc(l.listing().files, newChoice([]string{pattern}).has)
	})
}

type searchInput struct {
	Query string `json:"query" jsonschema:"key words, in the documents' language"`
}

func (l *Library) searchTool(ctx context.Context, call toolcenter.Call, in searchInput) (toolcenter.Result, error) {
	if strings.TrimSpace(in.Query) == "" {
		return toolcenter.Result{}, errors.New("the query is empty")
	}
	settled := l.settle(ctx)
	passages, err := l.search(ctx, call.Caller, in.Query)
	if err != nil {
		return toolcenter.Result{}, err
	}
	var parts []string
	for _, p := range passages {
		source := "file: " + text.Line(p.Path, 300)
		if p.Heading != "" {
			source += ", heading: " + p.Heading
		}
		parts = append(parts, "["+source+"]\n"+p.Text)
	}
	if len(parts) == 0 {
		parts = append(parts, "No passage matches. Try other words, or another language.")
	}
	if !settled {
		parts = append(parts, "[The handbook is still being indexed, so passages may be missing.]")
	}
	return toolcenter.Result{Text: strings.Join(parts, "\n\n")}, nil
}

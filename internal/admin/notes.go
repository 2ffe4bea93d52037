package admin

import (
	"cmp"
	"context"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/memory"
)

// ImportMemory is what `parley memory import` asks.
const ImportMemory control.Op[MemoryFile, Imported] = "memory/import"

// A MemoryFile is Markdown to become a person's notes.
type MemoryFile struct {
	Person  string
	Content []byte
}

// Imported counts a file's notes, and those of them that were new.
type Imported struct{ Found, Added int }

// Notes adds to people's memory.
type Notes struct {
	Memory memory.Memory
	People *people.People
}

func (n Notes) importMemory(ctx context.Context, in MemoryFile) (result Imported, err error) {
	person, err := personOf(ctx, n.People, cmp.Or(in.Person, "local"))
	if err != nil {
		return result, err
	}
	notes, err := memory.Split(in.Content)
	result.Found = len(notes)
	if err == nil {
		result.Added, err = n.Memory.Save(ctx, toolcenter.Caller{Person: person}, notes...)
	}
	return result, err
}

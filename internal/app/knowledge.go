package app

import (
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/knowledge"
	"github.com/parley/parley/toolcenter/memory"
)

// openKnowledge sets up the notes and the handbook, and the search by meaning that they share.
func (a *App) openKnowledge() {
	a.meaning = embedding.New(embedding.Options{Store: a.store, Meter: a.meter(), Logger: a.logger, Node: a.node,
		Config: func() *config.Embeddings { return a.config.Load().Agent.Embeddings }})
	a.host.Memory = memory.Memory{Store: a.store, Meaning: a.meaning, Center: a.tools}
	a.knowledge = knowledge.Open(knowledge.Options{Dir: a.path("knowledge"), Store: a.store, Tools: a.tools, Meaning: a.meaning, Logger: a.logger,
		Chosen: func(name string) []string { return a.assistant(name).Knowledge }})
}

package admin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/parley/parley/internal/base/text"
)

func (c checkup) checkKnowledge() {
	const name = "handbook"
	files, settled := c.Knowledge.Check(c.ctx)
	problems := c.Knowledge.Problems(c.ctx)
	for _, problem := range problems {
		c.report(Check{name, CheckWarn, problem, "Mend or remove the file; the others are searched."})
	}
	for _, assistant := range slices.Sorted(maps.Keys(c.settings.Agent.Assistants)) {
		for _, pattern := range c.Knowledge.Unmatched(assistant) {
			c.report(Check{name, CheckWarn, fmt.Sprintf("agent.json: assistant %s: the knowledge pattern %q matches nothing", assistant, pattern),
				"Name a folder or file as it is spelt in " + c.path("knowledge")})
		}
	}
	switch {
	case !settled:
		c.report(Check{name, CheckWarn, "the index is not up to date", "Wait, or see the log for the cause."})
	case files > 0 && len(problems) == 0:
		c.report(Check{name, CheckOK, text.Count(files, "file"), ""})
	}
}

func (c checkup) checkEmbeddings() {
	if e := c.settings.Agent.Embeddings; e != nil {
		c.judge("embeddings", e.Model+" answers", c.Meaning.Check(c.ctx), `Check "embeddings" in agent.json. Until it works, search is by words only.`)
	}
}

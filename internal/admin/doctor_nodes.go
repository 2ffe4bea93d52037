package admin

import (
	"os"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/health"
)

// checkNodes is the check of the database on PostgreSQL.
func (c checkup) checkNodes() {
	nodes, _ := c.Monitor.Store.Nodes(c.ctx) // a failure is among the troubles
	c.reportTroubles(health.Database, "PostgreSQL, with "+text.Count(len(nodes), "node"))
	var unset []string
	for _, name := range []string{"PARLEY_SECRET_KEY", "PARLEY_WORKSPACES"} {
		if os.Getenv(name) == "" {
			unset = append(unset, name)
		}
	}
	if len(nodes) > 1 && len(unset) > 0 {
		c.report(Check{"nodes", CheckWarn, "without " + strings.Join(unset, " and ") + ", the other nodes lack this one's logins or files",
			"Give every node the same PARLEY_SECRET_KEY, and a folder that all mount as PARLEY_WORKSPACES."})
	}
}

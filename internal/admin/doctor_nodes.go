package admin

import (
	"os"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

// checkNodes is the check of the database on PostgreSQL.
func (c checkup) checkNodes() {
	nodes, _ := c.Monitor.Store.Nodes(c.ctx) // a failure is among the troubles
	c.reportTroubles(health.Database, "PostgreSQL, with "+text.Count(len(nodes), "node"))
	serving := slices.DeleteFunc(slices.Clone(nodes), func(n store.Node) bool { return !n.Serving })
	if i := slices.IndexFunc(serving, func(n store.Node) bool { return n.Rules != serving[0].Rules }); i >= 0 {
		c.report(Check{"nodes", CheckWarn, serving[0].Name + " and " + serving[i].Name + " differ in their bots or whom those admit, so they share no chats",
			"Give every node the same config, or mount one config folder on all."})
	}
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

//go:build interop

package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// It is among the interop tests because it waits out real timeouts.
func TestInteropALongTurnOutlastsAClientsTimeout(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	w.start()
	direct, bridged := w.connect(w.askPort, w.token("a", "member"), stateful, nil), w.stdio(stateful, "", nil, "--ask")
	question := obj{"message": "slow"}
	var timingOut sync.WaitGroup
	timingOut.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		_, _ = direct.session.CallTool(ctx, &mcp.CallToolParams{Name: "askWithSession", Arguments: question})
	})
	running := bridged.askWith(question)
	equal(w, "the bridge's status within a minute", running.Status, "running")
	timingOut.Wait()
	release()
	equal(w, "the answer by its id", bridged.askWith(obj{"message": "", "requestId": running.RequestID}).Text, "echo: slow")
	equal(w, "the answer to the repeat", direct.askWith(question).Text, "echo: slow")
	equal(w, "turns", len(w.model.Requests()), 2)
	direct.askWith(question)
	equal(w, "turns after the same words again", len(w.model.Requests()), 3)
}

package mcpask

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/mcphttp"
)

const (
	// shortestTimeout tells a client that has timed out from one that cancels.
	shortestTimeout = 25 * time.Second
	// repeatWithin is how long the same call is taken for a repeat of the one that timed out.
	repeatWithin = time.Hour
)

// A leftAsk stands for a call whose client may leave before it knows the requestId.
type leftAsk struct {
	store *store.Store
	key   string
}

type leftRequest struct {
	ID string
	At time.Time
}

func (s *Server) leftBehind(req mcp.Request, in askInput) leftAsk {
	in.WaitSeconds = nil
	sum := sha256.Sum256([]byte(mcphttp.From(req).Caller.Person + text.JSON(in)))
	return leftAsk{s.options.Store, fmt.Sprintf("%s/%x", channel, sum[:16])}
}

// keep lets the same call find its turn again.
func (l leftAsk) keep(ctx context.Context, requestID string) {
	if l.store != nil {
		data := text.JSON(leftRequest{requestID, time.Now()})
		_ = l.store.AddLeftover(context.WithoutCancel(ctx), store.Leftover{Key: rand.Text(), Bot: l.key, Data: []byte(data)}) // the history has the answer all the same
	}
}

// take returns the requestId that was kept, once.
func (l leftAsk) take(ctx context.Context) string {
	if l.store == nil {
		return ""
	}
	kept, _ := l.store.Leftovers(ctx, l.key) // then it is a new message
	var last leftRequest
	for _, row := range kept {
		l.store.DropLeftover(row.Key)
		_ = json.Unmarshal(row.Data, &last) // keep wrote it
	}
	if time.Since(last.At) > repeatWithin {
		return ""
	}
	_ = l.store.Flush(ctx) // or the next message with these words would get this answer
	return last.ID
}

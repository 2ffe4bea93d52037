package mcphttp

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// byToken takes each token for a person of that name.
type byToken struct{ People }

func (byToken) Authenticate(_ context.Context, secret string) (toolcenter.Caller, error) {
	return toolcenter.Caller{Person: secret}, nil
}

// A stalledBody counts its first read, which fails once the test ends.
type stalledBody struct {
	ctx   context.Context
	begun *atomic.Int32
}

func (b stalledBody) Read([]byte) (int, error) {
	b.begun.Add(1)
	<-b.ctx.Done()
	return 0, io.ErrUnexpectedEOF
}

func TestFewLargeBodiesAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Endpoint{Server: NewServer("test"), People: byToken{}, Limits: func() config.Limits { return config.Limits{RequestBytes: 4 << 20} }}
		e.Handler()
		post := func(person string, requests int, size int64) *atomic.Int32 {
			begun := new(atomic.Int32)
			for range requests {
				r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", stalledBody{t.Context(), begun})
				r.ContentLength = size
				r.Header.Set("Authorization", "Bearer "+person)
				go e.serve(httptest.NewRecorder(), r)
			}
			synctest.Wait()
			return begun
		}
		expect := func(what string, begun *atomic.Int32, want int32) {
			if got := begun.Load(); got != want {
				t.Errorf("%s: %d are being read, want %d", what, got, want)
			}
		}
		flood := post("flood", 50, 1<<20)
		expect("one person's large bodies", flood, 7)
		expect("their small ones", post("flood", 50, smallBody), 50)
		expect("another's large one", post("other", 1, 1<<20), 1)
		time.Sleep(decodeTime)
		synctest.Wait()
		expect("once the first are only slow", flood, 14)
	})
}

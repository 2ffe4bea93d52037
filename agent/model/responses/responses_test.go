package responses

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

func TestEachRequestInFlightIsRepeatedWithoutReasoning(t *testing.T) {
	const requests = 2
	var inFlight sync.WaitGroup
	inFlight.Add(requests)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !strings.Contains(string(body), "encrypted_content") {
			fmt.Fprint(w, `{"status":"completed","output":[{"type":"message","content":[{"text":"hello"}]}]}`)
			return
		}
		inFlight.Done()
		inFlight.Wait()
		http.Error(w, `{"error":{"message":"Encrypted content is not supported with this model."}}`, http.StatusBadRequest)
	}))
	defer server.Close()

	p := New(model.Options{BaseURL: server.URL})
	req := model.Request{Messages: []sessions.Message{{Role: sessions.User, Content: sessions.Text("hi")}}}
	var turns sync.WaitGroup
	for range requests {
		turns.Go(func() {
			resp, err := p.Generate(t.Context(), req, func(string) {})
			if err != nil || resp.Content.Text() != "hello" {
				t.Errorf("got %q and %v", resp.Content.Text(), err)
			}
		})
	}
	turns.Wait()
}

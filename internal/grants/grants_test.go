package grants

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/store"
)

func TestAStateIsSpentOnceAndExpires(t *testing.T) {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "parley.db"), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	s := New(Options{ConsentKind: "consent", Store: db, Box: &secret.Box{Key: "a key for this test alone"}}, Flow[string]{})
	defer s.Close()
	key := store.VaultKey{Owner: "person", Name: "identity"}
	for left, want := range map[time.Duration]bool{time.Hour: true, -time.Second: false} {
		if err := s.consents.Put(t.Context(), key, Consent{State: "state", Verifier: "verifier", Expires: time.Now().Add(left)}); err != nil {
			t.Fatal(err)
		}
		_, _, first := s.spend(t.Context(), "state", "")
		_, _, second := s.spend(t.Context(), "state", "")
		if (first == nil) != want || second == nil {
			t.Errorf("with %v left, taking the state gave: %v, and again: %v", left, first, second)
		}
	}
}

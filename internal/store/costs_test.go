package store

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/parley/parley/internal/base/money"
)

// monthOfUse has a cent a day for each of 200 people, in January and on the days around it.
func monthOfUse(tb testing.TB) *Store {
	s, err := Open(tb.Context(), filepath.Join(tb.TempDir(), "parley.db"), slog.New(slog.DiscardHandler))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	err = s.writer.do(tb.Context(), func(t *tx) {
		for date := range 33 {
			for person := range 200 {
				t.addCost(UsageKey{Person: fmt.Sprint("p", person)}, day(time.Date(2027, 1, date, 0, 0, 0, 0, time.UTC)), money.FromDollars(0.01))
			}
		}
	})
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func TestCostKeepsToItsPayerAndPeriod(t *testing.T) {
	s := monthOfUse(t)
	if err := s.MergePeople(t.Context(), "p1", "p2"); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{{"p0", "2027-01", "$0.31"}, {"p0", "2027-01-01", "$0.01"}, {"p0", "2027-01-31", "$0.01"},
		{"p0", "2027-03", "$0.00"}, {"p1", "2027-01", "$0.62"}, {"p2", "2027-01", "$0.00"}, {TotalPayer, "2027-01", "$62.00"}} {
		if got, err := s.Cost(t.Context(), c[0], c[1]); err != nil || got.String() != c[2] {
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
}

func BenchmarkCostOfAMonth(b *testing.B) {
	s := monthOfUse(b)
	for b.Loop() {
		if _, err := s.Cost(b.Context(), TotalPayer, "2027-01"); err != nil {
			b.Fatal(err)
		}
	}
}

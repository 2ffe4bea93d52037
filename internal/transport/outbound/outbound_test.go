package outbound

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTriesBackOffAndStartOverAfterALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		longest := []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second, time.Second, 2 * time.Second}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var tries []int
		ended := time.Now()
		for try := range Tries(ctx, time.Second, 4*time.Second) {
			tries = append(tries, try)
			if waited, want := time.Since(ended), longest[try-1]; waited > want || waited < want*3/4 {
				t.Errorf("try %d came after %v, want %v or up to a quarter less", try, waited, want)
			}
			switch try {
			case 5:
				time.Sleep(2 * time.Minute)
			case 7:
				cancel()
			}
			ended = time.Now()
		}
		if !slices.Equal(tries, []int{1, 2, 3, 4, 5, 6, 7}) {
			t.Errorf("got the tries %v, want 1 to 7", tries)
		}
	})
}

func TestTheFirstTryIsAlwaysMade(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if tries := slices.Collect(Tries(ctx, time.Hour, time.Hour)); !slices.Equal(tries, []int{1}) {
		t.Errorf("got the tries %v, want only the first", tries)
	}
}

package fair

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOnePersonCannotTakeEverySlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var s Slots
		s.Resize(16)
		ask := func(person string, n int) *atomic.Int32 {
			var got atomic.Int32
			for range n {
				go func() {
					if s.Acquire(ctx, person) == nil {
						got.Add(1)
					}
				}()
			}
			synctest.Wait()
			return &got
		}
		flood := ask("flood", 100)
		modest := ask("modest", 5)
		if flood.Load() != 14 || modest.Load() != 2 {
			t.Fatalf("the flood has %d slots and the newcomer %d, want 14 and 2", flood.Load(), modest.Load())
		}
		for range 5 {
			s.Release("flood")
		}
		synctest.Wait()
		if flood.Load() != 14 || modest.Load() != 5 {
			t.Fatalf("freed slots went to the flood (%d) before the one who held fewer (%d)", flood.Load(), modest.Load())
		}
		cancel()
		synctest.Wait()
		if s.Taken() != 14 {
			t.Fatalf("%d slots are taken after the waiting ended, want 14", s.Taken())
		}
	})
}

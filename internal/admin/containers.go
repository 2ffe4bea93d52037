package admin

import (
	"context"

	"github.com/parley/parley/internal/transport/outbound"
)

// noteContainer makes sure that a sweep follows, in this run or the next.
func (a *App) noteContainer() {
	if err := a.store.SetSetting(a.ctx, containersKey, "yes"); err != nil {
		a.logger.Warn("a container could not be noted for the sweep", "err", err)
	}
	select {
	case a.containerMade <- struct{}{}:
	default:
	}
}

// sweep removes orphaned containers, and sleeps while there are none to look after.
func (a *App) sweep(ctx context.Context) error {
	noted, err := a.store.Setting(ctx, containersKey)
	for due := noted != ""; err == nil; due = outbound.Sleep(ctx, sweepEvery) {
		left, sweepErr := 0, error(nil)
		if due {
			left, sweepErr = a.engine.Sweep(ctx, a.servers.Keeps)
		}
		if sweepErr != nil && ctx.Err() == nil {
			a.logger.Warn("containers could not be swept", "err", sweepErr)
		} else if left > 0 && ctx.Err() == nil {
			continue
		} else if due && ctx.Err() == nil && len(a.containerMade) == 0 {
			err = a.store.SetSetting(ctx, containersKey, "")
		}
		select {
		case <-a.containerMade:
			a.store.NoteSetting(containersKey, "yes")
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

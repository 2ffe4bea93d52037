package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
)

const sweepEvery = 5 * time.Minute

// A Sweeper removes the containers that nothing uses any more.
type Sweeper struct {
	Store  *store.Store
	Engine *container.Engine
	Logger *slog.Logger
	// made wakes the sweep.
	made chan struct{}
}

// NewSweeper returns a sweeper that is not yet running.
func NewSweeper(s *store.Store, engine *container.Engine, logger *slog.Logger) *Sweeper {
	return &Sweeper{Store: s, Engine: engine, Logger: logger, made: make(chan struct{}, 1)}
}

// key names the setting that is set while there may be containers of this node's.
func (s *Sweeper) key() string {
	if s.Store.OnPostgres() {
		return "containers/" + s.Engine.Children.Installation
	}
	return "containers"
}

// Note makes sure that a sweep follows, in this run or the next.
func (s *Sweeper) Note(ctx context.Context) {
	if err := s.Store.SetSetting(ctx, s.key(), "yes"); err != nil {
		s.Logger.Warn("a container could not be noted for the sweep", "err", err)
	}
	notice.Ring(s.made)
}

// Run removes the containers that keeps does not claim, and sleeps while there are none to look after.
func (s *Sweeper) Run(ctx context.Context, keeps func(label string) bool) error {
	noted, err := s.Store.Setting(ctx, s.key())
	for due := noted != ""; err == nil; due = outbound.Sleep(ctx, sweepEvery) {
		if due {
			left, failure := s.Engine.Sweep(ctx, keeps)
			switch {
			case ctx.Err() != nil:
			case failure != nil:
				s.Logger.Warn("containers could not be swept", "err", failure)
			case left > 0:
				continue
			case len(s.made) == 0:
				err = s.Store.SetSetting(ctx, s.key(), "")
			}
		}
		select {
		case <-s.made:
			s.Store.NoteSetting(s.key(), "yes")
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

package app

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/transport/outbound"
)

// runForAll starts background work that one node does for all.
func (a *App) runForAll(what string, work func(ctx context.Context) error) {
	a.run(what, func(ctx context.Context) error { return a.node.While(ctx, cluster.Upkeep, work) })
}

// shareWork has this node take conversations, and any lease that is free.
func (a *App) shareWork() {
	if a.node == nil {
		return
	}
	a.offerToServe()
	a.run("taking leases", a.keepLeases)
	a.runForAll("pruning", a.prune)
}

// offerToServe tells the other nodes which bots this one has, and whom they admit.
func (a *App) offerToServe() {
	bots := maps.Collect(a.config.Load().Connectors.Bots)
	for name, rules := range bots {
		rules.Enabled, rules.Proxy = nil, ""
		bots[name] = rules
	}
	encoded, _ := json.Marshal(bots) // they are plain data
	digest := fmt.Sprintf("%.6x", sha256.Sum256(encoded))
	if a.node.Self().Rules == digest {
		return
	}
	if err := a.store.SetServing(a.ctx, true, digest); err != nil {
		a.logger.Error("this node could not offer to take conversations; trying again soon", "err", err)
	}
}

// wantedLeases are those that this node would hold if it were alone.
func (a *App) wantedLeases() []string {
	leases := []string{cluster.Upkeep}
	for name, rules := range a.config.Load().Connectors.Bots {
		if rules.Problem == "" {
			leases = append(leases, name)
		}
	}
	return leases
}

func (a *App) takeFreeLeases() {
	if a.node == nil {
		return
	}
	for _, lease := range a.wantedLeases() {
		if err := a.node.Take(a.ctx, lease); err != nil {
			a.logger.Error("a lease could not be taken", "lease", lease, "err", err)
		}
	}
}

// keepLeases follows the other nodes and the config, until ctx ends.
func (a *App) keepLeases(ctx context.Context) error {
	reloaded := a.store.Notices().For("config")
	defer reloaded.Close()
	for {
		changed := a.node.Changed()
		a.config.Hold(func() {
			a.applyConnectors()
			if a.serving.Load() {
				a.offerToServe()
				a.releaseLeases(ctx, a.wantedLeases())
			}
		})
		select {
		case <-changed:
		case <-reloaded.Ready():
		case <-time.After(time.Minute): // for a lease that could not be taken
		case <-ctx.Done():
			return nil
		}
	}
}

// releaseLeases gives up all but some. Their bots must have been stopped.
func (a *App) releaseLeases(ctx context.Context, kept []string) {
	for _, lease := range a.node.Self().Holds {
		if slices.Contains(kept, lease) {
			continue
		}
		a.hub.AwaitSends(ctx, lease)
		if err := a.node.Release(ctx, lease); err != nil {
			a.logger.Error("a lease could not be given up", "lease", lease, "err", err)
		}
	}
}

// stopReceiving begins a stop. The bots go to another node at once if one serves, and otherwise go on sending from here.
func (a *App) stopReceiving(ctx context.Context) {
	if a.node != nil {
		_ = a.store.SetServing(ctx, false, "") // what it is given meanwhile goes when it leaves
	}
	handsOver := a.node.OthersServe()
	if !handsOver {
		a.hub.Drain()
	}
	a.supervisor.Apply(a.neededToDrain()...)
	if handsOver {
		a.releaseLeases(ctx, nil)
	}
}

// maySend is asked just before each call for a bot's chat.
func (a *App) maySend(bot string) error {
	if !a.node.Holds(bot) {
		return errors.New("the bot has gone to another node")
	}
	return a.store.CheckLease()
}

// prune is for PostgreSQL. On SQLite it follows the syncing of logs.
func (a *App) prune(ctx context.Context) error {
	for wait := 2 * time.Second; outbound.Sleep(ctx, wait); wait = time.Hour {
		if err := a.store.Prune(ctx, time.Now()); err != nil && ctx.Err() == nil {
			a.logger.Error("old rows could not be removed", "err", err)
		}
	}
	return nil
}

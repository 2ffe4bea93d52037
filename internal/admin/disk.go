package admin

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/store"
)

// DatabaseName is the database's file in the data directory.
const DatabaseName = "parley.db"

// tendEvery is how often a server looks after its data directory.
const tendEvery = time.Minute

// Disk looks after the data directory: its reserve, its marker and its backups.
type Disk struct {
	Dir, Workspaces string
	Store           *store.Store
	Reserve         *durable.Reserve
	Logger          *slog.Logger
}

// Withdraw runs work that takes away access or data. The work has the reserve
// to write in if the disk is full, and an older copy of the database cannot
// undo it unnoticed.
func (d Disk) Withdraw(ctx context.Context, work func() error) error {
	refill := d.Reserve.Spend()
	defer refill()
	defer d.Store.Mark(ctx)
	return work()
}

// Tend keeps the reserve whole, and logs once that the database's files are out of place.
func (d Disk) Tend(ctx context.Context) error {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	for logged := false; ; {
		_ = d.Reserve.Fill() // the doctor reports a disk that has no room for it
		fault := d.Store.Verify(ctx)
		if fault != nil && !logged {
			d.Logger.Error(fault.Error())
		}
		logged = fault != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// withdrawing runs an op within [Disk.Withdraw].
func withdrawing[In, Out any](d Disk, op func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (out Out, err error) {
		err = d.Withdraw(ctx, func() (err error) {
			out, err = op(ctx, in)
			return err
		})
		return out, err
	}
}

// BlameDisk names a full disk, which SQLite may report as any I/O error.
func BlameDisk(dir string, err error) error {
	if free, unknown := durable.Free(dir); unknown == nil && free < 1<<20 {
		return fmt.Errorf("the disk that holds %s is full; free some space (%w)", dir, err)
	}
	return err
}

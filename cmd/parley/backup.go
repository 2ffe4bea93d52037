package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/backup"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/app"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
)

func (c *cli) backupCommand() *cobra.Command {
	return c.reading("backup [FILE]", "Archive the data directory, even while the server runs; - is stdout", func(ctx context.Context, client *control.Client, args []string) error {
		name := append(args, "parley-"+time.Now().Format("20060102-150405")+".tar.gz")[0]
		if err := backup.Check(client.Dir); err != nil && !c.onPostgres() {
			return err
		}
		hint("Backing up %s...", client.Dir)
		return saveArchive(name, "It holds conversations and keys, so keep it private.", func(receive func(admin.BackupPart) error) error {
			return admin.Backup.Stream(ctx, client, control.None{}, receive)
		})
	})
}

var notInFileName = text.Pattern(`[^\pL\pN_]+`)

func (c *cli) exportCommand() *cobra.Command {
	return c.reading("export PERSON [FILE]", "Archive all that is kept of a person; - is stdout", func(ctx context.Context, client *control.Client, args []string) error {
		person := notInFileName().ReplaceAllString(args[0], "-")
		name := append(args, "parley-export-"+person+"-"+time.Now().Format("20060102-150405")+".tar.gz")[1]
		if _, err := os.Lstat(name); err == nil && name != "-" {
			return fmt.Errorf("%s already exists; name another file, or remove it first", name)
		}
		return saveArchive(name, "It holds this person's conversations and files, so give it only to them.", func(receive func(admin.BackupPart) error) error {
			return admin.Export.Stream(ctx, client, args[0], receive)
		})
	})
}

// An archiveSource passes on the parts of an archive.
type archiveSource func(receive func(admin.BackupPart) error) error

func saveArchive(name, caution string, source archiveSource) error {
	if name == "-" && isTerminal(os.Stdout) {
		return errors.New("an archive cannot be shown on a terminal; redirect it, or name a file")
	}
	if name == "-" {
		return source.copyTo(os.Stdout)
	}
	if stat, err := os.Stat(name); err == nil && !stat.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; name one, or - for stdout", name)
	}
	// Under another name until it is whole, so that a failure spares an earlier one.
	f, err := os.CreateTemp(filepath.Dir(name), ".parley-backup")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(source.copyTo(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := durable.Rename(f.Name(), name); err != nil {
		return err
	}
	hint("%s", caution)
	fmt.Println(name)
	return nil
}

func (source archiveSource) copyTo(to *os.File) error {
	written, reported := 0, time.Now()
	return source(func(part admin.BackupPart) error {
		if part.Warning != "" {
			hint("Warning: %s", harmless(part.Warning))
		}
		written += len(part.Data)
		if time.Since(reported) > 2*time.Second {
			reported = time.Now()
			hint("%d MiB so far", written>>20)
		}
		_, err := to.Write(part.Data)
		return err
	})
}

func (c *cli) restoreCommand() *cobra.Command {
	return c.changing("restore FILE", "Unpack a backup into a new data directory; - is stdin", func(ctx context.Context, client *control.Client, args []string) (err error) {
		from := os.Stdin
		if args[0] != "-" {
			from, err = os.Open(args[0])
			if err != nil {
				return err
			}
			defer from.Close()
		}
		hint("Unpacking...")
		lock := func() (func() error, error) { return app.Lock(ctx, client.Dir, time.Second) }
		err = backup.Restore(interruptible{ctx, from}, client.Dir, lock)
		if err == nil {
			hint("Restored. Stop the original first if it still runs: two copies would compete for the same bots.\n%s", checkAccess)
		}
		if err == nil && c.onPostgres() {
			hint("It is in SQLite. `parley migrate` copies it into PostgreSQL.")
		}
		return err
	})
}

// An interruptible reader ends with its context, so that Ctrl-C cleans up after itself.
type interruptible struct {
	ctx  context.Context
	from *os.File
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}

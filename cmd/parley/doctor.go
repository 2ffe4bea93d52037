package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/app"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

func (c *cli) doctorCommand() *cobra.Command {
	var asJSON, accept bool
	cmd := c.reading("doctor", "Check everything, and say how to mend what is wrong", func(ctx context.Context, client *control.Client, _ []string) error {
		if accept {
			if err := c.acceptDatabase(ctx); err != nil {
				return err
			}
		}
		hint("Checking %s; each model gets one small request...", client.Dir)
		report := struct {
			OK     bool          `json:"ok"`
			Checks []admin.Check `json:"checks"`
		}{OK: true}
		note := func(check admin.Check) error {
			report.OK = report.OK && check.Status != admin.CheckFailed
			report.Checks = append(report.Checks, check)
			if !asJSON {
				fmt.Printf("%-4s  %s: %s\n", check.Status, harmless(check.Name), harmless(check.Detail))
				if check.Fix != "" {
					fmt.Println("      " + check.Fix)
				}
			}
			return nil
		}
		err := admin.RunChecks.Stream(ctx, client, control.None{}, note)
		var fault *store.Fault
		if errors.As(err, &fault) {
			err = note(admin.Check{Name: health.Database, Status: admin.CheckFailed, Detail: fault.Problem, Fix: fault.Cure})
		} else if err != nil && ctx.Err() == nil {
			err = note(admin.Check{Name: "start", Status: admin.CheckFailed, Detail: err.Error(), Fix: "Parley cannot start until this is mended; then run the doctor again."})
		}
		if err == nil && asJSON {
			err = printJSON(report)
		}
		if err == nil && !report.OK {
			err = errReported
		}
		return err
	})
	cmd.PreRun = func(*cobra.Command, []string) { c.logLevel = slog.LevelError } // the findings repeat the warnings
	cmd.Flags().BoolVar(&accept, "accept-database", false, "go on with a database that is older, from elsewhere or missing")
	return jsonFlag(cmd, &asJSON)
}

const checkAccess = "What was revoked or erased after the database was copied is back: check `parley token list` and `parley pair list`, and repeat any `parley forget`."

func (c *cli) acceptDatabase(ctx context.Context) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	if err := app.AcceptDatabase(ctx, o); err != nil {
		return err
	}
	hint("The database is accepted as it is. %s", checkAccess)
	return nil
}

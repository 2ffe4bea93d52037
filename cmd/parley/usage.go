package main

import (
	"context"
	"encoding/csv"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
)

func (c *cli) usageCommand() *cobra.Command {
	var asJSON, asCSV bool
	var query store.UsageQuery
	cmd := c.reading("usage", "Sum the tokens used, and their cost", func(ctx context.Context, client *control.Client, _ []string) error {
		sums, err := admin.ReadUsage.Call(ctx, client, query)
		if err != nil {
			return err
		}
		if asCSV {
			return printUsageCSV(query.By, sums)
		}
		return printList(sums, asJSON, strings.ToUpper(query.By)+" TURNS INPUT CACHED OUTPUT COST", func(s store.UsageSum) []string {
			return []string{s.Key + " " + strings.Join(s.Identities, ", "), strconv.Itoa(s.Turns), strconv.Itoa(s.Input), strconv.Itoa(s.Cached), strconv.Itoa(s.Output), s.CostIn("en")}
		})
	})
	cmd.Flags().StringVar(&query.By, "by", "person", "person, conversation, model or day")
	cmd.Flags().IntVar(&query.Days, "days", 30, "how many UTC days, today included")
	cmd.Flags().StringVar(&query.Person, "person", "", "only this person's")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	jsonFlag(cmd, &asJSON).MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

// printUsageCSV leaves a cost empty if none of it is known.
func printUsageCSV(by string, sums []store.UsageSum) error {
	rows := [][]string{{by, "identities", "turns", "inputTokens", "cachedTokens", "outputTokens", "cost", "unpricedTokens"}}
	for _, s := range sums {
		cost := strconv.FormatFloat(s.Cost.Dollars(), 'f', -1, 64)
		if s.Cost == 0 && s.Unpriced > 0 {
			cost = ""
		}
		key := s.Key
		if by != "day" {
			key = textCell(key)
		}
		rows = append(rows, []string{key, textCell(strings.Join(s.Identities, " ")), strconv.Itoa(s.Turns),
			strconv.Itoa(s.Input), strconv.Itoa(s.Cached), strconv.Itoa(s.Output), cost, strconv.Itoa(s.Unpriced)})
	}
	return csv.NewWriter(os.Stdout).WriteAll(rows)
}

// textCell keeps a spreadsheet from reading a name as a formula, a number or a date.
func textCell(name string) string {
	name = harmless(name)
	if first, _ := utf8.DecodeRuneInString(name); name == "" || unicode.IsLetter(first) {
		return name
	}
	return "'" + name
}

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/parley/parley/internal/base/text"
)

// argsOf checks the number of arguments against the command's Use line.
func argsOf(cmd *cobra.Command, args []string) error {
	least, most := 0, 0
	for _, word := range strings.Fields(cmd.Use)[1:] {
		most++
		if !strings.HasPrefix(word, "[") {
			least++
		}
		if strings.Contains(word, "...") {
			most += len(args)
		}
	}
	if len(args) < least || len(args) > most {
		return fmt.Errorf("usage: %s", cmd.UseLine())
	}
	return nil
}

// stdout is the real one, even after muteStdout.
var stdout = os.Stdout

// muteStdout hides the lines that the Lark SDK prints whatever logger it is given.
func muteStdout() {
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		os.Stdout = null
	}
}

// hint writes to stderr, which keeps stdout for what a script wants.
func hint(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// harmless keeps other people's text from sending escape codes to the terminal.
func harmless(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, s)
}

func jsonFlag(cmd *cobra.Command, asJSON *bool) *cobra.Command {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
	return cmd
}

func printJSON[T any](v T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printList prints items as JSON, or as a table under space-separated headings.
func printList[T any](items []T, asJSON bool, headings string, cells func(T) []string) error {
	if asJSON {
		return printJSON(append([]T{}, items...))
	}
	if len(items) == 0 {
		hint("None.")
		return nil
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(headings, " ", "\t"))
	for _, item := range items {
		row := cells(item)
		for i, cell := range row {
			row[i] = text.Line(cell, 300)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

func minute(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format("2006-01-02 15:04")
}

// collect returns a receiver that appends to a list.
func collect[T any](list *[]T) func(T) error {
	return func(item T) error {
		*list = append(*list, item)
		return nil
	}
}

package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/base/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: argsOf, Run: func(*cobra.Command, []string) {
		fmt.Printf("parley %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	}}
}

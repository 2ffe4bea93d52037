//go:build race

package e2e

func init() {
	buildFlags = append(buildFlags, "-race")
	testsPerCore = 2
}

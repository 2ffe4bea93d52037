// Package version names this build. It does no I/O.
package version

import "runtime/debug"

// release is set by the linker in released builds.
var release string

// String returns the release, the module's version, or "dev".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

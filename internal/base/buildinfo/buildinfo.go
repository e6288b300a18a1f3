// Package buildinfo says which release the program is.
package buildinfo

import "runtime/debug"

// release is set by the linker, in the builds that make release runs.
var release string

// Version is the release's, such as v1.2.0. In any other build it is what Go recorded for the main module, or "(devel)".
func Version() string {
	if release != "" {
		return release
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

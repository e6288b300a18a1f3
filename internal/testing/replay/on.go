//go:build replay

package replay

import "runtime"

// Enabled reports whether this binary was built with the overlay.
const Enabled = true

func init() {
	seedRuntime, turns, own, freeze = runtime.ReplaySeed, runtime.ReplayTurns, runtime.ReplayOwn, runtime.ReplayFreeze
}

// Package invariant lets the core assert what must always hold. The assertions are compiled only with the build
// tag "picket_invariants", which the simulation sets, so they cost users nothing and can never stop their process.
//
// Guard each with Enabled, so that neither the condition nor the message is computed without the tag:
//
//	if invariant.Enabled {
//		invariant.Check(next > last, "slot %d follows slot %d", next, last)
//	}
package invariant

import "fmt"

// Check panics, in a build with the tag, unless holds is true. The message says what has gone wrong.
func Check(holds bool, format string, args ...any) {
	if Enabled && !holds {
		panic("broken invariant: " + fmt.Sprintf(format, args...))
	}
}

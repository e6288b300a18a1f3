//go:build picket_invariants

package invariant

// Enabled reports whether this build checks the invariants.
const Enabled = true

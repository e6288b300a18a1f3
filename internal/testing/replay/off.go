//go:build !replay

package replay

// Enabled reports whether this binary was built with the overlay.
const Enabled = false

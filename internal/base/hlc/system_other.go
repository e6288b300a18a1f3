//go:build !linux && !darwin

package hlc

// System returns this machine's clocks.
func System() Source { return NewRuntime(0) }

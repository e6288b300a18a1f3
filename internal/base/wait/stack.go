package wait

// GrowStack is for the start of a goroutine that will call deep. Its stack then
// grows once while it is empty, and not several times with every frame to copy.
//
//go:noinline
func GrowStack() { reserve(false) }

// reserve has a large frame, and leaves it untouched unless it is told otherwise.
//
//go:noinline
func reserve(touch bool) {
	if touch {
		var frame [10 << 10]byte
		keep(&frame[0])
	}
}

//go:noinline
func keep(*byte) {}

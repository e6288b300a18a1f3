//go:build replay

package sim

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/testing/replay"
)

var (
	seed        = flag.Uint64("seed", 0, "the seed to run")
	showHistory = flag.Bool("history", false, "print the history")
)

// Command simulate runs this once for each seed, and judges the result.
func TestSeed(t *testing.T) {
	replay.Run(t, *seed, func(t *testing.T) {
		result, history := Run(t, *seed)
		if *showHistory {
			fmt.Print(history)
		}
		require.NoError(t, result.Print())
	})
}

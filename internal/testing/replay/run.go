package replay

import (
	"crypto/rand"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"github.com/oklog/ulid/v2"
)

// With the overlay these are the runtime's. Without it goroutines have no owners, and none is frozen.
var (
	seedRuntime = func(uint64) {}
	turns       = func() uint64 { return 0 }
	own         = func(uint16) uint16 { return 0 }
	freeze      = func(uint16, bool) {}
)

// Run runs f in a bubble whose scheduling and randomness follow from the seed. A process calls it once,
// so that nothing which an earlier run left in a cache or a pool can matter.
func Run(t *testing.T, seed uint64, f func(*testing.T)) {
	cryptotest.SetGlobalRandom(t, seed)
	ulid.DefaultEntropy().(*ulid.LockedMonotonicReader).MonotonicReader = ulid.Monotonic(rand.Reader, 0)
	seedRuntime(seed)
	synctest.Test(t, f)
}

// Turns returns how often a goroutine has been scheduled. Two runs that differ at all soon differ in this.
func Turns() uint64 { return turns() }

// An Owner stands for a simulated process, and is below 4096. Goroutines inherit theirs.
type Owner uint16

// Nobody is the owner of the test's own goroutines.
const Nobody Owner = 0

// Enter gives the calling goroutine to o, until it calls leave.
func (o Owner) Enter() (leave func()) {
	former := own(uint16(o))
	return func() { own(former) }
}

// Freeze is SIGSTOP: until Thaw, none of o's goroutines wakes, for a timer or anything else, while time goes on.
func (o Owner) Freeze() { freeze(uint16(o), true) }

// Thaw is SIGCONT.
func (o Owner) Thaw() { freeze(uint16(o), false) }

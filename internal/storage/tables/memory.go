package tables

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// fullMemTables is a share in which sixteen LSMs have the largest memtables, with some to spare.
const fullMemTables = 18 * 2 * memTableSize

// memory shares one budget among the block cache, the memtables, and the caches of the LSMs' owners.
// The smallest memtables come on top of it, or hundreds of idle LSMs would leave a busy one nothing.
type memory struct {
	blocks     *pebble.Cache
	ownerShare int64
	tableShare int64
	lsms       atomic.Int64

	mu      sync.Mutex
	granted atomic.Int64    // of tableShare, which a large batch can overdraw; it is read without mu too
	sizes   map[int64]int64 // how many LSMs have an allowance of each size
}

// newMemory gives the memtables three quarters of the budget until they have fullMemTables, and a quarter of the rest.
// Of what is left, the block cache gets two thirds.
func newMemory(budget int64) *memory {
	tableShare := min(budget/4*3, fullMemTables/3*2+budget/4)
	ownerShare := (budget - tableShare) / 3
	return &memory{
		// Pebble picks the number of shards from this size and GOMAXPROCS. With room for the memtables in it,
		// a shard could be too small for a filter: see TestFiltersStayInMemoryWithAnyNumberOfProcessors.
		blocks:     pebble.NewCache(budget - tableShare - ownerShare),
		ownerShare: ownerShare,
		tableShare: tableShare,
		sizes:      map[int64]int64{},
	}
}

// An allowance is the size that one LSM's memtables may have. It never falls, since Pebble's memtables never shrink.
// It has one user at a time.
type allowance struct {
	memory   *memory
	size     int64
	uncredit func()
}

// footprint is what memtables of that size take: one is written, and one is being flushed or kept for reuse.
func footprint(size int64) int64 { return 2 * size }

func (m *memory) open() *allowance {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lsms.Add(1)
	m.sizes[minMemTableSize]++
	return &allowance{memory: m, size: minMemTableSize, uncredit: m.credit(minMemTableSize)}
}

// credit enlarges the block cache by what Pebble charges to it for memtables of that size, so that blocks keep their share.
// The cache has no way to be resized but a reservation below zero: see TestBusyLSMsStayInTheBudgetAndLeaveTheBlockCacheItsShare.
func (m *memory) credit(size int64) (undo func()) { return m.blocks.Reserve(-int(footprint(size))) }

// affords reports whether memtables may grow from one size to another. The first half of the share goes to whoever asks.
// Beyond that, every LSM must be able to grow as far, or those that are busy first would leave the others nothing. The caller holds mu.
func (m *memory) affords(from, to int64) bool {
	if m.granted.Load()+footprint(to-from) <= m.tableShare/2 {
		return true
	}
	needed := m.granted.Load()
	for size, lsms := range m.sizes {
		needed += lsms * footprint(max(0, to-size))
	}
	return needed <= m.tableShare
}

// tryDouble reports whether the budget had room.
func (a *allowance) tryDouble() bool {
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	if !a.memory.affords(a.size, 2*a.size) {
		return false
	}
	a.resize(2 * a.size)
	return true
}

// overdraw is for growth that cannot be refused.
func (a *allowance) overdraw(size int64) {
	a.memory.mu.Lock()
	defer a.memory.mu.Unlock()
	if size > a.size {
		a.resize(size)
	}
}

// resize is called with the memory's mu held.
func (a *allowance) resize(size int64) {
	m := a.memory
	m.granted.Add(footprint(size - a.size))
	m.sizes[a.size]--
	m.sizes[size]++
	// The new credit comes first, so that no block is evicted in between.
	uncredit := m.credit(size)
	a.uncredit()
	a.size, a.uncredit = size, uncredit
}

func (a *allowance) close() {
	m := a.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lsms.Add(-1)
	m.granted.Add(-footprint(a.size - minMemTableSize))
	m.sizes[a.size]--
	a.uncredit()
}

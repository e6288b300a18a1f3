package tables

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// Pebble's first memtable has the least size. Each is twice the last, unless that was flushed before it was half full.
	minMemTableSize = 256 << 10
	memTableSize    = 8 << 20

	// Beside its bytes in a batch, an entry takes under usualOverhead in a memtable on average.
	// Pebble wants up to worstOverhead to be free for it.
	usualOverhead, worstOverhead = 48, 200
)

// memTables keeps an LSM's memtables within their allowance. Pebble's limit is fixed at Open, before
// anyone knows which LSMs will be busy. So one that may not grow is flushed before it is half full.
type memTables struct {
	// turn is a lock on the rest, and on writing. A wait for it can be given up.
	turn      chan struct{}
	allowance *allowance
	filled    int64           // since the last forced flush
	flushed   <-chan struct{} // closed when that flush is over; nil before the first
}

func newMemTables(m *memory) *memTables {
	t := &memTables{turn: make(chan struct{}, 1), allowance: m.open()}
	t.unlock()
	return t
}

func (t *memTables) unlock() { t.turn <- struct{}{} }

// apply writes a batch. It may wait for a flush, until ctx ends.
func (t *memTables) apply(ctx context.Context, db *pebble.DB, batch *pebble.Batch) error {
	if err := wait.For(ctx, t.turn); err != nil {
		return err
	}
	defer t.unlock()
	bytes, entries := int64(batch.Len()), int64(batch.Count())
	if err := t.makeRoom(ctx, db, bytes+entries*worstOverhead); err != nil {
		return err
	}
	t.filled += bytes + entries*usualOverhead
	return db.Apply(batch, pebble.NoSync)
}

func (t *memTables) makeRoom(ctx context.Context, db *pebble.DB, need int64) error {
	// Pebble grows a memtable for a batch, however it is flushed.
	for !t.holds(need) {
		t.allowance.overdraw(2 * t.allowance.size)
	}
	for !t.holds(t.filled + need) {
		grown := t.allowance.tryDouble()
		if !grown {
			return t.flushEarly(ctx, db)
		}
	}
	return nil
}

// holds reports whether that many bytes can be written between forced flushes with no growth past the allowance.
func (t *memTables) holds(bytes int64) bool {
	const emptyMemTable = 4 << 10
	return t.allowance.size >= memTableSize || emptyMemTable+bytes < t.allowance.size/2
}

// flushEarly waits for the flush before it. Pebble would let small memtables pile up to twice the size of the largest.
func (t *memTables) flushEarly(ctx context.Context, db *pebble.DB) error {
	if t.flushed != nil {
		if err := wait.For(ctx, t.flushed); err != nil {
			return err
		}
	}
	return t.rotate(db)
}

func (t *memTables) rotate(db *pebble.DB) (err error) {
	t.filled = 0
	t.flushed, err = db.AsyncFlush()
	return err
}

// startFlush returns a channel that is closed when all that has been written is in tables.
func (t *memTables) startFlush(ctx context.Context, db *pebble.DB) (<-chan struct{}, error) {
	if err := wait.For(ctx, t.turn); err != nil {
		return nil, err
	}
	defer t.unlock()
	err := t.rotate(db)
	return t.flushed, err
}

// measure accounts for growth from writes that went straight to Pebble, as a copy's do. It comes after a flush.
func (t *memTables) measure(ctx context.Context, db *pebble.DB) error {
	if err := wait.For(ctx, t.turn); err != nil {
		return err
	}
	defer t.unlock()
	// Pebble gives only the sum of the sizes.
	if m := db.Metrics().MemTable; m.Count == 1 {
		t.allowance.overdraw(int64(m.Size))
	}
	return nil
}

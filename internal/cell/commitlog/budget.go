package commitlog

import (
	"sync/atomic"

	"github.com/picketdb/picket/internal/base/wait"
)

// A Budget bounds the bytes that all of a process's logs hold and the bucket lacks. Each log has a bound
// of its own too, but those would add up with the cells: see TestLogsShareOneBudget.
type Budget struct {
	limit int64
	used  atomic.Int64
	freed wait.Broadcast
}

// NewBudget returns one that lets logs take records until they hold limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// spent returns nil while there is room, and otherwise a channel to wait for before asking again.
func (b *Budget) spent() <-chan struct{} {
	if b.used.Load() < b.limit {
		return nil
	}
	freed := b.freed.Next()
	if b.used.Load() < b.limit {
		return nil
	}
	return freed
}

func (b *Budget) take(bytes int) { b.used.Add(int64(bytes)) }

func (b *Budget) free(bytes int) {
	b.used.Add(-int64(bytes))
	b.freed.Wake()
}

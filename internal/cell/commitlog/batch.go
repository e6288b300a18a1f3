package commitlog

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A Batch is records that become durable together.
type Batch[E any] struct {
	records     codec.Encoder
	effects     E
	first, last hlc.Timestamp // of its records
	opened      time.Time     // when the first came
	crowded     bool          // a record came while another batch was in flight
	urgent      atomic.Bool   // someone is waiting for it in Hurry
	exempt      bool          // it waits for no turn

	sent bool
	// next is the first slot that may have records which come after it.
	next wal.Position

	done chan struct{}
	err  error // set before done is closed
}

func newBatch[E any]() *Batch[E] { return &Batch[E]{done: make(chan struct{})} }

func (b *Batch[E]) finish(err error) {
	b.records = nil
	b.err = err
	close(b.done)
}

func (b *Batch[E]) finished() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// Await returns once b, which may be nil, is durable and applied. After an error it may be in the log all the same.
func (b *Batch[E]) Await(ctx context.Context) error {
	if b == nil {
		return nil
	}
	if err := wait.For(ctx, b.done); err != nil {
		return err
	}
	return b.err
}

// Err is Await that does not wait. It is nil while b is on its way.
func (b *Batch[E]) Err() error {
	if !b.finished() {
		return nil
	}
	return b.err
}

// NeverSent reports whether b was dropped before it went anywhere, which alone proves that it is not in the log.
func (b *Batch[E]) NeverSent() bool { return b.finished() && !b.sent }

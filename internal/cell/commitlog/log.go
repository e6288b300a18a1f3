// Package commitlog makes a writer's records durable, in order.
//
// Records gather in a batch. A batch goes to the replicas, if a view is acting, and into a slot: one object of the log in
// the bucket. Several batches and slots are in flight at once. A batch is durable once a write quorum has synced it, or the
// bucket has it and all before it. It is then applied, and only then are those who wait for it told.
//
// The log knows nothing of what records mean, nor of buckets and databases: it reaches those through an Env.
package commitlog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/storage/wal"
)

// An Env is the world around a log. E is what its owner keeps with each batch.
type Env[E any] struct {
	// Lock guards the log, and the methods whose names end in Locked need it held. It is the owner's, so that the
	// owner can mint a timestamp and append its record in one step, and records are in the order of their timestamps.
	Lock    *sync.Mutex
	Service *service.Service
	// Put writes one slot, given how many of the epoch's slots are known to be durable.
	Put      func(ctx context.Context, at wal.Position, durable uint64, batches ...[]byte) error
	Replicas Replicas
	// OnDurable hears of each batch, and whether replicas had it before the bucket.
	OnDurable func(byReplicas bool)
	// Apply takes each durable batch, in order and without the lock. next is the first slot that may have later records.
	Apply func(effects *E, next wal.Position) error
	// AppliedLocked follows each Apply that succeeds.
	AppliedLocked func(effects *E, backlog Backlog)
	// MaxBacklog is how many bytes of backlog may pile up before the log is full.
	MaxBacklog int
	Budget     *Budget
	Pacer      *Pacer
}

// Replicas keep the batches that the bucket lacks. No method blocks.
type Replicas interface {
	// View is nil while they acknowledge nothing.
	View() *wal.View
	// Add takes every batch, with the timestamp of its last record.
	Add(last hlc.Timestamp, records []byte)
	// Synced returns how far a write quorum has the log. When that changes, the owner calls Log.ReplicasChanged.
	Synced() hlc.Timestamp
	// Trim hears how far the bucket has it.
	Trim(stored hlc.Timestamp)
}

// A Record is one entry of the log.
type Record interface {
	// At is above that of the record before.
	At() hlc.Timestamp
	Encode(*codec.Encoder)
}

// A Backlog is the log that is applied and in no checkpoint: what a successor would have to replay.
type Backlog struct{ Slots, Bytes int }

// A Start is where a writer's log begins. The bucket has everything before it, and that is applied.
type Start struct {
	Next wal.Position
	// Last is the timestamp of the last record.
	Last    hlc.Timestamp
	Backlog Backlog
}

// A Log is one writer's, for one epoch. After its first failure nothing more becomes durable.
type Log[E any] struct {
	env Env[E]
	// due wakes the loop that sends, and progress the one that acknowledges.
	due, progress wait.Signal
	// room wakes when the log may no longer be full.
	room wait.Broadcast

	// Under env.Lock:
	open     *Batch[E]   // takes new records
	flight   []*Batch[E] // sent and not yet applied, in order
	newest   *Batch[E]   // holds the newest record
	lastCut  time.Time
	lastSize int           // of the batch that was cut then
	durable  hlc.Timestamp // the end of the last batch that is
	uploads  uploads
	place    place
	// replay is the first slot that may have records which are not applied.
	replay  wal.Position
	backlog Backlog
	err     error
}

// New returns a log that sends nothing until Run.
func New[E any](env Env[E], start Start) *Log[E] {
	return &Log[E]{
		env:      env,
		due:      wait.NewSignal(),
		progress: wait.NewSignal(),
		open:     newBatch[E](),
		durable:  start.Last,
		uploads:  uploads{filling: &slot{at: start.Next}, stored: start.Last, reached: start.Next},
		replay:   start.Next,
		backlog:  start.Backlog,
	}
}

// FullLocked returns nil if the log takes another record, and otherwise a channel to wait for before asking again.
func (l *Log[E]) FullLocked() <-chan struct{} {
	if len(l.open.records) >= batchBytes || l.backlog.Bytes >= l.env.MaxBacklog {
		return l.room.Next()
	}
	return l.env.Budget.spent()
}

// EffectsLocked returns what the owner keeps with the batch that takes the next record.
func (l *Log[E]) EffectsLocked() *E { return &l.open.effects }

// AppendLocked adds a record to the open batch. The caller has seen, under the same hold of the lock, that the service lasts.
func (l *Log[E]) AppendLocked(r Record) {
	if invariant.Enabled {
		l.checkAppend(r.At())
	}
	b := l.open
	before := len(b.records)
	first := before == 0
	if first {
		// Batches come in like sizes, and to grow by steps would copy each several times.
		b.records = make(codec.Encoder, 0, min(l.lastSize+l.lastSize/4, 256<<10))
	}
	r.Encode(&b.records)
	l.env.Budget.take(len(b.records) - before)
	b.last = r.At()
	b.crowded = b.crowded || len(l.flight) > 0
	if first {
		b.first = b.last
		b.opened = time.Now()
		l.newest = b
	}
	if first || len(b.records) >= batchBytes {
		l.due.Raise()
	}
}

func (l *Log[E]) checkAppend(at hlc.Timestamp) {
	last := l.durable
	if l.newest != nil {
		last = l.newest.last
	}
	invariant.Check(at > last, "the record at %d follows the one at %d", at, last)
	invariant.Check(at > l.uploads.promised, "a record at %d comes after the log was promised to have none up to %d", at, l.uploads.promised)
	invariant.Check(!l.open.finished(), "a record at %d comes after the log's last batch", at)
}

// NewestLocked returns the batch that has the newest record, or nil. Once it is durable, so is all that has been appended.
func (l *Log[E]) NewestLocked() *Batch[E] { return l.newest }

// HoldingLocked returns the batch of the record with that timestamp, which is not yet applied.
func (l *Log[E]) HoldingLocked(at hlc.Timestamp) *Batch[E] {
	b := l.open
	if i := slices.IndexFunc(l.flight, func(sent *Batch[E]) bool { return at <= sent.last }); i >= 0 {
		b = l.flight[i]
	}
	if invariant.Enabled {
		invariant.Check(b.first <= at && at <= b.last, "no batch that is unapplied has the record at %d", at)
	}
	return b
}

// NotDurableLocked returns the batch whose turn it will be to make the log durable up to a timestamp, or nil if it is.
func (l *Log[E]) NotDurableLocked(at hlc.Timestamp) *Batch[E] {
	if at <= l.durable {
		return nil
	}
	if i := slices.IndexFunc(l.flight, func(sent *Batch[E]) bool { return at <= sent.last }); i >= 0 {
		return l.flight[i]
	}
	return l.newest
}

// Hurry is b.Await for a caller that should not wait for other records to share the batch.
func (l *Log[E]) Hurry(ctx context.Context, b *Batch[E]) error {
	if b != nil && !b.urgent.Swap(true) {
		l.due.Raise()
	}
	return b.Await(ctx)
}

// ReplicasChanged has the log look again at their view, and at what they have synced.
func (l *Log[E]) ReplicasChanged() {
	l.progress.Raise()
	l.due.Raise()
}

// Backlog also returns where a replay would start if a checkpoint took in all that is applied now.
func (l *Log[E]) Backlog() (Backlog, wal.Position) {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	return l.backlog, l.replay
}

// Checkpointed takes from the backlog what Backlog returned before a checkpoint that has since been published.
func (l *Log[E]) Checkpointed(covered Backlog) {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	l.backlog.Slots -= covered.Slots
	l.backlog.Bytes -= covered.Bytes
	if invariant.Enabled {
		invariant.Check(l.backlog.Slots >= 0 && l.backlog.Bytes >= 0, "a checkpoint covers %v, which is more than the backlog", covered)
	}
	l.room.Wake()
}

// Stalled returns the age of the oldest batch that has been sent and is not durable, or 0. It leaves
// out the wait for a turn, or a node that keeps to its budget would pass for one whose bucket is away.
func (l *Log[E]) Stalled() time.Duration {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	if len(l.flight) == 0 || l.waitsOnlyForTurn() {
		return 0
	}
	return min(time.Since(l.flight[0].opened), time.Since(l.place.resumed))
}

// Err returns the log's first failure, or nil.
func (l *Log[E]) Err() error {
	l.env.Lock.Lock()
	defer l.env.Lock.Unlock()
	return l.err
}

// fail stops the writer. A slot that failed may be missing, and what came after it would lie beyond a hole.
func (l *Log[E]) fail(err error) {
	l.env.Lock.Lock()
	if l.err == nil {
		l.err = err
	}
	l.env.Lock.Unlock()
	l.env.Service.Halt(err)
	l.env.Service.AbortIO(err)
	l.uploads.moved.Wake()
}

package run

import (
	"cmp"
	"context"
	"time"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Budget is the time and the memory that one statement has.
type Budget struct {
	ctx      context.Context
	started  time.Time
	timeout  time.Duration
	deadline time.Time
	// held is how many of the bytes are in use.
	held, bytes int
	// pinned are further bytes, of operands that wait for the rest of their expression.
	pinned int
	// reserve, unless it is nil, has granted reserved.
	reserve  func(total int) error
	reserved int
}

// reserveStep is how much memory a statement has without asking, and asks for beyond what it needs.
const reserveStep = 256 << 10

// NewBudget starts the clock. It asks reserve, which may be nil, before the statement's memory reaches a new peak.
func NewBudget(ctx context.Context, timeout time.Duration, bytes int, reserve func(total int) error) *Budget {
	now := time.Now()
	return &Budget{ctx: ctx, started: now, timeout: timeout, deadline: now.Add(timeout), bytes: bytes, reserve: reserve, reserved: reserveStep}
}

// Step returns an error once the time is up, or the context has ended.
func (b *Budget) Step() error {
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	if time.Until(b.deadline) < 0 {
		return fault.New(fault.Timeout, "", "the statement has run for its limit of %s: EXPLAIN shows whether it uses an index", b.timeout)
	}
	return nil
}

// Pause stops the clock until the function that it returns is called.
func (b *Budget) Pause() (resume func()) {
	left := time.Until(b.deadline)
	return func() { b.deadline = time.Now().Add(left) }
}

// Allow returns an error unless that many more bytes would fit.
func (b *Budget) Allow(bytes int) error {
	bytes += b.pinned
	if bytes > b.bytes-b.held {
		return fault.New(fault.Memory, "", "the statement needs more than its limit of %d MiB of memory: have it sort, collect or change less at a time", b.bytes>>20)
	}
	if b.reserve == nil || b.held+bytes <= b.reserved {
		return nil
	}
	b.reserved = b.held + bytes + reserveStep
	return b.reserve(b.reserved)
}

// Keep counts bytes until the statement ends.
func (b *Budget) Keep(bytes int) error {
	err := b.Allow(bytes)
	b.held += bytes
	return err
}

// StartedAt is in milliseconds since 1970.
func (b *Budget) StartedAt() int64 { return b.started.UnixMilli() }

// A holding is the part of a budget that one operator uses, and gives back at once. It is a function.Env.
type holding struct {
	*Budget
	size int
	// meter is the holding's own, so that a large list counts once however many of its rows have that.
	meter *value.Meter
}

func (b *Budget) newHolding() *holding { return &holding{Budget: b} }

func (h *holding) add(bytes int) error {
	h.size += bytes
	return h.Keep(bytes)
}

// Hold counts a value.
func (h *holding) Hold(v value.Value) error {
	if h.meter == nil {
		h.meter = new(value.Meter)
	}
	_, fresh, err := h.meter.Measure(v, h.bytes)
	return cmp.Or(err, h.add(fresh))
}

func (h *holding) holdRow(r Row) error { return h.Hold(value.List(r)) }

func (h *holding) release() {
	h.held -= h.size
	h.size, h.meter = 0, nil
}

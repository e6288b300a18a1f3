package cell

import (
	"cmp"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// expiryBatch is how many expired keys are returned at a time.
const expiryBatch = 2048

// Deadlines follows those of a cell's keys. A cell has one at a time.
type Deadlines struct {
	cell *Cell
	// first is at or below all of them, but for those that the sequencer has yet to hand over.
	first hlc.Timestamp
}

// Deadlines makes no request.
func (c *Cell) Deadlines() *Deadlines {
	d := &Deadlines{cell: c, first: hlc.Max}
	c.sequencer.locked(func(m *machine.Machine) {
		if m.State().Expiring() {
			d.first = 0
		}
	})
	return d
}

// Await returns once a key may have expired.
func (d *Deadlines) Await(ctx context.Context) error {
	s := d.cell.sequencer
	for {
		set := s.deadlineSet.Next()
		s.locked(func(*machine.Machine) {
			d.first = min(d.first, cmp.Or(s.newDeadline, hlc.Max))
			s.newDeadline = 0
		})
		left := d.first.Sub(d.cell.clock.Physical())
		if left < 0 {
			return nil
		}
		// The clock is steered, so a long wait is taken in steps.
		if err := wait.AtMost(ctx, set, min(left+time.Millisecond, time.Minute)); err != nil {
			return err
		}
	}
}

// Expired returns some keys whose deadlines have passed, and whether there are more. It leaves out those that are reserved.
// It returns a key again until the caller has deleted it.
func (d *Deadlines) Expired(ctx context.Context) (_ []kv.Item, more bool, _ error) {
	c := d.cell
	q := mvcc.ExpiryQuery{Keys: c.info.Span, From: d.first, Now: c.clock.Now(), Limit: expiryBatch}
	c.sequencer.locked(func(m *machine.Machine) { q.Skip = m.State().Reserved() })
	found, err := readLSM(ctx, c.lsm, func(db *pebble.DB) (mvcc.Expired, error) { return mvcc.FindExpired(db, q) })
	if err == nil && !found.Stale.Empty() {
		err = c.lsm.Apply(found.Stale)
	}
	if err != nil {
		return nil, false, err
	}
	d.first = found.First
	return found.Items, found.Next <= q.Now, nil
}

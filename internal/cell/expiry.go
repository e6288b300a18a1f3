package cell

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

const (
	// expiryBatch is how many expired keys one commit deletes.
	expiryBatch = 2048
	// expiryTimeout bounds the wait for a key that has been locked since it was found.
	expiryTimeout = 5 * time.Second
	// expirer stands for the coordinator in the ids of those commits. No process can have the name.
	expirer = "(expiry)"
)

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

// DeleteExpired deletes some keys whose deadlines have passed, and reports whether there are more. It leaves those that are locked.
func (d *Deadlines) DeleteExpired(ctx context.Context) (more bool, _ error) {
	c := d.cell
	now := c.clock.Now()
	q := mvcc.ExpiryQuery{Keys: c.info.Span, From: d.first, Now: now, Limit: expiryBatch}
	c.sequencer.locked(func(m *machine.Machine) { q.Skip = m.State().Locked() })
	found, err := readLSM(ctx, c.lsm, func(db *pebble.DB) (mvcc.Expired, error) { return mvcc.FindExpired(db, q) })
	if err == nil && !found.Stale.Empty() {
		err = c.lsm.Apply(found.Stale)
	}
	if err != nil {
		return false, err
	}
	d.first = found.First
	if len(found.Keys) > 0 {
		slices.SortFunc(found.Keys, bytes.Compare)
		r := kv.Request{ID: kernel.ID{Coordinator: expirer, Minted: int64(now), Home: string(c.info.Span.Start)}, Age: now, Snapshot: now}
		for _, key := range found.Keys {
			r.Writes = append(r.Writes, kv.Write{Key: key, Delete: true})
		}
		ctx, cancel := context.WithTimeout(ctx, expiryTimeout)
		defer cancel()
		_, err = c.submit(ctx, machine.Submission{Request: r, Decide: true, Expiry: true})
	}
	return found.Next <= now, err
}

package cell

import (
	"context"
	"fmt"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
)

// GetSpeculative is Get that does not wait for the log, so that commits to a hot key can share a PUT. The caller shows
// nothing of the item before CheckSource has found it durable, or a Request with that Source has committed.
// Otherwise it could show a write that is then lost: see TestTrapAnUpdateBuildsOnAWriteThatIsLost.
func (c *Cell) GetSpeculative(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, kv.Source, error) {
	if c.sequencer.machine.State().Format1() {
		// A node of that format's release may be the one to take the commit, and knows of no Source.
		item, err := c.Get(ctx, key, at)
		return item, kv.Source{}, err
	}
	item, pending, err := c.get(ctx, key, at, machine.SpeculativeRead)
	source := c.asSource()
	source.Key, source.Pending = key, pending
	return item, source, err
}

func (c *Cell) asSource() kv.Source { return kv.Source{Cell: c.info.ID, Epoch: c.epoch} }

// CheckSource implements kv.Speculator's. Only the source itself can vouch for a write: a successor knows no more of it than its log has.
func (c *Cell) CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, err error) {
	if !source.SameWriter(c.asSource()) {
		return false, fmt.Errorf("%w, which was read and may not have committed: cell %d has changed its writer", kv.ErrConflict, source.Cell)
	}
	holding, err := c.sequencer.notDurable(source.Pending)
	if holding == nil || err != nil || !wait {
		return holding == nil, err
	}
	err = c.log.Hurry(ctx, holding)
	if err != nil && ctx.Err() == nil {
		return false, fmt.Errorf("%w, which was read and may not have committed: %s", kv.ErrConflict, err.Error())
	}
	return err == nil, err
}

// notDurable returns the batch that has the record with a timestamp, or nil if that is durable.
func (s *sequencer) notDurable(at hlc.Timestamp) (*batch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.service.Check(0); err != nil {
		return nil, err
	}
	return s.log.NotDurableLocked(at), nil
}

// sourcesOf reports whether a request has read speculatively from this writer, and whether from any other of the cell.
func (c *Cell) sourcesOf(r kv.Request) (this, other bool) {
	isOther := func(source kv.Source) bool { return !source.SameWriter(c.asSource()) }
	return slices.ContainsFunc(r.Sources, c.asSource().SameWriter), slices.ContainsFunc(r.Sources, isOther)
}

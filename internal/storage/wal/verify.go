package wal

import (
	"context"
	"fmt"

	"github.com/picketdb/picket/internal/base/codec"
)

// Verify reads every object of the log, garbage too, and reports each with nil or
// its damage. It also requires the seal of each epoch that m's replay has left behind.
func (l Log) Verify(ctx context.Context, m Manifest, report func(size int64, damage error)) error {
	found, err := l.list(ctx, Position{}, false)
	if codec.IsUnreadable(err) {
		report(0, err)
		return nil
	} else if err != nil {
		return err
	}
	sealed := map[uint64]bool{}
	for f := range l.fetch(ctx, found.slots) {
		// A seal that is damaged is known by its size, and is not reported as missing too.
		sealed[f.at.Epoch] = sealed[f.at.Epoch] || f.slot.seal || f.size == sealSize
		switch {
		case isEmpty(f.err): // collected meanwhile; a replay finds out if it was needed
		case f.err == nil || codec.IsUnreadable(f.err):
			report(f.size, f.err)
		default:
			return f.err
		}
	}
	for epoch := m.Inherited + 1; epoch < m.Replay.Epoch; epoch++ {
		if !sealed[epoch] {
			report(0, fmt.Errorf("%w: the seal in %s%010d/ is missing", codec.ErrDamaged, l.prefix(), epoch))
		}
	}
	return l.verifyRecapped(ctx, m, report)
}

// verifyRecapped requires the slots and seals that a recap stands for, since no replay reads them.
func (l Log) verifyRecapped(ctx context.Context, m Manifest, report func(size int64, damage error)) error {
	if m.Recap == nil {
		return nil
	}
	c := cursor{log: l, at: m.Replay, visit: func(Position, []byte) error { return nil }}
	err := c.walk(ctx, m.Recap.End)
	if codec.IsUnreadable(err) {
		report(0, err)
		return nil
	}
	return err
}

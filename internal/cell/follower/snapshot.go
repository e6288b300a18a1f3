package follower

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
)

// A Snapshot is a follower's copy of a cell at one moment.
type Snapshot struct {
	env     *tables.Env
	cell    uint64
	copy    *followed
	state   *pebble.Snapshot
	horizon machine.Horizon
	gaps    machine.Gaps
}

// Snapshot holds the follower's present state, whatever it reads later.
func (f *Follower) Snapshot() (*Snapshot, error) {
	s := &Snapshot{env: f.env, cell: f.info.ID, copy: f.copy, horizon: f.copy.State.Horizon(), gaps: f.copy.State.Gaps()}
	f.copy.users.Add(1)
	err := f.copy.LSM.Use(func(db *pebble.DB) error {
		s.state = db.NewSnapshot()
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Get returns key as of a revision.
func (s *Snapshot) Get(ctx context.Context, key []byte, at hlc.Timestamp) (item kv.Item, err error) {
	err = s.read(ctx, at, func() (err error) {
		item, err = mvcc.Get(s.state, key, at)
		return err
	})
	return item, err
}

// Scan returns a page of keys as of a revision.
func (s *Snapshot) Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (page kv.Page, err error) {
	err = s.read(ctx, at, func() (err error) {
		page, err = mvcc.Scan(s.state, q, at)
		return err
	})
	return page, err
}

// History returns a page of the writes in keys above after, up to through.
func (s *Snapshot) History(ctx context.Context, keys span.Span, after, through hlc.Timestamp) (h kv.History, err error) {
	err = s.read(ctx, after, func() (err error) {
		h, err = s.gaps.History(after, func() (kv.History, error) { return mvcc.ReadHistory(s.state, keys, after, through) })
		return err
	})
	return h, err
}

func (s *Snapshot) read(ctx context.Context, at hlc.Timestamp, fn func() error) error {
	if err := errors.Join(context.Cause(ctx), s.horizon.Admit(at)); err != nil {
		return err
	}
	err := s.copy.LSM.Use(func(*pebble.DB) error { return fn() })
	if collected(ctx, s.env, s.copy.Log, err) {
		err = fmt.Errorf("the snapshot is %w: the writer has since collected a table that it needs; read again", kv.ErrTooOld)
	}
	if err != nil {
		return fmt.Errorf("cell %d: %w", s.cell, err)
	}
	return nil
}

// Close is called once, when no read is running.
func (s *Snapshot) Close() error {
	var err error
	if s.state != nil {
		err = s.state.Close()
	}
	return errors.Join(err, s.copy.release())
}

package cell

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// An lsm has the effects of a writer's durable records. A read of it may go to the bucket, so none runs under the sequencer's lock.
type lsm struct {
	*tables.LSM
	gaps    machine.Gaps // in its history; none is added while the cell serves
	cell    uint64
	service *service.Service
}

func (s *lsm) apply(effects *machine.Effects, next wal.Position) error {
	rows, err := effects.Finish(next)
	if err != nil {
		return err
	}
	return s.Apply(rows)
}

// load returns a with what memory did not know. It works on a copy, which a read that is given up may go on writing to.
func (s *lsm) load(ctx context.Context, a machine.Attempt) (machine.Attempt, error) {
	loaded, err := readLSM(ctx, s, func(db *pebble.DB) (*machine.Attempt, error) {
		err := a.LoadDecision(mvcc.Rows{DB: db})
		if err == nil && a.NeedsVersions() {
			err = mvcc.ReadVersions(db, func(versions *mvcc.Versions) error { return a.LoadVersions(versions) })
		}
		return &a, err
	})
	if err != nil {
		return machine.Attempt{}, err
	}
	return *loaded, nil
}

// readLSM makes a failed LSM's error an ErrStopped, since a reopen may mend it. It cannot mend damage.
func readLSM[T any](ctx context.Context, s *lsm, fn func(*pebble.DB) (T, error)) (T, error) {
	result, err := tables.Read(ctx, s.LSM, fn)
	switch {
	case err == nil:
		return result, nil
	case s.Err() == nil || codec.IsUnreadable(err):
		return result, fmt.Errorf("cell %d: %w", s.cell, err)
	}
	s.service.Halt(err)
	return result, s.service.Stopped()
}

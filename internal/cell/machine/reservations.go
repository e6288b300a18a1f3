package machine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// A reserved is a cell's part of a kv.Reservation, with its lock. It is no stage, so recovery
// never asks about it: see TestTrapRecoveryAbortsAStageOfAnOutsideLog.
type reserved struct {
	*kv.Reservation
	lock Lock
}

func reservedRecordOf(r *kv.Reservation) *Record {
	return &Record{kind: reservedRecord, id: kernel.ID{Coordinator: r.Name}, reservation: r}
}

// reserve places or releases the reservation, if any, of a transaction that has committed.
func (s *State) reserve(batch *pebble.Batch, r *kv.Reservation) error {
	switch {
	case r == nil:
		return nil
	case r.Release:
		return s.unreserve(batch, r.Name)
	}
	return s.stand(batch, reservedRecordOf(r))
}

func (s *State) unreserve(batch *pebble.Batch, name string) error {
	if held := s.reservations[name]; held != nil {
		delete(s.reservations, name)
		close(held.lock.released)
	}
	return batch.Delete(standingKey(reservedRecord, kernel.ID{Coordinator: name}), nil)
}

// checkReservations refuses an attempt that would change reserved keys, or reserve them too. It does not have it wait,
// since it could hold its own locks and its place in the node for days. Its caller tries again.
func (s *State) checkReservations(a *Attempt) error {
	if len(s.reservations) == 0 {
		return nil
	}
	own := a.Reservation
	wanted := new(footprint(nil, a.changes, a.Appends, own))
	for name, held := range s.reservations {
		if own != nil && own.Name == name || !held.lock.excludes(wanted) {
			continue
		}
		// Two stages that waited for each other on two participants would wait for ever.
		var kind error = &kv.BusyError{Released: held.lock.released}
		if own != nil {
			kind = kv.ErrConflict
		}
		return fmt.Errorf("%w: a key is %w, %s, which its domain or picket doubt can end", kind, kv.ErrReserved, name)
	}
	return nil
}

// Locked returns the keys that no commit can change at present, for a reservation or a stage.
func (s *State) Locked() span.Set {
	var spans []span.Span
	for _, held := range s.reservations {
		spans = append(spans, slices.Concat(held.Reads, held.Writes)...)
	}
	for _, staged := range s.stages {
		spans = append(spans, slices.Concat(staged.lock.reads, staged.lock.writes)...)
	}
	return span.NewSet(spans...)
}

// Reservations returns the names of those that the cell has a part of, but for any whose release is staged.
func (s *State) Reservations() []string {
	held := maps.Clone(s.reservations)
	for _, staged := range s.stages {
		if r := staged.record.reservation; r != nil && r.Release {
			delete(held, r.Name)
		}
	}
	return slices.Collect(maps.Keys(held))
}

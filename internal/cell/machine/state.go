package machine

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A State is what a cell's log adds up to. The writer steps it as it appends, and everyone else as they replay.
// It holds in memory all but the versions and the finished decisions, which only the LSM has.
type State struct {
	stages       map[kernel.ID]*stage
	undelivered  map[kernel.ID]*Record    // commits that some participant may not have applied
	guards       map[string]uint32        // by coordinator, the lowest epoch that is let in
	applied      map[string]hlc.Timestamp // by home, the highest revision that it has had written here
	reservations map[string]*reserved     // by name
	// expiring is set once any key has been given a deadline.
	expiring bool
	horizon  Horizon
	gaps     Gaps
	clock    hlc.Timestamp // the highest in any record
	format1  func() bool
}

// A stage is a staged record, and its lock on what it reads and writes.
type stage struct {
	record *Record
	lock   Lock
}

// KeepFormat1While has versions stored as the release of format 1 reads them, for as long as
// that may come to open the tables: see TestLargeValuesStayWholeWhileTheStoreHasFormat1.
func (s *State) KeepFormat1While(format1 func() bool) { s.format1 = format1 }

// Format1 reports whether the release of that format may still use the store.
func (s *State) Format1() bool { return s.format1() }

// Expiring reports whether any key has ever been given a deadline. If none has, nobody need read the LSM to look for one.
func (s *State) Expiring() bool { return s.expiring }

// Clock returns the timestamp of the last record.
func (s *State) Clock() hlc.Timestamp { return s.clock }

// Replay takes the records of one slot, and adds to batch what they do to the LSM. next is the slot that follows.
// Each new record first goes to keep, which may pass it over.
func (s *State) Replay(records []*Record, keep func(*Record) bool, next wal.Position, batch *pebble.Batch) error {
	for i, r := range records {
		if invariant.Enabled && i > 0 {
			invariant.Check(r.at > records[i-1].at, "a slot has the record at %d after the one at %d", r.at, records[i-1].at)
		}
		// A slot may hold several batches, and a checkpoint only the first of them.
		if r.at <= s.clock || !keep(r) {
			continue
		}
		if _, _, err := s.step(r, batch); err != nil {
			return err
		}
	}
	return markPosition(batch, next, s.clock)
}

// ApplyAhead commits a stage before the log says so, for a reader that has the decision from the home's log.
func (s *State) ApplyAhead(id kernel.ID, revision hlc.Timestamp, batch *pebble.Batch) error {
	_, _, err := s.step(&Record{kind: applyRecord, id: id, revision: revision}, batch)
	return err
}

// step takes one record, and adds to batch what it does to the LSM. It returns the
// changes that the record makes visible, and their revision.
func (s *State) step(r *Record, batch *pebble.Batch) (changes []mvcc.Change, revision hlc.Timestamp, err error) {
	previous := s.clock
	s.clock = max(s.clock, r.at)
	switch r.kind {
	case commitRecord:
		changes, revision = r.changes, r.at
		err = errors.Join(setDecision(batch, r.id, r.at), s.reserve(batch, r.reservation))
		if len(r.participants) > 0 {
			err = errors.Join(err, s.stand(batch, &Record{kind: r.kind, at: r.at, id: r.id, participants: r.participants}))
		}
	case abortRecord:
		err = setDecision(batch, r.id, 0)
	case deliveredRecord:
		err = s.dropUndelivered(batch, r.id)
	case applyRecord:
		changes, revision, err = s.endStage(batch, r)
	case horizonRecord:
		old := r.horizon.ForgottenRows()
		err = errors.Join(batch.DeleteRange(old.Start, old.End, nil), s.stand(batch, r))
	case stageRecord, guardRecord:
		err = s.stand(batch, r)
	case lossRecord:
		err = s.addGap(batch, previous, r.at)
	case reservedRecord, expiringRecord, extended: // no log has these
	}
	for _, change := range changes {
		if change.Effective() {
			err = errors.Join(err, change.Apply(batch, revision, s.format1()))
		}
		if change.Expires != 0 && !s.expiring {
			err = errors.Join(err, s.stand(batch, &Record{kind: expiringRecord}))
		}
	}
	return changes, revision, err
}

func (s *State) endStage(batch *pebble.Batch, r *Record) (changes []mvcc.Change, revision hlc.Timestamp, err error) {
	staged := s.stages[r.id]
	if staged == nil {
		return nil, 0, nil
	}
	delete(s.stages, r.id)
	close(staged.lock.released)
	// A commit is above all its prepare timestamps. A stage that is not below it is a duplicate, which arrived after the
	// first was applied. Its writes would go under later ones a second time: see TestTrapADuplicateStageArrivesAfterApply.
	if staged.record.at < r.revision {
		changes, revision = staged.record.committedAt(r.revision), r.revision
		err = s.reserve(batch, staged.record.reservation)
	}
	if len(changes) > 0 && revision > s.applied[r.id.Home] {
		err = errors.Join(err, s.stand(batch, &Record{kind: applyRecord, id: kernel.ID{Home: r.id.Home}, revision: revision}))
	}
	return changes, revision, errors.Join(err, batch.Delete(standingKey(stageRecord, r.id), nil))
}

func (s *State) dropUndelivered(batch *pebble.Batch, id kernel.ID) error {
	delete(s.undelivered, id)
	return batch.Delete(standingKey(commitRecord, id), nil)
}

// stand keeps a record that stays in force, in memory and in the LSM.
func (s *State) stand(batch *pebble.Batch, r *Record) error {
	s.remember(r)
	var e codec.Encoder
	r.Encode(&e)
	id := r.id
	if r.kind == guardRecord {
		id = kernel.ID{Coordinator: id.Coordinator} // each guard replaces its coordinator's last
	}
	return batch.Set(standingKey(r.kind, id), e, nil)
}

func (s *State) remember(r *Record) {
	switch r.kind {
	case stageRecord:
		s.stages[r.id] = &stage{record: r, lock: newLock(r.age, footprint(r.reads, r.changes, r.appends, r.reservation))}
	case commitRecord:
		s.undelivered[r.id] = r
	case guardRecord:
		s.guards[r.id.Coordinator] = r.id.Epoch
	case horizonRecord:
		s.horizon = r.horizon
	case applyRecord:
		s.applied[r.id.Home] = r.revision
	case reservedRecord:
		s.reservations[r.id.Coordinator] = &reserved{r.reservation, newLock(0, footprint(nil, nil, nil, r.reservation))}
	case expiringRecord:
		s.expiring = true
	case abortRecord, deliveredRecord, lossRecord, extended:
	}
}

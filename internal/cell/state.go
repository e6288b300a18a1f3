package cell

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/wal"
)

// The cell's own keys in Pebble, beside those of package mvcc.
const (
	decisionSpace = 'd' // d <id>: the revision, or 0 for an abort
	gapSpace      = 'g' // g <end>: a gap
	standingSpace = 'm' // m <kind> <id>: a record that is still in force
	positionKey   = "p" // the next slot of the log, and the clock
)

// state is a cell's state machine: records in, state out, with no clock and no
// network. The writer steps it as it sequences, and everyone else as they replay.
// It holds in memory all but the versions and the finished decisions.
type state struct {
	stages      map[kernel.ID]*stage
	undelivered map[kernel.ID]*record    // commits that some participant may not have applied
	guards      map[string]uint32        // by coordinator, the lowest epoch that is let in
	applied     map[string]hlc.Timestamp // by home, the highest revision that it has had written here
	horizon     horizon
	gaps        gaps
	clock       hlc.Timestamp // the highest in any record
}

// A stage is a staged record, and its lock on what it reads and writes.
type stage struct {
	*record
	lock
}

// idKey sorts by age, so that old decisions are forgotten as one range.
func idKey(prefix []byte, id kernel.ID) []byte {
	e := append(make(codec.Encoder, 0, 32+len(id.Coordinator)+len(id.Home)), prefix...)
	e = binary.BigEndian.AppendUint64(e, uint64(id.Minted))
	e.Uint(uint64(id.Epoch))
	e.Text(id.Coordinator)
	e.Text(id.Home)
	return e
}

func decisionKey(id kernel.ID) []byte { return idKey([]byte{decisionSpace}, id) }

func standingKey(k kind, id kernel.ID) []byte { return idKey([]byte{standingSpace, byte(k)}, id) }

func decisionsBelow(t hlc.Timestamp) *pebble.IterOptions {
	return &pebble.IterOptions{
		LowerBound: []byte{decisionSpace},
		UpperBound: binary.BigEndian.AppendUint64([]byte{decisionSpace}, uint64(t)),
	}
}

// guarded reports whether id's coordinator has been replaced.
func (s *state) guarded(id kernel.ID) bool { return id.Epoch < s.guards[id.Coordinator] }

// step takes one record, and adds to batch what it does to Pebble. It returns the
// changes that the record makes visible, and their revision.
func (s *state) step(r *record, batch *pebble.Batch) (changes []mvcc.Change, revision hlc.Timestamp, err error) {
	previous := s.clock
	s.clock = max(s.clock, r.at)
	switch r.kind {
	case commitRecord:
		changes, revision, err = r.changes, r.at, setDecision(batch, r.id, r.at)
		if len(r.participants) > 0 {
			err = errors.Join(err, s.stand(batch, &record{kind: r.kind, at: r.at, id: r.id, participants: r.participants}))
		}
	case abortRecord:
		err = setDecision(batch, r.id, 0)
	case deliveredRecord:
		delete(s.undelivered, r.id)
		err = batch.Delete(standingKey(commitRecord, r.id), nil)
	case applyRecord:
		changes, revision, err = s.endStage(batch, r)
	case horizonRecord:
		old := decisionsBelow(r.horizon.decisions)
		err = errors.Join(batch.DeleteRange(old.LowerBound, old.UpperBound, nil), s.stand(batch, r))
	case stageRecord, guardRecord:
		err = s.stand(batch, r)
	case lossRecord:
		err = s.addGap(batch, previous, r.at)
	}
	for _, change := range changes {
		if change.Effective() {
			err = errors.Join(err, change.Apply(batch, revision))
		}
	}
	return changes, revision, err
}

func (s *state) endStage(batch *pebble.Batch, r *record) (changes []mvcc.Change, revision hlc.Timestamp, err error) {
	staged := s.stages[r.id]
	if staged == nil {
		return nil, 0, nil
	}
	delete(s.stages, r.id)
	close(staged.released)
	// A commit is above all its prepare timestamps. A stage that is not below it is
	// a duplicate, which arrived after the first was applied.
	if staged.at < r.revision {
		changes, revision = staged.changes, r.revision
	}
	if len(changes) > 0 && revision > s.applied[r.id.Home] {
		err = s.stand(batch, &record{kind: applyRecord, id: kernel.ID{Home: r.id.Home}, revision: revision})
	}
	return changes, revision, errors.Join(err, batch.Delete(standingKey(stageRecord, r.id), nil))
}

func setDecision(batch *pebble.Batch, id kernel.ID, revision hlc.Timestamp) error {
	return batch.Set(decisionKey(id), binary.AppendUvarint(nil, uint64(revision)), nil)
}

// stand keeps a record that stays in force, in memory and in Pebble.
func (s *state) stand(batch *pebble.Batch, r *record) error {
	s.remember(r)
	var e codec.Encoder
	r.encode(&e)
	id := r.id
	if r.kind == guardRecord {
		id = kernel.ID{Coordinator: id.Coordinator}
	}
	return batch.Set(standingKey(r.kind, id), e, nil)
}

func (s *state) remember(r *record) {
	switch r.kind {
	case stageRecord:
		s.stages[r.id] = &stage{r, newLock(r.age, r.reads, keysOf(r.changes))}
	case commitRecord:
		s.undelivered[r.id] = r
	case guardRecord:
		s.guards[r.id.Coordinator] = r.id.Epoch
	case horizonRecord:
		s.horizon = r.horizon
	case applyRecord:
		s.applied[r.id.Home] = r.revision
	case abortRecord, deliveredRecord, lossRecord:
	}
}

// mark ends a batch with the position that follows it, so that any flush of Pebble knows its place in the log.
func mark(batch *pebble.Batch, next wal.Position, clock hlc.Timestamp) error {
	var e codec.Encoder
	e.Uint(next.Epoch)
	e.Uint(next.Slot)
	e.Int(int64(clock))
	return batch.Set([]byte(positionKey), e, nil)
}

// lookup decodes the value of key, if there is one.
func lookup(r pebble.Reader, key []byte, decode func(*codec.Decoder)) error {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	d := codec.NewDecoder(value)
	decode(d)
	return errors.Join(d.Finish(), closer.Close())
}

func decisionAt(revision hlc.Timestamp) kernel.Decision {
	if revision == 0 {
		return kernel.Decision{Outcome: kernel.Aborted}
	}
	return kernel.Decision{Outcome: kernel.Committed, Revision: int64(revision)}
}

// loadDecision returns the zero Decision if Pebble has none.
func loadDecision(r pebble.Reader, id kernel.ID) (decision kernel.Decision, err error) {
	err = lookup(r, decisionKey(id), func(d *codec.Decoder) { decision = decisionAt(decodeTimestamp(d)) })
	return decision, err
}

// lastDecided returns when the latest transaction that has a decision was minted. Keys sort it as unsigned.
func lastDecided(r pebble.Reader) (minted int64, err error) {
	all := &pebble.IterOptions{LowerBound: []byte{decisionSpace}, UpperBound: []byte{decisionSpace + 1}}
	err = mvcc.Iterate(r, all, func(it *pebble.Iterator) error {
		if it.Last() && len(it.Key()) > 8 {
			minted = int64(min(binary.BigEndian.Uint64(it.Key()[1:]), math.MaxInt64))
		}
		return nil
	})
	return minted, err
}

// loadState reads the state out of Pebble, with the position to replay from.
func loadState(r pebble.Reader) (*state, wal.Position, error) {
	s := &state{
		stages: map[kernel.ID]*stage{}, undelivered: map[kernel.ID]*record{}, guards: map[string]uint32{}, applied: map[string]hlc.Timestamp{},
	}
	next := wal.First
	err := lookup(r, []byte(positionKey), func(d *codec.Decoder) {
		next, s.clock = wal.Position{Epoch: d.Uint(math.MaxUint64), Slot: d.Uint(math.MaxUint64)}, decodeTimestamp(d)
	})
	if err == nil {
		s.gaps, err = loadGaps(r)
	}
	if err != nil {
		return nil, next, err
	}
	standing := &pebble.IterOptions{LowerBound: []byte{standingSpace}, UpperBound: []byte{standingSpace + 1}}
	return s, next, mvcc.Iterate(r, standing, func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			d := codec.NewDecoder(bytes.Clone(it.Value()))
			r := decodeRecord(d)
			if err := d.Finish(); err != nil {
				return err
			}
			s.remember(r)
		}
		return nil
	})
}

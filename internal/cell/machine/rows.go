package machine

import (
	"encoding/binary"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/wal"
)

// Rows reads the keys in which the LSM keeps a State. The machine keeps what it is given.
type Rows interface {
	// Get returns nil if there is no such key.
	Get(key []byte) ([]byte, error)
	// Values returns those of the keys in s, in order.
	Values(s span.Span) ([][]byte, error)
	// LastKey returns the last key in s, or nil.
	LastKey(s span.Span) ([]byte, error)
}

// The rows, which lie beside the keys of package mvcc.
const (
	decisionSpace = 'd' // d <id>: the revision, or 0 for an abort
	gapSpace      = 'g' // g <end>: a gap
	standingSpace = 'm' // m <kind> <id>: a record that is still in force
	positionKey   = "p" // the next slot of the log, and the clock
)

func wholeSpace(space byte) span.Span { return span.Span{Start: []byte{space}, End: []byte{space + 1}} }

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

func setDecision(batch *pebble.Batch, id kernel.ID, revision hlc.Timestamp) error {
	return batch.Set(decisionKey(id), binary.AppendUvarint(nil, uint64(revision)), nil)
}

// LoadDecision returns the zero Decision if the LSM has none.
func LoadDecision(rows Rows, id kernel.ID) (kernel.Decision, error) {
	value, err := rows.Get(decisionKey(id))
	if value == nil || err != nil {
		return kernel.Decision{}, err
	}
	d := codec.NewDecoder(value)
	revision := decodeTimestamp(d)
	return decisionAt(revision), d.Finish()
}

// loadLastDecided returns when the latest transaction that has a decision was minted. Keys sort it as unsigned.
func loadLastDecided(rows Rows) (minted int64, err error) {
	key, err := rows.LastKey(wholeSpace(decisionSpace))
	if len(key) > 8 {
		minted = int64(min(binary.BigEndian.Uint64(key[1:]), math.MaxInt64))
	}
	return minted, err
}

// markPosition ends a batch with the position that follows it, so that any flush of the LSM knows its place in the log.
func markPosition(batch *pebble.Batch, next wal.Position, clock hlc.Timestamp) error {
	var e codec.Encoder
	e.Uint(next.Epoch)
	e.Uint(next.Slot)
	e.Int(int64(clock))
	return batch.Set([]byte(positionKey), e, nil)
}

func loadPosition(rows Rows) (next wal.Position, clock hlc.Timestamp, err error) {
	value, err := rows.Get([]byte(positionKey))
	if value == nil || err != nil {
		return wal.First, 0, err
	}
	d := codec.NewDecoder(value)
	next = wal.Position{Epoch: d.Uint(math.MaxUint64), Slot: d.Uint(math.MaxUint64)}
	clock = decodeTimestamp(d)
	return next, clock, d.Finish()
}

// LoadState reads a state out of the LSM, with the position to replay from.
func LoadState(rows Rows) (*State, wal.Position, error) {
	next, clock, err := loadPosition(rows)
	if err != nil {
		return nil, next, err
	}
	gaps, err := loadGaps(rows)
	if err != nil {
		return nil, next, err
	}
	standing, err := rows.Values(wholeSpace(standingSpace))
	if err != nil {
		return nil, next, err
	}
	s := &State{
		stages:       map[kernel.ID]*stage{},
		undelivered:  map[kernel.ID]*Record{},
		guards:       map[string]uint32{},
		applied:      map[string]hlc.Timestamp{},
		reservations: map[string]*reserved{},
		gaps:         gaps,
		clock:        clock,
		format1:      func() bool { return false },
	}
	for _, value := range standing {
		d := codec.NewDecoder(value)
		r := decodeRecord(d)
		if err := d.Finish(); err != nil {
			return nil, next, err
		}
		s.remember(r)
	}
	return s, next, nil
}

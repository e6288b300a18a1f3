package machine

import (
	"errors"
	"fmt"
	"math"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

type kind byte

// The kinds of record, with the fields that each uses beside at. The letters are stored.
const (
	commitRecord    kind = 'C' // id, changes, participants: a decision, with the home's own writes
	abortRecord     kind = 'A' // id: a decision
	deliveredRecord kind = 'D' // id: every participant has applied this commit
	stageRecord     kind = 'S' // id, changes, reads, age
	applyRecord     kind = 'P' // id, revision: ends a stage; revision 0 discards it
	guardRecord     kind = 'G' // id's coordinator and epoch: earlier epochs are refused
	horizonRecord   kind = 'H' // horizon
	lossRecord      kind = 'L' // whatever came between the record before and this one has been given up

	// These are rows of the LSM, and in no log.
	reservedRecord kind = 'R' // reservation
	expiringRecord kind = 'X' // some key has been given a deadline

	// extended comes before the kind of a record that ends in appends and a reservation.
	extended kind = '+'
)

// A Record is one entry of a cell's log.
type Record struct {
	kind kind
	// at is the writer's clock, and rises from each record to the next. It is a commit's revision, and a stage's prepare timestamp.
	at           hlc.Timestamp
	id           kernel.ID
	changes      []mvcc.Change
	appends      kv.Appends // of a stage; a commit has them among its changes
	reservation  *kv.Reservation
	participants []string
	reads        span.Set
	age          hlc.Timestamp
	revision     hlc.Timestamp
	horizon      Horizon
	// internal is set for a commit that does not raise the revealed mark. It is not logged.
	internal bool
}

// ApplyRecord ends a transaction's stage as its home has decided.
func ApplyRecord(id kernel.ID, decision kernel.Decision) *Record {
	r := &Record{kind: applyRecord, id: id}
	if decision.Outcome == kernel.Committed {
		r.revision = hlc.Timestamp(decision.Revision)
	}
	return r
}

// LossRecord gives up whatever was logged between the record before it and at.
func LossRecord(at hlc.Timestamp) *Record { return &Record{kind: lossRecord, at: at} }

// At returns the record's place in the log. A new record has none until it is appended.
func (r *Record) At() hlc.Timestamp { return r.at }

// Commits returns the revision at which the record makes writes visible, or 0 if it is of no such kind.
func (r *Record) Commits() hlc.Timestamp {
	if r.kind == commitRecord {
		return r.at
	}
	return r.revision
}

// Forgets reports whether all that the record does is to let the cell forget decisions or versions.
func (r *Record) Forgets() bool { return r.kind == deliveredRecord || r.kind == horizonRecord }

func (r *Record) decides() bool { return r.kind == commitRecord || r.kind == abortRecord }

// Encode appends the record as it is stored.
func (r *Record) Encode(e *codec.Encoder) {
	if len(r.appends) == 0 && r.reservation == nil {
		r.encodeFields(e)
		return
	}
	e.Byte(byte(extended))
	r.encodeFields(e)
	kv.EncodeAppends(e, r.appends)
	kv.EncodeReservation(e, r.reservation)
}

func (r *Record) encodeFields(e *codec.Encoder) {
	e.Byte(byte(r.kind))
	e.Int(int64(r.at))
	e.Int(r.id.Minted)
	e.Uint(uint64(r.id.Epoch))
	e.Text(r.id.Coordinator)
	e.Text(r.id.Home)
	e.Uint(uint64(r.id.Domain))
	switch r.kind {
	case commitRecord:
		encodeChanges(e, r.changes)
		e.Count(len(r.participants))
		for _, participant := range r.participants {
			e.Text(participant)
		}
	case stageRecord:
		encodeChanges(e, r.changes)
		kv.EncodeSpans(e, r.reads)
		e.Int(int64(r.age))
	case applyRecord:
		e.Int(int64(r.revision))
	case horizonRecord:
		e.Int(int64(r.horizon.Versions))
		e.Int(int64(r.horizon.Decisions))
	case abortRecord, deliveredRecord, guardRecord, lossRecord, reservedRecord, expiringRecord, extended:
	}
}

// A change is a put or a delete. If it or the version before it has a deadline, both deadlines come first.
// Before those, a staged sum with a deadline has the amount that was added.
const putChange, deleteChange, deadlines, amount = 'p', 'd', 'x', 'a'

func encodeChanges(e *codec.Encoder, changes []mvcc.Change) {
	e.Count(len(changes))
	for _, c := range changes {
		e.Bytes(c.Key)
		if c.Add != nil {
			e.Byte(amount)
			e.Uint(uint64(*c.Add))
		}
		if c.Expires != 0 || c.Prior.Expires != 0 {
			e.Byte(deadlines)
			e.Int(int64(c.Expires))
			e.Int(int64(c.Prior.Expires))
		}
		if c.Delete {
			e.Byte(deleteChange)
		} else {
			e.Byte(putChange)
			e.Bytes(c.Value)
			e.Uint(c.Lease)
		}
		e.Int(int64(c.Prior.Revision))
		e.Int(int64(c.Prior.Created))
		e.Int(c.Prior.Count)
		e.Int(c.Prior.Size)
	}
}

func decodeTimestamp(d *codec.Decoder) hlc.Timestamp { return hlc.Timestamp(d.Uint(uint64(hlc.Max))) }

func decodeRecord(d *codec.Decoder) *Record {
	first := kind(d.Byte())
	if first != extended {
		return decodeFields(d, first)
	}
	r := decodeFields(d, kind(d.Byte()))
	r.appends = kv.DecodeAppends(d)
	r.reservation = kv.DecodeReservation(d)
	return r
}

func decodeFields(d *codec.Decoder, k kind) *Record {
	r := &Record{kind: k, at: decodeTimestamp(d)}
	r.id = kernel.ID{Minted: d.Int(), Epoch: uint32(d.Uint(math.MaxUint32)), Coordinator: d.Text(), Home: d.Text()}
	r.id.Domain = uint32(d.Uint(math.MaxUint32))
	switch r.kind {
	case commitRecord:
		r.changes = codec.List(d, decodeChange)
		r.participants = codec.List(d, (*codec.Decoder).Text)
	case stageRecord:
		r.changes = codec.List(d, decodeChange)
		r.reads = kv.DecodeSpans(d)
		r.age = decodeTimestamp(d)
	case applyRecord:
		r.revision = decodeTimestamp(d)
	case horizonRecord:
		r.horizon = Horizon{Versions: decodeTimestamp(d), Decisions: decodeTimestamp(d)}
	case abortRecord, deliveredRecord, guardRecord, lossRecord, reservedRecord, expiringRecord:
	default:
		d.Fail(fmt.Errorf("unknown kind of record %q", r.kind))
	}
	return r
}

func decodeChange(d *codec.Decoder) mvcc.Change {
	c := mvcc.Change{Write: kv.Write{Key: d.Bytes()}}
	var priorExpires hlc.Timestamp
	form := d.Byte()
	if form == amount {
		c.Add = new(int64(d.Uint(math.MaxUint64)))
		form = d.Byte()
	}
	if form == deadlines {
		c.Expires, priorExpires = decodeTimestamp(d), decodeTimestamp(d)
		form = d.Byte()
	}
	switch form {
	case deleteChange:
		c.Delete = true
	case putChange:
		c.Value = d.Bytes()
		c.Lease = d.Uint(math.MaxUint64)
	default:
		d.Fail(errors.New("unknown kind of change"))
	}
	c.Prior = kv.Head{Revision: decodeTimestamp(d), Created: decodeTimestamp(d), Count: d.Int(), Size: d.Int(), Expires: priorExpires}
	return c
}

// DecodeRecords reads a batch. Keys and values alias data.
func DecodeRecords(data []byte) ([]*Record, error) {
	var records []*Record
	d := codec.NewDecoder(data)
	for d.More() {
		records = append(records, decodeRecord(d))
	}
	return records, d.Finish()
}

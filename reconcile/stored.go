package reconcile

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/picketdb/picket"
)

// The spaces that sync keeps in each database. A record, a link and a salt are each a format byte and then CBOR.
const (
	recordSpace   = "sync.records"   // a key: its record
	conflictSpace = "sync.conflicts" // a key that is in conflict: nothing
	valueSpace    = "sync.values"    // valueKey: a value that lies hidden in a conflict
	linkSpace     = "sync.links"     // linkKey: a link
	saltSpace     = "sync.salts"     // a database's ID: its salt
)

// Each is stored in the oldest format that can hold it. Format 2 has added a record's lineage.
const firstFormat, format = 1, 2

// A record is a key's state as sync last saw it.
type record struct {
	_        struct{} `cbor:",toarray"`
	Known    vector
	Versions []version
	// Seen is the revision up to which it accounts for the key's writes, or 0 for its own.
	Seen int64
	// Pasts has one for each version.
	Pasts     []past
	Ancestors []ancestor
}

// A firstRecord is a record of format 1.
type firstRecord struct {
	_        struct{} `cbor:",toarray"`
	Known    vector
	Versions []version
	Seen     int64
}

// A link is what a site remembers of its syncs of one prefix with one other.
type link struct {
	_ struct{} `cbor:",toarray"`
	// Taken is how much of the other's changes it has.
	Taken mark
	// Given is its own revision when it last gave. It is stored before the other can store a mark.
	Given int64
}

// A mark is a place in a site's changes, by that site's revisions.
type mark struct {
	_ struct{} `cbor:",toarray"`
	// Through is the revision up to which nothing is left to send.
	Through int64
	// While all keys are being compared, ScanAt is the revision at which that began and ScanFrom the next key.
	ScanAt   int64
	ScanFrom []byte
}

// A salt gives a database that has been put back in time another siteID.
type salt struct {
	_     struct{} `cbor:",toarray"`
	Value uint64
	// Doubted is the revision up to which others may have had its writes under the old one, and replaced them.
	Doubted int64
}

func valueKey(key []byte, content digest) []byte {
	sum := sha256.Sum256(key)
	return append(sum[:], content[:]...)
}

func linkKey(own, other siteID, prefix []byte) []byte {
	sum := sha256.Sum256(prefix)
	return append(pairKey(own, other), sum[:]...)
}

func pairKey(own, other siteID) []byte {
	return binary.BigEndian.AppendUint64(idKey(uint64(own)), uint64(other))
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

type storable interface {
	record | firstRecord | link | salt
}

func decode[T storable](stored []byte) (value T, err error) {
	switch {
	case len(stored) > 0 && stored[0] > format:
		return value, fmt.Errorf("sync's records: %w", picket.ErrNewerFormat)
	case len(stored) == 0 || stored[0] < firstFormat:
		err = errors.New("it has no format")
	default:
		err = cbor.Unmarshal(stored[1:], &value)
	}
	if err != nil {
		err = fmt.Errorf("one of sync's records is %w: %w", picket.ErrDamaged, err)
	}
	return value, err
}

// decodeRecord returns the zero record for nil.
func decodeRecord(stored []byte) (record, error) {
	if stored == nil {
		return record{}, nil
	}
	if len(stored) > 0 && stored[0] == firstFormat {
		r, err := decode[firstRecord](stored)
		return record{Known: r.Known, Versions: r.Versions, Seen: r.Seen}, err
	}
	return decode[record](stored)
}

// get returns the zero T for a key that has no value.
func get[T storable](space *picket.Tx, key []byte) (value T, err error) {
	stored, err := space.Get(key)
	if errors.Is(err, picket.ErrNotFound) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	return decode[T](stored)
}

func put[T storable](space *picket.Tx, key []byte, value T) error {
	encoded, err := cbor.Marshal(value)
	if err != nil {
		return err
	}
	head := []byte{firstFormat}
	if _, isRecord := any(value).(record); isRecord {
		head[0] = format
	}
	return space.Put(key, append(head, encoded...))
}

// set deletes the key if the value is nil.
func set(tx *picket.Tx, key, value []byte) error {
	if value == nil {
		return tx.Delete(key)
	}
	return tx.Put(key, value)
}

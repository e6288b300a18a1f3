// Package compactmark keeps the revision to which etcd's clients have compacted the database.
//
// They are shown nothing below the mark, as etcd would show them nothing. It frees no space: the history
// stays for the retention, and the Go API and the commands still read it.
package compactmark

import (
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// none is the mark of a database that has never been compacted. It is below 0, since a client may compact to that.
const none = -1

func key() []byte { return keyspace.Own('c') }

func decode(item kv.Item) hlc.Timestamp {
	if !item.Live() {
		return none
	}
	return hlc.Timestamp(keyspace.LastNumber(item.Value))
}

// Read returns the mark, which is negative if there is none.
func Read(ctx context.Context, db kv.Transactor) (hlc.Timestamp, error) {
	snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
	if err != nil {
		return 0, err
	}
	item, err := snapshot.Get(ctx, key())
	return decode(item), err
}

// Raise moves the mark up to a revision. It refuses one that is not above the mark with a kv.ErrTooOld, and one
// above the transaction's snapshot with a kv.ErrFuture. latest is the revision that clients are told at present.
func Raise(t *kv.Tx, revision, latest hlc.Timestamp) error {
	item, err := t.Get(key())
	switch {
	case err != nil:
		return err
	case revision <= decode(item):
		return kv.ErrTooOld
	case revision > t.Snapshot().Revision():
		return kv.ErrFuture
	}
	// Revisions have gaps, so the mark can pass the latest. Without a new one above it, a client
	// would be told a revision in one response and refused it as compacted in the next.
	if revision > latest {
		t.NewRevision = true
	}
	return write(t, revision)
}

// RaiseToPresent puts the mark above every revision so far.
func RaiseToPresent(t *kv.Tx) error {
	t.NewRevision = true
	return write(t, t.Snapshot().Revision())
}

func write(t *kv.Tx, revision hlc.Timestamp) error {
	return t.Write(kv.Write{Key: key(), Value: keyspace.Number(int64(revision))})
}

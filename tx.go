package picket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire"
)

// A Tx is a transaction. It reads one snapshot, with its own writes on top, and
// keeps its writes to itself until it commits. It is not safe for concurrent use.
//
// A Tx copies the slices that it is given, and those that it returns are the
// caller's to keep. Once a write has failed, the transaction cannot commit.
type Tx struct {
	*transaction
	space keyspace.Space
	// frozen, unless it is nil, has the writes that it sees in place of the transaction's.
	frozen *kv.Buffer
}

// A transaction is what a Tx has in common with its spaces.
type transaction struct {
	ctx      context.Context
	snapshot kv.Snapshot // nil once it has ended
	reader   kv.Reader
	writer   kv.Backend // nil if it is read-only
	at, age  hlc.Timestamp
	// present is the time at which it finds keys expired or not.
	present hlc.Timestamp
	// deadline is when the first of the values that it has read expires, or 0.
	deadline hlc.Timestamp

	managed    bool // by Update or View
	writesOnly bool // it conflicts on its writes alone
	causal     bool
	unrevealed bool // its snapshot has not been revealed

	buffer kv.Buffer
	// failure stops the commit, and unusable everything.
	failure, unusable error
}

// Revision returns the revision that the transaction reads at. Once it has
// committed any write, it returns the revision of that commit.
//
// Revisions rise with time, and have gaps. They stay below 2^53.
func (tx *Tx) Revision() int64 { return int64(tx.at) }

// Serializable is false with [SnapshotIsolation]. A layer whose rules rest on what it reads can then refuse to write.
func (tx *Tx) Serializable() bool { return !tx.writesOnly }

// Frozen returns the same transaction for reading, with its writes so far and none of its later ones. So a long read,
// such as a graph's query, stays whole while its caller writes. The commit depends on what it reads, as on any read.
func (tx *Tx) Frozen() *Tx { return &Tx{tx.transaction, tx.space, tx.visible().CopyOfWrites()} }

// visible returns the writes that lie on top of the snapshot.
func (tx *Tx) visible() *kv.Buffer { return cmp.Or(tx.frozen, &tx.buffer) }

func (tx *Tx) usable() error {
	if tx.snapshot == nil {
		return ErrTxDone
	}
	return cmp.Or(tx.unusable, context.Cause(tx.ctx))
}

// validates reports whether the commit depends on what is read.
func (tx *Tx) validates() bool { return tx.writer != nil && !tx.writesOnly }

// Put sets the value of key. The value may be empty.
func (tx *Tx) Put(key, value []byte) error {
	return tx.fail(tx.write(kv.Write{Key: key, Value: present(value)}))
}

// PutFor is Put for a value that expires. Once ttl has passed since the commit, transactions no longer
// find the key, whether or not any process was running meanwhile. Its cell's writer then deletes it, within about a
// second, and watchers see that. A later Put ends the deadline, PutFor sets another, and Add keeps it.
// Revisions end in November 2060, and a later deadline is cut to then.
func (tx *Tx) PutFor(key, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return tx.fail(fmt.Errorf("the time to live of %.80q is %s, and must be above zero", key, ttl))
	}
	return tx.fail(tx.write(kv.Write{Key: key, Value: present(value), TTL: ttl}))
}

// Add adds n to the value of key, which is a whole number in decimal text. A key with no value counts as 0.
//
// It does not read the key, so any number of transactions can add to it at once, and none conflicts. The sum is worked
// out at the commit, which fails with [ErrNotNumber] or [ErrOverflow] if there is none. To Get or Scan the key
// afterwards gives the sum, and is a read like any other.
func (tx *Tx) Add(key []byte, n int64) error {
	if err := cmp.Or(tx.writable(), kv.CheckKey(key)); err != nil {
		return tx.fail(err)
	}
	return tx.fail(tx.buffer.Add(bytes.Clone(tx.space.Stored(key)), n, tx.present))
}

// Append puts value under a new key that starts with prefix. Such keys sort in the order of their commits, and within
// a transaction in that of the calls. So a scan that goes on after the last key it has seen misses none. Appends never conflict.
//
// The key is the prefix and 29 bytes of text: the commit's revision in 16 digits, a dash, and 12 hexadecimal digits.
// It does not exist before the commit, so the transaction itself does not see it.
func (tx *Tx) Append(prefix, value []byte) error {
	if err := cmp.Or(tx.writable(), kv.CheckWrite(slices.Concat(prefix, make([]byte, kv.SuffixSize)), value)); err != nil {
		return tx.fail(err)
	}
	return tx.fail(tx.buffer.Append(bytes.Clone(tx.space.Stored(prefix)), bytes.Clone(value)))
}

// Delete removes key. It is no error if the key has no value.
func (tx *Tx) Delete(key []byte) error { return tx.fail(tx.write(kv.Write{Key: key, Delete: true})) }

// DeleteRange removes every key in r. The keys count toward [MaxTxSize].
func (tx *Tx) DeleteRange(r Range) error {
	if err := tx.writable(); err != nil {
		return tx.fail(err)
	}
	for item, err := range tx.scan(kv.Query{Span: tx.span(r), KeysOnly: true}) {
		if err == nil {
			err = tx.Delete(item.Key)
		}
		if err != nil {
			return tx.fail(err)
		}
	}
	return nil
}

// fail keeps a caller that ignores a write's error from committing the rest.
func (tx *Tx) fail(err error) error {
	if tx.failure == nil {
		tx.failure = err
	}
	return err
}

func (tx *Tx) writable() error {
	if err := tx.usable(); err != nil || tx.writer != nil && tx.frozen == nil {
		return err
	}
	return ErrReadOnly
}

func (tx *Tx) write(w kv.Write) error {
	if err := cmp.Or(tx.writable(), kv.CheckWrite(w.Key, w.Value)); err != nil {
		return err
	}
	w.Key = bytes.Clone(tx.space.Stored(w.Key))
	w.Value = bytes.Clone(w.Value)
	return tx.buffer.Write(w)
}

var errManaged = errors.New("Update and View end their own transaction: return from the function instead")

// Commit ends a transaction from [DB.Begin], and returns once its writes are
// durable. An error is an [ErrRolledBack] or an [ErrUnknown], unless the
// transaction had ended already. After [ErrConflict], begin again.
func (tx *Tx) Commit() (err error) {
	switch {
	case tx.snapshot == nil:
		return ErrTxDone
	case tx.managed:
		return tx.fail(errManaged)
	}
	defer tx.endInto(&err)
	_, err = tx.commit()
	return err
}

// Rollback ends a transaction from [DB.Begin], and writes nothing. On one that
// has ended it does nothing, so it can be deferred.
func (tx *Tx) Rollback() (err error) {
	if tx.managed && tx.snapshot != nil {
		return tx.fail(errManaged)
	}
	tx.endInto(&err)
	return err
}

// endInto frees the snapshot, and leaves any failure in err if that holds none.
func (tx *Tx) endInto(err *error) {
	if tx.snapshot == nil {
		return
	}
	closeErr := tx.snapshot.Close()
	if *err == nil {
		*err = closeErr
	}
	tx.snapshot = nil
	tx.buffer = kv.Buffer{}
}

// run is one attempt of Update. It returns the request that it made, if it came to that.
func (tx *Tx) run(fn func(*Tx) error) (_ *kv.Request, err error) {
	defer tx.endInto(&err)
	tx.managed = true
	var request *kv.Request
	if err = fn(tx); err == nil {
		request, err = tx.commit()
	}
	if request != nil || !tx.unrevealed {
		return request, err
	}
	if speculative, ok := tx.snapshot.(*kv.SpeculativeSnapshot); ok {
		if lost := speculative.Await(tx.ctx); lost != nil {
			return &kv.Request{Age: tx.age}, kernel.RolledBack(lost)
		}
	}
	// What fn has read is about to be shown, and no commit above it says that later readers will see it too.
	switch revealErr := tx.writer.Reveal(tx.ctx, tx.at); {
	case revealErr == nil || err != nil && tx.ctx.Err() != nil:
		return nil, err
	case err == nil:
		return nil, kernel.RolledBack(revealErr)
	default:
		return nil, errors.Join(err, revealErr)
	}
}

func (tx *Tx) commit() (*kv.Request, error) {
	if tx.failure != nil {
		return nil, kernel.RolledBack(tx.failure)
	}
	// One that only reads is serialized at its snapshot.
	if !tx.buffer.HasWrites() {
		return nil, nil
	}
	request := tx.request()
	revision, err := tx.writer.Commit(tx.ctx, request)
	if err == nil {
		tx.at = revision
	}
	return &request, wire.ExplainOldNode(err)
}

func (tx *Tx) request() kv.Request {
	request := kv.Request{Age: tx.age, Snapshot: tx.at, Deadline: tx.deadline, Writes: tx.buffer.Writes(), Appends: tx.buffer.Appends(tx.at)}
	if speculative, ok := tx.snapshot.(*kv.SpeculativeSnapshot); ok {
		request.Speculative, request.Sources = true, speculative.Sources()
	}
	request.Reads = tx.mustNotChange(request.Writes)
	return request
}

// mustNotChange returns the keys whose change since the snapshot is a conflict.
func (tx *Tx) mustNotChange(writes []kv.Write) span.Set {
	if !tx.writesOnly {
		return tx.buffer.Reads()
	}
	var spans []span.Span
	for _, w := range writes {
		if w.Add == nil {
			spans = append(spans, span.Point(w.Key))
		}
	}
	return span.NewSet(spans...)
}

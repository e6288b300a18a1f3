package queue

import (
	"errors"
	"fmt"
	"iter"

	"github.com/picketdb/picket"
)

// MaxPayloadSize is the limit on a payload, in bytes. Every process that works on a queue is sent each
// payload, so keep large data under a key of its own, and enqueue that key.
const MaxPayloadSize = 1 << 20

// A Queue is the jobs under one name. It holds no other state, and is safe for concurrent use.
type Queue struct{ escapedName string }

// New returns the queue with a name, which may be any text. A queue need not be created.
func New(name string) Queue { return Queue{nameEscaper.Replace(name)} }

// ordinary returns the transaction on the ordinary keys. In a named space, no worker would see a job.
func ordinary(tx *picket.Tx) *picket.Tx { return tx.Space("") }

// refuse returns err, and keeps tx from committing. A caller who dropped err would
// otherwise commit an order without its job, or the effect of a job for the second time.
func refuse(tx *picket.Tx, err error) error {
	_ = tx.Delete(nil) // it fails, and a transaction with a failed write cannot commit
	return err
}

// Enqueue adds a job if tx commits. It reads nothing, and causes no conflict. After an error, tx cannot commit.
func (q Queue) Enqueue(tx *picket.Tx, payload []byte) error {
	if len(payload) > MaxPayloadSize {
		return refuse(tx, fmt.Errorf("the job's payload is %w: %d bytes, and the limit is %d", picket.ErrTooLarge, len(payload), MaxPayloadSize))
	}
	return q.makeReady(ordinary(tx), record{payload: payload})
}

func (q Queue) makeReady(tx *picket.Tx, r record) error { return tx.Append(q.readyKey(""), r.encode()) }

// Len returns how many jobs are ready, running, or waiting for another attempt. It reads them all, so call it in a View.
func (q Queue) Len(tx *picket.Tx) (n int, err error) {
	tx = ordinary(tx)
	head, floor, err := q.marks(tx)
	if err != nil {
		return 0, err
	}
	for _, keys := range []picket.Range{q.ready(head, never), q.scheduled(floor, never)} {
		for _, err := range tx.Scan(keys) {
			if err != nil {
				return 0, err
			}
			n++
		}
	}
	return n, nil
}

// A Failure is a job that has had its last attempt.
type Failure struct {
	ID       string
	Payload  []byte
	Attempts int
	// LastError is the text of the last attempt's error, up to 1 KiB of it.
	LastError string
}

// Failed yields the failed jobs, in the order in which they were first enqueued. An error is yielded once, and ends it.
func (q Queue) Failed(tx *picket.Tx) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		for item, err := range ordinary(tx).Scan(picket.Prefix(q.failedKey(""))) {
			var r record
			if err == nil {
				r, err = decode(item.Key, item.Value)
			}
			more := yield(Failure{ID: r.ID, Payload: r.payload, Attempts: r.Attempts, LastError: r.Error}, err)
			if !more || err != nil {
				return
			}
		}
	}
}

// Retry puts a failed job at the back of the queue, with the same ID and all its attempts to come.
// If there is no such failed job, it returns [picket.ErrNotFound].
func (q Queue) Retry(tx *picket.Tx, id string) error {
	tx = ordinary(tx)
	r, err := q.removeFailed(tx, id)
	if err != nil {
		return err
	}
	return q.makeReady(tx, record{ID: r.ID, payload: r.payload})
}

// Discard deletes a failed job. If there is no such failed job, it returns [picket.ErrNotFound].
func (q Queue) Discard(tx *picket.Tx, id string) error {
	_, err := q.removeFailed(ordinary(tx), id)
	return err
}

func (q Queue) removeFailed(tx *picket.Tx, id string) (record, error) {
	r, err := read(tx, q.failedKey(id))
	switch {
	case errors.Is(err, picket.ErrNotFound):
		return r, fmt.Errorf("no failed job has the ID %.80q: %w", id, err)
	case err != nil:
		return r, err
	}
	return r, tx.Delete(q.failedKey(id))
}

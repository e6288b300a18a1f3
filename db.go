// Package picket is a transactional key-value database whose only durable
// dependency is a bucket or a directory.
//
// [Join] opens a database for any number of processes, with no server, and [Open]
// for one alone. [DB.Update] runs a serializable transaction, and [DB.View] reads a snapshot.
// A commit that has returned is in the store, and survives the loss of the machine and its disk.
// Any number of other processes can read at the same time with [ReadOnly].
// [Dial] gives the same [DB], served by a cluster, to any number of writers.
//
// Keys are byte strings in order. They are divided into ranges called cells, each
// with its own log. A transaction may touch any of them, and is all or nothing.
package picket

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/client"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/joined"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/reader"
	"github.com/picketdb/picket/txn"
)

// A DB is an open database. It is safe for concurrent use.
type DB struct {
	reader kv.Reader
	writer kv.Backend // nil if the database is read-only
}

// Watch and History find out at run time whether a reader lags.
var _ kv.LaggingReader = (*reader.Reader)(nil)

// Open opens the database in a store, and creates it if the store is empty. A store is
// "s3://bucket/prefix", the path of a directory, or "mem://", which lasts until Close.
// S3's endpoint, region and credentials come from the AWS SDK's usual sources.
// "gs://bucket/prefix" needs an import of [github.com/picketdb/picket/store/gcs], and
// "azblob://container/prefix" one of [github.com/picketdb/picket/store/azblob].
// A URL that ends in "?profile=NAME" has an endpoint and credentials of its own.
//
// While another process is the writer, Open returns an [ErrNotCellWriter] that names it.
// The context bounds only the opening.
//
// Open takes the whole database at once, but may load a cell only when it is first used, or after a few seconds.
// So a short-lived program pays only for the cells that it uses, and a cell's damage may be reported then.
func Open(ctx context.Context, store string, options ...Option) (*DB, error) {
	config := configure(store, options)
	if config.ReadOnly {
		r, err := reader.Open(ctx, config)
		if err != nil {
			return nil, err
		}
		return &DB{reader: r}, nil
	}
	n, err := embedded.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	return &DB{reader: n, writer: n}, nil
}

// Join opens the database in a store for any number of processes at once, and creates it if the store is empty.
// Together they are its cluster, beside any nodes that run picket serve. One of them writes each cell, and the
// others send it their requests. If it dies, another takes over within seconds, and their calls wait for that.
//
// On one machine nothing need be set. On several, each process needs [WithAddress]. It listens only for those
// who can read the store, and serves no client of etcd's or of [Dial]. With [ReadOnly], Join is [Open].
//
// Join returns once the process can reach the database. If all earlier ones have died elsewhere, that takes
// until their leases have run out. The context bounds only the joining.
func Join(ctx context.Context, store string, options ...Option) (*DB, error) {
	config := configure(store, options)
	if config.ReadOnly {
		return Open(ctx, store, options...)
	}
	p, err := joined.Join(wait.Plain(ctx), config)
	if err != nil {
		return nil, err
	}
	return &DB{reader: p, writer: p}, nil
}

// Dial connects to the nodes that run picket serve on a database. The endpoints are
// HOST:PORT, with commas between. One is enough: the others are learned from it, and a
// request that one node fails goes to another. Of the options, only [ReadOnly], [WithTLS],
// [WithUser] and [WithLogger] count. The context bounds only the connecting.
func Dial(ctx context.Context, endpoints string, options ...Option) (*DB, error) {
	config := configure("", options)
	c, err := dial(ctx, endpoints, config)
	switch {
	case err != nil:
		return nil, err
	case config.ReadOnly:
		return &DB{reader: c}, nil
	}
	return &DB{reader: c, writer: c}, nil
}

func dial(ctx context.Context, endpoints string, config node.Config) (kv.Backend, error) {
	if config.Local != nil {
		return config.Local, nil
	}
	return client.Dial(ctx, endpoints, client.Config{
		Network: config.Network, TLS: config.TLS, User: config.User, Password: config.Password, Logger: config.Logger, FindNodes: config.FindNodes,
	})
}

// Close lets the commits in progress finish, and frees the database for the next
// writer at once. If it fails, or is never called, no commit is lost.
func (db *DB) Close() error { return db.reader.Close() }

// Begin starts a transaction, which ends with [Tx.Commit] or [Tx.Rollback]. The
// context bounds all that it does, except that in a [ReadOnly] database a read of the
// bucket that is under way runs to its own timeout, and that a commit which is cut short
// takes up to three seconds more to learn its outcome. Most callers want [DB.Update] or [DB.View].
func (db *DB) Begin(ctx context.Context, options ...TxOption) (*Tx, error) {
	return db.begin(ctx, false, options)
}

// begin starts a transaction. With deferReveal, the caller must commit above its snapshot or reveal it: see kv.Read.
func (db *DB) begin(ctx context.Context, deferReveal bool, options []TxOption) (*Tx, error) {
	ctx = wait.Plain(ctx)
	tx := &Tx{transaction: &transaction{ctx: ctx, reader: db.reader, writer: db.writer, at: kv.Now}}
	for _, option := range options {
		option(tx.transaction)
	}
	if tx.failure != nil {
		return nil, tx.failure
	}
	var err error
	tx.unrevealed = deferReveal && tx.writer != nil && !tx.causal
	if tx.snapshot, err = db.reader.Snapshot(ctx, kv.Read{At: tx.at, DeferReveal: tx.unrevealed, Speculative: tx.unrevealed, Causal: tx.causal}); err != nil {
		return nil, err
	}
	if tx.at != kv.Now && !chose(db.reader, tx.at) {
		if err := db.reader.Lineage().CheckMoment(tx.at); err != nil {
			return nil, errors.Join(err, tx.snapshot.Close())
		}
	}
	tx.present = kv.Present(tx.snapshot)
	tx.at = tx.snapshot.Revision()
	tx.age = tx.at
	return tx, nil
}

// View runs fn once, on a snapshot that holds every commit that returned before the call.
// [AtRevision] and [Causal] choose another, and [ReadOnly] says when a database lags.
func (db *DB) View(ctx context.Context, fn func(*Tx) error, options ...TxOption) (err error) {
	tx, err := db.Begin(ctx, options...)
	if err != nil {
		return err
	}
	defer tx.endInto(&err)
	tx.writer, tx.managed = nil, true
	return fn(tx)
}

// Update runs fn in a transaction and commits it. After a conflict it runs fn again
// on a new snapshot, until it commits or ctx ends, so fn must have no other effects.
// It may be shown a commit that is not durable yet. If that one fails, later reads return [ErrConflict], and fn runs again.
//
// After three conflicts it claims its keys, so that it cannot starve: later transactions that would change them
// wait for it, for up to ten seconds. So keep fn short.
//
// If fn returns an error, nothing is written and Update returns that error. Any
// other error is an [ErrRolledBack] or an [ErrUnknown].
//
// To learn the commit's revision, keep the Tx, and call [Tx.Revision] once Update has returned.
func (db *DB) Update(ctx context.Context, fn func(*Tx) error, options ...TxOption) error {
	ctx = wait.Plain(ctx)
	return kv.Rerun(ctx, db.writer, func(age hlc.Timestamp) (*kv.Request, error) {
		tx, err := db.begin(ctx, true, options)
		if err != nil {
			return nil, kernel.RolledBack(err)
		}
		tx.age = cmp.Or(age, tx.age)
		return tx.run(fn)
	})
}

// Outcome settles a commit that ended in [ErrUnknown], and answers as the commit
// would have: with its revision, an [ErrRolledBack], or an [ErrUnknown] again. The
// first two are final. Any process that has the database open may ask, but only the
// writer can close a case that is still open.
//
// Outcomes are kept for the retention, and for at least ten minutes. After that
// the answer is an ErrUnknown that is also an [ErrTooOld].
func (db *DB) Outcome(ctx context.Context, id txn.ID) (revision int64, err error) {
	decision, err := db.reader.Outcome(wait.Plain(ctx), id)
	switch {
	case err != nil:
	case decision.Outcome == kernel.Committed:
		return decision.Revision, nil
	case decision.Outcome == kernel.Aborted:
		return 0, ErrRolledBack
	case decision.Outcome == kernel.Forgotten:
		err = fmt.Errorf("it is %w to be remembered", ErrTooOld)
	default:
		err = errors.New("it is not decided yet, and only the writer can settle it")
	}
	return 0, &UnknownError{ID: id, Cause: err}
}

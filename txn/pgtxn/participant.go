// Package pgtxn makes a PostgreSQL database a participant, by PREPARE TRANSACTION.
//
// The server's max_prepared_transactions must be at least the number of transactions
// that commit at once, with room for those in doubt. Its default, 0, is refused.
package pgtxn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/txn"
)

const (
	// Two transactions can wait for each other across databases, where no server sees the cycle. So each wait has an end.
	begin, lockWait = "BEGIN; SET LOCAL lock_timeout = '2s'", 2 * time.Second
	// busyPause is the wait for another session that is ending the same stage.
	busyPause = 10 * time.Millisecond
	// idle is the status of a session that is in no transaction.
	idle = 'I'
)

// PostgreSQL's error codes.
const (
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	lockNotAvailable     = "55P03"
	undefinedObject      = "42704"
	notInRequiredState   = "55000"
)

// A Participant is one database in a domain. It needs a record log, or a replicated one.
type Participant struct {
	name string
	pool *pgxpool.Pool
	// spare is the right to one connection outside the pool.
	spare *semaphore.Weighted
}

var (
	_ txn.Resource[pgx.Tx] = (*Participant)(nil)
	_ txn.Nester[pgx.Tx]   = (*Participant)(nil)
	_ txn.Identified       = (*Participant)(nil)
)

// New returns a participant on pool, which other code may use too. When that has no connection free,
// the participant makes one more of its own, to end stages.
//
// Work gets a transaction that it must not commit or roll back. Its lock_timeout is two seconds,
// and SET LOCAL changes that. A lock timeout, a deadlock, a serialization failure or a pool
// that stays busy for as long is a txn.ErrConflict.
func New(name string, pool *pgxpool.Pool) *Participant {
	return &Participant{name, pool, semaphore.NewWeighted(1)}
}

// Name implements [txn.Participant].
func (p *Participant) Name() string { return p.name }

// Tier implements [txn.Participant].
func (*Participant) Tier() txn.Tier { return txn.Record }

// prefix starts the names of this participant's prepared transactions. Escaped, it is safe between quotes.
func (p *Participant) prefix() string { return "picket:" + url.QueryEscape(p.name) + ":" }

// statement is for the commands that take a prepared transaction's name, which cannot be a parameter.
func (p *Participant) statement(command string, id txn.ID) string {
	return command + " '" + p.prefix() + id.String() + "'"
}

// Stage implements [txn.Resource].
func (p *Participant) Stage(ctx context.Context, id txn.ID, work func(context.Context, pgx.Tx) error) error {
	conn, err := p.acquire(ctx, lockWait/2+rand.N(lockWait/2))
	if err != nil {
		return err
	}
	defer conn.Release()
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin, CommitQuery: p.statement("PREPARE TRANSACTION", id)})
	if err != nil {
		return err
	}
	// A rollback that fails closes the connection, which rolls back. Its error must not hide the work's.
	defer func() { _ = tx.Rollback(ctx) }()
	if err = work(ctx, handle{tx}); conn.Conn().PgConn().TxStatus() == idle {
		// Running it again could do it twice, so this is no conflict, whatever the work says.
		return errors.New("the work ended the transaction itself, and whatever it committed stays")
	} else if err == nil {
		err = tx.Commit(ctx)
	}
	if errors.Is(err, pgx.ErrTxCommitRollback) {
		return fmt.Errorf("the work ignored a statement that failed: %w", err)
	}
	return classify(err)
}

// A handle is a transaction that only the domain may end.
type handle struct{ pgx.Tx }

var errNotYours = errors.New("the domain ends this transaction: return nil or an error from the work")

func (handle) Commit(context.Context) error   { return errNotYours }
func (handle) Rollback(context.Context) error { return errNotYours }

// Nest implements [txn.Nester] by a savepoint.
func (*Participant) Nest(ctx context.Context, tx pgx.Tx, work func(context.Context, pgx.Tx) error) error {
	if _, err := tx.Exec(ctx, "SAVEPOINT picket_child"); err != nil {
		return err
	}
	failure, end := work(ctx, tx), "RELEASE picket_child"
	if failure != nil {
		end = "ROLLBACK TO picket_child; " + end
	}
	if _, err := tx.Exec(ctx, end); err != nil {
		return err
	}
	return classify(failure)
}

func codeOf(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

func classify(err error) error {
	switch codeOf(err) {
	case serializationFailure, deadlockDetected, lockNotAvailable:
		return fmt.Errorf("%w: %w", txn.ErrConflict, err)
	}
	return err
}

// Confirm implements [txn.Participant].
func (p *Participant) Confirm(ctx context.Context, id txn.ID) error {
	return p.end(ctx, p.statement("COMMIT PREPARED", id))
}

// Abort implements [txn.Participant].
func (p *Participant) Abort(ctx context.Context, id txn.ID) error {
	return p.end(ctx, p.statement("ROLLBACK PREPARED", id))
}

func (p *Participant) end(ctx context.Context, statement string) error {
	for {
		err := p.urgently(ctx, func(conn *pgx.Conn) error { _, err := conn.Exec(ctx, statement); return err })
		switch codeOf(err) {
		case undefinedObject:
			return nil
		case notInRequiredState:
			select {
			case <-time.After(busyPause):
				continue
			case <-ctx.Done():
			}
		}
		return err
	}
}

// Staged implements [txn.Participant]. It refuses a server that cannot prepare transactions.
func (p *Participant) Staged(ctx context.Context) (ids []txn.ID, err error) {
	var (
		limit   int
		standby bool
		names   []string
	)
	err = p.urgently(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT current_setting('max_prepared_transactions')::int, pg_is_in_recovery(),
			array(SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1))`, p.prefix(),
		).Scan(&limit, &standby, &names)
	})
	switch {
	case err != nil:
		return nil, err
	case limit == 0:
		return nil, errors.New("PostgreSQL has max_prepared_transactions = 0: raise it, and restart the server")
	case standby:
		return nil, errors.New("this PostgreSQL is a standby: connect to the primary")
	}
	for _, name := range names {
		// A name that holds no ID is somebody else's.
		if id, err := txn.ParseID(strings.TrimPrefix(name, p.prefix())); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Identity implements [txn.Identified]. A physical standby has its primary's.
func (p *Participant) Identity(ctx context.Context) (identity string, err error) {
	err = p.urgently(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database WHERE datname = current_database()`).Scan(&identity)
	})
	return identity, err
}

package pgtxn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/picketdb/picket/txn"
)

// urgentWait is how long the end of a stage waits for the pool.
const urgentWait = 100 * time.Millisecond

var errPoolBusy = fmt.Errorf("%w: the pool has no connection free", txn.ErrConflict)

// acquire gives up on a pool that is still all in use after a wait. A server that is slow to connect to is another matter.
func (p *Participant) acquire(ctx context.Context, wait time.Duration) (*pgxpool.Conn, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var look func()
	look = func() {
		if stat := p.pool.Stat(); stat.AcquiredConns() >= stat.MaxConns() {
			cancel(errPoolBusy)
		} else if waiting.Err() == nil {
			time.AfterFunc(wait, look)
		}
	}
	defer time.AfterFunc(wait, look).Stop()
	conn, err := p.pool.Acquire(waiting)
	if err != nil && errors.Is(context.Cause(waiting), errPoolBusy) {
		return nil, errPoolBusy
	}
	return conn, err
}

// urgently does not depend on the pool, whose users may all be waiting for a lock that only this call can release.
func (p *Participant) urgently(ctx context.Context, call func(*pgx.Conn) error) error {
	for {
		switch conn, err := p.acquire(ctx, urgentWait); {
		case err == nil:
			defer conn.Release()
			return call(conn.Conn())
		case !errors.Is(err, errPoolBusy):
			return err
		case p.spare.TryAcquire(1):
			defer p.spare.Release(1)
			return p.beside(ctx, call)
		}
	}
}

// beside makes the call on a pool of its own, which connects as the user's does.
func (p *Participant) beside(ctx context.Context, call func(*pgx.Conn) error) error {
	config := p.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return call(conn.Conn()) })
}

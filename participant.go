package picket

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/outside"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/txn"
)

func init() {
	outside.NewParticipant = func(name string, db any) any { return &participant{name: name, db: db.(*DB)} }
}

// A participant is what pickettxn.New returns.
type participant struct {
	name string
	db   *DB
}

var (
	_ txn.Resource[*Tx] = (*participant)(nil)
	_ txn.Nester[*Tx]   = (*participant)(nil)
	_ txn.Identified    = (*participant)(nil)
)

var errNoDB = errors.New("the database is nil")

func (p *participant) Name() string { return p.name }

func (*participant) Tier() txn.Tier { return txn.Replicated }

func (p *participant) Identity(context.Context) (string, error) {
	if p.db == nil {
		return "", errNoDB
	}
	return strconv.FormatUint(p.db.ID(), 16), nil
}

func (p *participant) Stage(ctx context.Context, id txn.ID, work func(context.Context, *Tx) error) (err error) {
	if p.db.writer == nil {
		return ErrReadOnly
	}
	tx, err := p.db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.endInto(&err)
	tx.managed = true
	if err := work(ctx, tx); err != nil {
		return err
	}
	if tx.failure != nil {
		return tx.failure
	}
	err = wire.ExplainOldNode(outside.Stage(tx.ctx, p.db.writer, p.name, id, tx.request()))
	if errors.Is(err, ErrConflict) {
		return fmt.Errorf("%w: %w", txn.ErrConflict, err)
	}
	return err
}

// Nest leaves what a failed child has read among the reads, since its parent may act on the failure.
func (*participant) Nest(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error) error {
	undo, failure, unusable := tx.buffer.Savepoint(), tx.failure, tx.unusable
	err := work(ctx, tx)
	if err != nil {
		undo()
		tx.failure, tx.unusable = failure, unusable
	}
	return err
}

func (p *participant) Confirm(ctx context.Context, id txn.ID) error { return p.end(ctx, id, true) }

func (p *participant) Abort(ctx context.Context, id txn.ID) error { return p.end(ctx, id, false) }

func (p *participant) end(ctx context.Context, id txn.ID, confirm bool) error {
	if p.db.writer == nil {
		return ErrReadOnly
	}
	return outside.End(wait.Plain(ctx), p.db.writer, p.name, id, confirm)
}

func (p *participant) Staged(ctx context.Context) ([]txn.ID, error) {
	if p.db == nil {
		return nil, errNoDB
	}
	return outside.Staged(wait.Plain(ctx), p.db.reader, p.name)
}

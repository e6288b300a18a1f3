package pgtxn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/txn"
)

// busyPause is the wait for another session that is ending the same stage.
const busyPause = 10 * time.Millisecond

// An ending is how a COMMIT PREPARED or a ROLLBACK PREPARED went.
type ending int

const (
	// absent found no such prepared transaction.
	absent ending = iota + 1
	// local ended it, in a session that does not wait for standbys or would not hear that the wait was cancelled.
	local
	// replicated ended it on the synchronous standbys too.
	replicated
)

// Confirm implements [txn.Participant]. It returns once the synchronous standbys have the commit too.
// If a stage that p made lately is gone and has not committed, the error is a txn.ErrLost.
func (p *Participant) Confirm(ctx context.Context, id txn.ID) error {
	r, known := p.receipts.Peek(id)
	if known {
		r.decided.Store(true)
	}
	return p.urgently(ctx, func(conn *pgx.Conn) error {
		ended, err := p.end(ctx, conn, "COMMIT PREPARED", id)
		if err != nil || ended == replicated {
			return err
		}
		if ended == absent && known {
			if err := p.requireCommitted(ctx, conn, r); err != nil {
				return err
			}
		}
		// Whoever ended an absent stage may have been cut off before a standby had it.
		return awaitStandbys(ctx, conn)
	})
}

// Abort implements [txn.Participant]. It needs no standby: a stage that a failover brings back is aborted again.
func (p *Participant) Abort(ctx context.Context, id txn.ID) error {
	err := p.urgently(ctx, func(conn *pgx.Conn) error {
		_, err := p.end(ctx, conn, "ROLLBACK PREPARED", id)
		return err
	})
	if errors.Is(err, errOnlyLocal) {
		return nil
	}
	return err
}

func (p *Participant) end(ctx context.Context, conn *pgx.Conn, command string, id txn.ID) (ending, error) {
	r, known := p.receipts.Peek(id)
	otherOwner := known && r.otherOwner
	for {
		end := p.endAsPool
		if otherOwner {
			end = p.endAsOwner
		}
		ended, err := end(ctx, conn, command, id)
		switch code := codeOf(err); {
		case code == undefinedObject:
			return absent, nil
		case code == insufficientPrivilege && !otherOwner:
			otherOwner = true
		case code == notInRequiredState:
			if wait.Sleep(ctx, busyPause) != nil {
				return 0, fmt.Errorf("%w; then %w", err, ctx.Err())
			}
		default:
			return ended, err
		}
	}
}

func (p *Participant) endAsPool(ctx context.Context, conn *pgx.Conn, command string, id txn.ID) (ending, error) {
	replies, err := exchange(ctx, conn, p.statement(command, id), "SELECT "+successMeansReplicated)
	if err != nil {
		return 0, err
	}
	return endingOf(replies[0], replies[1])
}

func endingOf(statement, proof reply) (ending, error) {
	switch {
	case statement.err != nil:
		return 0, statement.err
	case proof.err == nil && proof.row[0] == "t":
		return replicated, nil
	}
	return local, nil
}

// endAsOwner takes on the role that was current at the PREPARE. PostgreSQL lets
// only that very role or a superuser end the stage, and no member of the role.
func (p *Participant) endAsOwner(ctx context.Context, conn *pgx.Conn, command string, id txn.ID) (ending, error) {
	// A stage whose owner has been dropped falls to the user who logged in, which is the role "none".
	var owner, user, role string
	err := conn.QueryRow(ctx, `SELECT coalesce(owner, 'none')::text, session_user::text, current_setting('role')
		FROM pg_prepared_xacts WHERE gid = $1`, p.prefix()+id.String()).Scan(&owner, &user, &role)
	if errors.Is(err, pgx.ErrNoRows) {
		return absent, nil
	} else if err != nil {
		return 0, err
	}
	// These commands run in no transaction block, so the role is the session's, and has to be put back.
	replies, err := exchange(ctx, conn,
		"SET SESSION AUTHORIZATION DEFAULT; SET ROLE "+quote(owner),
		p.statement(command, id), "SELECT "+successMeansReplicated,
		"SET SESSION AUTHORIZATION "+quote(user)+"; SET ROLE "+quote(role))
	if err != nil {
		return 0, err
	}
	statement, proof, restored := replies[1], replies[2], replies[3]
	if restored.err != nil {
		discard(ctx, conn)
	}
	if codeOf(statement.err) == insufficientPrivilege {
		return 0, fmt.Errorf("user %q cannot act as the stage's owner, role %q: grant it that role, or run picket doubt resolve as a superuser: %w",
			user, owner, statement.err)
	}
	return endingOf(statement, proof)
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

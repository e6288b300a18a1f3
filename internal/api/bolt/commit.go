package bolt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

const (
	// settleTime is how long the door asks what has become of a commit, and lastSettleTime how long once it is closing.
	settleTime, lastSettleTime = 15 * time.Second, 3 * time.Second

	firstSettlePause, longestSettlePause = 20 * time.Millisecond, time.Second
)

// commit answers COMMIT. Results that are still open are discarded.
func (s *session) commit() (value.Map, error) {
	t := s.tx
	if err := context.Cause(t.ctx); err != nil {
		return nil, err
	}
	t.closeResults()
	summary := value.Map{}
	if t.tx != nil {
		if err := t.conclude(s.door, t.tx.Commit()); err != nil {
			return nil, err
		}
		summary["bookmark"] = bookmarkOf(t.revision)
	}
	s.endTransaction()
	return summary, nil
}

// update commits a statement that is a transaction by itself. Its client has seen nothing yet, so a conflict can run it again.
func (t *transaction) update(d *Door, c call) (found *cypher.Result, _ error) {
	verdict := t.client.db.Update(t.ctx, func(tx *picket.Tx) (err error) {
		t.tx = tx
		if err := t.checkSnapshot(tx.Revision()); err != nil {
			return err
		}
		found, err = c.Run(t.ctx, tx, c.options)
		return err
	})
	if found != nil {
		t.noteBuild(found)
	}
	return found, t.conclude(d, verdict)
}

// conclude takes what a commit has returned, and does what is left before the reply.
// Neither a RESET nor a timeout cuts that short, or the client would be left in doubt, or an index half built.
func (t *transaction) conclude(d *Door, verdict error) error {
	if verdict == nil {
		t.revision = t.tx.Revision()
	}
	if unknown, ok := errors.AsType[*picket.UnknownError](verdict); ok {
		t.revision, verdict = settle(d, t.client.db, unknown)
	}
	if verdict != nil {
		return verdict
	}
	t.committed = true
	t.deadline.Stop()
	// A constraint that fails does not keep the transaction's other indexes from being built.
	var failures error
	for _, build := range t.builds {
		if err := build(d.life, t.client.db); err != nil {
			failures = errors.Join(failures, unfinishedSchema(err))
		}
	}
	return failures
}

// settle answers as the commit would have, had it heard from its cell.
func settle(d *Door, db *picket.DB, unknown *picket.UnknownError) (revision int64, _ error) {
	ctx, stop := wait.Linger(d.life, lastSettleTime)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	backoff := wait.Backoff{First: firstSettlePause, Longest: longestSettlePause}
	for {
		revision, err := db.Outcome(ctx, unknown.ID)
		switch {
		case err == nil:
			return revision, nil
		case !errors.Is(err, picket.ErrUnknown):
			return 0, fmt.Errorf("%w: %s", err, unknown.Cause.Error())
		}
		if ended := backoff.Sleep(ctx); ended != nil {
			// The client may be gone, and the id with it.
			d.member.Logger.Warn("the outcome of a Bolt client's commit is unknown", "id", unknown.ID.String(), "error", unknown.Cause)
			return 0, unknown
		}
	}
}

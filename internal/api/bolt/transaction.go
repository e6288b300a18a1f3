package bolt

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

// maxResults is how many may be open in one transaction.
const maxResults = 64

var (
	errIdle       = refusal(codeTimedOut, "the transaction had no request for %s, and was ended", idleTime)
	errReadMode   = refusal(codeAccessMode, "the statement writes, and the transaction is for reading: use executeWrite, or a session in write mode")
	errMixed      = refusal(codeMixed, "one transaction cannot change both the schema and the graph: give each its own")
	errManyOpened = refusal(codeInvalid, "the transaction has %d open results, which is the limit: read one to its end, or discard it", maxResults)
)

// A transaction is one that a client has begun, or one statement by itself.
type transaction struct {
	settings
	explicit bool
	client   *client
	// ctx ends with the cause that the client is to hear.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	deadline *time.Timer

	// tx is nil before the first statement.
	tx                          *picket.Tx
	changesGraph, changesSchema bool
	committed                   bool
	// builds finish its changes of the schema, once it has committed.
	builds []func(context.Context, *picket.DB) error
	// revision is that of the snapshot, and then that of the commit.
	revision int64

	// results are those that are open, by their numbers. statements counts all that have run.
	results    map[value.Int]*result
	statements value.Int
}

// begin takes no snapshot. That waits for the first statement, which tells the node what work this is.
func (s *session) begin(ctx context.Context, extra value.Map, explicit bool) error {
	asked, err := settingsIn(extra)
	if err != nil {
		return err
	}
	if err := s.check(ctx); err != nil {
		return err
	}
	t := &transaction{settings: asked, explicit: explicit, client: s.client, results: map[value.Int]*result{}}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	limit := cmp.Or(asked.timeout, maxTransactionTime)
	t.deadline = time.AfterFunc(limit, func() { t.cancel(refusal(codeTimedOut, "the transaction did not end within its timeout of %s", limit)) })
	s.tx = t
	return nil
}

// check returns nil if the transaction may go on. The rows of one that has committed are shown whatever becomes of its login.
func (t *transaction) check() error {
	if err := context.Cause(t.ctx); err != nil || t.committed {
		return err
	}
	return t.client.local.Check(t.ctx)
}

// free rolls back what has not been committed. It may be called again.
func (t *transaction) free(logger *slog.Logger) {
	t.deadline.Stop()
	t.cancel(nil)
	t.closeResults()
	if t.tx == nil {
		return
	}
	if err := t.tx.Rollback(); err != nil {
		logger.Warn("a Bolt transaction's snapshot was not freed", "error", err)
	}
}

func (t *transaction) closeResults() {
	for _, r := range t.results {
		r.close()
	}
	clear(t.results)
}

// A call is a statement with its parameters.
type call struct {
	*cypher.Statement
	text    value.String
	options cypher.Options
}

// runStatement answers RUN.
func (s *session) runStatement(r request) (_ value.Map, err error) {
	began := time.Now()
	if s.tx == nil {
		err = s.begin(r.ctx, r.mapAt(2), false)
	} else {
		err = s.tx.check()
	}
	if err != nil {
		return nil, err
	}
	t := s.tx
	c, err := t.prepare(r.fields[0].(value.String), r.mapAt(1))
	if err != nil {
		return nil, err
	}
	memory := r.memory.handOver()
	c.options.Reserve = memory.cover
	var found *cypher.Result
	if c.Writes() && !t.explicit {
		found, err = t.update(s.door, c)
	} else {
		found, err = t.run(c)
	}
	if err != nil {
		memory.release()
		return nil, err
	}

	summary := value.Map{"fields": listOf(found.Columns), "t_first": millisecondsSince(began)}
	if t.explicit {
		summary["qid"] = t.statements
	}
	t.results[t.statements] = newResult(c.Statement, found, memory)
	t.statements++
	return summary, nil
}

// prepare refuses a statement that does not belong in the transaction.
func (t *transaction) prepare(text value.String, parameters value.Map) (call, error) {
	statement, err := cypher.Prepare(string(text))
	if err != nil {
		return call{}, err
	}
	t.changesSchema = t.changesSchema || statement.ChangesSchema()
	t.changesGraph = t.changesGraph || statement.Writes() && !statement.ChangesSchema()
	switch {
	case statement.Writes() && t.readOnly:
		return call{}, errReadMode
	case t.changesSchema && t.changesGraph:
		// A constraint can fail after its commit, and the client would then take the other writes for rolled back.
		return call{}, errMixed
	case len(t.results) == maxResults:
		return call{}, errManyOpened
	}
	options := cypher.Options{Prefix: graph.DefaultPrefix, Parameters: parameters, Timeout: cmp.Or(t.timeout, cypher.DefaultTimeout), BuildLater: true}
	return call{Statement: statement, text: text, options: options}, nil
}

// run starts a statement in a transaction that stays open.
func (t *transaction) run(c call) (_ *cypher.Result, err error) {
	if t.tx == nil {
		t.tx, err = t.takeSnapshot(c)
		if err != nil {
			return nil, err
		}
		t.revision = t.tx.Revision()
	}
	if err := t.checkSnapshot(t.revision); err != nil {
		return nil, err
	}
	found, err := c.Run(t.ctx, t.tx, c.options)
	if err == nil {
		t.noteBuild(found)
	}
	return found, err
}

func (t *transaction) noteBuild(found *cypher.Result) {
	if found.Build != nil {
		t.builds = append(t.builds, found.Build)
	}
}

// takeSnapshot names a transaction that may write by its first statement, which a driver's retry sends again.
func (t *transaction) takeSnapshot(first call) (*picket.Tx, error) {
	if t.readOnly || !t.explicit {
		return t.client.readOnly.Begin(t.ctx)
	}
	work, err := packstream.Append(nil, byte(tagRun), first.text, first.options.Parameters)
	if err != nil {
		return nil, err
	}
	return t.client.db.Begin(rpc.WithWork(t.ctx, xxhash.Sum64(work)))
}

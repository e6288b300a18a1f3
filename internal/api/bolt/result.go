package bolt

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

// In PULL and DISCARD, this stands for all the rows, and for the last statement.
const all, lastStatement value.Int = -1, -1

// A result is a statement whose rows have not all been taken.
type result struct {
	// summary is what follows its last row.
	summary value.Map
	began   time.Time
	// memory is what its parameters and its work take.
	memory *share

	pull func() ([]value.Value, error, bool)
	stop func()
	// row is the next one, while peeked is set.
	row    []value.Value
	peeked bool
}

func newResult(statement *cypher.Statement, found *cypher.Result, memory *share) *result {
	r := &result{summary: summaryOf(statement, found), began: time.Now(), memory: memory}
	r.pull, r.stop = iter.Pull2(found.Rows)
	return r
}

// peek reports whether there is another row.
func (r *result) peek() (_ bool, err error) {
	if !r.peeked {
		r.row, err, r.peeked = r.pull()
	}
	return r.peeked, err
}

// take hands on n rows, or all, and reports whether more are left.
func (r *result) take(ctx context.Context, n value.Int, use func(row value.List) error) (more bool, err error) {
	for taken := value.Int(0); ; taken++ {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		more, err = r.peek()
		if err != nil || !more || taken == n {
			return more, err
		}
		r.peeked = false
		if err := use(r.row); err != nil {
			return false, err
		}
	}
}

func (r *result) close() {
	r.stop()
	r.memory.release()
}

// stream answers PULL and DISCARD.
func (s *session) stream(r request) (value.Map, error) {
	t := s.tx
	if err := t.check(); err != nil {
		return nil, err
	}
	n, number, err := t.demandIn(r.mapAt(0))
	if err != nil {
		return nil, err
	}
	open, more := t.results[number], false
	switch {
	case r.tag == tagPull:
		more, err = open.take(t.ctx, n, func(row value.List) error { return s.out.send(tagRecord, row) })
	case n != all:
		more, err = open.take(t.ctx, n, func(value.List) error { return nil })
	default:
		// Rows that nobody wants are not worked out. A statement that writes has done so already.
	}
	if err != nil || more {
		return value.Map{"has_more": value.Bool(true)}, err
	}

	open.close()
	delete(t.results, number)
	open.summary["t_last"] = millisecondsSince(open.began)
	open.summary["db"] = t.database
	if !t.explicit {
		open.summary["bookmark"] = bookmarkOf(t.revision)
		s.endTransaction()
	}
	return open.summary, nil
}

// demandIn returns how many rows are asked for, and the number of an open result.
func (t *transaction) demandIn(extra value.Map) (n, number value.Int, err error) {
	number = lastStatement
	err = errors.Join(entry(extra, "n", &n), entry(extra, "qid", &number))
	if number == lastStatement {
		number = t.statements - 1
	}
	switch {
	case err != nil:
	case n < 1 && n != all:
		err = refusal(codeInvalid, "n is %d, and must be above zero, or -1 for all the rows", n)
	case t.results[number] == nil:
		err = refusal(codeInvalid, "no result with the qid %d is open", number)
	}
	return n, number, err
}

package run

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A sorted is a row, or only its columns, with the values that it sorts by.
type sorted struct {
	keys, values value.List
}

// leastCut is how many rows a sort with a limit lets pile up before it drops those that can no longer be among the first.
const leastCut = 1024

func (x *Runner) sort(o *plan.Sort) stage {
	bounds, keys := x.bounds(o.Page), make([]evaluator, len(o.Keys))
	for i, key := range o.Keys {
		keys[i] = x.expr(key.Expr)
	}
	return func(start Row, in flow, yield func(Row) error) error {
		_, wanted, err := bounds(start)
		if err != nil {
			return err
		}
		s := sorter{Sort: o, held: x.budget.newHolding(), wanted: wanted}
		defer s.held.release()
		enough := new(stop)
		err = in(func(r Row) error {
			values, err := evaluateAll(r, keys)
			if err != nil {
				return err
			}
			if o.Indexed && s.endsBefore(values[0]) {
				return enough
			}
			if o.Narrow {
				return s.add(sorted{values, valuesOf(r, o.Columns)})
			}
			return s.add(sorted{values, value.List(r)})
		})
		if enough.unless(err) == nil {
			err = s.cut()
		}
		for i := 0; i < len(s.rows) && err == nil; i++ {
			r := Row(s.rows[i].values)
			if o.Narrow {
				r = withColumns(start, o.Columns, s.rows[i].values)
			}
			err = yield(r)
		}
		return err
	}
}

type sorter struct {
	*plan.Sort
	rows   []sorted
	held   *holding
	wanted int64
}

func (s *sorter) hold(row sorted) error {
	return cmp.Or(s.held.Hold(row.keys), s.held.Hold(row.values))
}

// endsBefore reports whether no row is wanted from this value of an index on.
func (s *sorter) endsBefore(next value.Value) bool {
	return len(s.rows) > 0 && int64(len(s.rows)) >= s.wanted && store.IsInOrder(next) && value.Order(s.rows[len(s.rows)-1].keys[0], next) < 0
}

func (s *sorter) add(row sorted) error {
	s.rows = append(s.rows, row)
	if int64(len(s.rows))/2 < s.wanted || len(s.rows) < leastCut && s.held.size < batchBytes {
		return s.hold(row)
	}
	err := s.cut()
	s.held.release()
	for i := 0; i < len(s.rows) && err == nil; i++ {
		err = s.hold(s.rows[i])
	}
	return err
}

// cut sorts the rows, with equal ones in the order of their coming, and keeps the first that are wanted.
func (s *sorter) cut() (err error) {
	compared := 0
	slices.SortStableFunc(s.rows, func(a, b sorted) int {
		compared++
		if compared%leastCut == 0 && err == nil {
			err = s.held.Step()
		}
		if err != nil {
			return 0
		}
		return s.compare(a, b)
	})
	s.rows = slices.Delete(s.rows, int(min(s.wanted, int64(len(s.rows)))), len(s.rows))
	return err
}

func (s *sorter) compare(a, b sorted) int {
	for i, key := range s.Keys {
		switch order := value.Order(a.keys[i], b.keys[i]); {
		case order != 0 && key.Descending:
			return -order
		case order != 0:
			return order
		}
	}
	return 0
}

package run

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/plan"
	"github.com/picketdb/picket/internal/cypher/store"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A finder visits the nodes that a method finds for each of some rows, in the order of the rows.
type finder func(rows []Row, visit store.NodeVisitor) error

func (x *Runner) find(o *plan.Find) stage {
	find := x.finder(o)
	return x.eachBatch(func(rows []Row, yield func(Row) error) error {
		return find(rows, func(i int, n *value.Node) error {
			r := slices.Clone(rows[i])
			r[o.Node.Slot] = n
			return yield(r)
		})
	})
}

func (x *Runner) findRelationship(o *plan.FindRelationship) stage {
	valuesOf := x.listed(o.Value)
	return x.eachBatch(func(rows []Row, yield func(Row) error) error {
		q := questions[value.ID, *value.Relationship]{ask: x.graph.Relationships, visit: func(i int, found *value.Relationship) error {
			r := slices.Clone(rows[i])
			r[o.Relationship.Slot] = found
			return yield(r)
		}}
		for i, r := range rows {
			values, err := valuesOf(r)
			if err != nil {
				return err
			}
			ids, _ := requestsFor(values, elementIDRequest)
			if err := q.add(i, ids...); err != nil {
				return err
			}
		}
		return q.flush()
	})
}

func (x *Runner) finder(o *plan.Find) finder {
	scan := x.graph.All
	if o.Label != "" {
		scan = func(visit store.NodeVisitor) error { return x.graph.Labelled(o.Label, visit) }
	}
	switch o.Method {
	case plan.AtRelationship:
		return x.ends(o.Value)
	case plan.ByElementID:
		return seek(x.listed(o.Value), elementIDRequest, x.graph.Identified, scan)
	case plan.ByNumber:
		return x.byNumber(o, scan)
	case plan.ByName:
		return seek(x.listed(o.Value), nameRequest, x.graph.Named, scan)
	case plan.ByIndex, plan.ByUniqueIndex:
		return seek(x.listed(o.Value), valueRequest, func(values []value.Value, visit store.NodeVisitor) error {
			return x.graph.Seek(o.Index, values, visit)
		}, scan)
	case plan.ByPrefix, plan.ByRange:
		return x.byBounds(o)
	default:
		return func(rows []Row, visit store.NodeVisitor) (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				err = scan(forRow(i, visit))
			}
			return err
		}
	}
}

func forRow(row int, visit store.NodeVisitor) store.NodeVisitor {
	return func(_ int, n *value.Node) error { return visit(row, n) }
}

func (x *Runner) ends(relationship syntax.Expr) finder {
	evaluate := x.expr(relationship)
	return func(rows []Row, visit store.NodeVisitor) error {
		for i, row := range rows {
			v, err := evaluate(row)
			if err != nil {
				return err
			}
			r := v.(*value.Relationship)
			err = visit(i, r.Start)
			if err == nil && r.End.ID != r.Start.ID {
				err = visit(i, r.End)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// listed returns the values of a list, each once and without null.
func (x *Runner) listed(list syntax.Expr) func(Row) (value.List, error) {
	evaluate := x.expr(list)
	return func(r Row) (value.List, error) {
		v, err := evaluate(r)
		items, isList := v.(value.List)
		if err != nil || v == nil {
			return nil, err
		} else if !isList {
			return nil, fault.Place(wrongKind(v, value.ListKind), list.Pos())
		}
		seen := x.newSet()
		defer seen.release()
		var distinct value.List
		for _, item := range items {
			isNew, err := seen.add(item)
			if err != nil {
				return nil, err
			}
			if isNew && item != nil {
				distinct = append(distinct, item)
			}
		}
		return distinct, nil
	}
}

// A findable says how the nodes with a value can be found.
type findable int

const (
	byRequest findable = iota
	byScan             // the store has no key for such a value
	nowhere            // no node has such a value
)

func valueRequest(v value.Value) (value.Value, findable) { return v, byRequest }

func nameRequest(v value.Value) (string, findable) {
	if name := store.VertexName(v); name != "" {
		return name, byRequest
	}
	return "", byScan
}

func elementIDRequest(v value.Value) (value.ID, findable) {
	if id, ok := v.(value.String); ok {
		return value.ID(id), byRequest
	}
	return "", nowhere
}

func numberRequest(v value.Value) (int64, findable) {
	if f, ok := value.AsFloat(v); ok && f >= 0 && f < 1<<53 && f == math.Trunc(f) {
		return int64(f), byRequest
	}
	return 0, nowhere
}

// seek is a finder that asks the store for many values at once. For a row with a value that it cannot ask for, it scans.
func seek[T any](
	valuesOf func(Row) (value.List, error), request func(value.Value) (T, findable),
	ask func([]T, store.NodeVisitor) error, scan func(store.NodeVisitor) error,
) finder {
	return func(rows []Row, visit store.NodeVisitor) error {
		q := questions[T, *value.Node]{ask: ask, visit: visit}
		for i, r := range rows {
			values, err := valuesOf(r)
			if err != nil {
				return err
			}
			requests, mustScan := requestsFor(values, request)
			if mustScan {
				if err = q.flush(); err == nil {
					err = scan(forRow(i, visit))
				}
			} else {
				err = q.add(i, requests...)
			}
			if err != nil {
				return err
			}
		}
		return q.flush()
	}
}

func requestsFor[T any](values value.List, request func(value.Value) (T, findable)) (requests []T, mustScan bool) {
	for _, v := range values {
		switch r, how := request(v); how {
		case byRequest:
			requests = append(requests, r)
		case byScan:
			return nil, true
		case nowhere:
		}
	}
	return requests, false
}

// questions are requests to the store that wait to be made together, each with the number of its row.
type questions[T any, Answer value.Value] struct {
	ask      func([]T, func(int, Answer) error) error
	visit    func(int, Answer) error
	requests []T
	rows     []int
}

func (q *questions[T, Answer]) add(row int, requests ...T) (err error) {
	for i := 0; i < len(requests) && err == nil; i++ {
		q.requests, q.rows = append(q.requests, requests[i]), append(q.rows, row)
		if len(q.requests) == largestBatch {
			err = q.flush()
		}
	}
	return err
}

func (q *questions[T, Answer]) flush() error {
	requests, rows := q.requests, q.rows
	q.requests, q.rows = nil, nil
	if len(requests) == 0 {
		return nil
	}
	return q.ask(requests, func(i int, found Answer) error { return q.visit(rows[i], found) })
}

// byNumber scans for an odd number, which may be that of a vertex with no record.
func (x *Runner) byNumber(o *plan.Find, scan func(store.NodeVisitor) error) finder {
	request := func(v value.Value) (int64, findable) {
		number, how := numberRequest(v)
		if number%2 == 1 {
			return number, byScan
		}
		return number, how
	}
	return seek(x.listed(o.Value), request, x.graph.Numbered, scan)
}

func (x *Runner) byBounds(o *plan.Find) finder {
	evaluators := []evaluator{x.exprOr(o.Value, nil), x.exprOr(o.Low, nil), x.exprOr(o.High, nil)}
	return func(rows []Row, visit store.NodeVisitor) error {
		q := questions[store.Bounds, *value.Node]{visit: visit, ask: func(bounds []store.Bounds, visit store.NodeVisitor) error {
			return x.graph.SeekBetween(o.Index, bounds, visit)
		}}
		for i, r := range rows {
			values, err := evaluateAll(r, evaluators)
			if err != nil {
				return err
			}
			if prefix, ok := values[0].(value.String); ok {
				err = q.add(i, store.StartingWith(prefix))
			} else if values[1] != nil || values[2] != nil {
				err = q.add(i, store.Bounds{Low: values[1], High: values[2]})
			}
			if err != nil {
				return err
			}
		}
		return q.flush()
	}
}

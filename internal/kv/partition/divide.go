package partition

import (
	"slices"

	"github.com/picketdb/picket/internal/kv"
)

// A Part is one cell's share of a request.
type Part struct {
	Cell Cell
	kv.Request

	written int // bytes
}

// Divide returns a part for each cell that r touches, with the best home first. That is the cell to which r
// writes most: the home logs its writes together with the decision, where the others need a stage and an apply.
func (cells Cells) Divide(r kv.Request) []Part {
	touched := cells.touchedBy(r)
	if len(touched) == 1 {
		return []Part{{Cell: cells[touched[0]], Request: r}}
	}
	parts := make([]Part, len(touched))
	for i, index := range touched {
		cell := cells[index]
		p := Part{Cell: cell, Request: r.Within(cell.Span)}
		for _, w := range p.Writes {
			p.written += len(w.Key) + len(w.Value)
		}
		parts[i] = p
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return b.written - a.written })
	return parts
}

// touchedBy returns the positions of the cells that r reads or writes, in order. It does not look at the others.
func (cells Cells) touchedBy(r kv.Request) []int {
	if len(cells) == 1 {
		return []int{0}
	}
	var touched []int
	touch := func(key []byte) int {
		if n := len(touched); n == 0 || !cells[touched[n-1]].Span.Contains(key) {
			touched = append(touched, cells.Index(key))
		}
		return touched[len(touched)-1]
	}
	for _, w := range r.Writes {
		touch(w.Key)
	}
	for _, s := range r.Reads {
		for i := touch(s.Start) + 1; i < len(cells) && s.EndsAfter(cells[i].Span.Start); i++ {
			touched = append(touched, i)
		}
	}
	slices.Sort(touched)
	return slices.Compact(touched)
}

// Home returns the key that names the best home for r, which writes something.
func (cells Cells) Home(r kv.Request) []byte { return cells.Divide(r)[0].Cell.Span.Start }

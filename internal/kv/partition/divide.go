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
	if len(cells) == 1 {
		return []Part{{Cell: cells[0], Request: r}}
	}
	var parts []Part
	for _, cell := range cells {
		p := Part{Cell: cell, Request: r.Within(cell.Span)}
		for _, w := range p.Writes {
			p.written += len(w.Key) + len(w.Value)
		}
		if len(p.Reads)+len(p.Writes) > 0 {
			parts = append(parts, p)
		}
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return b.written - a.written })
	return parts
}

// Home returns the key that names the best home for r, which writes something.
func (cells Cells) Home(r kv.Request) []byte { return cells.Divide(r)[0].Cell.Span.Start }

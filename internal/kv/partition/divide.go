package partition

import (
	"cmp"
	"slices"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Part is one cell's share of a request.
type Part struct {
	Cell Cell
	kv.Request

	// adds counts its writes that are an Add, and written its bytes.
	adds, written int
}

// Divide returns a part for each cell that r touches, with the best home first. That is the cell to which r
// writes most: the home logs its writes together with the decision, where the others need a stage and an apply.
// A cell with an Add comes before that. Its key is likely to be hot, and a stage would keep it locked for two PUTs.
func (cells Cells) Divide(r kv.Request) []Part {
	touched := cells.touchedBy(r)
	if len(touched) == 1 {
		cell := cells[touched[0]]
		r.Sources = kv.SourcesWithin(r.Sources, cell.Span)
		return []Part{{Cell: cell, Request: r}}
	}
	parts := make([]Part, len(touched))
	for i, index := range touched {
		cell := cells[index]
		p := Part{Cell: cell, Request: r.Within(cell.Span)}
		for _, w := range p.Writes {
			p.written += len(w.Key) + len(w.Value)
			if w.Add != nil {
				p.adds++
			}
		}
		for _, a := range p.Appends {
			p.written += a.Size()
		}
		parts[i] = p
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Or(b.adds-a.adds, b.written-a.written) })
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
	touchAll := func(set span.Set) {
		for _, s := range set {
			for i := touch(s.Start) + 1; i < len(cells) && s.EndsAfter(cells[i].Span.Start); i++ {
				touched = append(touched, i)
			}
		}
	}
	touchAll(r.Reads)
	touchAll(r.Appends.Keys())
	if r.Reservation != nil {
		touchAll(slices.Concat(r.Reservation.Reads, r.Reservation.Writes, r.Reservation.Appends))
	}
	// Its stage follows the pending write in that cell's log, so the transaction commits only if that write has.
	for _, source := range r.Sources {
		if source.Pending != 0 {
			touch(source.Key)
		}
	}
	slices.Sort(touched)
	return slices.Compact(touched)
}

// Home returns the key that names the best home for r, which writes something.
func (cells Cells) Home(r kv.Request) []byte { return cells.Divide(r)[0].Cell.Span.Start }

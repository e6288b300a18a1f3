package kv

import "github.com/picketdb/picket/internal/base/span"

// A Reservation is the locks of a stage that belongs to an outside log. One commit places it, and another releases it.
//
// No cell ever ends one by itself, since only the outside log knows the outcome. That may take days, so it keeps
// out only what would change its keys, and other reservations. No read waits for it.
type Reservation struct {
	// Name says whose it is, in a form that an operator can use.
	Name                   string
	Reads, Writes, Appends span.Set
	// Release is set in the request that ends it.
	Release bool
}

// Within returns the part of r that is in a span, or nil if there is none. r may be nil.
func (r *Reservation) Within(s span.Span) *Reservation {
	if r == nil {
		return nil
	}
	part := *r
	part.Reads, part.Writes, part.Appends = r.Reads.Clip(s), r.Writes.Clip(s), r.Appends.Clip(s)
	if len(part.Reads)+len(part.Writes)+len(part.Appends) == 0 {
		return nil
	}
	return &part
}

package replica

import (
	"sort"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A Batch is records of a cell's log. Their timestamps only rise, so those say where it belongs.
type Batch struct {
	// Previous is the timestamp of the record before it, and Last that of its own last.
	Previous, Last hlc.Timestamp
	Records        []byte
}

// A tail is batches with no gap between them.
type tail []Batch

// above returns those that end after t.
func (t tail) above(at hlc.Timestamp) tail {
	return t[sort.Search(len(t), func(i int) bool { return t[i].Last > at }):]
}

// trim is above that lets go of the rest.
func (t *tail) trim(at hlc.Timestamp) {
	rest := t.above(at)
	clear((*t)[:len(*t)-len(rest)])
	*t = rest
}

func (t tail) last() hlc.Timestamp {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].Last
}

// checkFollows asserts that the tail goes on from a log that is stored up to a timestamp, and has no gap.
func (t tail) checkFollows(stored hlc.Timestamp) {
	for i, b := range t {
		invariant.Check(b.Previous < b.Last, "a batch that ends at %d follows the record at %d", b.Last, b.Previous)
		if i == 0 {
			invariant.Check(b.Previous <= stored, "a tail starts after %d, and the bucket ends at %d", b.Previous, stored)
		} else {
			invariant.Check(b.Previous == t[i-1].Last, "a tail has a gap between %d and %d", t[i-1].Last, b.Previous)
		}
	}
}

func (t tail) messages() (messages []*pb.Batch) {
	for _, b := range t {
		messages = append(messages, &pb.Batch{Previous: int64(b.Previous), Last: int64(b.Last), Records: b.Records})
	}
	return messages
}

func toTail(messages []*pb.Batch) (t tail) {
	for _, m := range messages {
		t = append(t, Batch{hlc.Timestamp(m.GetPrevious()), hlc.Timestamp(m.GetLast()), m.GetRecords()})
	}
	return t
}

package etcdimport

import (
	"bytes"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/span"
)

const (
	pageKeys = 1000
	// wideKeys is how many keys a range may have before a cursor narrows it.
	wideKeys = 8 * pageKeys
)

// lowestKey, as a range's end, stands for no end.
var lowestKey = []byte{0}

// A cursor pages through all of etcd's keys. The first page has their count.
//
// etcd counts a whole range for each page of it, so asking each time for all the rest would take quadratic time.
// A cursor asks only for the rest of a prefix. That grows by a byte while it has many keys, and shrinks when it has no more.
type cursor struct {
	from, prefix []byte
	done         bool
}

func newCursor() *cursor { return &cursor{from: lowestKey} }

// request is for the next page, at a revision, or for 0 at the latest.
func (c *cursor) request(revision int64) *pb.RangeRequest {
	end := span.Prefix(c.prefix).End
	if len(end) == 0 {
		end = lowestKey
	}
	return &pb.RangeRequest{Key: c.from, RangeEnd: end, Limit: pageKeys, Revision: revision}
}

// pass takes the answer to the request, and returns the span of which that has every key.
func (c *cursor) pass(page *pb.RangeResponse) span.Span {
	passed, pairs := span.Span{Start: c.from, End: span.Prefix(c.prefix).End}, page.GetKvs()
	if page.GetMore() && len(pairs) > 0 {
		last := pairs[len(pairs)-1].GetKey()
		passed.End = span.Next(last)
		if page.GetCount() > wideKeys && len(last) > len(c.prefix) {
			c.prefix = last[:len(c.prefix)+1]
		}
	}
	c.from, c.done = passed.End, len(passed.End) == 0
	for !c.done && !bytes.HasPrefix(c.from, c.prefix) {
		c.prefix = c.prefix[:len(c.prefix)-1]
	}
	return passed
}

package etcdimport

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/span"
)

func TestACursorGivesEachKeyOnceAndHasEtcdCountLittle(t *testing.T) {
	const count = 400_000
	for name, keyOf := range map[string]func(i int) []byte{
		"paths":    func(i int) []byte { return fmt.Appendf(nil, "/registry/%d/%d", i%7, i) },
		"numbers":  func(i int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(i)) },
		"the last": func(i int) []byte { return binary.BigEndian.AppendUint32(nil, ^uint32(i)) },
	} {
		t.Run(name, func(t *testing.T) {
			pairs := make([]*mvccpb.KeyValue, count)
			for i := range pairs {
				pairs[i] = &mvccpb.KeyValue{Key: keyOf(i)}
			}
			slices.SortFunc(pairs, func(a, b *mvccpb.KeyValue) int { return bytes.Compare(a.GetKey(), b.GetKey()) })
			within := func(s span.Span) []*mvccpb.KeyValue { return span.Within(s, pairs, (*mvccpb.KeyValue).GetKey) }

			var given, counted, requests int
			for c, from := newCursor(), lowestKey; !c.done; requests++ {
				r := c.request(0)
				asked := span.Span{Start: r.GetKey(), End: r.GetRangeEnd()}
				if bytes.Equal(asked.End, lowestKey) {
					asked.End = nil
				}
				found := within(asked)
				page := found[:min(len(found), pageKeys)]
				passed := c.pass(&pb.RangeResponse{Kvs: page, More: len(found) > pageKeys, Count: int64(len(found))})
				require.Equal(t, from, passed.Start)
				require.Len(t, within(passed), len(page))
				from, given, counted = passed.End, given+len(page), counted+len(found)
			}
			require.Equal(t, count, given)
			require.Less(t, requests, 2*count/pageKeys)
			require.Less(t, counted, 50*count, "asking for all the rest has each key counted 200 times")
		})
	}
}

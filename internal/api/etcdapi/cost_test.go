package etcdapi_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// The tests in this file count what a request costs: blocks of tables, bytes, or looks at the clock.

// runAlone has one node, which is the harness's first.
func runAlone(t *testing.T, borders []string, scenario func(h harness, looks *atomic.Int64)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		h := harness{Cluster: sim.NewCluster(ctx, 1, borders), t: t, ctx: ctx}
		defer h.Close()
		defer cancel()
		looks := new(atomic.Int64)
		h.first = h.Add("n1")
		h.first.Tune = func(s *sim.Settings) { s.Node.Clock = rig.CountLooks(s.Node.Clock, looks) }
		require.NoError(t, h.first.Start())
		time.Sleep(10 * time.Second)
		require.NoError(t, h.first.Etcd(ctx, func(_ context.Context, api *etcdapi.API) error { h.api = api; return nil }))
		scenario(h, looks)
	})
}

func putOp(key, value string) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value)}}}
}

// fill writes that many keys, a thousand at a time, and returns the last revision.
func (h harness) fill(prefix string, keys int, value string) (revision int64) {
	for first := 0; first < keys; first += 1000 {
		txn := new(pb.TxnRequest)
		for i := first; i < min(keys, first+1000); i++ {
			txn.Success = append(txn.Success, putOp(fmt.Sprintf("%s%06d", prefix, i), value))
		}
		response, err := h.api.Txn(h.ctx, txn)
		require.NoError(h.t, err)
		revision = response.GetHeader().GetRevision()
	}
	return revision
}

// settle puts all that has been written in tables, where reads are counted.
func (h harness) settle() {
	for _, writer := range h.first.Member().Served() {
		require.NoError(h.t, writer.Checkpoint(h.ctx))
	}
	time.Sleep(time.Second)
}

// blocks returns how many work reads.
func (h harness) blocks(work func()) int64 {
	count := func() int64 {
		hits, misses := h.first.Member().Tables.BlockReads()
		return hits + misses
	}
	before := count()
	work()
	return count() - before
}

func prefixed(prefix string) *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(prefix), RangeEnd: span.Prefix([]byte(prefix)).End}
}

func (h harness) firstKey(prefix string, revision int64) string {
	request := prefixed(prefix)
	request.Limit, request.Revision = 1, revision
	response, err := h.api.Range(h.ctx, request)
	require.NoError(h.t, err)
	return string(response.GetKvs()[0].GetKey())
}

func TestAScanPassesDeletedKeysOnce(t *testing.T) {
	runAlone(t, nil, func(h harness, _ *atomic.Int64) {
		value := strings.Repeat("v", 200)
		before := h.fill("queue/", 50_000, value)
		_, err := h.api.DeleteRange(h.ctx, &pb.DeleteRangeRequest{Key: []byte("queue/"), RangeEnd: []byte("queue/049999")})
		require.NoError(t, err)
		h.put("fresh/049999", value, 0)
		h.settle()

		first := func(prefix string) func() {
			return func() { require.Equal(t, prefix+"049999", h.firstKey(prefix, 0)) }
		}
		require.Greater(t, h.blocks(first("queue/")), int64(100))
		first("queue/")() // it joins what the pages before have found
		fresh := h.blocks(first("fresh/"))
		require.LessOrEqual(t, h.blocks(first("queue/")), 2*fresh)

		// A contender for a lock puts its key among the deleted ones, and reads them all in the same transaction.
		contend := func(prefix string) func() {
			return func() {
				key := prefix + "025000+"
				list := &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: prefixed(prefix)}}
				_, err := h.api.Txn(h.ctx, &pb.TxnRequest{Success: []*pb.RequestOp{putOp(key, ""), list}})
				require.NoError(t, err)
				require.Equal(t, key, h.firstKey(prefix, 0))
			}
		}
		require.LessOrEqual(t, h.blocks(contend("queue/")), 3*h.blocks(contend("fresh/")))
		require.Equal(t, "queue/000000", h.firstKey("queue/", before), "history stays readable")
	})
}

func TestAnOldValueIsReadOnceForAllWatches(t *testing.T) {
	blocksFor := func(watches int) (blocks int64) {
		runAlone(t, nil, func(h harness, _ *atomic.Int64) {
			h.fill("k/", 20, "old")
			h.settle()
			var streams []sim.WatchStream
			for i := range watches {
				// No two have the same keys, so they share no page of events.
				streams = append(streams, h.watch(&pb.WatchCreateRequest{Key: []byte("k/"), RangeEnd: fmt.Append(nil, "l", i), PrevKv: true}))
			}
			blocks = h.blocks(func() {
				h.fill("k/", 20, "new")
				for _, stream := range streams {
					events := (<-stream.Responses).GetEvents()
					require.Len(t, events, 20)
					require.Equal(t, "old", string(events[19].GetPrevKv().GetValue()))
				}
			})
		})
		return blocks
	}
	one := blocksFor(1)
	require.Positive(t, one)
	require.Less(t, blocksFor(200), 2*one)
}

func TestQuietKeysAreNotSoughtInTheWholeHistory(t *testing.T) {
	runAlone(t, nil, func(h harness, _ *atomic.Int64) {
		const watches = 30
		start := h.fill("quiet/", watches, "old") + 1
		h.fill("busy/", 100_000, "")
		h.fill("quiet/", watches, "new")
		h.settle()

		once := h.blocks(func() {
			stream := h.watch(&pb.WatchCreateRequest{Key: []byte("a"), RangeEnd: []byte("z"), StartRevision: start})
			for events := 0; events < 100_000+watches; {
				events += len((<-stream.Responses).GetEvents())
			}
		})
		each := h.blocks(func() {
			for i := range watches {
				quiet := prefixed(fmt.Sprintf("quiet/%06d", i))
				stream := h.watch(&pb.WatchCreateRequest{Key: quiet.GetKey(), RangeEnd: quiet.GetRangeEnd(), StartRevision: start})
				require.Equal(t, "new", string((<-stream.Responses).GetEvents()[0].GetKv().GetValue()))
			}
		}) / watches
		require.Less(t, each, int64(15))
		require.Less(t, 300*each, once)

		// Nor are the old keys of a large prefix.
		start = h.put("mark", "", 0)
		h.fill("other/", 30_000, "")
		h.put("busy/050000", "new", 0)
		h.settle()
		require.Less(t, h.blocks(func() {
			stream := h.watch(&pb.WatchCreateRequest{Key: []byte("busy/"), RangeEnd: []byte("busy0"), StartRevision: start})
			require.Len(t, (<-stream.Responses).GetEvents(), 1)
		}), int64(30))
	})
}

func TestARoundDoesNotAskEachCell(t *testing.T) {
	looksFor := func(cells int) (looks int64) {
		var borders []string
		for i := 1; i < cells; i++ {
			borders = append(borders, fmt.Sprintf("k%03d", i))
		}
		runAlone(t, borders, func(h harness, counter *atomic.Int64) {
			h.put("k", "v", 0)
			synctest.Wait()
			before := counter.Load()
			// No time passes, so nothing else looks at the clock.
			for range 100 {
				_, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte("k")})
				require.NoError(t, err)
			}
			looks = counter.Load() - before
		})
		return looks
	}
	require.InEpsilon(t, looksFor(2), looksFor(64), 0.1)
}

func TestATxnThatIsTooLargeIsRefusedBeforeItIsDecoded(t *testing.T) {
	const entries = 1_100_000
	leased := putOp("k", "")
	leased.GetRequestPut().Lease = 1
	repeated := func(part *pb.TxnRequest, times int) []byte {
		encoded, err := proto.Marshal(part)
		require.NoError(t, err)
		return bytes.Repeat(encoded, times)
	}
	puts := repeated(&pb.TxnRequest{Success: []*pb.RequestOp{putOp("k", "")}}, entries)
	inner := new(pb.TxnRequest)
	inner.ProtoReflect().SetUnknown(puts)
	for name, encoded := range map[string][]byte{
		"puts":        puts,
		"leased puts": repeated(&pb.TxnRequest{Failure: []*pb.RequestOp{leased}}, entries/2),
		"compares":    repeated(&pb.TxnRequest{Compare: []*pb.Compare{{Key: []byte("k")}}}, entries),
		"nested":      repeated(&pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: inner}}}}, 1),
	} {
		runAlone(t, nil, func(h harness, _ *atomic.Int64) {
			client := h.serve(h.first, nil).kv
			request := new(pb.TxnRequest)
			request.ProtoReflect().SetUnknown(encoded)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := client.Txn(h.ctx, request)
			runtime.ReadMemStats(&after)
			require.ErrorIs(t, err, rpctypes.ErrGRPCRequestTooLarge, name)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10*len(encoded)), name)
		})
	}
}

func TestAWatchReadsOnlyTheCellsThatHaveChanged(t *testing.T) {
	looksFor := func(cells int) (total int64) {
		var borders []string
		for i := 1; i < cells; i++ {
			borders = append(borders, fmt.Sprintf("k%06d", i))
		}
		runAlone(t, borders, func(h harness, looks *atomic.Int64) {
			h.fill("k", cells, "")
			h.settle()
			stream := h.watch(&pb.WatchCreateRequest{Key: []byte("k")})
			h.put("k", "", 0)
			<-stream.Responses
			before := looks.Load()
			for range 20 {
				h.put("k", "", 0)
				require.Len(t, (<-stream.Responses).GetEvents(), 1)
			}
			total = looks.Load() - before
		})
		return total
	}
	// A quiet cell checks its two leases once for a page. To wait for it and read it would take several times that.
	require.Less(t, looksFor(70)-looksFor(6), int64(3*64*20))
}

func TestAKeyIsFetchedOnceAtEachRevision(t *testing.T) {
	runAlone(t, nil, func(h harness, _ *atomic.Int64) {
		get := func(want string) func() {
			return func() {
				response, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte("k")})
				require.NoError(t, err)
				require.Equal(t, want, string(response.GetKvs()[0].GetValue()))
			}
		}
		for _, letter := range []string{"a", "b"} {
			value := strings.Repeat(letter, 20_000) // which is too large for the cell to keep in memory
			h.put("k", value, 0)
			h.settle()
			require.Positive(t, h.blocks(get(value)))
			get(value)()
			require.Zero(t, h.blocks(get(value)))
		}
	})
}

func TestASortedRangeReadsOnlyTheValuesThatItReturns(t *testing.T) {
	runAlone(t, nil, func(h harness, _ *atomic.Int64) {
		value := strings.Repeat("v", 16<<10)
		h.fill("k/", 500, value)
		h.settle()
		for _, target := range []pb.RangeRequest_SortTarget{pb.RangeRequest_KEY, pb.RangeRequest_CREATE, pb.RangeRequest_MOD} {
			request := prefixed("k/")
			request.Limit, request.SortOrder, request.SortTarget = 1, pb.RangeRequest_DESCEND, target
			require.Less(t, h.blocks(func() {
				response, err := h.api.Range(h.ctx, request)
				require.NoError(t, err)
				require.EqualValues(t, 500, response.GetCount())
				require.Equal(t, value, string(response.GetKvs()[0].GetValue()))
			}), int64(100), target)
		}
	})
}

func TestPagingBackwardCountsEachKeyAboutOnce(t *testing.T) {
	runAlone(t, nil, func(h harness, _ *atomic.Int64) {
		const keys, limit = 20_000, 200
		request := prefixed("k/")
		request.Revision = h.fill("k/", keys, strings.Repeat("v", 200))
		request.Limit, request.SortOrder = limit, pb.RangeRequest_DESCEND
		h.settle()
		left := keys
		page := func() {
			response, err := h.api.Range(h.ctx, request)
			require.NoError(t, err)
			require.EqualValues(t, left, response.GetCount())
			left -= limit
			request.RangeEnd = response.GetKvs()[limit-1].GetKey()
			require.Equal(t, fmt.Sprintf("k/%06d", left), string(request.GetRangeEnd()))
		}
		h.blocks(page)
		second := h.blocks(page)
		for left > limit {
			page()
		}
		require.Less(t, second, 3*h.blocks(page))
	})
}

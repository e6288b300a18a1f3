package etcdapi_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	epb "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/transfer"
)

// The times in these tests are virtual.
type harness struct {
	*sim.Cluster
	t   *testing.T
	ctx context.Context
	// first has the first cell, and api is another node's.
	first *sim.Machine
	api   *etcdapi.API
}

func run(t *testing.T, scenario func(h harness)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		h := harness{Cluster: sim.NewCluster(ctx, 1, []string{"b", "c", "d", "e", "f"}), t: t, ctx: ctx}
		defer h.Close()
		defer cancel()
		require.NoError(t, h.StartAll("n1", "n2", "n3"))
		for _, m := range h.Machines {
			if _, err := m.Member().LocalCells()[0].Serving(); err == nil {
				h.first = m
			} else {
				require.NoError(t, m.Etcd(ctx, func(_ context.Context, api *etcdapi.API) error { h.api = api; return nil }))
			}
		}
		scenario(h)
	})
}

func (h harness) put(key, value string, lease int64) int64 {
	response, err := h.api.Put(h.ctx, &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: lease})
	require.NoError(h.t, err)
	return response.GetHeader().GetRevision()
}

func (h harness) keys() (keys []string) {
	response, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}})
	require.NoError(h.t, err)
	for _, kv := range response.GetKvs() {
		keys = append(keys, string(kv.GetKey()))
	}
	return keys
}

func (h harness) grant(id, ttl int64) {
	_, err := h.api.LeaseGrant(h.ctx, &pb.LeaseGrantRequest{ID: id, TTL: ttl})
	require.NoError(h.t, err)
}

// renew is for lease 1.
func (h harness) renew() int64 {
	response, err := h.api.KeepAlive(h.ctx, 1)
	require.NoError(h.t, err)
	return response.GetTTL()
}

// lock returns once the call has had time to take its place.
func (h harness) lock(ctx context.Context, lease int64) <-chan error {
	defer time.Sleep(500 * time.Millisecond)
	return rig.Go(func() error {
		_, err := h.api.Lock(ctx, &v3lockpb.LockRequest{Name: []byte("c"), Lease: lease})
		return err
	})
}

func (h harness) watch(requests ...*pb.WatchCreateRequest) sim.WatchStream {
	stream := sim.WatchStream{Ctx: h.ctx, Requests: make(chan *pb.WatchRequest), Responses: make(chan *pb.WatchResponse)}
	rig.Go(func() error { return h.api.Watch(stream) })
	for _, request := range requests {
		stream.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}}
		require.True(h.t, (<-stream.Responses).GetCreated())
	}
	return stream
}

func TestALeaseEndsWithAllItsKeysInOneRevisionAndNoOthers(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 10)
		for _, key := range []string{"a", "c", "e", "f"} {
			h.put(key, "", 1)
		}
		h.put("c", "", 0)
		db, err := h.Dial(h.ctx, "client")
		require.NoError(h.t, err)
		require.NoError(h.t, rig.Put(h.ctx, db, rig.Data{"e": "the Go API's puts have no lease"}))
		stream := h.watch(&pb.WatchCreateRequest{RangeEnd: []byte{0}})

		time.Sleep(8 * time.Second)
		renewed := time.Now()
		require.EqualValues(h.t, 10, h.renew())
		events := (<-stream.Responses).GetEvents()
		require.InDelta(h.t, 10.2, time.Since(renewed).Seconds(), 0.2)
		require.Len(h.t, events, 2)
		require.Equal(h.t, events[0].GetKv().GetModRevision(), events[1].GetKv().GetModRevision())
		require.Equal(h.t, []string{"c", "e"}, h.keys())

		require.Zero(h.t, h.renew())
		_, err = h.api.Put(h.ctx, &pb.PutRequest{Key: []byte("a"), Lease: 1})
		require.ErrorIs(h.t, err, rpctypes.ErrGRPCLeaseNotFound)
	})
}

func TestAFailoverNeverEndsALeaseEarly(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 20)
		h.put("f", "", 1)
		time.Sleep(15 * time.Second)
		require.Positive(h.t, h.renew())
		h.first.Crash(false)
		time.Sleep(20 * time.Second)
		require.Equal(h.t, []string{"f"}, h.keys())
		time.Sleep(10 * time.Second)
		require.Empty(h.t, h.keys())
	})
}

func TestACellOutOfReachHoldsUpNoRenewal(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 60)
		for _, m := range h.Machines {
			if m != h.first {
				m.Crash(false)
			}
		}
		began := time.Now()
		require.NoError(h.t, h.first.Etcd(h.ctx, func(_ context.Context, api *etcdapi.API) error { h.api = api; return nil }))
		require.Positive(h.t, h.renew())
		require.Zero(h.t, time.Since(began))
	})
}

func TestALockCallThatGivesUpLeavesItsRetryTheLock(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 60)
		h.grant(2, 60)
		abandoned, abandon := context.WithCancel(h.ctx)
		holder, first, retry := h.lock(h.ctx, 1), h.lock(abandoned, 2), h.lock(h.ctx, 2)
		abandon()
		require.NoError(h.t, <-holder)
		require.Error(h.t, <-first)
		_, err := h.api.Unlock(h.ctx, &v3lockpb.UnlockRequest{Key: []byte("c/1")})
		require.NoError(h.t, errors.Join(err, <-retry))
		require.Equal(h.t, []string{"c/2"}, h.keys())
	})
}

func TestAWatcherThatDoesNotReadHoldsUpNoOtherAndMissesNothing(t *testing.T) {
	run(t, func(h harness) {
		const puts = 100
		everything := &pb.WatchCreateRequest{RangeEnd: []byte{0}, PrevKv: true}
		slow, quick := h.watch(everything), h.watch(everything)
		var revisions []int64
		for i := range puts {
			revisions = append(revisions, h.put(string(rune('a'+i%6)), fmt.Sprint(i, strings.Repeat(" ", 200<<10)), 0))
			require.Equal(h.t, revisions[i], (<-quick.Responses).GetHeader().GetRevision())
		}
		slow.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}}

		var seen []int64
		for response := <-slow.Responses; response.GetWatchId() != -1; response = <-slow.Responses {
			for _, event := range response.GetEvents() {
				if len(seen) >= 6 {
					require.Equal(h.t, revisions[len(seen)-6], event.GetPrevKv().GetModRevision())
				}
				seen = append(seen, event.GetKv().GetModRevision())
			}
		}
		require.Equal(h.t, revisions, seen, "progress comes only after all events up to it")
	})
}

func TestAnIdleWatchIsToldOfProgressAlsoWhenTheRevisionMovesWithNoWrite(t *testing.T) {
	run(t, func(h harness) {
		stream := h.watch(&pb.WatchCreateRequest{Key: []byte("a"), ProgressNotify: true}, &pb.WatchCreateRequest{Key: []byte("a")})
		written := h.put("f", "", 0)
		require.Equal(h.t, written, (<-stream.Responses).GetHeader().GetRevision())

		<-h.first.Stop()
		time.Sleep(time.Second)
		latest, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte("a")})
		require.NoError(h.t, err)
		require.Greater(h.t, latest.GetHeader().GetRevision(), written)
		progress := <-stream.Responses
		require.Equal(h.t, []int64{0, latest.GetHeader().GetRevision()}, []int64{progress.GetWatchId(), progress.GetHeader().GetRevision()})
	})
}

func TestTheLockGoesInOrderToThoseWhoStillWantIt(t *testing.T) {
	run(t, func(h harness) {
		lock := func(ctx context.Context, lease, ttl int64) <-chan error {
			h.grant(lease, ttl)
			return h.lock(ctx, lease)
		}
		impatient, cancel := context.WithTimeout(h.ctx, 5*time.Second)
		defer cancel()
		first, gone, expired, last := lock(h.ctx, 9, 100), lock(impatient, 2, 100), lock(h.ctx, 3, 2), lock(h.ctx, 1, 100)
		require.NoError(h.t, <-first)
		require.ErrorIs(h.t, <-gone, context.DeadlineExceeded)
		require.ErrorContains(h.t, <-expired, "session is expired")
		time.Sleep(20 * time.Second)
		require.True(h.t, rig.Pending(last))
		require.Equal(h.t, []string{"c/1", "c/9"}, h.keys())

		_, err := h.api.Unlock(h.ctx, &v3lockpb.UnlockRequest{Key: []byte("c/9")})
		require.NoError(h.t, err)
		require.NoError(h.t, <-last)
	})
}

func TestOnlyTheLeaderProclaims(t *testing.T) {
	run(t, func(h harness) {
		leader := func() string {
			response, err := h.api.Leader(h.ctx, &epb.LeaderRequest{Name: []byte("d")})
			if err != nil {
				return err.Error()
			}
			return string(response.GetKv().GetValue())
		}
		won, err := h.api.Campaign(h.ctx, &epb.CampaignRequest{Name: []byte("d"), Value: []byte("1")})
		require.NoError(h.t, err)
		proclaim := &epb.ProclaimRequest{Leader: won.GetLeader(), Value: []byte("2")}
		_, err = h.api.Proclaim(h.ctx, proclaim)
		require.NoError(h.t, err)
		require.Equal(h.t, "2", leader())

		for range 2 {
			_, err = h.api.Resign(h.ctx, &epb.ResignRequest{Leader: won.GetLeader()})
			require.NoError(h.t, err)
		}
		require.Contains(h.t, leader(), "no leader")
		_, err = h.api.Proclaim(h.ctx, proclaim)
		require.ErrorContains(h.t, err, "not leader")
	})
}

func TestEachPageCountsWhatIsLeft(t *testing.T) {
	run(t, func(h harness) {
		db, err := h.Dial(h.ctx, "client")
		require.NoError(h.t, err)
		data := rig.Data{}
		for i := range 600 {
			data[fmt.Sprintf("%c%03d", 'a'+i/100, i)] = ""
		}
		require.NoError(h.t, rig.Put(h.ctx, db, data))
		// Two lists that overlap share what is remembered.
		for _, from := range []int{0, 7, 300, 14, 599, 21, 0} {
			page, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: fmt.Appendf(nil, "%c%03d", 'a'+from/100, from), RangeEnd: []byte{0}, Limit: 7})
			require.NoError(h.t, err)
			require.EqualValues(h.t, 600-from, page.GetCount())
		}
	})
}

func TestALeaseIsRenewedAndEndsAfterTheFirstCellHasSplit(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 5)
		h.put("a1", "v", 1)
		h.put("a3", "v", 1)
		for _, border := range []string{"a2", "a"} {
			require.NoError(h.t, h.first.Member().Split(h.ctx, []byte(border)))
			for range 3 {
				time.Sleep(3 * time.Second)
				renewed, err := h.api.KeepAlive(h.ctx, 1)
				require.NoError(h.t, err)
				require.EqualValues(h.t, 5, renewed.GetTTL())
			}
		}
		require.Equal(h.t, []string{"a1", "a3"}, h.keys())
		time.Sleep(7 * time.Second)
		require.Empty(h.t, h.keys())
	})
}

func TestRestoreGoesBehindACompactionAndBringsLeasesBack(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 10)
		h.put("a", "old", 0)
		h.put("b", "same", 0)
		then := h.put("lock", "held", 1)
		time.Sleep(15 * time.Second)
		h.put("a", "new", 0)
		_, err := h.api.Compact(h.ctx, &pb.CompactionRequest{Revision: h.put("z", "new", 0)})
		require.NoError(h.t, err)
		_, err = h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte("a"), Revision: then})
		require.ErrorIs(h.t, err, rpctypes.ErrGRPCCompacted)

		r, err := transfer.Restore(h.ctx, h.first.Member(), keyspace.Span(span.Span{}), hlc.Timestamp(then), func(int64) {})
		require.NoError(h.t, err)
		require.Equal(h.t, transfer.Restored{Put: 2, Deleted: 1, Transactions: 1, Revision: r.Revision}, r)
		got, err := h.api.Range(h.ctx, &pb.RangeRequest{Key: []byte("a")})
		require.NoError(h.t, err)
		require.Equal(h.t, "old", string(got.GetKvs()[0].GetValue()))
		require.EqualValues(h.t, r.Revision, got.GetKvs()[0].GetModRevision())
		time.Sleep(8 * time.Second)
		require.Equal(h.t, []string{"a", "b", "lock"}, h.keys())
		time.Sleep(4 * time.Second)
		require.Equal(h.t, []string{"a", "b"}, h.keys())
	})
}

func TestImportedKeysEndWithTheirLeases(t *testing.T) {
	run(t, func(h harness) {
		h.grant(1, 10)
		h.grant(2, 60)
		h.put("a", "", 0)
		h.put("c", "", 1)
		h.put("e", "", 1)
		then := h.put("f", "", 2)
		time.Sleep(15 * time.Second)
		require.Equal(h.t, []string{"a", "f"}, h.keys())

		db := h.first.Member()
		snapshot, err := db.Snapshot(h.ctx, kv.Read{At: hlc.Timestamp(then)})
		require.NoError(h.t, err)
		var entries []transfer.Entry
		q := transfer.EntryQuery{Query: kv.Query{Span: keyspace.Span(span.Span{})}, TTLs: true}
		require.NoError(h.t, transfer.ReadEntries(h.ctx, snapshot, q, func(e transfer.Entry) (bool, error) {
			entries = append(entries, e)
			return true, nil
		}))
		_, err = transfer.PutEntries(h.ctx, db, entries)
		require.NoError(h.t, err)

		time.Sleep(8 * time.Second)
		require.Equal(h.t, []string{"a", "c", "e", "f"}, h.keys(), "a lease that had ended has its whole time again")
		time.Sleep(4 * time.Second)
		require.Equal(h.t, []string{"a", "f"}, h.keys())
		time.Sleep(35 * time.Second)
		require.Equal(h.t, []string{"a"}, h.keys(), "a lease that was running is not renewed")
	})
}

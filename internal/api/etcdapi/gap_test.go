package etcdapi_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/clone"
)

// through returns the harness with the API of a machine's node.
func (h harness) through(m *sim.Machine) harness {
	require.NoError(h.t, m.Etcd(h.ctx, func(_ context.Context, api *etcdapi.API) error { h.api = api; return nil }))
	return h
}

// resume watches all keys after a revision.
func (h harness) resume(revision int64) sim.WatchStream {
	return h.watch(&pb.WatchCreateRequest{RangeEnd: []byte{0}, StartRevision: revision + 1})
}

func (h harness) next(stream sim.WatchStream) *pb.WatchResponse {
	h.t.Helper()
	select {
	case response := <-stream.Responses:
		return response
	case <-time.After(time.Minute):
		require.FailNow(h.t, "the watch got no event and no error")
		return nil
	}
}

func (h harness) gives(stream sim.WatchStream, key string) {
	h.t.Helper()
	events := h.next(stream).GetEvents()
	require.NotEmpty(h.t, events)
	require.Equal(h.t, key, string(events[0].GetKv().GetKey()))
}

// compacts requires a watch to end with a revision from which another can start.
func (h harness) compacts(stream sim.WatchStream) {
	h.t.Helper()
	response := h.next(stream)
	require.True(h.t, response.GetCanceled())
	require.Positive(h.t, response.GetCompactRevision())
	again := h.resume(response.GetCompactRevision() - 1)
	h.put("new", "", 0)
	h.gives(again, "new")
}

func TestAWatchOrAListThatResumesOnARecoveredCopyHearsThatItIsCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		h := harness{Cluster: sim.NewCluster(ctx, 1, []string{"m"}), t: t, ctx: ctx}
		recovered := harness{Cluster: sim.NewCluster(ctx, 1, nil), t: t, ctx: ctx}
		defer h.Close()
		defer recovered.Close()
		defer cancel()
		h.World.T = t
		recovered.World = h.World.Another()
		require.NoError(t, h.StartAll("n1"))
		h = h.through(h.Machines[0])
		early, moment := h.put("a", "", 0), h.put("b", "", 0)
		_, err := clone.Run(ctx, h.World.Process("copier").Config, clone.Job{Kind: catalog.Copy, To: recovered.World.Store(), At: kv.Now, Progress: func(int64) {}})
		require.NoError(t, err)
		lost := h.put("lost", "", 0)
		h.StopAll()

		require.NoError(t, recovered.StartAll("n1", "n2"))
		recovered = recovered.through(recovered.Machines[1])
		recovered.compacts(recovered.resume(lost))
		recovered.gives(recovered.resume(early), "b")
		recovered.gives(recovered.resume(moment), "new")
		_, err = recovered.api.Range(ctx, &pb.RangeRequest{Key: []byte("a"), Revision: lost})
		require.ErrorIs(t, err, rpctypes.ErrGRPCCompacted)
		_, err = recovered.api.Range(ctx, &pb.RangeRequest{Key: []byte("a"), Revision: moment})
		require.NoError(t, err)
	})
}

// Only the primary and one backup have a commit, and both lose their disks. The third node has never read it.
func TestTrapAWatchResumesFromALostTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		h := harness{Cluster: sim.NewCluster(ctx, 1, nil), t: t, ctx: ctx}
		defer h.Close()
		defer cancel()
		h.Quorum = replica.Quorum{Replicas: 3}
		require.NoError(t, h.StartAll("n1", "n2", "n3"))
		var primary *sim.Machine
		var backups []*sim.Machine
		for _, m := range h.Machines {
			if _, err := m.Member().LocalCells()[0].Serving(); err == nil {
				primary = m
			} else {
				backups = append(backups, m)
			}
		}
		survivor := backups[0]
		h = h.through(survivor)
		early, kept := h.put("a", "", 0), h.put("b", "", 0)
		time.Sleep(time.Second)
		unaffected, joined := h.resume(kept), h.watch()
		time.Sleep(time.Second)

		primary.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "/log/")(r) {
				<-ctx.Done()
			}
		})
		h.Cut(primary.Name, survivor.Name, true)
		lost := h.through(primary).put("lost", "", 0)
		primary.Halt()
		backups[1].Halt()
		h.Cut(primary.Name, survivor.Name, false)
		time.Sleep(10 * time.Second)
		log := wal.New(h.World.Client, "cell/1/")
		m, err := log.Manifest(ctx)
		require.NoError(t, err)
		require.NoError(t, log.AcceptLoss(ctx, m.View.ID))
		time.Sleep(30 * time.Second)
		require.Equal(t, []string{"a", "b"}, h.keys())

		joined.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{RangeEnd: []byte{0}, StartRevision: lost + 1}}}
		require.True(t, h.next(joined).GetCreated())
		h.compacts(joined)
		h.gives(h.resume(early), "b")
		if response := h.next(unaffected); !response.GetCanceled() {
			require.Equal(t, "new", string(response.GetEvents()[0].GetKv().GetKey()))
		}

		// The gap outlasts a checkpoint, a split and a restart.
		require.NoError(t, survivor.Member().Split(ctx, []byte("m")))
		<-survivor.Stop()
		require.NoError(t, survivor.Start())
		time.Sleep(5 * time.Second)
		h = h.through(survivor)
		h.compacts(h.resume(lost))
	})
}

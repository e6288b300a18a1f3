package etcdapi_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/etcdfile"
)

// onSnapshotCluster gives a scenario the API of a node, and another node, which has cells. The times are virtual.
func onSnapshotCluster(t *testing.T, scenario func(t *testing.T, api *etcdapi.API, self, other *sim.Machine)) {
	cache := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		c := sim.NewCluster(ctx, 1, []string{"b", "c", "d", "e", "f"})
		defer c.Close()
		defer cancel()
		for _, name := range []string{"n1", "n2", "n3"} {
			m := c.Add(name)
			m.Tune = func(s *sim.Settings) { s.Node.CacheDir = cache }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		var api *etcdapi.API
		require.NoError(t, c.Machines[0].Etcd(ctx, func(_ context.Context, own *etcdapi.API) error { api = own; return nil }))
		scenario(t, api, c.Machines[0], c.Machines[1])
	})
	entries, err := os.ReadDir(cache)
	require.NoError(t, err)
	require.Empty(t, entries)
}

// An interrupted database runs something after the first page of users' keys that a snapshot reads.
type interrupted struct {
	*cluster.Member
	interrupt func()
}

func (i interrupted) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	snapshot, err := i.Member.Snapshot(ctx, read)
	return interruptedSnapshot{snapshot, sync.OnceFunc(i.interrupt)}, err
}

type interruptedSnapshot struct {
	kv.Snapshot
	interrupt func()
}

func (s interruptedSnapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	page, err := s.Snapshot.Scan(ctx, q)
	if len(page.Items) > 0 {
		s.interrupt()
	}
	return page, err
}

func TestASnapshotIsOneMomentThroughASplitAndAFailover(t *testing.T) {
	onSnapshotCluster(t, func(t *testing.T, api *etcdapi.API, self, other *sim.Machine) {
		ctx := t.Context()
		putAll := func(value string) hlc.Timestamp {
			revision, err := kv.Update(ctx, self.Member(), func(tx *kv.Tx) (err error) {
				tx.NewRevision = true
				for i := 0; i < 1800 && err == nil; i++ {
					err = tx.Write(kv.Write{Key: fmt.Appendf(nil, "%c%04d", 'a'+i%6, i), Value: []byte(value)})
				}
				return err
			})
			require.NoError(t, err)
			return revision
		}
		revision := putAll("before")
		db := interrupted{self.Member(), func() {
			putAll("after")
			_, err := api.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: []byte("e"), RangeEnd: []byte("f")})
			require.NoError(t, err)
			require.NoError(t, self.Member().Split(ctx, []byte("a1700")))
			require.NoError(t, self.Member().Split(ctx, []byte("d0900")))
			other.Halt()
		}}
		var content []byte
		_, err := etcdfile.Write(ctx, db, self.Member().ScratchFile, func(part []byte, _ int64) error {
			content = append(content, part...)
			return nil
		})
		require.NoError(t, err)
		require.Len(t, self.Member().Cells(), 8)

		file, err := etcdfile.Open(ctx, bytes.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		keys, err := file.Keys(ctx, nil)
		require.NoError(t, err)
		found := map[string]int{}
		require.NoError(t, keys.Each(ctx, func(pair *mvccpb.KeyValue) error {
			found[fmt.Sprint(string(pair.GetValue()), pair.GetModRevision())]++
			return nil
		}))
		require.Equal(t, map[string]int{fmt.Sprint("before", int64(revision)): 1800}, found)
		require.Greater(t, keys.Revision, int64(revision))
		require.NoError(t, keys.Close())
	})
}

// A snapshotClient reads everything at once, or nothing.
type snapshotClient struct {
	grpc.ServerStream
	ctx   context.Context
	reads bool
}

func (c snapshotClient) Context() context.Context { return c.ctx }

func (c snapshotClient) Send(*pb.SnapshotResponse) error {
	if !c.reads {
		<-c.ctx.Done()
	}
	return c.ctx.Err()
}

func TestClientsThatDoNotReadKeepOthersFromASnapshotOnlyForAWhile(t *testing.T) {
	onSnapshotCluster(t, func(t *testing.T, api *etcdapi.API, _, _ *sim.Machine) {
		save := func(ctx context.Context, reads bool) error {
			ctx, cancel := context.WithCancel(ctx) // as gRPC does when the call ends
			defer cancel()
			return api.Snapshot(new(pb.SnapshotRequest), snapshotClient{ctx: ctx, reads: reads})
		}
		// wait returns how long a third snapshot takes, and how the first two end.
		wait := func(stalled context.Context) (time.Duration, error) {
			first, second := rig.Go(func() error { return save(stalled, false) }), rig.Go(func() error { return save(stalled, false) })
			time.Sleep(time.Second)
			began := time.Now()
			require.NoError(t, save(t.Context(), true))
			require.Error(t, <-first)
			return time.Since(began), <-second
		}
		took, err := wait(t.Context())
		require.InDelta(t, 60, took.Seconds(), 2)
		require.ErrorContains(t, err, "has read nothing")

		hangingUp, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		took, err = wait(hangingUp)
		require.InDelta(t, 10, took.Seconds(), 2)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

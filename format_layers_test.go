package picket_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/reconcile"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/kv"
	"github.com/picketdb/picket/txn/pickettxn"
)

// layersFixture is a node's store, a second site's, and a record log.
const layersFixture = "testdata/format1-layers"

var fixtureEdge = graph.Edge{From: "a/", To: "b", Type: "t", Properties: map[string]string{"p": "v"}}

// layers is all that keeps records of its own in a database.
type layers struct {
	*testing.T
	cluster  *sim.Cluster
	db, site *picket.DB
	logs     map[string]txn.Log
}

// withLayers starts from the files in one folder, if it is given, and leaves them in another.
func withLayers(t *testing.T, from string, fn func(layers)) (to string) {
	to = t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := layers{T: t, cluster: sim.NewCluster(t.Context(), 1, nil)}
		other, record := rig.NewWorld(t.Context(), nil), filepath.Join(to, "decisions")
		other.T, l.cluster.World.T = t, t
		if from != "" {
			l.cluster.World.Load(os.DirFS(filepath.Join(from, "node")))
			other.Load(os.DirFS(filepath.Join(from, "site")))
			stored, err := os.ReadFile(filepath.Join(from, "decisions"))
			require.NoError(t, errors.Join(err, os.WriteFile(record, stored, 0o600)))
			time.Sleep(time.Hour)
		}
		defer l.cluster.Close()
		err := l.cluster.StartAll("n1")
		require.NoError(t, err)
		l.db, err = l.cluster.Dial(t.Context(), "client")
		require.NoError(t, err)
		l.site = other.Process("site").DB()
		l.logs = map[string]txn.Log{"record": txn.RecordLog(record), "replicated": txn.ReplicatedLog(pickettxn.Store(l.db), "d", "c")}
		fn(l)
		require.NoError(t, errors.Join(l.site.Close(), os.CopyFS(filepath.Join(to, "node"), l.cluster.World.Save()), os.CopyFS(filepath.Join(to, "site"), other.Save())))
	})
	return to
}

// local is a participant that a record log may have. It may be deaf to confirms.
type local struct {
	*kv.Participant
	deaf bool
}

func (local) Tier() txn.Tier { return txn.Record }

func (p local) Confirm(ctx context.Context, id txn.ID) error {
	if p.deaf {
		return errors.New("it is out of reach")
	}
	return p.Participant.Confirm(ctx, id)
}

func (l layers) eachDomain(deaf bool, fn func(name string, d *txn.Domain, p local)) {
	for name, log := range l.logs {
		p := local{kv.New(name, pickettxn.Store(l.db)), deaf}
		d, err := txn.Open(l.Context(), log, []txn.Participant{p})
		require.NoError(l, err)
		fn(name, d, p)
		require.NoError(l, d.Close())
	}
}

func (l layers) etcd(fn func(context.Context, *etcdapi.API) error) {
	require.NoError(l, l.cluster.Machines[0].Etcd(l.Context(), fn))
}

func (l layers) sync() reconcile.Report {
	report, err := reconcile.Sync(l.Context(), l.db, l.site, reconcile.WithPrefix([]byte("s/")))
	require.NoError(l, err)
	return report
}

func (l layers) write() {
	l.etcd(func(ctx context.Context, api *etcdapi.API) error {
		_, grantErr := api.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: 7, TTL: 600})
		leased, putErr := api.Put(ctx, &pb.PutRequest{Key: []byte("leased"), Lease: 7})
		_, err := api.Compact(ctx, &pb.CompactionRequest{Revision: leased.GetHeader().GetRevision()})
		return errors.Join(grantErr, putErr, err)
	})
	require.NoError(l, l.db.Update(l.Context(), func(tx *picket.Tx) error { return graph.New(graph.DefaultPrefix).Put(tx, fixtureEdge) }))
	put(l.T, l.db, rig.Data{"s/disputed": "node", "s/ordered": "first"})
	put(l.T, l.site, rig.Data{"s/disputed": "site"})
	l.sync()
	l.eachDomain(true, func(name string, d *txn.Domain, p local) {
		require.ErrorIs(l, d.Update(l.Context(), func(tx *txn.Tx) error {
			return txn.Stage(tx, p, func(_ context.Context, tx *kv.Tx) error { return tx.Put(name, []byte("committed")) })
		}), txn.ErrUndelivered)
	})
}

func (l layers) check() {
	require.NotContains(l, read(l.T, l.db), "record")
	l.eachDomain(false, func(name string, _ *txn.Domain, _ local) { require.Equal(l, "committed", read(l.T, l.db)[name]) })
	l.etcd(func(ctx context.Context, api *etcdapi.API) error {
		lease, err := api.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: 7, Keys: true})
		require.EqualValues(l, 600, lease.GetGrantedTTL())
		require.Equal(l, [][]byte{[]byte("leased")}, lease.GetKeys())
		leased, getErr := api.Range(ctx, &pb.RangeRequest{Key: []byte("leased")})
		_, compacted := api.Range(ctx, &pb.RangeRequest{Key: []byte("leased"), Revision: leased.GetKvs()[0].GetModRevision() - 1})
		require.ErrorContains(l, compacted, "compacted")
		return errors.Join(err, getErr)
	})
	require.NoError(l, l.db.View(l.Context(), func(tx *picket.Tx) error {
		for e, err := range graph.New(graph.DefaultPrefix).Edges(tx, "b", graph.In) {
			require.Equal(l, fixtureEdge, e)
			return err
		}
		return picket.ErrNotFound
	}))
	rows, err := cypherRows(l.Context(), l.db, "MATCH (a)-[r:t]->(b {name: 'b'}) RETURN a.name, r.p")
	require.NoError(l, err)
	require.Equal(l, [][]any{{"a/", "v"}}, rows)
	put(l.T, l.site, rig.Data{"s/ordered": "second"})
	require.Equal(l, reconcile.Report{ToA: 1, Conflicts: 1}, l.sync())
	require.NoError(l, reconcile.Resolve(l.Context(), l.db, []byte("s/disputed"), func(c reconcile.Conflict) (reconcile.Version, error) {
		require.ElementsMatch(l, []reconcile.Version{{Value: []byte("node")}, {Value: []byte("site")}}, c.Versions)
		return c.Versions[1], nil
	}))
}

func TestWhatTheLayersStoredInFormat1Opens(t *testing.T) {
	if *remake {
		require.NoError(t, os.RemoveAll(layersFixture))
		require.NoError(t, os.CopyFS(layersFixture, os.DirFS(withLayers(t, "", layers.write))))
	}
	withLayers(t, layersFixture, layers.check)
}

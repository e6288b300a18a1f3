package picket_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/server"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
)

func join(t *testing.T, store string, options ...picket.Option) *picket.DB {
	t.Helper()
	db, err := picket.Join(t.Context(), store, append(options, picket.WithCacheDir(t.TempDir()))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestProcessesJoinOverRealSocketsAndHandOver(t *testing.T) {
	store := t.TempDir()
	first, second := join(t, store, picket.WithName("shop")), join(t, store, picket.WithName("shop"), picket.WithAddress("localhost"))
	for _, db := range []*picket.DB{first, second} {
		update(t, db, func(tx *picket.Tx) error { return tx.Add([]byte("n"), 1) })
	}
	_, err := picket.Open(t.Context(), store, picket.WithCacheDir(t.TempDir()))
	require.ErrorIs(t, err, picket.ErrNotCellWriter)
	require.ErrorContains(t, err, "by picket.Join")
	watch := first.Watch(t.Context(), picket.Range{})
	require.NoError(t, first.Close())
	for _, err := range watch {
		require.ErrorIs(t, err, picket.ErrClosed)
	}
	require.ErrorIs(t, rig.Put(t.Context(), first, rig.Data{"n": "0"}), picket.ErrClosed)
	update(t, second, func(tx *picket.Tx) error { return tx.Add([]byte("n"), 1) })
	require.Equal(t, rig.Data{"n": "3"}, read(t, second))
}

func TestAJoinedProcessLetsInNoClientAndTakesTheNodesMaxOffset(t *testing.T) {
	config := server.NewConfig(t.TempDir())
	config.Listen, config.Node.CacheDir, config.Cluster.MaxOffset = "127.0.0.1:0", t.TempDir(), 100*time.Millisecond
	s, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	require.NoError(t, s.AwaitReady(t.Context()))
	put(t, join(t, config.Node.Store), rig.Data{"k": "v"})

	entries, err := s.Bucket.ListAll(t.Context(), lease.TenurePrefix)
	require.NoError(t, err)
	require.Len(t, entries, 2)
	joined, _ := lease.ParseName(entries[1].Key)
	_, err = picket.Dial(t.Context(), joined.Address)
	require.ErrorContains(t, err, "cannot connect")
}

func TestAnAddressThatIsNotThisMachinesIsRefused(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	for address, want := range map[string]string{
		"192.0.2.1":           "must be one of this machine's own", // to listen there sends nothing
		taken.Addr().String(): "with a port that is free",
		"http://localhost:80": "is not HOST or HOST:PORT",
	} {
		_, err := picket.Join(t.Context(), "mem://", picket.WithAddress(address))
		require.ErrorContains(t, err, want)
	}
}

func TestJoinRefusesANodesAddressAsItsStore(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, address := range []string{"127.0.0.1:2379", "[::1]:2379", "localhost:2379,localhost:2380"} {
		_, err := picket.Join(t.Context(), address)
		require.ErrorContains(t, err, "use Dial")
		require.NoDirExists(t, address)
	}
}

func TestJoinWaitsForAnEmbeddedWriterOnlyAsLongAsItIsTold(t *testing.T) {
	store := t.TempDir()
	db, err := picket.Open(t.Context(), store, picket.WithCacheDir(t.TempDir()), picket.WithLease(time.Hour))
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = picket.Join(ctx, store, picket.WithCacheDir(t.TempDir()), picket.WithLease(time.Hour), picket.WithLeaseWait(time.Millisecond))
	require.ErrorIs(t, err, picket.ErrNotCellWriter)
	require.NoError(t, ctx.Err())
}

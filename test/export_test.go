package test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket/internal/testing/rig"
)

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "saved")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// holdLock puts a key with a lease of 600 seconds, and returns the lease and the revision.
func holdLock(t *testing.T, client *clientv3.Client) (clientv3.LeaseID, string) {
	lease, err := client.Grant(t.Context(), 600)
	require.NoError(t, err)
	put, err := client.Put(t.Context(), "lock/a", "me", clientv3.WithLease(lease.ID))
	require.NoError(t, err)
	return lease.ID, fmt.Sprint(put.Header.Revision)
}

// requireLockEnds shows that the lock has its lease, and goes with it.
func requireLockEnds(t *testing.T, client *clientv3.Client, lease clientv3.LeaseID) {
	left, err := client.TimeToLive(t.Context(), lease, clientv3.WithAttachedKeys())
	require.NoError(t, err)
	require.EqualValues(t, 600, left.GrantedTTL)
	require.Equal(t, [][]byte{[]byte("lock/a")}, left.Keys)
	_, err = client.Revoke(t.Context(), lease)
	require.NoError(t, err)
	got, err := client.Get(t.Context(), "lock/a")
	require.NoError(t, err)
	require.Empty(t, got.Kvs)
}

func TestALockThatIsExportedAndImportedKeepsItsLease(t *testing.T) {
	source := startNode(t, t.TempDir(), "--split-at", "k")
	lease, then := holdLock(t, source.etcd())
	source[0].run("put", "a", "1")
	whole := source[0].run("export", "--endpoints", source[0].address)
	requireLockEnds(t, source.etcd(), lease)
	source[0].stop()
	past := source[0].run("export", "--at", then, "lock/")
	require.Equal(t, `{"key":"a","value":"1"}`+"\n"+past, whole)

	store := t.TempDir()
	newCLI(t, store).run("import", saved(t, whole))
	target := startNode(t, store)
	requireLockEnds(t, target.etcd(), lease)
	newCLI(t, "").run("import", "--endpoints", target[0].address, saved(t, past))
	requireLockEnds(t, target.etcd(), lease)
}

func TestImportOfWhatEtcdctlPrints(t *testing.T) {
	etcdctl, source := program(t, "etcdctl"), startEtcd(t)
	want := rig.Data{"\x00\xff": "\x80", "empty": "", "text": "é\n"}
	for key, value := range want {
		_, err := source.Put(t.Context(), key, value)
		require.NoError(t, err)
	}
	lease, _ := holdLock(t, source)
	dump := func(flags ...string) string {
		args := append([]string{"--endpoints", source.Endpoints()[0], "get", "--prefix", "", "-w", "json"}, flags...)
		return saved(t, shell{t, ".", []string{"ETCDCTL_API=3"}}.run(etcdctl, args...))
	}

	target := startNode(t, t.TempDir(), "--split-at", "k")
	require.Contains(t, target[0].fail("import", dump("--keys-only")), "--keys-only")
	require.Contains(t, target[0].run("import", "--json", dump("--limit", "1")), `"partial_dump":true`)
	out, err := target[0].command("import", dump()).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `left out 1 key with a lease.*\n  "lock/a"\nimported 3 keys`, string(out))
	got, err := rig.Read(t.Context(), target.dial())
	require.NoError(t, err)
	require.Equal(t, want, got)

	// As that message says, a copy of etcd itself has the lease.
	whole := startNode(t, t.TempDir(), "--split-at", "k")
	newCLI(t, "").run("import", "--endpoints", whole[0].address, "--from-etcd", source.Endpoints()[0])
	requireLockEnds(t, whole.etcd(), lease)
}

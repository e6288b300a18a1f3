package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket"
)

func TestSnapshotsGoBothWaysWithEachEtcd(t *testing.T) {
	for name, find := range map[string]func(testing.TB) etcdRelease{"oldest": oldestEtcd, "newest": newestEtcd} {
		t.Run(name, func(t *testing.T) {
			release, ctx, ok := find(t), t.Context(), succeeds(t)
			source := release.start()
			enableEtcdLogins(t, connectAs(t, source.address, ""))
			etcd := connectAs(t, source.address, "root")
			fillPages(t, etcd, "m")
			queueUp(t, etcd, 3, 4, 1, 2)
			ok(etcd.Revoke(ctx, 4))
			ok(etcd.Grant(ctx, 900))
			deleted, err := etcd.Delete(ctx, "m00", clientv3.WithPrefix())
			require.NoError(t, err)
			ok(etcd.Compact(ctx, deleted.Header.Revision))
			ok(etcd.Delete(ctx, "m01", clientv3.WithPrefix()))
			for key, value := range map[string]string{"m0100": "again", "m0200": "second", "\x00\x00l": "\xff", "large": strings.Repeat("v", 1<<20)} {
				ok(etcd.Put(ctx, key, value))
			}
			keys, ttls, saved := importedKeys(t, etcd), grantedTTLs(t, etcd), saveSnapshot(t, source.address, "--user", "root:root")
			require.NoError(t, etcd.Close())
			require.NoError(t, source.process.Process.Signal(syscall.SIGTERM))
			_ = source.process.Wait() // it ends by the signal

			var target *node
			for _, file := range []string{filepath.Join(source.dir, "member", "snap", "db"), saved} {
				store := t.TempDir()
				out, err := newCLI(t, store).command("import", "--from-etcd-snapshot", file).CombinedOutput()
				require.NoError(t, err, "%s", out)
				require.Contains(t, string(out), fmt.Sprintf("%d keys and 4 leases, as of etcd's revision %d\n", len(keys), deleted.Header.Revision+5))
				require.Contains(t, string(out), "4 users and 3 roles; logins are enabled")
				require.Equal(t, file != saved, strings.Contains(string(out), "the file has no hash"))
				target = startNode(t, store)[0]
				picket := connectAs(t, target.address, "root")
				require.Equal(t, keys, importedKeys(t, picket))
				require.Equal(t, ttls, grantedTTLs(t, picket))
				requireQueue(t, picket, 3, 1, 2)
			}
			require.Contains(t, target.fail("import", "--from-etcd-snapshot", saved), "is not empty")

			picket := connectAs(t, target.address, "root")
			last, err := picket.Put(ctx, "m0200", "third")
			require.NoError(t, err)
			restored := release.restore(saveSnapshot(t, target.address, "--user", "root:root"))
			back := connectAs(t, restored.address, "root")
			require.Equal(t, etcdKeys(t, picket), etcdKeys(t, back))
			require.Equal(t, ttls, grantedTTLs(t, back))
			requireEtcdLogins(t, restored.address)
			_, err = back.Get(ctx, "m0200", clientv3.WithRev(last.Header.Revision-1))
			require.ErrorIs(t, err, rpctypes.ErrCompacted)
			next, err := back.Put(ctx, "m0200", "fourth")
			require.NoError(t, err)
			require.Greater(t, next.Header.Revision, last.Header.Revision)
			ok(back.Compact(ctx, next.Header.Revision, clientv3.WithCompactPhysical()))
			require.Len(t, etcdKeys(t, back), len(keys))
		})
	}
}

func saveByTheGateway(t *testing.T, address string) string {
	response, err := http.Post("http://"+address+"/v3/maintenance/snapshot", "application/json", strings.NewReader("{}"))
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	var content []byte
	for parts := json.NewDecoder(response.Body); parts.More(); {
		var part struct{ Result struct{ Blob []byte } }
		require.NoError(t, parts.Decode(&part))
		content = append(content, part.Result.Blob...)
	}
	return saved(t, string(content))
}

func TestASnapshotHasWhatEtcdHasNoWordFor(t *testing.T) {
	release, ctx := newestEtcd(t), t.Context()
	source := startNode(t, t.TempDir(), "--split-at", "k")
	large := bytes.Repeat([]byte("v"), picket.MaxValueSize)
	longKey := strings.Repeat("k", picket.MaxKeySize)
	require.NoError(t, source.dial().Update(ctx, func(tx *picket.Tx) error {
		return errors.Join(
			tx.PutFor([]byte("expiring"), nil, time.Hour), tx.Put([]byte(longKey), large),
			tx.Space("mine").Put([]byte("key"), []byte("value")), tx.Space("sync.record").Put([]byte("key"), nil))
	}))
	file := saveByTheGateway(t, source[0].address)
	require.Contains(t, release.snapshot("status", file, "-w", "json"), `"totalKey":2,`)
	entries, err := os.ReadDir(source[0].cache)
	require.NoError(t, err)
	require.Len(t, entries, 1, "only the node's own folder is left")

	const bump = 1 << 40
	restored := release.restore(file, "--bump-revision", fmt.Sprint(bump), "--mark-compacted")
	etcd := connectAs(t, restored.address, "")
	keys := etcdKeys(t, etcd)
	require.Len(t, keys, 2)
	require.Equal(t, []string{"expiring", longKey}, []string{keys[0].Key, keys[1].Key})
	require.True(t, keys[1].Value == string(large)) //nolint:testifylint // a difference would be too long to print
	require.InDelta(t, 3600, grantedTTLs(t, etcd)[clientv3.LeaseID(keys[0].Lease)], 120)
	now, err := etcd.Get(ctx, "none")
	require.NoError(t, err)
	require.Greater(t, now.Header.Revision, keys[0].Modified+bump)

	// A named space comes back even from a snapshot that etcd has taken since.
	store := t.TempDir()
	out, err := newCLI(t, store).command("import", "--from-etcd-snapshot", saveSnapshot(t, restored.address)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `(?s)left out the records of picket sync \(1 key.*verified 2 keys and 1 lease`, string(out))
	db, err := picket.Open(ctx, store, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	require.NoError(t, db.View(ctx, func(tx *picket.Tx) error {
		_, err := tx.Space("sync.record").Get([]byte("key"))
		require.ErrorIs(t, err, picket.ErrNotFound)
		value, err := tx.Space("mine").Get([]byte("key"))
		require.Equal(t, "value", string(value))
		return err
	}))
}

func TestABadSnapshotIsRefusedAndNothingIsWritten(t *testing.T) {
	source := newestEtcd(t).start()
	etcd := connectAs(t, source.address, "")
	fillPages(t, etcd, "m")
	read := func(path string) []byte {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return content
	}
	whole := read(saveSnapshot(t, source.address))
	succeeds(t)(etcd.Put(t.Context(), strings.Repeat("z", picket.MaxKeySize+1), ""))

	foreign := filepath.Join(t.TempDir(), "foreign.db")
	db, err := bbolt.Open(foreign, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	page, body := os.Getpagesize(), len(whole)-32
	for _, bad := range []struct {
		cause   string
		content []byte
	}{
		{"cut short", whole[:40]},
		{"cut short", whole[:len(whole)/2]},
		{"cut short", whole[:4*page]},
		{"cut short", whole[:4*page+32]},
		{"cut short", whole[:len(whole)-1]},
		{"does not match the SHA-256", bytes.Replace(whole, []byte("first"), []byte("frost"), 1)},
		{"is damaged", slices.Concat(whole[:2*page], make([]byte, body-2*page))},
		{"not etcd's", read(foreign)},
		{"the key is too large", read(saveSnapshot(t, source.address))},
	} {
		store := filepath.Join(t.TempDir(), "db")
		out := newCLI(t, store).fail("import", "--from-etcd-snapshot", saved(t, string(bad.content)))
		require.Contains(t, out, bad.cause)
		require.NoDirExists(t, store)
	}
}

package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket/internal/testing/rig"
)

// keepWriting writes until stop is called, which returns when the last write has.
func keepWriting(t *testing.T, write func(i int) error) (stop func()) {
	writing, cancel := context.WithCancel(t.Context())
	written := rig.Go(func() (err error) {
		for i := 0; err == nil && writing.Err() == nil; i++ {
			err = write(i)
		}
		return err
	})
	return func() {
		cancel()
		require.NoError(t, <-written)
	}
}

// fillPages puts keys for several of an import's pages.
func fillPages(t *testing.T, client *clientv3.Client, prefix string) {
	for i := range 25 {
		var puts []clientv3.Op
		for j := range 100 {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("%s%04d", prefix, 100*i+j), "first"))
		}
		succeeds(t)(client.Txn(t.Context()).Then(puts...).Commit())
	}
}

func TestKubernetesMovesInByFollowingAndBackByASnapshot(t *testing.T) {
	program(t, "kube-apiserver")
	release := newestEtcd(t)
	source := release.start()
	etcd := connectAs(t, source.address, "")
	fillPages(t, etcd, "/registry/filler/")
	target := startNode(t, t.TempDir(), "--split-at", "/registry/d,/registry/filler/1500,/registry/s")[0]

	create := func(k kubectl, from, to int) {
		var manifest strings.Builder
		for i := from; i < to; i++ {
			fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: item-%02d, labels: {ours: it}}, data: {number: '%[1]d'}}\n", i)
			fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: Event, metadata: {name: item-%02d, labels: {ours: it}}, involvedObject: {namespace: default}}\n", i)
		}
		k.run("create --validate=false -f -", manifest.String())
	}
	// An API server runs for as long as its subtest.
	var objects string
	const list = "get configmaps,events -l ours -o custom-columns=NAME:.metadata.name,UID:.metadata.uid,DATA:.data"
	owner := newCLI(t, target.store)
	var follow *following
	require.True(t, t.Run("on etcd", func(sub *testing.T) {
		k := startAPIServer(sub, []string{source.address})
		create(k, 0, 10)
		// This compacts as the API server does, but all the time, and to the latest revision but a few.
		stop := keepWriting(sub, func(i int) error {
			put, err := etcd.Put(sub.Context(), fmt.Sprintf("/registry/filler/%04d", i*997%2500), fmt.Sprint(i))
			if err == nil && i%20 == 19 {
				_, err = etcd.Compact(sub.Context(), put.Header.Revision-5)
			}
			if errors.Is(err, rpctypes.ErrCompacted) {
				return nil
			}
			return err
		})
		follow = startFollowing(owner, source.address, "")
		create(k, 10, 20)
		follow.expect("caught up")
		k.run("delete --wait=false configmaps item-03 item-13", "")
		stop()
		objects = k.run(list, "")
		require.Equal(sub, 38, strings.Count(objects, "item-"))
	}))
	require.Contains(t, follow.finish(), "safe to switch")
	picket := connectAs(t, target.address, "")
	require.Equal(t, importedKeys(t, etcd), importedKeys(t, picket))
	require.Equal(t, grantedTTLs(t, etcd), grantedTTLs(t, picket))
	require.NotEmpty(t, grantedTTLs(t, picket), "events have leases")

	require.True(t, t.Run("on Picket", func(t *testing.T) {
		k := startAPIServer(t, []string{target.address})
		require.Equal(t, objects, k.run(list, ""))
		create(k, 20, 25)
		objects = k.run(list+",VERSION:.metadata.resourceVersion", "")
	}))
	restored := release.restore(saveSnapshot(t, target.address))
	require.Equal(t, etcdKeys(t, picket), etcdKeys(t, connectAs(t, restored.address, "")))
	k := startAPIServer(t, []string{restored.address})
	require.Equal(t, objects, k.run(list+",VERSION:.metadata.resourceVersion", ""))
	create(k, 25, 26)
}

func TestLoginsLeasesAndLocksSurviveAFollowAndTheWayBack(t *testing.T) {
	release, ctx, ok := newestEtcd(t), t.Context(), succeeds(t)
	source := release.start()
	enableEtcdLogins(t, connectAs(t, source.address, ""))
	etcd := connectAs(t, source.address, "root")
	queueUp(t, etcd, 5, 3, 9, 1)
	target := startNode(t, t.TempDir(), "--split-at", "lock/4")[0]
	follow := startFollowing(target.cli, source.address, "root", "--json")
	follow.expect("caught up")

	kill(source.process)
	follow.expect("etcd does not answer")
	source.run()
	etcd = connectAs(t, source.address, "root")
	queueUp(t, etcd, 8, 2)
	ok(etcd.Revoke(ctx, 3))
	// None of these raises an event. The last ends root's tokens.
	ok(etcd.Grant(ctx, 900))
	ok(etcd.UserAdd(ctx, "late", "late"))
	ok(etcd.UserChangePassword(ctx, "root", "root"))
	etcd = connectAs(t, source.address, "root")

	stop := keepWriting(t, func(i int) error {
		_, err := etcd.Put(ctx, "forgotten", fmt.Sprint(i))
		return err
	})
	follow.interrupt()
	follow.expect(`still being written to ("forgotten" was put`)
	stop()
	picket := connectAs(t, target.address, "")
	requireQueue(t, picket, 5, 9, 1, 8, 2)
	require.Empty(t, grantedTTLs(t, picket), "a lease that is not granted yet cannot run out")
	require.Regexp(t, `"leases":6,.*"revisions_behind":0,"users":5,"roles":3,"logins_enabled":true,"safe_to_switch":true}`, follow.finish())

	picket = connectAs(t, target.address, "root")
	require.Equal(t, importedKeys(t, etcd), importedKeys(t, picket))
	require.Equal(t, grantedTTLs(t, etcd), grantedTTLs(t, picket))

	restored := release.restore(saveSnapshot(t, target.address, "--user", "root:root"))
	back := connectAs(t, restored.address, "root")
	require.Equal(t, etcdKeys(t, picket), etcdKeys(t, back))
	require.Equal(t, grantedTTLs(t, etcd), grantedTTLs(t, back))
	requireEtcdLogins(t, restored.address)
	connectAs(t, restored.address, "late")
	ok(back.Revoke(ctx, 5))
	queueUp(t, back, 4)
	requireQueue(t, back, 9, 1, 8, 2, 4)
}

func TestAFollowThatCannotBeTrustedFails(t *testing.T) {
	source := newestEtcd(t).start()
	succeeds(t)(connectAs(t, source.address, "").Put(t.Context(), "key", "etcd's"))

	follow := startFollowing(newCLI(t, t.TempDir()), source.address, "")
	follow.expect("caught up")
	kill(source.process) // so that the check cannot end
	follow.interrupt()
	follow.expect("another signal now gives up")
	follow.interrupt()
	out, code := follow.wait()
	require.Equal(t, 1, code)
	require.Contains(t, out, "it is not safe to switch")

	source.run()
	target := startNode(t, t.TempDir())[0]
	follow = startFollowing(target.cli, source.address, "")
	follow.expect("caught up")
	target.run("put", "key", "a stranger's")
	follow.interrupt()
	out, code = follow.wait()
	require.Equal(t, 1, code)
	require.Contains(t, out, `something other than the import has written "key"`)
}

func TestACopyHasTheAccountsOnlyIfItsUserIsRoot(t *testing.T) {
	source := newestEtcd(t).start()
	enableEtcdLogins(t, connectAs(t, source.address, ""))
	queueUp(t, connectAs(t, source.address, "root"), 3, 1, 2)

	for user, said := range map[string]string{"root": "copied 4 users and 3 roles; logins are enabled", "auditor": "users and roles are not copied"} {
		store := t.TempDir()
		out, err := importFromEtcd(newCLI(t, store), source.address, user).CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), said)
		require.Contains(t, string(out), "copied and verified 3 keys and 3 leases")
		require.Equal(t, user == "root", storedAccounts(t, store).Enabled)
		requireQueue(t, connectAs(t, startNode(t, store)[0].address, "root"), 3, 1, 2)
	}
}

// It cannot say whether its accounts have changed.
func TestTheOldestEtcdIsFollowed(t *testing.T) {
	source := oldestEtcd(t).start()
	enableEtcdLogins(t, connectAs(t, source.address, ""))
	store := t.TempDir()
	follow := startFollowing(newCLI(t, store), source.address, "root")
	follow.expect("caught up")
	etcd := connectAs(t, source.address, "root")
	queueUp(t, etcd, 2, 1)
	succeeds(t)(etcd.UserAdd(t.Context(), "late", "late"))
	succeeds(t)(etcd.UserChangePassword(t.Context(), "root", "root"))
	require.Regexp(t, `2 keys and 2 leases.*\n.*5 users.*\nsafe to switch`, follow.finish())
}

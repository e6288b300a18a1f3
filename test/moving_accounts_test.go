package test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/tools/etcdimport"
)

// That etcd has no revision of its users and roles to go by.
func TestAUserThatTheOldestEtcdLosesDuringTheCheckIsNotCopied(t *testing.T) {
	source := oldestEtcd(t).start()
	enableEtcdLogins(t, connectAs(t, source.address, ""))
	etcd, store := connectAs(t, source.address, "root"), t.TempDir()
	follow := startFollowing(newCLI(t, store), source.address, "root")
	follow.expect("caught up")
	follow.interrupt()
	follow.expect("checking that etcd")
	time.Sleep(etcdimport.Quiet / 4)
	require.NoError(t, follow.process.Process.Signal(syscall.SIGSTOP))
	succeeds(t)(etcd.UserDelete(t.Context(), "app"))
	require.NoError(t, follow.process.Process.Signal(syscall.SIGCONT))
	follow.expect("safe to switch")
	set := storedAccounts(t, store)
	_, err := set.User("app")
	require.ErrorContains(t, err, "no such user")
}

func TestASnapshotThatIsGivenAsAFileOfKeysIsNamed(t *testing.T) {
	file := saveSnapshot(t, startNode(t, t.TempDir())[0].address)
	require.Contains(t, newCLI(t, t.TempDir()).fail("import", file), "--from-etcd-snapshot")
}

func TestAnImportDoesNotTurnLoginsOff(t *testing.T) {
	etcd, c := startEtcd(t), startNode(t, t.TempDir())
	succeeds(t)(etcd.UserAdd(t.Context(), "app", "app"))
	succeeds(t)(etcd.Put(t.Context(), "shop/1", "v"))
	c.enableLogins("ann", "shop/")
	elsewhere, to := newCLI(t, t.TempDir()), "--endpoints="+c[0].address
	out, err := elsewhere.command("import", to, "--user", "root:root", "--from-etcd", etcd.Endpoints()[0]).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "the database keeps its own")
	require.Contains(t, elsewhere.fail("get", to, "shop/1"), "needs a login")
	require.Equal(t, "v\n", elsewhere.run("get", to, "--user", "ann:ann", "shop/1"))
}

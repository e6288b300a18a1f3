package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	picketaccounts "github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
	picketnode "github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/reader"
)

var buildEtcdutl = build("etcdutl", ".", "go.etcd.io/etcd/etcdutl/v3")

// An etcdRelease is a server, and the tool that restores a snapshot for it.
type etcdRelease struct {
	tb           testing.TB
	server, tool string
}

func newestEtcd(tb testing.TB) etcdRelease {
	server, err := buildEtcd()
	require.NoError(tb, err)
	tool, err := buildEtcdutl()
	require.NoError(tb, err)
	return etcdRelease{tb, server, tool}
}

// oldestEtcd is 3.4.
func oldestEtcd(tb testing.TB) etcdRelease {
	return etcdRelease{tb, program(tb, "etcd"), program(tb, "etcdctl")}
}

func (r etcdRelease) snapshot(args ...string) string {
	out, err := exec.CommandContext(r.tb.Context(), r.tool, append([]string{"snapshot"}, args...)...).CombinedOutput()
	require.NoError(r.tb, err, "%s", out)
	return string(out)
}

// A loneEtcd is a cluster of one member, which starts quickly.
type loneEtcd struct {
	etcdRelease
	address, peer, dir string
	process            *exec.Cmd
}

func (r etcdRelease) plan() *loneEtcd {
	return &loneEtcd{etcdRelease: r, address: freeAddress(r.tb), peer: "http://" + freeAddress(r.tb), dir: filepath.Join(r.tb.TempDir(), "etcd")}
}

func (r etcdRelease) start() *loneEtcd {
	e := r.plan()
	e.run()
	return e
}

func (r etcdRelease) restore(file string, flags ...string) *loneEtcd {
	e := r.plan()
	r.snapshot(slices.Concat([]string{"restore", file}, e.identity(), flags)...)
	e.run()
	return e
}

func (e *loneEtcd) identity() []string {
	return []string{"--name", "e", "--data-dir", e.dir, "--initial-advertise-peer-urls", e.peer, "--initial-cluster", "e=" + e.peer}
}

func (e *loneEtcd) run() {
	url := "http://" + e.address
	e.process = exec.Command(e.server, append(e.identity(), "--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", e.peer, "--heartbeat-interval", "10", "--election-timeout", "100", "--bcrypt-cost", "4")...)
	background(e.tb, e.process)
	await(e.tb, func() error { return getOK(url + "/version") })
}

// connectAs gives each user its name for a password. With no name it does not log in.
func connectAs(tb testing.TB, address, user string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Username: user, Password: user, Logger: zap.NewNop()})
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation
	return client
}

// succeeds takes the results of a call whose response is of no interest.
func succeeds(tb testing.TB) func(any, error) {
	return func(_ any, err error) {
		tb.Helper()
		require.NoError(tb, err)
	}
}

// saveSnapshot does as a backup job does.
func saveSnapshot(tb testing.TB, address string, flags ...string) string {
	file := filepath.Join(tb.TempDir(), "snapshot.db")
	oldestEtcd(tb).snapshot(append([]string{"save", file, "--endpoints", address}, flags...)...)
	return file
}

// An etcdKey is what etcd's clients see of a key.
type etcdKey struct {
	Key, Value                        string
	Lease, Created, Modified, Version int64
}

func etcdKeys(tb testing.TB, client *clientv3.Client) (keys []etcdKey) {
	response, err := client.Get(tb.Context(), "", clientv3.WithPrefix())
	require.NoError(tb, err)
	for _, p := range response.Kvs {
		keys = append(keys, etcdKey{string(p.Key), string(p.Value), p.Lease, p.CreateRevision, p.ModRevision, p.Version})
	}
	return keys
}

// importedKeys has only what an import keeps.
func importedKeys(tb testing.TB, client *clientv3.Client) []etcdKey {
	keys := etcdKeys(tb, client)
	for i, k := range keys {
		keys[i] = etcdKey{Key: k.Key, Value: k.Value, Lease: k.Lease}
	}
	return keys
}

func grantedTTLs(tb testing.TB, client *clientv3.Client) map[clientv3.LeaseID]int64 {
	list, err := client.Leases(tb.Context())
	require.NoError(tb, err)
	ttls := map[clientv3.LeaseID]int64{}
	for _, lease := range list.Leases {
		left, err := client.TimeToLive(tb.Context(), lease.ID)
		require.NoError(tb, err)
		ttls[lease.ID] = left.GrantedTTL
	}
	return ttls
}

// queueUp makes the keys that etcd's Mutex would, for leases with those ids, in that order.
func queueUp(tb testing.TB, client *clientv3.Client, leases ...int64) {
	for _, id := range leases {
		succeeds(tb)(clientv3.RetryLeaseClient(client).LeaseGrant(tb.Context(), &etcdserverpb.LeaseGrantRequest{ID: id, TTL: 600 + id}))
		succeeds(tb)(client.Put(tb.Context(), fmt.Sprintf("lock/%x", id), "", clientv3.WithLease(clientv3.LeaseID(id))))
	}
}

// requireQueue wants no tie, since both keys of one would hold the lock.
func requireQueue(tb testing.TB, client *clientv3.Client, leases ...int64) {
	tb.Helper()
	response, err := client.Get(tb.Context(), "lock/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	require.NoError(tb, err)
	var order []int64
	for i, pair := range response.Kvs {
		order = append(order, pair.Lease)
		require.True(tb, i == 0 || pair.CreateRevision > response.Kvs[i-1].CreateRevision, "%s ties with the key before it", pair.Key)
	}
	require.Equal(tb, leases, order)
}

// enableEtcdLogins adds root, an auditor who may read every key, an app that may write its own, and a user with no password.
func enableEtcdLogins(tb testing.TB, client *clientv3.Client) {
	ctx, ok := tb.Context(), succeeds(tb)
	for _, name := range []string{"root", "auditor", "app"} {
		ok(client.UserAdd(ctx, name, name))
		ok(client.RoleAdd(ctx, name))
		ok(client.UserGrantRole(ctx, name, name))
	}
	ok(client.UserAddWithOptions(ctx, "certified", "", &clientv3.UserAddOptions{NoPassword: true}))
	ok(client.RoleGrantPermission(ctx, "auditor", "\x00", "\x00", clientv3.PermissionType(clientv3.PermRead)))
	ok(client.RoleGrantPermission(ctx, "app", "app/", "app0", clientv3.PermissionType(clientv3.PermReadWrite)))
	ok(client.RoleGrantPermission(ctx, "app", "inbox", "", clientv3.PermissionType(clientv3.PermWrite)))
	ok(client.AuthEnable(ctx))
}

// requireEtcdLogins shows that a real etcd has the accounts of enableEtcdLogins.
func requireEtcdLogins(tb testing.TB, address string) {
	ctx, ok, app := tb.Context(), succeeds(tb), connectAs(tb, address, "app")
	ok(app.Put(ctx, "app/key", ""))
	ok(app.Delete(ctx, "app/key"))
	ok(app.Delete(ctx, "inbox"))
	_, err := app.Get(ctx, "inbox")
	require.ErrorIs(tb, err, rpctypes.ErrPermissionDenied)
	auditor := connectAs(tb, address, "auditor")
	ok(auditor.Get(ctx, "inbox"))
	_, err = auditor.Put(ctx, "inbox", "")
	require.ErrorIs(tb, err, rpctypes.ErrPermissionDenied)
	_, err = connectAs(tb, address, "").Get(ctx, "app/key")
	require.ErrorIs(tb, err, rpctypes.ErrUserEmpty)
	_, err = auditor.Authenticate(ctx, "app", "wrong")
	require.ErrorIs(tb, err, rpctypes.ErrAuthFailed)
	_, err = auditor.Authenticate(ctx, "certified", "")
	require.ErrorContains(tb, err, "no password")
}

func storedAccounts(tb testing.TB, store string) picketaccounts.Set {
	config := picketnode.NewConfig(store)
	config.ReadOnly, config.CacheDir = true, tb.TempDir()
	db, err := reader.Open(tb.Context(), config)
	require.NoError(tb, err)
	defer func() { require.NoError(tb, db.Close()) }()
	snapshot, err := db.Snapshot(tb.Context(), kv.Read{At: kv.Now})
	require.NoError(tb, err)
	defer func() { require.NoError(tb, snapshot.Close()) }()
	set, err := picketaccounts.Read(tb.Context(), snapshot)
	require.NoError(tb, err)
	return set
}

func importFromEtcd(c cli, address, user string, flags ...string) *exec.Cmd {
	cmd := c.command(append([]string{"import", "--from-etcd", address, "--etcd-user", user}, flags...)...)
	cmd.Env = append(cmd.Env, "ETCD_PASSWORD="+user)
	return cmd
}

// A following is picket import --follow.
type following struct {
	tb      testing.TB
	process *exec.Cmd
	output  *os.File
	lines   *bufio.Reader
}

func startFollowing(c cli, address, user string, flags ...string) *following {
	output, input, err := os.Pipe()
	require.NoError(c.tb, err)
	f := &following{c.tb, importFromEtcd(c, address, user, append(flags, "--follow")...), output, bufio.NewReader(output)}
	f.process.Stdout, f.process.Stderr = input, input
	require.NoError(c.tb, f.process.Start())
	require.NoError(c.tb, input.Close())
	c.tb.Cleanup(func() {
		kill(f.process)
		require.NoError(c.tb, output.Close())
	})
	return f
}

// expect reads on to a line that has some text.
func (f *following) expect(text string) {
	f.tb.Helper()
	require.NoError(f.tb, f.output.SetReadDeadline(time.Now().Add(time.Minute)))
	for {
		line, err := f.lines.ReadString('\n')
		f.tb.Log(strings.TrimSpace(line))
		require.NoError(f.tb, err, "no line has %q", text)
		if strings.Contains(line, text) {
			return
		}
	}
}

func (f *following) interrupt() { require.NoError(f.tb, f.process.Process.Signal(os.Interrupt)) }

// wait returns the rest of the output, and the exit code.
func (f *following) wait() (string, int) {
	require.NoError(f.tb, f.output.SetReadDeadline(time.Now().Add(time.Minute)))
	rest, err := io.ReadAll(f.lines)
	require.NoError(f.tb, err, "%s", rest)
	_ = f.process.Wait() // the exit code says the same
	return string(rest), f.process.ProcessState.ExitCode()
}

func (f *following) finish() string {
	f.tb.Helper()
	f.interrupt()
	rest, code := f.wait()
	require.Zero(f.tb, code, rest)
	return rest
}

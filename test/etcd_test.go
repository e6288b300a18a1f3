package test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/picketdb/picket/internal/testing/rig"
)

func (c cluster) addresses() (addresses []string) {
	for _, n := range c {
		addresses = append(addresses, n.address)
	}
	return addresses
}

func (c cluster) etcd() *clientv3.Client { return etcdClient(c[0].tb, c.addresses()...) }

// startNode runs one node with the default lease, and waits for its cells.
func startNode(tb testing.TB, store string, flags ...string) cluster {
	n := &node{cli: newCLI(tb, store), name: "n1", address: freeAddress(tb), flags: flags}
	n.start()
	n.await("/health")
	return cluster{n}
}

func TestEtcdctl(t *testing.T) {
	etcdctl, c := program(t, "etcdctl"), startCluster(t, t.TempDir(), 3)
	command := func(args string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), etcdctl, append([]string{"--endpoints", strings.Join(c.addresses(), ",")}, strings.Fields(args)...)...)
		cmd.Env = []string{"ETCDCTL_API=3"}
		return cmd
	}
	run := func(args, stdin string) string {
		cmd := command(args)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", args, out)
		return string(out)
	}
	// firstOutput is for a command that runs until it is stopped.
	firstOutput := func(args, want string) {
		cmd := command(args)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		defer kill(cmd)
		got := make([]byte, len(want))
		_, err = io.ReadFull(stdout, got)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}

	require.Equal(t, "OK\n", run("put a 1", ""))
	require.Contains(t, run("txn", "value(\"a\") = \"1\"\n\nput a 2\nput f 3\n\nget a\n\n"), "SUCCESS")
	require.Equal(t, "a\n2\nf\n3\n", run("get a z", ""))
	require.Equal(t, "a\t2\nf\t3\n", c[0].run("scan"), "it is the same data")
	firstOutput("watch --rev 1 a", "PUT\na\n1\nPUT\na\n2\n")

	lease := strings.Fields(run("lease grant 600", ""))[1]
	run("put --lease "+lease+" e v", "")
	require.Contains(t, run("lease timetolive --keys "+lease, ""), "attached keys([e])")
	require.Contains(t, run("lease list", ""), lease)
	require.Contains(t, run("lease keep-alive --once "+lease, ""), "TTL(600)")
	run("lease revoke "+lease, "")
	require.Empty(t, run("get e", ""))

	require.Equal(t, "held\n", run("lock mutex /bin/echo held", ""))
	firstOutput("elect chair me", "chair/")
	require.Equal(t, 3, strings.Count(run("endpoint status", ""), ", 3.7.0,"))
	require.Equal(t, 3, strings.Count(run("endpoint health", ""), "is healthy"))
	require.Equal(t, 3, strings.Count(run("member list", ""), "started"))
	run("defrag", "")
	require.Empty(t, run("alarm list", ""))
	for args, alternative := range map[string]string{
		"member remove 1": "picket serve", "endpoint hashkv": "picket check",
	} {
		cmd := command(args)
		cmd.Args[2] = c[0].address
		out, err := cmd.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), alternative)
	}
}

func session(t *testing.T, client *clientv3.Client) *concurrency.Session {
	s, err := concurrency.NewSession(client)
	require.NoError(t, err)
	return s
}

func TestMutexElectionAndSTM(t *testing.T) {
	c := startCluster(t, t.TempDir(), 3)
	client, ctx := c.etcd(), t.Context()
	increment := func(value string) string { return value + "+" }

	var group errgroup.Group
	for range 4 {
		mutex := concurrency.NewMutex(session(t, client), "b/mutex")
		group.Go(func() (err error) {
			for i := 0; i < 5 && err == nil; i++ {
				err = withLock(ctx, mutex, func() error {
					old, err := client.Get(ctx, "e/guarded")
					if value := "+"; err == nil {
						if len(old.Kvs) > 0 {
							value = increment(string(old.Kvs[0].Value))
						}
						_, err = client.Put(ctx, "e/guarded", value)
					}
					return err
				})
			}
			return err
		})
		group.Go(func() (err error) {
			for i := 0; i < 5 && err == nil; i++ {
				_, err = concurrency.NewSTM(client, func(stm concurrency.STM) error {
					stm.Put("a/stm", increment(stm.Get("a/stm")))
					stm.Put("f/stm", increment(stm.Get("f/stm")))
					return nil
				})
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	data, err := rig.Read(ctx, c.dial())
	require.NoError(t, err)
	twenty := strings.Repeat("+", 20)
	require.Equal(t, rig.Data{"a/stm": twenty, "e/guarded": twenty, "f/stm": twenty}, data)

	firstSession := session(t, client)
	first, second := concurrency.NewElection(firstSession, "d/chair"), concurrency.NewElection(session(t, client), "d/chair")
	require.NoError(t, first.Campaign(ctx, "first"))
	leaders := second.Observe(ctx)
	require.Equal(t, "first", string((<-leaders).Kvs[0].Value))
	elected := rig.Go(func() error { return second.Campaign(ctx, "second") })
	require.NoError(t, firstSession.Close())
	require.NoError(t, <-elected)
	require.Equal(t, "second", string((<-leaders).Kvs[0].Value))
}

func TestAWatchAndAWaitForALockOutliveARollingRestart(t *testing.T) {
	c, ctx := startCluster(t, t.TempDir(), 3), t.Context()
	client := c.etcd()
	watch := client.Watch(clientv3.WithRequireLeader(ctx), "a")
	holder, waiter := concurrency.NewMutex(session(t, client), "b"), concurrency.NewMutex(session(t, client), "b")
	require.NoError(t, holder.Lock(ctx))
	waiting := rig.Go(func() error { return waiter.Lock(ctx) })
	require.NotEmpty(t, (<-client.Watch(ctx, "b/", clientv3.WithPrefix(), clientv3.WithRev(holder.Header().Revision+1))).Events)
	for _, n := range c {
		n.stop()
		n.start()
		n.await("/readyz")
		_, err := client.Put(ctx, "a", n.name)
		require.NoError(t, err)
		response := <-watch
		require.NoError(t, response.Err())
		require.Equal(t, n.name, string(response.Events[0].Kv.Value))
	}
	require.NoError(t, holder.Unlock(ctx))
	require.NoError(t, <-waiting)
}

func withLock(ctx context.Context, mutex *concurrency.Mutex, fn func() error) error {
	if err := mutex.Lock(ctx); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	return mutex.Unlock(ctx)
}

func TestLimitsOverEtcdsProtocol(t *testing.T) {
	client, ctx := startNode(t, t.TempDir(), "--split-at", "5").etcd(), t.Context()
	largest := strings.Repeat("v", 8<<20)
	_, err := client.Put(ctx, "large", largest)
	require.NoError(t, err)
	got, err := client.Get(ctx, "large")
	require.NoError(t, err)
	require.Len(t, got.Kvs[0].Value, len(largest))
	_, err = client.Put(ctx, "large", largest+"v")
	require.ErrorIs(t, err, rpctypes.ErrRequestTooLarge)

	ops := make([]clientv3.Op, 10_000)
	for i := range ops {
		ops[i] = clientv3.OpPut(fmt.Sprint(i), largest[:500])
	}
	committed, err := client.Txn(ctx).Then(ops...).Commit()
	require.NoError(t, err)
	for _, options := range [][]clientv3.OpOption{nil, {clientv3.WithFragment()}} {
		watch := client.Watch(ctx, "0", append(options, clientv3.WithRange("a"), clientv3.WithRev(committed.Header.Revision))...)
		require.Len(t, (<-watch).Events, len(ops))
	}

	nested := clientv3.OpGet("k")
	for range 32 {
		nested = clientv3.OpTxn(nil, []clientv3.Op{nested}, nil)
	}
	_, err = client.Do(ctx, nested)
	require.NoError(t, err)
	_, err = client.Txn(ctx).Then(nested).Commit()
	require.ErrorContains(t, err, "limit of 32")

	health, err := grpc_health_v1.NewHealthClient(client.ActiveConnection()).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
	require.NoError(t, err)
	require.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())
}

func TestThousandsOfWatchesOnAStream(t *testing.T) {
	client, ctx := startNode(t, t.TempDir()).etcd(), t.Context()
	watches, ops := make([]clientv3.WatchChan, 3000), make([]clientv3.Op, 3000)
	for i := range watches {
		watches[i], ops[i] = client.Watch(ctx, fmt.Sprint(i)), clientv3.OpPut(fmt.Sprint(i), "v")
	}
	_, err := client.Txn(ctx).Then(ops...).Commit()
	require.NoError(t, err)
	for i, watch := range watches {
		events := (<-watch).Events
		require.Len(t, events, 1)
		require.Equal(t, fmt.Sprint(i), string(events[0].Kv.Key))
	}
}

func TestTheJSONGateway(t *testing.T) {
	n := startNode(t, t.TempDir())[0]
	post := func(path, body string, change func(*http.Request)) (int, string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+n.address+"/v3/"+path, strings.NewReader(body))
		require.NoError(t, err)
		if change != nil {
			change(request)
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { require.NoError(t, response.Body.Close()) }()
		first := make([]byte, 4096)
		size, _ := response.Body.Read(first) // a stream has no end to wait for
		return response.StatusCode, strings.ReplaceAll(string(first[:size]), `": `, `":`)
	}
	for _, step := range [][3]string{
		{"kv/put", `{"key": "aw==", "value": "dg==", "unknown": 1}`, `"revision":`},
		{"kv/range", `{"key": "aw=="}`, `"value":"dg=="`},
		{"kv/put", `{"key": "aw==", "lease": 7}`, `{"error":"etcdserver: requested lease not found","message":"etcdserver: requested lease not found","code":5`},
		{"watch", `{"create_request": {"key": "aw=="}}`, `"created":true`},
		{"watch", `not JSON`, `"grpc_code":`},
		{"lease/grant", `{"ID": 7, "TTL": 60}`, `"TTL":"60"`},
		{"lease/keepalive", `{"ID": 7}`, `"TTL":"60"`},
		{"lock/lock", `{"name": "bA==", "lease": 7}`, `"key":"bC83"`},
		{"election/campaign", `{"name": "ZQ==", "lease": 7, "value": "dg=="}`, `"key":"ZS83"`},
		{"election/observe", `{"name": "ZQ=="}`, `"value":"dg=="`},
	} {
		_, body := post(step[0], step[1], nil)
		require.Contains(t, body, step[2], step[0])
	}

	for _, fromAPage := range []func(*http.Request){
		func(r *http.Request) { r.Header.Set("Origin", "https://example.com") },
		func(r *http.Request) { r.Host = "example.com" },
	} {
		code, _ := post("kv/deleterange", `{"key": "aw=="}`, fromAPage)
		require.Equal(t, http.StatusForbidden, code)
	}
}

func TestImportFromEtcd(t *testing.T) {
	source, ctx := startEtcd(t), t.Context()
	lease, err := source.Grant(ctx, 600)
	require.NoError(t, err)
	_, err = source.Grant(ctx, 300)
	require.NoError(t, err)
	want := rig.Data{"\x00\x00l": "\xff", "leased": ""}
	for i := range 2500 {
		want[fmt.Sprint("key/", i)] = fmt.Sprint(i)
	}
	for key, value := range want {
		_, err := source.Put(ctx, key, value)
		require.NoError(t, err)
	}
	_, err = source.Put(ctx, "leased", "", clientv3.WithLease(lease.ID))
	require.NoError(t, err)

	// What is written meanwhile is not in the copy, or all of it up to one revision is.
	writing, stop := context.WithCancel(ctx)
	written := rig.Go(func() (err error) {
		for i := 0; err == nil; i++ {
			_, err = source.Txn(writing).Then(clientv3.OpPut("a", fmt.Sprint(i)), clientv3.OpPut("z", fmt.Sprint(i))).Commit()
		}
		return err
	})
	store := t.TempDir()
	require.Contains(t, newCLI(t, store).run("import", "--from-etcd", source.Endpoints()[0]), "keys and 2 leases")
	stop()
	require.ErrorIs(t, <-written, context.Canceled)
	require.Contains(t, newCLI(t, store).fail("import", "--from-etcd", source.Endpoints()[0]), "is not empty")

	unmade := filepath.Join(t.TempDir(), "db")
	require.Contains(t, newCLI(t, unmade).fail("import", "--from-etcd", freeAddress(t)), "connection refused")
	_, err = os.Stat(unmade)
	require.ErrorIs(t, err, os.ErrNotExist)

	c := startNode(t, store)
	got, err := rig.Read(ctx, c.dial())
	require.NoError(t, err)
	require.Equal(t, got["a"], got["z"])
	delete(got, "a")
	delete(got, "z")
	require.Equal(t, want, got)
	_, err = c.etcd().Get(ctx, "a", clientv3.WithRev(2000))
	require.ErrorIs(t, err, rpctypes.ErrCompacted)
	left, err := c.etcd().TimeToLive(ctx, lease.ID, clientv3.WithAttachedKeys())
	require.NoError(t, err)
	require.Equal(t, []any{int64(600), [][]byte{[]byte("leased")}}, []any{left.GrantedTTL, left.Keys})
}

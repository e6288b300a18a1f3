package test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A node is picket serve, on a machine of its own.
type node struct {
	cli
	name, address string
	flags         []string
	process       *exec.Cmd
}

func (n *node) start() {
	n.process = n.command(append([]string{"serve", "--name", n.name, "--listen", n.address}, n.flags...)...)
	background(n.tb, n.process)
}

func (n *node) await(path string) {
	await(n.tb, func() error { return getOK("http://" + n.address + path) })
}

func (n *node) signal(s os.Signal) { require.NoError(n.tb, n.process.Process.Signal(s)) }

func (n *node) stop() {
	n.signal(syscall.SIGTERM)
	require.NoError(n.tb, n.process.Wait())
}

// With these six cells, placement gives each of n1, n2 and n3 at least one.
var clusterFlags = []string{"--lease", "3s", "--heartbeat", "1s", "--split-at", "b,c,d,e,f"}

const cellKeys = "abcdef"

type cluster []*node

// startCluster starts them all at the same moment, on an empty store.
func startCluster(tb testing.TB, store string, size int, flags ...string) (c cluster) {
	for i := range size {
		c = append(c, &node{cli: newCLI(tb, store), name: fmt.Sprint("n", i+1), address: freeAddress(tb), flags: slices.Concat(clusterFlags, flags)})
		c[i].start()
	}
	for _, n := range c {
		n.await("/readyz")
	}
	c.awaitPlacement()
	return c
}

// awaitPlacement waits until each cell is with its candidate, and so will stay there.
func (c cluster) awaitPlacement() {
	var members placement.Membership
	for _, n := range c {
		members = append(members, placement.Node{Name: n.name})
	}
	await(c[0].tb, func() error {
		for i, writer := range c.writers() {
			if writer != members.Candidate(uint64(i+1)).Name {
				return fmt.Errorf("cell %d is with %q", i+1, writer)
			}
		}
		return nil
	})
	c[0].await("/health")
}

func (c cluster) writers() (names []string) {
	var status struct{ Cells []struct{ Writer string } }
	require.NoError(c[0].tb, json.Unmarshal([]byte(c[0].run("status", "--json")), &status))
	for _, cell := range status.Cells {
		names = append(names, cell.Writer)
	}
	return names
}

func (c cluster) dial() *picket.DB {
	db, err := picket.Dial(c[0].tb.Context(), strings.Join(c.addresses(), ","))
	require.NoError(c[0].tb, err)
	c[0].tb.Cleanup(func() { require.NoError(c[0].tb, db.Close()) })
	return db
}

// A bank moves money between cells, and keeps the revisions that it was told of.
type bank struct {
	db      *picket.DB
	stop    context.CancelFunc
	working errgroup.Group

	mu           sync.Mutex
	acknowledged []int64
	unknown      []*picket.UnknownError
	failures     []error
	longest      time.Duration
	audits       atomic.Int64
}

func add(tx *picket.Tx, key byte, amount int) error {
	value, err := tx.Get([]byte{key})
	if err != nil && !errors.Is(err, picket.ErrNotFound) {
		return err
	}
	balance, _ := strconv.Atoi(string(value)) // a new account has 0
	return tx.Put([]byte{key}, []byte(strconv.Itoa(balance+amount)))
}

func checkTotal(data rig.Data) error {
	total := 0
	for _, value := range data {
		balance, err := strconv.Atoi(value)
		if err != nil {
			return err
		}
		total += balance
	}
	if total != 0 {
		return fmt.Errorf("a snapshot does not balance: %v", data)
	}
	return nil
}

func openBank(life context.Context, db *picket.DB) *bank {
	ctx, stop := context.WithCancel(life)
	b := &bank{db: db, stop: stop}
	for range 3 {
		b.working.Go(func() error {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				b.transfer(life)
			}
			return nil
		})
	}
	b.working.Go(func() error {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if data, err := rig.Read(life, db); err == nil {
				b.audits.Add(1)
				if checkTotal(data) != nil {
					return checkTotal(data)
				}
			}
		}
		return nil
	})
	return b
}

func (b *bank) transfer(ctx context.Context) {
	var last *picket.Tx
	accounts, amount, began := rand.Perm(len(cellKeys)), 1+rand.N(100), time.Now()
	err := b.db.Update(ctx, func(tx *picket.Tx) error {
		last = tx
		return errors.Join(add(tx, cellKeys[accounts[0]], -amount), add(tx, cellKeys[accounts[1]], amount))
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.longest = max(b.longest, time.Since(began))
	if err == nil {
		b.acknowledged = append(b.acknowledged, last.Revision())
		return
	}
	b.failures = append(b.failures, err)
	if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
		b.unknown = append(b.unknown, unknown)
	}
}

// awaitTransfers waits for some more to go through.
func (b *bank) awaitTransfers(tb testing.TB) {
	count := func() int {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.acknowledged)
	}
	want := count() + 20
	require.Eventually(tb, func() bool { return count() >= want }, time.Minute, 10*time.Millisecond)
}

// close returns the revisions of all transfers that committed.
func (b *bank) close(tb testing.TB) []int64 {
	b.stop()
	require.NoError(tb, b.working.Wait())
	require.Positive(tb, b.audits.Load())
	for _, unknown := range b.unknown {
		if revision, err := b.db.Outcome(tb.Context(), unknown.ID); err == nil {
			b.acknowledged = append(b.acknowledged, revision)
		} else {
			require.ErrorIs(tb, err, picket.ErrRolledBack)
		}
	}
	return slices.Sorted(slices.Values(b.acknowledged))
}

// watchUntil returns the revisions of the transfers, up to the commit that writes "z".
func watchUntil(ctx context.Context, db *picket.DB) (revisions []int64, err error) {
	balances := rig.Data{}
	for commit, err := range db.Watch(ctx, picket.Range{}, picket.AfterRevision(0)) {
		if err != nil || string(commit.Changes[0].Key) == "z" {
			return revisions, err
		}
		for _, change := range commit.Changes {
			balances[string(change.Key)] = string(change.Value)
		}
		revisions = append(revisions, commit.Revision)
		if checkTotal(balances) != nil {
			break
		}
	}
	return nil, checkTotal(balances)
}

func TestTheBankSurvivesAPauseAKillAndTheLossOfEveryNode(t *testing.T) {
	startMinIO(t)
	c := startCluster(t, s3Store, 3)
	db := c.dial()
	var (
		watching errgroup.Group
		watched  []int64
	)
	watching.Go(func() (err error) { watched, err = watchUntil(t.Context(), db); return err })
	b := openBank(t.Context(), db)
	b.awaitTransfers(t)

	c[0].signal(syscall.SIGSTOP)
	c[1:].awaitPlacement()
	b.awaitTransfers(t)
	c[0].signal(syscall.SIGCONT)
	c.awaitPlacement()
	b.awaitTransfers(t)
	kill(c[1].process)
	cluster{c[0], c[2]}.awaitPlacement()
	b.awaitTransfers(t)

	committed := b.close(t)
	require.NoError(t, rig.Put(t.Context(), db, rig.Data{"z": "0"}))
	require.NoError(t, watching.Wait())
	require.Equal(t, committed, watched)
	want, err := rig.Read(t.Context(), db)
	require.NoError(t, err)

	for _, n := range c {
		kill(n.process)
		require.NoError(t, os.RemoveAll(n.cache))
	}
	heir := &node{cli: newCLI(t, s3Store), name: "heir", address: freeAddress(t), flags: clusterFlags}
	heir.start()
	heir.await("/health")
	db = cluster{heir}.dial()
	got, err := rig.Read(t.Context(), db)
	require.NoError(t, err)
	require.Equal(t, want, got)
	watched, err = watchUntil(t.Context(), db)
	require.NoError(t, err)
	require.Equal(t, committed, watched)
	require.Contains(t, heir.run("check"), "iB: ok")
}

func rollingRestart(tb testing.TB, c cluster) (longest time.Duration) {
	b := openBank(tb.Context(), c.dial())
	for _, n := range c {
		n.stop()
		b.awaitTransfers(tb)
		n.start()
		c.awaitPlacement()
	}
	b.awaitTransfers(tb)
	b.close(tb)
	require.Empty(tb, b.failures)
	return b.longest
}

func TestARollingRestartFailsNoUpdate(t *testing.T) {
	startMinIO(t)
	rollingRestart(t, startCluster(t, s3Store, 3))
}

func BenchmarkRollingRestart(b *testing.B) {
	startMinIO(b)
	c := startCluster(b, s3Store, 3)
	var longest time.Duration
	for range 5 {
		longest = max(longest, rollingRestart(b, c))
	}
	b.ReportMetric(longest.Seconds(), "longest-Update-s")
}

func TestCommandsReachANodeByItsStoreOrItsAddress(t *testing.T) {
	n := startCluster(t, t.TempDir(), 1)[0]
	watch := n.command("watch", "--after", "0", "--limit", "2")
	stdout, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())

	n.run("txn", "add a -1", "add f 1")
	elsewhere := newCLI(t, t.TempDir())
	elsewhere.run("del", "--endpoints", n.address, "a")
	require.Equal(t, "f\t1\n", elsewhere.run("scan", "--endpoints", freeAddress(t)+","+n.address))
	require.Contains(t, n.run("status"), "n1 ("+n.address+")")

	var changes []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		_, change, _ := strings.Cut(lines.Text(), "\t")
		changes = append(changes, change)
	}
	require.NoError(t, watch.Wait())
	require.Equal(t, []string{"put\ta\t-1", "put\tf\t1", "del\ta"}, changes)

	n.stop()
	require.Contains(t, elsewhere.fail("get", "--endpoints", n.address, "f"), "connection refused")
	n.run("put", "--wait", "0s", "a", "no node is needed")
}

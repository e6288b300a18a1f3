package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/testing/rig"
)

// startDefault runs three nodes that have no flags but those given, and returns a key for each of their cells.
func startDefault(tb testing.TB, cells int, flags ...string) (c cluster, keys []string) {
	c, keys = planDefault(tb, cells, flags...)
	c.startAll()
	c.awaitShares(cells)
	return c, keys
}

// awaitShares is awaitPlacement by the nodes' own counts. With many cells, to ask the bucket would be a load of its own.
func (c cluster) awaitShares(cells int) {
	var members placement.Membership
	for _, n := range c {
		members = append(members, placement.Node{Name: n.name})
	}
	shares := map[string]int{}
	for cell := range uint64(cells) {
		shares[members.Candidate(cell+1).Name]++
	}
	for _, n := range c {
		n.await("/readyz")
		require.Eventually(n.tb, func() bool {
			return strings.Contains(n.metrics(), fmt.Sprintf("picket_cells_held %d\n", shares[n.name]))
		}, 3*time.Minute, 250*time.Millisecond)
	}
	c[0].await("/health")
}

func planDefault(tb testing.TB, cells int, flags ...string) (c cluster, keys []string) {
	keys, splitAt := oneKeyPerCell(cells)
	for i := range 3 {
		c = append(c, &node{cli: newCLI(tb, s3Store), name: fmt.Sprint("n", i+1), address: freeAddress(tb), flags: append([]string{"--split-at", splitAt}, flags...)})
	}
	return c, keys
}

// accounts are what a load works on, in Picket or in etcd.
type accounts interface {
	transfer(ctx context.Context, from, to string) error
	// readAll returns every balance, as of one moment.
	readAll(ctx context.Context) (rig.Data, error)
}

type picketAccounts struct{ *picket.DB }

func (a picketAccounts) transfer(ctx context.Context, from, to string) error {
	return a.Update(ctx, func(tx *picket.Tx) error { return errors.Join(deposit(tx, from, -1), deposit(tx, to, 1)) })
}

func (a picketAccounts) readAll(ctx context.Context) (rig.Data, error) { return rig.Read(ctx, a.DB) }

// etcdAccounts tries again every etcdAttempt. etcd does not answer a request that it has passed to a leader which then died.
type etcdAccounts struct{ *clientv3.Client }

const etcdAttempt = 250 * time.Millisecond

func untilDone(ctx context.Context, attempt func(context.Context) error) error {
	for {
		trying, cancel := context.WithTimeout(ctx, etcdAttempt)
		err := attempt(trying)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func (a etcdAccounts) transfer(ctx context.Context, from, to string) error {
	return untilDone(ctx, func(ctx context.Context) error {
		_, err := concurrency.NewSTM(a.Client, func(tx concurrency.STM) error {
			for account, amount := range map[string]int{from: -1, to: 1} {
				balance, _ := strconv.Atoi(tx.Get(account)) // a new account has 0
				tx.Put(account, strconv.Itoa(balance+amount))
			}
			return nil
		}, concurrency.WithAbortContext(ctx))
		return err
	})
}

func (a etcdAccounts) readAll(ctx context.Context) (rig.Data, error) {
	data := rig.Data{}
	return data, untilDone(ctx, func(ctx context.Context) error {
		all, err := a.Get(ctx, "", clientv3.WithPrefix())
		if err != nil {
			return err
		}
		for _, item := range all.Kvs {
			data[string(item.Key)] = string(item.Value)
		}
		return nil
	})
}

// A load is transfers across cells, beside reads of all the accounts, which must balance.
type load struct {
	stop    context.CancelFunc
	working sync.WaitGroup

	mu         sync.Mutex
	lastCommit time.Time
	seen       delays
	failures   []error
}

// delays are the worst that a load has seen for a while.
type delays struct {
	// gap is the longest time in which no client committed, and call the longest that any one waited.
	gap, call time.Duration
	calls     int
}

func (d *delays) add(other delays) {
	d.gap = max(d.gap, other.gap)
	d.call = max(d.call, other.call)
	d.calls += other.calls
}

func (d delays) report(b *testing.B, name string) {
	b.ReportMetric(d.gap.Seconds(), name+"-gap-s")
	b.ReportMetric(d.call.Seconds(), name+"-call-s")
}

func startLoad(tb testing.TB, a accounts, keys []string) *load {
	const clients = 8
	ctx, stop := context.WithCancel(tb.Context())
	l := &load{stop: stop, lastCommit: time.Now()}
	repeat := func(pause time.Duration, commits bool, call func() error) {
		l.working.Go(func() {
			for wait.Sleep(ctx, pause) == nil {
				began := time.Now()
				l.note(began, commits, call())
			}
		})
	}
	for client := range clients {
		// Each client has its own accounts, so that no call is long for having lost a conflict.
		repeat(20*time.Millisecond, true, func() error {
			cells := rand.Perm(len(keys))
			return a.transfer(tb.Context(), fmt.Sprint(keys[cells[0]], "/", client), fmt.Sprint(keys[cells[1]], "/", client))
		})
	}
	repeat(100*time.Millisecond, false, func() error {
		data, err := a.readAll(tb.Context())
		if err != nil {
			return err
		}
		return checkTotal(data)
	})
	return l
}

func (l *load) note(began time.Time, commits bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen.add(delays{call: time.Since(began), calls: 1})
	if err != nil {
		l.failures = append(l.failures, err)
	} else if commits {
		l.seen.add(delays{gap: time.Since(l.lastCommit)})
		l.lastCommit = time.Now()
	}
}

// take returns the delays since it was last called.
func (l *load) take() delays {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.seen
	l.seen = delays{}
	return seen
}

// finish requires that no call has failed, and returns the last delays.
func (l *load) finish(tb testing.TB) delays {
	l.stop()
	l.working.Wait()
	require.Empty(tb, l.failures)
	return l.take()
}

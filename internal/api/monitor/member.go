package monitor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
)

const (
	// healthTimeout outlasts the check of the writers, which ends after twice the usual max offset.
	healthTimeout = 2 * time.Second
	// leaderInterval is how often the first cell's candidate is looked at.
	leaderInterval = time.Second
)

// Watch adds the metrics of a member, and returns the work that keeps them up until its context ends.
func (m *Monitor) Watch(member *cluster.Member) (run func(context.Context)) {
	m.gauge("picket_ready", "Whether this node serves clients.", func() float64 { return oneIf(member.Ready() == nil) })
	m.gauge("picket_nodes", "The nodes whose leases lasted when this one last looked.", func() float64 { return float64(len(member.LastSeen().Servers())) })
	m.gauge("picket_cells", "The database's cells.", func() float64 { return float64(len(member.Cells())) })
	m.gauge("etcd_server_has_leader", "Whether this node is ready, and every cell has a writer that answers it.", func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), healthTimeout)
		defer cancel()
		return oneIf(member.Healthy(ctx) == nil)
	})
	m.gauge("etcd_server_is_leader", "Whether this node is the first cell's candidate.", func() float64 { return oneIf(leaderOf(member) == member.Name) })
	m.gauge("picket_oldest_stage_seconds", "How long the oldest stage in this node's cells has waited for its outcome.", func() (oldest float64) {
		for _, writer := range member.Served() {
			for _, stage := range writer.Stages() {
				oldest = max(oldest, member.Clock().Physical().Sub(stage.At).Seconds())
			}
		}
		return oldest
	})
	size := func() (bytes float64) {
		for _, writer := range member.Served() {
			bytes += float64(writer.Size())
		}
		return bytes
	}
	m.gauge("etcd_mvcc_db_total_size_in_bytes", "The size of the cells that this node writes.", size)
	m.gauge("etcd_mvcc_db_total_size_in_use_in_bytes", "The same, since space comes back by itself.", size)

	commits := &member.Metrics.Commits
	m.counter("etcd_server_proposals_committed_total", "Commits that this node has coordinated.", &commits.Committed)
	m.counter("etcd_server_proposals_applied_total", "The same.", &commits.Committed)
	m.counter("etcd_server_proposals_failed_total", "Commits of which this node has not learned the outcome.", &commits.Unknown)
	m.gauge("etcd_server_proposals_pending", "Commits that this node is coordinating.", func() float64 { return float64(commits.Pending.Load()) })

	var leaders atomic.Int64
	m.counter("etcd_server_leader_changes_seen_total", "The candidates for the first cell that this node has seen, one after another.", &leaders)
	keys := newKeyCounter(member)
	m.registry.MustRegister(keys)
	return func(ctx context.Context) {
		var group sync.WaitGroup
		group.Go(func() { countLeaders(ctx, member, &leaders) })
		keys.run(ctx)
		group.Wait()
	}
}

// leaderOf returns "" while the member is out of the cluster.
func leaderOf(member *cluster.Member) string {
	members, _ := member.Membership() // there are none then
	return members.Candidate(member.Cells()[0].ID).Name
}

func countLeaders(ctx context.Context, member *cluster.Member, count *atomic.Int64) {
	for last := ""; wait.Sleep(ctx, leaderInterval) == nil; {
		if leader := leaderOf(member); leader != "" && leader != last {
			last = leader
			count.Add(1)
		}
	}
}

package etcdapi

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/metadata"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
)

const (
	// leaderPatience is how long a node may be unable to see commits. It outlasts a fast failover, in which
	// a call to the old writer may take peer.Silence to fail, because Kubernetes lists all again when a watch ends.
	leaderPatience = peer.Silence + 2*time.Second
	// leaderInterval is how long a verdict stands.
	leaderInterval = time.Second
	probePause     = 100 * time.Millisecond
)

// requiresLeader reports whether a call was made with clientv3.WithRequireLeader.
func requiresLeader(ctx context.Context) bool {
	values := metadata.ValueFromIncomingContext(ctx, rpctypes.MetadataRequireLeaderKey)
	return len(values) > 0 && values[0] == rpctypes.MetadataHasLeader
}

// stopping tells a node that hands its work over from one that has lost touch. The first's clients only have to move.
func stopping(err error) bool { return errors.Is(err, host.ErrStopping) }

// leadership says whether the node has what etcd's watchers mean by a leader: whether it would see a commit.
// All watches come from one feed of all keys, so that takes the writer of every cell.
type leadership struct {
	member *cluster.Member
	// turn lets one caller probe for all, and guards what follows.
	turn    *semaphore.Weighted
	lost    bool
	checked time.Time
}

func newLeadership(member *cluster.Member) *leadership {
	return &leadership{member: member, turn: semaphore.NewWeighted(1)}
}

// check returns etcd's "no leader" if the node has been unable to see commits for leaderPatience. It may take that long.
func (l *leadership) check(ctx context.Context) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	if time.Since(l.checked) >= leaderInterval {
		failure := l.awaitSight(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if failure != nil && !l.lost {
			l.member.Logger.Warn("the node cannot see commits, so it ends the watches that require a leader", "error", failure)
		}
		l.lost = failure != nil
		l.checked = time.Now()
	}
	if l.lost {
		return rpctypes.ErrGRPCNoLeader
	}
	return nil
}

// awaitSight returns the last failure if no probe succeeds in time.
func (l *leadership) awaitSight(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	for {
		failure := l.probe(ctx)
		if failure == nil || stopping(failure) {
			return nil
		}
		if wait.Sleep(ctx, probePause) != nil {
			return failure
		}
	}
}

// probe reads an empty stretch of history from every cell, at the present, which takes all that the hub needs.
func (l *leadership) probe(ctx context.Context) error {
	ctx, done, err := l.member.BeginClient(ctx)
	if err != nil {
		return err
	}
	defer done()
	now, err := l.member.Snapshot(ctx, kv.Read{At: kv.Now})
	if err == nil {
		_, err = l.member.At(now.Revision()).History(ctx, allKeys, now.Revision())
	}
	return err
}

// whileLed returns a context that ends with etcd's "no leader" as its cause.
func (l *leadership) whileLed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		for wait.Sleep(ctx, leaderInterval) == nil {
			if err := l.check(ctx); err != nil {
				end(err)
			}
		}
	}()
	return ctx, func() { end(nil) }
}

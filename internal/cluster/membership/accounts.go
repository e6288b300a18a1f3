package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// tellPause is the longest between two tries at a node that has not answered.
const tellPause = time.Second

// Tenure implements gate.Cluster.
func (p *Presence) Tenure() (key string, sure bool) { return p.Witness.SureTenure() }

// TellOfAccounts implements gate.Cluster.
//
// It lists the leases afresh, after the change has committed. A node reads the accounts after it has written its lease. So
// each node is either listed, or reads the change: see TestTrapANodeThatHasOnlyJustStartedMissesARevocation.
func (p *Presence) TellOfAccounts(ctx context.Context) error {
	untold, err := placement.TenuresThatMayLast(ctx, p.Host.Bucket, time.Time{})
	if err != nil {
		return err
	}
	backoff := wait.Backoff{First: tellPause / 16, Longest: tellPause}
	for {
		untold = p.tellEach(ctx, untold)
		if len(untold) == 0 {
			return nil
		}
		var lasting []lease.Name
		now, err := p.Host.Bucket.Now(ctx)
		if err == nil {
			lasting, err = placement.TenuresThatMayLast(ctx, p.Host.Bucket, now)
		}
		if err := cmp.Or(err, backoff.Sleep(ctx)); err != nil {
			return fmt.Errorf("node %q has not answered, and its lease is not over: %w", untold[0].Node, err)
		}
		untold = slices.DeleteFunc(untold, func(name lease.Name) bool { return !slices.Contains(lasting, name) })
	}
}

// tellEach returns those that may still go by the old accounts.
func (p *Presence) tellEach(ctx context.Context, tenures []lease.Name) (untold []lease.Name) {
	told := make([]bool, len(tenures))
	var group sync.WaitGroup
	for i, name := range tenures {
		group.Go(func() { told[i] = p.tell(ctx, name) })
	}
	group.Wait()
	for i, name := range tenures {
		if !told[i] {
			untold = append(untold, name)
		}
	}
	return untold
}

func (p *Presence) tell(ctx context.Context, name lease.Name) (told bool) {
	key := name.Key()
	// A joined process admits only those who have the store.
	if key == p.Witness.Tenure() || placement.NodeOf(name).Joined() || p.Host.Holder.HasEnded(key) {
		return true
	}
	calling, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	request := &pb.Peer{Body: &pb.Peer_ForgetAccounts{ForgetAccounts: new(pb.Empty)}}
	reply, err := wire.Call(calling, p.Network, name.Address, peer.Urgent, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
	// Another process may have the address by now, while the one that was meant lives on behind it.
	if err == nil && reply.GetTenure() == key {
		return true
	}
	record, err := p.Host.Holder.Examine(ctx, key)
	return errors.Is(err, codec.ErrMissing) || err == nil && record.Value.State == lease.Ended
}

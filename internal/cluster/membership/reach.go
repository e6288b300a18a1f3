package membership

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// Once a commit has waited for stalledAfter, the node finds out whether it alone cannot reach the bucket.
	stalledAfter = 2 * time.Second
	// pingTimeout leaves a peer time to answer within the peerTimeout.
	pingTimeout = 800 * time.Millisecond
)

var errCutOff = fmt.Errorf("%w: the bucket does not answer this node, and does answer others", lease.ErrLost)

// watchBucket gives up the tenure of a node that is cut off from the bucket, and its peers then depose it. It would
// otherwise keep its cells from taking writes until its lease had run out: see TestANodeThatAloneCannotReachTheBucketYields.
func (p *Presence) watchBucket(ctx context.Context, tenure *lease.Tenure) {
	for wait.Sleep(ctx, stalledAfter/2) == nil {
		if !p.stalled() {
			continue
		}
		cutOff := p.aloneCannotReachBucket(ctx)
		if cutOff && ctx.Err() == nil {
			tenure.Lose(errCutOff)
		}
	}
}

// aloneCannotReachBucket tries the bucket again after the peers have, since it may have come back for all.
func (p *Presence) aloneCannotReachBucket(ctx context.Context) bool {
	return p.PingBucket(ctx) != nil && p.aPeerReachesBucket(ctx) && p.PingBucket(ctx) != nil
}

func (p *Presence) stalled() bool {
	for _, writer := range p.Host.Served() {
		if writer.Stalled() > stalledAfter {
			return true
		}
	}
	return false
}

// PingBucket returns nil if the bucket answers a request at once.
func (p *Presence) PingBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(bucket.Urgent(ctx), pingTimeout)
	defer cancel()
	return p.Host.CheckHere(ctx)
}

func (p *Presence) aPeerReachesBucket(ctx context.Context) bool {
	var reaches atomic.Bool
	p.Roster.EachPeer(ctx, func(ctx context.Context, address string) {
		request := &pb.Peer{Body: &pb.Peer_PingBucket{PingBucket: new(pb.Empty)}}
		reply, err := wire.Call(ctx, p.Network, address, peer.Beat, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
		if err == nil && wire.Err(reply) == nil {
			reaches.Store(true)
		}
	})
	return reaches.Load()
}

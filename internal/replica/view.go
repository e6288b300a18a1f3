package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// appendBytes ends an append. A larger batch has one to itself.
	appendBytes   = 4 << 20
	appendTimeout = 2 * MaxLag
)

// A view is what a primary keeps of a wal.View while it forms it or acts under it.
type view struct {
	wal.View
	primary  *Primary
	trackers []*tracker
	// sound ends when a member fails. The others go on granting until the view is dropped.
	sound context.Context
	fail  context.CancelCauseFunc
	drop  context.CancelFunc

	// granted is what a write quorum has granted.
	granted atomic.Pointer[authority.Window]
	renewed wait.Signal
}

// A tracker follows one member of a view for the primary: what it has granted, and how much of the log it has synced.
type tracker struct {
	wal.Member
	view        *view
	more, hurry wait.Signal

	// Under the primary's mu:
	granted authority.Window
	synced  hlc.Timestamp
}

// startView asks the members for grants.
func (p *Primary) startView(described wal.View) *view {
	v := &view{View: described, primary: p, renewed: wait.NewSignal()}
	v.granted.Store(new(authority.Window))
	life, drop := context.WithCancel(p.life)
	v.sound, v.fail = context.WithCancelCause(life)
	v.drop = drop
	for _, m := range v.Members {
		v.trackers = append(v.trackers, &tracker{Member: m, view: v, more: wait.NewSignal()})
	}
	for _, tr := range v.trackers {
		p.node.attach(life, tr)
	}
	return v
}

// quorum returns the highest value that a write quorum of the trackers has reached. The caller holds the primary's mu.
func quorum[T cmp.Ordered](v *view, value func(*tracker) T) T {
	values := make([]T, 0, MaxReplicas)
	for _, tr := range v.trackers {
		values = append(values, value(tr))
	}
	slices.Sort(values)
	return values[len(values)-v.WriteQuorum]
}

// awaitGrants returns once every member has given one, or one has failed.
func (v *view) awaitGrants(ctx context.Context) error {
	for {
		v.primary.mu.Lock()
		waiting := slices.ContainsFunc(v.trackers, func(tr *tracker) bool { return tr.granted.Ceiling == 0 })
		v.primary.mu.Unlock()
		if !waiting {
			return nil
		}
		select {
		case <-v.renewed:
		case <-v.sound.Done():
			return context.Cause(v.sound)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (tr *tracker) fail(cause error) { tr.view.fail(fmt.Errorf("node %q: %w", tr.Node, cause)) }

func (tr *tracker) order(kind pb.Order_Kind) *pb.Order {
	order := newOrder(kind, tr.view.primary.Cell, tr.view.ID, tr.Disk)
	order.Stored = int64(tr.view.primary.stored)
	return order
}

func (tr *tracker) beat(ceiling hlc.Timestamp) *pb.Order {
	tr.view.primary.mu.Lock()
	defer tr.view.primary.mu.Unlock()
	order := tr.order(pb.Order_BEAT)
	order.Ceiling = int64(ceiling)
	return order
}

func (tr *tracker) renew(granted authority.Window) {
	v, p := tr.view, tr.view.primary
	p.mu.Lock()
	tr.granted = granted
	v.granted.Store(&authority.Window{
		Until:   quorum(v, func(tr *tracker) time.Duration { return tr.granted.Until }),
		Ceiling: quorum(v, func(tr *tracker) hlc.Timestamp { return tr.granted.Ceiling }),
	})
	p.mu.Unlock()
	v.renewed.Raise()
	p.resume()
}

// feed sends a member what it and the bucket both lack, with one call in flight, until the view is no longer sound.
func (tr *tracker) feed() {
	for tr.view.sound.Err() == nil {
		if order := tr.nextAppend(); order == nil {
			_ = wait.For(tr.view.sound, tr.more) // the loop looks at the context
		} else if err := tr.append(order); err != nil {
			tr.fail(err)
		}
	}
}

func (tr *tracker) nextAppend() *pb.Order {
	p := tr.view.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	lacking, n := p.tail.above(tr.synced), 0
	for size := 0; n < len(lacking) && (n == 0 || size+len(lacking[n].Records) <= appendBytes); n++ {
		size += len(lacking[n].Records)
	}
	if n == 0 {
		return nil
	}
	order := tr.order(pb.Order_APPEND)
	order.Batches = lacking[:n].messages()
	return order
}

func (tr *tracker) append(order *pb.Order) error {
	p := tr.view.primary
	ctx, cancel := context.WithTimeout(tr.view.sound, appendTimeout)
	defer cancel()
	reply, err := p.node.call(ctx, tr.Address, order)
	if err == nil {
		err = refusal(reply.GetAnswers()[0])
	}
	if err != nil {
		return err
	}
	p.mu.Lock()
	batches := order.GetBatches()
	synced := hlc.Timestamp(batches[len(batches)-1].GetLast())
	if invariant.Enabled {
		invariant.Check(synced > tr.synced, "node %q has synced up to %d, after %d", tr.Node, synced, tr.synced)
	}
	tr.synced = synced
	p.mu.Unlock()
	p.OnSynced()
	return nil
}

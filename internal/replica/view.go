package replica

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// appendBytes ends an append. A larger batch has one to itself.
	appendBytes   = 4 << 20
	appendTimeout = 10 * time.Second
)

// A view is what a primary keeps of a wal.View while it forms it or acts under it.
type view struct {
	wal.View
	primary  *Primary
	trackers []*tracker
	// sound ends when a member fails. All are fed for as long as life lasts, which is until the view is dropped.
	life, sound context.Context
	fail        context.CancelCauseFunc
	drop        context.CancelFunc
}

// A tracker follows one member of a view for the primary: how much of the log it has synced.
type tracker struct {
	wal.Member
	view *view
	more wait.Signal

	// Under the primary's mu:
	synced hlc.Timestamp
	told   hlc.Timestamp // how far it has been told that the bucket has the log
}

// startView has the links watch the members.
func (p *Primary) startView(described wal.View) *view {
	v := &view{View: described, primary: p}
	v.life, v.drop = context.WithCancel(p.life)
	v.sound, v.fail = context.WithCancelCause(v.life)
	for _, m := range v.Members {
		v.trackers = append(v.trackers, &tracker{Member: m, view: v, more: wait.NewSignal()})
	}
	for _, tr := range v.trackers {
		p.node.attach(v.life, tr)
	}
	return v
}

// callRoll fails the view unless each member answers now. A link may not yet know that its node has died, and under
// a view of dead members nothing commits and no successor can take over: see TestNoViewIsFormedOfBackupsThatHaveJustDied.
func (v *view) callRoll(serving context.Context) {
	ctx, cancel := context.WithTimeout(v.sound, checkTimeout)
	defer cancel()
	defer context.AfterFunc(serving, cancel)()
	for _, tr := range v.trackers {
		reply, err := v.primary.node.call(ctx, tr.Address)
		if err == nil && reply.GetDisk() != tr.Disk {
			err = errOtherDisk
		}
		if err != nil {
			tr.fail(err)
			return
		}
	}
}

// synced returns how far a write quorum has the log. The caller holds the primary's mu.
func (v *view) synced() hlc.Timestamp {
	all := make([]hlc.Timestamp, 0, MaxReplicas)
	for _, tr := range v.trackers {
		all = append(all, tr.synced)
	}
	slices.Sort(all)
	return all[len(all)-v.WriteQuorum]
}

func (tr *tracker) fail(cause error) { tr.view.fail(fmt.Errorf("node %q: %w", tr.Node, cause)) }

// order is called with the primary's mu held.
func (tr *tracker) order(batches tail) *pb.Order {
	tr.told = tr.view.primary.stored
	order := newOrder(pb.Order_APPEND, tr.view.primary.Cell, tr.view.ID, tr.Disk)
	order.Stored = int64(tr.told)
	order.Batches = batches.messages()
	return order
}

// nextTrim returns nil unless the member may keep batches that the bucket has.
func (tr *tracker) nextTrim() *pb.Order {
	p := tr.view.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	if tr.told >= min(tr.synced, p.stored) {
		return nil
	}
	return tr.order(nil)
}

// feed sends a member what it and the bucket both lack, with one call in flight. It goes on after
// a failure, since the view cannot be left while the bucket is away, and the member may come back.
func (tr *tracker) feed() {
	for life := tr.view.life; life.Err() == nil; {
		order := tr.nextAppend()
		if order == nil {
			_ = wait.For(life, tr.more) // the loop looks at the context
			continue
		}
		if err := tr.append(order); err != nil {
			tr.fail(err)
			_ = wait.Sleep(life, checkInterval)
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
	return tr.order(lacking[:n])
}

func (tr *tracker) append(order *pb.Order) error {
	p := tr.view.primary
	ctx, cancel := context.WithTimeout(tr.view.life, appendTimeout)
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

package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// sealTimeout is for a seal and the tail that comes back with it.
const sealTimeout = 20 * time.Second

// ErrTailMissing reports that too few replicas are in reach to be sure of a cell's last commits.
var ErrTailMissing = errors.New("its last commits may be only on replicas")

// poll gives an order to each member of a view, wherever its disk is now. It returns the answers by disk, once all
// have come or failed, or there are enough, and why each address gave none. A nil Node reaches no one.
func (n *Node) poll(ctx context.Context, kind pb.Order_Kind, cell uint64, view wal.View, enough func(map[string]*pb.Answer) bool,
) (answers map[string]*pb.Answer, failures map[string]error) {
	answers, failures = map[string]*pb.Answer{}, map[string]error{}
	if n == nil {
		return answers, failures
	}
	n.mu.Lock()
	addresses := slices.Clone(n.peers)
	n.mu.Unlock()
	var orders []*pb.Order
	for _, m := range view.Members {
		orders, addresses = append(orders, newOrder(kind, cell, view.ID, m.Disk)), append(addresses, m.Address)
	}
	addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))

	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		address string
		reply   *pb.Replicated
		err     error
	}
	results := make(chan result, len(addresses))
	for _, address := range addresses {
		group.Go(func() {
			reply, err := n.call(ctx, address, orders...)
			results <- result{address, reply, err}
		})
	}
	for i := 0; i < len(addresses) && !enough(answers); i++ {
		r := <-results
		if r.err != nil {
			failures[r.address] = r.err
			continue
		}
		for j, answer := range r.reply.GetAnswers() {
			if m, err := view.Members[j], refusal(answer); err == nil {
				answers[m.Disk] = answer
			} else if m.Address == r.address {
				failures[r.address] = err
			}
		}
	}
	return answers, failures
}

// Recover seals a view, so that nothing more is acknowledged under it, and returns the longest tail.
// Of a write quorum, at least one member is among those that it has sealed.
func (n *Node) Recover(ctx context.Context, cell uint64, view wal.View) ([]Batch, error) {
	sealing, cancel := context.WithTimeout(ctx, sealTimeout)
	defer cancel()
	enough := func(answers map[string]*pb.Answer) bool { return len(answers) >= view.RecoveryQuorum() }
	answers, failures := n.poll(sealing, pb.Order_SURRENDER, cell, view, enough)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case enough(answers):
	case !view.LossAccepted:
		return nil, fmt.Errorf("%w: %d of the %d are needed, and %d answered: run picket serve with the disks of %s, "+
			"or if those are lost for good, see picket accept-loss --help",
			ErrTailMissing, view.RecoveryQuorum(), len(view.Members), len(answers), absent(view, answers, failures))
	case n != nil:
		n.Logger.Warn("replicas are given up", "cell", cell, "absent", absent(view, answers, failures))
	}
	var longest tail
	for _, answer := range answers {
		if batches := toTail(answer.GetBatches()); batches.last() > longest.last() {
			longest = batches
		}
	}
	return longest, nil
}

// absent names the members that gave no answer, each with the reason if there is one.
func absent(view wal.View, answers map[string]*pb.Answer, failures map[string]error) string {
	var names []string
	for _, m := range view.Members {
		if answers[m.Disk] != nil {
			continue
		} else if err := failures[m.Address]; err != nil {
			m.Node += fmt.Sprintf(" (%v)", err)
		}
		names = append(names, m.Node)
	}
	return strings.Join(names, ", ")
}

// Depose ends the service of a primary that the node Suspects, and returns the proof for its lease.
func (n *Node) Depose(ctx context.Context, cell uint64, log wal.Log) (lease.Deposed, error) {
	suspected, ok := n.suspect(cell)
	if !ok {
		return lease.Deposed{}, errors.New("it has been heard from")
	}
	m, err := log.Manifest(ctx)
	switch {
	case err != nil:
	case m.View == nil || m.View.ID != suspected.view:
		n.dismiss(cell, suspected)
		err = wal.ErrViewOver
	case !n.canvass(ctx, cell, *m.View):
		err = errors.New("a replica has heard from it, or too few have answered")
	default:
		// Sealing first would not do: the primary could leave the view, and serve on its long lease.
		err = log.CloseView(ctx, m.View.ID)
	}
	if err != nil {
		return lease.Deposed{}, err
	}
	return n.endGrants(ctx, cell, *m.View)
}

// canvass keeps a backup that is itself cut off from disturbing the cell. Safety does not rest on it.
func (n *Node) canvass(ctx context.Context, cell uint64, view wal.View) bool {
	ctx, cancel := context.WithTimeout(ctx, vouchTime)
	defer cancel()
	heard := func(answers map[string]*pb.Answer) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(answers)), (*pb.Answer).GetHeard)
	}
	answers, _ := n.poll(ctx, pb.Order_CANVASS, cell, view, heard)
	return len(answers) >= view.RecoveryQuorum() && !heard(answers)
}

// endGrants seals a recovery quorum of members that know what they have granted, and waits that out.
func (n *Node) endGrants(ctx context.Context, cell uint64, view wal.View) (lease.Deposed, error) {
	sealing, cancel := context.WithTimeout(ctx, sealTimeout)
	defer cancel()
	enough := func(answers map[string]*pb.Answer) bool {
		maps.DeleteFunc(answers, func(_ string, a *pb.Answer) bool { return a.GetCeiling() == 0 })
		return len(answers) >= view.RecoveryQuorum()
	}
	answers, _ := n.poll(sealing, pb.Order_SEAL, cell, view, enough)
	if !enough(answers) {
		return lease.Deposed{}, errors.New("too few replicas know what they have granted it")
	}
	deposed, left := lease.Deposed{Generation: view.Generation, Ceiling: view.Floor}, time.Duration(0)
	for _, answer := range answers {
		deposed.Ceiling = max(deposed.Ceiling, hlc.Timestamp(answer.GetCeiling()))
		left = max(left, time.Duration(answer.GetGrantedNanoseconds()))
	}
	return deposed, wait.Sleep(ctx, min(left, grantTime))
}

package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// sealTimeout is for a seal and the tail that comes back with it.
const sealTimeout = 20 * time.Second

// ErrTailMissing reports that too few replicas are in reach to be sure of a cell's last commits.
var ErrTailMissing = errors.New("its last commits may be only on replicas")

// seal has each member of a view surrender, wherever its disk is now. It returns the answers by disk, once all
// have come or failed, or there is a recovery quorum, and why each address gave none. A nil Node reaches no one.
func (n *Node) seal(ctx context.Context, cell uint64, view wal.View) (answers map[string]*pb.Answer, failures map[string]error) {
	answers, failures = map[string]*pb.Answer{}, map[string]error{}
	if n == nil {
		return answers, failures
	}
	n.mu.Lock()
	addresses := slices.Clone(n.peers)
	n.mu.Unlock()
	var orders []*pb.Order
	for _, m := range view.Members {
		orders, addresses = append(orders, newOrder(pb.Order_SURRENDER, cell, view.ID, m.Disk)), append(addresses, m.Address)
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
	for i := 0; i < len(addresses) && len(answers) < view.RecoveryQuorum(); i++ {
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
	answers, failures := n.seal(sealing, cell, view)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case len(answers) >= view.RecoveryQuorum():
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

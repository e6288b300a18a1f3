package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
)

const (
	leasedMark = "~lease"
	leaseTTL   = 3
)

// A tenancy is a lease with a key in the first cell and the last.
type tenancy struct {
	keys []string
	// safeUntil is the least that the lease has been promised, by the true clock.
	safeUntil time.Time
}

// startTenant keeps taking leases, renewing them at whichever node, and letting them run out.
func (s *simulation) startTenant(ctx context.Context, group *sync.WaitGroup) {
	d := s.dice.fork()
	ask := func(fn func(context.Context, *etcdapi.API) error) bool {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return s.Machines[d.below(len(s.Machines))].Etcd(ctx, fn) == nil
	}
	promised := func() time.Time { return time.Now().Add(rig.Skew + leaseTTL*time.Second) }
	group.Go(func() {
		for id := int64(1); wait.Sleep(ctx, 200*time.Millisecond) == nil; id++ {
			t := &tenancy{keys: []string{fmt.Sprint("a", leasedMark, id), fmt.Sprint("d", leasedMark, id)}, safeUntil: promised()}
			s.tenancies = append(s.tenancies, t)
			alive := ask(func(ctx context.Context, api *etcdapi.API) error {
				_, err := api.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: leaseTTL})
				if err == nil {
					_, err = api.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{putOp(t.keys[0], "", id), putOp(t.keys[1], "", id)}})
				}
				return err
			})
			for renewals := d.below(8); alive && renewals > 0 && wait.Sleep(ctx, d.between(0, 3500*time.Millisecond)) == nil; renewals-- {
				var response *pb.LeaseKeepAliveResponse
				until := promised()
				if ask(func(ctx context.Context, api *etcdapi.API) (err error) {
					response, err = api.KeepAlive(ctx, id)
					return err
				}) {
					alive = response.GetTTL() > 0
					if alive {
						t.safeUntil = until
					}
				}
			}
		}
	})
}

func leased(c picket.Commit) bool { return strings.Contains(string(c.Changes[0].Key), leasedMark) }

func hasLeasedKeys(data rig.Data) bool {
	return slices.ContainsFunc(sortedKeys(data), func(key string) bool { return strings.Contains(key, leasedMark) })
}

// checkLeases requires each lease's keys to have gone together, and no sooner than promised.
func (s *simulation) checkLeases(t *truth) error {
	ended := map[string]time.Time{}
	for _, commit := range t.commits {
		if leased(commit) && len(commit.Changes) != 2 {
			return fmt.Errorf("P3: revision %d changed only some of a lease's keys", commit.Revision)
		} else if leased(commit) && commit.Changes[0].Deleted {
			ended[string(commit.Changes[0].Key)] = hlc.Timestamp(commit.Revision).Time()
		}
	}
	for _, tenancy := range s.tenancies {
		if at, ok := ended[tenancy.keys[0]]; ok && !s.BadClocks && tenancy.safeUntil.Sub(at) > node.DefaultMaxOffset {
			return fmt.Errorf("a lease ended %s early: %v", tenancy.safeUntil.Sub(at), tenancy.keys)
		}
	}
	return nil
}

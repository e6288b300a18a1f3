package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

// Etcd runs fn on the machine's etcd API, as one request.
func (m *Machine) Etcd(ctx context.Context, fn func(context.Context, *etcdapi.API) error) error {
	return m.within(ctx, func(ctx context.Context, p *process) error { return fn(ctx, p.etcd) })
}

// viaEtcd reads in one Txn, and writes in another that compares what it read.
func viaEtcd(m *Machine) runner {
	return func(ctx context.Context, p plan, attempt func(int64) *operation) (revision int64, err error) {
		err = m.Etcd(ctx, func(ctx context.Context, api *etcdapi.API) error {
			keys, reading, writing := slices.Concat(p.reads, p.appends), new(pb.TxnRequest), new(pb.TxnRequest)
			for _, key := range keys {
				reading.Success = append(reading.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: []byte(key)}}})
			}
			read, err := api.Txn(ctx, reading)
			if err != nil {
				return err
			}
			o := attempt(read.GetHeader().GetRevision())
			o.viaEtcd, revision = true, o.snapshot
			_ = o.perform(p, func(key string) (value string, _ error) { // it never fails
				unchanged := &pb.Compare_ModRevision{}
				for _, kv := range read.GetResponses()[slices.Index(keys, key)].GetResponseRange().GetKvs() {
					value, unchanged.ModRevision = string(kv.GetValue()), kv.GetModRevision()
				}
				writing.Compare = append(writing.Compare, &pb.Compare{Key: []byte(key), Target: pb.Compare_MOD, TargetUnion: unchanged})
				return value, nil
			})
			if !p.writes() {
				return nil
			}
			for key, value := range o.writes {
				writing.Success = append(writing.Success, putOp(key, value, 0))
			}
			written, err := api.Txn(ctx, writing)
			if revision = written.GetHeader().GetRevision(); err == nil && !written.GetSucceeded() || err != nil && !errors.Is(err, picket.ErrUnknown) {
				return errors.Join(picket.ErrRolledBack, err)
			}
			return err
		})
		return revision, err
	}
}

func putOp(key, value string, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: []byte(value), Lease: lease}}}
}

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

// rent keeps taking leases, renewing them at whichever node, and letting them run out.
func (s *simulation) rent(ctx context.Context, group *sync.WaitGroup) {
	d := newDice(s.seed, 2)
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
					if alive = response.GetTTL() > 0; alive {
						t.safeUntil = until
					}
				}
			}
		}
	})
}

// checkLeases requires each lease's keys to have gone together, and no sooner than promised. It takes their commits out of the truth.
func (s *simulation) checkLeases(t *truth, watches []*watch) error {
	leased := func(c picket.Commit) bool { return strings.Contains(string(c.Changes[0].Key), leasedMark) }
	ended := map[string]time.Time{}
	for _, commit := range t.commits {
		if leased(commit) && len(commit.Changes) != 2 {
			return fmt.Errorf("P3: revision %d changed only some of a lease's keys", commit.Revision)
		} else if leased(commit) && commit.Changes[0].Deleted {
			ended[string(commit.Changes[0].Key)] = hlc.Timestamp(commit.Revision).Time()
		}
	}
	for _, tenancy := range s.tenancies {
		if at, ok := ended[tenancy.keys[0]]; ok && !s.badClocks && tenancy.safeUntil.Sub(at) > node.DefaultMaxOffset {
			return fmt.Errorf("a lease ended %s early: %v", tenancy.safeUntil.Sub(at), tenancy.keys)
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(t.final)), func(key string) bool { return strings.Contains(key, leasedMark) }) {
		return errors.New("a lease has not ended")
	}
	if err := t.checkWatches(watches); err != nil {
		return err
	}
	t.commits = slices.DeleteFunc(t.commits, leased)
	return nil
}

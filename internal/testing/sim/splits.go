package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/tools/inspect"
)

// splitSteps is more than the requests of a split, up to its children's first slots.
const splitSteps = 32

// startSplits splits cells until ctx ends. In half of the splits, the node that makes one of its requests is struck there.
func (s *simulation) startSplits(ctx context.Context, group *sync.WaitGroup) {
	d, keys := s.dice.fork(), tracked
	group.Go(func() {
		for began := time.Now(); wait.Sleep(ctx, d.between(time.Second, 10*time.Second)) == nil && time.Since(began) < s.FaultTime; {
			border, m := keys[d.below(len(keys))], s.Machines[d.below(len(s.Machines))]
			s.history.note("%s is asked to split at %s", m.Name, border)
			if d.percent(50) {
				s.strikeSplit(int64(d.below(splitSteps)), d.percent(40))
			}
			asking, cancel := context.WithTimeout(ctx, 5*time.Second)
			err := m.within(asking, func(ctx context.Context, p *process) error { return p.member.Load().Split(ctx, []byte(border)) })
			cancel()
			s.observer.Store(nil)
			s.history.note("the split at %s ends with: %v", border, err)
		}
	})
}

// strikeSplit counts the requests that a split may make, from the one that reserves its children's IDs.
func (s *simulation) strikeSplit(step int64, pause bool) {
	var count atomic.Int64
	s.observer.Store(new(func(m *Machine, r fault.Request) {
		routine := strings.HasPrefix(r.Key, lease.TenurePrefix) || strings.HasPrefix(r.Key, catalog.ResiduePrefix) || strings.Contains(r.Key, "/log/") && r.Kind == bucket.KindPut
		if starts := r.Kind == bucket.KindPut && r.Key == "format"; (starts || count.Load() > 0 && !routine) && count.Add(1) == step+1 {
			s.strike(pause, m)
		}
	}))
}

// startCollector runs one beside the nodes' own. It stalls and fails at any step, and its deletes may land much later.
func (s *simulation) startCollector(ctx context.Context, group *sync.WaitGroup) {
	p, d := s.World.Process("collector"), s.dice.fork()
	p.SetPlan(func(fault.Request) fault.Fault {
		switch {
		case d.percent(1):
			return fault.Fault{Delay: d.between(0, 8*time.Second)}
		case d.percent(5):
			return fault.Fault{Fate: fault.NeverSend + fault.Fate(d.below(3))}
		}
		return fault.Fault{Delay: d.between(0, 10*time.Millisecond)}
	})
	group.Go(func() {
		for wait.Sleep(ctx, d.between(0, 2*time.Second)) == nil {
			collecting, crash := context.WithTimeout(ctx, d.between(0, 10*time.Second))
			_, _ = garbage.Collect(collecting, bucket.NewClient(p.Injector)) // it is meant to be cut short
			crash()
			if d.percent(20) {
				_ = p.Land(s.ctx) // a bucket in memory does not fail
			}
		}
	})
}

// checkObjects collects, and then requires all that the database needs.
func (s *simulation) checkObjects() error {
	if _, err := garbage.Collect(s.ctx, s.World.Client); err != nil {
		return fmt.Errorf("P2: collection fails: %w", err)
	}
	joinersOwn := func(key string) bool { return strings.Contains(key, "joiner") }
	if left := s.World.Keys(catalog.CoordinatorPrefix); slices.ContainsFunc(left, joinersOwn) {
		return fmt.Errorf("joined processes have left objects for good: %v", left)
	}
	report, err := inspect.Check(s.ctx, s.World.Process("checker").Config, func(int64) {})
	if err = errors.Join(err, errors.Join(report.Damage...)); err != nil {
		return fmt.Errorf("P2: the store fails its check: %w", err)
	}
	return nil
}

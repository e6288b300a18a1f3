package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
)

// healTime is how long each step of the recovery may take, once the faults have stopped.
const healTime = 40 * time.Second

// awaitCommit requires a commit in all of the first cells, by the nodes or by an application. They try side by side, since
// one that has no cells takes its whole timeout to fail, and would leave the other too few tries to get past a conflict.
func (s *simulation) awaitCommit() (revision int64, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, healTime)
	defer cancel()
	var workers []worker
	if s.Nodes > 0 {
		workers = append(workers, s.newClient("healer"))
	}
	for _, app := range s.apps {
		workers = append(workers, s.newAppWorker(app.Name+"-healer", app))
	}
	var group sync.WaitGroup
	answers := make([]answer, len(workers))
	for i, w := range workers {
		group.Go(func() {
			defer cancel()
			for answers[i].err = context.DeadlineExceeded; answers[i].err != nil && wait.Sleep(ctx, 100*time.Millisecond) == nil; {
				answers[i].revision, answers[i].err = w.do(ctx, plan{appends: lists[:len(registers)]})
			}
		})
	}
	group.Wait()
	for _, a := range answers {
		if a.err == nil {
			return a.revision, nil
		}
		err = errors.Join(err, a.err)
	}
	return 0, fmt.Errorf("commits did not resume within %s of the last fault: %w", healTime, err)
}

// eventually waits for up to healTime for a condition to hold.
func eventually(condition func() error) error {
	err := condition()
	for began := time.Now(); err != nil && time.Since(began) < healTime; err = condition() {
		time.Sleep(500 * time.Millisecond)
	}
	return err
}

// settle requires the cluster to come to rest, and then each watch to get as far as one more commit.
func (s *simulation) settle() error {
	if s.Nodes > 0 {
		stopForGood(s.apps)
		if err := eventually(s.atRest); err != nil {
			return err
		}
	}
	if s.Shopper {
		if err := eventually(s.shopAtRest); err != nil {
			return err
		}
	}
	last, err := s.awaitCommit()
	if err != nil {
		return err
	}
	return eventually(func() error {
		if i := slices.IndexFunc(s.watches, func(w *watch) bool { return w.position.Load() < last }); i >= 0 {
			return fmt.Errorf("a watch of %q is stuck at revision %d, before %d", s.watches[i].keys, s.watches[i].position.Load(), last)
		}
		return nil
	})
}

// atRest requires every node to be healthy, each cell to have one writer, and each of etcd's leases to have ended.
func (s *simulation) atRest() error {
	held := 0
	for _, m := range s.Machines {
		err := m.within(s.ctx, func(ctx context.Context, p *process) error {
			cells, err := s.restingCells(ctx, p)
			held += cells
			return err
		})
		if err != nil {
			return fmt.Errorf("%s has not come to rest: %w", m.Name, err)
		}
	}
	layout, err := catalog.ReadLayout(s.ctx, s.World.Client)
	if err != nil {
		return err
	}
	s.cells = len(layout.Cells)
	if held != s.cells {
		return fmt.Errorf("P1: %d writers serve %d cells", held, s.cells)
	}
	if !s.Tenant {
		return nil
	}
	return s.dialled("tenant")(s.ctx, func(ctx context.Context, db *picket.DB) error {
		data, err := rig.Read(ctx, db)
		if hasLeasedKeys(data) {
			return errors.New("a lease has not ended")
		}
		return err
	})
}

// restingCells counts the cells that a node serves. Each must have its replicas, and nothing in doubt.
func (s *simulation) restingCells(ctx context.Context, p *process) (held int, err error) {
	member := p.member.Load()
	if err := member.Healthy(ctx); err != nil {
		return 0, err
	}
	for _, local := range member.LocalCells() {
		writer, _ := local.Serving() // another node may have it
		if writer == nil {
			continue
		}
		held++
		if view := writer.Replication().View; s.replicated() && (view == nil || len(view.Members) < s.mix.Quorum.Replicas) {
			return 0, fmt.Errorf("cell %d has not got all its replicas back", local.Info.ID)
		}
		if unfinished, err := writer.Unfinished(ctx, hlc.Max); err != nil {
			return 0, fmt.Errorf("ask cell %d what is in doubt: %w", local.Info.ID, err)
		} else if len(unfinished) > 0 {
			return 0, fmt.Errorf("P3: cell %d still has in doubt: %v", local.Info.ID, unfinished)
		}
	}
	return held, nil
}

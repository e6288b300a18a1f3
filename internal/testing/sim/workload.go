package sim

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
)

const operationTimeout = 20 * time.Second

// A worker is one client, whose operations go into the history.
type worker struct {
	simulation *simulation
	name       string
	run        runner
}

func (s *simulation) newClient(name string) worker {
	return worker{s, name, viaAPI(s.dialled(name))}
}

func (s *simulation) newAppWorker(name string, app *Machine) worker {
	return worker{s, name, viaAPI(embedded(app))}
}

func (w worker) do(ctx context.Context, p plan) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	var last *operation
	h := w.simulation.history
	start := h.now()
	p.receipt = w.simulation.Retention != 0 || w.simulation.Splitting.Size > 0
	revision, err = w.run(ctx, p, func(snapshot int64) *operation {
		if last != nil {
			h.finish(last, 0, picket.ErrRolledBack)
		}
		last = h.begin(w.name, start, snapshot)
		return last
	})
	if last != nil {
		h.finish(last, revision, err)
	}
	return revision, err
}

// startWork has three workers use each machine, each in another way if it is a node.
func (s *simulation) startWork(ctx context.Context, group *sync.WaitGroup) {
	var workers []worker
	for i, m := range s.Machines {
		workers = append(workers, s.newClient(fmt.Sprint("client", i+1)), worker{s, m.Name, resident(m)}, worker{s, m.Name + "-etcd", viaEtcd(m)})
	}
	for _, app := range s.apps {
		for i := range 3 {
			workers = append(workers, s.newAppWorker(fmt.Sprint(app.Name, "-", i+1), app))
		}
	}
	// More machines do not make more work.
	rest := s.Rest * time.Duration(len(workers)) / 6
	for _, w := range workers {
		p := planner{s.dice.fork(), s}
		group.Go(func() {
			for wait.Sleep(ctx, p.between(0, rest)>>p.below(4)) == nil {
				_, _ = w.do(s.ctx, p.draw()) // the history has it
			}
		})
	}
}

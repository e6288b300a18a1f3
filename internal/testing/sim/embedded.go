package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

// An app is an embedded writer on the store that the nodes serve. Either it or they must end up with every cell.
type app struct {
	db atomic.Pointer[picket.DB] // nil until it has opened
	// stop returns once it has closed.
	stop func()
}

// startApp gives it time to take the cells first, if it is early. At some point the PUTs to one of its logs fail for a while.
func (s *simulation) startApp(early bool) *app {
	d, a := newDice(s.seed, 9), new(app)
	p := s.World.Process("app", picket.WithLease(2*time.Second))
	failing := rig.Is(bucket.KindPut, fmt.Sprintf("cell/%d/log/", 1+d.below(len(borders)+1)))
	from := time.Now().Add(d.between(time.Second, 12*time.Second))
	p.SetPlan(func(r fault.Request) fault.Fault {
		if since := time.Since(from); failing(r) && since > 0 && since < 8*time.Second {
			return fault.Fault{Fate: fault.NeverSend}
		}
		if rig.Is(bucket.KindPut, "/log/")(r) && d.percent(15) {
			return fault.Fault{Delay: d.between(0, time.Second)}
		}
		return fault.Fault{Delay: d.between(2*time.Millisecond, 20*time.Millisecond)}
	})

	ctx, cancel := context.WithCancel(s.ctx)
	var group sync.WaitGroup
	a.stop = sync.OnceFunc(func() {
		cancel()
		group.Wait()
		if db := a.db.Load(); db != nil {
			s.history.note("the embedded writer closes, with: %v", db.Close())
		}
	})
	group.Go(func() {
		if !early {
			_ = wait.Sleep(ctx, d.between(time.Second, 10*time.Second)) // the loop looks at ctx
		}
		for a.db.Load() == nil && ctx.Err() == nil {
			db, err := picket.Open(ctx, p.Config.Store, rig.Using(p.Config))
			s.history.note("the embedded writer opens, with: %v", err)
			a.db.Store(db)
			_ = wait.Sleep(ctx, time.Second) // the loop looks at ctx
		}
	})
	for i := range 3 {
		w := s.newWorker(fmt.Sprint("app", i+1), a.run)
		group.Go(func() {
			for wait.Sleep(ctx, d.between(0, 400*time.Millisecond)) == nil {
				_ = w.do(s.ctx, drawPlan(d)) // the history has it
			}
		})
	}
	if early {
		time.Sleep(2 * time.Second)
	}
	return a
}

var errNotOpen = errors.New("the embedded writer has not opened the database")

// run is a runner. It does not use Update, whose function may be shown a write that is then lost.
func (a *app) run(ctx context.Context, p plan, attempt func(int64) *operation) (int64, error) {
	db := a.db.Load()
	if db == nil {
		return 0, errNotOpen
	}
	tx, err := db.Begin(ctx)
	if err != nil {
		return 0, err
	}
	if err := performIn(tx, p, attempt(tx.Revision())); err != nil {
		return 0, errors.Join(err, tx.Rollback())
	}
	err = tx.Commit()
	return tx.Revision(), err
}

package txn

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/wait"
)

// passesPerTimeout is how often recovery looks.
const passesPerTimeout = 10

// startRecovery returns after a first pass. Each participant has a loop of its own, so one that hangs holds up no other.
func (d *Domain) startRecovery(ctx context.Context) {
	var first sync.WaitGroup
	for name := range d.leaves {
		r := &resolver{Domain: d, participant: name}
		first.Go(func() {
			d.report(r.pass(ctx))
			d.repeat(r.pass)
		})
	}
	first.Wait()
	d.repeat((&sweeper{d, map[string]bool{}}).sweep)
}

func (d *Domain) repeat(pass func(context.Context) error) {
	d.background.Go(func() {
		for wait.Sleep(d.life, d.timeout/passesPerTimeout) == nil {
			d.report(pass(d.life))
		}
	})
}

func (d *Domain) report(err error) {
	if err != nil && d.life.Err() == nil {
		d.logger.Warn("recovery will try again", "error", err)
	}
}

// A resolver ends the stages that one participant has been left with.
type resolver struct {
	*Domain
	participant string
	// seen is when each stage was first listed. Another machine's clock has no say in a timeout.
	seen map[ID]time.Time
}

func (r *resolver) pass(ctx context.Context) error {
	ids, err := r.staged(ctx, r.participant)
	if err != nil {
		return err
	}
	earlier := r.seen
	r.seen = map[ID]time.Time{}
	for _, id := range ids {
		r.seen[id] = cmp.Or(earlier[id], time.Now())
	}
	// A pass ends at a call that hangs, which must not always come before the same others.
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	var failures []error
	for _, id := range ids {
		if id.Domain != r.log.Self().Domain {
			continue
		}
		due, err := r.due(ctx, id)
		if err == nil && due {
			if err = r.kernel.Recover(ctx, r.participant, id); err == nil {
				r.logger.Info("a stage was ended as the log says", "id", id, "participant", r.participant)
			}
		}
		if failures = append(failures, err); errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

// due reports whether to ask the log, which aborts what it has not decided. A live coordinator gets the timeout.
func (r *resolver) due(ctx context.Context, id ID) (bool, error) {
	if time.Since(r.seen[id]) >= r.timeout {
		return true, nil
	}
	self := r.log.Self()
	if self.Minted = id.Minted; id == self {
		return !r.kernel.Running(id), nil
	}
	verdict, err := r.lookup(ctx, id)
	return verdict.Outcome != 0, err
}

func (d *Domain) staged(ctx context.Context, participant string) (ids []ID, err error) {
	err = d.bounded(ctx, titleOf(participant), func(ctx context.Context) (err error) {
		ids, err = d.leaves[participant].Staged(ctx)
		return err
	})
	return ids, err
}

// stages returns the stages, of any domain, of each participant that answers.
func (d *Domain) stages(ctx context.Context) (map[string]map[ID]bool, error) {
	var mu sync.Mutex
	stages := map[string]map[ID]bool{}
	err := each(d.names(), func(name string) error {
		ids, err := d.staged(ctx, name)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		stages[name] = map[ID]bool{}
		for _, id := range ids {
			stages[name][id] = true
		}
		return nil
	})
	return stages, err
}

// warnOfStrangers explains the waits that follow a mistyped log.
func (d *Domain) warnOfStrangers(stages map[string]map[ID]bool) {
	for name, ids := range stages {
		for id := range ids {
			if id.Domain != d.log.Self().Domain {
				d.logger.Warn("a participant has stages of another log, which keep their locks until that ends them", "participant", name, "id", id)
				break
			}
		}
	}
}

package txn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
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
	// warned has the warnings of the last pass.
	warned map[string]bool
}

func (r *resolver) pass(ctx context.Context) error {
	var found Inspection
	err := r.bounded(ctx, titleOf(r.participant), func(ctx context.Context) (err error) {
		found, err = inspect(ctx, r.leaves[r.participant])
		return err
	})
	if err != nil {
		return err
	}
	r.warn(found.Warnings)
	ids, earlier := found.Staged, r.seen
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
			err = r.settle(ctx, id)
		}
		failures = append(failures, err)
		if errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func (r *resolver) warn(warnings []error) {
	current := map[string]bool{}
	for _, warning := range warnings {
		current[warning.Error()] = true
		if r.warned[warning.Error()] {
			continue
		}
		level := slog.LevelWarn
		if errors.Is(warning, ErrLost) {
			level = slog.LevelError
		}
		r.logger.Log(r.life, level, "a participant needs attention", "participant", r.participant, "error", warning)
	}
	r.warned = current
}

func (r *resolver) settle(ctx context.Context, id ID) error {
	verdict, err := r.lookup(ctx, id)
	if err != nil {
		return err
	}
	if err := r.kernel.Recover(ctx, r.participant, id); err != nil {
		return err
	}
	if verdict.Outcome == kernel.Forgotten {
		// The log cannot tell a stage that never committed from one that has come back after its confirm.
		r.logger.Warn("a stage older than the log remembers was rolled back; if the participant has been restored, "+
			"or has failed over to a standby that was behind, it may have been half of a commit", "id", id, "participant", r.participant)
	} else {
		r.logger.Info("a stage was ended as the log says", "id", id, "participant", r.participant)
	}
	return nil
}

// due reports whether to ask the log, which aborts what it has not decided. A live coordinator gets the timeout.
func (r *resolver) due(ctx context.Context, id ID) (bool, error) {
	if time.Since(r.seen[id]) >= r.timeout {
		return true, nil
	}
	self := r.log.Self()
	self.Minted = id.Minted
	if id == self {
		return !r.kernel.Running(id), nil
	}
	verdict, err := r.lookup(ctx, id)
	return verdict.Outcome != 0, err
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

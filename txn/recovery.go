package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/ledger"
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
	d.repeat(d.sweep)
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

// sweep forgets the old decisions that no participant needs. A commit's stages were
// durable before its entry, so one that is not listed after the entry was read has been confirmed.
func (d *Domain) sweep(ctx context.Context) error {
	absent := map[string]bool{}
	var failures error
	err := d.onLog(ctx, func(ctx context.Context) error {
		for page, err := range d.log.Expired(ctx, time.Now().Add(-d.retention).UnixMicro()) {
			if err != nil {
				return err
			}
			// A participant that hangs must leave time to forget what it has no part in.
			asking, cancel := context.WithTimeout(ctx, d.timeout/2)
			stages, err := d.stages(asking)
			cancel()
			failures = cmp.Or(failures, err)
			page = slices.DeleteFunc(page, func(entry ledger.Entry) bool {
				return slices.ContainsFunc(entry.Participants, func(name string) bool {
					if d.leaves[name] == nil {
						absent[name] = true
					}
					return stages[name] == nil || stages[name][entry.ID]
				})
			})
			if err := d.log.Forget(ctx, page); err != nil {
				return err
			}
		}
		return nil
	})
	if len(absent) > 0 {
		d.logger.Debug("commits are kept for participants that this domain lacks", "participants", slices.Sorted(maps.Keys(absent)))
	}
	return errors.Join(failures, err)
}

// An Outcome is what the log says of a transaction.
type Outcome string

const (
	// Undecided may be a transaction that is still running.
	Undecided Outcome = "undecided"
	// Committed is final.
	Committed Outcome = "committed"
	// RolledBack is final.
	RolledBack Outcome = "rolled back"
	// Forgotten is older than the log remembers. It is not known whether it committed.
	Forgotten Outcome = "forgotten"
)

var outcomes = map[kernel.Outcome]Outcome{0: Undecided, kernel.Committed: Committed, kernel.Aborted: RolledBack, kernel.Forgotten: Forgotten}

// A Doubt is a transaction that some participants still hold staged.
type Doubt struct {
	ID           ID
	Began        time.Time
	Participants []string
	// Outcome is what the stages will get. Those of a Forgotten one are thrown away.
	Outcome Outcome
}

// InDoubt lists this domain's stages, oldest first, and changes nothing.
// If a participant does not answer, it returns the others' along with the error.
func (d *Domain) InDoubt(ctx context.Context) ([]Doubt, error) {
	ctx, done, err := d.admit(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	stages, unreached := d.stages(ctx)
	holders := map[ID][]string{}
	for _, name := range d.names() {
		for id := range stages[name] {
			if id.Domain == d.log.Self().Domain {
				holders[id] = append(holders[id], name)
			}
		}
	}
	var doubts []Doubt
	for id, participants := range holders {
		verdict, err := d.lookup(ctx, id)
		if err != nil {
			return nil, err
		}
		doubts = append(doubts, Doubt{id, time.UnixMicro(id.Minted), participants, outcomes[verdict.Outcome]})
	}
	slices.SortFunc(doubts, func(a, b Doubt) int { return a.Began.Compare(b.Began) })
	return doubts, unreached
}

// Resolve settles a transaction now, as the log says, and tells its participants. If the log has not decided, it
// logs an abort. The outcome is Undecided only if the log could not be asked. With any other, an
// error means that a participant has yet to be told.
func (d *Domain) Resolve(ctx context.Context, id ID) (Outcome, error) {
	ctx, done, err := d.admit(ctx)
	if err != nil {
		return Undecided, err
	}
	defer done()
	if id.Domain != d.log.Self().Domain {
		return Undecided, fmt.Errorf("transaction %s does not belong to the %s", id, d.logTitle)
	}
	verdict, err := d.decide(ctx, ledger.Entry{ID: id, Outcome: kernel.Aborted})
	if err != nil {
		return Undecided, err
	}
	holders := verdict.Participants
	if holders == nil {
		holders = d.names()
	}
	err = d.kernel.Deliver(ctx, id, kernel.Decision{Outcome: verdict.Outcome}, holders)
	if verdict.Presumed {
		return Forgotten, err
	}
	return outcomes[verdict.Outcome], err
}

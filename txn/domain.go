package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/txn/internal/ledger"
)

// A Domain is a decision log and the participants that obey it. It is safe for concurrent use.
type Domain struct {
	settings
	roster
	// labels are what the log calls each leaf.
	labels   map[string]string
	demand   Tier
	log      ledger.Log
	logTitle string
	kernel   *kernel.Domain

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	calls      wait.Activity
	minted     atomic.Int64
	fenced     atomic.Bool
	contended  atomic.Bool
}

// Open assembles a domain, and settles what the log has already decided, or an earlier start
// left open. It goes on recovering in the background until Close. It refuses a log that is weaker
// than a participant needs, and a participant that is out of reach. The context bounds only the opening.
func Open(ctx context.Context, log Log, participants []Participant, options ...Option) (_ *Domain, err error) {
	if log.open == nil {
		return nil, errors.New("a domain needs a log: MemoryLog, RecordLog or ReplicatedLog")
	}
	d := &Domain{logTitle: log.title}
	if d.settings, err = newSettings(options); err != nil {
		return nil, err
	}
	if d.roster, err = newRoster(participants); err != nil {
		return nil, err
	}
	var neediest string
	if neediest, d.demand, err = d.roster.demand(d.needs); err != nil {
		return nil, err
	} else if log.tier < d.demand {
		return nil, fmt.Errorf("participant %q needs a log of the %v tier, and the %s is weaker", neediest, d.demand, log.title)
	}

	// A start that is bound to fail must not fence the coordinator that runs now.
	ctx = wait.Plain(ctx)
	var stages map[string]map[ID]bool
	if !d.observer {
		if stages, err = d.stages(ctx, quick); err != nil {
			return nil, err
		} else if err := d.identify(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.onLog(ctx, func(ctx context.Context) (err error) {
		d.log, err = log.open(ctx, !d.observer, slices.Sorted(maps.Values(d.labels)))
		return err
	}); err != nil {
		return nil, err
	}
	d.kernel = kernel.NewDomain(kernelSide{d}, kernelSide{d}, d.logger)
	d.life, d.end = context.WithCancel(context.Background())
	if !d.observer {
		d.warnOfStrangers(stages)
		d.startRecovery(ctx)
	}
	return d, nil
}

// Close gives the commits in progress the timeout to finish, and rolls back the transactions that have
// not begun to commit. Whatever it leaves staged, the next Open settles. It closes no participant or store.
func (d *Domain) Close() error {
	if !d.calls.End(d.timeout) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), d.timeout)
	defer cancel()
	d.kernel.Close(ctx)
	d.end()
	d.background.Wait()
	return d.log.Close()
}

// admit lets a call in, unless the domain is closed.
func (d *Domain) admit(ctx context.Context) (_ context.Context, done func(), err error) {
	if ctx, done, err = d.calls.Begin(ctx); err != nil {
		return nil, nil, ErrClosed
	}
	return wait.Plain(ctx), done, nil
}

func (d *Domain) mint() ID {
	id := d.log.Self()
	for {
		last := d.minted.Load()
		id.Minted = max(last+1, time.Now().UnixMicro())
		if d.minted.CompareAndSwap(last, id.Minted) {
			return id
		}
	}
}

// bounded makes a call to code that is not this package's.
func (d *Domain) bounded(ctx context.Context, source string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	return blame(source, protect(func() error { return call(ctx) }))
}

func (d *Domain) onLog(ctx context.Context, call func(context.Context) error) error {
	return d.bounded(ctx, d.logTitle, call)
}

func titleOf(participant string) string { return fmt.Sprintf("participant %q", participant) }

func (d *Domain) decide(ctx context.Context, entry ledger.Entry) (verdict ledger.Verdict, err error) {
	err = d.onLog(ctx, func(ctx context.Context) (err error) {
		verdict, err = d.log.Decide(ctx, entry)
		return err
	})
	return verdict, err
}

func (d *Domain) lookup(ctx context.Context, id ID) (verdict ledger.Verdict, err error) {
	err = d.onLog(ctx, func(ctx context.Context) (err error) {
		verdict, err = d.log.Lookup(ctx, id)
		return err
	})
	return verdict, err
}

// propose asks the log to commit. Only one call ever does for an ID, so any other verdict is a rollback.
func (d *Domain) propose(ctx context.Context, id ID, participants []string) error {
	if err := ctx.Err(); err != nil {
		return kernel.RolledBack(err)
	}
	entry := ledger.Entry{ID: id, Outcome: kernel.Committed}
	for _, participant := range participants {
		for name := range leavesOf(d.direct[participant]) {
			entry.Participants = append(entry.Participants, d.labels[name])
		}
	}
	switch verdict, err := d.decide(ctx, entry); {
	case errors.Is(err, ledger.ErrFull):
		return kernel.RolledBack(err)
	case err != nil || verdict.Outcome == kernel.Committed:
		return err
	case verdict.Fenced:
		d.fenced.Store(true)
		return kernel.RolledBack(ErrFenced)
	case verdict.Outcome == kernel.Forgotten:
		return kernel.RolledBack(errors.New("it ran for longer than the log remembers"))
	}
	return kernel.RolledBack(errors.New("the log had aborted it, after a timeout or for an operator"))
}

// tell ends the stage of id on a participant, as decided.
func (d *Domain) tell(ctx context.Context, p Participant, id ID, outcome kernel.Outcome) error {
	return d.bounded(ctx, titleOf(p.Name()), func(ctx context.Context) error {
		if outcome == kernel.Committed {
			return p.Confirm(ctx, id)
		}
		return p.Abort(ctx, id)
	})
}

// kernelSide is a domain as the kernel's log and participants.
type kernelSide struct{ *Domain }

func (k kernelSide) Resolve(ctx context.Context, id ID) (kernel.Decision, error) {
	verdict, err := k.decide(ctx, ledger.Entry{ID: id, Outcome: kernel.Aborted})
	return kernel.Decision{Outcome: verdict.Outcome}, err
}

// Delivered writes nothing: the sweep asks the participants, which spares each commit a second write.
func (kernelSide) Delivered(context.Context, ID, []string) error { return nil }

func (k kernelSide) Apply(ctx context.Context, participant string, id ID, decision kernel.Decision) error {
	p, ok := k.leaves[participant]
	if !ok {
		p, ok = k.direct[participant]
	}
	if !ok {
		return fmt.Errorf("%s has a part in it, and is not in this domain, or is another resource now", titleOf(participant))
	}
	return k.tell(ctx, p, id, decision.Outcome)
}

// each calls f on every item at once, and joins the errors.
func each[T any](items []T, f func(T) error) error {
	failures := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { failures[i] = f(item) })
	}
	group.Wait()
	return errors.Join(failures...)
}

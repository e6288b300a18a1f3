package txn

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/txn/internal/ledger"
)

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
	stages, unreached := d.stages(ctx, quick)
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
	var holders []string
	for _, label := range verdict.Participants {
		holders = append(holders, d.named(label))
	}
	if holders == nil {
		holders = d.names()
	}
	err = d.kernel.Deliver(ctx, id, kernel.Decision{Outcome: verdict.Outcome}, holders)
	if verdict.Presumed {
		return Forgotten, err
	}
	return outcomes[verdict.Outcome], err
}

package cell

import (
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/tables"
)

// decided returns id's decision, given what Pebble had under a pin. The caller holds mu.
func (c *Cell) decided(id kernel.ID, stored kernel.Decision) kernel.Decision {
	if decision, ok := c.recent.decisions[id]; ok {
		return decision
	}
	return c.state.decided(id, stored)
}

// decided returns id's decision, or the zero Decision if it can still get one.
func (s *state) decided(id kernel.ID, stored kernel.Decision) kernel.Decision {
	switch commit := s.undelivered[id]; {
	case commit != nil:
		return decisionAt(commit.at)
	case stored.Outcome == 0 && hlc.Timestamp(id.Minted) < s.horizon.decisions:
		return kernel.Decision{Outcome: kernel.Forgotten}
	}
	return stored
}

func (c *Cell) guardError(id kernel.ID) error {
	return fmt.Errorf("%w: cell %d guards against %q below epoch %d, and this is epoch %d",
		kv.ErrGuarded, c.info.ID, id.Coordinator, c.state.guards[id.Coordinator], id.Epoch)
}

// Resolve returns the decision of a transaction whose home is this cell. Where there
// is none it logs an abort, which queues with any late commit: the first one stands.
func (c *Cell) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	decision, b, err := c.resolve(ctx, id)
	if err == nil {
		err = c.hurry(ctx, b)
	}
	if err != nil {
		return kernel.Decision{}, err
	}
	return decision, nil
}

func (c *Cell) resolve(ctx context.Context, id kernel.ID) (decision kernel.Decision, b *batch, err error) {
	defer c.pin()()
	decision, err = tables.Read(ctx, c.store, func(db *pebble.DB) (kernel.Decision, error) { return loadDecision(db, id) })
	if err != nil {
		return decision, nil, c.readError(err)
	}
	b, err = c.order(ctx, func(hlc.Timestamp) *record {
		if decision = c.decided(id, decision); decision.Outcome != 0 {
			return nil
		}
		decision.Outcome = kernel.Aborted
		if c.state.guarded(id) {
			return nil // the guard is the abort
		}
		return &record{kind: abortRecord, id: id}
	})
	return decision, b, err
}

// Apply ends a stage as its home decided. Its locks go at once, and the record
// waits for company. It is logged even if there is no such stage: only a write
// shows that this is no deposed writer, unaware of a stage that its successor holds.
func (c *Cell) Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error {
	r := &record{kind: applyRecord, id: id}
	if decision.Outcome == kernel.Committed {
		r.revision = hlc.Timestamp(decision.Revision)
		c.clock.Observe(r.revision)
	}
	b, err := c.order(ctx, func(hlc.Timestamp) *record { return r })
	if err == nil {
		err = b.await(ctx)
	}
	if err != nil || r.revision == 0 {
		return err
	}
	// The home keeps a commit as undelivered until then, which tells readers of the bucket to look for its stages.
	return c.awaitStored(ctx, r.at)
}

// Delivered notes that participants have applied a commit. It does not wait
// for the log, since losing the note only has the commit delivered again.
//
// The note counts only if they are the participants that the log has. Two coordinators may work on one
// commit, and one that has not heard of the home's split leaves out the sibling. If it were believed, the
// decision would be forgotten while the sibling still needs it: see TestTrapAStaleCoordinatorMarksACommitDelivered.
func (c *Cell) Delivered(ctx context.Context, id kernel.ID, participants []string) error {
	_, err := c.order(ctx, func(hlc.Timestamp) *record {
		if commit := c.state.undelivered[id]; commit == nil || !slices.Equal(commit.participants, participants) {
			return nil
		}
		return &record{kind: deliveredRecord, id: id}
	})
	return err
}

// Guard refuses, from now on, new stages and new decisions from a coordinator's epochs below epoch.
func (c *Cell) Guard(ctx context.Context, coordinator string, epoch uint32) error {
	b, err := c.order(ctx, func(hlc.Timestamp) *record {
		if epoch <= c.state.guards[coordinator] {
			return nil
		}
		return &record{kind: guardRecord, id: kernel.ID{Coordinator: coordinator, Epoch: epoch}}
	})
	if err != nil {
		return err
	}
	return c.hurry(ctx, b)
}

// Unfinished is a transaction that a cell has not seen to its end.
type Unfinished struct {
	ID kernel.ID
	// At is the stage's prepare timestamp, or the commit's revision.
	At hlc.Timestamp
	// Participants is set for a commit that this cell decided, and nil for a stage that it holds.
	Participants []string
}

func (s *state) staged() (all []Unfinished) {
	for id, staged := range s.stages {
		all = append(all, Unfinished{ID: id, At: staged.at})
	}
	return all
}

func (s *state) unfinished() []Unfinished {
	all := s.staged()
	for id, commit := range s.undelivered {
		all = append(all, Unfinished{ID: id, At: commit.at, Participants: commit.participants})
	}
	return all
}

// Unfinished returns the cell's stages and undelivered commits, once they are
// durable: those from before a time, and those whose coordinator has been replaced.
func (c *Cell) Unfinished(ctx context.Context, before hlc.Timestamp) ([]Unfinished, error) {
	c.mu.Lock()
	all := slices.DeleteFunc(c.state.unfinished(), func(u Unfinished) bool { return u.At >= before && !c.state.guarded(u.ID) })
	b := c.last
	c.mu.Unlock()
	if len(all) == 0 {
		return nil, nil
	}
	if err := b.await(ctx); err != nil {
		return nil, err
	}
	return all, nil
}

// Guarded returns the lowest epoch of a coordinator that the cell lets in.
func (c *Cell) Guarded(coordinator string) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.guards[coordinator]
}

// Stages returns those that the cell holds, durable or not.
func (c *Cell) Stages() []Unfinished {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.staged()
}

// Package reconcile syncs databases that take writes while they are apart.
//
// Applications write as usual. [Sync] finds what has changed at each of two sites, and gives it to the
// other. Any number of sites converge if they sync in pairs, in any order. Version vectors say which
// write came after which, and no two sites' clocks are ever compared.
//
// Writes of one key that knew nothing of each other are a [Conflict], unless they agree. All are kept. The
// key shows the same one of them at every site, until [Resolve] or a [Merge] settles it. A write
// to the key meanwhile replaces only the version that it showed. A conflict comes with the
// versions' common ancestor where there is one, and [WithThreeWayMerge] uses that to merge counts and sets.
//
// Keys are merged one by one, so a transaction is not kept whole across a conflict.
package reconcile

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket"
)

// A Report says what a sync did.
type Report struct {
	// ToA and ToB count the times that a key there got a version that it lacked.
	ToA, ToB int
	// Conflicts is how many keys are left in conflict.
	Conflicts int
}

// A Change is a key that got a version from the other site.
type Change struct {
	// ToA is false if it went to b.
	ToA bool
	Key []byte
	// Deleted is set if the key now has no value, and Conflict if it is now in conflict.
	Deleted, Conflict bool
}

// An Option changes one sync.
type Option func(*session)

// WithPrefix syncs only the keys that start with it.
func WithPrefix(prefix []byte) Option { return func(s *session) { s.prefix = bytes.Clone(prefix) } }

// DryRun reports what a sync would do, but for merges. It writes nothing, so both databases may be [picket.ReadOnly].
func DryRun() Option { return func(s *session) { s.dry = true } }

// WithMerge settles every conflict, old or new, that merge does not leave.
//
// Writes that agree are no conflict, so two sites that each raise a count from 5 to 6 leave it at 6. Use [WithThreeWayMerge] for those.
func WithMerge(merge Merge) Option { return withChooser(merge, allAtOnce, false) }

// WithThreeWayMerge takes the place of [WithMerge] for values in which every write counts, so that
// ours + theirs - ancestor is exact. Give it to every sync of such keys. It differs in three ways:
//
//   - merge also gets writes that agree. If it leaves those, they count as one.
//   - merge gets two versions at a time, with the ancestor of those two. If they have several ancestors, it is first
//     called to merge these into one. So its result must depend only on its argument, and not on the order of the versions.
//   - merge runs in the transaction in which a version arrives, so applications do not see the key unmerged.
func WithThreeWayMerge(merge Merge) Option { return withChooser(merge, inPairs, true) }

func withChooser(merge Merge, how func(Merge) chooser, onArrival bool) Option {
	return func(s *session) {
		s.merge, s.mergeOnArrival = nil, false
		if merge != nil {
			s.merge, s.mergeOnArrival = how(merge), onArrival
		}
	}
}

// OnChange has fn told of each change, once it is committed.
func OnChange(fn func(Change)) Option { return func(s *session) { s.onChange = fn } }

// A session is one call of Sync.
type session struct {
	prefix   []byte
	dry      bool
	onChange func(Change)

	merge          chooser
	mergeOnArrival bool

	a, b      *site
	report    Report
	conflicts map[string]struct{}
}

// Sync gives each database all that the other had when it was called. The first sync of two goes
// through all their keys, and so does one that comes later than the retention. Any other reads only what has changed.
//
// It leaves out named spaces and the keys under txn.StorePrefix, and keeps its own records in the spaces "sync.*" of both.
//
// If it fails or is killed, nothing is lost, and the next one carries on. Applications and other syncs may run beside it.
func Sync(ctx context.Context, a, b *picket.DB, options ...Option) (Report, error) {
	s := &session{onChange: func(Change) {}, conflicts: map[string]struct{}{}}
	for _, option := range options {
		option(s)
	}
	var err error
	if s.a, err = openSite(ctx, a); err != nil {
		return Report{}, err
	}
	if s.b, err = openSite(ctx, b); err != nil {
		return Report{}, err
	}
	if s.a.id() == s.b.id() {
		return Report{}, errors.New("the two are the same database; if one is a disk image of the other, make it anew with picket copy")
	}
	s.a.peer, s.b.peer = s.b, s.a
	err = s.run(ctx)
	s.report.Conflicts = len(s.conflicts)
	return s.report, err
}

func (s *session) run(ctx context.Context) error {
	flows := []*flow{{session: s, from: s.a, to: s.b}, {session: s, from: s.b, to: s.a}}
	round := func(step func(*flow) error) error {
		for _, f := range flows {
			if err := step(f); err != nil {
				return err
			}
		}
		return nil
	}
	if err := round(func(f *flow) error { return f.checkLink(ctx) }); err != nil {
		return err
	}
	err := s.b.db.View(ctx, func(tx *picket.Tx) error {
		for item, err := range tx.Space(conflictSpace).Scan(picket.Prefix(s.prefix)) {
			if err != nil {
				return err
			}
			s.noteConflict(item.Key, true)
		}
		return nil
	})
	if err == nil {
		err = round(func(f *flow) error { return f.run(ctx, true) })
	}
	if err != nil || s.dry {
		return err
	}
	if s.merge != nil {
		if err := s.settleAll(ctx); err != nil {
			return fmt.Errorf("merge: %w", err)
		}
	}
	// The second round sends the settlements, and moves the marks past what the first has written.
	return round(func(f *flow) error { return f.run(ctx, false) })
}

func (s *session) noteConflict(key []byte, is bool) {
	if is {
		s.conflicts[string(key)] = struct{}{}
	} else {
		delete(s.conflicts, string(key))
	}
}

func (s *session) noteChange(at *site, change Change) {
	change.ToA = at == s.a
	if change.ToA {
		s.report.ToA++
	} else {
		s.report.ToB++
	}
	s.onChange(change)
}

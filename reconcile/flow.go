package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/picketdb/picket"
)

// A flow takes changes one way, a batch at a time. The source records a batch's versions before the
// destination hears of them, and the destination stores its mark with the last of them. So it can stop anywhere.
type flow struct {
	*session
	from, to *site
	taken    mark
}

// checkLink renames the source if the destination has taken from it what it does not remember giving.
func (f *flow) checkLink(ctx context.Context) error {
	var given, taken int64
	err := f.to.db.View(ctx, func(tx *picket.Tx) (err error) {
		_, taken, err = furthest(tx, pairKey(f.to.id(), f.from.id()))
		return err
	})
	if err == nil {
		err = f.from.db.View(ctx, func(tx *picket.Tx) (err error) {
			given, _, err = furthest(tx, pairKey(f.from.id(), f.to.id()))
			return err
		})
	}
	if err != nil || taken <= given {
		return err
	}
	return f.from.rename(ctx, taken, f.dry)
}

func (f *flow) changeLink(tx *picket.Tx, at, with *site, change func(*link)) error {
	links, key := tx.Space(linkSpace), linkKey(at.id(), with.id(), f.prefix)
	l, err := get[link](links, key)
	change(&l)
	if err != nil || f.dry {
		return err
	}
	return put(links, key, l)
}

// A batch is entries of the source, and what is left of their listing.
type batch struct {
	entries []*entry
	rest    listing
	// at is the snapshot, and recordedAt the commit.
	at, recordedAt int64
}

// run sends all that the source had when it began. With always set it moves the
// mark even if nothing has happened, which keeps it within the retention.
func (f *flow) run(ctx context.Context, always bool) error {
	err := f.to.db.View(ctx, func(tx *picket.Tx) error {
		l, err := get[link](tx.Space(linkSpace), linkKey(f.to.id(), f.from.id(), f.prefix))
		f.taken = l.Taken
		return err
	})
	if err != nil {
		return err
	}
	var (
		b    batch
		goal int64
	)
	for done := false; !done; done = len(b.rest.keys) == 0 && f.taken.ScanFrom == nil && f.taken.Through >= goal {
		if b, err = f.gather(ctx, b.rest, always); err != nil || b.rest.idle && !always {
			return err
		}
		if err := f.deliver(ctx, b); err != nil {
			return err
		}
		f.from.shared[b.recordedAt], goal = !f.dry, cmp.Or(goal, b.at)
	}
	return nil
}

// gather records the versions of the keys that are left, or else of the next that have changed.
// It writes only records, so under snapshot isolation no application is in its way, or it in theirs.
func (f *flow) gather(ctx context.Context, left listing, always bool) (b batch, err error) {
	revision, err := f.from.run(ctx, f.dry, func(tx *picket.Tx) (err error) {
		b = batch{rest: left, at: tx.Revision()}
		if len(left.keys) == 0 {
			b.rest, err = f.from.changes(tx, picket.Prefix(f.prefix), f.taken)
		}
		if err != nil || b.rest.idle && !always {
			return err
		}
		return cmp.Or(f.record(tx, &b), f.changeLink(tx, f.from, f.to, func(l *link) { l.Given = max(l.Given, b.at) }))
	}, picket.SnapshotIsolation())
	b.recordedAt = revision
	return b, err
}

func (f *flow) record(tx *picket.Tx, b *batch) error {
	size := 0
	for e, err := range f.from.entries(tx, b.rest.keys) {
		if err != nil {
			return err
		}
		b.rest.keys = b.rest.keys[1:]
		// Its delete matters only to a site that has the key, and that one will send it.
		if e.unheardOf() {
			continue
		}
		if !f.dry {
			err = e.save(tx, b.at)
		}
		b.entries = append(b.entries, e)
		size += e.size()
		if err != nil || size >= batchBytes {
			return err
		}
	}
	return nil
}

// deliver takes one transaction, unless what the destination has to keep aside is too much for one.
func (f *flow) deliver(ctx context.Context, b batch) error {
	for done := false; !done; done = len(b.entries) == 0 {
		var outcomes []outcome
		revision, err := f.to.run(ctx, f.dry, func(tx *picket.Tx) (err error) {
			if outcomes, err = f.apply(tx, b.entries); err != nil || len(outcomes) < len(b.entries) || len(b.rest.keys) > 0 {
				return err
			}
			return f.changeLink(tx, f.to, f.from, func(l *link) { l.Taken = b.rest.next })
		})
		if err != nil {
			return err
		}
		b.entries = b.entries[len(outcomes):]
		f.to.shared[revision] = f.note(outcomes) && !f.dry && len(outcomes) > 0
	}
	if len(b.rest.keys) == 0 {
		f.taken = b.rest.next
	}
	return nil
}

// An outcome is what became of one entry at the destination.
type outcome struct {
	Change
	// news is set if the destination lacked a version, and same if it now has just what the source has.
	news, same bool
	// reply is set if it has a delete for the source that no listing of its own has yet.
	reply bool
}

func (f *flow) apply(tx *picket.Tx, sent []*entry) (outcomes []outcome, _ error) {
	keys, size := make([][]byte, len(sent)), 0
	for i, e := range sent {
		keys[i] = e.key
	}
	for e, err := range f.to.entries(tx, keys) {
		if err != nil {
			return nil, err
		}
		theirs, before := sent[len(outcomes)], e.state
		if err := e.take(f.to, tx, theirs); err != nil {
			return nil, err
		}
		o := outcome{
			Change: Change{Key: e.key, Deleted: e.shown() == deleted, Conflict: e.inConflict()},
			news:   slices.ContainsFunc(e.beyond(before), theirs.has),
			same:   e.equal(theirs.state),
			reply:  e.unheardOf() && len(e.beyond(theirs.state)) > 0,
		}
		written, err := f.store(tx, e, &o)
		outcomes = append(outcomes, o)
		size += e.size() + written
		if err != nil || size >= 2*batchBytes {
			return outcomes, err
		}
	}
	return outcomes, nil
}

// store saves an entry that has taken in the source's, or settles it and amends its outcome. It returns the settlement's size.
//
// If a three-way merge waited for a later transaction, an application could overwrite
// two versions that agree, and one would be lost. Test: TestCountsAreExactBesideWriters.
func (f *flow) store(tx *picket.Tx, e *entry, o *outcome) (int, error) {
	if f.dry {
		return 0, nil
	}
	if !f.mergeOnArrival {
		return 0, e.save(tx, 0)
	}
	chosen, err := f.to.settle(tx, e, f.merge)
	if unsettled(err) {
		return 0, e.save(tx, 0)
	}
	if err != nil {
		return 0, fmt.Errorf("merge: %w", err)
	}
	o.Deleted, o.Conflict, o.same = chosen.Deleted, false, false
	return len(chosen.Value), nil
}

// note reports the outcomes, and returns whether the source has nothing to learn from them.
func (f *flow) note(outcomes []outcome) (same bool) {
	same = true
	for _, o := range outcomes {
		f.noteConflict(o.Key, o.Conflict)
		same = same && o.same
		if o.news {
			f.noteChange(f.to, o.Change)
		}
		// A real sync records the delete, and sends it in its next round.
		if o.reply && f.dry {
			f.noteChange(f.from, o.Change)
		}
	}
	return same
}

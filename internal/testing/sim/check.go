package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/picketdb/picket"
)

// check goes first by what the clients saw alone, and then by the revisions too.
func (s *simulation) check(t *truth) error {
	operations := s.history.operations
	if err := cmp.Or(s.checkLeases(t), s.checkShop(t), t.index(operations)); err != nil {
		return err
	}
	var effective []*operation
	for _, o := range operations {
		if err := t.checkOutcome(o); err != nil {
			return fmt.Errorf("%w: %s", err, o)
		}
		if !o.stale && (o.err == nil || t.revisions[o] != 0) {
			effective = append(effective, o)
		}
	}
	err := errors.Join(checkCycles(effective, t.final, !s.BadClocks), t.checkReads(operations), s.undelivered, s.warden.stale)
	if !s.BadClocks {
		err = errors.Join(err, checkRegisters(effective), checkRealTime(effective, s.history.sightings, t))
	}
	for _, w := range s.watches {
		err = errors.Join(err, t.checkWatch(w))
	}
	for _, l := range s.listings {
		err = errors.Join(err, s.checkListing(t, l))
	}
	for _, b := range s.backups {
		err = errors.Join(err, s.checkBackup(t, b))
	}
	return err
}

func (t *truth) checkOutcome(o *operation) error {
	revision := t.revisions[o]
	rolledBack, unknown := errors.Is(o.err, picket.ErrRolledBack), errors.Is(o.err, picket.ErrUnknown)
	switch {
	case len(o.writes) == 0 || errors.Is(o.err, errCrashed):
		return nil
	case o.err == nil && revision != o.revision:
		return errors.New("P1, P2: an acknowledged commit is not in the store")
	case o.err != nil && rolledBack == unknown && !errors.Is(o.err, errUnread):
		return errors.New("P6: a commit did not end in one of three ways")
	case o.err != nil && !unknown && revision != 0:
		return errors.New("P6: a transaction that was rolled back has committed")
	}
	for i, a := range o.answers {
		final := a.err == nil || errors.Is(a.err, picket.ErrRolledBack)
		if final && a.revision != revision || !final && i == len(o.answers)-1 {
			return fmt.Errorf("P6: the log says %d, %w, and the store has revision %d", a.revision, a.err, revision)
		}
	}
	return nil
}

// checkReads covers the transactions that failed too: each read one snapshot.
func (t *truth) checkReads(operations []*operation) error {
	for _, o := range operations {
		if o.speculative && o.err != nil && t.revisions[o] == 0 {
			continue
		}
		for key, value := range o.reads {
			for _, at := range []int64{o.snapshot, max(o.snapshot, t.revisions[o]-1)} {
				if want := t.versionAt(key, at).value; value != want {
					return fmt.Errorf("P4: at revision %d, %s is %q: %s", at, key, lastOf(want), o)
				}
			}
		}
	}
	return nil
}

// checkRealTime requires each snapshot to be at or above every revision that had been shown before it was asked for.
func checkRealTime(operations, sightings []*operation, t *truth) error {
	shown := slices.DeleteFunc(slices.Concat(operations, sightings), func(o *operation) bool { return o.err != nil })
	slices.SortFunc(shown, func(a, b *operation) int { return cmp.Compare(a.end.order, b.end.order) })
	// etcd's protocol reports the last commit, which may be below a snapshot that the Go API took from the clock.
	anyWay, viaEtcd := new(operation), new(operation)
	for _, o := range slices.SortedFunc(slices.Values(operations), func(a, b *operation) int { return cmp.Compare(a.start.order, b.start.order) }) {
		for ; len(shown) > 0 && shown[0].end.order < o.start.order; shown = shown[1:] {
			if shown[0].revision > anyWay.revision {
				anyWay = shown[0]
			}
			if s := shown[0]; s.revision > viaEtcd.revision && (s.viaEtcd || s.revision != s.snapshot) {
				viaEtcd = s
			}
		}
		highest := anyWay
		if o.viaEtcd {
			highest = viaEtcd
		}
		if o.snapshot < highest.revision || t.revisions[o] != 0 && t.revisions[o] <= highest.revision {
			return fmt.Errorf("P5: %s\nis ordered before %s", o, highest)
		}
	}
	return nil
}

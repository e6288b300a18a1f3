package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sort"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

// The truth is what the bucket holds after the run.
type truth struct {
	final   rig.Data
	commits []picket.Commit
	// revisions are those of the operations that committed.
	revisions map[*operation]int64
	versions  map[string][]version
}

type version struct {
	revision int64
	value    string
}

func (t *truth) valueAt(key string, revision int64) string {
	versions := t.versions[key]
	if i := sort.Search(len(versions), func(i int) bool { return versions[i].revision > revision }); i > 0 {
		return versions[i-1].value
	}
	return ""
}

// check goes first by what the clients saw alone, and then by the revisions too.
func (s *simulation) check(t *truth, watches []*watch) error {
	operations := s.history.operations
	if err := cmp.Or(s.checkLeases(t, watches), t.index(operations)); err != nil {
		return err
	}
	var effective []*operation
	for _, o := range operations {
		if err := t.checkOutcome(o); err != nil {
			return fmt.Errorf("%w: %s", err, o)
		}
		if o.err == nil || t.revisions[o] != 0 {
			effective = append(effective, o)
		}
	}
	err := errors.Join(checkCycles(effective, t.final, !s.badClocks), t.checkReads(operations), s.undelivered)
	if !s.badClocks {
		err = errors.Join(err, checkRegisters(effective), checkRealTime(effective, s.history.sightings, t))
	}
	for _, l := range s.listings {
		err = errors.Join(err, s.checkListing(t, l))
	}
	for _, b := range s.backups {
		err = errors.Join(err, s.checkBackup(t, b))
	}
	return err
}

// index finds the operation behind each commit, which must be all there.
func (t *truth) index(operations []*operation) error {
	byID, replayed := map[string]*operation{}, rig.Data{}
	for _, o := range operations {
		byID[o.id] = o
	}
	t.revisions, t.versions = map[*operation]int64{}, map[string][]version{}
	for _, commit := range t.commits {
		written := map[string]string{}
		for _, change := range commit.Changes {
			key, value := string(change.Key), string(change.Value)
			written[key], replayed[key] = value, value
			t.versions[key] = append(t.versions[key], version{commit.Revision, value})
		}
		o := byID[lastOf(string(commit.Changes[0].Value))]
		if o == nil || !maps.Equal(written, o.writes) || t.revisions[o] != 0 {
			return fmt.Errorf("P3: revision %d wrote %v, which is not one whole transaction, once: %s", commit.Revision, sortedKeys(written), o)
		}
		t.revisions[o] = commit.Revision
	}
	if !maps.Equal(replayed, t.final) {
		return errors.New("the store's history does not add up to its contents")
	}
	return nil
}

func (t *truth) checkOutcome(o *operation) error {
	revision := t.revisions[o]
	rolledBack, unknown := errors.Is(o.err, picket.ErrRolledBack), errors.Is(o.err, picket.ErrUnknown)
	switch {
	case len(o.writes) == 0 || errors.Is(o.err, errCrashed):
	case o.err == nil && revision != o.revision:
		return errors.New("P1, P2: an acknowledged commit is not in the store")
	case o.err != nil && rolledBack == unknown && !errors.Is(o.err, errUnread):
		return errors.New("P6: a commit did not end in one of three ways")
	case o.err != nil && !unknown && revision != 0:
		return errors.New("P6: a transaction that was rolled back has committed")
	case unknown && (o.settled != revision || revision == 0 && !errors.Is(o.settledErr, picket.ErrRolledBack)):
		return fmt.Errorf("P6: the log says %d, %w, and the store has revision %d", o.settled, o.settledErr, revision)
	}
	return nil
}

// checkReads covers the transactions that failed too: each read one snapshot.
func (t *truth) checkReads(operations []*operation) error {
	for _, o := range operations {
		for key, value := range o.reads {
			for _, at := range []int64{o.snapshot, max(o.snapshot, t.revisions[o]-1)} {
				if want := t.valueAt(key, at); value != want {
					return fmt.Errorf("P4: at revision %d, %s is %q: %s", at, key, lastOf(want), o)
				}
			}
		}
	}
	return nil
}

func (t *truth) checkWatches(watches []*watch) error {
	for _, w := range watches {
		var want []picket.Commit
		for _, commit := range t.commits {
			commit.Changes = slices.DeleteFunc(slices.Clone(commit.Changes), func(c picket.Change) bool { return !w.keys.Contains(c.Key) })
			if len(commit.Changes) > 0 {
				want = append(want, commit)
			}
		}
		if !reflect.DeepEqual(want, w.commits) {
			return fmt.Errorf("a watch of %q got %d commits, which are not the store's %d", w.keys, len(w.commits), len(want))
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

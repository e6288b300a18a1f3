package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/picketdb/picket"
)

// An entry is one key at one site.
type entry struct {
	key []byte
	// state is recorded and whatever applications have written since.
	state
	recorded state
	holds    digest // what the key itself has
	values   map[digest][]byte
	// unsent is the revision of a delete that is no part of the state, since no other site is known to have had the key.
	unsent int64
	lineage
	// doubtful is set if the writes since the record may be known elsewhere under another site's name.
	doubtful bool
}

// size is about the most that the entry adds to a transaction.
func (e *entry) size() int {
	size := (3+len(e.versions))*(len(e.key)+128) + e.lineage.size()
	for _, value := range e.values {
		size += len(value)
	}
	return size
}

// A transaction takes no more entries once it has batchBytes of them. They are read in
// groups that start small, in case the values are large.
const batchBytes, firstGroup, lastGroup = 16 << 20, 2, 64

// entries yields those of the keys, in their order.
func (s *site) entries(tx *picket.Tx, keys [][]byte) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		for n, rest := firstGroup, keys; len(rest) > 0; n = min(2*n, lastGroup) {
			group := rest[:min(n, len(rest))]
			rest = rest[len(group):]
			items, err := tx.GetMany(group...)
			var records []picket.Item
			if err == nil {
				records, err = tx.Space(recordSpace).GetMany(group...)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range group {
				if e, err := s.load(tx, items[i], records[i]); !yield(e, err) || err != nil {
					return
				}
			}
		}
	}
}

func (s *site) load(tx *picket.Tx, item, stored picket.Item) (_ *entry, err error) {
	r, err := decodeRecord(stored.Value)
	if err != nil {
		return nil, fmt.Errorf("key %.80q: %w", item.Key, err)
	}
	seen := cmp.Or(r.Seen, stored.Revision)
	e := &entry{key: item.Key, recorded: state{r.Known, r.Versions}, lineage: lineageOf(r), doubtful: s.doubts(item.Key, seen)}
	e.state, e.holds = e.recorded, e.recorded.shown()
	// A key that came and went before the last sync was not sent. So what others have written since is not in conflict with it.
	if stored.Value == nil && item.Value == nil && s.passedOver(e.key, item.Revision) {
		e.unsent, item.Revision = item.Revision, 0
	}
	switch {
	case item.Revision > seen:
		e.sight(e.holds, s, seen)
		e.sight(e.holds, s, item.Revision-1)
		e.holds = digestOf(item.Value)
		err = e.noteWrite(s, seen, item.Revision, e.holds)
	case item.Value == nil && e.holds != deleted:
		e.holds = deleted
		e.deleteNow(s, tx)
	default:
		e.sight(e.holds, s, tx.Revision())
	}
	if err != nil {
		return nil, err
	}
	e.values = map[digest][]byte{e.holds: item.Value}
	for _, content := range e.hidden() {
		if e.values[content], err = tx.Space(valueSpace).Get(valueKey(e.key, content)); errors.Is(err, picket.ErrNotFound) {
			return nil, fmt.Errorf("key %.80q: its conflict is %w: a value is missing", e.key, picket.ErrDamaged)
		} else if err != nil {
			return nil, err
		}
	}
	e.rememberVersions()
	return e, nil
}

// noteWrite adds an application's write at a revision, to a state that accounts for those up to seen.
func (e *entry) noteWrite(s *site, seen, revision int64, content digest) error {
	base, err := e.inherited(s, seen, revision)
	if err != nil {
		return err
	}
	v, inherited := s.authorOf(e.key, revision, content)
	e.addVersion(v, inherited, base)
	return nil
}

// addVersion replaces what the key showed. The version stands for all of its site's writes since the last that is known.
func (e *entry) addVersion(v version, inherited vector, base past) {
	after := e.known[v.Site]
	e.state = e.write(v, inherited)
	v.Counter = e.known[v.Site]
	if e.doubtful {
		base = base.union(doubt(v))
	}
	e.pasts[v.name()] = base.with(v.Site, after, v.Counter)
}

// deleteNow adds a delete that has no revision of its own, or one that is past the retention. To take it
// for the site's latest write can make a conflict where there was none, but loses nothing.
func (e *entry) deleteNow(s *site, tx *picket.Tx) {
	v, inherited := s.authorOf(e.key, math.MaxInt64, deleted)
	v.Counter = tx.Revision()
	base := e.pastOf(e.shown())
	for source, parted := range inherited {
		base = base.with(source, e.known[source], parted)
	}
	e.addVersion(v, inherited, base)
}

// unheardOf reports whether the key has no value, and has never been sent.
func (e *entry) unheardOf() bool { return len(e.recorded.versions) == 0 && e.holds == deleted }

// take merges in the other site's entry.
func (e *entry) take(s *site, tx *picket.Tx, other *entry) error {
	if was, err := s.wasShared(e.key, e.unsent, other.known); err != nil {
		return err
	} else if was {
		if err := e.noteWrite(s, 0, e.unsent, deleted); err != nil {
			return err
		}
	}
	for _, v := range other.versions {
		if e.known.covers(v) {
			continue
		}
		// The write was here, and is gone: someone replaced it before sync first came by.
		if had, err := s.hasHad(e.key, v); err != nil {
			return err
		} else if had {
			e.known = e.known.join(vector{v.Site: v.Counter})
			if len(e.versions) == 0 {
				e.deleteNow(s, tx)
			}
		}
	}
	e.state = merge(e.state, other.state)
	maps.Copy(e.values, other.values)
	e.join(other.lineage)
	e.rememberVersions()
	return nil
}

// save stores the state, if it is new, as one that accounts for the key up to a revision.
// With 0 for that, the transaction must be serializable.
func (e *entry) save(tx *picket.Tx, seen int64) error {
	if e.equal(e.recorded) {
		return nil
	}
	r := record{Known: e.known, Versions: e.versions, Seen: seen, Ancestors: e.worthKeeping()}
	for _, v := range e.versions {
		r.Pasts = append(r.Pasts, e.pasts[v.name()])
	}
	err := put(tx.Space(recordSpace), e.key, r)
	if e.shown() != e.holds {
		err = cmp.Or(err, set(tx, e.key, e.values[e.shown()]))
	}
	before, after := e.recorded.hidden(), e.hidden()
	for _, content := range slices.Concat(before, after) {
		if !slices.Contains(after, content) {
			err = cmp.Or(err, tx.Space(valueSpace).Delete(valueKey(e.key, content)))
		} else if !slices.Contains(before, content) {
			err = cmp.Or(err, tx.Space(valueSpace).Put(valueKey(e.key, content), e.values[content]))
		}
	}
	if e.inConflict() {
		err = cmp.Or(err, tx.Space(conflictSpace).Put(e.key, nil))
	} else if e.recorded.inConflict() {
		err = cmp.Or(err, tx.Space(conflictSpace).Delete(e.key))
	}
	if err != nil {
		return fmt.Errorf("key %.80q: %w", e.key, err)
	}
	return nil
}

package machine

import (
	"github.com/tidwall/btree"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// recent has the writes and decisions that the LSM lacks, or lacked when some request that is still running read it.
// A batch's entries go once it is applied and no earlier one is bookmarked.
type recent struct {
	writes    btree.Map[string, *recentWrite] // the last for each key
	decisions map[kernel.ID]kernel.Decision
	applied   []*Effects // oldest first; only the first one's entries are gone
	// hot takes over the writes that go, if their keys have been written before.
	hot *hot
	// vacancies lose each key as it is written.
	vacancies vacancies
	// lastDecided is the latest that any transaction was minted whose decision the LSM has.
	// It leaves out those of earlier writers until knowsLastDecided is set.
	lastDecided      int64
	knowsLastDecided bool
}

type recentWrite struct {
	kv.Item
	batch *Effects
	// logged is the timestamp of its record.
	logged hlc.Timestamp
	// since is at or below every revision of the key that is not yet applied.
	since hlc.Timestamp
	// decided is set for a staged write, which is durable, in its stage and its
	// home's decision, before the batch that applies it is.
	decided bool
}

// newRecent shares some memory out between the hot keys and the vacancies.
func newRecent(memory func() int64) *recent {
	return &recent{
		decisions: map[kernel.ID]kernel.Decision{},
		applied:   []*Effects{{}},
		hot:       newHot(func() int64 { return memory() * 7 / 8 }),
		vacancies: vacancies{limit: func() int64 { return memory() / 8 }},
	}
}

func (w *recent) addWrite(e *Effects, change mvcc.Change, revision hlc.Timestamp, r *Record) {
	key := string(change.Key)
	write := &recentWrite{
		Item:    kv.Item{Key: change.Key, Value: change.Value, Lease: change.Lease, Head: change.Head(revision)},
		batch:   e,
		logged:  r.at,
		since:   revision,
		decided: r.kind == applyRecord,
	}
	old, replaced := w.writes.Set(key, write)
	if invariant.Enabled {
		invariant.Check(change.Prior.Revision < revision, "key %q gets revision %d after %d", key, revision, change.Prior.Revision)
		invariant.Check(!replaced || old.Head == change.Prior, "key %q at revision %d does not follow its last version", key, revision)
	}
	// A read between the two must still wait for the older: see TestAReadWaitsForAPendingWriteThatALaterOneHides.
	if replaced && !old.batch.applied {
		write.since = old.since
	}
	e.keys = append(e.keys, key)
	w.hot.items.Remove(key)
	w.vacancies.occupy(change.Key)
}

func (w *recent) addDecision(e *Effects, id kernel.ID, decision kernel.Decision) {
	w.decisions[id] = decision
	e.ids = append(e.ids, id)
}

func (w *recent) learnLastDecided(minted int64) {
	w.lastDecided = max(w.lastDecided, minted)
	w.knowsLastDecided = true
}

// newest returns a key's last version, durable or not, if it is in memory.
func (w *recent) newest(key []byte) (*kv.Item, bool) {
	if item, ok := w.hot.items.Get(string(key)); ok {
		return item, true
	}
	if write, ok := w.writes.Get(string(key)); ok {
		return &write.Item, true
	}
	return nil, false
}

// each calls fn for the writes in s, until it returns false.
func (w *recent) each(s span.Span, fn func(*recentWrite) bool) {
	w.writes.Ascend(string(s.Start), func(_ string, write *recentWrite) bool {
		return s.EndsAfter(write.Key) && fn(write)
	})
}

// changedSince returns a key in s that has a recent write above a revision, or nil.
func (w *recent) changedSince(s span.Span, since hlc.Timestamp) (key []byte) {
	w.each(s, func(write *recentWrite) bool {
		if write.Revision > since {
			key = write.Key
		}
		return key == nil
	})
	return key
}

// lastUnapplied returns the last write in s that the LSM lacks, of a key that may have such a write at or below the snapshot.
func (w *recent) lastUnapplied(s span.Span, at hlc.Timestamp) (last *recentWrite) {
	w.each(s, func(write *recentWrite) bool {
		if !write.batch.applied && write.since <= at && (last == nil || write.logged > last.logged) {
			last = write
		}
		return true
	})
	return last
}

func (w *recent) markApplied(e *Effects) {
	e.applied = true
	for _, id := range e.ids {
		w.lastDecided = max(w.lastDecided, id.Minted)
	}
	w.applied = append(w.applied, e)
	w.trim()
}

func (w *recent) trim() {
	for len(w.applied) > 1 && w.applied[0].bookmarks == 0 {
		w.applied[0] = nil
		w.applied = w.applied[1:]
		w.drop(w.applied[0])
	}
}

func (w *recent) drop(e *Effects) {
	for _, key := range e.keys {
		write, ok := w.writes.Get(key)
		if !ok || write.batch != e {
			continue
		}
		w.writes.Delete(key)
		if write.Count > 1 {
			w.hot.add(key, write.Item)
		}
	}
	for _, id := range e.ids {
		delete(w.decisions, id)
	}
	e.keys, e.ids = nil, nil
}

// A Bookmark lets its holder read the LSM without the lock, and miss nothing: the machine remembers every
// record that the LSM lacked when it was taken. Without one, a write could reach the LSM just after the read,
// and leave memory before the request is judged: see TestNoUpdateIsLostWhileACommitWaitsForAColdRead.
type Bookmark struct{ newest *Effects }

// Bookmark is followed by one Release.
func (m *Machine) Bookmark() Bookmark {
	newest := m.recent.applied[len(m.recent.applied)-1]
	newest.bookmarks++
	return Bookmark{newest}
}

// Release lets go of what was remembered for b alone.
func (m *Machine) Release(b Bookmark) {
	b.newest.bookmarks--
	if invariant.Enabled {
		invariant.Check(b.newest.bookmarks >= 0, "a bookmark is released twice")
	}
	m.recent.trim()
}

// Warm keeps in memory a key's newest version, as it was read from the LSM under a bookmark that is still held.
// It keeps the item's slices.
func (m *Machine) Warm(item kv.Item) {
	key := string(item.Key)
	if _, written := m.recent.writes.Get(key); !written {
		m.recent.hot.add(key, item)
	}
}

// Shrink gives up hot keys and vacancies if there is less memory for them than there was.
func (m *Machine) Shrink() {
	m.recent.hot.shrink()
	m.recent.vacancies.shrink()
}

package cell

import (
	"github.com/tidwall/btree"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// recent lets the sequencer work from memory.
//
// A request pins the newest applied batch, reads what it needs from Pebble without
// the lock, and then finds here all that was sequenced after that batch. A batch's
// entries go once it is applied and no earlier one is pinned.
type recent struct {
	writes    btree.Map[string, *recentWrite] // the last for each key
	decisions map[kernel.ID]kernel.Decision
	applied   []*batch // oldest first; only the first one's entries are gone
	// hot takes over the writes that go, if their keys have been written before.
	hot *hot
	// lastDecided is the latest that any transaction was minted whose decision has been applied.
	lastDecided int64
}

type recentWrite struct {
	kv.Item
	batch *batch
	// since is at or below every revision of the key that is not yet applied.
	since hlc.Timestamp
	// decided is set for a staged write, which is durable, in its stage and its
	// home's decision, before the batch that applies it is.
	decided bool
}

func newRecent(hot *hot) *recent {
	return &recent{decisions: map[kernel.ID]kernel.Decision{}, applied: []*batch{{}}, hot: hot}
}

func (w *recent) addWrite(b *batch, change mvcc.Change, revision hlc.Timestamp, decided bool) {
	key := string(change.Key)
	write := &recentWrite{
		Item:  kv.Item{Key: change.Key, Value: change.Value, Lease: change.Lease, Head: change.Head(revision)},
		batch: b, since: revision, decided: decided,
	}
	if old, ok := w.writes.Set(key, write); ok && !old.batch.applied {
		write.since = old.since
	}
	b.keys = append(b.keys, key)
	w.hot.items.Remove(key)
}

// newest returns a key's last version, durable or not, if it is in memory.
func (w *recent) newest(key []byte) (*kv.Item, bool) {
	if item, ok := w.hot.items.Get(string(key)); ok {
		return item, true
	} else if write, ok := w.writes.Get(string(key)); ok {
		return &write.Item, true
	}
	return nil, false
}

// warm takes a key's newest version as it was read from Pebble under a pin that is still held.
func (w *recent) warm(item kv.Item) {
	key := string(item.Key)
	if _, written := w.writes.Get(key); !written {
		w.hot.add(key, item)
	}
}

func (w *recent) addDecision(b *batch, id kernel.ID, decision kernel.Decision) {
	w.decisions[id] = decision
	b.ids = append(b.ids, id)
}

// each calls fn for the writes in s, until it returns false.
func (w *recent) each(s span.Span, fn func(*recentWrite) bool) {
	w.writes.Ascend(string(s.Start), func(_ string, write *recentWrite) bool {
		return s.EndsAfter(write.Key) && fn(write)
	})
}

func (w *recent) pin() *batch {
	b := w.applied[len(w.applied)-1]
	b.pins++
	return b
}

func (w *recent) unpin(b *batch) {
	b.pins--
	w.trim()
}

func (w *recent) markApplied(b *batch) {
	b.applied = true
	for _, id := range b.ids {
		w.lastDecided = max(w.lastDecided, id.Minted)
	}
	w.applied = append(w.applied, b)
	w.trim()
}

func (w *recent) trim() {
	for len(w.applied) > 1 && w.applied[0].pins == 0 {
		w.applied[0], w.applied = nil, w.applied[1:]
		b := w.applied[0]
		for _, key := range b.keys {
			if write, ok := w.writes.Get(key); ok && write.batch == b {
				if w.writes.Delete(key); write.Count > 1 {
					w.hot.add(key, write.Item)
				}
			}
		}
		for _, id := range b.ids {
			delete(w.decisions, id)
		}
		b.keys, b.ids = nil, nil
	}
}

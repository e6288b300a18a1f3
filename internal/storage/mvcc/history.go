package mvcc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// historyEntries ends a page early, so that a narrow span does not make one request read the whole index.
const historyEntries = 20_000

// headStart is how many entries of other keys are passed in the index, before a span's own keys are tried too.
const headStart = 16

func cutIndexKey(stored []byte) (hlc.Timestamp, []byte, error) {
	if len(stored) < 1+revisionSize {
		return 0, nil, errMalformedKey
	}
	return hlc.Timestamp(binary.BigEndian.Uint64(stored[1:])), stored[1+revisionSize:], nil
}

// walkIndex visits the writes above after, up to through, until visit returns false.
func walkIndex(r pebble.Reader, after, through hlc.Timestamp, visit func(hlc.Timestamp, []byte) (bool, error)) error {
	if after >= through {
		return nil
	}
	bounds := &pebble.IterOptions{LowerBound: indexKey(after+1, nil), UpperBound: indexKey(through+1, nil)}
	return Iterate(r, bounds, func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			revision, key, err := cutIndexKey(it.Key())
			if err == nil {
				ok, err = visit(revision, key)
			}
			if err != nil || !ok {
				return err
			}
		}
		return nil
	})
}

// A keyWalk finds the versions of a span above some revision by going through its keys.
//
// That is quick for a narrow span, and the index is quick for a short time. Nobody knows beforehand which
// of the two is shorter, so their users take a step of each in turn, and stop when either has come to its end.
type keyWalk struct {
	it      *pebble.Iterator
	after   hlc.Timestamp
	started bool
	// old is set if the iterator is on a version that is not above after. So are the rest of its key's then.
	old bool
}

// A written names one version.
type written struct {
	revision hlc.Timestamp
	key      []byte
}

func (w written) compare(other written) int {
	return cmp.Or(cmp.Compare(w.revision, other.revision), bytes.Compare(w.key, other.key))
}

// step returns a version with no key if it has found none this time.
func (w *keyWalk) step() (found written, more bool, err error) {
	switch {
	case !w.started:
		w.started = true
		more = w.it.First()
	case w.old:
		more = w.it.NextPrefix()
	default:
		more = w.it.Next()
	}
	if !more {
		return written{}, false, w.it.Error()
	}
	prefix, revision, p, err := cut(w.it.Key())
	w.old = revision <= w.after
	if err != nil || w.old || p == valuePart {
		return written{}, true, err
	}
	return written{revision, userKey(prefix)}, true, nil
}

// findChange returns a key in s that has a version above a revision, or nil. It is not sure if it has given up after that many steps.
func findChange(r pebble.Reader, s span.Span, after hlc.Timestamp, steps int) (key []byte, sure bool, err error) {
	err = Iterate(r, changedBlocks(s, after), func(it *pebble.Iterator) error {
		walk := keyWalk{it: it, after: after}
		return walkIndex(r, after, hlc.Max, func(_ hlc.Timestamp, indexed []byte) (bool, error) {
			if s.Contains(indexed) {
				key = bytes.Clone(indexed)
				return false, nil
			}
			found, more, err := walk.step()
			key = found.key
			steps--
			return more && key == nil && steps > 0, err
		})
	})
	return key, key != nil || steps > 0, err
}

// MayHaveHistory returns false only if nothing in s was written above after.
func MayHaveHistory(r pebble.Reader, s span.Span, after hlc.Timestamp) (bool, error) {
	key, sure, err := findChange(r, s, after, historyEntries)
	return key != nil || !sure, err
}

// ReadHistory returns a page of the writes in s above after, up to through. It never parts one revision's writes.
func ReadHistory(r pebble.Reader, s span.Span, after, through hlc.Timestamp) (kv.History, error) {
	p := historyPage{History: kv.History{Through: through}}
	err := Iterate(r, PointReads(), func(points *pebble.Iterator) error {
		p.points = points
		return Iterate(r, changedBlocks(s, after), func(it *pebble.Iterator) error {
			return p.fill(r, s, &keyWalk{it: it, after: after})
		})
	})
	return p.History, err
}

type historyPage struct {
	kv.History
	points *pebble.Iterator
	// last is the revision of the entry before, and passed counts those that were of other keys.
	last         hlc.Timestamp
	passed, size int
}

// fill goes by the index, unless the span's own keys end first: see TestQuietKeysAreNotSoughtInTheWholeHistory.
func (p *historyPage) fill(r pebble.Reader, s span.Span, walk *keyWalk) error {
	var byKey []written
	return walkIndex(r, walk.after, p.Through, func(revision hlc.Timestamp, key []byte) (bool, error) {
		entry := written{revision, key}
		if p.endsBefore(revision) {
			return false, nil
		}
		if s.Contains(key) {
			return true, p.add(entry)
		}
		p.passed++
		if p.passed <= headStart {
			return true, nil
		}
		found, more, err := walk.step()
		if found.key != nil && found.revision <= p.Through {
			byKey = append(byKey, found)
		}
		if more || err != nil {
			return true, err
		}
		return false, p.addAfter(entry, byKey)
	})
}

// endsBefore is called for each entry in turn, and cuts the page short if it is full.
func (p *historyPage) endsBefore(revision hlc.Timestamp) bool {
	if revision > p.last && (p.passed+len(p.Writes) >= historyEntries || p.size >= kv.PageBytes) {
		p.Through = revision - 1
		return true
	}
	p.last = revision
	return false
}

func (p *historyPage) add(w written) error {
	item, err := seek(p.points, w.key, w.revision, withValue)
	item.Key = bytes.Clone(w.key)
	p.Writes = append(p.Writes, item)
	p.size += len(item.Key) + len(item.Value)
	return err
}

// addAfter takes all of the span's writes, and adds those that the index has after an entry.
func (p *historyPage) addAfter(entry written, all []written) error {
	slices.SortFunc(all, written.compare)
	for _, w := range all {
		if w.compare(entry) < 0 {
			continue
		}
		if p.endsBefore(w.revision) {
			break
		}
		if err := p.add(w); err != nil {
			return err
		}
	}
	return nil
}
